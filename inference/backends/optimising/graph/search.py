"""The start of a restart: a few short runs from different places, of which the best goes on.

Labels that start alike stay alike, and a component that starts empty stays empty. So the runs start in turn
from clusters of the hidden elements and from random tables. Small problems get more runs. Where a site is
Gaussian about other unknowns, some runs take it as it stands and some in units of its prior.
"""

import math
from collections.abc import Generator, Sequence

import numpy as np

from inference.backends.optimising.graph import starts
from inference.backends.optimising.graph.ascent import ALONE, Ascent, Reached
from inference.backends.optimising.graph.linked import Weighing
from inference.backends.optimising.graph.tied import TiedDraws
from inference.structure.factors import FactorGraph
from inference.structure.graph import UnsupportedProgram

type Pausing[T] = Generator[None, None, T]

STARTING_WORK, MOST_STEPS = 4e8, 600
LEAST_RUNS, MOST_RUNS, LEAST_HALF, MOST_HALF = 3, 12, 2, 12
MORE_IF_TIED = 3
"""A mean field merges two blocks in most runs, so a small block model gets more of them."""
LEAST_WIDE, MOST_WIDE = 60, 150
"""Steps by the means where labels are wide. Topics go on sorting their words for long."""
MOST_ROUNDS, USUAL_ROUNDS, N_PROBES = 100, 5, 64
SETTLED, CLOSE_ENOUGH = 1e-4, 0.02
"""Gains in nats, below which the best run ends, and any other."""


class Search:
    """`run` pauses after each of about `n_steps` steps. `best` can be reported at any time."""

    def __init__(self, ascent: Ascent, weighing: Weighing, rng: np.random.Generator) -> None:
        self._ascent, self._weighing, self._rng = ascent, weighing, rng
        self._held = _above_hidden_draws(ascent.graph) if ascent.has_hidden else []
        self._ways = (False, True) if ascent.free and ascent.free.may_standardise else (False,)
        steps = min(int(STARTING_WORK / ascent.work), MOST_STEPS)
        if ascent.is_wide:
            self._n_runs = max(steps // MOST_WIDE, 1)
            self._halves = int(np.clip(steps, LEAST_WIDE, MOST_WIDE)), MOST_HALF if self._n_runs > 1 else 1
        else:
            self._n_runs = int(np.clip(steps // (3 * MOST_HALF), LEAST_RUNS, MOST_RUNS))
            self._halves = (half := int(np.clip(steps // (2 * self._n_runs), LEAST_HALF, MOST_HALF)), half)
        self._n_last = max(steps - self._n_runs * sum(self._halves), steps // 4)
        if isinstance(ascent.sums, TiedDraws) and steps == MOST_STEPS:
            self._n_runs *= MORE_IF_TIED
        self.n_steps = self._n_runs * (sum(self._halves) + USUAL_ROUNDS * bool(ascent.free)) + self._n_last
        self.n_steps = self.n_steps if ascent.has_hidden else MOST_ROUNDS
        self.best = starts.pooled(ascent, rng, False)

    def run(self) -> Pausing[None]:
        alike = [self.best, *(starts.pooled(self._ascent, self._rng, way) for way in self._ways[1:])]
        yield from self._with_hidden(alike) if self._ascent.has_hidden else self._without_hidden(alike)
        if self.best.is_blocked:
            self._refuse_bounds(self.best)

    def _without_hidden(self, alike: list[Reached]) -> Pausing[None]:
        for at in alike:
            self._keep(self._ascent.step((yield from self._settled(at, SETTLED)), self._weighing))

    def _with_hidden(self, alike: list[Reached]) -> Pausing[None]:
        ascent, rng, features = self._ascent, self._rng, None
        if not ascent.is_wide:
            for way, at in enumerate(alike):
                alike[way] = yield from self._settled(at)
            features = starts.features_at(ascent, alike[0], rng)
        for number in range(self._n_runs):
            at = alike[number // 2 % len(alike)]
            if features is None or number % 3 == 1:
                at = yield from self._settled(starts.at_random(ascent, at, rng))
            else:
                at = yield from self._settled(starts.at_clusters(ascent, at, features, rng))
            # Expected logs would lock each word into the first topics that it meets.
            at = yield from self._climbed(at, "means", self._halves[0], CLOSE_ENOUGH, self._held)
            self._keep((yield from self._climbed(at, self._weighing, self._halves[1], CLOSE_ENOUGH)))
        self.best = yield from self._climbed(self.best, self._weighing, self._n_last, SETTLED)

    def _keep(self, at: Reached) -> None:
        self.best = at if at.objective > self.best.objective else self.best

    def _settled(self, at: Reached, gain: float = CLOSE_ENOUGH) -> Pausing[Reached]:
        """After M-steps alone, until the free sites have found the place and the scale of the data."""
        if free := self._ascent.free:
            effort = self._ascent.effort if self._ascent.is_wide else ALONE._replace(slack=1e-4)
            for _ in range(MOST_ROUNDS):
                at = self._ascent.maximise(at, "means", effort, self._held)[0]
                yield
                if not at.gain > gain * max(free.layout.size / 10, 1):
                    break
        return at

    def _climbed(
        self, at: Reached, weighing: Weighing, n_steps: int, gain: float, held: Sequence[str] = ()
    ) -> Pausing[Reached]:
        for number in range(n_steps):
            before, at = at.objective, self._ascent.step(at, weighing, held)
            yield
            if number > 1 and not abs(at.objective - before) > gain:
                break
        return at

    def _refuse_bounds(self, at: Reached) -> None:
        """Every Gaussian crosses a bound that the data set, and no gradient shows where that lies."""
        graph, roots = self._ascent.graph, tuple(2 * root for root in at.guide.roots)
        for values in self._ascent.draws(
            at._replace(guide=at.guide._replace(roots=roots)), self._rng, N_PROBES
        ):
            if sites := [
                name for name in starts.impossible_sites(graph, values) if name not in graph.continuous
            ]:
                reason = "it rules out values that the priors allow, and an optimiser sticks at that edge"
                raise UnsupportedProgram(
                    sites[0], f"{reason}; put the bound in a prior, or use Gibbs or NUTS"
                )


def _above_hidden_draws(graph: FactorGraph) -> list[str]:
    """Sites to hold at first: a topic model's concentrations and covariance, or the share of a background.

    Learned while all topics are alike, they would keep them so. They reach the data only through hidden
    draws or categories. The largest site that the draws read is the units' own shares, and is never held.
    """
    of_draws = [each for each in graph.factors if graph.hidden_sites.keys() >= {*each.sites}]
    moving = {name for each in graph.factors if each not in of_draws for name in each.reads}
    for term in reversed(graph.terms):
        is_categories = term.site in graph.conjugates and graph.conjugates[term.site].family.learns_categories
        if term.site not in graph.continuous or (term.site in moving and not is_categories):
            moving |= term.reads
    shares = [name for name in graph.continuous if any(name in each.reads for each in of_draws)]
    moving |= {*sorted(shares, key=lambda name: math.prod(graph.continuous[name].shape))[-1:]}
    # A table's rows would be made alike by its prior.
    moving |= {name for name, site in graph.conjugates.items() if math.prod(site.shape[:-1]) > 1}
    return [name for name in graph.continuous if name not in moving]
