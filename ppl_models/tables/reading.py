"""A table in a file as a DataFrame."""

import re
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from inference.base import require_choice, require_count
from ppl_models.tables import formats
from ppl_models.tables.columns import Meanings, is_number, spellings_of
from ppl_models.tables.margins import take_body, take_header
from ppl_models.tables.states import tidy
from ppl_models.text_files import BINARY_FORMATS, suffix_of

type Texts = str | Collection[str]


class NoColumn(ValueError):
    """A table lacks a column that was asked for. `top` has its first rows, to choose another from."""

    top: pd.DataFrame


def read_table(
    path: str | PathLike[str],
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quotes: bool | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    columns: Texts | None = None,
    text: Texts = (),
    states: Mapping[Any, Sequence[Any]] | None = None,
    missing: Texts = (),
    keep: Texts = (),
    strict: bool | Literal["rows"] = True,
) -> pd.DataFrame:
    """Read a table from text, a workbook or Parquet. A doubt is an error that names the option to settle it.

    Args:
        delimiter: By default a tab, semicolon, comma, bar or space, whichever splits the rows evenly.
        quotes: Whether double quotes enclose cells, or are plain text. By default, as the file shows.
        decimal: "." or ",". By default, the one that the numbers show.
        header: Whether the first row names the columns. Without one they are "0", "1" and so on.
        names: The columns' names, for a file with no header or, with `header=True`, in place of its own.
        skip: The lines above the table. By default, a title is recognised.
        sheet: The name or position of a workbook's sheet, where several hold cells.
        columns: The only ones to read.
        text: Columns to keep as they were written, with no gaps or numbers.
        states: The states of any columns, such as `net.states`. A state is never taken for a gap.
        missing: Further spellings of a missing cell.
        keep: Spellings of a missing cell, such as "NA", that are states among words.
        strict: Whether a doubt is an error. With "rows", a row of totals is, and a column is left as text.
    """
    path = Path(path).expanduser()
    format = BINARY_FORMATS.get(suffix_of(path))
    if delimiter is not None and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', str(delimiter)):
        raise ValueError(f"delimiter must be one ASCII character, such as ';' or a tab, not {delimiter!r}.")
    require_count("skip", 0 if skip is None else skip, least=0)
    if not (isinstance(header, bool | None) and isinstance(quotes, bool | None)):
        raise TypeError("header and quotes must be True or False. For lines above the header, use skip=.")
    require_choice("decimal", "." if decimal is None else decimal, (".",) if format else (".", ","))
    if (sheet is not None and format != "excel") or (format and delimiter):
        raise ValueError(f"{path}: sheet= is for a workbook, and delimiter= is for text.")
    if format == "parquet" and (skip or names):
        raise ValueError(f"{path}: Parquet takes no skip= or names=.")
    if not isinstance(states, Mapping | None):
        raise TypeError(f"states must map columns to their states, not be a {type(states).__name__}.")
    known = {tidy(str(name)): list(own) for name, own in (states or {}).items()}
    text, missing = _texts("text", text), spellings_of(_texts("missing", missing))
    meanings = Meanings(text, known, missing, {*_texts("keep", keep)}, decimal, strict)
    asked = [*text, *_texts("columns", () if columns is None else columns)]
    if names is not None:
        names, header = _texts("names", names), bool(header)
    # A number in the first row is no sign of a header.
    expected = {name for name in (*asked, *known) if not (is_number(name) or names or header is False)}
    is_one_text = len(names) == 1 if names else bool(text) and header is False

    def chosen(top: pd.DataFrame) -> list[Any]:
        for name in (name for name in asked if name not in top):
            absent = NoColumn(f"No column is named {name!r}. There are {[*filter(None, top)][:40]}.")
            absent.top = top.drop(columns="", errors="ignore")
            raise absent
        return [name for name in top if columns is None or name in ("", *asked)]

    try:
        if format == "parquet":
            table = formats.read_parquet(path)
            table = meanings.of_typed(table[chosen(table)])
        else:
            if format:
                rows = formats.read_workbook(path, sheet, skip or 0)
            else:
                content = formats.read_text(path, encoding, skip or 0)
                rows = formats.parse(content, delimiter, quotes, 1 + (skip or 0), expected, not is_one_text)
            top = take_header(rows, header, names, expected, may_have_title=skip is None)
            table = take_body(rows, top, chosen(top), meanings)
    except ValueError as error:
        error.args = (str(error) if str(error).startswith((f"{path} ", f"{path},")) else f"{path}: {error}",)
        raise
    # Columns that the caller named keep the caller's spelling, which may be a number.
    spelt = [*(states or ()), *(() if columns is None or isinstance(columns, str) else columns)]
    return table.rename(columns={tidy(str(name)): name for name in spelt})


def _texts(option: str, given: Texts) -> list[str]:
    if not isinstance(given, Collection) or isinstance(given, Mapping):
        raise TypeError(f"{option} must be text or a list of texts, not {given!r}.")
    return [tidy(str(each)) for each in ([given] if isinstance(given, str) else given)]
