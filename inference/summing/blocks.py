"""Which hidden elements of a factor graph are drawn together, and what each such block enters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inference.structure.factors import Factor, FactorGraph
from inference.structure.graph import Arrays, UnsupportedProgram

MOST_CHEAP_VALUES = 64
"""Tied elements with no more joint values than this are one block. So is a pair tied to nothing else."""
MOST_JOINT_VALUES = 2**12
RULED_OUT_BY = 30.0
"""A fixed log weight this far below another is a zero, since NumPyro keeps probabilities off 0 and 1."""


class HiddenBlocks(NamedTuple):
    """Ragged lists, each with the places where its parts start.

    The factors' elements are numbered end to end, and so are the places of their tables. An *entry* is one of
    those elements that reads a given block.
    """

    member_starts: np.ndarray
    members: np.ndarray
    n_values: np.ndarray
    """Of each member. A block's joint values are numbered in C order."""
    entry_starts: np.ndarray
    element: np.ndarray
    moves_from: np.ndarray
    moves: np.ndarray
    """From each entry's `moves_from` on: how many places each joint value of the block moves it."""
    first_place: np.ndarray
    """Each element's place when all that it reads is zero."""


def blocks_of(graph: FactorGraph, factors: Sequence[Factor]) -> HiddenBlocks:
    strides = _strides(graph, factors)
    read = np.unique(strides.indices)
    block = np.unique(_labels(graph, factors)[read], return_inverse=True)[1]
    order = np.argsort(block, kind="stable")
    members, block = read[order], block[order]
    starts = np.r_[0, np.cumsum(np.bincount(block))]
    n_values, column = graph.n_values[members], np.arange(len(members)) - starts[block]

    uses = sparse.coo_array(strides[:, members])
    pairs, entry = np.unique(block[uses.col] * strides.shape[0] + uses.row, return_inverse=True)
    owner, element = np.divmod(pairs, strides.shape[0])
    sizes = np.ones((len(starts) - 1, column.max() + 1), np.int32)
    steps = np.zeros((len(pairs), sizes.shape[1]), np.int32)
    sizes[block, column], steps[entry, column[uses.col]] = n_values, uses.data

    ends = np.cumsum([0, *(math.prod(factor.shape) for factor in factors)])
    first = [end + f.key.astype(int) * f.shape[1] for f, end in zip(factors, ends, strict=False)]
    entry_starts = np.r_[0, np.cumsum(np.bincount(owner))]
    parts = (
        starts,
        members,
        n_values,
        entry_starts,
        element,
        *_moves(sizes[owner], steps),
        np.concatenate(first),
    )
    return HiddenBlocks(*(part.astype(np.uint32) for part in parts))


def some_values(graph: FactorGraph, seed: int = 0, spread: float = 0.5) -> Arrays:
    """Values of the continuous sites that are in no way special, and the same at each call."""
    rng = np.random.default_rng(seed)
    return {
        name: site.bijection.constrain(rng.uniform(-spread, spread, site.bijection.free_shape))[0]
        for name, site in graph.continuous.items()
        if site.bijection
    } | graph.fixed


def _strides(graph: FactorGraph, factors: Sequence[Factor]) -> sparse.csr_array:
    """The factors' elements by the hidden ones."""
    widths = np.concatenate([np.full(len(factor.key), len(factor.sizes)) for factor in factors])
    steps = np.concatenate([np.tile(factor.strides, len(factor.key)) for factor in factors])
    read = np.concatenate([factor.scope.ravel() for factor in factors])
    return sparse.csr_array((steps, read, np.r_[0, np.cumsum(widths)]), (len(widths), len(graph.n_values)))


def _moves(sizes: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Entries whose blocks have the same sizes, and which step alike along them, share their moves."""
    kind = np.zeros(len(sizes), int)
    for column in (*sizes.T, *steps.T):
        _, first, kind = np.unique(kind * (int(column.max()) + 1) + column, True, True)
    moves = [steps[i] @ np.indices(sizes[i]).reshape(sizes.shape[1], -1) for i in first]
    return np.cumsum([0, *map(len, moves)])[kind], np.concatenate(moves)


def _labels(graph: FactorGraph, factors: Sequence[Factor]) -> np.ndarray:
    """For each hidden element, a number that only the others of its block have."""
    tying = [factor for factor in factors if len(factor.sizes) > 1]
    label, n_members, n_joint = _groups(graph, [factor.scope for factor in tying])
    is_whole = (n_joint <= MOST_CHEAP_VALUES) | ((n_members <= 2) & (n_joint <= MOST_JOINT_VALUES))
    if is_whole.all():
        return label
    allowed = [_is_allowed(factor, graph) for factor in tying]
    locks = [f.scope[_is_split(each, f.sizes)[f.key]] for f, each in zip(tying, allowed, strict=True)]
    locked, n_members, n_joint = _groups(graph, locks)
    if len(too_large := np.flatnonzero((n_members > 1) & (n_joint > MOST_JOINT_VALUES))):
        raise UnsupportedProgram(
            next(name for name, span in graph.spans.items() if too_large[0] < span.stop),
            f"zero probabilities lock {n_members[too_large[0]]} hidden values together, which is too many to "
            "draw at once, and none could move alone; give the impossible values a small probability",
        )
    return np.where(is_whole, label, len(label) + locked)


def _groups(graph: FactorGraph, scopes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each hidden element's group under these ties, with that group's numbers of members and joint values."""
    pairs = [np.zeros((0, 2), int), *(s[:, i : i + 2] for s in scopes for i in range(s.shape[1] - 1))]
    first, second = np.concatenate(pairs).T
    ties = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(graph.n_values),) * 2)
    label = connected_components(ties, directed=False)[1]
    bits = np.bincount(label, np.log2(np.maximum(graph.n_values, 1)))
    return label, np.bincount(label)[label], np.round(np.exp2(np.minimum(bits, 62)))[label]


def _is_allowed(factor: Factor, graph: FactorGraph) -> np.ndarray:
    first, second = (factor.table(some_values(graph, seed)) for seed in range(2))
    return (first != second) | (first > first.max(axis=1, keepdims=True) - RULED_OUT_BY)


def _is_split(allowed: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """For each key, whether changes of one value at a time cannot reach all the joint values it allows."""
    first = np.arange(allowed.shape[1]) == allowed.argmax(axis=1)[:, None]
    allowed, reached, n_reached = allowed.reshape(-1, *sizes), (first & allowed).reshape(-1, *sizes), -1
    while n_reached < (n_reached := int(reached.sum())):
        for axis in range(1, allowed.ndim):
            reached = allowed & reached.any(axis=axis, keepdims=True)
    return (allowed != reached).reshape(len(allowed), -1).any(axis=1)
