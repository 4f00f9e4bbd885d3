"""Gibbs for any program: a step for each block of its factor graph, composed in one compiled loop."""
