"""The collapsed Gibbs kernel for any structure.

A *factor* is one element of a draw. To resample a hidden value, take the factors that it enters out of
the counts, and weigh each candidate by the probability of putting them back one by one. That is exact
even when several of them share a row.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.compiled import inlined, kernel
from inference.families import GAMMA
from inference.structure import Arrays, Column, Structure

WORK_PER_CALL = 2**22


class _Factors(NamedTuple):
    row: np.ndarray
    """The factor's row among all tables' rows, when every hidden parent is zero."""
    parents: np.ndarray
    strides: np.ndarray
    """How many rows on each parent's value moves it. Unused places hold zero."""


class _Rows(NamedTuple):
    start: np.ndarray
    is_rate: np.ndarray
    prior: np.ndarray
    prior_total: np.ndarray
    counts: np.ndarray
    total: np.ndarray


class PlainKernel:
    def __init__(self, structure: Structure, hidden: Arrays) -> None:
        self._structure = structure
        # Hidden values come first, so that their places also number the variables to resample.
        draws = sorted(structure.unsettled, key=lambda draw: draw.observed is not None)
        self._first = dict(
            zip([d.name for d in draws], np.cumsum([0, *(d.size for d in draws)]), strict=False)
        )
        self._values = np.concatenate([draw.value(hidden) for draw in draws], dtype=np.int64)
        self._n_values = np.concatenate([np.full(draw.size, draw.n_values) for draw in structure.hidden])
        self._tables = list({draw.table.name: draw.table for draw in draws}.values())
        self._rows, first_row = self._lay_out_rows()
        self._factors = self._lay_out_factors(draws, first_row)
        self._entered = self._factors_by_variable()
        _add_all(self._factors, self._rows, self._values)

    def sweep(self, rng: np.random.Generator, warmth: float = 1.0) -> Iterator[None]:
        starts, n_hidden = self._entered.indptr, len(self._n_values)
        step = max(1, WORK_PER_CALL * n_hidden // (int(starts[-1]) * int(self._n_values.max())))
        for first in range(0, n_hidden, step):
            variables = (first, min(first + step, n_hidden), self._n_values, starts, self._entered.indices)
            _sweep(*variables, self._factors, self._rows, self._values, rng)
            yield

    def hidden(self) -> Arrays:
        return {d.name: self._values[self._first[d.name] :][: d.size].copy() for d in self._structure.hidden}

    def counts(self) -> Arrays:
        parts = np.split(self._rows.counts, np.cumsum([table.prior.size for table in self._tables])[:-1])
        return {
            table.name: part.reshape(table.prior.shape)
            for table, part in zip(self._tables, parts, strict=True)
        }

    def _lay_out_rows(self) -> tuple[_Rows, dict[str, int]]:
        settled = self._structure.settled_counts
        priors = [(t.prior + settled.get(t.name, 0.0)).reshape(-1, t.prior.shape[-1]) for t in self._tables]
        n_rows = [len(prior) for prior in priors]
        widths = np.repeat([prior.shape[1] for prior in priors], n_rows)
        rows = _Rows(
            start=np.cumsum(widths) - widths,
            is_rate=np.repeat([table.family is GAMMA for table in self._tables], n_rows),
            prior=np.concatenate([prior.ravel() for prior in priors]),
            prior_total=np.concatenate([prior.sum(axis=1) for prior in priors]),
            counts=np.zeros(widths.sum()),
            total=np.zeros(len(widths)),
        )
        return rows, dict(zip([table.name for table in self._tables], np.cumsum([0, *n_rows]), strict=False))

    def _lay_out_factors(self, draws: list, first_row: dict[str, int]) -> _Factors:
        shape = (len(self._values), max(1, *(len(draw.picks) for draw in draws)))
        factors = _Factors(np.zeros(shape[0], int), np.zeros(shape, int), np.zeros(shape, int))
        for draw in draws:
            own = slice(self._first[draw.name], self._first[draw.name] + draw.size)
            factors.row[own] = first_row[draw.table.name]
            for axis, pick in enumerate(draw.picks):
                stride = math.prod(draw.table.rows[axis + 1 :])
                if isinstance(pick, Column):
                    factors.row[own] += stride * pick.values.astype(int)
                else:
                    element = pick.via.values if pick.via else np.arange(draw.size)
                    factors.parents[own, axis] = self._first[pick.draw] + element
                    factors.strides[own, axis] = stride
        return factors

    def _factors_by_variable(self) -> sparse.csr_array:
        own = np.arange(len(self._n_values))
        child, place = np.nonzero(self._factors.strides)
        pairs = np.r_[own, self._factors.parents[child, place]], np.r_[own, child]
        return sparse.csr_array((np.ones(len(pairs[0]), bool), pairs))


@inlined
def _row(factor: int, factors: _Factors, values: np.ndarray) -> int:
    row = factors.row[factor]
    for place in range(factors.parents.shape[1]):
        row += factors.strides[factor, place] * values[factors.parents[factor, place]]
    return row


@inlined
def _add(factor: int, sign: float, factors: _Factors, rows: _Rows, values: np.ndarray) -> None:
    row, value = _row(factor, factors, values), values[factor]
    if rows.is_rate[row]:
        rows.counts[rows.start[row]] += sign * value
        rows.counts[rows.start[row] + 1] += sign
    else:
        rows.counts[rows.start[row] + value] += sign
        rows.total[row] += sign


@inlined
def _log_predictive(factor: int, factors: _Factors, rows: _Rows, values: np.ndarray) -> float:
    row, value = _row(factor, factors, values), values[factor]
    cell = rows.start[row]
    if rows.is_rate[row]:
        shape, rate = rows.prior[cell] + rows.counts[cell], rows.prior[cell + 1] + rows.counts[cell + 1]
        rising = math.lgamma(shape + value) - math.lgamma(shape)
        return rising + shape * math.log(rate) - (shape + value) * math.log(rate + 1)
    return math.log(
        (rows.prior[cell + value] + rows.counts[cell + value]) / (rows.prior_total[row] + rows.total[row])
    )


@kernel
def _add_all(factors: _Factors, rows: _Rows, values: np.ndarray) -> None:
    for factor in range(len(values)):
        _add(factor, 1.0, factors, rows, values)


@kernel
def _sweep(
    first: int,
    last: int,
    n_values: np.ndarray,
    starts: np.ndarray,
    entered: np.ndarray,
    factors: _Factors,
    rows: _Rows,
    values: np.ndarray,
    rng: np.random.Generator,
) -> None:
    for variable in range(first, last):
        own = entered[starts[variable] : starts[variable + 1]]
        for factor in own:
            _add(factor, -1.0, factors, rows, values)
        best, best_score = 0, -np.inf
        for candidate in range(n_values[variable]):
            values[variable] = candidate
            score = -math.log(rng.standard_exponential())  # The best of Gumbel-noised scores is a draw.
            for factor in own:
                score += _log_predictive(factor, factors, rows, values)
                _add(factor, 1.0, factors, rows, values)
            for factor in own:
                _add(factor, -1.0, factors, rows, values)
            if score > best_score:
                best, best_score = candidate, score
        values[variable] = best
        for factor in own:
            _add(factor, 1.0, factors, rows, values)
