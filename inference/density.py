"""A program's joint density, site by site, with no draw summed out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Latent:
    """A sample site that is not observed, or a `param`."""

    shape: tuple[int, ...]
    constrain: Callable[[np.ndarray], np.ndarray] | None = None
    """From real numbers of `free_shape` to its support, if it is continuous."""
    free_shape: tuple[int, ...] = ()
    n_values: int = 2


class JointDensity(ABC):
    """That of any program, in either library.

    Attributes:
        latents: The unknowns, in the program's order.
        mixtures: The number of components of each site whose distribution is a mixture.
    """

    latents: dict[str, Latent]
    mixtures: dict[str, int]

    @abstractmethod
    def at(self, values: Arrays) -> tuple[Arrays, Arrays]:
        """Each site's log density, element by element, and the value of each `deterministic` site."""

    def random_values(self, seed: int, spread: float = 1.0) -> Arrays:
        """Values of all the unknowns that satisfy no equation by chance."""
        rng = frozen_stream(seed)
        return {
            name: each.constrain(rng.uniform(-spread, spread, each.free_shape))
            if each.constrain
            else np.asarray(rng.randint(each.n_values, size=each.shape))
            for name, each in self.latents.items()
        }


def frozen_stream(seed: int) -> np.random.RandomState:
    """Random numbers that no later NumPy changes, so that saved runs keep their identity."""
    return np.random.RandomState(seed)
