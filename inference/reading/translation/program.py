"""A Pyro program's sites, recorded once on its data and replayed as NumPyro's."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
import numpyro
import pyro
import torch
from numpyro import handlers
from pyro import poutine
from pyro.poutine.util import site_is_subsample

from inference.reading.pyro_state import Globals, PyroModel, first_that_runs, tried
from inference.reading.translation.blanks import kind_of
from inference.reading.translation.check import require_same_density
from inference.reading.translation.distributions import KNOWN, Twins, class_name, layers_in_pyro
from inference.reading.translation.recorder import Recorder
from inference.reading.translation.spellings import Spellings
from inference.reading.translation.symbols import Symbol, Values, cast, constant, evaluate
from inference.structure.graph import UnsupportedProgram

MOST_CHECKED = 5_000_000
"""The entries of the largest tensor that Pyro is asked to build, to check a translation against."""


class _BadValues(ValueError):
    """Data that no engine can take."""


@dataclass(frozen=True, eq=False)
class _Statement:
    kind: Literal["sample", "param", "deterministic"]
    name: str
    result: Symbol
    given: Symbol | None
    """What is observed or determined, or a parameter's first value."""
    rule: Symbol | None = None
    """The distribution, or a parameter's constraint."""
    plates: tuple[tuple[str, int, int], ...] = ()
    scale: Symbol | None = None


@dataclass(eq=False)
class Translation:
    """A NumPyro program. It holds for the data that it was made on, as it may have read their values."""

    values_read: list[Symbol]
    has_tensors: bool
    __name__: str
    arguments: dict[str, Symbol] = field(default_factory=dict)
    statements: list[_Statement] = field(default_factory=list)

    @property
    def reads_values(self) -> bool:
        return bool(self.values_read) or not self.has_tensors

    def __call__(self, **data: Any) -> None:
        known: Values = {
            symbol: jnp.asarray(data[name], symbol.dtype) for name, symbol in self.arguments.items()
        }
        known[KNOWN] = known
        plates: dict[tuple[str, int, int], Any] = {}
        fixed = frozenset[str]().union(*(each.sites for each in self.values_read))
        for each in self.statements:
            given, rule, scale = (
                part and evaluate(part, known) for part in (each.given, each.rule, each.scale)
            )
            with ExitStack() as contexts:
                for plate in each.plates:
                    if plate not in plates:
                        plates[plate] = numpyro.plate(plate[0], plate[1], dim=plate[2])
                    contexts.enter_context(plates[plate])
                if scale is not None:
                    contexts.enter_context(handlers.scale(scale=scale))
                if each.kind == "sample":
                    value = numpyro.sample(each.name, rule, obs=given)
                elif each.kind == "param":
                    value = numpyro.param(each.name, given, constraint=rule)
                else:
                    value = numpyro.deterministic(each.name, given)
            if each.name in fixed and value is not given:
                reason = "the program gives its data to `if`, `int()` or NumPy, so they cannot be drawn anew"
                raise UnsupportedProgram(each.name, reason)
            known[each.result] = jnp.broadcast_to(jnp.asarray(value, each.result.dtype), each.result.shape)


def translate(program: Callable[..., Any], data: Mapping[str, Any], name: str) -> Translation:
    """Raises `UnsupportedProgram` for what has no translation, or has one whose density is not Pyro's."""
    record = partial(_recorded, name=name)
    try:
        translation, model, largest = first_that_runs(program, data, record, widened=True)
        if largest <= MOST_CHECKED:
            require_same_density(translation, model)
        else:
            _check_on_fewer_rows(record, model, MOST_CHECKED / largest)
    except (UnsupportedProgram, _BadValues):
        raise
    except Exception as error:
        failure = error
    else:
        return translation
    first_that_runs(program, data, tried)  # A mistake of the program's is told in Pyro's own words.
    raise UnsupportedProgram(name, f"translating it failed with {failure!r}") from failure


def _recorded(model: PyroModel, name: str) -> tuple[Translation, PyroModel, int]:
    """With the most entries of any tensor that Pyro would build from the unknowns."""
    recorder, arguments = Recorder(), model.arguments()
    translation = Translation(recorder.values_read, model.has_tensors, name)
    for key, value in arguments.items():
        if model.has_tensors and isinstance(model.data[key], np.ndarray):
            translation.arguments[key] = Symbol(None, shape=tuple(value.shape), dtype=kind_of(value))
            recorder.assign(value, translation.arguments[key])
    with (
        Globals(np.random.default_rng(0)).use(),
        pyro.validation_enabled(False),
        Spellings(recorder),
        recorder.recording(),
        _Transcriber(recorder, translation.statements),
    ):
        model.run(arguments)
    return translation, model, recorder.largest


def _check_on_fewer_rows(record: Callable[..., Any], model: PyroModel, share: float) -> None:
    """The same operations on the start of the data's longest axis, if the program will run on that."""
    arrays = {name: each for name, each in model.data.items() if isinstance(each, np.ndarray)}
    longest = max((size for each in arrays.values() for size in each.shape), default=0)
    kept = slice(max(2, int(longest * share / 4)))
    cut = {
        name: x[tuple(kept if n == longest else slice(None) for n in x.shape)] for name, x in arrays.items()
    }
    try:
        translation, smaller, largest = record(replace(model, data={**model.data, **cut}))
    except Exception:
        return
    if largest <= MOST_CHECKED:
        with suppress(IndexError, RuntimeError):  # The rows that are kept may point to some that are not.
            require_same_density(translation, smaller)


class _Transcriber(poutine.messenger.Messenger):
    """The outermost handler, which sees each site as the program's own handlers have left it."""

    def __init__(self, recorder: Recorder, statements: list[_Statement]) -> None:
        super().__init__()
        self._recorder, self._statements = recorder, statements
        self._params: dict[str, torch.Tensor] = {}
        self._names: set[str] = set()

    def _pyro_sample(self, message: Any) -> None:
        if site_is_subsample(message):
            return
        name, fn, value = message["name"], message["fn"], message["value"]
        if name in self._names:
            raise ValueError(f"The program has two sites named {name!r}.")
        self._names.add(name)
        if not isinstance(fn, torch.distributions.Distribution):
            raise UnsupportedProgram(name, "it is not drawn from one of torch's or Pyro's distributions")
        if sample_shape := (*message["args"], message["kwargs"].get("sample_shape"))[0]:
            fn = fn.expand((*sample_shape, *fn.batch_shape))
        *wrappers, base = layers_in_pyro(fn)
        is_ignored = any(getattr(each, "_mask", None) is False for each in wrappers)
        if class_name(base) == "Delta" and (value is None or is_ignored):
            value = base.v.expand(fn.batch_shape + fn.event_shape) if value is None else value
            message["value"] = self._deterministic(message, value, None if is_ignored else base.log_density)
        else:
            message["value"] = self._sample(message, fn, base, value)
        message["done"] = True

    def _deterministic(self, message: Any, value: torch.Tensor, log_density: Any) -> torch.Tensor:
        name, recorder = message["name"], self._recorder
        if log_density is not None and (
            recorder.is_unknown(log_density) or recorder.values(log_density).any()
        ):
            raise UnsupportedProgram(name, "it is a Delta that has a density")
        given = recorder.symbol(value)
        # The reader takes what `obs_mask` merges as one draw, so later sites must use that site's value.
        last = self._statements[-1] if self._statements else None
        merged = last.result if last and last.name == f"{name}_unobserved" else None
        given = cast(given, merged.dtype if merged else kind_of(value))
        result = self._add("deterministic", message, given, value.shape, given.dtype)
        return recorder.blank(result, value.dtype) if merged else value

    def _sample(self, message: Any, fn: Any, base: Any, value: torch.Tensor | None) -> torch.Tensor:
        name, recorder = message["name"], self._recorder
        is_index = isinstance(base, torch.distributions.Categorical)
        shape = tuple(fn.batch_shape + fn.event_shape)
        recorder.largest = max(recorder.largest, base.param_shape.numel() if is_index else 0)
        twins = Twins(
            recorder, name, shape if value is None else np.broadcast_shapes(shape, value.shape), value
        )
        rule, scale = twins.masked(twins.of(fn), message["mask"]), message["scale"]
        scale = (
            None if isinstance(scale, int | float) and scale == 1 else recorder.symbol(torch.as_tensor(scale))
        )
        if value is None:
            if base.support.is_discrete and base.event_shape and base.has_enumerate_support:
                raise UnsupportedProgram(
                    name, "it is a hidden vector; draw a Categorical, and take its `one_hot`"
                )
            is_simplex = base.support is torch.distributions.constraints.simplex
            kind = int if base.support.is_discrete else float
            result = self._add("sample", message, None, shape, kind, rule, scale, is_simplex)
            return recorder.blank(result, torch.int64 if is_index else torch.float64)
        given = recorder.symbol(value)
        if is_index and given.dtype is float and not recorder.is_unknown(value):
            values = recorder.values(value)
            if len(broken := values[np.isfinite(values) & (values != np.floor(values))]):
                raise _BadValues(f"The values of {name!r} must be whole numbers; found {broken[0]:.10g}.")
        given = cast(given, int) if is_index else given
        dtype = float if kind_of(value) is float and not base.support.is_discrete else given.dtype
        result = self._add("sample", message, given, value.shape, dtype, rule, scale)
        # What follows from observed values must follow new ones too, when the program is run forwards.
        if recorder.is_unknown(value):
            return recorder.blank(result, value.dtype)
        return recorder.assign(value.clone(), result)

    def _pyro_post_param(self, message: Any) -> None:
        name, recorder = message["name"], self._recorder
        if name not in self._params:
            value = message["value"]
            if recorder.is_unknown(value):
                raise UnsupportedProgram(name, "its first value depends on an unknown")
            constraint = pyro.get_param_store().get_state()["constraints"][name]
            rule = Twins(recorder, name, value.shape).support(constraint)
            result = self._add("param", message, constant(recorder.values(value)), value.shape, float, rule)
            self._params[name] = recorder.blank(result, torch.float64)
            # A module goes on to use its own tensor, and not the one that it is given back.
            if isinstance(own := message["args"][-1], torch.nn.Parameter):
                recorder.write(own, result)
        message["value"] = self._params[name]

    def _add(
        self,
        kind: Any,
        message: Any,
        given: Symbol | None,
        shape: tuple[int, ...],
        dtype: type | None,
        rule: Symbol | None = None,
        scale: Symbol | None = None,
        sums_to_one: bool = False,
    ) -> Symbol:
        name = message["name"]
        for part in (given, rule, scale):
            if part and part.obstacle:
                raise UnsupportedProgram(name, f"it depends on {part.obstacle}, which has no translation")
        result = Symbol(
            None, shape=tuple(shape), dtype=dtype, sites=frozenset([name]), sums_to_one=sums_to_one
        )
        plates = () if kind == "param" else _plates(message, shape)
        self._statements.append(_Statement(kind, name, result, given, rule, plates, scale))
        return result


def _plates(message: Any, value_shape: tuple[int, ...]) -> tuple[tuple[str, int, int], ...]:
    """The name, size and axis of each, the outermost first. One of no stated size takes the site's."""
    fn = message["fn"]
    batch_shape = np.broadcast_shapes(fn.batch_shape, value_shape[: len(value_shape) - len(fn.event_shape)])
    return tuple(
        (frame.name, int(frame.size) if frame.size != -1 else batch_shape[frame.dim], frame.dim)
        for frame in message["cond_indep_stack"]
        if frame.vectorized and (frame.size != -1 or -frame.dim <= len(batch_shape))
    )
