"""A Metropolis move that deals out two or three labels' elements afresh, after Dahl and Newcomb (2022).

The elements are taken out, and put back in a random order, each by its conditional given those before it. So
one move can merge two clusters and split a third. The density of a deal is the product of the weights that
were chosen, and its chance is that over the product of the weights' totals. So the move is accepted with
probability

    min(1, the product of the new deal's totals / the product of the old one's)

Each deal has a random order of its own. An order all but fixes the mode, so a shared one would seldom cross.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from inference.backends.gibbs.factors import DrawLinks, Factors, Variables
from inference.backends.gibbs.plain import FlatRows, PlainKernel, choose_value, count_factor, log_predictive
from inference.base.compiled import in_place, kernel
from inference.structure.graph import Arrays, Table

ORDERS = np.array([[0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 1, 0], [1, 2, 0], [2, 0, 1]])


class Labelled(NamedTuple):
    """The variables that have one set of labels."""

    members: np.ndarray
    kinds: np.ndarray
    """Labels of one kind can trade places with no change in the density."""


class SplitMerge(PlainKernel):
    def __init__(self, links: DrawLinks, sets: list[Labelled], hidden: Arrays) -> None:
        super().__init__(links, hidden)
        self._sets = sets

    def attempt(self, rng: np.random.Generator, tables: Mapping[str, Table], n_moves: int) -> list[int]:
        """For each move that was accepted, how many elements it gave another label."""
        self.set_priors(tables)
        graph, changed = self._graph, np.zeros((len(self._sets), n_moves), int)
        for labelled, own in zip(self._sets, changed, strict=True):
            _attempt(rng, labelled, graph.variables, graph.factors, self._rows, self._values, own)
        return changed[changed >= 0].tolist()


@kernel
def _attempt(
    rng: np.random.Generator,
    labelled: Labelled,
    variables: Variables,
    factors: Factors,
    rows: FlatRows,
    values: np.ndarray,
    changed: np.ndarray,
) -> None:
    """A move for each place in `changed`, which is -1 where it was refused."""
    labels, members = np.arange(len(labelled.kinds)), labelled.members
    taken, waiting = np.empty_like(members), np.zeros(len(values), np.int32)
    old, new = np.empty(len(variables.place), np.int64), np.empty(len(variables.place), np.int64)
    for move in range(len(changed)):
        _shuffle(rng, labels)
        chosen, size = labels[: min(len(labels), 2 + (rng.random() < 0.5))], 0
        for member in members:
            for k in range(len(chosen)):
                if values[variables.place[member]] == chosen[k]:
                    taken[size], old[member], new[member], size = member, k, -1, size + 1
        state = taken[:size], chosen, variables, factors, rows, values, waiting
        before = _deal(rng, old, *state)
        if _deal(rng, new, *state) - before > -rng.standard_exponential():
            changed[move] = _distance(taken[:size], old, new, labelled.kinds[chosen])
        else:
            changed[move] = -1
            _deal(rng, old, *state)


@kernel
def _shuffle(rng: np.random.Generator, items: np.ndarray) -> None:
    """The generator's own takes seconds to compile."""
    for i in range(1, len(items)):
        j = int(rng.random() * (i + 1))
        items[i], items[j] = items[j], items[i]


@kernel
def _deal(
    rng: np.random.Generator,
    deal: np.ndarray,
    taken: np.ndarray,
    labels: np.ndarray,
    variables: Variables,
    factors: Factors,
    rows: FlatRows,
    values: np.ndarray,
    waiting: np.ndarray,
) -> float:
    """Put each variable back with its label in `deal`, which is drawn if it is -1. Gives the log product.

    A factor is weighed and counted when it is `waiting` for no more of its variables.
    """
    weights, log_product = np.empty(len(labels)), 0.0
    for i in taken:
        for at in range(variables.starts[i], variables.starts[i + 1]):
            if not waiting[variables.factors[at]]:
                count_factor(variables.factors[at], -1.0, factors, rows, values)
            waiting[variables.factors[at]] += 1
    _shuffle(rng, taken)
    for i in taken:
        entered, peak = variables.factors[variables.starts[i] : variables.starts[i + 1]], -np.inf
        for factor in entered:
            waiting[factor] -= 1
        for k in range(len(labels)):
            values[variables.place[i]] = labels[k]
            weights[k] = _log_weight(entered, variables.shares_table[i], factors, rows, values, waiting)
            peak = max(peak, weights[k])
        for k in range(len(labels)):
            weights[k] = math.exp(weights[k] - peak)
        drawn = choose_value(weights, len(labels), rng.random())
        log_product += peak + math.log(weights[-1])
        deal[i] = drawn if deal[i] < 0 else deal[i]
        values[variables.place[i]] = labels[deal[i]]
        _count_ready(entered, 1.0, factors, rows, values, waiting)
    return log_product


@in_place
def _count_ready(
    entered: np.ndarray,
    sign: float,
    factors: Factors,
    rows: FlatRows,
    values: np.ndarray,
    waiting: np.ndarray,
) -> None:
    for factor in entered:
        if not waiting[factor]:
            count_factor(factor, sign, factors, rows, values)


@in_place
def _log_weight(
    entered: np.ndarray,
    one_by_one: bool,
    factors: Factors,
    rows: FlatRows,
    values: np.ndarray,
    waiting: np.ndarray,
) -> float:
    log_weight = 0.0
    for factor in entered:
        if not waiting[factor]:
            log_weight += log_predictive(factor, factors, rows, values)
            if one_by_one:
                count_factor(factor, 1.0, factors, rows, values)
    if one_by_one:
        _count_ready(entered, -1.0, factors, rows, values, waiting)
    return log_weight


@kernel
def _distance(taken: np.ndarray, old: np.ndarray, new: np.ndarray, kinds: np.ndarray) -> int:
    """How many differ, under the best renumbering of the labels that are alike."""
    least = len(taken)
    for order in ORDERS:
        is_allowed, differing = True, 0
        for k in range(len(kinds)):
            is_allowed &= order[k] < len(kinds) and kinds[order[k]] == kinds[k]
        for i in taken:
            differing += order[old[i]] != new[i]
        least = min(least, differing) if is_allowed else least
    return least
