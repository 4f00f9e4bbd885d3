"""Between some continuous sites and one vector of real numbers, in JAX."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import biject_to
from numpyro.distributions.transforms import AffineTransform

from inference.structure.factors import FactorGraph, Values


class Centring(NamedTuple):
    """How a Gaussian site's coordinates follow its centre and spread (after Gorinova et al. 2020).

    At a `weight` of 1 they are its values, which suits data that pin it down. At 0 they are its standardised
    deviations, which suits weak data, under which the values would lie in a funnel. `loc` and `log_scale` are
    typical ones. Each has the site's shape, but a vector site's `weight` and `log_scale` are one vector.
    """

    weight: Any
    loc: Any
    log_scale: Any


class Coordinates:
    """Sites go in the program's order, since a support or a centre may depend on the sites before it."""

    def __init__(self, graph: FactorGraph, sites: Collection[str]) -> None:
        self._graph, self.sites = graph, tuple(name for name in graph.continuous if name in sites)
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.spans: dict[str, slice] = {}
        self.size = 0
        for name in self.sites:
            bijection = graph.continuous[name].bijection
            assert bijection
            self.shapes[name] = tuple(bijection.free_shape)
            self.spans[name] = slice(self.size, self.size + math.prod(self.shapes[name]))
            self.size = self.spans[name].stop

    def constrain(
        self, position: Any, values: Values, centring: Mapping[str, Centring] | None = None
    ) -> tuple[dict[str, Any], Any]:
        """All the `values` with these sites' put in, and the log of the Jacobian."""
        values, log_jacobian = dict(values), jnp.zeros(())
        for name in self.sites:
            free, shape = position[self.spans[name]].reshape(self.shapes[name]), self._shape(name)
            if centring and name in centring:
                loc, shift, log_stretch, shear = self._frame(name, values, centring[name])
                moved = free - shift if shear is None else (shear * (free - shift)[..., None, :]).sum(-1)
                values[name] = loc + jnp.exp(log_stretch) * moved
                log_jacobian += jnp.broadcast_to(log_stretch, shape).sum()
                continue
            transform = self._transform(name, values)
            values[name] = jnp.broadcast_to(transform(free), shape)
            log_jacobian += transform.log_abs_det_jacobian(free, values[name]).sum()
        return values, log_jacobian

    def unconstrain(self, values: Values, centring: Mapping[str, Centring] | None = None) -> Any:
        parts = [jnp.zeros(0)]
        for name in self.sites:
            if centring and name in centring:
                loc, shift, log_stretch, shear = self._frame(name, values, centring[name])
                moved = (values[name] - loc) * jnp.exp(-log_stretch)
                if shear is not None:
                    shear = jnp.broadcast_to(shear, (*moved.shape, moved.shape[-1]))
                    moved = solve_triangular(shear, moved[..., None], lower=True)[..., 0]
                parts.append((moved + shift).ravel())
            else:
                parts.append(self._transform(name, values).inv(values[name]).ravel())
        return jnp.concatenate(parts)

    def typical(self, name: str, values: Values) -> tuple[Any, Any]:
        """A Gaussian site's present centre and log spread, in the shapes that `Centring` has."""
        gaussian, shape = self._graph.gaussians[name], self._shape(name)
        loc, scale = jnp.broadcast_to(gaussian.loc(values, jnp), shape), gaussian.scale(values, jnp)
        if not gaussian.is_vector:
            return loc, jnp.broadcast_to(jnp.log(scale), shape)
        return loc, jnp.log(jnp.diagonal(scale, 0, -2, -1)).reshape(-1, shape[-1]).mean(0)

    def _transform(self, name: str, values: Values) -> Any:
        if name in self._graph.origins:
            return AffineTransform(self._graph.origins[name], 1.0)
        return biject_to(self._graph.supports[name](values))

    def _shape(self, name: str) -> tuple[int, ...]:
        return self._graph.continuous[name].shape

    def _frame(self, name: str, values: Values, centring: Centring) -> tuple[Any, Any, Any, Any]:
        """value = loc + exp(log_stretch) * shear @ (coordinate - shift). The shear's diagonal is ones."""
        gaussian, weight, shear = self._graph.gaussians[name], centring.weight, None
        loc, scale = gaussian.loc(values, jnp), jnp.asarray(gaussian.scale(values, jnp))
        if gaussian.is_vector:
            root, scale = scale, jnp.diagonal(scale, 0, -2, -1)
            shear = jnp.eye(len(weight)) + jnp.tril(root, -1) * ((1 - weight) / scale)[..., None]
        return loc, weight * (loc - centring.loc), (1 - weight) * (jnp.log(scale) - centring.log_scale), shear
