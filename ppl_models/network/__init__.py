"""Bayesian belief networks over discrete nodes."""
