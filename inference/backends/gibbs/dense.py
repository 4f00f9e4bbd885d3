"""The token kernel for up to a few hundred topics, with all of a token's weights in registers.

A sweep is bound by latency, as each token waits for the topic of the one before. So the weights are
formed without that topic, and the one weight that it changes is corrected at the last moment.
"""

from functools import cache
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from inference.backends.gibbs.stream import LOOK_AHEAD, TokenKernel
from inference.base.compiled import kernel, uniform_at
from inference.base.lanes import (
    BLOCK,
    add_at,
    align_stack,
    aligned_zeros,
    choose,
    load,
    padded,
    positive_lanes,
    prefetch,
    ranks,
    rarely,
    store,
)
from inference.structure.broadcast import compact
from inference.summing.tokens import Priors

WIDEST_STORED_WHOLE = 64
"""Past this width, changing two of a word's counts is quicker than storing its row."""
MOST_DENSE_COUNTS = 2**16
"""A larger table is reported as a sparse matrix."""


class DenseKernel(TokenKernel):
    def _start_from(self, topics: np.ndarray) -> None:
        super()._start_from(topics)
        stream = self.stream
        width = padded(self.pattern.n_topics)
        self._by_doc = aligned_zeros((self.pattern.n_docs, width))
        self._by_word = aligned_zeros((self.pattern.n_words, width))
        _tally(stream.starts, stream.word, self.topic, self._by_doc, self._by_word)
        # The rank past the last stands for no topic, and has a lane of its own that stays zero.
        self._ranks = ranks(width).astype(np.int32), np.r_[np.argsort(ranks(width)), width].astype(np.uint16)
        self._scratch = aligned_zeros((width + BLOCK,))
        self._sweep = _compile_sweep(width, compact(self.pattern.topics.prior).size == 1)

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
def _tally(
    starts: np.ndarray, word: np.ndarray, topic: np.ndarray, by_doc: np.ndarray, by_word: np.ndarray
) -> None:
    for doc in range(len(starts) - 1):
        for token in range(starts[doc], starts[doc + 1]):
            by_doc[doc, topic[token]] += 1
            by_word[word[token], topic[token]] += 1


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


@cache
def _compile_sweep(width: int, one_eta: bool) -> Any:
    @kernel
    def sweep(
        span: tuple,
        tokens: tuple,
        counts: tuple,
        priors: Priors,
        order: tuple,
        scratch: Any,
        seed: Any,
    ) -> None:
        align_stack()
        starts, word, topic = tokens
        by_doc, by_word, totals = counts
        share_prior, word_prior, word_mass = priors
        rank_of, topic_at = order
        eta = word_prior[0, 0]
        prior_by_word, barred = len(word_prior) > 1, np.ones(width + 1, np.bool_)
        for doc in range(span[0], span[1]):
            for k in range(width):
                totals[k] -= by_doc[doc, k]
                scratch[k] = totals[k] + word_mass[k]
            if doc == span[0] or len(share_prior) > 1:
                for k in range(width):
                    barred[np.uint32(rank_of[k])] = share_prior[min(doc, len(share_prior) - 1), k] == 0
            elsewhere = load(scratch, 0, width)
            in_doc = load(by_doc, doc * width, width)
            alpha = load(share_prior, min(doc, len(share_prior) - 1) * width, width)
            previous = np.int32(width)
            for token in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
                for k in range(0, width, BLOCK):
                    prefetch(by_word, word[token + np.uint64(LOOK_AHEAD)] * np.int64(width) + k)
                row, old = word[token] * np.int64(width), rank_of[topic[token]]
                in_doc = add_at(in_doc, old, -1)
                in_word = add_at(load(by_word, row, width), old, -1)

                fit = in_word + eta if one_eta else in_word + load(word_prior, row * prior_by_word, width)
                share, size = in_doc + alpha, in_doc + elsewhere
                weights = share / size * fit
                store(scratch, 0, (share + 1) / (size + 1) * fit - weights)
                gain = scratch[topic_at[np.uint32(previous)]]
                new = choose(weights, previous, gain, uniform_at(seed, token))
                if rarely(barred[np.uint32(new)]):
                    new = old

                if width <= WIDEST_STORED_WHOLE:
                    store(by_word, row, add_at(in_word, new, 1))
                else:
                    by_word[np.uint32(word[token]), topic[token]] -= 1
                    by_word[np.uint32(word[token]), topic_at[np.uint32(new)]] += 1
                topic[token] = topic_at[np.uint32(new)]
                in_doc, previous = add_at(in_doc, previous, 1), new
            store(by_doc, doc * width, add_at(in_doc, previous, 1))
            for k in range(width):
                totals[k] += by_doc[doc, k]

    return sweep
