"""A recorded computation: how JAX makes each value from the arguments and the sites."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from inference.structure.broadcast import compact

type Values = MutableMapping[Symbol, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Symbol:
    """`function(*args, **kwargs)`, where those may hold other symbols. An input has no function."""

    function: Callable[..., Any] | None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    dtype: type | None = None
    """`float`, `int` or `bool`. None for what is not an array, such as a distribution."""
    sites: frozenset[str] = frozenset()
    """Those whose values it depends on."""
    is_constant: bool = False
    """Whether it depends on no site and no argument."""
    obstacle: str | None = None
    """What lies behind it that cannot be translated."""
    sums_to_one: bool = False
    """Whether each row along its last axis is known to."""

    @property
    def inputs(self) -> Iterator[Symbol]:
        return _symbols_in((self.args, tuple(self.kwargs.values())))


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Symbol:
    inputs = list(_symbols_in((args, tuple(kwargs.values()))))
    return Symbol(
        function,
        args,
        kwargs,
        sites=frozenset().union(*(each.sites for each in inputs)),
        is_constant=all(each.is_constant for each in inputs),
        obstacle=next((each.obstacle for each in inputs if each.obstacle), None),
    )


def array(symbol: Symbol, shape: Sequence[int], dtype: type | None) -> Symbol:
    return replace(symbol, shape=tuple(shape), dtype=dtype)


def constant(values: np.ndarray) -> Symbol:
    """A copy of the values, in which a broadcast takes no room."""
    dtype = {"f": float, "b": bool}.get(values.dtype.kind, int)
    cells = np.array(compact(values), dtype)
    return expanded(array(call(jnp.asarray, cells), cells.shape, dtype), values.shape)


def expanded(x: Symbol, shape: Sequence[int]) -> Symbol:
    x = x.args[0] if x.function is jnp.broadcast_to else x
    return x if x.shape == tuple(shape) else array(call(jnp.broadcast_to, x, tuple(shape)), shape, x.dtype)


def unexpanded(x: Symbol, n_event_axes: int = 0) -> Symbol:
    """What it was broadcast from, along all but its last axes."""
    if x.function is not jnp.broadcast_to:
        return x
    source, event = x.args[0], x.shape[len(x.shape) - n_event_axes :]
    return expanded(source, np.broadcast_shapes(source.shape, event))


def reshaped(x: Symbol, shape: Sequence[int]) -> Symbol:
    x = x.args[0] if x.function is jnp.reshape else x
    return x if x.shape == tuple(shape) else array(call(jnp.reshape, x, tuple(shape)), shape, x.dtype)


def cast(x: Symbol, dtype: type | None) -> Symbol:
    if x.dtype is dtype:
        return x
    if x.function is jnp.broadcast_to:
        return expanded(cast(x.args[0], dtype), x.shape)
    if x.function is jnp.asarray:
        with np.errstate(invalid="ignore"):
            return constant(x.args[0].astype(dtype))
    return array(call(jnp.astype, x, dtype), x.shape, dtype)


def outright(x: Symbol) -> Any:
    """A constant as NumPy's array, which NumPyro can check and take bounds from even under `jit`."""
    return x.args[0] if x.function is jnp.asarray else x


def evaluate(symbol: Symbol, known: Values) -> Any:
    """Its value. All that is computed on the way joins `known`, which must hold the inputs."""
    pending = [symbol]
    while pending:
        last = pending[-1]
        if last in known:
            pending.pop()
        elif missing := [each for each in last.inputs if each not in known]:
            pending += missing
        else:
            assert last.function is not None
            kwargs = {name: _with_values(each, known) for name, each in last.kwargs.items()}
            value = last.function(*_with_values(last.args, known), **kwargs)
            if last.dtype is not None:
                assert value.shape == last.shape, f"{last.function} disagrees with torch on a shape."
                value = value if value.dtype == last.dtype else value.astype(last.dtype)
            known[last] = value
    return known[symbol]


def _symbols_in(nested: Any) -> Iterator[Symbol]:
    if isinstance(nested, Symbol):
        yield nested
    elif isinstance(nested, list | tuple):
        for each in nested:
            yield from _symbols_in(each)


def _with_values(nested: Any, known: Values) -> Any:
    if isinstance(nested, Symbol):
        return known[nested]
    if isinstance(nested, list | tuple):
        return type(nested)([_with_values(each, known) for each in nested])
    return nested
