import io

import numpy as np
import pandas as pd
import pytest

from ppl_models.network.frames import encode


def coded_column(cells, states=None):
    coded = encode(pd.DataFrame({"x": cells}), states and {"x": states})
    return coded.states["x"], coded.codes[:, 0].tolist()


@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
def test_text_is_sorted_and_only_true_gaps_are_missing(dtype):
    cells = pd.Series(["None", None, "NA", "", "None"], dtype=dtype)
    assert coded_column(cells) == (("NA", "None"), [1, -1, 0, -1, 1])


@pytest.mark.parametrize("dtype", [float, "Int64", object])
def test_whole_numbers_survive_a_gap(dtype):
    cells = pd.Series([10, None, 2], dtype=dtype)
    states, codes = coded_column(cells)
    assert (repr(states), codes) == ("(2, 10)", [1, -1, 0])
    assert coded_column(cells, [10, 5, 2])[1] == [0, -1, 2]
    assert coded_column(cells, ["2", "10"])[1] == [1, -1, 0]


def test_states_that_a_csv_reader_made_boolean_are_found():
    cells = pd.read_csv(io.StringIO("x\nFALSE\nTRUE"))["x"]
    assert coded_column(cells, ["TRUE", "FALSE"])[1] == [1, 0]


def test_a_state_that_a_csv_reader_made_a_gap_is_reported():
    cells = pd.read_csv(io.StringIO("x\nNone\nMild"))["x"]
    with pytest.warns(UserWarning, match="never holds its state 'None'.*read_table"):
        coded_column(cells, ["None", "Mild"])


def test_categories_keep_their_order_unless_states_are_declared():
    cells = pd.Categorical(["high", "low"], categories=["low", "middle", "high"])
    assert coded_column(cells) == (("low", "middle", "high"), [2, 0])
    assert coded_column(cells, ["high", "low"])[1] == [0, 1]


def test_columns_are_matched_by_name_and_a_hidden_node_is_all_gaps():
    table = pd.DataFrame({"b": [1, 0], "note": [[], []], "a": ["y", "x"]}, index=[7, 7])
    coded = encode(table, {"hidden": [0, 1]}, ["a", "hidden", "b"])
    assert list(coded.states) == ["a", "hidden", "b"]
    assert (coded.codes.tolist(), coded.codes.dtype) == ([[1, -1, 1], [0, -1, 0]], np.int32)


def test_declared_states_lift_the_limit_on_their_number():
    assert coded_column(range(300), list(range(300)))[1] == list(range(300))


@pytest.mark.parametrize(
    ("cells", "states", "cause"),
    [
        (["yes", "Yes", "nope"], ["yes", "no"], r"\['Yes', 'nope'\], but its states are \['yes', 'no'\]"),
        ([0.5], [0, 1], r"holds \[0.5\]"),
        (list(range(101)) * 2, None, "101 different values, and the limit is 100"),
        ([f"id{row}" for row in range(21)], None, "none of which repeats"),
        ([None, None], None, "no values"),
    ],
)
def test_a_bad_column_is_named(cells, states, cause):
    with pytest.raises(ValueError, match=f"'x'.*{cause}"):
        coded_column(cells, states)


def test_a_bad_table_is_refused():
    with pytest.raises(TypeError, match="Expected a DataFrame"):
        encode(np.zeros((2, 2)))
    with pytest.raises(TypeError, match="holds lists"):
        coded_column([[1], [2]])
    with pytest.raises(ValueError, match="'a' appears twice"):
        encode(pd.DataFrame([[0, 1]], columns=["a", "a"]))
    with pytest.raises(ValueError, match="'b' has no column"):
        encode(pd.DataFrame({"a": [0]}), nodes=["a", "b"])
