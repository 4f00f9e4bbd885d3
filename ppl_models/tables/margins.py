"""Parting a sheet's data from what lies around them: a title, the columns' names, their units and totals."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.tables.columns import Meanings, cleaned, decimal_marks, is_number
from ppl_models.tables.delimited import TOP_ROWS, Sheet
from ppl_models.tables.states import DASHES, DOUBTFUL_GAPS, GAPS, SURE_GAPS, TRUTHS

LONGEST_TITLE = 30
_SUMMARY = re.compile(r"(?i)((grand |sub-?)?total[es]?|sum(me)?|average|mean|(over)?all|gesamt|合[计計]):?")
_EVEN = "quote a cell that holds the delimiter, remove a note, or pass delimiter=, skip= or header=."


def take_header(
    sheet: Sheet, header: bool | None, names: Sequence[str] | None, expected: set[str], may_have_title: bool
) -> pd.DataFrame:
    """Leave only data in the sheet. Gives their first rows, cleaned, under the columns' names."""
    if sheet.rows.empty:
        raise ValueError("It holds no table.")
    top: Any = np.frompyfunc(cache(cleaned), 1, 1)(sheet.cells(TOP_ROWS, {}).to_numpy())
    widths = sheet.rows["width"].to_numpy()
    start = _title_length(top, widths, expected) if may_have_title else 0
    top, sheet.rows, width = top[start:], sheet.rows[start:], widths[start]
    lines = sheet.rows.index
    # Above row names, R and pandas print a header that is one cell short.
    is_printed = header is not False and (sheet.delimiter in "\t " or sheet.text(1).startswith(b'"'))
    if is_printed and top[1:, width:].size and all(top[1:, width]) and all(widths[start + 1 :] == width + 1):
        top[0], width = np.roll(top[0], 1), width + 1
    _require_even(sheet, top, width)
    if header is None or sheet.states is not None:
        header = sheet.states is not None or _starts_with_header(top, lines[0], expected)
    if start and not header and widths[start - 1] == width:
        raise ValueError(f"Above line {lines[0]:,} may be a title or data. Say which with skip=.")
    if names and not _reach(top) <= len(set(names) - {""}) == len(names) <= sheet.width:
        raise ValueError(f"It needs {_reach(top):,} different names, not {names[:40]}.")
    labels = pd.Index(names or (top[0, :width] if header else map(str, range(width))))
    for name in labels[labels.duplicated() & (labels != "")]:
        advice = "Rename them, or pass header=False if the line is data."
        raise ValueError(f"Line {lines[0]:,} names the column {name!r} {sum(labels == name)} times. {advice}")
    sheet.rows, sheet.has_header = sheet.rows[int(header) :], header
    # Joined files repeat their header. But a lone name may be a state, and 0,1 a row among whole numbers.
    if header and np.count_nonzero(top[0]) > 1 and not (_all_typed(top[0]) and _all_whole(top[1:])):
        sheet.drop(filter(None, top[0]))
    rows = pd.DataFrame(top[:, : len(labels)], lines[: len(top)], labels, object)
    return rows[rows.index.isin(sheet.rows.index[:TOP_ROWS])]


def take_body(sheet: Sheet, top: pd.DataFrame, chosen: Collection[str], meanings: Meanings) -> pd.DataFrame:
    """The chosen columns of a sheet whose header has been taken."""
    meanings = meanings._replace(states={**(sheet.states or {}), **meanings.states})
    states = {str(state) for own in meanings.states.values() for state in own}
    if sheet.has_header:
        _refuse_units(top, meanings.missing | states, meanings.text)
    if sheet.states is not None or sheet.blank_bare_gaps():
        meanings = meanings._replace(keep=meanings.keep | DOUBTFUL_GAPS)
    labels, free = dict(enumerate(top.columns)), {*chosen} - {*meanings.text, *meanings.states}
    samples = {at: {*own} - GAPS for at, own in enumerate(top.to_numpy().T) if labels[at] in free}
    marks = {at: decimal_marks(own) for at, own in samples.items()}
    usual = meanings.decimal or sheet.decimal or _usual_decimal(samples, marks, sheet.delimiter)
    # pandas converts the columns whose mark cannot be for thousands.
    gaps = [*{*SURE_GAPS, "NA", *meanings.missing} - meanings.keep]
    cells = sheet.cells(None, {at: gaps for at in marks if marks[at] == [usual] and labels[at]}, usual or ".")
    columns: dict[str, np.ndarray] = {}
    for at, (_, own) in enumerate(cells.items()):
        column = own.to_numpy() if own.dtype in (float, object) else own.to_numpy(object, na_value="")
        if not (name := labels.get(at, "")) and not any(map(str.strip, column)):
            continue
        if not name and columns:  # Only the first may lack a name: it is the index.
            raise ValueError(
                f"Line {sheet.rows.index[np.flatnonzero(column)[0]]:,} has data, but the first row gives no "
                f"name to column {len(columns) + 1}. Name it, or {_EVEN}"
            )
        columns[name] = column
    if meanings.strict and len(cells):
        _refuse_total(columns.values(), sheet.rows.index[-1], meanings.keep | states)
    wanted = {name: columns[name] for name in chosen if name in columns}
    return meanings.of_text(wanted, sheet.rows.index, usual)


def _require_even(sheet: Sheet, top: np.ndarray, width: int) -> None:
    """Every row reaches the last column that the first has, and none at the top has a cell beyond it."""
    widths = sheet.rows["width"]
    uneven = widths.to_numpy() < _reach(top[:1])
    uneven[: len(top)] |= (top[:, width:] != "").any(axis=1)
    for line, own in widths[1:][uneven[1:]].items():
        raise ValueError(f"Line {line:,} has a width of {own:,}, not {width:,}. Mend it, or {_EVEN}")


def _reach(rows: np.ndarray) -> int:
    """The columns up to the last that holds anything."""
    return int(np.flatnonzero((rows != "").any(axis=0)).max(initial=0)) + 1


def _title_length(top: np.ndarray, widths: np.ndarray, names: Collection[str]) -> int:
    """The rows above the first that names expected columns, or else the first that is more than a caption."""
    for row, cells in enumerate(top[:LONGEST_TITLE]):
        if sum(cell in names for cell in cells) >= max(1, min(2, len(names))):
            return row
    filled = top[:LONGEST_TITLE] != ""
    counts, first_column = filled.sum(axis=1), filled.any(axis=0).argmax()
    is_short = (2 * counts <= counts.max()) | (widths[: len(counts)] < counts.max() - 1)
    return int((filled[:, first_column] & is_short).argmin())


def _starts_with_header(top: np.ndarray, line: int, expected: Collection[str]) -> bool:
    """A name differs from the cells below it. A row like the others is data, if it could not be names."""
    names, below = top[0, top[0] != ""].tolist(), top[1:, top[0] != ""].T
    pairs = list(zip(names, below, strict=True))
    if any(name in expected or (not _is_value(name) and _all_typed({*own} - {name})) for name, own in pairs):
        return True
    if 2 * sum(_is_value(name) or name in own for name, own in pairs) < max(1, len(names)):
        return True
    # pandas numbers the columns that have no names.
    if names == [*map(str, range(len(names)))] and (not top[0, 0] or (names[2:] and not _all_whole(top))):
        return True
    if len(set(names)) < len(names) or any(n in GAPS or (is_number(n) and not n.isdigit()) for n in names):
        return False
    raise ValueError(
        f"Line {line:,}, which starts {[name[:30] for name in top[0, :4]]}, may be the columns' names or a "
        "row of data. Say which with header=True or header=False."
    )


def _usual_decimal(samples: dict[int, set[str]], marks: dict[int, list[str]], delimiter: str) -> str | None:
    """The mark that the columns with one reading show, or else a point if nothing hints at commas."""
    if len(sure := {own[0] for own in marks.values() if len(own) == 1}) == 1:
        return sure.pop()
    return None if delimiter == ";" or any(marks[at] and "," in "".join(samples[at]) for at in marks) else "."


def _refuse_units(top: pd.DataFrame, known: Collection[str], verbatim: Collection[str]) -> None:
    """A first row of only dashes, and words above numbers, would pass for a row of gaps."""
    units = {*top.to_numpy()[:1].flat} - {"", *DASHES}
    if min(top.shape) < 2 or any(unit in known or unit[0].isdigit() or _is_value(unit) for unit in units):
        return
    columns = zip(top, top.to_numpy().T, strict=True)
    above = [own[0] for name, own in columns if own[0] and name not in verbatim and _all_typed(own[1:])]
    if above and above[-1] not in known and units <= {*above}:
        raise ValueError(
            f"Line {top.index[0]:,} looks like a row of units, with {above[-1][:60]!r} above numbers. Remove "
            f"it, or pass missing={above[-1]!r} if it is a row of missing cells."
        )


def _refuse_total(columns: Iterable[np.ndarray], line: int, keep: Collection[str]) -> None:
    """A last row of sums would pass for one more row, with huge values."""
    filled = [own for own in columns if cleaned(str(own[-1])) not in GAPS]
    if len(filled) < 2 or (label := cleaned(str(filled[0][-1]))) in keep or not _SUMMARY.fullmatch(label):
        return
    if label in map(cleaned, filled[0][:-1]) or not all(re.search(r"\d", str(own[-1])) for own in filled[1:]):
        return
    # Average and All may be states as well, so the numbers beside them decide.
    sums = (pd.to_numeric(pd.Series(own).map(str).str.replace(",", "."), "coerce") for own in filled[1:])
    agrees = any(np.isclose([own[:-1].sum(), own[:-1].mean()], own.iloc[-1], 0.01).any() for own in sums)
    if agrees or "total" in label.lower():
        advice = f"Remove it, or pass keep={label!r} if it is data."
        raise ValueError(f"Line {line:,} looks like a row of totals. {advice}")


def _is_value(text: str) -> bool:
    return text in GAPS or is_number(text) or text.lower() in TRUTHS


def _all_typed(cells: Iterable[str]) -> bool:
    return bool(values := set(cells) - GAPS) and all(map(_is_value, values))


def _all_whole(cells: np.ndarray) -> bool:
    return all(cell.lstrip("-").isdigit() for cell in {*cells.flat} - GAPS)
