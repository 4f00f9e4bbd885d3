"""Where JAX computes for a problem, and in what precision."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax

from inference.reading.problem import Problem

type Placement = Callable[[], AbstractContextManager[Any]]


def placement_for(problem: Problem, calls_kernels: bool = False) -> Placement:
    """A context of float64, for the thread that enters it.

    Kernels, such as the pass over a structure's counts, run on the CPU, and so does all the work around them.
    Any other program goes where JAX puts it.
    """
    device = jax.devices("cpu")[0] if calls_kernels or problem.has_structure else None

    @contextmanager
    def placed() -> Iterator[None]:
        with jax.enable_x64(), jax.default_device(device):
            yield

    return placed
