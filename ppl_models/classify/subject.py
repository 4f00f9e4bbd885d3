"""Classifiers and mixtures in a comparison."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inference.reading import Problem
from inference.running import Method
from inference.structure import Arrays
from ppl_models.classify import rows as coded
from ppl_models.classify.features import Gaussian
from ppl_models.classify.rules import log_joint
from ppl_models.corpus import Corpus
from ppl_models.protocol.subject import ByDraw, Request, Subject


class ClassSubject(Subject):
    """With labels, the held-out score is that of a row's class. Without, and under LOO, it is the row's."""

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        whole = model.read(request.data, request.labels)
        self.train = whole.source
        # Declared classes keep one that only the held-out rows have.
        self._labels = pd.Categorical.from_codes(whole.label, whole.classes) if whole.has_labels else None
        label = whole.label
        if request.is_share:
            train, test = request.split(len(label))
            self.train, self.test, label = _take(whole.source, train), _take(whole.source, test), label[test]
            self._labels = None if self._labels is None else self._labels[train]
        elif request.held_out is not None:
            self.test, label = _given(whole, request)
        self._training = model.read(self.train, self._labels)
        self._rows, self._label = self._training.rows, label
        if self.test is not None:
            self._rows = coded.read_like(self.train, self._training.rows.features, self.test)
        self._is_conditional = whole.has_labels and self.test is not None
        if self._is_conditional:
            if not len(known := np.flatnonzero(label >= 0)):
                raise ValueError("No held-out row has a label. Hold more out, or give held-out rows.")
            self._rows, self._label = self._rows[known], label[known]
            self.measure = "probability of the class"
        else:
            self.signature = [(each.name, each.kind) for each in self._rows.columns]
            if any(isinstance(each, Gaussian) for each in self._rows.columns):
                self.measure = "density"
        if self.test is not None or request.is_loo:
            self.sizes = np.ones(len(self._rows), int)

    @property
    def default_method(self) -> str | Method:
        return "exact" if self._training.is_labelled else "gibbs"

    def problem(self) -> Problem:
        return Problem(self.model.program, self._training.arguments())

    def fit(self, method: Method, **options: Any) -> Any:
        return self.model.fit(self.train, self._labels, method, **options)

    def predictions(self, fit: Any) -> np.ndarray:
        if not isinstance(self.train, Corpus):
            return super().predictions(fit)
        # A product over a document's words varies too much between draws to be averaged over them.
        of_draw, chains = self.log_likelihood(fit, held_out=True), fit.draws.shape[0]
        return np.array([of_draw(fit.draws.means(chain)) for chain in range(chains)])

    def log_likelihood(self, fit: Any, held_out: bool) -> ByDraw:
        rows, label = self._rows, self._label
        shared = sum((feature.log_constant(data) for feature, data in rows.items()), np.zeros(len(rows)))
        is_barred = (label[:, None] >= 0) & (label[:, None] != np.arange(len(self._training.classes)))

        def of_draw(sites: Arrays) -> np.ndarray:
            scores = log_joint(rows, self._training.tables_in(sites))
            if self._is_conditional:
                return scores
            return special.logsumexp(np.where(is_barred, -np.inf, scores), axis=1) + shared

        return of_draw

    def by_unit(self, predictions: np.ndarray) -> np.ndarray:
        if not self._is_conditional:
            return predictions
        return special.log_softmax(predictions, axis=1)[np.arange(len(predictions)), self._label]

    def other_figures(self, predictions: np.ndarray) -> dict[str, float]:
        if not self._is_conditional:
            return {}
        share = float(np.mean(predictions.argmax(axis=1) == self._label))
        return {"accuracy": share, "accuracy_se": float(np.sqrt(share * (1 - share) / len(self._label)))}


def _take(source: Any, rows: np.ndarray) -> Any:
    return source[rows] if isinstance(source, Corpus) else source.iloc[rows]


def _given(whole: Any, request: Request) -> tuple[Any, np.ndarray]:
    """Held-out rows and their classes, from a pair or from a table that has the labels' column."""
    given = request.held_out
    if not isinstance(given, tuple):
        if request.labels is not None and not isinstance(request.labels, str | int):
            raise TypeError("With labels that are not a column's name, give held_out=(features, labels).")
        given = given, request.labels
    features, labels = whole.separate(
        pd.DataFrame(given[0]) if type(given[0]) is np.ndarray else given[0], given[1]
    )
    if labels is None:
        return features, np.full(len(features), -1)
    labels = coded.as_labels(labels, features.ids if isinstance(features, Corpus) else features.index)
    label = whole.classes.get_indexer(labels)
    if len(stray := labels[(label < 0) & labels.notna()]):
        raise ValueError(f"The held-out class {stray.iloc[0]!r} is not one of {whole.classes.tolist()}.")
    return features, label
