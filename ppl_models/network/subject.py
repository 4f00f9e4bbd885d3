"""Belief networks in a comparison."""

from typing import Any

import numpy as np

from inference.junction import Tables
from inference.reading import Problem
from inference.running import Method
from inference.structure import Arrays
from ppl_models.network import learning
from ppl_models.network.compiled import Compiled
from ppl_models.network.posterior import TablePosterior
from ppl_models.protocol.subject import HELD_OUT_DRAWS, ByDraw, Request, Subject


class NetworkSubject(Subject):
    def __init__(self, model: Any, request: Request) -> None:
        graph = learning.prepare(model, request.data, **request.fit_options).graph
        # A state that only the held-out rows have is still a state.
        super().__init__(model if model.has_tables else graph, request)
        self.train, self.test = request.data, request.held_out
        if request.is_share:
            self.train, self.test = (request.data.iloc[rows] for rows in request.split(len(request.data)))
        self._training = learning.prepare(self.model, self.train, **request.fit_options)
        if self.test is not None or request.is_loo:
            self._scored = self.train if self.test is None else self.test
            self.sizes = np.ones(len(learning.prepare(self.model, self._scored).codes), int)

    @property
    def default_method(self) -> str | Method:
        return self._training.default_method

    def problem(self) -> Problem:
        return Problem(self.model.program, self._training.arguments())

    def predictions(self, fit: Any) -> np.ndarray:
        posterior = TablePosterior(self._training, fit.draws)
        return posterior.scores_by_chain(posterior.net.codebook.findings(self.test, None), HELD_OUT_DRAWS)

    def log_likelihood(self, fit: Any, held_out: bool) -> ByDraw:
        net = Compiled(fit.model.states, fit.model.parents, fit.network.arrays)
        findings = net.codebook.findings(self._scored, None)
        batch = net.batch(findings, ())

        def of_draw(sites: Arrays) -> np.ndarray:
            values = np.concatenate([sites[f"{name}_table"].ravel() for name in fit.names.values()])
            return batch.tree.log_probability(net.tables(findings, Tables(values)), batch)

        return of_draw
