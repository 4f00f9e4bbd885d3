"""A small structure of categories, with all its look-ups made beforehand.

A *slot* holds those draws that one hidden value enters which are alike: each of its candidates would put them
all in the same cell. A node of a block model has a slot for its links to each block, and one for its gaps.
The cells of all the tables are numbered end to end, and after them the totals of their rows.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, Table
from inference.summing.distinct import distinct_rows

MOST_DIGITS = 290
"""Of a product of probabilities that float64 is sure to hold."""
LEARNED_DIGITS = 30
"""What one probability may take of those, if its prior is learned."""


class Slots(NamedTuple):
    free: np.ndarray
    """The hidden values that are sampled. Their slots, and the entries that they move, are in this order."""
    n_values: np.ndarray
    is_simple: np.ndarray
    """Whether each of its slots holds one draw for good, in rows that no other of them can reach."""
    start: np.ndarray
    places: np.ndarray
    """Slots by candidates: the cell, and its row's total."""
    aside: np.ndarray
    """Draws from a known table are counted this far past their places, where they change no probability."""
    moved_start: np.ndarray
    moved: np.ndarray
    """An *entry* is a draw as one hidden value sees it. Here is each that another moves, with the stride."""


class SlotLayout:
    """What a run's chains share."""

    def __init__(self, structure: Structure) -> None:
        self.structure, used = structure, {draw.table.name for draw in structure.incomplete}
        self.tables = [t for t in (*structure.tables, *structure.known) if t.name in used or t.rule]
        ends = np.cumsum([0, *(table.prior.size for table in self.tables)]).tolist()
        self.cells = {table.name: slice(*ends[i : i + 2]) for i, table in enumerate(self.tables)}
        widths = np.concatenate([np.full(math.prod(t.rows), t.prior.shape[-1]) for t in self.tables])
        self.n_cells, self.size = ends[-1], ends[-1] + len(widths)
        self.total_of = self.n_cells + np.repeat(np.arange(len(widths)), widths)
        ends = np.cumsum([0, *(draw.size for draw in structure.hidden)]).tolist()
        self.spans = {draw.name: slice(*ends[i : i + 2]) for i, draw in enumerate(structure.hidden)}
        self._n_values = {draw.name: draw.n_values for draw in structure.hidden}
        self._is_free = self.joined(
            {d.name: np.ones(d.size) if d.clamped is None else d.clamped < 0 for d in structure.hidden}
        ).astype(bool)
        self.slots = self._slots()

    def joined(self, hidden: Arrays) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(hidden[name] for name in self.spans)]).astype(int)

    def flat(self, tables: Arrays) -> np.ndarray:
        """The cells of those tables that are given, and their rows' totals."""
        flat = np.zeros(self.size)
        for name in self.cells.keys() & tables.keys():
            flat[self.cells[name]] = tables[name].ravel()
        return flat + np.bincount(self.total_of, flat[: self.n_cells], self.size)

    def entries(self, values: np.ndarray) -> np.ndarray:
        """The slot that each entry is in."""
        mover = np.repeat(self.slots.free, np.diff(self.slots.moved_start))
        entry, stride = self.slots.moved.T
        shifts = np.bincount(entry, stride * values[mover], len(self._first_slot))
        return self._first_slot + shifts.astype(int)

    def _slots(self) -> Slots:
        width, n_slots, n_entries = max(self._n_values.values(), default=1), 0, 0
        parts = [_Part.empty(width)]
        for draw in self.structure.incomplete:
            for part in self._parts(draw, width):
                parts.append(
                    part._replace(first=part.first + n_slots, moved=part.moved + np.array([0, n_entries, 0]))
                )
                n_slots, n_entries = n_slots + len(part.owner), n_entries + len(part.first)
        owner, cells, aside, digits, first, moved = map(np.concatenate, zip(*parts, strict=True))
        order, free = np.argsort(owner, kind="stable"), np.flatnonzero(self._is_free)
        self._first_slot, moved = np.argsort(order)[first], moved[np.argsort(moved[:, 0], kind="stable")]
        places = np.stack([cells, self.total_of[cells]], axis=-1)

        # A row that two slots of one value can both reach is in its list twice.
        reached = np.unique(np.arange(n_slots)[:, None] * self.size + places[..., 1])
        pairs, uses = np.unique(
            owner[reached // self.size] * self.size + reached % self.size, return_counts=True
        )
        is_simple = np.bincount(owner, digits, len(self._is_free)) <= MOST_DIGITS
        is_simple[pairs[uses > 1] // self.size] = is_simple[owner[first[moved[:, 1]]]] = False
        is_simple[owner[np.bincount(first, minlength=n_slots) != 1]] = False
        bounds = np.append(free, len(self._is_free))
        return Slots(
            free,
            self.joined({d.name: np.full(d.size, d.n_values) for d in self.structure.hidden})[free],
            is_simple[free],
            np.searchsorted(owner[order], bounds),
            places[order].astype(np.uint32),
            aside[order].astype(np.uint32),
            np.searchsorted(moved[:, 0], bounds),
            np.ascontiguousarray(moved[:, 1:]),
        )

    def _parts(self, draw: Draw, width: int) -> Iterator["_Part"]:
        """For each hidden value that a draw reads, its own included, the slots in which that one sees it."""
        read = _read_by(draw)
        element = np.array([self.spans[each.draw].start + _elements(each, draw) for each in read])
        sizes = [self._n_values[each.draw] for each in read]
        keys = [pick if isinstance(pick, IndexColumn) else pick.key for pick in draw.picks]
        data = [key.values for key in keys if key] + ([] if draw.observed is None else [draw.observed])
        for role, size in enumerate(sizes):
            is_same = element == element[role]  # As both ends of a link from a node to itself are.
            own = np.flatnonzero(self._is_free[element[role]] & ~is_same[:role].any(axis=0))
            code, examples = distinct_rows([each[own] for each in (element[role], *is_same, *data)], len(own))
            shape = [1 if other == role else n for other, n in enumerate(sizes)]
            n_joint, examples = math.prod(shape), own[examples]
            # Examples, by joint values of the others, by candidates.
            candidates, joint = (
                np.arange(width).clip(max=size - 1),
                np.indices(shape).reshape(len(shape), -1, 1),
            )
            values = iter(np.where(is_same[:, examples, None, None], candidates, joint[:, None]))
            at = [key and key.values[examples, None, None] for key in keys]
            index: list[Any] = [
                pick.row(next(values), key) if isinstance(pick, Hidden) else key
                for pick, key in zip(draw.picks, at, strict=True)
            ]
            index.append(next(values) if draw.observed is None else draw.observed[examples, None, None])
            cells = np.ravel_multi_index(index, draw.table.prior.shape).reshape(-1, width)

            first, moved = code.astype(int) * n_joint, [np.zeros((0, 3), int)]
            for other in (other for other in range(len(read)) if other != role):
                stride, mover = math.prod(shape[other + 1 :]), element[other, own]
                moves = np.flatnonzero(~is_same[other, own] & self._is_free[mover])
                moved.append(np.column_stack([mover[moves], moves, np.full(len(moves), stride)]))
                first += stride * np.where(self._is_free[mover], 0, self._clamped[mover])
            yield _Part(
                element[role, examples].repeat(n_joint),
                self.cells[draw.table.name].start + cells,
                np.full(len(cells), self.size * draw.table.family.is_known),
                np.full(len(cells), self._digits[draw.table.name]),
                first,
                np.concatenate(moved),
            )

    @cached_property
    def _clamped(self) -> np.ndarray:
        hidden = self.structure.hidden
        return self.joined({d.name: np.zeros(d.size) if d.clamped is None else d.clamped for d in hidden})

    @cached_property
    def _digits(self) -> dict[str, float]:
        """For each table, how many lie between its least concentration and its largest total."""
        n_draws = sum(draw.size for draw in self.structure.draws)

        def digits(table: Table) -> float:
            largest, least = table.prior.sum(axis=-1).max() + n_draws, min(table.prior.min(), 1)
            return max(math.log10(largest / least), LEARNED_DIGITS * bool(table.rule))

        return {table.name: digits(table) for table in self.tables}


class _Part(NamedTuple):
    """Some slots, and then their entries: the slot of each when all that moves it is zero, and the moves."""

    owner: np.ndarray
    cells: np.ndarray
    aside: np.ndarray
    digits: np.ndarray
    first: np.ndarray
    moved: np.ndarray
    """The value that moves, the entry, and the stride."""

    @classmethod
    def empty(cls, width: int) -> "_Part":
        none = np.zeros(0, int)
        return cls(none, none.reshape(0, width), none, none, none, none.reshape(0, 3))


def _read_by(draw: Draw) -> list[Hidden]:
    return [*draw.parents, *[Hidden(draw.name)] * (draw.observed is None)]


def _elements(pick: Hidden, draw: Draw) -> np.ndarray:
    return pick.via.values.astype(int) if pick.via else np.arange(draw.size)


def most_places(structure: Structure) -> int:
    """A bound on the size of a structure's layout."""
    sizes = {draw.name: draw.n_values for draw in structure.hidden}
    by_draw = ((draw.size, [sizes[each.draw] for each in _read_by(draw)]) for draw in structure.incomplete)
    widest = max(sizes.values(), default=1)
    return sum(size * widest * math.prod(read) // each for size, read in by_draw for each in read)
