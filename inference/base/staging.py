"""Compile a JAX function once for all the problems that differ only in their numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from inference.base.compile_clock import counted_as_compiling

MOST_KEPT = 32


def lifted(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], list[Any]]:
    """The function with the arrays and real numbers that it closes over as a first argument, and those."""
    traced, layout = jax.make_jaxpr(function, return_shape=True)(*examples)
    variables, numbers = list(traced.jaxpr.constvars), list(traced.consts)

    def lift(atom: Any) -> Any:
        is_data = atom.aval.shape or jnp.issubdtype(atom.aval.dtype, float)
        if not (is_data and isinstance(atom, core.Literal)):
            return atom
        variables.append(core.Var(atom.aval))
        numbers.append(atom.val)
        return variables[-1]

    steps = [step.replace(invars=list(map(lift, step.invars))) for step in traced.jaxpr.eqns]
    graph = traced.jaxpr.replace(constvars=[], invars=[*variables, *traced.jaxpr.invars], eqns=steps)
    run, tree = core.jaxpr_as_fun(core.ClosedJaxpr(graph, [])), jax.tree.structure(layout)
    return lambda numbers, *given: jax.tree.unflatten(tree, run(*numbers, *jax.tree.leaves(given))), numbers


@dataclass(frozen=True)
class _Code:
    text: str
    trees: Any
    lowered: Any = field(compare=False)


class Staged:
    """A function, compiled for arguments like the `examples`. `shapes` are those of its result."""

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        with counted_as_compiling():
            run, numbers = lifted(function, *examples)
            numbers = jax.device_put(numbers)
            lowered = jax.jit(run, keep_unused=True).lower(numbers, *examples)
            code = _Code(lowered.as_text(), (lowered.in_tree, lowered.out_tree), lowered)
            # A call out to Python holds its own data, which the code does not show.
            compiled = lowered.compile() if "callback" in code.text else _compiled(code)
        self._call, self.shapes = partial(compiled, numbers), lowered.out_info

    def __call__(self, *arguments: Any) -> Any:
        return self._call(*arguments)


@lru_cache(MOST_KEPT)
def _compiled(code: _Code) -> Any:
    return code.lowered.compile()
