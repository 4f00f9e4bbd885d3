"""Columns that repeat what others say, which naive Bayes would count as fresh evidence.

As in selective naive Bayes (Langley and Sage 1994), a column is left out of predictions if held-out labels
are clearly better predicted without it. Its table is learnt like any other, and it counts in any row that
lacks the column most like it.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.classify.features import Column, LogNormal, Measured, Scalar
from ppl_models.classify.held_out import Sample, left_out_odds, log_chances, prior_odds
from ppl_models.classify.rows import Rows

PASSES = 2
MARGIN = 2.0
"""What leaving a column out must gain, in the log probability of all the held-out labels."""
WORST_LOSS = 5.0
"""For one row. Columns that repeat each other still help, so a few sure mistakes must not decide."""
MOST_KEPT_ODDS = 2**22
ALIKE = 0.9
"""The correlation above which two amounts are large in the same rows."""


def mark_redundant(rows: Rows, sample: Sample, declared: Collection[Any]) -> None:
    """Set `stands_in_for` on each redundant feature that is not `declared`."""
    known, label = sample.rows[sample.label >= 0], sample.label[sample.label >= 0]
    columns = [(feature, data[known]) for feature, data in rows.items() if isinstance(feature, Scalar)]
    optional = [i for i, (feature, _) in enumerate(columns) if feature.name not in declared]
    if len(columns) < 2 or not optional or not len(label):
        return

    @lru_cache(MOST_KEPT_ODDS // (len(label) * sample.n_classes))
    def odds_of(i: int) -> np.ndarray:
        feature, data = columns[i]
        odds = left_out_odds(feature, data, label, feature.counts(data, label, sample.n_classes))
        odds[:, feature.is_gap(data)] = 0
        return odds

    prior = prior_odds(np.bincount(label, minlength=sample.n_classes), label)
    total, alone = prior.copy(), np.empty((len(columns), len(label)), np.float32)
    for i in range(len(columns)):
        total += odds_of(i)
        alone[i] = log_chances(prior + odds_of(i))
    alone -= log_chances(prior)
    is_used, fit = np.ones(len(columns), bool), log_chances(total, WORST_LOSS).sum()
    # The weakest go first, so that the best of several alike is the one to stay.
    optional.sort(key=lambda i: (alone[i].sum(), -i))
    for _ in range(PASSES):
        for i in optional:
            other = total - odds_of(i) if is_used[i] else total + odds_of(i)
            gain = log_chances(other, WORST_LOSS).sum() - fit
            if (gain > MARGIN and is_used.sum() > 1) if is_used[i] else gain > -MARGIN:
                is_used[i], total, fit = not is_used[i], other, fit + gain
        if is_used.all():
            return
    used, unused = np.flatnonzero(is_used), np.flatnonzero(~is_used)
    alone /= np.linalg.norm(alone, axis=1, keepdims=True) + 1e-9
    for spare, nearest in zip(unused, (alone[unused] @ alone[used].T).argmax(axis=1), strict=True):
        columns[spare][0].stands_in_for = columns[used[nearest]][0]


def sharing_tails(features: list[Column], table: pd.DataFrame, declared: Collection[Any]) -> list[LogNormal]:
    """The lognormal columns, not `declared`, that are large in the same rows as another column.

    Without labels, one column cannot tell skew from a class that lies in its tail. But columns are
    independent within a class, so a tail that two share is a class, which logarithms would hide.
    """
    measured = [each for each in features if isinstance(each, Measured)]
    skewed = {
        i: each
        for i, each in enumerate(measured)
        if isinstance(each, LogNormal) and each.name not in declared
    }
    if not skewed:
        return []
    numbers = pd.DataFrame({i: each.unit.numbers(table[each.name]) for i, each in enumerate(measured)})
    numbers /= numbers.abs().max()
    centred = numbers - numbers.mean()
    unit = (centred / np.sqrt((centred**2).sum())).fillna(0).to_numpy()
    return [each for i, each in skewed.items() if np.delete(unit[:, i] @ unit, i).max(initial=0) > ALIKE]
