"""How well a column predicts labels that are left out one at a time, in a bounded sample of the rows.

Odds are classes by rows: the log of each class's probability over that of the row's own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_models.classify.features import Feature

MOST_LABELLED, MOST_UNLABELLED, MOST_CLASSES = 4000, 1000, 32
"""Of the rows and classes that a choice looks at."""
WORST_LOSS = 10.0
"""No one held-out row costs more than this in log probability, so that an outlier does not decide."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of the table's rows, with their classes renumbered, and -1 where they have none."""

    rows: np.ndarray
    label: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, label: np.ndarray, n_classes: int) -> Sample:
        """An equal room for each class, so that a rare one is heard. The same labels give the same rows."""
        sizes, n_kept = np.bincount(label + 1, minlength=n_classes + 1), min(n_classes, MOST_CLASSES)
        largest = np.sort(np.argsort(-sizes[1:], kind="stable")[:n_kept])
        rooms = {-1: MOST_UNLABELLED} | dict.fromkeys(largest.tolist(), MOST_LABELLED // n_kept)
        rng = np.random.default_rng(0)
        groups = [
            rng.choice(np.flatnonzero(label == k), min(room, sizes[k + 1]), replace=False)
            for k, room in rooms.items()
        ]
        renumbered = np.repeat(np.arange(-1, n_kept), list(map(len, groups)))
        return cls(np.concatenate(groups), renumbered, n_kept)

    def with_rows(self, rows: np.ndarray) -> Sample:
        """With some more rows, unlabelled."""
        return Sample(
            np.append(self.rows, rows), np.append(self.label, np.full(len(rows), -1)), self.n_classes
        )


def left_out_odds(feature: Feature, data: Any, label: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From each cell's log predictive given all the other rows, whose `counts` include its own."""
    posterior = feature.prior + counts
    scores = np.ascontiguousarray(feature.log_predictive(data, posterior).T)
    # Rounding can leave nothing of a class's sums once an outlier is taken out of them.
    with np.errstate(divide="ignore", invalid="ignore"):
        own = feature.log_left_out(data, label, posterior)
    scores -= np.where(np.isfinite(own), own, scores.min(axis=0))
    scores[label, np.arange(len(label))] = 0
    return scores


def prior_odds(sizes: np.ndarray, label: np.ndarray) -> np.ndarray:
    logs = np.log(sizes + 1.0)
    return logs[:, None] - logs[label]


def log_chances(odds: np.ndarray, worst: float = WORST_LOSS) -> np.ndarray:
    """The log probability of each row's own class."""
    return -np.log(np.exp(odds.clip(-50, worst)).sum(axis=0))


def held_out(feature: Feature, data: Any, label: np.ndarray, n_classes: int) -> float:
    """The sum over rows of log P(class given its cell and all the other rows)."""
    odds = left_out_odds(feature, data, label, feature.counts(data, label, n_classes))
    return float(log_chances(odds + prior_odds(np.bincount(label, minlength=n_classes), label)).sum())
