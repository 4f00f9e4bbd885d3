"""Documents that a fit has not seen, and how well it predicts them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from inference.base import require_count
from inference.prediction import fold_in
from inference.structure import Arrays
from inference.summing import bag_probabilities
from ppl_models.corpus import Corpus

if TYPE_CHECKING:
    from ppl_models.topics.model import TopicModel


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


def fold_in_as_trained(corpus: Corpus, values: Arrays, prior: np.ndarray) -> np.ndarray:
    """New documents' shares, with the weight that training gave to the prior, and at its temperature."""
    weight, power = values.get("prior weight", 1.0), float(values.get("tempering power", 1.0))
    return fold_in(corpus.counts, values["topic_words"], weight * prior, power)


class Completion:
    """A coin toss sends each token of new documents to estimate their shares, `seen`, or to be scored."""

    def __init__(self, training: Corpus, documents: Any, rng: np.random.Generator) -> None:
        corpus, self.n_unknown = known_words(training, documents)
        halves = corpus.counts.copy()
        halves.data = rng.binomial(halves.data, 0.5)
        self.training = training
        self.seen, self.unseen = _with_counts(corpus, halves), _with_counts(corpus, corpus.counts - halves)
        if not self.unseen.n_tokens:
            raise ValueError(
                f"No token is left to score: the documents have {corpus.n_tokens:,} tokens of known words, "
                f"about half of which estimate their shares, and {self.n_unknown:,} of unknown words."
            )

    def probabilities(self, model: TopicModel, values: Arrays) -> np.ndarray:
        """The probability of the word at each non-zero count of `unseen`."""
        shares = model.new_shares(self.seen, self.training, values)
        return bag_probabilities(self.unseen.counts, shares, values["topic_words"])


def perplexity(
    model: TopicModel, training: Corpus, documents: Any, chains: Iterable[Arrays], rng: np.random.Generator
) -> Perplexity:
    halves = Completion(training, documents, rng)
    mean = np.mean([halves.probabilities(model, values) for values in chains], axis=0)
    return Perplexity.of(
        np.sum(halves.unseen.counts.data * np.log(mean)), halves.unseen.n_tokens, halves.n_unknown
    )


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
