"""Naive Bayes against scikit-learn, its own program and enumeration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import naive_bayes as peers

import ppl_models as zoo
from inference.backends.gibbs.group import GroupPattern
from inference.reading.problem import Problem
from ppl_models.classify.rules import log_predictive
from tests.exact import MOST_ERRORS, assert_agrees, errors
from tests.ppl_models.classify.helpers import documents, first_labels, mixed_table
from tests.zoo import needs_pyro

CASES = {
    "table": (zoo.NaiveBayes(), mixed_table),
    "multinomial": (zoo.NaiveBayes(word_prior=0.5), lambda n: documents(n, n_words=4, length=4)),
    "bernoulli": (zoo.NaiveBayes(text="bernoulli", word_prior=0.5), lambda n: documents(n, 0, 4, 3)),
}


@pytest.mark.parametrize(
    ("text", "peer"), [("multinomial", peers.MultinomialNB), ("bernoulli", peers.BernoulliNB)]
)
def test_the_map_rule_on_text_is_scikit_learns(text, peer):
    (corpus, y), (new, _) = documents(31), documents(10, seed=1)
    theirs = peer(alpha=0.1, class_prior=(np.bincount(y) + 1) / 34).fit(corpus.counts, y)
    ours = zoo.NaiveBayes(text=text).fit(corpus, y).predict_proba(new, rule="map")
    np.testing.assert_allclose(ours, theirs.predict_proba(new.counts), rtol=1e-9)


def test_the_map_rule_on_categories_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, y = rng.integers(4, size=(50, 3)), rng.integers(3, size=50)
    theirs = peers.CategoricalNB(class_prior=(np.bincount(y) + 1) / 53).fit(x, y)
    table = pd.DataFrame(x).astype("category")
    np.testing.assert_allclose(
        zoo.NaiveBayes().fit(table, y).predict_proba(table, "map"), theirs.predict_proba(x)
    )


@pytest.mark.parametrize(
    ("model", "make"), [*CASES.values(), (zoo.NaiveBayes(), lambda n: documents(n, 0, 5, 60))]
)
def test_the_closed_form_is_the_programs(model, make):
    """It is the program's prior plus counts, and the optimal rule is a ratio of the program's evidences."""
    features, y = make(13)
    training = model.read(features, y)
    structure = model.structure(features, y)
    by_site = {table.name.rpartition("_")[0]: table for table in structure.tables}
    sites = ["class", *(feature.site for feature in training.rows.features)]
    for site, ours in zip(sites, training.posterior_given(training.label), strict=True):
        np.testing.assert_allclose(ours, by_site[site].posterior(structure.observed_counts))

    evidence = []
    for last in range(len(training.classes)):
        relabelled = replace(training, label=np.append(training.label[:-1], last))
        other = Problem(model.program, relabelled.arguments()).structure
        evidence.append(other.collapsed_log_density(other.tables, other.plus_observed({})))
    # The priors are scaled to all the rows, so the last one is taken out of the counts alone.
    posterior = replace(training, rows=training.rows[np.arange(12)]).posterior_given(training.label[:12])
    ours = special.softmax(log_predictive(training.rows[np.array([12])], posterior)[0])
    np.testing.assert_allclose(ours, special.softmax(evidence), rtol=1e-8)


def exact_means(model, features, labels):
    return model.fit(features, labels, zoo.Exact(draws=1), chains=1).idata["posterior_mean"]


@pytest.mark.parametrize(
    ("case", "n_labels", "method"),
    [
        *product(["table"], [12], [zoo.Gibbs(0, 800, 1), zoo.SVI(draws=800), zoo.NUTS(200, 800)]),
        *product(CASES, [8], [zoo.Gibbs(50, 1000, 1)]),
        *product(["table", "multinomial"], [8], [zoo.NUTS(200, 1000)]),
    ],
)
def test_methods_agree_with_the_closed_form_and_with_enumeration(case, n_labels, method):
    model, make = CASES[case]
    features, y = make(12)
    labels = first_labels(y, n_labels)
    draws = model.fit(features, labels, method, chains=2, seed=0).idata["posterior"]
    exact = exact_means(model, features, labels)
    for name, mean in exact.data_vars.items():
        assert_agrees(draws[name], mean[0])
    assert errors(draws["class_weights"], exact["class_weights"][0] + 0.04) > MOST_ERRORS


def test_predictions_average_over_the_missing_labels():
    (corpus, y), (new, _) = documents(8, 0, 4, 4), documents(3, 1, 4, 4)
    model = zoo.NaiveBayes(word_prior=0.5)
    expected = []
    for i in range(len(new)):
        both = zoo.Corpus.from_counts(np.vstack([corpus.counts.toarray(), new.counts[[i]].toarray()]))
        fits = (model.fit(both, [*first_labels(y, 5), k], zoo.Exact(1), chains=1) for k in range(3))
        expected.append(special.softmax([fit.idata["chains"]["score"].item() for fit in fits]))
    fits = (
        model.fit(corpus, first_labels(y, 5), zoo.Gibbs(20, 60, 1), chains=1, seed=seed) for seed in range(20)
    )
    assert_agrees(np.array([fit.predict_proba(new) for fit in fits])[None], expected)


@pytest.mark.parametrize("n_labels", [6, 4])
@pytest.mark.parametrize("case", CASES)
def test_the_draws_behind_intervals_average_to_the_optimal_rule(case, n_labels):
    model, make = CASES[case]
    features, y = make(9)
    fit = model.fit(features[:6], first_labels(y[:6], n_labels), zoo.Exact(20), chains=1, seed=0)
    rows, rng = fit._read(features[6:]), np.random.default_rng(0)
    drawn, weights = fit._belief.drawn_probabilities(rows, 3000, rng)
    terms = (3000 * weights[..., None] * drawn)[rng.permutation(3000)]
    assert_agrees(terms[None], fit.predict_proba(features[6:]).to_numpy())


@pytest.mark.parametrize("method", [zoo.Gibbs(20, 200, 1), zoo.SVI(draws=200)])
def test_long_documents_do_not_hang_on_one_draw_of_the_missing_labels(method):
    corpus, y = documents(30, n_words=200, length=3)
    new = zoo.Corpus.from_counts(np.random.default_rng(0).multinomial(3000, np.full(200, 1 / 200), 4))
    fit = zoo.NaiveBayes(word_prior=0.5).fit(corpus, first_labels(y, 6), method, chains=1, seed=0)
    drawn, weights = fit._belief.drawn_probabilities(fit._read(new), 1000, np.random.default_rng(0))
    assert (1 / np.sum(weights**2, axis=0)).min() > 50
    np.testing.assert_allclose(np.einsum("dn,dnk->nk", weights, drawn), fit.predict_proba(new), atol=0.05)


@pytest.mark.parametrize("n_labels", [200, 40, 0])
@pytest.mark.parametrize("method", [zoo.Gibbs(30, 30, 1), "svi", "em"])
def test_tables_predictions_and_intervals_tell_one_story(method, n_labels):
    table, y = mixed_table(200)
    labels = first_labels(y, n_labels) if n_labels else None
    fit = zoo.NaiveBayes(2).fit(table, labels, method, chains=2, seed=0)
    row, (colour, ripe, seeds, size) = table[:1], fit.tables.values()
    joint = fit.class_weights * colour[row["colour"][0]] * ripe[row["ripe"][0]]
    joint *= stats.poisson.pmf(row["seeds"][0], seeds["rate"]) * stats.norm.pdf(
        row["size"][0], *size.T.values
    )
    np.testing.assert_allclose(fit.predict_proba(row, "map").iloc[0], joint / joint.sum(), rtol=1e-5)
    if method != "em":
        ends, rows = fit.intervals(table[:20], prob=0.99), table[:20]
        for found in (fit.predict_proba(rows), fit.predict_proba(rows, "map")):
            assert ((ends["low"] <= found) & (found <= ends["high"])).all(axis=None)


@pytest.mark.parametrize("method", [zoo.Gibbs(20, 20, 1), "svi", "em"])
def test_a_few_labels_name_the_classes_in_every_chain(method):
    corpus, y = documents(300, length=40)
    assert GroupPattern.find(zoo.NaiveBayes().structure(corpus, first_labels(y, 3)))
    fit = zoo.NaiveBayes().fit(corpus, first_labels(y, 3), method, seed=0)
    assert (fit.predict(corpus) == y).mean() > 0.97
    assert np.ptp(fit.idata["posterior_mean"]["word_probs"].values, axis=0).max() < 0.02
    assert "class_as_drawn" not in fit.idata["chains"]


def test_a_few_labels_name_the_classes_of_a_table_in_every_chain():
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    cells = np.where(rng.random((900, 8)) < 0.8, y[:, None], rng.integers(3, size=(900, 8)))
    fit = zoo.NaiveBayes().fit(
        pd.DataFrame(cells).astype("category"), first_labels(y, 6), zoo.Gibbs(20, 5, 1), seed=0
    )
    assert fit.idata["posterior_mean"]["0_probs"].values.argmax(axis=-1).tolist() == [[0, 1, 2]] * 4


@pytest.mark.parametrize("method", [zoo.Gibbs(30, 50, 1), "svi", "em", zoo.NUTS(150, 100)])
def test_a_gaussian_mixture_finds_its_components(method):
    means, sizes = np.array([[0, 1e6], [8, 1e6], [4, 1e6 + 8]]), [150, 100, 50]
    points = np.random.default_rng(0).normal(np.repeat(means, sizes, axis=0))
    fit = zoo.GaussianMixture(3).fit(points, method=method, chains=3, seed=0)
    np.testing.assert_allclose(fit.means, means, atol=4 / np.sqrt(50), rtol=0)
    np.testing.assert_allclose(fit.sds, 1, atol=0.3)
    oracle = special.softmax(np.log(sizes) - ((points[:, None] - means) ** 2).sum(axis=-1) / 2, axis=1)
    sure = oracle.max(axis=1) > 0.99
    assert sure.sum() > 290
    assert fit.predict(points[sure]).tolist() == oracle.argmax(axis=1)[sure].tolist()
    assert np.ptp(fit.idata["posterior_mean"]["0_mean"].values, axis=0).max() < 0.05


@needs_pyro
def test_a_table_of_several_columns_runs_on_pyro():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    table = pd.DataFrame({"flag": rng.random(400) < 0.2 + 0.6 * y, "visits": rng.poisson(1 + 4 * y)})
    exact, on_pyro = (
        zoo.NaiveBayes().fit(table, y, method, chains=1, seed=0).idata["posterior_mean"]
        for method in ("exact", zoo.SVI(engine="pyro", max_epochs=8))
    )
    for name in exact.data_vars:
        np.testing.assert_allclose(on_pyro[name], exact[name], rtol=0.15)
