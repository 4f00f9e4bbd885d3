"""Columns of text as numbers, truth values or states, with their gaps."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.tables.cells import Cells, FloatCells, TextCells
from ppl_models.tables.states import DOUBTFUL_GAPS, GAPS, SURE_GAPS, TRUTHS, Matcher, tidy
from ppl_models.tables.writing import unguarded

MOST_CODES = 20
"""A column with more different numbers than this is not one of states, such as 1, 2 and "3+"."""
MOST_STATES = 100
_UNIT = re.compile(r"[%$€£¥]|(?<=[0-9 ])°?[^\W\d_]{1,3}(?:/[^\W\d_]{1,3})?$")
"""A sign, or a few letters at the end, as in 3 kg or 3 km/h."""
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}"


def _number(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]++|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})++"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++"
    return re.compile(rf"[-+{_MINUS}]?(?:(?:{digits})(?:[eE][-+]?[0-9]{{1,3}})?|(?i:inf(?:inity)?))")


NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}
# A column's values are tested and converted as one text, with a NUL after each.
_ALL_NUMBERS = {mark: re.compile(rf"(?:{number.pattern}\0)*+") for mark, number in NUMBERS.items()}
_TO_PYTHON = {
    ".": str.maketrans(_MINUS, "-", "," + _SPACES),
    ",": str.maketrans(_MINUS + ",", "-.", "." + _SPACES),
}
_SURE_FRACTIONS = {
    mark: re.compile(rf"-?[0-9]{{1,9}}[{mark}](?![0-9]{{3}}$)0{{0,3}}[1-9][0-9]*") for mark in NUMBERS
}
"""Clearly not whole, and its mark cannot be one between thousands."""
_CODE = re.compile(r"\0(?:0[0-9]+|-?[0-9]{16,})\0")
"""As a number, it would lose its leading zero or its last digits."""


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBERS.values())


def cleaned(cell: str) -> str:
    return unguarded(tidy(cell))


def _all_cleaned(cells: np.ndarray) -> list[str]:
    stripped = list(map(str.strip, cells))
    together = "".join(stripped)
    return stripped if together.isascii() and "'" not in together else list(map(cleaned, cells))


def spellings_of(missing: Collection[str]) -> set[str]:
    """A program writes the gap -999 as -999.0 in a column of fractions."""
    wholes = (found[1] for text in missing if (found := re.fullmatch(r"(-?[0-9]+)(?:\.0+)?", text)))
    zeros = ["", *(mark + "0" * n for mark in NUMBERS for n in (1, 2))]
    return {*missing, *(whole + ending for whole in wholes for ending in zeros)}


def plain_fractions(
    samples: Mapping[int, np.ndarray], missing: Collection[str], decimal: str | None
) -> tuple[dict[int, str], str]:
    """The columns that pandas can be left to convert, each with its way to write a gap, and their mark."""
    found: dict[str, dict[int, str]] = {mark: {} for mark in decimal or NUMBERS}
    # pandas would match a gap such as -999 by value, and not by spelling.
    for place, sample in () if any(map(is_number, missing)) else samples.items():
        texts = set(sample)
        gap, *others = [text for text in texts if text in GAPS or text in missing] or [""]
        for mark, gaps in found.items():
            if not others and any(map(_SURE_FRACTIONS[mark].fullmatch, texts)):
                gaps[place] = gap
    mark = max(found, key=lambda mark: len(found[mark]))
    return found[mark], mark


class Doubt(ValueError):
    """A column can be read in two ways."""


class Column:
    """Each different cell is looked at once."""

    def __init__(
        self,
        name: str,
        cells: TextCells,
        lines: np.ndarray,
        missing: Collection[str],
        decimal: str | None,
        states: Sequence[Any] | None,
    ) -> None:
        self.name, self.states, self._lines = name, states, lines
        self._codes, self._texts, self._missing = cells.codes, _all_cleaned(cells.texts), missing
        if states is None:
            self._texts = _without_unit(["" if text in missing else text for text in self._texts])
        self.gaps = GAPS.intersection(self._texts)
        self._is_value = [text not in GAPS for text in self._texts]
        self._values = list(compress(self._texts, self._is_value))
        self._together = "\0".join([*self._values, ""])
        self._marks = list(decimal or NUMBERS)
        self.decimals = [mark for mark in self._marks if _ALL_NUMBERS[mark].fullmatch(self._together)]
        """The decimal marks under which every value is a number."""
        self.has_commas = bool(self.decimals) and "," in self._together

    def read(self, decimal: str | None, keep: Collection[str], strict: bool) -> Any:
        """`decimal` is for numbers that could be read either way."""
        if self.states is not None:
            return self._among(self.states)
        try:
            return self._typed(decimal, keep)
        except Doubt:
            if strict:
                raise
            return self._words(keep)

    def _typed(self, decimal: str | None, keep: Collection[str]) -> Any:
        numbers = self._numbers(decimal) if self._values and self.decimals else None
        is_whole = numbers is not None and ((numbers == numbers.round()) & (abs(numbers) < 2**53)).all()
        # Among small whole numbers, None may well be the state below 1.
        may_be_states = is_whole and "None" in self.gaps and len(self._values) <= MOST_CODES
        if numbers is not None and not may_be_states:
            distinct = np.full(len(self._texts), np.nan)
            distinct[self._is_value] = numbers
            dtype = "float64" if not is_whole else "Int64" if self.gaps else "int64"
            return pd.Series(distinct, dtype=dtype).array.take(self._codes)
        if self._values and all(text.lower() in TRUTHS for text in self._values):
            truths = {text: TRUTHS[text.lower()] for text in self._values}
            return self._array(truths, "boolean" if self.gaps else "bool")
        if not self.decimals:
            self._refuse_spoilt_numbers()
        kept = self.gaps.intersection(keep) | ({"-", "--"} if "+" in self._values else set())
        if doubtful := sorted(self.gaps & DOUBTFUL_GAPS - kept):
            raise Doubt(
                f"{self._place(doubtful[0])}, which may be a state or a missing cell. Say which with "
                f"keep={doubtful[0]!r} or missing={doubtful[0]!r}."
            )
        self._refuse_near_twins()
        return self._words(keep)

    def _words(self, keep: Collection[str]) -> Any:
        gaps = SURE_GAPS.difference(keep) | {""}
        return self._array({text: text for text in self._texts if text not in gaps}, "str")

    def _among(self, states: Sequence[Any]) -> pd.Categorical:
        """A cell that is neither a state nor a gap becomes a further category, for the model to judge."""
        code, categories = Matcher(states).code, list(states)
        places: dict[str, int] = {}
        for text in dict.fromkeys(self._texts):
            place = code(text)
            if place is None and "," in text and is_number(text):
                place = code(text.replace(",", ".")) if not re.search(r",[0-9]{3}$", text) else None
            if place is None and text in self._missing:
                place = -1
            places[text] = len(categories) if place is None else place
            categories += [text] * (place is None)
        codes = np.array([places[text] for text in self._texts], np.int64)[self._codes]
        return pd.Categorical.from_codes(codes, pd.Index(categories, tupleize_cols=False))

    def _numbers(self, decimal: str | None) -> np.ndarray | None:
        marked = None
        if "." in self._together or "," in self._together:
            marked = next(text for text in self._values if "." in text or "," in text)
        elif _CODE.search("\0" + self._together):
            return None
        if marked is None or len(self.decimals) == 1:
            decimal = self.decimals[0]
        elif decimal is None:
            raise Doubt(
                f"{self._place(marked)}, whose mark may be for decimals or for thousands. Say which with "
                "decimal='.' or decimal=','."
            )
        return np.array(self._together.translate(_TO_PYTHON[decimal]).split("\0")[:-1], float)

    def _refuse_spoilt_numbers(self) -> None:
        """A stray word must not turn a measurement into hundreds of states."""
        odd = min(
            ([text for text in self._values if not NUMBERS[mark].fullmatch(text)] for mark in self._marks),
            key=len,
        )
        numbers = set(self._values).difference(odd)
        is_measured = _is_measured(numbers)
        # A row of units, or a note, lies at one end.
        rows = self._rows_of(odd[0])
        is_at_end = len(rows) == 1 and rows[0] in (0, len(self._codes) - 1)
        if len(odd) < len(numbers) and (
            is_measured or (is_at_end and len(odd) == 1 and not odd[0][0].isdigit())
        ):
            raise Doubt(
                f"{self._place(odd[0])}, among numbers. Correct it, remove the line if it holds units or a "
                f"note, or pass missing={odd[0]!r} if it is a missing cell, or text={self.name!r} if they "
                "are all labels."
            )

    def _refuse_near_twins(self) -> None:
        """Yes beside yes is most often a slip, but Aa beside aa is not."""
        words = dict.fromkeys(self._values)
        firsts: dict[str, str] = {}
        for word in words if len(words) <= MOST_STATES else ():
            twin = firsts.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
            if twin != word:
                raise Doubt(
                    f"{self._place(word)}, and an earlier line has {twin[:60]!r}. Spell them alike, or pass "
                    f"text={self.name!r} if they are all labels that differ."
                )

    def _array(self, values: dict[str, Any], dtype: str) -> Any:
        return pd.Series([values.get(text) for text in self._texts], dtype=dtype).array.take(self._codes)

    def _rows_of(self, text: str) -> np.ndarray:
        return np.flatnonzero(self._codes == self._texts.index(text))

    def _place(self, text: str) -> str:
        line = self._lines[self._rows_of(text)[0]]
        return f"Line {line:,} has {text[:60]!r} in the column {self.name!r}"


class Measurement:
    """Plain fractions, such as -0.25, which pandas has converted already."""

    states = None

    def __init__(self, name: str, cells: FloatCells, missing: Collection[str]) -> None:
        self.name, self._values = name, cells.values
        self.decimals, self.has_commas = [cells.decimal], cells.decimal == ","
        gap = "" if cells.gap in missing else cells.gap
        self.gaps = frozenset([gap] if np.isnan(cells.values).any() else [])

    def read(self, decimal: str | None, keep: Collection[str], strict: bool) -> np.ndarray:
        return self._values


def as_column(
    name: str,
    cells: Cells,
    lines: np.ndarray,
    missing: Collection[str],
    decimal: str | None,
    states: Sequence[Any] | None,
) -> Column | Measurement:
    if isinstance(cells, FloatCells):
        return Measurement(name, cells, missing)
    return Column(name, cells, lines, missing, decimal, states)


def _without_unit(texts: list[str]) -> list[str]:
    """Amounts of one unit are numbers, unless they are few and whole enough to be states."""
    values = [text for text in texts if text not in GAPS]
    found = _UNIT.search(values[0]) if values else None
    if not found or not all((own := _UNIT.search(text)) and own[0] == found[0] for text in values):
        return texts
    bare = {text: text.replace(found[0], "", 1).strip() for text in values}
    if all(map(is_number, bare.values())) and _is_measured(bare.values()):
        return [bare.get(text, text) for text in texts]
    return texts


def _is_measured(numbers: Collection[str]) -> bool:
    return len(numbers) > MOST_CODES or any("." in text or "," in text for text in numbers)


def typed_columns(
    columns: Sequence[Column | Measurement], delimiter: str, keep: Collection[str], strict: bool
) -> dict[str, Any]:
    """The columns that are plain settle those that are not."""
    free = [column for column in columns if column.states is None]
    marks = {column.decimals[0] for column in free if len(column.decimals) == 1}
    decimal = marks.pop() if len(marks) == 1 else None
    if decimal is None and delimiter != ";" and not any(column.has_commas for column in free):
        decimal = "."
    # A program that writes None for a gap writes it for every gap.
    if any(column.gaps & SURE_GAPS for column in columns):
        keep = {*keep, "None"}
    return {column.name: column.read(decimal, keep, strict) for column in columns}
