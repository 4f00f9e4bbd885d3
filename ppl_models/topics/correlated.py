"""Correlated topics (Blei and Lafferty 2007), and with covariates the structural topic model.

That is by Roberts, Stewart and Airoldi (2016).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np

from inference.base import require_between, require_count, require_room
from ppl_models.corpus import Corpus
from ppl_models.protocol.design import repeated
from ppl_models.topics.design import N_DOCS, small_corpus
from ppl_models.topics.formulas import Formula, codes_in, complete_column, covariates_of, levels_of
from ppl_models.topics.model import TopicModel
from ppl_models.topics.prevalence import PrevalenceFit, made_up_columns, regression, regression_arguments
from ppl_models.topics.priors import BACKGROUND_SPREAD, TOPIC_SPREAD, settle_concentrations, spread

MOST_CORRELATED, MOST_GROUPS = 256, 100


def correlated_topics(
    ppl: Any,
    doc: Any,
    word: Any,
    length: Any,
    x: Any,
    level: Any,
    group_sizes: tuple[int, ...],
    n_topics: int,
    eta: Any,
    group: Any,
    content: tuple[int, float] | None,
) -> None:
    """`content` is the number of groups and the spread of their deviations, if they have their own words."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    centre = regression(ppl, x, level, group_sizes, n_topics)
    prior = dist.InverseWishart(2.0 * n_topics + 2, scale_matrix=2.0 * (n_topics + 1) * np.eye(n_topics))
    covariance = ppl.sample("covariance", prior)
    if content:
        topic_words = words_by_group(ppl, n_topics, len(eta), *content)
    else:
        with ppl.plate("topic", n_topics):
            topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        logits = ppl.sample("logits", dist.MultivariateNormal(centre, covariance))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(jax.nn.softmax(logits)[doc]))
        ppl.sample("w", dist.Categorical(topic_words[group[doc], z] if content else topic_words[z]), obs=word)


def words_by_group(ppl: Any, n_topics: int, n_words: int, n_groups: int, scale: float) -> Any:
    """Groups by topics by words: a background, plus the topic's, the group's and their joint deviations."""
    dist = ppl.distributions
    with ppl.plate("word", n_words):
        background = ppl.sample("background", dist.Normal(0.0, BACKGROUND_SPREAD))
        with ppl.plate("group", n_groups):
            of_group = ppl.sample("group_deviation", dist.Normal(0.0, scale))
        with ppl.plate("topic", n_topics):
            of_topic = ppl.sample("topic_deviation", dist.Normal(0.0, TOPIC_SPREAD))
            with ppl.plate("group", n_groups):
                of_both = ppl.sample("joint_deviation", dist.Normal(0.0, scale))
    return jax.nn.softmax(background + of_topic + of_group[:, None] + of_both)


@dataclass(frozen=True)
class CorrelatedTopics(TopicModel):
    """A document's shares are the softmax of a Gaussian vector, whose covariance ties topics together.

    Attributes:
        prevalence: A formula over the metadata for that vector's mean, such as "party + bs(year, df=5)".
        content: A metadata column whose groups each word the topics in their own way.
        eta: As for `LDA`. It plays no part with `content`.
        content_spread: The prior standard deviation of a group's changes to a word's log probability.
    """

    n_topics: int
    prevalence: str | None = None
    content: Any = None
    eta: float | Sequence[float] = 0.05
    content_spread: float = 0.5

    program = staticmethod(correlated_topics)
    fit_type: ClassVar = PrevalenceFit
    axes: ClassVar = {
        "topic_words_dim_1": "word",
        "logits_dim_1": "topic",
        "covariance_dim_0": "topic",
        "covariance_dim_1": "other_topic",
    }

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, least=2, most=MOST_CORRELATED)
        require_between("content_spread", self.content_spread, 0, 10)
        settle_concentrations(self, "eta")
        Formula(self.prevalence or "1")
        if self.content is not None and self.eta != CorrelatedTopics.eta:
            raise ValueError("With content, the topics have Gaussian priors. Leave eta out.")

    def coords(self, corpus: Corpus) -> dict[str, Any]:
        groups = {} if self.content is None else {"group": self._groups(corpus)}
        return super().coords(corpus) | covariates_of(self.prevalence or "1", corpus).coords() | groups

    def small_corpus(self, complete: bool) -> Corpus:
        groups = {} if self.content is None else {self.content: repeated([1, 2], N_DOCS)}
        return small_corpus(self.eta, (), made_up_columns(self.prevalence) | groups or None)

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        group, content, n_words = None, None, len(corpus.vocabulary)
        if self.content is not None:
            groups = self._groups(training)
            advice = "Use fewer, or prune the corpus."
            require_room(
                "Groups times topics times words", len(groups), self.n_topics, n_words, advice=advice
            )
            group = codes_in(groups, complete_column(corpus.metadata, self.content))
            content = len(groups), self.content_spread
        return regression_arguments(self.prevalence, corpus, training) | {
            "length": corpus.lengths,
            "n_topics": self.n_topics,
            "eta": spread("eta", self.eta, n_words, "words"),
            "group": group,
            "content": content,
        }

    def _groups(self, training: Corpus) -> Any:
        groups = levels_of(complete_column(training.metadata, self.content))
        if not 2 <= len(groups) <= MOST_GROUPS:
            raise ValueError(
                f"content needs from 2 to {MOST_GROUPS} groups, and {self.content!r} has {len(groups):,}. "
                "For change over time, use DynamicTopics."
            )
        return groups
