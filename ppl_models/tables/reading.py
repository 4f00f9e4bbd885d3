"""A delimited file as a DataFrame."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from inference.checks import require_choice, require_count
from ppl_models.tables.cells import TextCells
from ppl_models.tables.columns import (
    as_column,
    cleaned,
    is_number,
    plain_fractions,
    spellings_of,
    typed_columns,
)
from ppl_models.tables.grid import Body, Sheet, Top, find_delimiter, require_even
from ppl_models.tables.header import (
    refuse_units,
    require_names,
    starts_with_header,
    without_repeats,
    without_title,
)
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
    text, missing, keep = _texts("text", text), spellings_of(_texts("missing", missing)), _texts("keep", keep)
    known = {tidy(str(name)): list(own) for name, own in (states or {}).items()}
    all_states = {str(state) for own in known.values() for state in own}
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
        sheet, top, delimiter = _opened(content, delimiter, skip, expected)
        del content
        if header is None:
            header = starts_with_header(top, expected)
        labels = names or [cleaned(cell) if header else str(at) for at, cell in enumerate(top.cells[0])]
        data = top.rows(slice(int(header), None))
        if header:
            refuse_units(data, missing | all_states, [at for at, name in enumerate(labels) if name in text])
        fractions = plain_fractions(_samples(data, labels, {*text, *known}), missing, decimal)
        body = sheet.body(top.lines[0] + header, *fractions)
        del sheet
        require_even(body, top)
        used = _used_columns(top, body, header, names)
        if header:
            body = without_repeats(body, top.cells[0], used)
        cells = {labels[at]: body.columns[at] for at in used}
        if absent := [name for name in wanted or text if name not in cells]:
            raise ValueError(f"No column is named {absent[0]!r}. There are {list(cells)[:40]}.")
        if strict:
            _refuse_total(body, {*keep, *all_states})
        if wanted is not None:
            cells = {name: own for name, own in cells.items() if name in wanted or not name}
        arrays = {name: cast(TextCells, cells[name]).as_written() for name in text}
        rest = [
            as_column(name, own, body.lines, missing, decimal, known.get(name))
            for name, own in cells.items()
            if name not in text
        ]
        arrays |= typed_columns(rest, delimiter, keep, strict)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    table = pd.DataFrame({name: arrays[name] for name in cells}, pd.RangeIndex(len(body.lines)), copy=False)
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


def _opened(
    content: str, delimiter: str | None, skip: int | None, expected: set[str]
) -> tuple[Sheet, Top, str]:
    """The sheet, its first rows below any title, and its delimiter."""
    # Some programs end a file with Ctrl-Z.
    content = content.rstrip("\x1a\n") + "\n"
    if skip:
        content = content.split("\n", min(skip, len(content)))[-1] or "\n"
    delimiter = delimiter or find_delimiter(content, expected)
    sheet = Sheet(content, delimiter, first_line=1 + (skip or 0))
    top = sheet.top()
    if not top.filled.any():
        raise ValueError("It holds no table.")
    if skip is None:
        top = without_title(top, expected)
    require_even(top, top)
    return sheet, top, delimiter


def _samples(data: Top, labels: Sequence[str], settled: Collection[str]) -> dict[int, np.ndarray]:
    """The first cells of each column whose type the caller has not settled."""
    pairs = enumerate(zip(labels, data.cells.T, strict=False))
    return {at: sample for at, (name, sample) in pairs if name not in settled}


def _used_columns(top: Top, body: Body, header: bool, names: Sequence[str] | None) -> np.ndarray:
    """The places of the columns to read. An empty column with no name is left out."""
    used = np.flatnonzero(top.filled[0] | body.filled.any(axis=0))
    if names is not None:
        if not used[-1] < len(names) <= len(body.columns) or len(set(names) - {""}) < len(names):
            raise ValueError(f"It needs {used[-1] + 1:,} different names, not {list(names)[:40]}.")
        return np.arange(len(names))
    if not header:
        return np.arange(body.widths.min())
    require_names([cleaned(cell) for cell in top.cells[0, used]], top.lines[0])
    return used


def _refuse_total(body: Body, keep: Collection[str]) -> None:
    """A last row of sums would pass for one more row, with huge values."""
    filled = [body.columns[at] for at in np.flatnonzero(body.filled[-1:])]
    if len(filled) < 2:
        return
    label, *sums = (cleaned(cells.text(-1)) for cells in filled)
    is_total = label.lower().rstrip(":") in _TOTALS and label not in keep and all(map(is_number, sums))
    if is_total and filled[0].equal_to(filled[0].text(-1)).sum() == 1:
        raise ValueError(
            f"Line {body.lines[-1]:,} looks like a row of totals. Remove it, or pass keep={label!r} if it "
            "is data."
        )
