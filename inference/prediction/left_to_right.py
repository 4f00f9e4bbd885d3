"""The likelihood of new documents under given topics, with their shares integrated out."""

import math

import numpy as np
from scipy import sparse

from inference.base.compiled import kernel
from inference.prediction.folding import prior_by_document

REFRESHED_TOKENS = 4


def document_log_likelihood(
    counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray, particles: int, rng: np.random.Generator
) -> np.ndarray:
    """For each document, the log of an unbiased estimate of P(words given the length, prior and topics).

    It goes left to right (Wallach et al. 2009) as a particle filter, whose resampling removes the bias.
    """
    prior, by_word = prior_by_document(counts, topics, prior), np.array(topics.T, float, order="C")
    documents = np.split(np.repeat(counts.indices, counts.data), counts.sum(axis=1).cumsum()[:-1])
    # The probability is the same in any order, and a mixed one keeps the weights even.
    return np.array(
        [
            _filter(rng.permutation(words), by_word, np.array(alpha), particles, rng)
            for words, alpha in zip(documents, prior, strict=False)
        ]
    )


@kernel
def _filter(
    words: np.ndarray, by_word: np.ndarray, alpha: np.ndarray, particles: int, rng: np.random.Generator
) -> float:
    n_topics, log_likelihood = len(alpha), 0.0
    in_doc, topic = np.zeros((particles, n_topics)), np.zeros((particles, len(words)), np.int32)
    cumulative, weights, children = np.empty(n_topics), np.empty(particles), np.empty(particles, np.int64)

    def weigh(particle: int, token: int) -> float:
        mass = 0.0
        for k in range(n_topics):
            mass += (in_doc[particle, k] + alpha[k]) * by_word[words[token], k]
            cumulative[k] = mass
        return mass

    def assign(particle: int, token: int) -> None:
        target, chosen = rng.random() * weigh(particle, token), 0
        for k in range(n_topics - 1):
            chosen += cumulative[k] <= target
        topic[particle, token] = chosen
        in_doc[particle, chosen] += 1

    for token in range(len(words)):
        for particle in range(particles):
            weights[particle] = weigh(particle, token)
        mean = weights.mean()
        log_likelihood += math.log(mean / (token + alpha.sum()))
        # Systematic resampling, in place: a particle with no child is overwritten by one with several.
        edges = np.minimum(np.floor(np.cumsum(weights) / mean + rng.random()), particles)
        edges[-1], parent = particles, 0
        children[0], children[1:] = edges[0], np.diff(edges)
        for childless in np.flatnonzero(children == 0):
            while children[parent] < 2:
                parent += 1
            children[parent] -= 1
            in_doc[childless], topic[childless, :token] = in_doc[parent], topic[parent, :token]
        for particle in range(particles):
            assign(particle, token)
            for _ in range(min(token, REFRESHED_TOKENS)):
                earlier = int(rng.random() * token)
                in_doc[particle, topic[particle, earlier]] -= 1
                assign(particle, earlier)
    return log_likelihood
