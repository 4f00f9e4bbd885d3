"""The hierarchical Dirichlet process (Teh et al. 2006), truncated by its finite symmetric approximation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from inference.checks import require_between, require_count
from inference.methods import Method
from ppl_models.corpus import Corpus
from ppl_models.streaming import DiskCorpus
from ppl_models.streaming.fit import StreamedFit
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.model import MOST_TOPICS, TopicModel
from ppl_models.topics.priors import settle_concentrations, spread

if TYPE_CHECKING:
    from inference.results.diagnosis import Diagnosis

LEAST_SHARE = 0.005
"""A topic is in use if it has this share of the tokens, or a tenth of an even share where that is less."""


def hdp(ppl: Any, doc: Any, word: Any, length: Any, gamma: Any, eta: Any) -> None:
    """LDA whose documents' shares centre on common weights. `gamma` is a total, split over the topics."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    topic_weights = ppl.sample("topic_weights", dist.Dirichlet(gamma))
    alpha = ppl.sample("alpha", dist.Exponential(0.2))
    with ppl.plate("topic", len(gamma)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha * topic_weights))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]), infer={"enumerate": "parallel"})
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


class HDPFit(TopicFit):
    """The fit of `HDP`."""

    def topics_in_use(self, n_words: int = 8) -> pd.DataFrame:
        """The rows of `summary` for the topics that hold tokens."""
        summary = self.summary(n_words)
        return summary[summary["share"] >= self._least_share]

    def topic_count(self) -> pd.Series:
        """The posterior probability of each number of topics in use."""
        counts = pd.Series(
            (self._drawn_token_shares() >= self._least_share).sum(axis=-1).ravel(), name="topics"
        )
        return counts.value_counts(normalize=True).sort_index().rename("probability")

    @property
    def truncation_note(self) -> str:
        """What to say if, in a tenth of the draws, less than a twentieth of the topics are spare."""
        counts, limit = self.topic_count(), len(self._numbers)
        if counts[counts.index > 0.95 * limit].sum() < 0.1:
            return ""
        return f"The fit uses nearly all {limit} topics, so the truncation is too small. Raise max_topics."

    def diagnose(self) -> "Diagnosis":
        return super().diagnose().with_problem("truncated", self.truncation_note)

    @property
    def _least_share(self) -> float:
        return min(LEAST_SHARE, 0.1 / len(self._numbers))

    def _drawn_token_shares(self) -> np.ndarray:
        weights = (self.corpus.lengths / self.corpus.n_tokens).astype(np.float32)
        return np.einsum("d,csdk->csk", weights, self.idata["posterior"]["doc_topics"])


class StreamedHDPFit(StreamedFit, HDPFit):
    def _drawn_token_shares(self) -> np.ndarray:
        return np.asarray(self.idata["posterior"]["mean_doc_topics"])


@dataclass(frozen=True)
class HDP(TopicModel):
    """LDA in which the data choose how many topics are used. The concentration `alpha` is inferred.

    Attributes:
        max_topics: The truncation. A fit warns if it is too small.
        gamma: The concentration of the shared weights. A larger one expects more topics.
        eta: The concentration of a topic, for each word.
    """

    max_topics: int = 100
    gamma: float = 1.0
    eta: float | Sequence[float] = 0.05

    program = staticmethod(hdp)
    fit_type: ClassVar = HDPFit
    streamed_fit_type: ClassVar = StreamedHDPFit

    def __post_init__(self) -> None:
        require_count("max_topics", self.max_topics, most=MOST_TOPICS)
        require_between("gamma", self.gamma, 1e-3, 1e6, inclusive=True)
        settle_concentrations(self, "eta")

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        return {
            "length": corpus.lengths,
            "gamma": np.full(self.max_topics, self.gamma / self.max_topics),
            "eta": spread("eta", self.eta, len(corpus.vocabulary), "words"),
        }

    def fit(self, corpus: Corpus | DiskCorpus, method: str | Method | None = None, **options: Any) -> HDPFit:
        fit = super().fit(corpus, method, **options)
        if note := fit.truncation_note:
            warnings.warn(note, stacklevel=2)
        return fit
