"""Probabilistic latent semantic analysis, the aspect model (Hofmann 2001)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inference.backends import EM
from inference.base import require_choice, require_count
from inference.structure import Arrays
from ppl_models.corpus import Corpus
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.model import MOST_TOPICS, TopicModel


def plsa(ppl: Any, doc: Any, word: Any, per_doc: Any, per_topic: Any, per_word: Any) -> None:
    """The last three arguments are vectors of ones. The prior is flat over pairs of document and topic."""
    dist = ppl.distributions
    doc_weights = ppl.sample("doc_weights", dist.Dirichlet(len(per_topic) * per_doc))
    with ppl.plate("topic", len(per_topic)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(per_word))
    with ppl.plate("doc", len(per_doc)):
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(per_topic))
    with ppl.plate("token", len(doc)):
        d = ppl.sample("d", dist.Categorical(doc_weights), obs=doc)
        z = ppl.sample("z", dist.Categorical(doc_topics[d]), infer={"enumerate": "parallel"})
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


def symmetric_plsa(ppl: Any, doc: Any, word: Any, per_doc: Any, per_topic: Any, per_word: Any) -> None:
    """The same joint distribution, priors included, told from the topic outwards."""
    dist = ppl.distributions
    topic_weights = ppl.sample("topic_weights", dist.Dirichlet(len(per_doc) * per_topic))
    with ppl.plate("topic", len(per_topic)):
        topic_docs = ppl.sample("topic_docs", dist.Dirichlet(per_doc))
        topic_words = ppl.sample("topic_words", dist.Dirichlet(per_word))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(topic_weights), infer={"enumerate": "parallel"})
        ppl.sample("d", dist.Categorical(topic_docs[z]), obs=doc)
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


def _joint(values: Arrays) -> np.ndarray:
    """P(document, topic), from either form's tables."""
    if "topic_docs" in values:
        return values["topic_docs"].T * values["topic_weights"]
    return values["doc_weights"][:, None] * values["doc_topics"]


class PLSAFit(TopicFit):
    """The fit of `PLSA`."""

    def usv(self) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
        """P(document given topic), P(topic) and P(word given topic): `U * S @ V.T` is P(document, word)."""
        joint = _joint(self._means())
        weights = joint.sum(axis=0)
        documents = pd.DataFrame(joint / weights, self.corpus.ids, self._labels)
        return documents, pd.Series(weights / weights.sum(), self._labels, name="weight"), self.topics.T


@dataclass(frozen=True)
class PLSA(TopicModel):
    """Each token takes a document, a topic and a word. The default method is tempered maximum likelihood.

    Under the Bayesian methods it is LDA with alpha = eta = 1. New documents are folded in as the training
    documents were fitted: under that prior or without it, and at the same temperature.
    """

    n_topics: int
    symmetric: bool = False

    default_method: ClassVar = EM(estimate="ml", tempered=True)
    fit_type: ClassVar = PLSAFit

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_TOPICS)
        require_choice("symmetric", self.symmetric, (False, True))

    @property
    def program(self) -> Callable[..., None]:
        return symmetric_plsa if self.symmetric else plsa

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        sizes = {"per_doc": len(corpus), "per_topic": self.n_topics, "per_word": len(corpus.vocabulary)}
        return {name: np.ones(size) for name, size in sizes.items()}
