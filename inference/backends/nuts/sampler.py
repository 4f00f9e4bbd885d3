"""Drive NumPyro's NUTS kernel one iteration at a time, in float64."""

import threading
from collections.abc import Iterator
from typing import Any, Protocol

import jax
import numpy as np

from inference.backends.nuts.kernel import Iteration, NUTSKernel
from inference.backends.nuts.program import ProgramTarget
from inference.backends.nuts.tables import TableTarget
from inference.base.trees import as_arrays, from_arrays
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.running.devices import placement_for
from inference.running.markov import markov_chain
from inference.structure.estimates import Estimates, with_values
from inference.structure.graph import Arrays, Structure


class Target(Protocol):
    structure: Structure

    def start(self, rng: np.random.Generator) -> np.ndarray: ...

    def potential(self, position: Any) -> Any: ...

    def values(self, position: Any) -> dict[str, Any]: ...


class NUTSSampler(Sampler):
    def __init__(
        self, problem: Problem, warmup: int, n_draws: int, target_accept: float, max_tree_depth: int
    ) -> None:
        stop = threading.Event()
        self.target: Target = (
            TableTarget(problem.structure, stop) if problem.has_structure else ProgramTarget(problem)
        )
        super().__init__(self.target.structure)
        self.stop, self._warmup, self._n_draws = stop, warmup, n_draws
        self._on_device = placement_for(problem)
        with using_numpyro(), self._on_device():
            position = self.target.start(np.random.default_rng(0))
            self._kernel = NUTSKernel(self.target, position, warmup, target_accept, max_tree_depth)

    def start(self, rng: np.random.Generator) -> Iteration:
        with self._on_device():
            key = jax.random.key(rng.integers(2**63))
            return self._kernel.begin(self.target.start(rng), key)

    def advance(self, last: Iteration) -> Iteration:
        with self._on_device():
            return self._kernel.advance(last.state)

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        state = _NUTSState(self, self.start(rng))
        if saved := record.state():
            with self._on_device():
                state.restore(saved)
        yield from markov_chain(state, self._warmup, self._n_draws, 1, record, state.snapshot)


class _NUTSState:
    def __init__(self, sampler: NUTSSampler, start: Iteration) -> None:
        self._sampler, self._last = sampler, start

    def step(self, warmth: float) -> Iterator[None]:
        following = self._sampler.advance(self._last)
        # A stop cuts a trajectory short, so that iteration must not count. The chain is closed at its pause.
        while self._sampler.stop.is_set():
            yield
        self._last = following
        yield

    def report(self) -> tuple[dict[str, Any], Estimates]:
        statistics = {name: np.asarray(value)[()] for name, value in self._last.statistics.items()}
        return statistics, with_values({}, self._sampler.structure.unknowns, self.draw())

    def draw(self) -> Arrays:
        return {name: np.asarray(value) for name, value in self._last.tables.items()}

    def snapshot(self) -> Arrays:
        return as_arrays(self._last.state)

    def restore(self, saved: Arrays) -> None:
        self._last = self._last._replace(state=from_arrays(self._last.state, saved))
