"""Trace a program once for its factor graph: each site's log density and parameters, as expressions."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from numpyro import distributions as dist

from inference.reading.elements import whole_normal
from inference.reading.expressions import Expression, latent
from inference.reading.jaxprs import expressions
from inference.reading.libraries import using_numpyro
from inference.reading.links import PRIORS_OF, DrawnFrom
from inference.reading.numpyro_density import CONTINUOUS, NumPyroDensity, support_of, weight_of, weighted
from inference.reading.tracing import layers_of
from inference.structure.density import SiteLayout

PARAMETERS = (
    *("probs", "rate", "total_count", "concentration", "concentration0", "concentration1"),
    *("loc", "scale", "scale_tril"),
)
DERIVED = dist.Beta, dist.InverseGamma, dist.InverseWishart
"""Their parameters are those of a distribution inside them."""


@dataclass(frozen=True, eq=False)
class TracedSite:
    """A site in expressions.

    Attributes:
        log_density: Of each element.
        weight: Its scale, and zero where it is masked. None if it has neither.
        parameters: Those that conjugacy or centring may need, by name.
        arguments: All the arrays that its distribution holds.
        support: NumPyro's constraint as a tree, and the expressions that are its leaves.
    """

    layout: SiteLayout
    distribution: type
    log_density: Expression
    weight: Expression | None
    value: Expression
    parameters: dict[str, Expression]
    arguments: list[Expression]
    support: tuple[Any, list[Expression]]
    one: Expression

    @property
    def drawn_from(self) -> DrawnFrom | None:
        if self.distribution not in PRIORS_OF:
            return None
        parameter = self.parameters["rate" if self.distribution is dist.Poisson else "probs"]
        total = self.parameters.get("total_count", self.one)
        return DrawnFrom(self.distribution, parameter, self.value, total, self.weight or self.one)


def trace_terms(density: NumPyroDensity) -> tuple[dict[str, TracedSite], dict[str, Expression]]:
    """Also the values of the deterministic sites."""
    layouts = {name: site for name, site in density.sites.items() if site.role != "deterministic"}
    kinds: dict[str, type] = {}
    supports: dict[str, Any] = {}

    def parts(values: dict[str, Any]) -> dict[str, Any]:
        messages, found = density.trace(0, data=values), {}
        for name, layout in layouts.items():
            message = messages[name]
            base = layers_of(message["fn"])[-1] if layout.role != "param" else None
            leaves, supports[name] = jax.tree.flatten(
                support_of(message) if layout.role in CONTINUOUS else ()
            )
            kinds[name], weight = type(base), weight_of(message) if base else None
            if layout.role == "unknown" and name.endswith("_unobserved"):
                weight = None  # The stand-ins for what `obs_mask` observes would be free to wander.
            log_density = weighted(_log_density(base, message["value"], layout), weight) if base else 0.0
            given = {key: getattr(base, key) for key in PARAMETERS if _has(base, key)}
            shape = layout.element_shape if base else ()
            arguments = [each for each in jax.tree.leaves(base) if isinstance(each, jax.core.Tracer)]
            found[name] = (
                jnp.broadcast_to(log_density, shape),
                weight,
                message["value"],
                given,
                arguments,
                leaves,
            )
        derived = {name: messages[name]["value"] for name in density.named("deterministic")}
        return {"sites": found, "one": 1.0, "derived": derived}

    latents = dict(sorted(density.latents.items()))
    shapes = {n: jax.ShapeDtypeStruct(s.shape, float if s.bijection else int) for n, s in latents.items()}
    with using_numpyro():
        traced, layout = jax.make_jaxpr(parts, return_shape=True)(shapes)
    flat = expressions(traced, [latent(name, site.shape) for name, site in latents.items()], {})
    found = jax.tree.unflatten(jax.tree.structure(layout), flat)
    sites = {}
    for name, site in layouts.items():
        log_density, weight, value, given, arguments, leaves = found["sites"][name]
        support = supports[name], leaves
        sites[name] = TracedSite(
            site, kinds[name], log_density, weight, value, given, arguments, support, found["one"]
        )
    return sites, found["derived"]


def _has(base: Any, parameter: str) -> bool:
    is_derived = type(base) in DERIVED and parameter in base.arg_constraints
    return is_derived or (parameter in getattr(base, "arg_constraints", ()) and parameter in vars(base))


def _log_density(base: Any, value: Any, layout: SiteLayout) -> Any:
    """An unknown's value is checked against its support only where that can move."""
    value = jnp.asarray(value)
    if type(base) is dist.MultivariateNormal:
        return whole_normal(jnp.asarray(value, float), base.loc, base.scale_tril)
    unchecked = copy(base)
    unchecked._validate_args = False
    log_density = unchecked.log_prob(value)
    if layout.role == "factor" or isinstance(base.support, type(dist.constraints.dependent)):
        return log_density
    moves = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(base.support))
    if layout.role == "unknown" and not moves:
        return log_density
    is_inside = base.support(value)
    is_inside = jnp.all(is_inside, tuple(range(base.support.event_dim - base.event_dim, 0)))
    return jnp.where(is_inside, log_density, -jnp.inf)
