"""Collapsed Gibbs sampling: the tables are integrated out, and the hidden draws are sampled."""
