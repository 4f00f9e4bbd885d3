"""Labels to start from, by clustering the hidden elements of any program.

Where all labels are fitted alike, an element's log weight moves with the continuous sites in a way that
tells what it is like. That is a random projection of its Fisher score, which does not depend on the scale of
the data. For the nodes of a graph it is a projection of their links, so this is spectral clustering.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from inference.structure.factors import FactorGraph, Values

MOST_CLUSTERED, N_CANDIDATES, N_ROUNDS = 4000, 4, 8


def random_hidden(n_values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(n_values)) * n_values).astype(np.int32)


def scores(graph: FactorGraph, draws: Iterable[Values], rng: np.random.Generator) -> np.ndarray:
    """Hidden elements by features, of which there is one for each draw after the first."""
    factors = [each for each in graph.factors if each.sizes and each.n_keys > 1]
    shares = [np.bincount(each.key, minlength=each.n_keys) / len(each.key) for each in factors]
    features = []
    for number, pair in enumerate(pairwise([each.table(values) for each in factors] for values in draws)):
        feature = np.zeros(len(graph.n_values), np.float32)
        for factor, share, before, after in zip(factors, shares, *pair, strict=True):
            with np.errstate(invalid="ignore"):
                change = np.nan_to_num(after - before, posinf=0, neginf=0)
            change = (change - share @ change).ravel()
            # The other elements that it reads have random values.
            hidden = random_hidden(graph.n_values, rng) if len(factor.sizes) > 1 else None
            places = factor.key * factor.shape[1] if hidden is None else factor.places(hidden)
            for own, size, stride in zip(factor.scope.T, factor.sizes, factor.strides, strict=True):
                offset = (number % size - (0 if hidden is None else hidden[own])) * stride
                feature += np.bincount(own, change[places + offset], len(feature))
        features.append(feature)
    return np.transpose(features)


def clustered(features: np.ndarray, n_values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A value for each hidden element. Those with as many values are clustered together."""
    hidden = random_hidden(n_values, rng)
    for n_labels in np.flatnonzero(np.bincount(n_values)).tolist():
        if len(own := np.flatnonzero(n_values == n_labels)) > n_labels > 1:
            some = features[rng.choice(own, min(len(own), MOST_CLUSTERED), replace=False)].astype(float)
            middle = some.mean(0)
            axes = np.linalg.eigh((some - middle).T @ (some - middle))[1][:, -rng.integers(1, 2 * n_labels) :]
            centres = _centres((some - middle) @ axes, n_labels, rng) @ axes.T + middle
            hidden[own] = _nearest(features if len(own) == len(features) else features[own], centres)
    return hidden


def _centres(points: np.ndarray, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """By greedy k-means++ (Arthur and Vassilvitskii 2007), and a few of Lloyd's rounds."""
    centres = [points[rng.integers(len(points))]]
    gaps = np.sum((points - centres[0]) ** 2, 1)
    while len(centres) < n_labels:
        chances = gaps + np.finfo(float).tiny
        tried = points[rng.choice(len(points), N_CANDIDATES, p=chances / chances.sum())]
        left = np.minimum(gaps, np.sum((points - tried[:, None]) ** 2, -1))
        best = left.sum(1).argmin()
        centres, gaps = [*centres, tried[best]], left[best]
    # In order along some line, since a program may want its labels in order.
    found = np.array(centres)
    found = found[np.argsort(found @ rng.normal(size=found.shape[1]))]
    for _ in range(N_ROUNDS):
        members = np.eye(n_labels)[_nearest(points, found)]
        sizes = members.sum(0)[:, None]
        found = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), found)
    return found


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    centres = centres.astype(points.dtype)
    return np.argmax(points @ centres.T - np.sum(centres**2, 1) / 2, 1)
