"""The Dirichlet-multinomial term of a large table, in JAX. Only its non-zero counts cost anything."""

import math
from typing import Any

import jax
import numpy as np

from inference.base.compiled import inlined, kernel, summing
from inference.base.foreign import call_kernel

MOST_MULTIPLIED = 8
"""Up to this count a rising factorial is a product, which is quicker than two log Gammas."""
SAFE = 1e-30, 1e6
"""The concentrations whose products of that many stay far inside a float64."""


@jax.custom_vjp
def sparse_evidence(prior: Any, counts: Any) -> Any:
    """The log evidence of each row. It has a first derivative in a prior that is not one row for all."""
    return call_kernel(_evidence, [prior, counts], [jax.ShapeDtypeStruct(counts.shape[:1], float)])[0]


sparse_evidence.defvjp(
    lambda prior, counts: (sparse_evidence(prior, counts), (prior, counts)),
    lambda kept, by_row: (call_kernel(_slopes, [*kept, by_row], kept[:1])[0], None),
)


@inlined
def _list_used(counts: np.ndarray, used: np.ndarray) -> int:
    n_used = 0
    for cell in range(len(counts)):
        used[np.uint32(n_used)] = cell
        n_used += counts[cell] > 0
    return n_used


@inlined
def _is_product(start: float, steps: float) -> bool:
    return steps <= MOST_MULTIPLIED and steps == int(steps) and SAFE[0] <= start < SAFE[1]


@kernel
def _rising(start: float, steps: float) -> float:
    """log Gamma(start + steps) - log Gamma(start), which as a difference is all rounding for a huge start."""
    if start < SAFE[1]:
        return math.lgamma(start + steps) - math.lgamma(start)
    return (start - 0.5) * math.log1p(steps / start) + steps * (math.log(start + steps) - 1)


@kernel
def _rising_slope(start: float, steps: float) -> float:
    """Its derivative, by the recurrence up to 10 and then the asymptotic series."""
    total = 0.0
    while 0 < start < 10:
        total, start = total + steps / start / (start + steps), start + 1
    return total + math.log1p(steps / start) + _digamma_tail(start) - _digamma_tail(start + steps)


@inlined
def _digamma_tail(x: float) -> float:
    t = 1 / (x * x)
    return 0.5 / x + t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t / 240)))


@kernel
def _evidence(prior: np.ndarray, counts: np.ndarray, evidence: np.ndarray) -> None:
    used = np.empty(counts.shape[1], np.uint32)
    for row in range(len(counts)):
        total, product, n_draws, own = 0.0, 1.0, 0.0, prior[min(row, len(prior) - 1)]
        for i in range(_list_used(counts[row], used)):
            start, steps = own[used[i]], counts[row, used[i]]
            n_draws += steps
            if _is_product(start, steps):
                for step in range(int(steps)):
                    product *= start + step
                if not 1e-200 < product < 1e200:
                    total, product = total + math.log(product), 1.0
            else:
                total += _rising(start, steps)
        evidence[row] = total + math.log(product) - _rising(_sum(own), n_draws)


@kernel
def _slopes(prior: np.ndarray, counts: np.ndarray, by_row: np.ndarray, slopes: np.ndarray) -> None:
    used = np.empty(counts.shape[1], np.uint32)
    for row in range(len(counts)):
        slopes[row] = -by_row[row] * _rising_slope(_sum(prior[row]), _sum(counts[row]))
        for i in range(_list_used(counts[row], used)):
            start, steps, slope = prior[row, used[i]], counts[row, used[i]], 0.0
            if _is_product(start, steps):
                for step in range(int(steps)):
                    slope += 1 / (start + step)
            else:
                slope = _rising_slope(start, steps)
            slopes[row, used[i]] += by_row[row] * slope


@summing
def _sum(row: np.ndarray) -> float:
    total = 0.0
    for cell in range(len(row)):
        total += row[cell]
    return total
