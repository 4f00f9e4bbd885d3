"""Collapsed Gibbs on a few vectors of independent columns, each cell of which is then a draw of its own.

While the cells are few, that costs no more than drawing the tables, and it mixes better.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.plain import PlainKernel
from inference.structure.families import NORMAL
from inference.structure.families.vectors import IndependentNormals
from inference.structure.graph import Arrays, Draw, IndexColumn, Structure, Table
from inference.summing.enumeration import restricted

MOST_WEIGHED_CELLS = 2**13


def has_few_cells(structure: Structure) -> bool:
    vectors = [draw for draw in structure.draws if draw.is_vector]
    work = sum(draw.size * draw.table.prior.size // 4 for draw in vectors)
    return work <= MOST_WEIGHED_CELLS and all(isinstance(d.table.family, IndependentNormals) for d in vectors)


def by_cell(structure: Structure) -> Structure:
    """The same density, with a row of a table for each column, and an element for each cell that is there."""
    tables = {
        table.name: replace(table, family=NORMAL, prior=table.prior.reshape(*table.shape[:-1], 4))
        for table in structure.tables
        if isinstance(table.family, IndependentNormals)
    }
    parents = {draw.name: np.arange(draw.size) for draw in structure.hidden}

    def cells(draw: Draw) -> Draw:
        values = draw.value({})
        row, column = np.nonzero(~np.isnan(values))
        own = [
            p if isinstance(p, IndexColumn) or p.via else p.through(np.arange(draw.size)) for p in draw.picks
        ]
        picks = (
            *restricted(replace(draw, picks=tuple(own)), row, parents).picks,
            IndexColumn("column", column),
        )
        return Draw(draw.name, tables[draw.table.name], draw.plate, len(row), picks, values[row, column])

    draws = tuple(cells(draw) if draw.is_vector else draw for draw in structure.draws)
    return replace(structure, tables=tuple(tables.get(t.name, t) for t in structure.tables), draws=draws)


class ColumnKernel(PlainKernel):
    def __init__(self, structure: Structure, links: DrawLinks, hidden: Arrays) -> None:
        """`links` are those of the structure `by_cell`."""
        super().__init__(links, hidden)
        self._shapes = {draw.table.name: draw.table.prior.shape for draw in structure.draws if draw.is_vector}

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        return super().sweep(rng, {name: t for name, t in tables.items() if name not in self._shapes}, warmth)

    def counts(self) -> Arrays:
        return {
            name: own.reshape(self._shapes.get(name, own.shape)) for name, own in super().counts().items()
        }
