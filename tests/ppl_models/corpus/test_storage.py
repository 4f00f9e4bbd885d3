from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given

from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import from_dataset, to_dataset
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


@pytest.mark.parametrize("values", [[Decimal(1)], [(1, 2)], [1j], pd.period_range("2020", periods=1)])
def test_what_would_change_is_refused_by_name(values):
    with pytest.raises(TypeError, match="column 'odd'"):
        to_dataset(Corpus.from_counts([[1]], metadata={"odd": values}))


def test_tokens_that_contradict_the_counts_are_refused():
    dataset = to_dataset(Corpus.from_tokens([["a", "b"]])).assign(token_word=("token", [0, 0]))
    with pytest.raises(ValueError, match="damaged"):
        from_dataset(dataset)
