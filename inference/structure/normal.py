"""The normal-inverse-gamma family: Gaussians whose means and variances are both unknown.

    variance ~ InverseGamma(shape, rate);  mean ~ Normal(centre, sqrt(variance / weight))

A row of the table is (mean, variance). Its four cells are the weight, the sum of the draws, the sum of their
squares and twice the shape. Sums of squares cancel when the data lie far from zero, so centre them first.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from inference.structure.families import SMALLEST, Family

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
LEAST_SPREAD = 1e-14
"""Below this share of a sum of squares, what is left after the mean is taken out is rounding."""


def normal_natural(mean: Any, log_variance: Any, xp: Any = np) -> Any:
    precision = xp.exp(-log_variance)
    return xp.stack([-(mean**2) * precision / 2, mean * precision, -precision / 2, -log_variance / 2], -1)


class NormalInverseGamma(Family):
    name = "normal-inverse-gamma"
    likelihood = "Normal"

    def from_parameters(self, centre: Any, weight: Any, shape: Any, rate: Any) -> np.ndarray:
        cells = weight, weight * centre, 2 * rate + weight * centre**2, 2 * shape
        return np.stack(np.broadcast_arrays(*cells), axis=-1, dtype=float)

    def parameters(self, posterior: np.ndarray) -> tuple[np.ndarray, ...]:
        """The centre, weight, shape and rate."""
        weight, total, squares, freedom = np.moveaxis(posterior, -1, 0)
        spread = np.maximum(squares - total**2 / weight, LEAST_SPREAD * squares)
        return total / weight, weight, freedom / 2, spread / 2

    def cells(self, value: np.ndarray) -> list[tuple[Any, Any]]:
        return [(0, 1.0), (1, value), (2, value**2), (3, 1.0)]

    def natural(self, table: np.ndarray) -> np.ndarray:
        table = np.asarray(table, float)
        return normal_natural(table[..., 0], np.log(table[..., 1]))

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        centre, weight, shape, rate = self.parameters(posterior)
        natural = normal_natural(centre, np.log(rate / shape))
        natural[..., 0] -= 0.5 / weight
        natural[..., 3] = (special.digamma(shape) - np.log(rate)) / 2
        return natural

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        _, weight, shape, rate = self.parameters(posterior)
        return special.gammaln(shape) - shape * np.log(rate) - np.log(weight) / 2 + LOG_ROOT_TWO_PI

    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float:
        kernel = np.sum(prior * self.natural(table)) - 1.5 * np.log(table[..., 1]).sum()
        return float(kernel - self.log_normaliser(prior).sum())

    def log_constant(self, value: np.ndarray) -> Any:
        return np.full(value.shape, -LOG_ROOT_TWO_PI)

    def mean(self, posterior: np.ndarray) -> np.ndarray:
        """Up to a shape of one the variance has no mean, and its mode stands in."""
        centre, _, shape, rate = self.parameters(posterior)
        return np.stack([centre, rate / np.where(shape > 1, shape - 1, shape)], axis=-1)

    def mode(self, posterior: np.ndarray) -> np.ndarray:
        centre, _, shape, rate = self.parameters(posterior)
        return np.stack([centre, rate / shape], axis=-1)

    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        centre, weight, shape, rate = self.parameters(posterior)
        variance = rate / np.maximum(rng.gamma(shape), math.sqrt(SMALLEST))
        return np.stack([rng.normal(centre, np.sqrt(variance / weight)), variance], axis=-1)

    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        mean, variance = table.reshape(-1, 2)[row].T
        return rng.normal(mean, np.sqrt(variance))


NORMAL = NormalInverseGamma()
