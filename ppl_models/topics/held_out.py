"""Documents that a fit has not seen, and how well it predicts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from inference.base import require_count
from inference.structure import Arrays
from ppl_models.corpus import Corpus
from ppl_models.streaming import DiskCorpus
from ppl_models.topics.reading import Reader

type NewDocuments = (
    Corpus | DiskCorpus | str | PathLike[str] | Iterable[Any] | sparse.sparray | sparse.spmatrix
)
"""Also texts, lists of words, a DataFrame of texts, or a matrix of counts."""


class Perplexity(float):
    """A number that also says how many tokens were `scored`, and how many were `unknown` and left out."""

    scored: int
    unknown: int

    @classmethod
    def of(cls, log_likelihood: float, scored: int, unknown: int) -> Self:
        value = cls(np.exp(-log_likelihood / scored))
        value.scored, value.unknown = scored, unknown
        return value


def known_words(training: Corpus, documents: Any) -> tuple[Corpus, int]:
    """The documents in the words that training used, and how many tokens that drops."""
    corpus = training.like(documents)
    if not len(corpus):
        raise ValueError("There are no documents.")
    known = corpus.with_vocabulary(training.vocabulary)
    counts = known.counts.copy()
    counts.data[training.counts.sum(axis=0)[counts.indices] == 0] = 0
    known = _with_counts(known, counts)
    return known, corpus.n_tokens - known.n_tokens


class Completion:
    """A coin toss sends each token of new documents to estimate their shares, `seen`, or to be scored."""

    def __init__(self, training: Corpus, documents: NewDocuments, rng: np.random.Generator) -> None:
        corpus, self.n_unknown = known_words(training, documents)
        halves = corpus.counts.copy()
        halves.data = rng.binomial(halves.data, 0.5)
        self.seen, self.unseen = _with_counts(corpus, halves), _with_counts(corpus, corpus.counts - halves)
        if not self.unseen.n_tokens:
            raise ValueError(
                f"No token is left to score: the documents have {corpus.n_tokens:,} tokens of known words, "
                f"about half of which estimate their shares, and {self.n_unknown:,} of unknown words."
            )


def pointwise(reader: Reader) -> tuple[pd.Index, Callable[[Arrays], np.ndarray]]:
    """The units that are independent given the tables, and a function for their log likelihoods."""
    corpus, documents = reader.training, reader.fitted
    if reader.program.is_mixture or reader.program.cluster:
        return corpus.ids, lambda values: np.asarray(documents.given(values, scored=True).log_likelihood)
    counts, (doc, word) = corpus.counts, corpus.tokens()
    row, column = counts.tocoo().coords
    entry = np.searchsorted(
        row.astype(int) * counts.shape[1] + column, doc.astype(int) * counts.shape[1] + word
    )
    return pd.RangeIndex(len(doc), name="token"), lambda values: np.log(
        documents.given(values).probabilities(counts)
    )[entry]


def one_query(training: Corpus, query: Any) -> Corpus:
    """A text, a list of words or a corpus of one document, in the words that training used."""
    corpus = known_words(training, query if isinstance(query, str | Corpus) else [list(query)])[0]
    if len(corpus) != 1 or not corpus.n_tokens:
        raise ValueError(
            "A query is one text or list of words, with at least one word that the fit has seen."
        )
    return corpus


def best_documents(corpus: Corpus, scores: np.ndarray, name: str, n: int) -> pd.DataFrame:
    """The `n` documents with the highest scores, and their metadata. Empty documents are passed over."""
    require_count("n", n)
    best = pd.Series(scores, corpus.ids, name=name)[corpus.lengths > 0].nlargest(n)
    return pd.concat([best, corpus.metadata.loc[best.index]], axis=1)


def _with_counts(corpus: Corpus, counts: Any) -> Corpus:
    counts = counts.astype(np.int32)
    counts.eliminate_zeros()
    return replace(corpus, counts=counts, reading_order=None)
