"""A fit holds its own data, and answers alike once it is saved, pickled or copied."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from tests.ppl_models.classify.helpers import first_labels

RNG, Y = np.random.default_rng(0), np.arange(200) % 2
X = RNG.normal(Y)
DATES = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta((30 * X).round(), "D"))
TABLE = pd.DataFrame(
    {
        "x": X,
        "copy": X,
        "band": pd.cut(RNG.normal(Y), 3),
        "date": DATES.dt.date,
        "written": DATES.dt.strftime("%d.%m.%Y"),
        "zoned": DATES.dt.tz_localize("Europe/Paris"),
        "wait": pd.to_timedelta(RNG.lognormal(Y).round(3), "h"),
        "code": RNG.choice([3, 40, 500], 200),
        "amount": RNG.lognormal(Y, 2),
        "colour": RNG.choice(["red", "blue", None], 200),
        "note": [" ".join(RNG.choice(["tea", "milk", "cake", "jam", "egg"], 5)) for _ in Y],
    }
)


def copies(fit, folder):
    fit.save(folder / "fit.nc")
    return zoo.load(folder / "fit.nc"), pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (zoo.NaiveBayes(), pd.cut(Y, 2)),
        (zoo.NaiveBayes(kinds={"date": "categorical"}), DATES.dt.date[Y].to_numpy()),
        (zoo.NaiveBayes(gaussian_prior=zoo.GaussianPrior(sd_weight=9), class_weights=[0.3, 0.7]), Y),
        (zoo.NaiveBayes(gaussian_prior={"x": zoo.GaussianPrior(1, 2)}, class_weights={1: 0.3, 0: 0.7}), Y),
    ],
)
@pytest.mark.parametrize("method", [None, "em"])
def test_a_fit_answers_alike_once_saved_pickled_or_copied(model, labels, method, tmp_path):
    fit = model.fit(TABLE, labels, method, chains=1, seed=0)
    assert fit.redundant
    assert "x" in fit._repr_html_()
    for other in copies(fit, tmp_path):
        assert (other.model, other.kinds, other.redundant) == (model, fit.kinds, fit.redundant)
        pd.testing.assert_frame_equal(other.predict_proba(TABLE), fit.predict_proba(TABLE))
        pd.testing.assert_frame_equal(other.training.source, TABLE)


@pytest.mark.parametrize("dtype", [float, int, "str", object])
def test_editing_the_arrays_after_a_fit_changes_nothing(dtype, tmp_path):
    cells = RNG.poisson(3 + Y[:, None], (200, 2)).astype(dtype if dtype != "str" else str)
    cells, labels, index = cells.astype(object) if dtype == "str" else cells, Y.copy(), np.arange(200)
    table = pd.DataFrame(cells, pd.Index(index, copy=False), dtype=dtype, copy=False)
    original = copy.deepcopy(table).set_axis(np.arange(200))
    fit = zoo.NaiveBayes().fit(table, pd.Series(labels, table.index, copy=False))
    before = fit.predict_proba(original)
    cells[:], labels[:], index[:] = cells[0], 0, 0
    for other in (fit, *copies(fit, tmp_path)):
        pd.testing.assert_frame_equal(other.predict_proba(original), before)
        pd.testing.assert_frame_equal(other.training.source, original)
        assert other.training.labels.tolist() == Y.tolist()


def test_a_loaded_fit_is_extended_with_its_own_features(tmp_path):
    table, labels = TABLE[["x", "code", "note"]], first_labels(Y, 50)
    short, long = (zoo.NaiveBayes().fit(table, labels, zoo.Gibbs(5, n, 1), chains=1, seed=0) for n in (5, 8))
    extended = copies(short, tmp_path)[0].extend(3)
    pd.testing.assert_frame_equal(extended.predict_proba(table), long.predict_proba(table))


def test_updating_a_table_of_every_kind_is_fitting_to_it_whole():
    updated = zoo.NaiveBayes().fit(TABLE[:50], Y[:50]).update(TABLE[50:], Y[50:])
    expected = zoo.NaiveBayes().fit(TABLE, Y).predict_proba(TABLE)
    pd.testing.assert_frame_equal(updated.predict_proba(TABLE), expected)
