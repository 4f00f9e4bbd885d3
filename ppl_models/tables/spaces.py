"""Columns set out with spaces, as people type them and as R, NumPy and pandas print them."""

import io
import re
import statistics
from typing import Any

import pandas as pd

from ppl_models.tables.columns import is_number
from ppl_models.tables.delimited import Sheet, masked, sheet_of


def spaced_sheet(text: str, first_line: int) -> Sheet | None:
    """None for one column of names or sentences."""
    text = text.expandtabs().replace("\N{NO-BREAK SPACE}", " ").replace('\\"', '""')
    lines = re.sub(r"(?m)^[-= ]*---[-= ]*$|^# |(?<! ) +$", "", text).split("\n")
    rows = {at: row for at, line in enumerate(lines) if (row := masked(line, " ").split())}
    width, first = statistics.mode([*map(len, rows.values())][::-1] or [0]), min(rows, default=0)
    # Above row names, R and pandas print a header that is one cell short.
    even = [at for at, row in rows.items() if width in (len(row), len(row) + (lines[at][0] in ' "'))]
    columns = list(zip(*[rows[at] for at in even[1:] if len(rows[at]) == width], strict=True))
    has_numbers = any(all(map(is_number, column)) for column in columns)
    is_aligned = 2 * sum("  " in lines[at].strip() or "\1" in rows[at] for at in rows) > len(rows)
    is_regular = min(width, len(even)) > 2 or any(len(set(own)) < len(own) for own in columns)
    if width < 2 or not (has_numbers or is_aligned or is_regular):
        return None
    # A title ends at a blank line or is a comment, or else it lies above names that are above numbers.
    is_named = has_numbers and len(rows[first]) > 1 and not any(map(is_number, rows[even[0]]))
    start = even[0] if even[0] - 1 not in rows or text[0] == "#" or is_named else first
    body = {at: lines[at] for at in rows if at >= start}
    # Cells may hold single spaces where wider ones part them, unless that would join a number to a word.
    wide: Any = [re.split(" {2,}", line.strip()) for line in body.values()]
    phrases = " ".join(cell for row in wide for cell in row if " " in cell)
    is_even, is_wide = len(even) == len(body), len({*map(len, wide)}) == 1 < len(wide[0])
    if is_even and not (is_wide and phrases and not re.search('[0-9"]', phrases)):
        return Sheet("\n".join(lines[start:]), " ", None, first_line + start)
    if is_aligned and not is_wide:
        fixed = io.StringIO("\n".join(body.values()))
        wide = pd.read_fwf(fixed, header=None, dtype=str, na_filter=False, infer_nrows=len(body)).to_numpy()
    if is_aligned and len(wide[0]) > 1 and all(wide[0][1:]) and not any("  " in cell for cell in wide[0]):
        cells = dict(zip(body, wide, strict=True))
        return sheet_of([cells.get(at, []) for at in range(len(lines))], first_line)
    is_spoilt = has_numbers and len(rows[start]) > 1
    return Sheet("\n".join(lines[start:]), " ", None, first_line + start) if is_spoilt else None
