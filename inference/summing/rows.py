"""The row pattern: several hidden draws in each row of the data, which a junction tree sums out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from inference.junction.families import GAP, Families, Tables
from inference.junction.tree import MEMORY_LIMIT, JunctionTree, TooLarge
from inference.structure.floors import LEAST_LOG_WEIGHT
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, UnsupportedProgram
from inference.summing.distinct import distinct_rows
from inference.summing.enumeration import Enumeration, restricted
from inference.summing.mixture import enumeration
from inference.summing.terms import Natural

CALL_OVERHEAD = 2**18
"""What laying the tables out for one pass costs, in multiplications."""


@dataclass(frozen=True, eq=False)
class RowPattern:
    """The incomplete draws as the first nodes of a network. The columns that pick for them are the others.

    A draw that some rows lack has one more state, which marks those rows and has weight one.
    """

    draws: tuple[Draw, ...]
    sizes: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]
    rows: np.ndarray
    """Rows by nodes, with a gap for each hidden value."""

    @classmethod
    def find(cls, structure: Structure) -> RowPattern | None:
        draws, hidden = structure.incomplete, structure.hidden
        tables = {draw.table.name for draw in draws} - structure.observed_counts.keys()
        if len(hidden) < 2 or len(tables) < len(draws):
            return None
        n_rows, numbers = hidden[0].size, {draw.name: node for node, draw in enumerate(draws)}
        if not all(_lies_in_rows(draw, n_rows) for draw in draws):
            return None
        sizes, parents, columns = [], [], []
        picking: list[tuple[int, np.ndarray]] = []
        for draw in draws:
            via = _via(draw)
            seen = draw.clamped if draw.observed is None else draw.observed
            sizes.append(draw.n_values + (via is not None))
            columns.append(_spread(GAP if seen is None else seen, via, n_rows, draw.n_values))
            above = []
            for pick, size in zip(draw.picks, draw.table.rows, strict=True):
                if isinstance(pick, Hidden):
                    above.append(numbers[pick.draw])
                else:
                    above.append(len(draws) + len(picking))
                    picking.append((size, _spread(pick.values, via, n_rows, 0)))
            parents.append(tuple(above))
        rows = np.stack([*columns, *(column for _, column in picking)], axis=1)
        return cls(draws, (*sizes, *(size for size, _ in picking)), (*parents, *[()] * len(picking)), rows)

    @cached_property
    def tree(self) -> JunctionTree:
        hidden = frozenset(node for node, draw in enumerate(self.draws) if draw.observed is None)
        try:
            tree = _tree(self.sizes, self.parents, len(self.draws), hidden)
            if tree.prepare(self.rows).n_bytes <= MEMORY_LIMIT:
                return tree
        except TooLarge:
            pass
        reason = f"summing a row's hidden draws out takes more than {MEMORY_LIMIT / 1e9:g} GB"
        raise UnsupportedProgram(self.draws[min(hidden)].name, reason)

    def views(self, flat: np.ndarray) -> Arrays:
        """Each draw's table, by its name, within one vector of all the tree's entries."""
        table = self.tree.families.table
        return {d.table.name: table(flat, node)[..., : d.n_values] for node, d in enumerate(self.draws)}


def _via(draw: Draw) -> IndexColumn | None:
    return draw.parents[0].via if draw.parents else None


def _lies_in_rows(draw: Draw, n_rows: int) -> bool:
    """Whether a row has at most one of the draw's elements, and all that picks for it."""
    parents, via = draw.parents, _via(draw)
    if not draw.table.family.learns_categories or any(pick.lookup is not None for pick in parents):
        return False
    if len({pick.draw for pick in parents}) < len(parents):
        return False
    if via is None:
        return draw.size == n_rows and not any(pick.via for pick in parents)
    alike = all(pick.via and np.array_equal(pick.via.values, via.values) for pick in parents)
    return alike and draw.observed is not None and bool(np.all(np.diff(via.values) > 0))


def _spread(values: Any, via: IndexColumn | None, n_rows: int, elsewhere: int) -> np.ndarray:
    column = np.full(n_rows, elsewhere, np.int32)
    column[via.values if via else slice(None)] = values
    return column


@lru_cache(8)
def _tree(sizes: tuple, parents: tuple, n_draws: int, hidden: frozenset[int]) -> JunctionTree:
    """Minibatches share their tree."""
    return JunctionTree(Families(sizes, parents), range(n_draws), set(range(len(sizes))) - hidden)


def by_unit(structure: Structure) -> Enumeration | RowSummation:
    """The summation that gives each unit's log likelihood, and its hidden draws' posterior."""
    rows = RowPattern.find(structure)
    return RowSummation(structure, rows) if rows else enumeration(structure)


class RowSummation:
    """Rows that are alike are summed once."""

    def __init__(self, structure: Structure, pattern: RowPattern) -> None:
        self.structure, self.n_units, self._pattern = structure, len(pattern.rows), pattern
        self.n_batch_units = self.n_units
        self._kind, examples = distinct_rows(list(pattern.rows.T), self.n_units)
        self._repeats = np.bincount(self._kind).astype(float)
        self._tree, self._batch = pattern.tree, pattern.tree.prepare(pattern.rows[examples])
        self._blank = np.ones(self._tree.families.n_entries)
        self._blank[self._tree.families.axes.table_start[len(pattern.draws)] :] = 0

    @property
    def roots(self) -> list[Draw]:
        """Hidden draws whose elements, end to end, are the units."""
        return [self.structure.hidden[0]]

    @property
    def work(self) -> int:
        return self._batch.entries * len(self._repeats) + CALL_OVERHEAD

    def log_likelihood(self, natural: Natural) -> np.ndarray:
        """Each row's log probability."""
        return self._tree.log_probability(self._tables(natural), self._batch)[self._kind]

    def total_log_likelihood(self, natural: Natural, xp: ModuleType = np) -> Any:
        """Under `jax.numpy` it is an enumeration, which suits only a few hidden draws."""
        if xp is np:
            return self.log_likelihood(natural).sum()
        return self._enumeration.total_log_likelihood(natural, xp)

    def expected_counts(self, natural: Natural) -> tuple[Arrays, float]:
        by_row, counts = self._tree.expected_counts(self._tables(natural), self._batch, self._repeats)
        return self._pattern.views(counts), float(np.einsum("i,i", by_row, self._repeats))

    def marginals(self, natural: Natural) -> Arrays:
        """Each hidden draw's posterior, rows by values."""
        hidden = {node: draw for node, draw in enumerate(self._pattern.draws) if draw.observed is None}
        stacked = self._tree.marginals(self._tables(natural), self._batch, list(hidden))[1]
        parts = np.split(stacked, np.cumsum([draw.n_values for draw in hidden.values()])[:-1])
        return {draw.name: part.T[self._kind] for draw, part in zip(hidden.values(), parts, strict=True)}

    def draw_hidden(self, natural: Natural, rng: np.random.Generator) -> Arrays:
        """A draw of every hidden value from its posterior given the tables."""
        rows = self._tree.draw(self._tables(natural), self._pattern.rows, rng)[1]
        return {d.name: rows[:, node] for node, d in enumerate(self._pattern.draws) if d.observed is None}

    def minibatch(self, units: np.ndarray) -> RowSummation:
        return RowSummation(self.structure, replace(self._pattern, rows=self._pattern.rows[units]))

    def subset(self, units: np.ndarray) -> Structure:
        """The incomplete draws of some rows, which are given in increasing order."""
        kept, parents = np.zeros(self.n_units, bool), {draw.name: units for draw in self.structure.hidden}
        kept[units] = True
        draws = (
            restricted(draw, np.flatnonzero(kept[via.values]) if (via := _via(draw)) else units, parents)
            for draw in self._pattern.draws
        )
        return Structure(self.structure.tables, tuple(draws))

    @cached_property
    def _enumeration(self) -> Enumeration:
        return Enumeration(self.structure)

    def _tables(self, natural: Natural) -> Tables:
        flat = self._blank.copy()
        for draw, view in zip(self._pattern.draws, self._pattern.views(flat).values(), strict=True):
            # fmax takes the floor for a NaN, which a trajectory of NUTS has once it has diverged.
            np.exp(np.fmax(natural(draw.table, (slice(None),) * view.ndim), LEAST_LOG_WEIGHT), out=view)
        return self._tree.families.pack(flat)
