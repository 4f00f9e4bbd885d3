"""Run a plan as a Markov chain."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache
from typing import Any

import jax
import numpy as np

from inference.backends.composed.exact_steps import draw_site
from inference.backends.composed.pilots import Pilots
from inference.backends.composed.planner import SweepPlan
from inference.backends.composed.starts import Starts
from inference.backends.composed.sweeps import ChainState, Sweeps
from inference.backends.topic_search.shaped import ShapedSearch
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
SEARCHED_SHARE, LEAST_SEARCHED_WARMUP = 0.5, 20


def search_for(plan: SweepPlan, warmup: int) -> ShapedSearch | None:
    """If the hidden draws are a topic model's, and no others."""
    if (
        not plan.tokens
        or len(plan.tokens.shape.topic) < len(plan.graph.n_values)
        or warmup < LEAST_SEARCHED_WARMUP
    ):
        return None
    search = ShapedSearch(plan.graph, plan.tokens.shape, int(SEARCHED_SHARE * warmup))
    return search if search.is_worthwhile else None


def _drawn(table: Conjugate, posteriors: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """A large table is worth a generator for each draw, since its family's own way is quicker by the cell."""
    if posteriors[0].size < LEAST_LARGE_TABLE:
        return draw_site(table, posteriors, seeds, np)
    rngs = map(np.random.default_rng, seeds)
    return table.as_site(np.array(list(map(table.family.draw_table, rngs, posteriors))))


def _scaled[T](progress: Generator[Any, None, T], by: float) -> Generator[float, None, T]:
    with closing(progress):
        while True:
            try:
                share = next(progress)
            except StopIteration as end:
                return end.value
            yield share * by


class PlannedSampler(Sampler):
    """`usual` makes the sampler that carries on a saved chain which is not this one's."""

    def __init__(
        self,
        problem: Problem,
        plan: SweepPlan,
        lengths: tuple[int, int, int],
        usual: Callable[[], Sampler],
        cross_modes: bool = False,
    ) -> None:
        graph, warmup = plan.graph, lengths[0]
        shown = graph.continuous.keys() | graph.derived.keys() | graph.tangled.keys()
        roles: list[Role] = ["unknown", "deterministic", "hidden"]
        super().__init__(problem.structure if problem.has_structure else problem.outline(roles, shown))
        self._plan, self._lengths, self._usual = plan, lengths, cache(usual)
        placed = placement_for(problem, bool(graph.hidden_sites or (graph.conjugates and not plan.is_summed)))
        self._search = search_for(plan, warmup) if cross_modes else None
        if self._search and plan.tokens:
            plan.tokens.is_searched, _ = True, self._search.plan
        has_mixture = any(each.n_components for each in problem.density.sites.values())
        self._pilots = Pilots(plan, 0 if self._search else warmup, has_mixture)
        with using_numpyro(), placed():
            self._starts = Starts(plan, placed)
            # What cannot start is refused before it is compiled.
            self._starts.random(np.random.default_rng(0))
            self._sweeps = Sweeps(plan, warmup, self._pilots.are_seeded, placed)

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        if (saved := record.state()) and "seed" not in saved:
            yield from self._usual().chain(rng, record)
            return
        state, (warmup, n_draws, thin) = self._sweeps.begin(rng, *self._starts.random(rng)), self._lengths
        n_first, n_later = 0 if saved else (self._search or self._pilots).n_sweeps, warmup + n_draws * thin
        if saved:
            state = self._restored(state, saved)
        elif n_first:
            try:
                yield 0.0
                if self._search:
                    start = self._search.state(rng, jax.tree.map(np.asarray, state.values))
                    state = self._sweeps.begin(
                        rng, *(yield from _scaled(start, n_first / (n_first + n_later)))
                    )
                else:
                    best = self._pilots.best(self._starts, self._sweeps, rng)
                    state = yield from _scaled(best, 1 / (n_first + n_later))
            except GeneratorExit:
                record.take(self._steps(state, warmup, 1)[1], np.zeros(1, int), must_store=True)
                return

        def advance(first: int, n: int) -> Steps:
            nonlocal state
            state, steps = self._steps(state, first, n)
            return steps

        chain = batched_chain(advance, self._sweeps.batch, *self._lengths, record, lambda: as_arrays(state))
        yield from _scaled(chain, n_later / (n_first + n_later))

    def _restored(self, like: ChainState, saved: Arrays) -> ChainState:
        """Checked, since the values come from a file and the kernels check no bounds."""
        with self._sweeps.placed():
            state, n_values = from_arrays(like, saved), self._plan.graph.n_values[: len(like.hidden)]
        if np.any(((saved["hidden"] < 0) | (saved["hidden"] >= n_values)) & (n_values > 0)):
            raise ValueError("The saved state of the hidden draws is damaged.")
        return state

    def _steps(self, state: ChainState, first: int, n: int) -> tuple[ChainState, Any]:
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
            report.statistics, self._as_stored(report.values | self._sweeps.conditional_means(report)), draw
        )

    def _as_stored(self, sites: Arrays) -> Arrays:
        tables = as_tables(self.structure.unknowns, sites)
        return {
            x.name: tables[x.name].reshape(len(tables[x.name]), *x.shape) for x in self.structure.unknowns
        }
