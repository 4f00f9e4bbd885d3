"""Starts for mixtures that a random one serves badly. They choose a mode, and change no posterior.

Unlabelled data that start at random outvote a few labels, and Gaussians that start alike stay alike.
"""

import numpy as np

from inference.structure.graph import Arrays, Draw, Structure
from inference.summing.clusters import sampled_clusters
from inference.summing.enumeration import MOST_CELLS, Enumeration
from inference.summing.mixture import MixtureSummation, enumeration
from inference.summing.summation import Summation, random_counts
from inference.summing.terms import at_naturals
from inference.summing.tokens import TokenPattern

CANDIDATES = 3
UNSEEDED = -1e6
"""The log weight of a value that has no seed yet."""


def needs_seeds(structure: Structure) -> bool:
    """Whether the structure is a mixture that has some labels, or components whose family asks for seeds."""
    if len(structure.hidden) != 1 or any(table.has_zeros for table in structure.tables):
        return False
    label = structure.hidden[0]
    if label.size * label.n_values > MOST_CELLS or any(len(draw.parents) > 1 for draw in structure.draws):
        return False
    asks = any(draw.table.family.starts_from_seeds for draw in structure.incomplete)
    return not label.picks and label.size >= label.n_values and (asks or bool(_known(label).max() >= 0))


def starting_counts(sums: Summation, rng: np.random.Generator) -> Arrays:
    if (pattern := TokenPattern.find(sums.structure)) and pattern.has_seeds:
        tilt = np.log(pattern.tilt_to_seeds(pattern.bags).T)
        return random_counts(sums, rng, tilts={pattern.topics.name: tilt})
    if not needs_seeds(sums.structure):
        return random_counts(sums, rng)
    whole = sums if isinstance(sums, Enumeration) else Enumeration(sums.structure)
    return sums.expected_counts(at_naturals(_seeded_naturals(whole, rng)))[0]


def seeded_hidden(structure: Structure, rng: np.random.Generator) -> Arrays:
    """Hidden values drawn under tables that are fitted to the seeds alone."""
    sums, label = enumeration(structure), structure.hidden[0]
    drawn = sums.draw_counted(at_naturals(_seeded_naturals(sums, rng)), rng)[0][label.name]
    return {label.name: np.where(_known(label) < 0, drawn, _known(label))}


def _known(label: Draw) -> np.ndarray:
    return np.full(label.size, -1) if label.clamped is None else label.clamped


def _seeded_naturals(sums: Enumeration, rng: np.random.Generator) -> Arrays:
    """Tables fitted to a few elements. Vectors that are all there is to go by are clustered first."""
    label = sums.structure.hidden[0]
    if isinstance(sums, MixtureSummation) and label.clamped is None and len(sums.structure.incomplete) == 2:
        seeds = sampled_clusters(sums.main, rng)
    else:
        seeds = _one_seed_each(sums, rng)
    if label.table.family.is_known and np.ptp(label.table.prior):
        seeds = _matched_to_weights(sums, seeds, rng)
    return _naturals_given(sums, seeds)


def _one_seed_each(sums: Enumeration, rng: np.random.Generator) -> np.ndarray:
    """The elements' labels, with one seed for each value that has none.

    As in k-means++, a seed is drawn from where the tables so far fit worst, and the best of a few is kept.
    """
    label = sums.structure.hidden[0]
    seeds = _known(label).copy()

    def fit_with(element: int, value: int) -> np.ndarray:
        tried = seeds.copy()
        tried[element] = value
        naturals = _naturals_given(sums, tried)
        if label.table.name in naturals:
            naturals[label.table.name] = np.where(np.isin(np.arange(label.n_values), tried), 0.0, UNSEEDED)
        return sums.log_likelihood(at_naturals(naturals))

    fit = np.zeros(label.size)
    for value in np.setdiff1d(np.arange(label.n_values), seeds)[: np.count_nonzero(seeds < 0)]:
        gaps = np.flatnonzero(seeds < 0)
        surprise = fit[gaps].max() - fit[gaps] + 1e-9
        candidates = rng.choice(gaps, CANDIDATES, p=surprise / surprise.sum())
        fits = [fit_with(element, value) for element in candidates]
        best = np.argmax([each.sum() for each in fits])
        seeds[candidates[best]], fit = value, fits[best]
    return seeds


def _matched_to_weights(sums: Enumeration, seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The seeds renumbered, so that the larger clusters have the larger of the weights that are given."""
    label = sums.structure.hidden[0]
    drawn = sums.draw_hidden(at_naturals(_naturals_given(sums, seeds)), rng)[label.name]
    sizes, weights = np.bincount(drawn, minlength=label.n_values), label.table.prior.ravel()
    free, renumbered = np.setdiff1d(np.arange(label.n_values), _known(label)), np.arange(label.n_values)
    renumbered[free[np.argsort(sizes[free])]] = free[np.argsort(weights[free])]
    return np.append(renumbered, -1)[seeds]


def _naturals_given(sums: Enumeration, seeds: np.ndarray) -> Arrays:
    """At the mode given the elements that have a seed's value. The others have -1."""
    structure, seeded = sums.structure, np.flatnonzero(seeds >= 0)
    posterior = np.equal.outer(seeds[seeded], np.arange(structure.hidden[0].n_values)).astype(float)
    counts = structure.plus_observed(sums.minibatch(seeded).counts_given({sums.levels[0]: posterior}))
    # Smoothing keeps one unseen category from outweighing all else.
    smoothed = {t.name: t.posterior(counts) + 0.5 * t.family.learns_categories for t in structure.tables}
    return {t.name: t.family.natural(t.family.mode(smoothed[t.name])) for t in structure.tables}
