"""EM on the token pattern at an inverse temperature b (Hofmann 2001), sped up by momentum.

A token is shared among the topics in proportion to (share * word's probability) ** b. Below a critical b all
topics are alike. Just above it only the corpus's broadest differences matter, and there are few optima.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from inference.base.compiled import in_place
from inference.base.lanes import BLOCK, aligned_zeros, exp, load, log, maximum, pad_rows, store
from inference.summing.bags import Bags, weigh_all, weighted_sum

DOC_SMOOTHING, WORD_SMOOTHING = 0.5, 0.15
"""These stand for the model's priors. They keep a few odd documents from making optima of their own."""
MOMENTUM = 0.88


class TopicCounts(NamedTuple):
    """Expected counts, with the topics on the last axis."""

    by_doc: np.ndarray
    by_word: np.ndarray


def critical_beta(bags: sparse.csr_array, n_topics: int) -> float:
    """Where that many topics come apart: a step multiplies the direction of singular value s by b (1 + s)."""
    lengths = bags.sum(axis=1) + n_topics * DOC_SMOOTHING
    frequencies = bags.sum(axis=0) + n_topics * WORD_SMOOTHING
    scaled = sparse.diags_array(lengths**-0.5) @ bags @ sparse.diags_array(frequencies**-0.5)
    values = svds(scaled, n_topics, tol=0.1, return_singular_vectors=False, rng=0)
    return float(1 / (1 + values.min()))


class _Side:
    """The documents' or the words' rows. Their expected counts are `weights` times `gradient`."""

    def __init__(self, counts: np.ndarray, smoothing: float) -> None:
        self._n_topics, self._smoothing = counts.shape[1], np.float32(smoothing)
        self._real, self.weights = pad_rows(np.ones(self._n_topics), np.float32), pad_rows(counts, np.float32)
        self.gradient, self._logs = aligned_zeros(self.weights.shape), aligned_zeros(self.weights.shape)
        self.gradient += 1

    def reweigh(self, log_totals: np.ndarray, beta: float, momentum: float) -> np.ndarray:
        """Gives each topic's count."""
        sizes, numbers = np.zeros_like(self._real), np.array([self._smoothing, beta, momentum], np.float32)
        _reweigh((self.weights, self.gradient, self._logs), log_totals, self._real, numbers, sizes)
        return sizes

    def log_prior(self, tilts: np.ndarray) -> float:
        logs = self._logs.sum(axis=0, dtype=float) - len(self._logs) * tilts.astype(float)
        return float(self._smoothing * logs[: self._n_topics].sum())

    def counts(self) -> np.ndarray:
        return (self.weights * self.gradient)[:, : self._n_topics]


class TemperedEM:
    """Tempering rewards cutting a large topic into copies, and so keeps the topics alike in size.

    `by_mass` takes that reward away, by a further factor of (the topic's share of all tokens) ** (1 - b).
    """

    def __init__(self, bags: Bags, start: TopicCounts, by_mass: bool = False) -> None:
        self._bags, self._by_mass = bags, by_mass
        self._docs, self._words = _Side(start.by_doc, DOC_SMOOTHING), _Side(start.by_word, WORD_SMOOTHING)

    def steps(self, betas: Sequence[float]) -> Iterator[None]:
        """Momentum builds up from none. The last two have none, as it leaves the weights out of scale."""
        docs, words, self._beta = self._docs, self._words, betas[-1]
        for step, beta in enumerate(betas):
            momentum = min(max(step - 1, 0) / (step + 2), MOMENTUM) * (step < len(betas) - 2)
            sizes = docs.reweigh(np.zeros_like(docs.weights[0]), beta, momentum)
            log_totals = np.log(sizes + WORD_SMOOTHING * len(words.weights))
            masses = (sizes + 1) / np.sum(sizes + 1)
            self._tilts = np.float32(self._by_mass * (1 - beta) / beta) * np.log(masses)
            words.reweigh(log_totals - self._tilts, beta, momentum)
            self._masses, docs.gradient = weigh_all(self._bags, docs.weights, words.weights, words.gradient)
            yield

    def objective(self) -> float:
        """What the steps raise, up to a constant for each number of topics and each temperature."""
        log_prior = self._docs.log_prior(0 * self._tilts) + self._words.log_prior(self._tilts)
        return weighted_sum(self._bags.counts, np.log(self._masses)) + self._beta * log_prior

    def counts(self) -> TopicCounts:
        return TopicCounts(self._docs.counts(), self._words.counts())


@in_place
def _reweigh(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    log_totals: np.ndarray,
    real: np.ndarray,
    numbers: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """The M-step, carried further along the line from the logs of the one before. It clears the gradient."""
    (weights, gradient, logs), smoothing, beta, momentum = rows, numbers[0], numbers[1], numbers[2]
    for row in range(0, weights.size, len(real)):
        for k in range(0, len(real), BLOCK):
            counts = load(weights, row + k, BLOCK) * load(gradient, row + k, BLOCK)
            present = log(counts + smoothing) - load(log_totals, k, BLOCK)
            ahead = present + momentum * (present - load(logs, row + k, BLOCK))
            store(weights, row + k, load(real, k, BLOCK) * exp(maximum(beta * ahead, -40.0)))
            store(logs, row + k, present)
            store(gradient, row + k, 0 * counts)
            store(sizes, k, load(sizes, k, BLOCK) + counts)
