"""Whether a table's first row names its columns."""

from collections import Counter
from collections.abc import Collection

from ppl_models.tables.columns import cleaned, is_number
from ppl_models.tables.grid import Grid
from ppl_models.tables.states import GAPS, TRUTHS

SAMPLE = 2000
"""The rows that the first is compared with."""


def starts_with_header(grid: Grid, expected: Collection[str]) -> bool:
    """A name differs from the cells below it. A row like the others is data, if it could not be names."""
    first = [cleaned(cell) for cell in grid.cells[0]]
    if any(name in expected for name in first):
        return True
    below = [{cleaned(cell) for cell in column} - GAPS for column in grid.cells[1:SAMPLE].T]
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
        f"Line {grid.lines[0]:,}, which starts {[name[:30] for name in first[:4]]}, may be the columns' "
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


def _is_typed(text: str) -> bool:
    return is_number(text) or text.lower() in TRUTHS


def _all_typed(cells: set[str]) -> bool:
    return bool(cells) and all(map(_is_typed, cells))
