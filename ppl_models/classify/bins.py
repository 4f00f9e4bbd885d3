"""Numbers as categories: a cell for each distinct value, or for each range of values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppl_models.classify.categories import Discrete
from ppl_models.classify.features import Measured
from ppl_models.classify.units import Unit

BINS = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32])
COMMON, COMMON_AT_AN_END = 0.3, 0.1
"""The share of rows that makes one value too common for any smooth shape. Between the ends, a narrow class
of rounded measurements can crowd on to one value too."""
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

    def cells(self, data: np.ndarray) -> np.ndarray:
        return np.eye(len(self.lows))[data]


class Binnings:
    """Ways to bin some values: in 2 to about 32 bins of equal size, and one for each value if they repeat.

    A value that fills a bin has it to itself. The bins of all the ways are in one list, so that they can be
    scored at once, and `which` says whose each is.
    """

    def __init__(self, distinct: np.ndarray, sizes: np.ndarray, make: Callable[..., Binned]) -> None:
        """`make` takes the bins' lows and highs."""
        self._distinct, self._sizes, self._make = distinct, sizes, make
        self._n_rows = n_rows = sizes.sum()
        wanted = BINS[(BINS == 2) | ((len(distinct) > BINS) & (n_rows >= 4 * BINS))]
        if 2 < len(distinct) <= n_rows / 2:
            wanted = np.append(wanted, n_rows)
        place = np.floor((sizes.cumsum() - sizes / 2) * wanted[:, None] / n_rows)
        alone, edges = sizes >= n_rows / wanted[:, None], np.ones(place.shape, bool)
        edges[:, 1:] = (place[:, 1:] > place[:, :-1]) | alone[:, 1:] | alone[:, :-1]
        starts = np.flatnonzero(edges)
        self.which, self._first = np.divmod(starts, len(distinct))
        self._last = np.append(starts[1:] - 1, -1) % len(distinct)
        self.n_bins = np.bincount(self.which)

    def __len__(self) -> int:
        return len(self.n_bins)

    def __getitem__(self, i: int) -> Binned:
        own = self.which == i
        return self._make(self._distinct[self._first[own]], self._distinct[self._last[own]])

    def totals(self, counts: np.ndarray) -> np.ndarray:
        """From classes by values to classes by bins."""
        through = counts.cumsum(axis=1)
        return through[:, self._last] - through[:, self._first] + counts[:, self._first]

    def with_shape(self) -> np.ndarray:
        """The ways that may be chosen for their evidence alone.

        Bins fit any values, but forget their order, which is what carries a few labels to other rows. So they
        stand only if they are few, and are codes or set apart a common value, such as an amount of zero.
        """
        n_values, sizes = len(self._distinct), self._sizes
        if sizes.max() < 2:
            return np.empty(0, int)
        are_few = self.n_bins**2 <= 2 * self._n_rows
        # Codes are merged only at the word of the labels.
        if (codes := np.flatnonzero(are_few & (self.n_bins == n_values))).size:
            return codes
        least = np.where(self._first % (n_values - 1), COMMON, COMMON_AT_AN_END) * self._n_rows
        is_common = (self._first == self._last) & (sizes[self._first] >= np.maximum(2, least))
        return np.flatnonzero(are_few & (np.bincount(self.which, is_common) > 0))
