"""The states that a run can start from: all labels alike, random tables, or clusters of hidden elements."""

from collections.abc import Sequence

import numpy as np

from inference.backends.optimising.graph.ascent import NO_EFFORT, Ascent, Reached
from inference.backends.optimising.graph.seeds import clustered, random_hidden, scores
from inference.backends.optimising.graph.tied import TiedDraws
from inference.structure.factors import FactorGraph
from inference.structure.graph import Arrays, UnsupportedProgram

FIRST_SPREAD, N_NEAR, MOST_PLACES = 0.1, 8, 100
LEAST_FEATURES, MOST_FEATURES, MOST_SCORES = 8, 48, 2**22
SMOOTHING = 0.1


def pooled(ascent: Ascent, rng: np.random.Generator, is_standard: bool) -> Reached:
    """A place where the density is finite, with each element's count spread over all that is possible."""
    at = Reached([np.zeros(each.shape) for each in ascent.graph.factors], None, None, {})
    first = None
    for attempt in range(MOST_PLACES if ascent.free else 1):
        if free := ascent.free:
            # First ever nearer the origin, where exponentials are tame, and then ever further from it.
            shrunk = 0.1 ** min(attempt, N_NEAR)
            near = shrunk / 10 if ascent.has_hidden else shrunk
            radius = near if attempt < N_NEAR else 1.1 ** (attempt - N_NEAR)
            offset = rng.uniform(-radius, radius, free.layout.size)
            at = at._replace(guide=free.guide_near_origin(offset, FIRST_SPREAD * shrunk, is_standard))
        at, tables = ascent.maximise(at, "means", NO_EFFORT)
        is_possible = [table > -np.inf for table in tables]
        if np.isfinite([at.gain, at.objective]).all() and all(each.any(1).all() for each in is_possible):
            return _with_counts(ascent, at, is_possible, random_hidden(ascent.graph.n_values, rng))
        first = first or at
    sites = impossible_sites(ascent.graph, next(ascent.draws(first or at, rng, 1))) or list(
        ascent.graph.continuous
    )
    reason = "its density is zero, or not a number, at every start tried; check its data and its parameters"
    raise UnsupportedProgram(sites[0], reason)


def at_random(ascent: Ascent, alike: Reached, rng: np.random.Generator) -> Reached:
    weights = [each * rng.exponential(size=each.shape) for each in alike.counts]
    return _with_counts(ascent, alike, weights, random_hidden(ascent.graph.n_values, rng))


def features_at(ascent: Ascent, alike: Reached, rng: np.random.Generator) -> np.ndarray:
    n_features = int(np.clip(MOST_SCORES // len(ascent.graph.n_values), LEAST_FEATURES, MOST_FEATURES))
    alike = alike._replace(cells=ascent.linked.cells(alike.counts))
    return scores(ascent.graph, ascent.draws(alike, rng, n_features + 1), rng)


def at_clusters(ascent: Ascent, alike: Reached, features: np.ndarray, rng: np.random.Generator) -> Reached:
    """Categories are smoothed, since one that a label has never met would hardly ever come back to it."""
    graph, weights = ascent.graph, []
    hidden = clustered(features, graph.n_values, rng)
    for factor, even in zip(graph.factors, alike.counts, strict=True):
        is_smoothed = any(graph.conjugates[name].family.learns_categories for name in factor.links)
        weights.append(factor.counts(hidden) * (even > 0) + (SMOOTHING if is_smoothed else 1e-12) * even)
    return _with_counts(ascent, alike, weights, hidden)


def impossible_sites(graph: FactorGraph, values: Arrays) -> list[str]:
    """Those whose density is not finite at these values, whatever the hidden draws are."""
    with np.errstate(all="ignore"):
        terms = [term.site for term in graph.terms if not np.isfinite(term.formula(values, np)).all()]
        return terms + [f.sites[0] for f in graph.factors if not np.isfinite(f.table(values)).any(1).all()]


def _with_counts(ascent: Ascent, at: Reached, weights: Sequence[np.ndarray], hidden: np.ndarray) -> Reached:
    """Each key's elements are shared out by its row of weights."""
    counts = [
        each * (np.bincount(factor.key, minlength=factor.n_keys) / each.sum(1))[:, None]
        for factor, each in zip(ascent.graph.factors, weights, strict=True)
    ]
    beliefs = ascent.sums.beliefs_at(hidden) if isinstance(ascent.sums, TiedDraws) else None
    return at._replace(counts=counts, beliefs=beliefs, objective=-np.inf)
