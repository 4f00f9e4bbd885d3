"""Find the trees that are plain chains, and lay them out for the scaled pass. A lone element is one too.

In a plain chain all elements have the same values, one item ties each to the next, and a few read it alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from inference.base.compiled import kernel
from inference.structure.factors import Factor
from inference.summing.elimination import BucketForest
from inference.summing.forward_backward import BATCH, FIRST_ROW, scaled_pass

FEWEST_ELEMENTS = 32
"""Fewer are not worth compiling a kernel for their number of values."""
MOST_VALUES, MOST_ITEMS = 256, 128
MOST_LONE_PRODUCTS = 1024
"""A lone element with more, as a change point has, is quicker to add up in logs."""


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
        width, tables, n_rows = lay_tables([(each.n_keys, each.sizes) for each in factors], starts, int(size))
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
    return ChainPass(scaled_pass(width), chains, ((rows,), (n_rows,), (longest,)), width)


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
