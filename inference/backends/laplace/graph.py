"""A Gaussian at the mode of any program, in its unconstrained basis, with the hidden draws summed out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.laplace.sampler import MOST_STEPS, TOLERANCE, covariance_root, require_few
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.graph.gaussian import Guide
from inference.backends.optimising.graph.mixtures import with_labels
from inference.backends.optimising.graph.sampler import GraphRestart, GraphSampler
from inference.backends.optimising.loop import Optimiser
from inference.reading.problem import Problem
from inference.running.devices import placement_for
from inference.structure.graph import Arrays
from inference.summing.forest import Forest

DIFFERENCE = 1e-3
"""In standard deviations. The exact sums have only a first derivative, so the second is a difference."""


class GraphLaplace(GraphSampler):
    """No site is taken as conjugate, so that all have coordinates. A `param` site stays a point."""

    def __init__(self, problem: Problem, n_draws: int) -> None:
        graph = with_labels(problem).factors
        require_few(sum(int(np.prod(site.shape)) for site in graph.continuous.values()))
        factors = tuple(replace(each, links={}, constants=None) for each in graph.factors)
        graph = replace(graph, factors=factors, conjugates={}, gaussian_tables={}, vector_factors={})
        super().__init__(problem, Budget(MOST_STEPS, TOLERANCE, n_draws), "map", graph)
        free, forest, self._on_device = self.ascent.free, self.ascent.sums, placement_for(problem)
        assert free
        assert isinstance(forest, Forest)
        self._free, self._moving = free, np.flatnonzero(~free.layout.mask(free.density.params))

        def potential(offset: Any, mode: Guide) -> Any:
            values, total = free.values_at(mode, jnp.zeros(free.layout.size).at[self._moving].set(offset))
            total += sum(jnp.sum(term.formula(values, jnp)) for term in free.density.terms)
            return -total - forest.log_total_in_jax([each.table(values, jnp) for each in factors])

        def hessian(mode: Guide) -> Any:
            steps = DIFFERENCE * jnp.eye(len(self._moving))
            gradients = jax.lax.map(
                lambda offset: jax.grad(potential)(offset, mode), jnp.vstack([steps, -steps])
            )
            change = jnp.subtract(*jnp.split(gradients, 2))
            return (change + change.T) / (4 * DIFFERENCE)

        self._hessian = jax.jit(hessian)

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _AtGraphMode(self, rng)

    def gaussian_draws(
        self, mode: Guide, rng: np.random.Generator, n_draws: int
    ) -> Iterator[Callable[[], Arrays]]:
        with self._on_device():
            root = covariance_root(np.asarray(self._hessian(mode)))
        noise = np.zeros((n_draws, self._free.layout.size))
        noise[:, self._moving] = rng.standard_normal((n_draws, len(root))) @ root.T
        return (partial(self.as_stored, each.values) for each in self._free.sample(mode, noise))


class _AtGraphMode(GraphRestart):
    sampler: GraphLaplace

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        """A run that is stopped short of its mode gives only the point that it has reached."""
        if self.sampler.stop.is_set():
            return super().draws(1)
        return self.sampler.gaussian_draws(
            self.at.guide._replace(roots=self.search.best.guide.roots), self.rng, n_draws
        )
