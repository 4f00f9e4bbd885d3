"""From a jaxpr to expressions. Calls of `jit` are inlined, and a `scan`'s steps are put side by side."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from inference.reading.expressions import Carry, Expression, known, latent

KEPT_WHOLE = "whole_"
"""A jitted function whose name begins so stays one operation."""


def expressions(traced: Any, arguments: Sequence[Expression], names: Mapping[int, str]) -> list[Expression]:
    """The outputs of a closed jaxpr. `names` are its constants', by `id`."""

    def leaf(value: Any, variable: Any) -> Expression:
        if jax.dtypes.issubdtype(variable.aval.dtype, jax.dtypes.prng_key):
            return Expression("data", variable.aval.shape)
        return known(np.asarray(value, variable.aval.dtype), names.get(id(value)))

    def look_up(variable: Any) -> Expression:
        return leaf(variable.val, variable) if isinstance(variable, core.Literal) else values[variable]

    jaxpr = traced.jaxpr
    constants = map(leaf, traced.consts, jaxpr.constvars)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))
    for equation in jaxpr.eqns:
        inputs, operation = tuple(map(look_up, equation.invars)), equation.primitive.name
        if operation == "jit" and not equation.params["name"].startswith(KEPT_WHOLE):
            outputs = expressions(equation.params["jaxpr"], inputs, names)
        elif operation == "scan" and equation.params["length"]:
            outputs = _Scan(equation, inputs).outputs()
        else:
            sites = frozenset().union(*(item.sites for item in inputs))
            outputs = [
                Expression(operation, getattr(out.aval, "shape", ()), inputs, sites, None, None, equation, i)
                for i, out in enumerate(equation.outvars)
            ]
        values.update(zip(equation.outvars, outputs, strict=True))
    return list(map(look_up, jaxpr.outvars))


class _Scan:
    """Given what is carried into each step, the steps are independent, and so are one `vmap`."""

    def __init__(self, equation: Any, inputs: tuple[Expression, ...]) -> None:
        body, self._inputs = equation.params["jaxpr"], inputs
        self._body = body.jaxpr
        self._step, self._avals = core.jaxpr_as_fun(body), [each.aval for each in equation.invars]
        self._length, self._reverse = equation.params["length"], equation.params["reverse"]
        # What is scanned over, and what is stacked, has one more axis outside the body than inside.
        n_carries = sum(a.aval.ndim == b.ndim for a, b in zip(equation.outvars, body.out_avals, strict=True))
        end = sum(a.ndim == b.ndim for a, b in zip(self._avals, body.in_avals, strict=True))
        self._carries = range(end - n_carries, end)
        self._stacked = [
            jax.ShapeDtypeStruct((self._length, *self._avals[i].shape), self._avals[i].dtype)
            for i in self._carries
        ]

    def outputs(self) -> list[Expression]:
        with jax.enable_x64():
            traced = jax.make_jaxpr(self._side_by_side)(self._avals, self._stacked)
        marks = [latent(str(i), each.shape) for i, each in enumerate([*self._avals, *self._stacked])]
        n_inputs, n_carries = len(self._inputs), len(self._carries)
        reads = [{int(mark) for mark in each.sites} for each in expressions(traced, marks, {})[:n_carries]]
        for _ in reads:
            reads = [own.union(*(reads[i - n_inputs] for i in own if i >= n_inputs)) for own in reads]
        carried = []
        for number, (own, stacked) in enumerate(zip(reads, self._stacked, strict=True)):
            places, recurs = sorted(i for i in own if i < n_inputs), n_inputs + number in own
            inputs = tuple(self._inputs[i] for i in places)
            run = self._counter(number) or partial(self._run, number, places)
            sites = frozenset().union(*(item.sites for item in inputs))
            carried.append(
                Expression("carried", stacked.shape, inputs, sites, data=Carry(run if recurs else None))
            )
        found = expressions(traced, [*self._inputs, *carried], {})
        for each, shifted in zip(carried, found, strict=False):
            each.data.shifted = shifted
        return found[n_carries:]

    def _side_by_side(self, inputs: list[Any], carried: list[Any]) -> list[Any]:
        """The carries shifted by one step, and then the scan's own outputs."""
        constants, firsts, xs = self._parts(inputs)
        outputs = jax.vmap(partial(self._step, *constants), axis_size=self._length)(*carried, *xs)
        handed_on, ys = outputs[: len(firsts)], outputs[len(firsts) :]
        shifted = [
            jnp.concatenate([each[1:], first[None]] if self._reverse else [first[None], each[:-1]])
            for first, each in zip(firsts, handed_on, strict=True)
        ]
        return [*shifted, *(each[0 if self._reverse else self._length - 1] for each in handed_on), *ys]

    def _counter(self, number: int) -> Callable[[list[Any]], Any] | None:
        """A carry that only counts the steps, as NumPyro's own does, is known with nothing compiled."""
        own, out = self._body.invars[self._carries[number]], self._body.outvars[number]
        for equation in self._body.eqns:
            if equation.primitive.name == "add" and equation.outvars[0] is out and equation.invars[0] is own:
                stride, dtype = equation.invars[1], own.aval.dtype
                if isinstance(stride, core.Literal) and dtype.kind == "i" and not own.aval.shape:
                    added = np.arange(self._length, dtype=dtype) * np.asarray(stride.val, dtype)
                    return lambda given: given[0] + (added[::-1] if self._reverse else added)
        return None

    def _run(self, number: int, places: list[int], given: list[Any]) -> Any:
        """One carry, step by step. The inputs that it does not depend on may be anything."""

        def run(given: list[Any]) -> Any:
            inputs = [jnp.zeros(each.shape, each.dtype) for each in self._avals]
            for place, each in zip(places, given, strict=True):
                inputs[place] = jnp.asarray(each, self._avals[place].dtype)
            constants, firsts, xs = self._parts(inputs)

            def step(carries: list[Any], x: list[Any]) -> tuple[list[Any], Any]:
                return self._step(*constants, *carries, *x)[: len(carries)], carries[number]

            return jax.lax.scan(step, firsts, xs, self._length, self._reverse)[1]

        with jax.enable_x64():
            return jax.jit(run)(given)

    def _parts(self, inputs: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        start, stop = self._carries.start, self._carries.stop
        return inputs[:start], inputs[start:stop], inputs[stop:]
