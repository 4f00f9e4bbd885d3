"""The passes over a junction tree: collect to the root, then distribute or trace back from it.

Collecting multiplies plain probabilities. No table's row sums to more than 1, so whatever underflows on
the way adds less than 1e-308 to the probability of the evidence. Only where that probability is itself
tiny could it matter, and then the pass is made again in logs. Either way each clique is left proportional
to its node's distribution given its separator, which is all that the way back needs.
"""

from typing import Any

import numpy as np
from numba import uint64

from inference.base.compiled import inlined
from inference.junction.families import GAP, Axes, fine_uniform_at
from inference.junction.layout import LaneBlock, WorkLayout, separator_start
from inference.junction.plan import NO_NODE, EliminationPlan
from inference.junction.transfer import (
    ADD,
    COPY,
    MULTIPLY,
    SUM_OUT,
    in_place,
    list_offsets,
    sum_run,
    transfer,
)

SKIPPED = -1


@inlined
def exchange(
    operation: int, plan: EliminationPlan, layout: WorkLayout, block: LaneBlock, factor: int, message: int
) -> None:
    """Transfer between a factor's parent and the message over its separator that begins at `message`."""
    parent, lanes = plan.parent[factor], block.states.shape[1]
    transfer(
        np.int64(operation),
        block.work,
        layout.start[parent] * lanes,
        plan.scope[plan.first[parent] : plan.first[parent + 1]],
        np.int64(message),
        plan.scope[separator_start(plan, factor) : plan.first[factor + 1]],
        layout.live,
        lanes,
        block.step,
        block.offsets,
    )


@inlined
def locate_table(
    axes: Axes, plan: EliminationPlan, layout: WorkLayout, block: LaneBlock, factor: int
) -> bool:
    """Make entry i of a table's factor, in a lane, `offsets[i] + shift[lane]`. True if lanes differ."""
    node, lanes, shift, states = plan.node[factor], block.states.shape[1], block.shift, block.states
    for lane in range(lanes):
        shift[lane] = axes.table_start[node]
    differ = False
    for axis in range(axes.first[node], axes.first[node + 1]):
        member, stride = axes.member[axis], axes.stride[axis]
        block.step[member] = stride
        if layout.live[member] < axes.sizes[member]:
            differ = True
            for lane in range(lanes):
                shift[lane] += states[member, lane] * stride
    list_offsets(
        plan.scope, plan.first[factor], plan.first[factor + 1], layout.live, block.step, block.offsets
    )
    return differ


@inlined
def lay_table(values: Any, block: LaneBlock, size: int, lanes_differ: bool) -> None:
    lanes, work, offsets, shift = block.states.shape[1], block.work, block.offsets, block.shift
    if lanes == 1:
        for i in range(uint64(size)):
            work[i] = values[uint64(offsets[i] + shift[0])]
    elif lanes_differ:
        for i in range(size):
            for lane in range(lanes):
                work[uint64(i * lanes + lane)] = values[uint64(offsets[i] + shift[lane])]
    else:
        for i in range(size):
            at, value = uint64(i * lanes), values[offsets[i] + shift[0]]
            for lane in range(uint64(lanes)):
                work[at + lane] = value


@inlined
def rule_out(
    block: LaneBlock, node: int, clique: int, n_states: int, n_separator: int, nothing: float
) -> None:
    """Strike out the states of a clique's node that a lane's evidence excludes."""
    lanes, work, states = block.states.shape[1], block.work, block.states
    if lanes > 1 or states[node, 0] != GAP:
        for state in range(n_states):
            for i in range(n_separator):
                at = uint64(clique + (state * n_separator + i) * lanes)
                for lane in range(uint64(lanes)):
                    seen = states[node, lane]
                    work[at + lane] = work[at + lane] if (seen == GAP) | (seen == state) else nothing


@inlined
def sum_states(work: Any, clique: int, n_states: int, width: int) -> int:
    totals = uint64(clique + n_states * width)
    for i in range(uint64(width)):
        work[totals + i] = work[uint64(clique) + i]
    for state in range(1, n_states):
        at = uint64(clique + state * width)
        for i in range(uint64(width)):
            work[totals + i] += work[at + i]
    return clique + n_states * width


@in_place
def reduce_logs(work: np.ndarray, clique: int, n_states: int, width: int, maximise: bool) -> None:
    """Leave the log message at the start of `work`, and the clique and its totals as plain numbers."""
    for i in range(width):
        most, total = -np.inf, 0.0
        for state in range(n_states):
            most = max(most, work[clique + state * width + i])
        for state in range(n_states):
            at = clique + state * width + i
            work[at] = np.exp(work[at] - most) if work[at] > -np.inf else 0.0
            total += work[at]
        work[clique + n_states * width + i] = total
        work[i] = most if maximise else most + np.log(total)


@in_place
def collect(
    axes: Axes,
    plan: EliminationPlan,
    layout: WorkLayout,
    block: LaneBlock,
    values: np.ndarray,
    in_logs: bool,
    maximise_from: int,
) -> None:
    """Send every message towards the root, which ends as each lane's probability or its log."""
    lanes, work = block.states.shape[1], block.work
    for factor in range(len(plan.node) - 1):
        clique, n_states, size = (
            layout.start[factor] * lanes,
            layout.n_states[factor],
            layout.n_separator[factor],
        )
        message = 0
        if plan.is_table[factor]:
            lay_table(values, block, size, locate_table(axes, plan, layout, block, factor))
            if in_logs:
                for i in range(size * lanes):
                    work[i] = np.log(work[i])
        elif n_states == 1:
            message = clique
        else:
            rule_out(block, plan.node[factor], clique, n_states, size, -np.inf if in_logs else 0.0)
            if in_logs:
                reduce_logs(work, clique, n_states, size * lanes, factor >= maximise_from)
            else:
                message = sum_states(work, clique, n_states, size * lanes)
        operation = COPY if plan.is_first_child[factor] else ADD if in_logs else MULTIPLY
        exchange(operation, plan, layout, block, factor, message)


@inlined
def add_counts(counts: Any, block: LaneBlock, size: int, lanes_differ: bool) -> None:
    lanes, work, offsets, shift = block.states.shape[1], block.work, block.offsets, block.shift
    for i in range(size):
        if lanes_differ:
            for lane in range(lanes):
                counts[uint64(offsets[i] + shift[lane])] += work[uint64(i * lanes + lane)]
        else:
            counts[offsets[i] + shift[0]] += sum_run(work, i * lanes, lanes)


@in_place
def distribute(
    axes: Axes,
    plan: EliminationPlan,
    layout: WorkLayout,
    block: LaneBlock,
    needed: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Turn each needed clique into its posterior times what the root holds, and add up the tables'."""
    lanes, work = block.states.shape[1], block.work
    for factor in range(len(plan.node) - 2, -1, -1):
        if not needed[factor]:
            continue
        size = layout.n_separator[factor]
        width = uint64(size * lanes)
        # With nothing summed out of a clique, its posterior is that of its separator.
        clique = uint64(layout.start[factor] * lanes)
        message = clique if layout.n_states[factor] == 1 else uint64(0)
        for i in range(width):
            work[message + i] = 0.0
        exchange(SUM_OUT, plan, layout, block, factor, message)
        if plan.is_table[factor]:
            add_counts(counts, block, size, locate_table(axes, plan, layout, block, factor))
        if layout.n_states[factor] == 1:
            continue
        totals = clique + uint64(layout.n_states[factor]) * width
        for i in range(width):
            work[i] = work[i] / work[totals + i] if work[totals + i] > 0 else 0.0
        for state in range(uint64(layout.n_states[factor])):
            at = clique + state * width
            for i in range(width):
                work[at + i] *= work[i]


@in_place
def read_marginals(
    plan: EliminationPlan,
    layout: WorkLayout,
    block: LaneBlock,
    place: np.ndarray,
    marginals: np.ndarray,
    first_row: int,
) -> None:
    """Add to `marginals`, states by rows, where a node's states begin at its `place`."""
    lanes, work = block.states.shape[1], block.work
    for node in range(len(place)):
        if place[node] != SKIPPED and layout.live[node] == 1:
            for lane in range(lanes):
                marginals[place[node] + max(block.states[node, lane], 0), first_row + lane] = 1.0
    for factor in range(len(plan.node) - 1):
        begin, size = place[plan.node[factor]], layout.n_separator[factor]
        if begin == SKIPPED or layout.n_states[factor] == 1:
            continue
        for state in range(layout.n_states[factor]):
            at = (layout.start[factor] + state * size) * lanes
            if lanes == 1:
                marginals[begin + state, first_row] = sum_run(work, at, size)
                continue
            for i in range(size):
                for lane in range(uint64(lanes)):
                    marginals[begin + state, uint64(first_row) + lane] += work[uint64(at + i * lanes) + lane]


@in_place
def trace_back(
    plan: EliminationPlan,
    layout: WorkLayout,
    block: LaneBlock,
    last_factor: int,
    maximise: bool,
    seed: np.uint64,
    first_row: int,
) -> None:
    """Fill the gaps from the root down to `last_factor`, each with a draw or with its best state."""
    lanes, work, states, shift = block.states.shape[1], block.work, block.states, block.shift
    for factor in range(len(plan.node) - 2, last_factor - 1, -1):
        if plan.is_table[factor] or plan.node[factor] == NO_NODE:
            continue
        node, n_states, width = plan.node[factor], layout.n_states[factor], layout.n_separator[factor] * lanes
        for lane in range(lanes):
            shift[lane] = 0
        for axis in range(plan.first[factor] + 1, plan.first[factor + 1]):
            member = plan.scope[axis]
            if layout.live[member] > 1:
                for lane in range(lanes):
                    shift[lane] = shift[lane] * layout.live[member] + states[member, lane]
        for lane in range(lanes):
            if states[node, lane] != GAP:
                continue
            at, chosen = (layout.start[factor] + shift[lane]) * lanes + lane, 0
            if maximise:
                for state in range(1, n_states):
                    if work[at + state * width] > work[at + chosen * width]:
                        chosen = state
            elif n_states > 1:
                uniform = fine_uniform_at(seed, (first_row + lane) * len(states) + node)
                target, below = uniform * work[at + n_states * width], 0.0
                for state in range(n_states - 1):
                    below += work[at + state * width]
                    chosen += below <= target
            states[node, lane] = chosen
