"""A topic model fitted to a `DiskCorpus`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import as_method
from inference.reading import Problem
from inference.running import Method, StreamedProblem
from ppl_models.corpus import Corpus
from ppl_models.fit import infer_into
from ppl_models.topics.fit import TopicFit

if TYPE_CHECKING:
    from ppl_models.topics.model import TopicModel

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

    def assignments(self, doc: Any = None) -> pd.DataFrame:
        if doc is None:
            raise _needs_memory("assignments() without a document's id")
        return super().assignments(doc)

    def draw_assignments(self, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        raise _needs_memory("draw_assignments")

    def log_likelihood(self, memory: float = 1e9) -> xr.DataArray:
        raise _needs_memory("log_likelihood")

    def plate_problem(self) -> tuple[Problem, bool]:
        return self.model.plate_problem()

    def _arguments(self) -> dict[str, Any]:
        raise _needs_memory("Running the program again")

    def _saved_groups(self) -> dict[str, xr.Dataset]:
        return {GROUP: self.corpus.summary}

    @property
    def _training(self) -> Corpus:
        return self.corpus.known

    def _shares(self) -> np.ndarray:
        return self.doc_topics.to_numpy()

    def _shares_of(self, rows: Any) -> np.ndarray:
        return self.transform(self.corpus[rows]).to_numpy()

    def _by_document(self, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        # A copy, as a view would keep all of a part's shares.
        return np.concatenate([score(part.to_numpy()).copy() for part in self.iter_doc_topics()])

    def _token_shares(self) -> np.ndarray:
        return self._means()["mean_doc_topics"]


def fit_streamed(model: TopicModel, corpus: Any, method: str | Method | None, **options: Any) -> Any:
    """`model.fit` on a DiskCorpus. The options and their defaults are `infer`'s, but for `memory`."""
    from inference.backends import StreamedSVI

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
