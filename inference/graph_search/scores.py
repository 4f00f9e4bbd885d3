"""Scores of a node given its parents, counted on bit sets of rows.

With n_jk the rows in which the parents are in combination j and the node is in state k, q combinations,
r states and N rows, a family scores

    BIC        sum_jk n_jk log(n_jk / n_j) - q (r - 1) log(N) / 2
    BDeu, K2   sum_j [sum_k rise(a, n_jk) - rise(r a, n_j)],  rise(a, n) = log Gamma(a + n) - log Gamma(a)

where a is the equivalent sample size over q r for BDeu (Heckerman et al. 1995), and 1 for K2 (Cooper and
Herskovits 1992). A graph scores the sum over its families.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from inference.base.compiled import inlined, kernel

SCORES = ("bdeu", "k2", "bic")
_WORD = 64


class FamilyScores:
    """`codes` is rows by nodes, with each entry from 0 to below its node's size."""

    def __init__(
        self, codes: np.ndarray, sizes: np.ndarray, score: str, equivalent_sample_size: float
    ) -> None:
        if not (codes.size and codes.min() >= 0 and (codes.max(axis=0) < sizes).all()):
            raise ValueError("Scores need at least one row, and every cell in one of its node's states.")
        self.sizes, self._n_rows = sizes, len(codes)
        self._score, self._equivalent_sample_size = score, equivalent_sample_size
        # A last node with one state changes no count, so adding it to a family scores the family as it is.
        self._extra_sizes = np.append(sizes, 1)
        self._starts = np.append(0, self._extra_sizes.cumsum())
        self._bits = _pack(codes, self._starts)
        self.work = self._bits.size * int(sizes.max())
        """A measure of the time that `with_each` takes."""
        counts = np.arange(len(codes) + 1.0)
        self._n_log_n = counts * np.log(np.maximum(counts, 1))
        self._known: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}

    def of(self, node: int, parents: tuple[int, ...]) -> float:
        return self._scores(node, parents)[-1]

    def with_each(self, node: int, parents: tuple[int, ...]) -> np.ndarray:
        """The family's score with each node in turn as one more parent."""
        return self._scores(node, parents)[:-1]

    def _scores(self, node: int, parents: tuple[int, ...]) -> np.ndarray:
        if (node, parents) not in self._known:
            n_states = self.sizes[node]
            combinations = self._extra_sizes * math.prod(float(self.sizes[parent]) for parent in parents)
            if self._score == "bdeu":
                prior = self._equivalent_sample_size / (combinations * n_states)
            else:
                prior = np.full(len(combinations), float(self._score == "k2"))
            scores = _fit_with_each(
                self._bits, self._starts, node, np.array(parents, np.int64), prior, self._n_log_n
            )
            if self._score == "bic":
                scores -= combinations * ((n_states - 1) * math.log(self._n_rows) / 2)
            self._known[node, parents] = scores
        return self._known[node, parents]


@intrinsic
def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@kernel
def _pack(codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Words by columns, a column being one state of one node: which of a word's 64 rows are in it."""
    bits = np.zeros(((len(codes) + _WORD - 1) // _WORD, starts[-1]), np.uint64)
    for row in range(len(codes)):
        word, bit = bits[row // _WORD], np.uint64(1) << np.uint64(row % _WORD)
        word[-1] |= bit
        for node in range(codes.shape[1]):
            word[starts[node] + codes[row, node]] |= bit
    return bits


@kernel
def _group_rows(
    bits: np.ndarray, starts: np.ndarray, parents: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of each combination that occurs, as a run of (word, mask) pairs between two bounds.

    Empty masks are dropped, so there are never more pairs than rows, however large the table.
    """
    words, masks, bounds = np.arange(len(bits)), bits[:, -1].copy(), np.array([0, len(bits)])
    for parent in parents:
        room = min(len(words) * (starts[parent + 1] - starts[parent]), len(bits) * _WORD) + 1
        new_words, new_masks = np.empty(room, np.int64), np.empty(room, np.uint64)
        new_bounds = np.zeros(room, np.int64)
        n_pairs = n_groups = 0
        for group in range(len(bounds) - 1):
            for column in range(starts[parent], starts[parent + 1]):
                for pair in range(bounds[group], bounds[group + 1]):
                    mask = masks[pair] & bits[words[pair], column]
                    new_words[n_pairs], new_masks[n_pairs] = words[pair], mask
                    n_pairs += mask != 0
                if n_pairs > new_bounds[n_groups]:
                    n_groups += 1
                    new_bounds[n_groups] = n_pairs
        words, masks, bounds = new_words[:n_pairs], new_masks[:n_pairs], new_bounds[: n_groups + 1]
    return words, masks, bounds


@inlined
def _term(count: int, prior: float, n_log_n: np.ndarray) -> float:
    """A prior of zero stands for the maximised likelihood."""
    if prior == 0 or count == 0:
        return n_log_n[count]
    return math.lgamma(prior + count) - math.lgamma(prior)


@kernel
def _fit_with_each(
    bits: np.ndarray,
    starts: np.ndarray,
    node: int,
    parents: np.ndarray,
    prior: np.ndarray,
    n_log_n: np.ndarray,
) -> np.ndarray:
    """One pass over the family's cells counts them against every column, and so scores every extra parent."""
    words, masks, bounds = _group_rows(bits, starts, parents)
    n_columns, n_states = bits.shape[1], starts[node + 1] - starts[node]
    owner = np.repeat(np.arange(len(prior)), starts[1:] - starts[:-1])
    counts, totals = np.empty(n_columns, np.int64), np.empty(n_columns, np.int64)
    fit = np.zeros(len(prior))
    for group in range(len(bounds) - 1):
        totals[:] = 0
        for state in range(starts[node], starts[node + 1]):
            counts[:] = 0
            for pair in range(bounds[group], bounds[group + 1]):
                word = words[pair]
                mask = masks[pair] & bits[word, state]
                if mask:
                    for column in range(n_columns):
                        counts[column] += _count_ones(mask & bits[word, column])
            if counts[-1]:
                for column in range(n_columns):
                    totals[column] += counts[column]
                    fit[owner[column]] += _term(counts[column], prior[owner[column]], n_log_n)
        for column in range(n_columns):
            fit[owner[column]] -= _term(totals[column], n_states * prior[owner[column]], n_log_n)
    return fit
