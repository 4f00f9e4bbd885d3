"""The scaled forward-backward pass (Rabiner 1989), for plain chains and lone elements.

In a plain chain all elements have the same values, one item ties each to the next, and a few read it alone.
No weight exceeds one, so underflow loses under 1e-300 of an entry. That is harmless while every entry of
every message is far larger. A chain in which one is not is left to the pass in logs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from inference.base.compiled import in_place, inlined, kernel
from inference.structure.factors import Factor
from inference.summing.doubles import (
    COUNTS,
    DRAW,
    TOTALS,
    exponentiate,
    least_of,
    pick_value,
    row_of,
    set_row,
    sum_of,
)
from inference.summing.elimination import BucketForest

FEWEST_ELEMENTS = 32
"""Fewer are not worth compiling a kernel for their number of values."""
MOST_VALUES, MOST_ITEMS = 256, 128
MOST_LONE_PRODUCTS = 1024
"""A lone element with more, as a change point has, is quicker to add up in logs."""
RESCALE_BELOW, UNSAFE_BELOW = 1e-100, 1e-280
BATCH = 16
"""Steps whose transitions are counted together, with the sums in registers."""

# The first rows of the weights. That of their sums is where a vector is put to read its entries.
ONES, PADDING, ZEROS, FIRST_ROW = range(4)
WORK = 0


class PlainChains(NamedTuple):
    """The plain chains whose elements have one number of values. Steps are numbered through, roots last.

    The weights are padded rows. A key of a factor has one, or if it ties two elements a matrix and its
    transpose.

    Attributes:
        tables: For each factor: where its logs start, its keys, its first row, its columns, and the size.
        moves: For each step, where its matrix (next values by its own) and the transpose start.
        rows: Those of the items that read a step alone.
    """

    tables: np.ndarray
    trees: np.ndarray
    step_starts: np.ndarray
    elements: np.ndarray
    moves: np.ndarray
    row_starts: np.ndarray
    rows: np.ndarray


class ChainPass(NamedTuple):
    kernel: Any
    chains: PlainChains
    work_shapes: tuple[tuple[int, ...], ...]
    width: int


def chain_passes(factors: Sequence[Factor], starts: np.ndarray, buckets: BucketForest) -> Iterator[ChainPass]:
    """One for each number of values. `starts` says where each factor's logs start."""
    sizes, lengths = _plain_sizes(buckets), np.diff(buckets.tree_starts)
    for size in np.flatnonzero(np.bincount(sizes, lengths)[1:] >= FEWEST_ELEMENTS) + 1:
        width, tables, n_rows = lay_tables([(each.n_keys, each.sizes) for each in factors], starts, size)
        firsts = {start: row for start, _, row, *_ in tables}
        item_rows = [
            each.key.astype(np.int32, copy=False) * np.int32(2 * width if len(each.sizes) == 2 else 1)
            + np.int32(firsts.get(start, 0))
            for each, start in zip(factors, starts, strict=False)
        ]
        trees = np.flatnonzero(sizes == size).astype(np.int32)
        steps = _lay_steps(buckets, trees, np.concatenate(item_rows), width)
        yield chain_pass(PlainChains(tables, trees, *steps), width, n_rows)


def lay_tables(
    shapes: Sequence[tuple[int, tuple[int, ...]]], starts: np.ndarray, size: int
) -> tuple[int, np.ndarray, int]:
    """From each factor's keys and sizes: the rows' width, `PlainChains.tables`, and the number of rows."""
    unit = 4 if size <= 20 else 8 if size <= 64 else 32
    width, n_rows, tables = int(-(-size // unit) * unit), FIRST_ROW, []
    for (n_keys, sizes), start in zip(shapes, starts, strict=False):
        if height := {(size,): 1, (size, size): 2 * width}.get(sizes, 0):
            tables.append((start, n_keys, n_rows, len(sizes), size))
            n_rows += n_keys * height
    return width, np.array(tables), n_rows


def chain_pass(chains: PlainChains, width: int, n_rows: int) -> ChainPass:
    longest = int(np.diff(chains.step_starts).max())
    rows = (n_rows + n_rows + longest + 2 * BATCH + 8) * width
    return ChainPass(_pass_chains(width), chains, ((rows,), (n_rows,), (longest,)), width)


@kernel
def _plain_sizes(b: BucketForest) -> np.ndarray:
    """For each tree, its elements' number of values if it is a plain chain, and otherwise zero."""
    sizes = np.zeros(len(b.tree_starts) - 1, np.int32)
    for tree in range(len(sizes)):
        root = b.tree_starts[tree + 1] - 1
        size = b.n_values[b.elements[root]]
        is_plain = size <= MOST_VALUES
        for node in range(b.tree_starts[tree], root + 1):
            n_others = 0
            for at in range(b.item_starts[node], b.item_starts[node + 1]):
                n_others += b.scope_starts[b.items[at] + 1] - b.scope_starts[b.items[at]] - 1
            n_items = b.item_starts[node + 1] - b.item_starts[node]
            is_plain &= n_items <= MOST_ITEMS and (
                b.first_child[root] >= 0 or n_items * size <= MOST_LONE_PRODUCTS
            )
            if node < root:
                start, stop = b.separator_starts[node], b.separator_starts[node + 1]
                is_plain &= n_others == stop - start == 1 and b.separators[start] == b.elements[node + 1]
                is_plain &= b.n_values[b.elements[node]] == size
        sizes[tree] = size if is_plain else 0
    return sizes


@kernel
def _lay_steps(
    b: BucketForest, trees: np.ndarray, item_rows: np.ndarray, width: int
) -> tuple[np.ndarray, ...]:
    size = len(b.elements)
    step_starts, row_starts = np.zeros(len(trees) + 1, np.uint32), np.zeros(size + 1, np.uint32)
    elements, moves, rows = (
        np.empty(size, np.int32),
        np.zeros((size, 2), np.int32),
        np.empty(len(b.items), np.int32),
    )
    step = n_rows = 0
    for chain, tree in enumerate(trees):
        for node in range(b.tree_starts[tree], b.tree_starts[tree + 1]):
            elements[step] = own = b.elements[node]
            for at in range(b.item_starts[node], b.item_starts[node + 1]):
                item = b.items[at]
                if b.scope_starts[item + 1] - b.scope_starts[item] == 2:
                    moves[step, 0] = moves[step, 1] = item_rows[item]
                    moves[step, int(b.scopes[b.scope_starts[item]] != own)] += width
                else:
                    rows[n_rows] = item_rows[item]
                    n_rows += 1
            step += 1
            row_starts[step] = n_rows
        step_starts[chain + 1] = step
    return step_starts, elements[:step], moves[:step], row_starts[: step + 1], rows[:n_rows]


@in_place
def _weigh(logs: np.ndarray, tables: np.ndarray, flat: np.ndarray, peaks: np.ndarray, width: int) -> None:
    """Exponentiate the tables into rows of weights, and keep the logs of what each key's were divided by."""
    size = tables[0, 4]
    for i in range(len(peaks) * width):
        flat[i] = -np.inf
    for table in range(len(tables)):
        start, n_keys, row, is_matrix = (
            tables[table, 0],
            tables[table, 1],
            tables[table, 2],
            tables[table, 3] == 2,
        )
        for _ in range(n_keys):
            peak = -np.inf
            for i in range(size * size if is_matrix else size):
                peak = max(peak, logs[np.uint64(start + i)])
            if is_matrix:
                peaks[row] = peaks[row + width] = peak = peak + math.log(size)  # So no message grows.
                for j in range(size):
                    for k in range(size):
                        flat[(row + j) * width + k] = flat[(row + width + k) * width + j] = (
                            logs[start + k] - peak
                        )
                    start += size
                row += 2 * width
            else:
                peaks[row] = peak
                for k in range(size):
                    flat[np.uint64(row * width + k)] = logs[np.uint64(start + k)] - peak
                start, row = start + size, row + 1
    exponentiate(flat, len(peaks) * width)
    for k in range(width):
        flat[ONES * width + k], flat[PADDING * width + k] = k < size, k >= size


@in_place
def _add_counts(
    tables: np.ndarray, weights: np.ndarray, sums: np.ndarray, counts: np.ndarray, width: int
) -> None:
    """From padded rows to the tables' own layout. A matrix's sums still lack its own weights."""
    size = tables[0, 4]
    for table in range(len(tables)):
        start, n_keys, row, is_matrix = (
            tables[table, 0],
            tables[table, 1],
            tables[table, 2],
            tables[table, 3] == 2,
        )
        for _ in range(n_keys):
            if is_matrix:
                for j in range(size):
                    for k in range(size):
                        both = sums[(row + j) * width + k] + sums[(row + width + k) * width + j]
                        counts[start + k] += both * weights[(row + j) * width + k] if both > 0 else 0.0
                    start += size
                row += 2 * width
            else:
                for k in range(size):
                    counts[np.uint64(start + k)] += sums[np.uint64(row * width + k)]
                start, row = start + size, row + 1


@cache
def _pass_chains(width: int) -> Any:
    @in_place
    def pass_chains(
        task: np.ndarray,
        logs: np.ndarray,
        tables: np.ndarray,
        trees: np.ndarray,
        step_starts: np.ndarray,
        elements: np.ndarray,
        moves: np.ndarray,
        row_starts: np.ndarray,
        rows: np.ndarray,
        _totals: np.ndarray,
        _found: np.ndarray,
        _hidden: np.ndarray,
        totals: np.ndarray,
        found: np.ndarray,
        hidden: np.ndarray,
        space: np.ndarray,
        peaks: np.ndarray,
        scales: np.ndarray,
    ) -> None:
        """As `pass_buckets`. A draw gives each tree a total of zero."""
        wanted, seed, size, n_rows = np.int64(task[0]), task[1], tables[0, 4], len(peaks)
        flat = space[(-np.int64(space.ctypes.data) & 63) // 8 :]  # No row straddles a cache line needlessly.
        _weigh(logs, tables, flat, peaks, width)
        weights, sums = flat[: n_rows * width], flat[n_rows * width : 2 * n_rows * width]
        batch, messages = flat[2 * n_rows * width :], flat[2 * (n_rows + BATCH) * width :]
        ones, zeros = row_of(weights, ONES, width), row_of(weights, ZEROS, width)
        for row in range(n_rows if wanted == COUNTS else 1):
            set_row(sums, row, zeros)
        n_batched = batched_move = 0

        for chain in range(len(trees)):
            first, root = np.int64(step_starts[chain]), np.int64(step_starts[chain + 1]) - 1
            message, shift, total = ones, 0.0, 0.0
            for step in range(first, root + 1):
                set_row(messages, step - first, message)
                own = ones
                for at in range(row_starts[np.uint64(step)], row_starts[np.uint64(step + 1)]):
                    own *= row_of(weights, rows[at], width)
                    shift += peaks[np.uint64(rows[at])]
                if step == root:
                    total = sum_of(message * own)
                    break
                set_row(sums, WORK, message * own)
                transpose = moves[np.uint64(step), 1]
                message = _combine(weights, transpose, sums, zeros, size, width)
                shift, scale = shift + peaks[np.uint64(transpose)], 1.0
                least = least_of(message + row_of(weights, PADDING, width))
                if not least > RESCALE_BELOW:
                    if not least > UNSAFE_BELOW:
                        break
                    scale = 1 / sum_of(message)
                    message, shift = message * scale, shift - math.log(scale)
                scales[np.uint64(step - first)] = scale
            if not total > UNSAFE_BELOW:
                continue
            totals[trees[chain]] = 0.0 if wanted == DRAW else shift + math.log(total)
            if wanted == TOTALS:
                continue

            # What the steps above say of a step's values, scaled so that its probabilities sum to one.
            outside, value = ones * (1 / total), 0
            for step in range(root, first - 1, -1):
                start, stop, own = row_starts[np.uint64(step)], row_starts[np.uint64(step + 1)], ones
                for at in range(start, stop):
                    own *= row_of(weights, rows[at], width)
                inside, move = own * row_of(messages, step - first, width), moves[np.uint64(step), 0]
                element = elements[np.uint64(step)]
                if wanted == DRAW:
                    set_row(
                        sums, WORK, inside * row_of(weights, ONES if step == root else move + value, width)
                    )
                    value = pick_value(sums, width, seed, element)
                    hidden[np.uint64(element)] = value
                    continue
                if step < root:
                    outside *= scales[np.uint64(step - first)]
                    if wanted == COUNTS:
                        if n_batched == BATCH or move != batched_move:
                            _count_moves(batch, n_batched, sums, batched_move, width)
                            n_batched, batched_move = 0, move
                        set_row(batch, n_batched, outside)
                        set_row(batch, BATCH + n_batched, inside)
                        n_batched += 1
                    set_row(sums, WORK, outside)
                    outside = _combine(weights, move, sums, zeros, size, width)
                chances, outside = outside * inside, outside * own
                if wanted == COUNTS:
                    for at in range(start, stop):
                        set_row(sums, rows[at], row_of(sums, rows[at], width) + chances)
                else:
                    set_row(sums, WORK, chances)
                    for k in range(size):
                        found[element * (len(found) // len(hidden)) + k] = sums[k]
        if wanted == COUNTS:
            _count_moves(batch, n_batched, sums, batched_move, width)
            _add_counts(tables, weights, sums, found, width)

    return pass_chains


@inlined
def _combine(matrix: np.ndarray, first: int, factors: np.ndarray, zeros: Any, size: int, width: int) -> Any:
    """The sum of a square's rows, each times its factor. A narrow one has two sums, so that neither waits."""
    even = odd = zeros
    if width > 20:
        for k in range(size):  # Unrolled, it would not stay in registers.
            even += row_of(matrix, first + k, width) * factors[k]
        return even
    for k in range(0, width, 2):
        even += row_of(matrix, first + k, width) * factors[k]
        odd += row_of(matrix, first + k + 1, width) * factors[k + 1]
    return even + odd


@inlined
def _count_moves(batch: np.ndarray, n_batched: int, sums: np.ndarray, move: int, width: int) -> None:
    for j in range(width if n_batched else 0):
        row = row_of(sums, move + j, width)
        for i in range(n_batched):
            row += row_of(batch, BATCH + i, width) * batch[np.uint64(i * width + j)]
        set_row(sums, move + j, row)
