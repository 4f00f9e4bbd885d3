"""Mean-field updates for the token pattern. Each document's shares are optimised within its step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.backends.optimising.token_kernels import (
    StoppingRule,
    WordState,
    beliefs_of,
    fit_documents_for,
    move_words,
    weigh_words,
)
from inference.base.lanes import aligned_zeros, pad_rows
from inference.structure.graph import Arrays, Table
from inference.summing.bags import Bags, weighted_sum
from inference.summing.tokens import WORK_PER_CALL, TokenPattern, spans

SEED_WEIGHT, SEED_LENGTH = 0.15, 500
"""A long document gets this share of its topic, and one of this length half of it: short ones are noise."""


class Minibatch(NamedTuple):
    """Some rows, `docs`, of `bags`, with the arrays that fitting them writes to."""

    bags: Bags
    docs: np.ndarray
    by_doc: np.ndarray
    probability: np.ndarray

    def log_probability(self) -> float:
        return weighted_sum(self.bags.counts, np.log(self.probability))


class TokenUpdates(ABC):
    """The natural-gradient step. A subclass says where the documents of a minibatch come from."""

    rule: StoppingRule
    start_rule: StoppingRule
    work: int
    shares_by_mean_until = 1.0
    watcher: Callable[[Minibatch, np.ndarray], None] | None = None
    """It is shown documents as they are fitted, with a row of beliefs for each of their non-zero counts."""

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
        counts, weights, gradient, epoch = aligned_zeros((4, *shape))
        self._words = WordState(
            counts, weights, gradient, epoch, np.zeros(shape[1]), np.zeros(shape[0], np.uint8)
        )
        self.last_epoch, self._entropy = np.zeros(shape, np.float32), 0.0
        rng.random(dtype=np.float32, out=counts)
        counts *= 0.4
        counts += 0.8
        counts *= self._real / pattern.n_topics
        if pattern.has_seeds:
            counts *= pad_rows(pattern.tilt_to_seeds(self._some_documents(rng)))
            counts /= counts.sum(axis=1, keepdims=True)
        counts *= word_totals.astype(np.float32)[:, None]

    @property
    def state(self) -> list[np.ndarray]:
        """All that has the topics on its last axis and lasts from one epoch to the next."""
        return [self.last_epoch, self._words.counts, self._words.sizes]

    def step(self, tables: dict[str, Table], units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        starting, priors, words = warmth < 1, self._pattern.priors(tables, warmth), self._words
        rule, by_mean = self.start_rule if starting else self.rule, starting or self._point_topics
        shares_by_mean = warmth < self.shares_by_mean_until
        ends = np.append(0, np.cumsum(self._sizes(units)))
        for first, last in spans(ends, max(1, WORK_PER_CALL // len(self._real))):
            documents = self._fetch(units[first:last])
            weigh_words(documents.bags, documents.docs, words, priors, self._real, by_mean)
            self._entropy += fit_documents_for(len(self._real))(
                *documents, priors.shares, words.weights, shares_by_mean, rule, words.gradient
            )
            if self.watcher:
                self.watcher(documents, beliefs_of(*documents[:3], priors.shares, words.weights))
            self._release(documents, tables)
            yield
        self._entropy += move_words(words, size, self.n_units / len(units))

    def end_epoch(self) -> tuple[Arrays, float]:
        self.last_epoch[:] = self._words.epoch
        result = self._named(self.last_epoch), self._entropy
        self._words.epoch[:], self._entropy = 0, 0.0
        return result

    def counts(self) -> Arrays:
        return self._named(self._words.counts)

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
            self._words.counts[word, topic] += shares * self._pattern.n_tokens / n_topics
        self._words.counts.sum(axis=0, dtype=float, out=self._words.sizes)

    def _spread(self, totals: np.ndarray) -> np.ndarray:
        """Counts that are the same in every topic."""
        return totals[:, None] * (self._real / self._pattern.n_topics)

    def _some_documents(self, rng: np.random.Generator) -> sparse.csr_array:
        """Those in which to look for seed words."""
        return self._pattern.bags

    @abstractmethod
    def _sizes(self, units: np.ndarray) -> np.ndarray:
        """The work that each document takes, in non-zero counts."""

    @abstractmethod
    def _fetch(self, units: np.ndarray) -> Minibatch: ...

    def _release(self, documents: Minibatch, tables: dict[str, Table]) -> None:  # noqa: B027
        """Take what is needed from fitted documents that will not be kept."""

    @abstractmethod
    def _named(self, by_word: np.ndarray) -> Arrays:
        """The tables' counts, given the words'."""


class MemoryUpdates(TokenUpdates):
    """Every document's counts are kept, so a visit goes on from the last one."""

    rule, start_rule = StoppingRule(5, 0.01), StoppingRule(5, 0.05, relative=True)

    def __init__(self, pattern: TokenPattern, point_topics: bool, rng: np.random.Generator) -> None:
        bags = pattern.bags
        super().__init__(pattern, bags.sum(axis=0), point_topics, rng)
        self.work = bags.nnz * len(self._real)
        by_doc = pad_rows(self._spread(bags.sum(axis=1)))
        self._last_by_doc = np.empty_like(by_doc)
        self._all = Minibatch(Bags.of(bags), np.arange(0), by_doc, np.ones(bags.nnz, np.float32))
        self._seed_topics(rng)

    @property
    def state(self) -> list[np.ndarray]:
        return [*super().state, self._all.by_doc]

    def end_epoch(self) -> tuple[Arrays, float]:
        self._entropy += self._all.log_probability()
        return super().end_epoch()

    def _sizes(self, units: np.ndarray) -> np.ndarray:
        return self._all.bags.starts[units + 1] - self._all.bags.starts[units]

    def _fetch(self, units: np.ndarray) -> Minibatch:
        return self._all._replace(docs=units)

    def _named(self, by_word: np.ndarray) -> Arrays:
        self._last_by_doc[:] = self._all.by_doc
        return self._pattern.named(self._last_by_doc, by_word)
