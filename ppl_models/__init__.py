"""Generative models, each declared once."""
