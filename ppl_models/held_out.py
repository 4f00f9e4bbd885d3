"""Documents that a fit has not seen: their topic shares, and how well it predicts them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from inference.predictive import fold_in
from inference.summing.bags import bag_probabilities
from inference.tokens import TokenPattern
from ppl_models.corpus import Corpus

if TYPE_CHECKING:
    from ppl_models.topic_model import TopicModel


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
    known = corpus.with_vocabulary(training.vocabulary)
    counts = known.counts.copy()
    counts.data[training.counts.sum(axis=0)[counts.indices] == 0] = 0
    known = _with_counts(known, counts)
    return known, corpus.n_tokens - known.n_tokens


def shares(model: TopicModel, corpus: Corpus, topics: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The documents' topic shares under each of several tables of topics."""
    if not corpus.n_tokens:
        # A program's plate cannot be empty, so the prior is read from a stand-in document.
        prior = _pattern(model, Corpus.from_tokens([[0]], vocabulary=corpus.vocabulary)).shares
        return [np.repeat(prior.family.mean(prior.prior), len(corpus), axis=0)] * len(topics)
    pattern = _pattern(model, corpus)
    return [fold_in(pattern, each) for each in topics]


def perplexity(
    model: TopicModel, corpus: Corpus, n_unknown: int, topics: Sequence[np.ndarray], rng: np.random.Generator
) -> Perplexity:
    seen = corpus.counts.copy()
    seen.data = rng.binomial(seen.data, 0.5)
    unseen = _with_counts(corpus, corpus.counts - seen)
    if not unseen.n_tokens:
        raise ValueError(
            f"No token is left to score: the documents have {corpus.n_tokens:,} tokens of known words, about "
            f"half of which estimate their shares, and {n_unknown:,} of unknown words."
        )
    pattern = _pattern(model, unseen)
    probabilities = [
        bag_probabilities(pattern, {pattern.shares.name: own, pattern.topics.name: each})
        for own, each in zip(shares(model, _with_counts(corpus, seen), topics), topics, strict=True)
    ]
    return Perplexity.of(
        np.sum(pattern.bags.data * np.log(np.mean(probabilities, axis=0))), unseen.n_tokens, n_unknown
    )


def _with_counts(corpus: Corpus, counts: Any) -> Corpus:
    return Corpus.from_counts(counts, corpus.vocabulary, metadata=corpus.metadata)


def _pattern(model: TopicModel, corpus: Corpus) -> TokenPattern:
    pattern = TokenPattern.find(model.structure(corpus))
    assert pattern is not None
    return pattern
