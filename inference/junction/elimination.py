"""Greedy orders in which to sum out the nodes of an undirected graph (Kjaerulff 1990)."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Iterable, Sequence

type Graph = dict[int, set[int]]
type Cliques = dict[int, set[int]]
"""Nodes in the order of their elimination, each with the neighbours that it had then."""
type Heuristic = Callable[[Graph, Sequence[int], int], float]

HOPELESS = 2.0**44
"""A clique of more entries ends a search, even though evidence might shrink it."""
CROWDED = 44
"""A node of more neighbours is not worth scoring."""
MOST_TRIALS = 24
ENTRIES_PER_STEP = 24_000
"""Propagating about this many entries takes as long as choosing one node to eliminate."""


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
    return math.prod(map(sizes.__getitem__, near), start=sizes[node])


def weighted_fill(graph: Graph, sizes: Sequence[int], node: int) -> float:
    near, size = graph[node], sizes.__getitem__
    return sum([sizes[other] * (sum(map(size, near - graph[other])) - sizes[other]) for other in near])


def fill(graph: Graph, sizes: Sequence[int], node: int) -> float:
    near = graph[node]
    return sum([len(near - graph[other]) - 1 for other in near])


def weight(graph: Graph, sizes: Sequence[int], node: int) -> float:
    return fill(graph, sizes, node) and entries(sizes, node, graph[node])


def eliminate(
    graph: Graph,
    sizes: Sequence[int],
    heuristic: Heuristic = weighted_fill,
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
    graph = {node: set(near) for node, near in graph.items()}

    def score(node: int) -> tuple[bool, float, int, int]:
        near = graph[node]
        if len(near) > CROWDED:
            return node in last, math.inf, len(near), node
        jitter = 1 + noise.random() / 2 if noise else 1
        return node in last, heuristic(graph, sizes, node) * jitter, entries(sizes, node, near), node

    scores = {node: score(node) for node in graph}
    queue = sorted(scores.values())
    cliques: Cliques = {}
    while graph:
        best = heapq.heappop(queue)
        node = best[-1]
        if node not in graph or scores[node] is not best:
            continue
        near, changed = graph[node], set()
        if not near or entries(sizes, node, near) <= most:
            cliques[node] = near
            for one in near:
                for other in near - graph[one]:
                    if one < other:
                        changed |= graph[one] & graph[other]
                        graph[one].add(other)
                        graph[other].add(one)
        elif hold:
            changed.add(node)
            node = hold(graph, near | {node})
        else:
            return None
        for other in graph[node]:
            graph[other].remove(node)
        for other in (changed | graph.pop(node)) - {node}:
            scores[other] = score(other)
            heapq.heappush(queue, scores[other])
    return {node: near & cliques.keys() for node, near in cliques.items()} if hold else cliques


def best_cliques(
    graph: Graph, sizes: Sequence[int], last: Collection[int] = (), uses: int = 1
) -> Cliques | None:
    """The smallest of several eliminations. The search goes on while it costs less than its `uses` would."""
    best, least = None, math.inf
    for trial in range(MOST_TRIALS):
        heuristic = (weighted_fill, fill, weight)[trial % 3]
        noise = random.Random(trial) if trial >= 3 else None
        cliques = eliminate(graph, sizes, heuristic, last=last, noise=noise, most=min(least, HOPELESS))
        if cliques is not None and (total := sum(entries(sizes, *c) for c in cliques.items())) < least:
            best, least = cliques, total
        beyond_help = least > 2**36 and (best is None or trial >= 2)
        if beyond_help or least * uses <= (trial + 1) * ENTRIES_PER_STEP * len(graph):
            break
    return best
