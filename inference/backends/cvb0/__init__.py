"""Collapsed variational Bayes to order zero."""
