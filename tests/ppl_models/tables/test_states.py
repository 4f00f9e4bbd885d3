"""DataFrames meet a network's or a fit's states however their cells are spelt."""

import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.network.frames import encode

SPELLINGS = [
    [[1, 2], [1.0, 2.0], ["1", "2"], ["1.0", " 2 "]],
    [[False, True], ["False", "True"], ["FALSE", "TRUE"]],
    [["café", "thé"], ["cafe\u0301", "the\u0301"]],
]
PAIRS = [(own, other) for kind in SPELLINGS for own in kind for other in kind if own is not other]


@pytest.mark.parametrize(("states", "cells"), PAIRS)
def test_a_network_finds_its_states(states, cells):
    net = zoo.BayesNet(["x"], {"x": [0.25, 0.75]}, states)
    assert net.probability(pd.DataFrame({"x": [*cells, None]})).tolist() == pytest.approx([0.25, 0.75, 1])
    assert net.probability({"x": cells[1]}) == pytest.approx(0.75)
    assert net.query("x", do={"x": cells[0]})["x"].tolist() == [1, 0]


@pytest.mark.parametrize(("states", "cells"), PAIRS)
def test_a_classifier_finds_its_categories(states, cells):
    fit = zoo.NaiveBayes(kinds={"x": "categorical"}).fit(pd.DataFrame({"x": states}), ["a", "b"])
    new = pd.DataFrame({"x": [*cells, None]})
    assert fit.predict_proba(new)["a"].tolist() == pytest.approx([2 / 3, 1 / 3, 1 / 2])
    assert fit.update(new, ["a", "b", "a"]).tables["x"].columns.equals(fit.tables["x"].columns)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_both_compositions_in_one_column_are_one_state(dtype):
    table = pd.DataFrame({"x": ["thé", "the\u0301", "eau"]}, dtype=dtype)
    assert encode(table).codes.ravel().tolist() == [1, 1, 0]
    fit = zoo.NaiveBayes().fit(table, table["x"])
    assert (len(fit.classes), fit.tables["x"].shape) == (2, (2, 2))


def test_states_that_mean_the_same_are_not_guessed_between():
    assert encode(pd.DataFrame({"x": ["01", "1"]}), {"x": ["1", "01"]}).codes.ravel().tolist() == [1, 0]
    with pytest.raises(ValueError, match="holds"):
        encode(pd.DataFrame({"x": ["True"]}), {"x": ["true", "TRUE"]})


def test_a_spelling_of_a_gap_is_one_unless_it_is_a_state():
    table = pd.DataFrame({"x": ["NA", "?", "EU"]})
    assert encode(table, {"x": ["NA", "EU"]}).codes.ravel().tolist() == [0, -1, 1]


@pytest.mark.parametrize("dtype", [float, object])
def test_a_gap_does_not_change_a_columns_kind(dtype):
    cells = {"count": [0, 3, None, 3], "signed": [-1, 3, None, 2]}
    fit, expected = (
        zoo.NaiveBayes().fit(pd.DataFrame(cells, dtype=each), [*"aabb"]) for each in (dtype, "Int64")
    )
    assert fit.kinds == expected.kinds == {"count": "categorical", "signed": "gaussian"}
    assert fit.tables["count"].equals(expected.tables["count"])
    others = pd.DataFrame({"truth": [True, None, False, True], "size": [0.5, None, 2, 3]}, dtype=object)
    assert zoo.NaiveBayes().fit(others, [*"aabb"]).kinds == {"truth": "boolean", "size": "gaussian"}
