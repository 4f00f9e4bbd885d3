"""A Gaussian at the mode in the softmax basis (MacKay 1998), with its full covariance."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, special

from inference.backends.em.sampler import EMState
from inference.backends.hypers import HyperUpdates
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import Optimiser, OptimisingSampler
from inference.structure.floors import SMALLEST
from inference.structure.graph import Arrays, Structure, UnsupportedProgram
from inference.summing.likelihood import log_likelihood, naturals_of
from inference.summing.summation import summation

MOST_PARAMETERS = 3000
MOST_STEPS, TOLERANCE = 10_000, 1e-11
MOST_GAUSSIAN_VARIANCE = 0.25


def require_few(n_parameters: int) -> None:
    if n_parameters > MOST_PARAMETERS:
        raise ValueError(
            f"Laplace inverts a dense Hessian, so it takes at most {MOST_PARAMETERS:,} parameters, "
            f"and this model has {n_parameters:,}. Use SVI or Gibbs."
        )


def covariance_root(hessian: np.ndarray) -> np.ndarray:
    curvatures, directions = linalg.eigh(hessian)
    if np.any(curvatures <= 0):
        raise ValueError("EM stopped at a saddle of the posterior, where no Gaussian fits. Try another seed.")
    return directions / np.sqrt(curvatures)


def _without_heavy_tails(deviations: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Wide deviations become the log of a Gamma with the same mode and curvature, quantile for quantile.

    A Gaussian would let a cell with a concentration of 0.05 grow a thousandfold, and swamp its row.
    """
    is_wide = variances > MOST_GAUSSIAN_VARIANCE
    shape = 1 / variances[is_wide]
    gammas = special.gammainccinv(shape, special.ndtr(-deviations[is_wide] * np.sqrt(shape)))
    deviations[is_wide] = np.log(np.maximum(gammas / shape, SMALLEST))
    return deviations


class LaplaceSampler(OptimisingSampler):
    objective = "log_posterior"

    def __init__(self, structure: Structure, n_draws: int) -> None:
        super().__init__(structure)
        for unfit in (*structure.hypers, *(table for table in structure.tables if table.has_zeros)):
            raise UnsupportedProgram(
                unfit.name, "Laplace takes no hyperparameters, and no cells that are ruled out"
            )
        for table in structure.tables:
            if not table.family.has_gamma_entries:
                raise UnsupportedProgram(
                    table.name, f"Laplace takes no {table.family.name} tables; use SVI or NUTS"
                )
        self._sizes = [math.prod(table.shape) for table in structure.tables]
        require_few(sum(self._sizes))
        self.budget, self.sums = Budget(MOST_STEPS, TOLERANCE, n_draws), summation(structure)
        likelihood = log_likelihood(self.sums)

        def potential(position: Any) -> Any:
            logs, log_density = self._logs(position, jnp), jnp.zeros(())
            naturals = naturals_of(structure.tables, logs)
            for table, part in zip(structure.tables, self._parts(position, jnp), strict=True):
                log_density += jnp.sum(table.prior * naturals[table.name])
                if table.family.learns_categories:
                    # The softmax ignores a row's mean. A prior on that alone keeps the Hessian invertible.
                    log_density -= jnp.sum(part.sum(axis=-1) ** 2) / 2
            return -(log_density + likelihood(naturals))

        def hessian(position: Any) -> Any:
            product = jax.linearize(jax.grad(potential), position)[1]
            return jax.lax.map(product, jnp.eye(len(position)), batch_size=16)

        self._hessian = jax.jit(hessian)

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _AtMode(self, rng)

    def gaussian_draws(
        self, mode: Arrays, rng: np.random.Generator, n_draws: int
    ) -> Iterator[Callable[[], Arrays]]:
        logs = [(table, np.log(mode[table.name])) for table in self.structure.tables]
        centred = [
            log - log.mean(axis=-1, keepdims=True) if table.family.learns_categories else log
            for table, log in logs
        ]
        centre = np.concatenate([each.ravel() for each in centred])
        with jax.enable_x64():
            factor, first = covariance_root(np.asarray(self._hessian(centre))), 0

        # Measured from their row's total, the deviations are those of the cells' logs.
        for table, size in zip(self.structure.tables, self._sizes, strict=True):
            own = factor[first : (first := first + size)]
            if table.family.learns_categories:
                rows = own.reshape(*table.shape, -1)
                own[:] = (rows - np.sum(mode[table.name][..., None] * rows, -2, keepdims=True)).reshape(
                    size, -1
                )
        variances = np.sum(factor**2, axis=1)

        def draw(noise: np.ndarray) -> Arrays:
            position = centre + _without_heavy_tails(factor @ noise, variances)
            return {name: np.maximum(np.exp(log), SMALLEST) for name, log in self._logs(position, np).items()}

        for _ in range(n_draws):
            yield partial(draw, rng.standard_normal(len(centre)))

    def _parts(self, position: Any, xp: Any) -> list[Any]:
        parts = xp.split(position, np.cumsum(self._sizes)[:-1])
        return [part.reshape(table.shape) for table, part in zip(self.structure.tables, parts, strict=True)]

    def _logs(self, position: Any, xp: Any) -> dict[str, Any]:
        log_softmax = special.log_softmax if xp is np else jax.nn.log_softmax
        return {
            table.name: log_softmax(part, axis=-1) if table.family.learns_categories else part
            for table, part in zip(self.structure.tables, self._parts(position, xp), strict=True)
        }


class _AtMode(EMState):
    def __init__(self, sampler: LaplaceSampler, rng: np.random.Generator) -> None:
        super().__init__(sampler.sums, HyperUpdates(sampler.structure), True, rng)
        self._sampler = sampler

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        """A run that is stopped short of its mode gives only the point that it has reached."""
        if self._sampler.stop.is_set():
            return super().draws(1)
        return self._sampler.gaussian_draws(self.point, self.rng, n_draws)
