"""What a table calls its models and methods."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from textwrap import shorten
from typing import Any

from inference.running import Method
from ppl_models.protocol.model import Estimator

type Some[T] = T | Iterable[T] | Mapping[Any, T]


def named[T: Method | Estimator](given: Any, what: str, convert: Callable[[Any], T]) -> dict[str, T]:
    """One, a list or a dict of them, by distinct names. Those of one kind are told apart by their options."""
    if isinstance(given, Mapping):
        names, items = list(map(str, given)), list(map(convert, given.values()))
    else:
        is_many = isinstance(given, Iterable) and not isinstance(given, str)
        items = list(map(convert, given if is_many else [given]))
        names = [_name(each, [other for other in items if type(other) is type(each)]) for each in items]
    if not items:
        raise ValueError(f"There are no {what} to compare.")
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return dict(zip(names, items, strict=True))


def _name(item: Method | Estimator, siblings: list[Any]) -> str:
    if not is_dataclass(item):
        return repr(item)
    is_method = isinstance(item, Method)
    shown = [
        f"{option.name}={shorten(repr(getattr(item, option.name)), 24, placeholder='...')}"
        for option in fields(item)
        if option.repr
        and (
            len({repr(getattr(each, option.name)) for each in siblings}) > 1
            or (not is_method and option.default is option.default_factory is MISSING)
        )
    ]
    kind = item.name if isinstance(item, Method) else item.model_name
    return f"{kind}({', '.join(shown)})" if shown else kind
