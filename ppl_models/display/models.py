"""A model's story, options and program."""

from __future__ import annotations

import dataclasses
import inspect
import re
import reprlib
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_models.display.markup import MOST_ROWS, Html, bar, card, code, element, folded, line, note, table
from ppl_models.display.style import counted, shortened

if TYPE_CHECKING:
    from ppl_models.classify.hypotheses import Hypotheses

_BRIEFLY = reprlib.Repr(maxlevel=2, maxstring=40, maxother=40)


def model_page(model: Any) -> Html:
    story = re.split(r"\n\n(?:Attributes:|Args:|>>>)", inspect.getdoc(type(model)) or "")[0]
    program = getattr(model, "program", None)
    return card(
        type(model).__name__,
        "",
        *map(_prose, story.split("\n\n")),
        options(model),
        folded("Program", _source(program), is_open=True) if program else None,
        _stories(program) if program and "stories" in inspect.signature(program).parameters else None,
    )


def options(settings: Any) -> Html | None:
    """A dataclass's fields, or a dict, as they would be typed."""
    if dataclasses.is_dataclass(settings):
        settings = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    if not isinstance(settings, dict) or not settings:
        return None
    typed = (f"{name}={shortened(_BRIEFLY.repr(value), 100)}" for name, value in settings.items())
    return line(element("code", ", ".join(typed), style="white-space:normal"))


def hypotheses_page(beliefs: Hypotheses) -> Html:
    posterior, total = beliefs.posterior.to_numpy(), len(beliefs.prior)
    rows = np.sort(np.argsort(-posterior, kind="stable")[:MOST_ROWS])
    columns: dict[str, Any] = {
        "hypothesis": beliefs.prior.index[rows].tolist(),
        "prior": [bar(p, f"{p:.3g}") for p in beliefs.prior.iloc[rows]],
    }
    if not beliefs.log_likelihood.any():
        verdict = "before any data"
    else:
        logs = beliefs.log_likelihood.to_numpy()[rows]
        # Much data would round every likelihood to zero.
        is_small = np.any(np.abs(logs[np.isfinite(logs)]) > 300)
        columns |= {"log likelihood": logs} if is_small else {"likelihood": np.exp(logs)}
        columns["posterior"] = [bar(p, f"{p:.3g}", "#d9730d") for p in posterior[rows]]
        verdict = f"MAP: {shortened(beliefs.map, 40)}; maximum likelihood: {shortened(beliefs.ml, 40)}"
    more = f"The {len(rows)} most probable are shown." * (total > len(rows))
    return card(counted(total, "hypothesis", "hypotheses"), verdict, table(columns), note(more))


def _prose(paragraph: str) -> Html:
    parts = " ".join(paragraph.split()).split("`")
    return line(*(element("code", part) if place % 2 else part for place, part in enumerate(parts)))


def _stories(program: Any) -> Html:
    """The functions beside a program that takes one for each feature."""
    functions = inspect.getmembers(inspect.getmodule(program), inspect.isfunction)
    return folded(
        "The story of each kind of feature", *(_source(f) for _, f in functions if f is not program)
    )


def _source(program: Any) -> Html | None:
    try:
        return code(textwrap.dedent(inspect.getsource(program)).rstrip())
    except (OSError, TypeError):
        return note("Its source is not available.")
