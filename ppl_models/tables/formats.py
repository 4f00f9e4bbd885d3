"""The formats of tables: delimited text, columns set out with spaces, ARFF, workbooks and Parquet."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_models.tables.delimited import SEPARATOR, Sheet, find_delimiter, require_room, sheet_of
from ppl_models.tables.spaces import spaced_sheet
from ppl_models.tables.states import tidy
from ppl_models.text_files import open_text, require_file

MOST_CHARACTERS = 2**31
SAMPLE = 2**20
"""The characters from which the layout is judged."""
_ARFF_VALUE = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|%.*|([^\s,{}%]++)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_text(path: Path, encoding: str, skip: int) -> str:
    with open_text(path, encoding, MOST_CHARACTERS) as file:
        text = file.read().rstrip("\x1a\n") + "\n"  # Some programs end a file with Ctrl-Z.
    return text.split("\n", min(skip, len(text)))[-1]


def parse(
    text: str, delimiter: str | None, quotes: bool | None, line: int, names: Collection[str], spaced: bool
) -> Sheet:
    """`names` are those that the header is to have. `spaced` says whether spaces may part the columns."""
    if re.match(r"(?i)(?:\s|%.*)*+@(relation|attribute)\s", sample := text[:SAMPLE]):
        return _from_arff(text, line)
    if not delimiter and sample.lstrip().partition("\n")[0].strip('" ') not in names:
        delimiter = find_delimiter(sample)
        # Commas that all stand between digits may be decimal ones.
        is_open = not delimiter or (delimiter == "," and not re.search(r"\D,|,\D", sample))
        is_open = is_open or (delimiter == "\t" and bool(re.match(r" *(\S+ {2,}){2}", sample)))
        if is_open and spaced and (sheet := spaced_sheet(text, line)):
            return sheet
    return Sheet(text, delimiter or SEPARATOR, quotes, line)


def read_parquet(path: Path) -> pd.DataFrame:
    with _binary(path, "parquet", "pyarrow"):
        return pd.read_parquet(path).rename(columns=lambda name: tidy(str(name)))


def read_workbook(path: Path, which: str | int | None, skip: int) -> Sheet:
    with _binary(path, "excel", "python_calamine"):
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    filled = [name for name, cells in sheets.items() if cells.size] or [*sheets]
    places: dict[Any, str] = dict(enumerate(sheets)) | ({None: filled[0]} if len(filled) == 1 else {})
    if (name := places.get(which, which)) not in sheets:
        raise ValueError(f"It has the sheets {[*sheets]}. Say which with sheet=.")
    cells = sheets[name].fillna("").map(lambda cell: str(cell).removesuffix(" 00:00:00"))
    sheet = sheet_of(cells.to_numpy()[skip:], 1 + skip)
    sheet.decimal = "."
    return sheet


@contextmanager
def _binary(path: Path, extra: str, module: str) -> Iterator[None]:
    require_file(path, MOST_CHARACTERS)
    if find_spec(module) is None:
        raise ImportError(f"Reading {path} needs an extra: pip install 'ppl-models[{extra}]'")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of pandas's calls.
            yield
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(f"It cannot be read as a {path.suffix} file: {error!r}") from None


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
