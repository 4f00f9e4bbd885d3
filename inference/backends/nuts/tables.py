"""The posterior of conjugate tables, in the coordinates in which each family is easy to sample."""

import math
import threading
from typing import Any

import jax.numpy as jnp
import numpy as np

from inference.backends.hypers.general import constrain, n_coordinates
from inference.structure.floors import ZERO
from inference.structure.graph import Structure
from inference.summing.likelihood import log_likelihood, naturals_of
from inference.summing.starts import needs_seeds, starting_counts
from inference.summing.summation import random_counts, summation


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
            near = table.family.coordinates_near(table.posterior(counts), table.posterior(self._counts))
            parts.append(near.ravel())
        centre = np.concatenate(parts)
        # A hyperparameter's weights start near their prior mean, as a tiny one holds its column down.
        n_above = len(centre) - sum(math.prod(table.shape) for table in self.structure.tables)
        centre[self._n_general : n_above] += 1
        return centre + rng.uniform(-1, 1, len(centre))

    def potential(self, position: Any) -> Any:
        _, free, log_prior = self._decode(position)
        return -(log_prior + self._likelihood(naturals_of(self.structure.tables, free)))

    def values(self, position: Any) -> dict[str, Any]:
        return self._decode(position)[0]

    def _decode(self, position: Any) -> tuple[dict[str, Any], dict[str, Any], Any]:
        """Every unknown's value, the unconstrained tables, and the log prior density up to a constant."""
        values, log_prior = constrain(self._general, position)
        terms = [*(hyper.log_density for hyper in self._general), *self.structure.side_terms.values()]
        log_prior += sum(term(values, jnp) for term in terms)
        free, first = {}, self._n_general
        for table in self._tables:
            y = position[first : (first := first + math.prod(table.shape))].reshape(table.shape)
            learned = jnp.maximum(table.rule.prior(values, jnp), ZERO) if table.rule else None
            family, counts = table.family, self._counts[table.name]
            free[table.name], log_density = family.at_coordinates(y, table.prior, counts, learned)
            values[table.name] = family.constrained(free[table.name], jnp)
            log_prior += log_density
        return values, free, log_prior
