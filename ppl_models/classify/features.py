"""The kinds of column. Each knows its story in the program, and what its table says about new cells.

Arrays of tables have the classes first. Scores are rows by classes, less terms that all classes share.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inference.families import DIRICHLET, GAMMA, SMALLEST, Family
from inference.normal import NORMAL
from inference.structure import Arrays
from ppl_models.classify import programs
from ppl_models.tables import states

GAUSSIAN_PRIOR = 0.0, 0.01, 1.5, 0.05
"""Centre, weight, shape and rate for a standardised column. A class's variance has a mean of 0.1."""

FURTHEST = 1e100
"""Standard deviations, past which a square would overflow."""


class Feature(ABC):
    """`name` is the user's, and `site` starts the names in the program. `data` is what `encode` returns."""

    kind: ClassVar[str]
    family: ClassVar[Family]
    story: ClassVar[Callable[..., None]]
    prior: Any
    """The cells of a row of its table."""
    values: pd.Index | None = None
    """The categories or words."""

    def __init__(self, name: Any, site: str) -> None:
        self.name, self.site = name, site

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
    def encode(self, column: pd.Series) -> tuple[np.ndarray, int]:
        """The cells as numbers, and how many held a value that the model does not know."""


class Categorical(Column):
    """Cells are coded by their place in `values`, and a gap as -1."""

    kind, family, story = "categorical", DIRICHLET, staticmethod(programs.categorical)
    values: pd.Index

    def __init__(self, name: Any, site: str, values: pd.Index, concentration: float) -> None:
        super().__init__(name, site)
        self.values, self.prior = values, np.full(len(values), float(concentration))

    def encode(self, column: pd.Series) -> tuple[np.ndarray, int]:
        return self.recode(*factorize(column))

    def recode(self, codes: np.ndarray, distinct: pd.Index) -> tuple[np.ndarray, int]:
        found = list(map(states.Matcher(self.values.tolist()).code, distinct.tolist()))
        places = np.array([-1 if place is None else place for place in (*found, None)])
        recoded = places.astype(np.min_scalar_type(-len(self.values) - 1))[codes]
        if None not in found:
            return recoded, 0
        return recoded, int(np.array([*(place is None for place in found), False])[codes].sum())

    def arguments(self, data: np.ndarray) -> tuple[Any, Any, Any]:
        row = np.flatnonzero(data >= 0)
        return row, data[row].astype(np.int32), self.prior

    def counts(self, data: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
        width = len(self.values) + 1
        with_gaps = np.bincount(label * width + 1 + data, minlength=n_classes * width)
        return with_gaps.reshape(n_classes, width)[:, 1:].astype(float)

    def log_likelihood(self, data: np.ndarray, table: np.ndarray) -> np.ndarray:
        return np.vstack([np.log(table.T), np.zeros(len(table))]).take(data, axis=0)


class Boolean(Categorical):
    kind = "boolean"


class Number(Column):
    """Cells are floats, and a gap is NaN."""

    def arguments(self, data: np.ndarray) -> tuple[Any, Any, Any]:
        row = np.flatnonzero(~np.isnan(data))
        return row, data[row], self.parameters()

    @abstractmethod
    def parameters(self) -> tuple[float, ...]: ...

    def counts(self, data: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
        return np.stack([np.bincount(label, cell, n_classes) for cell in self._cells(data).T], axis=-1)

    def log_likelihood(self, data: np.ndarray, table: np.ndarray) -> np.ndarray:
        return np.einsum("nc,kc->nk", self._cells(data), self.family.natural(table))

    def log_predictive(self, data: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        cells, log_normaliser = self._cells(data), self.family.log_normaliser
        return np.stack([log_normaliser(row + cells) - log_normaliser(row) for row in posterior], axis=-1)

    def own_log_likelihood(
        self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        cells = self._cells(data)
        tables = self.family.draw_table(rng, posterior[label] + cells)
        return np.sum(cells * self.family.natural(tables), axis=-1)

    def _cells(self, data: np.ndarray) -> np.ndarray:
        cells = np.empty((len(data), len(self.prior)))
        for cell, amount in self.family.cells(data):
            cells[:, cell] = amount
        cells[np.isnan(data)] = 0
        return cells


class Count(Number):
    """The prior on a class's rate is exponential, about the column's mean."""

    kind, family, story = "count", GAMMA, staticmethod(programs.count)

    def __init__(self, name: Any, site: str, seen: np.ndarray) -> None:
        super().__init__(name, site)
        self.prior = np.array([1.0, 1 / np.clip(seen.mean(), 1e-7, 1e7)])

    def parameters(self) -> tuple[float, ...]:
        return tuple(self.prior.tolist())

    def encode(self, column: pd.Series) -> tuple[np.ndarray, int]:
        values = numbers(column)
        if (bad := values[(values < 0) | (values % 1 > 0) | (values >= 2**31 - 1)]).size:
            raise ValueError(
                f"The column {self.name!r} is modelled as counts, which are whole numbers from 0 to 2^31, "
                f"but holds {bad[0]:g}. For a measurement, use kinds={{{self.name!r}: 'gaussian'}}."
            )
        return values, 0

    def table_in(self, sites: Arrays) -> np.ndarray:
        return sites[f"{self.site}_rate"]

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"rate": table})


class Gaussian(Number):
    """The column is standardised, so that neither the prior nor rounding depends on its units."""

    kind, family, story = "gaussian", NORMAL, staticmethod(programs.gaussian)
    prior = NORMAL.from_parameters(*GAUSSIAN_PRIOR)

    def __init__(self, name: Any, site: str, seen: np.ndarray) -> None:
        super().__init__(name, site)
        size = np.abs(seen).max()
        self.centre, self.scale = size * (seen / size).mean(), size * (seen / size).std()

    def parameters(self) -> tuple[float, ...]:
        return GAUSSIAN_PRIOR

    def encode(self, column: pd.Series) -> tuple[np.ndarray, int]:
        with np.errstate(over="ignore"):
            return np.clip((numbers(column) - self.centre) / self.scale, -FURTHEST, FURTHEST), 0

    def table_in(self, sites: Arrays) -> np.ndarray:
        return np.stack([sites[f"{self.site}_mean"], sites[f"{self.site}_variance"]], axis=-1)

    def describe(self, table: np.ndarray) -> pd.DataFrame:
        mean, variance = table.T
        return pd.DataFrame({"mean": self.centre + self.scale * mean, "sd": self.scale * np.sqrt(variance)})


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's place among the declared categories or else the distinct values, with -1 for a gap."""
    codes, distinct = states.factorize(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and len(distinct) == len(column.cat.categories):
        return codes, column.cat.categories
    return codes, pd.Index(distinct, tupleize_cols=False)


def numbers(column: pd.Series) -> np.ndarray:
    try:
        if column.dtype.kind in "mMc":
            raise TypeError
        values = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise TypeError(
            f"The column {column.name!r} is modelled as numbers, but holds other things."
        ) from None
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"The column {column.name!r} is infinite in row {column.index[int(infinite.argmax())]!r}. "
            "Use NaN for a missing cell."
        )
    return values
