"""`Model`: any NumPyro or Pyro program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import cloudpickle
import xarray as xr

from inference import backends
from inference.reading import Problem
from inference.running import Method
from ppl_models.fit import infer_into
from ppl_models.own.fit import ProgramFit
from ppl_models.own.subject import FunctionSubject, ProgramSubject, usual_method
from ppl_models.protocol.design import Design
from ppl_models.protocol.model import Data, GenerativeModel, Program


@dataclass(frozen=True)
class Model(GenerativeModel):
    """A program of your own. Its sampler, predictions and scores are all derived from it.

    Attributes:
        program: A NumPyro or Pyro function, or a portable one whose first parameter is `ppl`.
    """

    program: Program = field(repr=False)

    data_kind: ClassVar = "arguments"
    subject_type: ClassVar[type[ProgramSubject]] = ProgramSubject

    def __post_init__(self) -> None:
        if not callable(self.program) or isinstance(self.program, type):
            raise TypeError(f"A program is a function, not {self.program!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        # A notebook's functions and closures have no name that another process could import.
        return _unpickled, (type(self), cloudpickle.dumps(self.program))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model_name})"

    @property
    def model_name(self) -> str:
        function = self.program.func if isinstance(self.program, partial) else self.program
        return str(getattr(function, "__name__", type(function).__name__))

    def data(self, data: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The program's arguments, with lists and columns as arrays."""
        return Problem(self.program, {} if data is None else data).data

    def fit(
        self, data: Mapping[str, Any] | None = None, method: str | Method | None = None, **options: Any
    ) -> ProgramFit:
        """Infer the unknowns. Options such as `chains`, `seed` and `coords` are `infer`'s.

        Args:
            data: The program's arguments, by name.
            method: Gibbs by default.
        """
        problem = Problem(self.program, self.data(data)).with_own_data()
        method = usual_method(problem) if method is None else method
        coords = options.get("coords") or {}
        return infer_into(
            lambda tree: ProgramFit.of_run(self, problem, tree, coords), problem, None, method, **options
        )

    def design_for(self, data: Mapping[str, Any] | None, complete: bool, **options: Any) -> Design:
        return Design(Problem(self.program, self.data(data)), "the shapes and covariates of its data", False)

    def plate_problem(self, *data: Any) -> tuple[Problem, bool]:
        if len(data) > 1:
            raise TypeError("Give a program's data as one dict of its arguments.")
        return super().plate_problem(*data)

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> ProgramFit:
        """Without its model a fit has its draws, but cannot run the program."""
        model = model or cls(_not_given)
        program = vars(model).setdefault("program", _not_given)
        return ProgramFit.restored(tree, model, has_program=program is not _not_given)


class _Function(Model):
    subject_type: ClassVar = FunctionSubject


def as_model(given: GenerativeModel | Program) -> GenerativeModel:
    """A bare function goes wherever a model does."""
    if isinstance(given, GenerativeModel):
        return given
    if isinstance(given, type) or not callable(given):
        raise TypeError(
            f"Expected a generative model, such as LDA(n_topics=10), or a program, not {given!r}."
        )
    return _Function(given)


def explain(
    program: GenerativeModel | Program,
    data: Data | None = None,
    method: backends.Gibbs | None = None,
    **options: Any,
) -> backends.Derivation:
    """The steps that Gibbs derives for a program or a model on its data, each with its reason.

    `method` is for options that change them, as in `Gibbs(uncollapsed=["weights"])`. The other options are
    those of a model's `structure`, such as a classifier's `labels`.
    """
    if not isinstance(method, backends.Gibbs | None):
        raise TypeError(f"explain shows what Gibbs does, so method must be Gibbs(...), not {method!r}.")
    return backends.explain(as_model(program).problem_on(data, **options), method or backends.Gibbs())


def _unpickled(kind: type[Model], program: bytes) -> Model:
    return kind(cloudpickle.loads(program))


def _not_given(**_: Any) -> None:
    """A file holds no code. To use the program, open the file with `load(path, model=Model(program))`."""
    raise TypeError(_not_given.__doc__)
