"""The step for continuous sites that a gradient says nothing of, such as a time that is only compared."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from inference.backends.composed.gradient import Density
from inference.backends.composed.steps import Account, State, Step, Turn
from inference.backends.gradients.coordinates import Coordinates
from inference.base.keys import key_of, spawned
from inference.structure.factors import FactorGraph

MOST_LOG_WIDTH, MOST_SHRINKS = 8.0, 100


class SliceStep(Step):
    """Neal (2003), a coordinate at a time. Brackets have random widths, so nothing needs tuning."""

    def __init__(self, graph: FactorGraph, sites: Collection[str], density: Density) -> None:
        self._coordinates, self._density = Coordinates(graph, sites), density
        why = "the other sites only compare or round its value, so no gradient leads to it"
        self.account = Account(self._coordinates.sites, "slice sampling", why)

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        density = self._density(state)

        def height(position: Any) -> Any:
            values, log_jacobian = self._coordinates.constrain(position, state.values)
            return density(values) + log_jacobian

        def update(i: Any, position: Any) -> Any:
            seed, start = spawned(turn.seed, i + 1), position[i]
            level, log_width, offset = jax.random.uniform(key_of(seed), (3,))
            level, width = height(position) + jnp.log1p(-level), jnp.exp(MOST_LOG_WIDTH * log_width)

            def shrink(carry: tuple[Any, ...]) -> tuple[Any, ...]:
                low, high, _, _, tries = carry
                x = jax.random.uniform(key_of(spawned(seed, tries + 1)), (), float, low, high)
                is_inside = height(position.at[i].set(x)) >= level
                return jnp.where(x < start, x, low), jnp.where(x < start, high, x), x, is_inside, tries + 1

            first = start - offset * width, start + (1 - offset) * width, start, False, jnp.zeros((), int)
            *_, x, is_inside, _ = jax.lax.while_loop(lambda c: ~c[3] & (c[4] < MOST_SHRINKS), shrink, first)
            return position.at[i].set(jnp.where(is_inside, x, start))

        position = self._coordinates.unconstrain(state.values)
        position = jax.lax.fori_loop(0, self._coordinates.size, update, position)
        return state._replace(values=self._coordinates.constrain(position, state.values)[0]), own
