"""How the hidden draws of a structure nest.

Hidden draws that meet element by element form a *level*, and are summed jointly for each of its elements.
A level may depend on one outer level through a column, as in `z[doc]`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from inference.structure.graph import Draw, IndexColumn, Structure, UnsupportedProgram


@dataclass(eq=False)
class Level:
    size: int
    hidden: list[Draw] = field(default_factory=list)
    draws: list[tuple[Draw, IndexColumn | None]] = field(default_factory=list)
    """The draws that are summed here, each with the column that gives its element, if that is not its own."""
    outer: Level | None = None
    link: IndexColumn | None = None

    def outwards(self) -> Iterator[Level]:
        yield self
        yield from self.outer.outwards() if self.outer else ()

    @property
    def n_values(self) -> int:
        """The joint values of its hidden draws and those of its outer levels."""
        return math.prod(draw.n_values for level in self.outwards() for draw in level.hidden)


def _uses(draw: Draw) -> list[tuple[str, IndexColumn | None]]:
    own: list[tuple[str, IndexColumn | None]] = [(draw.name, None)] if draw.observed is None else []
    return own + [(parent.draw, parent.via) for parent in draw.parents]


def _same(one: IndexColumn | None, other: IndexColumn | None) -> bool:
    return one is other or bool(one and other and np.array_equal(one.values, other.values))


def find_levels(structure: Structure) -> list[Level]:
    """The levels, each after the one that it depends on."""
    of_draw = {draw.name: Level(draw.size) for draw in structure.hidden}
    for draw in structure.incomplete:
        for first, first_via in _uses(draw):
            for second, via in _uses(draw):
                kept, merged = of_draw[first], of_draw[second]
                if kept is not merged and kept.size == merged.size and _same(via, first_via):
                    of_draw = {name: kept if level is merged else level for name, level in of_draw.items()}
    for draw in structure.hidden:
        of_draw[draw.name].hidden.append(draw)

    for draw in structure.incomplete:
        uses = [(of_draw[name], via) for name, via in _uses(draw)]
        level, via = next((use for use in uses if use[1] is None), uses[0])
        level.draws.append((draw, via))
        for other, link in uses:
            if other is level and _same(link, via):
                continue
            if via is None and level.outer is None and link and level not in other.outwards():
                level.outer, level.link = other, link
            if via is not None or level.outer is not other or not _same(link, level.link):
                reason = (
                    "it ties hidden draws together across elements, so they cannot be summed out; use Gibbs"
                )
                raise UnsupportedProgram(draw.name, reason)
    return sorted(dict.fromkeys(of_draw.values()), key=lambda level: len(list(level.outwards())))
