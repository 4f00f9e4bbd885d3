"""Objects of users' own subclasses in files, which hold no code.

A file has the class's name, the names that it overrides and the object's attributes. The code comes from the
user, or from a class of that name that is already defined. Without it, a stand-in does what was inherited.
"""

import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from typing import Any

from ppl_models.values import decode_value, encode_value

type Description = dict[str, Any]


class MissingCode(TypeError):
    """Something needs a user's class that a file could not hold."""


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "ppl_models" and "_description" not in vars(kind)


def our_base(kind: type) -> type:
    return next(filter(is_ours, kind.__mro__))


def owner(kind: type, name: str) -> type:
    """The class from which `kind` has an attribute."""
    return next(each for each in kind.__mro__ if name in vars(each))


def field_names(kind: type) -> set[str]:
    return {field.name for field in fields(kind)} if is_dataclass(kind) else set()


def declared_names(kind: type) -> set[str]:
    """The attributes that a class and its bases annotate."""
    return {name for each in kind.__mro__ for name in inspect.get_annotations(each)}


def without_caches(instance: Any) -> dict[str, Any]:
    """Its attributes, less those that it can compute again."""
    kind = type(instance)
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(inspect.getattr_static(kind, name, None), cached_property)
    }


def settings_json(model: Any) -> str:
    """A dataclass's fields, or a dict, for the record. Some may be values that JSON can only show."""
    settings = model if isinstance(model, dict) else {f.name: getattr(model, f.name) for f in fields(model)}
    return json.dumps(settings, skipkeys=True, default=shown)


def shown(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def describe_class(kind: type) -> Description:
    if "_description" in vars(kind):
        return dict(vars(kind)["_description"])
    base = our_base(kind)
    settings = field_names(kind)
    changed = {
        name: getattr(kind, name)
        for name in dir(base)
        if (name == "__call__" or not name.startswith(("__", "_abc_")))
        and name not in settings
        and not is_ours(owner(kind, name))
    }
    classes = {name: describe_class(each) for name, each in changed.items() if _is_our_kind(each)}
    overrides = sorted(changed.keys() - classes.keys())
    named = {"module": kind.__module__, "name": kind.__qualname__, "base": base.__name__}
    return named | {"overrides": overrides, "classes": classes}


def _is_our_kind(value: Any) -> bool:
    return isinstance(value, type) and any(map(is_ours, value.__mro__))


def describe(instance: Any) -> Description:
    """Its class, its attributes, and the names of those that cannot be stored, such as functions."""
    kind, state, unsaved = type(instance), {}, []
    for name, value in without_caches(instance).items():
        usual = inspect.getattr_static(kind, name, None)
        try:
            state[name] = encode_value(value)
        except TypeError:
            # A family stores its own settings.
            unsaved += [name] * (value is not usual and name not in declared_names(our_base(kind)))
    # A stand-in's class has the whole description that it was made from.
    return {"state": state, "unsaved": unsaved} | describe_class(kind)


def is_described(instance: Any, description: Description) -> bool:
    """Whether it has the attributes that were stored."""
    try:
        own = {name: encode_value(getattr(instance, name)) for name in description["state"]}
    except (AttributeError, TypeError):
        return False
    return json.dumps(own) == json.dumps(description["state"])


def rebuilt(description: Description, base: type, kind: type | None = None) -> Iterator[Any]:
    """The object as an instance of `kind`, or of each class of its name that is defined, the latest first."""
    state = {name: decode_value(value) for name, value in description["state"].items()}
    for each in [kind] if kind else _namesakes(description, base):
        if not description["unsaved"]:
            instance: Any = object.__new__(each)
        elif (instance := _constructed(each, state, description["unsaved"])) is None:
            continue
        vars(instance).update(state)
        yield instance


def _namesakes(description: Description, kind: type) -> Iterator[type]:
    children: list[type] = kind.__subclasses__()
    for each in reversed(children):
        yield from _namesakes(description, each)
        # A script's class has another module's name when the script is imported.
        modules = {each.__module__, description["module"]}
        is_named = each.__qualname__ == description["name"] and (len(modules) == 1 or "__main__" in modules)
        if is_named and "_description" not in vars(each) and not is_ours(each):
            yield each


def _constructed(kind: type, state: dict[str, Any], unsaved: list[str]) -> Any:
    """Its constructor makes what was not stored, provided that it is not one of its arguments."""
    parameters = inspect.signature(kind).parameters.values()
    named = {
        each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    settings = field_names(kind)
    if not named.keys() <= (state.keys() | settings) - set(unsaved):
        return None
    try:
        instance = kind(**{name: state[name] for name in named.keys() & state.keys()})
    except TypeError:
        return None
    return instance if set(unsaved) <= vars(instance).keys() else None


def stand_in(description: Description, base: type, remedy: str) -> Any:
    """An object with the stored attributes, which says `remedy` where the missing class had its own code."""
    instance = _blank(json.dumps(description), base, remedy)
    vars(instance).update({name: decode_value(value) for name, value in description["state"].items()})
    return instance


def _blank(description: str, base: type, remedy: str) -> Any:
    return object.__new__(_stand_in_class(description, base, remedy))


@cache
def _stand_in_class(text: str, base: type, remedy: str) -> type:
    description = json.loads(text)

    def refusal(attribute: str) -> Callable[..., Any]:
        def refuse(*_: Any, **__: Any) -> Any:
            raise MissingCode(
                f"This needs {description['name']}.{attribute}, and a file holds no code. Define or import "
                f"that class, from {description['module']}, before opening the file, or {remedy}."
            )

        return refuse

    members: dict[str, Any] = {name: property(refusal(name)) for name in description["overrides"]}
    for name, each in description["classes"].items():
        inherited = getattr(base, name)
        family = next((kind for kind in _family(inherited) if kind.__name__ == each["base"]), inherited)
        members[name] = _stand_in_class(json.dumps(each), family, remedy)
    members["_description"] = description
    members["__reduce__"] = lambda self: (_blank, (text, base, remedy), self.__getstate__())
    return type(description["name"].rpartition(".")[2], (base,), members)


def _family(kind: type) -> Iterator[type]:
    yield from filter(is_ours, kind.__mro__)
    children: list[type] = kind.__subclasses__()
    for each in filter(is_ours, children):
        yield from _family(each)
