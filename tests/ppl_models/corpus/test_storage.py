import datetime as dt
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz
from hypothesis import given

from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import from_dataset, to_dataset
from ppl_models.streaming import DiskCorpus
from tests.ppl_models.corpus.helpers import assert_same, quick, token_lists

DATES = pd.to_datetime(["1600-01-01", None, "2020-06-01"])
METADATA = {
    "a/b": ["", None, "nan"],
    3: [1, 2, 2**62 + 1],
    "nullable": pd.array([2**62 + 1, None, 3], dtype="Int64"),
    "float": np.float32([0.1, np.nan, np.inf]),
    "bool": [True, False, True],
    "maybe": pd.array([True, None, False], dtype="boolean"),
    "string": pd.array(["é", None, ""], dtype="string"),
    "mixed": [1, "a", None],
    "naive": DATES,
    "zoned": pd.to_datetime(["2020-01-01", None, "2020-06-01"]).tz_localize("Europe/Paris"),
    "duration": pd.to_timedelta([1, None, 3], unit="s"),
    "category": pd.Categorical(["b", None, "a"], categories=["b", "unused", "a"], ordered=True),
}


def round_trip(corpus):
    data = to_dataset(corpus).to_netcdf(engine="h5netcdf")
    return from_dataset(xr.load_dataset(data, engine="h5netcdf"))


@pytest.mark.parametrize(
    "ids", [None, ["x", "", "NA"], [9, 2, 5], pd.to_datetime(["1600-01-01", "1790-01-08", "2020-06-01"])]
)
def test_everything_comes_back(ids):
    corpus = Corpus.from_texts(["zz café zz", "", "the null"], stop_words=["the"], ids=ids, metadata=METADATA)
    assert_same(round_trip(corpus), corpus)


def test_numbered_columns_keep_their_numbers():
    corpus = Corpus.from_counts([[1, 0, 2]]).prune()
    assert_same(round_trip(corpus), corpus)


@quick
@given(token_lists)
def test_any_tokens_come_back(documents):
    corpus = Corpus.from_tokens(documents)
    assert_same(round_trip(corpus), corpus)


TIMES = pd.Series(pd.to_datetime(["2020-01-01 10:00", None, "2020-10-25 00:30"]))
COLUMNS = {
    "cut": pd.cut([1, np.nan, 9], 2),
    "cut times": pd.cut(TIMES, 2),
    "intervals": pd.interval_range(0, 3),
    "dates": TIMES.dt.date,
    "times of day": TIMES.dt.time,
    "date categories": TIMES.dt.date.astype("category"),
    "periods": TIMES.dt.to_period("Q"),
    "offset": TIMES.dt.tz_localize(dt.timezone(dt.timedelta(hours=-3.5))),
    "utc": TIMES.dt.tz_localize("UTC"),
    "zoned objects": TIMES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris").astype(object),
    "python times": np.array(
        [dt.datetime(1, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.timedelta(-1, 5)]
    ),
    "numbers": [Decimal("1.10"), Fraction(1, 3), np.float32(0.1)],
    "complex": [1j, 2, 3],
    "containers": [(1, [2]), {"a", 2}, {1: {"tuple": []}}],
    "arrays": [np.arange(2), np.array(["a", "b"]), np.array([None, 1])],
    "others": [b"\xff", uuid.UUID(int=1), Path("a/b")],
    "gaps": np.array([pd.NA, None, np.nan]),
    "nullable floats": pd.array([0.5, None, 1], dtype="Float32"),
    "sparse": pd.arrays.SparseArray([1, 1, 2], fill_value=1),
}


def assert_kept(frame, folder):
    corpus = Corpus.from_counts([[1]] * 3, metadata=frame)
    for kept in (round_trip(corpus), DiskCorpus.from_parts(corpus, folder / "disk")):
        pd.testing.assert_frame_equal(kept.metadata, corpus.metadata, check_exact=True)
        assert repr(kept.metadata.to_numpy(object).tolist()) == repr(
            corpus.metadata.to_numpy(object).tolist()
        )


@pytest.mark.parametrize("name", COLUMNS)
def test_metadata_of_every_ordinary_type_is_kept(name, tmp_path):
    assert_kept({name: COLUMNS[name]}, tmp_path)


def test_arrow_types_are_kept(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    columns = [[1, None, 3], ["a", None, ""], [Decimal("1.5")] * 3, [[1], None, []], [{"a": 1}] * 3, TIMES]
    columns += [TIMES.dt.tz_localize("Asia/Tokyo"), [dt.date(2020, 1, 1)] * 3, TIMES - TIMES[0]]
    assert_kept(
        dict(enumerate(pd.arrays.ArrowExtensionArray(arrow.array(each)) for each in columns)), tmp_path
    )


def test_a_zone_of_dateutil_keeps_its_times():
    times = TIMES.dt.tz_localize(tz.gettz("Europe/Paris"))
    kept = round_trip(Corpus.from_counts([[1]] * 3, metadata={"t": times})).metadata["t"]
    assert kept.astype(str).tolist()[::2] == times.astype(str).tolist()[::2]


@pytest.mark.parametrize(
    "names",
    [
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["x", None]),
        pd.Index([("a", 1), dt.date(2020, 1, 1)], name="what"),
        pd.period_range("2020", periods=2),
        pd.Index([0.5, 0.5]),
    ],
)
def test_any_column_names_are_kept(names, tmp_path):
    assert_kept(pd.DataFrame(np.eye(3, 2), columns=names), tmp_path)


def test_what_has_no_stored_form_is_refused_by_name():
    with pytest.raises(TypeError, match=r"column 'odd'.*function"):
        to_dataset(Corpus.from_counts([[1]], metadata={"odd": [lambda: 1]}))


def test_tokens_that_contradict_the_counts_are_refused():
    dataset = to_dataset(Corpus.from_tokens([["a", "b"]])).assign(token_word=("token", [0, 0]))
    with pytest.raises(ValueError, match="damaged"):
        from_dataset(dataset)
