"""The moments of a Gaussian site's rows, which are all that a shared centre and spread depend on."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from inference.structure.factors import FactorGraph, Values

LEAST_ROWS = 64


def has_moments(graph: FactorGraph, site: str) -> bool:
    """Whether it is a long Gaussian site whose centre and spread are the same all along its first axis."""
    gaussian = graph.gaussians.get(site)
    shape = graph.continuous[site].shape if gaussian else ()
    if not (gaussian and shape) or shape[0] < LEAST_ROWS or (gaussian.is_vector and len(shape) != 2):
        return False
    values = {name: jax.ShapeDtypeStruct(each.shape, float) for name, each in graph.continuous.items()}
    loc, scale = jax.eval_shape(lambda at: (gaussian.loc(at, jnp), gaussian.scale(at, jnp)), values)
    shapes = loc.shape, scale.shape[:-1] if gaussian.is_vector else scale.shape
    return all(len(each) < len(shape) or each[0] == 1 for each in shapes)


def by_moments(graph: FactorGraph, site: str, rows: Any) -> Callable[[Values], Any]:
    """The log density of these rows of the site, at a cost that does not grow with their number."""
    gaussian, mean, n_rows = graph.gaussians[site], rows.mean(axis=0), len(rows)
    gaps = rows - mean
    scatter = gaps.T @ gaps if gaussian.is_vector else jnp.sum(gaps**2, axis=0)

    def density(values: Values) -> Any:
        gap, scale = mean - gaussian.loc(values, jnp), jnp.asarray(gaussian.scale(values, jnp))
        if gaussian.is_vector:
            root = scale.reshape(scatter.shape)
            inverse, scale = solve_triangular(root, jnp.eye(len(root)), lower=True), jnp.diagonal(root)
            squares = jnp.sum((inverse @ (scatter + n_rows * jnp.outer(gap, gap))) * inverse, axis=1)
        else:
            squares = (scatter + n_rows * gap**2) / scale**2
        return -jnp.sum(squares / 2 + n_rows * jnp.log(scale * math.sqrt(2 * math.pi)))

    return density
