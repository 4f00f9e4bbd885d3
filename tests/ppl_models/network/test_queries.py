import json
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ppl_models.datasets.networks import asia, sprinkler
from ppl_models.network import compiled
from ppl_models.network.net import BayesNet
from ppl_models.network.queries import METHODS
from tests.inference.junction.brute_force import full_joint, margin, observe, random_network

SAMPLERS = METHODS[1:]


def ask(net, nodes, evidence, method, **options):
    return net.query(nodes, evidence, method=method, **options, **({} if method == "exact" else {"seed": 0}))


def errors(estimate, exact):
    """The gap from the exact answer for every state of every node, in standard errors."""
    gaps = [(estimate[node] - exact[node]) / (estimate.standard_errors[node] + 1e-12) for node in exact]
    return np.abs(np.concatenate(gaps))


def grid(side, rng, zeros=False):
    parents = {
        f"{i},{j}": [f"{a},{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        for i in range(side)
        for j in range(side)
    }
    arrays = {node: rng.dirichlet([3, 3], (2,) * len(above)) for node, above in parents.items()}
    for array in arrays.values():
        if zeros and array.ndim == 3:
            array[0, 0] = [0, 1]
    return BayesNet.from_arrays(dict.fromkeys(parents, (0, 1)), parents, arrays)


def test_the_sprinkler():
    net, wet = sprinkler(), {"wet": "yes"}
    assert net.probability(wet) == pytest.approx(0.6471)
    answer = net.query(evidence=wet)
    assert list(answer) == list(net.nodes)
    assert_allclose([answer[node]["yes"] for node in net.nodes[1:]], [0.42976, 0.70793, 1], atol=1e-5)
    assert net.query("sprinkler", wet | {"rain": "yes"})["sprinkler"]["yes"] == pytest.approx(
        0.1945, abs=1e-5
    )


def test_the_reference_queries(shared_data):
    for name, cases in json.loads(
        (shared_data.parent / "cases" / "network_queries.json").read_text()
    ).items():
        net = BayesNet.read(shared_data / "networks" / f"{name}.bif.gz")
        for case in cases:
            for nodes in (None, list(case["marginals"])):
                answer = net.query(nodes, case["evidence"])
                assert answer.log_evidence == pytest.approx(case["log_evidence"], abs=1e-3)
                for node, expected in case["marginals"].items():
                    assert answer[node].to_dict() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("entries_per_node", [0, compiled.ENTRIES_PER_NODE], ids=["special", "general"])
def test_every_kind_of_query_agrees_with_brute_force(entries_per_node, monkeypatch):
    monkeypatch.setattr(compiled, "ENTRIES_PER_NODE", entries_per_node)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        families, arrays = random_network(rng)
        names = [f"n{node}" for node in range(len(families))]
        net = BayesNet.from_arrays(
            {name: range(size) for name, size in zip(names, families.sizes, strict=True)},
            {names[family[-1]]: [names[parent] for parent in family[:-1]] for family in families.members},
            dict(zip(names, arrays, strict=True)),
        )
        evidence, do, row = {}, {}, np.full(len(names), -1)
        for node, (name, size) in enumerate(zip(names, families.sizes, strict=True)):
            kind = rng.integers(7)
            if kind == 0:
                row[node] = evidence[name] = rng.integers(size)
            elif kind == 1:
                evidence[name] = rng.random(size) * 3
                arrays[node] = arrays[node] * evidence[name]
            elif kind == 2:
                row[node] = do[name] = rng.integers(size)
                arrays[node] = np.ones_like(arrays[node])
        joint = observe(full_joint(families, arrays), row)
        assert net.probability(evidence, do=do) == pytest.approx(joint.sum(), rel=1e-9)
        if not joint.any():
            continue
        joint, some = joint / joint.sum(), rng.permutation(len(names))[:3].tolist()
        asked = [names[node] for node in some]
        for node, posterior in zip(some, net.query(asked, evidence, do=do).values(), strict=True):
            assert_allclose(posterior, margin(joint, [node]), atol=1e-10)
        assert_allclose(net.joint(asked, evidence, do=do), margin(joint, some).ravel(), atol=1e-10)
        for nodes, scores in ((asked, margin(joint, some)), (None, joint)):
            best = net.most_probable(nodes, evidence, do=do)
            assert_allclose([best.probability, scores[tuple(best.states.values())]], scores.max(), rtol=1e-9)


def test_the_best_pair_is_not_the_pair_of_bests():
    net = BayesNet([("a", "b")], {"a": [3 / 7, 4 / 7], "b": [[0, 1], [0.5, 0.5]]}, [0, 1])
    assert net.most_probable("a").states == {"a": 1}
    assert net.most_probable().states == {"a": 0, "b": 1}


def test_likelihood_evidence():
    net = BayesNet([], {"a": [0.2, 0.8]}, ["x", "y"])
    for likelihood in ([0.8, 0.2], (8e-300, 2e-300), {"y": 1, "x": 4}, pd.Series({"y": 1, "x": 4})):
        assert_allclose(net.query(evidence={"a": likelihood})["a"], 0.5)


@pytest.mark.parametrize("method", METHODS)
def test_impossible_evidence(method):
    evidence = {"either": "yes", "lung": "no", "tub": "no"}
    assert asia().log_probability(evidence) == -math.inf
    for impossible in (evidence, {"xray": [0, 0]}):
        with pytest.raises(ValueError, match="This evidence has probability zero"):
            ask(asia(), None, impossible, method)


def witnesses(n):
    names = [f"w{i}" for i in range(n)]
    tables = {"cause": [0.3, 0.7], "copy": np.eye(2)} | dict.fromkeys(names, ((0.99, 0.01), (0.01, 0.99)))
    return BayesNet([("cause", name) for name in ("copy", *names)], tables, [0, 1]), names


@pytest.mark.parametrize("method", ["exact", "likelihood_weighting", "gibbs"])
def test_evidence_of_probability_1e_minus_400(method):
    net, names = witnesses(400)
    evidence = {name: int(i < 200) for i, name in enumerate(names)}
    assert net.log_probability(evidence) == pytest.approx(200 * math.log(0.99 * 0.01))
    answer = ask(net, "cause", evidence, method)
    allowed = 1e-10 if method == "exact" else 4.5 * answer.standard_errors["cause"][0]
    assert answer["cause"][0] == pytest.approx(0.3, abs=allowed)


def test_a_state_that_is_1e_minus_800_as_likely_survives_until_it_is_needed():
    net, names = witnesses(400)
    answer = net.query("cause", dict.fromkeys(names, 0) | {"copy": 1})
    assert answer["cause"].tolist() == [0, 1]
    assert answer.log_evidence == pytest.approx(math.log(0.7) + 400 * math.log(0.01))


def test_a_batch_with_gaps_is_its_rows_one_by_one():
    net, rng = asia(), np.random.default_rng(0)
    table = net.sample(70, seed=0)[["dysp", "smoke", "either"]].set_axis(range(100, 170))
    table[["dysp", "either"]] = table[["dysp", "either"]].mask(rng.random((70, 2)) < 0.4)
    answer, best = net.query(evidence=table), net.most_probable(evidence=table)
    pd.testing.assert_series_equal(answer.log_evidence, net.log_probability(table.astype(object)))
    for label, row in table.iterrows():
        for node, posterior in net.query(evidence=row).items():
            assert_allclose(answer[node].loc[label], posterior, atol=1e-12)
        assert best.states.loc[label].to_dict() == net.most_probable(evidence=row).states
    assert net.query("tub", table[:0])["tub"].shape == (0, 2)


def test_an_impossible_row_is_named():
    table = pd.DataFrame({"either": ["yes", "no"], "tub": ["yes", "yes"]}, index=["Ann", "Bob"])
    assert asia().probability(table)["Bob"] == 0
    with pytest.raises(ValueError, match="probability zero: row 'Bob'"):
        asia().query(evidence=table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evidence": {"wet": "damp"}}, "no state 'damp'. Its states are 'yes', 'no'"),
        ({"evidence": pd.DataFrame({"wet": ["damp"]})}, r"damp.*'yes', 'no'"),
        ({"evidence": pd.DataFrame({"fog": ["yes"]})}, "no node 'fog'"),
        ({"evidence": {"wet": [1, 2, 3]}}, "likelihood for 'wet'"),
        ({"evidence": {"wet": [-1, 2]}}, "likelihood for 'wet'"),
        ({"evidence": ["wet"]}, "must map nodes to states"),
        ({"nodes": "fog"}, "no node 'fog'. Its nodes are cloudy"),
        ({"nodes": 3}, "a node's name or a list of names, not 3"),
        ({"nodes": []}, "at least one node"),
        ({"nodes": {"wet": "yes"}}, "Pass evidence as"),
        ({"evidence": {"wet": "yes"}, "do": {"wet": "no"}}, "both evidence and do"),
        ({"method": "nuts"}, "one of 'exact'"),
        ({"seed": 0}, "for the sampling methods"),
        ({"method": "gibbs", "draws": 0}, "draws must be from 1 to"),
        ({"method": "gibbs", "evidence": pd.DataFrame()}, "not a DataFrame"),
    ],
)
def test_a_bad_question_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sprinkler().query(**options)


@pytest.mark.parametrize("side", [24, 40])
def test_past_the_memory_limit_the_samplers_are_named_and_small_questions_still_answered(side):
    net = grid(side, np.random.default_rng(0))
    with pytest.raises(MemoryError, match=r"GB.*likelihood_weighting"):
        net.query()
    with pytest.raises(MemoryError, match="fewer nodes"):
        net.joint(net.nodes[:25])
    exact = net.query("3,3", {"4,4": 1})
    assert errors(ask(net, None, {"4,4": 1}, "likelihood_weighting"), exact).max() < 4.5


@pytest.mark.parametrize("n_roots", [30, 46])
def test_unobserved_children_do_not_make_their_parents_one_clique(n_roots):
    roots = [f"r{i}" for i in range(n_roots)]
    pairs = {f"{a}&{b}": (a, b) for a, b in combinations(roots, 2)}
    both = [[[1, 0], [1, 0]], [[1, 0], [0, 1]]]
    arrays = dict.fromkeys(roots, (0.6, 0.4)) | dict.fromkeys(pairs, both)
    net = BayesNet.from_arrays(dict.fromkeys(arrays, (0, 1)), pairs, arrays)
    answer = net.query(evidence={"r0&r1": 1})
    assert_allclose([answer[node][1] for node in ("r0", "r2", "r1&r2", "r2&r3")], [1, 0.4, 0.4, 0.16])
    assert answer.log_evidence == pytest.approx(math.log(0.16))


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize(
    ("evidence", "do"),
    [({}, {}), ({"xray": "yes", "dysp": "yes"}, {}), ({"either": "yes", "dysp": [1, 3]}, {"lung": "no"})],
)
def test_samplers_are_right_on_a_deterministic_node(method, evidence, do):
    net = asia()
    exact, estimate = net.query(None, evidence, do=do), ask(net, None, evidence, method, do=do, draws=40_000)
    assert errors(estimate, exact).max() < 4.5
    assert max(error.max() for error in estimate.standard_errors.values()) < 0.04
    assert estimate["smoke"].equals(ask(net, None, evidence, method, do=do, draws=40_000)["smoke"])
    if method != "gibbs":
        assert abs(estimate.log_evidence - exact.log_evidence) < 4.5 / math.sqrt(estimate.effective_draws)


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("zeros", [False, True])
def test_standard_errors_are_the_size_of_the_errors(method, zeros):
    net, evidence = grid(11, np.random.default_rng(1), zeros), {"10,10": 1, "5,6": 0}
    exact = net.query(evidence=evidence)
    found = [errors(net.query(None, evidence, method=method, draws=4000, seed=s), exact) for s in range(2)]
    assert np.max(found) < 4.5
    assert 0.8 < np.sqrt(np.mean(np.square(found))) < 1.2


def test_rare_evidence_is_not_called_impossible_and_few_draws_warn():
    net, names = witnesses(20)
    with pytest.raises(ValueError, match="possible, but rare"):
        ask(net, "cause", {name: i % 2 for i, name in enumerate(names)}, "forward")
    with pytest.warns(UserWarning, match="effective draws"):
        ask(net, "cause", {"w0": 0, "w1": 1}, "forward", draws=1000)


def rare_cause(chance, n_signs, reliability):
    signs = [f"s{i}" for i in range(n_signs)]
    copy = [[reliability, 1 - reliability], [1 - reliability, reliability]]
    tables = {"cause": [1 - chance, chance]} | dict.fromkeys(signs, copy)
    return BayesNet([("cause", sign) for sign in signs], tables, [0, 1]), dict.fromkeys(signs, 1)


@pytest.mark.parametrize(("chance", "cause"), [(1e-3, "effective draws"), (1e-8, "missed rare states")])
def test_collapsed_weights_give_no_answer(chance, cause):
    net, evidence = rare_cause(chance, 10, 0.9)
    with pytest.raises(ValueError, match=f"collapsed.*{cause}.*'gibbs'"):
        net.query("cause", evidence, method="likelihood_weighting", seed=0)
    assert errors(ask(net, "cause", evidence, "gibbs"), net.query("cause", evidence)).max() < 4.5


def test_gibbs_is_right_where_tiny_entries_trap_it_away_from_a_rare_cause():
    copies, tiny = [f"c{i}" for i in range(12)], 1e-30
    pairs = {f"{a}&{b}": (a, b) for a, b in combinations(copies, 2)}
    alike = [[[tiny, 1], [1, tiny]], [[1, tiny], [tiny, 1]]]
    arrays = {"cause": [1, 1e-9], "sign": [[1, 1e-9], [0.01, 0.99]]}
    arrays |= dict.fromkeys(copies, ((1, tiny), (tiny, 1))) | dict.fromkeys(pairs, alike)
    parents = pairs | dict.fromkeys([*copies, "sign"], ("cause",))
    net = BayesNet.from_arrays(dict.fromkeys(arrays, (0, 1)), parents, arrays)
    evidence = dict.fromkeys([*pairs, "sign"], 1)
    answer = net.query("cause", evidence, method="gibbs", draws=640, seed=0)
    assert errors(answer, net.query("cause", evidence)).max() < 4.5


def test_trapped_chains_that_cannot_be_started_fairly_give_no_answer():
    net = grid(30, np.random.default_rng(0), zeros=True)
    evidence = dict.fromkeys(net.nodes[2::4], (0.01, 1))
    with pytest.raises(ValueError, match="too rare to start its chains"):
        net.query("0,0", evidence, method="gibbs", seed=0)


@pytest.mark.parametrize("name", ["munin1", "link"])
def test_samplers_answer_the_hard_networks(name, shared_data):
    net = BayesNet.read(shared_data / "networks" / f"{name}.bif.gz")
    row = net.sample(1, seed=0).iloc[0].sample(frac=1, random_state=0)
    nodes = list(row.index[-8:])
    for method, n_seen in (("forward", 2), ("likelihood_weighting", 4), ("gibbs", 30)):
        exact = net.query(nodes, row[:n_seen])
        assert errors(ask(net, nodes, row[:n_seen], method, draws=4000), exact).max() < 4.5


@pytest.mark.parametrize("do", [None, {"sprinkler": "yes"}])
def test_sampled_rows_follow_the_joint(do):
    net, n = sprinkler(), 100_000
    table, exact = net.sample(n, seed=0, do=do), net.joint(net.nodes, do=do)
    shares = table.value_counts(normalize=True).reindex(exact.index, fill_value=0)
    assert (np.abs(shares - exact) <= 4.5 * np.sqrt(exact * (1 - exact) / n)).all()
    assert table.equals(net.sample(n, seed=0, do=do))
    assert net.sample(0).shape == (0, 4)
