"""Moving numbers between a clique and a factor over some of its nodes.

Both lie in one work array, C-ordered with their nodes in the order of elimination, and with a last axis
of lanes: one for each row of a batch. Indices are unsigned, or Numba's wrap-around stops vectorisation.
"""

from typing import Any

import numpy as np
from numba import uint64

from inference.compiled import inlined, kernel

COPY, MULTIPLY, ADD, SUM_OUT = range(4)
"""The first three change the clique; the last adds the clique into the factor."""

LEAST_RUN = 8
"""A shorter contiguous run is quicker to look up entry by entry."""
LEAST_INNER = 64
"""Offsets are the sum of an outer and an inner list, so that neither is as long as the clique."""


@inlined
def list_offsets(scope: Any, begin: int, end: int, live: Any, step: Any, offsets: Any) -> int:
    """For each joint state of the nodes `scope[begin:end]`, the sum of their states times their steps."""
    offsets[0] = 0
    count = 1
    for axis in range(end - 1, begin - 1, -1):
        node = scope[axis]
        for state in range(1, live[node]):
            to, shift = uint64(state * count), state * step[node]
            for i in range(uint64(count)):
                offsets[to + i] = offsets[i] + shift
        count *= live[node]
    return count


@inlined
def apply(operation: int, work: Any, clique: Any, factor: Any) -> None:
    if operation == COPY:
        work[clique] = work[factor]
    elif operation == MULTIPLY:
        work[clique] *= work[factor]
    elif operation == ADD:
        work[clique] += work[factor]
    else:
        work[factor] += work[clique]


@inlined
def walk(operation: int, work: Any, clique: int, factor: int, outer: Any, inner: Any, run: int) -> None:
    at = uint64(clique)
    for far in outer:
        if run == 1:
            for i in range(uint64(len(inner))):
                apply(operation, work, at + i, uint64(factor + far + inner[i]))
            at += uint64(len(inner))
        else:
            for near in inner:
                source = uint64(factor + far + near)
                for i in range(uint64(run)):
                    apply(operation, work, at + i, source + i)
                at += uint64(run)


@kernel
def transfer(
    operation: int,
    work: np.ndarray,
    clique: int,
    clique_scope: np.ndarray,
    factor: int,
    factor_scope: np.ndarray,
    live: np.ndarray,
    lanes: int,
    step: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Apply `operation` to the clique and the factor that begin at those places in `work`."""
    for node in clique_scope:
        step[node] = 0
    stride = lanes
    for axis in range(len(factor_scope) - 1, -1, -1):
        step[factor_scope[axis]] = stride
        stride *= live[factor_scope[axis]]

    end, run = len(clique_scope), lanes
    while end and (step[clique_scope[end - 1]] or live[clique_scope[end - 1]] == 1):
        end -= 1
        run *= live[clique_scope[end]]
    if run < LEAST_RUN and lanes == 1:
        end, run = len(clique_scope), 1
    middle, n_inner = end, 1
    while middle and n_inner < LEAST_INNER:
        middle -= 1
        n_inner *= live[clique_scope[middle]]
    inner, outer = offsets[:n_inner], offsets[n_inner:]
    list_offsets(clique_scope, middle, end, live, step, inner)
    outer = outer[: list_offsets(clique_scope, 0, middle, live, step, outer)]

    # A constant operation in each branch gives each its own loop.
    if operation == COPY:
        walk(COPY, work, clique, factor, outer, inner, run)
    elif operation == MULTIPLY:
        walk(MULTIPLY, work, clique, factor, outer, inner, run)
    elif operation == ADD:
        walk(ADD, work, clique, factor, outer, inner, run)
    else:
        walk(SUM_OUT, work, clique, factor, outer, inner, run)
