"""The logistic-normal shares of new documents, by Gibbs sampling with the topics held fixed."""

import math

import numpy as np
from scipy import sparse

from inference.base.compiled import fresh_seed
from inference.summing.bags import draw_counts
from inference.summing.logistic_kernel import move_units
from inference.summing.logistic_normal import LONGEST_PATH, LogisticNormal, leaps_for, tuned_step

WARMUP, LEAST_SWEEPS, MOST_SWEEPS, WORK = 100, 400, 20_000, 2**29
"""Few documents get more sweeps, as those then cost little."""


def sample_shares(
    counts: sparse.csr_array,
    topics: np.ndarray,
    loc: np.ndarray,
    *,
    precision: np.ndarray,
    shape: LogisticNormal,
    rng: np.random.Generator,
) -> np.ndarray:
    """The posterior mean of each document's shares. `loc` has a row for each."""
    x, by_word, n_leaps = np.array(loc, order="C"), np.ascontiguousarray(topics.T), leaps_for(loc.shape[1])
    n_sweeps = int(np.clip(WORK / (len(topics) * (counts.sum() + 20 * len(x))), LEAST_SWEEPS, MOST_SWEEPS))
    log_step, acceptance = np.full(len(x), math.log(LONGEST_PATH / n_leaps / 2)), np.empty(len(x))
    (by_topic, total), given = np.zeros((2, len(x), len(topics))), (x.copy(), precision)
    bags, settings = (counts.indptr, counts.indices, counts.data), np.array([shape.columns.start, n_leaps])
    for sweep in range(WARMUP + n_sweeps):
        shares = np.exp(shape.log_shares(x))
        draw_counts(*bags, shares, by_word, fresh_seed(rng), by_topic)
        steps = np.exp(log_step) * rng.uniform(0.5, 1.2, len(x))
        move_units(
            x,
            *given,
            by_topic.astype(np.float32),
            settings,
            steps,
            np.array([fresh_seed(rng)]),
            x,
            acceptance,
        )
        if sweep < WARMUP:
            log_step = tuned_step(log_step, acceptance, 3 / (sweep + 10), n_leaps, np)
        else:
            total += shares
    return total / n_sweeps
