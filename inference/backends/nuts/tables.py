"""Unconstrained coordinates in which conjugate tables are easy to sample.

Every entry of a table is a Gamma variate g: a Dirichlet row is its variates over their sum, and a rate
is its variate over a constant. That treats all components alike, and everything stays in log space. A
row's sum is free, so it is given the law that its expected count would give it, which makes the variates
independent given the hidden draws.

The coordinate of a variate is close to its square root where g is large, which has the same spread for any
count. Towards zero log g falls quadratically, so that a sparse prior's long tail is as short as a Gaussian's.
"""

import math
import threading
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from inference.backends.hypers.general import constrain, n_coordinates
from inference.structure.families import DIRICHLET, SMALLEST, ZERO, compact
from inference.structure.graph import Structure, Table
from inference.structure.normal import NORMAL, normal_natural
from inference.summing.likelihood import log_likelihood, naturals_of
from inference.summing.starts import needs_seeds, starting_counts
from inference.summing.summation import random_counts, summation

TAIL = 0.1
"""With no counts, a variate's log density falls by this times the square of its coordinate."""


class TableTarget:
    """The posterior of a structure's tables and hyperparameters, over one flat vector."""

    def __init__(self, structure: Structure, stop: threading.Event) -> None:
        self.structure, sums = structure, summation(structure)
        self._sums, self._likelihood = sums, log_likelihood(sums, stop)
        self._general = [hyper for hyper in structure.hypers if not hyper.conjugate]
        self._tables = (
            *(hyper.conjugate for hyper in structure.hypers if hyper.conjugate),
            *structure.tables,
        )
        # Rough counts set scales and the start. They do not change the posterior.
        counts = structure.plus_observed(random_counts(sums, np.random.default_rng(0), noise=0))
        self._counts = {
            table.name: counts.get(table.name, np.zeros(table.prior.shape)) for table in self._tables
        }
        self._n_general = sum(map(n_coordinates, self._general))

    def start(self, rng: np.random.Generator) -> np.ndarray:
        parts = [np.zeros(self._n_general)]
        counts = self._counts
        if needs_seeds(self.structure):
            counts = counts | self.structure.plus_observed(starting_counts(self._sums, rng))
        for table in self._tables:
            posterior = table.posterior(counts)
            if table.family is NORMAL:
                origin, unit = _normal_frame(table.posterior(self._counts))
                parts.append(((_normal_frame(posterior)[0] - origin) / unit).ravel())
                continue
            parts.append(np.sqrt(posterior if table.family is DIRICHLET else posterior[..., 0]).ravel())
        centre = np.concatenate(parts)
        # A hyperparameter's weights start near their prior mean, as a tiny one holds its column down.
        n_above = len(centre) - sum(math.prod(table.shape) for table in self.structure.tables)
        centre[self._n_general : n_above] += 1
        return centre + rng.uniform(-1, 1, len(centre))

    def potential(self, position: Any) -> Any:
        _, logs, log_prior = self._decode(position)
        return -(log_prior + self._likelihood(naturals_of(self.structure.tables, logs)))

    def values(self, position: Any) -> dict[str, Any]:
        return self._decode(position)[0]

    def _decode(self, position: Any) -> tuple[dict[str, Any], dict[str, Any], Any]:
        """Every unknown's value, the logs of the tables, and the log prior density up to a constant."""
        values, log_prior = constrain(self._general, position)
        terms = [*(hyper.log_density for hyper in self._general), *self.structure.side_terms.values()]
        log_prior += sum(term(values, jnp) for term in terms)
        logs, first = {}, self._n_general
        for table in self._tables:
            y = position[first : (first := first + math.prod(table.shape))].reshape(table.shape)
            if table.family is NORMAL:
                logs[table.name], log_density = _log_normal_table(table, y, self._counts[table.name])
                values[table.name] = logs[table.name].at[..., 1].set(jnp.exp(logs[table.name][..., 1]))
                log_prior += log_density
                continue
            prior = jnp.maximum(table.rule.prior(values, jnp), ZERO) if table.rule else compact(table.prior)
            logs[table.name], log_density = _log_table(table, y, prior, self._counts[table.name])
            values[table.name], log_prior = (
                jnp.maximum(jnp.exp(logs[table.name]), SMALLEST),
                log_prior + log_density,
            )
        return values, logs, log_prior


def _log_table(table: Table, y: Any, prior: Any, counts: np.ndarray) -> tuple[Any, Any]:
    """The log of a table at its coordinates, and their log density less constant normalisers."""
    concentration = prior if table.family is DIRICHLET else prior[..., 0]
    log_variate, log_slope = _log_variate(y, concentration)
    density = concentration * log_variate + log_slope - (gammaln(concentration) if table.rule else 0)
    if table.family is DIRICHLET:
        log_sum, extra = (
            jax.nn.logsumexp(log_variate, axis=-1, keepdims=True),
            counts.sum(axis=-1, keepdims=True),
        )
        by_row = extra * log_sum - jnp.exp(log_sum)
        if table.rule:
            by_row += gammaln(mass := prior.sum(axis=-1, keepdims=True)) - gammaln(mass + extra)
        return log_variate - log_sum, density.sum() + by_row.sum()
    rate, log_scale = prior[..., 1], np.log(table.prior[..., 1] + counts[..., 1])
    log_rate = log_variate - log_scale
    return log_rate, jnp.sum(density - rate * jnp.exp(log_rate) + concentration * (jnp.log(rate) - log_scale))


def _normal_frame(posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a posterior puts a Gaussian's mean and log variance, and about how far they stray."""
    centre, weight, shape, rate = NORMAL.parameters(posterior)
    origin = np.stack([centre, np.log(rate / shape)], axis=-1)
    return origin, np.sqrt(np.stack([rate / shape / weight, 1 / shape], axis=-1))


def _log_normal_table(table: Table, y: Any, counts: np.ndarray) -> tuple[Any, Any]:
    """Means and log variances at their coordinates, and their log density."""
    origin, unit = _normal_frame(table.prior + counts)
    logs = origin + unit * y
    mean, log_variance = logs[..., 0], logs[..., 1]
    return logs, jnp.sum(table.prior * normal_natural(mean, log_variance, jnp)) - log_variance.sum() / 2


def _log_variate(y: Any, concentration: Any) -> tuple[Any, Any]:
    """log g, and the log of its slope in y."""
    radius = jnp.sqrt(y * y + 1)
    # (radius + y) / 2, written so that neither sign of y cancels.
    root = jnp.where(y > 0, (radius + y) / 2, 0.5 / (radius + jnp.where(y > 0, y, -y)))
    tail = TAIL / concentration / (4 * root) ** 2
    return 2 * jnp.log(root) - tail, jnp.log((2 + 2 * tail) / radius)
