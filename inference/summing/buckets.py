"""The passes over any tree of buckets, in logs. They take all that the scaled pass over chains leaves.

A node's *block* is a matrix: joint values of its separator by its own values. Only messages are kept between
the passes, and those of one tree at a time.
"""

import math
from functools import partial

import numpy as np

from inference.base.compiled import in_place, inlined, kernel
from inference.summing.doubles import COUNTS, DRAW, MARGINALS, MOST_PROBABLE, TOTALS, exponentiate, pick_value
from inference.summing.elimination import BucketForest

# A call would copy all the arrays' descriptions, which costs more than a small block does.
pasted = partial(kernel, _nrt=False, forceinline=True)


@pasted
def _locate(
    b: BucketForest, node: int, scope: np.ndarray, start: int, stop: int, offset: int, places: np.ndarray
) -> int:
    """Where each row of the block starts in a table over `scope[start:stop]`, and the step along a row."""
    places[0], n_rows = offset, 1
    for at in range(b.separator_starts[node + 1] - 1, b.separator_starts[node] - 1, -1):
        stride = _stride(b, b.separators[at], scope, start, stop)
        for value in range(1, b.n_values[b.separators[at]]):
            for row in range(n_rows):
                places[value * n_rows + row] = places[row] + value * stride
        n_rows *= b.n_values[b.separators[at]]
    return _stride(b, b.elements[node], scope, start, stop)


@inlined
def _stride(b: BucketForest, element: int, scope: np.ndarray, start: int, stop: int) -> int:
    stride, found = 1, 0
    for i in range(stop - 1, start - 1, -1):
        found = stride if scope[i] == element else found
        stride *= b.n_values[scope[i]]
    return found


@inlined
def _move(
    block: np.ndarray, table: np.ndarray, places: np.ndarray, n_rows: int, size: int, step: int, is_back: bool
) -> None:
    """Add a table's entries to the block's, or back from the block to the table."""
    for row in range(n_rows):
        own, other = np.uint64(row * size), np.uint64(places[row])
        for k in range(size):
            if is_back:
                table[other + np.uint64(k * step)] += block[own + np.uint64(k)]
            else:
                block[own + np.uint64(k)] += table[other + np.uint64(k * step)]


@pasted
def _exchange(
    b: BucketForest,
    node: int,
    offsets: np.ndarray,
    tables: np.ndarray,
    slots: np.ndarray,
    base: int,
    messages: np.ndarray,
    block: np.ndarray,
    places: np.ndarray,
    is_back: bool,
) -> None:
    """Make the block the sum of its items and its children's messages, or hand its probabilities back."""
    n_rows, size = slots[node + 1] - slots[node], b.n_values[b.elements[node]]
    if not is_back:
        for i in range(n_rows * size):
            block[i] = 0.0
    for at in range(b.item_starts[node], b.item_starts[node + 1] if len(tables) else 0):
        item = b.items[at]
        step = _locate(
            b, node, b.scopes, b.scope_starts[item], b.scope_starts[item + 1], offsets[item], places
        )
        _move(block, tables, places, n_rows, size, step, is_back)
    child = b.first_child[node]
    while child >= 0:
        start, stop, slot = (
            b.separator_starts[child],
            b.separator_starts[child + 1],
            slots[child] - base,
        )
        if is_back:
            for i in range(slots[child + 1] - slots[child]):
                messages[slot + i] = 0.0
        step = _locate(b, node, b.separators, start, stop, slot, places)
        _move(block, messages, places, n_rows, size, step, is_back)
        child = b.next_sibling[child]


@inlined
def _add_row(
    b: BucketForest,
    own: int,
    scope: np.ndarray,
    start: int,
    stop: int,
    table: np.ndarray,
    offset: int,
    hidden: np.ndarray,
    row: np.ndarray,
) -> None:
    stride, step = 1, 0
    for i in range(stop - 1, start - 1, -1):
        if scope[i] == own:
            step = stride
        else:
            offset += stride * hidden[scope[i]]
        stride *= b.n_values[scope[i]]
    for k in range(b.n_values[own]):
        row[np.uint64(k)] += table[np.uint64(offset + k * step)]


@inlined
def _lower(block: np.ndarray, start: int, size: int) -> float:
    """Take the largest of some logs from them all, and return it."""
    peak = -np.inf
    for k in range(size):
        entry = block[np.uint64(start + k)]
        peak = entry if entry > peak else peak
    for k in range(size if peak > -np.inf else 0):
        block[np.uint64(start + k)] -= peak
    return peak


@inlined
def _sum(block: np.ndarray, start: int, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += block[np.uint64(start + k)]
    return total


@in_place
def pass_buckets(
    task: np.ndarray,
    logs: np.ndarray,
    n_values: np.ndarray,
    tree_starts: np.ndarray,
    elements: np.ndarray,
    item_starts: np.ndarray,
    items: np.ndarray,
    scope_starts: np.ndarray,
    scopes: np.ndarray,
    separator_starts: np.ndarray,
    separators: np.ndarray,
    first_child: np.ndarray,
    next_sibling: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    _totals: np.ndarray,
    _found: np.ndarray,
    _hidden: np.ndarray,
    totals: np.ndarray,
    found: np.ndarray,
    hidden: np.ndarray,
    messages: np.ndarray,
    block: np.ndarray,
    places: np.ndarray,
) -> None:
    """Do the task for each tree whose total is still NaN. An impossible tree gets only its total.

    Args:
        task: What is wanted, and the seed.
        logs: All the tables, flattened. Each item's row starts at its entry of `offsets`.
        slots: Where each node's message would start if all were kept.
        found: The counts, laid out as `logs`, or the marginals as a flattened matrix.
    """
    b = BucketForest(
        n_values, tree_starts, elements, item_starts, items, scope_starts, scopes,
        separator_starts, separators, first_child, next_sibling,
    )  # fmt: skip
    wanted, seed = np.int64(task[0]), task[1]
    for tree in range(len(tree_starts) - 1):
        if not math.isnan(totals[tree]):
            continue
        first, root, total = tree_starts[tree], tree_starts[tree + 1] - 1, 0.0
        base = slots[first]
        for node in range(first, root + 1):
            slot, n_rows, size = slots[node] - base, slots[node + 1] - slots[node], n_values[elements[node]]
            _exchange(b, node, offsets, logs, slots, base, messages, block, places, False)
            for row in range(n_rows):
                messages[slot + row] = _lower(block, row * size, size)
            if wanted != MOST_PROBABLE:
                exponentiate(block, n_rows * size)
                for row in range(n_rows):
                    messages[slot + row] += math.log(_sum(block, row * size, size))
            total += _lower(messages, slot, n_rows) if node < root else messages[slot]
        totals[tree] = total
        if wanted == TOTALS or not total > -np.inf:
            continue

        messages[slots[root] - base] = 1.0
        for node in range(root, first - 1, -1):
            slot, n_rows, own = slots[node] - base, slots[node + 1] - slots[node], elements[node]
            size = n_values[own]
            if node < root:  # The root's block is still at hand.
                if wanted in (DRAW, MOST_PROBABLE):
                    _fill_row(b, node, offsets, logs, slots, base, messages, hidden, block)
                    n_rows = 1
                else:
                    _exchange(b, node, offsets, logs, slots, base, messages, block, places, False)
                for row in range(n_rows):
                    _lower(block, row * size, size)
                if wanted != MOST_PROBABLE:
                    exponentiate(block, n_rows * size)
            if wanted == DRAW:
                hidden[own] = pick_value(block, size, seed, own)
            elif wanted == MOST_PROBABLE:
                for k in range(size - 1, -1, -1):
                    hidden[own] = k if block[k] == 0 else hidden[own]
            else:
                for row in range(n_rows):
                    chance = messages[slot + row]
                    share = chance / _sum(block, row * size, size) if chance > 0 else 0.0
                    for k in range(size):
                        block[np.uint64(row * size + k)] *= share
                    for k in range(size if wanted == MARGINALS else 0):
                        found[own * (len(found) // len(n_values)) + k] += block[row * size + k]
                counts = found if wanted == COUNTS else found[:0]
                _exchange(b, node, offsets, counts, slots, base, messages, block, places, True)


@pasted
def _fill_row(
    b: BucketForest,
    node: int,
    offsets: np.ndarray,
    logs: np.ndarray,
    slots: np.ndarray,
    base: int,
    messages: np.ndarray,
    hidden: np.ndarray,
    row: np.ndarray,
) -> None:
    """The block's row at the values that its separator has been given."""
    own, child = b.elements[node], b.first_child[node]
    for k in range(b.n_values[own]):
        row[k] = 0.0
    for at in range(b.item_starts[node], b.item_starts[node + 1]):
        item = b.items[at]
        start, stop = b.scope_starts[item], b.scope_starts[item + 1]
        _add_row(b, own, b.scopes, start, stop, logs, offsets[item], hidden, row)
    while child >= 0:
        start, stop = b.separator_starts[child], b.separator_starts[child + 1]
        _add_row(b, own, b.separators, start, stop, messages, slots[child] - base, hidden, row)
        child = b.next_sibling[child]
