"""What each hidden state would say of each observation, from a part of a program."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from inference.reading.libraries import using_numpyro
from inference.structure.graph import Arrays

SMALL_BLOCK, LARGE_BLOCK = 512, 8192
"""Observations are weighed so many at a time, so that two compilations serve sequences of any length."""


def log_emissions(
    emitter: Callable[..., Any], prior: Any, values: Arrays, y: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Observations by states. `emitter(n_states, prior)` is part of a program, whose sites get `values`.

    It returns a function from a state, and which cells are seen, to an observation's distribution.
    """
    n_states, block = len(values["initial"]), SMALL_BLOCK if len(y) <= 4 * SMALL_BLOCK else LARGE_BLOCK
    found = np.empty((len(y), n_states))
    with using_numpyro():
        for first in range(0, len(y), block):
            part = [each[first : first + block] for each in (y, seen)]
            size = len(part[0])
            whole = part if size == block else [np.resize(each, (block, *y.shape[1:])) for each in part]
            found[first : first + size] = np.asarray(_of_block(emitter, n_states, prior, values, *whole))[
                :size
            ]
    return found


@partial(jax.jit, static_argnums=(0, 1))
def _of_block(
    emitter: Callable[..., Any], n_states: int, prior: Any, values: Arrays, y: Any, seen: Any
) -> Any:
    with handlers.block():
        emit = handlers.substitute(emitter, values)(n_states, prior)
    of_step = jax.vmap(lambda z, value, is_seen: emit(z, is_seen).log_prob(value), (None, 0, 0))
    return jax.vmap(of_step, (0, None, None), 1)(jnp.arange(n_states), y, seen)
