"""Find the shape of a topic model in some factors, in the words of `summing/tokens.py`.

Each token has a hidden topic, drawn from its document's shares, which picks its word's distribution. Either
table may be given weights, not collapsed. So a mixture is one document, in which each row is its own word.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from inference.base.lanes import aligned_zeros, pad_rows
from inference.structure.factors import Factor, FactorGraph, Values
from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.regressions import LogLinear
from inference.summing.bags import Bags, count_pairs, weigh_all
from inference.summing.urns import NO_CELL, Urns

MOST_TOPICS = 512
MOST_COUNT = 2**24
"""The kernel counts a word or a document in float32."""


class UrnRows(NamedTuple):
    """Some rows of a collapsed site, and each token's place along the axis that the data decide."""

    site: str
    rows: np.ndarray
    of_token: np.ndarray


class Switch(NamedTuple):
    """A hidden element for each token. When it is `on`, the word comes from the `background` row."""

    element: np.ndarray
    on: int
    background: UrnRows
    factor: Factor
    shares: UrnRows | None
    row: np.ndarray
    """For each token, of its collapsed `shares`, or else of its factor's table."""


@dataclass(frozen=True, eq=False)
class TokenShape:
    """`topic` is each token's hidden element. The `given` factors stand for the side that is None.

    Words that come from a `softmax` have a factor of their own, and then shares may be given too.
    """

    topic: np.ndarray
    n_topics: int
    shares: UrnRows | None
    words: UrnRows | None
    given: Sequence[Factor]
    switch: Switch | None = None
    softmax: tuple[Factor, LogLinear] | None = None

    @property
    def suits_a_response(self) -> bool:
        return bool(self.shares) and not self.switch

    @cached_property
    def is_keyed(self) -> bool:
        """Whether the given weights are one factor's table. If not, they are added up for each token."""
        return len(self.given) == 1 and _one_each(self.given[0].scope[:, 0], self.topic) is not None

    @cached_property
    def key(self) -> np.ndarray:
        """Each token's row of the given weights."""
        if self.is_keyed:
            return _in_order(self.given[0].key, self.given[0])
        return np.arange(len(self.topic))

    @property
    def doc(self) -> np.ndarray:
        return self.shares.of_token if self.shares else self.key

    @property
    def word(self) -> np.ndarray:
        if self.softmax:
            return _in_order(self.softmax[1].key, self.softmax[0])
        return self.words.of_token if self.words else self.key


def token_shape(graph: FactorGraph, factors: Sequence[Factor], urns: Urns) -> TokenShape | None:
    shapes = (_with_softmax(graph, shape) for shape in _readings(factors, urns))
    return next(filter(_suits_the_kernel, shapes), None)


def use_of_topics(graph: FactorGraph, values: Values) -> np.ndarray | None:
    """Each hidden value's expected count, if each hidden element lies in two factors and in no other's."""
    factors, hidden = (
        [each for each in graph.factors if each.sizes],
        np.arange(len(graph.n_values), dtype=np.int32),
    )
    if len(factors) != 2 or any(len(each.sizes) > 1 for each in factors):
        return None
    keys, weights = [], []
    for factor in factors:
        if _one_each(factor.scope[:, 0], hidden) is None:
            return None
        keys.append(_in_order(factor.key, factor))
        weights.append(pad_rows(special.softmax(factor.table(values).clip(LOG_ZERO), axis=1) + ZERO, float))
    bags = Bags.of(count_pairs(keys[0], keys[1], (factors[0].n_keys, factors[1].n_keys)))
    gradient = weigh_all(bags, weights[0], weights[1], aligned_zeros((0, 0), float))[1]
    return np.sum(weights[0] * gradient, axis=0)[: factors[0].sizes[0]]


def _with_softmax(graph: FactorGraph, shape: TokenShape) -> TokenShape:
    for factor in () if shape.words else shape.given:
        if factor in graph.log_linear and _one_each(factor.scope[:, 0], shape.topic) is not None:
            given = [each for each in shape.given if each is not factor]
            return replace(shape, given=given, softmax=(factor, graph.log_linear[factor]))
    return shape


def _suits_the_kernel(shape: TokenShape) -> bool:
    n_sides = sum(map(bool, (shape.shares, shape.words, shape.softmax, shape.given)))
    if n_sides != 2 or shape.n_topics > MOST_TOPICS:
        return False
    doc, switch = shape.doc, shape.switch
    for_words = {side.site for side in (shape.words, switch and switch.background) if side}
    sites = [*for_words, *(side.site for side in (shape.shares, switch and switch.shares) if side)]
    if (
        len(set(sites)) < len(sites)
        or max(np.bincount(doc).max(), np.bincount(shape.word).max()) >= MOST_COUNT
    ):
        return False
    if not switch:
        return True
    by_doc = np.zeros(doc.max() + 1, int)
    by_doc[doc] = switch.row
    return np.array_equal(by_doc[doc], switch.row)


def _readings(factors: Sequence[Factor], urns: Urns) -> Iterator[TokenShape]:
    singles = [factor for factor in factors if len(factor.sizes) == 1]
    match [factor for factor in factors if len(factor.sizes) != 1]:
        case []:
            is_read = np.zeros(max(factor.scope.max(initial=0) for factor in singles) + 1, bool)
            for factor in singles:
                is_read[factor.scope[:, 0]] = True
            topic = np.flatnonzero(is_read).astype(np.int32)
            yield from _with_singles(singles, urns, topic, singles[0].sizes[0])
        case [Factor(sizes=(_, _)) as pair] if len(np.unique(pair.scope)) == pair.scope.size:
            for column, on in product((0, 1), (0, 1)):
                if pair.sizes[column] == 2:
                    yield from _with_switch(singles, urns, pair, column, on)


def _with_switch(
    singles: list[Factor], urns: Urns, pair: Factor, column: int, on: int
) -> Iterator[TokenShape]:
    order = np.argsort(pair.scope[:, 1 - column])
    element, topic, key = pair.scope[order, column], pair.scope[order, 1 - column], pair.key[order]
    values = np.moveaxis(np.arange(pair.shape[1]).reshape(pair.sizes), column, 0)
    words, background = (_as_words(urns, pair, values[each], key) for each in (1 - on, on))
    own = [factor for factor in singles if np.isin(factor.scope, element).any()]
    if not (words and background and len(own) == 1) or np.ptp(background.rows) or _repeats(words.rows):
        return
    is_a_topic = background.site == words.site and background.rows[0] in words.rows
    is_alike = urns.sites[background.site].shape[-1] == urns.sites[words.site].shape[-1]
    elements = _one_each(own[0].scope[:, 0], element)
    if is_a_topic or not is_alike or elements is None or np.any(background.of_token != words.of_token):
        return
    shares = _as_shares(urns, own[0], own[0].key[elements])
    if shares or urns.sites.keys().isdisjoint(own[0].links):
        row = shares.of_token if shares else own[0].key[elements]
        switch = Switch(element, on, background._replace(rows=background.rows[:1]), own[0], shares, row)
        rest = [factor for factor in singles if factor is not own[0]]
        yield from _with_singles(rest, urns, topic, values.shape[1], words, switch)


def _with_singles(
    factors: list[Factor],
    urns: Urns,
    topic: np.ndarray,
    n_topics: int,
    words: UrnRows | None = None,
    switch: Switch | None = None,
) -> Iterator[TokenShape]:
    shares, given = None, []
    for factor in factors:
        if factor.sizes != (n_topics,) or not np.isin(factor.scope, topic).all():
            return
        if urns.sites.keys().isdisjoint(factor.links):
            given.append(factor)
        elif (elements := _one_each(factor.scope[:, 0], topic)) is None:
            return
        elif not shares and (shares := _as_shares(urns, factor, factor.key[elements])):
            continue
        elif words or not (words := _as_words(urns, factor, np.arange(n_topics), factor.key[elements])):
            return
    if not (words and _repeats(words.rows)):
        yield TokenShape(topic, n_topics, shares, words, given, switch)


def _as_shares(urns: Urns, factor: Factor, key: np.ndarray) -> UrnRows | None:
    """If each key has a row, and the hidden value is the cell."""
    values = np.arange(factor.shape[1])
    if found := _counted(urns, factor, values):
        site, row, column = found
        *rows, n_cells = urns.sites[site].shape
        if n_cells == len(values) and np.all(column == values) and np.all(row == row[:, :1]):
            return UrnRows(site, np.arange(np.prod(rows, dtype=int)), row[:, 0].astype(np.int32)[key])
    return None


def _as_words(urns: Urns, factor: Factor, values: np.ndarray, key: np.ndarray) -> UrnRows | None:
    """If each of these joint values has a row, and the key decides the cell."""
    if found := _counted(urns, factor, values):
        site, row, column = found
        if np.all(row == row[0]) and np.all(column == column[:, :1]) and not urns.has_zeros(site):
            return UrnRows(site, row[0], column[:, 0].astype(np.int32)[key])
    return None


def _counted(urns: Urns, factor: Factor, values: np.ndarray) -> tuple[str, np.ndarray, np.ndarray] | None:
    """The site that these joint values all count in, and its rows and columns, if it alone weighs them."""
    if factor.constants is not None and np.ptp(factor.constants, axis=1).max() < 1e-9:
        for name in urns.sites.keys() & factor.links.keys():
            if np.all((cells := urns.cells(factor, name)[:, values]) != NO_CELL):
                return name, *np.divmod(cells, urns.sites[name].shape[-1])
    return None


def _one_each(read: np.ndarray, hidden: np.ndarray) -> np.ndarray | None:
    """For each of these hidden elements, the one element that reads it, if they pair off."""
    if len(read) != len(hidden):
        return None
    if np.array_equal(read, hidden):
        return np.arange(len(read), dtype=np.int32)
    elements = np.argsort(read)[np.argsort(np.argsort(hidden))]
    return elements if np.array_equal(read[elements], hidden) else None


def _in_order(key: np.ndarray, factor: Factor) -> np.ndarray:
    """Of the hidden elements that the factor reads. It is mostly so already, and then nothing is copied."""
    read = factor.scope[:, 0]
    return key if np.all(read[1:] > read[:-1]) else key[np.argsort(read)]


def _repeats(rows: np.ndarray) -> bool:
    return len(np.unique(rows)) < len(rows)
