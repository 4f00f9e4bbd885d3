"""What given tables say about data: its hidden draws, the shares of new documents, and their likelihood."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from inference.compiled import CORES, in_place, kernel
from inference.lanes import aligned_zeros, pad_rows
from inference.structure import Arrays, Structure
from inference.summing.bags import Bags, weigh_document
from inference.summing.enumeration import Enumeration, at_values
from inference.tokens import spans

FOLD_IN_STEPS = 200
FOLD_IN_TOLERANCE = 1e-5
FOLD_IN_PART = 2**17
CELLS_PER_PART = 2**22
REFRESHED_TOKENS = 4


def hidden_sampler(structure: Structure) -> Callable[[Arrays, np.random.Generator], Arrays]:
    """A function that draws the hidden values given the tables, a bounded part of the data at a time."""
    whole = Enumeration(structure)
    # Parts can be joined end to end only if every hidden draw is a unit's own.
    n_parts = -(-whole.levels[0].n_values * whole.n_units // CELLS_PER_PART) if len(whole.levels) == 1 else 1
    parts = [
        Enumeration(whole.subset(units))
        for units in np.array_split(np.arange(whole.n_units), min(n_parts, whole.n_units))
    ]

    def draw(tables: Arrays, rng: np.random.Generator) -> Arrays:
        drawn = [part.draw_hidden(at_values(tables), rng) for part in parts]
        return {name: np.concatenate([each[name] for each in drawn]) for name in drawn[0]}

    return draw


def fold_in(
    counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray, power: float = 1.0
) -> np.ndarray:
    """Each document's shares with the topics held fixed: its prior plus its expected counts, normalised.

    The fixed point is unique, and each document reaches it alone, so its batch makes no difference. A
    `power` below one tempers the weights.
    """
    prior = _checked(counts, topics, prior)
    shares = pad_rows(prior / prior.sum(axis=1, keepdims=True), np.float64)
    bags, tables = Bags.of(counts), (pad_rows(prior, np.float64), pad_rows(topics.T**power, np.float64))
    probability = np.empty(counts.nnz)

    def fold(span: tuple[int, int]) -> None:
        _fold_in(
            bags, shares, *tables, probability, float(power), span, aligned_zeros((2, shares.shape[1]), float)
        )

    parts = spans(bags.starts, max(1, FOLD_IN_PART // shares.shape[1]))
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(fold, parts) if len(parts) > 1 else map(fold, parts))
    return shares[:, : len(topics)]


def document_log_likelihood(
    counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray, particles: int, rng: np.random.Generator
) -> np.ndarray:
    """For each document, the log of an unbiased estimate of P(words given the length, prior and topics).

    It goes left to right (Wallach et al. 2009) as a particle filter, whose resampling removes the bias.
    """
    prior, by_word = _checked(counts, topics, prior), np.array(topics.T, float, order="C")
    documents = np.split(np.repeat(counts.indices, counts.data), counts.sum(axis=1).cumsum()[:-1])
    # The probability is the same in any order, and a mixed one keeps the weights even.
    return np.array(
        [
            _filter(rng.permutation(words), by_word, np.array(alpha), particles, rng)
            for words, alpha in zip(documents, prior, strict=False)
        ]
    )


def _checked(counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray) -> np.ndarray:
    if counts.shape[1] != topics.shape[1]:
        raise ValueError(f"The counts have {counts.shape[1]:,} words and the topics {topics.shape[1]:,}.")
    return np.broadcast_to(prior, (counts.shape[0], len(topics)))


@in_place
def _fold_in(
    bags: Bags,
    by_doc: np.ndarray,
    prior: np.ndarray,
    by_word: np.ndarray,
    probability: np.ndarray,
    power: float,
    span: tuple,
    scratch: np.ndarray,
) -> None:
    weights, pull = scratch[0], scratch[1]
    for doc in range(span[0], span[1]):
        shares = by_doc[doc]
        mass = prior[doc].sum() + bags.counts[bags.starts[doc] : bags.starts[doc + 1]].sum()
        for _ in range(FOLD_IN_STEPS):
            for k in range(len(shares)):
                weights[k] = shares[k] if power == 1 else shares[k] ** power
            weigh_document(bags, doc, weights, by_word, pull, probability, len(pull), by_word, False)
            moved = 0.0
            for k in range(len(shares)):
                share = (prior[doc, k] + weights[k] * pull[k]) / mass
                moved, shares[k] = moved + abs(share - shares[k]), share
            if moved < FOLD_IN_TOLERANCE:
                break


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
