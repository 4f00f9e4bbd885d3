"""Restarts of coordinate ascent on a factor graph, as a back end."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np

from inference.backends.optimising.budget import Budget
from inference.backends.optimising.graph.ascent import NO_EFFORT, Ascent, n_to_average
from inference.backends.optimising.graph.gaussian_links import as_program_sites, with_linked_gaussians
from inference.backends.optimising.graph.linked import Weighing
from inference.backends.optimising.graph.mixtures import with_labels
from inference.backends.optimising.graph.search import Search
from inference.backends.optimising.loop import Optimiser, OptimisingSampler
from inference.backends.optimising.ratios import N_RATIOS
from inference.reading.problem import Problem
from inference.structure.density import Role
from inference.structure.estimates import DeferredEstimate, Estimates
from inference.structure.factors import Conjugate, Factor, FactorGraph, Term
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.structure.site_values import as_tables
from inference.summing.enumeration import require_each_summable

OBJECTIVES = {"elbo": "elbo", "map": "log_posterior", "ml": "log_likelihood"}
FAR_FROM_START = {"map": 8.0, "ml": 25.0}
"""In the log of a Jacobian. The start heeds the priors, so the likelihood's maximum may lie further."""
ROLES: tuple[Role, ...] = "unknown", "param", "deterministic"


class GraphSampler(OptimisingSampler):
    """EM starts as SVI does, since a Gaussian cannot shrink onto one datum as a point can."""

    def __init__(
        self, problem: Problem, budget: Budget, weighing: Weighing, graph: FactorGraph | None = None
    ) -> None:
        require_each_summable(problem.factors)
        graph = graph or with_labels(problem).factors
        super().__init__(
            problem.structure
            if problem.has_structure
            else problem.outline(ROLES, [*graph.continuous, *graph.derived])
        )
        self.derived = {} if problem.has_structure else graph.derived
        self.budget, self.weighing, self.objective = budget, weighing, OBJECTIVES[weighing]
        if weighing == "ml":
            _require_likelihood(graph)
        self._graph = graph
        self.starting = Ascent(problem, with_linked_gaussians(graph), is_exact=weighing != "elbo")
        self.ascent = self.starting if weighing == "elbo" else self.starting.at_points(weighing == "map")

    def start(self, rng: np.random.Generator) -> Optimiser:
        return GraphRestart(self, rng)

    def as_stored(self, values: Arrays) -> Arrays:
        unknowns, values = self.structure.unknowns, as_program_sites(self._graph, values)
        tables = as_tables(
            unknowns, values | {name: term.formula(values, np) for name, term in self.derived.items()}
        )
        return {each.name: np.reshape(tables[each.name], each.shape) for each in unknowns}


class GraphRestart(Optimiser):
    def __init__(self, sampler: GraphSampler, rng: np.random.Generator) -> None:
        self.sampler, self.rng = sampler, rng
        self.search = Search(sampler.starting, "elbo" if sampler.weighing == "elbo" else "map", rng)
        self._start, self.n_starting, self.at = self.search.run(), self.search.n_steps, self.search.best

    def epoch(self, number: int, warmth: float) -> Iterator[None]:
        if number >= 0:
            self.at = self.sampler.ascent.step(self.at, self.sampler.weighing)
            if not np.isfinite(self.at.objective):
                raise FloatingPointError(
                    f"The {self.sampler.objective} is not finite. Check that the program allows its data."
                )
            if self.sampler.weighing != "elbo":
                self._require_mode()
            yield
            return
        # The last epoch of the start takes whatever steps are left.
        yield from islice(self._start, 1 if number < -1 else None)
        self.at = self.search.best

    def report(self) -> tuple[float, Estimates]:
        means = cache(self._means)
        return self.at.objective, {
            each.name: DeferredEstimate(each, means) for each in self.sampler.structure.unknowns
        }

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        if self.sampler.weighing != "elbo":
            return iter([self._means])
        drawn = map(self.sampler.as_stored, self.sampler.ascent.draws(self.at, self.rng, n_draws))
        return (partial(next, drawn) for _ in range(n_draws))

    def log_ratios(self) -> Iterable[float]:
        is_spread = self.sampler.weighing == "elbo"
        return self.sampler.ascent.log_ratios(self.at, self.rng, N_RATIOS) if is_spread else ()

    def _require_mode(self) -> None:
        """An unbounded density draws a site ever further towards an edge of its support, at a steady gain."""
        ascent, start, weighing = self.sampler.ascent, self.search.best, self.sampler.weighing
        far = FAR_FROM_START[weighing]
        for name in ascent.free.strayed(start.guide, self.at.guide, far) if ascent.free else ():
            if self.at.objective > ascent.step(start, weighing, effort=NO_EFFORT).objective + far / 2:
                reason = "the density grows without bound towards an edge of its support, so it has no mode"
                raise UnsupportedProgram(name, f"{reason}; use SVI, Gibbs or NUTS")

    def _means(self) -> Arrays:
        sampler = self.sampler
        means = sampler.as_stored(sampler.ascent.means(self.at, sampler.weighing))
        if sampler.derived and sampler.weighing == "elbo":
            n_draws = n_to_average(sum(each.size for each in means.values()))
            means |= dict.fromkeys(sampler.derived, np.zeros(()))
            for values in sampler.ascent.draws(self.at, np.random.default_rng(0), n_draws, is_even=True):
                drawn = sampler.as_stored(values)
                means |= {name: means[name] + drawn[name] / n_draws for name in sampler.derived}
        return means


def _require_likelihood(graph: FactorGraph) -> None:
    parts: tuple[Factor | Conjugate | Term, ...] = (
        *graph.factors,
        *graph.conjugates.values(),
        *(t for t in graph.terms if t.site not in graph.continuous),
    )
    read = frozenset().union(*(each.reads for each in parts))
    for name in graph.continuous:
        if name not in read and name not in graph.conjugates:
            reason = 'only priors depend on it, and estimate="ml" leaves those out; use estimate="map"'
            raise UnsupportedProgram(name, reason)
