"""The kernel for the group pattern: one hidden *cluster* for each *document*, which picks all its *words*.

A cluster's weight is its size times the probability of adding the document's words to it one by one (Yin and
Wang 2014). The products run across the clusters in vector registers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from inference.base.compiled import kernel
from inference.structure.broadcast import compact
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, Table
from inference.summing.bags import Bags, count_pairs
from inference.summing.tokens import WORK_PER_CALL, spans

FACTORS_PER_LOG = 8
"""A product of this many counts or concentrations stays within float64."""


@dataclass(frozen=True, eq=False)
class GroupPattern:
    choice: Draw
    emission: Draw
    doc: np.ndarray

    @classmethod
    def find(cls, structure: Structure) -> GroupPattern | None:
        match structure.incomplete:
            case (
                Draw(observed=None, picks=()) as choice,
                Draw(
                    observed=np.ndarray(), picks=(Hidden(via=IndexColumn(values=doc), lookup=None),)
                ) as emission,
            ) if (
                choice.table.family.learns_categories
                and emission.table.family.learns_categories
                and not (choice.table.has_zeros or emission.table.has_zeros)
                and not {choice.table.name, emission.table.name} & structure.observed_counts.keys()
            ):
                return cls(choice, emission, doc)
        return None

    @cached_property
    def bags(self) -> sparse.csr_array:
        return count_pairs(self.doc, self.emission.value({}), (self.choice.size, self.emission.n_values))


class GroupKernel:
    def __init__(self, pattern: GroupPattern, hidden: Arrays) -> None:
        self._pattern, self._bags = pattern, Bags.of(pattern.bags)
        choice = pattern.choice
        self._free = np.ones(choice.size, bool) if choice.clamped is None else choice.clamped < 0
        self._spans = spans(self._bags.starts, max(1, WORK_PER_CALL // choice.n_values))
        self._cluster = hidden[pattern.choice.name].astype(np.int64)
        members = sparse.eye_array(pattern.choice.n_values, format="csr")[self._cluster]
        self._by_word = (pattern.bags.T @ members).toarray("C")
        self._sizes, self._totals = members.sum(axis=0), self._by_word.sum(axis=0)

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        alpha, eta = (
            tables[draw.table.name].prior for draw in (self._pattern.choice, self._pattern.emission)
        )
        by_word = np.array(eta[:, : compact(eta).shape[1]].T, order="C")
        priors = np.array(alpha), by_word, by_word.sum(axis=0) * (eta.shape[1] // len(by_word))
        for span in self._spans:
            docs = span[0] + np.flatnonzero(self._free[span[0] : span[1]])
            _sweep(docs, self._bags, self._cluster, (self._sizes, self._by_word, self._totals), priors, rng)
            yield

    def hidden(self) -> Arrays:
        return {self._pattern.choice.name: self._cluster.copy()}

    def counts(self) -> Arrays:
        return {
            self._pattern.choice.table.name: self._sizes,
            self._pattern.emission.table.name: self._by_word.T,
        }


@kernel
def _sweep(
    docs: np.ndarray, bags: Bags, cluster: np.ndarray, counts: tuple, priors: tuple, rng: np.random.Generator
) -> None:
    (starts, words, repeats), (sizes, by_word, totals), (alpha, eta, mass) = bags, counts, priors
    n_clusters = len(sizes)
    scores, products = np.empty(n_clusters), np.ones(n_clusters)

    def move(doc: int, sign: int) -> None:
        sizes[cluster[doc]] += sign
        for entry in range(starts[doc], starts[doc + 1]):
            by_word[words[entry], cluster[doc]] += sign * repeats[entry]
            totals[cluster[doc]] += sign * repeats[entry]

    def take_logs() -> None:
        for k in range(n_clusters):
            scores[k], products[k] = scores[k] + math.log(products[k]), 1.0

    for doc in docs:
        move(doc, -1)
        scores[:], length = 0.0, 0
        for entry in range(starts[doc], starts[doc + 1]):
            word = np.uint64(words[entry])
            prior_row = min(word, np.uint64(len(eta) - 1))
            for repeat in range(repeats[entry]):
                for k in range(n_clusters):
                    products[k] *= by_word[word, k] + eta[prior_row, k] + repeat
                length += 1
                if length % FACTORS_PER_LOG == 0:
                    take_logs()
        take_logs()
        for k in range(n_clusters):
            scores[k] += math.lgamma(totals[k] + mass[k]) - math.lgamma(totals[k] + mass[k] + length)
            # The best of Gumbel-noised scores is a draw.
            scores[k] += math.log((sizes[k] + alpha[k]) / rng.standard_exponential())
        cluster[doc] = np.argmax(scores)
        move(doc, 1)
