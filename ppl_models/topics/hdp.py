"""The hierarchical Dirichlet process (Teh et al. 2006), truncated by its finite symmetric approximation."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import Gibbs, as_method, least_share
from inference.base import Interrupted, require_between, require_count
from inference.running import Method, as_trial_for, check_options
from ppl_models.corpus import Corpus
from ppl_models.streaming import DiskCorpus
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.model import MOST_TOPICS, TopicModel, require_tokens
from ppl_models.topics.priors import settle_concentrations, spread
from ppl_models.topics.streamed import StreamedFit

if TYPE_CHECKING:
    from inference.results import Diagnosis

FIRST_ROOM = 100
MOST_FULL = 0.9
"""A trial run that uses more of its truncation than this does not show how much is needed."""
TRIAL = Gibbs(draws=1, thin=1)
MOST_TRIAL_ENTRIES = 2**20
IN_USE = "topics_in_use"
"""The group with each draw's number of topics, in a file without the draws."""

_rooms: WeakKeyDictionary[Corpus | DiskCorpus, dict["HDP", int]] = WeakKeyDictionary()
"""What trial runs have found, since one fit or comparison asks several times."""


def hdp(ppl: Any, doc: Any, word: Any, length: Any, gamma: Any, eta: Any, learns_eta: bool = False) -> None:
    """LDA whose documents' shares centre on common weights. `gamma` is a total, split over the topics."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    topic_weights = ppl.sample("topic_weights", dist.Dirichlet(gamma))
    alpha = ppl.sample("alpha", dist.Exponential(0.2))
    if learns_eta:
        eta = ppl.sample("eta", dist.Exponential(20.0)) * eta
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
        """The posterior probability of each number of topics in use.

        An optimiser has no such posterior, so it gives the share of its restarts that found each number.
        """
        name = "share of restarts" if self.draws.is_optimum else "probability"
        counts = pd.Series(self._counts_in_use().ravel(), name="topics")
        return counts.value_counts(normalize=True).sort_index().rename(name)

    def groups_for_draws(self) -> dict[str, xr.Dataset]:
        counts = self._counts_in_use()
        in_use = xr.Dataset({"topics": (("chain", "draw")[: counts.ndim], counts)})
        return super().groups_for_draws() | {IN_USE: in_use}

    def _counts_in_use(self) -> np.ndarray:
        if IN_USE in self.idata:
            return np.asarray(self.idata[IN_USE]["topics"])
        shares = self._token_shares_in("posterior_mean" if self.draws.is_optimum else "posterior")
        return (shares >= self._least_share).sum(axis=-1)

    @property
    def _in_use(self) -> np.ndarray:
        return self._token_shares() >= self._least_share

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
        return least_share(len(self._numbers))

    def _token_shares_in(self, group: str) -> np.ndarray:
        weights = (self.corpus.lengths / self.corpus.n_tokens).astype(np.float32)
        return np.einsum("d,...dk->...k", weights, self.idata[group]["doc_topics"])


class StreamedHDPFit(StreamedFit, HDPFit):
    def _token_shares_in(self, group: str) -> np.ndarray:
        return np.asarray(self.idata[group]["mean_doc_topics"])


@dataclass(frozen=True)
class HDP(TopicModel):
    """LDA in which the data choose how many topics are used. The concentration `alpha` is inferred.

    Attributes:
        max_topics: The truncation. By default short trial runs find one with room to spare, which a fit's
            `model` then has. A fit warns if it is too small.
        gamma: The concentration of the shared weights. A larger one expects more topics.
        eta: The concentration of a topic, for each word: one number, one for each word, or "learn" to infer
            one for all. A smaller one gives more and narrower topics.
    """

    max_topics: int | None = None
    gamma: float = 1.0
    eta: float | Sequence[float] | Literal["learn"] = "learn"

    program = staticmethod(hdp)
    fit_type: ClassVar = HDPFit
    streamed_fit_type: ClassVar = StreamedHDPFit

    def __post_init__(self) -> None:
        if self.max_topics is not None:
            require_count("max_topics", self.max_topics, most=MOST_TOPICS)
        require_between("gamma", self.gamma, 1e-3, 1e6, inclusive=True)
        settle_concentrations(self, "eta", learnable=True)

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        room, learns_eta = self._room(training), self.eta == "learn"
        return {
            "length": corpus.lengths,
            "gamma": np.full(room, self.gamma / room),
            "eta": spread("eta", 1.0 if learns_eta else self.eta, len(corpus.vocabulary), "words"),
            "learns_eta": learns_eta,
        }

    def fit(self, corpus: Corpus | DiskCorpus, method: str | Method | None = None, **options: Any) -> HDPFit:
        # What is wrong with the call is found before the trial runs.
        check_options(**options)
        if not isinstance(corpus, DiskCorpus):
            require_tokens(corpus)
        method = method if method is None else as_method(method)
        with as_trial_for(method or self.default_method, TRIAL, **options):
            sized = replace(self, max_topics=self._room(corpus, options.get("progress", True)))
        fit: Any = TopicModel.fit(sized, corpus, method, **options)
        if note := fit.truncation_note:
            warnings.warn(note, stacklevel=2)
        return fit

    def _room(self, corpus: Corpus | DiskCorpus, progress: bool = False) -> int:
        """The truncation. The trials have one seed, so it depends on the model and the corpus alone."""
        if self.max_topics is not None or not corpus.n_tokens:
            return self.max_topics or FIRST_ROOM
        found = _rooms.setdefault(corpus, {})
        if self not in found:
            documents = corpus.sample(MOST_TRIAL_ENTRIES) if isinstance(corpus, DiskCorpus) else corpus
            found[self] = self._search_for_room(documents, progress)
        return found[self]

    def _search_for_room(self, corpus: Corpus, progress: bool) -> int:
        """Twice what the first trial that is not full uses, since a longer run can use more."""
        room = FIRST_ROOM
        while room < min(MOST_TOPICS, corpus.n_tokens):
            try:
                trial: Any = TopicModel.fit(
                    replace(self, max_topics=room), corpus, TRIAL, chains=1, seed=0, progress=progress
                )
            except Interrupted:
                raise KeyboardInterrupt from None  # A trial's draws are not the fit that was asked for.
            if (used := len(trial.topics_in_use())) <= MOST_FULL * room:
                return min(MOST_TOPICS, FIRST_ROOM * math.ceil(2 * used / FIRST_ROOM))
            room = min(MOST_TOPICS, room * (4 if room == FIRST_ROOM else 2))
        return room
