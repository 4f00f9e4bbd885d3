"""Greedy orders in which to sum out the nodes of an undirected graph (Kjaerulff 1990)."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum, auto
from itertools import cycle, islice

type Graph = dict[int, set[int]]
type Cliques = dict[int, set[int]]
"""Nodes in the order of their elimination, each with the neighbours that it had then."""

HOPELESS = 2.0**44
"""A clique of more entries ends a search, even though evidence might shrink it."""
CROWDED = 44
"""A node of more neighbours is not worth scoring."""
MOST_TRIALS = 12
ENTRIES_PER_STEP = 24_000
"""A search may choose one node to eliminate for so many entries that its tree would propagate."""


class Heuristic(Enum):
    """What eliminating a node costs. Its fill is the edges that are missing among its neighbours."""

    WEIGHTED_FILL = auto()
    """Each missing edge counts as the product of its ends' sizes."""
    FILL = auto()
    WEIGHT = auto()
    """The entries of its clique, or nothing if it has no fill."""


def joined(groups: Iterable[Iterable[int]], nodes: Collection[int]) -> Graph:
    """The graph on `nodes` in which each group is a clique."""
    graph: Graph = {node: set() for node in sorted(nodes)}
    for group in groups:
        inside = [node for node in group if node in graph]
        for node in inside:
            graph[node].update(inside)
    for node, near in graph.items():
        near.discard(node)
    return graph


def entries(sizes: Sequence[int], node: int, near: Iterable[int]) -> int:
    size = sizes[node]
    for other in near:  # On so few numbers, a loop takes half the time of math.prod.
        size *= sizes[other]
    return size


class FillGraph:
    """A graph that keeps each node's fill up to date, which is far quicker than counting it afresh.

    A missing edge counts as the product of its ends' `weights`, or as 1 without them.
    """

    def __init__(self, graph: Graph, weights: Sequence[int] | None) -> None:
        self.near = {node: set(near) for node, near in graph.items()}
        self._weights = weight = dict.fromkeys(graph, 1) if weights is None else weights
        self._weigh: Callable[[set[int]], int] = len
        if weights is not None:
            weight_of = weights.__getitem__
            self._weigh = lambda nodes: sum(map(weight_of, nodes))
        self._around = around = {node: self._weigh(near) for node, near in graph.items()}
        twice = dict.fromkeys(graph, 0)
        for one, near in graph.items():
            for other in near:
                if one < other:
                    shared = self._weigh(near & graph[other])
                    twice[one] += weight[other] * (around[one] - weight[other] - shared)
                    twice[other] += weight[one] * (around[other] - weight[one] - shared)
        self.fill = {node: total // 2 for node, total in twice.items()}

    def complete(self, node: int) -> set[int]:
        """Join all the node's neighbours. Gives the nodes that now lack fewer edges."""
        near, fill, weight, around = self.near, self.fill, self._weights, self._around
        changed: set[int] = set()
        for one in near[node] if fill[node] else ():
            for other in near[node] - near[one]:
                if one < other:
                    common, edge = near[one] & near[other], weight[one] * weight[other]
                    changed |= common
                    for neighbour in common:
                        fill[neighbour] -= edge
                    shared = self._weigh(common)
                    for end, new in ((one, other), (other, one)):
                        fill[end] += weight[new] * (around[end] - shared)
                        around[end] += weight[new]
                        near[end].add(new)
        return changed

    def remove(self, node: int) -> set[int]:
        """Gives the neighbours that the node had."""
        near, fill, weight, around = self.near.pop(node), self.fill, self._weights, self._around
        for other in near:
            self.near[other].remove(node)
            around[other] -= weight[node]
            shared = self._weigh(near & self.near[other]) if fill[node] else around[node] - weight[other]
            fill[other] -= weight[node] * (around[other] - shared)
        return near


def eliminate(
    graph: Graph,
    sizes: Sequence[int],
    heuristic: Heuristic = Heuristic.WEIGHTED_FILL,
    *,
    last: Collection[int] = (),
    noise: random.Random | None = None,
    most: float = HOPELESS,
    hold: Callable[[Graph, set[int]], int] | None = None,
) -> Cliques | None:
    """Eliminate the node that scores least, again and again, leaving `last` to the end.

    At a clique of more than `most` entries, `hold` picks a node to condition on, which then has no
    clique. Without `hold` the search gives up there.
    """
    left = FillGraph(graph, sizes if heuristic is Heuristic.WEIGHTED_FILL else None)
    graph, fill, by_entries = left.near, left.fill, heuristic is Heuristic.WEIGHT

    def score(node: int) -> tuple[bool, float, int, int]:
        near = graph[node]
        if len(near) > CROWDED:
            return node in last, math.inf, len(near), node
        size = entries(sizes, node, near)
        cost = size if by_entries and fill[node] else fill[node]
        return node in last, cost * (1 + noise.random() / 2) if noise else cost, size, node

    scores = {node: score(node) for node in graph}
    queue = sorted(scores.values())
    cliques: Cliques = {}
    while graph:
        best = heapq.heappop(queue)
        node = best[-1]
        if node not in graph or scores[node] is not best:
            continue
        near = graph[node]
        if not near or entries(sizes, node, near) <= most:
            cliques[node], changed = near, left.complete(node)
        elif hold:
            changed, node = {node}, hold(graph, near | {node})
        else:
            return None
        for other in (changed | left.remove(node)) - {node}:
            scores[other] = score(other)
            heapq.heappush(queue, scores[other])
    return {node: near & cliques.keys() for node, near in cliques.items()} if hold else cliques


def best_cliques(
    graph: Graph, sizes: Sequence[int], last: Collection[int] = (), uses: int = 1
) -> Cliques | None:
    """The smallest of several eliminations. The search goes on while it costs less than its `uses` would."""
    best, least = None, math.inf
    for trial, heuristic in enumerate(islice(cycle(Heuristic), MOST_TRIALS)):
        noise = random.Random(trial) if trial >= len(Heuristic) else None
        cliques = eliminate(graph, sizes, heuristic, last=last, noise=noise, most=min(least, HOPELESS))
        if cliques is not None and (total := sum(entries(sizes, *c) for c in cliques.items())) < least:
            best, least = cliques, total
        beyond_help = least > 2**36 and (best is None or trial >= 2)
        if beyond_help or least * uses <= (trial + 1) * ENTRIES_PER_STEP * len(graph):
            break
    return best
