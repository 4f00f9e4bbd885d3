"""Where a graph's boxes and edges go: layers, with every edge pointing down (Sugiyama et al. 1981)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from ppl_models.network.graph import Parents, parents_first

MARGIN, BOX_GAP, LANE_GAP, LAYER_GAP = 8, 20, 10, 46
_SWEEPS = 8

type Point = tuple[float, float]


class Layout(NamedTuple):
    width: float
    height: float
    corners: dict[str, Point]
    """The top left of each node's box."""
    routes: list[list[Point]]
    """Each edge as the ends of vertical runs, each through one layer, from the parent to the child.

    Edges are in the order of their children, and then of each child's parents.
    """


@dataclass(eq=False)
class _Slot:
    """A place in a layer: a box, or a lane of no size by which a long edge passes between the boxes."""

    width: float = 0
    height: float = 0
    x: float = 0
    top: float = 0
    floor: float = 0
    above: list[_Slot] = field(default_factory=list)
    below: list[_Slot] = field(default_factory=list)


def lay_out(parents: Parents, sizes: Mapping[str, Point]) -> Layout:
    depth = _depths(parents)
    layers: list[list[_Slot]] = [[] for _ in range(max(depth.values()) + 1)]
    boxes = {node: _Slot(*sizes[node]) for node in parents}
    chains = []
    for node, box in boxes.items():
        layers[depth[node]].append(box)
        for parent in parents[node]:
            lanes = [_Slot() for _ in range(depth[parent] + 1, depth[node])]
            for level, lane in enumerate(lanes, depth[parent] + 1):
                layers[level].append(lane)
            chains.append([boxes[parent], *lanes, box])
            for upper, lower in pairwise(chains[-1]):
                upper.below.append(lower)
                lower.above.append(upper)
    layers = _untangled(layers)
    width, height = _place_across(layers), _place_down(layers)
    corners = {node: (box.x - box.width / 2, box.top) for node, box in boxes.items()}
    return Layout(width, height, corners, [_route(chain) for chain in chains])


def _depths(parents: Parents) -> dict[str, int]:
    """Each node goes below its parents, and then sinks to its children where that shortens the edges."""
    order = parents_first(parents)
    depth: dict[str, int] = {}
    children: dict[str, list[str]] = {node: [] for node in order}
    for node in order:
        depth[node] = max((depth[parent] + 1 for parent in parents[node]), default=0)
        for parent in parents[node]:
            children[parent].append(node)
    for node in reversed(order):
        if children[node] and len(children[node]) >= len(parents[node]):
            depth[node] = min(depth[child] for child in children[node]) - 1
    return depth


def _untangled(layers: list[list[_Slot]]) -> list[list[_Slot]]:
    """Sort each layer by the mean rank of its neighbours, down and up in turn, and keep the best round."""
    rank = {slot: index for layer in layers for index, slot in enumerate(layer)}
    rounds = []
    for sweep in range(_SWEEPS):
        downward = sweep % 2 == 0
        for layer in layers[1:] if downward else layers[-2::-1]:
            near = {slot: slot.above if downward else slot.below for slot in layer}
            movers = iter(
                sorted((s for s in layer if near[s]), key=lambda s: fmean([rank[n] for n in near[s]]))
            )
            layer[:] = [next(movers) if near[slot] else slot for slot in layer]
            rank.update((slot, index) for index, slot in enumerate(layer))
        rounds.append((sum(_crossings(layer, rank) for layer in layers), [list(layer) for layer in layers]))
    return min(rounds, key=lambda attempt: attempt[0])[1]


def _crossings(layer: list[_Slot], rank: Mapping[_Slot, int]) -> int:
    ends = np.array([end for slot in layer for end in sorted(rank[lower] for lower in slot.below)])
    return int(np.triu(ends[:, None] > ends).sum())


def _place_across(layers: list[list[_Slot]]) -> float:
    """Draw slots to their neighbours. Least squares with the gaps kept is an isotonic regression."""
    packed = []
    for layer in layers:
        steps = [
            (left.width + right.width) / 2 + (BOX_GAP if left.width and right.width else LANE_GAP)
            for left, right in pairwise(layer)
        ]
        offsets = np.cumsum([0, *steps])
        packed.append((layer, offsets))
        for slot, x in zip(layer, (offsets - offsets[-1] / 2).tolist(), strict=True):
            slot.x = x
    for layer, offsets in (packed + packed[::-1]) * _SWEEPS:
        wanted = [fmean([near.x for near in slot.above + slot.below or [slot]]) for slot in layer]
        for slot, x in zip(layer, (isotonic_regression(wanted - offsets).x + offsets).tolist(), strict=True):
            slot.x = x
    shift = MARGIN - min(layer[0].x - layer[0].width / 2 for layer in layers)
    for layer in layers:
        for slot in layer:
            slot.x += shift
    return MARGIN + max(layer[-1].x + layer[-1].width / 2 for layer in layers)


def _place_down(layers: list[list[_Slot]]) -> float:
    top = floor = float(MARGIN)
    for layer in layers:
        floor = top + max(slot.height for slot in layer)
        for slot in layer:
            slot.top, slot.floor = top, floor
        # Edges that travel far sideways need more room to stay apart.
        reach = max((abs(slot.x - lower.x) for slot in layer for lower in slot.below), default=0)
        top = floor + max(LAYER_GAP, min(reach / 7, 4 * LAYER_GAP))
    return floor + MARGIN


def _route(chain: list[_Slot]) -> list[Point]:
    parent, *lanes, child = chain
    start, end = _port(parent, parent.below, chain[1]), _port(child, child.above, chain[-2])
    passes = [(lane.x, y) for lane in lanes for y in (lane.top, lane.floor)]
    return [(start, parent.top + parent.height), (start, parent.floor), *passes, (end, child.top)]


def _port(box: _Slot, neighbours: list[_Slot], neighbour: _Slot) -> float:
    """Edges meet a box's side in the order of their other ends, so that their heads stay apart."""
    rank = sum(other.x < neighbour.x for other in neighbours)
    return box.x + box.width * ((rank + 1) / (len(neighbours) + 1) - 0.5)
