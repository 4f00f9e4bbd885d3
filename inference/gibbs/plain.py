"""The collapsed Gibbs kernel for any structure.

A *factor* is one element of a draw. To resample a hidden value, take the factors that it enters out of
the counts, and weigh each candidate by the probability of putting them back one by one. That is exact
even when several of them share a row. Where none can, the candidates are weighed side by side.
"""

import math
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from inference.compiled import inlined, kernel
from inference.families import GAMMA, KNOWN
from inference.normal import LEAST_SPREAD, NORMAL
from inference.structure import Arrays, Column, Draw, Structure, Table
from inference.tokens import WORK_PER_CALL

MOST_FACTORS = 2**26
MOST_SIDE_BY_SIDE = 8
"""More factors than this could make a product of probabilities underflow."""
CATEGORIES, RATE, GAUSSIAN = range(3)
KINDS = {GAMMA: RATE, NORMAL: GAUSSIAN}


class _Factors(NamedTuple):
    row: np.ndarray
    """The factor's row among all tables' rows, before its hidden parents move it."""
    parents: np.ndarray
    moves_from: np.ndarray
    moves: np.ndarray
    """From each parent's `moves_from` on: how many rows each of its values moves the factor."""
    reals: np.ndarray
    """The value of a factor that is Gaussian."""


class _Rows(NamedTuple):
    start: np.ndarray
    kind: np.ndarray
    learns: np.ndarray
    """One, or zero for a row of known probabilities."""
    prior: np.ndarray
    prior_total: np.ndarray
    counts: np.ndarray
    total: np.ndarray


class _Variables(NamedTuple):
    place: np.ndarray
    n_values: np.ndarray
    side_by_side: np.ndarray
    starts: np.ndarray
    factors: np.ndarray


_LAYOUTS: WeakKeyDictionary[Structure, tuple[_Factors, _Variables]] = WeakKeyDictionary()
"""Most of a kernel's memory, which a run's chains share."""
_LAYING_OUT = threading.Lock()


class PlainKernel:
    def __init__(self, structure: Structure, hidden: Arrays) -> None:
        self._structure, draws = structure, structure.unsettled
        ends = np.cumsum([draw.size for draw in draws])
        self._own = {draw.name: slice(end - draw.size, end) for draw, end in zip(draws, ends, strict=True)}
        self._values = np.concatenate([draw.value(hidden) for draw in draws]).astype(np.int64)
        self._tables = list({draw.table.name: draw.table for draw in draws}.values())
        n_rows = [math.prod(table.rows) for table in self._tables]
        widths = np.repeat([table.prior.shape[-1] for table in self._tables], n_rows)
        kind, learns = (
            np.repeat(each, n_rows)
            for each in zip(
                *((KINDS.get(t.family, CATEGORIES), 1.0 - (t.family is KNOWN)) for t in self._tables),
                strict=True,
            )
        )
        cells, rows = (np.zeros((2, size)) for size in (widths.sum(), len(widths)))
        self._rows = _Rows(np.cumsum(widths) - widths, kind, learns, cells[0], rows[0], cells[1], rows[1])
        self._first_row = dict(
            zip([table.name for table in self._tables], np.cumsum([0, *n_rows]), strict=False)
        )
        self._priors_of: dict[str, Table] = {}
        with _LAYING_OUT:
            if structure not in _LAYOUTS:
                factors = self._lay_out_factors(draws)
                _LAYOUTS[structure] = factors, self._lay_out_variables(draws, factors)
        self._factors, self._variables = _LAYOUTS[structure]
        _add_all(self._factors, self._rows, self._values)

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        for table in self._tables:
            self._set_prior(tables.get(table.name, table))
        variables = self._variables
        n_variables, work = (
            len(variables.place),
            len(variables.factors) * int(variables.n_values.max(initial=1)),
        )
        step = max(1, WORK_PER_CALL * n_variables // max(work, 1))
        for first in range(0, n_variables, step):
            _sweep(
                first, min(first + step, n_variables), variables, self._factors, self._rows, self._values, rng
            )
            yield

    def hidden(self) -> Arrays:
        return {draw.name: self._values[self._own[draw.name]].copy() for draw in self._structure.hidden}

    def counts(self) -> Arrays:
        return {table.name: self._cells(self._rows.counts, table) for table in self._tables}

    def _cells(self, cells: np.ndarray, table: Table) -> np.ndarray:
        return cells[self._rows.start[self._first_row[table.name]] :][: table.prior.size].reshape(
            table.prior.shape
        )

    def _set_prior(self, table: Table) -> None:
        if self._priors_of.get(table.name) is not table:
            self._priors_of[table.name], prior = table, self._cells(self._rows.prior, table)
            prior[...] = table.prior + (self._structure.settled_counts.get(table.name, 0.0))
            self._rows.prior_total[self._first_row[table.name] :][: math.prod(table.rows)] = prior.sum(
                axis=-1
            ).ravel()

    def _lay_out_factors(self, draws: tuple[Draw, ...]) -> _Factors:
        shape = len(self._values), max(1, *(len(draw.parents) for draw in draws))
        row, parents, moves_from = np.zeros(shape[0], int), np.full(shape, -1), np.zeros(shape, int)
        moves = [np.zeros(1, int)]
        for draw in draws:
            own, place = self._own[draw.name], 0
            row[own] = self._first_row[draw.table.name]
            for axis, pick in enumerate(draw.picks):
                stride = math.prod(draw.table.rows[axis + 1 :])
                if isinstance(pick, Column):
                    row[own] += stride * pick.values.astype(int)
                    continue
                lookup = (
                    np.arange(draw.table.rows[axis])[None] if pick.lookup is None else pick.lookup.astype(int)
                )
                parents[own, place] = self._own[pick.draw].start + (
                    pick.via.values if pick.via else np.arange(draw.size)
                )
                moves_from[own, place] = sum(map(len, moves)) + (
                    lookup.shape[1] * pick.key.values.astype(int) if pick.key else 0
                )
                moves.append(stride * lookup.ravel())
                place += 1
        reals = np.zeros(shape[0])
        for draw in draws:
            if draw.table.family is NORMAL:
                reals[self._own[draw.name]] = draw.observed
        return _Factors(row, parents, moves_from, np.concatenate(moves), reals)

    def _lay_out_variables(self, draws: tuple[Draw, ...], factors: _Factors) -> _Variables:
        """The hidden values in the program's order, each with the factors that it enters."""
        free, n_values = np.zeros(len(self._values), bool), np.zeros(len(self._values), int)
        table = np.empty(len(self._values), int)
        for draw in draws:
            own = self._own[draw.name]
            free[own] = draw.observed is None and (draw.clamped is None or draw.clamped < 0)
            n_values[own], table[own] = draw.n_values, self._tables.index(draw.table)
        child, place = np.nonzero(factors.parents >= 0)
        every = np.arange(len(free))
        variable, factor = np.r_[every, factors.parents[child, place]], np.r_[every, child]
        ones = np.ones(len(factor), np.int32)
        entered, uses = (sparse.csr_array((ones, (variable, each)))[free] for each in (factor, table[factor]))
        in_logs = np.array([each.family in KINDS for each in self._tables])[: uses.shape[1]]
        simple = (uses.sum(axis=1) == np.diff(uses.indptr)) & (uses @ in_logs.astype(int) == 0)
        simple &= np.diff(entered.indptr) <= MOST_SIDE_BY_SIDE
        return _Variables(
            np.flatnonzero(free),
            n_values[free],
            simple,
            entered.indptr.astype(int),
            entered.indices.astype(int),
        )


@kernel
def _add_all(factors: _Factors, rows: _Rows, values: np.ndarray) -> None:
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
    return math.lgamma(shape + 0.5) - math.lgamma(shape) - math.log(width) / 2 - tail


@kernel
def _sweep(
    first: int,
    last: int,
    variables: _Variables,
    factors: _Factors,
    rows: _Rows,
    values: np.ndarray,
    rng: np.random.Generator,
) -> None:
    places, n_values, side_by_side, starts, entered = variables
    first_rows, parents, moves_from, moves, reals = factors
    start, kind, learns, prior, prior_total, counts, total = rows
    weights = np.empty(n_values.max())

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
            return math.log(probability(row, value))
        if kind[row] == GAUSSIAN:
            return _log_student(reals[factor], cell, prior, counts)
        shape, rate = prior[cell] + counts[cell], prior[cell + 1] + counts[cell + 1]
        return (
            math.lgamma(shape + value)
            - math.lgamma(shape)
            + shape * math.log(rate)
            - (shape + value) * math.log(rate + 1)
        )

    for i in range(first, last):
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
                        row, seen, at = (
                            row_of(entered[j], variable),
                            values[entered[j]],
                            moves_from[entered[j], place],
                        )
                        for value in range(size):
                            weights[value] *= probability(row + moves[np.uint64(at + value)], seen)
        else:
            peak = -np.inf
            for value in range(size):
                values[variable], weights[value] = value, 0.0
                for j in own:
                    weights[value] += log_probability(row_of(entered[j], -1), entered[j])
                    add(entered[j], 1.0)
                for j in own:
                    add(entered[j], -1.0)
                peak = max(peak, weights[value])
            for value in range(size):
                weights[value] = math.exp(weights[value] - peak)
        for value in range(1, size):
            weights[value] += weights[value - 1]
        target, chosen = rng.random() * weights[size - 1], 0
        for value in range(size - 1):
            chosen += weights[value] <= target
        values[variable] = chosen
        for j in own:
            add(entered[j], 1.0)
