"""Documents as mixtures of topics, in arrays, whatever program they came from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from inference.structure.families import DIRICHLET
from inference.structure.floors import ZERO
from inference.summing.bags import bag_probabilities

CELLS_PER_SPAN = 2**16
type Counts = sparse.csr_array


@dataclass(frozen=True, eq=False)
class Cluster:
    """Documents as they would be in one cluster, and the probability that each is in it."""

    shares: np.ndarray
    topics: np.ndarray
    """Groups by topics by words."""
    group: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, shares: np.ndarray, topics: np.ndarray) -> "Cluster":
        return cls(shares, topics[None], np.zeros(len(shares), int), np.ones(len(shares)))

    @cached_property
    def by_word(self) -> np.ndarray:
        return np.ascontiguousarray(self.topics.transpose(0, 2, 1))

    def with_joint(self, joint: np.ndarray) -> "Cluster":
        """With the probabilities, documents by topics, of this cluster and that topic."""
        joint = joint.clip(ZERO)
        weight = joint.sum(axis=1)
        return replace(self, shares=joint / weight[:, None], weight=weight)

    def by_group(self, function: Callable[..., np.ndarray], counts: Counts, rows: np.ndarray) -> np.ndarray:
        """`function(counts, topics, rows)` for each document, under its own group's topics."""
        if len(self.topics) == 1:
            return function(counts, self.topics[0], rows)
        members = np.split(np.argsort(self.group, kind="stable"), np.bincount(self.group).cumsum()[:-1])
        found = [
            function(counts[each], self.topics[self.group[each[0]]], rows[each])
            for each in members
            if len(each)
        ]
        return np.concatenate(found)[np.argsort(np.concatenate(members))]

    def probabilities(self, counts: Counts) -> np.ndarray:
        """Of the word at each non-zero count."""
        if len(self.topics) == 1:
            return bag_probabilities(counts, self.shares, self.topics[0])
        found, group = np.empty(counts.nnz), np.repeat(self.group, np.diff(counts.indptr))
        for each in np.unique(self.group):
            docs = np.flatnonzero(self.group == each)
            found[group == each] = bag_probabilities(counts[docs], self.shares[docs], self.topics[each])
        return found


@dataclass(frozen=True, eq=False)
class Mixing:
    """How documents mix the topics. Most programs have one cluster, and one group."""

    clusters: list[Cluster]
    is_mixture: bool = False
    """Whether all of a document's tokens have one topic, of which its shares are then the probabilities."""
    log_likelihood: np.ndarray | None = None
    """Of each document's words, where that was asked for."""

    @classmethod
    def mean(cls, draws: Iterable["Mixing"]) -> "Mixing":
        """Over draws of the unknowns. Within a cluster, shares count by the probability of being in it."""
        totals: Any = 0
        for count, last in enumerate(draws, start=1):  # noqa: B007
            terms = [(c.weight[:, None] * c.shares, c.topics) for c in last.clusters]
            totals = (
                [(a + c, b + d) for (a, b), (c, d) in zip(totals, terms, strict=True)] if totals else terms
            )
        clusters = [
            replace(each, topics=topics / count).with_joint(joint / count)
            for each, (joint, topics) in zip(last.clusters, totals, strict=True)
        ]
        return cls(clusters, last.is_mixture)

    def __getitem__(self, docs: Any) -> "Mixing":
        parts = [Cluster(c.shares[docs], c.topics, c.group[docs], c.weight[docs]) for c in self.clusters]
        return Mixing(parts, self.is_mixture)

    @property
    def shares(self) -> np.ndarray:
        """Documents by topics: what the topic of a further token would be drawn from."""
        return self._averaged(slice(None), lambda each: each.shares)

    def probabilities(self, counts: Counts) -> np.ndarray:
        """For each non-zero count, that of a further token of its document being its word."""
        doc = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr)) if self.clusters[1:] else None
        return self._averaged(doc, lambda each: each.probabilities(counts))

    def of_words(self, words: np.ndarray) -> np.ndarray:
        """Documents by these words: their probabilities."""

        def within(each: Cluster) -> np.ndarray:
            topics = each.topics[:, :, words]
            is_shared = len(topics) == 1
            return (
                each.shares @ topics[0]
                if is_shared
                else np.einsum("dk,dkw->dw", each.shares, topics[each.group])
            )

        return self._averaged(slice(None), within)

    def token_topics(self, doc: np.ndarray, word: np.ndarray) -> np.ndarray:
        """Tokens by topics: their posterior probabilities."""

        def within(each: Cluster) -> np.ndarray:
            weights = each.shares[doc] * (1 if self.is_mixture else each.by_word[each.group[doc], word])
            return weights / weights.sum(axis=1, keepdims=True)

        return self._averaged(doc, within)

    def draw_topics(self, doc: np.ndarray, word: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A joint draw from their posterior: for each token, or in a mixture for each document."""
        docs = np.arange(len(self.clusters[0].shares))
        if self.is_mixture:
            return DIRICHLET.draw_values(rng, self.shares, docs)
        cluster = DIRICHLET.draw_values(rng, np.transpose([each.weight for each in self.clusters]), docs)
        drawn = np.empty(len(doc), np.int32)
        for number, each in enumerate(self.clusters):
            tokens, within = np.flatnonzero(cluster[doc] == number), Mixing([each])
            for part in (tokens[span] for span in self.spans(len(tokens))):
                drawn[part] = DIRICHLET.draw_values(
                    rng, within.token_topics(doc[part], word[part]), np.arange(len(part))
                )
        return drawn

    def spans(self, n_tokens: int) -> Iterator[slice]:
        """Parts of the tokens that are small enough for `token_topics` to stay in the cache."""
        step = max(1, CELLS_PER_SPAN // self.clusters[0].shares.shape[1])
        return (slice(first, first + step) for first in range(0, n_tokens, step))

    def topics(self, lengths: np.ndarray) -> np.ndarray:
        """Topics by words. Where they differ between documents, a group counts by its tokens of each."""
        first = self.clusters[0].topics
        if len(first) == 1 and all(np.array_equal(each.topics, first) for each in self.clusters[1:]):
            return first[0]
        total = np.zeros(first.shape[1:])
        for each in self.clusters:
            tokens = np.zeros(each.topics.shape[:2])
            np.add.at(tokens, each.group, (lengths * each.weight)[:, None] * each.shares)
            total += np.einsum("gk,gkv->kv", tokens.clip(ZERO), each.topics)
        return total / total.sum(axis=1, keepdims=True)

    def _averaged(self, doc: Any, within: Callable[[Cluster], np.ndarray]) -> np.ndarray:
        if len(self.clusters) == 1:
            return within(self.clusters[0])
        return np.sum([(each.weight[doc] * within(each).T).T for each in self.clusters], axis=0)
