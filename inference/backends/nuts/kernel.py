"""NumPyro's NUTS kernel, compiled once for all problems that differ only in their numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import jax
from numpyro.infer.hmc import hmc

from inference.backends.composed.gradient import trajectory_statistics
from inference.base.compile_clock import counted_as_compiling
from inference.base.staging import lifted

MOST_KEPT = 16


class Iteration(NamedTuple):
    state: Any
    statistics: dict[str, Any]
    tables: dict[str, Any]


@dataclass(frozen=True)
class _Form:
    """A target less its numbers. Two are equal if they compile to the same code."""

    code: str
    settings: tuple[int, float, int]
    potential: Callable[[Any, Any], Any] = field(compare=False)
    values: Callable[[Any, Any], Any] = field(compare=False)
    shapes: Any = field(compare=False)


class NUTSKernel:
    """Build it with sole use of NumPyro's handlers, since a target may run its program."""

    def __init__(
        self, target: Any, position: Any, warmup: int, target_accept: float, max_tree_depth: int
    ) -> None:
        (potential, first), (values, second) = (
            lifted(f, position) for f in (target.potential, target.values)
        )
        self._numbers = jax.device_put((first, second))
        shapes = jax.tree.map(jax.typeof, (self._numbers, position))

        def everything(numbers: Any, position: Any) -> Any:
            return jax.value_and_grad(potential, 1)(numbers[0], position), values(numbers[1], position)

        code = jax.jit(everything, keep_unused=True).lower(self._numbers, position).as_text()
        form = _Form(code, (warmup, target_accept, max_tree_depth), potential, values, shapes)
        # A call out of JAX holds its own data, which the code does not show.
        self._begin, self._advance = (_compile if "callback" in code else _compile_once)(form)

    def begin(self, position: Any, key: Any) -> Iteration:
        return jax.block_until_ready(self._begin(self._numbers, position, key))

    def advance(self, state: Any) -> Iteration:
        return jax.block_until_ready(self._advance(self._numbers, state))


def _compile(form: _Form) -> tuple[Any, Any]:
    warmup, target_accept, max_tree_depth = form.settings
    initialise, step = hmc(
        potential_fn_gen=lambda numbers: lambda position: form.potential(numbers[0], position), algo="NUTS"
    )

    def with_report(numbers: Any, state: Any) -> Iteration:
        return Iteration(state, trajectory_statistics(state), form.values(numbers[1], state.z))

    def begin(numbers: Any, position: Any, key: Any) -> Iteration:
        settings = {"target_accept_prob": target_accept, "max_tree_depth": max_tree_depth}
        state = initialise(position, warmup, 0.1, model_args=(numbers,), rng_key=key, **settings)
        return with_report(numbers, state)

    def advance(numbers: Any, state: Any) -> Iteration:
        return with_report(numbers, step(state, (numbers,)))

    with counted_as_compiling():
        first: Any = jax.jit(begin).trace(*form.shapes, jax.random.key(0))
        following = jax.jit(advance).trace(form.shapes[0], first.out_info.state)
        return first.lower().compile(), following.lower().compile()


_compile_once = lru_cache(MOST_KEPT)(_compile)
