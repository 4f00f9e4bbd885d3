"""The kernel for the row pattern: a row's counts are taken out, and its hidden cells are drawn as one block.

A row draws from each table once, so given the other rows it is a belief network:

    P(gaps | the rest)  is proportional to  the product, over the tables, of (count + prior) / (their total)

at the cell that the row's values pick. That is drawn by variable elimination. The gaps are summed out one by
one, in the junction tree's order, and then drawn in reverse. So cells that tables tie together move together.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from inference.base.compiled import fresh_seed, kernel
from inference.junction.families import GAP, fine_uniform_at, starts
from inference.structure.floors import LEAST_LOG_WEIGHT, ZERO
from inference.structure.graph import Arrays, Table
from inference.summing.rows import RowPattern

ENTRIES_PER_CALL = 2**24
RESCALE_BELOW = 1e-100
LEAST_WEIGHT = math.exp(LEAST_LOG_WEIGHT)


class Buckets(NamedTuple):
    """For each hidden node, in the order of summing: its clique, itself first, and its tables."""

    node: np.ndarray
    clique_start: np.ndarray
    clique: np.ndarray
    tables_start: np.ndarray
    tables: np.ndarray
    work_start: np.ndarray
    """By node."""
    strides: np.ndarray
    """Tables by nodes, with a zero for a node that is not one of the table's axes."""
    absent: np.ndarray
    """The state that marks the rows that lack a draw."""


class RowStream:
    """What the chains share."""

    def __init__(self, pattern: RowPattern) -> None:
        self.pattern, self.families, cliques = pattern, pattern.tree.families, pattern.tree.cliques
        axes, n_draws, rank = self.families.axes, len(pattern.draws), {v: i for i, v in enumerate(cliques)}
        members = [sorted({node, *others}, key=rank.__getitem__) for node, others in cliques.items()]
        strides = np.zeros((len(self.families),) * 2, np.int32)
        strides[np.repeat(np.arange(len(strides)), np.diff(axes.first)), axes.member] = axes.stride
        tables = [np.flatnonzero(strides[:n_draws, node]) for node in cliques]
        live, entries = self.families.checked_rows(pattern.rows)[1], np.zeros(len(strides), np.int64)
        entries[list(cliques)] = [live[each].prod() for each in members]
        self.buckets = Buckets(
            np.array(list(cliques)),
            starts(list(map(len, members))),
            np.concatenate(members),
            starts(list(map(len, tables))),
            np.concatenate(tables),
            starts(entries),
            strides,
            np.array([draw.n_values for draw in pattern.draws]),
        )
        self.row_of = np.repeat(
            np.arange(len(self.families.row_starts) - 1, dtype=np.uint32), np.diff(self.families.row_starts)
        )
        self.rows_per_call, self.largest = max(1, ENTRIES_PER_CALL // int(entries.sum())), entries.max()


class RowKernel:
    def __init__(self, stream: RowStream, hidden: Arrays) -> None:
        self._stream, self._filled, pattern = stream, stream.pattern.rows.copy(), stream.pattern
        self._hidden = {draw.name: node for node, draw in enumerate(pattern.draws) if draw.observed is None}
        for name, node in self._hidden.items():
            self._filled[:, node] = hidden[name]
        self._counts, self._prior = np.zeros((2, stream.families.n_entries))
        for node, draw in enumerate(pattern.draws):
            cells = self._filled[self._filled[:, node] < draw.n_values][:, stream.families.members[node]]
            np.add.at(stream.families.table(self._counts, node), tuple(cells.T), 1)
        self._count_views, self._prior_views = pattern.views(self._counts), pattern.views(self._prior)
        self._work = np.empty(stream.buckets.work_start[-1]), np.empty(stream.largest, np.uint32)

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        stream, axes = self._stream, self._stream.families.axes
        for name, prior in self._prior_views.items():
            prior[...] = tables[name].prior
        totals = np.add.reduceat(self._counts + self._prior, stream.families.row_starts[:-1])
        state = self._counts, self._prior, totals, stream.row_of
        for first in range(0, len(self._filled), stream.rows_per_call):
            part = slice(first, first + stream.rows_per_call)
            rows = stream.pattern.rows[part], self._filled[part]
            _sweep(axes, stream.buckets, *rows, state, *self._work, fresh_seed(rng))
            yield

    def hidden(self) -> Arrays:
        return {name: self._filled[:, node].copy() for name, node in self._hidden.items()}

    def counts(self) -> Arrays:
        return self._count_views


@kernel
def _sweep(
    axes: tuple,
    buckets: Buckets,
    rows: np.ndarray,
    filled: np.ndarray,
    state: tuple,
    work: np.ndarray,
    cells: np.ndarray,
    seed: np.uint64,
) -> None:
    """Redraw the gaps of `rows` in `filled`. A node's table has its number, and `work` holds its factor."""
    (sizes, first, member, stride, table_start), (counts, prior, totals, row_of) = axes, state
    order, clique_start, clique, tables_start, tables, work_start, strides, absent = buckets
    n_nodes, u = len(sizes), np.uint64  # An unsigned index spares Numba its test for a negative one.
    gaps, taken, taken_by = np.empty(n_nodes, np.uint64), np.empty(n_nodes, np.uint64), np.full(n_nodes, -1)
    # A gap's scope is the part of its clique that is hidden in this row, from `scope_start` to `scope_end`.
    scope = np.empty(len(clique) + 1, np.uint64)
    scope_start, scope_end = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64)
    message, message_strides = np.empty(len(cells)), np.zeros((1, n_nodes), np.int32)

    def list_gaps(row: int) -> int:
        n_gaps = 0
        for bucket in range(len(order)):
            gaps[u(n_gaps)] = bucket
            n_gaps += rows[row, u(order[bucket])] == GAP
        return n_gaps

    def begin_factor(row: int, bucket: np.uint64, node: np.uint64, end: int) -> int:
        """List a gap's scope after the last one's `end`, and set its factor to one."""
        scope_start[node], length = end, 1
        for place in range(u(clique_start[bucket]), u(clique_start[bucket + u(1)])):
            other = scope[u(end)] = u(clique[place])
            is_gap = rows[row, other] == GAP
            end, length = end + is_gap, length * (1 + is_gap * (sizes[other] - 1))
        scope_end[node], start = end, work_start[node]
        for entry in range(length):
            work[u(start + entry)] = 1.0
        return end

    def count(row: int, table: np.uint64, sign: int) -> int:
        """Count a row into a table, or out. Gives the cell that it would pick with each gap at state zero."""
        own = base = table_start[table]
        for axis in range(u(first[table]), u(first[table + u(1)])):
            own += stride[axis] * filled[row, u(member[axis])]
            base += stride[axis] * max(rows[row, u(member[axis])], 0)
        counts[u(own)] += sign
        totals[row_of[u(own)]] += sign
        return base

    def predictive(cell: np.uint32) -> float:
        probability = (counts[cell] + prior[cell]) / totals[row_of[cell]]
        # A start may have counts in cells that are ruled out, and they must draw nothing to them.
        return probability if prior[cell] > ZERO else LEAST_WEIGHT

    def list_cells(node: np.uint64, base: int, steps: np.ndarray, of: np.uint64) -> int:
        """Where each entry of a gap's factor lies in an array whose strides are `steps[of]`."""
        cells[0], length = base, 1
        for place in range(scope_start[node], scope_end[node]):
            other = scope[u(place)]
            for cell in range(length * (sizes[other] - 1)):
                cells[u(length + cell)] = cells[u(cell)] + steps[of, other]
            length *= sizes[other]
        return length

    def multiply(node: np.uint64, length: int, weight: Callable[[np.uint32], float]) -> None:
        """A gap's factor times the weights of the listed cells, scaled up before it can underflow."""
        start, total = work_start[node], 0.0
        for entry in range(length):
            work[u(start + entry)] *= weight(cells[entry])
            total += work[u(start + entry)]
        if total < RESCALE_BELOW:
            for entry in range(length):
                work[u(start + entry)] /= total

    def sum_out(node: np.uint64) -> None:
        """Sum a gap's factor over its own states, and multiply that into the next gap of its scope."""
        others, size, length = range(scope_start[node] + 1, scope_end[node]), sizes[node], 1
        for place in others:
            message_strides[0, scope[u(place)]], length = length, length * sizes[scope[u(place)]]
        for entry in range(length):
            total = 0.0
            for value in range(size):
                total += work[u(work_start[node] + entry * size + value)]
            message[entry] = total
        target = scope[u(scope_start[node] + 1)]
        multiply(target, list_cells(target, 0, message_strides, u(0)), lambda cell: message[cell])
        for place in others:
            message_strides[0, scope[u(place)]] = 0

    def draw(row: int, node: np.uint64, uniform: float) -> int:
        """From a gap's factor, at the states that the rest of its scope has drawn."""
        start, step, total, chosen = work_start[node], sizes[node], 0.0, 0
        for place in range(scope_start[node] + 1, scope_end[node]):
            start, step = start + step * filled[row, scope[u(place)]], step * sizes[scope[u(place)]]
        for value in range(sizes[node]):
            total += work[u(start + value)]
            message[value] = total
        for value in range(sizes[node] - 1):
            chosen += message[value] <= total * uniform
        return chosen

    for row in range(len(rows)):
        n_gaps, n_taken, end = list_gaps(row), 0, 0

        # 1. Take the row out of each table that has a gap, and give the table to the first of its gaps.
        for gap in range(n_gaps):
            bucket = gaps[gap]
            node = u(order[bucket])
            end = begin_factor(row, bucket, node, end)
            for place in range(u(tables_start[bucket]), u(tables_start[bucket + u(1)])):
                table = u(tables[place])
                if taken_by[table] != row and rows[row, table] != absent[table]:
                    taken_by[table], taken[u(n_taken)], n_taken = row, table, n_taken + 1
                    base = count(row, table, -1)
                    multiply(node, list_cells(node, base, strides, table), predictive)

        # 2. Sum the gaps out, first to last.
        for gap in range(n_gaps):
            node = u(order[gaps[gap]])
            if scope_end[node] - scope_start[node] > 1:
                sum_out(node)

        # 3. Draw them, last to first, and count the row back in.
        for gap in range(n_gaps - 1, -1, -1):
            node = u(order[gaps[u(gap)]])
            filled[row, node] = draw(row, node, fine_uniform_at(seed, row * n_nodes + gap))
        for place in range(n_taken):
            count(row, taken[place], 1)
