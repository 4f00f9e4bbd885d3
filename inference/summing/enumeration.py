"""Exact sums over the hidden draws of any structure whose plates nest.

Every array here has the elements of a level on its first axis, and an axis for each hidden draw after it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from inference.structure.factors import FactorGraph
from inference.structure.families import DIRICHLET
from inference.structure.families.vectors import Vectors, groups_of
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, UnsupportedProgram, count
from inference.summing.distinct import distinct_rows
from inference.summing.levels import Level, find_levels
from inference.summing.terms import Natural, SummedTerm, TableCells, as_terms, sum_by
from inference.summing.vectors import VectorTerm

MOST_CELLS = 2**28
MOST_AXES = 31


def require_summable(site: str, cells: int) -> None:
    if cells > MOST_CELLS:
        reason = f"summing it out takes {cells:,} cells, and the limit is {MOST_CELLS:,}; use Gibbs"
        raise UnsupportedProgram(site, reason)


def require_each_summable(graph: FactorGraph) -> None:
    for name, site in graph.hidden_sites.items():
        require_summable(name, site.n_values * math.prod(site.shape))


class Enumeration:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        if len(structure.hidden) > MOST_AXES:
            raise UnsupportedProgram(
                structure.hidden[-1].name, f"at most {MOST_AXES} hidden sites can be summed out"
            )
        self.axes = {draw.name: axis for axis, draw in enumerate(structure.hidden, start=1)}
        self.levels = find_levels(structure)
        self._clamped = {draw.name: draw.clamped for draw in structure.hidden if draw.clamped is not None}

    @property
    def n_units(self) -> int:
        """How many parts of the data are independent given the tables."""
        return sum(level.size for level in self.levels if level.outer is None)

    n_batch_units = n_units

    @property
    def roots(self) -> list[Draw]:
        """Hidden draws whose elements, end to end, are the units."""
        return [level.hidden[0] for level in self.levels if level.outer is None]

    @property
    def work(self) -> int:
        """Roughly the multiplications in one sum."""
        return sum(
            level.n_values * sum(_cells_read(draw) for draw, _ in level.draws) for level in self.levels
        )

    def log_likelihood(self, natural: Natural, xp: ModuleType = np) -> Any:
        """Each unit's log probability, less the families' constants. `xp` is NumPy or `jax.numpy`."""
        return self._sum_inwards(natural, xp)[0]

    def total_log_likelihood(self, natural: Natural, xp: ModuleType = np) -> Any:
        return self.log_likelihood(natural, xp).sum()

    def posteriors(self, natural: Natural) -> tuple[dict[Level, np.ndarray], float]:
        """Each level's posterior, joint with its outer levels, and the log likelihood."""
        log_likelihood, conditionals = self._sum_inwards(natural, np)
        posteriors: dict[Level, np.ndarray] = {}
        for level in self.levels:
            posteriors[level], totals = conditionals[level]
            posteriors[level] /= totals
            if level.outer and level.link:
                posteriors[level] = posteriors[level] * posteriors[level.outer][level.link.values]
        return posteriors, float(log_likelihood.sum())

    def marginals(self, natural: Natural) -> Arrays:
        """Each hidden draw's posterior, elements by values."""
        return {
            draw.name: np.moveaxis(posterior, self.axes[draw.name], -1)
            .reshape(level.size, -1, draw.n_values)
            .sum(1)
            for level, posterior in self.posteriors(natural)[0].items()
            for draw in level.hidden
        }

    def expected_counts(self, natural: Natural) -> tuple[Arrays, float]:
        """The tables' expected counts under the hidden draws' posterior, and the log likelihood."""
        posteriors, log_likelihood = self.posteriors(natural)
        return self.counts_given(posteriors), log_likelihood

    def counts_given(self, posteriors: dict[Level, np.ndarray]) -> Arrays:
        counts: Arrays = {}
        for level, posterior in posteriors.items():
            for term in self.terms[level]:
                term.add_counts(counts, posterior)
        return counts

    def log_weights(self, level: Level, natural: Natural, xp: ModuleType, but: object = None) -> Any:
        """The log probability of a level's own terms `but` one, for each of its elements and joint values."""
        parts = [term.log_weights(natural, xp) for term in self.terms[level] if term is not but]
        for draw in level.hidden:
            if draw.name in self._clamped:
                # The value that is seen stays finite, and no weight of another, however large, may beat it.
                seen = self._on_elements(self._clamped[draw.name])
                parts.append(np.where((seen < 0) | (seen == self._grid(draw)), 0.0, -np.inf))
        return sum(parts[1:], parts[0])

    def draw_hidden(self, natural: Natural, rng: np.random.Generator) -> Arrays:
        """A draw of every hidden value from its posterior given the tables."""
        conditionals = self._sum_inwards(natural, np)[1]
        values: Arrays = {}
        known: dict[Level, Arrays] = {}
        for level in self.levels:
            outer = known[level.outer] if level.outer else {}
            known[level] = {name: value[level.link.values] for name, value in outer.items() if level.link}
            weights = conditionals[level][0]
            for name, value in known[level].items():
                if weights.shape[self.axes[name]] > 1:
                    weights = np.take_along_axis(weights, self._on_elements(value), self.axes[name])
            joint = DIRICHLET.draw_values(rng, weights.reshape(level.size, -1), np.arange(level.size))
            drawn = np.unravel_index(joint, [draw.n_values for draw in level.hidden])
            own = {draw.name: value for draw, value in zip(level.hidden, drawn, strict=True)}
            known[level] |= own
            values |= own
        return values

    def draw_counted(self, natural: Natural, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        """That draw, and its `counts_of`."""
        hidden = self.draw_hidden(natural, rng)
        return hidden, self.counts_of(hidden)

    def counts_of(self, hidden: Arrays) -> Arrays:
        return count(self.structure.incomplete, hidden)

    def subset(self, units: np.ndarray) -> Structure:
        """The incomplete draws of some units, which are given in increasing order."""
        kept: dict[Level, np.ndarray] = {}
        draws: dict[str, Draw] = {}
        first = 0
        for level in self.levels:
            if level.outer and level.link:
                kept[level] = np.flatnonzero(np.isin(level.link.values, kept[level.outer]))
            else:
                kept[level] = units[(first <= units) & (units < first + level.size)] - first
                first += level.size
            parents = {draw.name: elements for other, elements in kept.items() for draw in other.hidden}
            for draw, via in level.draws:
                elements = np.flatnonzero(np.isin(via.values, kept[level])) if via else kept[level]
                draws[draw.name] = restricted(draw, elements, parents)
        return Structure(self.structure.tables, tuple(draws[draw.name] for draw in self.structure.incomplete))

    def minibatch(self, units: np.ndarray) -> Enumeration:
        """Sums over some units only. With one level, its `structure` is still the whole one."""
        if len(self.levels) > 1:
            return Enumeration(self.subset(units))
        terms, batch = self.terms, copy.copy(self)
        batch.terms = {level: [term.of_elements(units) for term in own] for level, own in terms.items()}
        batch._clamped = {name: seen[units] for name, seen in self._clamped.items()}
        return batch

    def check_size(self) -> None:
        for level in self.levels:
            require_summable(level.hidden[0].name, level.n_values * level.size)

    @cached_property
    def terms(self) -> dict[Level, list[SummedTerm | VectorTerm]]:
        self.check_size()
        return {
            level: [
                *as_terms(
                    [self._as_matrix(*each, level.size) for each in level.draws if not each[0].is_vector]
                ),
                *(
                    term
                    for each in level.draws
                    if each[0].is_vector
                    for term in self._as_vectors(*each, level.size)
                ),
            ]
            for level in self.levels
        }

    def _as_vectors(self, draw: Draw, via: IndexColumn | None, n_elements: int) -> Iterator[VectorTerm]:
        """One term for each distinct value of the data that pick rows."""
        keys, vectors = _keys(draw), Vectors.of(draw.value({}))
        columns = [key.values for key in keys if key]
        for _, own in groups_of(distinct_rows(columns, draw.size)[0]) if columns else [(0, None)]:
            rows = self._rows(draw, [key and self._on_elements(key.values[own][:1]) for key in keys])
            flat, owners = np.ravel_multi_index(rows, draw.table.rows), via.values if via else None
            if own is None:
                yield VectorTerm(draw.table, flat, vectors, owners, n_elements)
            else:
                yield VectorTerm(
                    draw.table, flat, vectors[own], own if owners is None else owners[own], n_elements
                )

    def _rows(self, draw: Draw, keys: list[Any]) -> tuple[np.ndarray, ...]:
        """A draw's rows of its table at some values of its keys, for every value of its hidden parents."""
        by_name = {each.name: each for each in self.structure.hidden}
        return tuple(
            pick.row(self._grid(by_name[pick.draw]), key) if isinstance(pick, Hidden) else key
            for pick, key in zip(draw.picks, keys, strict=True)
        )

    def _as_matrix(
        self, draw: Draw, via: IndexColumn | None, n_elements: int
    ) -> tuple[TableCells, sparse.coo_array]:
        """A category is one more column of data. A number adds to each cell of its row."""
        keys = _keys(draw)
        added: list[Any] = [(None, 1.0)] if draw.observed is None else draw.table.family.cells(draw.observed)
        places = [place for place, _ in added]
        columns = [key.values for key in keys if key] + [place for place in places if np.ndim(place)]
        codes, examples = distinct_rows(columns, draw.size)
        at = [key and self._on_elements(np.tile(key.values[examples], len(added))) for key in keys]
        if draw.observed is None:
            last = self._grid(draw)
        else:
            picked = [np.broadcast_to(place, draw.size)[examples] for place in places]
            last = self._on_elements(np.concatenate(picked))
        cells = TableCells(draw.table, (*self._rows(draw, at), last), len(added) * len(examples))
        element = np.tile(via.values if via else np.arange(draw.size, dtype=np.int32), len(added))
        column = np.concatenate([codes + i * len(examples) for i in range(len(added))])
        amounts = np.concatenate([np.broadcast_to(amount, draw.size) for _, amount in added], dtype=float)
        return cells, sparse.coo_array((amounts, (element, column)), (n_elements, cells.size))

    def _sum_inwards(self, natural: Natural, xp: ModuleType) -> tuple[Any, dict[Level, Any]]:
        """The units' log likelihoods, and each level's weights given its outer level, and their sums."""
        messages: dict[Level, list[Any]] = {level: [] for level in self.levels}
        conditionals, units = {}, [xp.zeros(0)]
        for level in reversed(self.levels):
            joint = sum(messages[level], self.log_weights(level, natural, xp))
            axes = tuple(self.axes[draw.name] for draw in level.hidden)
            peak = joint.max(axis=axes, keepdims=True)
            weights = xp.exp(joint - peak)
            totals = weights.sum(axis=axes, keepdims=True)
            conditionals[level], marginal = (weights, totals), peak + xp.log(totals)
            if level.outer and level.link:
                messages[level.outer].append(sum_by(marginal, level.link.values, level.outer.size, xp))
            else:
                units.insert(0, marginal.reshape(-1))
        return xp.concatenate(units), conditionals

    def _on_elements(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, *[1] * len(self.axes))

    def _grid(self, draw: Draw) -> np.ndarray:
        return np.arange(draw.n_values).reshape(
            [-1 if axis == self.axes[draw.name] else 1 for axis in range(len(self.axes) + 1)]
        )


def _keys(draw: Draw) -> list[IndexColumn | None]:
    """The data that each of its picks reads."""
    return [pick if isinstance(pick, IndexColumn) else pick.key for pick in draw.picks]


def _cells_read(draw: Draw) -> int:
    return draw.size * (draw.table.prior.shape[-1] // 4 if draw.is_vector else 1)


def restricted(draw: Draw, elements: np.ndarray, parents: Arrays) -> Draw:
    def part(column: IndexColumn) -> IndexColumn:
        return IndexColumn(column.name, column.values[elements])

    def restrict(pick: IndexColumn | Hidden) -> IndexColumn | Hidden:
        if isinstance(pick, IndexColumn):
            return part(pick)
        via = pick.via and IndexColumn(
            pick.via.name, np.searchsorted(parents[pick.draw], pick.via.values[elements])
        )
        return replace(pick, via=via, key=pick.key and part(pick.key))

    observed, clamped = (
        None if values is None else values[elements] for values in (draw.observed, draw.clamped)
    )
    return replace(
        draw, size=len(elements), picks=tuple(map(restrict, draw.picks)), observed=observed, clamped=clamped
    )
