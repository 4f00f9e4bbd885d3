"""The continuous unknowns that new units have of their own, inferred and integrated out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle

import numpy as np
from scipy import special

from inference.prediction.averaging import LEAST_EFFECTIVE, Answers, averaged
from inference.prediction.conditional import Conditional
from inference.prediction.local import Local
from inference.prediction.units import sum_by
from inference.structure.density import JointDensity
from inference.structure.families import DIRICHLET
from inference.structure.graph import Arrays, UnsupportedProgram

FREEDOM = 5
"""Of the proposal, a Student's t, whose tails keep the weights bounded."""
MOST_ROUNDS, N_PARTICLES = 25, 2000


class ImportanceSampler:
    """The general route. Each unit's proposal is fitted to its own posterior, by tempered rounds.

    A particle pairs one draw of the global unknowns with one value of every unit's own.
    """

    def __init__(
        self,
        local: Local,
        density: JointDensity,
        conditional: Conditional,
        draws: Sequence[Arrays],
        rng: np.random.Generator,
    ) -> None:
        self._local, self._density, self._conditional = local, density, conditional
        self._owner, self._draws, self._rng = local.owners(density, conditional), cycle(draws), rng
        self._bijections = {name: each for name in local.axes if (each := density.sites[name].bijection)}
        # The units that were fitted show where a new one may lie.
        fitted = np.concatenate([self._free(values) for values in draws[:: max(1, len(draws) // 20)]])
        self._centres = np.tile(fitted.mean(axis=0), (local.size, 1))
        self._roots = np.tile(np.diag(1.5 * fitted.std(axis=0) + 0.1), (local.size, 1, 1))
        n_converged = 0
        for _ in range(MOST_ROUNDS):
            if (n_converged := n_converged + self._adapt()) == 2:
                break

    def answers(self) -> Answers:
        for count in (N_PARTICLES, 8 * N_PARTICLES):
            found = averaged(
                self._conditional, self._weighed(*self._propose(count)), self._owner, self._local.axes
            )
            if found.effective_draws.min() >= 4 * LEAST_EFFECTIVE:
                break
        self._require_effective(found.effective_draws)
        return found

    def draws(self) -> Iterator[Arrays]:
        """Each unit's own unknowns, resampled from its particles without end."""
        particles = list(self._weighed(*self._propose(N_PARTICLES)))
        weights, axes = special.softmax(self._log_weights(particles), axis=0).T, self._local.axes
        self._require_effective(1 / np.sum(weights**2, axis=1))
        by_unit = {
            n: np.moveaxis(np.array([p[n] for p, _ in particles]), axis + 1, 1) for n, axis in axes.items()
        }
        units = np.arange(self._local.size)
        while True:
            chosen = DIRICHLET.draw_values(self._rng, weights, units)
            yield {name: np.moveaxis(by_unit[name][chosen, units], 0, axis) for name, axis in axes.items()}

    def _log_weights(self, particles: Iterable[tuple[Arrays, np.ndarray]]) -> np.ndarray:
        size, log_likelihood = self._local.size, self._conditional.log_likelihood
        logs = [ratio + sum_by(self._owner, log_likelihood(values), size) for values, ratio in particles]
        return np.nan_to_num(logs, nan=-1e30, neginf=-1e30)

    def _require_effective(self, effective_draws: np.ndarray) -> None:
        if len(collapsed := np.flatnonzero(effective_draws < LEAST_EFFECTIVE)):
            reason = (
                f"importance sampling could not integrate it out for {len(collapsed):,} of the new "
                f"{self._local.plate!r}, first number {collapsed[0]}. Fit the old and the new data together"
            )
            raise UnsupportedProgram(next(iter(self._local.axes)), reason)

    def _adapt(self) -> bool:
        """Move each proposal towards its posterior, as far as its weights allow. True if all the way."""
        n_coordinates = self._centres.shape[1]
        free, log_proposal = self._propose(count := 200 + 50 * n_coordinates)
        log_weights = self._log_weights(self._weighed(free, log_proposal))
        powers = np.ones(self._local.size)
        for _ in range(80):
            weights = special.softmax(powers * log_weights, axis=0)
            if not (is_uneven := 1 / np.sum(weights**2, axis=0) < count / 6).any():
                break
            powers[is_uneven] *= 0.7
        self._centres = np.einsum("pu,puc->uc", weights, free)
        gaps = free - self._centres
        covariances = np.einsum("pu,puc,pud->ucd", weights, gaps, gaps)
        self._roots = np.linalg.cholesky(covariances + 1e-12 * np.eye(n_coordinates))
        return bool(np.all(powers == 1))

    def _propose(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Particles by units by coordinates, and the proposal's log density."""
        size, n = self._centres.shape
        steps = self._rng.normal(size=(count, size, n))
        steps /= np.sqrt(self._rng.chisquare(FREEDOM, (count, size, 1)) / FREEDOM)
        constant = (
            math.lgamma((FREEDOM + n) / 2) - math.lgamma(FREEDOM / 2) - n / 2 * math.log(FREEDOM * math.pi)
        )
        log_density = constant - (FREEDOM + n) / 2 * np.log1p(np.sum(steps**2, axis=-1) / FREEDOM)
        log_density -= np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
        return self._centres + np.einsum("ucd,pud->puc", self._roots, steps), log_density

    def _weighed(self, free: np.ndarray, log_proposal: np.ndarray) -> Iterator[tuple[Arrays, np.ndarray]]:
        """Values of all the unknowns, and for each unit the log of its prior over its proposal."""
        local, own, log_ratios, first = self._local, {}, -log_proposal, 0
        for name, axis in local.axes.items():
            shape = self._bijections[name].free_shape
            part = free[..., first : (first := first + math.prod(shape) // local.size)]
            part = part.reshape(len(free), local.size, *shape[:axis], *shape[axis + 1 :])
            own[name], log_jacobians = self._bijections[name].constrain(np.moveaxis(part, 1, axis + 1))
            log_ratios += np.moveaxis(log_jacobians, axis + 1, 1).reshape(*log_ratios.shape, -1).sum(axis=-1)
        for particle, log_ratio in enumerate(log_ratios):
            values = next(self._draws) | {name: each[particle] for name, each in own.items()}
            for name, term in self._density.at(self._density.shaped(values), list(local.axes)).items():
                log_ratio += np.moveaxis(term, local.axes[name], 0).reshape(local.size, -1).sum(axis=1)
            yield values, log_ratio

    def _free(self, values: Arrays) -> np.ndarray:
        """The fitted units by their coordinates."""
        columns = []
        for name, axis in self._local.axes.items():
            shape = self._density.sites[name].shape
            free = self._bijections[name].unconstrain(
                values[name].reshape(*shape[:axis], -1, *shape[axis + 1 :])
            )
            columns.append(np.moveaxis(free, axis, 0).reshape(free.shape[axis], -1))
        return np.nan_to_num(np.hstack(columns), posinf=20, neginf=-20)
