"""Gamma-Poisson: rates. A row's two cells are the sum of its draws and their number."""

import math
from types import ModuleType
from typing import ClassVar

import numpy as np
from scipy import special

from inference.structure.broadcast import compact
from inference.structure.families.family import Cells, Family, Tensor, register
from inference.structure.floors import SMALLEST
from inference.structure.gamma_variates import log_variates


class Gamma(Family):
    priors: ClassVar = {"Gamma": ("concentration", "rate"), "Exponential": (None, "rate")}
    draws = ("Poisson",)
    name, likelihood, predictive, cell_names = "Gamma", "Poisson", "GammaPoisson", ("sum", "number")
    has_gamma_entries, starts_from_seeds = True, False

    def cells(self, value: np.ndarray) -> Cells:
        return [(0, value), (1, 1.0)]

    def natural(self, table: np.ndarray) -> np.ndarray:
        return np.stack([np.log(table), -table], axis=-1)

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        shape, rate = posterior[..., 0], posterior[..., 1]
        return np.stack([special.digamma(shape) - np.log(rate), -shape / rate], axis=-1)

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        shape, rate = posterior[..., 0], posterior[..., 1]
        return special.gammaln(shape) - shape * np.log(rate)

    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float:
        return float(
            np.sum(prior * self.natural(table)) - np.log(table).sum() - self.log_normaliser(prior).sum()
        )

    def log_constant(self, value: np.ndarray) -> np.ndarray:
        return -special.gammaln(value + 1.0)

    def mean(self, posterior: np.ndarray) -> np.ndarray:
        return np.asarray(posterior[..., 0] / posterior[..., 1])

    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(rng.gamma(posterior[..., 0]) / posterior[..., 1], SMALLEST))

    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        return rng.poisson(table.ravel()[row])

    @staticmethod
    def log_predictive_of_one(value: float, prior: np.ndarray, counts: np.ndarray) -> float:
        shape, rate = prior[0] + counts[0], prior[1] + counts[1]
        ways = math.lgamma(shape + value) - math.lgamma(shape)
        return ways + shape * math.log(rate) - (shape + value) * math.log(rate + 1)

    def log_evidence_in_jax(self, prior: Tensor, counts: Tensor) -> Tensor:
        import jax.numpy as jnp

        from inference.structure.rising import log_rising

        (shape, rate), (total, exposure) = (jnp.moveaxis(each, -1, 0) for each in (prior, counts))
        return (
            log_rising(shape, total) - shape * jnp.log1p(exposure / rate) - total * jnp.log(rate + exposure)
        )

    def natural_of_unconstrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        return xp.stack([free, -xp.exp(free)], -1)

    def at_coordinates(
        self, y: Tensor, prior: np.ndarray, counts: np.ndarray, learned: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """A rate is a Gamma variate over its rough number of draws."""
        import jax.numpy as jnp

        cells = compact(prior) if learned is None else learned
        shape, rate = cells[..., 0], cells[..., -1]  # Two cells that are equal are stored as one.
        log_g, density = log_variates(y, shape, learned is not None)
        log_scale = np.log(prior[..., 1] + counts[..., 1])
        free = log_g - log_scale
        return free, jnp.sum(density - rate * jnp.exp(free) + shape * (jnp.log(rate) - log_scale))

    def coordinates_near(self, posterior: np.ndarray, rough: np.ndarray) -> np.ndarray:
        return np.sqrt(posterior[..., 0])

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(-((np.sqrt(first) - np.sqrt(second)) ** 2) / 2).sum(axis=-1)


GAMMA = register(Gamma())
