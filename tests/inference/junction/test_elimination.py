from itertools import combinations

import numpy as np
import pytest

from inference.junction.elimination import FillGraph, Heuristic, best_cliques, eliminate, entries, joined


def random_graph(rng, n_nodes):
    groups = [rng.choice(n_nodes, rng.integers(1, 4)).tolist() for _ in range(n_nodes)]
    return joined(groups, range(n_nodes)), rng.integers(1, 6, n_nodes).tolist()


def counted_fill(graph, weights, node):
    return sum(weights[a] * weights[b] for a, b in combinations(graph[node], 2) if a not in graph[b])


@pytest.mark.parametrize("weighted", [False, True])
def test_the_fill_that_is_kept_is_the_fill_that_is_counted(weighted):
    for seed in range(50):
        rng = np.random.default_rng(seed)
        graph, sizes = random_graph(rng, 14)
        left, weights = FillGraph(graph, sizes if weighted else None), sizes if weighted else [1] * 14
        for node in rng.permutation(14).tolist():
            before = dict(left.fill)
            changed = (left.complete(node) if rng.random() < 0.8 else set()) | left.remove(node)
            for other in left.near:
                assert left.fill[other] == counted_fill(left.near, weights, other)
                assert other in changed or left.fill[other] == before[other]


def test_a_longer_search_beats_every_plain_heuristic_on_some_graphs_and_loses_on_none():
    def total(cliques):
        return sum(entries(sizes, node, near) for node, near in cliques.items())

    savings = []
    for seed in range(10):
        graph, sizes = random_graph(np.random.default_rng(seed), 60)
        plain = min(total(eliminate(graph, sizes, heuristic)) for heuristic in Heuristic)
        savings.append(plain - total(best_cliques(graph, sizes, uses=10**9)))
    assert min(savings) >= 0
    assert max(savings) > 0
