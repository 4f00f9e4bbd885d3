"""Anneal any program by sequential Monte Carlo (Del Moral et al. 2006), with its hidden draws summed out.

The path is q ** (1 - b) * p ** b, where p is the joint density and q is a Student's t that is fitted to the
prior. A run is an island of particles that are weighed, resampled and moved by HMC.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp, softmax

from inference.backends.annealing.marginal import MarginalDensity
from inference.backends.annealing.rounds import N_RUNS
from inference.backends.gradients.coordinates import Centring, Coordinates
from inference.base.keys import key_of
from inference.base.staging import Staged
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.running.devices import placement_for

ON_AN_ISLAND, N_LEAPFROGS, N_FROM_PRIOR, MOST_BATCHES = 16, 4, 64, 200
FREEDOM, TARGET_ACCEPT, MOST_DENSE = 4.0, 0.7, 32
COST_OF_A_CALL, COST_OF_A_NUMBER = 2000, 15


class Particles(NamedTuple):
    """Each has the particles first, and `logs` and `gradients` then have q's and p's."""

    position: Any
    logs: Any
    gradients: Any


class PopulationPath:
    name, log_range = "sequential Monte Carlo", 12.0

    def __init__(self, problem: Problem, marginal: MarginalDensity) -> None:
        self._problem, self._marginal, graph = problem, marginal, marginal.graph
        self._coordinates = Coordinates(graph, graph.continuous.keys() - marginal.held.keys())
        # In its own values a hierarchy's prior is a funnel, whose neck no particle would enter.
        self._centring = {
            name: Centring(np.zeros(graph.continuous[name].shape[-1:] if site.is_vector else ()), 0, 0)
            for name, site in graph.gaussians.items()
        }
        self._placed = placement_for(problem, bool(graph.factors))
        self._advance: Staged | None = None
        of_a_gradient = COST_OF_A_CALL + COST_OF_A_NUMBER * (graph.work + 10 * self._coordinates.size)
        self.work = N_RUNS * ON_AN_ISLAND * N_LEAPFROGS * float(of_a_gradient)

    def anneal(
        self, betas: np.ndarray, rng: np.random.Generator, on_step: Callable[[], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._advance is None:
            self._compile(rng)
        (particles, logs), weights = self._start(rng), np.zeros((N_RUNS, ON_AN_ISLAND))
        step_size, spreads = self._coordinates.size**-0.25, []
        for before, beta in pairwise(betas):
            gains = (beta - before) * (particles.logs @ [-1, 1]).reshape(weights.shape)
            spreads.append(_spread(gains))
            weights += gains
            kept = np.arange(weights.size).reshape(weights.shape)
            for run in np.flatnonzero(_are_uneven(weights)):
                kept[run] = kept[run][_systematic(softmax(weights[run]), rng)]
                logs[run], weights[run] = logs[run] + logsumexp(weights[run], b=1 / ON_AN_ISLAND), 0
            particles = Particles(*(each[kept.ravel()] for each in particles))
            root = step_size * _whitening([1 - beta, beta] @ particles.gradients)
            particles, accepted = self._moved(particles, root, beta, N_LEAPFROGS, rng)
            step_size = min(step_size * np.exp(accepted.mean() - TARGET_ACCEPT), 2.0)
            on_step()
        return logs + logsumexp(weights, axis=1, b=1 / ON_AN_ISLAND), np.array(spreads)

    def _compile(self, rng: np.random.Generator) -> None:
        density, coordinates, held = self._problem.density, self._coordinates, self._marginal.held
        drawn = [
            density.simulate({}, coordinates.sites, (), s) for s in rng.integers(2**31, size=N_FROM_PRIOR)
        ]
        with using_numpyro(), self._placed():
            stacked = {n: np.stack([each[n] for each in drawn]).astype(float) for n in coordinates.sites}
            free = jax.jit(jax.vmap(lambda values: coordinates.unconstrain(held | values, self._centring)))(
                stacked
            )
            low, self._centre, high = np.quantile(
                np.nan_to_num(free, posinf=40, neginf=-40), [0.25, 0.5, 0.75], 0
            )
            self._scale = np.where(high > low, (high - low) / 1.4, 1.0)
            blank = self._blank(np.zeros((N_RUNS * ON_AN_ISLAND, coordinates.size)))
            seeds, root = np.zeros(len(blank.logs), np.uint64), _whitening(blank.position)
            self._advance = Staged(self._move_each, blank, seeds, root, np.zeros(()), np.zeros((), int))

    def _start(self, rng: np.random.Generator) -> tuple[Particles, np.ndarray]:
        """Draws from q that the data allow, and for each island the log of the share that those were."""
        batches = []
        for _ in range(MOST_BATCHES):
            batches.append(self._from_q(rng))
            drawn = Particles(*map(np.concatenate, zip(*batches, strict=True)))
            island = np.arange(len(drawn.logs)) // ON_AN_ISLAND % N_RUNS
            alive = [np.flatnonzero((island == run) & (drawn.logs[:, 1] > -np.inf)) for run in range(N_RUNS)]
            if min(map(len, alive)) >= ON_AN_ISLAND:
                break
        else:
            if not all(map(len, alive)):
                raise ValueError("The data are impossible under nearly all of the prior. Check both.")
        kept = np.concatenate([np.resize(each, ON_AN_ISLAND) for each in alive])
        shares = np.array(list(map(len, alive))) * N_RUNS / len(island)
        return Particles(*(each[kept] for each in drawn)), np.log(shares)

    def _from_q(self, rng: np.random.Generator) -> Particles:
        """A step of no length from a density of zero finds their densities."""
        noise = rng.standard_t(FREEDOM, (N_RUNS * ON_AN_ISLAND, self._coordinates.size))
        blank = self._blank(self._centre + self._scale * noise)
        return self._moved(blank, 0 * _whitening(noise), 0.5, 1, rng)[0]

    def _blank(self, position: np.ndarray) -> Particles:
        n_particles, size = position.shape
        logs = np.tile([0, -np.inf], (n_particles, 1))
        return Particles(position, logs, np.zeros((n_particles, 2, size)))

    def _moved(
        self, particles: Particles, root: np.ndarray, beta: float, n_steps: int, rng: np.random.Generator
    ) -> tuple[Particles, np.ndarray]:
        assert self._advance
        seeds = rng.integers(2**64, size=len(particles.logs), dtype=np.uint64)
        with self._placed():
            moved = self._advance(particles, seeds, root, np.array(beta), np.array(n_steps))
        return jax.tree.map(np.asarray, moved)

    def _at(self, position: Any) -> Particles:
        def log_q(position: Any) -> Any:
            return jax.scipy.stats.t.logpdf(position, FREEDOM, self._centre, self._scale).sum()

        def log_p(position: Any) -> Any:
            values, log_jacobian = self._coordinates.constrain(position, self._marginal.held, self._centring)
            return self._marginal.log_density(values) + log_jacobian

        both = (jax.value_and_grad(each)(position) for each in (log_q, log_p))
        logs, gradients = map(jnp.stack, zip(*both, strict=True))
        return Particles(
            position,
            jnp.where(jnp.isfinite(logs), logs, -jnp.inf),
            jnp.where(jnp.isfinite(gradients), gradients, 0),
        )

    def _move_each(self, particles: Particles, seeds: Any, root: Any, beta: Any, n_steps: Any) -> Any:
        """HMC in the coordinates that `root` whitens, with steps of a random size."""
        powers = jnp.stack([1 - beta, beta])

        def move(given: tuple[Particles, Any]) -> tuple[Particles, Any]:
            start, (first, second) = given[0], jax.random.split(key_of(given[1]))
            momentum, (share, threshold) = (
                jax.random.normal(first, root.shape[:1]),
                jax.random.uniform(second, (2,)),
            )
            stride = root * (0.2 + share)

            def kick(point: Particles) -> Any:
                gradient = (powers[:, None] * point.gradients).sum(0)
                return (gradient * stride if root.ndim == 1 else gradient @ stride) / 2

            def leapfrog(_: Any, carry: tuple[Particles, Any]) -> tuple[Particles, Any]:
                half = carry[1] + kick(carry[0])
                point = self._at(carry[0].position + (stride * half if root.ndim == 1 else stride @ half))
                return point, half + kick(point)

            end, final = jax.lax.fori_loop(0, n_steps, leapfrog, (start, momentum))
            gain = jnp.sum(powers * (end.logs - start.logs)) + jnp.sum(momentum**2 - final**2) / 2
            is_taken = jnp.log(threshold) < gain
            return jax.tree.map(lambda new, old: jnp.where(is_taken, new, old), end, start), is_taken

        return jax.lax.map(move, (particles, seeds))


def _whitening(gradients: np.ndarray) -> np.ndarray:
    """A root of the inverse of the gradients' covariance, which unlike the positions' does not span modes."""
    scale = np.median(np.abs(gradients), axis=0) / 0.6745
    scale = np.where(scale > 0, scale, 1.0)
    if (size := len(scale)) > MOST_DENSE:
        return 1 / scale
    standard = gradients / scale
    standard /= np.maximum(np.abs(standard).max(axis=1, keepdims=True) / 3, 1)
    values, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    return axes / np.sqrt(np.maximum(values, 1e-10 * size)) / scale[:, None]


def _are_uneven(weights: np.ndarray) -> np.ndarray:
    """Whether each island has fewer effective particles than half its own."""
    return np.sum(softmax(weights, axis=1) ** 2, axis=1) > 2 / ON_AN_ISLAND


def _systematic(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points = (np.arange(len(chances)) + rng.random()) / len(chances)
    return np.searchsorted(chances.cumsum()[:-1], points, "right")


def _spread(gains: np.ndarray) -> float:
    """Their standard deviation, were they Gaussian. One far outlier does not move it."""
    middle, high = np.quantile(gains, [0.5, 0.9])
    return min(float(high - middle) / 1.28, 3.0)
