"""The most probable values of plain chains (Viterbi 1967), in logs, on the layout of their sums."""

from functools import cache
from typing import Any

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from inference.base.compiled import in_place
from inference.summing.chains import ChainPass
from inference.summing.doubles import row_of, set_row
from inference.summing.forward_backward import ZEROS


def trace_paths(chain_pass: ChainPass, logs: np.ndarray, totals: np.ndarray, hidden: np.ndarray) -> None:
    """Fill in each chain's best log weight and its elements' values. An impossible chain keeps its values."""
    chains, (_, (n_rows,), (longest,)) = chain_pass.chains, chain_pass.work_shapes
    width = chain_pass.width
    rows = np.full((n_rows, width), -np.inf)
    for start, n_keys, first, n_axes, size in chains.tables:
        table = logs[start : start + n_keys * size**n_axes].reshape(n_keys, *[size] * n_axes)
        if n_axes == 1:
            rows[first : first + n_keys, :size] = table
        else:
            both = rows[first : first + 2 * width * n_keys].reshape(n_keys, 2, width, width)
            both[:, 0, :size, :size], both[:, 1, :size, :size] = table, table.mT
    rows[ZEROS] = 0
    _trace_paths(width)(rows.ravel(), *chains[1:], size, totals, hidden, np.empty((longest + 1) * width))


@intrinsic
def _greater_of(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(b, each) for each in args), strict=True)
        return cgutils.pack_array(b, [b.select(b.fcmp_ordered(">", x, y), x, y) for x, y in pairs])

    return left(left, right), generate


@cache
def _trace_paths(width: int) -> Any:
    @in_place
    def trace(
        logs: np.ndarray,
        trees: np.ndarray,
        step_starts: np.ndarray,
        elements: np.ndarray,
        moves: np.ndarray,
        row_starts: np.ndarray,
        rows: np.ndarray,
        size: int,
        totals: np.ndarray,
        hidden: np.ndarray,
        best: np.ndarray,
    ) -> None:
        """No pointers are kept: going back, one row of the matrix finds each step's best value again."""
        zeros = row_of(logs, ZEROS, width)
        for chain in range(len(trees)):
            first, root = np.int64(step_starts[chain]), np.int64(step_starts[chain + 1]) - 1
            message = zeros
            for step in range(first, root + 1):
                for at in range(row_starts[np.uint64(step)], row_starts[np.uint64(step + 1)]):
                    message += row_of(logs, rows[at], width)
                set_row(best, step - first, message)
                if step < root:
                    own, transpose = np.uint64((step - first) * width), moves[np.uint64(step), 1]
                    message = row_of(logs, transpose, width) + best[own]
                    for k in range(1, width if width <= 20 else size):
                        way = row_of(logs, transpose + k, width) + best[own + np.uint64(k)]
                        message = _greater_of(message, way)
            value = np.int64(0)
            for step in range(root, first - 1, -1):
                onwards = ZEROS if step == root else moves[np.uint64(step), 0] + value
                own, other, peak = np.uint64((step - first) * width), np.uint64(onwards * width), -np.inf
                for k in range(np.uint64(size)):
                    way = best[own + k] + logs[other + k]
                    value, peak = np.int64(k) if way > peak else value, way if way > peak else peak
                if step == root:
                    totals[trees[chain]] = peak
                    if not peak > -np.inf:
                        break
                hidden[np.uint64(elements[np.uint64(step)])] = value

    return trace
