"""The passes over a junction tree: collect to the root, then distribute or trace back from it.

Collecting multiplies plain probabilities. No table's row sums to more than 1, so whatever underflows on
the way adds less than 1e-308 to the probability of the evidence. Only where that probability is itself
tiny could it matter, and then the pass is made again in logs. Either way each clique is left proportional
to its node's distribution given its separator, which is all that the way back needs.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from inference.compiled import inlined, kernel
from inference.junction.families import GAP, Axes, fine_uniform_at
from inference.junction.transfer import ADD, COPY, LEAST_INNER, MULTIPLY, SUM_OUT, list_offsets, transfer

TINY = 1e-250
SKIPPED = -1


class Plan(NamedTuple):
    """A tree of factors, children before parents. The leaves are tables, and the root's scope is empty.

    Every other factor is the clique in which `node` is summed out. Its scope is that node and then its
    separator.
    """

    node: np.ndarray
    is_table: np.ndarray
    parent: np.ndarray
    is_first_child: np.ndarray
    first: np.ndarray
    scope: np.ndarray


class Layout(NamedTuple):
    """Places in the work array, per lane. It begins with room for one message, where tables are laid too."""

    live: np.ndarray
    start: np.ndarray
    n_states: np.ndarray
    n_separator: np.ndarray
    n_offsets: int


class Block(NamedTuple):
    """The rows that are being answered together, as nodes by lanes, and the room to do it in."""

    states: np.ndarray
    work: np.ndarray
    step: np.ndarray
    offsets: np.ndarray
    shift: np.ndarray


@kernel
def lay_out(plan: Plan, live: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, int]:
    """The length of work per lane, then the fields of a `Layout`. A clique is followed by its totals."""
    n_factors = len(plan.node)
    n_states, n_separator = np.ones(n_factors, np.int64), np.ones(n_factors, np.int64)
    start = np.zeros(n_factors, np.int64)
    n_offsets = 1
    for factor in range(n_factors - 1):
        begin = plan.first[factor]
        if not plan.is_table[factor]:
            n_states[factor] = live[plan.node[factor]]
            begin += 1
        for axis in range(begin, plan.first[factor + 1]):
            n_separator[factor] *= live[plan.scope[axis]]
        size = n_states[factor] * n_separator[factor]
        n_offsets = max(n_offsets, size if plan.is_table[factor] else size // LEAST_INNER)
    length = n_separator.max()
    for factor in range(n_factors):
        if not plan.is_table[factor]:
            start[factor] = length
            length += (n_states[factor] + 1) * n_separator[factor]
    return length, start, n_states, n_separator, n_offsets + LEAST_INNER * live.max()


@inlined
def exchange(operation: int, plan: Plan, layout: Layout, block: Block, factor: int, message: int) -> None:
    """Transfer between a factor's parent and the message over its separator that begins at `message`."""
    parent, lanes = plan.parent[factor], block.states.shape[1]
    transfer(
        np.int64(operation),
        block.work,
        layout.start[parent] * lanes,
        plan.scope[plan.first[parent] : plan.first[parent + 1]],
        np.int64(message),
        plan.scope[plan.first[factor] + (0 if plan.is_table[factor] else 1) : plan.first[factor + 1]],
        layout.live,
        lanes,
        block.step,
        block.offsets,
    )


@inlined
def locate_table(axes: Axes, plan: Plan, layout: Layout, block: Block, factor: int) -> bool:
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
def lay_table(values: Any, block: Block, size: int, lanes_differ: bool) -> None:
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
def rule_out(block: Block, node: int, clique: int, n_states: int, n_separator: int, nothing: float) -> None:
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


@kernel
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


@kernel
def collect(
    axes: Axes,
    plan: Plan,
    layout: Layout,
    block: Block,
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
        else:
            if n_states > 1:
                rule_out(block, plan.node[factor], clique, n_states, size, -np.inf if in_logs else 0.0)
            if in_logs:
                reduce_logs(work, clique, n_states, size * lanes, factor >= maximise_from)
            else:
                message = sum_states(work, clique, n_states, size * lanes)
        operation = COPY if plan.is_first_child[factor] else ADD if in_logs else MULTIPLY
        exchange(operation, plan, layout, block, factor, message)


@inlined
def add_counts(counts: Any, block: Block, size: int, lanes_differ: bool) -> None:
    lanes, work, offsets, shift = block.states.shape[1], block.work, block.offsets, block.shift
    for i in range(size):
        if lanes_differ:
            for lane in range(lanes):
                counts[uint64(offsets[i] + shift[lane])] += work[uint64(i * lanes + lane)]
        else:
            counts[offsets[i] + shift[0]] += sum_run(work, i * lanes, lanes)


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


@kernel
def distribute(
    axes: Axes, plan: Plan, layout: Layout, block: Block, needed: np.ndarray, counts: np.ndarray
) -> None:
    """Turn each needed clique into its posterior times what the root holds, and add up the tables'."""
    lanes, work = block.states.shape[1], block.work
    for factor in range(len(plan.node) - 2, -1, -1):
        if not needed[factor]:
            continue
        size = layout.n_separator[factor]
        width = uint64(size * lanes)
        for i in range(width):
            work[i] = 0.0
        exchange(SUM_OUT, plan, layout, block, factor, 0)
        if plan.is_table[factor]:
            add_counts(counts, block, size, locate_table(axes, plan, layout, block, factor))
            continue
        clique = uint64(layout.start[factor] * lanes)
        totals = clique + uint64(layout.n_states[factor]) * width
        for i in range(width):
            work[i] = work[i] / work[totals + i] if work[totals + i] > 0 else 0.0
        for state in range(uint64(layout.n_states[factor])):
            at = clique + state * width
            for i in range(width):
                work[at + i] *= work[i]


@kernel
def read_marginals(
    plan: Plan, layout: Layout, block: Block, place: np.ndarray, marginals: np.ndarray, first_row: int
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


@kernel
def trace_back(
    plan: Plan,
    layout: Layout,
    block: Block,
    last_factor: int,
    maximise: bool,
    seed: np.uint64,
    first_row: int,
) -> None:
    """Fill the gaps from the root down to `last_factor`, each with a draw or with its best state."""
    lanes, work, states, shift = block.states.shape[1], block.work, block.states, block.shift
    for factor in range(len(plan.node) - 2, last_factor - 1, -1):
        if plan.is_table[factor]:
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
            else:
                uniform = fine_uniform_at(seed, (first_row + lane) * len(states) + node)
                target, below = uniform * work[at + n_states * width], 0.0
                for state in range(n_states - 1):
                    below += work[at + state * width]
                    chosen += below <= target
            states[node, lane] = chosen


@kernel
def propagate(
    axes: Axes,
    plan: Plan,
    layout: Layout,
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
        block = Block(states, work, step, offsets, np.empty(lanes, np.int64))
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
