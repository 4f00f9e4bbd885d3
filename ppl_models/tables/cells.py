"""A column as pandas parsed it, before anything is known of what it means."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class TextCells:
    """The different `texts` in the order in which they come, and each cell's place among them."""

    codes: np.ndarray
    texts: np.ndarray

    def take(self, rows: np.ndarray) -> "TextCells":
        codes, used = pd.factorize(self.codes[rows])
        return TextCells(codes, self.texts[used])

    def text(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def equal_to(self, text: str) -> np.ndarray:
        return (self.texts == text)[self.codes]

    def filled(self) -> np.ndarray:
        """Which cells hold more than spaces."""
        return is_filled(self.texts)[self.codes]

    def as_written(self) -> Any:
        return pd.array(self.texts, dtype="str").take(self.codes)


@dataclass(frozen=True)
class FloatCells:
    """Plain numbers, written with the `decimal` mark, and NaN for each cell that was the text `gap`."""

    values: np.ndarray
    gap: str
    decimal: str

    def take(self, rows: np.ndarray) -> "FloatCells":
        return replace(self, values=self.values[rows])

    def text(self, row: int) -> str:
        return self.gap if np.isnan(self.values[row]) else str(self.values[row])

    def equal_to(self, text: str) -> np.ndarray:
        if text == self.gap:
            return np.isnan(self.values)
        return self.values == pd.to_numeric(text.replace(self.decimal, "."), errors="coerce")

    def filled(self) -> np.ndarray:
        return ~np.isnan(self.values) | bool(self.gap)


type Cells = TextCells | FloatCells


def as_cells(column: pd.Series, gap: str | None, decimal: str) -> Cells:
    """`gap` is the text that pandas was to take for NaN, if it was to look for numbers."""
    if gap is not None:
        if column.dtype == float:
            return FloatCells(column.to_numpy(copy=True), gap, decimal)
        column = column.fillna(gap)
    return TextCells(*pd.factorize(np.asarray(column, object)))


def is_filled(texts: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(str.strip, 1, 1)(texts), bool)
