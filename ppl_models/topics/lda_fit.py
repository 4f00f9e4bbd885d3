"""LDA's fit, with what its labels and seed words add."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from inference.prediction import fold_in
from inference.structure import Arrays
from ppl_models.topics.prevalence import PrevalenceFit
from ppl_models.topics.priors import distinct_names, seed_matrix
from ppl_models.topics.seeds import are_anchored, seed_tokens
from ppl_models.topics.streamed import StreamedFit

if TYPE_CHECKING:
    from inference.results import Diagnosis


class LDAFit(PrevalenceFit):
    """The fit of `LDA`. With `labels`, `summary` says which label owns each topic.

    With `seed_words` it says whether each seeded topic is `anchored`, that is, about its seeds. Their
    pseudo-counts steer the fit and its predictions, and are left out of `topics`, top words and plots.
    """

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        summary = super().summary(n_words)
        if any(self.model.seed_words):
            summary.insert(0, "anchored", self._by_topic(self._anchored))
        if self.model.labels is not None:
            labels = distinct_names(self.corpus, self.model.labels, "label")
            summary.insert(0, "label", self._by_topic(dict(enumerate(labels))))
        return summary

    def _by_topic(self, values: dict[int, Any]) -> pd.Series:
        return pd.Series(values, dtype=object).reindex(self._numbers).set_axis(self._labels)

    def diagnose(self) -> Diagnosis:
        note = " ".join(
            f"Topic {self._labels.tolist()[topic]!r} is not anchored: it is not what sets apart the "
            f"documents that have {', '.join(map(repr, self.model.seed_words[topic]))}."
            for topic in self.not_anchored
        )
        advice = " Choose seeds that occur together and belong to one theme, or use more topics."
        return super().diagnose().with_problem("not anchored", note and note + advice)

    @property
    def not_anchored(self) -> list[int]:
        return [topic for topic, is_anchored in self._anchored.items() if not is_anchored]

    @cached_property
    def _anchored(self) -> dict[int, bool]:
        if not any(self.model.seed_words):
            return {}
        means = self._means()
        prior = means.get("alpha", self.model.alpha)
        return are_anchored(
            self._seeds(),
            self._counts_in_parts(),
            lambda counts: fold_in(counts, means["topic_words"], np.asarray(prior, float)),
            self._token_shares(),
        )

    def topics_of(self, chain: int | None = None) -> np.ndarray:
        if not self._has_pseudo_counts:
            return super().topics_of(chain)
        means = self._means(chain)
        cells, evidence = self._seed_evidence(means)
        return _scaled(means["topic_words"], cells, evidence / (evidence + self.model.seed_weight))

    def topic_draws(self) -> np.ndarray:
        draws = super().topic_draws()
        if not self._has_pseudo_counts:
            return draws
        if np.array_equal(draws[0], draws[-1]):
            return self.topics_of()[None]
        # A cell of a Dirichlet is a Gamma(a + b), and that times a Beta(a, b) is a Gamma(a).
        cells, evidence = self._seed_evidence(self._means())
        kept = np.random.default_rng(0).beta(evidence, self.model.seed_weight, (len(draws), len(evidence)))
        return _scaled(draws.copy(), cells, kept)

    def _stability(self) -> np.ndarray:
        return self._stability_as_shown() if self._has_pseudo_counts else super()._stability()

    @property
    def _has_pseudo_counts(self) -> bool:
        """Maximum likelihood ignores them."""
        return any(self.model.seed_words) and json.loads(self.idata.attrs["options"]).get("estimate") != "ml"

    def _seeds(self) -> np.ndarray:
        return seed_matrix(self.model.seed_words, self.model.n_topics, self.corpus.vocabulary)

    def _seed_evidence(self, means: Arrays) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The seeds' cells of the topics, and their concentrations without the pseudo-counts."""
        topic, word = cells = np.nonzero(self._seeds())
        eta = np.broadcast_to(means.get("eta", self.model.eta), len(self.corpus.vocabulary))
        return cells, self._seed_tokens(means, topic, word, eta) + eta[word]

    def _seed_tokens(self, means: Arrays, topic: np.ndarray, word: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """How many tokens of each seed word its topic has."""
        tokens = seed_tokens(self.corpus.counts[:, word], means["doc_topics"], means["topic_words"][:, word])
        return tokens[topic, np.arange(len(word))]

    def _counts_in_parts(self) -> Iterator[sparse.csr_array]:
        yield self.corpus.counts


class StreamedLDAFit(StreamedFit, LDAFit):
    @cached_property
    def _anchored(self) -> dict[int, bool]:
        """The pass over the file is made once, and a saved fit keeps its verdicts."""
        attrs = self.idata.attrs
        if any(self.model.seed_words) and "anchored" not in attrs:
            with suppress(FileNotFoundError):
                attrs["anchored"] = json.dumps(list(super()._anchored.items()))
        return dict(json.loads(attrs.get("anchored", "[]")))

    def saved_groups(self) -> dict[str, xr.Dataset]:
        _ = self._anchored
        return super().saved_groups()

    def _seed_tokens(self, means: Arrays, topic: np.ndarray, word: np.ndarray, eta: np.ndarray) -> np.ndarray:
        weight = self.model.seed_weight
        sizes = (
            means["mean_doc_topics"] * self.corpus.n_tokens + eta.sum() + weight * self._seeds().sum(axis=1)
        )
        return np.maximum(means["topic_words"][topic, word] * sizes[topic] - weight - eta[word], 0)

    def _counts_in_parts(self) -> Iterator[sparse.csr_array]:
        return (part.counts for part in self.corpus.parts())


def _scaled(topics: np.ndarray, cells: tuple[np.ndarray, ...], factors: np.ndarray) -> np.ndarray:
    """In place: some cells of each table of topics scaled, and the rows brought back to a sum of one."""
    topics[..., cells[0], cells[1]] *= factors
    topics /= topics.sum(axis=-1, keepdims=True)
    return topics
