"""A DataFrame as each node's states and a matrix of their codes."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.network.tables import checked_states
from ppl_models.tables.states import Matcher, factorize, plain

MISSING = -1
MAX_INFERRED_STATES = 100
MAX_WITHOUT_REPEATS = 20
"""A column past either limit is an identifier or a measurement, unless its states are declared."""
_READ_AS_GAPS = ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan")


class Coded(NamedTuple):
    states: dict[str, tuple[Any, ...]]
    codes: np.ndarray
    """int32, rows by nodes in the order of `states`: the position of each cell's state, or `MISSING`."""


def require_frame(table: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a DataFrame with a column for each node, not a {type(table).__name__}.")


def encode(
    table: pd.DataFrame,
    states: Mapping[str, Sequence[Any]] | None = None,
    nodes: Iterable[str] | None = None,
) -> Coded:
    """Code the columns named in `nodes` (all by default). A node with no column is missing in every row.

    A node that `states` leaves out takes its column's categories, or else its sorted values. NaN, None and
    empty text are gaps; the text "None" or "NA" is a state, unless declared states leave it out.

    >>> coded = encode(pd.DataFrame({"rooms": [2, None, 1], "lift": ["None", "one", "one"]}))
    >>> coded.states, coded.codes.tolist()
    ({'rooms': (1, 2), 'lift': ('None', 'one')}, [[1, 0], [-1, 1], [0, 1]])
    """
    require_frame(table)
    if not (states is None or isinstance(states, Mapping)):
        raise TypeError(f"states must map each node to its states, not be a {type(states).__name__}.")
    if table.columns.has_duplicates:
        raise ValueError(f"The column {table.columns[table.columns.duplicated()][0]!r} appears twice.")
    names = list(table.columns if nodes is None else dict.fromkeys(nodes))
    known = {node: checked_states(node, states[node]) for node in names if states and node in states}
    codes = np.full((len(names), len(table)), MISSING, np.int32)
    for node, row in zip(names, codes, strict=True):
        if node in table.columns:
            known[node], row[:] = _encode_column(node, table[node], known.get(node))
        elif node not in known:
            raise ValueError(f"{node!r} has no column. If it is hidden, declare its states.")
    return Coded({node: known[node] for node in names}, np.ascontiguousarray(codes.T))


def _encode_column(
    node: str, column: pd.Series, states: tuple[Any, ...] | None
) -> tuple[tuple[Any, ...], np.ndarray]:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    positions, distinct = factorize(column)
    values = [plain(value) for value in distinct]
    if states is None:
        states = _inferred_states(node, values, positions, keep_order=is_categorical)
    found = list(map(Matcher(states).code, values))
    if None in found:
        unknown = [values[i] for i in pd.unique(positions) if i != MISSING and found[i] is None]
        if unknown:
            more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
            raise ValueError(
                f"The column {node!r} holds {unknown[:10]}{more}, but its states are {list(states)}."
            )
    # A gap's position is -1, which picks the last entry.
    codes = np.array([MISSING if code is None else code for code in (*found, None)], np.int32).take(positions)
    lost = [state for state in _READ_AS_GAPS if state in states and states.index(state) not in found]
    if lost and (positions == MISSING).any():
        warnings.warn(
            f"The column {node!r} has gaps and never holds its state {lost[0]!r}. If pandas read that text "
            "as a gap, read the file with ppl_models.read_table(path, states=net.states).",
            stacklevel=3,
        )
    return states, codes


def _inferred_states(
    node: str, values: list[Any], positions: np.ndarray, keep_order: bool
) -> tuple[Any, ...]:
    states = list(values)
    if not states:
        raise ValueError(f"The column {node!r} has no values, so declare its states.")
    if len(states) > MAX_INFERRED_STATES:
        excess = f"and the limit is {MAX_INFERRED_STATES}"
    elif not keep_order and MAX_WITHOUT_REPEATS < len(states) == np.count_nonzero(positions != MISSING):
        excess = "none of which repeats"
    else:
        if not keep_order:
            states.sort(key=lambda state: (0, state) if isinstance(state, int | float) else (1, str(state)))
        return tuple(states)
    raise ValueError(
        f"The column {node!r} has {len(states):,} different values, {excess}. Drop an identifier, bin a "
        "measurement with pandas.cut, or declare the states."
    )
