"""Where each sequence lies among the steps, and what the user calls them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Timeline:
    """Sequences laid end to end.

    Attributes:
        names: Of the sequences. None for one that was given alone.
        labels: The index of the rows as they were given, or None to number each sequence's steps.
        rows: Each step's place among the given rows, if they were in another order.
    """

    lengths: np.ndarray
    names: pd.Index | None = None
    labels: pd.Index | None = None
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def is_first(self) -> np.ndarray:
        flags = np.zeros(len(self), bool)
        flags[self.starts[self.lengths > 0]] = True
        return flags

    @property
    def sequence(self) -> np.ndarray:
        """The one that each step is in."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def position(self) -> np.ndarray:
        """Each step's place in its sequence."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths)

    @property
    def sequence_index(self) -> pd.Index:
        return pd.RangeIndex(1, name="sequence") if self.names is None else self.names

    @property
    def index(self) -> pd.Index:
        if self.labels is not None:
            return self.labels
        steps = pd.RangeIndex(self.lengths.max(), name="step")
        if self.names is None:
            return steps
        levels: Any = [self.names, steps]
        codes: Any = [self.sequence, self.position]
        return pd.MultiIndex(levels, codes, names=[self.names.name, "step"], verify_integrity=False)

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Something of each step, in the order of `index`."""
        if self.rows is None:
            return values
        placed = np.empty_like(values)
        placed[self.rows] = values
        return placed

    def ahead(self, steps: int) -> Timeline:
        """What follows each sequence. A lone one's index is carried on if it is evenly spaced."""
        if self.names is None:
            labels = _continued(self.index, steps)
        else:
            labels = pd.MultiIndex.from_product([self.names, _ahead(steps)])
        return Timeline(np.full(len(self.lengths), steps), self.names, labels)


def _ahead(steps: int) -> pd.Index:
    return pd.RangeIndex(1, steps + 1, name="ahead")


def _continued(index: pd.Index, steps: int) -> pd.Index:
    if isinstance(index, pd.DatetimeIndex):
        if frequency := index.freq or pd.DatetimeIndex(index.copy(), freq="infer").freq:
            return pd.date_range(index[-1], periods=steps + 1, freq=frequency, name=index.name)[1:]
    elif isinstance(index, pd.PeriodIndex) or index.dtype.kind in "iu":
        ticks = index.asi8 if isinstance(index, pd.PeriodIndex) else index.to_numpy(np.int64)
        if len(gaps := np.unique(np.diff(ticks))) == 1 and gaps[0] > 0:
            return index[[-1] * steps] + gaps[0] * np.arange(1, steps + 1)
    return _ahead(steps)
