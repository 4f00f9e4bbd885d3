"""Delimited text as cells. pandas splits it, but pads a short row and does not tell its line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

MOST_CELLS = 10**8
MOST_COLUMNS = 10**5
DELIMITERS = "\t", ";", ",", "|"
SEPARATOR = "\x1f"
"""A delimiter that no text holds."""
_INCHES = re.compile('[0-9]"')


class Sheet:
    """Rows that can be parsed from any one on. `widths` has the cells of each that is not empty, by line."""

    states: dict[str, list[str]] | None = None
    """Those of the columns, in a format that declares its columns."""
    decimal: str | None = None
    """The mark of its numbers, in a format that has only one."""

    def __init__(self, text: str, delimiter: str, quotes: bool | None, first_line: int) -> None:
        self.text, self.delimiter, self._first_line = text, delimiter, first_line
        require_room(text.count("\n"), 1)
        outline = text if quotes is False else masked(text, delimiter)
        if quotes is not False and (stray := _stray_quote(text, outline, delimiter, quotes is None)):
            # Tab-separated files are often written with no quoting at all.
            if quotes or delimiter not in ("\t", SEPARATOR):
                raise ValueError(
                    f"Line {first_line + stray[0]:,} opens a quote that {stray[1]}. Pass quotes=False if the "
                    "file's quotes are plain text."
                )
            quotes, outline = False, text
        if delimiter == " ":
            outline = re.sub(r"(?<![^\n ]) +", "", outline)
        self._quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
        widths = _count(outline, delimiter)
        heights = _count(outline, "\0") if "\0" in outline else np.ones_like(widths)
        require_room(len(widths), widths.max())
        self._width, self._outline = widths.max(), outline
        self._lines = first_line + heights.cumsum() - heights
        # A table of one column writes an empty cell as "".
        blanks = delimiter + (' \t"' if self._width > 1 else " \t")
        is_filled = (_count(text, blanks, is_left_out=True) > 1)[self._lines - first_line] | (heights > 1)
        self.widths = pd.Series(widths, self._lines)[is_filled]

    def cells(self, line: int, numeric: Mapping[Any, list[str]], **options: Any) -> pd.DataFrame:
        """The rows from a line on. A `numeric` column is floats if it has only those and its gaps."""
        places = list(range(self._width))
        # pandas misjudges the width of a file that starts with short rows, so it is shown a full one.
        text = self.delimiter.join("x" * len(places)) + "\n" + after(self.text, line - self._first_line)
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=self.delimiter,
            header=0,
            names=places,
            dtype={place: object for place in places if place not in numeric} if numeric else object,
            keep_default_na=False,
            na_values=numeric or None,
            na_filter=bool(numeric),
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=self._quoting,
            low_memory=False,
            **options,
        )
        for place in (place for place in numeric if table[place].dtype != float):
            table[place] = table[place].astype(object).fillna("")
        table.index = pd.Index(self._lines[self._lines >= line][: len(table)])
        return table if len(self.widths) == len(self._lines) else table[table.index.isin(self.widths.index)]

    def blank_bare_gaps(self, line: int) -> bool:
        """R quotes every word but the gap NA. If the rows from a line on are so, make those cells empty."""
        if '"' not in self.text or "NA" not in self._outline or self._quoting == csv.QUOTE_NONE:
            return False
        rows, end = after(self._outline, int((self._lines < line).sum())), rf"\n{re.escape(self.delimiter)}"
        words = set(re.findall(rf"(?<![^{end}]) *+([^\W\d][^{end}]*?) *(?![^{end}])", rows))
        if "NA" not in words or "\1" not in rows or words - {"NA", "TRUE", "FALSE", "Inf", "NaN"}:
            return False
        bare = rf"({_quoted(self.text, self.delimiter)})|(?<![^{end}]) *NA *(?![^{end}])"
        self.text = re.sub(bare, r"\1", self.text)
        return True


def find_delimiter(sample: str) -> str | None:
    """The one that gives most rows the same number of cells."""
    shares = {each: _evenness(sample, each) for each in DELIMITERS if each in sample}
    best = [each for each, share in shares.items() if 0 < share == max(shares.values())]
    if "," in best[1:] and not re.search(
        rf"(?m)^(?=.*[{best[0]}]).*(\D,|,.(?<!\d))", masked(sample, best[0])
    ):
        best.remove(",")  # They are decimal commas.
    if len(best) > 1 and best[0] != "\t":
        raise ValueError(f"Both {best[0]!r} and {best[1]!r} split the rows evenly. Pass delimiter=.")
    return best[0] if best else None


def sheet_of(rows: Iterable[Iterable[Any]], first_line: int) -> Sheet:
    csv.writer(text := io.StringIO(), delimiter=SEPARATOR).writerows(rows)
    return Sheet(re.sub("\r\n?", "\n", text.getvalue()) or "\n", SEPARATOR, True, first_line)


def require_room(n_rows: int, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"A row has {n_columns:,} cells, and the limit is {MOST_COLUMNS:,}.")
    if n_rows * n_columns > MOST_CELLS:
        raise ValueError(f"It has {n_rows * n_columns:,} cells or more, and the limit is {MOST_CELLS:,}.")


def after(text: str, n_lines: int) -> str:
    return text.split("\n", min(n_lines, len(text)))[-1] or "\n"


def _count(text: str, marks: str, is_left_out: bool = False) -> np.ndarray:
    """How many of the marks each line has, or how many other bytes, and one for its end."""
    dropped = marks.encode() if is_left_out else bytes(set(range(256)) - {*marks.encode(), ord("\n")})
    kept = np.frombuffer(text.encode().translate(None, dropped), np.uint8)
    return np.diff(np.flatnonzero(kept == ord("\n")), prepend=-1)


def _quoted(text: str, delimiter: str) -> str:
    end = rf"\n{re.escape(delimiter)}"
    # The second is the first without its spaces, which lets the search jump from quote to quote.
    opening = rf'(?<![^{end}]) *+"' if ' "' in text else rf'"(?<![^{end}]")'
    return rf'{opening}(?:[^"]++|"")*+"(?= *(?![^{end}]))'


def masked(text: str, delimiter: str) -> str:
    """The text with a control character for each quoted cell, and a NUL for each line break in one."""
    outline = re.sub(_quoted(text, delimiter), "\1", text) if '"' in text else text
    if outline is text or outline.count("\n") == text.count("\n"):  # This spares a call for each cell.
        return outline
    return re.sub(_quoted(text, delimiter), lambda cell: "\1" + "\0" * cell[0].count("\n"), text)


def _stray_quote(text: str, outline: str, delimiter: str, doubts: bool) -> tuple[int, str] | None:
    """The lines above a quote that is no part of a quoted cell, and what shows that."""
    if '"' in outline and (stray := re.search(rf'(?<![^\n{re.escape(delimiter)}]) *"', outline)):
        return len(re.findall("[\n\0]", outline[: stray.end()])), "does not close at the end of its cell"
    if not doubts or "\0" not in outline or outline.startswith("\1" + delimiter):
        return None
    # Two stray quotes pass for one cell, but each line between them is then a whole row.
    heights, widths = _count(outline, "\0"), _count(text, delimiter)
    inside, usual = np.flatnonzero(np.repeat(heights > 1, heights)), np.bincount(widths).argmax()
    last = after(text, inside[-1]).partition("\n")[0]
    is_prose = (usual == 1 or (delimiter != "\t" and delimiter + " " in last)) and not _INCHES.search(last)
    if is_prose or (widths[inside] != usual).any() or (usual == 1 and outline.count("\1") > 1):
        return None
    return inside[0], "takes in what look like whole rows. If they are one cell, pass quotes=True"


def _evenness(sample: str, delimiter: str) -> float:
    counts = [row.count(delimiter) for row in masked(sample, delimiter).split("\n") if row.strip()]
    splits = Counter(count for count in counts if count)
    if not splits or not (counts[0] or 2 * splits.total() > len(counts)):
        return 0
    return max(splits.values()) / len(counts)
