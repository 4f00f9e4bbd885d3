"""Matching a cell to a state that a file, a reader or a keyboard has spelt another way."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

SURE_GAPS = frozenset({"", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "<NA>", "NULL", "null", "\\N"})
DASHES = frozenset({"-", "--", "\N{EN DASH}", "\N{EM DASH}"})
DOUBTFUL_GAPS = DASHES | {"NA", "na", "None", "."}
"""Among words, these may be states: North America, no symptoms, a negative test."""
GAPS = SURE_GAPS | DOUBTFUL_GAPS

TRUTHS = {"true": True, "false": False}
_DECIMAL = re.compile(r"([+-]?[0-9]{1,300})(?:[.,]0{1,2}|\.0*|(\.[0-9]+))?")


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def plain(value: Any) -> Any:
    """A Python value. One gap turns a column of whole numbers into floats."""
    if isinstance(value, np.generic):
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def factorize(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the declared categories or else the distinct values, and those.

    A gap or blank text is -1. Texts that differ only in composition or in outer spaces are one value.
    """
    codes: np.ndarray
    distinct: Any
    if isinstance(cells := column.array, pd.Categorical):
        codes, distinct = cells.codes, cells.categories
    else:
        # Text that Python holds is hashed twice as fast as a bare array, where pandas checks it less.
        is_python_text = isinstance(cells, pd.arrays.StringArray)
        try:
            codes, distinct = pd.factorize(np.asarray(cells) if is_python_text else column)
        except TypeError:
            raise TypeError(
                f"The column {column.name!r} holds lists or the like. A cell is one value."
            ) from None
    values = distinct.tolist()
    if distinct.dtype.kind != "O":
        return codes, values
    spellings = [_spelling(value) for value in values]
    firsts: dict[str, Any] = {}
    for spelling, value in zip(spellings, values, strict=True):
        if spelling:
            firsts.setdefault(spelling, value)
    if len(firsts) < len(values):
        places = {spelling: place for place, spelling in enumerate(firsts)}
        codes = np.array([*(places.get(spelling, -1) for spelling in spellings), -1])[codes]
    return codes, list(firsts.values())


class Matcher:
    """Finds a value among states: itself, or else the only one that means the same.

    >>> Matcher(["TRUE", "FALSE"]).find(False), Matcher([1, 2]).find("2.0"), Matcher(["1", "01"]).find(1.0)
    (1, 1, 0)
    """

    def __init__(self, states: Iterable[Hashable]) -> None:
        self._places = {state: place for place, state in enumerate(states)}
        self._spellings: list[dict[Any, int | None]] = []

    def find(self, value: Any) -> int | None:
        if (place := self._places.get(value)) is not None:
            return place
        if not self._spellings:
            self._spellings = [self._places_by(key) for key in _KEYS]
        for key, places in zip(_KEYS, self._spellings, strict=True):
            if (spelling := key(value)) in places:
                return places[spelling]
        return None

    def code(self, value: Any) -> int | None:
        """As `find`, but -1 for a usual spelling of a gap that is not a state."""
        place = self.find(value)
        return -1 if place is None and isinstance(value, str) and value.strip() in GAPS else place

    def _places_by(self, key: Callable[[Any], Any]) -> dict[Any, int | None]:
        places: dict[Any, int | None] = {}
        for state, place in self._places.items():
            places[key(state)] = None if key(state) in places else place
        return places


def _spelling(value: Any) -> str:
    return tidy(str(plain(value)))


def _meaning(value: Any) -> Any:
    text = _spelling(value)
    if number := _DECIMAL.fullmatch(text):
        return float(text) if number[2] else int(number[1])
    return TRUTHS.get(text.lower(), text)


_KEYS = _spelling, _meaning
