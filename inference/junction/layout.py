"""Where the cliques of a tree lie in the work array, once the evidence has cut them down."""

from typing import NamedTuple

import numpy as np

from inference.base.compiled import inlined, kernel
from inference.junction.plan import NO_NODE, EliminationPlan
from inference.junction.transfer import LEAST_INNER


class WorkLayout(NamedTuple):
    """Places in the work array, per lane. It begins with room for one message, where tables are laid too."""

    live: np.ndarray
    start: np.ndarray
    n_states: np.ndarray
    n_separator: np.ndarray
    n_offsets: int


class LaneBlock(NamedTuple):
    """The rows that are being answered together, as nodes by lanes, and the room to do it in."""

    states: np.ndarray
    work: np.ndarray
    step: np.ndarray
    offsets: np.ndarray
    shift: np.ndarray


@inlined
def separator_start(plan: EliminationPlan, factor: int) -> int:
    return plan.first[factor] + (0 if plan.is_table[factor] or plan.node[factor] == NO_NODE else 1)


@kernel
def lay_out(plan: EliminationPlan, live: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, int]:
    """The length of work per lane, then the fields of a `WorkLayout`. A clique is followed by its totals."""
    n_factors = len(plan.node)
    n_states, n_separator = np.ones(n_factors, np.int64), np.ones(n_factors, np.int64)
    start = np.zeros(n_factors, np.int64)
    n_offsets = 1
    for factor in range(n_factors - 1):
        begin = separator_start(plan, factor)
        if begin > plan.first[factor]:
            n_states[factor] = live[plan.node[factor]]
        for axis in range(begin, plan.first[factor + 1]):
            n_separator[factor] *= live[plan.scope[axis]]
        size = n_states[factor] * n_separator[factor]
        n_offsets = max(n_offsets, size if plan.is_table[factor] else size // LEAST_INNER)
    length = int(n_separator.max())
    for factor in range(n_factors):
        if not plan.is_table[factor]:
            start[factor] = length
            length += (n_states[factor] + (n_states[factor] > 1)) * n_separator[factor]
    return length, start, n_states, n_separator, n_offsets + LEAST_INNER * live.max()
