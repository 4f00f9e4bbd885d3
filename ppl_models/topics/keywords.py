"""Keyword-assisted topics (Eshima, Imai and Sasaki 2024)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from inference.base import require_count
from inference.structure import ZERO
from ppl_models.corpus import Corpus
from ppl_models.topics.design import small_corpus
from ppl_models.topics.model import TopicModel
from ppl_models.topics.priors import as_seed_words, seed_matrix, settle_concentrations, spread

MOST_KEYWORD_TOPICS = 512


def keyword_topics(
    ppl: Any, doc: Any, word: Any, length: Any, alpha: Any, eta: Any, keywords: Any, coin: Any
) -> None:
    """`keywords` and `coin` are concentrations, which rule out other words, and keywords in other topics."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    with ppl.plate("topic", len(alpha)):
        ordinary_words = ppl.sample("ordinary_words", dist.Dirichlet(eta))
        key_words = ppl.sample("key_words", dist.Dirichlet(keywords))
        keyword_rate = ppl.sample("keyword_rate", dist.Dirichlet(coin))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        is_key = ppl.sample("is_key", dist.Categorical(keyword_rate[z]))
        ppl.sample("w", dist.Categorical(jnp.stack([ordinary_words, key_words])[is_key, z]), obs=word)


@dataclass(frozen=True)
class KeywordTopics(TopicModel):
    """A keyword topic mixes a distribution over its keywords with one over all words.

    Attributes:
        keywords: The words of each of the first topics, by its name, as in {"economy": ["tax", "debt"]}.
            A list of lists leaves them unnamed.
        alpha, eta: As for `LDA`.
    """

    n_topics: int
    keywords: Any = ()
    alpha: float | Sequence[float] = 0.1
    eta: float | Sequence[float] = 0.05
    topic_names: Sequence[str] = ()

    program = staticmethod(keyword_topics)
    axes: ClassVar = {
        "ordinary_words_dim_1": "word",
        "key_words_dim_1": "word",
        "keyword_rate_dim_1": "is_key",
        "doc_topics_dim_1": "topic",
    }

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_KEYWORD_TOPICS)
        settle_concentrations(self, "alpha", "eta")
        is_named = isinstance(self.keywords, Mapping)
        names = tuple(self.keywords if is_named else self.topic_names)
        lists = as_seed_words(
            [*self.keywords.values()] if is_named else self.keywords, self.n_topics, "keywords"
        )
        if not (lists and all(lists) and all(isinstance(name, str) for name in names)):
            raise ValueError('keywords needs some words for each name, such as {"economy": ["tax", "debt"]}.')
        vars(self).update(keywords=lists, topic_names=names)

    def small_corpus(self, complete: bool) -> Corpus:
        return small_corpus(self.eta, (word for words in self.keywords for word in words))

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        is_key = seed_matrix(self.keywords, self.n_topics, corpus.vocabulary)
        has_keys = is_key.any(axis=1)
        is_key[~has_keys, 0] = 1  # Such a row is never used.
        return {
            "length": corpus.lengths,
            "alpha": spread("alpha", self.alpha, self.n_topics, "topics"),
            "eta": spread("eta", self.eta, len(corpus.vocabulary), "words"),
            "keywords": np.where(is_key, 1.0, ZERO),
            "coin": np.column_stack([np.ones(self.n_topics), np.where(has_keys, 1.0, ZERO)]),
        }
