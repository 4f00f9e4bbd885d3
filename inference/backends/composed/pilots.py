"""With hidden labels, a chain goes on from the best of several short runs.

Labels that start alike, or empty, can take far longer than a warm-up to part.
"""

from collections.abc import Generator

import jax
import numpy as np

from inference.backends.composed.planner import SweepPlan
from inference.backends.composed.starts import Starts
from inference.backends.composed.sweeps import ChainState, Report, Sweeps

MOST_PILOTS, MOST_WORK = 8, 2**28
SHARE_OF_WARMUP, MOST_SWEEPS, SEEDED_SWEEPS = 0.1, 60, 15
SEEDS_OF_EACH_LABEL = 0, 2, 1, 4
"""In turn for the pilots. With none, a pilot starts from random values."""


class Pilots:
    """How many there are follows from the size of the problem.

    Attributes:
        n_sweeps: Of all of them together.
    """

    def __init__(self, plan: SweepPlan, warmup: int, has_mixture: bool) -> None:
        self._plan, self._length = plan, min(int(SHARE_OF_WARMUP * warmup), MOST_SWEEPS)
        has_labels = has_mixture or len(plan.graph.n_values) > 1
        number = min(MOST_WORK // (plan.work * self._length), MOST_PILOTS) if self._length else 0
        self._number = number if has_labels and number > 1 else 0
        self.are_seeded = bool(self._number and plan.forest and plan.of_hidden and plan.of_continuous)
        self._n_seeds = np.resize(SEEDS_OF_EACH_LABEL, self._number) * self.are_seeded
        self.n_sweeps = self._number * self._length + np.count_nonzero(self._n_seeds) * SEEDED_SWEEPS

    def best(
        self, starts: Starts, sweeps: Sweeps, rng: np.random.Generator
    ) -> Generator[int, None, ChainState]:
        """It yields the numbers of sweeps that it takes."""

        def run(
            state: ChainState, n: int, seeds: np.ndarray | None
        ) -> Generator[int, None, tuple[ChainState, Report]]:
            for first in range(0, n, sweeps.batch):
                state, report = sweeps.advance(state, first, taken := min(sweeps.batch, n - first), seeds)
                yield taken
            return state._replace(values=jax.tree.map(np.asarray, state.values)), report

        ends = []
        for n_seeds in self._n_seeds:
            state = sweeps.begin(rng, *starts.random(rng))
            if n_seeds:
                state, _ = yield from run(state, SEEDED_SWEEPS, starts.seeds(rng, n_seeds))
                state = sweeps.begin(rng, state.values, starts.hidden_given(state.values, rng))
            state, report = yield from run(state, self._length, None)
            means = {name: each[-1] for name, each in sweeps.conditional_means(report).items()}
            score = starts.score(state.values | means) if self._plan.forest else report.statistics["lp"][-1]
            ends.append((np.nan_to_num(score, nan=-np.inf), state.values, state.hidden))
        return sweeps.begin(rng, *max(ends, key=lambda each: each[0])[1:])
