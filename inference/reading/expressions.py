"""A traced computation as a graph, in which each value knows how it was made."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

import jax
import numpy as np

from inference.reading.primitives import ELEMENTWISE, REDUCTIONS, bound, elementwise
from inference.structure.broadcast import compact

ROUNDINGS = "floor", "ceil", "round", "sign"


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on other expressions, or a leaf: known "data", or the value of a latent "site".

    What a `scan` hands to each of its steps is "carried", and has a `Carry` as its data.
    """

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
        return evaluated([self], values or {}, xp)[0]

    @cached_property
    def constant(self) -> np.ndarray:
        """The value of an expression that depends on no latent site."""
        if self.operation == "data":
            return np.asarray(self.data)
        return self._apply([item.constant for item in self._operands], np)

    @property
    def _operands(self) -> tuple[Expression, ...]:
        is_shifted = self.operation == "carried" and not self.data.run
        return (self.data.shifted,) if is_shifted else self.inputs

    def _apply(self, inputs: list[Any], xp: ModuleType) -> Any:
        if self.operation == "carried" and not self.data.run:
            return inputs[0]
        if xp is np and (found := self._in_numpy(inputs)) is not None:
            return found
        with jax.ensure_compile_time_eval() if xp is np else nullcontext():
            if self.operation == "carried":
                return xp.asarray(self.data.run(inputs))
            if self.operation in ELEMENTWISE:
                found = elementwise(self.equation.primitive, self.params, list(map(_narrow, inputs)), xp)
                return xp.broadcast_to(found, self.shape)
            result = bound(self.equation.primitive, self.params, _one_precision(inputs))
            return xp.asarray(result[self.output] if self.equation.primitive.multiple_results else result)

    def _in_numpy(self, inputs: list[Any]) -> np.ndarray | None:
        if self.operation == "broadcast_in_dim":
            kept = self.params["broadcast_dimensions"]
            added = tuple(axis for axis in range(len(self.shape)) if axis not in kept)
            return np.broadcast_to(np.expand_dims(inputs[0], added), self.shape)
        if self.operation in ("reshape", "squeeze") and (
            self.operation == "squeeze" or self.params["dimensions"] is None
        ):
            return np.reshape(inputs[0], self.shape)
        if self.operation == "concatenate":
            return np.concatenate(inputs, self.params["dimension"])
        if self.operation in REDUCTIONS and np.size(inputs[0]):
            reduced = getattr(np, REDUCTIONS[self.operation])(inputs[0], tuple(self.params["axes"]))
            return np.asarray(reduced, np.asarray(inputs[0]).dtype)
        return None


@dataclass(eq=False)
class Carry:
    """One of a scan's carries at the start of every step, along a first axis.

    Attributes:
        run: Runs the scan on the expression's inputs. None if the carry does not depend on its own past.
        shifted: The first value, and then what each step but the last hands on.
    """

    run: Callable[[list[Any]], Any] | None
    shifted: Expression = field(init=False)


def evaluated(
    expressions: Sequence[Expression],
    values: Mapping[str, Any],
    xp: ModuleType,
    given: Mapping[Expression, Any] | None = None,
) -> list[Any]:
    """What they share is computed once. A long loop makes a deep graph, so this does not recurse."""
    done = dict(given or {})
    pending = list(expressions)
    while pending:
        if (node := pending[-1]) in done:
            pending.pop()
        elif not node.sites:
            done[node] = node.constant
        elif node.operation == "site":
            done[node] = values[str(node.name)]
        elif missing := [item for item in node._operands if item not in done]:
            pending += missing
        else:
            done[node] = node._apply([done[item] for item in node._operands], xp)
    return [done[node] for node in expressions]


def data_behind(expressions: Sequence[Expression]) -> list[str]:
    """The names of the data that some expressions are made from."""
    seen, pending = dict[Expression, None](), list(expressions)
    while pending:
        if (node := pending.pop()) not in seen:
            seen[node] = None
            pending += node.inputs
    return [node.name for node in seen if node.operation == "data" and node.name]


def smooth_in(expressions: Sequence[Expression]) -> set[str]:
    """The sites that some expressions depend on in any way but through a comparison or a rounding."""
    seen, pending = set[Expression](), list(expressions)
    while pending:
        if (node := pending.pop()) in seen or not node.sites or node.operation in ROUNDINGS:
            continue
        seen.add(node)
        if not node.equation or node.equation.outvars[node.output].aval.dtype.kind == "f":
            pending += [node.data.shifted] if node.operation == "carried" else node.inputs
    return {str(node.name) for node in seen if node.operation == "site"}


def _one_precision(inputs: list[Any]) -> list[Any]:
    """Stored draws may be float32, and a primitive does not take them beside float64."""
    widths = [getattr(each, "dtype", None) for each in inputs]
    if not {np.dtype(np.float32), np.dtype(float)} <= {*widths}:
        return inputs
    return [x.astype(float) if width == np.float32 else x for x, width in zip(inputs, widths, strict=True)]


def _narrow(array: Any) -> Any:
    """A compact array that broadcasts back to this one."""
    return compact(array) if isinstance(array, np.ndarray) else array


def known(value: Any, name: str | None = None) -> Expression:
    """A leaf of data. Floats that are all equal are kept once, so that a symmetric prior is seen to be."""
    array = np.asarray(value)
    ends_alike = array.dtype.kind == "f" and array.size and array.flat[0] == array.flat[-1]
    if ends_alike and np.all(compact(array) == array.flat[0]):
        array = np.broadcast_to(array.flat[0], array.shape)
    return Expression("data", np.shape(value), name=name, data=array)


def latent(site: str, shape: tuple[int, ...]) -> Expression:
    return Expression("site", shape, sites=frozenset([site]), name=site)
