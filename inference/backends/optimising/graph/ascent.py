"""One step of coordinate ascent on a factor graph.

    M-step: each conjugate site = its prior + the expected counts, which is a whole natural-gradient step;
            the other continuous sites climb the expected log density
    E-step: the hidden draws' exact posterior under the expected log tables, or mean field if they are tied

With points for the continuous sites that is EM, and on an HMM Baum-Welch. With distributions it is structured
mean-field variational inference.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inference.backends.optimising.graph.density import FreeDensity
from inference.backends.optimising.graph.free import Effort, FreeDraw, FreeSites, Improved, layout_for
from inference.backends.optimising.graph.linked import LinkedSites, Weighing
from inference.backends.optimising.graph.tied import TiedDraws
from inference.reading.problem import Problem
from inference.running.devices import placement_for
from inference.structure.factors import FactorGraph
from inference.structure.graph import Arrays, Table, UnsupportedProgram
from inference.summing.forest import Forest

BETWEEN_E_STEPS, ALONE, NO_EFFORT = Effort(6, 1e-2), Effort(40, 0.0), Effort(0, 0.0)
MOST_EXACT_WORK, MOST_EXACT_RATIO = 2**18, 50
"""Exact sums give way to mean field if they take this much, and this many times as long."""
COST_OF_A_LINK = 10
STEP_OVERHEAD, COST_OF_A_NUMBER, LEAST_WIDTH = 200_000, 30, 500
MOST_NUMBERS_DRAWN, LEAST_AVERAGED, MOST_AVERAGED = 2**21, 64, 2048


class Reached(NamedTuple):
    """The state between two steps.

    Attributes:
        counts: The factors' expected counts, for the next M-step.
        beliefs: The hidden elements' distributions, if they are tied.
        guide, cells: The free sites' Gaussian, and the conjugate sites' counts, that the objective is of.
        gain: That of the free sites in the last M-step.
        is_blocked: Whether that step met an edge, beyond which the density is zero.
    """

    counts: Sequence[np.ndarray]
    beliefs: Any
    guide: Any
    cells: Arrays
    objective: float = -math.inf
    gain: float = math.inf
    is_blocked: bool = False


class Ascent:
    """`is_exact` refuses hidden draws that cannot be summed exactly.

    Attributes:
        work: About the nanoseconds of a step, from sizes alone.
        is_wide: Whether each label has very many unknowns, as a topic does.
    """

    def __init__(self, problem: Problem, graph: FactorGraph, is_exact: bool) -> None:
        for site, reason in graph.unsummable.items():
            raise UnsupportedProgram(site, f"it cannot be summed out, as {reason}; use Gibbs")
        self.graph, self.linked, self._on_device = graph, LinkedSites(graph), placement_for(problem)
        self.has_hidden = any(factor.sizes for factor in graph.factors)
        self.work = sum(len(factor.key) * factor.shape[1] for factor in graph.factors)
        self.sums = _sums(graph, self.work, is_exact)
        self.density = density = FreeDensity(graph, self.linked, problem.density.sites)
        given = self.linked.placeholders
        self._tables = [
            np.zeros(0) if i in density.computed else np.ascontiguousarray(factor.unlinked(given))
            for i, factor in enumerate(graph.factors)
        ]
        constants = (t for t in graph.terms if t.site not in given and t not in density.terms)
        self._constant = sum(float(np.sum(term.formula(given, np))) for term in constants)
        tables = [site.shape for site in graph.conjugates.values() if site.family.is_discrete]
        n_unknowns = sum(map(math.prod, (*tables, *density.shapes.values())))
        self.is_wide = self.has_hidden and n_unknowns > LEAST_WIDTH * graph.n_values.max()
        self.work += COST_OF_A_LINK * sum(math.prod(each.shape) for each in graph.factors if each.links)
        self.work += STEP_OVERHEAD + COST_OF_A_NUMBER * sum(
            math.prod(s.shape) for s in graph.conjugates.values()
        )
        self.free, self.effort = None, BETWEEN_E_STEPS if self.has_hidden else ALONE
        if density.shapes:
            may_standardise = bool(graph.gaussians) and not (is_exact or self.is_wide)
            self.free = FreeSites(density, layout_for(density), self._on_device, True, may_standardise)
            self.work += 2 * STEP_OVERHEAD + COST_OF_A_NUMBER * self.free.n_draws * density.work

    def at_points(self, with_priors: bool) -> "Ascent":
        """The same, with no spread in the free sites. It can carry on from any state of this one."""
        points = copy(self)
        if self.free:
            points.free = FreeSites(self.density, self.free.layout.as_points(), self._on_device, with_priors)
        return points

    def maximise(
        self, at: Reached, weighing: Weighing, effort: Effort, held: Sequence[str] = ()
    ) -> tuple[Reached, list[np.ndarray]]:
        """The M-step, and the tables for the E-step. The objective still lacks their log total.

        A free site that is `held` stays where it is, and a conjugate one at its prior.
        """
        cells, tables = self.linked.cells(at.counts), list(self._tables)
        cells |= {name: np.zeros_like(cells[name]) for name in held if name in cells}
        if self.free:
            mask = self.free.layout.mask([name for name in held if name not in cells])
            found = self.free.improve(at.guide, at.counts, cells, mask, effort)
        else:
            found = Improved(at.guide, 0.0, 0.0, (), {}, {})
        for place, table in zip(self.density.computed, found.tables, strict=True):
            tables[place] = table
        naturals, of_linked = self.linked.naturals(cells, found.priors, found.naturals, weighing)
        objective = self._constant + float(found.rest) + of_linked
        reached = Reached(
            at.counts, at.beliefs, found.guide, cells, objective, float(found.gain), bool(found.is_blocked)
        )
        return reached, self.linked.added_to(tables, naturals)

    def step(
        self, at: Reached, weighing: Weighing, held: Sequence[str] = (), effort: Effort | None = None
    ) -> Reached:
        at, tables = self.maximise(at, weighing, effort or self.effort, held)
        if isinstance(self.sums, TiedDraws):
            total, counts, beliefs = self.sums.update(tables, at.beliefs)
        else:
            (total, counts), beliefs = self.sums.expected_counts(tables), None
        objective = at.objective + total
        return at._replace(
            counts=counts, beliefs=beliefs, objective=objective if objective < np.inf else -np.inf
        )

    def draws(
        self, at: Reached, rng: np.random.Generator, n_draws: int, is_even: bool = False
    ) -> Iterator[Arrays]:
        """Of all the continuous sites. They are independent, unless spread evenly for the sake of a mean."""
        for values, priors, _ in self._free_draws(at, rng, n_draws, is_even):
            yield self._with_tables(values, self._draw_tables(at, self.linked.tables(priors, "elbo"), rng))

    def log_ratios(self, at: Reached, rng: np.random.Generator, n_draws: int) -> Iterator[float]:
        """Of the posterior, with the hidden draws summed out, to the approximation. None if they are tied."""
        if isinstance(self.sums, TiedDraws):
            return
        for values, priors, log_guide in self._free_draws(at, rng, n_draws, is_even=False):
            tables = self.linked.tables(priors, "elbo")
            drawn = self._draw_tables(at, tables, rng)
            naturals = {name: t.family.natural(drawn[name].astype(float)) for name, t in tables.items()}
            log_ratio, values, unlinked = -log_guide, self._with_tables(values, drawn), list(self._tables)
            for name, table in tables.items():
                log_ratio += table.family.log_evidence(table.prior, at.cells[name])
                log_ratio -= np.sum(at.cells[name] * naturals[name])
            for place in self.density.computed:
                unlinked[place] = np.ascontiguousarray(self.graph.factors[place].unlinked(values))
            log_ratio += sum(np.sum(term.formula(values, np)) for term in self.density.terms)
            yield float(log_ratio + self.sums.expected_counts(self.linked.added_to(unlinked, naturals))[0])

    def _draw_tables(self, at: Reached, tables: dict[str, Table], rng: np.random.Generator) -> Arrays:
        return {name: t.family.draw_table(rng, t.posterior(at.cells)) for name, t in tables.items()}

    def _with_tables(self, values: Arrays, tables: Arrays) -> Arrays:
        return values | {name: self.linked.as_site(name, table) for name, table in tables.items()}

    def means(self, at: Reached, weighing: Weighing) -> Arrays:
        """Of all the continuous sites. Under EM they are the point."""
        n_draws = 1
        if self.free and self.free.n_draws > 1:
            sizes = (math.prod(each.shape) for each in self.linked.learned.values())
            n_draws = n_to_average(self.free.layout.size + sum(sizes))

        centres = partial(self.linked.centres, at.cells, weighing)
        sums: Arrays = {}
        for values, priors, _ in self._free_draws(at, np.random.default_rng(0), n_draws, is_even=True):
            sums = {name: sums.get(name, 0.0) + x for name, x in (values | centres(priors, priors)).items()}
        return centres(priors, self.linked.sites) | {name: total / n_draws for name, total in sums.items()}

    def _free_draws(
        self, at: Reached, rng: np.random.Generator, n_draws: int, is_even: bool
    ) -> Iterator[FreeDraw]:
        if not self.free:
            yield from [FreeDraw({}, {})] * n_draws
            return
        layout = self.free.layout
        at_once = 2 * max(MOST_NUMBERS_DRAWN // layout.size // 2, 1)
        for n in np.diff([*range(0, n_draws, at_once), n_draws]):
            noise = (
                layout.noise(rng, n)
                if is_even and n > 1
                else layout.has_spread * rng.normal(size=(n, layout.size))
            )
            yield from self.free.sample(at.guide, noise)


def n_to_average(size: int) -> int:
    """How many draws of this size give a mean. It is even."""
    return 2 * int(np.clip(MOST_NUMBERS_DRAWN // max(size, 1), LEAST_AVERAGED, MOST_AVERAGED) // 2)


def _sums(graph: FactorGraph, work: int, is_exact: bool) -> Forest | TiedDraws:
    try:
        forest = Forest(graph.factors, graph.n_values)
        if is_exact or forest.n_block_values <= max(MOST_EXACT_WORK, MOST_EXACT_RATIO * work):
            return forest
    except UnsupportedProgram as refusal:
        if is_exact:
            raise UnsupportedProgram(refusal.args[0], f"{refusal.args[1]}; use SVI or Gibbs") from None
    return TiedDraws(graph.factors, graph.n_values)
