"""A traced computation as a graph, in which each value knows how it was made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend import core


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

    def evaluate(self) -> np.ndarray:
        """The value of an expression that depends on no latent site. Broadcasts stay views."""
        if self.operation == "data":
            return np.asarray(self.data)
        inputs = [item.evaluate() for item in self.inputs]
        if self.operation == "broadcast_in_dim":
            kept = self.params["broadcast_dimensions"]
            added = tuple(axis for axis in range(len(self.shape)) if axis not in kept)
            return np.broadcast_to(np.expand_dims(inputs[0], added), self.shape)
        if self.operation == "convert_element_type":
            return inputs[0].astype(self.params["new_dtype"], copy=False)
        with jax.enable_x64():
            primitive = self.equation.primitive
            result = primitive.bind(*inputs, **primitive.get_bind_params(self.params))
        return np.asarray(result[self.output] if primitive.multiple_results else result)


def known(value: Any, name: str | None = None) -> Expression:
    return Expression("data", np.shape(value), name=name, data=value)


def latent(site: str, shape: tuple[int, ...]) -> Expression:
    return Expression("site", shape, sites=frozenset([site]), name=site)


def expressions(traced: core.ClosedJaxpr, arguments: Sequence[Expression]) -> list[Expression]:
    """The outputs of a jaxpr, with nested `jit` calls inlined."""
    jaxpr = traced.jaxpr
    values = dict(
        zip([*jaxpr.constvars, *jaxpr.invars], [*map(known, traced.consts), *arguments], strict=True)
    )

    def look_up(variable: Any) -> Expression:
        return known(variable.val) if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        inputs = tuple(map(look_up, equation.invars))
        if equation.primitive.name == "jit":
            outputs = expressions(equation.params["jaxpr"], inputs)
        else:
            sites = frozenset().union(*(item.sites for item in inputs))
            outputs = [
                Expression(
                    equation.primitive.name, out.aval.shape, inputs, sites, equation=equation, output=i
                )
                for i, out in enumerate(equation.outvars)
            ]
        values.update(zip(equation.outvars, outputs, strict=True))
    return list(map(look_up, jaxpr.outvars))
