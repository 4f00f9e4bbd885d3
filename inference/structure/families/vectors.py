"""Families whose draws are Gaussian vectors, and the one whose columns are independent.

A row of such a table is columns by parts, a mean and then a spread. Its cells lie end to end. A draw adds to
all of them, so passes over the data ask the family for whole sums, and never list a draw's cells.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from inference.structure.families.family import Cells, Family, Tensor
from inference.structure.families.normal import LEAST_RELATIVE_SD, LOG_ROOT_TWO_PI, NORMAL, NormalInverseGamma
from inference.structure.floors import NO_PRIOR
from inference.structure.moments import add_quadratic, empty_scores, moments


@dataclass(frozen=True, eq=False)
class Vectors:
    """Rows by columns, with zeros in the gaps."""

    values: np.ndarray
    seen: np.ndarray | None
    """Zero in the gaps and one elsewhere, if there are any."""

    @classmethod
    def of(cls, values: np.ndarray) -> Vectors:
        """From an array whose gaps are NaN."""
        values = np.ascontiguousarray(values, float)
        if not np.isnan(values.min(initial=0)):
            return cls(values, None)
        seen = ~np.isnan(values)
        return cls(np.where(seen, values, 0.0), seen.astype(float))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> Vectors:
        return Vectors(self.values.take(rows, 0), None if self.seen is None else self.seen.take(rows, 0))


class VectorFamily(Family):
    is_discrete = is_positive = False

    def __init__(self, width: int) -> None:
        self.width = width

    @abstractmethod
    def features(self, vectors: Vectors) -> np.ndarray:
        """What each vector adds to each cell."""

    @abstractmethod
    def add_scores(self, vectors: Vectors, naturals: np.ndarray, scores: np.ndarray) -> None:
        """Add `naturals @ features.T` to `empty_scores`."""

    @abstractmethod
    def statistics(self, vectors: Vectors, weights: np.ndarray) -> np.ndarray:
        """`weights @ features`. Weights past the last vector are ignored."""

    @abstractmethod
    def marginals(self, table: np.ndarray) -> np.ndarray:
        """Each column's mean and variance, on a last axis."""

    def scores(self, vectors: Vectors, naturals: np.ndarray) -> np.ndarray:
        """Rows of the table by vectors: the log likelihoods, less their constants."""
        scores = empty_scores(len(naturals), len(vectors))
        scores[...] = 0
        self.add_scores(vectors, naturals, scores)
        return scores[:, : len(vectors)]

    def counts(self, values: np.ndarray, row: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A table's cells, given each value's row of it, numbered flat."""
        counts, vectors = np.zeros(shape).reshape(-1, shape[-1]), Vectors.of(values)
        for each, own in groups_of(row):
            counts[each] = self.statistics(vectors[own], np.ones((1, len(own))))[0]
        return counts.reshape(shape)

    def log_likelihoods(self, values: np.ndarray, row: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Of each value under its own row of the flat table, less its constant."""
        found, vectors = np.empty(len(values)), Vectors.of(values)
        naturals = self.natural(table.reshape(-1, 1, *table.shape[-2:]))
        for each, own in groups_of(row):
            found[own] = self.scores(vectors[own], naturals[each])[0]
        return found

    def cells(self, value: np.ndarray) -> Cells:
        return list(enumerate(self.features(Vectors.of(value)).T))

    def log_constant(self, value: np.ndarray) -> np.ndarray:
        if np.isnan(value.min(initial=0)):
            return -LOG_ROOT_TWO_PI * np.sum(~np.isnan(value), axis=-1)
        return np.full(len(value), -LOG_ROOT_TWO_PI * self.width)

    def without_prior(self, prior: np.ndarray) -> np.ndarray:
        return NO_PRIOR * prior

    def refusal(self, values: np.ndarray) -> str | None:
        """Only the columns whose moments leave it in doubt are looked at."""
        total, sums, squares = moments(values, np.ones((1, len(values))))
        is_spread = sums[0] ** 2 * (1 + 2 * LEAST_RELATIVE_SD**2) < total * squares[0]
        doubtful = (values[:, column] for column in np.flatnonzero(~is_spread))
        return next(filter(None, (NORMAL.refusal(each[~np.isnan(each)]) for each in doubtful)), None)


def groups_of(row: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each number that occurs, with its places in order."""
    order = np.argsort(row, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(row[order])) + 1)
    return [(int(row[own[0]]), own) for own in parts if len(own)]


class IndependentNormals(VectorFamily, NormalInverseGamma):
    """A normal-inverse-gamma pair for each column. A vector may have gaps."""

    def from_parameters(self, centre: Tensor, weight: Tensor, shape: Tensor, rate: Tensor) -> np.ndarray:
        return _end_to_end(NORMAL.from_parameters(centre, weight, shape, rate))

    def parameters(self, posterior: np.ndarray) -> tuple[np.ndarray, ...]:
        return NORMAL.parameters(self._by_column(posterior))

    def natural(self, table: np.ndarray) -> np.ndarray:
        return _end_to_end(NORMAL.natural(table))

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        return _end_to_end(NORMAL.expected_natural(self._by_column(posterior)))

    def natural_of_unconstrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        return _end_to_end(NORMAL.natural_of_unconstrained(free, xp))

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        return NORMAL.log_normaliser(self._by_column(posterior)).sum(axis=-1)

    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        rows = table.reshape(-1, self.width, 2)
        return rng.normal(rows[row, :, 0], np.sqrt(rows[..., 1])[row])

    def marginals(self, table: np.ndarray) -> np.ndarray:
        return table

    def features(self, vectors: Vectors) -> np.ndarray:
        x = vectors.values
        return self._cells(np.ones_like(x) if vectors.seen is None else vectors.seen, x, x * x)

    def add_scores(self, vectors: Vectors, naturals: np.ndarray, scores: np.ndarray) -> None:
        by_column = self._by_column(naturals)
        constants = by_column[..., 0] + by_column[..., 3]
        if vectors.seen is None:
            scores += constants.sum(axis=1, keepdims=True)
        else:
            add_quadratic(vectors.seen, constants, np.zeros_like(constants), scores)
        add_quadratic(vectors.values, by_column[..., 1], by_column[..., 2], scores)

    def statistics(self, vectors: Vectors, weights: np.ndarray) -> np.ndarray:
        totals, sums, squares = moments(vectors.values, weights)
        sizes = totals[:, None] if vectors.seen is None else moments(vectors.seen, weights)[1]
        return self._cells(sizes, sums, squares)

    def _cells(self, sizes: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        cells = np.empty((*sums.shape, 4))
        cells[..., ::3], cells[..., 1], cells[..., 2] = sizes[..., None], sums, squares
        return _end_to_end(cells)

    def _by_column(self, cells: np.ndarray) -> np.ndarray:
        return cells.reshape(*cells.shape[:-1], self.width, 4)


def _end_to_end(cells: Tensor) -> Tensor:
    return cells.reshape(*cells.shape[:-2], 4 * cells.shape[-2])
