"""A file as a sheet: delimited text, columns set out with spaces, ARFF or a workbook. Parquet needs none."""

import re
import warnings
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ppl_models.tables.delimited import (
    SEPARATOR,
    Sheet,
    after,
    find_delimiter,
    require_room,
    sheet_of,
)
from ppl_models.tables.spaces import spaced_sheet
from ppl_models.tables.states import tidy
from ppl_models.text_files import BINARY_FORMATS, open_text, require_file, suffix_of

MOST_CHARACTERS = 2**31
SAMPLE = 2**20
"""The characters from which the layout is judged."""
_ARFF_VALUE = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|%.*|([^\s,{}%]++)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Layout(NamedTuple):
    """The options of `read_table` that say where the cells are, and names that the header is to have."""

    delimiter: str | None
    quotes: bool | None
    header: bool | None
    names: Sequence[str] | None
    skip: int | None
    expected: Collection[str]
    may_be_spaced: bool


def load(path: Path, encoding: str, sheet: str | int | None, layout: Layout) -> Sheet | pd.DataFrame:
    format, delimiter, skip = BINARY_FORMATS.get(suffix_of(path)), layout.delimiter, layout.skip or 0
    if sheet is not None and format != "excel":
        raise ValueError("sheet= is for a workbook.")
    if (format and delimiter) or (format == "parquet" and (skip or layout.names)):
        raise ValueError("It is not text, so it takes no delimiter=, and Parquet takes no skip= or names=.")
    if format == "parquet":
        return _read_binary(path, format, None)
    if format:
        cells = sheet_of(_read_binary(path, format, sheet).to_numpy()[skip:], 1 + skip)
        cells.decimal = "."
        return cells
    with open_text(path, encoding, MOST_CHARACTERS) as file:
        text = after(file.read().rstrip("\x1a\n") + "\n", skip)  # Some programs end a file with Ctrl-Z.
    if re.match(r"(?i)(?:\s|%.*)*+@relation\b", sample := text[:SAMPLE]) or suffix_of(path) == ".arff":
        return _from_arff(text, 1 + skip)
    if not delimiter and sample.lstrip().partition("\n")[0].strip('" ') not in layout.expected:
        delimiter = find_delimiter(sample)
        # Commas that all stand between digits may be decimal ones.
        is_open = not delimiter or (delimiter == "," and not re.search(r"\D,|,\D", sample))
        is_open = is_open or (delimiter == "\t" and bool(re.match(r" *(\S+ {2,}){2}", sample)))
        if is_open and layout.may_be_spaced and (spaced := spaced_sheet(text, 1 + skip)):
            return spaced
    return Sheet(text, delimiter or SEPARATOR, layout.quotes, 1 + skip)


def _read_binary(path: Path, extra: str, sheet: str | int | None) -> pd.DataFrame:
    require_file(path, MOST_CHARACTERS)
    if find_spec({"excel": "python_calamine", "parquet": "pyarrow"}[extra]) is None:
        raise ImportError(f"Reading {path} needs an extra: pip install 'ppl-models[{extra}]'")
    try:
        if extra == "parquet":
            return pd.read_parquet(path).rename(columns=lambda name: tidy(str(name)))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of pandas's calls.
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(f"It cannot be read as a {path.suffix} file: {error!r}") from None
    filled = [name for name, cells in sheets.items() if cells.size] or [*sheets]
    places: dict[Any, str] = dict(enumerate(sheets)) | ({None: filled[0]} if len(filled) == 1 else {})
    if (name := places.get(sheet, sheet)) not in sheets:
        raise ValueError(f"It has the sheets {[*sheets]}. Say which with sheet=.")
    return sheets[name].fillna("").map(lambda cell: str(cell).removesuffix(" 00:00:00"))


def _from_arff(text: str, first_line: int) -> Sheet:
    """SciPy's reader takes neither strings nor sparse rows, which Weka writes for documents."""
    states: dict[str, list[str]] = {}
    zeros: dict[str, str] = {}
    names: list[str] = []
    rows: list[list[str]] = []
    for line in text.split("\n"):
        found = (each[each.lastindex] for each in _ARFF_VALUE.finditer(line) if each.lastindex)
        row = [re.sub(r"\\(.)", lambda mark: _ESCAPES.get(mark[1], mark[1]), each) for each in found]
        if (start := line.lstrip().lower()).startswith("@attribute") and len(row) > 2:
            if "{" in _ARFF_VALUE.sub("", line):
                states[row[1]] = row[2:]
            zeros[str(len(names))] = states.get(row[1], "0")[0]
            names.append(row[1])
        if start.startswith("{"):
            row = [*(zeros | dict(zip(row[::2], row[1::2], strict=False))).values()]
        require_room(len(rows), len(names))
        rows.append(names if start.startswith("@data") else [] if start[:1] == "@" else row)
    if not re.search(r"(?im)^[ \t]*@data", text) or re.search(r"(?im)^[ \t]*@end\b", text):
        raise ValueError("It has no line @data, or it has relational attributes, which are not read.")
    sheet = sheet_of(rows, first_line)
    sheet.states = states
    return sheet
