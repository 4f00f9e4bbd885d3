"""Run a plan as a Markov chain."""

from collections.abc import Callable, Generator
from functools import cache
from typing import Any

import jax
import numpy as np

from inference.backends.composed.exact_steps import draw_site
from inference.backends.composed.planner import SweepPlan
from inference.backends.composed.starts import Starts
from inference.backends.composed.sweeps import ChainState, Report, Sweeps, work_of
from inference.base.keys import spawned
from inference.base.trees import as_arrays, from_arrays
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.running.devices import placement_for
from inference.running.markov import Steps, batched_chain
from inference.structure.density import Role
from inference.structure.factors import Conjugate
from inference.structure.graph import Arrays
from inference.structure.site_values import as_tables

LEAST_LARGE_TABLE = 2**12
MOST_PILOTS, PILOTS_WORK = 8, 2**28
PILOT_SHARE, MOST_PILOT_SWEEPS, SEEDED_SWEEPS = 0.1, 60, 15
SEEDS_OF_EACH_LABEL = 0, 2, 1, 4
"""In turn for the pilots. With none, a pilot starts from random values."""


def _drawn(table: Conjugate, posteriors: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """A large table is worth a generator for each draw, since its family's own way is quicker by the cell."""
    if posteriors[0].size < LEAST_LARGE_TABLE:
        return draw_site(table, posteriors, seeds, np)
    rngs = map(np.random.default_rng, seeds)
    return table.as_site(np.array(list(map(table.family.draw_table, rngs, posteriors))))


class PlannedSampler(Sampler):
    """`usual` makes the sampler that carries on a saved chain which is not this one's."""

    def __init__(
        self, problem: Problem, plan: SweepPlan, lengths: tuple[int, int, int], usual: Callable[[], Sampler]
    ) -> None:
        graph, warmup = plan.graph, lengths[0]
        shown = graph.continuous.keys() | graph.derived.keys() | graph.tangled.keys()
        roles: list[Role] = ["unknown", "deterministic", "hidden"]
        super().__init__(problem.structure if problem.has_structure else problem.outline(roles, shown))
        self._plan, self._lengths, self._usual = plan, lengths, cache(usual)
        self._placed = placement_for(
            problem, bool(graph.hidden_sites or (graph.conjugates and not plan.is_summed))
        )
        self._pilot_sweeps = min(int(PILOT_SHARE * warmup), MOST_PILOT_SWEEPS)
        has_modes = len(graph.n_values) > 1 or any(
            each.n_components for each in problem.density.sites.values()
        )
        affordable = PILOTS_WORK // (work_of(plan) * max(self._pilot_sweeps, 1))
        self._n_pilots = min(affordable, MOST_PILOTS) if has_modes and self._pilot_sweeps else 0
        self._is_seeded = self._n_pilots > 1 and bool(plan.forest and plan.of_hidden and plan.of_continuous)
        with using_numpyro(), self._placed():
            self._starts = Starts(plan)
            self._starts.random(
                np.random.default_rng(0)
            )  # What cannot start is refused before it is compiled.
            self._sweeps = Sweeps(plan, warmup, self._is_seeded)

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        if (saved := record.state()) and "seed" not in saved:
            yield from self._usual().chain(rng, record)
            return
        with self._placed():
            state = self._begin(rng, *self._starts.random(rng))
            if saved:
                state = self._restored(state, saved)
        if not saved and self._n_pilots > 1:
            try:
                state = yield from self._best_pilot(rng)
            except GeneratorExit:
                record.take(self._steps(state, self._lengths[0], 1)[1], np.zeros(1, int), must_store=True)
                return

        def advance(first: int, n: int) -> Steps:
            nonlocal state
            state, steps = self._steps(state, first, n)
            return steps

        yield from batched_chain(
            advance, self._sweeps.batch, *self._lengths, record, lambda: as_arrays(state)
        )

    def _begin(self, rng: np.random.Generator, values: Arrays, hidden: np.ndarray) -> ChainState:
        seed = rng.integers(2**64, dtype=np.uint64)
        return self._sweeps.begin(seed, values, hidden[:0] if self._plan.is_summed else hidden)

    def _restored(self, like: ChainState, saved: Arrays) -> ChainState:
        """Checked, since the values come from a file and the kernels check no bounds."""
        state, n_values = from_arrays(like, saved), self._plan.graph.n_values[: len(like.hidden)]
        if np.any(((state.hidden < 0) | (state.hidden >= n_values)) & (n_values > 0)):
            raise ValueError("The saved state of the hidden draws is damaged.")
        return state

    def _best_pilot(self, rng: np.random.Generator) -> Generator[float, None, ChainState]:
        """A start from which labels that are alike, or empty, would take long to part is not kept."""
        pilots = []
        for number in range(self._n_pilots):
            n_seeds = SEEDS_OF_EACH_LABEL[number % len(SEEDS_OF_EACH_LABEL)] * self._is_seeded
            with self._placed():
                state = self._begin(rng, *self._starts.random(rng))
            if n_seeds:
                state, _ = yield from self._run(state, SEEDED_SWEEPS, self._starts.seeds(rng, n_seeds))
                with self._placed():
                    values = jax.tree.map(np.asarray, state.values)
                    state = self._begin(rng, values, self._starts.hidden_given(values, rng))
            state, report = yield from self._run(state, self._pilot_sweeps)
            values = jax.tree.map(np.asarray, state.values)
            means = {name: each[-1] for name, each in self._conditional_means(report).items()}
            with self._placed():
                score = (
                    self._starts.score(values | means) if self._plan.forest else report.statistics["lp"][-1]
                )
            pilots.append((np.nan_to_num(score, nan=-np.inf), values, state.hidden))
        with self._placed():
            return self._begin(rng, *max(pilots, key=lambda each: each[0])[1:])

    def _run(
        self, state: ChainState, n: int, seeds: Any = None
    ) -> Generator[float, None, tuple[ChainState, Report]]:
        for first in range(0, n, self._sweeps.batch):
            with self._placed():
                state, report = self._sweeps.advance(state, first, min(self._sweeps.batch, n - first), seeds)
            yield 0.0
        return state, report

    def _conditional_means(self, report: Report) -> Arrays:
        tables = self._plan.graph.conjugates
        return {n: tables[n].as_site(tables[n].family.mean(cells)) for n, cells in report.posteriors.items()}

    def _steps(self, state: ChainState, first: int, n: int) -> tuple[ChainState, Any]:
        with self._placed():
            state, report = self._sweeps.advance(state, first, n)
        if first < self._lengths[0]:
            return state, None

        def draw(places: np.ndarray) -> Arrays:
            drawn = {name: each[places] for name, each in report.values.items()}
            seeds = spawned(~np.asarray(state.seed)[None], first + places + 1)
            for i, name in enumerate(self._plan.integrated):
                table = self._plan.graph.conjugates[name]
                drawn[name] = _drawn(table, report.posteriors[name][places], spawned(seeds, i))
            return self._as_stored(drawn)

        return state, Steps(
            report.statistics, self._as_stored(report.values | self._conditional_means(report)), draw
        )

    def _as_stored(self, sites: Arrays) -> Arrays:
        tables = as_tables(self.structure.unknowns, sites)
        return {
            x.name: tables[x.name].reshape(len(tables[x.name]), *x.shape) for x in self.structure.unknowns
        }
