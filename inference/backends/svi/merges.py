"""Merge moves, for a model that infers how many topics there are (Hughes, Kim and Sudderth 2015).

Coordinate steps never empty a copy or a piece of a topic. A merge gives one topic the beliefs and the weight
of two, and is kept if it raises the ELBO: the collapsed density of the expected counts, plus the entropy.
"""

import math

import numpy as np

from inference.backends.hypers.auxiliary import LEAST_VALUE
from inference.base.compiled import kernel
from inference.structure.families.dirichlet import DIRICHLET, log_rising
from inference.structure.graph import Arrays, Table

LEAST_BELIEF = 1e-6
TRUSTED_GAIN = 0.9
"""The bound is looser for two topics than for one, so only this much of the documents' gain counts."""


class Merges:
    """One epoch proposes pairs, the next adds up what each would gain, and the third starts with the best."""

    def __init__(self, weights: str, n_topics: int) -> None:
        self._weights, self._together = weights, np.zeros((n_topics, n_topics))
        self._pairs, self._gains = np.zeros((0, 2), int), np.zeros(0)
        self._n_tokens = 0
        self.accepted: list[tuple[int, int]] = []

    def add(self, counts: np.ndarray, beliefs: np.ndarray, by_doc: np.ndarray, prior: np.ndarray) -> None:
        """Take in some documents: their non-zero counts, the beliefs of those, and their topics' counts."""
        by_doc = by_doc[:, : len(self._together)]
        roots = np.sqrt(by_doc)
        self._n_tokens += int(counts.sum())
        self._together += roots.T @ roots
        self._gains -= _entropy_lost(self._pairs, counts, beliefs)
        apart = [log_rising(*topic) for topic in zip(prior, by_doc.T, strict=False)]
        for i, (j, k) in enumerate(self._pairs):
            self._gains[i] += (
                log_rising(prior[j] + prior[k], by_doc[:, j] + by_doc[:, k]) - apart[j] - apart[k]
            )

    def judge(self, topics: Table, counts: np.ndarray) -> None:
        """After an epoch. Each topic is next paired with the most alike in words, and in documents."""
        prior, counts = topics.prior[0], np.ascontiguousarray(counts)
        apart = np.array([DIRICHLET.log_evidence(prior, row) for row in counts])
        joined = [DIRICHLET.log_evidence(prior, counts[j] + counts[k]) for j, k in self._pairs]
        # An epoch of the start may see only some documents.
        gains = TRUSTED_GAIN * self._gains * counts.sum(dtype=float) / max(self._n_tokens, 1)
        gains += joined - apart[self._pairs].sum(axis=1)
        is_free, self.accepted = counts.sum(axis=1) >= 1, []
        for j, k in self._pairs[np.argsort(-gains)[: np.sum(gains > 0)]]:
            if is_free[j] and is_free[k]:
                is_free[[j, k]] = False
                self.accepted.append((j, k))
        free, pairs = np.flatnonzero(is_free), set()
        roots = np.sqrt(counts[free])
        for products in (roots @ roots.T, self._together[np.ix_(free, free)]) if len(free) > 1 else ():
            cosines = products / np.sqrt(np.diag(products)) - np.diag(np.full(len(free), np.inf))
            pairs |= {(min(pair), max(pair)) for pair in zip(free, free[cosines.argmax(axis=1)], strict=True)}
        self._pairs, self._gains = np.array(sorted(pairs), int).reshape(-1, 2), np.zeros(len(pairs))
        self._together[:], self._n_tokens = 0, 0

    def apply(self, values: Arrays, state: list[np.ndarray]) -> Arrays:
        """Merge along the last axis of each array of a state, in place. Gives the hyperparameters."""
        weights = values[self._weights].copy()
        for kept, emptied in self.accepted:
            for array in (*state, weights):
                array[..., kept] += array[..., emptied]
                array[..., emptied] = 0
        self.accepted = []
        return values | {self._weights: np.maximum(weights, LEAST_VALUE)}


@kernel
def _entropy_lost(pairs: np.ndarray, counts: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    lost = np.zeros(len(pairs))
    for entry in range(len(counts)):
        for pair in range(len(pairs)):
            p, q = beliefs[entry, pairs[pair, 0]], beliefs[entry, pairs[pair, 1]]
            if min(p, q) > LEAST_BELIEF:
                lost[pair] += counts[entry] * (p * math.log1p(q / p) + q * math.log1p(p / q))
    return lost
