"""Drive NumPyro's NUTS kernel one iteration at a time, in float64."""

import threading
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from inference.chains import Chain, Sampler
from inference.estimates import Estimates, with_values
from inference.markov import markov_chain
from inference.methods import NUTS
from inference.nuts.program import ProgramTarget
from inference.nuts.tables import TableTarget
from inference.problem import Problem
from inference.reading.tracing import using_numpyro
from inference.results.record import Record
from inference.structure import Arrays, Structure

LONG_RUN_SECONDS = 1200
STEPS_PER_ROOT = 8
"""An iteration takes about this many gradients times the fourth root of the number of parameters."""


class _Iteration(NamedTuple):
    state: Any
    statistics: dict[str, Any]
    tables: dict[str, Any]


@contextmanager
def _double_precision() -> Iterator[None]:
    """For this thread only. The CPU, because the pass over the counts runs there."""
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        yield


class Target(Protocol):
    structure: Structure

    def start(self, rng: np.random.Generator) -> np.ndarray: ...

    def potential(self, position: Any) -> Any: ...

    def values(self, position: Any) -> dict[str, Any]: ...


class NUTSSampler(Sampler):
    def __init__(self, problem: Problem, options: NUTS) -> None:
        stop = threading.Event()
        self.target: Target = (
            TableTarget(problem.structure, stop) if problem.has_structure else ProgramTarget(problem)
        )
        super().__init__(self.target.structure)
        self.stop, self._options = stop, options
        initialise, advance = hmc(self.target.potential, algo="NUTS")

        def with_report(state: Any) -> _Iteration:
            return _Iteration(state, _statistics(state), self.target.values(state.z))

        settings = {"target_accept_prob": options.target_accept, "max_tree_depth": options.max_tree_depth}
        begin: Any = jax.jit(
            lambda position, key: with_report(
                initialise(position, options.warmup, 0.1, rng_key=key, **settings)
            )
        )
        # Both are traced here, once, because tracing a program needs sole use of NumPyro's handlers.
        with using_numpyro(), _double_precision():
            begin = begin.trace(self.target.start(np.random.default_rng(0)), jax.random.key(0))
            following = jax.jit(lambda state: with_report(advance(state))).trace(begin.out_info.state)
            self._begin, self._advance = begin.lower().compile(), following.lower().compile()

    def start(self, rng: np.random.Generator) -> _Iteration:
        with _double_precision():
            key = jax.random.key(rng.integers(2**63))
            return jax.block_until_ready(self._begin(self.target.start(rng), key))

    def advance(self, last: _Iteration) -> _Iteration:
        with _double_precision():
            following = jax.block_until_ready(self._advance(last.state))
        return last if self.stop.is_set() else following

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        yield from markov_chain(
            _State(self, self.start(rng)), self._options.warmup, self._options.draws, 1, record
        )

    def advice(self, rounds: float) -> str | None:
        options, rng = self._options, np.random.default_rng(0)
        size = self.start(rng).state.z.size
        gradient_seconds = min(timeit.repeat(lambda: self.start(rng), number=1, repeat=2))
        gradients = min(STEPS_PER_ROOT * size**0.25, 2**options.max_tree_depth)
        seconds = gradient_seconds * gradients * (options.warmup + options.draws) * rounds
        if seconds < LONG_RUN_SECONDS:
            return None
        return (
            f"NUTS will take about {seconds / 3600:.1f} hours on these {size:,} parameters. "
            'method="gibbs" samples the same posterior, and method="svi" approximates it, in a '
            "fraction of that time. Or use less data. Ctrl-C stops the run and keeps its draws."
        )


class _State:
    def __init__(self, sampler: NUTSSampler, start: _Iteration) -> None:
        self._sampler, self._last = sampler, start

    def step(self, warmth: float) -> Iterator[None]:
        self._last = self._sampler.advance(self._last)
        yield

    def report(self) -> tuple[dict[str, Any], Estimates]:
        statistics = {name: np.asarray(value)[()] for name, value in self._last.statistics.items()}
        return statistics, with_values({}, self._sampler.structure.unknowns, self.draw())

    def draw(self) -> Arrays:
        return {name: np.asarray(value) for name, value in self._last.tables.items()}


def _statistics(state: Any) -> dict[str, Any]:
    """Under the names that ArviZ knows."""
    return {
        "lp": -state.potential_energy,
        "energy": state.energy,
        "diverging": state.diverging,
        "n_steps": state.num_steps,
        "tree_depth": 64 - jax.lax.clz(state.num_steps),
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }
