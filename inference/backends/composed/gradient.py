"""The step for continuous sites that are not conjugate: one iteration of NumPyro's NUTS or HMC."""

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
LENGTH_RATE, FINE_STEP = 0.03, 1 / 3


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
        density, (sampler, centring, moments, length) = self._density(state), own
        if centring:
            is_adapting = turn.sweep < CENTRING_UNTIL * turn.warmup
            centring = jax.lax.cond(
                is_adapting, lambda: self._adapted(centring, state.values, density, turn), lambda: centring
            )

        def potential(position: Any) -> Any:
            values, log_jacobian = self._coordinates.constrain(position, state.values, centring)
            return -(density(values) + log_jacobian)

        # The last position has digits that a value near the edge of its support has lost.
        last = self._coordinates.constrain(sampler.z, state.values, centring)[0]
        is_same = [jnp.isclose(last[n], state.values[n], 1e-12, 0).all() for n in self._coordinates.sites]
        position = self._coordinates.unconstrain(state.values, centring)
        position = jnp.where(jnp.array(is_same).all(), sampler.z, position)
        energy, gradient = jax.value_and_grad(potential)(position)
        adapted = sampler.adapt_state
        if self._tuning.from_gradients:
            adapted = from_gradients(adapted, gradient, turn)
        elif turn.warmup:
            learn = partial(learned, adapted, moments, position, gradient, turn)
            adapted, moments = jax.lax.cond(turn.sweep < turn.warmup, learn, lambda: (adapted, moments))
        sampler = sampler._replace(z=position, potential_energy=energy, z_grad=gradient, adapt_state=adapted)
        if (every := self._tuning.nuts_every) > 1:
            is_warming = turn.sweep < turn.warmup
            by_nuts = partial(self._by_nuts, sampler, potential, is_warming)
            by_hmc = partial(self._by_hmc, sampler, potential, length, turn)
            sampler = jax.lax.cond(is_warming | (turn.sweep % every == 0), by_nuts, by_hmc)
            length += is_warming * LENGTH_RATE * (sampler.num_steps * adapted.step_size - length)
        else:
            sampler = self._iterate(sampler, (potential,))
        values = self._coordinates.constrain(sampler.z, state.values, centring)[0]
        return state._replace(values=values), _Own(sampler, centring, moments, length)

    def statistics(self, own: _Own) -> dict[str, Any]:
        return trajectory_statistics(own.sampler)

    def _by_nuts(self, sampler: Any, potential: Callable[[Any], Any], is_warming: Any) -> Any:
        adapted = sampler.adapt_state
        finer = adapted._replace(step_size=adapted.step_size * jnp.where(is_warming, 1, FINE_STEP))
        moved = self._iterate(sampler._replace(adapt_state=finer), (potential,))
        step_size = jnp.where(is_warming, moved.adapt_state.step_size, adapted.step_size)
        return moved._replace(adapt_state=moved.adapt_state._replace(step_size=step_size))

    def _by_hmc(self, sampler: Any, potential: Callable[[Any], Any], length: Any, turn: Turn) -> Any:
        initialise, iterate = hmc(potential, algo="HMC")
        start = ParamInfo(sampler.z, sampler.potential_energy, sampler.z_grad)
        initialise(start, 0, adapt_step_size=False, adapt_mass_matrix=False, rng_key=sampler.rng_key)
        step_size, most = sampler.adapt_state.step_size, 2**self._tuning.max_tree_depth - 2
        share = jax.random.uniform(jax.random.fold_in(turn.key, 1))
        # It takes the fewest equal steps that are no longer than the step size, so those vary too.
        time = jnp.clip(share * length, step_size / 2, most * step_size)
        moved = iterate(sampler._replace(trajectory_length=time))
        return moved._replace(
            trajectory_length=None,
            num_steps=moved.num_steps.astype(sampler.num_steps.dtype),
            diverging=jnp.array(False),
        )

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
