"""The joint density of a NumPyro program. Only what the sites asked for depend on is computed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro import handlers

from inference.reading.libraries import some_value, using_numpyro
from inference.reading.tracing import layers_of
from inference.structure.density import Arrays, JointDensity, Role, SiteLayout, plates_by_axis

SITES = "sample", "param", "deterministic"


class NumPyroDensity(JointDensity):
    def __init__(self, model: Callable[[], None]) -> None:
        self._model = model
        self._at = jax.jit(self._terms, static_argnums=2)
        self._at_each = jax.jit(jax.vmap(self._terms, (None, 0, None)), static_argnums=2)
        self._simulate = jax.jit(self._run_forwards, static_argnums=(2, 3))
        layouts: dict[str, SiteLayout] = {}

        def describe(zero: Any) -> tuple[dict[str, Any], dict[str, Any]]:
            sites = self.trace(0, substitute_fn=lambda site: some_value(site, zero))
            layouts.update({name: _layout(site) for name, site in sites.items()})
            return (
                {name: support_of(sites[name]) for name, each in layouts.items() if each.role in CONTINUOUS},
                {name: sites[name]["value"] for name, each in layouts.items() if each.role == "observed"},
            )

        with using_numpyro():
            compiled = jax.jit(describe)
            (supports, data), (_, moved) = compiled(0), compiled(1)
        data = {
            name: each for name, each in data.items() if np.array_equal(each, moved[name], equal_nan=True)
        }
        self.sites = {
            name: replace(
                each,
                bijection=_NumPyroBijection(supports[name], each.shape) if name in supports else None,
                data=np.broadcast_to(data[name], each.shape) if name in data else None,
            )
            for name, each in layouts.items()
        }

    def at(self, values: Arrays, names: Collection[str] | None = None) -> Arrays:
        names = (
            [name for name, site in self.sites.items() if site.role != "param"] if names is None else names
        )
        return _called(self._at, values, {}, tuple(names))

    def at_each(self, values: Arrays, varied: Arrays, names: Collection[str]) -> Arrays:
        return _called(self._at_each, values, varied, tuple(names))

    def simulate(self, values: Arrays, names: Collection[str], redrawn: Collection[str], seed: int) -> Arrays:
        return _called(self._simulate, values, seed, tuple(names), tuple(redrawn))

    def trace(self, seed: Any, **values: Any) -> dict[str, Any]:
        model = handlers.seed(handlers.substitute(self._model, **values), jax.random.key(seed))
        return {
            name: site for name, site in handlers.trace(model).get_trace().items() if site["type"] in SITES
        }

    def _terms(self, values: Arrays, varied: Arrays, names: tuple[str, ...]) -> Arrays:
        sites = self.trace(0, data=values | varied)
        return {name: _term(sites[name], self.sites[name]) for name in names}

    def _run_forwards(self, values: Arrays, seed: Any, names: tuple, redrawn: tuple) -> Arrays:
        def redraw(site: dict[str, Any]) -> Any:
            if site["name"] not in redrawn or site.get("_control_flow_done"):
                return None
            # The data's shape counts, even where no plate gives it.
            fn, shape = site["fn"], jnp.broadcast_shapes(site["fn"].shape(), jnp.shape(site["value"]))
            return fn.expand(shape[: len(shape) - fn.event_dim]).sample(numpyro.prng_key())

        # Eagerly, since NumPyro sizes a multinomial's work by its largest total.
        with handlers.substitute(data=values), jax.ensure_compile_time_eval():
            sites = self.trace(seed, substitute_fn=redraw)
        return {name: sites[name]["value"] for name in names}


CONTINUOUS = "unknown", "param"


def _called(compiled: Callable[..., Any], *arguments: Any) -> Arrays:
    with using_numpyro():
        return {name: np.asarray(value) for name, value in compiled(*arguments).items()}


def _layout(site: dict[str, Any]) -> SiteLayout:
    name, shape = site["name"], jnp.shape(site["value"])
    if site["type"] != "sample":
        plates = plates_by_axis(site.get("cond_indep_stack", ()), len(shape))
        sizes = {frame.name: frame.size for frame in site.get("cond_indep_stack", ())}
        fitting = {axis: plate for axis, plate in plates.items() if axis >= 0 and shape[axis] == sizes[plate]}
        return SiteLayout(name, site["type"], shape, fitting)
    fn, base = site["fn"], layers_of(site["fn"])[-1]
    shape, role = np.broadcast_shapes(fn.shape(), shape), _role(site, base)
    return SiteLayout(
        name,
        role,
        shape,
        plates_by_axis(site["cond_indep_stack"], len(shape) - fn.event_dim),
        base.event_dim,
        _n_values(base) if role == "hidden" else 0,
        getattr(base, "mixture_size", 0),
        is_improper=isinstance(base, dist.ImproperUniform),
        is_scanned=bool(site.get("_control_flow_done") and shape),
    )


def _role(site: dict[str, Any], base: Any) -> Role:
    if site["is_observed"]:
        return "factor" if isinstance(base, dist.Unit) else "observed"
    return "hidden" if base.is_discrete else "unknown"


def _n_values(base: Any) -> int:
    """Zero if the values cannot be listed, or do not count up from zero."""
    if isinstance(base, dist.CategoricalProbs | dist.CategoricalLogits):
        return vars(base).get("probs", vars(base).get("logits")).shape[-1]
    if isinstance(base, dist.BernoulliProbs | dist.BernoulliLogits):
        return 2
    ends = [getattr(base.support, end, None) for end in ("lower_bound", "upper_bound")]
    if any(end is None or isinstance(end, jax.core.Tracer) for end in ends) or base.event_dim:
        return 0
    return 0 if np.min(base.support.lower_bound) < 0 else int(np.max(base.support.upper_bound)) + 1


def support_of(site: dict[str, Any]) -> Any:
    if site["type"] == "param":
        return site["kwargs"].get("constraint", dist.constraints.real)
    return layers_of(site["fn"])[-1].support


def _term(site: dict[str, Any], layout: SiteLayout) -> Any:
    if layout.role == "deterministic":
        return site["value"]
    base, value = layers_of(site["fn"])[-1], jnp.asarray(site["value"])
    log_density = base.log_prob(value)
    if layout.role in ("unknown", "hidden"):
        # An improper prior says nothing of its constraint but through its support.
        is_inside = base.support(value) if layout.role == "hidden" else base.support(value).all()
        log_density = jnp.where(is_inside, log_density, -jnp.inf)
    return jnp.broadcast_to(weighted(log_density, weight_of(site)), layout.element_shape)


def weight_of(site: dict[str, Any]) -> Any:
    """Each element's scale, and zero where it is masked. None if the site has neither."""
    *wrappers, base = layers_of(site["fn"])
    weight = site["scale"]
    for layer in wrappers:
        if isinstance(layer, dist.MaskedDistribution):
            mask = jnp.asarray(layer._mask)[(..., *[None] * (layer.event_dim - base.event_dim))]
            weight = jnp.where(mask, 1.0 if weight is None else weight, 0.0)
    return weight


def weighted(log_density: Any, weight: Any) -> Any:
    return log_density if weight is None else jnp.where(weight != 0, weight * log_density, 0.0)


@dataclass(frozen=True, eq=False)
class _NumPyroBijection:
    support: Any
    shape: tuple[int, ...]

    @cached_property
    def _transform(self) -> Any:
        with jax.enable_x64():
            return dist.biject_to(self.support)

    @property
    def free_shape(self) -> tuple[int, ...]:
        return self._transform.inverse_shape(self.shape)

    def constrain(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with jax.enable_x64():
            return jax.tree.map(np.asarray, _constrained(self._transform, free))

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        with jax.enable_x64():
            return np.asarray(self._transform.inv(jnp.asarray(value, float)))


@jax.jit
def _constrained(transform: Any, free: Any) -> tuple[Any, Any]:
    value = transform(free)
    return value, transform.log_abs_det_jacobian(free, value)
