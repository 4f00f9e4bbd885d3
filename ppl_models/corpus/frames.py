"""Tables with a column of texts."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from ppl_models.text_files import composed


def find_column(table: pd.DataFrame, name: Hashable, argument: str) -> Hashable:
    """The column's own label, which may store its accents differently from `name`."""
    found = [label for label in table.columns if composed(label) == composed(name)]
    if len(found) != 1:
        raise ValueError(f"{argument}={name!r} must name one of the columns {_listed(table)}")
    return found[0]


def find_text_column(
    table: pd.DataFrame, text: Hashable, usual: Hashable = None, source: str = ""
) -> Hashable:
    """The column named `text`, or else `usual`, or the one called "text", or the only one of sentences."""
    if text is not None or (usual is not None and usual in table.columns):
        return find_column(table, usual if text is None else text, f"{source}text")
    found: list[Hashable] = [label for label in table.columns if str(label).lower() == "text"] or [
        label for label, column in table.items() if _holds_sentences(column)
    ]
    if len(found) != 1:
        raise ValueError(f"{source}Pass text= to say which of the columns {_listed(table)} holds the texts")
    if table.shape[1] == 1 and any(mark in str(found[0]) for mark in ",;\t"):
        raise ValueError(f"{source}The only column is {str(found[0])[:60]!r}. Pass the delimiter=, or text=")
    if len(str(found[0]).split()) > 3:
        raise ValueError(
            f"{source}The column name {str(found[0])[:60]!r} looks like a document. Give the table a "
            "header, or, if that is the name, pass it as text="
        )
    return found[0]


def split_table(table: pd.DataFrame, text: Hashable, ids: Any) -> tuple[pd.Series, Any, pd.DataFrame]:
    """The texts, the ids, which may be given as a column's name, and the other columns."""
    used = [text]
    if isinstance(ids, str):
        used.append(find_column(table, ids, "ids"))
        ids = table[used[-1]]
    return table[text], ids, table.drop(columns=used)


def with_columns(about: pd.DataFrame, metadata: pd.DataFrame) -> pd.DataFrame:
    """The columns of both, row by row, under the index of `metadata`, which also wins a clash of names."""
    own = about.loc[:, ~about.columns.isin(metadata.columns)].set_axis(metadata.index)
    return pd.concat([own, metadata], axis=1) if own.shape[1] else metadata


def _holds_sentences(column: pd.Series) -> bool:
    cells = column.dropna()[:200].tolist() if pd.api.types.is_string_dtype(column.dtype) else []
    return 2 * sum(isinstance(cell, str) and len(cell.split(maxsplit=2)) > 2 for cell in cells) > len(cells)


def _listed(table: pd.DataFrame) -> str:
    return ", ".join(repr(label)[:40] for label in table.columns[:30]) + ", ..." * (table.shape[1] > 30)
