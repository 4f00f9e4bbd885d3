"""Split some topics in two, and merge those that are most alike."""

import numpy as np

from inference.backends.topic_search.tempered import TopicCounts

LARGER_HALF = 0.95


def split(counts: TopicCounts, topics: np.ndarray, rng: np.random.Generator) -> TopicCounts:
    """Each document gives most of such a topic to one half, by a coin's toss. The new halves come last."""
    by_doc, by_word = (np.concatenate([each, each[:, topics]], axis=1) for each in counts)
    new = slice(-len(topics), None)
    by_doc[:, new] *= np.where(rng.random((len(by_doc), len(topics))) < 0.5, LARGER_HALF, 1 - LARGER_HALF)
    by_word[:, new] /= 2
    for each in (by_doc, by_word):
        each[:, topics] = np.maximum(each[:, topics] - each[:, new], 0)
    return TopicCounts(by_doc, by_word)


def merged(counts: TopicCounts, n_pairs: int, apart: tuple[int, int] | None) -> TopicCounts:
    """The cheapest pairs that share no topic, other than the one to be kept `apart`."""
    costs, kept, emptied = _merging_costs(counts.by_doc) + _merging_costs(counts.by_word), [], []
    np.fill_diagonal(costs, np.inf)
    if apart:
        costs[apart] = costs[apart[::-1]] = np.inf
    for _ in range(n_pairs):
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        costs[pair], costs[:, pair] = np.inf, np.inf
        kept.append(pair[0])
        emptied.append(pair[1])
    for each in counts:
        each[:, kept] += each[:, emptied]
    return TopicCounts(*(np.delete(each, emptied, axis=1) for each in counts))


def _merging_costs(counts: np.ndarray) -> np.ndarray:
    """Ward's criterion on Hellinger distances, which is near the likelihood that a merge loses."""
    roots, sizes = np.sqrt(counts), counts.sum(axis=0, dtype=float) + 1e-9
    products = np.outer(sizes, sizes)
    return (products - roots.T @ roots * np.sqrt(products)) / np.add.outer(sizes, sizes)
