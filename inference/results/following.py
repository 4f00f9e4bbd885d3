"""Following labels along a chain, many steps in each compiled call.

It is the online k-means of Celeux (1998). Each step is numbered so that it lies nearest to the mean of those
before it, by trading two labels at a time. Each entry is measured in its own spread, so units do not matter.
Probabilities have one unit, and their roots share one spread. With their own, each chain of a problem whose
labels overlap would settle on sorting by other entries.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.base.compiled import in_place, inlined
from inference.results.labels import ExchangeableLabels
from inference.structure.graph import Arrays, Structure
from inference.structure.moves import VALUES

MOST_ENTRIES = 512
"""Of each unknown, for each label. Those that are watched are evenly spaced."""
WORK_PER_STEP = 2**15
"""Labels of large tables barely move, so these are compared only every few steps."""
MOST_STEPS_BETWEEN = 50
MOST_PAIRS_AHEAD = 45
EARLY_STEPS, SURPRISING = 20, 3.0
"""A step is searched harder at first, and where its squared distance is this many times the usual."""
LEAST_RELATIVE_VARIANCE = 1e-12
LEAST_GAIN = 1e-9
u = np.uint64


class _Trades(NamedTuple):
    """Every pair of labels that may trade places. All sets of labels are numbered end to end."""

    pairs: np.ndarray
    cells: np.ndarray
    """Those of each label, from its `start`. Two labels' lists correspond."""
    start: np.ndarray
    n_alone: np.ndarray
    """How many of a label's cells come first, which no other axis of the same labels runs through."""
    entry: np.ndarray
    """For each cell: those that differ only in their labels are one entry, and share a spread."""
    looks_ahead: bool


class Watch:
    """The cells by which a run's chains follow their labels."""

    def __init__(self, structure: Structure, sets: Sequence[ExchangeableLabels]) -> None:
        self.sets, voters = sets, sets[0].voters
        axes: dict[str, set[int]] = {}
        for name, axis, _ in (move for labels in sets for move in labels.votes if move.axis != VALUES):
            axes.setdefault(name, set()).add(axis)
        self.watched = {name: _watched(voters[name].shape, sorted(own)) for name, own in axes.items()}
        self.rooted = _probabilities(structure) & axes.keys()
        self.numbers, entries, self.size = {}, [np.zeros(0, int)], 0
        self.n_entries = int(bool(self.rooted))
        for name, cells in self.watched.items():
            self.numbers[name] = self.size + np.arange(cells.size).reshape(cells.shape)
            shape = [1 if axis in axes[name] else n for axis, n in enumerate(cells.shape)]
            entry = self.n_entries + np.arange(math.prod(shape)).reshape(shape)
            is_own = name not in self.rooted
            entries.append(np.broadcast_to(is_own * entry, cells.shape).ravel())
            self.size, self.n_entries = self.size + cells.size, self.n_entries + is_own * entry.size
        self.ends = np.cumsum([len(labels.kinds) for labels in sets])
        self.trades = self._trades(np.concatenate(entries))
        work = np.diff(self.trades.start)[self.trades.pairs[:, 0]].sum()
        self.every = int(np.clip(math.ceil(work / WORK_PER_STEP), 1, MOST_STEPS_BETWEEN))

    def _trades(self, entry: np.ndarray) -> _Trades:
        pairs, cells, n_alone = [], [], []
        for labels, end in zip(self.sets, self.ends, strict=True):
            size, kinds = len(labels.kinds), labels.kinds
            votes = [move for move in labels.votes if move.axis != VALUES]
            names = [move.site for move in votes]
            alone, crossed = ([np.zeros((size, 0), int)] for _ in range(2))
            for move in votes:
                own = move.by_label(self.numbers[move.site], size).reshape(size, -1)
                (alone if names.count(move.site) == 1 else crossed).append(own)
            cells += list(np.hstack(alone + crossed))
            n_alone += [np.hstack(alone).shape[1]] * size
            pairs.append(end - size + np.argwhere(np.triu(kinds[:, None] == kinds, 1)))
        start = np.cumsum([0, *map(len, cells)])
        every_pair = np.vstack(pairs).copy("C")
        looks_ahead = bool(np.any(np.diff(start) > n_alone)) and len(every_pair) <= MOST_PAIRS_AHEAD
        return _Trades(every_pair, np.concatenate(cells), start, np.array(n_alone), entry, looks_ahead)


def _probabilities(structure: Structure) -> set[str]:
    """The unknowns whose rows sum to one, which have one coordinate fewer than cells."""
    sites = structure.density.latents.values() if structure.density else ()
    return {table.name for table in structure.tables if table.family.is_categorical} | {
        site.name
        for site in sites
        if site.bijection
        and site.shape
        and site.bijection.free_shape == (*site.shape[:-1], site.shape[-1] - 1)
    }


def _watched(shape: tuple[int, ...], label_axes: list[int]) -> np.ndarray:
    """Flat places in an unknown. The label axes stay whole and where they are, and the others become one."""
    places, front = np.arange(math.prod(shape)).reshape(shape), range(len(label_axes))
    by_label = np.moveaxis(places, label_axes, front)
    n_entries = math.prod(by_label.shape[len(front) :])
    if n_entries <= MOST_ENTRIES:
        return places
    some = by_label.reshape(*by_label.shape[: len(front)], -1)
    some = some[..., np.arange(MOST_ENTRIES) * n_entries // MOST_ENTRIES]
    return np.moveaxis(some.reshape(some.shape + (1,) * (len(shape) - some.ndim)), front, label_axes)


class Follower:
    """One chain's memory of where its labels have lain."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.memory = np.zeros(1 + watch.size + watch.n_entries)
        """How many steps it has seen, their mean, and each entry's sum of squares."""

    def follow(self, means: Arrays, first: int, orders: list[np.ndarray]) -> list[np.ndarray]:
        """For each set of labels, the order that leads from each step back to the chain's first labels.

        `first` is the number of the first of these steps, and `orders` are those of the step before it.
        """
        watch, n_steps = self._watch, len(next(iter(means.values())))
        due = slice(-first % watch.every, None, watch.every)
        starts = np.r_[0, watch.ends[:-1]]
        order = np.concatenate([start + own for start, own in zip(starts, orders, strict=True)])
        found = np.tile(order, (1 + len(range(n_steps)[due]), 1))
        if len(found) > 1:
            steps, place = np.empty((len(found) - 1, watch.size)), np.empty(watch.size, int)
            for name, cells in watch.watched.items():
                numbers, values = watch.numbers[name], means[name][due].reshape(len(steps), -1)
                own = slice(numbers.flat[0], numbers.flat[-1] + 1)
                values = values if cells.size == values.shape[1] else values[:, cells.ravel()]
                steps[:, own] = np.sqrt(np.abs(values)) if name in watch.rooted else values
                for labels, own_order in zip(watch.sets, orders, strict=True):
                    numbers = labels.renumbered(name, numbers, own_order)
                place[own] = numbers.ravel()
            mean = self.memory[1 : 1 + watch.size]
            step = _Step(np.empty(watch.size), place, order, mean, np.empty(watch.n_entries))
            _follow(steps, watch.trades, step, self.memory, np.empty_like(place), found[1:])
        latest = (np.arange(n_steps) + watch.every - due.start) // watch.every
        found = found[1:] if watch.every == 1 else found[latest]
        return [found[:, start:end] - start for start, end in zip(starts, watch.ends, strict=True)]


@inlined
def _swap(values: np.ndarray, first: int, second: int) -> None:
    values[u(first)], values[u(second)] = values[u(second)], values[u(first)]


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


class _Step(NamedTuple):
    """A step as it is now numbered, beside the mean of those before it."""

    x: np.ndarray
    place: np.ndarray
    """Where each cell of `x` is in the step as drawn."""
    order: np.ndarray
    mean: np.ndarray
    weight: np.ndarray
    """One over each entry's spread."""


@inlined
def _gain(pair: int, trades: _Trades, step: _Step) -> float:
    """Half of what a trade would take off the squared distance."""
    a, b, x, mean = u(trades.pairs[pair, 0]), u(trades.pairs[pair, 1]), step.x, step.mean
    own, other, size = trades.start[a], trades.start[b], trades.start[a + u(1)] - trades.start[a]
    n_alone, total = trades.n_alone[a], 0.0
    for i in range(size):
        c, d = u(trades.cells[u(own + i)]), u(trades.cells[u(other + i)])
        total += (x[d] - x[c]) * (mean[c] - mean[d]) * step.weight[u(trades.entry[c])]
        if i >= n_alone:  # Where two axes cross, the second trade acts on the result of the first.
            _swap(x, c, d)
    for i in range(size - 1, n_alone - 1, -1):
        _swap(x, trades.cells[u(own + i)], trades.cells[u(other + i)])
    return total


@inlined
def _trade(pair: int, trades: _Trades, step: _Step) -> None:
    a, b, start = trades.pairs[pair, 0], trades.pairs[pair, 1], trades.start
    for i in range(start[a + 1] - start[a]):
        c, d = trades.cells[u(start[a] + i)], trades.cells[u(start[b] + i)]
        _swap(step.x, c, d)
        _swap(step.place, c, d)
    _swap(step.order, a, b)


@in_place
def _descend(trades: _Trades, step: _Step) -> float:
    """Give each label its best trade, until none gains. Gives the squared distance that is left."""
    pairs, has_traded = trades.pairs, True
    while has_traded:
        best, most, has_traded = -1, LEAST_GAIN, False
        for pair in range(len(pairs)):
            gain = _gain(pair, trades, step)
            if gain > most:
                best, most = pair, gain
            if best >= 0 and (pair + 1 == len(pairs) or pairs[pair + 1, 0] != pairs[pair, 0]):
                _trade(best, trades, step)
                best, most, has_traded = -1, LEAST_GAIN, True
    distance = 0.0
    for c in range(len(step.x)):
        distance += (step.x[c] - step.mean[c]) ** 2 * step.weight[u(trades.entry[c])]
    return distance


@in_place
def _follow(
    drawn: np.ndarray, trades: _Trades, step: _Step, memory: np.ndarray, held: np.ndarray, found: np.ndarray
) -> None:
    (x, place, order, mean, weight), entry = step, trades.entry
    squares = memory[1 + len(x) :]
    for s in range(len(drawn)):
        # The spread includes this step, which bounds what an outlier can weigh.
        for e in range(len(weight)):
            weight[e] = squares[e] + 1e-300
        for c in range(len(x)):
            x[c] = drawn[s, u(place[c])]
            weight[u(entry[c])] += (x[c] - mean[c]) ** 2 + LEAST_RELATIVE_VARIANCE * memory[0] * mean[c] ** 2
        for e in range(len(weight)):
            weight[e] = 1 / weight[e]
        distance = _descend(trades, step)
        if trades.looks_ahead and (
            memory[0] < EARLY_STEPS or distance * memory[0] > SURPRISING * len(weight)
        ):
            # A rotation of a table with two label axes can fit better than any one trade away from it.
            for pair in range(len(trades.pairs)):
                _copy(place, held)
                _copy(order, found[s])
                _trade(pair, trades, step)
                further = _descend(trades, step)
                if further < distance - LEAST_GAIN:
                    distance = further
                    continue
                _copy(held, place)
                _copy(found[s], order)
                for c in range(len(x)):
                    x[c] = drawn[s, u(place[c])]
        memory[0] += 1
        share = 1 / memory[0]
        for c in range(len(x)):
            gap = x[c] - mean[c]
            mean[c] += share * gap
            squares[u(entry[c])] += (1 - share) * gap * gap
        _copy(order, found[s])
