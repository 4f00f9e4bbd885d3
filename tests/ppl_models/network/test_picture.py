from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from ppl_models.network.net import BayesNet

RAIN = BayesNet(
    [("rain", "wet")], {"rain": [0.2, 0.8], "wet": {"yes": [0.9, 0.1], "no": [0.1, 0.9]}}, ["yes", "no"]
)


def groups(picture, kind):
    return [g for g in ElementTree.fromstring(picture.svg) if kind in g.get("class", "").split()]


def texts(picture, kind="node"):
    return [[text.text for text in group.findall("{*}text")] for group in groups(picture, kind)]


def test_bars_show_the_posterior_and_evidence_is_marked():
    picture = RAIN.draw({"wet": "yes"})
    assert texts(picture)[0] == ["rain", "yes", "69.2%", "no", "30.8%"]
    assert texts(picture, "evidence") == [["wet = yes", "yes", "100%", "no", "0%"]]
    track, bar = (float(rect.get("width")) for rect in groups(picture, "node")[0].findall("{*}rect")[2:4])
    assert bar == pytest.approx(track * 0.18 / 0.26, abs=0.05)
    assert len(groups(picture, "edge")) == 1


@pytest.mark.parametrize("weights", [[0.8, 0.2], np.array([0.8, 0.2]), {"yes": 0.8, "no": 0.2}])
def test_a_likelihood_is_marked(weights):
    assert texts(RAIN.draw({"rain": weights}), "evidence") == [
        ["rain (likelihood)", "yes", "50.0%", "no", "50.0%"]
    ]


def test_an_intervention_is_marked_and_cuts_the_edges_into_its_node():
    picture = RAIN.draw(do={"wet": "yes"})
    assert texts(picture) == [
        ["rain", "yes", "20.0%", "no", "80.0%"],
        ["do(wet = yes)", "yes", "100%", "no", "0%"],
    ]
    assert len(groups(picture, "cut")) == 1
    assert not groups(RAIN.draw(do={"rain": "yes"}), "cut")


def test_evidence_is_read_as_a_query_reads_it():
    for evidence in (pd.Series({"wet": "yes"}), {"wet": "yes", "rain": None}, {"wet": " yes"}):
        assert RAIN.draw(evidence) == RAIN.draw({"wet": "yes"})
    with pytest.raises(TypeError, match="not a DataFrame"):
        RAIN.draw(pd.DataFrame({"wet": ["yes"]}))


def test_bad_evidence_is_an_error_and_not_a_plain_picture():
    with pytest.raises(ValueError, match="maybe"):
        RAIN.draw({"wet": "maybe"})
    with pytest.raises(ValueError, match="probability zero"):
        BayesNet(["a"], {"a": [1, 0]}, ["x", "y"]).draw({"a": "y"})


def test_a_bare_graph_has_plain_boxes():
    assert texts(BayesNet(["alone", ("a", "b")]).draw()) == [["alone"], ["a"], ["b"]]


def test_a_network_too_large_for_exact_inference_has_plain_boxes():
    roots = [f"r{index}" for index in range(10)]
    parents = {a + b: (a, b) for a, b in combinations(roots, 2)}
    states = dict.fromkeys([*roots, *parents], range(20))
    arrays = {node: np.full((20, 20, 20) if node in parents else 20, 0.05) for node in states}
    picture = BayesNet.from_arrays(states, parents, arrays).draw(dict.fromkeys(parents, 0))
    assert texts(picture)[:11] == [*([root] for root in roots), ["r0r1 = 0"]]
    assert "Too large" in picture.svg


def test_names_stay_text():
    node, states = "<script>alert(1)</script>", ['"/><a href="x">', "a & b\0"]
    picture = BayesNet([node], {node: [0.5, 0.5]}, states).draw()
    assert texts(picture) == [[node, states[0], "50.0%", "a & b\ufffd", "50.0%"]]
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.fromstring(picture.svg).iter()}
    assert tags == {"svg", "g", "title", "rect", "text"}


def test_many_states_and_long_names_are_cut_short():
    node = "a name that goes on and on and on, number 7"
    picture = BayesNet([node], {node: np.arange(20) / 190}, range(20)).draw()
    heading, *rows = texts(picture)[0]
    assert heading == "a name that \u2026 on, number 7"
    assert rows[::2] == [*map(str, range(13, 20)), "(13 others)"]
    assert rows[-1] == f"{78 / 190:.1%}"
    assert node in picture.svg


def test_a_rare_state_is_not_shown_as_impossible():
    assert texts(BayesNet(["a"], {"a": [1e-6, 1 - 1e-6]}, ["x", "y"]).draw())[0][2::2] == ["<0.1%", ">99.9%"]


def test_a_picture_is_shown_and_saved(tmp_path):
    RAIN.draw().save(tmp_path / "rain.svg")
    assert (tmp_path / "rain.svg").read_text() == RAIN._repr_svg_()
    with pytest.raises(ValueError, match=r"must end in \.svg"):
        RAIN.draw().save(tmp_path / "rain.png")
