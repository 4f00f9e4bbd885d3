"""Mean-field updates for the token pattern. Each document's shares are optimised within its step.

Weights matter only up to a factor for each document and each word, so each row is scaled to a largest
weight of one and cannot underflow. The entropy is that of the weights as used, so the ELBO stays a bound.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inference.compiled import in_place, inlined, kernel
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
from inference.structure import Arrays, Table
from inference.summing.bags import Bags, pull_words, weigh_document
from inference.tokens import WORK_PER_CALL, Priors, TokenPattern, spans

LEAST_LOG_WEIGHT = -30.0
LEAST_COUNT = 1e-15
SEED_WEIGHT, SEED_LENGTH = 0.15, 500
"""A long document gets this share of its topic, and one of this length half of it: short ones are noise."""


class Effort(NamedTuple):
    """How long one visit works on a document's shares."""

    most_steps: int
    tolerance: float
    """It is done once this fraction of its tokens, or less, moves in a step."""
    relative: bool = False
    """The fraction is of what has moved in this visit. Even shares are slow to start among like topics."""


class Documents(NamedTuple):
    """Some rows, `docs`, of `bags`, with the arrays that fitting them writes to."""

    bags: Bags
    docs: np.ndarray
    by_doc: np.ndarray
    probability: np.ndarray

    def log_probability(self) -> float:
        return float(np.sum(self.bags.counts * np.log(self.probability), dtype=np.float64))


class TokenUpdates(ABC):
    """The natural-gradient step. A subclass says where the documents of a minibatch come from."""

    effort: Effort
    start_effort: Effort

    def __init__(
        self,
        pattern: TokenPattern,
        word_totals: np.ndarray,
        point_topics: bool,
        rng: np.random.Generator,
    ) -> None:
        self._pattern, self.n_units = pattern, pattern.n_docs
        self._point_topics, self._real = point_topics, pad_rows(np.ones(pattern.n_topics))
        # One large block goes back to the system when it is freed, where several smaller ones may not.
        shape = pattern.n_words, len(self._real)
        self._by_word, self._weights, self._pull, self._expected = aligned_zeros((4, *shape))
        self._by_word[:] = self._spread(word_totals.astype(np.float32))
        self._by_word *= 0.8 + 0.4 * rng.random(shape, np.float32)
        self._entropy, self._scratch = 0.0, aligned_zeros((3, len(self._real)))

    def step(self, tables: dict[str, Table], units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        starting, priors = warmth < 1, self._pattern.priors(tables, warmth)
        _weigh_words(self._by_word, priors, self._real, starting or self._point_topics, self._weights)
        effort = self.start_effort if starting else self.effort
        ends = np.r_[0, np.cumsum(self._sizes(units))]
        for first, last in spans(ends, max(1, WORK_PER_CALL // len(self._real))):
            documents = self._fetch(units[first:last])
            self._entropy += _fit_documents(
                *documents, priors.shares, self._weights, starting, effort, self._pull, self._scratch
            )
            self._release(documents, tables)
            yield
        scale = self.n_units / len(units)
        self._entropy += _move_words(self._by_word, self._weights, self._pull, size, scale, self._expected)

    def end_epoch(self) -> tuple[Arrays, float]:
        result = self._named(self._expected.copy()), self._entropy
        self._expected[:], self._entropy = 0, 0.0
        return result

    def counts(self) -> Arrays:
        return self._named(self._by_word)

    def _seed_topics(self, rng: np.random.Generator) -> None:
        """Tilt each topic towards one document. Topics that differ only by noise can stay alike for ever."""
        n_topics = self._pattern.n_topics
        bags, docs, *_ = self._fetch(
            np.sort(rng.choice(self.n_units, n_topics, replace=n_topics > self.n_units))
        )
        for topic, doc in enumerate(docs):
            word, counts = (
                each[bags.starts[doc] : bags.starts[doc + 1]] for each in (bags.word, bags.counts)
            )
            shares = SEED_WEIGHT * counts / (counts.sum() + SEED_LENGTH)
            self._by_word[word, topic] += shares * self._pattern.n_tokens / n_topics

    def _spread(self, totals: np.ndarray) -> np.ndarray:
        """Counts that are the same in every topic."""
        return totals[:, None] * (self._real / self._pattern.n_topics)

    @abstractmethod
    def _sizes(self, units: np.ndarray) -> np.ndarray:
        """The work that each document takes, in non-zero counts."""

    @abstractmethod
    def _fetch(self, units: np.ndarray) -> Documents: ...

    def _release(self, documents: Documents, tables: dict[str, Table]) -> None:  # noqa: B027
        """Take what is needed from fitted documents that will not be kept."""

    @abstractmethod
    def _named(self, by_word: np.ndarray) -> Arrays:
        """The tables' counts, given the words'."""


class MemoryUpdates(TokenUpdates):
    """Every document's counts are kept, so a visit goes on from the last one."""

    effort, start_effort = Effort(5, 0.01), Effort(5, 0.05, relative=True)

    def __init__(self, pattern: TokenPattern, point_topics: bool, rng: np.random.Generator) -> None:
        bags = pattern.bags
        super().__init__(pattern, bags.sum(axis=0), point_topics, rng)
        self.work = bags.nnz * len(self._real)
        by_doc = pad_rows(self._spread(bags.sum(axis=1)))
        self._all = Documents(Bags.of(bags), np.arange(0), by_doc, np.ones(bags.nnz, np.float32))
        self._seed_topics(rng)

    def end_epoch(self) -> tuple[Arrays, float]:
        self._entropy += self._all.log_probability()
        return super().end_epoch()

    def _sizes(self, units: np.ndarray) -> np.ndarray:
        return self._all.bags.starts[units + 1] - self._all.bags.starts[units]

    def _fetch(self, units: np.ndarray) -> Documents:
        return self._all._replace(docs=units)

    def _named(self, by_word: np.ndarray) -> Arrays:
        return self._pattern.named(self._all.by_doc.copy(), by_word)


@inlined
def _log_weight(concentration: np.ndarray, by_mean: bool) -> np.ndarray:
    """The start weighs by posterior means, which unlike the digamma leave small counts room to grow."""
    concentration = maximum(concentration, LEAST_COUNT)
    return log(concentration) if by_mean else digamma(concentration)


@inlined
def _to_weights(logs: np.ndarray, first: int, width: int, allowed: np.ndarray) -> None:
    """Turn a row of logs into weights, in place. The largest that is allowed is one, and the others zero."""
    peaks = load(logs, first, BLOCK) + (load(allowed, 0, BLOCK) - 1) * 1e30
    for k in range(BLOCK, width, BLOCK):
        peaks = maximum(peaks, load(logs, first + k, BLOCK) + (load(allowed, k, BLOCK) - 1) * 1e30)
    peak = largest(peaks)
    for k in range(0, width, BLOCK):
        mask = load(allowed, k, BLOCK)
        store(
            logs,
            first + k,
            mask * exp(maximum(mask * (load(logs, first + k, BLOCK) - peak), LEAST_LOG_WEIGHT)),
        )


@kernel
def _weigh_words(
    counts: np.ndarray, priors: Priors, real: np.ndarray, by_mean: bool, weights: np.ndarray
) -> None:
    width, sizes = len(real), priors.word_mass.copy()
    for word in range(len(counts)):
        for k in range(width):
            sizes[k] += counts[word, k]
    log_sizes = sizes.astype(np.float32)
    for k in range(0, width, BLOCK):
        store(log_sizes, k, _log_weight(load(log_sizes, k, BLOCK), by_mean))
    for word in range(len(counts)):
        row, prior_row = word * width, min(word, len(priors.words) - 1) * width
        for k in range(0, width, BLOCK):
            logs = _log_weight(
                load(counts, row + k, BLOCK) + load(priors.words, prior_row + k, BLOCK), by_mean
            )
            store(weights, row + k, logs - load(log_sizes, k, BLOCK))
        _to_weights(weights, row, width, real)


@in_place
def _fit_documents(
    bags: Bags,
    docs: np.ndarray,
    by_doc: np.ndarray,
    probability: np.ndarray,
    prior: np.ndarray,
    word_weights: np.ndarray,
    starting: bool,
    effort: Effort,
    word_pull: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Improve each document's counts from where they stand. Gives their cross entropy with the weights."""
    width = by_doc.shape[1]
    shares, pull, allowed = scratch[0], scratch[1], scratch[2]
    cross_entropy = 0.0
    for doc in docs:
        row, prior_row = doc * width, min(doc, len(prior) - 1) * width
        for k in range(width):
            allowed[k] = prior[min(doc, len(prior) - 1), k] > 0
        travelled = np.float32(0)
        for _ in range(effort.most_steps):
            for k in range(0, width, BLOCK):
                concentration = load(by_doc, row + k, BLOCK) + load(prior, prior_row + k, BLOCK)
                store(shares, k, _log_weight(concentration, starting))
            _to_weights(shares, 0, width, allowed)
            weigh_document(bags, doc, shares, word_weights, pull, probability, width, word_pull, False)
            moved, length = np.float32(0), np.float32(0)
            for k in range(0, width, BLOCK):
                old, new = load(by_doc, row + k, BLOCK), load(shares, k, BLOCK) * load(pull, k, BLOCK)
                moved, length = moved + total(maximum(new - old, 0)), length + total(new)
                store(by_doc, row + k, new)
            travelled += moved
            if moved <= effort.tolerance * (travelled if effort.relative else length):
                break
        pull_words(bags, doc, shares, probability, word_pull)
        for k in range(0, width, BLOCK):
            cross_entropy -= total(load(by_doc, row + k, BLOCK) * log(maximum(load(shares, k, BLOCK), 1e-30)))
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
