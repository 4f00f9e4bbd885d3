"""A translation is trusted only if its density is Pyro's own, term by term, at random values."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pyro
import torch
from numpyro import distributions as dist
from numpyro import handlers
from pyro import poutine
from pyro.distributions.util import scale_and_mask

from inference.reading.libraries import using_numpyro
from inference.reading.pyro_state import Globals, PyroModel
from inference.reading.translation.distributions import layers_in_pyro
from inference.structure.graph import UnsupportedProgram

MOST_COMPILED_SITES = 100
RULED_OUT = -30.0
"""Torch raises a probability of zero to 2e-16, so any two log masses below this are alike."""


class _Term(NamedTuple):
    value: Any
    log_density: Any = None
    is_defined: Any = True


def require_same_density(translation: Any, model: PyroModel) -> None:
    def run(arrays: dict[str, Any], zero: Any) -> dict[str, _Term]:
        random = partial(_random, rng=np.random.default_rng(0), zero=zero)
        with handlers.block(), handlers.trace() as sites, handlers.substitute(substitute_fn=random):
            translation(**arrays)
        return {name: _term(site) for name, site in sites.items() if site["type"] != "plate"}

    # The steps of a long loop repeat a few operations, which are sooner compiled one by one.
    compiled = jax.jit(run) if len(translation.statements) <= MOST_COMPILED_SITES else run
    with warnings.catch_warnings(action="ignore"):
        with using_numpyro(), numpyro.validation_enabled(False):
            terms = jax.device_get(compiled({name: model.data[name] for name in translation.arguments}, 0))
        # Another seed than the recording's, so that a program that is itself random is found out.
        # If Pyro has no density at these values, the sites before have been compared.
        with (
            Globals(np.random.default_rng(1)).use(),
            pyro.validation_enabled(False),
            torch.no_grad(),
            suppress(torch.linalg.LinAlgError),
            _AsTranslated(terms),
        ):
            model()


def _random(site: dict[str, Any], rng: np.random.Generator, zero: Any) -> Any:
    """A value of an unknown. It is made with a traced `zero`, or the compiler would work the density out."""
    if site["type"] != "sample" or site["is_observed"]:
        return None
    shape, support = site["fn"].shape(), site["fn"].support
    if not support.is_discrete:
        transform = dist.biject_to(support)
        return transform(jnp.asarray(rng.uniform(-1, 1, transform.inverse_shape(shape))) + zero)
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    if support.event_dim:
        return jnp.asarray(support.feasible_like(jnp.zeros(shape)), int) + zero
    least = getattr(support, "lower_bound", 0)
    most = getattr(support, "upper_bound", least + (1 if support is dist.constraints.boolean else 3))
    return jnp.asarray(least + rng.random(shape) * (most - least + 1), int) + zero


def _term(site: dict[str, Any]) -> _Term:
    if site["type"] != "sample":
        return _Term(site["value"])
    fn, value = site["fn"], site["value"]
    scale = 1 if site["scale"] is None else site["scale"]
    return _Term(value, fn.log_prob(value) * scale, fn.support(value))


class _AsTranslated(poutine.messenger.Messenger):
    """Gives Pyro the translation's values, and compares each site as it is reached."""

    def __init__(self, terms: dict[str, _Term]) -> None:
        super().__init__()
        self._terms = terms

    def _pyro_post_param(self, message: Any) -> None:
        message["value"] = torch.tensor(self._terms[message["name"]].value)

    def _pyro_sample(self, message: Any) -> None:
        if poutine.util.site_is_subsample(message):
            return
        name, fn = message["name"], message["fn"]
        if name not in self._terms:
            raise UnsupportedProgram(name, "the program has it in some runs and not in others")
        base, (given, ours, is_defined) = layers_in_pyro(fn)[-1], self._terms[name]
        is_index = isinstance(base, torch.distributions.Categorical)
        if is_deterministic := ours is None:
            ours, theirs = given, base.v if message["value"] is None else message["value"]
        else:
            if message["value"] is None:
                dtype = torch.int64 if is_index else torch.float64
                message.update(value=torch.tensor(np.array(given), dtype=dtype), done=True)
            # A gap may hold any number, at which torch's Categorical would fail.
            value = (
                message["value"].long().clamp(0, base.param_shape[-1] - 1) if is_index else message["value"]
            )
            theirs = scale_and_mask(fn.log_prob(value), message["scale"], message["mask"])
        theirs = theirs.double().numpy()
        is_alike = (
            np.isclose(ours, theirs, rtol=1e-5, atol=1e-5) | ~np.isfinite(theirs) | ~np.array(is_defined)
        )
        if not is_deterministic and base.support.is_discrete:
            floor = RULED_OUT * np.asarray(message["scale"])
            is_alike |= (ours < floor) & (theirs < floor)
        if not is_alike.all():
            raise UnsupportedProgram(name, "its translation does not give the values that Pyro does")
