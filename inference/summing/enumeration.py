"""Exact sums over the hidden draws of any structure whose plates nest.

Every array here has the elements of a level on its first axis, and an axis for each hidden draw after it.
A draw enters as a sparse matrix from its level's elements to the distinct cells that its data pick, so
repeats cost nothing and a sum over a document's words is one matrix product.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from inference.families import KNOWN
from inference.structure import Arrays, Column, Draw, Hidden, Structure, Table, UnsupportedProgram, add_counts
from inference.summing.distinct import distinct_rows
from inference.summing.levels import Level, find_levels

type Natural = Callable[[Table, tuple[Any, ...]], Any]
"""Gives a table's natural parameters at an index, which is of arrays, or of slices for them all."""

MOST_CELLS = 2**28
MOST_AXES = 31
IMPOSSIBLE = -1e4
"""The log weight of a value that is ruled out. It is finite, so that gradients are."""


def at_values(tables: Arrays) -> Natural:
    return lambda table, index: table.family.natural_at(tables[table.name], index)


def at_naturals(naturals: dict[str, Any]) -> Natural:
    return lambda table, index: naturals[table.name][index]


@dataclass(frozen=True)
class _Term:
    table: Table
    index: tuple[np.ndarray, ...]
    matrix: sparse.csr_array

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape[1:] + np.broadcast_shapes(*(each.shape for each in self.index))[1:]

    @cached_property
    def is_identity(self) -> bool:
        n_rows, n_columns = self.matrix.shape
        return n_rows == n_columns == self.matrix.nnz and bool(np.all(self.matrix.diagonal() == 1))

    @cached_property
    def is_whole(self) -> bool:
        """Whether it is the table itself, cell for cell, which then needs no gathering or scattering."""
        shape = self.table.prior.shape
        grids: Any = np.indices(shape, sparse=True)
        return self.shape == shape and all(np.all(a == b) for a, b in zip(self.index, grids, strict=True))

    def log_weights(self, natural: Natural, xp: ModuleType) -> Any:
        if self.table.family is KNOWN:
            values = np.log(self.table.prior[self.index])
        else:
            values = natural(self.table, (slice(None),) * len(self.shape) if self.is_whole else self.index)
        values = xp.broadcast_to(values, self.shape)
        if self.is_identity:
            return values
        flat = values.reshape(len(values), math.prod(self.shape[1:]))
        if xp is np:
            return (
                (self.matrix @ flat).reshape(-1, *self.shape[1:])
                if flat.size
                else np.zeros((self.matrix.shape[0], *self.shape[1:]))
            )
        entries = self.matrix.tocoo()
        sums = _sum_by(entries.data[:, None] * flat[entries.col], entries.row, self.matrix.shape[0], xp)
        return sums.reshape(-1, *self.shape[1:])

    def add_counts(self, counts: Arrays, posterior: np.ndarray) -> None:
        absent = tuple(
            axis for axis in range(1, posterior.ndim) if self.shape[axis] == 1 < posterior.shape[axis]
        )
        own = posterior.sum(axis=absent, keepdims=True) if absent else posterior
        if not self.is_identity:
            own = (self.matrix.T @ own.reshape(len(own), math.prod(own.shape[1:]))).reshape(self.shape)
        if self.is_whole:
            counts[self.table.name] = counts[self.table.name] + own if self.table.name in counts else own
        else:
            add_counts(counts, self.table, self.index, own)


class Enumeration:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        if len(structure.hidden) > MOST_AXES:
            raise UnsupportedProgram(
                structure.hidden[-1].name, f"at most {MOST_AXES} hidden sites can be summed out"
            )
        self.axes = {draw.name: axis for axis, draw in enumerate(structure.hidden, start=1)}
        self.levels = find_levels(structure)

    @property
    def n_units(self) -> int:
        """How many parts of the data are independent given the tables."""
        return sum(level.size for level in self.levels if level.outer is None)

    @property
    def work(self) -> int:
        """Roughly the multiplications in one sum."""
        return sum(level.n_values * sum(draw.size for draw, _ in level.draws) for level in self.levels)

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
            posteriors[level] = np.exp(conditionals[level])
            if level.outer and level.link:
                posteriors[level] = posteriors[level] * posteriors[level.outer][level.link.values]
        return posteriors, float(log_likelihood.sum())

    def expected_counts(self, natural: Natural) -> tuple[Arrays, float]:
        """The tables' expected counts under the hidden draws' posterior, and the log likelihood."""
        posteriors, log_likelihood = self.posteriors(natural)
        return self.counts_given(posteriors), log_likelihood

    def counts_given(self, posteriors: dict[Level, np.ndarray]) -> Arrays:
        counts: Arrays = {}
        for level, posterior in posteriors.items():
            for term in self._terms[level]:
                if term.table.family is not KNOWN:
                    term.add_counts(counts, posterior)
        return counts

    def log_weights(self, level: Level, natural: Natural, xp: ModuleType) -> Any:
        """The log probability of a level's own draws, for each of its elements and joint values."""
        parts = [term.log_weights(natural, xp) for term in self._terms[level]]
        for draw in level.hidden:
            if draw.clamped is not None:
                seen = self._on_elements(draw.clamped)
                parts.append(np.where((seen < 0) | (seen == self._grid(draw)), 0.0, IMPOSSIBLE))
        return sum(parts[1:], parts[0])

    def draw_hidden(self, natural: Natural, rng: np.random.Generator) -> Arrays:
        """A draw of every hidden value from its posterior given the tables."""
        conditionals = self._sum_inwards(natural, np)[1]
        values: Arrays = {}
        known: dict[Level, Arrays] = {}
        for level in self.levels:
            outer = known[level.outer] if level.outer else {}
            known[level] = {name: value[level.link.values] for name, value in outer.items() if level.link}
            weights = conditionals[level]
            for name, value in known[level].items():
                if weights.shape[self.axes[name]] > 1:
                    weights = np.take_along_axis(weights, self._on_elements(value), self.axes[name])
            weights = weights.reshape(level.size, -1)
            joint = np.argmax(weights + rng.gumbel(size=weights.shape), axis=1)
            drawn = np.unravel_index(joint, [draw.n_values for draw in level.hidden])
            own = {draw.name: value for draw, value in zip(level.hidden, drawn, strict=True)}
            known[level] |= own
            values |= own
        return values

    def subset(self, units: np.ndarray) -> Structure:
        """The unsettled draws of some units, which are given in increasing order."""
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
        return Structure(self.structure.tables, tuple(draws[draw.name] for draw in self.structure.unsettled))

    def check_size(self) -> None:
        for level in self.levels:
            if (cells := level.n_values * level.size) > MOST_CELLS:
                reason = f"summing it out takes {cells:,} cells, and the limit is {MOST_CELLS:,}; use Gibbs"
                raise UnsupportedProgram(level.hidden[0].name, reason)

    @cached_property
    def _terms(self) -> dict[Level, list[_Term]]:
        self.check_size()
        return {
            level: [term for draw, via in level.draws for term in self._terms_of(draw, via, level.size)]
            for level in self.levels
        }

    def _terms_of(self, draw: Draw, via: Column | None, n_elements: int) -> list[_Term]:
        keys = [pick if isinstance(pick, Column) else pick.key for pick in draw.picks]
        by_name = {each.name: each for each in self.structure.hidden}
        element, terms = via.values if via else np.arange(draw.size), []
        cells: list[Any] = [(None, 1.0)] if draw.observed is None else draw.table.family.cells(draw.observed)
        for cell, amount in cells:
            columns = [key.values for key in keys if key] + [cell] * bool(np.ndim(cell))
            codes, examples = distinct_rows(columns, draw.size)
            at = [key and self._on_elements(key.values[examples]) for key in keys]
            rows: list[Any] = [
                pick.row(self._grid(by_name[pick.draw]), key) if isinstance(pick, Hidden) else key
                for pick, key in zip(draw.picks, at, strict=True)
            ]
            last = (
                self._grid(draw)
                if cell is None
                else self._on_elements(np.broadcast_to(cell, draw.size)[examples])
            )
            amounts = np.broadcast_to(amount, draw.size).astype(float)
            matrix = sparse.csr_array((amounts, (element, codes)), (n_elements, len(examples)))
            terms.append(_Term(draw.table, (*rows, last), matrix))
        return terms

    def _sum_inwards(self, natural: Natural, xp: ModuleType) -> tuple[Any, dict[Level, Any]]:
        """The units' log likelihoods, and each level's log posterior given its outer level."""
        messages: dict[Level, Any] = dict.fromkeys(self.levels, 0.0)
        conditionals, units = {}, [xp.zeros(0)]
        for level in reversed(self.levels):
            joint = messages[level] + self.log_weights(level, natural, xp)
            axes = tuple(self.axes[draw.name] for draw in level.hidden)
            peak = joint.max(axis=axes, keepdims=True)
            marginal = peak + xp.log(xp.exp(joint - peak).sum(axis=axes, keepdims=True))
            conditionals[level] = joint - marginal
            if level.outer and level.link:
                messages[level.outer] = messages[level.outer] + _sum_by(
                    marginal, level.link.values, level.outer.size, xp
                )
            else:
                units.insert(0, marginal.reshape(-1))
        return xp.concatenate(units), conditionals

    def _on_elements(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, *[1] * len(self.axes))

    def _grid(self, draw: Draw) -> np.ndarray:
        return np.arange(draw.n_values).reshape(
            [-1 if axis == self.axes[draw.name] else 1 for axis in range(len(self.axes) + 1)]
        )


def _sum_by(terms: Any, group: np.ndarray, n_groups: int, xp: ModuleType) -> Any:
    sums = xp.zeros((n_groups, *terms.shape[1:]))
    if xp is not np:
        return sums.at[group].add(terms)
    np.add.at(sums, group, terms)
    return sums


def restricted(draw: Draw, elements: np.ndarray, parents: Arrays) -> Draw:
    def part(column: Column) -> Column:
        return Column(column.name, column.values[elements])

    def restrict(pick: Column | Hidden) -> Column | Hidden:
        if isinstance(pick, Column):
            return part(pick)
        via = pick.via and Column(
            pick.via.name, np.searchsorted(parents[pick.draw], pick.via.values[elements])
        )
        return replace(pick, via=via, key=pick.key and part(pick.key))

    observed, clamped = (
        None if values is None else values[elements] for values in (draw.observed, draw.clamped)
    )
    return replace(
        draw, size=len(elements), picks=tuple(map(restrict, draw.picks)), observed=observed, clamped=clamped
    )
