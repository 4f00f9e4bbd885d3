"""Searching for the directed acyclic graph that best explains complete rows of categories."""
