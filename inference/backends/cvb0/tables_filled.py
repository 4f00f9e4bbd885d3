"""The expected number of tables that each count fills, given beliefs (Teh, Kurihara and Welling 2008).

A concentration is told by how many counts are zero, which their means do not show. So the expectation is
P(n > 0) times its value given n > 0, to second order. The tokens of a row draw each other to a topic, so
P(n = 0) is larger, and n varies more, than if their beliefs were independent.
"""

import numpy as np
from scipy import special

from inference.base.compiled import kernel


def expected_tables(
    row: np.ndarray, repeats: np.ndarray, beliefs: np.ndarray, counts: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """`row` is each entry's document or word. `counts` and `prior` have padded rows for those."""
    empty, variance = _moments(row, repeats, beliefs, counts, prior)
    # A count that is all but surely zero fills one table at most.
    filled, cells = 1 - empty, empty < 0.999
    a, n, used = np.broadcast_to(prior, counts.shape)[cells].astype(float), counts[cells], filled[cells]
    mean = np.maximum(n / used, 1)
    spread = np.maximum(variance[cells] * (1 + n / (a + 1)) / used - (1 - used) * mean**2, 0)
    curvature = -(1 + 1 / (a + mean)) / (a + mean) ** 2
    tables = a * (special.digamma(a + mean) - special.digamma(a) + spread * curvature / 2)
    filled[cells] *= np.maximum(tables, 1)
    return filled


@kernel
def _moments(
    row: np.ndarray, repeats: np.ndarray, beliefs: np.ndarray, counts: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """P(n = 0) by the chain rule, in which a token's odds lose what the tokens before it gave them."""
    later, empty, variance = counts.copy(), np.ones(counts.shape), np.zeros_like(counts)
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-30)
    for entry, r in enumerate(row):
        a = prior[min(r, len(prior) - 1)]
        for _ in range(repeats[entry]):
            for k in range(len(a)):
                p = beliefs[entry, k]
                later[r, k] -= p
                kept = (a[k] + max(later[r, k], zero)) / max(a[k] + max(counts[r, k] - p, zero), tiny)
                q = max(one - p, np.float32(1e-7))
                empty[r, k] *= 1 - np.float64(p * kept / (q + p * kept))
                variance[r, k] += p * q
    return empty, variance
