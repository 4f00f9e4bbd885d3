"""Which small structures get split-merge moves, and when.

The moves cost more than sweeps do. So every warm-up tries some, and a chain goes on with them only if one
has jumped further than sweeps wander. That is settled before the first kept sweep, so the chain stays exact.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from inference.backends.gibbs.columns import by_cell
from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.split_merge import Labelled, SplitMerge
from inference.structure.families.vectors import IndependentNormals
from inference.structure.graph import Arrays, Draw, Structure, Table
from inference.structure.graph_symmetry import symmetries
from inference.summing.tokens import TokenPattern

MOST_FACTORS, MOST_TOKENS = 2**12, 2**8
"""With more, a fresh deal of them all is too seldom as good as the one that sweeps have made."""
N_TRIALS, FIRST_JUDGED, WANDERING_SWEEPS = 10, 3, 10
"""An earlier trial's jump only shows that the chain had not yet settled."""
MOST_MOVES_IN_A_TRIAL, WORK_OF_A_TRIAL = 50, 2**15
KEPT_EVERY = 10
"""After the warm-up there is a move for each sweep, taken this many at a time."""


def with_split_merge(structure: Structure) -> list[Draw]:
    """The draws that are never seen and that pick rows for others, if the structure is small enough."""
    picking = {pick.draw for draw in structure.draws for pick in draw.parents}
    vectors = [draw for draw in structure.incomplete if draw.is_vector]
    n_factors = sum(draw.value({}).size if draw.is_vector else draw.size for draw in structure.incomplete)
    if n_factors > MOST_FACTORS or not all(isinstance(d.table.family, IndependentNormals) for d in vectors):
        return []
    pattern = TokenPattern.find(structure)
    if pattern and (pattern.n_tokens >= MOST_TOKENS or pattern.weights_site(structure)):
        return []
    return [
        d for d in structure.hidden if d.name in picking and d.clamped is None and d.n_values > 1 < d.size
    ]


class Deals:
    """What a run's chains share."""

    def __init__(self, structure: Structure, draws: list[Draw]) -> None:
        self.links = links = DrawLinks(by_cell(structure) if _has_vectors(structure) else structure)
        kinds = {each.draw.name: each.kinds for each in symmetries(structure) if each.draw}
        self.sets = []
        for draw in draws:
            first = np.searchsorted(links.variables.place, links.own[draw.name].start)
            own = np.asarray(kinds.get(draw.name, range(draw.n_values)), np.int64)
            self.sets.append(Labelled(first + np.arange(draw.size), own))
        self.in_a_trial = min(MOST_MOVES_IN_A_TRIAL, 1 + WORK_OF_A_TRIAL // len(links.variables.factors))


def _has_vectors(structure: Structure) -> bool:
    return any(draw.is_vector for draw in structure.incomplete)


class Crossings:
    """One chain's."""

    def __init__(self, deals: Deals, warmup: int) -> None:
        self._deals, self._warmup, self.has_jumped = deals, warmup, False
        self._trials = [warmup * trial // (N_TRIALS + 1) for trial in range(1, N_TRIALS + 1)]

    def next_due(self, sweep: int) -> float:
        """The first sweep, from this one on, before which there are moves."""
        kept = self._warmup + max(0, -((self._warmup - sweep) // KEPT_EVERY)) * KEPT_EVERY
        trials = (each for each in self._trials if sweep <= each and each > 0)
        return min(trials, default=kept if self.has_jumped else np.inf)

    def moved(
        self, sweep: int, hidden: Arrays, learned: Mapping[str, Table], rng: np.random.Generator
    ) -> Arrays | None:
        """The hidden values after the moves that are due. None if they are as they were."""
        mover = SplitMerge(self._deals.links, self._deals.sets, hidden)
        if sweep >= self._warmup:
            return mover.hidden() if mover.attempt(rng, learned, KEPT_EVERY) else None
        start, wandered = np.concatenate(list(mover.hidden().values())), 0
        for _ in range(WANDERING_SWEEPS):
            list(mover.sweep(rng, learned, 1.0))
            wandered = max(wandered, np.sum(np.concatenate(list(mover.hidden().values())) != start))
        furthest = max(mover.attempt(rng, learned, self._deals.in_a_trial), default=0)
        self.has_jumped |= bool(sweep >= self._trials[FIRST_JUDGED - 1] and furthest > 2 * wandered + 1)
        return mover.hidden()
