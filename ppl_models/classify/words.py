"""A document as one feature: its word counts, or which words it has. The data stay sparse."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from inference.base import BLOCK, kernel, load, load_some, pad_rows, store
from inference.structure import DIRICHLET, SMALLEST, Arrays
from ppl_models.classify import programs
from ppl_models.classify.categories import factorize
from ppl_models.classify.features import Column, Feature
from ppl_models.corpus import Corpus, Tokenizer

MOST_PRESENCES = 2**24
"""The Bernoulli program draws every word of every document, present or not."""

MOST_FACTORS = 12
"""A product of twice this many counts or concentrations stays within float64."""


class Words(Feature):
    family = DIRICHLET
    values: pd.Index

    def __init__(self, vocabulary: pd.Index, concentration: float) -> None:
        super().__init__("word", "word")
        self.values, self.prior = vocabulary, float(concentration)


class Multinomial(Words):
    kind, story = "multinomial", staticmethod(programs.categorical)

    def arguments(self, data: sparse.csr_array) -> tuple[Any, Any, Any]:
        doc = np.repeat(np.arange(data.shape[0], dtype=np.int32), data.sum(axis=1))
        return doc, np.repeat(data.indices, data.data), np.full(len(self.values), self.prior)

    def counts(self, data: sparse.csr_array, label: np.ndarray, n_classes: int) -> np.ndarray:
        return _by_class(data, data.data, label, n_classes)

    def log_likelihood(self, data: sparse.csr_array, table: np.ndarray) -> np.ndarray:
        return _times(data, data.data, np.log(table.T, order="C"))

    def log_predictive(self, data: sparse.csr_array, posterior: np.ndarray) -> np.ndarray:
        """Dirichlet-multinomial: each use of a word makes its next use likelier."""
        scores, products = np.zeros((2, data.shape[0], len(posterior)))
        by_word, lengths = np.ascontiguousarray(posterior.T), np.empty(data.shape[0], int)
        _rising_products(data.indptr, data.indices, data.data, by_word, products, scores, lengths)
        which, distinct = pd.factorize(lengths)
        mass = posterior.sum(axis=1)
        scores += np.log(products, out=products)
        scores -= (special.gammaln(mass + distinct[:, None]) - special.gammaln(mass)).take(which, axis=0)
        return scores

    def log_left_out(self, data: sparse.csr_array, label: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        doc = np.repeat(np.arange(len(label)), np.diff(data.indptr))
        cells, mass = posterior[label[doc], data.indices], posterior.sum(axis=1)[label]
        words = np.bincount(doc, special.gammaln(cells) - special.gammaln(cells - data.data), len(label))
        return words - special.gammaln(mass) + special.gammaln(mass - data.sum(axis=1))

    def own_log_likelihood(
        self, data: sparse.csr_array, label: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A Dirichlet is Gammas over their sum, and all the words that a document lacks need only one."""
        doc = np.repeat(np.arange(len(label)), np.diff(data.indptr))
        before = posterior[label[doc], data.indices]
        gammas = rng.gamma(before + data.data)
        by_doc = partial(np.bincount, doc, minlength=len(label))
        rest = rng.gamma(np.maximum(posterior.sum(axis=1)[label] - by_doc(before), 0))
        total = np.maximum(by_doc(gammas) + rest, SMALLEST)
        return by_doc(data.data * np.log(gammas / total[doc]))

    def terms(self, data: sparse.csr_array, table: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame((data.data * np.log(table[:, data.indices])).T, self.values[data.indices])


class Text(Multinomial, Column):
    """A table's column of sentences. A gap has no words."""

    kind = "text"

    def __init__(self, name: Any, site: str, vocabulary: pd.Index, concentration: float) -> None:
        super().__init__(vocabulary, concentration)
        self.name, self.site = name, site

    @classmethod
    def of(cls, column: pd.Series, site: str, concentration: float) -> tuple[Self, sparse.csr_array] | None:
        """The feature and its data, if the column has any words."""
        corpus, rows = _distinct_texts(column)
        feature = cls(column.name, site, corpus.vocabulary, concentration)
        return (feature, corpus.counts[rows]) if corpus.n_tokens else None

    def encode(self, column: pd.Series) -> tuple[sparse.csr_array, int]:
        corpus, rows = _distinct_texts(column)
        known = corpus.with_vocabulary(self.values)
        return known.counts[rows], int(np.sum((corpus.lengths - known.lengths)[rows]))

    def terms(self, data: sparse.csr_array, table: np.ndarray) -> pd.DataFrame:
        return super().terms(data, table).add_prefix(f"{self.name}=", axis=0)


def _distinct_texts(column: pd.Series) -> tuple[Corpus, np.ndarray]:
    """Each distinct text once, and then an empty one, with each row's place among them."""
    codes, distinct = factorize(column)
    return Corpus.from_tokens(map(Tokenizer(strip_markup=False), [*map(str, distinct), ""])), codes


class Bernoulli(Words):
    """Its table has two cells for each class and word: absent and present."""

    kind, story = "bernoulli", staticmethod(programs.presence)

    def arguments(self, data: sparse.csr_array) -> tuple[Any, Any, Any]:
        if (size := math.prod(data.shape)) > MOST_PRESENCES:
            raise ValueError(
                f"Running the Bernoulli program takes {size:,} documents times words, and the limit is "
                f"{MOST_PRESENCES:,}. Prune the corpus, or use text='multinomial'. With all labels known, "
                "the default fit predicts at any size, and only its idata runs the program."
            )
        return np.arange(data.shape[0]), data.sign().astype(np.int8).toarray(), self.prior

    def counts(self, data: sparse.csr_array, label: np.ndarray, n_classes: int) -> np.ndarray:
        present = _by_class(data, np.sign(data.data), label, n_classes).T
        # Cells vary slowest in memory, which makes sums over them quick.
        return np.stack([np.bincount(label, minlength=n_classes) - present, present]).T

    def log_likelihood(self, data: sparse.csr_array, table: np.ndarray) -> np.ndarray:
        absent, present = np.log(table.T, order="C")
        return _times(data, np.sign(data.data), present - absent) + absent.sum(axis=0, dtype=float)

    def table_in(self, sites: Arrays) -> np.ndarray:
        present = super().table_in(sites)
        return np.stack([np.maximum(1 - present, SMALLEST), present], axis=-1)

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        return super().describe(table[..., 1])

    def terms(self, data: sparse.csr_array, table: np.ndarray) -> pd.DataFrame:
        present = np.log(table[:, data.indices, 1]).T
        absent = self.log_likelihood(data, table) - present.sum(axis=0)
        return pd.DataFrame(np.vstack([present, absent]), [*self.values[data.indices], "(absent words)"])


def _by_class(data: sparse.csr_array, amounts: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
    """Classes by words, with each word's classes side by side in memory, as predictions read them."""
    totals = np.zeros((n_classes, data.shape[1]), np.int32)
    _add_rows(data.indptr, data.indices, amounts, label, totals)
    return totals.astype(float, order="F")


def _times(data: sparse.csr_array, amounts: np.ndarray, by_word: np.ndarray) -> np.ndarray:
    width = by_word.shape[1]
    return _sum_rows(data.indptr, data.indices, amounts, pad_rows(by_word, np.float64))[:, :width]


@kernel
def _sum_rows(starts: np.ndarray, word: np.ndarray, count: np.ndarray, by_word: np.ndarray) -> np.ndarray:
    width = by_word.shape[1]
    scores = np.zeros((len(starts) - 1, width))
    for doc, score in enumerate(scores):
        for k in range(0, width, BLOCK):
            sums = load(score, k, BLOCK)
            for entry in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
                sums += np.float64(count[entry]) * load(by_word, word[entry] * np.int64(width) + k, BLOCK)
            store(score, k, sums)
    return scores


@kernel
def _add_rows(
    starts: np.ndarray, word: np.ndarray, count: np.ndarray, label: np.ndarray, totals: np.ndarray
) -> None:
    for doc in range(len(label)):
        total = totals[label[doc]]
        for entry in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            total[np.uint64(word[entry])] += count[entry]


@kernel
def _rising_products(
    starts: np.ndarray,
    word: np.ndarray,
    count: np.ndarray,
    by_word: np.ndarray,
    products: np.ndarray,
    logs: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """By document and class, the product of the words' weights as they are drawn one by one from an urn.

    It comes in two parts: what `products` holds, and what was moved to `logs` before it could overflow.
    """
    n_classes = by_word.shape[1]
    running = np.empty(n_classes + BLOCK)
    for doc in range(len(logs)):
        running[:] = 1.0
        length = pending = 0
        for entry in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            row, repeats = np.uint64(word[entry]), count[entry]
            length += repeats
            if repeats > MOST_FACTORS:
                for k in range(n_classes):
                    logs[doc, k] += math.lgamma(by_word[row, k] + repeats) - math.lgamma(by_word[row, k])
                continue
            if pending + repeats > 2 * MOST_FACTORS:
                for k in range(n_classes):
                    logs[doc, k], running[k] = logs[doc, k] + math.log(running[k]), 1.0
                pending = 0
            for repeat in range(repeats):
                for k in range(0, n_classes, BLOCK):
                    weights = load_some(by_word, word[entry] * n_classes + k, n_classes - k, 1) + repeat
                    store(running, k, load(running, k, BLOCK) * weights)
            pending += repeats
        for k in range(n_classes):
            products[doc, k] = running[k]
        lengths[doc] = length
