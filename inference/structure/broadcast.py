"""Priors that rows share are broadcast views, and are worked on without being spread out."""

import numpy as np


def compact(prior: np.ndarray) -> np.ndarray:
    """A broadcast view with each of its repeated axes cut to one entry."""
    return prior[tuple(slice(None) if stride else slice(1) for stride in prior.strides)]


def row_priors(prior: np.ndarray) -> np.ndarray:
    """A broadcast view's sums over its last axis, compact like it."""
    cells = compact(prior)
    return cells.sum(axis=-1) * (prior.shape[-1] // cells.shape[-1])
