"""Intervals for sums over documents' shares, from the documents' sampling, the posterior and the modes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ppl_models.fit import interval_ends


class Estimates(NamedTuple):
    """Quantities by topics.

    `sampling` is the variance of what the posterior mean shares give, were other documents or clusters drawn.
    The means lack the posterior's spread, so `posterior` is not counted in it. Draws of the shares would be.
    """

    mean: np.ndarray
    sampling: np.ndarray
    freedom: np.ndarray
    posterior: np.ndarray
    modes: np.ndarray

    @classmethod
    def of(
        cls,
        estimate: Callable[[np.ndarray], np.ndarray],
        sampled: tuple[np.ndarray, np.ndarray],
        means: Iterable[np.ndarray],
        draws: Iterable[np.ndarray],
    ) -> Self:
        """`means` has each chain's shares, the best first, and `draws` has that one's."""
        chains = np.array([estimate(each) for each in means])
        modes = (1 + 1 / len(chains)) * _variance(chains)
        return cls(chains[0], *sampled, _variance(map(estimate, draws)), modes)

    def ends(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Only the sampling has few degrees of freedom. Pooling them would let noise narrow an interval."""
        tail = interval_ends(level)[1]
        squared = special.stdtrit(self.freedom, tail) ** 2 * self.sampling
        half = np.sqrt(squared + special.ndtri(tail) ** 2 * (self.posterior + self.modes))
        return self.mean - half, self.mean + half


def _variance(values: Iterable[np.ndarray]) -> np.ndarray:
    """In one pass, by Welford's method. A single value has none."""
    rest = iter(values)
    mean, count = next(rest), 1
    squares = np.zeros_like(mean)
    for count, value in enumerate(rest, start=2):
        squares += (value - mean) ** 2 * (1 - 1 / count)
        mean = mean + (value - mean) / count
    return squares / max(count - 1, 1)
