"""L-BFGS (Nocedal 1980) as one compiled loop, for coordinates whose curvature is roughly one.

Each turn of the loop tries one point, so the function is compiled once. A point is kept only if it is better.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

FIRST_REACH, GROWTH = 4.0, 8.0
"""No coordinate moves further than the reach, which grows while it is what holds the steps back."""
SUFFICIENT, VERY_SHORT = 1e-4, 1e-2
LEAST_GAIN, ROUNDING = 1e-11, 1e-15
MOST_PAIRS, LEAST_PAIRS, MOST_REMEMBERED = 16, 4, 2**20


class Descent(NamedTuple):
    """Where a descent has got to.

    Attributes:
        moves, turns: The last few changes of the position and of the gradient, scaled so that each pair's
            product is one. Places not yet used hold zeros.
        is_blocked: Whether a very short step has met a value that is not finite.
    """

    position: Any
    value: Any
    gradient: Any
    gain: Any
    step: Any
    moves: Any
    turns: Any
    n_pairs: Any
    n_tried: Any
    is_blocked: Any

    def scales(self) -> Any:
        """Each coordinate's inverse root curvature, as the pairs show it, or one if they do not."""
        moved, turned = jnp.sum(self.moves**2, 0), jnp.sum(self.turns**2, 0)
        return jnp.where((moved > 0) & (turned > 0), (moved / turned) ** 0.25, 1.0)


def descend(function: Callable[[Any], tuple[Any, Any]], size: int, most_tries: Any, slack: Any) -> Descent:
    """Go down from the origin. `function` gives the value and the gradient.

    It stops once the next step promises less than `slack` times what has been gained.
    """
    n_kept = min(MOST_PAIRS, max(LEAST_PAIRS, MOST_REMEMBERED // max(size, 1)))

    def goes_on(at: Descent) -> Any:
        least = LEAST_GAIN + ROUNDING * jnp.abs(at.value) + slack * at.gain
        return (at.n_tried <= most_tries) & ((at.n_tried == 0) | (-at.gradient @ at.step > least))

    def turn(at: Descent) -> Descent:
        value, gradient = function(at.position + at.step)
        slope, is_finite = at.gradient @ at.step, jnp.isfinite(value) & jnp.isfinite(gradient @ gradient)

        def accept(at: Descent) -> Descent:
            change = gradient - at.gradient
            curvature = at.step @ change
            is_convex = curvature > 1e-12 * jnp.abs(slope)
            weight, place = jnp.where(is_convex, curvature**-0.5, 0.0), at.n_pairs % n_kept
            moves, turns = at.moves.at[place].set(weight * at.step), at.turns.at[place].set(weight * change)
            length = jnp.abs(at.step).max()
            reach = jnp.maximum(GROWTH * length, FIRST_REACH)
            # Where the function does not curve upwards, the step is as long as it may be.
            bold = jnp.where(length > 0, GROWTH * length / jnp.abs(gradient).max(), 1.0)
            scale = jnp.where(is_convex, curvature / (change @ change), bold)
            step = -_inverse_hessian_times(gradient, moves, turns, at.n_pairs, scale)
            step *= jnp.minimum(1, reach / jnp.abs(step).max())
            gain = at.gain + jnp.where(at.n_tried > 0, at.value - value, 0.0)
            return Descent(
                at.position + at.step, value, gradient, gain, step, moves, turns, at.n_pairs + 1, *at[-2:]
            )

        def shorten(at: Descent) -> Descent:
            parabola = -slope / (2 * (value - at.value - slope))
            is_blocked = at.is_blocked | (~is_finite & (jnp.abs(at.step).max() < VERY_SHORT))
            share = jnp.where(is_finite, jnp.clip(parabola, 0.05, 0.5), 0.1)
            return at._replace(step=at.step * share, is_blocked=is_blocked)

        at = jax.lax.cond(is_finite & (value <= at.value + SUFFICIENT * slope), accept, shorten, at)
        return at._replace(n_tried=at.n_tried + 1)

    origin, none, zero, count = jnp.zeros(size), jnp.zeros((n_kept, size)), jnp.zeros(()), jnp.zeros((), int)
    first = Descent(origin, zero + jnp.inf, origin, zero, origin, none, none, count, count, zero > 0)
    return jax.lax.while_loop(goes_on, turn, first)


def _inverse_hessian_times(vector: Any, moves: Any, turns: Any, newest: Any, scale: Any) -> Any:
    def back(vector: Any, place: Any) -> tuple[Any, Any]:
        weight = moves[place] @ vector
        return vector - weight * turns[place], weight

    def forth(vector: Any, pair: tuple[Any, Any]) -> tuple[Any, None]:
        place, weight = pair
        return vector + (weight - turns[place] @ vector) * moves[place], None

    places = (newest - jnp.arange(len(moves))) % len(moves)
    vector, weights = jax.lax.scan(back, vector, places)
    return jax.lax.scan(forth, scale * vector, (places, weights), reverse=True)[0]
