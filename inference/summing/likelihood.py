"""The log likelihood of the tables, with the hidden draws summed out, for JAX to differentiate."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from inference.structure.graph import Table
from inference.summing.summation import BagSummation, Summation
from inference.summing.terms import at_naturals

type Naturals = dict[str, Any]

MOST_DENSE_CELLS = 2**16
"""Up to this many documents times words, a matrix product beats the cost of calling out of JAX."""

MOST_WORK_IN_JAX = 2**18


def naturals_of(tables: tuple[Table, ...], free: dict[str, Any], xp: Any = jnp) -> Naturals:
    """The natural parameters, from the unconstrained tables. `xp` is `jax.numpy` or torch."""
    return {table.name: table.family.natural_of_unconstrained(free[table.name], xp) for table in tables}


def log_likelihood(sums: Summation, stop: threading.Event | None = None) -> Callable[[Naturals], Any]:
    """With `stop`, a large problem runs outside JAX, which allows only first derivatives."""
    large = (
        sums.dense_cells > MOST_DENSE_CELLS
        if isinstance(sums, BagSummation)
        else sums.work > MOST_WORK_IN_JAX
    )
    outside = _on_host(sums, stop) if stop and large else None

    def of_naturals(naturals: Naturals) -> Any:
        summed = outside(naturals) if outside else sums.total_log_likelihood(at_naturals(naturals), jnp)
        return summed + sums.structure.observed_log_likelihood(naturals)

    return of_naturals


def _on_host(sums: Summation, stop: threading.Event) -> Callable[[Naturals], Any]:
    """The gradient in the natural parameters is the expected counts."""

    def call(context: Any, outputs: tuple, naturals: Naturals) -> None:
        value, gradients = np.asarray(outputs[0]), outputs[1]
        with np.errstate(all="ignore"):
            # A value that is not a number ends a trajectory, which could otherwise run on for many seconds.
            counts, value[...] = (
                ({}, np.nan)
                if stop.is_set()
                else sums.expected_counts(at_naturals(jax.tree.map(np.asarray, naturals)))
            )
        for name, gradient in gradients.items():
            np.asarray(gradient)[...] = counts.get(name, 0)

    def with_gradient(naturals: Naturals) -> tuple[Any, Naturals]:
        shapes = jax.ShapeDtypeStruct((), jnp.float64), jax.tree.map(jax.ShapeDtypeStruct.like, naturals)
        return buffer_callback(call, shapes)(naturals)

    function = jax.custom_vjp(lambda naturals: with_gradient(naturals)[0])
    function.defvjp(
        with_gradient, lambda gradients, scale: (jax.tree.map(lambda each: scale * each, gradients),)
    )
    return function
