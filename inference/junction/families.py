"""Which nodes index which table, and where each table lies in one flat vector."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from inference.base.compiled import inlined, kernel, uniform_at

GAP = -1


class Axes(NamedTuple):
    """The tables' axes as kernels read them. Node v's are `first[v]` up to `first[v + 1]`, itself last."""

    sizes: np.ndarray
    first: np.ndarray
    member: np.ndarray
    stride: np.ndarray
    table_start: np.ndarray


class Tables(NamedTuple):
    """Tables whose rows sum to at most 1, and the log of what their product was divided by to get there."""

    values: np.ndarray
    log_scale: float = 0.0


def starts(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of several runs begins when they lie end to end, and then where the last one ends."""
    begins = np.zeros(len(lengths) + 1, np.int64)
    begins[1:] = lengths
    return begins.cumsum()


class Families:
    """Nodes with `sizes` states, each with a C-ordered table over its `parents` and then itself."""

    def __init__(self, sizes: Sequence[int], parents: Sequence[Sequence[int]]) -> None:
        self.sizes = [int(size) for size in sizes]
        self.members = [(*map(int, above), node) for node, above in enumerate(parents)]
        if not self.sizes or len(self.members) != len(self.sizes) or min(self.sizes) < 1:
            raise ValueError("Every node needs its parents and at least one state.")
        nodes = set(range(len(self.sizes)))
        for family in self.members:
            if len(nodes.intersection(family)) < len(family):
                raise ValueError(f"The parents of node {family[-1]} must be distinct other nodes.")
        self.shapes = [tuple([self.sizes[member] for member in family]) for family in self.members]
        strides: list[int] = []
        entries = []
        for shape in self.shapes:
            steps = [1]
            for size in reversed(shape):
                steps.append(steps[-1] * size)
            entries.append(steps.pop())
            strides += reversed(steps)
        if sum(entries) >= 2**40:
            raise MemoryError(f"The tables would have {sum(entries):,} entries.")
        self.axes = Axes(
            np.array(self.sizes, np.int64),
            starts([len(family) for family in self.members]),
            np.array([member for family in self.members for member in family], np.int64),
            np.array(strides, np.int64),
            starts(entries),
        )
        self.n_entries = sum(entries)
        self.state_starts = starts(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def order(self) -> list[int]:
        """The nodes, each after its parents."""
        return list(TopologicalSorter({family[-1]: family[:-1] for family in self.members}).static_order())

    @cached_property
    def row_starts(self) -> np.ndarray:
        """Where each row of each table begins in the flat vector, and then where the last ends."""
        return starts(np.repeat(self.axes.sizes, self._rows_per_table))

    @cached_property
    def _rows_per_table(self) -> np.ndarray:
        return np.diff(self.axes.table_start) // self.axes.sizes

    def table(self, flat: np.ndarray, node: int) -> np.ndarray:
        """A view of one node's table."""
        return flat[self.axes.table_start[node] : self.axes.table_start[node + 1]].reshape(self.shapes[node])

    def pack(self, tables: Sequence[np.ndarray] | np.ndarray) -> Tables:
        """Tables from an array for each node, or from the flat vector. Rows need not sum to 1."""
        if not (isinstance(tables, np.ndarray) and tables.ndim == 1):
            if [np.shape(table) for table in tables] != self.shapes:
                raise ValueError(f"The tables must have the shapes {self.shapes}.")
            tables = np.concatenate([np.ravel(table) for table in tables])
        values = np.asarray(tables, np.float64)
        self.check_tables(Tables(values))
        totals = np.add.reduceat(values, self.row_starts[:-1])
        if not (values.min() >= 0 and np.isfinite(totals.max())):
            raise ValueError("Tables must hold finite numbers that are not negative.")
        scales = np.maximum.reduceat(totals, starts(self._rows_per_table)[:-1])
        scales[scales == 0] = 1
        return Tables(values / np.repeat(scales, np.diff(self.axes.table_start)), float(np.log(scales).sum()))

    def check_tables(self, tables: Tables) -> None:
        if tables.values.shape != (self.n_entries,):
            raise ValueError(f"The tables must have {self.n_entries} entries, not {tables.values.shape}.")

    def checked_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows as kernels take them, and each node's live size: 1 if no row has a gap there."""
        if rows.ndim != 2 or rows.shape[1] != len(self.sizes) or rows.dtype.kind != "i":
            raise ValueError(
                f"Rows must be signed integers in {len(self)} columns, not {rows.shape} {rows.dtype}."
            )
        if rows.itemsize > 4:
            rows = rows.clip(GAP - 1, np.iinfo(np.int32).max)
        rows = np.ascontiguousarray(rows, np.int32)
        return rows, live_sizes(self.axes.sizes, rows)

    def ancestry(self, nodes: Iterable[int]) -> frozenset[int]:
        """The nodes with all their ancestors. Normalised tables elsewhere sum out to 1."""
        found = set(nodes)
        for node in reversed(self.order):
            if node in found:
                found.update(self.members[node])
        return frozenset(found)


@kernel
def live_sizes(sizes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    live = np.ones(len(sizes), np.int64)
    faults = 0
    for row in range(len(rows)):
        for node in range(len(sizes)):
            state = rows[row, node]
            faults += (state < GAP) | (state >= sizes[node])
            live[node] = sizes[node] if state == GAP else live[node]
    if faults:
        raise ValueError("A row holds a number that is neither a state of its node nor -1.")
    return live


@inlined
def fine_uniform_at(seed: np.uint64, position: int) -> float:
    """A uniform of 48 bits, since tables hold chances that 24 bits would round to nothing."""
    return np.float64(uniform_at(seed, 2 * position)) + np.float64(uniform_at(seed, 2 * position + 1)) / 2**24
