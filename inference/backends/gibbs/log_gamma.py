"""log Gamma, remembered. A small problem's priors plus counts take the same few values again and again."""

import math

import numpy as np

from inference.base.compiled import inlined

BITS = 13


def empty_memo() -> np.ndarray:
    """Pairs of an argument and its result. One chain may use it, and no result depends on what it holds."""
    return np.zeros((2**BITS, 2))


@inlined
def _log_gamma(x: float, memo: np.ndarray) -> float:
    place = (np.float64(x).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - BITS)
    if memo[place, 0] != x:
        memo[place, 0], memo[place, 1] = x, math.lgamma(x)
    return memo[place, 1]


@inlined
def log_rising_by(prior: float, count: float, steps: float, memo: np.ndarray) -> float:
    """log Gamma(prior + count + steps) - log Gamma(prior + count)."""
    return _log_gamma(prior + (count + steps), memo) - _log_gamma(prior + count, memo)
