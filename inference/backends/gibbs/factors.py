"""Any structure as flat arrays, for the plain kernel.

A *factor* is one element of an incomplete draw, and a *variable* is a factor whose value is hidden. The rows
of all the tables are numbered end to end.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.structure.graph import Arrays, IndexColumn, Structure

MOST_SIDE_BY_SIDE = 8
"""More factors than this could make a product of probabilities underflow."""


class Factors(NamedTuple):
    row: np.ndarray
    """The factor's row among all tables' rows, before its hidden parents move it."""
    parents: np.ndarray
    moves_from: np.ndarray
    moves: np.ndarray
    """From each parent's `moves_from` on: how many rows each of its values moves the factor."""
    numbers: np.ndarray
    """The data that are not categories. Such a factor's value is its place among them."""
    statistics: np.ndarray
    """What each of those adds to the cells of its row."""


class Variables(NamedTuple):
    place: np.ndarray
    n_values: np.ndarray
    shares_table: np.ndarray
    """Whether two of the factors that it enters draw from one table."""
    side_by_side: np.ndarray
    """Whether they share none, and are a few categories."""
    starts: np.ndarray
    factors: np.ndarray


class DrawLinks:
    """Most of a kernel's memory, which a run's chains share."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.draws = structure, structure.incomplete
        ends = np.cumsum([draw.size for draw in self.draws])
        self.own = {d.name: slice(end - d.size, end) for d, end in zip(self.draws, ends, strict=True)}
        self.tables = list({draw.table.name: draw.table for draw in self.draws}.values())
        self.n_rows = [math.prod(table.rows) for table in self.tables]
        self.first_row = dict(zip((t.name for t in self.tables), np.cumsum([0, *self.n_rows]), strict=False))
        self._numeric = [draw for draw in self.draws if not draw.table.family.is_categorical]
        self.factors = self._factors(ends[-1])
        self.variables = self._variables(ends[-1])

    def values(self, hidden: Arrays) -> np.ndarray:
        """Each factor's category, or its place among the numbers."""
        values = {draw.name: draw.value(hidden) for draw in self.draws} | self._places()
        return np.concatenate(list(values.values()), dtype=np.int64)

    def _places(self) -> Arrays:
        ends = np.cumsum([draw.size for draw in self._numeric])
        return {d.name: np.arange(end - d.size, end) for d, end in zip(self._numeric, ends, strict=True)}

    def _numbers(self) -> tuple[np.ndarray, np.ndarray]:
        numbers, places = np.zeros(sum(draw.size for draw in self._numeric)), self._places()
        most_cells = max((draw.table.prior.shape[-1] for draw in self._numeric), default=0)
        statistics = np.zeros((len(numbers), most_cells))
        for draw in self._numeric:
            numbers[places[draw.name]] = draw.observed
            for cell, amount in draw.table.family.cells(draw.value({})):
                statistics[places[draw.name], cell] += amount
        return numbers, statistics

    def _factors(self, n_factors: int) -> Factors:
        shape = n_factors, max(1, *(len(draw.parents) for draw in self.draws))
        row, parents, moves_from = np.zeros(n_factors, int), np.full(shape, -1), np.zeros(shape, int)
        moves = [np.zeros(1, int)]
        for draw in self.draws:
            own, place = self.own[draw.name], 0
            row[own] = self.first_row[draw.table.name]
            for axis, pick in enumerate(draw.picks):
                stride = math.prod(draw.table.rows[axis + 1 :])
                if isinstance(pick, IndexColumn):
                    row[own] += stride * pick.values.astype(int)
                    continue
                lookup = np.arange(draw.table.rows[axis])[None] if pick.lookup is None else pick.lookup
                element = pick.via.values if pick.via else np.arange(draw.size)
                key = pick.key.values.astype(int) if pick.key else 0
                parents[own, place] = self.own[pick.draw].start + element
                moves_from[own, place] = sum(map(len, moves)) + lookup.shape[1] * key
                moves.append(stride * lookup.astype(int).ravel())
                place += 1
        return Factors(row, parents, moves_from, np.concatenate(moves), *self._numbers())

    def _variables(self, n_factors: int) -> Variables:
        """The hidden values in the program's order, each with the factors that it enters."""
        free, (n_values, table) = np.zeros(n_factors, bool), np.zeros((2, n_factors), int)
        for draw in self.draws:
            own = self.own[draw.name]
            free[own] = draw.observed is None and (draw.clamped is None or draw.clamped < 0)
            n_values[own], table[own] = draw.n_values, self.tables.index(draw.table)
        child, place = np.nonzero(self.factors.parents >= 0)
        every = np.arange(n_factors)
        variable, factor = np.r_[every, self.factors.parents[child, place]], np.r_[every, child]
        ones = np.ones(len(factor), np.int32)
        entered, uses = (sparse.csr_array((ones, (variable, each)))[free] for each in (factor, table[factor]))
        in_logs = np.array([not each.family.is_categorical for each in self.tables], int)[: uses.shape[1]]
        shares = uses.sum(axis=1) > np.diff(uses.indptr)
        simple = ~shares & (uses @ in_logs == 0) & (np.diff(entered.indptr) <= MOST_SIDE_BY_SIDE)
        starts, factors = entered.indptr.astype(int), entered.indices.astype(int)
        return Variables(np.flatnonzero(free), n_values[free], shares, simple, starts, factors)
