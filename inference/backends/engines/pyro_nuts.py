"""Pyro's NUTS, in Pyro's own coordinates."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from pyro.infer import mcmc

from inference.backends.engines.pyro_model import PyroSampler
from inference.backends.engines.shared import as_stored
from inference.base.interruption import Stopped
from inference.reading.problem import Problem
from inference.reading.pyro_state import Globals
from inference.results.record import Record
from inference.running.chains import Chain
from inference.running.markov import markov_chain
from inference.structure.estimates import Estimates, with_values
from inference.structure.graph import Arrays


class PyroNUTS(PyroSampler):
    def __init__(
        self, problem: Problem, warmup: int, n_draws: int, target_accept: float, max_tree_depth: int
    ) -> None:
        super().__init__(problem)
        self.warmup, self._n_draws = warmup, n_draws
        self.target_accept, self.max_tree_depth = target_accept, max_tree_depth

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        yield from markov_chain(_PyroState(self, rng), self.warmup, self._n_draws, 1, record)


class _PyroState:
    def __init__(self, sampler: PyroNUTS, rng: np.random.Generator) -> None:
        self._sampler, self._globals = sampler, Globals(rng)
        self._n_steps = self._n_divergences = 0
        self._diverged = False
        with self._globals.use():
            self._position, self._potential, self._transforms, _ = mcmc.util.initialize_model(sampler.model)
            self._kernel = mcmc.NUTS(
                potential_fn=self._potential,
                target_accept_prob=sampler.target_accept,
                max_tree_depth=sampler.max_tree_depth,
            )
            self._kernel.initial_params = self._position
            self._kernel.setup(sampler.warmup)
        self._kernel.potential_fn = self._counted_potential

    def step(self, warmth: float) -> Iterator[None]:
        self._n_steps = 0
        with self._globals.use(), suppress(Stopped):
            self._position = self._kernel.sample(self._position)
        n_divergences = len(self._kernel._divergences)
        self._diverged, self._n_divergences = n_divergences > self._n_divergences, n_divergences
        yield

    def report(self) -> tuple[dict[str, Any], Estimates]:
        with self._globals.use(), torch.no_grad():
            statistics = {"lp": -float(self._potential(self._position)), "step_size": self._kernel.step_size}
        statistics |= {
            "diverging": self._diverged,
            "n_steps": self._n_steps,
            "tree_depth": self._n_steps.bit_length(),
        }
        return statistics, with_values({}, self._sampler.structure.unknowns, self.draw())

    def draw(self) -> Arrays:
        values = {
            name: self._transforms[name].inv(free).detach().numpy() for name, free in self._position.items()
        }
        return as_stored(self._sampler.structure, values)

    def _counted_potential(self, position: Any) -> Any:
        if self._sampler.stop.is_set():
            raise Stopped
        self._n_steps += 1
        return self._potential(position)
