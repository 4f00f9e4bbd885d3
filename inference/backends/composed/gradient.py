"""The step for continuous sites that are not conjugate: one iteration of NumPyro's NUTS, or of HMC."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from inference.backends.composed.masses import Moments, from_gradients, learned
from inference.backends.composed.steps import Account, State, Step, Turn
from inference.backends.gradients.coordinates import Centring, Coordinates
from inference.structure.factors import FactorGraph, Values

type Density = Callable[[State], Callable[[Values], Any]]
"""Given the rest of a state, the log density as a function of the sites' values."""

CENTRING_UNTIL, LEAST_CENTRING_RATE, PROBE = 0.5, 0.03, 1e-4
"""Centrings are running means over the first part of the warm-up. The rest tunes the sampler to them."""
LENGTH_RATE, LEAST_SHARE, FINE_STEP = 0.03, 1 / 4, 1 / 3


class Tuning(NamedTuple):
    """After the warm-up, the turns between those of NUTS are HMC, at a random part of NUTS's usual length.

    That builds no tree, and needs half the gradients. NUTS then takes finer steps, to go where HMC is turned
    back, so only its own divergences are a sign of bias. Sites that other steps hold far more tightly than
    the posterior does take their masses `from_gradients` alone.
    """

    target_accept: float = 0.8
    max_tree_depth: int = 10
    is_dense: bool = False
    nuts_every: int = 1
    from_gradients: bool = False


class _Own(NamedTuple):
    sampler: Any
    centring: dict[str, Centring]
    moments: Moments
    length: Any
    """A running mean of the warm-up's trajectories, in time."""


class GradientStep(Step):
    def __init__(
        self, graph: FactorGraph, sites: Collection[str], density: Density, tuning: Tuning, why: str
    ) -> None:
        self._graph, self._density, self._tuning = graph, density, tuning
        self._coordinates = Coordinates(graph, sites)
        self.centred = [
            name for name, each in graph.gaussians.items() if name in sites and each.reads & {*sites}
        ]
        self._initialise, self._iterate = hmc(potential_fn_gen=lambda potential: potential, algo="NUTS")
        self.account = Account(
            self._coordinates.sites, "NUTS" if tuning.nuts_every == 1 else "NUTS and HMC", why
        )
        self.notes = tuple(
            f"The warm-up chooses how far to centre {name}, so that it lies in no funnel."
            for name in self.centred
        )

    def init(self, state: State, turn: Turn) -> _Own:
        centring = {}
        for name in self.centred:
            loc, log_scale = self._coordinates.typical(name, state.values)
            centring[name] = Centring(jnp.full(log_scale.shape, 0.5), loc, log_scale)
        position = self._coordinates.unconstrain(state.values, centring)
        sampler = self._initialise(
            ParamInfo(position, jnp.zeros(()), jnp.zeros_like(position)),
            turn.warmup,
            0.1,
            adapt_mass_matrix=False,
            dense_mass=self._tuning.is_dense,
            target_accept_prob=self._tuning.target_accept,
            max_tree_depth=self._tuning.max_tree_depth,
            model_args=(jnp.sum,),
            trajectory_length=None,
            rng_key=turn.key,
        )
        return _Own(sampler, centring, Moments.empty(len(position), self._tuning.is_dense), 1.0)

    def step(self, state: State, own: _Own, turn: Turn) -> tuple[State, _Own]:
        density, is_warming = self._density(state._replace(seed=turn.seed)), turn.sweep < turn.warmup
        if own.centring:
            recentred = partial(self._adapted, values=state.values, density=density, turn=turn)
            own = own._replace(
                centring=when(turn.sweep < CENTRING_UNTIL * turn.warmup, recentred, own.centring)
            )

        def potential(position: Any) -> Any:
            values, log_jacobian = self._coordinates.constrain(position, state.values, own.centring)
            return -(density(values) + log_jacobian)

        position = self._position(state.values, own)
        energy, gradient = jax.value_and_grad(potential)(position)
        own = own._replace(sampler=own.sampler._replace(z=position, potential_energy=energy, z_grad=gradient))
        if (every := self._tuning.nuts_every) == 1:
            own = self._by_nuts(own, potential, turn)
        else:
            is_nuts = is_warming | (turn.sweep % every == 0)
            own = when(is_nuts, partial(self._by_nuts, potential=potential, turn=turn), own)
            own = self._by_hmc(own, potential, turn, ~is_nuts)
        return state._replace(
            values=self._coordinates.constrain(own.sampler.z, state.values, own.centring)[0]
        ), own

    def statistics(self, own: _Own) -> dict[str, Any]:
        return trajectory_statistics(own.sampler)

    def _position(self, values: Values, own: _Own) -> Any:
        """The last one if it still holds. It has digits that a value at its support's edge has lost."""
        last = self._coordinates.constrain(own.sampler.z, values, own.centring)[0]
        is_same = [jnp.isclose(last[name], values[name], 1e-12, 0).all() for name in self._coordinates.sites]
        return jnp.where(
            jnp.array(is_same).all(), own.sampler.z, self._coordinates.unconstrain(values, own.centring)
        )

    def _by_nuts(self, own: _Own, potential: Callable[[Any], Any], turn: Turn) -> _Own:
        (sampler, centring, moments, length), is_warming = own, turn.sweep < turn.warmup
        adapted = sampler.adapt_state
        if self._tuning.from_gradients:
            adapted = from_gradients(adapted, sampler.z_grad, turn)
        elif turn.warmup:
            adapted, moments = when(
                is_warming, lambda pair: learned(*pair, sampler.z, sampler.z_grad, turn), (adapted, moments)
            )
        is_fine = ~is_warming & (self._tuning.nuts_every > 1)
        finer = adapted._replace(step_size=adapted.step_size * jnp.where(is_fine, FINE_STEP, 1))
        moved = self._iterate(sampler._replace(adapt_state=finer), (potential,))
        step_size = jnp.where(is_fine, adapted.step_size, moved.adapt_state.step_size)
        length += is_warming * LENGTH_RATE * (moved.num_steps * adapted.step_size - length)
        moved = moved._replace(adapt_state=moved.adapt_state._replace(step_size=step_size))
        return _Own(moved, centring, moments, length)

    def _by_hmc(self, own: _Own, potential: Callable[[Any], Any], turn: Turn, is_due: Any) -> _Own:
        """Unless it is due, it takes no steps."""
        sampler, adapted, most = own.sampler, own.sampler.adapt_state, 2**self._tuning.max_tree_depth - 2
        (share, threshold), noise = (
            jax.random.uniform(turn.key, (2,)),
            jax.random.normal(jax.random.fold_in(turn.key, 1), sampler.z.shape),
        )
        # The fewest equal steps that are no longer than the step size, so those vary too.
        time = jnp.clip(
            (1 - (1 - LEAST_SHARE) * share) * own.length, adapted.step_size / 2, most * adapted.step_size
        )
        n_steps = jnp.ceil(time / adapted.step_size).astype(int)
        size, inverse_mass = time / n_steps, adapted.inverse_mass_matrix

        def leapfrog(_: Any, point: tuple[Any, ...]) -> tuple[Any, ...]:
            position, _, gradient, momentum = point
            momentum -= size / 2 * gradient
            position += size * _times(inverse_mass, momentum)
            energy, gradient = jax.value_and_grad(potential)(position)
            return position, energy, gradient, momentum - size / 2 * gradient

        start = sampler.z, sampler.potential_energy, sampler.z_grad, _times(adapted.mass_matrix_sqrt, noise)
        end = jax.lax.fori_loop(0, is_due * n_steps, leapfrog, start)
        gain = start[1] - end[1] + (jnp.sum(noise**2) - jnp.sum(end[3] * _times(inverse_mass, end[3]))) / 2
        z, energy, gradient = (
            jnp.where(jnp.log(threshold) < gain, *pair) for pair in zip(end[:3], start[:3], strict=True)
        )
        taken = {
            "num_steps": jnp.where(is_due, n_steps, sampler.num_steps),
            "diverging": sampler.diverging & ~is_due,
        }
        return own._replace(sampler=sampler._replace(z=z, potential_energy=energy, z_grad=gradient, **taken))

    def _adapted(
        self, centring: dict[str, Centring], values: Values, density: Callable[[Values], Any], turn: Turn
    ) -> dict[str, Centring]:
        """The best weight is the data's share of a deviation's precision, which a random probe estimates."""
        standard = jax.tree.map(jnp.zeros_like, centring)
        coordinates = Coordinates(self._graph, centring)
        position = coordinates.unconstrain(values, standard)
        signs = jax.random.rademacher(turn.key, position.shape, float)
        gradient = jax.grad(lambda at: density(coordinates.constrain(at, values, standard)[0]))
        here, there = jax.lax.map(gradient, jnp.stack([position, position + PROBE * signs]))
        shares = 1 - 1 / jnp.fmax(signs * (here - there) / PROBE, 1)
        now = {
            name: Centring(
                shares[coordinates.spans[name]].reshape(-1, *each.weight.shape).mean(0),
                *coordinates.typical(name, values),
            )
            for name, each in centring.items()
        }
        rate = jnp.maximum(4 / (turn.sweep + 4), LEAST_CENTRING_RATE)
        return jax.tree.map(lambda mean, new: mean + rate * (new - mean), centring, now)


def when[T](is_due: Any, update: Callable[[T], T], state: T) -> T:
    """As a loop of one turn or none, since a `cond` would copy all the state even to leave it alone."""
    return jax.lax.while_loop(
        lambda carry: carry[0], lambda carry: (False, update(carry[1])), (is_due, state)
    )[1]


def _times(matrix: Any, vector: Any) -> Any:
    """A diagonal matrix is held as a vector."""
    return matrix * vector if matrix.ndim == 1 else matrix @ vector


def trajectory_statistics(state: Any) -> dict[str, Any]:
    """Of NumPyro's state, under the names that ArviZ knows."""
    return {
        "lp": -state.potential_energy,
        "energy": state.energy,
        "diverging": state.diverging,
        "n_steps": state.num_steps,
        "tree_depth": 64 - jax.lax.clz(state.num_steps),
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }
