"""The log density of many rows, from sums over those that share a prior. Its cost is that of the sums."""

import math
from types import ModuleType
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy import sparse

from inference.structure.factors import FactorGraph, Standardised, Values
from inference.structure.floors import ZERO

LEAST_ROWS = 64


def sums_by_group(group: np.ndarray, n_groups: int, rows: Any, xp: ModuleType) -> Any:
    if xp is not np:
        return jax.ops.segment_sum(rows, group, n_groups)
    size = len(group)
    return sparse.csc_array((np.ones(size), group, np.arange(size + 1)), (n_groups, size)) @ rows


def dirichlet_rows(prior: Any, filled: Any, rate: Any, xp: ModuleType) -> Any:
    """Given the auxiliary counts and rates of each group of rows."""
    return xp.sum(filled * xp.log(xp.maximum(prior, ZERO)) - rate[:, None] * prior)


def has_moments(graph: FactorGraph, site: str) -> bool:
    """Whether it is a long Gaussian site with one spread along its first axis, and a centre that pools."""
    gaussian = graph.gaussians.get(site)
    shape: tuple[int, ...] = graph.continuous[site].shape if gaussian else ()
    if not (gaussian and shape) or shape[0] < LEAST_ROWS or (gaussian.is_vector and len(shape) != 2):
        return False
    values = {name: jax.ShapeDtypeStruct(each.shape, float) for name, each in graph.continuous.items()}
    loc, scale = jax.eval_shape(lambda at: (gaussian.loc(at, jnp), gaussian.scale(at, jnp)), values)
    shapes = () if gaussian.rows else loc.shape, scale.shape[:-1] if gaussian.is_vector else scale.shape
    return all(len(each) < len(shape) or each[:1] == (1,) for each in shapes)


class RowMoments(NamedTuple):
    """Of a Gaussian site's rows: each group's mean and size, and the scatter within the groups."""

    means: Any
    sizes: Any
    scatter: Any

    @classmethod
    def of(cls, gaussian: Standardised, rows: Any, xp: ModuleType) -> Self:
        alike = gaussian.rows
        if alike and len(alike.sizes) > 1:
            sizes = alike.sizes[:, None]
            means = sums_by_group(alike.group, len(sizes), rows, xp) / sizes
            gaps = rows - means[alike.group]
        else:
            means, sizes = rows.mean(axis=0, keepdims=True), np.full((1,) * rows.ndim, float(len(rows)))
            gaps = rows - means
        return cls(means, sizes, gaps.T @ gaps if gaussian.is_vector else xp.sum(gaps**2, axis=0))

    def log_density(self, gaussian: Standardised, values: Values) -> Any:
        """In JAX."""
        loc = gaussian.rows.formula(values, jnp) if gaussian.rows else gaussian.loc(values, jnp)
        gaps, scale = self.means - loc, jnp.asarray(gaussian.scale(values, jnp))
        if gaussian.is_vector:
            root = scale.reshape(self.scatter.shape)
            inverse, scale = solve_triangular(root, jnp.eye(len(root)), lower=True), jnp.diagonal(root)
            squares = jnp.sum((inverse @ (self.scatter + (self.sizes * gaps).T @ gaps)) * inverse, axis=1)
        else:
            squares = (self.scatter + jnp.sum(self.sizes * gaps**2, axis=0)) / scale**2
        return -jnp.sum(squares / 2 + self.sizes.sum() * jnp.log(scale * math.sqrt(2 * math.pi)))
