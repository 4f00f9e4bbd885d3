"""An order in which to sum hidden elements out, and the forest of buckets that it makes (Dechter 1999).

Each hidden element is a node. It gathers the *items* (elements of factors) in which it is the first to go,
and the messages of its children, and sends its parent a message over its *separator*: the other elements in
those.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.base.compiled import inlined, kernel
from inference.structure.factors import Factor
from inference.structure.graph import UnsupportedProgram

MOST_BLOCK_VALUES = 2**20
MOST_BLOCK_ELEMENTS = 24
MOST_WORK = 1000
"""How many times larger the blocks may be, all together, than the rows of the tables that they gather."""


class BucketForest(NamedTuple):
    """Nodes are numbered tree by tree, children first. Each `_starts` cuts the array after it into lists."""

    n_values: np.ndarray
    tree_starts: np.ndarray
    elements: np.ndarray
    item_starts: np.ndarray
    items: np.ndarray
    scope_starts: np.ndarray
    scopes: np.ndarray
    separator_starts: np.ndarray
    separators: np.ndarray
    first_child: np.ndarray
    next_sibling: np.ndarray


def eliminate(factors: Sequence[Factor], n_values: np.ndarray) -> tuple[BucketForest, np.ndarray]:
    """The buckets, and each node's number of joint values. Items are numbered through the factors."""
    n_values = np.ascontiguousarray(n_values, np.int32)
    for factor in factors:
        if np.any(n_values[factor.scope] != np.array(factor.sizes, np.int32)):
            raise ValueError(f"The table of {factor.sites[0]!r} does not have its hidden draws' sizes.")
    scopes = np.concatenate([np.zeros(0, np.int32), *(f.scope.ravel() for f in factors)], dtype=np.int32)
    shapes = np.array([factor.scope.shape for factor in factors], np.int64).reshape(-1, 2)
    scope_starts = _starts_of(shapes)
    # A message costs a logarithm for each of its entries, so elements of few values are tried first as roots.
    tree_starts, elements, crowded = _order(scope_starts, scopes, np.argsort(n_values, kind="stable"))
    if crowded < 0:
        item_starts, items, nodes = _gather(scope_starts, scopes, elements, len(n_values))
        laid = (n_values, tree_starts, elements, item_starts, items, scope_starts, scopes)
        limit = max([MOST_BLOCK_VALUES, *(factor.shape[1] for factor in factors)])
        *links, sizes, crowded = _separate(n_values, *laid[2:], nodes, limit)
        if crowded < 0:
            if sizes.sum() <= 4 * limit + MOST_WORK * sum(len(f.key) * f.shape[1] for f in factors):
                return BucketForest(*laid, *links), sizes
            crowded = elements[sizes.argmax()]
    factor = max((f for f in factors if np.any(f.scope == crowded)), key=lambda f: len(f.sizes))
    raise UnsupportedProgram(
        factor.sites[0], "it ties so many hidden draws together that their joint values are too many to sum"
    )


@kernel
def _starts_of(shapes: np.ndarray) -> np.ndarray:
    starts, item = np.zeros(shapes[:, 0].sum() + 1, np.int32), 0
    for f in range(len(shapes)):
        for _ in range(shapes[f, 0]):
            starts[item + 1] = starts[item] + shapes[f, 1]
            item += 1
    return starts


@kernel
def _accumulate(counts: np.ndarray) -> None:
    for i in range(1, len(counts)):
        counts[i] += counts[i - 1]


@kernel
def _ties(scope_starts: np.ndarray, scopes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each element, the items that tie it to others."""
    starts = np.zeros(size + 2, np.int32)
    for item in range(len(scope_starts) - 1):
        if scope_starts[item + 1] - scope_starts[item] > 1:
            for i in range(scope_starts[item], scope_starts[item + 1]):
                starts[scopes[i] + 2] += 1
    _accumulate(starts)
    ties = np.empty(starts[-1], np.int32)
    for item in range(len(scope_starts) - 1):
        if scope_starts[item + 1] - scope_starts[item] > 1:
            for i in range(scope_starts[item], scope_starts[item + 1]):
                ties[starts[scopes[i] + 1]] = item
                starts[scopes[i] + 1] += 1
    return starts, ties


@kernel
def _order(
    scope_starts: np.ndarray, scopes: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Maximum cardinality search (Tarjan and Yannakakis 1984), reversed in each tree.

    It adds no tie to a graph that needs none. Equals take turns, so that parallel chains advance together.
    The last result is an element with too many neighbours, or -1.
    """
    size = len(roots)
    tie_starts, ties = _ties(scope_starts, scopes, size)
    seen = np.full(size, -1, np.int8)  # How many neighbours have been taken; -1 if taken, or never read.
    for element in scopes:
        seen[element] = 0
    order, last_by = np.empty(size, np.int32), np.full(size, -1, np.int32)
    tree_starts = np.zeros(size + 1, np.int32)
    # A queue for each count, as linked entries. One that is out of date is passed over.
    heads, tails = np.full(MOST_BLOCK_ELEMENTS, -1), np.full(MOST_BLOCK_ELEMENTS, -1)
    queued = np.empty((min(len(ties), size) * MOST_BLOCK_ELEMENTS, 2), np.int32)
    n_taken = n_trees = 0
    for most_ties in (1, len(ties)):  # A chain is entered at its end.
        for root in roots:
            if seen[root] < 0 or tie_starts[root + 1] - tie_starts[root] > most_ties:
                continue
            element, level, n_queued = root, 0, 0
            while element >= 0:
                order[n_taken], seen[element] = element, -1
                n_taken += 1
                for tie in range(tie_starts[element], tie_starts[element + 1]):
                    for i in range(scope_starts[ties[tie]], scope_starts[ties[tie] + 1]):
                        other = scopes[i]
                        if seen[other] < 0 or last_by[other] == element:
                            continue
                        count = seen[other] + 1
                        if count == MOST_BLOCK_ELEMENTS:
                            return tree_starts, order, other
                        seen[other], last_by[other], level = count, element, max(level, count)
                        queued[n_queued, 0], queued[n_queued, 1] = other, -1
                        if heads[count] < 0:
                            heads[count] = n_queued
                        else:
                            queued[tails[count], 1] = n_queued
                        tails[count] = n_queued
                        n_queued += 1
                element = -1
                while element < 0 and level > 0:
                    entry = heads[level]
                    if entry < 0:
                        level -= 1
                    else:
                        heads[level] = queued[entry, 1]
                        element = queued[entry, 0] if seen[queued[entry, 0]] == level else -1
            first = tree_starts[n_trees]
            for i in range((n_taken - first) // 2):
                order[first + i], order[n_taken - 1 - i] = order[n_taken - 1 - i], order[first + i]
            n_trees += 1
            tree_starts[n_trees] = n_taken
    return tree_starts[: n_trees + 1].copy(), order[:n_taken], -1


@inlined
def _earliest(nodes: np.ndarray, elements: np.ndarray, start: int, stop: int) -> int:
    node = nodes[elements[start]]
    for i in range(start + 1, stop):
        node = min(node, nodes[elements[i]])
    return node


@kernel
def _gather(
    scope_starts: np.ndarray, scopes: np.ndarray, elements: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's items, and each element's node."""
    nodes, starts = np.full(size, -1, np.int32), np.zeros(len(elements) + 2, np.int32)
    for node in range(len(elements)):
        nodes[elements[node]] = node
    for item in range(len(scope_starts) - 1):
        if scope_starts[item + 1] > scope_starts[item]:
            starts[_earliest(nodes, scopes, scope_starts[item], scope_starts[item + 1]) + 2] += 1
    _accumulate(starts)
    items = np.empty(starts[-1], np.int32)
    for item in range(len(scope_starts) - 1):
        if scope_starts[item + 1] > scope_starts[item]:
            after = _earliest(nodes, scopes, scope_starts[item], scope_starts[item + 1]) + 1
            items[starts[after]] = item
            starts[after] += 1
    return starts[:-1], items, nodes


@kernel
def _separate(
    n_values: np.ndarray,
    elements: np.ndarray,
    item_starts: np.ndarray,
    items: np.ndarray,
    scope_starts: np.ndarray,
    scopes: np.ndarray,
    nodes: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Separators, children, sizes, and an element whose block is too large or -1."""
    size = len(elements)
    starts, separators = np.zeros(size + 1, np.int32), np.empty(size * MOST_BLOCK_ELEMENTS, np.int32)
    first_child, next_sibling = np.full(size, -1, np.int32), np.full(size, -1, np.int32)
    sizes, last_in, end = np.zeros(size, np.int32), np.full(len(nodes), -1, np.int32), 0
    for node in range(size):
        own, child, at = elements[node], first_child[node], item_starts[node]
        last_in[own], joint = node, np.int64(n_values[own])
        while at < item_starts[node + 1] or child >= 0:
            is_item = at < item_starts[node + 1]
            if is_item:
                start, stop, at = scope_starts[items[at]], scope_starts[items[at] + 1], at + 1
            else:
                start, stop, child = starts[child], starts[child + 1], next_sibling[child]
            for i in range(start, stop):
                other = scopes[i] if is_item else separators[i]
                if last_in[other] != node:
                    last_in[other], separators[end] = node, other
                    end, joint = end + 1, joint * n_values[other]
                    if joint > limit or end - starts[node] == MOST_BLOCK_ELEMENTS:
                        return starts, separators, first_child, next_sibling, sizes, own
        starts[node + 1], sizes[node] = end, joint
        if end > starts[node]:
            parent = _earliest(nodes, separators, starts[node], end)
            next_sibling[node], first_child[parent] = first_child[parent], node
    return starts, separators[:end].copy(), first_child, next_sibling, sizes, -1


@kernel
def depth_of(separator_starts: np.ndarray, first_child: np.ndarray, next_sibling: np.ndarray) -> int:
    """The most blocks from a root to a leaf. A node is in a child's block if that holds all its elements."""
    heights = np.ones(len(first_child), np.int32)
    for node in range(len(heights)):
        child, is_held = first_child[node], False
        n_elements = separator_starts[node + 1] - separator_starts[node] + 1
        while child >= 0:
            holds = not is_held and separator_starts[child + 1] - separator_starts[child] == n_elements
            heights[node] = max(heights[node], heights[child] + (0 if holds else 1))
            child, is_held = next_sibling[child], is_held or holds
    return int(heights.max()) if len(heights) else 0
