"""Coordinate ascent on any program's factor graph, which SVI, EM and Laplace share."""
