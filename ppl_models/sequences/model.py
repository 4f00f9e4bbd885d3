"""`HMM`: its options, and the way from a user's sequences to its program's arguments."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import Gibbs
from inference.base import (
    LEAST_PRIOR,
    MOST_PRIOR,
    require_between,
    require_choice,
    require_count,
    require_room,
)
from inference.reading import Problem
from inference.running import Method
from ppl_models.classify.priors import GaussianPrior
from ppl_models.display.markup import folded
from ppl_models.display.models import model_page, source
from ppl_models.fit import infer_into
from ppl_models.protocol.design import Design, repeated
from ppl_models.protocol.model import GenerativeModel, saved_model
from ppl_models.sequences import programs
from ppl_models.sequences.emissions import (
    EMISSIONS,
    CountEmission,
    Emission,
    Measurements,
    Symbols,
    emission_of,
)
from ppl_models.sequences.fit import DIMS, GROUP, HMMFit
from ppl_models.sequences.reading import Expected, laid_out, require_observations, require_words
from ppl_models.sequences.sequences import Sequences
from ppl_models.sequences.subject import SequenceSubject

MOST_STATES = 1000
OPTIONS_OF = {"symbol_prior": "categorical", "gaussian_prior": "gaussian", "covariance": "gaussian"}


@dataclass(frozen=True)
class HMM(GenerativeModel):
    """A hidden Markov model. Draw a first state, and each later one given the state before it. Each state
    emits a symbol, a row of counts or a vector.

    Attributes:
        emission: "categorical", "poisson" or "gaussian". By default text is symbols, and numbers with
            fractions are Gaussian. One column of whole numbers is symbols if it has at most ten values, or
            ten steps for each value. For other whole numbers you are asked.
        covariance: Of a Gaussian's columns: "diagonal" or "full".
        transition_prior: The concentration for each first state, and for each move.
        stickiness: What is added to that for staying in a state. It counts as so many steps.
        symbol_prior: The concentration for each symbol. By default 1, and less if there are over 30 symbols.
        gaussian_prior: A `GaussianPrior`, for every column.

    >>> fit = HMM(2).fit("aaaaaaaaaaaabbbbbb" * 10, "em", seed=0)
    >>> fit.viterbi("aaabb").tolist()
    [0, 0, 0, 1, 1]
    """

    n_states: int
    emission: Literal["categorical", "poisson", "gaussian"] | None = None
    covariance: Literal["diagonal", "full"] = "diagonal"
    transition_prior: float = 1.0
    stickiness: float = 0.0
    symbol_prior: float | None = None
    gaussian_prior: GaussianPrior | None = None

    program: ClassVar = staticmethod(programs.hidden_markov)
    data_kind: ClassVar = "sequences"
    data_options: ClassVar = "by", "columns"
    default_method: ClassVar[Method] = Gibbs()
    subject_type: ClassVar = SequenceSubject

    def __post_init__(self) -> None:
        require_count("n_states", self.n_states, most=MOST_STATES)
        require_choice("emission", self.emission, (*EMISSIONS, None))
        require_choice("covariance", self.covariance, ("diagonal", "full"))
        require_between("transition_prior", self.transition_prior, LEAST_PRIOR, MOST_PRIOR, inclusive=True)
        require_between("stickiness", self.stickiness, 0, MOST_PRIOR, inclusive=True)
        if self.symbol_prior is not None:
            require_between("symbol_prior", self.symbol_prior, LEAST_PRIOR, MOST_PRIOR, inclusive=True)
        if not isinstance(self.gaussian_prior, GaussianPrior | None):
            raise TypeError(f"gaussian_prior must be a GaussianPrior, not {self.gaussian_prior!r}.")
        self._named_emission()

    def fit(
        self,
        sequences: Any,
        method: str | Method | None = None,
        *,
        by: Hashable | None = None,
        columns: Any = None,
        **options: Any,
    ) -> HMMFit:
        """Infer the transitions and what each state emits. Gibbs is the default, and "em" is Baum-Welch.

        Args:
            sequences: One sequence, as a string, a list, an array, a Series or a DataFrame with a row for
                each step; or a list or a dict of them, of any lengths. None and NaN are gaps.
            by: The column or index level that says which sequence each row of a DataFrame is in.
            columns: The columns that are observed. By default all the others.
            options: `infer`'s, such as `chains` and `seed`.
        """
        training = self.read(sequences, by, columns)
        problem = self.problem(training)
        method = self.default_method if method is None else method
        return infer_into(
            lambda tree: HMMFit.of_run(self, training, problem, tree), problem, None, method, **options
        )

    def read(self, sequences: Any, by: Hashable | None = None, columns: Any = None) -> Sequences:
        """The data with their emission and its prior."""
        if isinstance(sequences, Sequences):
            return sequences
        kind = self._named_emission()
        table, timeline = laid_out(sequences, Expected(symbols=kind == "categorical"), by, columns)
        if not table.notna().any(axis=None):
            raise ValueError("Every step is a gap.")
        if columns is None:
            require_observations(table, timeline)
        emission = self.emission_for(table, kind or emission_of(table))
        if kind is None and isinstance(emission, Symbols):
            require_words(table.iloc[:, 0], emission.symbols)
        require_room("Steps times states", len(timeline), self.n_states, advice="Use fewer of either.")
        return Sequences(emission, timeline, emission.values_of(table)[0], by)

    def emission_for(self, table: pd.DataFrame, kind: str) -> Emission:
        if kind == "categorical":
            return Symbols.of(table, self.symbol_prior)
        if kind == "poisson":
            return CountEmission.of(table)
        prior = self.gaussian_prior or GaussianPrior()
        return Measurements.of(table, self.n_states, prior, self.covariance == "full")

    def data(self, sequences: Any, by: Hashable | None = None, columns: Any = None) -> dict[str, Any]:
        read = self.read(sequences, by, columns)
        return read.emission.arguments(read.values) | {
            "is_first": read.timeline.is_first,
            "alpha": np.full(self.n_states, self.transition_prior, float),
            "stickiness": float(self.stickiness),
        }

    def log_jacobian(self, sequences: Any, by: Hashable | None = None, columns: Any = None) -> float:
        read = self.read(sequences, by, columns)
        return float(read.emission.log_jacobian(read.values).sum())

    def problem(self, sequences: Sequences) -> Problem:
        return Problem(self.program, self.data(sequences))

    def design_for(self, data: Any, complete: bool, **options: Any) -> Design:
        if data is None and options:
            raise TypeError(f"{min(options)} was given without the data that it is about.")
        read = self._small(complete) if data is None else self.read(data, **options)
        fixed = f"{read.describe()}, of {read.emission.describe()}"
        return Design(self.problem(read), fixed, data is None, read.emission.coords, DIMS)

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> HMMFit:
        training, settings = Sequences.from_dataset(tree[GROUP].to_dataset())
        if prior := settings.get("gaussian_prior"):
            settings["gaussian_prior"] = GaussianPrior(**prior)
        return HMMFit(saved_model(cls, model, settings), training, tree.drop_nodes(GROUP))

    def _named_emission(self) -> str | None:
        """An option of one kind of emission names that kind."""
        kind: str | None = self.emission
        for option, own in OPTIONS_OF.items():
            if getattr(self, option) != getattr(HMM, option):
                if kind not in (None, own):
                    raise ValueError(f"{option} is for {own} emissions, and these are {kind}.")
                kind = own
        return kind

    def _small(self, complete: bool) -> Sequences:
        is_numeric, lengths = self._named_emission() in ("poisson", "gaussian"), (14, 9, 1)
        column = repeated([0, 3, 1, 7] if is_numeric else "abc", sum(lengths), not complete)
        table = pd.DataFrame({"x": column} | ({"y": column} if self.covariance == "full" else {}))
        return self.read(table.assign(sequence=np.repeat(range(len(lengths)), lengths)), "sequence")

    def _repr_html_(self) -> str:
        stories = map(source, (programs.categorical, programs.poisson, programs.gaussian))
        return str(model_page(self, self.program, folded("The story of each emission", *stories)))
