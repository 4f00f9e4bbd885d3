"""Checks by simulation: of a method against the prior, and of a model against the data."""
