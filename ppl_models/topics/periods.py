"""Documents' numbers or dates, cut into periods."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ppl_models.topics.formulas import complete_column, numbers

MOST_PERIODS = 100


class Periods(NamedTuple):
    """Each period has documents. Its time is their mean, and its label has their first and last values."""

    column: Any
    times: np.ndarray
    ends: np.ndarray
    """The times at which one period gives way to the next."""
    labels: pd.Index

    @classmethod
    def of(cls, metadata: pd.DataFrame, column: Any, most: int) -> Self:
        times = _times(metadata, column)
        cuts = np.histogram_bin_edges(times, most)[1:-1] if len(np.unique(times)) > most else np.unique(times)
        group = np.unique(np.digitize(times, cuts), return_inverse=True)[1]
        spans = pd.Series(times).groupby(group).agg(["idxmin", "idxmax"]).to_numpy()
        names = [_shown(metadata[column].iloc[places]) for places in spans.T]
        labels = [
            first if first == last else f"{first} to {last}" for first, last in zip(*names, strict=True)
        ]
        labels = labels if len(set(labels)) == len(labels) else [f"{i}: {x}" for i, x in enumerate(labels)]
        ends = (times[spans[:-1, 1]] + times[spans[1:, 0]]) / 2
        return cls(
            column, np.bincount(group, times) / np.bincount(group), ends, pd.Index(labels, name=column)
        )

    def codes(self, metadata: pd.DataFrame) -> np.ndarray:
        return np.searchsorted(self.ends, _times(metadata, self.column))


def _times(metadata: pd.DataFrame, column: Any) -> np.ndarray:
    if (times := numbers(values := complete_column(metadata, column))) is None:
        advice = "Convert it with pd.to_numeric or pd.to_datetime"
        raise ValueError(f"{column!r} must hold numbers or dates, not {values.iloc[0]!r}. {advice}.")
    return times.astype(float)


def _shown(values: pd.Series) -> list[str]:
    return [
        f"{each:g}" if isinstance(each, float) else str(each).removesuffix(" 00:00:00") for each in values
    ]
