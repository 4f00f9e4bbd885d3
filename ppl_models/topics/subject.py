"""Topic models in a comparison."""

from typing import Any

import numpy as np

from inference.prediction import document_log_likelihood
from inference.reading import Problem
from inference.running import Method
from inference.structure import Arrays, Table
from ppl_models.protocol.subject import ByDraw, Request, Subject
from ppl_models.topics.held_out import Completion
from ppl_models.topics.hooks import MIXING, require_true

PARTICLES = 30
MOST_FILTER_WORK = 2_000_000
"""Tokens times topics. The particle filter goes over them for every draw."""


class TopicSubject(Subject):
    own_options = ("leave_out",)
    unit, per = "document", "token"

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        model.data(request.data)
        self.train, self.test = request.data, request.held_out
        if request.is_share:
            self.train, self.test = request.data.split(request.held_out, request.seed)
        model.data(self.train)
        if self.test is not None:
            self._halves = Completion(self.train, self.test, np.random.default_rng(request.seed))
            self.sizes = self._halves.unseen.lengths
            self.note = "Half of a document's tokens estimate its shares, and the others are scored."
            if self._halves.n_unknown:
                self.note += f" {self._halves.n_unknown:,} tokens of words that training lacks are left out."
        elif request.is_loo:
            self._choose_unit(request.leave_out or "document")

    def _choose_unit(self, unit: str) -> None:
        model, corpus, self.unit = self.model, self.train, unit
        if unit == "token":
            if self.structure and any(draw.plate == "doc" for draw in self.structure.hidden):
                raise ValueError('A mixture\'s tokens share one topic, so it needs leave_out="document".')
            self.sizes = np.ones(corpus.n_tokens, int)
            self.note = "A token is predicted with the help of the rest of its document."
            return
        model.require_separate_documents(corpus)
        n_topics = next(table.shape[0] for table in self._tables if table.name == "topic_words")
        if self._has_own_shares and corpus.n_tokens * n_topics > MOST_FILTER_WORK:
            raise ValueError(
                f"LOO by documents takes tokens times topics up to {MOST_FILTER_WORK:,}, and here are "
                f"{corpus.n_tokens:,} times {n_topics:,}. Use the held-out score."
            )
        self.sizes, self.note = corpus.lengths, "A left-out document's own shares are integrated out."

    @property
    def _tables(self) -> tuple[Table, ...]:
        return self.structure.tables if self.structure else ()

    @property
    def _has_own_shares(self) -> bool:
        """Whether some table has an entry for each document."""
        return any(table.name in ("doc_topics", "topic_docs") for table in self._tables)

    @property
    def default_method(self) -> str | Method:
        return self.model.default_method

    def problem(self) -> Problem:
        return Problem(self.model.program, self.model.data(self.train))

    def predictions(self, fit: Any) -> np.ndarray:
        require_true(self.model, self.train, "the held-out score", "new_shares", MIXING)
        chains = range(fit.idata["posterior"].sizes["chain"])
        with np.errstate(divide="ignore"):
            return np.log([self._halves.probabilities(self.model, fit._means(chain)) for chain in chains])

    def by_unit(self, predictions: np.ndarray) -> np.ndarray:
        counts = self._halves.unseen.counts
        return np.bincount(counts.tocoo().coords[0], counts.data * predictions, counts.shape[0])

    def log_likelihood(self, fit: Any, held_out: bool) -> ByDraw:
        corpus = self.train
        if self.unit == "document" and self._has_own_shares:
            require_true(self.model, corpus, "LOO by documents", "share_prior")
            # Symmetric pLSA has no such table, and implies a flat prior.
            shares = next((table for table in self._tables if table.name == "doc_topics"), None)
            rng = np.random.default_rng(fit.idata.attrs["seed"])

            def integrated(values: Arrays) -> np.ndarray:
                topics = values["topic_words"]
                prior = shares.at(values).prior if shares else np.ones(len(topics))
                return document_log_likelihood(corpus.counts, topics, prior, PARTICLES, rng)

            return integrated
        require_true(self.model, corpus, "LOO", "pointwise")
        units, of_draw = self.model.pointwise(corpus)
        if self.unit == "token" or units is corpus.ids:
            return of_draw
        doc = corpus.tokens()[0]
        return lambda values: np.bincount(doc, of_draw(values), len(corpus))
