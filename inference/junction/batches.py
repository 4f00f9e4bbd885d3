"""The passes, run over a batch of rows a block at a time."""

import numpy as np

from inference.base.compiled import kernel
from inference.junction.families import Axes
from inference.junction.layout import LaneBlock, WorkLayout
from inference.junction.passes import SKIPPED, collect, distribute, read_marginals, trace_back
from inference.junction.plan import EliminationPlan

TINY = 1e-250
"""A probability below which underflow might have mattered."""


@kernel
def propagate(
    axes: Axes,
    plan: EliminationPlan,
    layout: WorkLayout,
    values: np.ndarray,
    rows: np.ndarray,
    work: np.ndarray,
    most_lanes: int,
    weights: np.ndarray,
    counts: np.ndarray,
    place: np.ndarray,
    marginals: np.ndarray,
    filled: np.ndarray,
    maximise_from: int,
    seed: np.uint64,
) -> np.ndarray:
    """Each row's log probability. `counts`, `marginals` and `filled` are worked out unless they are empty."""
    n_rows, n_nodes = rows.shape
    root, maximise = len(plan.node) - 1, maximise_from < len(plan.node)
    needed = np.full(root + 1, len(counts) > 0)
    if len(marginals):
        for factor in range(root):
            needed[factor] |= layout.n_states[factor] > 1 and place[plan.node[factor]] != SKIPPED
            needed[plan.parent[factor]] |= needed[factor]
    step, offsets = np.empty(n_nodes, np.int64), np.empty(layout.n_offsets, np.int64)
    log_probability = np.empty(n_rows)
    for first_row in range(0, n_rows, most_lanes):
        lanes = min(most_lanes, n_rows - first_row)
        states = np.empty((n_nodes, lanes), np.int32)
        for lane in range(lanes):
            for node in range(n_nodes):
                states[node, lane] = rows[first_row + lane, node]
        block = LaneBlock(states, work, step, offsets, np.empty(lanes, np.int64))
        at_root = work[layout.start[root] * lanes :][:lanes]
        in_logs = maximise
        collect(axes, plan, layout, block, values, in_logs, maximise_from)
        if not in_logs and at_root.min() < TINY:
            in_logs = not in_logs
            collect(axes, plan, layout, block, values, in_logs, maximise_from)
        for lane in range(lanes):
            log_probability[first_row + lane] = at_root[lane] if in_logs else np.log(at_root[lane])
            possible = log_probability[first_row + lane] > -np.inf
            at_root[lane] = possible * (weights[first_row + lane] if len(weights) else 1.0)
        if len(filled):
            trace_back(plan, layout, block, maximise_from if maximise else 0, maximise, seed, first_row)
            for lane in range(lanes):
                row = first_row + lane
                for node in range(n_nodes):
                    filled[row, node] = states[node, lane] if at_root[lane] else rows[row, node]
        elif needed[root] or len(marginals):
            distribute(axes, plan, layout, block, needed, counts)
            if len(marginals):
                read_marginals(plan, layout, block, place, marginals, first_row)
    return log_probability
