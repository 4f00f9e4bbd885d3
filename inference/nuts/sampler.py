"""Drive NumPyro's NUTS kernel one iteration at a time, in float64."""

import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from inference.chains import Chain, Sampler
from inference.estimates import Estimate, Estimates
from inference.markov import markov_chain
from inference.methods import NUTS
from inference.nuts.coordinates import Coordinates
from inference.nuts.likelihood import LogTables, log_likelihood
from inference.results.record import Record
from inference.structure import Arrays, Structure
from inference.summing.enumeration import Enumeration
from inference.tokens import TokenPattern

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


class NUTSSampler(Sampler):
    def __init__(self, structure: Structure, options: NUTS) -> None:
        super().__init__()
        self._options, self.coordinates = options, Coordinates(structure.tables, _even_counts(structure))
        self.potential = _potential(self.coordinates, log_likelihood(structure, self.stop))
        initialise, advance = hmc(self.potential, algo="NUTS")

        def with_report(state: Any) -> _Iteration:
            return _Iteration(state, _statistics(state), self.coordinates.values(state.z))

        settings = {"target_accept_prob": options.target_accept, "max_tree_depth": options.max_tree_depth}
        self._begin = jax.jit(
            lambda position, key: with_report(
                initialise(position, options.warmup, 0.1, rng_key=key, **settings)
            )
        )
        self._advance = jax.jit(lambda state: with_report(advance(state)))

    def start(self, rng: np.random.Generator) -> _Iteration:
        with _double_precision():
            key = jax.random.key(rng.integers(2**63))
            return jax.block_until_ready(self._begin(self.coordinates.start(rng), key))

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
        self.start(rng)
        gradient_seconds = min(timeit.repeat(lambda: self.start(rng), number=1, repeat=2))
        gradients = min(STEPS_PER_ROOT * self.coordinates.size**0.25, 2**options.max_tree_depth)
        seconds = gradient_seconds * gradients * (options.warmup + options.draws) * rounds
        if seconds < LONG_RUN_SECONDS:
            return None
        return (
            f"NUTS will take about {seconds / 3600:.1f} hours on these {self.coordinates.size:,} parameters. "
            'method="gibbs" samples the same posterior, and method="svi" approximates it, in a small fraction '
            "of that time. Or use less data. Ctrl-C stops the run and keeps its draws."
        )


class _State:
    def __init__(self, sampler: NUTSSampler, start: _Iteration) -> None:
        self._sampler, self._last = sampler, start

    def step(self, warmth: float) -> Iterator[None]:
        self._last = self._sampler.advance(self._last)
        yield

    def report(self) -> tuple[dict[str, Any], Estimates]:
        statistics, values = (
            {name: np.asarray(value)[()] for name, value in self._last.statistics.items()},
            self.draw(),
        )
        return statistics, {
            table.name: Estimate(table, values[table.name]) for table in self._sampler.coordinates.tables
        }

    def draw(self) -> Arrays:
        return {name: np.asarray(value) for name, value in self._last.tables.items()}


def _potential(coordinates: Coordinates, likelihood: Callable[[LogTables], Any]) -> Callable[[Any], Any]:
    def potential(position: Any) -> Any:
        logs, log_prior = coordinates.log_tables(position)
        return -(log_prior + likelihood(logs))

    return potential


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


def _even_counts(structure: Structure) -> Arrays:
    """The counts to expect if every hidden value were as likely as any other."""
    if pattern := TokenPattern.find(structure):
        by_doc, by_word = (pattern.bags.sum(axis=axis) / pattern.n_topics for axis in (1, 0))
        counts = {
            pattern.shares.name: np.broadcast_to(by_doc[:, None], pattern.shares.shape),
            pattern.topics.name: np.broadcast_to(by_word, pattern.topics.shape),
        }
    else:
        counts = Enumeration(structure).expected_counts(
            lambda table, index: np.zeros(table.prior.shape)[index]
        )[0]
    return structure.with_settled(counts)
