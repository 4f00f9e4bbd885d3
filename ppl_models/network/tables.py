"""Checks of states and tables, and tables as people type them."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from difflib import get_close_matches
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

type States = Mapping[str, tuple[Any, ...]]

ROUNDING = 0.011
"""How far from 1 a row may sum, so that 0.33, 0.33, 0.33 is taken for thirds."""
LAST_BITS = 1e-14
"""A row that is so near to 1 stays as it is, so that writing and reading changes nothing."""

MOST_PARENTS = 59
"""NumPy's arrays have at most 64 axes."""
MOST_STATES = 10**7


def unknown_node(node: Any, nodes: Iterable[str]) -> ValueError:
    nodes = list(nodes)
    if len(nodes) > 12 and (close := get_close_matches(str(node), nodes)):
        return ValueError(f"The network has no node {node!r}. Did you mean {' or '.join(map(repr, close))}?")
    shown = ", ".join(nodes[:40]) + (", ..." if len(nodes) > 40 else "")
    return ValueError(f"The network has no node {node!r}. Its nodes are {shown}.")


def unknown_state(node: str, state: Any, states: Sequence[Any]) -> ValueError:
    return ValueError(f"{node!r} has no state {state!r}. Its states are {', '.join(map(repr, states))}.")


def repeated[T: Hashable](items: Sequence[T]) -> list[T]:
    return [] if len(set(items)) == len(items) else [item for item, n in Counter(items).items() if n > 1]


def distinct[T: Hashable](items: Iterable[T], what: str) -> tuple[T, ...]:
    if isinstance(items, str | set | frozenset) or not isinstance(items, Iterable):
        raise TypeError(f"{what} must be a list, not {items!r}.")
    items = tuple(items)
    if twice := repeated(items):
        raise ValueError(f"{what} repeat {twice[0]!r}.")
    return items


def checked_states(node: str, states: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(states, Sized) and len(states) > MOST_STATES:
        raise ValueError(f"{node!r} has {len(states):,} states, and the limit is {MOST_STATES:,}.")
    states = distinct(
        states.tolist() if isinstance(states, np.ndarray) else states, f"The states of {node!r}"
    )
    if not states:
        raise ValueError(f"{node!r} needs at least one state.")
    if any(state is None or (isinstance(state, float) and math.isnan(state)) for state in states):
        raise ValueError(f"The states of {node!r} hold None or NaN, which stand for a missing value.")
    return states


def table_shape(node: str, parents: Sequence[str], states: Mapping[str, Sized]) -> tuple[int, ...]:
    return tuple([len(states[member]) for member in (*parents, node)])


def describe_row(node: str, parents: Sequence[str], given: Iterable[Any]) -> str:
    condition = ", ".join(f"{parent} = {state}" for parent, state in zip(parents, given, strict=True))
    return f"row of {node!r} for {condition}" if parents else f"row of {node!r}"


def checked_array(node: str, parents: Sequence[str], states: States, values: Any) -> np.ndarray:
    """A read-only copy whose rows sum to 1."""
    if len(parents) > MOST_PARENTS:
        raise ValueError(f"{node!r} has {len(parents)} parents, and a table can have {MOST_PARENTS}.")
    shape = table_shape(node, parents, states)
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"The table of {node!r} must hold numbers in the shape {shape}.") from None
    if array.shape != shape:
        axes = ", ".join((*parents, node))
        raise ValueError(f"The table of {node!r} has shape {array.shape}, but needs {shape} for {axes}.")
    totals = np.abs(array).sum(axis=-1, keepdims=True)
    gaps = np.abs(totals - 1)
    if not ((widest := gaps.max()) <= ROUNDING and array.min() >= 0):
        index = tuple(np.argwhere(~((gaps <= ROUNDING) & (array >= 0)))[0][:-1])
        row = array[index]
        given = [states[parent][i] for parent, i in zip(parents, index, strict=True)]
        fault = f"sums to {row.sum():.6g}, not 1" if row.min() >= 0 else "holds what is not a probability"
        raise ValueError(f"The {describe_row(node, parents, given)}, {row.tolist()}, {fault}.")
    if widest > LAST_BITS:
        np.divide(array, totals, out=array, where=gaps > LAST_BITS)
    array.setflags(write=False)
    return array


def in_state_order(node: str, row: Any, states: tuple[Any, ...]) -> Any:
    """A row given by state, where a state that is left out has weight zero, or already as a list."""
    if not hasattr(row, "keys"):
        return row
    row = dict(row)
    for state in row:
        if state not in states:
            raise unknown_state(node, state, states)
    return [row.get(state, 0.0) for state in states]


def typed_array(node: str, parents: Sequence[str], states: States, table: Any) -> Any:
    """A table's values, from a row, from rows by their parents' states, or as `BayesNet.table` gives it."""
    if isinstance(table, pd.DataFrame):
        if len(parents) > 1 and Counter(table.index.names) == Counter(parents):
            table = table.reorder_levels(list(parents))
        table = dict(table.iterrows()) if parents or len(table) != 1 else table.iloc[0]
    if not parents:
        return in_state_order(node, table, states[node])
    if not isinstance(table, Mapping):
        return table
    rows = {}
    for key, row in table.items():
        is_one_state = not isinstance(key, tuple) or (len(parents) == 1 and key in states[parents[0]])
        given = (key,) if is_one_state else key
        if len(given) != len(parents):
            raise ValueError(f"A row of {node!r} is labelled {key!r}, but its parents are {list(parents)}.")
        for parent, state in zip(parents, given, strict=True):
            if state not in states[parent]:
                raise ValueError(f"In the table of {node!r}: {unknown_state(parent, state, states[parent])}")
        rows[given] = in_state_order(node, row, states[node])
    ordered = []
    for given in product(*(states[parent] for parent in parents)):
        if given not in rows:
            raise ValueError(f"The {describe_row(node, parents, given)} is missing.")
        if np.shape(rows[given]) != (len(states[node]),):
            raise ValueError(f"The {describe_row(node, parents, given)} needs {len(states[node])} numbers.")
        ordered.append(rows[given])
    return np.reshape(ordered, table_shape(node, parents, states))
