"""A topic model fitted to a `DiskCorpus`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import StreamedSVI, as_method
from inference.prediction import Mixing
from inference.reading import Problem
from inference.running import Method, StreamedProblem
from ppl_models.corpus import Corpus
from ppl_models.fit import infer_into
from ppl_models.streaming import DiskCorpus
from ppl_models.topics.fit import TopicFit

DRAWS_MEMORY = 2e8
"""The default budget for stored draws, which is smaller than in memory."""
GROUP = "disk_corpus"


class StreamedFit(TopicFit):
    """It keeps nothing for each document. What needs their shares reads the file, and folds them in."""

    corpus: Any

    def iter_doc_topics(self) -> Iterator[pd.DataFrame]:
        """`doc_topics`, a part of the documents at a time."""
        return self._transform_parts(self.corpus)

    @property
    def doc_topics(self) -> pd.DataFrame:
        """Documents by topics. Rows sum to one. Each use takes a pass over the file."""
        return self.transform(self.corpus)

    def assignments(self, doc: Hashable = None) -> pd.DataFrame:
        if doc is None:
            raise _needs_memory("assignments() without a document's id")
        return super().assignments(doc)

    def draw_assignments(self, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        raise _needs_memory("draw_assignments")

    def log_likelihood(self, memory: float = 1e9) -> xr.DataArray:
        raise _needs_memory("log_likelihood")

    def plate_problem(self) -> tuple[Problem, bool]:
        return self.model.plate_problem()

    def arguments(self) -> dict[str, Any]:
        raise _needs_memory("Running the program again")

    def saved_groups(self) -> dict[str, xr.Dataset]:
        return {GROUP: self.corpus.summary} | self._shown_groups(with_shares=False)

    @property
    def _training(self) -> Corpus:
        return self.corpus.known

    def _shares(self, chain: int | None = None) -> np.ndarray:
        parts = self._known_parts(self.corpus)
        return np.concatenate([self._inferred(self._new(known), chain).shares for known, _ in parts])

    def _share_draws(self, chain: int, n: int) -> Iterator[np.ndarray]:
        return iter([self._shares(chain)])

    def _mixing_of(self, rows: Any) -> Mixing:
        return next(self._new_parts(self.corpus[rows]))[1]

    def _by_document(self, score: Callable[[Mixing], np.ndarray]) -> np.ndarray:
        # A copy, as a view would keep all of a part's shares.
        return np.concatenate([score(mixing).copy() for _, mixing, _ in self._new_parts(self.corpus)])

    def _topic_shares(self, topic: int) -> np.ndarray:
        return self._by_document(lambda mixing: mixing.shares[:, topic])

    def _token_shares(self, chain: int | None = None) -> np.ndarray:
        means = self._means(chain)
        if "mean_doc_topics" in means:
            return means["mean_doc_topics"]
        table = self._reader.program.dirichlet
        return means[f"mean_{table and table.name}"]


def fit_streamed(model: Any, corpus: DiskCorpus, method: str | Method | None, **options: Any) -> StreamedFit:
    """`model.fit` on a DiskCorpus. The options and their defaults are `infer`'s, but for `memory`."""
    method = StreamedSVI.of(as_method("svi" if method is None else method))
    problem = StreamedProblem(model.program, model.arguments(corpus, corpus), corpus)
    defaults = {"memory": DRAWS_MEMORY, "coords": {"word": corpus.vocabulary}}
    make_fit = partial(model.streamed_fit_type, model, corpus)
    return infer_into(make_fit, problem, None, method, **defaults | options)


def _needs_memory(what: str) -> ValueError:
    return ValueError(
        f"{what} needs every token in memory, and this fit streamed its corpus from disk. "
        "Fit documents that are loaded, as in corpus[:10_000]."
    )
