"""A table's mean given one state of a chain, in the forms that recording needs."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from inference.compiled import kernel
from inference.families import compact, log_rising
from inference.structure import Arrays, Table


class RunningSum:
    """A sum of a table's means. Multiples of the prior are kept apart, so that sparse terms stay cheap."""

    def __init__(self, table: Table, order: Any) -> None:
        self._prior = compact(table.prior)
        self.values = np.zeros(table.shape, order=order)
        self.prior_weights: Any = None

    def dense(self) -> np.ndarray:
        if self.prior_weights is not None:
            self.values += self.prior_weights[:, None] * self._prior
            self.prior_weights = None
        return self.values


class Estimate:
    def __init__(self, table: Table, mean: np.ndarray) -> None:
        self.table, self._mean = table, mean

    @property
    def memory_order(self) -> str:
        return "F" if np.isfortran(self._mean) else "C"

    def dense(self) -> np.ndarray:
        return self._mean

    def natural_at(self, index: tuple[Any, ...]) -> np.ndarray:
        return self.table.family.natural_at(self._mean, index)

    def add_to(self, total: RunningSum) -> None:
        total.values += self._mean


type Estimates = dict[str, Estimate]


def posterior_means(tables: tuple[Table, ...], counts: Arrays) -> Estimates:
    return {table.name: Estimate(table, table.family.mean(table.posterior(counts))) for table in tables}


class SparseEstimate(Estimate):
    """The mean of a Dirichlet matrix whose counts are mostly zero. Only `dense` visits every cell."""

    def __init__(self, table: Table, counts: sparse.csr_array | sparse.csc_array) -> None:
        self.table, self._counts = table, counts
        prior = compact(table.prior)
        self._row_priors = prior.sum(axis=1) * (table.shape[1] // prior.shape[1])
        self._totals = counts @ np.ones(table.shape[1])
        self._per_count = 1 / (self._row_priors + self._totals)

    @property
    def memory_order(self) -> str:
        return "F" if self._counts.format == "csc" else "C"

    @cached_property
    def counts(self) -> np.ndarray:
        return self._counts.astype(np.float32).toarray(self.memory_order)

    def log_evidence(self) -> float:
        prior = compact(self.table.prior)
        if prior.size > 1:
            prior = self.table.prior[self._counts.tocoo().coords]
        return log_rising(prior, self._counts.data) - log_rising(self._row_priors, self._totals)

    def dense(self) -> np.ndarray:
        return self.table.family.mean(self.table.posterior({self.table.name: self.counts}))

    def natural_at(self, index: tuple[Any, ...]) -> np.ndarray:
        row, cell = np.broadcast_arrays(*index)
        counts = self._counts[row.ravel(), cell.ravel()].reshape(row.shape)
        return np.log((counts + self.table.prior[row, cell]) * self._per_count[row])

    def add_to(self, total: RunningSum) -> None:
        counts, by_row = self._counts, self._counts.format == "csr"
        values = total.values if by_row else total.values.T
        _add_scaled(counts.indptr, counts.indices, counts.data, self._per_count, by_row, values)
        total.prior_weights = self._per_count + (0 if total.prior_weights is None else total.prior_weights)


@kernel
def _add_scaled(
    starts: np.ndarray,
    minor: np.ndarray,
    count: np.ndarray,
    scale: np.ndarray,
    by_major: bool,
    total: np.ndarray,
) -> None:
    for major in range(len(starts) - 1):
        for entry in range(np.uint64(starts[major]), np.uint64(starts[major + 1])):
            place = np.uint64(minor[entry])
            total[major, place] += count[entry] * scale[np.uint64(major) if by_major else place]
