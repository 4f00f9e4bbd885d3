"""One vectorised step for the continuous sites of many units, each of which is accepted or refused alone."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to
from numpyro.distributions.transforms import IndependentTransform

from inference.backends.composed.gradient import GradientStep, Tuning
from inference.backends.composed.masses import MOST_GROWTH, adaptation_rate
from inference.backends.composed.steps import Account, State, Step, Turn
from inference.backends.composed.tally import CollapsedDensity
from inference.backends.composed.units import LocalUnits, parts_reading, unit_axis
from inference.base.foreign import call_kernel
from inference.base.keys import spawned
from inference.base.lanes import padded
from inference.structure.factors import FactorGraph, Term, Values
from inference.structure.graph import UnsupportedProgram
from inference.summing.logistic_kernel import fill_normals, move_units
from inference.summing.logistic_normal import (
    LONGEST_PATH,
    LogisticNormal,
    leaps_for,
    logistic_normals,
    tuned_step,
)

LEAST_UNITS, LEAST_COORDINATES = 50, 300
MOST_INTERWOVEN = 2**15
"""Past this many coordinates, an interwoven step would take most of the fast path's sweep."""


def local_sites(graph: FactorGraph, candidates: Collection[str]) -> tuple[str, ...]:
    """The largest set of these sites that share independent units, if it gains from a step of its own.

    It gains where hidden draws bear on it, since their counts change at each sweep and so waste NUTS's long
    paths. Without those it gains only if it is Gaussian and its data depend on no other unknown. Any other,
    such as an intercept, could move only as far as the units that are held still allow.
    """
    by_size: dict[int, list[str]] = {}
    for name in candidates:
        if (axis := unit_axis(graph, name)) is not None and graph.continuous[name].shape[axis] >= LEAST_UNITS:
            by_size.setdefault(graph.continuous[name].shape[axis], []).append(name)

    def n_coordinates(sites: Sequence[str]) -> int:
        return sum(math.prod(graph.continuous[name].shape) for name in sites)

    tried = [*by_size.values(), *([name] for sites in by_size.values() if sites[1:] for name in sites)]
    for sites in sorted(tried, key=n_coordinates, reverse=True):
        if n_coordinates(sites) >= LEAST_COORDINATES and _gains(graph, sites, candidates):
            with suppress(UnsupportedProgram):
                _mover(graph, tuple(sites))
                return tuple(sites)
    return ()


def _gains(graph: FactorGraph, sites: list[str], unknowns: Collection[str]) -> bool:
    below = [p for p in parts_reading(graph, sites) if not (isinstance(p, Term) and p.site in sites)]
    tallied = [each for each in graph.factors if each.sizes]
    if any(part in tallied or any(getattr(part, "site", "") in f.links for f in tallied) for part in below):
        return True
    others = {*unknowns} - {*sites}
    return all(name in graph.gaussians for name in sites) and all(others.isdisjoint(p.reads) for p in below)


@lru_cache(1)
def _mover(graph: FactorGraph, sites: tuple[str, ...]) -> LogisticNormal | LocalUnits:
    fast = (each for each in logistic_normals(graph).values() if (each.site,) == sites)
    return next(fast, None) or LocalUnits.of(graph, sites)


class _Tuned(NamedTuple):
    """Each unit's step size, and what its data add to the curvature along each coordinate."""

    log_step: Any
    curvature: Any


class LocalStep(Step):
    """A short run of Hamiltonian Monte Carlo for each unit, with a step size and masses of its own."""

    start_spread = 0.2
    """Units would follow a spread that started tiny, or a singular covariance, and then hold it there."""

    def __init__(self, graph: FactorGraph, sites: Sequence[str]) -> None:
        self._graph, self._mover = graph, _mover(graph, tuple(sites))
        _mover.cache_clear()
        self._axes = {name: unit_axis(graph, name) or 0 for name in sites}
        layouts, axis = [graph.continuous[name] for name in sites], self._axes[sites[0]]
        self._shapes = {each.name: each.bijection.free_shape for each in layouts if each.bijection}
        size, self._n_units = sum(map(math.prod, self._shapes.values())), layouts[0].shape[axis]
        self._width, self.is_fast = size // self._n_units, isinstance(self._mover, LogisticNormal)
        self._n_leaps = leaps_for(self._width)
        self.work = size * self._n_leaps
        self.is_interwoven = not self.is_fast or size <= MOST_INTERWOVEN
        unit = layouts[0].plates.get(axis, "row")
        why = f"given the rest, each {unit}'s values are independent of the other {self._n_units - 1:,}"
        self.account = Account(tuple(sites), f"a short Hamiltonian step for each {unit}", why)

    def init(self, state: State, turn: Turn) -> _Tuned:
        curvature = jnp.ones((0 if self.is_fast else self._n_units, self._width))
        return _Tuned(jnp.full(self._n_units, math.log(0.5 * LONGEST_PATH / self._n_leaps)), curvature)

    def step(self, state: State, own: _Tuned, turn: Turn) -> tuple[State, _Tuned]:
        jitter, uniform = jax.random.uniform(turn.key, (2, self._n_units), np.float32)
        steps, seed = jnp.exp(own.log_step) * (0.5 + 0.7 * jitter), spawned(turn.seed, 1)
        rate = adaptation_rate(turn)
        if isinstance(self._mover, LogisticNormal):
            moved, acceptance = self._move_shares(self._mover, state, steps, seed)
            values, curvature = {**state.values, self._mover.site: moved}, own.curvature
        else:
            values, acceptance, surplus = self._move(self._mover, state, own.curvature, steps, uniform, seed)
            curvature = own.curvature + rate * surplus
        log_step = tuned_step(own.log_step, acceptance, rate, self._n_leaps, jnp)
        return state._replace(values=values), _Tuned(log_step, curvature)

    def _move_shares(self, shares: LogisticNormal, state: State, steps: Any, seed: Any) -> list[Any]:
        """The site's new value, and each unit's probability of acceptance."""
        x, counts = state.values[shares.site], state.tally.counts(shares.factor)
        if not shares.is_in_order(len(x)):
            counts = jnp.zeros((len(x), counts.shape[1])).at[shares.unit].set(counts)
        settings = np.array([shares.columns.start, self._n_leaps])
        return call_kernel(
            move_units,
            [x, *shares.prior(state.values, jnp), counts.astype(np.float32), settings, steps, seed],
            [x, steps],
        )

    def _move(
        self, units: LocalUnits, state: State, curvature: Any, steps: Any, uniform: Any, seed: Any
    ) -> tuple[dict[str, Any], Any, Any]:
        """Also by how much the squared gradient, whose mean is the curvature, exceeds the mass."""
        given, counts = state.values, units.counts(state.tally)
        transforms = {name: biject_to(self._graph.supports[name](given)) for name in self._axes}

        def density(position: Any) -> tuple[Any, Any]:
            free = self._by_site(position)
            own = {name: transforms[name](each) for name, each in free.items()}
            by_unit = units.density(given | own, counts)
            for name, axis in self._axes.items():
                log_jacobian = _log_jacobian(transforms[name], free[name], own[name])
                by_unit += jnp.moveaxis(log_jacobian, axis, 0).reshape(self._n_units, -1).sum(axis=1)
            return by_unit.sum(), by_unit

        def leap(number: Any, point: tuple[Any, ...]) -> tuple[Any, ...]:
            """The first goes nowhere, so that the gradient is compiled once."""
            position, momentum, slope, _, first_slope, first_density = point
            reach = jnp.where(number > 0, stride, 0)
            momentum += reach / 2 * slope
            position += reach * momentum
            slope, now = jax.grad(density, has_aux=True)(position)
            firsts = jnp.where(number > 0, first_slope, slope), jnp.where(number > 0, first_density, now)
            return position, momentum + reach / 2 * slope, slope, now, *firsts

        start = self._by_unit({name: each.inv(given[name]) for name, each in transforms.items()})
        of_prior = self._by_unit({name: self._prior_precision(name, given) for name in self._axes})
        mass = jnp.maximum(of_prior + curvature, jnp.maximum(of_prior, 1e-12))
        stride, zeros = steps[:, None] / jnp.sqrt(mass), (jnp.zeros_like(start), jnp.zeros(self._n_units))
        (noise,) = call_kernel(
            fill_normals, [seed], [jax.ShapeDtypeStruct((padded(start.size),), np.float32)]
        )
        noise = noise[: start.size].reshape(start.shape).astype(float)
        end, momentum, _, after, slope, before = jax.lax.fori_loop(
            0, self._n_leaps + 1, leap, (start, noise, *zeros, *zeros)
        )
        gain = after - before - jnp.sum(momentum**2 - noise**2, axis=1) / 2
        acceptance = jnp.exp(jnp.minimum(jnp.nan_to_num(gain, nan=-np.inf), 0))
        is_taken, values = uniform < acceptance, dict(state.values)
        for name, free in self._by_site(end).items():
            along = is_taken.reshape(-1, *[1] * (values[name].ndim - self._axes[name] - 1))
            values[name] = jnp.where(along, transforms[name](free), values[name])
        return values, acceptance, jnp.fmin(slope**2, MOST_GROWTH * mass) - of_prior - curvature

    def _prior_precision(self, name: str, values: Values) -> Any:
        """The masses follow a Gaussian prior's spread, which a warm-up could not foresee."""
        if not (gaussian := self._graph.gaussians.get(name)):
            return jnp.zeros(self._shapes[name])
        scale = jnp.asarray(gaussian.scale(values, jnp))
        precision = jnp.sum(jnp.linalg.inv(scale) ** 2, axis=-2) if gaussian.is_vector else scale**-2
        return jnp.broadcast_to(precision, self._shapes[name])

    def _by_unit(self, sites: Values) -> Any:
        return jnp.hstack(
            [jnp.moveaxis(sites[n], axis, 0).reshape(self._n_units, -1) for n, axis in self._axes.items()]
        )

    def _by_site(self, position: Any) -> dict[str, Any]:
        sites, first = {}, 0
        for name, axis in self._axes.items():
            rest = self._shapes[name][:axis] + self._shapes[name][axis + 1 :]
            part = position[:, first : (first := first + math.prod(rest))]
            sites[name] = jnp.moveaxis(part.reshape(self._n_units, *rest), 0, axis)
        return sites


def _log_jacobian(transform: Any, free: Any, value: Any) -> Any:
    """With the batch's axes, even where the site's event has them all."""
    while isinstance(transform, IndependentTransform):
        transform = transform.base_transform
    return transform.log_abs_det_jacobian(free, value)


class Interwoven(Step):
    """Moves a Gaussian site's centre and spread, and the site with them (Yu and Meng 2011).

    Given the site's values they hardly move where its data are weak. Given its standardised deviations they
    hardly move where those are strong. A sweep that has both steps does well in either case.
    """

    def __init__(self, graph: FactorGraph, sites: Sequence[str], above: Sequence[str]) -> None:
        self._graph, self._sites, self._moved = graph, sites, [*sites, *above]
        # The sites' priors times the Jacobian are the deviations' density, which does not change.
        self._rest = replace(graph, terms=tuple(term for term in graph.terms if term.site not in sites))
        why = f"a second update, in which {', '.join(sites)} moves along, crosses any funnel"
        self._inner = GradientStep(
            graph, above, self._density, Tuning(max_tree_depth=3, from_gradients=True), why
        )
        self.account = self._inner.account

    def init(self, state: State, turn: Turn) -> Any:
        return self._inner.init(state, turn)

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        after, own = self._inner.step(state, own, turn)
        return after._replace(values=self._carried(state.values)(after.values)), own

    def _density(self, state: State) -> Callable[[Values], Any]:
        rest, carried = CollapsedDensity(self._rest, state.tally, self._moved), self._carried(state.values)
        return lambda values: rest(carried(values) | self._graph.tangled_in(state.hidden))

    def _carried(self, before: Values) -> Callable[[Values], dict[str, Any]]:
        """Other values, in which the sites have the standardised deviations that they had before."""
        gaussians, deviations = {name: self._graph.gaussians[name] for name in self._sites}, {}
        for name, each in gaussians.items():
            gap, scale = before[name] - each.loc(before, jnp), jnp.asarray(each.scale(before, jnp))
            deviations[name] = _times(jnp.linalg.inv(scale), gap) if each.is_vector else gap / scale

        def carried(values: Values) -> dict[str, Any]:
            values = dict(values)
            for name, each in gaussians.items():
                times = _times if each.is_vector else jnp.multiply
                values[name] = each.loc(values, jnp) + times(each.scale(values, jnp), deviations[name])
            return values

        return carried


def _times(matrices: Any, vectors: Any) -> Any:
    return jnp.einsum("...ij,...j->...i", matrices, vectors)


def local_steps(graph: FactorGraph, sites: Sequence[str], others: Sequence[str]) -> list[Step]:
    """For the local sites, and for those `others` that are their centres and spreads."""
    local = LocalStep(graph, sites)
    gaussians = [
        name for name in sites if name in graph.gaussians and graph.gaussians[name].reads & {*others}
    ]
    above = [name for name in others if any(name in graph.gaussians[each].reads for each in gaussians)]
    return [local, Interwoven(graph, gaussians, above)] if above and local.is_interwoven else [local]
