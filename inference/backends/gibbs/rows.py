"""The kernel for the row pattern: a row's counts are taken out, and its hidden cells are drawn as one block.

A row draws from each table once, so given the other rows it is a belief network whose entries are
(count + prior) / (the sum of those over the table's row). Its gaps are summed out one by one, in the junction
tree's order, and then drawn in reverse. Cells that deterministic tables tie together so move together.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from inference.base.compiled import fresh_seed, inlined, kernel
from inference.junction.families import GAP, fine_uniform_at, starts
from inference.structure.families import ZERO
from inference.structure.graph import Arrays, Table
from inference.summing.rows import LEAST_LOG_WEIGHT, RowPattern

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


@inlined
def _list_cells(
    cells: np.ndarray,
    base: int,
    scope: np.ndarray,
    span: tuple,
    sizes: np.ndarray,
    stride: np.ndarray,
    of: int,
) -> int:
    """Where each entry of a clique lies in the factor `of`. The clique's first node runs fastest."""
    cells[0], n_cells = base, 1
    for place in range(span[0], span[1]):
        node = scope[np.uint64(place)]
        for cell in range(n_cells * (sizes[node] - 1)):
            cells[np.uint64(n_cells + cell)] = cells[np.uint64(cell)] + stride[np.uint64(of), node]
        n_cells *= sizes[node]
    return n_cells


@inlined
def _rescale(work: np.ndarray, start: int, length: int, total: float) -> None:
    if total < RESCALE_BELOW:
        for entry in range(start, start + length):
            work[entry] /= total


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
    (sizes, first, member, stride, table_start), (counts, prior, totals, row_of) = axes, state
    order, clique_start, clique, tables_start, tables, work_start, strides, absent = buckets
    n_nodes, u = len(sizes), np.uint64
    gaps, touched = np.empty(n_nodes, np.uint64), np.empty(n_nodes, np.uint64)
    last_touched = np.full(n_nodes, -1)
    # A gap's scope is the part of its clique that is hidden in this row.
    scope, spans = np.empty(len(clique) + 1, np.uint64), np.empty((n_nodes, 3), np.int64)
    message, message_strides = np.empty(len(cells)), np.zeros((1, n_nodes), np.int32)

    for row in range(len(rows)):
        n_gaps = n_touched = n_scope = 0
        for bucket in range(len(order)):
            gaps[u(n_gaps)] = bucket
            n_gaps += rows[row, u(order[bucket])] == GAP

        for gap in range(n_gaps):
            bucket = gaps[gap]
            node, begin, length = u(order[bucket]), n_scope, 1
            for place in range(u(clique_start[bucket]), u(clique_start[bucket + u(1)])):
                other = scope[u(n_scope)] = u(clique[place])
                is_gap = rows[row, other] == GAP
                n_scope, length = n_scope + is_gap, length * (1 + is_gap * (sizes[other] - 1))
            spans[node, 0], spans[node, 1], spans[node, 2], start = begin, n_scope, length, work_start[node]
            for entry in range(length):
                work[u(start + entry)] = 1.0
            for place in range(u(tables_start[bucket]), u(tables_start[bucket + u(1)])):
                table = u(tables[place])
                if last_touched[table] == row or rows[row, table] == absent[table]:
                    continue
                last_touched[table], touched[u(n_touched)], n_touched = row, table, n_touched + 1
                own = base = table_start[table]
                for axis in range(u(first[table]), u(first[table + u(1)])):
                    own += stride[axis] * filled[row, u(member[axis])]
                    base += stride[axis] * max(rows[row, u(member[axis])], 0)
                counts[u(own)] -= 1
                totals[row_of[u(own)]] -= 1
                _list_cells(cells, base, scope, (begin, n_scope), sizes, strides, table)
                total = 0.0
                for entry in range(length):
                    cell = cells[entry]
                    # A start may have counts in cells that are ruled out, and they must draw nothing to them.
                    weight = (counts[cell] + prior[cell]) / totals[row_of[cell]]
                    work[u(start + entry)] *= weight if prior[cell] > ZERO else LEAST_WEIGHT
                    total += work[u(start + entry)]
                _rescale(work, start, length, total)

        # Each gap is summed out into the next one of its scope.
        for gap in range(n_gaps):
            node = u(order[gaps[gap]])
            begin, end, size, step = spans[node, 0], spans[node, 1], sizes[node], 1
            if end - begin == 1:
                continue
            for place in range(begin + 1, end):
                message_strides[0, scope[place]], step = step, step * sizes[scope[place]]
            for entry in range(step):
                total = 0.0
                for value in range(size):
                    total += work[u(work_start[node] + entry * size + value)]
                message[entry] = total
            target = scope[begin + 1]
            length = _list_cells(
                cells, 0, scope, (spans[target, 0], spans[target, 1]), sizes, message_strides, 0
            )
            start, total = work_start[target], 0.0
            for entry in range(length):
                work[u(start + entry)] *= message[cells[entry]]
                total += work[u(start + entry)]
            _rescale(work, start, length, total)
            for place in range(begin + 1, end):
                message_strides[0, scope[place]] = 0

        for gap in range(n_gaps - 1, -1, -1):
            node = u(order[gaps[u(gap)]])
            start, step, total, chosen = work_start[node], sizes[node], 0.0, 0
            for place in range(spans[node, 0] + 1, spans[node, 1]):
                start, step = start + step * filled[row, scope[u(place)]], step * sizes[scope[u(place)]]
            for value in range(sizes[node]):
                total += work[u(start + value)]
                message[value] = total
            threshold = total * fine_uniform_at(seed, row * n_nodes + gap)
            for value in range(sizes[node] - 1):
                chosen += message[value] <= threshold
            filled[row, node] = chosen

        for place in range(n_touched):
            table = touched[place]
            own = table_start[table]
            for axis in range(u(first[table]), u(first[table + u(1)])):
                own += stride[axis] * filled[row, u(member[axis])]
            counts[u(own)] += 1
            totals[row_of[u(own)]] += 1
