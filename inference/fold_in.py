"""The shares of new documents, with the topics held fixed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from inference.compiled import CORES, in_place
from inference.lanes import aligned_zeros, pad_rows
from inference.summing.bags import Bags, weigh_document
from inference.tokens import spans

FOLD_IN_STEPS = 200
FOLD_IN_TOLERANCE = 1e-5
FOLD_IN_PART = 2**17


def fold_in(
    counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray, power: float = 1.0
) -> np.ndarray:
    """Each document's shares with the topics held fixed: its prior plus its expected counts, normalised.

    The fixed point is unique, and each document reaches it alone, so its batch makes no difference. A
    `power` below one tempers the weights.
    """
    prior = prior_by_document(counts, topics, prior)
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


def prior_by_document(counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Kernels check no bounds, so the shapes are checked here."""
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
