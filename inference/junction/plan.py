"""The tree of factors that an order of elimination gives, as arrays for the kernels."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from inference.junction.elimination import Cliques
from inference.junction.families import Families, starts

NO_NODE = -1
SMALL_CLIQUE = 256
"""Below this many entries a product of factors costs more to set up than it saves."""
LEAST_SAVING = 3


class EliminationPlan(NamedTuple):
    """A tree of factors, children before parents, with scopes in the order of elimination.

    A leaf is the table of `node`. Any other factor is the product of its children's messages. If it has a
    `node`, that is first in its scope and is summed out of its own message. The root's scope is empty.
    """

    node: np.ndarray
    is_table: np.ndarray
    parent: np.ndarray
    is_first_child: np.ndarray
    first: np.ndarray
    scope: np.ndarray


class Planner:
    """The factors so far, by number. `sent` is the scope of each one's message."""

    def __init__(self, sizes: Sequence[int], order: Iterable[int]) -> None:
        self.sizes, self.rank = sizes, {node: i for i, node in enumerate(order)}
        self.factors: list[tuple[int, bool, list[int]]] = []
        self.sent: list[list[int]] = []
        self.parents: list[int] = []
        self.first_children: list[int] = []

    def entries(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def ordered(self, scope: Iterable[int]) -> list[int]:
        return sorted(scope, key=self.rank.__getitem__)

    def add(self, node: int, scope: list[int], sent: list[int], children: Sequence[int] = ()) -> int:
        factor = len(self.factors)
        self.factors.append((node, not children, scope))
        self.sent.append(sent)
        self.parents.append(factor)
        if children:
            self.first_children.append(min(children))
            for child in children:
                self.parents[child] = factor
        return factor

    def gathered(self, factors: list[int], clique: list[int]) -> list[int]:
        """Multiply small messages together first, since each one costs two passes over its clique."""
        if len(factors) < 3 or (entries := self.entries(clique)) < SMALL_CLIQUE:
            return factors
        small, *rest = sorted(factors, key=lambda factor: self.entries(self.sent[factor]))
        group, scope, large = [small], set(self.sent[small]), []
        for factor in rest:
            wider = scope.union(self.sent[factor])
            if self.entries(wider) * LEAST_SAVING > entries:
                large.append(factor)
                continue
            if wider != scope:
                group, scope = [self.product(group, scope)], wider
            group.append(factor)
        return [*large, self.product(group, scope)]

    def product(self, group: list[int], nodes: set[int]) -> int:
        scope = self.ordered(nodes)
        return group[0] if len(group) == 1 else self.add(NO_NODE, scope, scope, group)

    def finish(self) -> EliminationPlan:
        owners, is_table, scopes = zip(*self.factors, strict=True)
        is_first_child = np.zeros(len(owners), bool)
        is_first_child[self.first_children] = True
        return EliminationPlan(
            np.array(owners, np.int64),
            np.array(is_table),
            np.array(self.parents, np.int64),
            is_first_child,
            starts(list(map(len, scopes))),
            np.fromiter(chain.from_iterable(scopes), np.int64),
        )


def make_plan(families: Families, nodes: Collection[int], cliques: Cliques) -> EliminationPlan:
    """Each table and each message goes to the clique of its first node to be eliminated."""
    planner = Planner(families.sizes, cliques)
    tables: dict[int, list[tuple[int, list[int]]]] = {node: [] for node in (*cliques, NO_NODE)}
    senders: dict[int, list[int]] = {node: [] for node in tables}
    for node in sorted(nodes):
        scope = planner.ordered([member for member in families.members[node] if member in cliques])
        tables[scope[0] if scope else NO_NODE].append((node, scope))
    for node, own in tables.items():
        separator = planner.ordered(cliques.get(node, ()))
        clique = separator if node == NO_NODE else [node, *separator]
        children = senders[node] + [planner.add(owner, scope, scope) for owner, scope in own]
        factor = planner.add(node, clique, separator, planner.gathered(children, clique))
        senders[separator[0] if separator else NO_NODE].append(factor)
    return planner.finish()
