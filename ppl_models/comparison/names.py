"""What a table calls its models and methods."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from textwrap import shorten
from typing import Any

from inference.running import Method


def named(given: Any, what: str, convert: Callable[[Any], Any] = lambda each: each) -> dict[str, Any]:
    """One, a list or a dict of them, by distinct names. Those of one kind are told apart by their options."""
    if isinstance(given, Mapping):
        names, items = list(map(str, given)), list(map(convert, given.values()))
    else:
        is_many = hasattr(given, "__iter__") and not isinstance(given, str)
        items = list(map(convert, given if is_many else [given]))
        names = [_name(each, [other for other in items if type(other) is type(each)]) for each in items]
    if not items:
        raise ValueError(f"There are no {what} to compare.")
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return dict(zip(names, items, strict=True))


def _name(item: Any, siblings: list[Any]) -> str:
    if not is_dataclass(item):
        return getattr(getattr(item, "func", item), "__name__", repr(item))
    is_method = isinstance(item, Method)
    shown = [
        f"{option.name}={shorten(repr(getattr(item, option.name)), 24, placeholder='...')}"
        for option in fields(item)
        if len({repr(getattr(each, option.name)) for each in siblings}) > 1
        or (not is_method and option.default is option.default_factory is MISSING)
    ]
    kind = item.name if isinstance(item, Method) else type(item).__name__
    return f"{kind}({', '.join(shown)})" if shown else kind
