"""Coordinate ascent over the tokens' topics, the two sides, and a Gaussian for the global unknowns."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from inference.backends.optimising.budget import Budget
from inference.backends.optimising.graph.density import FreeDensity
from inference.backends.optimising.graph.free import Effort, FreeSites, layout_for
from inference.backends.optimising.graph.linked import LinkedSites
from inference.backends.optimising.loop import Optimiser, OptimisingSampler
from inference.backends.svi.topics.sides import Dependent, DirichletSide, LogisticSide, Side, SoftmaxSide
from inference.backends.svi.topics.tilt import Tilt
from inference.backends.topic_search.shaped import ShapedSearch
from inference.base.lanes import aligned_zeros, pad_rows
from inference.reading.problem import Problem
from inference.running.devices import placement_for
from inference.structure.estimates import DeferredEstimate, Estimates
from inference.structure.factors import FactorGraph, Values
from inference.structure.graph import Arrays
from inference.structure.site_values import as_tables
from inference.summing.bags import Bags, count_pairs, weigh_all, weighted_sum
from inference.summing.logistic_normal import logistic_normals
from inference.summing.token_shape import TokenShape, UrnRows, token_shape
from inference.summing.urns import Urns

LEAST_WORK = 2**16
"""Of tokens times topics. Below it the general ascent, whose Gaussians are fuller, is quick enough."""
SEARCH_SWEEPS, PASSES, FIRST_ROUNDS, N_AVERAGED = 100, 3, 4, 64
EFFORT, LEAST_LOG, FIRST_SPREAD = Effort(4, 1e-2), -35.0, 0.05


class _Globals(FreeDensity):
    """The density of the unknowns above the sides, given the parts' statistics in the place of cells."""

    def __init__(self, problem: Problem, graph: FactorGraph, parts: Sequence[Dependent]) -> None:
        super().__init__(graph, LinkedSites(graph), problem.density.sites)
        self._parts = {str(i): part for i, part in enumerate(parts) if part.is_learned}
        self._blank = {name: part.statistics() for name, part in self._parts.items()}
        self.work += sum(8 * np.size(each[0]) for each in self._blank.values())

    def no_cells(self) -> dict[str, Any]:
        return self._blank

    def log_density(self, values: Values, counts: Sequence[Any], cells: Values, with_priors: bool) -> Any:
        own = sum(part.log_density(values, cells[name]) for name, part in self._parts.items())
        return super().log_density(values, (), {}, with_priors) + own

    def priors(self, values: Values) -> dict[str, Any]:
        return {name: part.needs(values) for name, part in self._parts.items()}

    def expected_naturals(self, priors: Values, cells: Values) -> dict[str, Any]:
        return {}


class TopicSVI(OptimisingSampler):
    def __init__(self, problem: Problem, budget: Budget, shape: TokenShape, sides: list[Side]) -> None:
        graph = problem.factors
        super().__init__(problem.structure if problem.has_structure else problem.outline(["unknown"]))
        self.budget, self.objective, self.search = budget, "elbo", ShapedSearch(graph, shape, SEARCH_SWEEPS)
        doc, n_docs = self.search.doc, self.search.n_docs
        counts = self.search.counts
        if shape.softmax:
            counts = count_pairs(doc, self.search.word, (n_docs, shape.softmax[1].n_keys))
        self.bags, self.n_keys, self.parts = Bags.of(counts), counts.shape[1], list[Dependent](sides)
        for factor, response in graph.responses.items():
            observation = np.zeros(n_docs, int)
            observation[doc] = response.key[np.argsort(factor.scope[:, 0])]
            self.parts.append(Tilt(response, observation, shape.n_topics))
        own = _sites_of_sides(graph)
        self.observed, self.constant = _observed_tables(graph, own)
        self.free = None
        if above := {n: x for n, x in graph.continuous.items() if n not in own and n not in graph.conjugates}:
            for side, size in zip(sides, (n_docs, self.n_keys), strict=True):
                if side.is_learned:  # For the shapes of its statistics.
                    side.start(np.ones((size, shape.n_topics), np.float32))
            terms = tuple(term for term in graph.terms if term.reads and term.reads <= above.keys())
            reduced = replace(graph, continuous=above, factors=(), conjugates={}, terms=terms, gaussians={})
            density = _Globals(problem, reduced, self.parts)
            self.free = FreeSites(density, layout_for(density), placement_for(problem, True))
        _ = self.search.plan

    @classmethod
    def find(cls, problem: Problem, budget: Budget) -> Self | None:
        """If the program is a topic model with a regression in it, and no more."""
        graph = problem.factors
        factors = [each for each in graph.factors if each.sizes]
        if len(factors) != 2 or graph.tangled or graph.derived or graph.fixed or len(graph.hidden_sites) != 1:
            return None
        shape = None
        with suppress(ValueError):
            shape = token_shape(graph, factors, Urns(graph, factors, graph.conjugates))
        if (
            not shape
            or not (sides := _sides(graph, shape))
            or (graph.responses and not shape.suits_a_response)
        ):
            return None
        is_large = len(shape.topic) * shape.n_topics >= LEAST_WORK
        if not (shape.softmax or graph.responses or (is_large and sides[0].is_learned)):
            return None
        own, counted = _sites_of_sides(graph), {each.site for each in graph.responses.values()}
        read = own | graph.conjugates.keys()
        terms = (term for term in graph.terms if term.site not in read | counted)
        others = [each for each in graph.factors if not each.sizes]
        is_all = (
            all(term.reads.isdisjoint(read) for term in terms)
            and all(term.reads.isdisjoint(read) for term in graph.terms if term.site in counted)
            and all(f.constants is not None and np.isfinite(f.constants).all() for f in others)
            and all(own.isdisjoint(f.reads) for f in others)
            and not any(site.reads for name, site in graph.conjugates.items() if name not in own)
        )
        return cls(problem, budget, shape, sides) if is_all else None

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _Restart(self, rng)


def _sides(graph: FactorGraph, shape: TokenShape) -> list[Side] | None:
    def dirichlet(rows: UrnRows | None, is_words: bool) -> Side | None:
        table = graph.conjugates[rows.site] if rows else None
        is_whole = (
            rows and table and len(table.shape) == 2 and np.array_equal(rows.rows, range(table.shape[0]))
        )
        return DirichletSide(table, is_words) if table and is_whole else None

    shares, words = dirichlet(shape.shares, False), dirichlet(shape.words, True)
    if not shape.shares and shape.is_keyed and (found := logistic_normals(graph).get(shape.given[0])):
        shares = LogisticSide(found, graph.continuous[found.site].shape[0])
    words = SoftmaxSide(shape.softmax[1]) if shape.softmax else words
    return [shares, words] if shares and words else None


def _sites_of_sides(graph: FactorGraph) -> set[str]:
    return {name for factor in graph.factors if factor.sizes for name in factor.reads}


def _observed_tables(graph: FactorGraph, own: set[str]) -> tuple[dict[str, Any], float]:
    """The exact posteriors of the tables that no hidden draw routes, and all the bound's constants."""
    factors, posteriors = [each for each in graph.factors if not each.sizes], {}
    counts = [each.counts(np.zeros(0, np.int32)).ravel() for each in factors]
    constants = [np.asarray(each.constants).ravel() for each in factors]
    total = float(sum(map(np.dot, counts, constants)))
    for name, table in graph.conjugates.items():
        if name not in own:
            added = (n @ f.links[name] for n, f in zip(counts, factors, strict=True) if name in f.links)
            cells, prior = (
                sum(added, np.zeros(math.prod(table.shape))).reshape(table.shape),
                table.prior({}, np),
            )
            posteriors[name], total = (table, prior + cells), total + table.family.log_evidence(prior, cells)
    return posteriors, float(total + sum(np.sum(t.formula({}, np)) for t in graph.terms if not t.reads))


class _Restart(Optimiser):
    n_starting = 40
    """The search takes about as long as so many epochs."""

    def __init__(self, sampler: TopicSVI, rng: np.random.Generator) -> None:
        self._sampler, self._rng, free = sampler, rng, sampler.free
        self._sides: list[Any] = [copy(part) for part in sampler.parts[:2]]
        self._tilt: Any = copy(sampler.parts[2]) if sampler.parts[2:] else None
        self._guide: Any = free and free.guide_near_origin(np.zeros(free.layout.size), FIRST_SPREAD, False)
        self._counts: Any = None
        self._bound, self._searching, self._searched = -math.inf, self._search(), 0.0

    def epoch(self, number: int, warmth: float) -> Iterator[float | None]:
        if number < 0:
            while self._searched < warmth + 1 / self.n_starting or number == -1:
                if (share := next(self._searching, None)) is None:
                    break
                self._searched += share
                yield None
            return
        for _ in range(PASSES):
            for side, counts in zip(self._sides, self._counts, strict=True):
                side.update(counts)
            total = self._weigh([side.log_weights() for side in self._sides])
            yield None
        self._bound = (
            self._sampler.constant + total + sum(side.bound() for side in self._sides) + self._learn()
        )

    def report(self) -> tuple[float, Estimates]:
        if self._counts is None:
            size = self._sampler.search.shape.n_topics
            self._begin([np.ones((n, size)) for n in self._sampler.search.counts.shape])
        means = cache(self._means)
        return self._bound, {
            each.name: DeferredEstimate(each, means) for each in self._sampler.structure.unknowns
        }

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        return (partial(self._sites, self._rng, each) for each in self._globals(self._rng.normal, n_draws))

    def _search(self) -> Iterator[float]:
        search = yield from self._sampler.search.run(self._rng)
        self._begin(search.counts)

    def _begin(self, counts: Sequence[np.ndarray]) -> None:
        """From expected counts by document and by word, in which all groups use their words alike."""
        by_doc, by_word = (np.asarray(each, float) + 1e-3 for each in counts)
        by_key = np.tile(by_word / by_word.sum(axis=0), (self._sampler.n_keys // len(by_word), 1))
        self._counts = [by_doc, by_key]
        self._weigh([np.log(by_doc / by_doc.sum(axis=1, keepdims=True)), np.log(by_key)])
        for side, own in zip(self._sides, self._counts, strict=True):
            side.start(own)
        for _ in range(FIRST_ROUNDS):
            self._learn()

    def _weigh(self, logs: list[np.ndarray]) -> float:
        """The tokens' update. Gives their part of the bound."""
        bags, size = self._sampler.bags, logs[0].shape[1]
        tilt = self._tilt.log_weights(self._counts[0]) if self._tilt else 0.0
        self._weights = [
            pad_rows(np.exp(np.maximum(each, LEAST_LOG, dtype=np.float32)), np.float32)
            for each in (logs[0] + tilt, logs[1])
        ]
        by_doc, by_word = self._weights
        of_words = aligned_zeros(by_word.shape)
        masses, of_docs = weigh_all(bags, by_doc, by_word, of_words)
        self._counts = [
            w[:, :size] * g[:, :size] for w, g in zip(self._weights, (of_docs, of_words), strict=True)
        ]
        return weighted_sum(bags.counts, np.log(masses)) - float(np.sum(self._counts[0] * tilt, dtype=float))

    def _learn(self) -> float:
        """The global unknowns' update. Gives their part of the bound."""
        if not (free := self._sampler.free):
            return 0.0
        if self._tilt:
            self._tilt.draw(self._sampler.bags, *self._weights)
        parts = {
            str(i): part for i, part in enumerate([*self._sides, self._tilt]) if part and part.is_learned
        }
        statistics = {name: part.statistics() for name, part in parts.items()}
        found = free.improve(self._guide, (), statistics, free.layout.mask(()), EFFORT)
        self._guide = found.guide
        for name, part in parts.items():
            part.needed = found.priors[name]
        return float(found.rest)

    def _globals(self, noise: Callable[..., np.ndarray], n_draws: int) -> list[Arrays]:
        if not (free := self._sampler.free):
            return [{}] * n_draws
        drawn = free.layout.has_spread * noise(size=(n_draws, free.layout.size))
        # A batch at a time, since each draw comes with a prior for every document.
        batches = np.split(drawn, range(free.batch, n_draws, free.batch))
        return [each.values for batch in batches for each in free.sample(self._guide, batch)]

    def _means(self) -> Arrays:
        def even(size: tuple[int, int]) -> np.ndarray:
            assert self._sampler.free
            return self._sampler.free.layout.noise(np.random.default_rng(0), size[0])

        drawn = self._globals(even, N_AVERAGED)
        return self._sites(None, {name: np.mean([each[name] for each in drawn], axis=0) for name in drawn[0]})

    def _sites(self, rng: np.random.Generator | None, above: Arrays) -> Arrays:
        values, unknowns = (
            above | self._sides[0].sites(rng) | self._sides[1].sites(rng),
            self._sampler.structure.unknowns,
        )
        for name, (table, cells) in self._sampler.observed.items():
            values[name] = table.as_site(
                table.family.draw_table(rng, cells) if rng else table.family.mean(cells)
            )
        tables = as_tables(unknowns, values)
        return {each.name: np.reshape(tables[each.name], each.shape) for each in unknowns}
