"""The pass over the non-zero counts of the token pattern: weights in, expected counts out.

A token of word w in document d is in topic k with probability proportional to a[d, k] b[w, k]. With the
tables as weights that is its exact posterior, and the expected counts are the gradient of the log
likelihood in the tables' logs. With the exponentials of their expected logs it is the mean-field update.
Rows of weights are padded with zeros to whole blocks.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.compiled import inlined, kernel
from inference.lanes import BLOCK, aligned_zeros, load, pad_rows, prefetch, store, total

LOOK_AHEAD = 8


class Bags(NamedTuple):
    """A sparse matrix of counts, as kernels take it."""

    starts: np.ndarray
    word: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Bags":
        return cls(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.int32)
        )


@inlined
def _fetch_ahead(word: np.ndarray, entry: np.uint64, by_word: np.ndarray, width: int) -> None:
    row = word[min(entry + np.uint64(LOOK_AHEAD), np.uint64(len(word) - 1))] * np.int64(width)
    for k in range(0, width, BLOCK):
        prefetch(by_word, row + k)
        prefetch(by_word, row + k + BLOCK // 2)


@inlined
def weigh_document(
    bags: Bags, doc: int, shares: np.ndarray, by_word: np.ndarray, pull: np.ndarray, probability: np.ndarray
) -> None:
    """Fill each count's `probability`, and the `pull` that times `shares` is the expected counts."""
    width = len(shares)
    pull[:] = 0
    for j in range(bags.starts[doc], bags.starts[doc + 1]):
        entry = np.uint64(j)
        row = bags.word[entry] * np.int64(width)
        _fetch_ahead(bags.word, entry, by_word, width)
        products = load(shares, 0, BLOCK) * load(by_word, row, BLOCK)
        for k in range(BLOCK, width, BLOCK):
            products += load(shares, k, BLOCK) * load(by_word, row + k, BLOCK)
        probability[entry] = total(products)
        ratio = probability.dtype.type(bags.counts[entry]) / probability[entry]
        for k in range(0, width, BLOCK):
            store(pull, k, load(pull, k, BLOCK) + ratio * load(by_word, row + k, BLOCK))


@inlined
def pull_words(bags: Bags, doc: int, shares: np.ndarray, probability: np.ndarray, pull: np.ndarray) -> None:
    """Add to the `pull` that times the words' weights is their expected counts."""
    width = len(shares)
    for j in range(bags.starts[doc], bags.starts[doc + 1]):
        entry = np.uint64(j)
        row = bags.word[entry] * np.int64(width)
        _fetch_ahead(bags.word, entry, pull, width)
        ratio = probability.dtype.type(bags.counts[entry]) / probability[entry]
        for k in range(0, width, BLOCK):
            store(pull, row + k, load(pull, row + k, BLOCK) + ratio * load(shares, k, BLOCK))


@kernel
def _pass(
    bags: Bags,
    by_doc: np.ndarray,
    by_word: np.ndarray,
    doc_pull: np.ndarray,
    word_pull: np.ndarray,
    probability: np.ndarray,
) -> None:
    for doc in range(len(by_doc)):
        weigh_document(bags, doc, by_doc[doc], by_word, doc_pull[doc], probability)
        if len(word_pull):
            pull_words(bags, doc, by_doc[doc], probability, word_pull)


def weigh_all(
    bags: Bags, by_doc: np.ndarray, by_word: np.ndarray, word_pull: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each count's probability and each document's pull. Any words' pull is added in place."""
    probability, doc_pull = np.empty(len(bags.word), by_doc.dtype), np.empty_like(by_doc)
    _pass(bags, by_doc, by_word, doc_pull, word_pull, probability)
    return probability, doc_pull


def bag_probabilities(counts: sparse.csr_array, shares: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The probability of each non-zero count's word in its document."""
    if (len(shares), topics.shape[1]) != counts.shape or shares.shape[1] != len(topics):
        raise ValueError(f"Shares {shares.shape} and topics {topics.shape} do not fit counts {counts.shape}.")
    weights = pad_rows(shares, np.float64), pad_rows(topics.T, np.float64)
    return weigh_all(Bags.of(counts), *weights, aligned_zeros((0, 0), np.float64))[0]
