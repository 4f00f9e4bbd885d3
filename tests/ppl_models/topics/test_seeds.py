"""A seeded topic is about its seeds or says that it is not, and shows only what the documents say."""

import numpy as np
import pytest

import ppl_models as zoo
from tests.ppl_models.topics.test_learned_priors import ONE, fit_by

TRUTH = zoo.LDA(20).simulate(600, 2000, 50, seed=1)
TOPICS, COUNTS = TRUTH.topics.to_numpy(), TRUTH.corpus.counts.toarray()
THEME = 3
IS_RARE = (COUNTS.sum(axis=0) >= 2) & (COUNTS.sum(axis=0) <= 8)
RARE = np.argsort(-TOPICS[THEME] / TOPICS.sum(axis=0) * IS_RARE)[:3].tolist()
COMMON = np.argsort(-TOPICS[THEME])[:3].tolist()
GIBBS = zoo.Gibbs(300, 40, 2)
METHODS = [GIBBS, "svi", "cvb0", "em", zoo.EM("ml"), "variational_em", "stream"]


def with_scattered_words(rate):
    """Three more words, which fall on documents at random."""
    scattered = np.random.default_rng(0).poisson(rate, (len(COUNTS), 3))
    return zoo.Corpus.from_counts(np.c_[COUNTS, scattered]), [2000, 2001, 2002]


@pytest.mark.parametrize("method", METHODS)
def test_rare_seeds_find_their_theme_and_are_shown_at_their_true_share(method, tmp_path):
    fit = fit_by(zoo.LDA(20, seed_words=[RARE]), TRUTH.corpus, method, tmp_path)
    topic, summary = fit.topics.loc[0], fit.summary()
    assert np.argmax(np.sqrt(TOPICS) @ np.sqrt(topic)) == THEME
    assert summary.loc[0, "anchored"] is True
    assert "not anchored" not in fit.diagnose().problems
    assert topic[RARE].sum() * summary.loc[0, "share"] * COUNTS.sum() < 1.1 * COUNTS[:, RARE].sum()
    assert not set(RARE) & set(fit.top_words(10).loc[0])


def test_common_seeds_lead_their_topic_in_any_place():
    fit = zoo.LDA(20, eta="learn", seed_words={7: COMMON}).fit(TRUTH.corpus, GIBBS, **ONE)
    assert set(COMMON) <= set(fit.top_words(5).loc[7])
    assert fit.summary()["anchored"].dropna().to_dict() == {7: True}


@pytest.mark.parametrize("method", [GIBBS, "svi", "stream"])
@pytest.mark.parametrize("rate", [0.03, 1], ids=["rare", "everywhere"])
def test_seeds_with_no_theme_are_reported_wherever_the_topic_is_shown(rate, method, tmp_path):
    corpus, seeds = with_scattered_words(rate)
    fit = fit_by(zoo.LDA(20, seed_words=[seeds]), corpus, method, tmp_path)
    fit.save(tmp_path / "fit.nc")
    if method == "stream":
        (tmp_path / "corpus").rename(tmp_path / "moved")
    fit = zoo.load(tmp_path / "fit.nc")
    assert fit.summary().loc[0, "anchored"] is False
    assert "not anchored" in fit.diagnose().problems
    assert "not anchored" in fit._repr_html_()
    assert "not anchored" in zoo.plots.top_words(fit, topics=[0]).axes[0].get_title("left")


def test_pseudo_counts_do_not_make_chains_look_alike():
    corpus, seeds = with_scattered_words(0.01)
    model = zoo.LDA(20, seed_words=[seeds], seed_weight=10_000)
    fit = model.fit(corpus, zoo.Gibbs(100, 5, 1), chains=2, seed=0)
    first, second = (row / np.linalg.norm(row) for row in (fit.topics_of(0)[0], fit.topics_of(1)[0]))
    assert fit.summary().loc[0, "stability"] == pytest.approx(first @ second)
    assert fit.topics.loc[0, seeds].sum() < 0.9 < fit.idata["posterior_mean/topic_words"][0, 0, seeds].sum()


@pytest.mark.parametrize(
    "method",
    ["gibbs", "svi", "cvb0", "em", zoo.EM("ml"), zoo.EM("ml", True), "variational_em", "laplace"],
    ids=str,
)
@pytest.mark.parametrize("seeds", [(), [[1]]], ids=["plain", "seeded"])
def test_tables_intervals_and_transform_agree(seeds, method):
    corpus = zoo.LDA(3, 0.3).simulate(60, 30, 15, seed=1).corpus
    fit = zoo.LDA(3, 0.5, seed_words=seeds).fit(corpus, method, chains=2, seed=0)
    top = fit.top_words(5).to_numpy()
    shown, low, high = (
        np.take_along_axis(table, top, axis=1)
        for table in (fit.topics.to_numpy(), *np.quantile(fit.topic_draws(), [0.05, 0.95], axis=0))
    )
    assert np.all(np.diff(shown) <= 0)
    assert np.all((low - 1e-6 <= shown) & (shown <= high + 1e-6))
    assert np.abs(fit.transform(corpus) - fit.doc_topics).to_numpy().mean() < 0.015
