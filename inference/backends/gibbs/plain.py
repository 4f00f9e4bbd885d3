"""The collapsed Gibbs kernel for any structure.

To resample a hidden value, take the factors that it enters out of the counts, and weigh each candidate by the
probability of putting them back one by one. That is exact even when several of them share a row. Where none
can, the candidates are weighed side by side.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from inference.backends.gibbs.factors import (
    CATEGORIES,
    GAUSSIAN,
    KINDS,
    RATE,
    FactorGraph,
    Factors,
    Variables,
)
from inference.base.compiled import in_place, inlined
from inference.structure.families import KNOWN, LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Table
from inference.structure.normal import LEAST_SPREAD
from inference.summing.tokens import WORK_PER_CALL

MOST_FACTORS = 2**26
LEAST_SHAPE_FOR_SERIES = 20
"""From here on, the series for log Gamma(a + 1/2) - log Gamma(a) is right to about 1e-12."""


class _Rows(NamedTuple):
    start: np.ndarray
    kind: np.ndarray
    learns: np.ndarray
    """One, or zero for a row of known probabilities."""
    prior: np.ndarray
    prior_total: np.ndarray
    counts: np.ndarray
    total: np.ndarray


class PlainKernel:
    def __init__(self, layout: FactorGraph, hidden: Arrays) -> None:
        self._layout, tables = layout, layout.tables
        self._values = np.concatenate([draw.value(hidden) for draw in layout.draws]).astype(np.int64)
        widths = np.repeat([table.prior.shape[-1] for table in tables], layout.n_rows)
        kind = np.repeat([KINDS.get(table.family, CATEGORIES) for table in tables], layout.n_rows)
        learns = np.repeat([1.0 - (table.family is KNOWN) for table in tables], layout.n_rows)
        cells, rows = (np.zeros((2, size)) for size in (widths.sum(), len(widths)))
        self._rows = _Rows(np.cumsum(widths) - widths, kind, learns, cells[0], rows[0], cells[1], rows[1])
        self._priors_of: dict[str, Table] = {}
        self._weights = np.empty(layout.variables.n_values.max(initial=1))
        _add_all(layout.factors, self._rows, self._values)

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        for table in self._layout.tables:
            self._set_prior(tables.get(table.name, table))
        variables, factors = self._layout.variables, self._layout.factors
        n_variables, work = len(variables.place), len(variables.factors) * len(self._weights)
        step = max(1, WORK_PER_CALL * n_variables // max(work, 1))
        for first in range(0, n_variables, step):
            uniforms = rng.random(min(step, n_variables - first))
            _sweep(first, uniforms, variables, factors, self._rows, self._values, self._weights)
            yield

    def hidden(self) -> Arrays:
        layout = self._layout
        return {draw.name: self._values[layout.own[draw.name]].copy() for draw in layout.structure.hidden}

    def counts(self) -> Arrays:
        return {table.name: self._cells(self._rows.counts, table) for table in self._layout.tables}

    def _cells(self, cells: np.ndarray, table: Table) -> np.ndarray:
        first = self._rows.start[self._layout.first_row[table.name]]
        return cells[first : first + table.prior.size].reshape(table.prior.shape)

    def _set_prior(self, table: Table) -> None:
        if self._priors_of.get(table.name) is not table:
            self._priors_of[table.name], prior = table, self._cells(self._rows.prior, table)
            prior[...] = table.prior + self._layout.structure.observed_counts.get(table.name, 0.0)
            totals = prior.sum(axis=-1).ravel()
            self._rows.prior_total[self._layout.first_row[table.name] :][: len(totals)] = totals


@in_place
def _add_all(factors: Factors, rows: _Rows, values: np.ndarray) -> None:
    for factor in range(len(values)):
        row = _row(factor, -1, factors.row, factors.parents, factors.moves_from, factors.moves, values)
        _add(row, values[factor], factors.reals[factor], 1.0, rows.start, rows.kind, rows.counts, rows.total)


@inlined
def _row(
    factor: int,
    but: int,
    rows: np.ndarray,
    parents: np.ndarray,
    moves_from: np.ndarray,
    moves: np.ndarray,
    values: np.ndarray,
) -> np.uint64:
    """A factor's row, leaving out the move that the variable `but` makes."""
    row = rows[factor]
    for place in range(parents.shape[1]):
        parent = parents[factor, place]
        if parent >= 0 and parent != but:
            row += moves[moves_from[factor, place] + values[parent]]
    return row


@inlined
def _add(
    row: int,
    value: int,
    real: float,
    sign: float,
    start: np.ndarray,
    kind: np.ndarray,
    counts: np.ndarray,
    total: np.ndarray,
) -> None:
    if kind[row] == GAUSSIAN:
        counts[start[row]] += sign
        counts[start[row] + 1] += sign * real
        counts[start[row] + 2] += sign * real * real
        counts[start[row] + 3] += sign
    elif kind[row] == RATE:
        counts[start[row]] += sign * value
        counts[start[row] + 1] += sign
    else:
        counts[start[row] + value] += sign
        total[row] += sign


@inlined
def _log_student(value: float, cell: int, prior: np.ndarray, counts: np.ndarray) -> float:
    """The predictive density of a Gaussian row whose cells start at `cell`, less a constant."""
    weight, total = prior[cell] + counts[cell], prior[cell + 1] + counts[cell + 1]
    squares, shape = prior[cell + 2] + counts[cell + 2], (prior[cell + 3] + counts[cell + 3]) / 2
    width = max(squares - total * total / weight, LEAST_SPREAD * squares) * (weight + 1) / weight
    tail = (shape + 0.5) * math.log1p((value - total / weight) ** 2 / width)
    if shape < LEAST_SHAPE_FOR_SERIES:
        return math.lgamma(shape + 0.5) - math.lgamma(shape) - math.log(width) / 2 - tail
    t = 1 / (shape * shape)
    return math.log(shape / width) / 2 - (1 / 8 - t * (1 / 192 - t / 640)) / shape - tail


@in_place
def _sweep(
    first: int,
    uniforms: np.ndarray,
    variables: Variables,
    factors: Factors,
    rows: _Rows,
    values: np.ndarray,
    weights: np.ndarray,
) -> None:
    places, n_values, shares_table, side_by_side, starts, entered = variables
    first_rows, parents, moves_from, moves, reals = factors
    start, kind, learns, prior, prior_total, counts, total = rows

    def row_of(factor: int, but: int) -> int:
        return _row(factor, but, first_rows, parents, moves_from, moves, values)

    def add(factor: int, sign: float) -> None:
        _add(row_of(factor, -1), values[factor], reals[factor], sign, start, kind, counts, total)

    def probability(row: int, value: int) -> float:
        at, cell = np.uint64(row), np.uint64(start[np.uint64(row)] + value)
        return (prior[cell] + learns[at] * counts[cell]) / (prior_total[at] + learns[at] * total[at])

    def log_probability(row: int, factor: int) -> float:
        value, cell = values[factor], start[row]
        if kind[row] == CATEGORIES:
            return math.log(probability(row, value)) if prior[cell + value] > ZERO else LOG_ZERO
        if kind[row] == GAUSSIAN:
            return _log_student(reals[factor], cell, prior, counts)
        shape, rate = prior[cell] + counts[cell], prior[cell + 1] + counts[cell + 1]
        return (
            math.lgamma(shape + value)
            - math.lgamma(shape)
            + shape * math.log(rate)
            - (shape + value) * math.log(rate + 1)
        )

    for i in range(first, first + len(uniforms)):
        variable, size, own = places[i], n_values[i], range(starts[i], starts[i + 1])
        for j in own:
            add(entered[j], -1.0)
        if side_by_side[i]:
            row = row_of(variable, -1)
            for value in range(size):
                weights[value] = probability(row, value)
            for j in own:
                for place in range(parents.shape[1]):
                    if parents[entered[j], place] == variable:
                        row, seen = row_of(entered[j], variable), values[entered[j]]
                        at = moves_from[entered[j], place]
                        for value in range(size):
                            weights[value] *= probability(row + moves[np.uint64(at + value)], seen)
        else:
            peak = -np.inf
            for value in range(size):
                values[variable], weights[value] = value, 0.0
                for j in own:
                    weights[value] += log_probability(row_of(entered[j], -1), entered[j])
                    if shares_table[i]:
                        add(entered[j], 1.0)
                if shares_table[i]:
                    for j in own:
                        add(entered[j], -1.0)
                peak = max(peak, weights[value])
            for value in range(size):
                weights[value] = math.exp(weights[value] - peak)
        for value in range(1, size):
            weights[value] += weights[value - 1]
        target, chosen = uniforms[i - first] * weights[size - 1], 0
        for value in range(size - 1):
            chosen += weights[value] <= target
        values[variable] = chosen
        for j in own:
            add(entered[j], 1.0)
