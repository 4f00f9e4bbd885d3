"""The scaled forward-backward pass (Rabiner 1989) over plain chains, compiled for each width of their rows.

No weight exceeds one, so underflow loses under 1e-300 of an entry. That is harmless while every entry of
every message is far larger. A chain in which one is not is left to the pass in logs.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from inference.base.compiled import in_place, inlined
from inference.summing.doubles import (
    COUNTS,
    DRAW,
    TOTALS,
    exponentiate,
    least_of,
    pick_value,
    row_of,
    set_row,
    sum_of,
)

RESCALE_BELOW, UNSAFE_BELOW = 1e-100, 1e-280
BATCH = 16
"""Steps whose transitions are counted together, with the sums in registers."""

# The first rows of the weights. That of their sums is where a vector is put to read its entries.
ONES, PADDING, ZEROS, FIRST_ROW = range(4)
WORK = 0


@cache
def scaled_pass(width: int) -> Any:
    @in_place
    def pass_chains(
        task: np.ndarray,
        logs: np.ndarray,
        tables: np.ndarray,
        trees: np.ndarray,
        step_starts: np.ndarray,
        elements: np.ndarray,
        moves: np.ndarray,
        row_starts: np.ndarray,
        rows: np.ndarray,
        _totals: np.ndarray,
        _found: np.ndarray,
        _hidden: np.ndarray,
        totals: np.ndarray,
        found: np.ndarray,
        hidden: np.ndarray,
        space: np.ndarray,
        peaks: np.ndarray,
        scales: np.ndarray,
    ) -> None:
        """As `pass_buckets`, but with counts only the totals' sum is right, and with a draw not that."""
        wanted, seed, size, n_rows = np.int64(task[0]), task[1], tables[0, 4], len(peaks)
        flat = space[(-np.int64(space.ctypes.data) & 63) // 8 :]  # No row straddles a cache line needlessly.
        _weigh(logs, tables, flat, peaks, width)
        weights, sums = flat[: n_rows * width], flat[n_rows * width : 2 * n_rows * width]
        batch, messages = flat[2 * n_rows * width :], flat[2 * (n_rows + BATCH) * width :]
        ones, zeros = row_of(weights, ONES, width), row_of(weights, ZEROS, width)
        for row in range(n_rows if wanted == COUNTS else 1):
            set_row(sums, row, zeros)
        n_batched = batched_move = last_done = 0
        product = 1.0

        for chain in range(len(trees)):
            first, root = np.int64(step_starts[chain]), np.int64(step_starts[chain + 1]) - 1
            message, shift, total = ones, 0.0, 0.0
            for step in range(first, root + 1):
                set_row(messages, step - first, message)
                own = ones
                for at in range(row_starts[np.uint64(step)], row_starts[np.uint64(step + 1)]):
                    own *= row_of(weights, rows[at], width)
                    shift += peaks[np.uint64(rows[at])]
                if step == root:
                    total = sum_of(message * own)
                    break
                set_row(sums, WORK, message * own)
                transpose = moves[np.uint64(step), 1]
                message = _combine(weights, transpose, sums, zeros, size, width)
                shift, scale = shift + peaks[np.uint64(transpose)], 1.0
                least = least_of(message + row_of(weights, PADDING, width))
                if not least > RESCALE_BELOW:
                    if not least > UNSAFE_BELOW:
                        break
                    scale = 1 / sum_of(message)
                    message, shift = message * scale, shift - math.log(scale)
                scales[np.uint64(step - first)] = scale
            if not total > UNSAFE_BELOW:
                continue
            if wanted == COUNTS:  # Only the sum of the totals is wanted, so many share one logarithm.
                product *= total
                if not 1e-20 < product < 1e20:
                    shift, product = shift + math.log(product), 1.0
            elif wanted != DRAW:
                shift += math.log(total)
            last_done = trees[chain]
            totals[last_done] = shift
            if wanted == TOTALS:
                continue

            # What the steps above say of a step's values, scaled so that its probabilities sum to one.
            outside, value = ones * (1 / total), 0
            for step in range(root, first - 1, -1):
                start, stop, own = row_starts[np.uint64(step)], row_starts[np.uint64(step + 1)], ones
                for at in range(start, stop):
                    own *= row_of(weights, rows[at], width)
                inside, move = own * row_of(messages, step - first, width), moves[np.uint64(step), 0]
                element = elements[np.uint64(step)]
                if wanted == DRAW:
                    set_row(
                        sums, WORK, inside * row_of(weights, ONES if step == root else move + value, width)
                    )
                    value = pick_value(sums, width, seed, element)
                    hidden[np.uint64(element)] = value
                    continue
                if step < root:
                    outside *= scales[np.uint64(step - first)]
                    if wanted == COUNTS:
                        if n_batched == BATCH or move != batched_move:
                            _count_moves(batch, n_batched, sums, batched_move, width)
                            n_batched, batched_move = 0, move
                        set_row(batch, n_batched, outside)
                        set_row(batch, BATCH + n_batched, inside)
                        n_batched += 1
                    set_row(sums, WORK, outside)
                    outside = _combine(weights, move, sums, zeros, size, width)
                chances, outside = outside * inside, outside * own
                if wanted == COUNTS:
                    for at in range(start, stop):
                        set_row(sums, rows[at], row_of(sums, rows[at], width) + chances)
                else:
                    set_row(sums, WORK, chances)
                    for k in range(size):
                        found[element * (len(found) // len(hidden)) + k] = sums[k]
        if wanted == COUNTS:
            totals[last_done] += math.log(product)
            _count_moves(batch, n_batched, sums, batched_move, width)
            _add_counts(tables, weights, sums, found, width)

    return pass_chains


@inlined
def _combine(matrix: np.ndarray, first: int, factors: np.ndarray, zeros: Any, size: int, width: int) -> Any:
    """The sum of a square's rows, each times its factor. A narrow one has two sums, so that neither waits."""
    even = odd = zeros
    if width > 20:
        for k in range(size):  # Unrolled, it would not stay in registers.
            even += row_of(matrix, first + k, width) * factors[k]
        return even
    for k in range(0, width, 2):
        even += row_of(matrix, first + k, width) * factors[k]
        odd += row_of(matrix, first + k + 1, width) * factors[k + 1]
    return even + odd


@inlined
def _count_moves(batch: np.ndarray, n_batched: int, sums: np.ndarray, move: int, width: int) -> None:
    for j in range(width if n_batched else 0):
        row = row_of(sums, move + j, width)
        for i in range(n_batched):
            row += row_of(batch, BATCH + i, width) * batch[np.uint64(i * width + j)]
        set_row(sums, move + j, row)


@inlined
def _weigh(logs: np.ndarray, tables: np.ndarray, flat: np.ndarray, peaks: np.ndarray, width: int) -> None:
    """Exponentiate the tables into rows of weights, and keep the logs of what each key's were divided by."""
    size = tables[0, 4]
    for table in range(len(tables)):
        start, row = tables[table, 0], tables[table, 2]
        if tables[table, 3] == 2:
            _lower_matrices(logs[start:], tables[table, 1], size, flat[row * width :], peaks[row:], width)
            continue
        for _ in range(tables[table, 1]):
            peak = -np.inf
            for k in range(width):
                peak = max(peak, logs[np.uint64(start + min(k, size - 1))])
            for k in range(width):
                gap = logs[np.uint64(start + min(k, size - 1))] - peak
                flat[np.uint64(row * width + k)] = gap if k < size else -np.inf
            peaks[np.uint64(row)], start, row = peak, start + size, row + 1
    exponentiate(flat[FIRST_ROW * width :], (len(peaks) - FIRST_ROW) * width)
    for k in range(width):
        flat[ONES * width + k], flat[PADDING * width + k], flat[ZEROS * width + k] = k < size, k >= size, 0


@in_place
def _lower_matrices(
    logs: np.ndarray, n_keys: int, size: int, flat: np.ndarray, peaks: np.ndarray, width: int
) -> None:
    for i in range(n_keys * 2 * width * width):
        flat[i] = -np.inf
    for key in range(n_keys):
        start, row, peak = key * size * size, key * 2 * width, -np.inf
        for i in range(size * size):
            peak = max(peak, logs[start + i])
        peaks[row] = peaks[row + width] = peak = peak + math.log(size)  # So that no message grows.
        for j in range(size):
            for k in range(size):
                gap = logs[start + j * size + k] - peak
                flat[(row + j) * width + k] = flat[(row + width + k) * width + j] = gap


@inlined
def _add_counts(
    tables: np.ndarray, weights: np.ndarray, sums: np.ndarray, counts: np.ndarray, width: int
) -> None:
    """From padded rows to the tables' own layout. A matrix's sums still lack its own weights."""
    size = tables[0, 4]
    for table in range(len(tables)):
        start, row = tables[table, 0], tables[table, 2]
        for _ in range(tables[table, 1]):
            if tables[table, 3] == 2:
                for j in range(size):
                    for k in range(size):
                        both = sums[(row + j) * width + k] + sums[(row + width + k) * width + j]
                        counts[start + k] += both * weights[(row + j) * width + k] if both > 0 else 0.0
                    start += size
                row += 2 * width
            else:
                for k in range(width):
                    if k < size:
                        counts[np.uint64(start + k)] = sums[np.uint64(row * width + k)]
                start, row = start + size, row + 1
