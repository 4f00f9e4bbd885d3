"""Run a NumPyro program on shapes alone, and collect its sites."""

import dis
import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from inference.reading.conjugacy import is_discrete_draw
from inference.reading.expressions import Expression, data_behind, known, latent
from inference.reading.jaxprs import expressions
from inference.reading.libraries import jax_arrays, using_numpyro, whole_plates
from inference.reading.names import stored_names
from inference.structure.density import dim_names, plates_by_axis
from inference.structure.graph import UnsupportedProgram

SCALARS = (bool, int, float, str, type(None))
WISHARTS = dist.InverseWishart, dist.Wishart
PURE = ("abs", "enumerate", "float", "int", "len", "max", "min", "range", "sum", "tuple", "zip")


@dataclass(frozen=True)
class Site:
    """A sample site, with its distribution taken out of any `expand`, `to_event` and `mask`."""

    name: str
    distribution: type
    shape: tuple[int, ...]
    """That of its independent elements: the value's, less the distribution's own event."""
    event_shape: tuple[int, ...]
    plates: dict[int, str]
    """The plate along each axis that has one."""
    support: Any
    is_observed: bool
    parameters: dict[str, Expression]
    masks: list[tuple[Expression, int]]
    """Each mask, and how many axes of `shape` come after its last."""
    value: Expression
    log_density: Expression | None
    vectors: str | None = None
    """The name of its last axis, if the program asks for that to be read as one vector."""

    @property
    def inputs(self) -> frozenset[str]:
        """The latent sites that its distribution depends on."""
        parts = [*self.parameters.values(), *(mask for mask, _ in self.masks), self.log_density or self.value]
        return frozenset().union(*(part.sites for part in parts)) - {self.name}

    @property
    def arguments_read(self) -> list[str]:
        """The arrays of data that its value and its distribution read, once for each of the two."""
        parts = [*self.parameters.values(), *(mask for mask, _ in self.masks)]
        if self.log_density and not (self.is_observed and self.parameters):
            parts.append(self.log_density)
        return [*data_behind([self.value]), *data_behind(parts)]

    @property
    def data_name(self) -> str:
        """The name that results give its data: the program's own, where `obs_mask` has added to it."""
        return self.name.removesuffix("_observed") if self.masks else self.name

    @property
    def dims(self) -> tuple[str, ...]:
        return dim_names(self.name, self.plates, len(self.shape) + len(self.event_shape))


def trace_sites(
    program: Callable[..., Any], data: Mapping[str, Any], is_portable: bool, with_values: bool
) -> list[Site]:
    """The sample sites of `program(**data)`, their arguments as expressions.

    Unless it is run `with_values`, it sees only its arrays' shapes, and its graph serves other data too.
    """
    arrays = {name: value for name, value in sorted(data.items()) if isinstance(value, np.ndarray)}
    others = {name: value for name, value in data.items() if name not in arrays}
    shapes = tuple((name, jax.ShapeDtypeStruct(array.shape, array.dtype)) for name, array in arrays.items())
    if with_values:
        with using_numpyro():
            given = jax_arrays(arrays)
        graph = _graph(program, is_portable, (), others | given, eagerly=True)
        leaves, names = [], {id(array): name for name, array in given.items()}
    else:
        leaves, names = [known(array, name) for name, array in arrays.items()], {}
        if _is_self_contained(program) and all(type(each) in SCALARS for each in others.values()):
            # IPython's autoreload edits a function in place, so the key is what the function is made of.
            parts = program.__code__, program.__defaults__, program.__kwdefaults__, others
            graph = _remembered_graph(program, is_portable, shapes, parts[0], repr(parts[1:]), **others)
        else:
            graph = _graph(program, is_portable, shapes, others)
    traced, layout, messages, latents = graph
    leaves += [known(0), *(latent(name, value.shape) for name, value in latents.items())]
    outputs = jax.tree.unflatten(jax.tree.structure(layout), expressions(traced, leaves, names))
    return [_site(message, *outputs[name]) for name, message in messages.items()]


def _is_self_contained(program: Any) -> bool:
    """Whether it is a plain function that refers to its arguments and builtins alone, under no handler."""
    if not inspect.isfunction(program) or program.__closure__ or numpyro.primitives._PYRO_STACK:
        return False
    defaults = (*(program.__defaults__ or ()), *(program.__kwdefaults__ or {}).values())
    return all(type(each) in SCALARS for each in defaults) and all(
        name in PURE and name not in program.__globals__ for name in _outside_names(program.__code__)
    )


@lru_cache(32)
def _outside_names(code: CodeType) -> frozenset[Any]:
    """The globals that some code loads. An import or an inner function, which may reach anything, is None."""
    return frozenset(
        step.argval if step.opname == "LOAD_GLOBAL" else None
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_GLOBAL", "IMPORT_NAME") or inspect.iscode(step.argval)
    )


def _graph(
    program: Callable[..., Any],
    is_portable: bool,
    shapes: tuple,
    others: dict[str, Any],
    eagerly: bool = False,
) -> tuple[Any, ...]:
    """The jaxpr of every site's arguments and its layout, the sites' messages, and the latent shapes."""
    messages: dict[str, dict[str, Any]] = {}
    placeholders: dict[str, jax.ShapeDtypeStruct] = {}

    def run(arrays: dict[str, Any], zero: Any, latents: dict[str, Any]) -> None:
        def stand_in(message: dict[str, Any]) -> Any:
            name = message.get("name", "")
            if message["type"] == "sample" and not message["is_observed"]:
                # Made from a traced zero, so that nothing is computed from it, even eagerly.
                fn = message["fn"]
                shape = fn.shape(message["kwargs"]["sample_shape"])
                value = jnp.full(shape, zero, int if fn.is_discrete else float)
            elif message["type"] == "control_flow":
                raise UnsupportedProgram(_name_of(program), "it has a `scan` or a `cond`")
            elif message["type"] == "deterministic" and f"{name}_unobserved" in trace:
                value = message["value"]  # What `obs_mask` merges is one draw that is observed in part.
            else:
                return None
            placeholders[name] = jax.ShapeDtypeStruct(value.shape, value.dtype)
            return latents.get(name, value)

        with (
            handlers.trace() as trace,
            handlers.seed(rng_seed=0),
            _StandIn(stand_in),
            whole_plates(numpyro),
            stored_names(numpyro),
            jax.ensure_compile_time_eval() if eagerly else nullcontext(),
        ):
            program(*[numpyro] * is_portable, **others, **arrays)
        messages.update({name: message for name, message in trace.items() if _is_sampled(message)})

    def arguments(arrays: dict[str, Any], zero: Any, latents: dict[str, Any]) -> dict[str, Any]:
        run(arrays, zero, latents)
        return {name: _arguments(message) for name, message in messages.items()}

    # The first pass finds the latent sites' shapes, and the second makes them inputs of the graph.
    with using_numpyro():
        jax.eval_shape(run, dict(shapes), 0, {})
        latents = dict(sorted(placeholders.items()))
        traced, layout = jax.make_jaxpr(arguments, return_shape=True)(dict(shapes), 0, latents)
    return traced, layout, messages, latents


@lru_cache(32)
def _remembered_graph(program: Any, is_portable: bool, shapes: tuple, /, *key: Any, **others: Any) -> Any:
    return _graph(program, is_portable, shapes, others)


class _StandIn(Messenger):
    def __init__(self, value_of: Callable[[dict[str, Any]], Any]) -> None:
        super().__init__()
        self._value_of = value_of

    def process_message(self, message: dict[str, Any]) -> None:
        if (value := self._value_of(message)) is not None:
            message["value"] = value


def _name_of(program: Any) -> str:
    return getattr(program, "__name__", "program")


def _is_sampled(message: dict[str, Any]) -> bool:
    if message["type"] not in ("sample", "plate", "deterministic"):
        raise UnsupportedProgram(message["name"], f"it is a {message['type']}, which has no prior")
    if message["type"] == "sample" and message["scale"] is not None:
        raise UnsupportedProgram(message["name"], "its log density is scaled")
    return message["type"] == "sample"


def layers_of(fn: Any) -> list[Any]:
    wrapped = type(fn) in (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)
    return [fn, *layers_of(fn.base_dist)] if wrapped else [fn]


def _masked(fn: Any) -> list[Any]:
    return [layer for layer in layers_of(fn) if type(layer) is dist.MaskedDistribution]


def _arguments(message: dict[str, Any]) -> tuple[Any, ...]:
    fn, value = message["fn"], message["value"]
    base = layers_of(fn)[-1]
    parameters = {name: vars(base)[name] for name in base.arg_constraints if name in vars(base)}
    if type(base) is dist.InverseGamma:
        parameters = {"concentration": base.concentration, "rate": base.rate}
    if type(base) in WISHARTS:
        held = vars(base.base_dist)
        given = next(name for name in ("scale_matrix", "rate_matrix", "scale_tril") if name in held)
        parameters = {name: held[name] for name in ("concentration", given)}
    log_density = None if is_discrete_draw(type(base)) else fn.log_prob(value).sum()
    return parameters, [layer._mask for layer in _masked(fn)], value, log_density


def _site(
    message: dict[str, Any], parameters: dict, masks: list, value: Expression, log_density: Expression | None
) -> Site:
    name, fn = message["name"], message["fn"]
    base = layers_of(fn)[-1]
    whole = np.broadcast_shapes(fn.shape(), value.shape)
    return Site(
        name=name,
        distribution=type(base),
        shape=whole[: len(whole) - base.event_dim],
        event_shape=base.event_shape,
        plates=plates_by_axis(message["cond_indep_stack"], len(whole) - fn.event_dim),
        support=base.support,
        is_observed=message["is_observed"],
        parameters=parameters,
        masks=[
            (mask, layer.event_dim - base.event_dim) for mask, layer in zip(masks, _masked(fn), strict=True)
        ],
        value=value,
        log_density=log_density,
        vectors=message["infer"].get("vectors"),
    )
