"""Deterministic annealing (Rose 1998) with splits and merges (Ueda et al. 2000), from a random start.

Tempered EM first settles near the critical temperature, where there are few optima. Each round then splits
some topics, merges as many pairs, and keeps the result if it is better. The topics are then cooled, and
cold rounds look for the small topics that hot ones overlook. Those go on for as long as they find some.

The search takes the place of the first sweeps of the warm-up, and takes about as long as they would.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from inference.backends.topic_search.moves import merged, split
from inference.backends.topic_search.tempered import (
    DOC_SMOOTHING,
    WORD_SMOOTHING,
    TemperedEM,
    TopicCounts,
    critical_beta,
)
from inference.base.compiled import kernel
from inference.base.lanes import padded
from inference.base.snapshots import generator_from, generator_words
from inference.results.record import Record
from inference.structure.graph import Arrays
from inference.summing.bags import Bags

MOST_ROUNDS, SMALL_CRITICAL = 200, 0.8
FIRST_STEPS, COOLING_STEPS, COST_OF_MOVES = 80, 150, 12
FIRST_CHILL, LAST_CHILL, SPLIT_CHILL, FINAL_CHILL, COLD_CHILL = 0.03, 0.12, 0.15, 0.5, 0.6
"""A chill is an inverse temperature on a scale from the critical one, at 0, to the posterior's, at 1."""
HOT_STEPS, COLD_STEPS = (12, 20, 47), (8, 20, 20)
"""Of a round: with the topics as they are, after the splits, and after the merges."""
COLD_SHARE, LEAST_COLD_GAIN = 0.35, 0.003
"""The gain is in nats for each token. Smaller ones would only send each chain its own way."""
FORCED_SHARE = 0.3
"""Of the rounds, those in which one split may not be undone."""
MOST_CELLS = 2**23
"""Of the documents and words by topics. A search holds about ten such tables."""


@dataclass(frozen=True)
class SearchPlan:
    """What a run's chains share."""

    counts: sparse.csr_array
    n_topics: int
    bags: Bags
    critical: float
    n_rounds: int


def can_search(shape: tuple[int, int], n_topics: int) -> bool:
    """On so many documents and words."""
    return sum(shape) * n_topics <= MOST_CELLS and 1 < n_topics < min(shape) / 2


def n_rounds_for(counts: sparse.csr_array, n_topics: int, n_sweeps: int) -> int:
    """As many as take the time of these sweeps."""
    # Both in about nanoseconds.
    sweep, width = counts.sum() * (10 + 0.15 * padded(n_topics)), padded(n_topics + _n_split(n_topics))
    step = 3e4 + (counts.nnz + 4 * sum(counts.shape)) * (0.3 + 0.08 * width + width**2 / 4000)
    round_steps = (1 - COLD_SHARE) * sum(HOT_STEPS) + COLD_SHARE * sum(COLD_STEPS) + COST_OF_MOVES
    n_rounds = (n_sweeps * sweep / step - FIRST_STEPS - COOLING_STEPS) / round_steps
    return int(np.clip(n_rounds, 0, MOST_ROUNDS)) * can_search(counts.shape, n_topics)


def plan_search(counts: sparse.csr_array, n_topics: int, n_sweeps: int) -> SearchPlan:
    critical = critical_beta(counts, n_topics) if n_topics < min(counts.shape) / 2 else SMALL_CRITICAL
    return SearchPlan(counts, n_topics, Bags.of(counts), critical, n_rounds_for(counts, n_topics, n_sweeps))


def _n_split(n_topics: int) -> int:
    """Up to what fills the kernel's last block."""
    return min(padded(n_topics + n_topics // 4 + 1) - n_topics, max(1, int(0.6 * n_topics)))


class TopicSearch:
    """One chain's. It pauses between rounds, and carries on from the record's state if that has one."""

    def __init__(self, plan: SearchPlan, rng: np.random.Generator, record: Record | None = None) -> None:
        self._plan, self._record, self._rng, self._n_done = plan, record, rng.spawn(1)[0], 0
        bags, n_topics = plan.counts, plan.n_topics
        self._starts_cold_again = False
        self.counts = TopicCounts(
            np.outer(bags.sum(axis=1), np.full(n_topics, 1 / n_topics)),
            bags.sum(axis=0)[:, None] * self._rng.dirichlet(np.full(n_topics, 10), bags.shape[1]),
        )
        if saved := record and record.state():
            if any(saved[name].shape != each.shape for name, each in self.counts._asdict().items()):
                raise ValueError("The saved state of the search for topics is damaged.")
            self.counts = TopicCounts(saved["by_doc"], saved["by_word"])
            self._rng, self._n_done = generator_from(saved["generator"]), int(saved["n_done"])

    def run(self) -> Generator[float]:
        """It yields the shares of its work that it does, and first the share that it had done."""
        n_cold = math.ceil(COLD_SHARE * self._plan.n_rounds)
        stages = [
            (FIRST_STEPS, partial(self._follow, [FIRST_CHILL] * FIRST_STEPS)),
            *(
                (sum(HOT_STEPS), partial(self._round, chill, is_cold=False))
                for chill in np.linspace(FIRST_CHILL, LAST_CHILL, self._plan.n_rounds - n_cold)
            ),
            (COOLING_STEPS, partial(self._follow, np.linspace(LAST_CHILL, FINAL_CHILL, COOLING_STEPS))),
            *[(sum(COLD_STEPS), partial(self._round, COLD_CHILL, is_cold=True))] * n_cold,
        ]
        ends = np.cumsum([0, *(length for length, _ in stages)]).tolist()
        yield (furthest := ends[self._n_done]) / ends[-1]
        while self._n_done < len(stages):
            for step, _ in enumerate(stages[self._n_done][1](), ends[self._n_done] + 1):
                yield (step > furthest) / ends[-1]
                furthest = max(furthest, step)
            self._n_done = len(stages) - n_cold if self._starts_cold_again else self._n_done + 1
            if self._record:
                self._record.pause(0, self._snapshot().copy)

    def topics(self, doc: np.ndarray, word: np.ndarray) -> np.ndarray:
        """Each token's topic, drawn at the counts that it has reached."""
        by_doc, by_word = (each.astype(np.float32) for each in self.counts)
        words = (by_word + WORD_SMOOTHING / 10) / (by_word + WORD_SMOOTHING / 10).sum(axis=0)
        shares, words = map(np.ascontiguousarray, (by_doc + DOC_SMOOTHING / 10, words))
        return _draw_topics(self._rng, doc, word, shares, words)

    def _follow(self, chills: Iterable[float]) -> Iterator[None]:
        self.counts, _ = yield from self._em(self.counts, chills, by_mass=False)

    def _round(self, chill: float, is_cold: bool) -> Iterator[None]:
        rng, n_topics, em = self._rng, self._plan.n_topics, partial(self._em, by_mass=is_cold)
        n_staying, n_apart, n_merged = COLD_STEPS if is_cold else HOT_STEPS
        self.counts, present = yield from em(self.counts, [chill] * n_staying)
        sizes = self.counts.by_doc.sum(axis=0, dtype=float) + 1
        chosen = rng.choice(n_topics, _n_split(n_topics), replace=False, p=sizes / sizes.sum())
        trial, _ = yield from em(split(self.counts, chosen, rng), [chill + SPLIT_CHILL] * n_apart)
        apart = (chosen[0], n_topics) if rng.random() < FORCED_SHARE and not is_cold else None
        trial = merged(trial, len(chosen), apart)
        trial, reached = yield from em(trial, [chill] * n_merged)
        if is_better := reached > present + is_cold * LEAST_COLD_GAIN * sizes.sum():
            self.counts = trial
        self._starts_cold_again = is_cold and is_better

    def _em(
        self, start: TopicCounts, chills: Iterable[float], by_mass: bool
    ) -> Generator[None, None, tuple[TopicCounts, float]]:
        em, critical = TemperedEM(self._plan.bags, start, by_mass), self._plan.critical
        yield from em.steps([critical + chill * (1 - critical) for chill in chills])
        return em.counts(), em.objective()

    def _snapshot(self) -> Arrays:
        return self.counts._asdict() | {
            "generator": generator_words(self._rng),
            "n_done": np.array(self._n_done),
        }


@kernel
def _draw_topics(
    rng: np.random.Generator, doc: np.ndarray, word: np.ndarray, shares: np.ndarray, words: np.ndarray
) -> np.ndarray:
    topics, sums = np.empty(len(doc), np.int32), np.zeros(shares.shape[1] + 1)
    for token in range(len(doc)):
        for k in range(shares.shape[1]):
            sums[k + 1] = sums[k] + shares[doc[token], k] * words[word[token], k]
        threshold, topics[token] = rng.random() * sums[-1], 0
        for k in range(1, shares.shape[1]):
            topics[token] += sums[k] <= threshold
    return topics
