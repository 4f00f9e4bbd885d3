import copy
import pickle
import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ppl_models.datasets.networks import asia, burglar_alarm, sprinkler
from ppl_models.network.net import BayesNet

EDGE, STATES = [("a", "b")], ["x", "y"]


def assert_same(net, other):
    assert (net.nodes, net.states, net.parents) == (other.nodes, other.states, other.parents)
    assert net.arrays.keys() == other.arrays.keys()
    for node in net.arrays:
        assert_array_equal(net.arrays[node], other.arrays[node])


def test_rows_may_be_labelled_in_any_order_nested_or_given_by_state():
    nested = BayesNet(EDGE, {"a": [1, 0], "b": [[0.9, 0.1], [0.2, 0.8]]}, STATES)
    labelled = BayesNet(EDGE, {"a": {"x": 1}, "b": {"y": {"y": 0.8, "x": 0.2}, "x": [0.9, 0.1]}}, STATES)
    assert_same(nested, labelled)
    assert nested.table("b").loc["y", "x"] == 0.2


def test_a_network_is_rebuilt_from_its_tables_or_a_pickle():
    net, bare = asia(), BayesNet([("b", "a"), "alone"], states={"a": [1, 2]})
    net.query()
    assert_same(net, BayesNet(net.edges, {node: net.table(node) for node in net.nodes}, net.states))
    assert_same(net, pickle.loads(pickle.dumps(net)))
    assert_same(bare, pickle.loads(pickle.dumps(bare)))


def test_a_dataframe_names_its_parents_whatever_the_order_of_the_edges():
    net = asia()
    other = BayesNet(net.edges[::-1], {node: net.table(node) for node in net.nodes}, net.states)
    assert other.parents["dysp"] == net.parents["dysp"][::-1]
    assert_allclose(other.joint(net.nodes), net.joint(net.nodes))


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ([-0.5, 1.5], "not a probability"),
        ([0.5, 0.4], "sums to 0.9"),
        ([np.nan, 1], "not a"),
        ([1], "needs 2"),
    ],
)
def test_a_bad_row_is_named(row, fault):
    with pytest.raises(ValueError, match=f"row of 'b' for a = y.*{fault}"):
        BayesNet(EDGE, {"a": [0.5, 0.5], "b": {"x": [0.5, 0.5], "y": row}}, STATES)


@pytest.mark.parametrize("row", [[0.04, 0.04, 0.82, 0.10], [0.33, 0.33, 0.33]])
def test_a_rounded_row_is_accepted_and_sums_to_one(row):
    assert BayesNet([], {"a": row}, range(len(row))).arrays["a"].sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([("a", "b"), ("b", "c"), ("c", "a")],), "cycle: a -> b -> c -> a"),
        (([("a", "a")],), "cycle: a -> a"),
        ((EDGE * 2,), "repeat 'a'"),
        (([],), "at least one node"),
        (([(1, 2)],), "must be a string"),
        (([("a", "b", "c")],), "pair"),
        ((EDGE, None, ["x", "x"]), "repeat 'x'"),
        ((EDGE, {"a": [1, 0]}, STATES), "'b' has no table"),
        ((EDGE, {"a": [1, 0], "b": [1, 0]}), "states of 'a' are not given"),
        ((EDGE, {"a": [1, 0], "b": [1, 0]}, STATES), r"needs \(2, 2\)"),
        ((EDGE, {"a": [1, 0], "b": {"x": [1, 0]}}, STATES), "for a = y is missing"),
        ((EDGE, {"a": [1, 0], "b": {"z": [1, 0]}}, STATES), "no state 'z'"),
    ],
)
def test_a_bad_declaration_is_explained(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BayesNet(*arguments)


def test_neither_a_network_nor_its_answers_can_change_it():
    net = sprinkler()
    with pytest.raises(AttributeError):
        net.nodes = ()
    with pytest.raises(ValueError, match="read-only"):
        net.arrays["cloudy"][0] = 1
    answer = net.query()["cloudy"]
    answer.index.name, answer["yes"] = "other", 7
    again = net.query()["cloudy"]
    assert (again.index.name, again["yes"]) == ("cloudy", pytest.approx(0.5))


READINGS = {
    "item": lambda answer: answer["wet"],
    "get": lambda answer: answer.get("wet"),
    "pop": lambda answer: answer.pop("wet"),
    "popitem": lambda answer: answer.popitem()[1],
    "setdefault": lambda answer: answer.setdefault("wet"),
    "values": lambda answer: next(reversed(answer.values())),
    "items": lambda answer: dict(answer.items())["wet"],
    "dict": lambda answer: dict(answer)["wet"],
    "unpacked": lambda answer: {**answer}["wet"],
    "union": lambda answer: ({} | answer)["wet"],
    "copy": lambda answer: answer.copy()["wet"],
    "deepcopy": lambda answer: copy.deepcopy(answer)["wet"],
    "pickle": lambda answer: pickle.loads(pickle.dumps(answer))["wet"],
    "frame": lambda answer: pd.DataFrame(answer)["wet"].rename_axis("wet"),
    "concat": lambda answer: pd.concat(answer, axis=1)["wet"].rename_axis("wet"),
}


@pytest.mark.parametrize("way", READINGS)
def test_every_way_to_read_a_dict_gives_a_series(way):
    expected = pd.Series([0.6471, 0.3529], pd.Index(["yes", "no"], name="wet"), name="wet")
    pd.testing.assert_series_equal(READINGS[way](sprinkler().query(["rain", "wet"])), expected)


def test_an_answer_prints_and_compares_as_a_dict_and_its_arrays_follow_it():
    net = sprinkler()
    assert repr(net.query("wet")) == repr({"wet": net.query("wet")["wet"]})
    answer = net.query(evidence={"wet": "yes"})
    assert answer == copy.copy(answer) != net.query("wet")
    assert pickle.loads(pickle.dumps(answer)).log_evidence == answer.log_evidence
    answer = net.query()
    answer["rain"].iloc[0] = 7
    assert_allclose([answer.arrays["rain"], answer.arrays["wet"]], [[7, 0.5], [0.6471, 0.3529]])
    assert net.query(evidence=pd.DataFrame({"wet": ["yes"] * 3})).arrays["rain"].shape == (3, 2)


def test_nodes_with_equal_states_keep_their_own_names_and_types():
    states = {"a": [0, 1], "b": [False, True], "c": [0, 1]}
    answer = BayesNet([], dict.fromkeys(states, (0.5, 0.5)), states).query()
    assert [(own.index.name, own.index.dtype.kind) for own in answer.values()] == [
        ("a", "i"),
        ("b", "b"),
        ("c", "i"),
    ]


def test_an_only_parent_may_have_tuples_as_states():
    states = {"a": [(0, 0), (0, 1)], "b": STATES}
    net = BayesNet(EDGE, {"a": [0.5, 0.5], "b": {(0, 1): [0.2, 0.8], (0, 0): [0.9, 0.1]}}, states)
    assert net.arrays["b"].tolist() == [[0.9, 0.1], [0.2, 0.8]]


def test_a_bare_graph_answers_only_about_its_arrows():
    net = BayesNet(asia().edges)
    assert set(net.markov_blanket("lung")) == {"smoke", "either", "tub"}
    assert net.d_separated("tub", "smoke")
    assert not net.d_separated("tub", "smoke", given="dysp")
    for ask in (net.query, net.most_probable, lambda: net.sample(1), lambda: net.table("tub")):
        with pytest.raises(ValueError, match="bare graph"):
            ask()
    with pytest.raises(ValueError, match="overlap"):
        net.d_separated("tub", "smoke", "tub")


def test_d_separation_is_independence_under_random_tables():
    graph, rng = asia(), np.random.default_rng(0)
    arrays = {node: rng.dirichlet([1, 1], array.shape[:-1]) for node, array in graph.arrays.items()}
    net = BayesNet.from_arrays(graph.states, graph.parents, arrays)
    for pair in list(combinations(net.nodes, 2)) * 3:
        given = {node: "yes" for node in net.nodes if node not in pair and rng.random() < 0.3}
        independent = abs(np.linalg.det(net.joint(pair, given).to_numpy().reshape(2, 2))) < 1e-13
        assert net.d_separated(*pair, list(given)) == independent


def test_the_embedded_networks_give_their_published_answers(shared_data):
    calls = {"john_calls": "yes", "mary_calls": "yes"}
    assert burglar_alarm().query("burglary", calls)["burglary"]["yes"] == pytest.approx(0.284, abs=5e-4)
    net, published = asia(), BayesNet.read(shared_data / "networks" / "asia.bif.gz")
    assert_allclose(net.joint(net.nodes), published.joint(net.nodes), atol=1e-15)


def test_a_query_imports_no_heavy_library():
    code = (
        "import sys; from ppl_models.network.net import BayesNet;"
        "BayesNet([], {'a': [1, 0]}, 'x y'.split()).query();"
        "print([name for name in ('jax', 'xarray', 'arviz') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
