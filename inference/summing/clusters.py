"""A first clustering of some of a mixture's vectors, by greedy k-means++ (Arthur and Vassilvitskii 2007)."""

import numpy as np
from scipy.spatial import distance

from inference.structure.families.vectors import Vectors
from inference.structure.moments import add_quadratic, empty_scores, moments
from inference.summing.vectors import VectorTerm

LEAST_SAMPLE, ROWS_PER_CLUSTER, SAMPLED_SHARE = 1000, 100, 1 / 16
MOST_SPARE, STEPS_BEFORE_MERGING, MOST_STEPS = 20, 2, 5
CANDIDATES = 2
MERGING_NOISE = 0.6
"""In the log of a merger's cost, so that restarts settle close calls in different ways."""
SETTLED = 0.005
"""The share of the rows that may still be changing cluster at the last step."""


def sampled_clusters(term: VectorTerm, rng: np.random.Generator) -> np.ndarray:
    """Each vector's cluster, or -1 if it is not in the sample.

    A column's unit lies at random between its whole spread and the one that the prior expects in a cluster.
    Neither suits all data, and restarts should differ.
    """
    n_rows, n_clusters = len(term.vectors), term.rows.size
    size = max(LEAST_SAMPLE, ROWS_PER_CLUSTER * n_clusters, int(SAMPLED_SHARE * n_rows))
    rows = np.sort(rng.choice(n_rows, size, replace=False)) if size < n_rows else np.arange(n_rows)
    family, prior = term.family, term.table.prior
    within = family.marginals(family.mode(prior.reshape(-1, prior.shape[-1])[0]))[:, 1]
    points, clusters = _centred(term.vectors[rows]), np.full(n_rows, -1)
    whole = np.maximum(np.einsum("nd,nd->d", points, points) / len(points), within)
    points /= np.sqrt(within * (whole / within) ** rng.random())
    clusters[rows] = k_means(points, n_clusters, rng)
    return clusters


def k_means(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """From spare seeds, which are merged away, so that two clusters seldom share a centre."""
    centres = _seeds(points, n_clusters + min(n_clusters, MOST_SPARE), rng)
    for _ in range(STEPS_BEFORE_MERGING):
        labels, sizes = _step(points, centres)
    centres = _merged(centres, sizes, n_clusters, rng)
    for _ in range(MOST_STEPS):
        before, (labels, _) = labels, _step(points, centres)
        if np.count_nonzero(labels != before) <= SETTLED * len(points):
            break
    return labels


def _step(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's, which moves the centres in place. It gives the points' clusters, and their sizes."""
    labels = _nearness(points, centres).argmax(axis=0)
    sizes, sums, _ = moments(points, np.arange(len(centres))[:, None] == labels)
    np.divide(sums, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    return labels, sizes


def _merged(centres: np.ndarray, sizes: np.ndarray, n_kept: int, rng: np.random.Generator) -> np.ndarray:
    """By Ward's rule: each time, the two whose merging adds least to the squared distances."""
    sizes = sizes + 1e-9
    while len(centres) > n_kept:
        costs = distance.cdist(centres, centres, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
        costs *= rng.lognormal(0, MERGING_NOISE, costs.shape)
        np.fill_diagonal(costs, np.inf)
        kept, gone = divmod(int(costs.argmin()), len(costs))
        sizes[kept] += sizes[gone]
        centres[kept] += (centres[gone] - centres[kept]) * sizes[gone] / sizes[kept]
        centres[gone], sizes[gone] = centres[-1], sizes[-1]
        centres, sizes = centres[:-1], sizes[:-1]
    return centres


def _centred(vectors: Vectors) -> np.ndarray:
    """With each gap at its column's mean."""
    values, seen = vectors.values, vectors.seen
    if seen is None:
        return values - np.ones(len(values)) @ values / len(values)
    return (values - values.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) * seen


def _seeds(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Each is the best of a few points that are drawn by their squared distance from the seeds so far."""
    lengths, n_tries = np.einsum("nd,nd->n", points, points), CANDIDATES
    seeds, distances = list[int](), np.full(len(points), np.inf)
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
