"""Columns of text as numbers, truth values or states, with their gaps."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.tables.states import DOUBTFUL_GAPS, GAPS, SURE_GAPS, TRUTHS, Matcher, tidy
from ppl_models.tables.writing import unguarded
from ppl_models.text_files import composed

MOST_CODES = 20
"""A column with more different numbers than this is not one of states, such as 1, 2 and "3+"."""
MOST_STATES = 100
_UNIT = re.compile(r"[%$€£¥]|(?<=[0-9 ])°?[^\W\d_]{1,3}(?:/[^\W\d_]{1,3})?$")
"""A sign, or a few letters at the end, as in 3 kg or 3 km/h."""
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}"
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}


def _number(decimal: str) -> re.Pattern[str]:
    whole = rf"[0-9]++|[1-9][0-9]{{0,2}}(?:[{_GROUPING[decimal]}][0-9]{{3}})++"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++"
    return re.compile(rf"[-+{_MINUS}]?(?:(?:{digits})(?:[eE][-+]?[0-9]{{1,3}})?|(?i:inf(?:inity)?))")


NUMBERS = {mark: _number(mark) for mark in _GROUPING}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBERS.values())


def cleaned(cell: str) -> str:
    return tidy(unguarded(cell.strip()))


def decimal_marks(values: Iterable[str]) -> list[str]:
    """Those under which every value is a number. The values are tested as one text, which is faster."""
    together = "\0".join([*values, ""])
    return [mark for mark, each in NUMBERS.items() if re.fullmatch(rf"(?:{each.pattern}\0)*+", together)]


def spellings_of(missing: Collection[str]) -> set[str]:
    """A program writes the gap -999 as -999.0 in a column of fractions."""
    wholes = (found[1] for text in missing if (found := re.fullmatch(r"(-?[0-9]+)(?:\.0+)?", text)))
    return {*missing, *(whole + zeros for whole in wholes for zeros in ("", ".0", ".00", ",0", ",00"))}


class Doubt(ValueError):
    """A column can be read in two ways."""


class Column:
    """Cells of text, indexed by line. Each different one is looked at once."""

    def __init__(self, cells: pd.Series, missing: Collection[str]) -> None:
        self._name, self._lines, self._missing = cells.name, cells.index, missing
        self._codes, written = pd.factorize(cells.to_numpy(object))
        self._written = list(map(cleaned, written))
        self._texts = _without_unit(["" if text in missing else text for text in self._written])
        self.gaps = GAPS.intersection(self._texts)
        self._values = [text for text in self._texts if text not in GAPS]

    def among(self, states: Sequence[Any]) -> pd.Categorical:
        """A cell that is neither a state nor a gap becomes a further category, for the model to judge."""
        code, categories = Matcher(states).code, list(states)
        places: dict[str, int] = {}
        for text in dict.fromkeys(self._written):
            place = code(text)
            if place is None and is_number(text) and not re.search(r",[0-9]{3}$", text):
                place = code(text.replace(",", "."))
            if place is None and text in self._missing:
                place = -1
            places[text] = len(categories) if place is None else place
            categories += [text] * (place is None)
        codes = np.array([places[text] for text in self._written], np.int64)[self._codes]
        return pd.Categorical.from_codes(codes, pd.Index(categories, tupleize_cols=False))

    def words(self, keep: Collection[str]) -> Any:
        gaps = SURE_GAPS.difference(keep) | {""}
        return self._array([None if text in gaps else text for text in self._texts], "str")

    def typed(self, allowed: str, usual: str | None, keep: Collection[str]) -> Any:
        """Of the `allowed` decimal marks, `usual` is for numbers that could be read either way."""
        marks = [mark for mark in decimal_marks(self._values) if mark in allowed]
        if self._values and marks and (numbers := self._numbers(marks, usual)) is not None:
            is_whole = ((numbers == numbers.round()) & (abs(numbers) < 2**53)).all()
            # Among small whole numbers, None may well be the state below 1.
            if not (is_whole and "None" in self.gaps and len(numbers) <= MOST_CODES):
                distinct = np.full(len(self._texts), np.nan)
                distinct[[text not in GAPS for text in self._texts]] = numbers
                return self._array(distinct, "float64" if not is_whole else "Int64" if self.gaps else "int64")
        if self._values and all(text.lower() in TRUTHS for text in self._values):
            truths = [TRUTHS.get(text.lower()) for text in self._texts]
            return self._array(truths, "boolean" if self.gaps else "bool")
        if not marks:
            self._refuse_spoilt_numbers(allowed)
        kept = self.gaps.intersection(keep) | ({"-", "--"} if "+" in self._values else set())
        if doubtful := sorted(self.gaps & DOUBTFUL_GAPS - kept):
            advice = f"Say which with keep={doubtful[0]!r} or missing={doubtful[0]!r}."
            raise self._doubt(doubtful[0], f"which may be a state or a missing cell. {advice}")
        self._refuse_twins()
        return self.words(keep)

    def _numbers(self, marks: list[str], usual: str | None) -> np.ndarray | None:
        together = "\0".join(["", *self._values, ""])
        mark = usual if len(marks) > 1 and re.search("[.,]", together) else marks[0]
        if mark is None:
            marked = next(text for text in self._values if "." in text or "," in text)
            advice = "Say which with decimal='.' or decimal=','."
            raise self._doubt(marked, f"whose mark may be for decimals or for thousands. {advice}")
        if not re.search("[.,]", together) and re.search(r"\0(?:0[0-9]+|-?[0-9]{16,})\0", together):
            return None  # As a number, a code would lose its leading zero or its last digits.
        plain = together.translate(str.maketrans(_MINUS + mark, "-.", _GROUPING[mark]))
        return np.array(plain.split("\0")[1:-1], float)

    def _refuse_spoilt_numbers(self, marks: str) -> None:
        """A stray word must not turn a measurement into hundreds of states."""
        odd = min(
            ([text for text in self._values if not NUMBERS[at].fullmatch(text)] for at in marks), key=len
        )
        numbers, lines = set(self._values).difference(odd), self._lines_of(odd[0])
        # A row of units, or a note, lies at one end.
        is_at_end = len(odd) == len(lines) == 1 and lines[0] in self._lines[[0, -1]]
        if len(odd) < len(numbers) and (_is_measured(numbers) or (is_at_end and not odd[0][0].isdigit())):
            raise self._doubt(
                odd[0],
                f"among numbers. Correct it, remove the line if it holds units or a note, or pass "
                f"missing={odd[0]!r} if it is a missing cell, or text={self._name!r} if they are all labels.",
            )

    def _refuse_twins(self) -> None:
        """Among states, Yes beside yes is most often a slip. Among messages or codes it means nothing."""
        words, firsts = dict.fromkeys(self._values), dict[str, str]()
        if len(words) > MOST_STATES or (longest := max(map(len, map(str.split, words)), default=0)) > 3:
            return
        if 2 * len(words) <= len(self._codes) or (longest == 1 and len(words) <= MOST_CODES):
            for word in words:
                if (twin := firsts.setdefault(composed(word, "NFKC").casefold().rstrip("."), word)) != word:
                    advice = (
                        f"Spell them alike, or pass text={self._name!r} if they are all labels that differ."
                    )
                    raise self._doubt(word, f"and an earlier line has {twin[:60]!r}. {advice}")

    def _array(self, distinct: Any, dtype: str) -> Any:
        return pd.Series(distinct, dtype=dtype).array.take(self._codes)

    def _lines_of(self, text: str) -> pd.Index:
        return self._lines[self._codes == self._texts.index(text)]

    def _doubt(self, text: str, cause: str) -> Doubt:
        return Doubt(
            f"Line {self._lines_of(text)[0]:,} has {text[:60]!r} in the column {self._name!r}, {cause}"
        )


class Meanings(NamedTuple):
    """The options of `read_table` that say what cells mean."""

    text: Collection[str]
    states: Mapping[Any, Sequence[Any]]
    missing: set[str]
    keep: set[str]
    decimal: str | None
    strict: bool | str

    def of_text(self, rows: pd.DataFrame, usual: str | None) -> pd.DataFrame:
        """`usual` is the decimal mark for numbers that could be read either way."""
        rows = rows.astype(dict.fromkeys(self.text, "str"))
        columns = {str(name): Column(own, self.missing) for name, own in rows.items() if own.dtype == object}
        # A program that writes None for a gap writes it for every gap.
        has_gaps = any(own.gaps & SURE_GAPS for own in columns.values())
        has_gaps = has_gaps or bool(rows.select_dtypes(float).isna().any(axis=None))
        keep, table = (
            self.keep | {"None"} if has_gaps else self.keep,
            {name: rows[name].array for name in rows},
        )
        table |= {name: self._read(name, own, usual, keep) for name, own in columns.items()}
        index = table.pop("", pd.RangeIndex(len(rows)))
        return pd.DataFrame(table, pd.Index(index))

    def of_typed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Columns keep the types that their file gives them, except where an option says otherwise."""
        for name in (name for name in table if name in (*self.text, *self.states) or self.missing):
            written = table[name].astype("str").fillna("")
            if name in self.states and name not in self.text:
                table[name] = Column(written, self.missing).among(self.states[name])
            else:
                table[name] = written if name in self.text else table[name].mask(written.isin(self.missing))
        return table

    def _read(self, name: str, column: Column, usual: str | None, keep: set[str]) -> Any:
        if name in self.states:
            return column.among(self.states[name])
        try:
            return column.typed(self.decimal or ".,", usual, keep)
        except Doubt:
            if self.strict is True:
                raise
            return column.words(keep)


def _without_unit(texts: list[str]) -> list[str]:
    """Amounts of one unit are numbers, unless they are few and whole enough to be states."""
    values = [text for text in texts if text not in GAPS]
    found = _UNIT.search(values[0]) if values else None
    if not found or not all((own := _UNIT.search(text)) and own[0] == found[0] for text in values):
        return texts
    bare = {text: text.replace(found[0], "", 1).strip() for text in values}
    is_amount = all(map(is_number, bare.values())) and _is_measured(bare.values())
    return [bare.get(text, text) for text in texts] if is_amount else texts


def _is_measured(numbers: Collection[str]) -> bool:
    return len(numbers) > MOST_CODES or any("." in text or "," in text for text in numbers)
