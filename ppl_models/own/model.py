"""`Model`: any NumPyro or Pyro program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import xarray as xr

from inference.backends import NUTS, Gibbs
from inference.reading import Problem
from inference.running import Method
from inference.structure import Structure
from ppl_models.fit import infer_into
from ppl_models.own.fit import ProgramFit


@dataclass(frozen=True)
class Model:
    """A program of your own. Its sampler, predictions and scores are all derived from it.

    Attributes:
        program: A NumPyro or Pyro function, or a portable one whose first parameter is `ppl`.
    """

    program: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.program) or isinstance(self.program, type):
            raise TypeError(f"A program is a function, not {self.program!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        # A notebook's functions and closures have no name that another process could import.
        return _unpickled, (type(self), cloudpickle.dumps(self.program))

    def data(self, data: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The program's arguments, with lists and columns as arrays."""
        return Problem(self.program, {} if data is None else data).data

    def structure(self, data: Mapping[str, Any] | None = None) -> Structure:
        """The tables and draws that the back ends work from. It prints in words."""
        return Problem(self.program, self.data(data)).structure

    def fit(
        self, data: Mapping[str, Any] | None = None, method: str | Method | None = None, **options: Any
    ) -> ProgramFit:
        """Infer the unknowns. Options such as `chains`, `seed` and `coords` are `infer`'s.

        Args:
            data: The program's arguments, by name.
            method: By default Gibbs where the program is tables and draws, and otherwise NUTS.
        """
        problem = Problem(self.program, self.data(data)).with_own_data()
        if method is None:
            method = Gibbs() if problem.has_structure else NUTS(engine="pyro" if problem.is_pyro else None)
        coords = options.get("coords") or {}
        return infer_into(
            lambda tree: ProgramFit.of_run(self, problem, tree, coords), problem, None, method, **options
        )

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Model | None = None) -> ProgramFit:
        """The fit in a tree that `save` wrote. Without its model it has its draws, but cannot run the program."""
        return ProgramFit.restored(tree, model or cls(_not_given), has_program=model is not None)


def _unpickled(kind: type[Model], program: bytes) -> Model:
    return kind(cloudpickle.loads(program))


def _not_given(**_: Any) -> None:
    """A file holds no code. To use the program, open the file with `load(path, model=Model(program))`."""
    raise TypeError(_not_given.__doc__)
