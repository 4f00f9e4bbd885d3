"""Gibbs sampling of a factor graph's hidden elements, a small block at a time.

A block's joint value j has the conditional

    P(j | the rest)  is proportional to  the product, over the elements that read the block, of

        exp(given[place(j)]) * (prior[cell] + counts[cell]) / (prior[row, *] + counts[row, *])

where the second part is there only if the place counts in a collapsed table, and the counts leave those
elements out. Elements that can share a row are counted back in one by one, so that the product is exact.
"""

import math
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from inference.base.compiled import in_place, inlined, uniform_at
from inference.structure.factors import Factor, FactorGraph, Values
from inference.structure.floors import LOG_ZERO, ZERO
from inference.summing.blocks import blocks_of
from inference.summing.urns import NO_CELL, Urns

LEAST_PRODUCT = 1e-200
u = np.uint64
"""An unsigned index spares Numba its test for a negative one."""


class BlockGibbs:
    """Redraws all that these factors read. They must be all the factors that read it.

    `sweep` calls the kernel from NumPy. JAX calls it as `sweep_blocks(*inputs, hidden, *scratch)`.
    """

    def __init__(
        self, graph: FactorGraph, factors: Sequence[Factor], collapsed: Collection[str] = ()
    ) -> None:
        self.factors, self.urns = factors, Urns(graph, factors, collapsed)
        self.blocks = blocks = blocks_of(graph, factors)
        shapes = [site.shape for site in self.urns.sites.values()]
        widths = np.repeat([shape[-1] for shape in shapes], [math.prod(s[:-1]) for s in shapes]).astype(int)
        self._row = np.repeat(np.arange(len(widths), dtype=np.uint32), widths)
        self._cell = np.full(sum(math.prod(factor.shape) for factor in factors), NO_CELL, np.int32)
        self._shares_rows = np.zeros(len(blocks.entry_starts) - 1, bool)
        for name, first in zip(self.urns.sites, np.cumsum([0, *map(math.prod, shapes)]), strict=False):
            cells = np.concatenate([self.urns.cells(factor, name).ravel() for factor in factors])
            self._cell[cells != NO_CELL] = first + cells[cells != NO_CELL]
            counts = np.repeat([int(name in each.links) for each in factors], [len(f.key) for f in factors])
            self._shares_rows |= np.add.reduceat(counts[blocks.element], blocks.entry_starts[:-1]) > 1
        most_values = int(np.multiply.reduceat(blocks.n_values, blocks.member_starts[:-1]).max())
        self.scratch = [
            np.empty(len(blocks.first_place), np.uint32),
            np.empty(len(self._row) + 1),
            np.empty((2, len(widths) + 1)),
            np.empty((2, most_values)),
        ]

    def inputs(self, values: Values, xp: ModuleType, seed: Any) -> list[Any]:
        given = [xp.ravel(self.urns.given(factor, values, xp)) for factor in self.factors]
        priors = [xp.ravel(self.urns.prior(name, values, xp)) for name in self.urns.sites]
        numbers = [xp.concatenate([*each, xp.zeros(1)], dtype=float) for each in (given, priors)]
        return [*self.blocks, self._shares_rows, self._cell, self._row, *numbers, xp.reshape(seed, 1)]

    def sweep(self, values: Values, hidden: np.ndarray, rng: np.random.Generator, n: int = 1) -> np.ndarray:
        """The hidden values after `n` sweeps."""
        *inputs, _ = self.inputs(values, np, 0)
        hidden, scratch = hidden.astype(np.int32), [np.empty_like(each) for each in self.scratch]
        for seed in rng.integers(2**64, size=(n, 1), dtype=np.uint64):
            sweep_blocks(*inputs, seed, hidden, hidden, *scratch)
        return hidden


@inlined
def _count(cell: int, sign: float, counts: np.ndarray, totals: np.ndarray, row_of: np.ndarray) -> None:
    if cell != NO_CELL:
        counts[u(cell)] += sign
        totals[row_of[u(cell)]] += sign


@in_place
def sweep_blocks(
    member_starts: np.ndarray,
    members: np.ndarray,
    n_values: np.ndarray,
    entry_starts: np.ndarray,
    element: np.ndarray,
    moves_from: np.ndarray,
    moves: np.ndarray,
    first_place: np.ndarray,
    shares_rows: np.ndarray,
    cell_at: np.ndarray,
    row_of: np.ndarray,
    given: np.ndarray,
    prior: np.ndarray,
    seed: np.ndarray,
    _before: np.ndarray,
    hidden: np.ndarray,
    place: np.ndarray,
    counts: np.ndarray,
    by_row: np.ndarray,
    by_value: np.ndarray,
) -> None:
    """One sweep, which changes `hidden`. The arrays after that are scratch."""
    mass, totals, logs, weights = by_row[0], by_row[1], by_value[0], by_value[1]

    def entries(block: int) -> range:
        return range(u(entry_starts[block]), u(entry_starts[block + 1]))

    def joint_value(block: int) -> tuple[int, int]:
        value, n_joint = 0, 1
        for i in range(u(member_starts[block]), u(member_starts[block + 1])):
            value, n_joint = value * n_values[i] + hidden[members[i]], n_joint * n_values[i]
        return value, n_joint

    def set_members(block: int, value: int) -> None:
        for i in range(np.int64(member_starts[block + 1]) - 1, member_starts[block], -1):
            value, hidden[members[i]] = divmod(value, n_values[i])
        hidden[members[member_starts[block]]] = value

    def move(entry: int, value: int) -> int:
        return moves[u(moves_from[entry] + value)]

    def weigh(block: int, value: int) -> None:
        log_weight, product, one_by_one = 0.0, 1.0, shares_rows[block]
        for entry in entries(block):
            at = place[element[entry]] + move(entry, value)
            log_weight += given[at] if given[at] > LOG_ZERO else LOG_ZERO
            cell = cell_at[at]
            if cell != NO_CELL:
                if prior[u(cell)] > ZERO:
                    row = row_of[u(cell)]
                    product *= (prior[u(cell)] + counts[u(cell)]) / (mass[row] + totals[row])
                else:
                    log_weight += LOG_ZERO
                if product < LEAST_PRODUCT:
                    log_weight, product = log_weight + math.log(product), 1.0
                if one_by_one:
                    _count(cell, 1.0, counts, totals, row_of)
        if one_by_one:
            for entry in entries(block):
                _count(cell_at[place[element[entry]] + move(entry, value)], -1.0, counts, totals, row_of)
        logs[u(value)], weights[u(value)] = log_weight, product

    def choose(n_joint: int, uniform: float) -> int:
        peak, running, chosen = -np.inf, 0.0, 0
        for j in range(n_joint):
            peak = max(peak, logs[j])
        for j in range(n_joint):
            running += weights[j] * math.exp(logs[j] - peak)
            weights[j] = running
        for j in range(n_joint - 1):
            chosen += weights[j] <= uniform * running
        return chosen

    counts[:], by_row[:] = 0.0, 0.0
    for cell in range(len(row_of)):
        mass[row_of[cell]] += prior[cell]
    for i in range(len(place)):
        place[i] = first_place[i]
    for block in range(len(shares_rows)):
        value, _ = joint_value(block)
        for entry in entries(block):
            place[element[entry]] += move(entry, value)
    for i in range(len(place)):
        _count(cell_at[place[i]], 1.0, counts, totals, row_of)

    for block in range(len(shares_rows)):
        old, n_joint = joint_value(block)
        for entry in entries(block):
            _count(cell_at[place[element[entry]]], -1.0, counts, totals, row_of)
            place[element[entry]] -= move(entry, old)
        for value in range(n_joint):
            weigh(block, value)
        new = choose(n_joint, uniform_at(seed[0], block))
        for entry in entries(block):
            place[element[entry]] += move(entry, new)
            _count(cell_at[place[element[entry]]], 1.0, counts, totals, row_of)
        set_members(block, new)
