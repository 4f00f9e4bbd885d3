"""The mass matrix, learned in the warm-up from both the positions and their gradients.

Its inverse is the geometric mean of the positions' covariance and the inverse of the gradients'. For a
Gaussian that is exact after a few draws, even far from its centre, so a poor start is soon left.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from numpyro.infer.hmc_util import build_adaptation_schedule

from inference.backends.composed.steps import Turn

EARLY_WINDOW, RIDGE = 8, 1e-8
LEAST_RATE, MASSES_UNTIL, MOST_GROWTH = 0.03, 0.9, 10


class Moments(NamedTuple):
    """Of a window, by Welford's rule. Each has the positions' first and the gradients' second."""

    count: Any
    means: Any
    scatters: Any

    @classmethod
    def empty(cls, size: int, is_dense: bool) -> "Moments":
        return cls(0.0, jnp.zeros((2, size)), jnp.zeros((2, size, size) if is_dense else (2, size)))

    def plus(self, pair: Any) -> "Moments":
        count, gap = self.count + 1, pair - self.means
        squares = gap[:, None] * gap[..., None] if self.scatters.ndim == 3 else gap**2
        return Moments(count, self.means + gap / count, self.scatters + squares * self.count / count)


def learned(adapted: Any, moments: Moments, position: Any, gradient: Any, turn: Turn) -> tuple[Any, Moments]:
    """NumPyro's adaptation state, with new masses where one of its step size's windows ends."""
    first, *later = build_adaptation_schedule(turn.warmup)
    ends = np.array([-1, *range(EARLY_WINDOW, first.end, EARLY_WINDOW), *(each.end for each in later[:-1])])
    moments, present = moments.plus(jnp.stack([position, gradient])), adapted.inverse_mass_matrix

    def renewed() -> tuple[Any, Moments]:
        inverse, root = _masses(moments, present)
        empty = jax.tree.map(jnp.zeros_like, moments)
        return adapted._replace(inverse_mass_matrix=inverse, mass_matrix_sqrt=root), empty

    return jax.lax.cond(jnp.any(turn.sweep == ends), renewed, lambda: (adapted, moments))


def _masses(moments: Moments, present: Any) -> tuple[Any, Any]:
    """The inverse, and a square root. A coordinate that has not moved keeps its mass."""
    is_dense = present.ndim == 2
    spreads = jnp.diagonal(moments.scatters, 0, 1, 2) if is_dense else moments.scatters
    variance = jnp.sqrt(spreads[0] / spreads[1])
    is_known = jnp.isfinite(variance) & (variance > 0)
    scale = jnp.sqrt(jnp.where(is_known, variance, jnp.diagonal(present) if is_dense else present))
    if not is_dense:
        return scale**2, 1 / scale
    both, eye = scale[:, None] * scale, jnp.eye(len(scale))
    lower = jnp.linalg.cholesky(moments.scatters[1] * both / moments.count + RIDGE * eye)
    roots, axes = jnp.linalg.eigh(
        lower.T @ (moments.scatters[0] / both / moments.count + RIDGE * eye) @ lower
    )
    root, half = lower @ axes * roots**-0.25, solve_triangular(lower.T, axes * roots**0.25)
    is_usable = (moments.count > 2 * len(scale) + EARLY_WINDOW) & is_known.all() & jnp.isfinite(root).all()
    return both * jnp.where(is_usable, half @ half.T, eye), jnp.where(is_usable, root, eye) / scale[:, None]


def adaptation_rate(turn: Turn, until: float = 1.0) -> Any:
    """That of a running mean which soon forgets its start, over this part of the warm-up."""
    return jnp.where(turn.sweep < until * turn.warmup, jnp.maximum(3 / (turn.sweep + 10), LEAST_RATE), 0)


def from_gradients(adapted: Any, gradient: Any, turn: Turn) -> Any:
    """Masses that follow the squared gradients alone, which average to the conditional's curvature."""
    mass = 1 / adapted.inverse_mass_matrix
    mass += adaptation_rate(turn, MASSES_UNTIL) * (jnp.fmin(gradient**2, MOST_GROWTH * mass) - mass)
    return adapted._replace(inverse_mass_matrix=1 / mass, mass_matrix_sqrt=mass**0.5)
