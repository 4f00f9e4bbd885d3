"""Supervised LDA (Blei and McAuliffe 2007)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special

from inference.base import require_count
from ppl_models.corpus import Corpus
from ppl_models.topics.design import N_DOCS, small_corpus
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.formulas import codes_in, complete_column, levels_of, numbers
from ppl_models.topics.held_out import NewDocuments
from ppl_models.topics.model import TopicModel
from ppl_models.topics.prevalence import interval_table
from ppl_models.topics.priors import settle_concentrations, spread
from ppl_models.topics.simulation import Simulation

MOST_SUPERVISED = 512


def supervised_lda(
    ppl: Any, doc: Any, word: Any, length: Any, response: Any, is_binary: bool, alpha: Any, eta: Any
) -> None:
    """The topics' shares of a document's tokens sum to one, so the regression needs no intercept."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    with ppl.plate("topic", len(alpha)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
        coefficients = ppl.sample("coefficients", dist.Normal(0.0, 5.0 if is_binary else 2.0))
    noise = None if is_binary else ppl.sample("noise", dist.Gamma(2.0, 2.0))
    documents = ppl.plate("doc", len(length))
    with documents:
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)
    score = jnp.zeros(doc_topics.shape).at[doc, z].add(1) @ coefficients / jnp.maximum(length, 1)
    with documents:
        ppl.sample(
            "y", dist.Bernoulli(logits=score) if is_binary else dist.Normal(score, noise), obs=response
        )


class Outcome(NamedTuple):
    """How a response is coded: by its two `classes`, or standardised."""

    classes: pd.Index | None
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, column: pd.Series) -> "Outcome":
        if column.nunique() == 2:
            return cls(levels_of(column))
        if (values := numbers(column)) is None or column.nunique() < 2:
            raise ValueError(
                f"The response {column.name!r} must be numbers that vary, or two classes. "
                f"It has {column.nunique():,} different values, such as {column.tolist()[0]!r}."
            )
        return cls(None, values.mean(), values.std())

    def coded(self, column: pd.Series) -> np.ndarray:
        if self.classes is not None:
            return codes_in(self.classes, column)
        return (np.asarray(numbers(column)) - self.centre) / self.scale


class SupervisedFit(TopicFit):
    """The fit of `SupervisedLDA`."""

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """The response, or the log odds of the second class, of a document that is all of one topic."""
        outcome, draws = self.model.outcome(self.corpus), np.asarray(self.idata["posterior"]["coefficients"])
        return interval_table(outcome.centre + outcome.scale * draws[self._best], level, self._labels)

    def predict(self, documents: NewDocuments) -> pd.Series:
        """From their words alone: new documents' expected response, or probability of the second class."""
        outcome, chains = self.model.outcome(self.corpus), range(self.draws.shape[0])
        alpha, parts = spread("alpha", self.model.alpha, self.model.n_topics, "topics"), []
        for known, _ in self._known_parts(documents):
            new, lengths, predictions = self._new(known), known.lengths[:, None], []
            for chain in chains:
                shares, slopes = self._inferred(new, chain).shares, self._means(chain)["coefficients"]
                counts = (shares * (lengths + alpha.sum()) - alpha).clip(1e-12)
                # A document with no known word is taken as a typical one.
                counts = np.where(lengths > 0, counts, self._means(chain)["doc_topics"].mean(axis=0))
                score = counts @ slopes / counts.sum(axis=1)
                is_binary = outcome.classes is not None
                predictions.append(
                    special.expit(score) if is_binary else outcome.centre + outcome.scale * score
                )
            parts.append(pd.Series(np.mean(predictions, axis=0), known.ids))
        name = self.model.response
        return pd.concat(parts).rename(name if outcome.classes is None else f"P({name}={outcome.classes[1]})")


@dataclass(frozen=True)
class SupervisedLDA(TopicModel):
    """LDA, in which each document also has a response that is regressed on its tokens' topics.

    Attributes:
        response: Its metadata column. One with two different values is binary, and any other is Gaussian.
        alpha, eta: As for `LDA`.
    """

    n_topics: int
    response: Any = "response"
    alpha: float | Sequence[float] = 0.1
    eta: float | Sequence[float] = 0.05

    program = staticmethod(supervised_lda)
    fit_type: ClassVar = SupervisedFit
    axes: ClassVar = {"topic_words_dim_1": "word", "doc_topics_dim_1": "topic"}

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_SUPERVISED)
        settle_concentrations(self, "alpha", "eta")

    def outcome(self, training: Corpus) -> Outcome:
        """A corpus with no text yet is being simulated, and needs no response."""
        if not training.n_tokens and self.response not in training.metadata:
            return Outcome(None)
        return Outcome.of(complete_column(training.metadata, self.response))

    def simulate(self, *args: Any, **options: Any) -> Simulation:
        """The corpus gets the drawn response. A column of its name in `metadata` sets classes or scale."""
        drawn = super().simulate(*args, **options)
        corpus, y = drawn.corpus, drawn.values["y"]
        outcome = (
            Outcome.of(corpus.metadata[self.response]) if self.response in corpus.metadata else Outcome(None)
        )
        column = (
            outcome.centre + outcome.scale * y if outcome.classes is None else outcome.classes[y.astype(int)]
        )
        return replace(drawn, corpus=corpus.with_metadata({self.response: np.asarray(column)}))

    def small_corpus(self, complete: bool) -> Corpus:
        return small_corpus(self.eta, (), {self.response: np.arange(N_DOCS)})

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        """A new document's response is never read."""
        outcome = self.outcome(training)
        response = np.zeros(len(corpus), float if outcome.classes is None else int)
        if corpus is training and self.response in corpus.metadata:
            response = outcome.coded(corpus.metadata[self.response])
        return {
            "length": corpus.lengths,
            "response": response,
            "is_binary": outcome.classes is not None,
            "alpha": spread("alpha", self.alpha, self.n_topics, "topics"),
            "eta": spread("eta", self.eta, len(corpus.vocabulary), "words"),
        }
