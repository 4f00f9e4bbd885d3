"""The unigram model and the mixture of unigrams (Nigam et al. 2000)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from inference.backends import Exact
from inference.base import require_count
from ppl_models.corpus import Corpus
from ppl_models.topics.model import MOST_TOPICS, TopicModel
from ppl_models.topics.priors import settle_concentrations, spread


def unigram(ppl: Any, doc: Any, word: Any, length: Any, eta: Any) -> None:
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    with ppl.plate("topic", 1):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(topic_words[0]), obs=word)


def mixture_of_unigrams(ppl: Any, doc: Any, word: Any, length: Any, alpha: Any, eta: Any) -> None:
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    topic_weights = ppl.sample("topic_weights", dist.Dirichlet(alpha))
    with ppl.plate("topic", len(alpha)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        z = ppl.sample("z", dist.Categorical(topic_weights))
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(topic_words[z[doc]]), obs=word)


@dataclass(frozen=True)
class Unigram(TopicModel):
    """Every word comes from one distribution, whose concentration for each word is `eta`."""

    eta: float | Sequence[float] = 0.05

    program = staticmethod(unigram)
    default_method: ClassVar = Exact(draws=100)

    def __post_init__(self) -> None:
        settle_concentrations(self, "eta")

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        return {"length": corpus.lengths, "eta": spread("eta", self.eta, len(corpus.vocabulary), "words")}


@dataclass(frozen=True)
class MixtureOfUnigrams(TopicModel):
    """Each document takes one topic for all its words: Dirichlet-multinomial clustering.

    A document's shares are the probabilities of its topic. `alpha` is the concentration of the topics'
    weights, and `eta` that of their words.
    """

    n_topics: int
    alpha: float | Sequence[float] = 1.0
    eta: float | Sequence[float] = 0.1

    program = staticmethod(mixture_of_unigrams)

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_TOPICS)
        settle_concentrations(self, "alpha", "eta")

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        return {
            "length": corpus.lengths,
            "alpha": spread("alpha", self.alpha, self.n_topics, "topics"),
            "eta": spread("eta", self.eta, len(corpus.vocabulary), "words"),
        }
