"""The search as the start of a factor graph that has a topic model's shape."""

from collections.abc import Generator
from functools import cached_property

import numpy as np
from scipy import optimize, sparse

from inference.backends.topic_search.search import SearchPlan, TopicSearch, can_search, plan_search
from inference.backends.topic_search.tempered import TopicCounts
from inference.structure.factors import FactorGraph
from inference.structure.graph import Arrays
from inference.summing.bags import count_pairs
from inference.summing.blocks import some_values
from inference.summing.log_linear import SoftmaxTable
from inference.summing.token_shape import TokenShape

LEAST_MEAN_LENGTH, LEAST_TOKENS = 5, 2000
FITTING_ROUNDS = 30


class ShapedSearch:
    """It takes about as long as `n_sweeps` sweeps, and sees no covariates."""

    def __init__(self, graph: FactorGraph, shape: TokenShape, n_sweeps: int) -> None:
        self._graph, self.shape, self.n_sweeps = graph, shape, n_sweeps
        self.doc, self.word = shape.doc, shape.word
        self.n_docs = len(shape.shares.rows) if shape.shares else int(self.doc.max()) + 1
        if shape.softmax:
            self._n_words = shape.softmax[1].width
        else:
            self._n_words = graph.conjugates[shape.words.site].shape[-1] if shape.words else 0

    @property
    def is_worthwhile(self) -> bool:
        """For a chain, which can do without."""
        is_text = (
            len(self.doc) >= max(LEAST_TOKENS, LEAST_MEAN_LENGTH * self.n_docs) and not self.shape.switch
        )
        return (
            is_text and can_search((self.n_docs, self._n_words), self.shape.n_topics) and not self._leanings
        )

    @cached_property
    def counts(self) -> sparse.csr_array:
        return count_pairs(self.doc, self.word % self._n_words, (self.n_docs, self._n_words))

    @cached_property
    def plan(self) -> SearchPlan:
        return plan_search(self.counts, self.shape.n_topics, self.n_sweeps)

    def run(self, rng: np.random.Generator) -> Generator[float, None, TopicSearch]:
        """Where the priors tell the topics apart, those found are then put in the order that suits them."""
        search = TopicSearch(self.plan, rng)
        yield from search.run()
        if self._leanings:
            suits = sum(search.counts[side].T @ logs for side, logs in self._leanings.items())
            order = np.argsort(optimize.linear_sum_assignment(suits, maximize=True)[1])
            search.counts = TopicCounts(*(each[:, order] for each in search.counts))
        return search

    def state(
        self, rng: np.random.Generator, values: Arrays
    ) -> Generator[float, None, tuple[Arrays, np.ndarray]]:
        """For a chain: these values with any softmax's sites fitted to the topics, and the hidden values."""
        topics = (yield from self.run(rng)).topics(self.doc, self.word % self._n_words)
        hidden = np.zeros(len(self._graph.n_values), np.int32)
        hidden[self.shape.topic] = topics
        if self.shape.softmax:
            table, size = self.shape.softmax[1], self.shape.n_topics
            by_key = np.bincount(self.word.astype(int) * size + topics, minlength=table.n_keys * size)
            counts = np.ascontiguousarray(table.by_row(by_key.reshape(-1, size), np), np.float32)
            means, variances = SoftmaxTable(table).fitted(counts, FITTING_ROUNDS)
            values = values | table.as_sites(means + np.sqrt(variances) * rng.standard_normal(means.shape))
        return values, hidden

    @cached_property
    def _leanings(self) -> dict[int, np.ndarray]:
        """For the documents or the words, if a fixed prior tells the topics apart, its logs by topic."""
        found, shares, words = {}, self.shape.shares, self.shape.words
        for side, rows in enumerate((shares, words)):
            if rows:
                site = self._graph.conjugates[rows.site]
                values = some_values(self._graph, spread=0.0) if site.reads else {}
                prior = site.prior(values, np).reshape(-1, site.shape[-1])
                prior = prior[rows.rows].T if side else prior
                if not np.allclose(prior, prior[:, :1]):
                    found[side] = np.log(prior).clip(-30)
        return found
