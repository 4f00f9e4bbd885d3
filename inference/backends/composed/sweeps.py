"""A plan's sweeps, many to a compiled call."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.planner import SweepPlan
from inference.backends.composed.steps import State, Turn
from inference.backends.composed.tally import CollapsedDensity, Tally
from inference.base.keys import spawned
from inference.base.staging import Staged
from inference.base.trees import is_key
from inference.running.devices import Placement

WORK_OF_A_CALL, MOST_SWEEPS_IN_A_CALL = 2**21, 2**11
TRACED_BY_GIBBS = "diverging", "n_steps"


class ChainState(NamedTuple):
    """All that a chain carries: its seed, the sites, and what each step keeps."""

    seed: Any
    values: dict[str, Any]
    hidden: Any
    own: list[Any]


class Report(NamedTuple):
    """Of each sweep, along a first axis. `posteriors` are the conjugate sites' cells."""

    statistics: dict[str, Any]
    values: dict[str, Any]
    posteriors: dict[str, Any]


class Sweeps:
    """Make it in float64. `placed` gives that context to its calls."""

    def __init__(
        self, plan: SweepPlan, warmup: int, is_seeded: bool, placed: Placement = jax.enable_x64
    ) -> None:
        self._plan, self._warmup, self._is_seeded, self.placed = plan, warmup, is_seeded, placed
        graph = plan.graph
        self.batch = int(np.clip(WORK_OF_A_CALL // plan.work, 1, MOST_SWEEPS_IN_A_CALL))
        values = {name: jax.ShapeDtypeStruct(site.shape, float) for name, site in graph.continuous.items()}
        hidden = jax.ShapeDtypeStruct((0 if plan.is_summed else len(graph.n_values),), np.int32)
        self._start = Staged(self._begin, np.uint64(0), values, hidden)
        self._no_seeds = jax.device_put(np.zeros(hidden.shape if is_seeded else 0, np.int32))
        self._advance = Staged(self._loop, self._start.shapes, np.zeros(3, int), self._no_seeds)

    def begin(self, rng: np.random.Generator, values: dict[str, Any], hidden: Any) -> ChainState:
        seed = rng.integers(2**64, dtype=np.uint64)
        with self.placed():
            return self._start(seed, values, hidden[:0] if self._plan.is_summed else hidden)

    def conditional_means(self, report: Report) -> dict[str, np.ndarray]:
        tables = self._plan.graph.conjugates
        return {n: tables[n].as_site(tables[n].family.mean(cells)) for n, cells in report.posteriors.items()}

    def advance(self, chain: ChainState, first: int, n: int, seeds: Any = None) -> tuple[ChainState, Report]:
        """With `seeds`, the continuous steps see those hidden values in the place of the chain's own."""
        given = self._no_seeds if seeds is None else seeds
        with self.placed():
            chain, report = self._advance(chain, np.array([first, n, seeds is not None]), given)
        return chain, jax.tree.map(lambda each: np.asarray(each)[:n], report)

    def _begin(self, seed: Any, values: dict[str, Any], hidden: Any) -> ChainState:
        state = State(values, hidden, Tally(self._plan.graph, hidden))
        own = [step.init(state, self._turn(~seed, 0, i)) for i, step in enumerate(self._plan.steps)]
        return ChainState(seed, values, hidden, jax.tree.map(_strongly_typed, own))

    def _loop(self, chain: ChainState, task: Any, seeds: Any) -> tuple[ChainState, Report]:
        sweep = jax.jit(lambda chain, number: self._sweep(chain, number, seeds, task[2] > 0))
        shapes = sweep.eval_shape(chain, task[0])[1]

        def next_one(i: Any, carry: tuple[ChainState, Report]) -> tuple[ChainState, Report]:
            chain, report = sweep(carry[0], task[0] + i)
            return chain, jax.tree.map(
                lambda all_, one: jax.lax.dynamic_update_index_in_dim(all_, one, i, 0), carry[1], report
            )

        if self.batch == 1:
            chain, report = sweep(chain, task[0])
            return chain, jax.tree.map(lambda each: each[None], report)
        empty = jax.tree.map(lambda each: jnp.empty((self.batch, *each.shape), each.dtype), shapes)
        return jax.lax.fori_loop(0, task[1], next_one, (chain, empty))

    def _sweep(
        self, chain: ChainState, number: Any, seeds: Any, is_seeding: Any
    ) -> tuple[ChainState, Report]:
        plan, graph = self._plan, self._plan.graph
        state, own = State(chain.values, chain.hidden), list(chain.own)
        for i, step in enumerate(plan.of_hidden):
            state, own[i] = step.step(state, own[i], self._turn(chain.seed, number, i))
        counted = jnp.where(is_seeding, seeds, state.hidden) if self._is_seeded else state.hidden
        state = state._replace(tally=Tally(graph, counted, *(() if self._is_seeded else state.counted)))
        for i, step in enumerate(plan.of_continuous, len(plan.of_hidden)):
            state, own[i] = step.step(state, own[i], self._turn(chain.seed, number, i))
        following = ChainState(chain.seed, state.values, state.hidden, jax.tree.map(_strongly_typed, own))
        return following, self._report(state, own)

    def _report(self, state: State, own: list[Any]) -> Report:
        plan, graph = self._plan, self._plan.graph
        statistics = {
            k: v for step, kept in zip(plan.steps, own, strict=True) for k, v in step.statistics(kept).items()
        }
        values = state.values | graph.tangled_in(state.hidden)
        shown = {name: each for name, each in values.items() if name not in (*plan.integrated, *graph.fixed)}
        shown |= {name: term.formula(values, jnp) for name, term in graph.derived.items()}
        shown = {name: jnp.asarray(each, float) for name, each in shown.items()}
        if plan.is_summed:
            return Report(statistics, shown, {})
        statistics = {name: statistics[name] for name in TRACED_BY_GIBBS if name in statistics}
        statistics["lp"] = CollapsedDensity(graph, state.tally, held=values)(values)
        posteriors = {
            name: t.prior(values, jnp) + state.tally.cells(name) for name, t in graph.conjugates.items()
        }
        return Report(statistics, shown, posteriors)

    def _turn(self, seed: Any, sweep: Any, step: int) -> Turn:
        return Turn(spawned(spawned(seed, sweep), step), sweep, self._warmup)


def _strongly_typed(leaf: Any) -> Any:
    """A loop's state must keep its types, and a Python number has only a weak one."""
    return leaf if is_key(leaf) else jnp.asarray(leaf, jax.typeof(leaf).dtype)
