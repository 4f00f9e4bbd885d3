"""A delimited file as a DataFrame."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from inference.checks import require_choice, require_count
from ppl_models.tables.columns import as_column, cleaned, is_number, typed_columns
from ppl_models.tables.grid import Grid, find_delimiter, require_even, split, without_title
from ppl_models.tables.header import require_names, starts_with_header
from ppl_models.tables.states import tidy
from ppl_models.text_files import open_text

MOST_CHARACTERS = 2**31
_TOTALS = "total", "totals", "grand total", "sum", "average", "mean"

type Texts = str | Collection[str]


def read_table(
    path: str | PathLike[str],
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip: int | None = None,
    columns: Texts | None = None,
    text: Texts = (),
    states: Mapping[Any, Sequence[Any]] | None = None,
    missing: Texts = (),
    keep: Texts = (),
    strict: bool = True,
) -> pd.DataFrame:
    """Read a CSV or TSV file, gzipped or not. A doubt is an error that names the option to settle it.

    Args:
        delimiter: By default a tab, semicolon, comma or bar, whichever splits the rows evenly.
        decimal: "." or ",". By default, the one that the numbers show.
        header: Whether the first row names the columns. Without one they are "0", "1" and so on.
        names: The columns' names, for a file with no header or, with `header=True`, in place of its own.
        skip: The lines above the table. By default, a title is recognised.
        columns: The only ones to read.
        text: Columns to keep as they were written, with no gaps or numbers.
        states: The states of any columns, such as `net.states`. A state is never taken for a gap.
        missing: Further spellings of a missing cell.
        keep: Spellings of a missing cell, such as "NA", that are states among words.
        strict: Whether a column in doubt is an error. Otherwise it is left as text.
    """
    path = Path(path).expanduser()
    _check_options(delimiter, decimal, header, skip)
    if not (states is None or isinstance(states, Mapping)):
        raise TypeError(f"states must map columns to their states, not be a {type(states).__name__}.")
    text, missing, keep = _texts("text", text), _texts("missing", missing), _texts("keep", keep)
    known = {tidy(str(name)): list(own) for name, own in (states or {}).items()}
    if names is not None:
        names, header = _texts("names", names), bool(header)
    wanted = None if columns is None else [*_texts("columns", columns), *text]
    # A number in the first row is no sign of a header.
    expected = {name for name in (*text, *known, *(wanted or ())) if not is_number(name)}
    if names is not None or header is False:
        expected = set()
    with open_text(path, encoding, MOST_CHARACTERS) as file:
        content = file.read()
    try:
        grid, delimiter = _grid(content, delimiter, skip, expected)
        del content
        if header is None:
            header = starts_with_header(grid, expected)
        cells, lines = _named_columns(grid, header, names)
        if absent := [name for name in wanted or text if name not in cells]:
            raise ValueError(f"No column is named {absent[0]!r}. There are {list(cells)[:40]}.")
        if strict:
            _refuse_total(grid, {*keep, *(str(state) for own in known.values() for state in own)})
        if wanted is not None:
            cells = {name: own for name, own in cells.items() if name in wanted or not name}
        arrays = {name: pd.array(own, dtype="str") for name, own in cells.items() if name in text}
        rest = [
            as_column(name, own, lines, missing, decimal, known.get(name))
            for name, own in cells.items()
            if name not in text
        ]
        arrays |= typed_columns(rest, delimiter, keep, strict)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    table = pd.DataFrame({name: arrays[name] for name in cells}, pd.RangeIndex(len(lines)), copy=False)
    if "" in table.columns:
        table = table.set_index("").rename_axis(None)
    # Columns that the caller named keep the caller's spelling, which may be a number.
    spelt = {
        tidy(str(name)): name for name in (*(states or ()), *_listed(() if columns is None else columns))
    }
    return table.rename(columns=spelt)


def _check_options(delimiter: str | None, decimal: str | None, header: bool | None, skip: int | None) -> None:
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter.encode()) == 1 and delimiter not in '"\r\n\0'
    ):
        raise ValueError(f"delimiter must be one ASCII character, such as ';' or a tab, not {delimiter!r}.")
    if decimal is not None:
        require_choice("decimal", decimal, (".", ","))
    if not (header is None or isinstance(header, bool)):
        raise TypeError(f"header must be True or False, not {header!r}. For lines above it, use skip=.")
    if skip is not None:
        require_count("skip", skip, least=0)


def _listed(given: Texts) -> Collection[Any]:
    return [given] if isinstance(given, str) else given


def _texts(option: str, given: Texts) -> list[str]:
    if not isinstance(given, Collection) or isinstance(given, Mapping):
        raise TypeError(f"{option} must be text or a list of texts, not {given!r}.")
    return [tidy(str(each)) for each in _listed(given)]


def _grid(content: str, delimiter: str | None, skip: int | None, expected: set[str]) -> tuple[Grid, str]:
    # Some programs end a file with Ctrl-Z.
    content = content.rstrip("\x1a\n") + "\n"
    if skip:
        content = content.split("\n", min(skip, len(content)))[-1] or "\n"
    delimiter = delimiter or find_delimiter(content, expected)
    grid = split(content, delimiter, first_line=1 + (skip or 0))
    if not grid.filled.any():
        raise ValueError("It holds no table.")
    if skip is None:
        grid = without_title(grid, expected)
    require_even(grid)
    return grid, delimiter


def _refuse_total(grid: Grid, keep: Collection[str]) -> None:
    """A last row of sums would pass for one more row, with huge values."""
    place, *rest = np.flatnonzero(grid.filled[-1]).tolist() or [0]
    label, is_sums = (
        cleaned(grid.cells[-1, place]),
        all(is_number(cleaned(grid.cells[-1, at])) for at in rest),
    )
    is_alone = grid.cells[-1, place] not in grid.cells[:-1, place]
    if rest and is_sums and is_alone and label.lower().rstrip(":") in _TOTALS and label not in keep:
        raise ValueError(
            f"Line {grid.lines[-1]:,} looks like a row of totals. Remove it, or pass keep={label!r} if it "
            "is data."
        )


def _named_columns(
    grid: Grid, header: bool, names: Sequence[str] | None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each column's cells below the header, and their lines. An empty column with no name is left out."""
    used = np.flatnonzero(grid.filled.any(axis=0))
    if names is not None:
        if not used[-1] < len(names) <= grid.cells.shape[1] or len(set(names) - {""}) < len(names):
            raise ValueError(f"It needs {used[-1] + 1:,} different names, not {list(names)[:40]}.")
        used = np.arange(len(names))
    elif header:
        names = [cleaned(cell) for cell in grid.cells[0, used]]
        require_names(names, grid.lines[0])
    else:
        used = np.arange(grid.widths.min())
        names = list(map(str, used))
    if header:
        # Files that were joined end to end repeat their header. One cell alone may be a state of that name.
        is_header = (grid.cells[:, used] == grid.cells[0, used]).all(axis=1)
        grid = grid.rows(~is_header if len(used) > 1 and is_header[1:].any() else slice(1, None))
    return {name: grid.cells[:, place] for name, place in zip(names, used, strict=True)}, grid.lines
