"""Numbers as categories: a cell for each distinct value, or for each range of values."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppl_models.classify.categories import Discrete
from ppl_models.classify.features import Measured
from ppl_models.classify.units import Unit

HALFWAY = 0.499_999
"""Just short of it, so that rounding does not decide for a new value that lies midway between two."""


class Binned(Discrete, Measured):
    """Each bin runs from one of `lows` to one of `highs`. Any other number falls in the nearest."""

    def __init__(
        self,
        name: Any,
        site: str,
        unit: Unit,
        lows: ArrayLike,
        highs: ArrayLike,
        concentration: float,
    ) -> None:
        super().__init__(name, site, unit)
        self.lows, self.highs = np.array(lows, float), np.array(highs, float)
        self.prior = np.full(len(self.lows), float(concentration))
        self._edges = (1 - HALFWAY) * self.highs[:-1] + HALFWAY * self.lows[1:]

    @property
    def form(self) -> str:  # type: ignore[override]
        if (self.lows < self.highs).any():
            return "binned"
        return "boolean" if self.lows.tolist() == [0, 1] else "categorical"

    @property
    def values(self) -> pd.Index:  # type: ignore[override]
        ends = np.append(self.lows, self.highs)
        is_whole = not (ends % 1).any() and np.abs(ends).max() < 2**53
        points = pd.Index(self.unit.points(ends.astype(int) if is_whole else ends))
        lows, highs = points[: len(self.lows)], points[len(self.lows) :]
        return pd.IntervalIndex.from_arrays(lows, highs, "both") if self.form == "binned" else lows

    def settings(self) -> dict[str, Any]:
        return {"lows": self.lows.tolist(), "highs": self.highs.tolist(), "concentration": self.prior[0]}

    def code(self, numbers: np.ndarray) -> np.ndarray:
        codes = self._edges.searchsorted(numbers).astype(np.min_scalar_type(-len(self.lows) - 1))
        codes[np.isnan(numbers)] = -1
        return codes


def even_bins(distinct: np.ndarray, sizes: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The lows and highs of about `n_bins` bins of equal size. A value that fills one has it to itself."""
    through = sizes.cumsum()
    place = ((through - sizes / 2) * n_bins / through[-1]).astype(int)
    alone = sizes * n_bins >= through[-1]
    ends = (np.diff(place) > 0) | alone[1:] | alone[:-1]
    return distinct[np.append(True, ends)], distinct[np.append(ends, True)]
