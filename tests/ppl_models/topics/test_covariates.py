"""The models with covariates, correlation, time, outcomes and keywords find what was simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import ppl_models as zoo

K, N_WORDS, N_DOCS, LENGTH = 4, 80, 600, 50
RNG = np.random.default_rng(0)
TOPICS = RNG.dirichlet(np.full(N_WORDS, 0.08), K)
WORDS = [f"w{i}" for i in range(N_WORDS)]
SIDE, YEAR = np.arange(N_DOCS) % 2, np.arange(N_DOCS) // 2 % 3
ABOUT = pd.DataFrame({"side": np.array(["left", "right"])[SIDE], "year": 2000 + 5 * YEAR})
EFFECT = np.array([1.0, -1.0, 0.0, 0.0])
METHODS = {"gibbs": zoo.Gibbs(500, 40, 4), "svi": zoo.SVI(draws=40)}
each_method = pytest.mark.parametrize("method", METHODS)


def corpus_of(probabilities, length=LENGTH, **columns):
    counts = np.random.default_rng(1).multinomial(length, probabilities)
    return zoo.Corpus.from_counts(counts, WORDS, metadata=ABOUT.assign(**columns))


def dirichlet_shares(alpha=0.3):
    drawn = np.random.default_rng(2).gamma(alpha, size=(N_DOCS, K))
    return drawn / drawn.sum(axis=1, keepdims=True)


def fitted(model, corpus, method, topics=TOPICS):
    """Also its topic for each true one."""
    fit = model.fit(corpus, METHODS[method], chains=1, seed=0)
    distances = abs(topics[:, None] - fit.topics.to_numpy()).sum(axis=2) / 2
    order = linear_sum_assignment(distances)[1]
    assert distances[range(K), order].max() < 0.08
    return fit, order


@cache
def regressed(method):
    corpus = corpus_of(dirichlet_shares(0.3 * np.exp(np.outer(SIDE, EFFECT))) @ TOPICS)
    return fitted(zoo.LDA(K, prevalence="side + year"), corpus, method)


@each_method
def test_prevalence_is_recovered(method):
    fit, order = regressed(method)
    table = fit.coefficients().pivot(index="topic", columns="term", values="mean").iloc[order]
    np.testing.assert_allclose(table["side[T.right]"], EFFECT, atol=0.3)
    np.testing.assert_allclose(table["year"], 0, atol=0.04)


def test_an_empty_new_document_gets_its_groups_shares():
    fit, order = regressed("gibbs")
    new = zoo.Corpus.from_counts(np.zeros((2, N_WORDS), int), WORDS, metadata=ABOUT[1::-1])
    expected = [np.exp(EFFECT) / np.exp(EFFECT).sum(), np.full(K, 1 / K)]
    np.testing.assert_allclose(fit.transform(new).iloc[:, order], expected, atol=0.07)


def test_a_missing_covariate_is_named_with_its_rows():
    corpus = corpus_of(dirichlet_shares() @ TOPICS, year=np.where(np.arange(N_DOCS) == 17, np.nan, YEAR))
    for model in (zoo.LDA(K, prevalence="year"), zoo.DynamicTopics(K, "year"), zoo.SupervisedLDA(K, "year")):
        with pytest.raises(ValueError, match=r"'year'.*17"):
            model.fit(corpus)


@each_method
def test_correlations_prevalence_and_content_are_recovered(method):
    covariance, changed = 2 * np.eye(K), TOPICS.copy()
    covariance[2, 3] = covariance[3, 2] = 1.2
    first, second = np.argsort(-TOPICS[0])[:2]
    changed[0, [first, second]] = changed[0, [first, second]].sum() * np.array([0.15, 0.85])
    rng = np.random.default_rng(3)
    weights = np.exp(np.outer(SIDE, EFFECT) + rng.multivariate_normal(np.zeros(K), covariance, N_DOCS))
    shares, topics = weights / weights.sum(axis=1, keepdims=True), np.stack([TOPICS, changed])
    # In shorter documents a mean field blurs the correlated pair.
    corpus = corpus_of(np.einsum("dk,dkv->dv", shares, topics[SIDE]), 3 * LENGTH)
    mean = np.einsum("dk,dkv->kv", shares, topics[SIDE]) / shares.sum(axis=0)[:, None]
    fit, order = fitted(zoo.CorrelatedTopics(K, "side", content="side"), corpus, method, mean)

    effects = fit.coefficients().query("term != 'Intercept'")["mean"].to_numpy()[order]
    np.testing.assert_allclose(effects - effects.mean(), EFFECT, atol=0.3)
    found = fit.topic_correlations(adjusted=False).to_numpy()[np.ix_(order, order)]
    np.testing.assert_allclose(found, np.corrcoef(shares.T), atol=0.1)
    wording = fit.wording("side", int(order[0]), words=[WORDS[first]])
    assert wording.attrs["source"] == "model"
    np.testing.assert_allclose(wording["probability"], topics[:, 0, first], atol=0.03)


@each_method
def test_a_words_rise_over_time_is_recovered(method):
    word, topics = TOPICS[0].argsort()[-3], np.stack([TOPICS] * 3)
    topics[:, 0, word] *= [0.3, 1, 3]
    topics /= topics.sum(axis=2, keepdims=True)
    corpus = corpus_of(np.einsum("dk,dkv->dv", dirichlet_shares(), topics[YEAR]))
    fit, order = fitted(zoo.DynamicTopics(K, "year", alpha=0.3), corpus, method, topics.mean(axis=0))
    wording = fit.wording("year", int(order[0]), words=[WORDS[word]])
    assert wording["group"].tolist() == ["2000", "2005", "2010"]
    np.testing.assert_allclose(wording["probability"], topics[:, 0, word], atol=0.025)


@each_method
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_response_is_predicted(method, is_binary):
    shares, rng = dirichlet_shares(), np.random.default_rng(4)
    score = shares @ (4 * EFFECT)
    best = 1 / (1 + np.exp(-score)) if is_binary else 100 + score
    y = np.where(rng.random(N_DOCS) < best, "yes", "no") if is_binary else rng.normal(best, 0.5)
    corpus = corpus_of(shares @ TOPICS, y=y)
    fit, order = fitted(zoo.SupervisedLDA(K, "y", alpha=0.3), corpus[:500], method)
    table = fit.coefficients().iloc[order]
    np.testing.assert_allclose(
        table["mean"], 4 * EFFECT + 100 * (not is_binary), atol=1.2 if is_binary else 0.3
    )
    unlabelled = zoo.Corpus.from_counts(corpus.counts[500:], WORDS)
    assert abs(fit.predict(unlabelled) - best[500:]).mean() < (0.07 if is_binary else 0.3)


@each_method
def test_keywords_name_their_topics(method):
    keywords = {name: [WORDS[i] for i in TOPICS[k].argsort()[-3:]] for name, k in (("last", 3), ("first", 0))}
    fit, order = fitted(
        zoo.KeywordTopics(K, keywords, alpha=0.3), corpus_of(dirichlet_shares() @ TOPICS), method
    )
    assert fit.topics.index[order[[3, 0]]].tolist() == ["last", "first"]


def test_merged_named_topics_of_a_regression_are_saved(tmp_path):
    fit, _ = regressed("gibbs")
    merged = fit.named({0: "a", 1: "b"}).merged({"both": ["a", "b"]})
    merged.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(zoo.load(tmp_path / "fit.nc").effects("side"), merged.effects("side"))
    fit.save(tmp_path / "light.nc", draws=False)
    new = fit.corpus[:5]
    pd.testing.assert_frame_equal(zoo.load(tmp_path / "light.nc").transform(new), fit.transform(new))


@pytest.mark.parametrize(
    ("model", "fixed"),
    [
        (zoo.LDA(2, 0.5, 0.5, prevalence="year"), {"coefficients": np.zeros((2, 2))}),
        (zoo.SupervisedLDA(2, "year", 0.5, 0.5), {"coefficients": np.zeros(2), "noise": 1.0}),
    ],
    ids=["prevalence", "supervised"],
)
def test_with_no_coefficients_the_density_is_ldas(model, fixed):
    """Up to the terms of the coefficients and the response, which are then constant."""
    corpus = zoo.Corpus.from_tokens([list("aab"), list("bc"), list("cca")], metadata={"year": [1, 2, 4]})
    plain, own = (each.problem_on(corpus).density for each in (zoo.LDA(2, 0.5, 0.5), model))
    gaps = [
        sum(map(np.sum, own.at(values | fixed).values())) - sum(map(np.sum, plain.at(values).values()))
        for values in map(plain.random_values, range(4))
    ]
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize(
    "model",
    [
        zoo.LDA(2, 1.0, 1.0, prevalence="side"),
        zoo.CorrelatedTopics(2, "side", eta=1.0),
        zoo.DynamicTopics(2, "year"),
    ],
    ids=["prevalence", "correlated", "dynamic"],
)
def test_gibbs_agrees_with_nuts(model):
    texts = [list("aaab"), list("bcc"), list("abab"), list("cccb"), list("aa"), list("bcb")]
    corpus = zoo.Corpus.from_tokens(texts, metadata=ABOUT[:6])
    fits = [
        model.fit(corpus, each, chains=2, seed=0) for each in (zoo.Gibbs(300, 1000, 3), zoo.NUTS(300, 1000))
    ]
    first, second = (np.exp(fit.log_likelihood()).mean(("chain", "draw")) for fit in fits)
    np.testing.assert_allclose(first, second, atol=0.025)
