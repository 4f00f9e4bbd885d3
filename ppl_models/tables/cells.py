"""A sheet's cells under the columns' names, before anything is known of what they mean."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.tables import margins
from ppl_models.tables.columns import Meanings, cleaned, decimal_marks
from ppl_models.tables.delimited import Sheet
from ppl_models.tables.formats import Layout
from ppl_models.tables.states import DOUBTFUL_GAPS, GAPS, SURE_GAPS

TOP_ROWS = 2000
"""The rows from which the title, the header and the decimal mark are judged."""


class Cells:
    """`top` has the first rows of data, cleaned, and indexed by line."""

    def __init__(self, sheet: Sheet, layout: Layout) -> None:
        header, names = sheet.states is not None or layout.header, layout.names
        if sheet.widths.empty:
            raise ValueError("It holds no table.")
        lines, widths = sheet.widths.index[:TOP_ROWS], sheet.widths.to_numpy()
        written = sheet.cells(lines[0], {}, nrows=lines[-1] - lines[0] + 1).to_numpy()[: len(lines)]
        top: Any = np.frompyfunc(cache(cleaned), 1, 1)(written)
        start = margins.title_length(top, widths, layout.expected) if layout.skip is None else 0
        top, first, lines, width = top[start:], written[start], lines[start:], widths[start]
        # Above row names, R and pandas print a header that is one cell short.
        is_printed = header is not False and (sheet.delimiter in "\t " or sheet.text.startswith('"'))
        if is_printed and {*widths[start + 1 :]} == {width + 1} and all(top[1:, width]):
            top[0], first, width = np.roll(top[0], 1), np.roll(first, 1), width + 1
        self._sheet, self._first, self._line, self._width = sheet, first, lines[0], width
        self._require_even((rows := pd.DataFrame(top, lines, dtype=object)).iloc[1:])
        if header is None:
            header = margins.starts_with_header(top, lines[0], layout.expected)
        if start and not header and widths[start - 1] == width:
            raise ValueError(f"Above line {lines[0]:,} may be a title or data. Say which with skip=.")
        self._has_header = header
        self._labels = names or list(top[0] if header else map(str, range(width)))
        needed = np.flatnonzero((top != "").any(axis=0)).max(initial=0) + 1
        if names and not needed <= len(set(names) - {""}) == len(names) <= top.shape[1]:
            raise ValueError(f"It needs {needed:,} different names, not {names[:40]}.")
        self.top = self._named(rows.iloc[int(header) :])

    def read(self, chosen: list[Any], meanings: Meanings) -> pd.DataFrame:
        if self.top.empty:
            return meanings.of_text(self.top[chosen], None)
        meanings = meanings._replace(states={**(self._sheet.states or {}), **meanings.states})
        states = {str(state) for own in meanings.states.values() for state in own}
        if self._has_header:
            margins.refuse_units(self.top, meanings.missing | states, meanings.text)
        if self._sheet.states is not None or self._sheet.blank_bare_gaps(self.top.index[0]):
            meanings = meanings._replace(keep=meanings.keep | DOUBTFUL_GAPS)
        free = {name: {*self.top[name]} - GAPS for name in {*chosen} - {*meanings.text, *meanings.states}}
        usual = meanings.decimal or self._sheet.decimal or self._usual_decimal(free.values())
        # pandas is left the columns with a number that is not whole, and whose mark cannot be for thousands.
        fraction = re.compile(rf"-?[0-9]{{1,9}}[{usual or '.'}](?![0-9]{{3}}$)0{{0,3}}[1-9][0-9]*")
        plain = {
            name for name, own in free.items() if any(map(fraction.fullmatch, own)) and decimal_marks(own)
        }
        gaps = [*{*SURE_GAPS, "NA", *meanings.missing} - meanings.keep]
        numeric = {at: gaps for at, name in enumerate(self._labels) if name and name in plain}
        rows = self._sheet.cells(self.top.index[0], numeric, decimal=usual or ".")
        self._require_even(rows)
        rows = self._named(margins.without_repeats(rows, self._first) if self._has_header else rows)
        if meanings.strict and len(rows):
            margins.refuse_total(rows, meanings.keep | states)
        return meanings.of_text(rows[chosen], usual)

    def _usual_decimal(self, columns: Collection[set[str]]) -> str | None:
        """The mark that the columns with one reading show, or else a point if nothing hints at commas."""
        if len(sure := {marks[0] for marks in map(decimal_marks, columns) if len(marks) == 1}) == 1:
            return sure.pop()
        has_commas = any("," in "".join(values) and decimal_marks(values) for values in columns)
        return None if has_commas or self._sheet.delimiter == ";" else "."

    def _require_even(self, rows: pd.DataFrame) -> None:
        """Every row reaches the last column that the first has, and none has a cell beyond it."""
        widths, needed = self._sheet.widths[rows.index], np.flatnonzero(self._first).max(initial=0) + 1
        if (uneven := (widths < needed) | rows.iloc[:, self._width :].map(str.strip).any(axis=1)).any():
            raise ValueError(
                f"Line {uneven.idxmax():,} has a width of {widths[uneven].iloc[0]:,}, but line "
                f"{self._line:,} has {self._width:,} cells. Quote a cell that holds the delimiter, remove "
                "notes below the table, or pass delimiter=, or skip= for the lines above it."
            )

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """An empty column with no name is left out. Only the first may lack one: it is the index."""
        labels = dict(enumerate(self._labels))
        used = [at for at in range(rows.shape[1]) if labels.get(at) or any(map(str.strip, rows[at]))]
        names = pd.Index([labels.get(at, "") for at in used])
        if "" in names[1:]:
            raise ValueError(
                f"Line {self._line:,} gives no name to column {[*names].index('', 1) + 1}, which holds data. "
                "Name it, or pass skip= for the lines above the header, or header=False if there is none."
            )
        for name in names[names.duplicated()]:
            raise ValueError(
                f"Line {self._line:,} names the column {name!r} {sum(names == name)} times. Rename them, or "
                "pass header=False if the line is data."
            )
        return rows[used].set_axis(names, axis=1)
