"""Run a program on shapes alone, and collect its sites."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions, handlers

from inference.reading.expressions import Expression, expressions, known, latent
from inference.structure import UnsupportedProgram

type Program = Callable[..., Any]


@dataclass(frozen=True)
class Site:
    name: str
    distribution: type
    parameters: dict[str, Expression]
    plates: dict[str, int]
    """The enclosing plates and their sizes, outermost axis first."""
    batch_shape: tuple[int, ...]
    observed: Expression | None


def trace_sites(program: Program, data: Mapping[str, Any]) -> list[Site]:
    """The sample sites of `program(numpyro, **data)`, their arguments as expressions."""
    arrays = {name: value for name, value in sorted(data.items()) if isinstance(value, np.ndarray)}
    messages: dict[str, dict[str, Any]] = {}

    def run(arrays: dict[str, Any], latents: dict[str, Any]) -> dict[str, Any]:
        def stand_in(message: dict[str, Any]) -> Any:
            if message["type"] != "sample" or message["is_observed"]:
                return None
            fn = message["fn"]
            return latents.get(
                message["name"], jnp.zeros(fn.shape(), int if fn.support.is_discrete else float)
            )

        with handlers.trace() as trace, handlers.substitute(substitute_fn=stand_in):
            program(numpyro, **{**data, **arrays})
        messages.update({name: message for name, message in trace.items() if _is_sampled(message)})
        return {name: (_parameters(message["fn"]), message["value"]) for name, message in messages.items()}

    # The first pass finds the latent sites' shapes, and the second makes them inputs of the graph.
    with jax.enable_x64():
        shapes = {name: jax.ShapeDtypeStruct(array.shape, array.dtype) for name, array in arrays.items()}
        first = jax.eval_shape(run, shapes, {})
        latents = {name: first[name][1] for name in sorted(first) if not messages[name]["is_observed"]}
        traced, layout = jax.make_jaxpr(run, return_shape=True)(shapes, latents)
    leaves = [known(array, name) for name, array in arrays.items()]
    leaves += [latent(name, value.shape) for name, value in latents.items()]
    outputs = jax.tree.unflatten(jax.tree.structure(layout), expressions(traced, leaves))
    return [_site(message, *outputs[name]) for name, message in messages.items()]


def _is_sampled(message: dict[str, Any]) -> bool:
    if message["type"] not in ("sample", "plate", "deterministic"):
        raise UnsupportedProgram(message["name"], f"it is a {message['type']}, which has no prior")
    return message["type"] == "sample"


def _unexpanded(fn: distributions.Distribution) -> distributions.Distribution:
    return _unexpanded(fn.base_dist) if type(fn) is distributions.ExpandedDistribution else fn


def _parameters(fn: distributions.Distribution) -> dict[str, Any]:
    base = _unexpanded(fn)
    return {name: vars(base)[name] for name in base.arg_constraints if name in vars(base)}


def _site(message: dict[str, Any], parameters: dict[str, Expression], value: Expression) -> Site:
    name, fn = message["name"], message["fn"]
    if message["scale"] is not None:
        raise UnsupportedProgram(name, "its log density is scaled or subsampled")
    plates = {frame.name: frame.size for frame in sorted(message["cond_indep_stack"], key=lambda f: f.dim)}
    observed = value if message["is_observed"] else None
    return Site(name, type(_unexpanded(fn)), parameters, plates, fn.batch_shape, observed)
