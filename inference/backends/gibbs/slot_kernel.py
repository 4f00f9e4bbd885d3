"""The collapsed Gibbs kernel for small structures of categories, which takes many sweeps in each call.

With a hidden value's own draws taken out of the counts, each of its candidates weighs the product over its
slots of

    (prior + count)^(m) / (their total)^(m),    where x^(m) = x (x + 1) ... (x + m - 1)

for the m draws in the slot. Slots are counted back in one by one, in case they share a row.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from inference.backends.gibbs.log_gamma import empty_memo, log_rising_by
from inference.backends.gibbs.plain import choose_value
from inference.backends.gibbs.slots import SlotLayout, Slots
from inference.backends.hypers.flat import FlatHypers, as_vector, by_name, sample_hypers, set_priors
from inference.base.compiled import in_place, inlined, kernel
from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Table, count

u = np.uint64


class _Tally(NamedTuple):
    values: np.ndarray
    prior: np.ndarray
    counts: np.ndarray
    amount: np.ndarray
    """Of draws in each slot."""
    slot: np.ndarray
    """Of each entry."""
    weights: np.ndarray
    memo: np.ndarray


class SlotSweeps(NamedTuple):
    """The state after each of some sweeps, which are on the first axis."""

    counts: Arrays
    """Of the tables that can change, with those of their observed draws."""
    priors: Arrays
    """Those that are learned."""
    values: Arrays


class SlotKernel:
    def __init__(self, layout: SlotLayout, hidden: Arrays) -> None:
        self._layout, structure, values = layout, layout.structure, layout.joined(hidden)
        self._hypers = FlatHypers.of(structure, layout.cells, layout.total_of) if structure.hypers else None
        counts, slot = structure.plus_observed(count(structure.incomplete, hidden)), layout.entries(values)
        known = {table.name: counts.pop(table.name) for table in structure.known}
        self._tally = _Tally(
            values,
            layout.flat({table.name: table.prior for table in layout.tables}),
            np.r_[layout.flat(counts), layout.flat(known)],
            np.bincount(slot, minlength=len(layout.slots.places)).astype(float),
            slot,
            np.empty(layout.slots.places.shape[1]),
            empty_memo(),
        )

    def sweeps(self, rng: np.random.Generator, n_sweeps: int, values: Arrays, n_fixed: int) -> SlotSweeps:
        """The hyperparameters start from their `values`, and are sampled after the first `n_fixed` sweeps."""
        layout, vector = self._layout, as_vector(self._layout.structure, values)
        counts, priors = (
            np.empty((n_sweeps, layout.n_cells)),
            np.empty((n_sweeps, layout.n_cells * bool(values))),
        )
        vectors = np.empty((n_sweeps, len(vector)))
        _sweeps(rng, layout.slots, self._tally, self._hypers, vector, n_fixed, (counts, priors, vectors))
        learned = [table for table in layout.tables if table.rule]
        return SlotSweeps(
            self._by_table(counts, layout.tables),
            self._by_table(priors, learned),
            by_name(layout.structure, vectors),
        )

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        layout = self._layout
        self._tally.prior[:] = layout.flat({t.name: tables.get(t.name, t).prior for t in layout.tables})
        yield _sweep(rng.random(len(layout.slots.free)), layout.slots, self._tally)

    def hidden(self) -> Arrays:
        return {name: self._tally.values[span].copy() for name, span in self._layout.spans.items()}

    def counts(self) -> Arrays:
        return count(self._layout.structure.incomplete, self.hidden())

    def _by_table(self, flat: np.ndarray, tables: list[Table]) -> Arrays:
        return {t.name: flat[:, self._layout.cells[t.name]].reshape(-1, *t.prior.shape) for t in tables}


@kernel
def _sweeps(
    rng: np.random.Generator,
    slots: Slots,
    tally: _Tally,
    hypers: FlatHypers | None,
    values: np.ndarray,
    n_fixed: int,
    history: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    uniforms, (counts, priors, vectors) = np.empty(len(slots.free)), history
    if hypers is not None:
        set_priors(hypers, values, tally.prior)
    for sweep in range(len(counts)):
        for i in range(len(uniforms)):
            uniforms[i] = rng.random()
        _sweep(uniforms, slots, tally)
        if hypers is not None and sweep >= n_fixed:
            sample_hypers(rng, hypers, tally.counts, values, tally.prior)
        for cell in range(counts.shape[1]):
            counts[sweep, cell] = tally.counts[cell] + tally.counts[u(cell + len(tally.prior))]
        for cell in range(priors.shape[1]):
            priors[sweep, cell] = tally.prior[cell]
        for i in range(len(values)):
            vectors[sweep, i] = values[i]


@inlined
def _count(slot: int, k: int, amount: float, slots: Slots, counts: np.ndarray) -> None:
    counts[slots.places[u(slot), u(k), 0] + slots.aside[u(slot)]] += amount
    counts[slots.places[u(slot), u(k), 1] + slots.aside[u(slot)]] += amount


@in_place
def _sweep(uniforms: np.ndarray, slots: Slots, tally: _Tally) -> None:
    (values, prior, counts, amount, slot_of, weights, memo), places = tally, slots.places

    def count_all(first: int, end: int, k: int, sign: float) -> None:
        for slot in range(first, end):
            _count(slot, k, sign * amount[u(slot)], slots, counts)

    def weigh_simply(first: int, end: int, n_values: int, old: int) -> None:
        """Each draw is left out as its counts are read, so a value that stays writes nothing."""
        for k in range(n_values):
            above = below = 1.0
            for slot in range(u(first), u(end)):
                cell, total, aside = places[slot, k, 0], places[slot, k, 1], slots.aside[slot]
                above *= prior[cell] + (counts[cell] - (cell == places[slot, u(old), 0] + aside))
                below *= prior[total] + (counts[total] - (total == places[slot, u(old), 1] + aside))
            weights[k] = above / below

    def weigh_in_logs(first: int, end: int, n_values: int) -> None:
        peak = -np.inf
        for k in range(n_values):
            log_weight = 0.0
            for slot in range(u(first), u(end)):
                m, cell, total = amount[slot], places[slot, k, 0], places[slot, k, 1]
                if m == 0:
                    continue
                if prior[cell] <= ZERO:
                    log_weight += m * LOG_ZERO
                elif slots.aside[slot]:
                    log_weight += m * math.log(prior[cell])
                else:
                    log_weight += log_rising_by(prior[cell], counts[cell], m, memo)
                    log_weight -= log_rising_by(prior[total], counts[total], m, memo)
                _count(slot, k, m, slots, counts)
            count_all(first, end, k, -1.0)
            weights[k], peak = log_weight, max(peak, log_weight)
        for k in range(n_values):
            weights[k] = math.exp(weights[k] - peak)

    for i in range(len(uniforms)):
        first, end, n_values = slots.start[i], slots.start[u(i + 1)], slots.n_values[i]
        old, is_simple = values[u(slots.free[i])], slots.is_simple[i]
        if is_simple:
            weigh_simply(first, end, n_values, old)
        else:
            count_all(first, end, old, -1.0)
            weigh_in_logs(first, end, n_values)
            count_all(first, end, old, 1.0)
        new = choose_value(weights, n_values, uniforms[i])
        if new != old:
            values[u(slots.free[i])] = new
            count_all(first, end, old, -1.0)
            count_all(first, end, new, 1.0)
            for move in range(u(slots.moved_start[i]), u(slots.moved_start[u(i + 1)])):
                entry = u(slots.moved[move, 0])
                amount[u(slot_of[entry])] -= 1
                slot_of[entry] += slots.moved[move, 1] * (new - old)
                amount[u(slot_of[entry])] += 1
