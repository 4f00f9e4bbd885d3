"""Plate diagrams: read from a program, placed on a grid, and drawn."""
