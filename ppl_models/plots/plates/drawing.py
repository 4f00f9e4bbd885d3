"""Plate diagrams, measured in inches."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Polygon
from matplotlib.path import Path as Outline

from ppl_models.display.style import BLUE, GREY, shortened
from ppl_models.plots.canvas import blank_page, ink, literal, paper, text_width, tint
from ppl_models.plots.plates.graph import Node, read_graph
from ppl_models.plots.plates.placing import Path, edge_ends, place, plate_members
from ppl_models.plots.plates.routing import crosses, route
from ppl_models.plots.plates.subjects import problem_of

_NAME_SIZE, _FAMILY_SIZE, _LABEL_SIZE, _MOST_LETTERS = 11, 8, 9.5, 24
_HEIGHT, _GAP, _PAD, _LABEL, _MARGIN = 0.66, 0.36, 0.13, 0.2, 0.15
_SHADE = 0.5


def plate(subject: Any, *data: Any) -> Figure:
    """The plate diagram of a model, a fit or a program, read from the sites that the program samples.

    Observed nodes are shaded, those observed in part are half shaded, and constants are bare names.

    Args:
        data: For a model, what its `fit` takes, which adds the plates' sizes. For a program, the dict of
            its arguments.
    """
    problem, has_sizes = problem_of(subject, data)
    nodes, sizes = read_graph(problem)
    members = plate_members(nodes)
    labels = {
        path: shortened(path[-1], _MOST_LETTERS) + f" ({sizes[path[-1]]})" * has_sizes for path in members
    }
    extents = np.array([_extent(node) for node in nodes])
    cells, edges = place(nodes), edge_ends(nodes)
    widths = {path: _least_width(labels[path], cells[own], cells[edges]) for path, own in members.items()}
    centres, frames, page = _measure(cells, extents, members, widths)
    figure, axes = blank_page(*page)
    written = [_draw_plate(axes, path, frames[path], labels[path], centres[edges]) for path in members]
    obstacles = np.vstack([np.hstack([centres - extents / 2, centres + extents / 2]), *written])
    for parent, child in edges:
        points = route(centres[parent], centres[child], np.delete(obstacles, [parent, child], axis=0))
        points[0] = _on_rim(points[0], points[1], extents[parent])
        points[-1] = _on_rim(points[-1], points[-2], extents[child])
        _draw_edge(axes, points, f"{nodes[parent].name} -> {nodes[child].name}")
    for node, centre, extent in zip(nodes, centres, extents, strict=True):
        _draw_node(axes, node, centre, extent)
    return figure


def _extent(node: Node) -> tuple[float, float]:
    name = text_width(shortened(node.name, _MOST_LETTERS), _NAME_SIZE)
    if node.kind == "constant":
        return 1.15 * name + 0.16, 0.32
    return max(
        1.15 * name + 0.16, 1.25 * text_width(node.distribution, _FAMILY_SIZE) + 0.16, _HEIGHT
    ), _HEIGHT


def _least_width(label: str, cells: np.ndarray, edges: np.ndarray) -> float:
    """What a plate's last column needs for its label to fit, beside any edge that runs straight down."""
    width, (column, row) = text_width(label, _LABEL_SIZE), cells.max(axis=0)
    across, down = edges[..., 0], edges[..., 1]
    is_crossed = (across == column).all(axis=1) & (down.min(axis=1) <= row) & (row < down.max(axis=1))
    if is_crossed.any():
        return 2 * width + 0.14
    return width - _HEIGHT if cells[:, 0].min() < column else width


def _measure(
    cells: np.ndarray, extents: np.ndarray, members: dict[Path, np.ndarray], widths: dict[Path, float]
) -> tuple[np.ndarray, dict[Path, np.ndarray], np.ndarray]:
    """The nodes' centres, the plates' boxes and the page's size, with room for the plates' sides."""
    spans = {
        path: np.array([cells[own].min(axis=0), cells[own].max(axis=0)]) for path, own in members.items()
    }
    centres, page, frames = np.empty(cells.shape), np.empty(2), {path: np.empty(4) for path in members}
    for axis, closing in enumerate([_PAD, _PAD + _LABEL]):
        thickness, before, after = np.zeros((3, cells[:, axis].max() + 1))
        np.maximum.at(thickness, cells[:, axis], extents[:, axis])
        pads: dict[Path, np.ndarray] = {}
        for path in reversed(members):
            first, last = ends = spans[path][:, axis]
            inner = [pad * (spans[own][:, axis] == ends) for own, pad in pads.items() if own[:-1] == path]
            pads[path] = np.max([(0, 0), *inner], axis=0) + np.array([_PAD, closing])
            before[first], after[last] = max(before[first], pads[path][0]), max(after[last], pads[path][1])
            if axis == 0:
                thickness[last] = max(thickness[last], widths[path])
        reach = _MARGIN + np.cumsum(before + thickness + after + _GAP) - _GAP
        high = reach - after
        centres[:, axis], page[axis] = (high - thickness / 2)[cells[:, axis]], reach[-1] + _MARGIN
        for path, (opening, closed) in pads.items():
            first, last = spans[path][:, axis]
            frames[path][[axis, axis + 2]] = high[first] - thickness[first] - opening, high[last] + closed
    return centres, frames, page


def _draw_plate(axes: Axes, path: Path, frame: np.ndarray, label: str, edges: np.ndarray) -> np.ndarray:
    """Returns the box of its label, which is in the bottom corner that fewer edges cross."""
    left, top, right, bottom = frame
    style: dict[str, Any] = {
        "facecolor": tint(BLUE, min(0.06 * len(path), 0.3)),
        "edgecolor": GREY,
        "zorder": 0,
    }
    shape = "round,pad=0,rounding_size=0.08"
    axes.add_patch(FancyBboxPatch((left, top), right - left, bottom - top, shape, gid=path[-1], **style))
    width = text_width(label, _LABEL_SIZE)
    boxes = [
        np.array([x, bottom - 0.2, x + width, bottom - 0.06]) for x in (right - 0.08 - width, left + 0.08)
    ]
    box = min(boxes, key=lambda box: crosses(edges[:, 0], edges[:, 1], box[None]).sum())
    style = {"ha": "center", "fontsize": _LABEL_SIZE, "color": tint(ink(), 0.75)}
    axes.text(box[0] + width / 2, bottom - 0.09, literal(label), gid="plate", **style)
    return box


def _on_rim(centre: np.ndarray, towards: np.ndarray, extent: np.ndarray) -> np.ndarray:
    step = towards - centre
    return centre + step / np.linalg.norm(2 * step / extent)


def _draw_edge(axes: Axes, points: np.ndarray, name: str) -> None:
    """A line with rounded bends."""
    vertices, codes = [points[0]], [Outline.MOVETO]
    steps = [(end - start) * min(0.5, 0.14 / np.linalg.norm(end - start)) for start, end in pairwise(points)]
    for bend, (into, out) in zip(points[1:-1], pairwise(steps), strict=True):
        vertices += [bend - into, bend, bend + out]
        codes += [Outline.LINETO, Outline.CURVE3, Outline.CURVE3]
    line = Outline([*vertices, points[-1]], [*codes, Outline.LINETO])
    axes.add_patch(FancyArrowPatch(path=line, arrowstyle="-|>", mutation_scale=13, color=ink(), gid=name))


def _draw_node(axes: Axes, node: Node, centre: np.ndarray, extent: np.ndarray) -> None:
    (x, y), name = centre, literal(shortened(node.name, _MOST_LETTERS))
    style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "zorder": 4}
    if node.kind == "constant":
        axes.text(x, y, name, fontsize=_NAME_SIZE, gid="constant", **style)
        return
    face = tint(GREY, _SHADE) if node.kind == "observed" else paper()
    axes.add_patch(Ellipse((x, y), *extent, facecolor=face, edgecolor=ink(), zorder=2, gid=node.name))
    if node.kind == "partly observed":
        angles = np.linspace(np.pi / 2, 3 * np.pi / 2, 40)
        half = centre + (extent / 2 - 0.007) * np.column_stack([np.cos(angles), np.sin(angles)])
        axes.add_patch(Polygon(half, facecolor=tint(GREY, _SHADE), linewidth=0, zorder=3))
    axes.text(x, y - 0.06, name, fontsize=_NAME_SIZE, gid="node", **style)
    axes.text(x, y + 0.13, literal(node.distribution), fontsize=_FAMILY_SIZE, color=tint(ink(), 0.7), **style)
