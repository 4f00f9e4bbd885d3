"""Delimited text as rows. pandas splits them into cells, but pads a short row and does not tell its line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

MOST_CELLS, MOST_COLUMNS = 10**8, 10**5
TOP_ROWS = 2000
"""The rows from which the delimiter, the header and the decimal mark are judged."""
SEPARATOR = "\x1f"
"""A delimiter that no text holds."""


class Sheet:
    """`rows` has the `width` of each row that is not empty, and its `start` and `end` in bytes, by line."""

    states: dict[str, list[str]] | None = None
    """Those of the columns, in a format that declares its columns."""
    decimal: str | None = None
    """The mark of its numbers, in a format that has only one."""
    has_header = False

    def __init__(self, text: str, delimiter: str, quotes: bool | None, first_line: int) -> None:
        require_room(text.count("\n"), 1)
        self.delimiter, self._quotes = delimiter, quotes is not False and '"' in text
        outline = masked(text, delimiter) if self._quotes else text
        if self._quotes and outline.count("\n") < text.count("\n"):  # A NUL stands for a break within a cell.
            text = re.sub(_quoted(text, delimiter), lambda cell: cell[0].replace("\n", "\0"), text)
        if self._quotes and (stray := _stray_quote(text, outline, delimiter, may_join=bool(quotes))):
            # Tab-separated files are often written with no quoting at all.
            if quotes or delimiter not in ("\t", SEPARATOR):
                line = first_line + _count(text, "\0")[: stray[0]].sum()
                raise ValueError(f"Line {line:,} opens a quote that {stray[1]} quotes=False if it is text.")
            self._quotes, text = False, (outline := text.replace("\0", "\n"))
        widths = _count(re.sub(r"(?<![^\n ]) +", "", outline) if delimiter == " " else outline, delimiter)
        self.width, self._data = widths.max(initial=1), b"\n" + text.encode()
        require_room(len(widths), self.width)
        ends = np.flatnonzero(np.frombuffer(self._data, np.uint8) == ord("\n")) + 1
        heights = _count(text, "\0") if "\0" in text else np.ones_like(widths)
        lines = first_line + heights.cumsum() - heights
        self.rows = pd.DataFrame({"width": widths, "start": ends[:-1], "end": ends[1:]}, lines)
        self.drop([])

    def text(self, n_rows: int | None = None) -> bytes:
        """That of the first rows. Rows that touch are taken as one slice."""
        edges = np.setxor1d(self.rows["start"].iloc[:n_rows], self.rows["end"].iloc[:n_rows], True)
        return b"".join(self._data[start:end] for start, end in edges.reshape(-1, 2))

    def drop(self, cells: Iterable[str]) -> None:
        """Leave out the rows that hold these cells and no others."""
        # A table of one column writes an empty cell as "".
        blank = "[" + re.escape(self.delimiter + (' \t"' if self.width > 1 else " \t")) + "]*+"
        row = f'"? *?{re.escape(self.delimiter)}{blank}'.join(map(re.escape, cells))
        pattern = f"\n(?={blank}{row}{blank}\n)"
        starts = [found.end() for found in re.finditer(pattern.encode(), self._data)]
        self.rows = self.rows[~self.rows["start"].isin(starts)] if starts else self.rows

    def cells(self, n_rows: int | None, numeric: Mapping[Any, list[str]], decimal: str = ".") -> pd.DataFrame:
        """Those of the first rows. A `numeric` column is floats if it has only those and its gaps."""
        # pandas misjudges the width of a file that starts with short rows, so it is shown a full one.
        header = self.delimiter.join(map(str, places := range(self.width))) + "\n"
        return pd.read_csv(
            io.BytesIO(header.encode() + self.text(n_rows).replace(b"\0", b"\n")),
            sep=self.delimiter,
            decimal=decimal,
            quoting=csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
            dtype={place: object for place in places if place not in numeric} if numeric else object,
            na_values=numeric,
            keep_default_na=False,
            low_memory=False,
        )

    def blank_bare_gaps(self) -> bool:
        """R quotes every word but the gap NA. If these rows are so, make those cells empty."""
        if not self._quotes or b"NA" not in self._data:
            return False
        outline, end = masked(self.text().decode(), self.delimiter), rf"\n{re.escape(self.delimiter)}"
        words = set(re.findall(rf"(?<![^{end}]) *+([^\W\d][^{end}]*?) *(?![^{end}])", outline))
        if "NA" not in words or "\1" not in outline or words - {"NA", "TRUE", "FALSE", "Inf", "NaN"}:
            return False
        text = self._data.decode()
        cells = rf"({_quoted(text, self.delimiter)})|(?<![^{end}]) *NA *(?![^{end}])"
        self._data = re.sub(cells, lambda cell: cell[1] or cell[0].replace("NA", '""'), text).encode()
        return True


def find_delimiter(sample: str) -> str | None:
    """The one that gives most rows the same number of cells."""
    shares = {each: _evenness(sample, each) for each in "\t;,|" if each in sample}
    best = [each for each, share in shares.items() if 0 < share == max(shares.values())]
    if "," in best[1:] and not re.search(rf"(?m)^(?=.*{best[0]}).*(\D,|,.(?<!\d))", masked(sample, best[0])):
        best.remove(",")  # They are decimal commas.
    if len(best) > 1 and best[0] != "\t":
        raise ValueError(f"Both {best[0]!r} and {best[1]!r} split the rows evenly. Pass delimiter=.")
    return best[0] if best else None


def sheet_of(rows: Iterable[Iterable[Any]], first_line: int) -> Sheet:
    csv.writer(text := io.StringIO(), delimiter=SEPARATOR).writerows(rows)
    return Sheet(re.sub("\r\n?", "\n", text.getvalue()), SEPARATOR, True, first_line)


def require_room(n_rows: int, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"A row has {n_columns:,} cells, and the limit is {MOST_COLUMNS:,}.")
    if n_rows * n_columns > MOST_CELLS:
        raise ValueError(f"It has {n_rows * n_columns:,} cells or more, and the limit is {MOST_CELLS:,}.")


def masked(text: str, delimiter: str) -> str:
    """The text with a control character for each quoted cell."""
    return re.sub(_quoted(text, delimiter), "\1", text) if '"' in text else text


def _quoted(text: str, delimiter: str) -> str:
    end = rf"\n{re.escape(delimiter)}"
    # The second is the first without its spaces, which lets the search jump from quote to quote.
    opening = rf'(?<![^{end}]) *+"' if ' "' in text else rf'"(?<![^{end}]")'
    return rf'{opening}(?:[^"]++|"")*+"(?= *(?![^{end}]))'


def _count(text: str, mark: str) -> np.ndarray:
    """Into how many parts the mark splits each line."""
    kept = text.encode().translate(None, bytes({*range(256)} - {ord(mark), ord("\n")}))
    return np.diff(np.flatnonzero(np.frombuffer(kept, np.uint8) == ord("\n")), prepend=-1)


def _stray_quote(text: str, outline: str, mark: str, may_join: bool) -> tuple[int, str] | None:
    """The rows above a quote that is no part of a quoted cell, and what shows that."""
    if '"' in outline and (stray := re.search(rf'(?<![^\n{re.escape(mark)}]) *"', outline)):
        return outline.count("\n", 0, stray.end()), "does not close at the end of its cell. Pass"
    if may_join or "\0" not in text or outline.startswith("\1" + mark):
        return None
    # Two stray quotes pass for one cell, but each line between them is then a whole row.
    lines = "\0".join(row for row in text.split("\n") if "\0" in row).split("\0")
    usual, last = np.bincount(_count(text.replace("\0", "\n"), mark)).argmax() - 1, lines[-1]
    is_prose = (not usual or (mark != "\t" and mark + " " in last)) and not re.search('[0-9]"', last)
    if (
        is_prose
        or any(line.count(mark) != usual for line in lines)
        or (not usual and outline.count("\1") > 1)
    ):
        return None
    return text.count("\n", 0, text.index("\0")), "joins whole rows. Pass quotes=True if they are a cell, or"


def _evenness(sample: str, delimiter: str) -> float:
    rows = masked(sample, delimiter).split("\n", TOP_ROWS)[:TOP_ROWS]
    counts = [row.count(delimiter) for row in rows if row.strip()]
    splits = Counter(count for count in counts if count)
    is_split = splits and (counts[0] or 2 * splits.total() > len(counts))
    return max(splits.values()) / len(counts) if is_split else 0
