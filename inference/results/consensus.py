"""Which labels recur in several chains, where each is a row of expected counts, as a topic is of words.

Chains in different modes cannot be matched one to one. What one keeps whole, another may split in two.
"""

from typing import NamedTuple

import numpy as np

LEAST_LIKENESS = 0.85
"""The cosine above which two rows are the same label."""
LEAST_GAIN = 0.03
"""By how much the sum of two rows must be more like a third than either is, for them to be its parts."""

type Members = dict[int, tuple[int, ...]]
"""For some chains, the one label or the two that make up a recurring one. The most typical chain is first."""


class Recurring(NamedTuple):
    members: Members
    merged_in: tuple[int, ...]
    """The chains that have it only as a part of a broader label."""
    likeness: float
    """The mean cosine of the other members with the first."""


def recurring_labels(counts: np.ndarray) -> list[Recurring]:
    """Those that more than half the chains have. `counts` is chains by labels by entries."""
    n_chains, n_labels, _ = counts.shape
    rows = counts.reshape(n_chains * n_labels, -1)
    products = (rows @ rows.T).astype(float).reshape(n_chains, n_labels, n_chains, n_labels)
    covers = [[_covers(products, one, other) for other in range(n_chains)] for one in range(n_chains)]
    candidates = []
    for chain, label in np.ndindex(n_chains, n_labels):
        found = {other: each[label] for other, each in enumerate(covers[chain]) if other != chain}
        found = {other: each for other, each in found.items() if each[0] >= LEAST_LIKENESS}
        n_whole = sum(len(parts) == 1 for _, parts in found.values())
        candidates.append(
            ((n_whole, len(found), sum(cosine for cosine, _ in found.values())), chain, label, found)
        )

    is_used, recurring = np.zeros((n_chains, n_labels), bool), []
    for _, chain, label, found in sorted(candidates, key=lambda each: each[0], reverse=True):
        found = {other: each for other, each in found.items() if not is_used[other, list(each[1])].any()}
        if is_used[chain, label] or 2 * (1 + len(found)) <= n_chains:
            continue
        members = {chain: (label,)} | {other: parts for other, (_, parts) in found.items()}
        for other, parts in members.items():
            is_used[other, list(parts)] = True
        merged_in = tuple(
            o for o in range(n_chains) if o not in members and _is_part(label, covers[o][chain])
        )
        recurring.append(Recurring(members, merged_in, float(np.mean([each[0] for each in found.values()]))))
    return recurring


def _is_part(label: int, covers: list[tuple[float, tuple[int, ...]]]) -> bool:
    return any(cosine >= LEAST_LIKENESS and len(parts) == 2 and label in parts for cosine, parts in covers)


def _covers(products: np.ndarray, chain: int, other: int) -> list[tuple[float, tuple[int, ...]]]:
    """For each label of a chain, the one or two of another that are most like it, after their cosine."""
    across, within = products[chain, :, other], products[other, :, other]
    own, theirs = np.maximum(np.diag(products[chain, :, chain]), 1e-300), np.maximum(np.diag(within), 1e-300)
    labels, alone = np.arange(len(own)), across / own[:, None] ** 0.5 / theirs**0.5
    first = alone.argmax(axis=1)
    squares = theirs[first, None] + theirs + 2 * within[first]
    paired = (across[labels, first, None] + across) / own[:, None] ** 0.5 / squares**0.5
    second = paired.argmax(axis=1)
    return [
        (two, (int(i), int(j))) if two > one + LEAST_GAIN else (one, (int(i),))
        for i, j, one, two in zip(first, second, alone[labels, first], paired[labels, second], strict=True)
    ]


def across_modes(
    draws: np.ndarray, means: np.ndarray, centre: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws of the first of some chains, moved to a centre, and spread as one more chain would be.

    `means` are all those chains'. A few chains show too little of their range, so each draw adds a Gaussian
    with their covariance. That is done to square roots, in which large and small probabilities vary alike.
    """
    roots, n_chains = np.sqrt(means, dtype=np.float32), len(means)
    spread = ((1 + 1 / n_chains) / max(n_chains - 1, 1)) ** 0.5
    amounts = rng.normal(0, spread, (len(draws), n_chains)).astype(np.float32)
    moved = np.tensordot(amounts, roots - roots.mean(axis=0), 1)
    moved += np.sqrt(draws) + (np.sqrt(centre, dtype=np.float32) - roots[0])
    return np.maximum(moved, 1e-15, out=moved) ** 2
