"""Unconstrained coordinates in which conjugate tables are easy to sample.

Every entry of a table is a Gamma variate g: a Dirichlet row is its variates over their sum, and a rate
is its variate over a constant. That treats all components alike, and everything stays in log space. A
row's sum is free, so it is given the law that its expected count would give it, which makes the variates
independent given the hidden draws.

The coordinate of a variate is close to its square root where g is large, which has the same spread for any
count. Towards zero log g falls quadratically, so that a sparse prior's long tail is as short as a Gaussian's.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.families import DIRICHLET, SMALLEST, compact
from inference.structure import Arrays, Table

TAIL = 0.1
"""With no counts, a variate's log density falls by this times the square of its coordinate."""


@dataclass(frozen=True)
class Coordinates:
    tables: tuple[Table, ...]
    typical_counts: Arrays
    """Rough counts for every table. They set scales and the start, and do not change the posterior."""

    @property
    def size(self) -> int:
        return sum(math.prod(table.shape) for table in self.tables)

    def start(self, rng: np.random.Generator) -> np.ndarray:
        parts = []
        for table in self.tables:
            posterior = table.posterior(self.typical_counts)
            shapes = posterior if table.family is DIRICHLET else posterior[..., 0]
            parts.append(np.sqrt(shapes).ravel() + rng.uniform(-1, 1, shapes.size))
        return np.concatenate(parts)

    def log_tables(self, position: Any) -> tuple[dict[str, Any], Any]:
        """The logs of the tables, and the position's log prior density up to a constant."""
        logs, log_prior, first = {}, 0.0, 0
        for table in self.tables:
            y = position[first : (first := first + math.prod(table.shape))].reshape(table.shape)
            prior, counts = compact(table.prior), self.typical_counts[table.name]
            concentration = prior if table.family is DIRICHLET else prior[..., 0]
            log_variate, log_slope = _log_variate(y, concentration)
            log_prior += jnp.sum(concentration * log_variate + log_slope)
            if table.family is DIRICHLET:
                log_sum = jax.nn.logsumexp(log_variate, axis=-1, keepdims=True)
                logs[table.name] = log_variate - log_sum
                log_prior += jnp.sum(counts.sum(axis=-1, keepdims=True) * log_sum - jnp.exp(log_sum))
            else:
                logs[table.name] = log_variate - np.log(prior[..., 1] + counts[..., 1])
                log_prior -= jnp.sum(prior[..., 1] * jnp.exp(logs[table.name]))
        return logs, log_prior

    def values(self, position: Any) -> dict[str, Any]:
        return {
            name: jnp.maximum(jnp.exp(log), SMALLEST) for name, log in self.log_tables(position)[0].items()
        }


def _log_variate(y: Any, concentration: np.ndarray) -> tuple[Any, Any]:
    """log g, and the log of its slope in y."""
    radius = jnp.sqrt(y * y + 1)
    # (radius + y) / 2, written so that neither sign of y cancels.
    root = jnp.where(y > 0, (radius + y) / 2, 0.5 / (radius + jnp.where(y > 0, y, -y)))
    tail = TAIL / concentration / (4 * root) ** 2
    return 2 * jnp.log(root) - tail, jnp.log((2 + 2 * tail) / radius)
