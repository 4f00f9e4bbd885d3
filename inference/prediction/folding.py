"""The shares of new documents, with the topics held fixed."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from inference.base.compiled import CORES, in_place
from inference.base.lanes import BLOCK, load, maximum, on_stack, pad_rows, store, total
from inference.summing.bags import Bags, by_width, weigh_document
from inference.summing.tokens import spans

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
    probability, fold_span = np.empty(counts.nnz), _fold_in_for(shares.shape[1])

    def fold(span: tuple[int, int]) -> None:
        fold_span(bags, shares, *tables, probability, float(power), span)

    parts = spans(bags.starts, max(1, FOLD_IN_PART // shares.shape[1]))
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(fold, parts) if len(parts) > 1 else map(fold, parts))
    return shares[:, : len(topics)]


def prior_by_document(counts: sparse.csr_array, topics: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Kernels check no bounds, so the shapes are checked here."""
    if counts.shape[1] != topics.shape[1]:
        raise ValueError(f"The counts have {counts.shape[1]:,} words and the topics {topics.shape[1]:,}.")
    return np.broadcast_to(prior, (counts.shape[0], len(topics)))


@by_width
def _fold_in_for(fixed_width: int) -> Any:
    @in_place
    def fold(
        bags: Bags,
        by_doc: np.ndarray,
        prior: np.ndarray,
        by_word: np.ndarray,
        probability: np.ndarray,
        power: float,
        span: tuple,
    ) -> None:
        width = fixed_width or by_doc.shape[1]
        last, weights, gradient = on_stack(by_doc, width), on_stack(by_doc, width), on_stack(by_doc, width)
        for doc in range(span[0], span[1]):
            row, length = doc * width, bags.counts[bags.starts[doc] : bags.starts[doc + 1]].sum()
            per_token = 1 / (prior[doc].sum() + length)
            for _ in range(FOLD_IN_STEPS):
                for k in range(0, width, BLOCK):
                    store(last, k, load(by_doc, row + k, BLOCK))
                if power != 1:
                    for k in range(width):
                        by_doc[doc, k] **= power
                for k in range(0, width, BLOCK):
                    store(weights, k, load(by_doc, row + k, BLOCK))
                weigh_document(bags, doc, weights, by_word, gradient, probability, width, by_word, False)
                moved = 0.0
                for k in range(0, width, BLOCK):
                    expected = load(weights, k, BLOCK) * load(gradient, k, BLOCK)
                    share = (load(prior, row + k, BLOCK) + expected) * per_token
                    moved += total(maximum(share - load(last, k, BLOCK), 0))
                    store(by_doc, row + k, share)
                # Shares sum to one, so they fall by as much as they rise.
                if 2 * moved < FOLD_IN_TOLERANCE:
                    break

    return fold
