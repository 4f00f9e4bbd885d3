"""A first clustering of some of a mixture's vectors, by greedy k-means++ (Arthur and Vassilvitskii 2007)."""

import math

import numpy as np

from inference.structure.families.vectors import Vectors
from inference.structure.moments import add_quadratic, empty_scores, moments
from inference.summing.vectors import VectorTerm

LEAST_SAMPLE, ROWS_PER_CLUSTER, SAMPLED_SHARE = 1000, 100, 1 / 16
MOST_STEPS = 10
SETTLED = 0.005
"""The share of the rows that may still be changing cluster at the last step."""


def sampled_clusters(term: VectorTerm, rng: np.random.Generator) -> np.ndarray:
    """Each vector's cluster, or -1 if it is not in the sample."""
    n_rows, n_clusters = len(term.vectors), term.rows.size
    size = max(LEAST_SAMPLE, ROWS_PER_CLUSTER * n_clusters, int(SAMPLED_SHARE * n_rows))
    rows = np.sort(rng.choice(n_rows, size, replace=False)) if size < n_rows else np.arange(n_rows)
    family, prior = term.family, term.table.prior
    within = family.marginals(family.mode(prior.reshape(-1, prior.shape[-1])[0]))[:, 1]
    clusters = np.full(n_rows, -1)
    clusters[rows] = k_means(_centred(term.vectors[rows]) / np.sqrt(within), n_clusters, rng)
    return clusters


def k_means(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    centres, labels = _seeds(points, n_clusters, rng), np.full(len(points), -1)
    for _ in range(MOST_STEPS):
        before, labels = labels, _nearness(points, centres).argmax(axis=0)
        if np.count_nonzero(labels != before) <= SETTLED * len(points):
            break
        sizes, sums, _ = moments(points, np.arange(n_clusters)[:, None] == labels)
        np.divide(sums, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    return labels


def _centred(vectors: Vectors) -> np.ndarray:
    """With each gap at its column's mean."""
    values, seen = vectors.values, vectors.seen
    if seen is None:
        return values - np.ones(len(values)) @ values / len(values)
    return (values - values.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) * seen


def _seeds(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Each is the best of a few points that are drawn by their squared distance from the seeds so far."""
    lengths, n_tries = np.einsum("nd,nd->n", points, points), 2 + int(math.log(n_clusters))
    seeds, distances = [], np.full(len(points), np.inf)
    for uniforms in rng.random((n_clusters, n_tries)):
        mass = distances.clip(0).cumsum() if seeds else np.arange(1.0, len(points) + 1)
        tried = mass.searchsorted(uniforms[: n_tries if seeds else 1] * mass[-1])
        left = np.minimum(lengths - _nearness(points, points[tried]), distances)
        distances = left[best := left.sum(axis=1).argmin()]
        seeds.append(tried[best])
    return points[seeds]


def _nearness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Centres by points: a point's squared length, less its squared distance."""
    scores = empty_scores(len(centres), len(points))
    scores[...] = -np.vecdot(centres, centres)[:, None]
    add_quadratic(points, 2 * centres, np.zeros(centres.shape), scores)
    return scores[:, : len(points)]
