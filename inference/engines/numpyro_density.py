"""The joint density of a NumPyro program."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist
from numpyro import handlers

from inference.density import Arrays, JointDensity, Latent
from inference.libraries import some_value, using_numpyro
from inference.reading.tracing import layers_of


class NumPyroDensity(JointDensity):
    def __init__(self, model: Callable[[], Any]) -> None:
        self._model, self._compiled = model, jax.jit(self._terms)
        with using_numpyro():
            sites = self._trace(substitute_fn=some_value)
            self.latents = {name: _latent(site) for name, site in sites.items() if _is_latent(site)}
        bases = {name: layers_of(site["fn"])[-1] for name, site in sites.items() if site["type"] == "sample"}
        self.mixtures = {name: fn.mixture_size for name, fn in bases.items() if hasattr(fn, "mixture_size")}

    def at(self, values: Arrays) -> tuple[Arrays, Arrays]:
        with using_numpyro():
            return jax.tree.map(np.asarray, self._compiled(values))

    def _trace(self, **values: Any) -> dict[str, Any]:
        return handlers.trace(handlers.substitute(handlers.seed(self._model, 0), **values)).get_trace()

    def _terms(self, values: Arrays) -> tuple[Arrays, Arrays]:
        sites = self._trace(data=values)
        return (
            {name: _log_density(site) for name, site in sites.items() if site["type"] == "sample"},
            {name: site["value"] for name, site in sites.items() if site["type"] == "deterministic"},
        )


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "param" or (site["type"] == "sample" and not site["is_observed"])


def _log_density(site: dict[str, Any]) -> Any:
    fn, value = site["fn"], site["value"]
    log_density = fn.log_prob(value) * (1 if site["scale"] is None else site["scale"])
    # An improper prior says nothing of its constraint but through its support.
    is_free = site["is_observed"] or fn.is_discrete
    return log_density if is_free else jnp.where(fn.support(value).all(), log_density, -jnp.inf)


def _latent(site: dict[str, Any]) -> Latent:
    shape = jnp.shape(site["value"])
    if site["type"] == "sample" and site["fn"].is_discrete:
        base = layers_of(site["fn"])[-1]
        return Latent(shape, n_values=len(base.enumerate_support(False)) if base.has_enumerate_support else 2)
    is_param = site["type"] == "param"
    support = site["kwargs"].get("constraint", dist.constraints.real) if is_param else site["fn"].support
    transform = dist.biject_to(support)
    return Latent(shape, partial(_constrained, transform), transform.inverse_shape(shape))


def _constrained(transform: Any, free: np.ndarray) -> np.ndarray:
    with jax.enable_x64():
        return np.asarray(transform(jnp.asarray(free)))
