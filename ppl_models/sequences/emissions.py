"""What states emit: how a table's cells become the program's observations, and the priors that suit them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ppl_models.classify.priors import GaussianPrior, within_sd
from ppl_models.display.style import counted
from ppl_models.sequences import programs
from ppl_models.tables.states import plain

FEW_SYMBOLS, LEAST_REPEATS = 10, 10
"""Whole numbers are taken for symbols if they have so few values, or if each comes so often on average."""
PRIOR_SYMBOLS, LEAST_SYMBOL_PRIOR = 30, 0.05
"""A state's prior is worth about so many steps however many symbols there are, and at most one of each."""
MOST_COUNT = 2**31 - 1
NUMBERS = "integer", "floating", "mixed-integer-float", "decimal", "empty"
TIMES = "datetime64", "datetime", "date", "timedelta64", "timedelta", "period"


@dataclass(frozen=True, eq=False)
class Emission(ABC):
    """Values are floats, steps by columns, with NaN for a gap. A symbol's is its number."""

    columns: pd.Index
    prior: np.ndarray

    name: ClassVar[str]
    tables: ClassVar[tuple[str, ...]]
    """Those that a user can read. The first holds what each state emits on average."""

    def values_of(self, table: pd.DataFrame) -> tuple[np.ndarray, int]:
        """A table's, and how many of its cells are symbols that training did not see."""
        return _numbers(self._own_columns(table)), 0

    @abstractmethod
    def arguments(self, values: np.ndarray) -> dict[str, Any]:
        """The program's."""

    def distinct(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of values, and which of them each step has. Steps that are alike may share one."""
        return values, np.arange(len(values), dtype=np.int32)

    @abstractmethod
    def describe(self) -> str: ...

    def table_of(self, y: np.ndarray) -> pd.DataFrame:
        """What the program drew, as the user's data were."""
        return pd.DataFrame(y, columns=self.columns)

    def in_units(self, name: str, site: Callable[[str], np.ndarray]) -> np.ndarray:
        """A table as users read it, from the program's sites. Those may have leading axes."""
        return site(name)

    def log_jacobian(self, values: np.ndarray) -> np.ndarray:
        """What turns each step's log density in the program's units into one in the data's."""
        return np.zeros(len(values))

    @property
    def coords(self) -> dict[str, pd.Index]:
        return {"column": self.columns}

    def _own_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        if all(name in table.columns for name in self.columns) and not _is_unnamed(self.columns):
            return table[self.columns]
        by_place = _is_unnamed(table.columns) or _is_unnamed(self.columns) or len(self.columns) == 1
        if not by_place or table.shape[1] != len(self.columns):
            raise ValueError(
                f"The fit has the columns {self.columns.tolist()}, not {table.columns.tolist()}."
            )
        return table

    def _observed(self, story: Callable[..., Any], y: np.ndarray, dtype: type) -> dict[str, Any]:
        seen = ~np.isnan(y)
        return {"y": np.where(seen, y, 0).astype(dtype), "seen": seen, "story": story, "prior": self.prior}


@dataclass(frozen=True, eq=False)
class Symbols(Emission):
    symbols: pd.Index

    name: ClassVar = "categorical"
    tables: ClassVar = ("emissions",)

    @classmethod
    def of(cls, table: pd.DataFrame, concentration: float | None) -> Symbols:
        if table.shape[1] > 1:
            raise ValueError(
                f"Symbols are one column, and the data have {table.columns.tolist()}. Choose it with "
                "columns=, and name a column that tells sequences apart with by=."
            )
        column = table.iloc[:, 0]
        if isinstance(column.dtype, pd.CategoricalDtype):
            symbols = column.cat.categories.tolist()
        else:
            symbols = list(map(plain, _factorized(column)[1]))
            with suppress(TypeError):
                symbols = sorted(symbols)
        usual = np.clip(PRIOR_SYMBOLS / len(symbols), LEAST_SYMBOL_PRIOR, 1)
        prior = np.full(len(symbols), concentration or usual, float)
        return cls(table.columns, prior, pd.Index(symbols, name="symbol", tupleize_cols=False))

    def values_of(self, table: pd.DataFrame) -> tuple[np.ndarray, int]:
        codes, distinct = _factorized(self._own_columns(table).iloc[:, 0])
        places = {symbol: place for place, symbol in enumerate(self.symbols)}
        values = np.array([*(places.get(each, np.nan) for each in distinct), np.nan])[codes]
        return values[:, None], int(np.isnan(values).sum() - (codes < 0).sum())

    def arguments(self, values: np.ndarray) -> dict[str, Any]:
        return self._observed(programs.categorical, values[:, 0], np.int32)

    def distinct(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap = len(self.symbols)
        return np.append(np.arange(gap), np.nan)[:, None], np.fmin(values[:, 0], gap).astype(np.int32)

    def describe(self) -> str:
        are_numbers = self.symbols.dtype.kind in "iuf"
        return counted(len(self.symbols), "symbol") + " (numbers, taken as names)" * are_numbers

    def table_of(self, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({self.columns[0]: pd.Categorical.from_codes(y, self.symbols)})

    @property
    def coords(self) -> dict[str, pd.Index]:
        return {"symbol": self.symbols}


@dataclass(frozen=True, eq=False)
class CountEmission(Emission):
    name: ClassVar = "poisson"
    tables: ClassVar = ("rates",)

    @classmethod
    def of(cls, table: pd.DataFrame) -> CountEmission:
        """A rate is exponential about the mean count of an event's step, which rare bursts do not shrink."""
        values = _counts(table)
        typical = np.nansum(values**2, axis=0) / np.nansum(values, axis=0).clip(1)
        return cls(table.columns, np.stack([np.ones(len(typical)), 1 / typical.clip(1)]))

    def values_of(self, table: pd.DataFrame) -> tuple[np.ndarray, int]:
        return _counts(self._own_columns(table)), 0

    def arguments(self, values: np.ndarray) -> dict[str, Any]:
        return self._observed(programs.poisson, values, np.int64)

    def describe(self) -> str:
        return f"counts in {counted(len(self.columns), 'column')}"


@dataclass(frozen=True, eq=False)
class Measurements(Emission):
    """The program sees each column less its `centre`, and divided by its `scale`."""

    centre: np.ndarray
    scale: np.ndarray
    is_full: bool

    name: ClassVar = "gaussian"
    tables: ClassVar = "means", "sds", "covariances"

    @classmethod
    def of(cls, table: pd.DataFrame, n_states: int, prior: GaussianPrior, is_full: bool) -> Measurements:
        found = []
        for name, column in zip(table.columns, _numbers(table).T, strict=True):
            ordered = np.sort(column[~np.isnan(column)])
            if not len(ordered) or ordered[0] == ordered[-1]:
                raise ValueError(f"The column {name!r} does not vary, so it has no Gaussian. Leave it out.")
            centre, scale = float(ordered[len(ordered) // 2]), float(ordered.std())
            ordered = (ordered - centre) / scale
            sd = within_sd(ordered[:0], np.zeros(0, int), ordered, n_states)
            found.append([centre, scale, *prior.parameters(centre, scale, sd, ordered[-1] - ordered[0])])
        centres, scales, *parameters = np.array(found).T
        return cls(table.columns, np.array(parameters), centres, scales, is_full and table.shape[1] > 1)

    def arguments(self, values: np.ndarray) -> dict[str, Any]:
        story = programs.gaussian
        if self.is_full:
            gaps = np.isnan(values)
            in_part = (gaps.any(axis=1) & ~gaps.all(axis=1)).any()
            story = programs.gappy_full_gaussian if in_part else programs.full_gaussian
        return self._observed(story, (values - self.centre) / self.scale, float)

    def describe(self) -> str:
        return f"measurements in {counted(len(self.columns), 'column')}"

    def table_of(self, y: np.ndarray) -> pd.DataFrame:
        return super().table_of(self.centre + self.scale * y)

    def in_units(self, name: str, site: Callable[[str], np.ndarray]) -> np.ndarray:
        if name == "means":
            return self.centre + self.scale * site(name)
        if name == "sds":
            variances = np.einsum("...ii->...i", site("covariances")) if self.is_full else site("variances")
            return self.scale * np.sqrt(variances, dtype=float)
        if name == "covariances":
            unit = site(name) if self.is_full else site("variances")[..., None] * np.eye(len(self.scale))
            return unit * np.outer(self.scale, self.scale)
        return site(name)

    def log_jacobian(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values) @ -np.log(self.scale)

    @property
    def coords(self) -> dict[str, pd.Index]:
        return dict.fromkeys(("column", "other_column"), self.columns)


EMISSIONS: dict[str, type[Emission]] = {kind.name: kind for kind in (Symbols, CountEmission, Measurements)}


def emission_of(table: pd.DataFrame) -> str:
    """The kind that the cells can only be, or that is safe for them."""
    kinds = {name: pd.api.types.infer_dtype(column) for name, column in table.items()}
    for name, kind in kinds.items():
        if kind in TIMES:
            raise ValueError(
                f"The column {name!r} holds times. Make it the index, or leave it out of columns=."
            )
    if any(kind not in NUMBERS for kind in kinds.values()):
        return "categorical"
    values = _numbers(table)
    if (values != np.floor(values))[~np.isnan(values)].any():
        return "gaussian"
    if table.shape[1] > 1:
        raise ValueError(
            f"These {table.shape[1]:,} columns of whole numbers could be counts or measurements: give "
            "emission='poisson' or 'gaussian'. If an array's rows are sequences of symbols: 'categorical'."
        )
    # Given enough steps for each value, a categorical can learn any distribution of whole numbers.
    seen = values[~np.isnan(values)]
    if (n_values := len(pd.unique(seen))) <= max(FEW_SYMBOLS, len(seen) / LEAST_REPEATS):
        return "categorical"
    raise ValueError(
        f"These whole numbers, with {n_values:,} values in {len(seen):,} steps, could be counts, "
        "measurements or symbols. Give emission='poisson', 'gaussian' or 'categorical'."
    )


def _is_unnamed(columns: pd.Index) -> bool:
    return columns.tolist() == list(range(len(columns)))


def _factorized(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """A space is a symbol like any other, so text is taken as it stands."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise TypeError("A symbol must be hashable, as a string or a tuple is and a list is not.") from None
    return codes, distinct.tolist()


def _numbers(table: pd.DataFrame) -> np.ndarray:
    values = np.empty(table.shape)
    for place, (name, column) in enumerate(table.items()):
        cells = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
        if (kind := pd.api.types.infer_dtype(cells)) not in (*NUMBERS, "boolean") and cells.count():
            raise ValueError(
                f"The column {name!r} must hold numbers, and its values are of the kind {kind!r}."
            )
        values[:, place] = cells.to_numpy(float, na_value=np.nan)
        if np.isinf(values[:, place]).any():
            raise ValueError(f"The column {name!r} has an infinite value. Write NaN for a gap.")
    return values


def _counts(table: pd.DataFrame) -> np.ndarray:
    values = _numbers(table)
    if (odd := np.argwhere((values < 0) | (values > MOST_COUNT) | (values > np.floor(values)))).size:
        raise ValueError(
            f"Counts are whole numbers from 0 to {MOST_COUNT:,}, and the column {table.columns[odd[0, 1]]!r} "
            f"has {values[tuple(odd[0])]:g}. Measurements need emission='gaussian'."
        )
    return values
