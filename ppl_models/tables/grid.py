"""A delimited file as cells. pandas splits it, but pads a short row and does not tell its line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.tables.cells import Cells, as_cells, is_filled

MOST_CELLS = 10**8
MOST_COLUMNS = 10**5
DELIMITERS = "\t", ";", ",", "|"
NO_DELIMITER = "\x1f"
SAMPLE = 2**20
"""The characters from which the delimiter is chosen."""
TOP_ROWS = 2000
"""The rows from which the title, the header and the columns of plain numbers are judged."""


class Top(NamedTuple):
    """The first rows that are not empty."""

    cells: np.ndarray
    """As they were written, padded with empty text."""
    filled: np.ndarray
    """Which cells hold more than spaces."""
    widths: np.ndarray
    lines: np.ndarray
    """Where each row starts in the file."""

    def rows(self, chosen: slice | np.ndarray) -> "Top":
        return Top(*(part[chosen] for part in self))


class Body(NamedTuple):
    """The rows of data, a column at a time."""

    columns: list[Cells]
    filled: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    def where(self, is_kept: np.ndarray) -> "Body":
        if is_kept.all():
            return self
        return Body([cells.take(is_kept) for cells in self.columns], *(part[is_kept] for part in self[1:]))


class Sheet:
    """A text whose rows have been measured, and can be parsed from any one on."""

    def __init__(self, text: str, delimiter: str, first_line: int) -> None:
        self._delimiter, self._first_line, self._bytes = delimiter, first_line, text.encode()
        self._is_quoted, masked = True, _masked(text, delimiter)
        if stray := '"' in masked and re.search(rf'(?<![^\n{re.escape(delimiter)}]) *"', masked):
            if delimiter not in ("\t", NO_DELIMITER):
                line = first_line + masked.count("\n", 0, stray.end()) + masked.count("\0", 0, stray.end())
                raise ValueError(
                    f"Line {line:,} opens a quote that does not close at the end of its cell. If the file is "
                    'whole, put that cell in quotes, and write each quote inside it as "".'
                )
            # Tab-separated files are often written with no quoting at all.
            self._is_quoted, masked = False, text
        if delimiter == " ":
            masked = re.sub(r"(?<![^\n ]) +", "", masked)
        _require_room(masked.count("\n"), 1)
        outline = self._bytes if masked is text else masked.encode()
        self._widths = _count_in_rows(outline, delimiter)
        _require_room(len(self._widths), self._widths.max())
        heights = _count_in_rows(outline, "\0") if "\0" in masked else np.ones_like(self._widths)
        self._lines = first_line + heights.cumsum() - heights
        # A table of one column writes an empty cell as "", so there a row with no text can still be data.
        self._is_written = np.zeros(len(heights), bool)
        if self._widths.max() == 1:
            self._is_written = is_filled(np.array(masked.split("\n")[:-1], object))

    def top(self) -> Top:
        n_rows = TOP_ROWS
        while True:
            cells, first = self._parse(0, {}, nrows=n_rows).to_numpy(), slice(n_rows)
            top = Top(cells, is_filled(cells), self._widths[first], self._lines[first])
            top = top.rows(top.filled.any(axis=1) | self._is_written[first])
            if len(top.lines) >= TOP_ROWS or n_rows >= len(self._lines):
                return top
            n_rows *= 2

    def body(self, line: int, gaps: Mapping[int, str], decimal: str) -> Body:
        """The rows from a line on. A column in `gaps` becomes floats if it has only those and its gap."""
        first = int(self._lines.searchsorted(line))
        table = self._parse(first, gaps, decimal=decimal)
        columns = [
            as_cells(column, gaps.get(place), decimal) for place, (_, column) in enumerate(table.items())
        ]
        filled = np.array([cells.filled() for cells in columns]).T
        body = Body(columns, filled, self._widths[first:], self._lines[first:])
        return body.where(filled.any(axis=1) | self._is_written[first:])

    def _parse(self, first: int, gaps: Mapping[int, str], **options: Any) -> pd.DataFrame:
        above = self._lines[first] - self._first_line if first < len(self._lines) else -1
        places = range(self._widths.max())
        # pandas misjudges the width of a file that starts with short rows, so it is shown a full one.
        header = self._delimiter.join("x" * len(places)) + "\n"
        if gaps:
            options["na_values"] = {place: [gap] for place, gap in gaps.items()}
        return pd.read_csv(
            io.BytesIO(header.encode() + self._bytes.split(b"\n", above)[-1]),
            sep=self._delimiter,
            header=0,
            names=list(places),
            dtype={place: object for place in places if place not in gaps} if gaps else object,
            keep_default_na=False,
            na_filter=bool(gaps),
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE,
            low_memory=False,
            **options,
        )


def find_delimiter(text: str, names: Collection[str]) -> str:
    """The one that gives most rows the same number of cells. `names` are of columns that are expected."""
    sample = text[:SAMPLE]
    if sample.lstrip().partition("\n")[0].strip('" ') in names:
        return NO_DELIMITER
    shares = {each: _evenness(sample, each) if each in sample else 0 for each in DELIMITERS}
    if not max(shares.values()):
        return NO_DELIMITER
    best = [each for each in DELIMITERS if shares[each] == max(shares.values())]
    rows = (row for row in _masked(sample, best[0]).split("\n") if best[0] in row)
    if "," in best[1:] and not any(re.search(r"\D,|,\D", row) for row in rows):
        best.remove(",")  # They are decimal commas.
    if len(best) > 1 and best[0] != "\t":
        raise ValueError(
            f"Both {best[0]!r} and {best[1]!r} split the rows evenly. Say which with delimiter=."
        )
    return best[0]


def require_even(rows: Top | Body, top: Top) -> None:
    """Every row reaches the last column that the first of `top` has, and none has a cell beyond it."""
    width = top.widths[0]
    needed = np.flatnonzero(top.filled[0]).max(initial=0) + 1
    if (uneven := (rows.widths < needed) | rows.filled[:, width:].any(axis=1)).any():
        row = uneven.argmax()
        raise ValueError(
            f"Line {rows.lines[row]:,} has a width of {rows.widths[row]:,}, but line {top.lines[0]:,} has "
            f"{width:,} cells. Quote a cell that holds the delimiter, remove notes below the table, or pass "
            "delimiter=, or skip= for the lines above it."
        )


def _count_in_rows(text: bytes, mark: str) -> np.ndarray:
    """How many of the mark each row has, and one for its end."""
    others = bytes(set(range(256)) - {ord(mark), ord("\n")})
    ends = np.flatnonzero(np.frombuffer(text.translate(None, others), np.uint8) == ord("\n"))
    return np.diff(ends, prepend=-1)


def _masked(text: str, delimiter: str) -> str:
    """The text with a letter for each quoted cell, followed by a NUL for each line break in it."""
    if '"' not in text:
        return text
    end = rf"\n{re.escape(delimiter)}"
    # The second is the first without its spaces, which lets the search jump from quote to quote.
    opening = rf'(?<![^{end}]) *+"' if ' "' in text else rf'"(?<![^{end}]")'
    quoted = rf'{opening}(?:[^"]++|"")*+"(?= *(?![^{end}]))'
    masked = re.sub(quoted, "q", text)
    if masked.count("\n") == text.count("\n"):  # As in most files, which are spared a call for each cell.
        return masked
    return re.sub(quoted, lambda cell: "q" + "\0" * cell[0].count("\n"), text)


def _evenness(sample: str, delimiter: str) -> float:
    counts = [row.count(delimiter) for row in _masked(sample, delimiter).split("\n") if row.strip()]
    splits = Counter(count for count in counts if count)
    if not splits or not (counts[0] or 2 * splits.total() > len(counts)):
        return 0
    return max(splits.values()) / len(counts)


def _require_room(n_rows: int, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"A row has {n_columns:,} cells, and the limit is {MOST_COLUMNS:,}.")
    if n_rows * n_columns > MOST_CELLS:
        raise ValueError(f"It has {n_rows * n_columns:,} cells or more, and the limit is {MOST_CELLS:,}.")
