"""The rows of any program's data, so that some can be held out."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from inference.prediction.from_factors import FactorConditional
from inference.prediction.local import Local
from inference.prediction.routes import HiddenSums, conditional_of
from inference.prediction.units import Part
from inference.reading.problem import Problem
from inference.structure.density import SiteLayout
from inference.structure.graph import UnsupportedProgram


class NoRows(ValueError):
    """The data do not fall into rows that are independent given the continuous unknowns."""


class ProgramRows:
    """The arrays as long as the longest observed site are columns, and a number of that size is their length.

    That is then checked: without one row, every hidden draw and some observed site must lose exactly that
    row, and a continuous unknown must lose it or keep its shape.

    Attributes:
        unit: The name of a row.
        own: The continuous unknowns that each row has to itself, with the plate in which they lie.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._data, whole = problem, problem.data, _sample_sites(problem)
        seen = [site for site in whole.values() if site.role in ("observed", "factor")]
        self.size = max((site.element_shape[0] for site in seen if site.element_shape), default=0)
        tied = tied_units(problem)
        self.size = tied.size if tied else self.size
        self.columns = [
            name
            for name, value in self._data.items()
            if isinstance(value, np.ndarray) and value.shape[:1] == (self.size,)
        ]
        if tied and tied.size == 1:
            raise NoRows("its hidden draws tie all the data into one sequence")
        if self.size < 3 or not self.columns:
            raise NoRows("no argument is a column of at least 3 observations")
        fewer = _sample_sites(Problem(problem.program, self.take(np.arange(self.size - 1))))
        if fewer.keys() != whole.keys():
            raise NoRows("its sites change with the number of rows")
        axes = {name: _row_axis(site, fewer[name], self.size, bool(tied)) for name, site in whole.items()}
        along = {whole[name]: axis for name, axis in axes.items() if axis is not None}
        if not (scored := [site for site in seen if site in along]):
            raise NoRows("no observed site has one element for each row")
        self.unit = scored[0].plates.get(along[scored[0]], "row")
        self.own = {site.name: site.dims[axis] for site, axis in along.items() if site.role == "unknown"}
        try:
            conditional_of(problem)
        except UnsupportedProgram as error:
            raise NoRows(f"its hidden draws cannot be summed out row by row ({error})") from error

    def take(self, rows: np.ndarray) -> dict[str, Any]:
        """The program's arguments for some of the rows."""
        return self.replaced({name: self._data[name][rows] for name in self.columns})

    def replaced(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The program's arguments with other rows."""
        lengths = {len(columns[name]) if name in columns else None for name in self.columns}
        if len(lengths) > 1 or not all(lengths) or columns.keys() - self._data.keys():
            raise ValueError(
                f"Held-out data need the columns {self.columns}, of one length, and only the program's "
                f"arguments. They have {list(columns)}."
            )
        counts = [name for name, n in self._data.items() if isinstance(n, Integral) and n == self.size]
        return {**self._data, **dict.fromkeys(counts, lengths.pop()), **columns}

    def new_groups(self, new: Problem) -> Local | None:
        """The units of other rows, if they have unknowns of their own: a plate of another size is new."""
        before, sites = self._problem.density.named("unknown"), new.density.named("unknown")
        is_same = all(site.shape == before[name].shape for name, site in sites.items() if name in before)
        return Local.find(self._problem, new, set(self.own.values()) if is_same or self.own else None)


def tied_units(problem: Problem) -> Part | None:
    """The units of a program whose hidden draws run along sequences or are shared, or else None."""
    if not problem.density.named("hidden"):
        return None
    sums = HiddenSums(problem)
    try:
        conditional = sums.conditional
    except UnsupportedProgram:
        return None
    parts = [part for part in conditional.units.parts if part.sites]
    is_tied = isinstance(conditional, FactorConditional) and (sums.shared or conditional.forest.depth > 1)
    return max(parts, key=lambda part: part.size) if parts and is_tied else None


def _sample_sites(problem: Problem) -> dict[str, SiteLayout]:
    try:
        return problem.density.named("unknown", "hidden", "observed", "factor")
    except Exception as error:
        raise NoRows(f"it cannot be run on part of its data ({type(error).__name__})") from error


def _row_axis(whole: SiteLayout, fewer: SiteLayout, size: int, are_sequences: bool) -> int | None:
    is_hidden = whole.role == "hidden"
    if whole.shape == fewer.shape and not is_hidden:
        return None
    sizes = list(zip(whole.element_shape, fewer.element_shape, strict=True))
    moved = [axis for axis, (before, after) in enumerate(sizes) if before != after]
    one_each = len(moved) == 1 and sizes[moved[0]] == (size, size - 1)
    if not one_each or (is_hidden and not are_sequences and math.prod(whole.element_shape) != size):
        raise NoRows(f"{whole.name!r} does not have one element for each row")
    return moved[0]
