"""Where JAX computes for a problem, and in what precision."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import jax

from inference.reading.problem import Problem


def placement_for(problem: Problem) -> Callable[[], AbstractContextManager[None]]:
    """A context of float64, for the thread that enters it.

    The pass over a structure's counts runs on the CPU, so all its work does. Any other program goes where JAX
    puts it.
    """
    device = jax.devices("cpu")[0] if problem.has_structure else None

    @contextmanager
    def placed() -> Iterator[None]:
        with jax.enable_x64(), jax.default_device(device):
            yield

    return placed
