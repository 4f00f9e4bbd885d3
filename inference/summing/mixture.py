"""The sum over one hidden label for each vector, in place and with the vectors side by side."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from inference.base.compiled import in_place
from inference.base.lanes import BLOCK, load, maximum, store
from inference.structure.graph import Arrays, Hidden, Structure
from inference.structure.moments import empty_scores
from inference.summing.enumeration import Enumeration
from inference.summing.terms import Natural
from inference.summing.vectors import VectorTerm

LEAST_LOG = -128.0
"""Of a weight, over its row's largest."""


class MixtureSummation(Enumeration):
    """Other draws may depend on the label too, and are weighed as `Enumeration` weighs them."""

    def expected_counts(self, natural: Natural) -> tuple[Arrays, float]:
        weights, log_likelihoods = self._posterior(natural)
        return self._counts(weights), float(log_likelihoods.sum())

    def log_likelihood(self, natural: Natural, xp: ModuleType = np) -> Any:
        return self._posterior(natural)[1] if xp is np else super().log_likelihood(natural, xp)

    def draw_counted(self, natural: Natural, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        weights = self._posterior(natural)[0]
        labels = np.empty(self.main.n_elements, np.int32)
        _choose(weights, rng.random(len(labels)), labels)
        return {self.structure.hidden[0].name: labels}, self._counts(weights)

    def counts_of(self, hidden: Arrays) -> Arrays:
        label = self.structure.hidden[0]
        return self._counts(np.equal.outer(np.arange(label.n_values), hidden[label.name]).astype(float))

    @property
    def main(self) -> VectorTerm:
        """That of the vectors which the label picks for."""
        terms = (term for term in self.terms[self.levels[0]] if isinstance(term, VectorTerm))
        return next(term for term in terms if term.owners is None)

    def _posterior(self, natural: Natural) -> tuple[np.ndarray, np.ndarray]:
        """Labels by elements, padded, and each element's log likelihood."""
        main, size = self.main, self.main.n_elements
        weights = empty_scores(main.rows.size, size)
        weights[:, :size], weights[:, size:] = self.log_weights(self.levels[0], natural, np, but=main).T, 0
        main.family.add_scores(main.vectors, main.naturals(natural), weights)
        peaks, totals = np.empty((2, weights.shape[1]))
        _normalise(weights, peaks, totals)
        return weights, (np.log(totals, out=totals) + peaks)[:size]

    def _counts(self, weights: np.ndarray) -> Arrays:
        counts: Arrays = {}
        main = self.main
        for term in self.terms[self.levels[0]]:
            if term is main:
                main.add_weighted(counts, weights)
            else:
                term.add_counts(counts, weights[:, : main.n_elements].T)
        return counts


def enumeration(structure: Structure) -> Enumeration:
    """The quicker of the two that suits."""
    for draw in structure.incomplete if len(structure.hidden) == 1 else ():
        if draw.is_vector and all(isinstance(p, Hidden) and not (p.via or p.key) for p in draw.picks):
            return MixtureSummation(structure)
    return Enumeration(structure)


@in_place
def _normalise(weights: np.ndarray, peaks: np.ndarray, totals: np.ndarray) -> None:
    """From logs to probabilities, in each column. Its log total is then peaks + log(totals)."""

    def exp(x: Any) -> Any:
        """From `LEAST_LOG` to zero: a series for the 256th root, squared eight times."""
        x, power = x * (1 / 256), 1 + x * (1 / 256 / 10)
        for term in range(9, 0, -1):
            power = 1 + power * x * (1 / term)
        for _ in range(8):
            power = power * power
        return power

    n_labels, stride = weights.shape
    for first in range(0, stride, BLOCK):
        peak = load(weights, first, BLOCK)
        for k in range(1, n_labels):
            peak = maximum(peak, load(weights, k * stride + first, BLOCK))
        total = peak * 0.0
        for k in range(n_labels):
            weight = exp(maximum(LEAST_LOG, load(weights, k * stride + first, BLOCK) - peak))
            store(weights, k * stride + first, weight)
            total += weight
        share = 1 / total
        for k in range(n_labels):
            store(weights, k * stride + first, load(weights, k * stride + first, BLOCK) * share)
        store(peaks, first, peak)
        store(totals, first, total)


@in_place
def _choose(weights: np.ndarray, uniforms: np.ndarray, labels: np.ndarray) -> None:
    """Draw each column's label, and leave a one there and zeros elsewhere."""
    for element in range(len(labels)):
        label, below = 0, 0.0
        for k in range(len(weights) - 1):
            below += weights[k, element]
            label += below <= uniforms[element]
        labels[element] = label
        for k in range(len(weights)):
            weights[k, element] = k == label
