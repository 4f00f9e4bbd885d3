"""Which layer each node is in, and the order within each layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean

import numpy as np

from ppl_models.layout.spacing import RIGID, Spring, spaced

_SWEEPS, _MOST_STARTS, _SLOTS_IN_ALL_STARTS = 8, 30, 1000

type Path = tuple[str, ...]
"""A frame's name after those of the frames around it."""


@dataclass(eq=False)
class Slot:
    """A place in a layer: a box, a side of a frame, or a lane by which a long edge passes between boxes."""

    frame: Path
    width: float = 0
    height: float = 0
    side: int = 0
    """-1 for the left side of `frame` and 1 for its right."""
    x: float = 0
    top: float = 0
    floor: float = 0
    above: list[Slot] = field(default_factory=list)
    below: list[Slot] = field(default_factory=list)


def around(frame: Path) -> list[Path]:
    """A frame after those that hold it."""
    return [frame[:depth] for depth in range(1, len(frame) + 1)]


def depths(parents: Mapping[str, Sequence[str]], homes: Mapping[str, Path]) -> dict[str, int]:
    """Each node goes below its parents, with edges and frames as short as can be."""
    frames = sorted({frame for home in homes.values() for frame in around(home)})
    springs = [Spring((frame, "top"), (frame, "floor"), 0, RIGID, 0.5) for frame in frames]
    for node, home in homes.items():
        for frame in around(home):
            springs += [
                Spring((frame, "top"), node, 0, RIGID, 0),
                Spring(node, (frame, "floor"), 0, RIGID, 0),
            ]
        for parent in parents[node]:
            springs.append(Spring(parent, node, 1, RIGID, 1))
            # A node in no frame goes before a frame that it feeds, or after one that feeds it.
            if home and not homes[parent]:
                springs.append(Spring(parent, (home[:1], "top"), 1, 1.1, 0))
            elif homes[parent] and not home:
                springs.append(Spring((homes[parent][:1], "floor"), node, 1, 1.1, 0))
    # A faint pull from above lines up the parts that no edge joins.
    springs += [Spring(None, node, 0, RIGID, 1e-4) for node in homes]
    places = spaced([None, *homes, *((frame, end) for frame in frames for end in ("top", "floor"))], springs)
    return {node: round(places[node] - places[None]) for node in homes}


def untangled(layers: list[list[Slot]], frames: list[Path]) -> list[list[Slot]]:
    """The order with the fewest crossings that sweeps find. A small graph gets several shuffled starts."""
    rng = Random(0)
    rounds: list[tuple[int, list[list[Slot]]]] = []
    for _ in range(min(_MOST_STARTS, 1 + _SLOTS_IN_ALL_STARTS // sum(map(len, layers)))):
        rounds += _sweeps(layers, frames)
        layers = [rng.sample(layer, len(layer)) for layer in layers]
        frames = rng.sample(frames, len(frames))
    return min(rounds, key=lambda attempt: attempt[0])[1]


def _sweeps(layers: list[list[Slot]], frames: list[Path]) -> Iterator[tuple[int, list[list[Slot]]]]:
    """Sort each layer by the mean rank of its neighbours, down and up in turn."""
    layers = [_framed(layer, frames) for layer in layers]
    rank = {slot: index for layer in layers for index, slot in enumerate(layer)}
    for sweep in range(_SWEEPS):
        downward = sweep % 2 == 0
        for layer in layers[1:] if downward else layers[-2::-1]:
            near = {slot: slot.above if downward else slot.below for slot in layer}
            movers = iter(
                sorted((s for s in layer if near[s]), key=lambda s: fmean([rank[n] for n in near[s]]))
            )
            layer[:] = _framed([next(movers) if near[slot] else slot for slot in layer], frames)
            rank.update((slot, index) for index, slot in enumerate(layer))
        yield sum(_crossings(layer, rank) for layer in layers), [list(layer) for layer in layers]


def _framed(slots: list[Slot], frames: list[Path], depth: int = 0) -> list[Slot]:
    """Gather each frame's slots between its sides. Frames keep one order in all layers, so never cross."""
    if not frames:
        return list(slots)
    ranks: dict[Path | Slot, list[int]] = defaultdict(list)
    for rank, slot in enumerate(slots):
        ranks[slot.frame[: depth + 1] if slot.frame[depth:] else slot].append(rank)
    in_turn = (frame for frame in frames if frame in ranks)
    order = []
    for part in sorted(ranks, key=lambda part: (getattr(part, "side", 0), fmean(ranks[part]))):
        if isinstance(part, Slot):
            order.append(part)
        else:
            order += _framed([slots[rank] for rank in ranks[next(in_turn)]], frames, depth + 1)
    return order


def _crossings(layer: list[Slot], rank: Mapping[Slot, int]) -> int:
    """Of edges with each other and with the sides of frames."""
    ends = np.array([end for slot in layer for end in sorted(rank[lower] for lower in slot.below)])
    return int(np.triu(ends[:, None] > ends).sum())
