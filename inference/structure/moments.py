"""The two passes that Gaussian vectors need: quadratic forms of every row, and the rows' weighted moments.

`values` is rows by columns. Weights and scores have the rows last, so that a few components fill no register.
"""

import numpy as np

from inference.base.compiled import in_place
from inference.base.lanes import BLOCK, aligned_empty, load, load_some, padded, store

TILE = 3 * BLOCK
"""Rows that are scored side by side: as many sums as AVX2's registers hold."""
ROWS_IN_CACHE = 256
LEAST_WEIGHT = 1e-13
"""A row of less weight is left out of a component's moments. With many columns, most are."""


def empty_scores(n_components: int, n_rows: int) -> np.ndarray:
    """Components by rows, with room to the end of the last tile."""
    return np.empty((n_components, -(-n_rows // TILE) * TILE))


def add_quadratic(values: np.ndarray, linear: np.ndarray, quadratic: np.ndarray, scores: np.ndarray) -> None:
    """scores[k, row] += linear[k] . x + x . quadratic[k] x. `quadratic` has matrices, or their diagonals."""
    if quadratic.ndim == 3:
        diagonal, crossed = quadratic.diagonal(axis1=1, axis2=2), quadratic + quadratic.swapaxes(1, 2)
    else:
        diagonal, crossed = quadratic, np.empty((0, 0, 0))
    tile = aligned_empty((values.shape[1], TILE), float)
    linear, diagonal, crossed = (np.array(each, float, order="C") for each in (linear, diagonal, crossed))
    _add_quadratic(_read_only(values), linear, diagonal, crossed, tile, scores)


def moments(values: np.ndarray, weights: np.ndarray, crossed: bool = False) -> tuple[np.ndarray, ...]:
    """Each component's total weight, weighted sums, and sums of squares or if `crossed` of all products."""
    n_components, width = len(weights), values.shape[1]
    totals, (sums, squares) = np.zeros(n_components), np.zeros((2, n_components, padded(width)))
    products = np.zeros((n_components, width + 2, padded(width)) if crossed else (0, 0, 0))
    rows = np.empty(ROWS_IN_CACHE, np.uint64)
    _add_moments(
        _read_only(values), np.require(weights, float, ["C", "W"]), rows, totals, sums, squares, products
    )
    if not crossed:
        return totals, sums[:, :width], squares[:, :width]
    lower = products[:, :width, :width]
    return totals, sums[:, :width], np.where(np.tri(width, dtype=bool), lower, lower.swapaxes(1, 2))


def _read_only(values: np.ndarray) -> np.ndarray:
    """So that one compiled kernel serves locked arrays and others."""
    view = np.ascontiguousarray(values, float).view()
    view.flags.writeable = False
    return view


@in_place
def _add_quadratic(
    values: np.ndarray,
    linear: np.ndarray,
    diagonal: np.ndarray,
    crossed: np.ndarray,
    tile: np.ndarray,
    scores: np.ndarray,
) -> None:
    n_rows, width = values.shape
    for first in range(0, n_rows, TILE):
        for place in range(TILE):
            row = np.uint64(min(first + place, n_rows - 1))
            for i in range(width):
                tile[i, place] = values[row, i]
        for k in range(len(linear)):
            score = load(scores, k * scores.shape[1] + first, TILE)
            if len(crossed):
                for i in range(width):
                    slope = linear[k, i] + diagonal[k, i] * load(tile, i * TILE, TILE)
                    for j in range(i):
                        slope += crossed[k, i, j] * load(tile, j * TILE, TILE)
                    score += slope * load(tile, i * TILE, TILE)
            else:
                for i in range(width):
                    x = load(tile, i * TILE, TILE)
                    score += (linear[k, i] + diagonal[k, i] * x) * x
            store(scores, k * scores.shape[1] + first, score)


@in_place
def _add_moments(
    values: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    products: np.ndarray,
) -> None:
    """Columns go across the lanes. Of `products`, the lower triangle is filled, three lines at a time."""
    (n_rows, width), stride = values.shape, sums.shape[1]
    for first in range(0, n_rows, ROWS_IN_CACHE):
        for k in range(len(weights)):
            n_kept, total = 0, 0.0
            for row in range(np.uint64(first), np.uint64(min(first + ROWS_IN_CACHE, n_rows))):
                rows[np.uint64(n_kept)] = row
                n_kept += weights[k, row] > LEAST_WEIGHT
            kept = rows[:n_kept]
            for row in kept:
                total += weights[k, row]
            totals[k] += total
            for start in range(0, width * (n_kept > 0), BLOCK):
                at = k * stride + start
                own_sums, own_squares = load(sums, at, BLOCK), load(squares, at, BLOCK)
                for row in kept:
                    x = load_some(values, np.int64(row) * width + start, width - start, 0.0)
                    weighted = weights[k, row] * x
                    own_sums, own_squares = own_sums + weighted, own_squares + weighted * x
                store(sums, at, own_sums)
                store(squares, at, own_squares)
                for i in range(start, width * (len(products) > 0), 3):
                    at = (k * products.shape[1] + i) * stride + start
                    one, two = load(products, at, BLOCK), load(products, at + stride, BLOCK)
                    three = load(products, at + 2 * stride, BLOCK)
                    second, third = np.uint64(min(i + 1, width - 1)), np.uint64(min(i + 2, width - 1))
                    for row in kept:
                        x = load_some(values, np.int64(row) * width + start, width - start, 0.0)
                        weighted = weights[k, row] * x
                        one += values[row, np.uint64(i)] * weighted
                        two += values[row, second] * weighted
                        three += values[row, third] * weighted
                    store(products, at, one)
                    store(products, at + stride, two)
                    store(products, at + 2 * stride, three)
