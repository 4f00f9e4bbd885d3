"""Bayesian classification: hypotheses, naive Bayes and mixtures of Gaussians."""
