"""Fits and networks answer alike after they are saved, pickled or copied."""

import copy
import datetime
import pickle
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo

PICKS = np.random.default_rng(0).integers(3, size=30)
DAYS = pd.date_range("2024-03-30", periods=3)
COLUMNS = {
    "cut": pd.cut(PICKS * 1.5, 3),
    "cut dates": pd.cut(DAYS[PICKS], 2),
    "date": DAYS.date[PICKS],
    "timestamp": DAYS.as_unit("ns")[PICKS],
    "zoned": DAYS.tz_localize("Europe/Paris")[PICKS],
    "period": DAYS.to_period("M")[PICKS],
    "duration": pd.to_timedelta(PICKS, unit="h"),
    "time": [datetime.time(pick) for pick in PICKS],
    "boolean": pd.array(PICKS > 0, "boolean"),
    "integer": PICKS.astype(np.uint8),
    "decimal": [Decimal(int(pick)) / 4 for pick in PICKS],
    "tuple": [(int(pick), DAYS.date[pick]) for pick in PICKS],
}
COPIES = [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]
SHORT = zoo.Gibbs(warmup=10, draws=20, thin=1)


def answers(fit, table):
    return [
        fit.table("x"),
        fit.network.table("x"),
        fit.query("x", {"y": 1})["x"],
        fit.query("y", {"x": table["x"].iloc[0]})["y"],
        fit.predict_proba(table, "x"),
        fit.impute(),
    ]


def assert_alike(first, second):
    for one, other in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def with_gaps(column):
    return pd.DataFrame({"x": column, "y": np.where(np.arange(30) % 7 == 3, np.nan, PICKS % 2)})


@pytest.mark.parametrize("kind", COLUMNS)
def test_states_and_row_labels_keep_their_kind_in_a_file(kind, tmp_path):
    table = with_gaps(COLUMNS[kind]).set_index("x", drop=False).rename_axis("label")
    fit = zoo.BayesNet([("y", "x")]).fit(table, SHORT, chains=1, seed=0)
    fit.save(tmp_path / "fit.nc")
    loaded = zoo.load(tmp_path / "fit.nc")
    assert loaded.model.states == fit.model.states
    assert_alike(answers(loaded, table), answers(fit, table))


def test_states_of_a_users_own_class_are_saved_as_text_and_still_matched(tmp_path):
    members = list(Enum("Colour", "red green blue"))
    table = with_gaps([members[pick] for pick in PICKS]).set_index("x", drop=False)
    fit = zoo.BayesNet([("y", "x")]).fit(table, SHORT, chains=1, seed=0)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(
        *(each.predict_proba(table, "y") for each in (fit, zoo.load(tmp_path / "fit.nc")))
    )


@pytest.mark.parametrize("method", [SHORT, "svi", "em"], ids=str)
def test_a_fit_is_copied_before_and_after_it_answers(method):
    table = with_gaps(COLUMNS["cut"])
    fit = zoo.BayesNet([("y", "x")]).fit(table, method, chains=2, seed=0)
    before = [each(fit) for each in COPIES]
    expected = answers(fit, table)
    for twin in (*before, *(each(fit) for each in COPIES)):
        assert_alike(answers(twin, table), expected)


@pytest.mark.parametrize("copied", COPIES)
def test_a_network_and_its_answers_are_copied(copied):
    net = zoo.BayesNet([("y", "x")]).fit(with_gaps(COLUMNS["tuple"]).dropna(), seed=0).network
    answer = net.query(evidence={"y": 1}, method="gibbs", seed=0)
    for twin in (copied(answer), copied(net).query(evidence={"y": 1}, method="gibbs", seed=0)):
        pd.testing.assert_series_equal(twin["x"], answer["x"], check_exact=True)
        assert twin.effective_draws == answer.effective_draws


def test_editing_the_inputs_or_the_answers_changes_no_fit():
    cells, labels, prior = np.column_stack([PICKS, PICKS % 2]), np.arange(100, 130), np.ones(2)
    table = pd.DataFrame(cells, pd.Index(labels, copy=False), ["x", "y"], copy=False)
    original, graph = table.copy(deep=True).set_axis(labels.copy()), zoo.BayesNet([("y", "x")])
    fit = graph.fit(table, prior={"y": prior}, seed=0)
    cells[:], labels[:], prior[:], table.index.name = 0, 0, 50, "edited"
    for answer in answers(fit, original.copy()):
        answer.index.names = ["edited"] * answer.index.nlevels
    assert_alike(answers(fit, original), answers(graph.fit(original, seed=0), original))
