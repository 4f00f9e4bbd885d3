"""The axes that move when labels trade places, and the search for a set of them that keeps a density."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, combinations, islice, pairwise, product
from typing import NamedTuple

import numpy as np

from inference.structure.graph import Arrays

VALUES = -1
"""In place of an axis: the site's values are labels, or probabilities of the second of two labels."""
MOST_TRIES = 256
MOST_SPARE = 4
"""Places of an axis that no label numbers, such as the row of background words beside the topics."""


class Move(NamedTuple):
    """An unknown, and an axis of it that labels number from the `first` place on."""

    site: str
    axis: int
    first: int = 0

    def made(self, values: np.ndarray, order: np.ndarray, n_leading: int = 0) -> np.ndarray:
        """The unknown with label `order[i]` in place `i`. It may have axes in front."""
        if self.axis == VALUES:
            return (
                np.argsort(order)[values] if values.dtype.kind != "f" else 1 - values if order[0] else values
            )
        places = np.arange(values.shape[n_leading + self.axis])
        if len(places) == 1:
            return values
        places[self.first : self.first + len(order)] = self.first + order
        return np.take(values, places, n_leading + self.axis)

    def by_label(self, values: np.ndarray, size: int) -> np.ndarray:
        """What each label numbers, with the labels first."""
        if self.axis == VALUES:
            return np.stack([1 - values, values])
        return values.swapaxes(self.axis, 0)[self.first : self.first + size]


type Changed = Callable[[frozenset[Move], np.ndarray], dict[str, frozenset[str]]]
"""The terms of the density that change when some moves are made in an order, each with its unknowns."""


def moved(values: Arrays, moves: Iterable[Move], order: np.ndarray) -> Arrays:
    values = dict(values)
    for move in moves:
        if move.site in values:
            values[move.site] = move.made(values[move.site], order)
    return values


def axes_of(values: Arrays, size: int, most_spare: int = 0) -> list[Move]:
    """Those that so many labels could number: the whole ones, and then the start or the end of others."""
    return [
        Move(name, axis, first)
        for spare in range(most_spare + 1)
        for name, each in values.items()
        for axis, length in enumerate(each.shape)
        for first in sorted({0, spare})
        if length == size + spare
    ]


def is_same(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.isfinite(first).all() and np.allclose(first, second, rtol=1e-10, atol=1e-12))


def search(
    start: frozenset[Move], others: list[Move], changed: Changed, alike: list[list[int]]
) -> tuple[frozenset[Move], np.ndarray] | None:
    """The moves and the kinds. Only labels that are `alike` are tried."""
    size = sum(map(len, alike))

    def cycle(labels: Iterable[int]) -> np.ndarray:
        order, places = np.arange(size), list(labels)
        order[places] = np.roll(places, 1)
        return order

    swaps = (cycle(pair) for labels in alike for pair in (*pairwise(labels), *pairwise(labels[::2])))
    moves = next(filter(None, (_completed(start, others, changed, swap) for swap in swaps)), None)
    if moves is None:
        return None
    kinds = np.arange(size)
    for labels in alike:
        # One swap and one cycle generate every permutation.
        if not (changed(moves, cycle(labels[:2])) or changed(moves, cycle(labels))):
            kinds[labels] = labels[0]
            continue
        for i, label in enumerate(labels):
            firsts = (each for each in labels[:i] if kinds[each] == each)
            kinds[label] = next((each for each in firsts if not changed(moves, cycle([each, label]))), label)
    return moves, kinds


def _completed(
    moves: frozenset[Move], others: list[Move], changed: Changed, order: np.ndarray
) -> frozenset[Move] | None:
    """Mend each term that changes, by the fewest further moves of its own unknowns."""
    while terms := changed(moves, order):
        term, unknowns = next(iter(terms.items()))
        taken = {move[:2] for move in moves}
        free = [move for move in others if move.site in unknowns and move[:2] not in taken]
        tries = (moves.union(more) for more in _sets_of(free))
        mended = next((each for each in tries if term not in changed(each, order)), None)
        if mended is None:
            return None
        moves = mended
    return moves


def _sets_of(moves: list[Move]) -> Iterator[tuple[Move, ...]]:
    """The small ones first. A term may read many unknowns, so then come those with one move of each."""
    by_site = [[move for move in moves if move.site == site] for site in dict.fromkeys(m.site for m in moves)]
    small = chain.from_iterable(combinations(moves, n + 1) for n in range(len(moves)))
    distinct = (each for each in small if len({move[:2] for move in each}) == len(each))
    yield from islice(distinct, MOST_TRIES)
    if 2 ** len(moves) > MOST_TRIES:
        yield from islice(product(*by_site), MOST_TRIES)
