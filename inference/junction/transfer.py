"""Moving numbers between a clique and a factor over some of its nodes.

Both lie in one work array, C-ordered with their nodes in the order of elimination, and with a last axis
of lanes: one for each row of a batch. Indices are unsigned, or Numba's wrap-around stops vectorisation.
"""

from typing import Any

import numpy as np
from numba import uint64

from inference.base.compiled import in_place, inlined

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
def sum_run(work: Any, begin: int, length: int) -> float:
    """Four running sums, so that each addition need not wait for the last."""
    a = b = c = d = 0.0
    for i in range(begin, begin + length - 3, 4):
        a += work[uint64(i)]
        b += work[uint64(i + 1)]
        c += work[uint64(i + 2)]
        d += work[uint64(i + 3)]
    for i in range(begin + length - length % 4, begin + length):
        a += work[uint64(i)]
    return (a + b) + (c + d)


@inlined
def combined(operation: int, old: float, new: float) -> float:
    return new if operation == COPY else old * new if operation == MULTIPLY else old + new


@inlined
def apply(operation: int, work: Any, clique: Any, factor: Any) -> None:
    if operation == SUM_OUT:
        work[factor] += work[clique]
    else:
        work[clique] = combined(operation, work[clique], work[factor])


@inlined
def walk(
    operation: int, work: Any, clique: int, factor: int, outer: Any, inner: Any, run: int, shared: bool
) -> None:
    """Along each run of the clique the factor runs too if `shared`, and otherwise stands still."""
    at = uint64(clique)
    for far in outer:
        if run == 1:
            for i in range(uint64(len(inner))):
                apply(operation, work, at + i, uint64(factor + far + inner[i]))
            at += uint64(len(inner))
            continue
        for near in inner:
            source = uint64(factor + far + near)
            if shared:
                for i in range(uint64(run)):
                    apply(operation, work, at + i, source + i)
            elif operation == SUM_OUT:
                work[source] += sum_run(work, np.int64(at), run)
            else:
                value = work[source]
                for i in range(uint64(run)):
                    work[at + i] = combined(operation, work[at + i], value)
            at += uint64(run)


@in_place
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

    end, run, shared = len(clique_scope), lanes, True
    while end:
        node = clique_scope[end - 1]
        if run == 1:
            shared = step[node] > 0
        elif live[node] > 1 and shared != (step[node] > 0):
            break
        end, run = end - 1, run * live[node]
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
        walk(COPY, work, clique, factor, outer, inner, run, shared)
    elif operation == MULTIPLY:
        walk(MULTIPLY, work, clique, factor, outer, inner, run, shared)
    elif operation == ADD:
        walk(ADD, work, clique, factor, outer, inner, run, shared)
    else:
        walk(SUM_OUT, work, clique, factor, outer, inner, run, shared)
