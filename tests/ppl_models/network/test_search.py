import math
from collections import Counter
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

from inference.graph_search import climbing
from ppl_models.network.net import BayesNet
from ppl_models.network.search import score_structure, search_structure

SCORES = ["bdeu", "k2", "bic"]


def random_table(seed, n_nodes=5, n_rows=300):
    """Each column is a noisy sum of some that came before it."""
    rng, columns = np.random.default_rng(seed), {}
    for node in "abcdefgh"[:n_nodes]:
        signal = sum(column for column in columns.values() if rng.random() < 0.5)
        size = rng.integers(2, 5)
        noise = rng.integers(size, size=n_rows)
        columns[node] = np.where(rng.random(n_rows) < (0.7 if np.any(signal) else 0), signal % size, noise)
    return pd.DataFrame(columns)


def textbook_score(net, table, score, sample_size=1.0):
    total, rows = 0.0, table.to_dict("records")
    for node, parents in net.parents.items():
        r, q = len(net.states[node]), math.prod(len(net.states[parent]) for parent in parents)
        cells = Counter((tuple(row[p] for p in parents), row[node]) for row in rows)
        groups = Counter(tuple(row[p] for p in parents) for row in rows)
        if score == "bic":
            total += sum(n * math.log(n / groups[group]) for (group, _), n in cells.items())
            total -= q * (r - 1) * math.log(len(rows)) / 2
        else:
            a = 1 if score == "k2" else sample_size / (q * r)
            total += sum(math.lgamma(a + n) - math.lgamma(a) for n in cells.values())
            total -= sum(math.lgamma(r * a + n) - math.lgamma(r * a) for n in groups.values())
    return total


def acyclic(found, edge_sets):
    for edges in edge_sets:
        try:
            yield BayesNet([*found.nodes, *edges], states=found.states)
        except ValueError as error:
            if "cycle" not in str(error):
                raise


def neighbours(found):
    edges, pairs = set(found.edges), list(permutations(found.nodes, 2))
    return acyclic(found, [edges ^ {pair} for pair in pairs] + [edges ^ {e, e[::-1]} for e in edges])


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 500])
def test_scores_equal_the_textbook_formulas(score, n_rows):
    table, rng = random_table(n_rows, 7, n_rows), np.random.default_rng(n_rows)
    edges = [(a, b) for a, b in permutations(table.columns, 2) if a > b and rng.random() < 0.7]
    net = BayesNet([*table.columns, *edges], states=[0, 1, 2, 3, "unseen"])
    options = {"equivalent_sample_size": 7.5} if score == "bdeu" else {}
    expected = textbook_score(net, table, score, 7.5)
    assert score_structure(net, table, score=score, **options) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("score", SCORES)
def test_tabu_finds_the_best_of_all_graphs_on_three_nodes(score):
    for seed in range(4):
        table = random_table(seed, 3)
        found = search_structure(table, score=score)
        choices = product(*([[], [(a, b)], [(b, a)]] for a, b in ("ab", "ac", "bc")))
        graphs = list(acyclic(found, ([edge for edges in choice for edge in edges] for choice in choices)))
        assert len(graphs) == 25
        best = max(score_structure(graph, table, score=score) for graph in graphs)
        assert score_structure(found, table, score=score) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"tabu_length": 0, "restarts": 0}])
@pytest.mark.parametrize("seed", range(6))
def test_the_graph_is_a_local_optimum_within_its_constraints(seed, options):
    table, score = random_table(seed, 6), SCORES[seed % 3]
    required = {("f", "a")}
    forbidden = set(search_structure(table, score=score).edges[:2]) - required

    def is_allowed(net):
        return required <= set(net.edges) - forbidden and forbidden.isdisjoint(net.edges)

    found = search_structure(
        table, score=score, required=required, forbidden=forbidden, max_parents=2, **options
    )
    assert is_allowed(found)
    assert max(map(len, found.parents.values())) <= 2
    rivals = [
        net for net in neighbours(found) if is_allowed(net) and max(map(len, net.parents.values())) <= 2
    ]
    best_rival = max(score_structure(net, table, score=score) for net in rivals)
    assert best_rival <= score_structure(found, table, score=score) + 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_k2_adds_the_best_earlier_node_while_that_helps(seed):
    table, order = random_table(seed), list("caebd")
    found = search_structure(table, method="k2", score="k2", order=order)
    for rank, node in enumerate(order):

        def family_score(parents, node=node):
            net = BayesNet([*order, *((parent, node) for parent in parents)], states=found.states)
            return textbook_score(net, table, "k2")

        parents = set()
        while (best := max([parents, *(parents | {p} for p in order[:rank])], key=family_score)) != parents:
            parents = best
        assert set(found.parents[node]) == parents


def test_tabu_keeps_to_an_order():
    edges = search_structure(random_table(0), order=list("edcba")).edges
    assert edges
    assert all(parent > child for parent, child in edges)


def test_a_collider_is_recovered_with_its_states():
    rng = np.random.default_rng(0)
    rain, hose = rng.random((2, 2000)) < 0.4
    wet = np.where((rain | hose) ^ (rng.random(2000) < 0.05), "yes", "no")
    found = BayesNet.search(pd.DataFrame({"wet": wet, "rain": rain, "hose": hose, "planet": "Earth"}))
    assert set(found.edges) == {("rain", "wet"), ("hose", "wet")}
    assert (found.states["wet"], found.states["planet"], found.has_tables) == (
        ("no", "yes"),
        ("Earth",),
        False,
    )


def test_a_seed_fixes_the_graph():
    table = random_table(1, 8)
    assert search_structure(table, seed=3).edges == search_structure(table, seed=3).edges


def test_no_table_grows_past_the_limit(monkeypatch):
    def largest_table(net):
        return max(math.prod(len(net.states[n]) for n in (node, *net.parents[node])) for node in net.nodes)

    table = random_table(0, 6, 3000)
    assert largest_table(search_structure(table)) > 12
    monkeypatch.setattr(climbing, "MAX_TABLE_ENTRIES", 12)
    assert largest_table(search_structure(table)) <= 12


def test_on_alarm_the_search_beats_plain_climbing_and_nears_the_truth(shared_data):
    alarm = BayesNet.read(shared_data / "networks" / "alarm.bif.gz")
    table = alarm.sample(10_000, seed=0)
    found = search_structure(table, score="bic")
    climbed = search_structure(table, score="bic", tabu_length=0, restarts=0)
    scores = [score_structure(net, table, score="bic") for net in (climbed, alarm, found)]
    assert scores == sorted(scores)
    assert len(set(map(frozenset, found.edges)) ^ set(map(frozenset, alarm.edges))) <= 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "pc"}, "method must be one of"),
        ({"score": "aic"}, "score must be one of"),
        ({"method": "k2", "restarts": 1}, "restarts is an option of method='tabu'"),
        ({"score": "bic", "equivalent_sample_size": 5}, "option of score='bdeu'"),
        ({"equivalent_sample_size": 0}, "equivalent_sample_size must be"),
        ({"max_parents": -1}, "max_parents must be"),
        ({"required": [("a", "z")]}, "no node 'z'"),
        ({"states": {"z": [0, 1]}}, "no node 'z'"),
        ({"required": ("a", "b")}, "not a pair"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "also forbidden"),
        ({"required": [("b", "a")], "method": "k2"}, "against the order"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, "2 required parents"),
        ({"order": ["a", "b"]}, r"leaves out \['c'\]"),
        ({"order": ["a", "b", "b"]}, "repeat 'b'"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        search_structure(random_table(0, 3), **options)


def test_a_table_with_gaps_or_no_rows_is_refused():
    with pytest.raises(ValueError, match="'b' is missing in 1 of 2"):
        search_structure(pd.DataFrame({"a": [0, 1], "b": [0, None]}))
    with pytest.raises(ValueError, match="at least one row"):
        search_structure(pd.DataFrame({"a": []}), states={"a": [0, 1]})
