"""Topic models in a comparison."""

from typing import Any

import numpy as np

from inference.reading import Problem
from inference.running import Method
from inference.structure import UnsupportedProgram
from ppl_models.protocol.subject import ByDraw, Request, Subject
from ppl_models.topics.held_out import Completion, pointwise
from ppl_models.topics.reading import Reader

PARTICLES = 30
MOST_FILTER_WORK = 2_000_000
"""Tokens times topics. The particle filter goes over them for every draw."""


class TopicSubject(Subject):
    own_options = ("leave_out",)
    unit, per = "document", "token"
    figures_note = (
        "Coherence (NPMI in the training documents), exclusivity (out of 10) and stability (across chains) "
        "are means over the topics; higher is better."
    )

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
        corpus, self.unit = self.train, unit
        self._reader = Reader(self.model, corpus)
        program = self._reader.program
        if program.others and (unit == "document" or program.has_evidence):
            raise UnsupportedProgram(
                program.others[0].name,
                "LOO would have to leave it out with the words. Use the held-out score",
            )
        if unit == "token":
            if program.is_mixture or program.cluster:
                raise ValueError(
                    'A mixture\'s tokens share one hidden draw, so it needs leave_out="document".'
                )
            self.sizes = np.ones(corpus.n_tokens, int)
            self.note = "A token is predicted with the help of the rest of its document."
            return
        self._documents = documents = self._reader.new(corpus)
        if documents.needs_sampling:
            site = next(iter(documents.local), program.word.name)
            raise UnsupportedProgram(
                site,
                'integrating it out at every draw is too slow. Use leave_out="token", or the held-out score',
            )
        if not documents.has_dirichlet_shares and documents.has_private_row():
            raise ValueError(
                "An author of one document has shares that are that document's own, so documents cannot be "
                'left out. Use leave_out="token", or the held-out score.'
            )
        if documents.has_dirichlet_shares and corpus.n_tokens * program.n_topics > MOST_FILTER_WORK:
            raise ValueError(
                f"LOO by documents takes tokens times topics up to {MOST_FILTER_WORK:,}, and here are "
                f"{corpus.n_tokens:,} times {program.n_topics:,}. Use the held-out score."
            )
        self.sizes, self.note = corpus.lengths, "A left-out document's own shares are integrated out."

    @property
    def default_method(self) -> str | Method:
        return self.model.default_method

    def problem(self) -> Problem:
        return Problem(self.model.program, self.model.data(self.train))

    def predictions(self, fit: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(fit.completions(self._halves))

    def fit_figures(self, fit: Any) -> dict[str, float]:
        return fit._quality()

    def by_unit(self, predictions: np.ndarray) -> np.ndarray:
        counts = self._halves.unseen.counts
        return np.bincount(counts.tocoo().coords[0], counts.data * predictions, counts.shape[0])

    def log_likelihood(self, fit: Any, held_out: bool) -> ByDraw:
        if self.unit == "token":
            return pointwise(self._reader)[1]
        rng = np.random.default_rng(fit.idata.attrs["seed"])
        return lambda values: np.asarray(self._documents.inferred(values, rng, PARTICLES).log_likelihood)
