"""Columns that repeat what others say, which naive Bayes would count as fresh evidence.

As in selective naive Bayes (Langley and Sage 1994), a column is left out of predictions if held-out labels
are clearly better predicted without it. Its table is learnt like any other, and it counts in any row that
lacks the column most like it.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from ppl_models.classify.choice import Sample, left_out_scores, log_chances
from ppl_models.classify.features import Scalar
from ppl_models.classify.rows import Rows

PASSES = 2
MARGIN = 2.0
"""What leaving a column out must gain, in the log probability of all the held-out labels."""
WORST_LOSS = 5.0
"""For one row. Columns that repeat each other still help, so a few sure mistakes must not decide."""


def mark_redundant(rows: Rows, sample: Sample, declared: Collection[Any]) -> None:
    """Set `stands_in_for` on each redundant feature that is not `declared`."""
    known, label = sample.rows[sample.label >= 0], sample.label[sample.label >= 0]
    columns = [(feature, data[known]) for feature, data in rows.items() if isinstance(feature, Scalar)]
    optional = [i for i, (feature, _) in enumerate(columns) if feature.name not in declared]
    if len(columns) < 2 or not optional or not len(label):
        return

    def scores_of(i: int) -> np.ndarray:
        feature, data = columns[i]
        scores, seen = np.zeros((len(label), sample.n_classes)), ~feature.is_gap(data)
        counts = feature.counts(data, label, sample.n_classes)
        scores[seen] = left_out_scores(feature, data[seen], label[seen], counts)
        return scores

    prior = np.log(np.bincount(label, minlength=sample.n_classes) + 1.0)
    total, alone = np.tile(prior, (len(label), 1)), np.empty((len(columns), len(label)), np.float32)
    for i in range(len(columns)):
        total += (scores := scores_of(i))
        alone[i] = log_chances(prior + scores, label) - log_chances(
            np.broadcast_to(prior, scores.shape), label
        )
    is_used, fit = np.ones(len(columns), bool), log_chances(total, label, WORST_LOSS).sum()
    for _ in range(PASSES):
        # The weakest go first, so that the best of several alike is the one to stay.
        for i in sorted(optional, key=lambda i: (alone[i].sum(), -i)):
            other = total - scores_of(i) if is_used[i] else total + scores_of(i)
            gain = log_chances(other, label, WORST_LOSS).sum() - fit
            if (gain > MARGIN and is_used.sum() > 1) if is_used[i] else gain > -MARGIN:
                is_used[i], total, fit = not is_used[i], other, fit + gain
        if is_used.all():
            return
    used, unused = np.flatnonzero(is_used), np.flatnonzero(~is_used)
    alone /= np.linalg.norm(alone, axis=1, keepdims=True) + 1e-9
    for spare, nearest in zip(unused, (alone[unused] @ alone[used].T).argmax(axis=1), strict=True):
        columns[spare][0].stands_in_for = columns[used[nearest]][0]
