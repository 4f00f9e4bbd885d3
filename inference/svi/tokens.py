"""Mean-field updates for the token pattern. Each document's shares are optimised within its step.

Weights matter only up to a factor for each document and each word, so each row is scaled to a largest
weight of one and cannot underflow. The entropy is that of the weights as used, so the ELBO stays a bound.
"""

from collections.abc import Iterator

import numpy as np

from inference.compiled import inlined, kernel
from inference.lanes import (
    BLOCK,
    aligned_zeros,
    digamma,
    exp,
    largest,
    load,
    log,
    maximum,
    pad_rows,
    store,
    total,
)
from inference.structure import Arrays
from inference.summing.bags import Bags, pull_words, weigh_document
from inference.tokens import TokenPattern, spans

WORK_PER_CALL = 2**24
LEAST_LOG_WEIGHT = -30.0
LEAST_COUNT = 1e-15
LOCAL_STEPS = 5
START_LOCAL_STEPS = 3
LOCAL_TOLERANCE = 0.01
"""A document is done once this fraction of its tokens, or less, moves in a step."""


class TokenUpdates:
    def __init__(self, pattern: TokenPattern, rng: np.random.Generator) -> None:
        self._pattern, self._bags, self.n_units = pattern, Bags.of(pattern), pattern.n_docs
        self._share_prior = pad_rows(pattern.share_prior)
        self.work = pattern.bags.nnz * self._share_prior.shape[1]
        self._real = pad_rows(np.ones(pattern.n_topics))
        even = self._real / pattern.n_topics
        self._by_doc = pad_rows(pattern.bags.sum(axis=1)[:, None] * even)
        noise = 0.8 + 0.4 * rng.random((pattern.n_words, len(even)), np.float32)
        self._by_word = pad_rows(pattern.bags.sum(axis=0).astype(np.float32)[:, None] * even * noise)
        self._weights, self._pull, self._expected = (aligned_zeros(self._by_word.shape) for _ in range(3))
        self._probability = np.ones(pattern.bags.nnz, np.float32)
        self._cross_entropy = 0.0

    def step(self, units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        starting, word_prior = warmth < 1, self._pattern.annealed_word_prior(warmth).astype(np.float32)
        _weigh_words(self._by_word, word_prior, self._real, starting, self._weights)
        work = np.r_[0, np.cumsum(self._bags.starts[units + 1] - self._bags.starts[units])]
        for first, last in spans(work, max(1, WORK_PER_CALL // len(self._real))):
            self._cross_entropy += _fit_documents(
                self._bags, units[first:last], self._by_doc, self._share_prior, self._weights, starting,
                START_LOCAL_STEPS if starting else LOCAL_STEPS, self._probability, self._pull,
            )  # fmt: skip
            yield
        scale = self.n_units / len(units)
        self._cross_entropy += _move_words(
            self._by_word, self._weights, self._pull, size, scale, self._expected
        )

    def end_epoch(self) -> tuple[Arrays, float]:
        entropy = np.sum(self._bags.count * np.log(self._probability), dtype=np.float64) + self._cross_entropy
        counts = self._named(self._by_doc.copy(), self._expected.copy())
        self._expected[:], self._cross_entropy = 0, 0.0
        return counts, float(entropy)

    def counts(self) -> Arrays:
        return self._named(self._by_doc, self._by_word)

    def _named(self, by_doc: np.ndarray, by_word: np.ndarray) -> Arrays:
        used = slice(self._pattern.n_topics)
        return {self._pattern.shares.name: by_doc[:, used], self._pattern.topics.name: by_word[:, used].T}


@inlined
def _log_weight(concentration: np.ndarray, starting: bool) -> np.ndarray:
    """The start weighs by posterior means, which unlike the digamma leave small counts room to grow."""
    concentration = maximum(concentration, LEAST_COUNT)
    return log(concentration) if starting else digamma(concentration)


@inlined
def _to_weights(logs: np.ndarray, first: int, width: int, real: np.ndarray) -> None:
    """Turn a row of logs into weights whose largest is one, in place."""
    peaks = load(logs, first, BLOCK)
    for k in range(BLOCK, width, BLOCK):
        peaks = maximum(peaks, load(logs, first + k, BLOCK))
    peak = largest(peaks)
    for k in range(0, width, BLOCK):
        weights = exp(maximum(load(logs, first + k, BLOCK) - peak, LEAST_LOG_WEIGHT))
        store(logs, first + k, weights * load(real, k, BLOCK))


@kernel
def _weigh_words(
    counts: np.ndarray, prior: np.ndarray, real: np.ndarray, starting: bool, weights: np.ndarray
) -> None:
    width, sizes = len(real), np.full(len(real), prior.astype(np.float64).sum())
    for word in range(len(counts)):
        for k in range(width):
            sizes[k] += counts[word, k]
    # A padding lane is given a huge size, so that it is never a row's peak.
    log_sizes = sizes.astype(np.float32)
    for k in range(0, width, BLOCK):
        store(
            log_sizes, k, _log_weight(load(log_sizes, k, BLOCK), starting) + (1 - load(real, k, BLOCK)) * 1e30
        )
    for word in range(len(counts)):
        for k in range(0, width, BLOCK):
            logs = _log_weight(load(counts, word * width + k, BLOCK) + prior[word], starting)
            store(weights, word * width + k, logs - load(log_sizes, k, BLOCK))
        _to_weights(weights, word * width, width, real)


@kernel
def _fit_documents(
    bags: Bags,
    docs: np.ndarray,
    by_doc: np.ndarray,
    prior: np.ndarray,
    word_weights: np.ndarray,
    starting: bool,
    steps: int,
    probability: np.ndarray,
    word_pull: np.ndarray,
) -> float:
    """Improve each document's counts from where they stand. Returns their cross entropy with their weights."""
    width = by_doc.shape[1]
    shares, pull, ones = np.empty(width, np.float32), np.empty(width, np.float32), np.ones(width, np.float32)
    cross_entropy = 0.0
    for doc in docs:
        row, prior_row = doc * width, min(doc, len(prior) - 1) * width
        for _ in range(steps):
            for k in range(0, width, BLOCK):
                concentration = load(by_doc, row + k, BLOCK) + load(prior, prior_row + k, BLOCK)
                store(shares, k, _log_weight(concentration, starting))
            _to_weights(shares, 0, width, ones)
            weigh_document(bags, doc, shares, word_weights, pull, probability)
            moved, length = np.float32(0), np.float32(0)
            for k in range(0, width, BLOCK):
                old, new = load(by_doc, row + k, BLOCK), load(shares, k, BLOCK) * load(pull, k, BLOCK)
                moved, length = moved + total(maximum(new - old, 0)), length + total(new)
                store(by_doc, row + k, new)
            if moved <= LOCAL_TOLERANCE * length:
                break
        pull_words(bags, doc, shares, probability, word_pull)
        for k in range(0, width, BLOCK):
            cross_entropy -= total(load(by_doc, row + k, BLOCK) * log(load(shares, k, BLOCK)))
    return cross_entropy


@kernel
def _move_words(
    counts: np.ndarray, weights: np.ndarray, pull: np.ndarray, size: float, scale: float, epoch: np.ndarray
) -> float:
    """The natural-gradient step, which uses up `pull`. Returns the batch's cross entropy with the weights."""
    cross_entropy = 0.0
    for at in range(0, counts.size, BLOCK):
        weight = load(weights, at, BLOCK)
        expected = weight * load(pull, at, BLOCK)
        moved = (1 - size) * load(counts, at, BLOCK) + (size * scale) * expected
        store(counts, at, maximum(moved, LEAST_COUNT))
        store(epoch, at, load(epoch, at, BLOCK) + expected)
        store(pull, at, 0 * weight)
        cross_entropy -= total(expected * log(maximum(weight, 1e-30)))
    return cross_entropy
