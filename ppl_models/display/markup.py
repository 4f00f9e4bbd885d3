"""HTML in which whatever is not `Html` is escaped. It sets no text colour, so the page's theme shows."""

from collections.abc import Iterable, Sequence
from html import escape
from numbers import Integral, Real
from typing import Any

import numpy as np

from ppl_models.display.style import BLUE, GREY, isolated, shortened, topic_colour

MOST_ROWS, MOST_LETTERS = 20, 160
_CELL = "padding:0.25em 0.7em;vertical-align:top;max-width:none"


class Html(str):
    """Markup, as opposed to text."""


def element(name: str, *children: Any, style: str = "", attributes: str = "") -> Html:
    inner = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    styled = f' style="{style}"' if style else ""
    return Html(f"<{name}{styled}{attributes and ' '}{attributes}>{inner}</{name}>")


def verbatim(*children: Any, style: str = "") -> Html:
    """The root of a display. Its classes keep MathJax 2 and 3 from typesetting `$x_1$`."""
    return element("div", *children, style=style, attributes='class="tex2jax_ignore mathjax_ignore"')


def card(title: str, subtitle: str, *parts: Html | None) -> Html:
    """A whole display, under a heading."""
    heading = element("div", element("strong", title, style="font-size:1.15em"), " ", subtitle)
    style = f"border-left:3px solid {GREY};padding:0.2em 0.9em;line-height:1.45;overflow-x:auto"
    return verbatim(heading, *filter(None, parts), style=style)


def line(*children: Any) -> Html:
    return element("div", *children, style="margin:0.45em 0;max-width:60em")


def note(text: str) -> Html | None:
    return element("div", text, style="margin:0.3em 0;opacity:0.75;font-size:0.9em") if text else None


def folded(summary: str, *parts: Html | None, is_open: bool = False) -> Html:
    label = element("summary", shortened(summary, MOST_LETTERS), style="cursor:pointer;display:list-item")
    return element(
        "details", label, *filter(None, parts), style="margin:0.3em 0", attributes="open" * is_open
    )


def code(source: str) -> Html:
    style = "margin:0.4em 0;padding:0.6em;background-color:rgba(128,128,128,0.12);font-size:0.9em"
    return element("pre", source, style=f"{style};white-space:pre;overflow-x:auto")


def listed(items: Iterable[Any], most_letters: int = 24) -> str:
    return ", ".join(isolated(shortened(item, most_letters)) for item in items)


def bar(fraction: float, label: str, colour: str = BLUE) -> Html:
    """A bar of up to six ems, then its label."""
    filled = element(
        "span", style=f"display:block;height:100%;width:{fraction:.1%};background-color:{colour}"
    )
    track = "display:inline-block;width:6em;height:0.75em;background-color:rgba(128,128,128,0.18)"
    return element("span", element("span", filled, style=track), " ", label, style="white-space:nowrap")


def bars(shares: np.ndarray, coloured: bool = False) -> list[Html]:
    return [
        bar(share / (shares.max() or 1), f"{share:.1%}", topic_colour(place if coloured else 0))
        for place, share in enumerate(shares)
    ]


def table(columns: dict[Any, Sequence[Any]], total: int = 0, noun: str = "rows") -> Html:
    """The first rows of some columns, and a note if there are `total` in all. Numbers go to the right."""
    cells = [list(values[:MOST_ROWS]) for values in columns.values()]
    sides = ["right" if all(isinstance(cell, Real) for cell in column) else "left" for column in cells]

    def row(kind: str, values: Iterable[Any]) -> Html:
        pairs = zip(values, sides, strict=True)
        return element(
            "tr", *(element(kind, _cell(v), style=f"{_CELL};text-align:{side}") for v, side in pairs)
        )

    rows = [row("td", values) for values in zip(*cells, strict=True)]
    whole = element(
        "table",
        element("thead", row("th", columns)),
        element("tbody", *rows),
        style="margin:0.5em 0;border-collapse:collapse;table-layout:auto;font-size:0.95em;color:inherit",
    )
    total = max(total, *map(len, columns.values()))
    return Html(whole + (note(f"The first {len(rows)} of {total:,} {noun}." * (total > len(rows))) or ""))


def _cell(value: Any) -> str:
    if isinstance(value, Html):
        return value
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e12 else f"{value:.3g}"
    return shortened(value, MOST_LETTERS)
