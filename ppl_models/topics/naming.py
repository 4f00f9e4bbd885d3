"""What users call their topics."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from inference.base import require_count

NAMES = "topic_names"
"""The attribute of `idata` that has them as JSON, and that of a model which names its first topics."""

type Topic = int | str
type Names = Sequence[str | None]
"""One for each topic, with None for those that go by their numbers."""
type NewNames = Mapping[Any, str | None] | Iterable[str | None] | pd.Series


def labels_of(names: Names) -> pd.Index:
    if not any(names):
        return pd.RangeIndex(len(names), name="topic")
    return pd.Index([name or number for number, name in enumerate(names)], dtype=object, name="topic")


def number_of(topic: Any, names: Names) -> int:
    if not isinstance(topic, str):
        require_count("topic", topic, least=0, most=len(names) - 1)
        return int(topic)
    if topic in names:
        return names.index(topic)
    known = [name for name in names if name]
    if not known:
        raise TypeError(f"topic must be a whole number, not {topic!r}: no topic has a name yet. See `named`.")
    shown = get_close_matches(topic, known) if len(known) > 20 else known
    hint = f" There are {', '.join(map(repr, shown))}." if shown else ""
    raise ValueError(f"No topic is named {topic!r}.{hint}")


def renamed(old: Names, new: NewNames, number: Callable[[Any], int]) -> list[str | None]:
    """A mapping changes the topics that it mentions, and a list all of them."""
    if isinstance(new, Mapping | pd.Series):
        changes = {number(topic): name for topic, name in new.items()}
        if len(changes) < len(new):
            raise ValueError("A topic is given two names.")
        return checked([changes.get(topic, name) for topic, name in enumerate(old)])
    if isinstance(new, str | bytes | set | frozenset) or not isinstance(new, Iterable):
        raise TypeError(f'Give names as in {{0: "war"}}, or as a list, not {reprlib.repr(new)}.')
    if len(names := list(new)) != len(old):
        raise ValueError(
            f"There are {len(old):,} topics and {len(names):,} names. "
            'To name only some, use None for the others, or give a dict such as {0: "war"}.'
        )
    return checked(names)


def checked(names: Sequence[Any]) -> list[str | None]:
    seen: set[str] = set()
    for number, name in enumerate(names):
        if not isinstance(name, str | None):
            raise TypeError(f"A topic's name is text, or None for no name, not {reprlib.repr(name)}.")
        if name is not None and not name.strip():
            raise ValueError(f"Topic {number}'s name is blank. For no name, use None.")
        # As text, since a file's header cannot tell the name "3" from the number.
        if (label := name or str(number)) in seen:
            raise ValueError(f"Two topics would be called {label!r}. To make them one, use `merged`.")
        seen.add(label)
    return [name and str(name) for name in names]


def counterparts(topics: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each row of one table of topics by words, the row of another that matches it."""
    return linear_sum_assignment(np.sqrt(topics) @ np.sqrt(others).T, maximize=True)[1]
