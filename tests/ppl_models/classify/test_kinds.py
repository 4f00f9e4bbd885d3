"""Each column is modelled by what its values are."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import datasets, metrics, model_selection, naive_bayes

import ppl_models as zoo
from ppl_models.adapters import NaiveBayesClassifier
from ppl_models.classify.bins import Binned, Binnings
from ppl_models.classify.held_out import held_out, left_out_odds
from ppl_models.classify.tally import ClassTally
from ppl_models.classify.units import Unit
from tests.ppl_models.classify.helpers import first_labels, mixed_table

N = 2000
Y = np.arange(N) % 2
TRAIN, TEST = slice(N // 2), slice(N // 2, None)
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N) * 7 % 200 + 365 * Y, "D"))


def rng():
    return np.random.default_rng(0)


def fitted(columns, labels=Y[TRAIN], method=None, **settings):
    """A fit to the first half of the rows, and its probabilities of the true classes of the second."""
    table = pd.DataFrame(columns)
    fit = zoo.NaiveBayes(**settings).fit(table[TRAIN], labels, method, seed=0)
    return fit, fit.predict_proba(table[TEST]).to_numpy()[np.arange(N // 2), Y[TEST]]


def sentences(n, y):
    words = [["see", "you", "at", "lunch", "after", "work"], ["win", "free", "cash", "prize", "call", "now"]]
    draw = rng()
    return [" ".join(draw.choice([*words[k], "the", "and"], 7)) for k in y[:n]]


@pytest.mark.parametrize("labels", [Y[TRAIN], first_labels(Y[TRAIN], 10)], ids=["all", "ten"])
@pytest.mark.parametrize(
    "noise",
    [
        rng().lognormal(10.5, 0.6, N).astype(int),
        rng().integers(1950, 2020, N),
        rng().negative_binomial(1, 0.02, N),
        rng().lognormal(7, 1, N).astype(int) * (rng().random(N) < 0.3),
    ],
    ids=["income", "year", "overdispersed", "mostly zero"],
)
def test_whole_numbers_that_are_noise_do_no_harm(noise, labels):
    good = np.random.default_rng(1).normal(3.3 * Y)
    method = None if labels[-1] is not None else "em"
    _, chances = fitted({"good": good, "noise": noise}, labels, method, skip_redundant=False)
    assert np.mean(chances > 0.5) > 0.93
    assert -np.log(chances).mean() < 0.17


@pytest.mark.parametrize(
    "column",
    [
        (rng().random(N) > np.where(Y, 0.5, 0.01)).astype(int),
        np.where(rng().random(N) < 0.9, 2 * rng().integers(1, 5, N) + Y, 1),
        np.array([[110, 2300, 9001], [205, 4100, 7]])[Y, rng().integers(3, size=N)],
    ],
    ids=["flag", "region", "far apart"],
)
def test_flags_and_codes_are_as_if_declared(column):
    np.testing.assert_allclose(fitted({"x": column})[1], fitted({"x": column}, kinds={"x": "categorical"})[1])


def test_a_rare_zero_of_a_flag_is_strong_evidence():
    fit, _ = fitted({"flag": np.arange(N) // 2 % np.where(Y, 2, 100) > 0})
    as_numbers, _ = fitted({"flag": np.sign(np.arange(N) // 2 % np.where(Y, 2, 100))})
    assert fit.kinds == as_numbers.kinds == {"flag": "boolean"}
    assert as_numbers.predict_proba({"flag": 0})[0].item() == pytest.approx(0.02, abs=0.005)


@pytest.mark.parametrize(
    ("kind", "truth"),
    [
        ("count", lambda y: stats.poisson(2 + 3 * y)),
        ("gaussian", lambda y: stats.norm(5 + 2 * y)),
        ("lognormal", lambda y: stats.lognorm(1, scale=1000 * 4**y)),
        (None, lambda y: stats.nbinom(1.5, 0.1 / 4**y)),
        (None, lambda y: stats.t(1.5, 3 * y)),
    ],
)
def test_predictions_are_nearly_those_of_the_true_distribution(kind, truth):
    x = truth(Y).rvs(random_state=0)
    fit, chances = fitted({"x": x})
    logs = [getattr(each, "logpmf", None) or each.logpdf for each in map(truth, (0, 1))]
    best = special.log_softmax([log(x) for log in logs], axis=0)[Y, np.arange(N)][TEST]
    assert np.log(chances).mean() > best.mean() - 0.025
    assert kind in (None, fit.kinds["x"])


def test_an_amount_that_is_often_zero_tells_by_both_its_parts():
    amount = rng().lognormal(5 + 2 * Y, 0.5) * (rng().random(N) < np.where(Y, 0.3, 0.8))
    found = fitted({"x": amount})[0].predict_proba(pd.DataFrame({"x": [0, 140, 1500]}))[1]
    np.testing.assert_allclose(found, [0.7 / 0.9, 0, 1], atol=0.06)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.integers(0, 3) | st.integers(-(10**12), 10**12), min_size=2, max_size=20))
def test_the_dtype_of_numbers_changes_nothing(cells):
    labels, new = np.arange(len(cells)) % 2, pd.DataFrame({"x": [*cells, -1, 2.5, 10**13]}, dtype=float)
    first, *others = (
        zoo.NaiveBayes().fit(pd.DataFrame({"x": cells}, dtype=dtype), labels).predict_proba(new)
        for dtype in (float, "Int64", object)
    )
    np.testing.assert_allclose(first.sum(axis=1), 1)
    assert all(map(first.equals, others))


@pytest.mark.parametrize("column", [2 * Y + rng().integers(2, size=N), rng().poisson(1 + 6 * Y)])
def test_a_number_that_was_never_seen_still_informs(column):
    found = fitted({"x": column})[0].predict_proba(pd.DataFrame({"x": [-1, 0.4, 40]}))
    np.testing.assert_allclose(found[1], [0, 0, 1], atol=0.02)
    assert not found.attrs["unknown"]


@pytest.mark.parametrize(
    "times",
    [
        DAYS.astype("datetime64[s]"),
        DAYS.dt.tz_localize("Asia/Tokyo"),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.dt.strftime("%Y-%m-%d"),
        DAYS.dt.strftime("%d/%m/%Y"),
        DAYS.dt.strftime("%m/%d/%y"),
        DAYS.dt.strftime("%b %d, %Y"),
        DAYS.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
    ],
)
def test_times_are_the_same_however_they_are_held(times):
    gaps = np.arange(N) % 11 == 0
    fit, chances = fitted({"when": times.mask(gaps)})
    assert fit.kinds == {"when": "time"}
    np.testing.assert_allclose(chances, fitted({"when": DAYS.mask(gaps)})[1], rtol=1e-6)
    assert chances[~gaps[TEST]].min() > 0.9


def test_times_are_described_as_times_and_read_in_any_form():
    fit, _ = fitted({"when": DAYS}, kinds={"when": "gaussian"})
    assert abs(fit.tables["when"].loc[1, "mean"] - DAYS[Y == 1].mean()) < pd.Timedelta(days=1)
    for late in ("2021-06-01", datetime.date(2021, 6, 1), np.datetime64("2021-06-01")):
        assert fit.predict({"when": late}).item() == 1


@pytest.mark.parametrize(
    "form",
    [lambda t: t - t.dt.normalize(), lambda t: t.dt.time, lambda t: t.dt.strftime("%H:%M")],
)
def test_durations_and_times_of_day_are_measurements(form):
    minutes = pd.Series(pd.to_datetime(rng().normal(500 + 400 * Y, 50).round(), unit="m"))
    fit, chances = fitted({"x": form(minutes)})
    assert fit.kinds == {"x": "duration"}
    assert np.mean(chances > 0.5) > 0.99


def test_dates_whose_order_is_in_doubt_are_refused():
    with pytest.raises(ValueError, match="day or the month"):
        zoo.NaiveBayes().fit(pd.DataFrame({"x": ["01/02/2020", "02/01/2020"]}), ["a", "b"])


@pytest.mark.parametrize("n_distinct", [N // 2, N // 2 - 2, 40])
def test_sentences_are_text_even_if_they_repeat(n_distinct):
    texts = sentences(N, Y)
    texts[TRAIN] = np.resize(texts[:n_distinct], N // 2).tolist()
    fit, chances = fitted({"message": texts, "size": rng().normal(size=N)})
    assert fit.kinds["message"] == "text"
    assert np.mean(chances > 0.5) > 0.99
    assert fit.contributions({"message": "free zebra", "size": 0}).index[0] == "message=free"


def test_a_few_answers_of_several_words_are_categories():
    answers = np.array(["I do not agree at all", "I agree with all of it"])[Y ^ (rng().random(N) < 0.3)]
    assert fitted({"x": answers})[0].kinds == {"x": "categorical"}


@pytest.mark.parametrize("method", [zoo.Gibbs(10, 10, 1), "em", "svi"])
def test_every_kind_runs_with_missing_labels(method):
    draw, y = rng(), Y[:120]
    table = pd.DataFrame(
        {"note": sentences(120, y), "when": DAYS[:120], "a": draw.lognormal(y), "b": draw.normal(y)}
    ).mask(draw.random((120, 4)) < 0.1)
    model = zoo.NaiveBayes(kinds={"a": "lognormal", "b": "binned"})
    fit = model.fit(table, first_labels(y, 20), method, chains=1, seed=0)
    assert list(fit.kinds.values()) == ["text", "time", "lognormal", "binned"]
    assert np.mean(fit.predict(table) == y) > 0.97


def test_clusters_are_not_led_by_a_whole_number_that_is_noise():
    draw, y = rng(), Y[:600]
    table = pd.DataFrame({"x": draw.normal(6 * y), "income": draw.lognormal(10, 1, 600).astype(int)})
    found = zoo.NaiveBayes(2).fit(table, method="em", seed=0).predict(table)
    assert abs(np.mean(found == y) - 0.5) > 0.48


@pytest.mark.parametrize("n_labels", [0, 6])
def test_a_tail_that_amounts_share_is_kept_when_labels_are_few(n_labels):
    draw, y = rng(), Y[:600]
    size = draw.lognormal(y)
    table = pd.DataFrame({name: size * draw.lognormal(0, 0.1, 600) for name in "ab"})
    table["alone"] = draw.lognormal(size=600)
    model, labels = zoo.NaiveBayes(2), first_labels(y, n_labels) if n_labels else None
    kinds = [each.kind for each in model.read(table, labels).rows.features]
    assert kinds == ["gaussian", "gaussian", "lognormal"]
    assert set(model.fit(table, y).kinds.values()) == {"lognormal"}


def test_rounded_measurements_cluster_as_measurements():
    table, species = datasets.load_iris(return_X_y=True, as_frame=True)
    fit = zoo.NaiveBayes(3).fit(table, method="em", chains=8, seed=0)
    assert set(fit.kinds.values()) == {"gaussian"}
    assert metrics.adjusted_rand_score(species, fit.predict(table)) > 0.8


def test_all_binnings_are_scored_as_each_would_be_alone():
    values, y = rng().poisson(8 + 6 * Y[:300]) * (np.arange(300) % 3 > 0), Y[:300]
    tally = ClassTally(values.astype(float), y, 2)
    binnings = Binnings(tally.distinct, tally.sizes, lambda *ends: Binned("x", "x", Unit(), *ends, 0.5))
    each = [binnings[i] for i in range(len(binnings))]
    expected = [held_out(bins, bins.code(values), y, 2) for bins in each]
    assert [bins.form for bins in (each[0], each[-1])] == ["binned", "categorical"]
    np.testing.assert_allclose(tally.held_out_in_bins(binnings, 0.5), expected)


def test_play_tennis_has_the_textbooks_answer():
    """Mitchell (1997), section 6.9.1, which takes plain frequencies."""
    columns = "ssorrrossrsoor", "hhhmcccmcmmmhm", "hhhhnnnhnnnhnh", "wswwwsswwwssws"
    days, play = pd.DataFrame(dict(enumerate(map(list, columns)))), list("nnyyynynyyyyyn")
    day = dict(enumerate("schs"))
    plain = zoo.NaiveBayes(class_prior=1e-6, value_prior=1e-6).fit(days, play)
    assert plain.predict_proba(day)["n"].item() == pytest.approx(0.795, abs=5e-4)
    no, yes = 6 * 4 / 8 * 2 / 8 * 5 / 7 * 4 / 7, 10 * 3 / 12 * 4 / 12 * 4 / 11 * 4 / 11
    assert zoo.NaiveBayes().fit(days, play).predict_proba(day)["n"].item() == pytest.approx(no / (no + yes))


def test_a_redundant_column_is_left_out_of_every_prediction_alike():
    x, y = rng().normal(Y[:400]), Y[:400]
    table = pd.DataFrame({"x": x, "copy": 2 * x})
    fits = fit, alone = [zoo.NaiveBayes().fit(each[:300], y[:300]) for each in (table, table[["x"]])]
    pd.testing.assert_frame_equal(
        fit.tables["copy"], zoo.NaiveBayes(skip_redundant=False).fit(table[:300], y[:300]).tables["copy"]
    )
    np.testing.assert_allclose(*(each.intervals(table[:3], draws=2000) for each in fits), atol=0.02)
    explained = special.softmax(fit.contributions(table[:1]).sum())
    np.testing.assert_allclose(explained, alone.predict_proba(table[:1], rule="map").iloc[0])
    held = table[300:], y[300:]
    compared = zoo.compare(zoo.NaiveBayes(), table[:300], "exact", labels=y[:300], held_out=held)
    assert compared.table["accuracy"].item() == pytest.approx(
        np.mean(fit.predict(held[0]) == held[1]), abs=0.011
    )


def test_copies_of_a_column_count_once_and_stand_in_for_it():
    x = rng().normal(Y)
    fit, chances = fitted({"x": x, "copy": 2 * x, "again": x + 5})
    alone, expected = fitted({"x": x})
    np.testing.assert_allclose(chances, expected, rtol=1e-6)
    (used,) = set(fit.redundant.values())
    spare = next(iter(fit.redundant))
    row = dict.fromkeys(fit.tables) | {spare: {"x": 2, "copy": 4, "again": 7}[spare]}
    np.testing.assert_allclose(fit.predict_proba(row), alone.predict_proba({"x": 2}), rtol=1e-6)
    assert {used, *fit.redundant} == set(fit.tables)
    assert not fitted({"x": x, "copy": x}, skip_redundant=False)[0].redundant
    assert not fitted({"x": x, "copy": x}, kinds=dict.fromkeys(["x", "copy"], "gaussian"))[0].redundant


def test_leaving_a_row_out_is_counting_without_it():
    table, y = mixed_table(30)
    table["note"] = sentences(30, Y)
    training = zoo.NaiveBayes().read(table, y)
    for feature, data in training.rows.items():
        found = left_out_odds(feature, data[:2], training.label[:2], feature.counts(data, training.label, 2))
        without = feature.prior + feature.counts(data[1:], training.label[1:], 2)
        scores = feature.log_predictive(data[:1], without)[0]
        np.testing.assert_allclose(found[:, 0], scores - scores[training.label[0]])


def test_a_column_that_varies_in_few_of_many_rows_is_kept():
    x = np.zeros(50_000)
    x[[7, 9]] = 1, 5
    assert "x" in zoo.NaiveBayes().fit(pd.DataFrame({"x": x}), np.arange(len(x)) % 2).kinds


def test_german_credit_is_as_accurate_as_with_gaussian_columns(shared_data):
    table = pd.read_csv(shared_data / "tables" / "german-credit.csv", header=None)
    kinds, right = dict.fromkeys(table.select_dtypes("number").columns[:-1], "gaussian"), []
    for seed in range(10):
        train, test = model_selection.train_test_split(table, test_size=1 / 3, random_state=seed)
        fits = (zoo.NaiveBayes(kinds=each).fit(train, 20) for each in ({}, kinds))
        right.append([np.mean(fit.predict(test) == test[20]) for fit in fits])
    default, gaussian = np.mean(right, axis=0)
    assert default > max(gaussian - 0.005, 0.73)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        *((name, naive_bayes.GaussianNB()) for name in ("iris", "wine", "breast_cancer")),
        ("digits", naive_bayes.CategoricalNB(min_categories=17)),
    ],
)
def test_bundled_tables_are_within_a_point_of_scikit_learns_best(name, peer):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    ours, theirs = (
        model_selection.cross_val_score(each, *data, cv=folds) for each in (NaiveBayesClassifier(), peer)
    )
    assert ours.mean() > theirs.mean() - 0.01
