"""A delimited file as a grid of text. pandas splits it, but pads a short row and does not tell its line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

MOST_CELLS = 10**8
MOST_COLUMNS = 10**5
DELIMITERS = "\t", ";", ",", "|"
NO_DELIMITER = "\x1f"
SAMPLE = 2**20
"""The characters from which the delimiter is chosen."""
LONGEST_TITLE = 30
"""Rows."""


class Grid(NamedTuple):
    """The rows that are not empty."""

    cells: np.ndarray
    """As they were written, padded with empty text."""
    filled: np.ndarray
    """Which cells hold more than spaces."""
    widths: np.ndarray
    lines: np.ndarray
    """Where each row starts in the file."""

    def rows(self, chosen: slice | np.ndarray) -> "Grid":
        return Grid(*(part[chosen] for part in self))


def split(text: str, delimiter: str, first_line: int) -> Grid:
    masked, is_quoted = _masked(text, delimiter), True
    if stray := '"' in masked and re.search(rf'(?<![^\n{re.escape(delimiter)}]) *"', masked):
        if delimiter not in ("\t", NO_DELIMITER):
            line = first_line + masked.count("\n", 0, stray.end()) + masked.count("\0", 0, stray.end())
            raise ValueError(
                f"Line {line:,} opens a quote that does not close at the end of its cell. If the file is "
                'whole, put that cell in quotes, and write each quote inside it as "".'
            )
        # Tab-separated files are often written with no quoting at all.
        masked, is_quoted = text, False
    _require_room(masked.count("\n"), 1)
    rows = masked.split("\n")[:-1]
    if delimiter == " ":
        rows = [re.sub(" +", " ", row.lstrip(" ")) for row in rows]
    widths = np.array([row.count(delimiter) + 1 for row in rows])
    heights = np.array([row.count("\0") + 1 for row in rows])
    _require_room(len(rows), widths.max())
    cells = pd.read_csv(
        # pandas misjudges the width of a file that starts with short rows, so it is shown a full one.
        io.BytesIO((delimiter.join("x" * widths.max()) + "\n" + text).encode()),
        sep=delimiter,
        header=None,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        low_memory=False,
    ).to_numpy()[1:]
    filled = np.asarray(np.frompyfunc(str.strip, 1, 1)(cells), bool)
    grid = Grid(cells, filled, widths, first_line + heights.cumsum() - heights)
    # A table of one column writes an empty cell as "".
    return grid.rows(np.array([bool(row.strip()) for row in rows]) if widths.max() == 1 else filled.any(1))


def find_delimiter(text: str, names: Collection[str]) -> str:
    """The one that gives most rows the same number of cells. `names` are of columns that are expected."""
    sample = text[:SAMPLE]
    if sample.lstrip().partition("\n")[0].strip('" ') in names:
        return NO_DELIMITER
    shares = {each: _evenness(sample, each) for each in DELIMITERS}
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


def without_title(grid: Grid, names: Collection[str]) -> Grid:
    """From the first row that names an expected column, or else the first that is more than a caption."""
    for row, cells in enumerate(grid.cells[:LONGEST_TITLE]):
        if sum(cell.strip() in names for cell in cells) >= max(1, min(2, len(names))):
            return grid.rows(slice(row, None))
    counts, most = grid.filled.sum(axis=1), grid.filled[:LONGEST_TITLE].sum(axis=1).max()
    first_column = grid.filled.any(axis=0).argmax()
    is_caption = grid.filled[:, first_column] & ((2 * counts <= most) | (grid.widths < most - 1))
    return grid.rows(slice(int(is_caption.argmin()), None))


def require_even(grid: Grid) -> None:
    """Every row reaches the last column that the first row has, and none has a cell beyond it."""
    width = grid.widths[0]
    needed = np.flatnonzero(grid.filled[0]).max(initial=0) + 1
    if (uneven := (grid.widths < needed) | grid.filled[:, width:].any(axis=1)).any():
        row = uneven.argmax()
        raise ValueError(
            f"Line {grid.lines[row]:,} has a width of {grid.widths[row]:,}, but line {grid.lines[0]:,} has "
            f"{width:,} cells. Quote a cell that holds the delimiter, remove notes below the table, or pass "
            "delimiter=, or skip= for the lines above it."
        )


def _masked(text: str, delimiter: str) -> str:
    """The text with a letter for each quoted cell, followed by a NUL for each line break in it."""
    if '"' not in text:
        return text
    end = rf"\n{re.escape(delimiter)}"
    quoted = rf'(?<![^{end}]) *+"(?:[^"]++|"")*+"(?= *(?![^{end}]))'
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
