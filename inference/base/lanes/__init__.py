"""Short vectors as values in Numba kernels.

A `Lanes` is a few blocks of 16 floats, as plain LLVM vectors that the compiler keeps in registers and
splits to suit the processor. It takes `+ - * /` with another or with a scalar, so a kernel reads as its
equation. Offsets count elements from the start of a contiguous array, whatever its shape.
"""

from inference.base.lanes.functions import digamma, exp, log
from inference.base.lanes.memory import (
    align_stack,
    aligned_empty,
    aligned_zeros,
    gather,
    load,
    load_some,
    on_stack,
    pad_rows,
    padded,
    prefetch,
    rarely,
    store,
)
from inference.base.lanes.search import (
    add_at,
    choose,
    count_at_most,
    largest,
    positive_lanes,
    ranks,
    sums_before,
    total,
)
from inference.base.lanes.vectors import BLOCK, maximum

__all__ = [
    "BLOCK",
    "add_at",
    "align_stack",
    "aligned_empty",
    "aligned_zeros",
    "choose",
    "count_at_most",
    "digamma",
    "exp",
    "gather",
    "largest",
    "load",
    "load_some",
    "log",
    "maximum",
    "on_stack",
    "pad_rows",
    "padded",
    "positive_lanes",
    "prefetch",
    "ranks",
    "rarely",
    "store",
    "sums_before",
    "total",
]
