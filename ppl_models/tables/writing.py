"""Exporting a table so that a spreadsheet runs none of its text as a formula."""

import gzip
import re
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from inference.base import replacing
from ppl_models.text_files import BINARY_FORMATS, is_gzipped, suffix_of

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@\N{FULLWIDTH EQUALS SIGN}])")
_QUOTED = re.compile(r"'[^'\s][^']*'")
_NEGATIVE = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def write_table(table: pd.DataFrame | pd.Series, path: str | PathLike[str], *, index: bool = True) -> None:
    """Write CSV in UTF-8, or tabs if the name ends in .tsv, gzipped if it ends in .gz.

    Text that starts like a formula gets a leading apostrophe, in the header and index too, which `read_table`
    takes off again. A failure leaves an earlier file whole.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise TypeError(f"Expected a DataFrame or a Series, not a {type(table).__name__}.")
    path = Path(path)
    if suffix_of(path) in BINARY_FORMATS:
        raise ValueError(f"{path} would be written as CSV. End its name with .csv or .tsv.")
    content = as_csv(table, "\t" if suffix_of(path) == ".tsv" else ",", index)
    # Excel reads other scripts rightly only after a byte-order mark.
    data = content.encode("utf-8" if content.isascii() else "utf-8-sig")
    with replacing(path) as file:
        file.write(gzip.compress(data, mtime=0) if is_gzipped(path) else data)


def as_csv(table: pd.DataFrame | pd.Series, delimiter: str = ",", index: bool = True) -> str:
    table = flattened(table, index)
    safe = pd.DataFrame({place: _guarded_column(column) for place, (_, column) in enumerate(table.items())})
    # With Windows line ends, the writer quotes a cell that holds either half of one.
    header = [guarded(name) for name in table.columns]
    return safe.to_csv(sep=delimiter, header=header, index=False, lineterminator="\r\n")


def flattened(table: pd.DataFrame | pd.Series, index: bool = True) -> pd.DataFrame:
    """With one row of names, and the index as the first columns."""
    table = pd.DataFrame(table)
    if table.columns.nlevels > 1:
        table = table.set_axis([" ".join(map(str, levels)).strip() for levels in table.columns], axis=1)
    if not index:
        return table
    names = ["" if name is None else name for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def guarded(value: Any) -> Any:
    """
    >>> [guarded(value) for value in ("=1+1", "-2", -2, "-2+3", "a=b")]
    ["'=1+1", '-2', -2, "'-2+3", 'a=b']
    """
    if isinstance(value, Number) or pd.isna(value) is True:
        return value
    text = str(value)
    if not _FORMULA.match(text) or _NEGATIVE.fullmatch(text):
        return text
    return f"' {text}" if _QUOTED.fullmatch(f"'{text}") else f"'{text}"


def unguarded(text: str) -> str:
    """An apostrophe is taken off only where `guarded` would have put it, so '-1' keeps both of its own."""
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def _guarded_column(column: pd.Series) -> Any:
    if column.dtype.kind in "biufmM":
        return column.array
    return pd.array([guarded(value) for value in column], dtype=object)
