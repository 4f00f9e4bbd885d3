"""Draws as matrices, from a level's elements to the distinct cells that their data pick.

Repeats then cost nothing, and a sum over a document's words, or a row's columns, is one matrix product.
Arrays have elements or cells on their first axis, and an axis for each hidden draw after it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Table, add_counts

type Natural = Callable[[Table, tuple[Any, ...]], Any]
"""Gives a table's natural parameters at an index, which is of arrays, or of slices for them all."""

LEAST_DENSITY = 0.25


def at_values(tables: Arrays) -> Natural:
    return lambda table, index: table.family.natural_at(tables[table.name], index)


def at_naturals(naturals: dict[str, Any]) -> Natural:
    return lambda table, index: naturals[table.name][index]


@dataclass(frozen=True)
class TableCells:
    """`size` picks from a table, each for every joint value of the hidden draws that it depends on."""

    table: Table
    index: tuple[np.ndarray, ...]
    size: int

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.size, *np.broadcast_shapes(*(each.shape for each in self.index))[1:])

    @cached_property
    def is_whole(self) -> bool:
        """Whether they are the table itself, cell for cell, which then needs no gathering or scattering."""
        shape = self.table.prior.shape
        grids: Any = np.indices(shape, sparse=True)
        return self.shape == shape and all(np.all(a == b) for a, b in zip(self.index, grids, strict=True))

    def logs(self, natural: Natural, xp: ModuleType) -> Any:
        index = (slice(None),) * len(self.shape) if self.is_whole else self.index
        values = np.log(self.table.prior[index]) if self.table.family.is_known else natural(self.table, index)
        if self.table.has_zeros:
            values = xp.where(self.table.prior[index] > ZERO, values, LOG_ZERO)
        return values if values.shape == self.shape else xp.broadcast_to(values, self.shape)

    def add(self, counts: Arrays, amounts: np.ndarray) -> None:
        name = self.table.name
        if self.is_whole:
            counts[name] = counts[name] + amounts if name in counts else amounts
        else:
            add_counts(counts, self.table, self.index, amounts)


@dataclass(frozen=True)
class SummedTerm:
    """Cells of one shape, end to end, and how much of each the elements have. None is one each, in order."""

    cells: tuple[TableCells, ...]
    matrix: Any

    def log_weights(self, natural: Natural, xp: ModuleType) -> Any:
        logs = [each.logs(natural, xp) for each in self.cells]
        if self.matrix is None:
            return logs[0]
        values, n_elements = xp.concatenate(logs) if len(logs) > 1 else logs[0], self.matrix.shape[0]
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        if not sparse.issparse(self.matrix):
            # With the elements last in memory, sums over a few hidden values run in vector registers.
            sums = (flat.T @ self.matrix.T).T
        elif xp is np:
            sums = self.matrix @ flat
        else:
            entries = self.matrix.tocoo()
            sums = sum_by(entries.data[:, None] * flat[entries.col], entries.row, n_elements, xp)
        return sums.reshape(n_elements, *values.shape[1:])

    def add_counts(self, counts: Arrays, posterior: np.ndarray) -> None:
        if all(each.table.family.is_known for each in self.cells):
            return
        shape, first = self.cells[0].shape, 0
        absent = tuple(axis for axis in range(1, len(shape)) if shape[axis] == 1 < posterior.shape[axis])
        own = posterior.sum(axis=absent, keepdims=True) if absent else posterior
        if self.matrix is not None:
            own = self.matrix.T @ own.reshape(len(own), math.prod(shape[1:]))
        for each in self.cells:
            amounts = own[first : (first := first + each.size)].reshape(each.shape)
            if not each.table.family.is_known:
                each.add(counts, amounts)

    def of_elements(self, elements: np.ndarray) -> SummedTerm:
        if self.matrix is not None:
            return SummedTerm(self.cells, self.matrix[elements])
        (cells,) = self.cells
        index = tuple(each[elements] if len(each) > 1 else each for each in cells.index)
        return SummedTerm((TableCells(cells.table, index, len(elements)),), None)


def as_terms(draws: list[tuple[TableCells, sparse.coo_array]]) -> list[SummedTerm]:
    """Matrices that are mostly full are joined into a dense one for each shape of cells."""
    terms, full = [], defaultdict(list)
    for cells, matrix in draws:
        if _is_identity(matrix):
            terms.append(SummedTerm((cells,), None))
        elif matrix.nnz < LEAST_DENSITY * math.prod(matrix.shape):
            terms.append(SummedTerm((cells,), matrix.tocsr()))
        else:
            full[cells.shape[1:]].append((cells, matrix.toarray()))
    return terms + [
        SummedTerm(tuple(cells for cells, _ in alike), np.hstack([matrix for _, matrix in alike]))
        for alike in full.values()
    ]


def _is_identity(matrix: sparse.coo_array) -> bool:
    return matrix.shape[0] == matrix.shape[1] == matrix.nnz and bool(np.all(matrix.diagonal() == 1))


def sum_by(terms: Any, group: np.ndarray, n_groups: int, xp: ModuleType) -> Any:
    sums = xp.zeros((n_groups, *terms.shape[1:]))
    if xp is not np:
        return sums.at[group].add(terms)
    np.add.at(sums, group, terms)
    return sums
