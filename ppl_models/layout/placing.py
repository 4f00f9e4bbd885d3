"""The coordinates of boxes, of the frames around them and of edges."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ppl_models.layout.layers import Path, Slot, around, depths, untangled
from ppl_models.layout.spacing import RIGID, Spring, spaced

MARGIN, PADDING, _BOX_GAP, _LANE_GAP, _LAYER_GAP = 8, 12, 20, 10, 46

type Point = tuple[float, float]
type Rectangle = tuple[float, float, float, float]
"""The left, top, right and bottom."""


class Layout(NamedTuple):
    width: float
    height: float
    rooms: dict[str, Rectangle]
    """The room for each node: as wide as its box, and as tall as its layer."""
    frames: dict[Path, Rectangle]
    routes: dict[tuple[str, str], list[Point]]
    """Each edge as the ends of vertical runs, each through one layer, from the parent to the child."""


def lay_out(
    parents: Mapping[str, Sequence[str]],
    sizes: Mapping[str, Point],
    homes: Mapping[str, Path] = {},
    captions: Mapping[Path, Point] = {},
) -> Layout:
    """Place boxes of these sizes, in pixels.

    Args:
        homes: The frame of each node that has one. A frame holds its own nodes and no others.
        captions: For every frame, the size of a space to keep free in its bottom right corner.
    """
    homes = {node: homes.get(node, ()) for node in parents}
    depth = depths(parents, homes)
    layers: list[list[Slot]] = [[] for _ in range(max(depth.values()) + 1)]
    boxes = {node: Slot(homes[node], *sizes[node]) for node in parents}
    edges, sides, spans = {}, {}, {}
    for frame, (width, height) in captions.items():
        own = [depth[node] for node, home in homes.items() if frame in around(home)]
        span = spans[frame] = range(min(own), max(own) + 1)
        left = _joined([_added(layers[level], Slot(frame, side=-1)) for level in span])
        right = _joined([_added(layers[level], Slot(frame, width, side=1)) for level in span])
        right[-1].height, sides[frame] = height, (left[0], right[0], right[-1])
    for node, box in boxes.items():
        layers[depth[node]].append(box)
        for parent in parents[node]:
            # An edge stays in the frames of its ends as far as they reach.
            near, lanes = around(homes[parent]) + around(homes[node]), []
            for level in range(depth[parent] + 1, depth[node]):
                frame = max((frame for frame in near if level in spans[frame]), key=len, default=())
                lanes.append(_added(layers[level], Slot(frame)))
            edges[parent, node] = _joined([boxes[parent], *lanes, box])
    layers = untangled(layers, list(captions))
    narrowing = [Spring(left, right, 0, 0, 0.5) for left, right, _ in sides.values()]
    width, height = _place_across(layers, narrowing), _place_down(layers)
    rooms = {node: (b.x - b.width / 2, b.top, b.x + b.width / 2, b.floor) for node, b in boxes.items()}
    frames: dict[Path, Rectangle] = {}
    for frame in sorted(sides, reverse=True):
        first, _, last = sides[frame]
        inner = [frames[other] for other in frames if other[:-1] == frame]
        top, bottom = min([first.top, *(r[1] for r in inner)]), max([last.floor, *(r[3] for r in inner)])
        frames[frame] = first.x, top - PADDING, last.x + last.width / 2, bottom + PADDING
    return Layout(width, height, rooms, frames, {edge: _route(chain) for edge, chain in edges.items()})


def _added(layer: list[Slot], slot: Slot) -> Slot:
    layer.append(slot)
    return slot


def _joined(chain: list[Slot]) -> list[Slot]:
    for upper, lower in pairwise(chain):
        upper.below.append(lower)
        lower.above.append(upper)
    return chain


def _gap(left: Slot, right: Slot) -> float:
    if left.side == -1 or right.side == 1:
        return PADDING
    return _BOX_GAP if (left.width or left.side) and (right.width or right.side) else _LANE_GAP


def _place_across(layers: list[list[Slot]], springs: list[Spring]) -> float:
    """Edges are as near upright as the gaps allow, and long ones above all."""
    for layer in layers:
        springs += [
            Spring(a, b, (a.width + b.width) / 2 + _gap(a, b), RIGID, 0.05) for a, b in pairwise(layer)
        ]
        for upper, lower in ((slot, below) for slot in layer for below in slot.below):
            stiffness = RIGID if upper.side else 1 if upper.width or lower.width else 2
            springs.append(Spring(upper, lower, 0, stiffness, stiffness))
    places = spaced((slot for layer in layers for slot in layer), springs)
    shift = MARGIN - min(x - slot.width / 2 for slot, x in places.items())
    for slot, x in places.items():
        slot.x = x + shift
    return MARGIN + max(slot.x + slot.width / 2 for slot in places)


def _place_down(layers: list[list[Slot]]) -> float:
    end, gap = 0.0, float(MARGIN)
    for layer in layers:
        opening = [slot.frame for slot in layer if slot.side and not slot.above]
        closing = [slot.frame for slot in layer if slot.side and not slot.below]
        top = end + gap + PADDING * _nesting(opening)
        floor = top + max(slot.height for slot in layer)
        for slot in layer:
            slot.top, slot.floor = top, floor
        # Edges that travel far sideways need more room to stay apart.
        reach = max((abs(slot.x - lower.x) for slot in layer for lower in slot.below), default=0)
        end, gap = floor + PADDING * _nesting(closing), max(_LAYER_GAP, min(reach / 7, 4 * _LAYER_GAP))
    return end + MARGIN


def _nesting(frames: list[Path]) -> int:
    """The most of these frames that lie one inside another."""
    return max((len({*around(frame)} & {*frames}) for frame in frames), default=0)


def _route(chain: list[Slot]) -> list[Point]:
    parent, *lanes, child = chain
    start, end = _port(parent, parent.below, chain[1]), _port(child, child.above, chain[-2])
    passes = [(lane.x, y) for lane in lanes for y in (lane.top, lane.floor)]
    return [(start, parent.top + parent.height), (start, parent.floor), *passes, (end, child.top)]


def _port(box: Slot, neighbours: list[Slot], neighbour: Slot) -> float:
    """Edges meet a box's side in the order of their other ends, so that their heads stay apart."""
    rank = sum(other.x < neighbour.x for other in neighbours)
    return box.x + box.width * ((rank + 1) / (len(neighbours) + 1) - 0.5)
