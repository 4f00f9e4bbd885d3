"""Inference from the structure of a program. Nothing here knows a model by name."""
