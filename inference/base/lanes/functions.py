"""Elementary functions on a block of float32. Numba's own would call the C library lane by lane."""

import math
from typing import Any

from numba import njit
from numba.core import cgutils, types
from numba.extending import intrinsic

from inference.base.lanes.vectors import BLOCK, INTS, Lanes

FLOATS = Lanes(types.float32, BLOCK)
MANTISSA, BIAS = 2.0**23, 127.0
LOG_TWO = math.log(2)


@intrinsic
def _bits_of(_: Any, block: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        floats = b.extract_value(args[0], 0)
        return cgutils.pack_array(b, [b.sitofp(b.bitcast(floats, INTS), floats.type)])

    return FLOATS(FLOATS), generate


@intrinsic
def _from_bits(_: Any, block: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        floats = b.extract_value(args[0], 0)
        return cgutils.pack_array(b, [b.bitcast(b.fptosi(floats, INTS), floats.type)])

    return FLOATS(FLOATS), generate


@njit(forceinline=True)
def _nearest_whole(x: Any) -> Any:
    return (x + 1.5 * MANTISSA) - 1.5 * MANTISSA


@njit(forceinline=True)
def exp(x: Any) -> Any:
    """For x from -87 to 88."""
    power = _nearest_whole(x * (1 / LOG_TWO))
    r = x - power * LOG_TWO
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _from_bits((power + BIAS) * MANTISSA)


@njit(forceinline=True)
def log(x: Any) -> Any:
    """For x above 1e-37."""
    power = _nearest_whole(_bits_of(x) * (1 / MANTISSA) - BIAS)
    near = _from_bits((power + BIAS) * MANTISSA)
    s = (x - near) / (x + near)
    s2 = s * s
    return power * LOG_TWO + s * (2 + s2 * (2 / 3 + s2 * (2 / 5 + s2 * (2 / 7))))


@njit(forceinline=True)
def digamma(x: Any) -> Any:
    """For x from 1e-18 to 1e18, to about 1e-5: the recurrence three times, then the asymptotic series."""
    y = x + 2.5
    t = 1 / (y * y)
    return log(y) + t * (1 / 24 - t * (7 / 960 - t * (31 / 8064))) - 1 / x - (2 * x + 3) / ((x + 1) * (x + 2))
