"""The M-step of the sites that are not conjugate: L-BFGS on a Gaussian over them, or on a point.

The Gaussian's expectations are means over fixed draws, so the objective is an ordinary function, with no
step size to choose and no noise to average. A Gaussian fits its own draws a little too well, so the bound
that is reported comes from others.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.optimising.graph.density import FreeDensity, counted
from inference.backends.optimising.graph.gaussian import (
    GaussianLayout,
    Guide,
    entropy,
    moved,
    position_at,
    rescaled,
)
from inference.backends.optimising.graph.lbfgs import descend
from inference.structure.graph import Arrays

WIDTHS = 128, 32, 4
MOST_WORK, CHEAP_WORK, AT_ONCE = 2**22, 2**15, 2**19
"""In numbers for each gradient: what the widest block may cost, what is always spent, and what is held."""
LEAST_DRAWS, MOST_DRAWS, MORE_TO_JUDGE = 8, 256, 4


class Improved(NamedTuple):
    """What an M-step gives.

    Attributes:
        gain: By how much it raised the objective. NaN if that was not finite where it began.
        rest: The free sites' part in the objective, less what their tables add through the counts.
        tables, priors, naturals: The means of the computed tables, and of the learned sites' priors and logs.
    """

    guide: Guide
    gain: Any
    rest: Any
    tables: Sequence[np.ndarray]
    priors: Arrays
    naturals: Arrays
    is_blocked: Any = False


class FreeDraw(NamedTuple):
    """The free sites' values, the priors that they give, and the guide's log density, up to a constant."""

    values: Arrays
    priors: Arrays
    log_guide: float = 0.0


class Effort(NamedTuple):
    """The most gradients that an M-step takes, and the share of its gain that it may leave."""

    gradients: int
    slack: float


def layout_for(density: FreeDensity) -> GaussianLayout:
    width = next((each for each in WIDTHS if 2 * each * density.work <= MOST_WORK), WIDTHS[-1])
    serial = [name for name in density.shapes if 0 not in density.graph.continuous[name].plates]
    return GaussianLayout(density.shapes, density.params, serial, width)


class FreeSites:
    """Compiled once, and shared by the chains."""

    def __init__(
        self,
        density: FreeDensity,
        layout: GaussianLayout,
        on_device: Callable[[], AbstractContextManager[None]],
        with_priors: bool = True,
        may_standardise: bool = False,
    ) -> None:
        self.density, self.layout, self._on_device = density, layout, on_device
        self._with_priors, self.may_standardise = with_priors, may_standardise
        if widths := [each.width for each in layout.blocks if not each.is_point]:
            wanted = max(2 * max(widths), min(CHEAP_WORK // density.work, MOST_DRAWS), LEAST_DRAWS)
            self.n_draws = -(-wanted // LEAST_DRAWS) * LEAST_DRAWS
            # A rule of integration, the same for every seed, so that restarts can be compared closely.
            rng = np.random.default_rng(0)
            is_cheap = self.n_draws * density.work <= MOST_WORK // MORE_TO_JUDGE
            noise = layout.noise(rng, self.n_draws, matched=True)
            others = layout.noise(rng, self.n_draws * (MORE_TO_JUDGE if is_cheap else 1))
        else:
            self.n_draws, noise, others = 1, np.zeros((1, layout.size)), np.zeros((1, layout.size))
        sizes = range(1, max(AT_ONCE // density.work, 1) + 1)[: self.n_draws]
        self.batch = max(size for size in sizes if self.n_draws % size == 0)
        graph, guide = density.graph, layout.guide_at(np.zeros(layout.size))
        counts = [np.zeros(graph.factors[i].shape) for i in density.computed]
        cells = density.no_cells()
        self._learned = list(cells)
        # XLA fails to compile a function that returns these.
        self._empty = {name: np.zeros(s.shape) for name, s in graph.continuous.items() if 0 in s.shape}
        with on_device():
            self._given = density.given_positions() if density.params else {}
            self._noises = [
                jnp.asarray(each.reshape(-1, self.batch, layout.size)) for each in (noise, others)
            ]
            example = guide, counts, cells, layout.mask(()), Effort(0, 0.0), *self._noises
            self._improve = jax.jit(self._improved).lower(*example).compile()
            self._sample = (
                jax.jit(jax.vmap(self._sites, (None, 0))).lower(guide, self._noises[0][0]).compile()
            )

    def guide_near_origin(self, offset: np.ndarray, spread: float, is_standard: bool) -> Guide:
        """The `param` sites are at the values that the program gives them."""
        position = offset.copy()
        for name, given in self._given.items():
            position[self.layout.spans[name]] = given
        return self.layout.guide_at(position, spread, is_standard)

    def improve(
        self, guide: Guide, counts: Sequence[np.ndarray], cells: Arrays, held: np.ndarray, effort: Effort
    ) -> Improved:
        given = [counts[i] for i in self.density.computed], {name: cells[name] for name in self._learned}
        with self._on_device():
            return jax.tree.map(np.asarray, self._improve(guide, *given, held, effort, *self._noises))

    def sample(self, guide: Guide, noise: np.ndarray) -> list[FreeDraw]:
        """One for each row of noise."""
        found = []
        for first in range(0, len(noise), self.batch):
            part = noise[first : first + self.batch]
            with self._on_device():
                batch = self._sample(guide, np.resize(part, (self.batch, self.layout.size)))
            values, priors, log_jacobians = jax.tree.map(np.asarray, batch)
            found += [
                FreeDraw(_row(values, i) | self._empty, _row(priors, i), -log_jacobians[i] - own @ own / 2)
                for i, own in enumerate(part)
            ]
        return found

    def strayed(self, before: Guide, after: Guide, far: float) -> Iterator[str]:
        """The sites whose log Jacobian has fallen by `far`, as it does near an edge of the support."""
        ends = [np.concatenate([each.ravel() for each in guide.centres]) for guide in (before, after)]
        for name, span in self.layout.spans.items():
            bijection = self.density.graph.continuous[name].bijection
            if bijection and np.abs(ends[1][span] - ends[0][span]).max() > far:
                first, last = (
                    bijection.constrain(each[span].reshape(bijection.free_shape))[1] for each in ends
                )
                if np.max(first - last) > far:
                    yield name

    def values_at(self, guide: Guide, noise: Any) -> tuple[dict[str, Any], Any]:
        position = position_at(self.layout, guide, noise)
        positions = {name: position[span] for name, span in self.layout.spans.items()}
        return self.density.values(positions, guide.is_standard if self.may_standardise else None)

    def _sites(self, guide: Guide, noise: Any) -> tuple[dict[str, Any], dict[str, Any], Any]:
        values, log_jacobian = self.values_at(guide, noise)
        own = {name: values[name] for name in self.layout.spans if name not in self._empty}
        return own, self.density.priors(values), log_jacobian

    def _improved(
        self, guide: Guide, counts: Any, cells: Any, held: Any, effort: Effort, noise: Any, others: Any
    ) -> Improved:
        density, layout = self.density, self.layout

        @jax.jit
        def log_density(guide: Guide, noise: Any) -> Any:
            values, log_jacobian = self.values_at(guide, noise)
            total = density.log_density(values, counts, cells, self._with_priors)
            return total + log_jacobian if self._with_priors else total

        def at(free: Any) -> Guide:
            return moved(layout.blocks, guide, free, layout.split(held))

        def loss(shape: Any, batch: Any) -> Any:
            here = guide._replace(centres=shape[0], roots=shape[1])
            return -jax.vmap(log_density, (None, 0))(here, batch).mean() - entropy(layout, here)

        def loss_and_gradient(free: Any) -> tuple[Any, Any]:
            shape, pull_back = jax.vjp(lambda free: at(free)[:2], free)
            value, gradient = _mean(lambda batch: jax.value_and_grad(loss)(shape, batch), noise)
            return value, pull_back(gradient)[0]

        descent = descend(loss_and_gradient, sum(each.n_free for each in layout.blocks), *effort)
        best = at(descent.position)

        def expectations(noise: Any) -> Any:
            values = self.values_at(best, noise)[0]
            priors = density.priors(values)
            return density.tables(values), priors, density.expected_naturals(priors, cells)

        def over_batch(batch: Any) -> Any:
            return jax.tree.map(lambda each: each.mean(0), jax.vmap(expectations)(batch))

        tables, priors, naturals = _mean(over_batch, noise)
        bound = -descent.value
        if self.n_draws > 1:
            weights = jax.lax.map(lambda batch: jax.vmap(log_density, (None, 0))(best, batch), others)
            weights += jnp.sum(others**2, -1) / 2
            # Where the data rule some draws out, this is the bound of the Gaussian without them.
            is_possible = jnp.isfinite(weights)
            bound = jnp.mean(weights, where=is_possible) + jnp.log(is_possible.mean()) + entropy(layout, best)
        gain = jnp.where(jnp.isfinite(descent.value), descent.gain, jnp.nan)
        best = rescaled(layout.blocks, best, descent.scales())
        return Improved(
            best, gain, bound - counted(counts, tables), tables, priors, naturals, descent.is_blocked
        )


def _mean(function: Callable[[Any], Any], batches: Any) -> Any:
    """Of a tree of arrays. Only one batch's work is held at a time."""
    if len(batches) == 1:
        return function(batches[0])

    def add(total: Any, batch: Any) -> tuple[Any, None]:
        return jax.tree.map(lambda total, new: total + new / len(batches), total, function(batch)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, batches[0]))
    return jax.lax.scan(add, zeros, batches)[0]


def _row(arrays: Arrays, place: int) -> Arrays:
    return jax.tree.map(lambda each: each[place], arrays)
