"""From the parsed options to the library's keywords. None is ignored in silence."""

import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those that were set, so that the library's defaults stand for the rest."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None and value != []}


def refuse(options: Namespace, names: Iterable[str], subject: str) -> None:
    for name in given(options, *names):
        flag = "-k" if name == "k" else "--" + name.replace("_", "-")
        raise ValueError(f"{flag} does not apply to {subject}.")


def settings(flag: str, pairs: Iterable[str]) -> dict[str, Any]:
    """
    >>> settings("--set", ["alpha=learn", "max-topics=9", "eta=.5", "tempered=True", "batch_size=none"])
    {'alpha': 'learn', 'max_topics': 9, 'eta': 0.5, 'tempered': True, 'batch_size': None}
    """
    found = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"{flag} takes NAME=VALUE, not {pair!r}.")
        found[name.strip().replace("-", "_")] = _value(text)
    return found


def _value(text: str) -> Any:
    if text.lower() in (words := {"true": True, "false": False, "none": None}):
        return words[text.lower()]
    for parse in (json.loads, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
