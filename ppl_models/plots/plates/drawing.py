"""Plate diagrams, measured in inches."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Polygon
from matplotlib.path import Path as Outline

from ppl_models.display.style import BLUE, GREY, shortened
from ppl_models.fit import Fit
from ppl_models.layout.layers import Path, around
from ppl_models.layout.placing import lay_out
from ppl_models.own.model import as_model
from ppl_models.plots.canvas import blank_page, ink, literal, paper, text_width, tint
from ppl_models.plots.plates.graph import Node, read_graph
from ppl_models.protocol.model import ClassLabels, Data, GenerativeModel, Program

_NAME_SIZE, _FAMILY_SIZE, _LABEL_SIZE, _MOST_LETTERS = 11, 8, 9.5, 24
_HEIGHT, _LABEL_HEIGHT, _CLEARANCE, _PIXEL = 0.66, 0.16, 0.03, 0.01
_SHADE = 0.5


def plate(subject: GenerativeModel | Fit | Program, *data: Data | ClassLabels) -> Figure:
    """The plate diagram of a model, a fit or a program, read from the sites that the program samples.

    Observed nodes are shaded, those observed in part are half shaded, and constants are bare names.

    Args:
        data: For a model, what its `fit` takes, which adds the plates' sizes. For a program, the dict of
            its arguments.
    """
    if isinstance(subject, Fit) and data:
        raise TypeError("A fit has its own data, so give no other.")
    problem, has_sizes = (
        subject.plate_problem() if isinstance(subject, Fit) else as_model(subject).plate_problem(*data)
    )
    nodes, sizes = read_graph(problem)
    paths = sorted({path for node in nodes for path in around(node.plates)})
    labels = {
        path: shortened(path[-1], _MOST_LETTERS) + f" ({sizes[path[-1]]})" * has_sizes for path in paths
    }
    extents = {node.name: np.array(_extent(node)) for node in nodes}
    turned = _turned(nodes)
    edges = [(parent, node.name) for node in nodes for parent in node.parents]
    before: dict[str, list[str]] = {node.name: [] for node in nodes}
    for edge in edges:
        left, right = edge[::-1] if edge[0] in turned else edge
        before[right].append(left)
    # A layout runs down the page and a diagram across it, so x and y change places.
    layout = lay_out(
        before,
        {name: (height / _PIXEL, (width + _CLEARANCE) / _PIXEL) for name, (width, height) in extents.items()},
        {node.name: node.plates for node in nodes},
        {path: (_LABEL_HEIGHT / _PIXEL, text_width(labels[path], _LABEL_SIZE) / _PIXEL) for path in paths},
    )
    figure, axes = blank_page(layout.height * _PIXEL, layout.width * _PIXEL)
    written = [_draw_plate(axes, path, _inches(layout.frames[path]), labels[path]) for path in paths]
    centres = {name: _inches(room).mean(axis=0) for name, room in layout.rooms.items()}
    boxes = {name: centres[name] + np.outer([-1, 1], extents[name] / 2 + _CLEARANCE) for name in centres}
    for edge in edges:
        parent, child = edge
        route = layout.routes[child, parent][:0:-1] if parent in turned else layout.routes[edge][1:]
        obstacles = np.reshape([*written, *(boxes[name] for name in boxes if name not in edge)], (-1, 2, 2))
        points = _taut(np.vstack([centres[parent], _inches(route), centres[child]]), obstacles)
        points[0] = _on_rim(points[0], points[1], extents[parent])
        points[-1] = _on_rim(points[-1], points[-2], extents[child])
        _draw_edge(axes, points, f"{parent} -> {child}")
    for node in nodes:
        _draw_node(axes, node, centres[node.name], extents[node.name])
    return figure


def _turned(nodes: list[Node]) -> set[str]:
    """The nodes that point leftwards, as LDA's topics do: they feed only the far end of another plate."""
    outer = {node.name: node.plates[:1] for node in nodes}
    turned: set[str] = set()
    for node in reversed(nodes):
        children = [child for child in nodes if node.name in child.parents]
        if children and all(
            child.name in turned
            or (
                outer[node.name] != outer[child.name] in map(outer.get, child.parents)
                and not any(child.name in other.parents for other in nodes)
            )
            for child in children
        ):
            turned.add(node.name)
    return turned


def _inches(pixels: Any) -> np.ndarray:
    """A layout's points, or a rectangle's two corners, on the page."""
    return np.reshape(pixels, (-1, 2))[:, ::-1] * _PIXEL


def _extent(node: Node) -> tuple[float, float]:
    name = text_width(shortened(node.name, _MOST_LETTERS), _NAME_SIZE)
    if node.kind == "constant":
        return 1.15 * name + 0.16, 0.32
    return max(
        1.15 * name + 0.16, 1.25 * text_width(node.distribution, _FAMILY_SIZE) + 0.16, _HEIGHT
    ), _HEIGHT


def _draw_plate(axes: Axes, path: Path, frame: np.ndarray, label: str) -> np.ndarray:
    """Returns the corners of its label."""
    (left, top), (right, bottom) = frame
    style: dict[str, Any] = {
        "facecolor": tint(BLUE, min(0.06 * len(path), 0.3)),
        "edgecolor": GREY,
        "zorder": 0,
    }
    shape = "round,pad=0,rounding_size=0.08"
    axes.add_patch(FancyBboxPatch((left, top), right - left, bottom - top, shape, gid=path[-1], **style))
    style = {"ha": "right", "fontsize": _LABEL_SIZE, "color": tint(ink(), 0.75)}
    axes.text(right - 0.1, bottom - 0.08, literal(label), gid="plate", **style)
    return frame[1] - [(0.14 + text_width(label, _LABEL_SIZE), 0.22), (0.1, 0.05)]


def _taut(points: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """Go straight to the furthest point that no obstacle hides, and so on from there."""
    stops = [0]
    while (here := stops[-1]) < len(points) - 1:
        steps = points[here + 1 :, None, None] - points[here]
        times = (obstacles - points[here]) / np.where(steps == 0, 1e-12, steps)
        enters, leaves = times.min(axis=2).max(axis=2), times.max(axis=2).min(axis=2)
        is_hidden = (np.maximum(enters, 0) < np.minimum(leaves, 1)).any(axis=1)
        stops.append(here + 1 + int(np.flatnonzero(~is_hidden).max(initial=0)))
    return points[stops]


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
