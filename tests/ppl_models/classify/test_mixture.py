"""Gaussian mixtures, with diagonal and full covariances, and Gaussian columns as one site."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import datasets, metrics, mixture

import ppl_models as zoo
from inference.backends.gibbs import columns
from inference.reading.problem import Problem
from ppl_models.classify.rules import log_predictive
from ppl_models.cli import main
from tests.exact import assert_agrees

FULL = zoo.GaussianMixture(2, covariance="full")
KINDS = "diagonal", "full"
QUICK = zoo.Gibbs(30, 30, 1)
COVARIANCES = np.array([[[4.0, 1.9], [1.9, 1.0]], [[4.0, -1.9], [-1.9, 1.0]]])


def cross(n_rows=(400, 200), seed=0):
    """Two components that differ only in the sign of their correlation."""
    rng = np.random.default_rng(seed)
    parts = [rng.multivariate_normal([50, -3], *each) for each in zip(COVARIANCES, n_rows, strict=True)]
    return pd.DataFrame(np.concatenate(parts), columns=["length", "width"]), np.repeat([0, 1], n_rows)


def blobs(n_rows=60, width=3, gaps=0.0):
    rng = np.random.default_rng(0)
    cells = rng.normal(4 * (np.arange(n_rows) % 2)[:, None], size=(n_rows, width)) * 10.0 ** np.arange(width)
    return pd.DataFrame(cells, columns=[f"x{i}" for i in range(width)]).mask(rng.random(cells.shape) < gaps)


@pytest.mark.parametrize("method", [zoo.Gibbs(150, 50, 1), zoo.SVI(tolerance=1e-6), "em", zoo.NUTS(150, 100)])
def test_full_covariances_find_what_diagonal_ones_cannot(method):
    table, _ = cross()
    fit = FULL.fit(table, method=method, chains=2, seed=0)
    np.testing.assert_allclose(fit.covariances.to_numpy().reshape(2, 2, 2), COVARIANCES, rtol=0.3)
    np.testing.assert_allclose(fit.sds.loc[1] ** 2, np.diag(fit.covariances.loc[1]))
    np.testing.assert_allclose(fit.class_weights, [2 / 3, 1 / 3], atol=0.07)
    assert fit.idata["posterior"]["covariance"].dims == ("chain", "draw", "class", "column", "column_2")
    assert np.ptp(fit.idata["posterior_mean"]["covariance"].values, axis=0).max() < 0.3


def test_the_map_rule_is_the_gaussians_that_the_fit_shows_and_gaps_get_their_marginal():
    table = blobs()
    fit, new = FULL.fit(table, method="em", chains=1, seed=0), blobs(20, gaps=0.4) / 2 + 1
    new.iloc[0] = np.nan
    for place, row in new.iterrows():
        seen, logs = row.notna(), np.log(fit.class_weights.to_numpy())
        for k in range(2) if seen.any() else ():
            own = fit.means.loc[k, seen], fit.covariances.loc[k].loc[seen, seen]
            logs[k] += stats.multivariate_normal(*own).logpdf(row[seen])
        found = fit.predict_proba(new, "map").loc[place]
        np.testing.assert_allclose(found, special.softmax(logs), atol=1e-6)
        np.testing.assert_allclose(special.softmax(fit.contributions(dict(row)).sum()), found, atol=1e-9)


@pytest.mark.parametrize("covariance", KINDS)
def test_the_optimal_rule_is_a_ratio_of_the_programs_evidences(covariance):
    model, table = zoo.GaussianMixture(2, covariance=covariance), cross((6, 6))[0]
    training, evidence = model.read(table, np.arange(12) % 2), []
    for last in range(2):
        relabelled = replace(training, label=np.append(training.label[:-1], last))
        other = Problem(model.program, relabelled.arguments()).structure
        evidence.append(other.collapsed_log_density(other.tables, other.plus_observed({})))
    posterior = replace(training, rows=training.rows[:11]).posterior_given(training.label[:11])
    ours = special.softmax(log_predictive(training.rows[11:], posterior)[0])
    np.testing.assert_allclose(ours, special.softmax(evidence), rtol=1e-8)


@pytest.mark.parametrize("covariance", KINDS)
def test_the_draws_behind_intervals_average_to_the_optimal_rule(covariance):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(18, 3)))
    fit = zoo.GaussianMixture(2, covariance=covariance).fit(table[:12], np.arange(12) % 2)
    # Near the middle, since far rows' probabilities are too skewed for a standard error.
    new = table[12:].mask(np.eye(6, 3, dtype=bool)) / 3
    drawn, _ = fit._belief.drawn_probabilities(fit._read(new), 800, np.random.default_rng(0))
    assert_agrees(drawn[None], fit.predict_proba(new).to_numpy())


def test_one_column_is_the_diagonal_model():
    table, new = blobs(8, 1), pd.DataFrame({"x0": [-1, 2, 7.0]})
    models, labels = (zoo.GaussianMixture(2, covariance=each) for each in KINDS), [0, 1, *[None] * 6]
    one, other = (model.fit(table, labels, zoo.Exact(20), chains=1, seed=0) for model in models)
    assert one.idata["chains/score"].item() == pytest.approx(other.idata["chains/score"].item())
    means = one.idata["posterior_mean/variance"], other.idata["posterior_mean/covariance"][..., 0]
    np.testing.assert_allclose(*means, rtol=1e-5)
    one, other = (fit.model.fit(table, np.arange(8) % 2) for fit in (one, other))
    np.testing.assert_allclose(one.predict_proba(new), other.predict_proba(new))
    np.testing.assert_allclose(one.covariances, other.covariances)


def test_a_diagonal_truth_gets_the_diagonal_models_answer():
    table = blobs(4000)
    one, other = (zoo.GaussianMixture(2, covariance=each).fit(table, method="em", seed=0) for each in KINDS)
    order, its_order = (fit.means["x0"].argsort() for fit in (one, other))
    np.testing.assert_allclose(one.sds.loc[order], other.sds.loc[its_order], rtol=0.005)
    correlations = other.covariances.loc[0] / np.outer(other.sds.loc[0], other.sds.loc[0])
    np.testing.assert_allclose(correlations, np.eye(3), atol=4 / np.sqrt(2000))


@pytest.mark.parametrize("covariance", KINDS)
def test_maximum_likelihood_is_scikit_learns(covariance):
    table, species = datasets.load_iris(return_X_y=True, as_frame=True)
    model = zoo.GaussianMixture(3, covariance=covariance)
    fit = model.fit(table, method=zoo.EM("ml", tolerance=1e-12), chains=4, seed=0)
    options = {"covariance_type": covariance[:4], "reg_covar": 0, "tol": 1e-12, "max_iter": 1000}
    start = {"means_init": fit.means.to_numpy(), "weights_init": fit.class_weights / fit.class_weights.sum()}
    precisions = np.linalg.inv(fit.covariances.to_numpy().reshape(3, 4, 4))
    start["precisions_init"] = precisions if covariance == "full" else np.einsum("kii->ki", precisions)
    theirs = mixture.GaussianMixture(3, **options, **start).fit(table)
    np.testing.assert_allclose(fit.predict_proba(table), theirs.predict_proba(table), atol=1e-3)
    assert metrics.adjusted_rand_score(species, fit.predict(table)) > (0.9 if covariance == "full" else 0.75)


@pytest.mark.parametrize("method", [QUICK, "svi", "em", zoo.EM("ml")])
@pytest.mark.parametrize("shape", ["repeats", "wide", "far apart"])
def test_awkward_tables_are_clustered(shape, method):
    rng, truth = np.random.default_rng(0), np.arange(200 if shape != "wide" else 20) % 2
    apart = 1e5 if shape == "far apart" else 6
    table = pd.DataFrame(rng.normal(apart * truth[:, None], size=(len(truth), 40 if shape == "wide" else 2)))
    if shape == "repeats":
        table = table.assign(copy=table[0], total=table[0] + table[1], constant=7.0, empty=np.nan)
    fit = FULL.fit(table, method=method, chains=2, seed=0)
    assert metrics.adjusted_rand_score(truth, fit.predict(table)) == 1
    assert np.isfinite(fit.predict_proba(table + 0.01)).all(axis=None)
    assert np.isfinite(fit.idata["chains/score"]).all()
    np.testing.assert_allclose(fit.sds[[0, 1]], 1, rtol=0.6 if shape == "wide" else 0.2)


def test_full_covariances_learn_from_whole_rows_and_say_so():
    table = blobs()
    table.iloc[3] = np.nan
    with_empty, without = (FULL.fit(each, method="em", seed=0) for each in (table, table.dropna()))
    np.testing.assert_allclose(with_empty.covariances, without.covariances, rtol=1e-3)
    assert np.isfinite(FULL.fit(table, method=QUICK, chains=1, seed=0).predict_proba(table)).all(axis=None)
    table.loc[5, "x1"] = np.nan
    with pytest.raises(ValueError, match="row 5 lacks 'x1'"):
        FULL.fit(table)
    with pytest.raises(ValueError, match="one mean_weight and one sd_weight"):
        replace(FULL, gaussian_prior={"x0": zoo.GaussianPrior(sd_weight=9)}).fit(blobs())
    with pytest.raises(ValueError, match="covariance"):
        zoo.GaussianMixture(2, covariance="tied")


@pytest.mark.parametrize("labels", [None, [0, 1, 0, 1, *[None] * 56]])
def test_columns_read_at_once_are_those_read_one_by_one(labels):
    table = blobs(gaps=0.2).assign(constant=1, whole=np.arange(60) % 7, huge=1e200 * np.arange(60))
    model = zoo.GaussianMixture(2, gaussian_prior={"x1": zoo.GaussianPrior(mean=3, sd=2)})
    at_once, one_by_one = (model.read(each, labels).rows for each in (table, table.astype("Float64")))
    assert [each.name for each in at_once.columns] == [each.name for each in one_by_one.columns]
    np.testing.assert_allclose(at_once.data[0], one_by_one.data[0], rtol=1e-10)
    np.testing.assert_allclose(at_once.features[0].prior, one_by_one.features[0].prior, rtol=1e-10)
    for bad, message in ((table.assign(x0=np.inf), "is infinite"), (table * 0, "No column varies")):
        with pytest.raises(ValueError, match=message):
            model.read(bad, labels)


@pytest.mark.parametrize("is_collapsed", [True, False])
@pytest.mark.parametrize("model", [zoo.GaussianMixture(2), zoo.NaiveBayes(2)])
def test_one_site_has_the_posterior_of_a_site_for_each_column(model, is_collapsed, monkeypatch):
    monkeypatch.setattr(columns, "MOST_WEIGHED_CELLS", 1000 * is_collapsed)
    table, labels = blobs(9, gaps=0.15) / 10.0 ** np.arange(3) + 0.3, [0, 1, *[None] * 7]
    if isinstance(model, zoo.NaiveBayes):
        model = replace(model, kinds=dict.fromkeys(table, "gaussian"))
        table = table.assign(kind=list("abbabaaba"))
    training = model.read(table, labels)
    assert sum(draw.is_vector for draw in model.structure(table, labels).draws) == 1
    assert ("Nothing is integrated" in repr(zoo.explain(model.program, training.arguments()))) != is_collapsed
    exact = model.fit_to(model.apart(training), zoo.Exact(1), chains=1).idata["posterior_mean"]
    draws = model.fit_to(training, zoo.Gibbs(20, 1000, 1), chains=2, seed=0).idata["posterior"]
    assert "x2_variance" in exact
    for name, mean in exact.data_vars.items():
        assert_agrees(draws[name], mean[0])


def test_columns_named_like_the_joined_sites_are_left_apart():
    table = blobs(30).assign(mean=list("ab") * 15)
    fit = zoo.NaiveBayes(2, dict.fromkeys(blobs(), "gaussian")).fit(table, method="em", chains=1, seed=0)
    assert {"mean_probs", "x0_mean"} <= set(fit.idata["posterior"].data_vars)
    assert metrics.adjusted_rand_score(table["mean"], fit.predict(table)) == 1


@pytest.mark.parametrize("covariance", KINDS)
def test_a_fit_is_saved_extended_and_shown(covariance, tmp_path):
    model, table = zoo.GaussianMixture(2, covariance=covariance), blobs().rename(columns={"x1": "<b>"})
    fit, longer = (model.fit(table, method=zoo.Gibbs(10, n, 1), chains=2, seed=0) for n in (10, 15))
    assert "&lt;b&gt;" in fit._repr_html_()
    fit.save(tmp_path / "fit.nc")
    loaded = zoo.load(tmp_path / "fit.nc")
    assert loaded.model == model
    assert loaded.idata["posterior"].equals(fit.idata["posterior"])
    pd.testing.assert_frame_equal(loaded.covariances, fit.covariances)
    assert loaded.extend(5).idata["posterior"].equals(longer.idata["posterior"])


def test_runs_with_a_site_for_each_column_carry_on(tmp_path):
    saved = zoo.load(Path(__file__).parents[2] / "saved/format-2/gaussian-mixture.nc")
    assert "mean" not in saved.idata["posterior"]
    assert saved.problem.digest == saved.idata.attrs["problem"]
    np.testing.assert_allclose(np.diag(saved.covariances.loc[0]), saved.sds.loc[0] ** 2)

    model, table = zoo.GaussianMixture(2), blobs()
    options = {"chains": 1, "seed": 0, "checkpoint": tmp_path / "run"}
    begun = model.fit_to(model.apart(model.read(table, None)), QUICK, **options)
    assert model.fit(table, method=QUICK, **options).idata["posterior"].equals(begun.idata["posterior"])
    begun.save(tmp_path / "fit.nc")
    carried_on = zoo.load(tmp_path / "fit.nc").extend(2).idata["traces/lp"]
    np.testing.assert_array_equal(carried_on[:, :-2], begun.idata["traces/lp"])


def test_a_comparison_prefers_full_covariances_for_correlated_columns():
    models = {each: zoo.GaussianMixture(2, covariance=each) for each in KINDS}
    methods = {"gibbs": zoo.Gibbs(100, 40, 1), "svi": "svi"}
    comparison = zoo.compare(models, cross()[0], methods, chains=2, seed=0)
    scores = comparison.table["score"].unstack()
    assert (scores.loc["full"] > scores.loc["diagonal"] + 0.2).all()


def test_full_covariances_are_calibrated():
    assert zoo.calibrate(FULL, method=zoo.Gibbs(50, 50, 3), simulations=15, seed=0).passed


def test_the_command_line_takes_full_covariances(tmp_path):
    blobs().to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["-k", "2", "--set", "covariance=full", "--method", "em", "-o", str(tmp_path / "fit.nc")]
    assert not main(["fit", "gaussian-mixture", str(tmp_path / "rows.csv"), *arguments])
    assert zoo.load(tmp_path / "fit.nc").covariances.loc[0].loc["x0", "x1"] != 0
