"""A tree of JAX's arrays as a snapshot, and back."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.base.snapshots import Arrays


def as_arrays(tree: Any) -> Arrays:
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(path): np.asarray(jax.random.key_data(x) if is_key(x) else x) for path, x in leaves}


def from_arrays(like: Any, saved: Arrays) -> Any:
    def as_saved(path: Any, leaf: Any) -> Any:
        values: Any = saved[_name(path)]
        if is_key(leaf):
            return jax.random.wrap_key_data(values, impl=jax.random.key_impl(leaf))
        return jnp.full_like(leaf, values)

    return jax.tree.map_with_path(as_saved, like)


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
