"""The start of a restart: a few short runs from different places, of which the best goes on.

Labels that start alike stay alike, and a component that starts empty stays empty. So the runs start in turn from
clusters of the hidden elements and from random tables. Small problems get more runs.
"""

from collections.abc import Generator, Sequence

import numpy as np

from inference.backends.optimising.graph.ascent import ALONE, NO_EFFORT, Ascent, Reached
from inference.backends.optimising.graph.gaussian import FIRST_SPREAD
from inference.backends.optimising.graph.linked import Weighing
from inference.backends.optimising.graph.seeds import clustered, random_hidden, scores
from inference.backends.optimising.graph.tied import TiedDraws
from inference.structure.factors import FactorGraph
from inference.structure.graph import Arrays, UnsupportedProgram

type Steps[T] = Generator[None, None, T]
"""It pauses after each step."""

STARTING_WORK, MOST_STEPS, MOST_RUNS = 4e8, 600, 12
SHORT_RUN, WIDE_RUN, LEAST_RUN, LEAST_RUNS = 24, 60, 4, 3
N_NEAR, MOST_PLACES, MOST_ROUNDS, N_PROBES = 8, 100, 100, 64
SETTLED, CLOSE_ENOUGH = 1e-4, 0.02
"""Gains in nats, below which the best run ends, and any other."""
SMOOTHING, MOST_FEATURES, LEAST_FEATURES = 0.1, 48, 8


class Search:
    """`best` is a state that can be reported from the first."""

    def __init__(self, ascent: Ascent, weighing: Weighing, rng: np.random.Generator) -> None:
        self._ascent, self._graph, self._weighing, self._rng = ascent, ascent.graph, weighing, rng
        self._held = _above_hidden_draws(ascent.graph, list(ascent.density.shapes))
        self._ways = (False, True) if ascent.free and ascent.free.may_standardise else (False,)
        steps = min(int(STARTING_WORK / ascent.work), MOST_STEPS)
        if ascent.is_wide:
            self._n_runs, self._length = (
                max(steps // (2 * WIDE_RUN), 1),
                int(np.clip(steps, 40, 2 * WIDE_RUN)),
            )
        else:
            self._n_runs = int(np.clip(steps // (SHORT_RUN + 8), LEAST_RUNS, MOST_RUNS))
            self._length = int(np.clip(steps // self._n_runs, LEAST_RUN, SHORT_RUN))
        self._n_last = max(steps - self._n_runs * self._length, steps // 4)
        self.n_steps = self._n_runs * self._length + self._n_last if ascent.has_hidden else 0
        self.n_steps += MOST_ROUNDS if ascent.free else 1
        self.best = self._somewhere(False)

    def run(self) -> Steps[None]:
        yield from self._with_hidden() if self._ascent.has_hidden else self._without_hidden()
        if self.best.is_blocked:
            self._refuse_bounds(self.best)

    def _with_hidden(self) -> Steps[None]:
        pooled = {}
        for is_standard in self._ways:
            at = self._somewhere(True) if is_standard else self.best
            pooled[is_standard] = at if self._ascent.is_wide else (yield from self._settled(at, self._held))
        features = None if self._ascent.is_wide else self._features(pooled[False])
        for number in range(self._n_runs):
            at = pooled[self._ways[number // 2 % len(self._ways)]]
            is_seeded = features is not None and number % 3 != 1
            at = yield from self._settled(
                self._seeded(at, features) if is_seeded else self._random(at), self._held
            )
            # Expected logs would lock each word into the first topics that it meets.
            at = yield from self._climbed(at, "means", self._length // 2, CLOSE_ENOUGH, self._held)
            self._keep((yield from self._climbed(at, self._weighing, self._length // 2, CLOSE_ENOUGH)))
        self.best = yield from self._climbed(self.best, self._weighing, self._n_last, SETTLED)

    def _without_hidden(self) -> Steps[None]:
        for is_standard in self._ways:
            at = yield from self._settled(self._somewhere(True) if is_standard else self.best, gain=SETTLED)
            self._keep(self._ascent.step(at, self._weighing))

    def _keep(self, at: Reached) -> None:
        self.best = at if at.objective > self.best.objective else self.best

    def _settled(self, at: Reached, held: Sequence[str] = (), gain: float = CLOSE_ENOUGH) -> Steps[Reached]:
        """After M-steps alone, until the free sites have found the place and the scale of the data."""
        if free := self._ascent.free:
            effort = self._ascent.effort if self._ascent.is_wide else ALONE._replace(slack=1e-4)
            for _ in range(MOST_ROUNDS):
                at = self._ascent.maximise(at, "means", effort, held)[0]
                yield
                if not at.gain > gain * max(free.layout.size / 10, 1):
                    break
        return at

    def _climbed(
        self, at: Reached, weighing: Weighing, n_steps: int, gain: float, held: Sequence[str] = ()
    ) -> Steps[Reached]:
        for number in range(n_steps):
            before, at = at.objective, self._ascent.step(at, weighing, held)
            yield
            if number > 1 and not abs(at.objective - before) > gain:
                break
        return at

    def _somewhere(self, is_standard: bool) -> Reached:
        """A place where the density is finite, with each element's count spread over all that is possible."""
        ascent, factors = self._ascent, self._graph.factors
        at = Reached([np.zeros(each.shape) for each in factors], None, None, {})
        for attempt in range(MOST_PLACES if ascent.free else 1):
            if ascent.free:
                # First ever nearer the origin, where exponentials are tame, and then ever further from it.
                radius = 0.1**attempt if attempt < N_NEAR else 1.2 ** (attempt - N_NEAR)
                spread = FIRST_SPREAD * 0.1 ** min(attempt, N_NEAR)
                offset = self._rng.uniform(-radius, radius, ascent.free.layout.size) / (
                    10 if ascent.has_hidden else 1
                )
                at = at._replace(guide=ascent.free.guide_near_origin(offset, spread, is_standard))
            at, tables = ascent.maximise(at, "means", NO_EFFORT)
            is_possible = [table > -np.inf for table in tables]
            if np.isfinite([at.gain, at.objective]).all() and all(each.any(1).all() for each in is_possible):
                return self._with_counts(at, is_possible, random_hidden(self._graph.n_values, self._rng))
        sites = self._impossible_sites(next(ascent.draws(at, self._rng, 1)))
        reason = (
            "its density is zero, or not a number, at every start tried. Check its data and its parameters"
        )
        raise UnsupportedProgram((sites or list(self._graph.continuous))[0], reason)

    def _refuse_bounds(self, at: Reached) -> None:
        """Every Gaussian crosses a bound that the data set, and no gradient shows where that lies."""
        wider = at._replace(guide=at.guide._replace(roots=tuple(2 * root for root in at.guide.roots)))
        for values in self._ascent.draws(wider, self._rng, N_PROBES):
            for site in (
                name for name in self._impossible_sites(values) if name not in self._graph.continuous
            ):
                reason = "it rules out values that the priors allow, and an optimiser sticks at that edge"
                raise UnsupportedProgram(site, f"{reason}; put the bound in the prior, or use Gibbs or NUTS")

    def _impossible_sites(self, values: Arrays) -> list[str]:
        with np.errstate(all="ignore"):
            terms = [
                term.site for term in self._graph.terms if not np.isfinite(term.formula(values, np)).all()
            ]
            return terms + [
                f.sites[0] for f in self._graph.factors if not np.isfinite(f.table(values)).any(1).all()
            ]

    def _with_counts(self, at: Reached, weights: Sequence[np.ndarray], hidden: np.ndarray) -> Reached:
        """Each key's elements are shared out by its row of weights."""
        counts = [
            each * (np.bincount(factor.key, minlength=factor.n_keys) / each.sum(1))[:, None]
            for factor, each in zip(self._graph.factors, weights, strict=True)
        ]
        sums = self._ascent.sums
        beliefs = sums.beliefs_at(hidden) if isinstance(sums, TiedDraws) else None
        return at._replace(counts=counts, beliefs=beliefs, objective=-np.inf)

    def _random(self, pooled: Reached) -> Reached:
        weights = [each * self._rng.exponential(size=each.shape) for each in pooled.counts]
        return self._with_counts(pooled, weights, random_hidden(self._graph.n_values, self._rng))

    def _features(self, pooled: Reached) -> np.ndarray:
        n_features = int(np.clip(2**22 // len(self._graph.n_values), LEAST_FEATURES, MOST_FEATURES))
        pooled = pooled._replace(cells=self._ascent.linked.cells(pooled.counts))
        return scores(self._graph, self._ascent.draws(pooled, self._rng, n_features + 1), self._rng)

    def _seeded(self, pooled: Reached, features: np.ndarray) -> Reached:
        """Categories are smoothed, since one that a label has never met would hardly ever come back to it."""
        hidden, weights = clustered(features, self._graph.n_values, self._rng), []
        for factor, even in zip(self._graph.factors, pooled.counts, strict=True):
            is_smoothed = any(self._graph.conjugates[name].family.learns_categories for name in factor.links)
            weights.append(factor.counts(hidden) * (even > 0) + (SMOOTHING if is_smoothed else 1e-12) * even)
        return self._with_counts(pooled, weights, hidden)


def _above_hidden_draws(graph: FactorGraph, free: list[str]) -> list[str]:
    """The free sites that say how much units' shares differ. Learned while all are alike, they keep them so.

    They reach the data only through hidden draws or categories. The largest that the draws read is the shares.
    """
    of_draws = [each for each in graph.factors if graph.hidden_sites.keys() >= {*each.sites}]
    reaching = {name for each in graph.factors if each not in of_draws for name in each.reads}
    for term in reversed(graph.terms):
        is_categories = term.site in graph.conjugates and graph.conjugates[term.site].family.learns_categories
        if term.site not in graph.continuous or (term.site in reaching and not is_categories):
            reaching |= term.reads
    shares = [name for name in free if any(name in each.reads for each in of_draws)]
    largest = max(shares, key=lambda name: np.prod(graph.continuous[name].shape), default=None)
    return [name for name in free if name not in reaching and name != largest]
