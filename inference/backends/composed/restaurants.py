"""A Dirichlet's learned concentrations, through the auxiliary counts of `hypers/auxiliary.py`.

Given those, the likelihood is a Poisson regression's, with one term for all the rows that share a prior.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from inference.backends.composed.exact_steps import log_gamma_variate
from inference.base.compiled import kernel, uniform_at
from inference.base.foreign import call_kernel
from inference.structure.factors import Conjugate, FactorGraph, Values
from inference.structure.regressions import AlikeRows
from inference.summing.pooled import dirichlet_rows

LEAST_CELLS = 2**10


def is_regressed(graph: FactorGraph, table: Conjugate) -> bool:
    """A large table of hidden draws whose rows differ in their priors. Its counts change at every sweep."""
    is_hidden = any(table.site in factor.links and factor.sizes for factor in graph.factors)
    return bool(
        is_hidden and table.rows and len(table.rows.sizes) > 1 and math.prod(table.shape) > LEAST_CELLS
    )


def given_auxiliaries(rows: AlikeRows, values: Values, counts: Any, seed: Any) -> Callable[[Values], Any]:
    """Draws them at these values, and gives the log likelihood at any others."""
    prior = rows.formula(values, jnp)
    zeros = jnp.zeros(prior.shape), jnp.zeros(len(prior))
    filled, rate = call_kernel(
        _draw_auxiliaries, [prior, prior.sum(axis=1), rows.group, counts, seed, *zeros], zeros, {5: 0, 6: 1}
    )
    return lambda others: dirichlet_rows(rows.formula(others, jnp), filled, rate, jnp)


@kernel
def _draw_auxiliaries(
    prior: Any,
    masses: Any,
    group: Any,
    counts: Any,
    seed: Any,
    _filled: Any,
    _rate: Any,
    filled: Any,
    rate: Any,
) -> None:
    position, used, crowded = 0, 0, np.empty(counts.shape[1], np.uint32)
    for row in range(len(counts)):
        own, total, n_crowded = np.uint32(group[row]), 0.0, 0
        for cell in range(counts.shape[1]):
            filled[own, cell] += counts[row, cell] > 0
            crowded[np.uint32(n_crowded)], n_crowded = cell, n_crowded + (counts[row, cell] > 1)
            total += counts[row, cell]
        for place in range(n_crowded):
            cell = crowded[place]
            a, n_more = prior[own, cell], 0
            for seated in range(1, int(counts[row, cell])):
                n_more += uniform_at(seed[0], position + seated) * (a + seated) < a
            filled[own, cell] += n_more
            position += int(counts[row, cell])
        if total:
            of_prior, used = log_gamma_variate(masses[own], ~seed[0], used)
            of_counts, used = log_gamma_variate(total, ~seed[0], used)
            rate[own] += max(of_counts - of_prior, 0.0) + math.log1p(math.exp(-abs(of_counts - of_prior)))
