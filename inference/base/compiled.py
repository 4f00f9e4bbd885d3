"""How kernels are compiled, and the random numbers that they draw."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

CORES: int = numba.config.NUMBA_DEFAULT_NUM_THREADS


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, cache on disk and release the GIL, so that chains can share a process."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        compiled.enable_caching()
    return compiled


def in_place(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so counts no references, which can take most of a tight loop.

    Its products and sums may be fused, with one rounding for both.
    """
    return kernel(function, _nrt=False, fastmath={"contract"})


def summing(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be taken in any order, and so in vector registers."""
    return kernel(function, fastmath={"contract", "reassoc"})


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, pasted into its caller so that its arrays cost no reference counting."""
    return numba.njit(function, inline="always", error_model="numpy")


def fresh_seed(rng: np.random.Generator) -> np.uint64:
    return rng.integers(2**64, dtype=np.uint64)


@inlined
def uniform_at(seed: np.uint64, position: int) -> np.float32:
    """A uniform in [0, 1): the SplitMix64 stream of `seed` at `position` (Steele et al. 2014)."""
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)
