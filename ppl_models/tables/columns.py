"""Columns of text as numbers, truth values or states, with their gaps."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.tables.states import DOUBTFUL_GAPS, GAPS, SURE_GAPS, TRUTHS, Matcher, tidy
from ppl_models.tables.writing import unguarded

MOST_CODES = 20
"""A column with more different numbers than this is not one of states, such as 1, 2 and "3+"."""
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}"


def _number(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]++|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})++"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++"
    return re.compile(rf"[-+{_MINUS}]?(?:(?:{digits})(?:[eE][-+]?[0-9]{{1,3}})?|[iI]nf(?:inity)?)")


NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans(_MINUS, "-", "," + _SPACES),
    ",": str.maketrans(_MINUS + ",", "-.", "." + _SPACES),
}
_CODE = re.compile(r"0[0-9]+|-?[0-9]{16,}")
"""As a number, it would lose its leading zero or its last digits."""


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBERS.values())


def cleaned(cell: str) -> str:
    return unguarded(tidy(cell))


class Column:
    """Each different cell is looked at once."""

    def __init__(
        self, name: str, cells: np.ndarray, lines: np.ndarray, missing: Collection[str], decimal: str | None
    ) -> None:
        self.name, self._lines = name, lines
        self._codes, distinct = pd.factorize(cells)
        self._texts = ["" if text in missing else text for text in map(cleaned, distinct)]
        self.gaps = GAPS.intersection(self._texts)
        self._values = [text for text in self._texts if text not in GAPS]
        self._marks = list(decimal or NUMBERS)
        self.decimals = [mark for mark in self._marks if all(map(NUMBERS[mark].fullmatch, self._values))]
        """The decimal marks under which every value is a number."""
        self.has_commas = bool(self.decimals) and any("," in text for text in self._values)

    def typed(self, decimal: str | None, keep: Collection[str]) -> Any:
        """`decimal` is for numbers that could be read either way."""
        numbers = self._numbers(decimal) if self._values and self.decimals else None
        is_whole = numbers is not None and all(n.is_integer() and abs(n) < 2**53 for n in numbers.values())
        # Among small whole numbers, None may well be the state below 1.
        may_be_states = is_whole and "None" in self.gaps and len(self._values) <= MOST_CODES
        if numbers is not None and not may_be_states:
            if is_whole:
                return self._array(numbers, "Int64" if self.gaps else "int64")
            return self._array(numbers, "float64")
        if self._values and all(text.lower() in TRUTHS for text in self._values):
            truths = {text: TRUTHS[text.lower()] for text in self._values}
            return self._array(truths, "boolean" if self.gaps else "bool")
        if not self.decimals:
            self._refuse_spoilt_numbers()
        kept = self.gaps.intersection(keep) | ({"-", "--"} if "+" in self._values else set())
        if doubtful := sorted(self.gaps & DOUBTFUL_GAPS - kept):
            raise ValueError(
                f"{self._place(doubtful[0])}, which may be a state or a missing cell. Say which with "
                f"keep={doubtful[0]!r} or missing={doubtful[0]!r}."
            )
        gaps = (SURE_GAPS - kept) | {""}
        return self._array({text: text for text in self._texts if text not in gaps}, "str")

    def among(self, states: Sequence[Any]) -> pd.Categorical:
        """A cell that is neither a state nor a gap becomes a further category, for the model to judge."""
        code, categories = Matcher(states).code, list(states)
        places: dict[str, int] = {}
        for text in dict.fromkeys(self._texts):
            place = code(text)
            if place is None and "," in text and is_number(text):
                place = code(text.replace(",", ".")) if not re.search(r",[0-9]{3}$", text) else None
            places[text] = len(categories) if place is None else place
            categories += [text] * (place is None)
        codes = np.array([places[text] for text in self._texts], np.int64)[self._codes]
        return pd.Categorical.from_codes(codes, pd.Index(categories, tupleize_cols=False))

    def _numbers(self, decimal: str | None) -> dict[str, float] | None:
        marked = next((text for text in self._values if "." in text or "," in text), None)
        if marked is None and any(map(_CODE.fullmatch, self._values)):
            return None
        if marked is None or len(self.decimals) == 1:
            decimal = self.decimals[0]
        elif decimal is None:
            raise ValueError(
                f"{self._place(marked)}, whose mark may be for decimals or for thousands. Say which with "
                "decimal='.' or decimal=','."
            )
        return {text: float(text.translate(_TO_PYTHON[decimal])) for text in self._values}

    def _refuse_spoilt_numbers(self) -> None:
        """A stray word must not turn a measurement into hundreds of states."""
        odd = min(
            ([text for text in self._values if not NUMBERS[mark].fullmatch(text)] for mark in self._marks),
            key=len,
        )
        numbers = set(self._values).difference(odd)
        is_measured = len(numbers) > MOST_CODES or any("." in text or "," in text for text in numbers)
        if is_measured and len(odd) < len(numbers):
            raise ValueError(
                f"{self._place(odd[0])}, among numbers. Correct it, or pass missing={odd[0]!r} if it is a "
                f"missing cell, or text={self.name!r} if they are all labels."
            )

    def _array(self, values: dict[str, Any], dtype: str) -> Any:
        return pd.Series([values.get(text) for text in self._texts], dtype=dtype).array.take(self._codes)

    def _place(self, text: str) -> str:
        line = self._lines[np.argmax(self._codes == self._texts.index(text))]
        return f"Line {line:,} has {text[:60]!r} in the column {self.name!r}"


def typed_columns(
    columns: Sequence[Column], states: Mapping[str, Sequence[Any]], delimiter: str, keep: Collection[str]
) -> dict[str, Any]:
    """The columns that are plain settle those that are not."""
    free = [column for column in columns if column.name not in states]
    marks = {column.decimals[0] for column in free if len(column.decimals) == 1}
    decimal = marks.pop() if len(marks) == 1 else None
    if decimal is None and delimiter != ";" and not any(column.has_commas for column in free):
        decimal = "."
    # A program that writes None for a gap writes it for every gap.
    if any(column.gaps & SURE_GAPS for column in columns):
        keep = {*keep, "None"}
    return {
        each.name: each.among(states[each.name]) if each.name in states else each.typed(decimal, keep)
        for each in columns
    }
