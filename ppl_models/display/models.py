"""A model's story, options and program."""

from __future__ import annotations

import dataclasses
import inspect
import re
import reprlib
import textwrap
from typing import Any

from ppl_models.display.markup import Html, card, code, element, folded, line, note
from ppl_models.display.style import shortened

_BRIEFLY = reprlib.Repr(maxlevel=2, maxstring=40, maxother=40)


def model_page(model: Any, program: Any, *parts: Html | None) -> Html:
    story = re.split(r"\n\n(?:Attributes:|Args:|>>>)", inspect.getdoc(type(model)) or "")[0]
    return card(
        type(model).__name__,
        "",
        *map(_prose, story.split("\n\n")),
        options(model),
        folded("Program", source(program), is_open=True) if program else None,
        *parts,
    )


def options(settings: Any) -> Html | None:
    """A dataclass's fields, or a dict, as they would be typed."""
    if dataclasses.is_dataclass(settings):
        settings = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    if not isinstance(settings, dict) or not settings:
        return None
    typed = (f"{name}={shortened(_BRIEFLY.repr(value), 100)}" for name, value in settings.items())
    return line(element("code", ", ".join(typed), style="white-space:normal"))


def _prose(paragraph: str) -> Html:
    parts = " ".join(paragraph.split()).split("`")
    return line(*(element("code", part) if place % 2 else part for place, part in enumerate(parts)))


def source(program: Any) -> Html | None:
    try:
        return code(textwrap.dedent(inspect.getsource(program)).rstrip())
    except (OSError, TypeError):
        return note("Its source is not available.")
