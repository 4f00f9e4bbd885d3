"""A shortcut for the warm-up of models that can switch topics off.

Two copies of one topic trade documents in a random walk, so single-site sampling takes thousands of sweeps
to empty one of them, though the posterior is all but sure that there is only one.
"""

import numpy as np
from scipy import sparse

from inference.structure.broadcast import compact
from inference.structure.families import DIRICHLET
from inference.summing.tokens import TokenPattern

MERGES_BETWEEN = 0.4, 0.9
"""The part of the warm-up in which topics are merged."""

N_ROUNDS = 10


def can_drop_topics(pattern: TokenPattern) -> bool:
    """Whether each topic's weight is inferred, and nothing else tells the topics apart."""
    rule = pattern.shares.rule
    weighted = bool(rule and rule.factors and (1,) in rule.factors.values())
    return weighted and len(compact(pattern.shares.prior)) == len(compact(pattern.topics.prior)) == 1


def round_at(warmth: float) -> int:
    """A number that rises whenever a round of merging is due."""
    first, last = MERGES_BETWEEN
    return int(np.clip(np.ceil(N_ROUNDS * (warmth - first) / (last - first)), 0, N_ROUNDS))


def merged_numbers(counts: sparse.sparray | np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each topic's number after those are joined whose words are better explained by one distribution."""
    rows = sparse.csr_array(counts, dtype=float)
    sizes, numbers = rows.sum(axis=1), np.arange(rows.shape[0])
    roots = (sparse.diags_array(1 / np.maximum(sizes, 1)) @ rows).sqrt()
    likeness = (roots @ roots.T).toarray() - 2 * np.eye(len(numbers))
    dense = rows.toarray()
    for topic in np.argsort(sizes):
        other = numbers[likeness[topic].argmax()]
        if sizes[topic] and other != topic:
            pair = dense[[topic, other]]
            joined = pair.sum(axis=0, keepdims=True)
            if DIRICHLET.log_evidence(prior, joined) > DIRICHLET.log_evidence(prior, pair):
                dense[other], numbers[numbers == topic] = joined[0], other
    return numbers
