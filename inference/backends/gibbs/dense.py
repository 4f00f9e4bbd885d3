"""The token kernel for up to a few hundred topics, whose counts are dense tables."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from inference.backends.gibbs.stream import TokenKernel
from inference.base.compiled import kernel
from inference.base.lanes import BLOCK, aligned_zeros, load, padded, positive_lanes
from inference.structure.broadcast import compact
from inference.summing.token_sweep import lane_order, tally, token_sweep
from inference.summing.tokens import Priors

MOST_DENSE_COUNTS = 2**16
"""A larger table is reported as a sparse matrix."""


class DenseKernel(TokenKernel):
    def _start_from(self, topics: np.ndarray) -> None:
        super()._start_from(topics)
        stream = self.stream
        width = padded(self.pattern.n_topics)
        self._by_doc = aligned_zeros((self.pattern.n_docs, width))
        self._by_word = aligned_zeros((self.pattern.n_words, width))
        tally((stream.starts, stream.word, self.topic), self._by_doc, self._by_word)
        self._ranks = lane_order(width)
        self._scratch = aligned_zeros((width + BLOCK,))
        self._sweep = token_sweep(width, compact(self.pattern.topics.prior).size == 1)

    def counts(self) -> dict[str, Any]:
        pattern = self.pattern
        by_doc, by_word = (self._compressed(counts) for counts in (self._by_doc, self._by_word))
        return {pattern.shares.name: by_doc, pattern.topics.name: by_word.T}

    def _compressed(self, counts: np.ndarray) -> Any:
        if counts.size <= MOST_DENSE_COUNTS:
            return counts[:, : self.pattern.n_topics]
        return sparse.csr_array(_nonzeros(counts, len(self.topic)), (len(counts), self.pattern.n_topics))

    def _sweep_documents(self, span: tuple[int, int], priors: Priors, seed: np.uint64) -> None:
        tokens = self.stream.starts, self.stream.word, self.topic
        counts = self._by_doc, self._by_word, self.totals
        self._sweep(span, tokens, counts, priors, self._ranks, self._scratch, seed)


@kernel
def _nonzeros(counts: np.ndarray, n_tokens: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of a CSR matrix."""
    room = min(counts.size, n_tokens)
    values, columns, starts = np.empty(room), np.empty(room, np.int32), np.zeros(len(counts) + 1, np.int32)
    filled, width = np.uint64(0), counts.shape[1]
    for row in range(len(counts)):
        for first in range(0, width, 4 * BLOCK):
            bits = np.uint64(0)
            for k in range(0, min(width - first, 4 * BLOCK), BLOCK):
                bits |= positive_lanes(load(counts, row * width + first + k, BLOCK)) << np.uint64(k)
            while bits:
                column = np.uint64(first) + trailing_zeros(bits)
                values[filled], columns[filled] = counts[row, column], column
                filled, bits = filled + np.uint64(1), bits & (bits - np.uint64(1))
        starts[row + 1] = filled
    return values[:filled], columns[:filled], starts
