"""Latent Dirichlet allocation with a Poisson length (Blei, Ng and Jordan 2003)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from inference.checks import require_count
from ppl_models.priors import as_concentration, spread
from ppl_models.topic_model import MOST_TOPICS, TopicModel


def lda(ppl: Any, doc: Any, word: Any, length: Any, alpha: Any, eta: Any) -> None:
    """`ppl` is NumPyro or Pyro. `doc` and `word` have an entry for each token."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    with ppl.plate("topic", len(alpha)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]), infer={"enumerate": "parallel"})
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


@dataclass(frozen=True)
class LDA(TopicModel):
    """Each document has a length and its own shares of the topics. Each token takes a topic, then a word.

    In the paper's symbols `mean_length` is xi, `doc_topics` is theta and `topic_words` is beta.

    Attributes:
        n_topics: The number of topics, K.
        alpha: The Dirichlet concentration of a document's shares, for each topic: one number, or K.
        eta: The Dirichlet concentration of a topic, for each word: one number, or one for each word of
            the vocabulary in its order.
    """

    n_topics: int
    alpha: float | Sequence[float] = 0.1
    eta: float | Sequence[float] = 0.05

    program = staticmethod(lda)

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_TOPICS)
        object.__setattr__(self, "alpha", as_concentration("alpha", self.alpha))
        object.__setattr__(self, "eta", as_concentration("eta", self.eta))
        spread("alpha", self.alpha, self.n_topics, "topics")

    def priors(self, vocabulary: pd.Index) -> dict[str, Any]:
        return {
            "alpha": spread("alpha", self.alpha, self.n_topics, "topics"),
            "eta": spread("eta", self.eta, len(vocabulary), "words"),
        }
