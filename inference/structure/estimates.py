"""A table's mean given one state of a chain, in the forms that recording needs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from inference.base.compiled import kernel
from inference.structure.broadcast import compact, row_priors
from inference.structure.families.dirichlet import log_rising, row_totals
from inference.structure.graph import Arrays, Table, Variable

MOST_PENDING_PRIORS = 64
LEAST_LAZY_CELLS = 2**14


class RunningSum:
    """A sum of a table's means. Multiples of its priors are kept apart, so that sparse terms stay cheap."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._weights: list[np.ndarray] = []
        self._priors: list[np.ndarray] = []

    def add_prior(self, prior: np.ndarray, row_weights: np.ndarray) -> None:
        if self._priors and self._priors[-1] is prior:
            self._weights[-1] = self._weights[-1] + row_weights
            return
        if len(self._priors) >= (MOST_PENDING_PRIORS if len(compact(prior)) == 1 else 1):
            self.dense()
        self._priors.append(prior)
        self._weights.append(row_weights)

    def dense(self) -> np.ndarray:
        if self._priors:
            self.values += self._pending()
            self._weights, self._priors = [], []
        return self.values

    def peek(self) -> np.ndarray:
        """The sum, with no effect on how later terms round."""
        return self.values + self._pending() if self._priors else self.values

    def _pending(self) -> np.ndarray:
        return np.einsum("sr,src->rc", self._weights, list(map(compact, self._priors)))


class Estimate:
    _naturals: np.ndarray | None = None

    def __init__(self, table: Any, mean: np.ndarray, naturals: np.ndarray | None = None) -> None:
        """`naturals` are the mean's natural parameters, if they are at hand."""
        self.table, self._mean, self._naturals = table, mean, naturals

    @property
    def memory_order(self) -> Any:
        return "F" if np.isfortran(self._mean) else "C"

    def empty_sum(self) -> RunningSum:
        return RunningSum(np.zeros(self.table.shape, order=self.memory_order))

    def dense(self) -> np.ndarray:
        return self._mean

    def natural_at(self, index: tuple[Any, ...]) -> np.ndarray:
        if self._naturals is not None:
            return self._naturals[index]
        return self.table.family.natural_at(self._mean, index)

    def add_to(self, total: RunningSum) -> None:
        total.values += self._mean


type Estimates = dict[str, Estimate]


def posterior_means(tables: tuple[Table, ...], counts: Arrays) -> Estimates:
    return {table.name: Estimate(table, table.family.mean(table.posterior(counts))) for table in tables}


def with_values(means: Estimates, variables: tuple[Variable, ...], values: Arrays) -> Estimates:
    """The means, and for other variables their present values."""
    return means | {each.name: Estimate(each, np.asarray(values[each.name])) for each in variables}


class DeferredEstimate(Estimate):
    """One of some means that are costly, and that an optimiser needs only at its end."""

    def __init__(self, variable: Variable, means: Callable[[], Arrays]) -> None:
        self.table, self._means = variable, means

    @property
    def _mean(self) -> np.ndarray:  # type: ignore[override]
        return np.asarray(self._means()[self.table.name])


class LazyEstimate(Estimate):
    """The mean of a Dirichlet table, for an optimiser, most of whose steps need only a few of its cells."""

    def __init__(self, table: Table, counts: np.ndarray) -> None:
        self.table, self._counts = table, counts

    @cached_property
    def _mean(self) -> np.ndarray:  # type: ignore[override]
        return self.table.family.mean(self.table.posterior({self.table.name: self._counts}))

    @cached_property
    def _totals(self) -> np.ndarray:
        totals = row_totals(self._counts) + row_priors(self.table.prior)[..., None]
        return np.broadcast_to(totals, self.table.shape)

    def natural_at(self, index: tuple[Any, ...]) -> np.ndarray:
        return np.log((self._counts[index] + self.table.prior[index]) / self._totals[index])


def lazy_means(tables: tuple[Table, ...], counts: Arrays) -> Estimates:
    """As `posterior_means`, for counts that will not change while these are in use."""
    large = (
        table for table in tables if table.family.learns_categories and table.prior.size > LEAST_LAZY_CELLS
    )
    lazy: Estimates = {table.name: LazyEstimate(table, counts[table.name]) for table in large}
    return posterior_means(tuple(table for table in tables if table.name not in lazy), counts) | lazy


class SparseEstimate(Estimate):
    """The mean of a Dirichlet matrix whose counts are mostly zero. Only `dense` visits every cell."""

    def __init__(self, table: Table, counts: sparse.csr_array | sparse.csc_array) -> None:
        self.table, self._counts = table, counts
        self._totals = counts @ np.ones(table.shape[1])
        self._row_priors = row_priors(table.prior)
        self._per_count = 1 / (self._row_priors + self._totals)

    @property
    def memory_order(self) -> Any:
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
        if isinstance(index[0], slice):
            return np.log(self.dense()[index])
        row, cell = np.broadcast_arrays(*index)
        counts = self._counts[row.ravel(), cell.ravel()].reshape(row.shape)
        return np.log((counts + self.table.prior[row, cell]) * self._per_count[row])

    def add_to(self, total: RunningSum) -> None:
        counts, by_row = self._counts, self._counts.format == "csr"
        values = total.values if by_row else total.values.T
        _add_scaled(counts.indptr, counts.indices, counts.data, self._per_count, by_row, values)
        total.add_prior(self.table.prior, self._per_count)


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
