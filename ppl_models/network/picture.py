"""A network as an SVG picture, with each node's posterior as bars."""

from __future__ import annotations

import base64
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from inference.base import replacing
from inference.junction import GAP
from ppl_models.display.style import shortened
from ppl_models.layout.placing import MARGIN, Point, lay_out
from ppl_models.network.evidence import Codebook, Evidence, items
from ppl_models.network.queries import Network

MOST_BARS, MOST_LETTERS = 8, 26
_PADDING, _HEADING, _ROW, _BAR, _PERCENT, _ARROW = 7, 22, 15, 52, 40, 7
_NAME_SIZE, _STATE_SIZE = 12, 11
# Boxes are opaque and edges are mid-grey, so that the picture needs to know nothing of the page's theme.
_INK, _PAPER, _LINE, _TRACK = "#1c2430", "#ffffff", "#808a99", "#eceff3"
_HEADING_AND_BAR = {False: ("#dbe7f6", "#3b78c3"), True: ("#ffd9a3", "#d9730d")}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, repr=False)
class Picture:
    """Shows itself in Jupyter. `svg` is a whole document, with no script and no link."""

    svg: str

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        """As an image, since JupyterLab hides stored SVG until a notebook is trusted."""
        content = base64.b64encode(self._repr_svg_().encode()).decode()
        return f'<img alt="A belief network" src="data:image/svg+xml;base64,{content}">'

    def __repr__(self) -> str:
        return "<Picture: show it in Jupyter, or call .save('network.svg')>"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture to a file whose name ends in .svg."""
        if Path(path).suffix.lower() != ".svg":
            raise ValueError(f"A picture is saved as SVG, so the name must end in .svg, unlike {path}.")
        with replacing(path) as file:
            file.write(self.svg.encode())


@dataclass(frozen=True)
class _Box:
    node: str
    heading: str
    bars: list[tuple[str, float]]
    is_evidence: bool

    @property
    def size(self) -> Point:
        labels = (_width(label, _STATE_SIZE) + _PADDING + _BAR + _PERCENT for label, _ in self.bars)
        width = max([1.1 * _width(self.heading, _NAME_SIZE), *labels]) + 2 * _PADDING
        return round(width), _HEADING + (len(self.bars) * _ROW + _PADDING if self.bars else 0)


def draw_network(net: Network, evidence: Evidence, do: Mapping[str, Any] | None) -> Picture:
    """Boxes have no bars if the network has no tables, or is too large for exact inference."""
    if isinstance(evidence, pd.DataFrame):
        raise TypeError("A picture takes one mapping of evidence, not a DataFrame.")
    evidence, do = dict(items("evidence", evidence)), dict(items("do", do))
    posteriors: Mapping[str, np.ndarray] = {}
    note = ""
    if net.has_tables or evidence or do:
        try:
            posteriors = net.query(evidence=evidence, do=do).arrays
        except MemoryError:
            note = "Too large for exact bars"
    headings = _headings(net, evidence, do)
    boxes = [
        _Box(node, headings.get(node, node), _bars(net, node, posteriors), node in headings)
        for node in net.nodes
    ]
    layout = lay_out(net.parents, {box.node: box.size for box in boxes})
    width = round(max(layout.width, _width(note, _NAME_SIZE) + 2 * MARGIN))
    height = round(layout.height) + (_HEADING if note else 0)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" style="max-width:100%;height:auto" role="img" '
        f'aria-label="A belief network of {len(boxes)} nodes" font-family="Helvetica,Arial,sans-serif" '
        f'font-size="{_STATE_SIZE}" fill="{_INK}">',
        *(_edge(route, child in do) for (_, child), route in layout.routes.items()),
        *(part for box in boxes for part in _box_parts(box, layout.rooms[box.node][:2])),
        *([_text(MARGIN, height - MARGIN, note, f'fill="{_LINE}" font-size="{_NAME_SIZE}"')] if note else []),
        "</svg>",
    ]
    return Picture("\n".join(parts))


def _headings(net: Network, evidence: Mapping[str, Any], do: Mapping[str, Any]) -> dict[str, str]:
    """What is known of some nodes, in words as well as in colour."""
    codebook, headings = Codebook(net.states), {}
    findings = codebook.findings(evidence, do)
    for node, number in codebook.numbers.items():
        if number in findings.likelihoods:
            headings[node] = f"{node} (likelihood)"
        elif (code := findings.rows[0, number]) != GAP:
            fact = f"{node} = {net.states[node][code]}"
            headings[node] = f"do({fact})" if node in do else fact
    return headings


def _bars(net: Network, node: str, posteriors: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
    """The most probable states in their own order, and one bar for the rest."""
    if not posteriors:
        return []
    states, probabilities = [str(state) for state in net.states[node]], posteriors[node]
    if len(states) <= MOST_BARS:
        return list(zip(states, probabilities.tolist(), strict=True))
    shown, rest = np.split(np.argsort(-probabilities, kind="stable"), [MOST_BARS - 1])
    others = f"({len(rest):,} others)", probabilities[rest].sum()
    return [*((states[state], probabilities[state]) for state in sorted(shown)), others]


def _box_parts(box: _Box, corner: Point) -> Iterator[str]:
    width, height = box.size
    heading_colour, bar_colour = _HEADING_AND_BAR[box.is_evidence]
    kind = "node evidence" if box.is_evidence else "node"
    tooltip = "\n".join([box.heading, *(f"{label}: {probability:.4g}" for label, probability in box.bars)])
    yield f'<g class="{kind}" transform="translate({corner[0]:.1f} {corner[1]:.1f})">'
    yield f"<title>{_escaped(tooltip)}</title>"
    outline = f'stroke="{bar_colour}" stroke-width="2"' if box.is_evidence else f'stroke="{_LINE}"'
    yield f'<rect width="{width}" height="{height}" rx="4" fill="{heading_colour}" {outline}/>'
    style = f'text-anchor="middle" font-weight="bold" font-size="{_NAME_SIZE}"'
    yield _text(width / 2, _HEADING - _PADDING, _shortened(box.heading), style)
    if box.bars:
        yield _rectangle(1, _HEADING, width - 2, height - _HEADING - 1, _PAPER)
    left = width - _PADDING - _PERCENT - _BAR
    for row, (label, probability) in enumerate(box.bars, 1):
        baseline = _HEADING + row * _ROW
        yield _text(left - _PADDING, baseline, _shortened(label), 'text-anchor="end"')
        yield _rectangle(left, baseline - 9, _BAR, 10, _TRACK)
        yield _rectangle(left, baseline - 9, _BAR * probability, 10, bar_colour)
        yield _text(width - _PADDING, baseline, _percent(probability), 'text-anchor="end"')
    yield "</g>"


def _edge(route: list[Point], is_cut: bool) -> str:
    """The head is a shape, since a marker's id would clash between pictures on one page."""
    x, y = route[-1]
    points = [*route[:-1], (x, y - _ARROW)]
    path = f"M{points[0][0]:.1f} {points[0][1]:.1f}"
    for (from_x, from_y), (to_x, to_y) in zip(points[1::2], points[2::2], strict=True):
        middle = (from_y + to_y) / 2
        path += f"V{from_y:.1f}C{from_x:.1f} {middle:.1f} {to_x:.1f} {middle:.1f} {to_x:.1f} {to_y:.1f}"
    style = 'class="edge cut" stroke-dasharray="3 4" opacity="0.6"' if is_cut else 'class="edge"'
    return (
        f'<g {style}><path d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.3"/>'
        f'<path d="M{x:.1f} {y:.1f}l-4 -{_ARROW + 1}h8z" fill="{_LINE}"/></g>'
    )


def _rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" rx="2" fill="{colour}"/>'


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{_escaped(text)}</text>'


def _percent(probability: float) -> str:
    """Only what is impossible or certain shows as 0% or 100%."""
    if probability == 0 or probability > 1 - 1e-12:
        return f"{probability:.0%}"
    return "<0.1%" if probability < 0.001 else ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _escaped(text: str) -> str:
    return escape(_NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text), quote=False)


def _shortened(text: str) -> str:
    """The tooltip has a long name whole."""
    return shortened(text, MOST_LETTERS)


def _width(text: str, font_size: int) -> float:
    """A generous estimate, since the viewer chooses the font."""

    def ems(letter: str) -> float:
        is_wide = letter in "MWmw@%\N{HORIZONTAL ELLIPSIS}" or unicodedata.east_asian_width(letter) in "WF"
        return 1.0 if is_wide else 0.74 if letter.isupper() else 0.6

    return font_size * sum(map(ems, _shortened(text)))
