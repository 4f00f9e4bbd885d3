"""The normal-inverse-gamma family: Gaussians whose means and variances are both unknown.

    variance ~ InverseGamma(shape, rate);  mean ~ Normal(centre, sqrt(variance / weight))

A row of the table is (mean, variance). Its four cells are the weight, the sum of the draws, the sum of their
squares and twice the shape. Sums of squares cancel when the data lie far from zero, so centre them first.
"""

import math
from types import ModuleType

import numpy as np
from scipy import special

from inference.structure.families.family import Cells, Family, Tensor, register
from inference.structure.floors import NO_PRIOR, SMALLEST

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
LEAST_SPREAD = 1e-14
"""Below this share of a sum of squares, what is left after the mean is taken out is rounding."""
LEAST_RELATIVE_SD = 1e-4
"""Of the data, over their distance from zero. Past it, float32 draws of a mean are coarser than its error."""
LEAST_SHAPE_FOR_SERIES = 20
"""From here on, the series for log Gamma(a + 1/2) - log Gamma(a) is right to about 1e-12."""


def _natural(mean: Tensor, log_variance: Tensor, xp: ModuleType = np) -> Tensor:
    precision = xp.exp(-log_variance)
    return xp.stack([-(mean**2) * precision / 2, mean * precision, -precision / 2, -log_variance / 2], -1)


class NormalInverseGamma(Family):
    """Its prior is two sites, and so is not among `priors`: `reading/normals.py` finds such pairs."""

    draws = ("Normal",)
    name, likelihood, predictive, cell_names = "normal-inverse-gamma", "Normal", "StudentT", ("moments",)
    is_discrete = is_positive = False

    def from_parameters(self, centre: Tensor, weight: Tensor, shape: Tensor, rate: Tensor) -> np.ndarray:
        cells = weight, weight * centre, 2 * rate + weight * centre**2, 2 * shape
        return np.stack(np.broadcast_arrays(*cells), axis=-1, dtype=float)

    def parameters(self, posterior: np.ndarray) -> tuple[np.ndarray, ...]:
        """The centre, weight, shape and rate."""
        weight, total, squares, freedom = (posterior[..., cell] for cell in range(4))
        spread = np.maximum(squares - total**2 / weight, LEAST_SPREAD * squares)
        return total / weight, weight, freedom / 2, spread / 2

    def cells(self, value: np.ndarray) -> Cells:
        return [(0, 1.0), (1, value), (2, value**2), (3, 1.0)]

    def natural(self, table: np.ndarray) -> np.ndarray:
        table = np.asarray(table, float)
        return _natural(table[..., 0], np.log(table[..., 1]))

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        centre, weight, shape, rate = self.parameters(posterior)
        natural = _natural(centre, np.log(rate / shape))
        natural[..., 0] -= 0.5 / weight
        natural[..., 3] = (special.digamma(shape) - np.log(rate)) / 2
        return natural

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        _, weight, shape, rate = self.parameters(posterior)
        return special.gammaln(shape) - shape * np.log(rate) - np.log(weight) / 2 + LOG_ROOT_TWO_PI

    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float:
        kernel = np.sum(prior * self.natural(table)) - 1.5 * np.log(table[..., 1]).sum()
        return float(kernel - self.log_normaliser(prior).sum())

    def log_constant(self, value: np.ndarray) -> np.ndarray:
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

    def without_prior(self, prior: np.ndarray) -> np.ndarray:
        return NO_PRIOR * prior

    def refusal(self, values: np.ndarray) -> str | None:
        if values.size and np.ptp(values) and values.std() < LEAST_RELATIVE_SD * abs(values.mean()):
            return "its values lie too far from zero for their spread; centre them"
        return None

    def can_take(self, table: np.ndarray) -> bool:
        return bool(table[..., 1].min() >= 0)

    @staticmethod
    def log_predictive_of_one(value: float, prior: np.ndarray, counts: np.ndarray) -> float:
        weight, total = prior[0] + counts[0], prior[1] + counts[1]
        squares, shape = prior[2] + counts[2], (prior[3] + counts[3]) / 2
        width = max(squares - total * total / weight, LEAST_SPREAD * squares) * (weight + 1) / weight
        tail = (shape + 0.5) * math.log1p((value - total / weight) ** 2 / width)
        if shape < LEAST_SHAPE_FOR_SERIES:
            return math.lgamma(shape + 0.5) - math.lgamma(shape) - math.log(width) / 2 - tail
        t = 1 / (shape * shape)
        return math.log(shape / width) / 2 - (1 / 8 - t * (1 / 192 - t / 640)) / shape - tail

    def unconstrained(self, table: Tensor, xp: ModuleType) -> Tensor:
        return xp.stack([table[..., 0], xp.log(table[..., 1])], -1)

    def constrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        return xp.stack([free[..., 0], xp.exp(free[..., 1])], -1)

    def natural_of_unconstrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        return _natural(free[..., 0], free[..., 1], xp)

    def at_coordinates(
        self, y: Tensor, prior: np.ndarray, counts: np.ndarray, learned: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The mean and the log variance, each in its rough posterior's standard deviations."""
        import jax.numpy as jnp

        origin, unit = self._frame(prior + counts)
        free = origin + unit * y
        return free, jnp.sum(prior * self.natural_of_unconstrained(free, jnp)) - free[..., 1].sum() / 2

    def coordinates_near(self, posterior: np.ndarray, rough: np.ndarray) -> np.ndarray:
        origin, unit = self._frame(rough)
        return (self._frame(posterior)[0] - origin) / unit

    def _frame(self, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where a posterior puts the mean and the log variance, and about how far they stray."""
        centre, weight, shape, rate = self.parameters(posterior)
        origin = np.stack([centre, np.log(rate / shape)], axis=-1)
        return origin, np.sqrt(np.stack([rate / shape / weight, 1 / shape], axis=-1))

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        gap, both = first[..., ::2] - second[..., ::2], first[..., 1::2] + second[..., 1::2]
        of_spreads = np.sqrt(2 * np.sqrt(first[..., 1::2] * second[..., 1::2]) / both)
        return np.sum(of_spreads * np.exp(-(gap**2) / (4 * both)), axis=-1)


NORMAL = register(NormalInverseGamma())
