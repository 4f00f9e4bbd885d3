"""Features, and those of numbers. Each knows its story in the program, and what its table says of new cells.

Arrays of tables have the classes first. Scores are rows by classes, less terms that all classes share.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from inference.structure import GAMMA, LOG_ROOT_TWO_PI, NORMAL, SMALLEST, Arrays, Family
from ppl_models.classify import programs
from ppl_models.classify.units import Unit

MOST_COUNT = 2**31 - 1
FURTHEST = 1e100
"""Standard deviations, past which a square would overflow."""


class Feature(ABC):
    """`name` is the user's, and `site` starts the names in the program. `data` is what `encode` returns."""

    kind: str
    family: Family
    story: ClassVar[Callable[..., None]]
    prior: Any
    """The cells of a row of its table."""
    values: pd.Index | None = None
    """The categories or words."""

    def __init__(self, name: Any, site: str) -> None:
        self.name, self.site = name, site

    @property
    def columns(self) -> tuple[Feature, ...]:
        """What the user sees it as: itself, unless it stands for several."""
        return (self,)

    def gathered(self, by_name: dict[Any, Any]) -> Any:
        """Its data, from that of its columns."""
        return by_name[self.name]

    def by_column(self, table: np.ndarray) -> list[np.ndarray]:
        """The table of each of its columns alone."""
        return [table]

    @abstractmethod
    def arguments(self, data: Any) -> tuple[Any, Any, Any]:
        """The story's rows, values and prior."""

    @abstractmethod
    def counts(self, data: Any, label: np.ndarray, n_classes: int) -> np.ndarray:
        """What rows with these labels add to the table."""

    @abstractmethod
    def log_likelihood(self, data: Any, table: np.ndarray) -> np.ndarray: ...

    def log_predictive(self, data: Any, posterior: np.ndarray) -> np.ndarray:
        """The log likelihood with the table integrated out. For one categorical draw, that is at its mean."""
        return self.log_likelihood(data, self.family.mean(posterior))

    def log_left_out(self, data: Any, label: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """Each row's log predictive in its own class, once the posterior has given back that row's counts."""
        raise NotImplementedError

    def log_constant(self, data: Any) -> Any:
        """The part of each row's log likelihood that all classes share, in the column's own units."""
        return 0.0

    def own_log_likelihood(
        self, data: Any, label: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each row's log likelihood under a draw of its class's table, once that table has counted the row.

        One categorical draw reads only the cell that it adds to, which is then a Beta.
        """
        rest = np.maximum(posterior.sum(axis=-1, keepdims=True) - posterior, SMALLEST)
        return self.log_likelihood(data, rng.beta(posterior + 1, rest))[np.arange(len(label)), label]

    def table_in(self, sites: Arrays) -> np.ndarray:
        """The table, from the values of the program's sites."""
        return sites[f"{self.site}_probs"]

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        """The table in the column's own terms."""
        return pd.DataFrame(table, columns=self.values)

    def terms(self, data: Any, table: np.ndarray) -> pd.DataFrame:
        """The log likelihood of one row, in named parts."""
        return pd.DataFrame(self.log_likelihood(data, table), [self.name])


class Column(Feature):
    @abstractmethod
    def encode(self, column: pd.Series) -> tuple[Any, int]:
        """The cells as numbers, and how many held a value that the model does not know."""


class Scalar(Column):
    """A column whose cells are coded as one number each."""

    gap: ClassVar[float]
    stands_in_for: Scalar | None = None
    """If it is redundant: the column that a new row must lack for this one to count."""

    def is_gap(self, data: np.ndarray) -> np.ndarray:
        return np.isnan(data) if np.isnan(self.gap) else data == self.gap


class Measured(Scalar):
    """A column of numbers, times or durations. Every value has a place in it, whether seen before or not."""

    form: str
    """The shape of its distribution."""

    def __init__(self, name: Any, site: str, unit: Unit) -> None:
        super().__init__(name, site)
        self.unit = unit

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.form if self.unit.name == "number" else self.unit.name

    def encode(self, column: pd.Series) -> tuple[np.ndarray, int]:
        return self.code(self.unit.numbers(column)), 0

    @abstractmethod
    def code(self, numbers: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def cells(self, data: np.ndarray) -> np.ndarray:
        """What each row adds to the cells of its class's table."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What it takes, beside its name and unit, to make this feature again."""


class Number(Measured):
    """Cells are floats."""

    gap = np.nan
    parameters: tuple[float, ...]

    def arguments(self, data: np.ndarray) -> tuple[Any, Any, Any]:
        row = np.flatnonzero(~np.isnan(data))
        return row, data[row], self.parameters

    def counts(self, data: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
        return np.array([np.bincount(label, cell, n_classes) for cell in self.cells(data).T]).T

    def log_likelihood(self, data: np.ndarray, table: np.ndarray) -> np.ndarray:
        return np.einsum("nc,kc->nk", self.cells(data), self.family.natural(table))

    def log_predictive(self, data: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        cells, log_normaliser = self.cells(data), self.family.log_normaliser
        return np.stack([log_normaliser(row + cells) - log_normaliser(row) for row in posterior]).T

    def log_left_out(self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        log_normaliser = self.family.log_normaliser
        return log_normaliser(posterior)[label] - log_normaliser(posterior[label] - self.cells(data))

    def own_log_likelihood(
        self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        cells = self.cells(data)
        tables = self.family.draw_table(rng, posterior[label] + cells)
        return np.sum(cells * self.family.natural(tables), axis=-1)

    def cells(self, data: np.ndarray) -> np.ndarray:
        cells = np.empty((len(self.prior), len(data)))
        for cell, amount in self.family.cells(data):
            cells[cell] = amount
        if (gaps := np.isnan(data)).any():
            cells[:, gaps] = 0
        return cells.T


class Count(Number):
    """The prior on a class's rate is exponential, about the column's mean.

    Only a column that was declared to hold counts refuses other numbers.
    """

    form, family, story = "count", GAMMA, staticmethod(programs.count)

    def __init__(self, name: Any, site: str, unit: Unit, mean: float, is_declared: bool) -> None:
        super().__init__(name, site, unit)
        self.mean, self.is_declared = mean, is_declared
        self.parameters = 1.0, 1 / float(np.clip(mean, 1e-7, 1e7))
        self.prior = np.array(self.parameters)

    def settings(self) -> dict[str, Any]:
        return {"mean": self.mean, "is_declared": self.is_declared}

    def code(self, numbers: np.ndarray) -> np.ndarray:
        counts = numbers.clip(0, MOST_COUNT - 1)
        if self.is_declared and (bad := numbers[np.abs(np.floor(counts) - numbers) > 0]).size:
            raise ValueError(
                f"The column {self.name!r} is modelled as counts, which are whole numbers from 0 to 2^31, "
                f"but holds {bad[0]:g}. For a measurement, use kinds={{{self.name!r}: 'gaussian'}}."
            )
        return counts

    def log_constant(self, data: np.ndarray) -> np.ndarray:
        return GAMMA.log_constant(np.nan_to_num(data))

    def table_in(self, sites: Arrays) -> np.ndarray:
        return sites[f"{self.site}_rate"]

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"rate": table})


class Gaussian(Number):
    """The column is standardised, so that neither the prior nor rounding depends on its units."""

    form, family, story = "gaussian", NORMAL, staticmethod(programs.gaussian)

    def __init__(
        self, name: Any, site: str, unit: Unit, centre: float, scale: float, parameters: Sequence[float]
    ) -> None:
        super().__init__(name, site, unit)
        self.centre, self.scale, self.parameters = centre, scale, tuple(parameters)

    @cached_property
    def prior(self) -> np.ndarray:
        return NORMAL.from_parameters(*self.parameters)

    def settings(self) -> dict[str, Any]:
        return {"centre": self.centre, "scale": self.scale, "parameters": self.parameters}

    def code(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip((numbers - self.centre) / self.scale, -FURTHEST, FURTHEST)

    def slope(self, data: np.ndarray) -> np.ndarray:
        """Of the coded data against the column's own numbers."""
        return np.full(len(data), 1 / self.scale)

    def log_constant(self, data: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(data), 0, np.log(self.slope(data)) - LOG_ROOT_TWO_PI)

    def log_predictive(self, data: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """Student's t."""
        centre, weight, shape, rate = (each[:, None] for each in NORMAL.parameters(posterior))
        width = rate * (weight + 1) / weight
        scores = np.log1p((data - centre) ** 2 / (2 * width)) * -(shape + 0.5)
        scores += special.gammaln(shape + 0.5) - special.gammaln(shape) - np.log(width) / 2
        if (gaps := np.isnan(data)).any():
            scores[:, gaps] = 0
        return scores.T

    def log_left_out(self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        centre, weight, shape, rate = NORMAL.parameters(posterior)
        width = rate * (weight - 1) / weight
        peak = special.gammaln(shape) - special.gammaln(shape - 0.5) + np.log(width) / 2 - np.log(rate)
        return peak[label] + (shape - 0.5)[label] * np.log1p(
            (data - centre[label]) ** 2 / (-2 * width)[label]
        )

    def table_in(self, sites: Arrays) -> np.ndarray:
        return np.stack([sites[f"{self.site}_mean"], sites[f"{self.site}_variance"]], axis=-1)

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        mean, sd = self.centre + self.scale * table[:, 0], self.scale * np.sqrt(table[:, 1])
        return pd.DataFrame({"mean": self.unit.points(mean), "sd": self.unit.spans(sd)})


class LogNormal(Gaussian):
    """Gaussian in the log of the amount plus `shift`, which makes room for zeros.

    A new amount that has no logarithm is taken for `least`.
    """

    form = "lognormal"

    def __init__(self, name: Any, site: str, unit: Unit, shift: float, least: float, **gaussian: Any) -> None:
        super().__init__(name, site, unit, **gaussian)
        self.shift, self.least = shift, least

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"shift": self.shift, "least": self.least}

    def code(self, numbers: np.ndarray) -> np.ndarray:
        return super().code(np.log(np.where(numbers <= -self.shift, self.least, numbers) + self.shift))

    def slope(self, data: np.ndarray) -> np.ndarray:
        return np.exp(-self.centre - self.scale * data) / self.scale

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        median = np.exp(self.centre + self.scale * table[:, 0]) - self.shift
        return pd.DataFrame(
            {"median": self.unit.points(median), "sd of log": self.scale * table[:, 1] ** 0.5}
        )
