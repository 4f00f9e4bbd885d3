"""The pass over the non-zero counts of the token pattern: weights in, expected counts out.

A token of word w in document d is in topic k with probability proportional to a[d, k] b[w, k]. With the
tables as weights that is its exact posterior, and the expected counts are the gradient of the log
likelihood in the tables' logs. With the exponentials of their expected logs it is the mean-field update.
Rows of weights are padded with zeros to whole blocks.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from inference.base.compiled import in_place, inlined, kernel, summing, uniform_at
from inference.base.lanes import (
    BLOCK,
    aligned_empty,
    aligned_zeros,
    load,
    on_stack,
    pad_rows,
    prefetch,
    store,
    total,
)

LOOK_AHEAD = 8
LINE_BITS = 512
WIDEST_UNROLLED = 128


class Bags(NamedTuple):
    """A sparse matrix of counts, as kernels take it."""

    starts: np.ndarray
    word: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Bags":
        word, counts = (each.astype(np.int32, copy=False) for each in (matrix.indices, matrix.data))
        return cls(matrix.indptr.astype(np.int64), word, counts)


def count_pairs(doc: np.ndarray, word: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Documents by words: how often each pair occurs."""
    ones = np.ones(len(doc), np.int32)
    if np.any(doc[1:] < doc[:-1]):
        return sparse.csr_array((ones, (doc, word)), shape)
    starts = np.searchsorted(doc, np.arange(shape[0] + 1, dtype=doc.dtype)).astype(np.int32)
    counts = sparse.csr_array((ones, word.copy(), starts), shape)
    counts.sum_duplicates()
    return counts


@inlined
def _row_ahead(word: np.ndarray, entry: np.uint64, width: int) -> np.int64:
    return word[min(entry + np.uint64(LOOK_AHEAD), np.uint64(len(word) - 1))] * np.int64(width)


@inlined
def _fetch(by_word: np.ndarray, row: int, width: int) -> None:
    for k in range(0, width, LINE_BITS // np.finfo(by_word.dtype).bits):
        prefetch(by_word, row + k)


@inlined
def weigh_document(
    bags: Bags,
    doc: int,
    shares: np.ndarray,
    by_word: np.ndarray,
    gradient: np.ndarray,
    probability: np.ndarray,
    width: int,
    word_gradient: np.ndarray,
    with_words: bool,
) -> None:
    """Fill each count's `probability`, and the `gradient` that times `shares` is the expected counts.

    `with_words`, add to the `word_gradient` that times the words' weights is their expected counts.
    """
    starts, word, counts = bags
    gradient[:] = 0
    for entry in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
        row, ahead = word[entry] * np.int64(width), _row_ahead(word, entry, width)
        _fetch(by_word, ahead, width)
        products = load(shares, 0, BLOCK) * load(by_word, row, BLOCK)
        for k in range(BLOCK, width, BLOCK):
            products += load(shares, k, BLOCK) * load(by_word, row + k, BLOCK)
        probability[entry] = total(products)
        ratio = probability.dtype.type(counts[entry]) / probability[entry]
        for k in range(0, width, BLOCK):
            store(gradient, k, load(gradient, k, BLOCK) + ratio * load(by_word, row + k, BLOCK))
        if with_words:
            _add_to_word(row, ahead, ratio, shares, word_gradient, width)


@inlined
def _add_to_word(
    row: int, ahead: int, ratio: Any, shares: np.ndarray, gradient: np.ndarray, width: int
) -> None:
    _fetch(gradient, ahead, width)
    for k in range(0, width, BLOCK):
        store(gradient, row + k, load(gradient, row + k, BLOCK) + ratio * load(shares, k, BLOCK))


@inlined
def add_word_gradient(
    bags: Bags, doc: int, shares: np.ndarray, probability: np.ndarray, gradient: np.ndarray
) -> None:
    """The words' gradient alone, for a document that has been weighed."""
    (starts, word, counts), width = bags, len(shares)
    for entry in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
        ratio = probability.dtype.type(counts[entry]) / probability[entry]
        _add_to_word(
            word[entry] * np.int64(width), _row_ahead(word, entry, width), ratio, shares, gradient, width
        )


def by_width(build: Callable[[int], Any]) -> Callable[[int], Any]:
    """Build a kernel once for each width of rows, which unrolls its loops and keeps rows in registers.

    Wide rows gain little from that, and share the kernel that is built for a width of zero.
    """
    built = cache(build)
    return lambda width: built(width if width <= WIDEST_UNROLLED else 0)


@by_width
def _pass_for(fixed_width: int) -> Any:
    @in_place
    def weigh(
        bags: Bags,
        by_doc: np.ndarray,
        by_word: np.ndarray,
        doc_gradient: np.ndarray,
        word_gradient: np.ndarray,
        probability: np.ndarray,
    ) -> None:
        width, with_words = fixed_width or by_doc.shape[1], len(word_gradient) > 0
        shares, gradient = on_stack(by_doc, width), on_stack(by_doc, width)
        for doc in range(len(by_doc)):
            for k in range(0, width, BLOCK):
                store(shares, k, load(by_doc, doc * width + k, BLOCK))
            weigh_document(
                bags, doc, shares, by_word, gradient, probability, width, word_gradient, with_words
            )
            for k in range(0, width, BLOCK):
                store(doc_gradient, doc * width + k, load(gradient, k, BLOCK))

    return weigh


def weigh_all(
    bags: Bags, by_doc: np.ndarray, by_word: np.ndarray, word_gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each count's probability and each document's gradient. Any words' gradient is added in place."""
    probability = np.empty(len(bags.word), by_doc.dtype)
    doc_gradient = aligned_empty(by_doc.shape, by_doc.dtype)
    _pass_for(by_doc.shape[1])(bags, by_doc, by_word, doc_gradient, word_gradient, probability)
    return probability, doc_gradient


@summing
def weighted_sum(counts: np.ndarray, values: np.ndarray) -> float:
    """In float64, whatever the two hold."""
    whole = 0.0
    for i in range(len(counts)):
        whole += np.float64(counts[i]) * np.float64(values[i])
    return whole


def bag_probabilities(counts: sparse.csr_array, shares: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The probability of each non-zero count's word in its document."""
    if (len(shares), topics.shape[1]) != counts.shape or shares.shape[1] != len(topics):
        raise ValueError(f"Shares {shares.shape} and topics {topics.shape} do not fit counts {counts.shape}.")
    weights = pad_rows(shares, np.float64), pad_rows(topics.T, np.float64)
    return weigh_all(Bags.of(counts), *weights, aligned_zeros((0, 0), np.float64))[0]


@kernel
def draw_counts(
    starts: np.ndarray,
    word: np.ndarray,
    count: np.ndarray,
    shares: np.ndarray,
    by_word: np.ndarray,
    seed: np.uint64,
    by_topic: np.ndarray,
) -> None:
    """Draw each token's topic by the weights, and count them by document."""
    by_topic[:], running, token = 0, np.empty(shares.shape[1]), 0
    for doc in range(len(shares)):
        for entry in range(starts[doc], starts[doc + 1]):
            total, fit = 0.0, by_word[word[entry]]
            for k in range(len(running)):
                total += shares[doc, k] * fit[k]
                running[k] = total
            for _ in range(count[entry]):
                target, topic, token = total * uniform_at(seed, token), 0, token + 1
                for k in range(len(running) - 1):
                    topic += running[k] <= target
                by_topic[doc, topic] += 1
