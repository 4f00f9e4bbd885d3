"""A model with its share of the data: all that a comparison needs to know about a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from inference.reading import Problem
from inference.results import evenly
from inference.running import Method
from inference.structure import Arrays, Structure
from ppl_models.fit import Fit

HELD_OUT_DRAWS = 100
"""For each chain, and the same for every method, so that storing more draws wins nothing."""

type ByDraw = Callable[[Arrays], np.ndarray]


@dataclass(frozen=True)
class Request:
    """What all the models of one comparison are given."""

    data: Any
    labels: Any
    held_out: Any
    """A share, the held-out data themselves, or None."""
    is_optional: bool
    """Whether the share is only the default, which a program that has no rows can do without."""
    leave_out: str | None
    is_loo: bool
    seed: int
    fit_options: dict[str, Any]
    """Those that only some models take."""

    @property
    def is_share(self) -> bool:
        return isinstance(self.held_out, Real)

    def split(self, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of the training rows and of the held-out ones."""
        if n_rows < 2:
            raise ValueError(f"A split needs at least 2 rows, not {n_rows}.")
        n_test = np.clip(round(self.held_out * n_rows), 1, n_rows - 1)
        is_test = np.random.default_rng(self.seed).permutation(n_rows) < n_test
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)


class Subject(ABC):
    """Building one splits the data and checks it, so that a mistake is found before any run.

    Attributes:
        train, test: The two parts. `test` is None if nothing is held out.
        unit: What the data are independent by, and LOO leaves out.
        per: What a score is divided by.
        sizes: How many of those each scored unit has, or None if nothing is scored.
        measure: What the score is the log of. Only models that agree in it can be ranked.
    """

    own_options: ClassVar[tuple[str, ...]] = ()
    """Those of `compare` that it takes, beside its model's `data_options`."""
    train: Any
    test: Any = None
    unit = per = "row"
    sizes: np.ndarray | None = None
    measure = "probability"
    signature: Any = None
    """Whatever else two models must share for their scores to be about the same events, if it is known."""
    note = ""
    figures_note = ""
    """What its `fit_figures` mean."""

    def __init__(self, model: Any, request: Request) -> None:
        self.model, self.request = model, request

    @property
    @abstractmethod
    def default_method(self) -> str | Method: ...

    @abstractmethod
    def problem(self) -> Problem: ...

    @abstractmethod
    def log_likelihood(self, fit: Any, held_out: bool) -> ByDraw:
        """A function from one draw to the log likelihoods of the held-out units, or of the training ones."""

    @property
    def usual_methods(self) -> Sequence[str | Method]:
        """What one model is run by, unless methods are named."""
        return ("gibbs", "svi", "nuts") if self.structure else ("svi", "nuts")

    def fit(self, method: Method, **options: Any) -> Fit:
        return self.model.fit(self.train, method=method, **options, **self.request.fit_options)

    def returned(self, fit: Fit) -> Fit | xr.DataTree:
        """What the user is given for a fit."""
        return fit

    def predictions(self, fit: Any) -> np.ndarray:
        """Each chain's log predictive probabilities of the held-out data, chains first."""
        of_draw, by_chain = self.log_likelihood(fit, held_out=True), []
        for chain in range(fit.draws.shape[0]):
            places = evenly(fit.draws.shape[1], min(fit.draws.shape[1], HELD_OUT_DRAWS))
            logs = (of_draw(fit.draws.at(chain, place)) for place in places)
            by_chain.append(reduce(np.logaddexp, logs) - np.log(len(places)))
        return np.array(by_chain)

    def by_unit(self, predictions: np.ndarray) -> np.ndarray:
        """Each unit's score, from predictions that have been averaged over chains."""
        return predictions

    def fit_figures(self, fit: Any) -> dict[str, float]:
        """What else there is to choose between models by, which needs no held-out data."""
        return {}

    def other_figures(self, predictions: np.ndarray) -> dict[str, float]:
        return {}

    @property
    def scored_events(self) -> str:
        """For the message that refuses two models that do not score alike."""
        return self.note

    def scores_like(self, other: Self) -> bool:
        agree = self.signature is None or other.signature is None or self.signature == other.signature
        return agree and self.measure == other.measure and np.array_equal(self.sizes, other.sizes)  # type: ignore[arg-type]

    @cached_property
    def structure(self) -> Structure | None:
        problem = self.problem()
        return problem.structure if problem.has_structure else None

    @cached_property
    def outline(self) -> Structure:
        """What labels are matched by, for any program."""
        return self.structure or self.problem().outline(["unknown", "param", "deterministic"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("structure", "outline")}
