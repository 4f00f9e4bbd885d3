"""The pass over the non-zero counts of the token pattern: weights in, expected counts out.

A token of word w in document d is in topic k with probability proportional to a[d, k] b[w, k]. With the
tables as weights that is its exact posterior, and the expected counts are the gradient of the log
likelihood in the tables' logs. With the exponentials of their expected logs it is the mean-field update.
Rows of weights are padded with zeros to whole blocks.
"""

from typing import NamedTuple

import numpy as np

from inference.compiled import inlined, kernel
from inference.lanes import BLOCK, aligned_zeros, load, pad_rows, store, total
from inference.structure import Arrays
from inference.tokens import TokenPattern

LOOK_AHEAD = 6


class Bags(NamedTuple):
    """A sparse matrix of counts, as kernels take it."""

    starts: np.ndarray
    word: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, pattern: TokenPattern) -> "Bags":
        bags = pattern.bags
        return cls(bags.indptr.astype(np.int64), bags.indices.astype(np.int32, copy=False), bags.data)


@inlined
def weigh_document(
    bags: Bags, doc: int, shares: np.ndarray, by_word: np.ndarray, pull: np.ndarray, probability: np.ndarray
) -> None:
    """Fill each count's `probability`, and the `pull` that times `shares` is the document's expected counts."""
    width = len(shares)
    pull[:] = 0
    for j in range(bags.starts[doc], bags.starts[doc + 1]):
        entry = np.uint64(j)
        row = bags.word[entry] * np.int64(width)
        products = load(shares, 0, BLOCK) * load(by_word, row, BLOCK)
        for k in range(BLOCK, width, BLOCK):
            products += load(shares, k, BLOCK) * load(by_word, row + k, BLOCK)
        probability[entry] = total(products)
        ratio = probability.dtype.type(bags.count[entry]) / probability[entry]
        for k in range(0, width, BLOCK):
            store(pull, k, load(pull, k, BLOCK) + ratio * load(by_word, row + k, BLOCK))


@inlined
def pull_words(bags: Bags, doc: int, shares: np.ndarray, probability: np.ndarray, pull: np.ndarray) -> None:
    """Add to the `pull` that times the words' weights is their expected counts."""
    width = len(shares)
    for j in range(bags.starts[doc], bags.starts[doc + 1]):
        entry = np.uint64(j)
        row = bags.word[entry] * np.int64(width)
        ratio = probability.dtype.type(bags.count[entry]) / probability[entry]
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


def log_likelihood_and_gradient(
    bags: Bags, by_doc: np.ndarray, by_word: np.ndarray, doc_gradient: np.ndarray, word_gradient: np.ndarray
) -> float:
    """The words' log likelihood. Its gradients in the two tables of weights are written in place."""
    probability = np.empty(len(bags.word), by_doc.dtype)
    word_gradient[:] = 0
    _pass(bags, by_doc, by_word, doc_gradient, word_gradient, probability)
    with np.errstate(divide="ignore"):
        return float(np.einsum("i,i", np.log(probability, out=probability), bags.count))


def bag_probabilities(pattern: TokenPattern, tables: Arrays) -> np.ndarray:
    """The probability of each non-zero count's word in its document."""
    by_doc = pad_rows(tables[pattern.shares.name], np.float64)
    by_word = pad_rows(tables[pattern.topics.name].T, np.float64)
    probability = np.empty(pattern.bags.nnz)
    _pass(
        Bags.of(pattern),
        by_doc,
        by_word,
        np.empty_like(by_doc),
        aligned_zeros((0, 0), np.float64),
        probability,
    )
    return probability
