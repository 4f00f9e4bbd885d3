"""Latent Dirichlet allocation with a Poisson length (Blei, Ng and Jordan 2003)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax.numpy as jnp
import numpy as np
import pandas as pd

from inference.base import require_between, require_choice, require_count, require_room
from inference.structure import ZERO
from ppl_models.corpus import Corpus
from ppl_models.protocol.design import repeated
from ppl_models.streaming import DiskCorpus
from ppl_models.topics.design import N_DOCS, small_corpus
from ppl_models.topics.formulas import Formula, covariates_of
from ppl_models.topics.lda_fit import LDAFit, StreamedLDAFit
from ppl_models.topics.model import MOST_TOPICS, TopicModel
from ppl_models.topics.prevalence import made_up_columns, regression, regression_arguments
from ppl_models.topics.priors import (
    as_seed_words,
    distinct_names,
    named_in,
    seed_matrix,
    settle_concentrations,
    spread,
)

OWN_PRIORS = "each document a prior of its own, and streaming needs one for all"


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


def extended_lda(
    ppl: Any,
    doc: Any,
    word: Any,
    length: Any,
    alpha: Any,
    eta: Any,
    seeds: Any,
    allowed: Any,
    options: tuple,
    x: Any = None,
    level: Any = None,
    group_sizes: tuple[int, ...] = (),
) -> None:
    """LDA with any of its options. A concentration that is to be learned is passed as ones."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    lengths = dist.Poisson(mean_length)
    if "negative_binomial" in options:
        dispersion = ppl.sample("dispersion", dist.Gamma(1.0, 0.1))
        lengths = dist.GammaPoisson(dispersion, dispersion / mean_length)
    if "alpha" in options:
        alpha = ppl.sample("alpha", dist.Exponential(10 * alpha).to_event(1))
    if "eta" in options:
        eta = ppl.sample("eta", dist.Exponential(20.0)) * eta
    with ppl.plate("topic", len(alpha)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta if seeds is None else eta + seeds))
    if x is not None:
        alpha = alpha * jnp.exp(regression(ppl, x, level, group_sizes, len(alpha)))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", lengths, obs=length)
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha if allowed is None else alpha * allowed))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]), infer={"enumerate": "parallel"})
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


@dataclass(frozen=True)
class LDA(TopicModel):
    """Each document has a length and its own shares of the topics. Each token takes a topic, then a word.

    In the paper's symbols `mean_length` is xi, `doc_topics` is theta and `topic_words` is beta.

    Attributes:
        n_topics: The number of topics, K.
        alpha: The concentration of a document's shares, for each topic: one number, K of them, or "learn"
            to infer one for each topic.
        eta: The concentration of a topic, for each word: one number, one for each word of the vocabulary in
            its order, or "learn" to infer one for all.
        seed_words: Words for each of the first topics, or a dict of them by topic number.
        seed_weight: The pseudo-count that a seed word has in its topic. Tables and plots leave it out.
        labels: A metadata column with a label, or a list of them, for each document. The labels, sorted, own
            the first topics, and the rest are open to all. A document with no label may use any topic.
        length: "poisson", or "negative_binomial" with a `dispersion` that is inferred.
        prevalence: A formula over the metadata, such as "party + bs(year, df=5)". A document's
            concentrations are then `alpha` times exp(x B), as in Mimno and McCallum (2008).
    """

    n_topics: int
    alpha: float | Sequence[float] | Literal["learn"] = 0.1
    eta: float | Sequence[float] | Literal["learn"] = 0.05
    seed_words: Any = ()
    seed_weight: float = 50.0
    labels: Any = None
    length: Literal["poisson", "negative_binomial"] = "poisson"
    prevalence: str | None = None

    fit_type: ClassVar = LDAFit
    streamed_fit_type: ClassVar = StreamedLDAFit

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_TOPICS)
        require_between("seed_weight", self.seed_weight, 0, 1e6)
        require_choice("length", self.length, ("poisson", "negative_binomial"))
        settle_concentrations(self, "alpha", "eta", learnable=True)
        object.__setattr__(self, "seed_words", as_seed_words(self.seed_words, self.n_topics))
        spread("alpha", self.alpha, self.n_topics, "topics")
        if self.prevalence is not None and Formula(self.prevalence) and self.alpha == "learn":
            raise ValueError("With prevalence, the intercept already learns alpha. Leave alpha out.")

    @property
    def program(self) -> Callable[..., None]:
        is_plain = self.labels is None and self.prevalence is None and not (self._options or self.seed_words)
        return lda if is_plain else extended_lda

    def coords(self, corpus: Corpus) -> dict[str, Any]:
        terms = {} if self.prevalence is None else covariates_of(self.prevalence, corpus).coords()
        return super().coords(corpus) | terms

    def small_corpus(self, complete: bool) -> Corpus:
        labels = repeated("ab"[: self.n_topics], N_DOCS, with_gaps=not complete)
        seeds = (word for words in self.seed_words for word in words)
        metadata = made_up_columns(self.prevalence) | ({} if self.labels is None else {self.labels: labels})
        return small_corpus(self.eta, seeds, metadata or None)

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        alpha, eta = (1.0 if each == "learn" else each for each in (self.alpha, self.eta))
        arguments: dict[str, Any] = {
            "length": corpus.lengths,
            "alpha": spread("alpha", alpha, self.n_topics, "topics"),
            "eta": spread("eta", eta, len(corpus.vocabulary), "words"),
        }
        if self.program is lda:
            return arguments
        seeds = (
            self.seed_weight * seed_matrix(self.seed_words, self.n_topics, corpus.vocabulary)
            if self.seed_words
            else None
        )
        allowed = None if self.labels is None else self._allowed(corpus, training)
        if self.prevalence is not None:
            if isinstance(corpus, DiskCorpus):
                raise ValueError(f"prevalence gives {OWN_PRIORS}. Fit documents that are loaded.")
            arguments |= regression_arguments(self.prevalence, corpus, training)
        return arguments | {"seeds": seeds, "allowed": allowed, "options": self._options}

    @property
    def _options(self) -> tuple[str, ...]:
        learned = tuple(name for name in ("alpha", "eta") if getattr(self, name) == "learn")
        return learned + (self.length,) * (self.length != "poisson")

    def _allowed(self, corpus: Corpus, training: Corpus) -> np.ndarray | None:
        """Documents by topics: one, or a concentration so small that it rules the topic out."""
        if isinstance(corpus, DiskCorpus):
            raise ValueError(
                f"labels give {OWN_PRIORS}. Steer the topics with seed_words, or fit loaded documents."
            )
        labels = distinct_names(training, self.labels, "label")
        if len(labels) > self.n_topics:
            raise ValueError(
                f"{self.labels!r} has {len(labels):,} labels, so n_topics must be at least that."
            )
        if self.labels not in corpus.metadata:
            return None
        named = named_in(corpus, self.labels)
        topic = labels.get_indexer(pd.Index(named.tolist()))
        if np.any(topic < 0):
            raise ValueError(
                f"The label {named[topic < 0].iloc[0]!r} was not in training, which had {labels.tolist()}."
            )
        require_room("With labels, documents times topics", len(corpus), self.n_topics, advice="Use fewer.")
        allowed = np.ones((len(corpus), self.n_topics))
        allowed[named.index, : len(labels)] = ZERO
        allowed[named.index, topic] = 1
        return allowed
