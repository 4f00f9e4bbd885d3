"""A traced computation as a graph, in which each value knows how it was made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

import jax
import numpy as np
from jax.extend import core

from inference.structure.broadcast import compact

IN_NUMPY = {"mul": np.multiply, "add": np.add}
"""What priors are usually made of, and so is worth doing without JAX."""


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on other expressions, or a leaf: known "data", or the value of a latent "site"."""

    operation: str
    shape: tuple[int, ...]
    inputs: tuple[Expression, ...] = ()
    sites: frozenset[str] = frozenset()
    """The latent sites that the value depends on."""
    name: str | None = None
    data: Any = None
    equation: Any = field(default=None, repr=False)
    output: int = 0

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    def evaluate(self, values: Mapping[str, Any] | None = None, xp: ModuleType = np) -> Any:
        """The value, given those of the latent sites. In NumPy, broadcasts stay views."""
        done: dict[Expression, Any] = {}

        def value_of(node: Expression) -> Any:
            if not node.sites:
                return node.constant
            if node.operation == "site":
                return (values or {})[str(node.name)]
            if node not in done:
                done[node] = node._apply([value_of(item) for item in node.inputs], xp)
            return done[node]

        return value_of(self)

    @cached_property
    def constant(self) -> np.ndarray:
        """The value of an expression that depends on no latent site."""
        if self.operation == "data":
            return np.asarray(self.data)
        with jax.ensure_compile_time_eval():
            return self._apply([item.constant for item in self.inputs], np)

    def _apply(self, inputs: list[Any], xp: ModuleType) -> Any:
        if xp is np and self.operation == "broadcast_in_dim":
            kept = self.params["broadcast_dimensions"]
            added = tuple(axis for axis in range(len(self.shape)) if axis not in kept)
            return np.broadcast_to(np.expand_dims(inputs[0], added), self.shape)
        if xp is np and self.operation == "convert_element_type":
            return np.asarray(inputs[0]).astype(self.params["new_dtype"], copy=False)
        if xp is np and self.operation in IN_NUMPY:
            return np.broadcast_to(IN_NUMPY[self.operation](*map(collapsed, inputs)), self.shape)
        with jax.enable_x64():
            primitive = self.equation.primitive
            result = primitive.bind(*map(jax.numpy.asarray, inputs), **primitive.get_bind_params(self.params))
        return xp.asarray(result[self.output] if primitive.multiple_results else result)


def data_behind(expressions: Sequence[Expression]) -> list[str]:
    """The names of the data that some expressions are made from."""
    seen, pending = dict[Expression, None](), list(expressions)
    while pending:
        if (node := pending.pop()) not in seen:
            seen[node] = None
            pending += node.inputs
    return [node.name for node in seen if node.operation == "data" and node.name]


def collapsed(array: Any) -> np.ndarray:
    """A compact array that broadcasts back to this one."""
    return compact(np.asarray(array))


def known(value: Any, name: str | None = None) -> Expression:
    """A leaf of data. Floats that are all equal are kept once, so that a symmetric prior is seen to be."""
    array = np.asarray(value)
    if array.dtype.kind == "f" and array.size and np.all(compact(array) == array.flat[0]):
        array = np.broadcast_to(array.flat[0], array.shape)
    return Expression("data", np.shape(value), name=name, data=array)


def latent(site: str, shape: tuple[int, ...]) -> Expression:
    return Expression("site", shape, sites=frozenset([site]), name=site)


def expressions(
    traced: core.ClosedJaxpr, arguments: Sequence[Expression], names: Mapping[int, str]
) -> list[Expression]:
    """The outputs of a jaxpr, with nested `jit` calls inlined. `names` are its constants', by `id`."""
    jaxpr, constants = traced.jaxpr, (known(each, names.get(id(each))) for each in traced.consts)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def look_up(variable: Any) -> Expression:
        is_literal = isinstance(variable, core.Literal)
        return known(variable.val, names.get(id(variable.val))) if is_literal else values[variable]

    for equation in jaxpr.eqns:
        inputs = tuple(map(look_up, equation.invars))
        if equation.primitive.name == "jit":
            outputs = expressions(equation.params["jaxpr"], inputs, names)
        else:
            sites = frozenset().union(*(item.sites for item in inputs))
            outputs = [
                Expression(
                    equation.primitive.name,
                    getattr(out.aval, "shape", ()),
                    inputs,
                    sites,
                    equation=equation,
                    output=i,
                )
                for i, out in enumerate(equation.outvars)
            ]
        values.update(zip(equation.outvars, outputs, strict=True))
    return list(map(look_up, jaxpr.outvars))
