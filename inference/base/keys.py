"""Seeds and JAX's keys by SplitMix64 (Steele et al. 2014).

JAX's own generator is a loop for each use, and would be most of a small model's time, compiling and running.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

GOLDEN_RATIO = np.array(0x9E3779B97F4A7C15, np.uint64)


def spawned(seed: Any, number: Any) -> Any:
    """The entry of a seed's stream, which is a seed itself. Either library's arrays will do."""
    number = np.array(number, np.uint64) if isinstance(number, int) else number.astype(np.uint64)
    bits = seed + number * GOLDEN_RATIO
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def key_of(seed: Any) -> Any:
    """From a uint64, for `jax.random`. It needs 64-bit types."""
    return jax.random.key(seed, impl=SPLIT_MIX)


def _halves(seeds: Any) -> Any:
    return jnp.stack([seeds >> np.uint64(32), seeds], -1).astype(jnp.uint32)


def _whole(key: Any) -> Any:
    return key[0].astype(jnp.uint64) << np.uint64(32) | key[1].astype(jnp.uint64)


def _stream(seed: Any, shape: tuple[int, ...]) -> Any:
    return spawned(seed, jnp.arange(1, math.prod(shape) + 1).reshape(shape))


SPLIT_MIX = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _halves(seed.astype(jnp.uint64)),
    split=lambda key, shape: _halves(_stream(_whole(key), shape)),
    random_bits=lambda key, width, shape: _stream(~_whole(key), shape).astype(f"uint{width}"),
    fold_in=lambda key, number: _halves(spawned(_whole(key), number + 1)),
    name="split_mix",
)
