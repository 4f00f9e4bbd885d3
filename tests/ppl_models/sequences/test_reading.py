"""Every form of sequences is read to the same steps, and what is doubtful is asked about."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_models.corpus import Corpus
from ppl_models.sequences.model import HMM
from ppl_models.sequences.sequences import Sequences

NAN = np.nan
MODEL = HMM(2)
DAYS = pd.date_range("2020-01-01", periods=3, name="day")
VECTORS = np.array([[0.5, 1.5], [2.5, NAN], [1.5, 0.5]])


def assert_read(read, kind, lengths, values):
    assert (read.emission.name, read.timeline.lengths.tolist()) == (kind, lengths)
    np.testing.assert_array_equal(read.values, np.reshape(values, (sum(lengths), -1)))


@pytest.mark.parametrize(
    "data",
    [
        ["b", None, "a"],
        ("b", NAN, "a"),
        iter([" ", None, "\n"]),
        np.array(["y", None, "n"], object),
        pd.Series(["b", None, "a"], dtype="string"),
        pd.Series([(1, 2), None, (0, 5)]),
        pd.Categorical(["a", None, "b"], ["b", "a"]),
        pd.DataFrame({"word": ["b", None, "a"]}, DAYS),
        [True, None, False],
        [7, NAN, 3],
        np.array([[7], [NAN], [3]]),
        pd.array([7, None, 3], "Int64"),
    ],
    ids=lambda data: type(data).__name__,
)
def test_one_sequence_of_symbols(data):
    assert_read(MODEL.read(data), "categorical", [3], [1, NAN, 0])


@pytest.mark.parametrize(
    "data",
    [
        [["b", "a"], [], ["b"]],
        [("b", "a"), (), ("b",)],
        [[("b", 1), ("a", 1)], [], [("b", 1)]],
        {"x": "ba", "y": "", "z": "b"},
        pd.Series([["b", "a"], [], ["b"]], list("xyz")),
        [np.array([5, 2]), np.array([]), np.array([5])],
        [pd.Series(["b", "a"], name="x"), [], pd.Series(["b"], name="z")],
        (each for each in [[5, 2], [], np.array([5])]),
    ],
)
def test_many_sequences_of_symbols(data):
    assert_read(MODEL.read(data), "categorical", [2, 0, 1], [1, 0, 1])


def test_a_string_is_its_letters_and_the_rows_of_an_array_of_symbols_are_sequences():
    assert_read(MODEL.read("b a"), "categorical", [3], [2, 0, 1])
    assert_read(
        HMM(2, "categorical").read(np.eye(3, 2, dtype=int)), "categorical", [2] * 3, [1, 0, 0, 1, 0, 0]
    )


@pytest.mark.parametrize(
    ("data", "lengths"),
    [
        (VECTORS, [3]),
        (pd.DataFrame(VECTORS, DAYS, ["u", "v"]).astype("Float64"), [3]),
        (VECTORS[:, None], [1, 1, 1]),
        ([VECTORS[:2], VECTORS[2:]], [2, 1]),
        ([VECTORS[:2].tolist(), VECTORS[2:].tolist()], [2, 1]),
        ([pd.DataFrame(VECTORS[:2], columns=["u", "v"]), pd.DataFrame({"v": [0.5], "u": [1.5]})], [2, 1]),
    ],
)
def test_vectors(data, lengths):
    assert_read(MODEL.read(data), "gaussian", lengths, VECTORS)


@settings(deadline=None, max_examples=40, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("abc")), min_size=1))
def test_a_long_table_is_read_by_sequence_and_answered_by_row(rows):
    table = pd.DataFrame(rows, np.arange(len(rows))[::-1], ["who", "word"])
    read = MODEL.read(table, by="who")
    groups = {who: own["word"].tolist() for who, own in table.groupby("who", sort=False)}
    assert_read(read, "categorical", list(map(len, groups.values())), MODEL.read(groups).values)
    assert read.timeline.names.tolist() == list(groups)
    words = read.emission.symbols[read.timeline.as_given(read.values[:, 0].astype(int))]
    assert pd.Series(words, read.timeline.index).to_dict() == table["word"].to_dict()
    again, _ = Sequences.from_dataset(read.to_dataset({}))
    np.testing.assert_array_equal(again.timeline.as_given(again.values), read.timeline.as_given(read.values))


def test_results_are_indexed_as_the_data_were():
    series = pd.Series([0.5, 1.5, 2.0], DAYS)
    assert MODEL.read(series).timeline.index.equals(DAYS)
    index = MODEL.read({"p": series, "q": series[1:]}).timeline.index
    assert (index.names, index[3]) == (["sequence", "day"], ("q", DAYS[1]))
    assert MODEL.read([["a", "b"], ["a"]]).timeline.index.tolist() == [(0, 0), (0, 1), (1, 0)]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (DAYS, pd.to_datetime(["2020-01-04", "2020-01-05"]).tolist()),
        (
            pd.period_range("2020-10", periods=3, freq="M"),
            pd.period_range("2021-01", "2021-02", freq="M").tolist(),
        ),
        (pd.DatetimeIndex(DAYS.values), pd.to_datetime(["2020-01-04", "2020-01-05"]).tolist()),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09"]), [1, 2]),
        (pd.Index([1990, 1995, 2000]), [2005, 2010]),
        (pd.Index([1990, 1995, 2001]), [1, 2]),
        (pd.Index(list("xyz")), [1, 2]),
    ],
)
def test_an_even_index_is_carried_on(index, expected):
    assert MODEL.read(pd.Series(list("aba"), index)).timeline.ahead(2).index.tolist() == expected


def test_memory_follows_the_total_length():
    data = MODEL.data([np.arange(5000) % 3, *[np.array([1, 2])] * 2000])
    assert max(np.size(each) for each in data.values()) == 9000


def test_new_data_are_read_as_training_was():
    letters = MODEL.read("abba")
    new = letters.like(["bca", "b"])
    assert_read(new, "categorical", [3, 1], [1, NAN, 0, 1])
    assert new.n_unknown == 1
    table = pd.DataFrame(VECTORS, columns=["u", "v"]).assign(who=list("xxy"))
    read = MODEL.read(table, by="who")
    assert_read(read.like(table.iloc[:, ::-1].assign(note="")), "gaussian", [2, 1], VECTORS)
    assert_read(read.like(VECTORS.tolist()), "gaussian", [3], VECTORS)
    assert_read(read.like(VECTORS[:1]), "gaussian", [1], VECTORS[:1])
    with pytest.raises(ValueError, match=r"columns \['u', 'v'\], not \['u', 'w'\]"):
        read.like(table.rename(columns={"v": "w"}))
    with pytest.raises(ValueError, match="None of these symbols, such as 'x'"):
        letters.like("xyz")


WAVE = np.sin(np.arange(40))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.arange(40) % 20, {}, "could be counts, measurements or symbols"),
        (np.arange(40).reshape(20, 2) % 3, {}, "2 columns of whole numbers"),
        (WAVE.reshape(4, 10), {}, "could be 4 sequences"),
        (WAVE.reshape(20, 2).tolist(), {}, "20 lists of 2 numbers"),
        ([f"ACGT{each}" for each in range(20)], {}, "Hardly any of these 20 texts"),
        ([1.5, "n/a", 2.5], {}, "such as 'n/a'"),
        (pd.DataFrame({"year": range(40), "x": WAVE}), {}, "'year' looks like a clock"),
        (pd.DataFrame({"id": np.arange(40) // 10, "x": WAVE}), {}, "Give by='id'"),
        (pd.DataFrame({"day": DAYS, "x": WAVE[:3]}), {}, "'day' holds times"),
        (pd.DataFrame({"id": list("xxy"), "x": WAVE[:3]}), {}, "Symbols are one column"),
        (pd.DataFrame({"id": ["x", None], "x": WAVE[:2]}), {"by": "id"}, "missing in row 1"),
        (pd.DataFrame({"x": WAVE}), {"by": "id"}, "by must be one of"),
        (pd.DataFrame({"x": WAVE}), {"columns": ["y"]}, "columns must be some of"),
        (pd.DataFrame({"x": WAVE, "y": 0.5}), {}, "'y' does not vary"),
        (pd.Series(WAVE[:3], DAYS[::-1]), {}, "goes back in time"),
        (pd.Series(WAVE[:4], pd.MultiIndex.from_product([[0, 1]] * 2)), {}, "levels"),
        ([VECTORS, VECTORS[:, :1]], {}, "One sequence has the columns"),
        ([[[0.5, 1], [2]], [[1, 2]]], {}, "same number of columns"),
        ([0.5, np.inf], {}, "infinite"),
        ([None, NAN], {}, "Every step is a gap"),
        ([], {}, "no step"),
        ([[], []], {}, "no step"),
        ([[1, 2], 3], {}, "Sequence 1 is 3"),
        (WAVE, {"by": "id"}, "by names a column"),
        ({"a", "b"}, {}, "Expected a sequence"),
        (Corpus.from_tokens([["a"]]), {}, "not the order of words"),
    ],
)
def test_what_is_doubtful_or_wrong_is_named(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MODEL.read(data, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HMM(0), "n_states"),
        (lambda: HMM(2, "normal"), "emission must be one of"),
        (lambda: HMM(2, stickiness=-1), "stickiness"),
        (lambda: HMM(2, "poisson", covariance="full"), "covariance is for gaussian"),
        (lambda: HMM(2, "poisson").read([1, -1]), "has -1"),
        (lambda: HMM(2, "poisson").read([1, 0.5]), "has 0.5"),
        (lambda: HMM(2, "gaussian").read(["a", "b"]), "must hold numbers"),
    ],
)
def test_options_are_checked(make, message):
    with pytest.raises(ValueError, match=message):
        make()
