"""Exporting a table so that a spreadsheet runs none of its text as a formula."""

import gzip
import re
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_models.atomic import replacing
from ppl_models.text_files import is_gzipped

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@\N{FULLWIDTH EQUALS SIGN}])")
_NEGATIVE = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def write_table(table: pd.DataFrame | pd.Series, path: str | PathLike[str], *, index: bool = True) -> None:
    """Write CSV in UTF-8, or tabs if the name ends in .tsv, gzipped if it ends in .gz.

    Text that starts like a formula gets a leading apostrophe, in the header and index too, which `read_table`
    takes off again. A failure leaves an earlier file whole.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise TypeError(f"Expected a DataFrame or a Series, not a {type(table).__name__}.")
    path, table = Path(path), flattened(table)
    if index:
        table = table.reset_index(names=[_name(name) for name in table.index.names], allow_duplicates=True)
    safe = pd.DataFrame({place: _guarded_column(column) for place, (_, column) in enumerate(table.items())})
    # With Windows line ends, the writer quotes a cell that holds either half of one.
    content = safe.to_csv(
        sep="\t" if ".tsv" in map(str.lower, path.suffixes) else ",",
        header=[guarded(name) for name in table.columns],
        index=False,
        lineterminator="\r\n",
    )
    # Excel reads other scripts rightly only after a byte-order mark.
    data = content.encode("utf-8" if content.isascii() else "utf-8-sig")
    with replacing(path) as file:
        file.write(gzip.compress(data, mtime=0) if is_gzipped(path) else data)


def flattened(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """With one row of names."""
    table = pd.DataFrame(table)
    if table.columns.nlevels == 1:
        return table
    return table.set_axis([" ".join(map(str, levels)).strip() for levels in table.columns], axis=1)


def guarded(value: Any) -> Any:
    """
    >>> [guarded(value) for value in ("=1+1", "-2", -2, "-2+3", "a=b")]
    ["'=1+1", '-2', -2, "'-2+3", 'a=b']
    """
    if isinstance(value, Number) or pd.isna(value) is True:
        return value
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _guarded_column(column: pd.Series) -> Any:
    if column.dtype.kind in "biufmM":
        return column.array
    return pd.array([guarded(value) for value in column], dtype=object)


def _name(name: Any) -> Any:
    return "" if name is None else name
