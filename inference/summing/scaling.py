"""From logs to the weights that the pass over counts takes."""

import math
from functools import cache
from typing import Any

import numpy as np

from inference.base.compiled import in_place
from inference.base.lanes import BLOCK, aligned_empty, exp, largest, load_some, maximum, padded, store


def scaled_weights(logs: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Padded rows of weights whose largest is one, and the logs of what they were divided by."""
    weights = aligned_empty((len(logs), padded(logs.shape[1])), dtype)
    peaks = np.empty(len(logs), dtype)
    # The floor keeps a product of two weights from underflowing.
    floor, is_rough = dtype(0.46 * math.log(np.finfo(dtype).tiny)), dtype is np.float32
    _below_peaks(is_rough)(np.require(logs, dtype, ["C", "W"]), floor, weights, peaks)
    if not is_rough:
        np.exp(weights, out=weights)
    weights[:, logs.shape[1] :] = 0
    return weights, peaks


@cache
def _below_peaks(with_exp: bool) -> Any:
    """Lanes have an exponential in float32 only."""

    @in_place
    def scale(logs: np.ndarray, floor: float, out: np.ndarray, peaks: np.ndarray) -> None:
        size, width = logs.shape[1], out.shape[1]
        for row in range(len(logs)):
            highest = load_some(logs, row * size, size, -np.inf)
            for k in range(BLOCK, width, BLOCK):
                highest = maximum(highest, load_some(logs, row * size + k, size - k, -np.inf))
            peaks[row] = peak = largest(highest)
            for k in range(0, width, BLOCK):
                gap = maximum(floor, load_some(logs, row * size + k, size - k, -np.inf) - peak)
                store(out, row * width + k, exp(gap) if with_exp else gap)

    return scale
