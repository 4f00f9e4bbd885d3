"""Gaussian priors suit the classes' own scale, and users can set them and the classes' weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as zoo
from ppl_models.adapters import NaiveBayesClassifier
from tests.ppl_models.classify.helpers import first_labels

Y = np.repeat([0, 1, 2], 100)
MEANS = np.array([0, 10, 1000])
POINTS = pd.DataFrame({"x": np.random.default_rng(0).normal(MEANS[Y])})
QUICK = zoo.Gibbs(30, 30, 1)


def assert_found(table, means=MEANS):
    table = table.sort_values("mean")
    np.testing.assert_allclose(table["mean"], means, atol=0.4, rtol=0)
    np.testing.assert_allclose(table["sd"], 1, atol=0.2)


@pytest.mark.parametrize("method", [None, "em", "svi"])
@pytest.mark.parametrize("far", [1000, 10**6])
def test_a_mixture_tells_near_components_apart_beside_a_far_one(method, far):
    points = (POINTS + (far - 1000) * (Y[:, None] == 2)).assign(constant=4)
    assert_found(zoo.GaussianMixture(3).fit(points, method=method, seed=0).tables["x"], [0, 10, far])


@pytest.mark.parametrize("scale", [1, 1e-7, 1e7])
@pytest.mark.parametrize("labels", [Y, [k if i % 100 < 1 else None for i, k in enumerate(Y)]])
def test_classes_keep_their_own_spread_in_any_units(scale, labels):
    fit = zoo.NaiveBayes().fit(scale * POINTS, labels, QUICK, chains=1, seed=0)
    assert_found(fit.tables["x"] / scale)
    np.testing.assert_allclose(fit.predict_proba(pd.DataFrame({"x": scale * MEANS})), np.eye(3), atol=1e-6)


@pytest.mark.parametrize("outlier", [9999, 999_999_999])
@pytest.mark.parametrize("spoilt", [0, 2])
def test_an_outlier_spoils_no_other_class(outlier, spoilt):
    points, others = POINTS.copy(), np.arange(3) != spoilt
    points.iloc[100 * spoilt] = outlier
    assert_found(zoo.NaiveBayes(kinds={"x": "gaussian"}).fit(points, Y).tables["x"][others], MEANS[others])
    found = zoo.NaiveBayes().fit(points, Y).predict_proba(pd.DataFrame({"x": MEANS}))
    assert np.diag(found).min() > 0.95


def test_an_outlier_takes_a_component_of_its_own():
    fit = zoo.GaussianMixture(4).fit(np.append(POINTS, 9999), method=QUICK, seed=0)
    assert_found(fit.tables[0][:3])


@pytest.mark.parametrize("per_column", [False, True])
def test_a_prior_that_is_set_gives_the_textbooks_posterior(per_column):
    prior = zoo.GaussianPrior(mean=50, sd=4, mean_weight=2, sd_weight=6)
    prior = {"x": prior} if per_column else prior
    table, y = POINTS[:200], Y[:200]
    own = table["x"].groupby(y)
    means = (2 * 50 + own.sum()) / 102
    sds = np.sqrt((6 * 16 + 99 * own.var() + 200 / 102 * (own.mean() - 50) ** 2) / 106)
    for fit in (
        zoo.NaiveBayes(gaussian_prior=prior).fit(table, y),
        zoo.NaiveBayes(gaussian_prior=prior).fit(table, y, "em", chains=1),
        zoo.GaussianMixture(2, gaussian_prior=prior).fit(table, y),
        NaiveBayesClassifier(gaussian_prior=prior).fit(table, y).fit_,
    ):
        np.testing.assert_allclose(fit.tables["x"], np.transpose([means, sds]), rtol=1e-5)
    densities = stats.t.logpdf(3, 106, means, sds * np.sqrt(103 / 102))
    np.testing.assert_allclose(fit.predict_proba({"x": 3}).iloc[0], special.softmax(densities))


@pytest.mark.parametrize("n_labels", [40, 30])
@pytest.mark.parametrize("method", [None, QUICK, "em", "svi", zoo.NUTS(30, 30)])
def test_fixed_class_weights_hold_under_every_method(method, n_labels):
    labels, table = first_labels(["a", "b"] * 20, n_labels), POINTS[:40]
    fit = zoo.NaiveBayes(class_weights={"b": 0.1, "a": 0.9}).fit(table, labels, method, chains=1, seed=0)
    assert "class_weights" not in fit.idata["posterior"]
    np.testing.assert_allclose(fit.class_weights, [0.9, 0.1])
    for rule in ("bayes", "map", "gibbs"):
        np.testing.assert_allclose(fit.predict_proba({"x": None}, rule), [[0.9, 0.1]])
    if method != "em":
        np.testing.assert_allclose(fit.intervals({"x": None}, draws=10), [[0.9, 0.1] * 2])


@pytest.mark.parametrize("method", [QUICK, "em"])
@pytest.mark.parametrize("seed", range(4))
def test_a_mixtures_fixed_weights_go_to_the_components_that_they_suit(method, seed):
    points = POINTS["x"][np.r_[:10, 100:130, 200:300]]
    fit = zoo.GaussianMixture(3, class_weights=[0.2, 0.7, 0.1]).fit(points, method=method, seed=seed)
    np.testing.assert_allclose(fit.means["x"], [10, 1000, 0], atol=1)


def test_the_adapter_takes_fixed_weights():
    estimator = NaiveBayesClassifier(class_weights=[0.2, 0.7, 0.1]).fit(POINTS.to_numpy(), Y)
    np.testing.assert_allclose(estimator.predict_proba([[np.nan]]), [[0.2, 0.7, 0.1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"class_weights": [0.5, 0.5]}, r"the classes are \[0, 1, 2\]"),
        ({"class_weights": {0: 0.5, 1: 0.3, 7: 0.2}}, "the classes are"),
        ({"class_weights": [1, 1, 1]}, "sum to 1"),
        ({"class_weights": [1, 0, 0]}, "above 0"),
        ({"class_weights": "balanced"}, "a list or a dict"),
        ({"gaussian_prior": (0, 1)}, "GaussianPrior"),
        ({"gaussian_prior": {"z": zoo.GaussianPrior()}}, r"gaussian_prior names \['z'\]"),
        ({"gaussian_prior": {"x": zoo.GaussianPrior()}, "kinds": {"x": "count"}}, "declared 'count'"),
        ({"kinds": {"x": "lognormal"}}, "declared lognormal"),
        ({"kinds": {"x": "time"}}, "modelled as times"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.NaiveBayes(**settings).fit(POINTS, Y)
