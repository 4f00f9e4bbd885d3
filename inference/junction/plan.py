"""The tree of factors that an order of elimination gives, as arrays for the kernels."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from inference.junction.elimination import Cliques
from inference.junction.families import Families, starts

NO_NODE = -1
SMALL_CLIQUE = 256
"""Below this many entries a product of factors costs more to set up than it saves."""
LEAST_SAVING = 3


class Plan(NamedTuple):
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


class Message(NamedTuple):
    factor: int
    scope: frozenset[int]


class Planner:
    def __init__(self, sizes: Sequence[int], rank: dict[int, int]) -> None:
        self.sizes, self.rank = sizes, rank
        self.factors: list[tuple[int, bool, list[int]]] = []
        self.parents: dict[int, int] = {}

    def entries(self, scope: Collection[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def add(self, node: int, scope: frozenset[int], children: Sequence[Message]) -> int:
        factor = len(self.factors)
        self.factors.append((node, not children, sorted(scope, key=self.rank.__getitem__)))
        self.parents.update((child.factor, factor) for child in children)
        return factor

    def gathered(self, messages: list[Message], entries: int) -> list[Message]:
        """Multiply small messages together first, since each one costs two passes over its clique."""
        if entries < SMALL_CLIQUE or len(messages) < 3:
            return messages
        small, *rest = sorted(messages, key=lambda message: self.entries(message.scope))
        group, scope, large = [small], small.scope, []
        for message in rest:
            wider = scope | message.scope
            if self.entries(wider) * LEAST_SAVING > entries:
                large.append(message)
                continue
            if wider != scope:
                group, scope = [self.product(group, scope)], wider
            group.append(message)
        return [*large, self.product(group, scope)]

    def product(self, group: list[Message], scope: frozenset[int]) -> Message:
        return group[0] if len(group) == 1 else Message(self.add(NO_NODE, scope, group), scope)


def make_plan(families: Families, nodes: Collection[int], cliques: Cliques) -> Plan:
    """Each table and each message goes to the clique of its first node to be eliminated."""
    rank = {node: i for i, node in enumerate(cliques)}
    planner = Planner(families.sizes, rank)
    tables: dict[int, list[tuple[int, frozenset[int]]]] = {node: [] for node in (*rank, NO_NODE)}
    messages: dict[int, list[Message]] = {node: [] for node in tables}

    def home(scope: frozenset[int]) -> int:
        return min(scope, key=rank.__getitem__, default=NO_NODE)

    for node in sorted(nodes):
        scope = frozenset(member for member in families.members[node] if member in rank)
        tables[home(scope)].append((node, scope))
    for node, own in tables.items():
        separator = frozenset(cliques.get(node, ()))
        scope = separator if node == NO_NODE else separator | {node}
        inputs = messages[node] + [Message(planner.add(*table, ()), table[1]) for table in own]
        factor = planner.add(node, scope, planner.gathered(inputs, planner.entries(scope)))
        messages[home(separator)].append(Message(factor, separator))

    root = len(planner.factors) - 1
    parent = np.array([planner.parents.get(factor, root) for factor in range(root + 1)], np.int64)
    is_first_child = np.zeros(root + 1, bool)
    is_first_child[np.unique(parent, return_index=True)[1]] = True
    owners, is_table, scopes = zip(*planner.factors, strict=True)
    return Plan(
        np.array(owners, np.int64),
        np.array(is_table),
        parent,
        is_first_child,
        starts([len(scope) for scope in scopes]),
        np.array([node for scope in scopes for node in scope], np.int64),
    )
