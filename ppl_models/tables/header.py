"""What lies above a table's data: a title, the columns' names, their units."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from ppl_models.tables.cells import Cells, TextCells
from ppl_models.tables.columns import cleaned, is_number
from ppl_models.tables.grid import Body, Top
from ppl_models.tables.states import DASHES, GAPS, TRUTHS

LONGEST_TITLE = 30
"""Rows."""
_WHOLE = re.compile(r"-?[0-9]+(?:\.0)?")


def without_title(top: Top, names: Collection[str]) -> Top:
    """From the first row that names an expected column, or else the first that is more than a caption."""
    for row, cells in enumerate(top.cells[:LONGEST_TITLE]):
        if sum(cell.strip() in names for cell in cells) >= max(1, min(2, len(names))):
            return top.rows(slice(row, None))
    counts, most = top.filled.sum(axis=1), top.filled[:LONGEST_TITLE].sum(axis=1).max()
    first_column = top.filled.any(axis=0).argmax()
    is_caption = top.filled[:, first_column] & ((2 * counts <= most) | (top.widths < most - 1))
    return top.rows(slice(int(is_caption.argmin()), None))


def starts_with_header(top: Top, expected: Collection[str]) -> bool:
    """A name differs from the cells below it. A row like the others is data, if it could not be names."""
    first = [cleaned(cell) for cell in top.cells[0]]
    if any(name in expected for name in first):
        return True
    below = map(_values, top.cells[1:].T)
    pairs = [(name, cells) for name, cells in zip(first, below, strict=True) if name]
    if any(not _is_typed(name) and name not in GAPS and _all_typed(cells - {name}) for name, cells in pairs):
        return True
    n_like_data = sum(name in cells or name in GAPS or _is_typed(name) for name, cells in pairs)
    if 2 * n_like_data < len(pairs) or not pairs:
        return True
    repeats = len({name for name, _ in pairs}) < len(pairs)
    has_fraction = any(is_number(name) and not name.isdigit() for name, _ in pairs)
    if repeats or has_fraction or any(name in GAPS for name, _ in pairs):
        return False
    raise ValueError(
        f"Line {top.lines[0]:,}, which starts {[name[:30] for name in first[:4]]}, may be the columns' "
        "names or a row of data. Say which with header=True or header=False."
    )


def require_names(names: list[str], line: int) -> None:
    """Only the first column may lack a name: it is the index, as pandas and R write it."""
    if "" in names[1:]:
        raise ValueError(
            f"Line {line:,} gives no name to column {names.index('', 1) + 1}, which holds data. Name it, or "
            "pass skip= for the lines above the header, or header=False if there is none."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"Line {line:,} names the column {name!r} {count} times. Rename them, or pass header=False if "
            "the line is data."
        )


def refuse_units(data: Top, known: Collection[str], verbatim: Collection[int]) -> None:
    """A first row of only dashes, and words above numbers, would pass for a row of gaps.

    `known` are the texts that are said to be states or gaps, and `verbatim` the columns to keep as written.
    """
    n_units = 0
    for place in np.flatnonzero(data.filled[:1].any(axis=0)):
        unit = cleaned(data.cells[0, place])
        if unit in known or unit in GAPS - DASHES or _is_typed(unit) or unit[0].isdigit():
            return
        # In a table of one column, a word is as likely to be a state.
        may_be_unit = place not in verbatim and (unit in DASHES or data.cells.shape[1] > 1)
        if may_be_unit and _all_typed(_values(data.cells[1:, place])):
            n_units, example = n_units + 1, unit
        elif unit not in DASHES:
            return
    if n_units:
        raise ValueError(
            f"Line {data.lines[0]:,} looks like a row of units, with {example[:60]!r} above numbers. Remove "
            f"it, or pass missing={example!r} if it is a row of missing cells."
        )


def without_repeats(body: Body, header: np.ndarray, used: np.ndarray) -> Body:
    """Files that were joined end to end repeat their header. One cell alone may be a state of that name."""
    if len(used) < 2:
        return body
    is_header = np.ones(len(body.lines), bool)
    for place in used:
        is_header &= body.columns[place].equal_to(header[place])
        if not is_header.any():
            return body
    rest = body.where(~is_header)
    # Under the names 0 and 1, a row of 0 and 1 is data, unless the other rows are of another kind.
    is_data = all(cleaned(header[at]).isdecimal() and _are_whole(rest.columns[at]) for at in used)
    return body if is_data else rest


def _values(cells: Iterable[str]) -> set[str]:
    return set(map(cleaned, set(cells))) - GAPS


def _are_whole(cells: Cells) -> bool:
    return isinstance(cells, TextCells) and all(map(_WHOLE.fullmatch, _values(cells.texts)))


def _is_typed(text: str) -> bool:
    return is_number(text) or text.lower() in TRUTHS


def _all_typed(cells: set[str]) -> bool:
    return bool(cells) and all(map(_is_typed, cells))
