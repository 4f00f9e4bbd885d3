"""Collapsed Gibbs sampling: the tables are integrated out, and the hidden draws are sampled."""

from inference.gibbs.sampler import GibbsSampler

__all__ = ["GibbsSampler"]
