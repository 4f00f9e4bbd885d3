"""Exact sums over the hidden draws of any structure whose plates nest.

The hidden draws of one plate form a *level*, and are enumerated jointly for each of its elements. A
level may depend on one outer level through a column, as in `z[doc]`. Every array here has the elements
on its first axis and an axis for each hidden draw after it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np

from inference.structure import Arrays, Column, Draw, Hidden, Structure, Table, UnsupportedProgram, add_counts

type Natural = Callable[[Table, tuple[Any, ...]], Any]
"""Gives a table's natural parameters at an index."""

MAX_CELLS = 2**28


def at_values(tables: Arrays) -> Natural:
    return lambda table, index: table.family.natural_at(tables[table.name], index)


@dataclass(eq=False)
class _Level:
    size: int
    hidden: list[Draw] = field(default_factory=list)
    draws: list[tuple[Draw, Column | None]] = field(default_factory=list)
    """The draws that are summed here, each with the column that gives its element, if it is not its own."""
    outer: _Level | None = None
    link: Column | None = None


class Enumeration:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self._axes = {draw.name: axis for axis, draw in enumerate(structure.hidden, start=1)}
        self._levels = _levels(structure)
        self._grids = {
            draw.name: np.arange(draw.n_values).reshape([-1 if a == axis else 1 for a in range(self._ndim)])
            for axis, draw in enumerate(structure.hidden, start=1)
        }

    @property
    def _ndim(self) -> int:
        return len(self._axes) + 1

    @property
    def n_units(self) -> int:
        """How many parts of the data are independent given the tables."""
        return sum(level.size for level in self._levels if level.outer is None)

    def log_likelihood(self, natural: Natural, xp: ModuleType = np) -> Any:
        """Each unit's log probability, less the families' constants. `xp` is NumPy or `jax.numpy`."""
        return self._sum_inwards(natural, xp)[0]

    def expected_counts(self, natural: Natural) -> tuple[Arrays, float]:
        """The tables' expected counts under the hidden draws' posterior, and the log likelihood."""
        log_likelihood, conditionals = self._sum_inwards(natural, np)
        counts: Arrays = {}
        posteriors: dict[_Level, np.ndarray] = {}
        for level in self._levels:
            posteriors[level] = np.exp(conditionals[level])
            if level.outer and level.link:
                posteriors[level] = posteriors[level] * posteriors[level.outer][level.link.values]
            for draw, via in level.draws:
                weight = posteriors[level][via.values] if via else posteriors[level]
                add_counts(counts, draw.table, *self._rows_and_value(draw), weight)
        return counts, float(log_likelihood.sum())

    def draw_hidden(self, natural: Natural, rng: np.random.Generator) -> Arrays:
        """A draw of every hidden value from its posterior given the tables."""
        conditionals = self._sum_inwards(natural, np)[1]
        values: Arrays = {}
        known: dict[_Level, Arrays] = {}
        for level in self._levels:
            outer = known[level.outer] if level.outer else {}
            known[level] = {name: value[level.link.values] for name, value in outer.items() if level.link}
            weights = conditionals[level]
            for name, value in known[level].items():
                if weights.shape[self._axes[name]] > 1:
                    weights = np.take_along_axis(weights, self._on_elements(value), self._axes[name])
            weights = weights.reshape(level.size, -1)
            joint = np.argmax(weights + rng.gumbel(size=weights.shape), axis=1)
            drawn = np.unravel_index(joint, [draw.n_values for draw in level.hidden])
            own = {draw.name: value for draw, value in zip(level.hidden, drawn, strict=True)}
            known[level] |= own
            values |= own
        return values

    def subset(self, units: np.ndarray) -> Enumeration:
        """The same sums over some units, which are given in increasing order."""
        kept: dict[_Level, np.ndarray] = {}
        draws: dict[str, Draw] = {}
        first = 0
        for level in self._levels:
            if level.outer and level.link:
                kept[level] = np.flatnonzero(np.isin(level.link.values, kept[level.outer]))
            else:
                kept[level] = units[(first <= units) & (units < first + level.size)] - first
                first += level.size
            parents = {draw.name: elements for other, elements in kept.items() for draw in other.hidden}
            for draw, via in level.draws:
                elements = np.flatnonzero(np.isin(via.values, kept[level])) if via else kept[level]
                draws[draw.name] = _restricted(draw, elements, parents)
        ordered = tuple(draws[draw.name] for draw in self.structure.unsettled)
        return Enumeration(Structure(self.structure.tables, ordered))

    def _sum_inwards(self, natural: Natural, xp: ModuleType) -> tuple[Any, dict[_Level, Any]]:
        """The units' log likelihoods, and each level's log posterior given its outer level."""
        messages: dict[_Level, Any] = dict.fromkeys(self._levels, 0.0)
        conditionals, units = {}, [xp.zeros(0)]
        for level in reversed(self._levels):
            self._check_size(level)
            joint = messages[level]
            for draw, via in level.draws:
                rows, value = self._rows_and_value(draw)
                cells = draw.table.family.cells(value)
                term = sum(amount * natural(draw.table, (*rows, cell)) for cell, amount in cells)
                term = xp.broadcast_to(term, (draw.size, *xp.shape(term)[1:]))
                joint = joint + (_sum_by(term, via.values, level.size, xp) if via else term)
            axes = tuple(self._axes[draw.name] for draw in level.hidden)
            peak = joint.max(axis=axes, keepdims=True)
            marginal = peak + xp.log(xp.exp(joint - peak).sum(axis=axes, keepdims=True))
            conditionals[level] = joint - marginal
            if level.outer and level.link:
                messages[level.outer] += _sum_by(marginal, level.link.values, level.outer.size, xp)
            else:
                units.insert(0, marginal.reshape(-1))
        return xp.concatenate(units), conditionals

    def _check_size(self, level: _Level) -> None:
        n_values = math.prod(draw.n_values for each in _outwards(level) for draw in each.hidden)
        cells = n_values * max(draw.size for draw, _ in level.draws)
        if cells > MAX_CELLS:
            reason = f"summing it out takes {cells:,} cells, and the limit is {MAX_CELLS:,}; Gibbs has no such limit"
            raise UnsupportedProgram(level.hidden[0].name, reason)

    def _on_elements(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, *[1] * (self._ndim - 1))

    def _rows_and_value(self, draw: Draw) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        rows = tuple(
            self._on_elements(pick.values) if isinstance(pick, Column) else self._grids[pick.draw]
            for pick in draw.picks
        )
        return rows, self._grids[draw.name] if draw.observed is None else self._on_elements(draw.observed)


def _outwards(level: _Level | None) -> Iterator[_Level]:
    while level:
        yield level
        level = level.outer


def _levels(structure: Structure) -> list[_Level]:
    """The levels, each after the one that it depends on."""
    by_plate: dict[str | None, _Level] = {}
    of_draw: dict[str, _Level] = {}
    for draw in structure.unsettled:
        uses = [(of_draw[parent.draw], parent.via) for parent in draw.parents]
        if draw.observed is None:
            of_draw[draw.name] = by_plate.setdefault(draw.plate, _Level(draw.size))
            of_draw[draw.name].hidden.append(draw)
            uses.append((of_draw[draw.name], None))
        level, via = next((use for use in uses if use[1] is None), uses[0])
        level.draws.append((draw, via))
        for other, link in uses:
            if other is level and _same(link, via):
                continue
            if via is None and level.outer is None and link and level not in _outwards(other):
                level.outer, level.link = other, link
            if via is not None or level.outer is not other or not _same(link, level.link):
                reason = (
                    "it ties hidden draws together across elements, so they cannot be summed out; use Gibbs"
                )
                raise UnsupportedProgram(draw.name, reason)
    return sorted(by_plate.values(), key=lambda level: len(list(_outwards(level))))


def _same(one: Column | None, other: Column | None) -> bool:
    return one is other or bool(one and other and np.array_equal(one.values, other.values))


def _sum_by(terms: Any, group: np.ndarray, n_groups: int, xp: ModuleType) -> Any:
    sums = xp.zeros((n_groups, *terms.shape[1:]))
    if xp is not np:
        return sums.at[group].add(terms)
    np.add.at(sums, group, terms)
    return sums


def _restricted(draw: Draw, elements: np.ndarray, parents: Arrays) -> Draw:
    def restrict(pick: Column | Hidden) -> Column | Hidden:
        if isinstance(pick, Column):
            return Column(pick.name, pick.values[elements])
        if pick.via is None:
            return pick
        return Hidden(
            pick.draw, Column(pick.via.name, np.searchsorted(parents[pick.draw], pick.via.values[elements]))
        )

    observed = None if draw.observed is None else draw.observed[elements]
    return replace(draw, size=len(elements), picks=tuple(map(restrict, draw.picks)), observed=observed)
