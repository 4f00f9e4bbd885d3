"""Columns of text as numbers, truth values or states, with their gaps."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.tables.states import DOUBTFUL_GAPS, GAPS, SURE_GAPS, TRUTHS, Matcher, tidy
from ppl_models.tables.writing import unguarded
from ppl_models.text_files import composed

MOST_CODES = 20
"""A column with more different numbers than this is not one of states, such as 1, 2 and "3+"."""
_UNIT = re.compile(r"[%$€£¥]|(?<=[0-9 ])°?[^\W\d_]{1,3}(?:/[^\W\d_]{1,3})?$")
"""A sign, or a few letters at the end, as in 3 kg or 3 km/h."""
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}


def _number(decimal: str) -> re.Pattern[str]:
    whole = rf"[0-9]++|[1-9][0-9]{{0,2}}(?:[{_GROUPING[decimal]}][0-9]{{3}})++"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++"
    return re.compile(rf"[-+\N{{MINUS SIGN}}]?(?:(?:{digits})(?:[eE][-+]?[0-9]{{1,3}})?|(?i:inf(?:inity)?))")


NUMBERS = {mark: _number(mark) for mark in _GROUPING}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBERS.values())


def cleaned(cell: str) -> str:
    return tidy(unguarded(cell.strip()))


def decimal_marks(values: Collection[str]) -> list[str]:
    """Those under which every value is a number."""
    return [mark for mark, number in NUMBERS.items() if all(map(number.fullmatch, values))]


def spellings_of(missing: Collection[str]) -> set[str]:
    """A program writes the gap -999 as -999.0 in a column of fractions."""
    wholes = (found[1] for text in missing if (found := re.fullmatch(r"(-?[0-9]+)(?:\.0+)?", text)))
    return {*missing, *(whole + zeros for whole in wholes for zeros in ("", ".0", ".00", ",0", ",00"))}


class Meanings(NamedTuple):
    """The options of `read_table` that say what cells mean."""

    text: Collection[str]
    states: Mapping[str, Sequence[Any]]
    missing: set[str]
    keep: set[str]
    decimal: str | None
    strict: bool | str

    def of_text(self, cells: dict[str, np.ndarray], lines: pd.Index, usual: str | None) -> pd.DataFrame:
        """Columns of text or floats. `usual` is the decimal mark of numbers that have two readings."""
        table = {name: _narrowed(own) for name, own in cells.items() if own.dtype == float}
        has_gaps = any(np.isnan(cells[name]).any() for name in table)
        table |= {name: pd.array(cells[name], "str") for name in self.text}
        columns = {name: TextColumn(own, self.missing) for name, own in cells.items() if name not in table}
        # A program that writes None for a gap writes it for every gap.
        has_gaps = has_gaps or any(own.gaps & SURE_GAPS for own in columns.values())
        keep, marks = self.keep | {"None"} if has_gaps else self.keep, self.decimal or ".,"
        for name, own in columns.items():
            typed = own.among(self.states[name]) if name in self.states else own.typed(marks, usual)
            if typed is None and self.strict is True and (doubt := own.doubt(name, marks, keep)):
                text, line = doubt[0][:60], lines[own.rows_of(doubt[0])[0]]
                raise ValueError(f"Line {line:,} has {text!r} in the column {name!r}, {doubt[1]}")
            table[name] = own.words(keep) if typed is None else typed
        index = pd.Index(table.get("", pd.RangeIndex(len(lines))))
        return pd.DataFrame({name: table[name] for name in cells if name}, index, copy=False)

    def of_typed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Columns keep the types that their file gives them, except where an option says otherwise."""
        for name in (name for name in table if name in (*self.text, *self.states) or self.missing):
            written = table[name].astype("str").fillna("")
            if name in self.states and name not in self.text:
                table[name] = TextColumn(written.to_numpy(), self.missing).among(self.states[str(name)])
            else:
                table[name] = written if name in self.text else table[name].mask(written.isin(self.missing))
        return table


class TextColumn:
    """Cells of text. Each different one is looked at once."""

    def __init__(self, cells: np.ndarray, missing: Collection[str]) -> None:
        self._codes, written = pd.factorize(cells)
        self._written = list(map(cleaned, written))
        self._texts = ["" if text in missing else text for text in self._written]
        self.gaps = GAPS.intersection(self._texts)
        self._values = [text for text in self._texts if text not in GAPS]

    def among(self, states: Sequence[Any]) -> pd.Categorical:
        """A cell that is neither a state nor a gap becomes a further category, for the model to judge."""
        code, others, places = Matcher(states).code, dict[str, int](), []
        for text, meant in zip(self._written, self._texts, strict=True):
            place = code(text)
            if place is None and is_number(text) and not re.search(r",[0-9]{3}$", text):
                place = code(text.replace(",", "."))
            if place is None:
                place = others.setdefault(text, len(states) + len(others)) if meant else -1
            places.append(place)
        categories = pd.Index([*states, *others], tupleize_cols=False)
        return pd.Categorical.from_codes(np.array(places, int)[self._codes], categories)

    def words(self, keep: Collection[str]) -> Any:
        gaps = SURE_GAPS.difference(keep) | {""}
        return pd.array([None if text in gaps else text for text in self._texts], "str").take(self._codes)

    def typed(self, allowed: str, usual: str | None) -> Any:
        """Truth values, numbers or else None. Of the `allowed` decimal marks, `usual` breaks a tie."""
        if self._values and all(text.lower() in TRUTHS for text in self._values):
            truths = [TRUTHS.get(text.lower()) for text in self._texts]
            return pd.array(truths, "boolean" if self.gaps else "bool").take(self._codes)
        values = _without_unit(self._values)
        marks, together = [mark for mark in decimal_marks(values) if mark in allowed], "\0".join(values)
        has_mark = "." in together or "," in together
        if not values or not marks or not (mark := usual if has_mark and len(marks) > 1 else marks[0]):
            return None
        if not has_mark and re.search(r"\0(?:0[0-9]+|-?[0-9]{16,})\0", f"\0{together}\0"):
            return None  # As a number, a code would lose its leading zero or its last digits.
        plain = together.translate(str.maketrans("\N{MINUS SIGN}" + mark, "-.", _GROUPING[mark]))
        numbers = np.full(len(self._texts), np.nan)
        numbers[[text not in GAPS for text in self._texts]] = np.array(plain.split("\0"), float)
        # Among small whole numbers, None may well be the state below 1.
        is_scale = "None" in self.gaps and len(values) <= MOST_CODES and _narrowed(numbers).dtype != float
        return None if is_scale else _narrowed(numbers).take(self._codes)

    def doubt(self, name: str, marks: str, keep: Collection[str]) -> tuple[str, str] | None:
        """A cell which suggests that the column is not the words that it seems to be, and why."""
        values, as_text = self._values, f"text={name!r} if they are all labels."
        marked = next((text for text in values if "." in text or "," in text), None)
        if marked and decimal_marks(_without_unit(values)) == [*marks] == [*NUMBERS]:
            return marked, "whose mark may be for decimals or thousands. Pass decimal='.' or decimal=','."
        # A stray word must not turn a measurement into hundreds of states. Units or a note lie at one end.
        odd = min(([text for text in values if not NUMBERS[at].fullmatch(text)] for at in marks), key=len)
        if odd and len(odd) < len(numbers := {*values} - {*odd}):
            is_at_end = self.rows_of(odd[0]).tolist() in ([0], [len(self._codes) - 1])
            if _is_measured(numbers) or (is_at_end and len(odd) == 1 and not odd[0][0].isdigit()):
                advice = f"or pass missing={odd[0]!r} if it is a gap, or {as_text}"
                return odd[0], f"among numbers. Correct it, remove a line of units or a note, {advice}"
        kept = {*keep, "-", "--"} if "+" in values else {*keep}
        for text in sorted(self.gaps & DOUBTFUL_GAPS - kept):
            return text, f"which may be a state or a gap. Say which with keep={text!r} or missing={text!r}."
        if twins := _twins(values, are_repeated=2 * len(values) <= len(self._codes)):
            return twins[1], f"and an earlier line has {twins[0][:60]!r}. Spell them alike, or pass {as_text}"
        return None

    def rows_of(self, text: str) -> np.ndarray:
        return np.flatnonzero(self._codes == self._texts.index(text))


def _twins(values: list[str], are_repeated: bool) -> tuple[str, str] | None:
    """Among a few states, Yes beside yes is most often a slip. Among messages or codes it means nothing."""
    if len(values) > MOST_CODES or any(len(text.split()) > (3 if are_repeated else 1) for text in values):
        return None
    firsts: dict[str, str] = {}
    for text in values:
        if (first := firsts.setdefault(composed(text, "NFKC").casefold().rstrip("."), text)) != text:
            return first, text
    return None


def _narrowed(numbers: np.ndarray) -> Any:
    """Whole numbers as integers."""
    if (abs(numbers) >= 2**53).any() or (numbers > np.floor(numbers)).any():
        return numbers
    return pd.array(numbers, "Int64") if np.isnan(numbers).any() else numbers.astype(np.int64)


def _without_unit(values: list[str]) -> list[str]:
    """Amounts of one unit are numbers, unless they are few and whole enough to be states."""
    unit = _UNIT.search(values[0]) if values else None
    bare = [text.replace(unit[0], "", 1).strip() for text in values if unit[0] in text] if unit else []
    return bare if len(bare) == len(values) and _is_measured(bare) else values


def _is_measured(numbers: Collection[str]) -> bool:
    return len(numbers) > MOST_CODES or any("." in text or "," in text for text in numbers)
