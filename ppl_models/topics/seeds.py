"""What the documents say of seeded topics, apart from what the seeds' pseudo-counts assume."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

ENOUGH_DOCUMENTS = 5000
LEAST_STANDARD_ERRORS = 2


def seed_tokens(counts: sparse.csr_array, shares: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """Topics by words: the tokens that each topic is expected to have, of the words that both arrays hold."""
    entries = counts.tocoo()
    doc, word = entries.coords
    ratios = entries.data / np.einsum("nk,kn->n", shares[doc], topics[:, word])
    return topics * (sparse.csr_array((ratios, (word, doc)), counts.shape[::-1]) @ shares).T


def are_anchored(
    seeds: np.ndarray,
    parts: Iterable[sparse.csr_array],
    shares_of: Callable[[sparse.csr_array], np.ndarray],
    usual_shares: np.ndarray,
) -> dict[int, bool]:
    """For each seeded topic, whether it is the one that stands out in the documents that have its seeds.

    The prior draws a seed's own tokens to its topic whatever that is about, so only the other words count.

    Args:
        seeds: Topics by words, and not zero for a seed.
        parts: The training documents' counts.
        shares_of: The topic shares of some documents, from their words alone.
        usual_shares: The topics' shares of all tokens.
    """
    seeded = np.flatnonzero(seeds.any(axis=1)).tolist()
    contexts: dict[int, list[np.ndarray]] = {topic: [] for topic in seeded}
    weights: dict[int, list[np.ndarray]] = {topic: [] for topic in seeded}
    rng = np.random.default_rng(0)
    for part in parts:
        for topic in seeded:
            if (wanted := ENOUGH_DOCUMENTS - sum(map(len, weights[topic]))) > 0:
                documents, n_seeds = _around_seeds(part, np.flatnonzero(seeds[topic]), wanted, rng)
                if len(n_seeds):
                    contexts[topic].append(shares_of(documents))
                    weights[topic].append(n_seeds)

    def is_anchored(topic: int) -> bool:
        if not weights[topic]:
            return False
        weight = np.concatenate(weights[topic]) / sum(map(np.sum, weights[topic]))
        excess = np.concatenate(contexts[topic]) - usual_shares
        mean = weight @ excess
        error = np.linalg.norm(weight * (excess[:, topic] - mean[topic]))
        # Two seeded topics may share a theme.
        rival = np.delete(mean, seeded).max(initial=0)
        return bool(mean[topic] + 1e-6 >= max(rival, LEAST_STANDARD_ERRORS * error))

    return {topic: is_anchored(topic) for topic in seeded}


def _around_seeds(
    counts: sparse.csr_array, words: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[sparse.csr_array, np.ndarray]:
    """The documents with seeds, each less one of them, and how many seed tokens each had."""
    seeds = counts[:, words]
    docs = np.sort(rng.permutation(np.flatnonzero(seeds.sum(axis=1)))[:most])
    seeds, counts = seeds[docs], counts[docs]
    # A document's other seeds are evidence, or a theme whose words are all seeds would have none.
    hidden = words[seeds.argmax(axis=1)] if len(docs) else docs
    counts.data[counts.indices == np.repeat(hidden, np.diff(counts.indptr))] = 0
    counts.eliminate_zeros()
    return counts, seeds.sum(axis=1)
