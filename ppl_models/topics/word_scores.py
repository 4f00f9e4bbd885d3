"""Which words say most about a topic: by probability, lift (Taddy 2012), exclusivity or FREX.

FREX is by Bischof and Airoldi (2012), in the form that R's stm gives it.
"""

import numpy as np
from scipy.stats import rankdata

from inference.base import require_choice, require_count

LEAST_COUNTS = {"probability": 0, "frex": 1, "lift": 5, "exclusivity": 5}
"""A ratio alone is highest for the rarest words, so by default it passes over them."""
WORDS_WEIGHT, TOPICS_WEIGHT = 0.5, 0.7
"""Of exclusivity in FREX: to rank words, and to score topics."""


def top_places(scores: np.ndarray, n: int) -> np.ndarray:
    """The columns of each row's `n` highest scores, highest first."""
    n = min(n, scores.shape[1])
    top = np.sort(np.argpartition(-scores, n - 1, axis=1)[:, :n], axis=1)
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), kind="stable"), 1)


def ranked_words(
    topics: np.ndarray, totals: np.ndarray, n: int, by: str, min_count: int | None
) -> np.ndarray:
    """Each topic's `n` best words. Those whose `totals` are below `min_count` come last."""
    require_count("n", n)
    require_choice("by", by, tuple(LEAST_COUNTS))
    min_count = LEAST_COUNTS[by] if min_count is None else min_count
    require_count("min_count", min_count, least=0)
    if by == "probability" and not min_count:
        return top_places(topics, n)
    scores = topics
    if by == "lift":
        scores = topics * totals.sum() / np.where(totals > 0, totals, np.inf)
    elif by != "probability":
        scores = shrunk(word_exclusivity(topics), totals)
        scores = frex(topics, scores, WORDS_WEIGHT) if by == "frex" else scores
    # Ties, and the rare words among themselves, go by probability.
    pairs = zip(topics, np.where(totals < min_count, -1, scores), strict=True)
    return np.array([np.lexsort((-topic, -score))[:n] for topic, score in pairs])


def word_exclusivity(topics: np.ndarray) -> np.ndarray:
    """P(word given topic), over its sum across the topics."""
    sums = topics.sum(axis=0)
    return np.divide(topics, sums, out=np.full(topics.shape, 1 / len(topics)), where=sums > 0)


def shrunk(exclusivity: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """James-Stein shrinkage towards even (Hausser and Strimmer 2009), which a word seen once gets in full."""
    even = 1 / len(exclusivity)
    noise = np.sum(exclusivity * (1 - exclusivity), axis=0)
    signal = (totals - 1) * np.sum((exclusivity - even) ** 2, axis=0)
    pull = np.divide(noise, signal, out=np.ones(len(totals)), where=signal > 0).clip(0, 1)
    return pull * even + (1 - pull) * exclusivity


def frex(topics: np.ndarray, exclusivity: np.ndarray, weight: float) -> np.ndarray:
    """The weighted harmonic mean of a word's two quantiles within a topic."""
    inverse = weight / rankdata(exclusivity, axis=1) + (1 - weight) / rankdata(topics, axis=1)
    return 1 / (inverse * topics.shape[1])


def topic_exclusivity(topics: np.ndarray, n_words: int) -> np.ndarray:
    """The sum of FREX over each topic's likeliest words."""
    scores = frex(topics, word_exclusivity(topics), TOPICS_WEIGHT)
    return np.take_along_axis(scores, top_places(topics, n_words), 1).sum(axis=1)
