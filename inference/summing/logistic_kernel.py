"""Redraw a Gaussian vector for each unit, whose softmax gives the unit's counts.

    log p(x) = -(x - loc)' P (x - loc) / 2 + n . x - N log(the sum of exp(x), plus 1 for a pinned zero)

The kernel runs Hamiltonian Monte Carlo on a tile of units at once, one to a lane. A coordinate's mass is
about its curvature, P_kk + n_k (1 - n_k / N), which does not depend on x and so needs no warm-up.
"""

from typing import Any

import numpy as np

from inference.base.compiled import in_place, kernel, summing, uniform_at
from inference.base.lanes import BLOCK, exp, load, log, maximum, store

TILE = 4 * BLOCK
EXTRA_MASS = 0.3
"""A value with no counts still meets a wall where its share grows."""
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""Added to a seed, it moves `uniform_at`'s stream on by one."""
f = np.float32


@in_place
def fill_normals(seed: np.ndarray, normals: np.ndarray) -> None:
    """Whole blocks of standard normals, by Box and Muller's transform with a series for the sine."""
    for i in range(len(normals)):
        normals[i] = uniform_at(seed[0], 2 * i) + f(2.0**-25)
    for first in range(0, len(normals), BLOCK):
        store(normals, first, maximum(-2 * log(load(normals, first, BLOCK)), 0))
    for i in range(len(normals)):
        angle = f(np.pi) * (uniform_at(seed[0], 2 * i + 1) - f(0.5))
        series = f(1)
        for n in (110, 72, 42, 20, 6):
            series = f(1) - angle * angle * series * f(1 / n)
        normals[i] = np.sqrt(normals[i]) * angle * series


@in_place
def _weigh(
    gap: Any, loc: Any, counts: Any, lengths: Any, precision: Any, pinned: Any, slope: Any, work: Any
) -> Any:
    """The log density at `loc + gap`, whose gradient is put in `slope`. All are coordinates by units."""
    size = len(gap)
    peak = load(loc, 0, TILE) + load(gap, 0, TILE)
    for k in range(size):
        peak = maximum(peak, load(loc, k * TILE, TILE) + load(gap, k * TILE, TILE))
    peak = maximum(peak, 0) if pinned else peak
    for k in range(size):
        store(work, k * TILE, load(loc, k * TILE, TILE) + load(gap, k * TILE, TILE) - peak)
    store(work, size * TILE, 0 - peak)
    for first in range(0, work.size, BLOCK):
        store(work, first, exp(maximum(load(work, first, BLOCK), -80)))
    total = load(work, size * TILE, TILE) if pinned else 0 * peak
    for k in range(size):
        total += load(work, k * TILE, TILE)
    store(work, size * TILE, total)
    for first in range(size * TILE, work.size, BLOCK):
        store(work, first, log(load(work, first, BLOCK)))
    density, per_weight = (
        0 - load(lengths, 0, TILE) * (peak + load(work, size * TILE, TILE)),
        load(lengths, 0, TILE) / total,
    )
    for k in range(size):
        pull, own = precision[k, 0] * load(gap, 0, TILE), load(counts, k * TILE, TILE)
        for j in range(1, size):
            pull += precision[k, j] * load(gap, j * TILE, TILE)
        store(slope, k * TILE, own - per_weight * load(work, k * TILE, TILE) - pull)
        density += (own - 0.5 * pull) * load(gap, k * TILE, TILE)
    return density


@in_place
def _kick(momentum: Any, slope: Any, stride: Any, part: float) -> Any:
    """Gives the kinetic energy."""
    energy = 0 * load(momentum, 0, TILE)
    for first in range(0, momentum.size, TILE):
        kicked = load(momentum, first, TILE) + part * load(stride, first, TILE) * load(slope, first, TILE)
        store(momentum, first, kicked)
        energy += 0.5 * kicked * kicked
    return energy


@summing
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@kernel
def move_units(
    x: np.ndarray,
    locs: np.ndarray,
    precision: np.ndarray,
    all_counts: np.ndarray,
    settings: np.ndarray,
    steps: np.ndarray,
    seed: np.ndarray,
    moved: np.ndarray,
    acceptance: np.ndarray,
) -> None:
    (n_units, size), (first_column, n_leaps) = x.shape, settings
    pinned, tile_seed = all_counts.shape[1] > size, np.zeros(1, np.uint64)
    gap, loc, counts = np.zeros((size, TILE), f), np.zeros((size, TILE), f), np.zeros((size, TILE), f)
    stride, slope, work = np.zeros((size, TILE), f), np.zeros((size, TILE), f), np.zeros((size + 1, TILE), f)
    noise, lengths, step, gain = (
        np.zeros((size + 1) * TILE, f),
        np.zeros(TILE, f),
        np.zeros(TILE, f),
        np.zeros(TILE, f),
    )
    momentum, along = noise[: size * TILE], np.zeros(size)
    for k in range(size * size):
        along[k // size] += precision[k // size, k % size]
    ones, spread = np.ones(all_counts.shape[1]), 1 / np.sqrt(_dot(along, np.ones(size)))
    for first in range(0, n_units, TILE):
        n_lanes = min(TILE, n_units - first)
        for lane in range(n_lanes):
            unit, own = first + lane, locs[min(first + lane, len(locs) - 1)]
            lengths[lane], step[lane] = _dot(ones, all_counts[unit]), steps[unit]
            for k in range(size):
                gap[k, lane], loc[k, lane] = x[unit, k] - own[k], own[k]
                counts[k, lane] = all_counts[unit, np.uint32(first_column + k)]
        for k in range(size):
            for lane in range(TILE):
                by_data = (counts[k, lane] + f(EXTRA_MASS)) * (lengths[lane] - counts[k, lane] + f(1))
                stride[k, lane] = step[lane] / np.sqrt(precision[k, k] + by_data / (lengths[lane] + f(1)))
        tile_seed[0] = seed[0] + np.uint64(2 * len(noise) * (1 + first)) * GOLDEN
        fill_normals(tile_seed, noise)

        before = _weigh(gap, loc, counts, lengths, precision, pinned, slope, work) - _kick(
            momentum, slope, stride, 0.0
        )
        store(gain, 0, before)
        for leap in range(n_leaps):
            _kick(momentum, slope, stride, 1.0 if leap else 0.5)
            for i in range(0, gap.size, TILE):
                store(gap, i, load(gap, i, TILE) + load(stride, i, TILE) * load(momentum, i, TILE))
            store(step, 0, _weigh(gap, loc, counts, lengths, precision, pinned, slope, work))
        store(gain, 0, load(step, 0, TILE) - _kick(momentum, slope, stride, 0.5) - load(gain, 0, TILE))

        for lane in range(n_lanes):
            unit, own = first + lane, locs[min(first + lane, len(locs) - 1)]
            acceptance[unit] = np.exp(min(gain[lane], 0.0)) if gain[lane] > -50 else 0.0
            is_taken = uniform_at(~seed[0], unit) < acceptance[unit]
            for k in range(size):
                moved[unit, k] = gap[k, lane] if is_taken else x[unit, k] - own[k]
            # No count sees a shift of all the coordinates, so it is drawn from the prior's conditional.
            shift = 0.0
            if not pinned:
                shift = spread * (noise[size * TILE + lane] - spread * _dot(along, moved[unit]))
            for k in range(size):
                moved[unit, k] += own[k] + shift
