"""What lies around a table's data: a title, the columns' names, their units and their totals."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from ppl_models.tables.columns import cleaned, is_number
from ppl_models.tables.states import DASHES, GAPS, TRUTHS

LONGEST_TITLE = 30
"""Rows."""
_SUMMARY = re.compile(r"(?i)((grand |sub-?)?total[es]?|sum(me)?|average|mean|(over)?all|gesamt|合[计計]):?")


def title_length(top: np.ndarray, widths: np.ndarray, names: Collection[str]) -> int:
    """The rows above the first that names expected columns, or else the first that is more than a caption."""
    for row, cells in enumerate(top[:LONGEST_TITLE]):
        if sum(cell in names for cell in cells) >= max(1, min(2, len(names))):
            return row
    filled = top[:LONGEST_TITLE] != ""
    counts, first_column = filled.sum(axis=1), filled.any(axis=0).argmax()
    is_short = (2 * counts <= counts.max()) | (widths[: len(counts)] < counts.max() - 1)
    return int((filled[:, first_column] & is_short).argmin())


def starts_with_header(top: np.ndarray, line: int, expected: Collection[str]) -> bool:
    """A name differs from the cells below it. A row like the others is data, if it could not be names."""
    pairs = [(name, set(cells) - GAPS) for name, *cells in top.T if name]
    names = [name for name, _ in pairs]
    is_named = any(
        name in expected or (not _is_value(name) and _all_typed(own - {name})) for name, own in pairs
    )
    if is_named or not pairs or 2 * sum(name in own or _is_value(name) for name, own in pairs) < len(pairs):
        return True
    # pandas numbers the columns that have no names.
    is_numbered = names == [*map(str, range(len(names)))]
    if is_numbered and (not top[0, 0] or (len(names) > 2 and not "".join(top.ravel()).isdigit())):
        return True
    if len(set(names)) < len(names) or any(n in GAPS or (is_number(n) and not n.isdigit()) for n in names):
        return False
    raise ValueError(
        f"Line {line:,}, which starts {[name[:30] for name in top[0, :4]]}, may be the columns' names or a "
        "row of data. Say which with header=True or header=False."
    )


def refuse_units(top: pd.DataFrame, known: Collection[str], verbatim: Collection[str]) -> None:
    """A first row of only dashes, and words above numbers, would pass for a row of gaps."""
    units = {name: own.iloc[0] for name, own in top.items() if len(own) and own.iloc[0]}
    if any(unit in known or unit[0].isdigit() or _is_value(unit) for unit in {*units.values()} - DASHES):
        return
    above = [unit for name, unit in units.items() if name not in verbatim and _all_typed(top[name][1:])]
    if above and above[-1] not in known and top.shape[1] > 1 and {*units.values()} <= {*above, *DASHES}:
        raise ValueError(
            f"Line {top.index[0]:,} looks like a row of units, with {above[-1][:60]!r} above numbers. Remove "
            f"it, or pass missing={above[-1]!r} if it is a row of missing cells."
        )


def without_repeats(rows: pd.DataFrame, header: np.ndarray) -> pd.DataFrame:
    """Files that were joined end to end repeat their header. One cell alone may be a state of that name."""
    named, repeats = np.flatnonzero(header), rows
    # Under the names 0 and 1, a row of 0 and 1 is data, unless the other rows hold fractions.
    if len(named) < 2 or (_all_typed(header) and float not in [*rows.dtypes]):
        return rows
    for at in named:
        name = pd.to_numeric(header[at], errors="coerce") if rows[at].dtype == float else header[at]
        if (repeats := repeats[repeats[at].to_numpy() == name]).empty:
            return rows
    return rows.drop(repeats.index)


def refuse_total(rows: pd.DataFrame, keep: Collection[str]) -> None:
    """A last row of sums would pass for one more row, with huge values."""
    filled = [(name, cleaned(str(cell))) for name, cell in rows.iloc[-1].items()]
    (column, label), *sums = [(name, text) for name, text in filled if text not in GAPS] or [("", "")]
    if label in keep or not (
        _SUMMARY.fullmatch(label) and sums and all(re.search(r"\d", x) for _, x in sums)
    ):
        return
    # Average and All may be states as well, so the numbers beside them decide.
    numbers = (pd.to_numeric(rows[at].map(str).str.replace(",", "."), errors="coerce") for at, _ in sums)
    agrees = any(np.isclose([own[:-1].sum(), own[:-1].mean()], own.iloc[-1], 0.01).any() for own in numbers)
    if (agrees or "total" in label.lower()) and (rows[column].map(cleaned) == label).sum() == 1:
        raise ValueError(
            f"Line {rows.index[-1]:,} looks like a row of totals. Remove it, or pass keep={label!r} if it "
            "is data."
        )


def _is_value(text: str) -> bool:
    return text in GAPS or is_number(text) or text.lower() in TRUTHS


def _all_typed(cells: Iterable[str]) -> bool:
    return bool(values := set(cells) - GAPS) and all(map(_is_value, values))
