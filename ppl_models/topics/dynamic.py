"""Dynamic topics (Blei and Lafferty 2006), with uneven times (Wang, Blei and Heckerman 2008)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from inference.base import require_between, require_count, require_room
from ppl_models.corpus import Corpus
from ppl_models.protocol.design import repeated
from ppl_models.topics.design import N_DOCS, small_corpus
from ppl_models.topics.model import TopicModel
from ppl_models.topics.periods import MOST_PERIODS, Periods
from ppl_models.topics.priors import BACKGROUND_SPREAD, TOPIC_SPREAD, settle_concentrations, spread

MOST_DYNAMIC = 512


def dynamic_topics(
    ppl: Any, doc: Any, word: Any, length: Any, period: Any, step_size: Any, alpha: Any, n_words: int
) -> None:
    """`step_size` is the standard deviation of each step from one period to the next."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    with ppl.plate("word", n_words):
        background = ppl.sample("background", dist.Normal(0.0, BACKGROUND_SPREAD))
        with ppl.plate("topic", len(alpha)):
            first = background + ppl.sample("topic_deviation", dist.Normal(0.0, TOPIC_SPREAD))
            with ppl.plate("step", len(step_size)):
                steps = ppl.sample("steps", dist.Normal(0.0, step_size[:, None, None]))
    topic_words = jax.nn.softmax(jnp.concatenate([first[None], steps]).cumsum(axis=0))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        ppl.sample("w", dist.Categorical(topic_words[period[doc], z]), obs=word)


@dataclass(frozen=True)
class DynamicTopics(TopicModel):
    """Each topic's log probabilities follow a Gaussian random walk from period to period.

    `fit.topics` averages the periods, and `fit.wording(time)` has each one's. A new document is read with
    the topics of the nearest period.

    Attributes:
        time: The metadata column with each document's number or date.
        periods: If there are more different times than this, they are cut into so many equal intervals.
        drift: The standard deviation of the change in a word's log probability, over the whole span.
        alpha: As for `LDA`.
    """

    n_topics: int
    time: Any = "time"
    periods: int = 10
    drift: float = 2.0
    alpha: float | Sequence[float] = 0.1

    program = staticmethod(dynamic_topics)
    axes: ClassVar = {"doc_topics_dim_1": "topic"}

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_DYNAMIC)
        require_count("periods", self.periods, least=2, most=MOST_PERIODS)
        require_between("drift", self.drift, 0, 10)
        settle_concentrations(self, "alpha")
        spread("alpha", self.alpha, self.n_topics, "topics")

    def periods_of(self, training: Corpus) -> Periods:
        return Periods.of(training.metadata, self.time, self.periods)

    def coords(self, corpus: Corpus) -> dict[str, Any]:
        return super().coords(corpus) | {"step": self.periods_of(corpus).labels[1:]}

    def small_corpus(self, complete: bool) -> Corpus:
        return small_corpus(1.0, (), {self.time: repeated([0, 1, 3][: self.periods], N_DOCS)})

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        periods, n_words = self.periods_of(training), len(corpus.vocabulary)
        if len(gaps := np.diff(periods.times)) == 0:
            raise ValueError(
                f"All the documents have the same {self.time!r}, so nothing can change. Use LDA."
            )
        advice = "Use fewer, or prune the corpus."
        require_room("Periods times topics times words", len(gaps) + 1, self.n_topics, n_words, advice=advice)
        return {
            "length": corpus.lengths,
            "period": periods.codes(corpus.metadata),
            "step_size": self.drift * np.sqrt(gaps / gaps.sum()),
            "alpha": spread("alpha", self.alpha, self.n_topics, "topics"),
            "n_words": n_words,
        }
