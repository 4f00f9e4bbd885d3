"""Concentrations, and HDP's count and truncation, are found by every method that accepts them."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ppl_models as zoo
from inference.backends.gibbs.pruning import evidence_bound
from inference.backends.svi.merges import Merges
from inference.structure.families import DIRICHLET
from inference.structure.graph import UnsupportedProgram
from inference.summing.tokens import TokenPattern
from tests.exact import enumerate_structure, named
from tests.inference.test_long_runs import kill_at

GIBBS = zoo.Gibbs(500, 20, 2)
METHODS = [GIBBS, "svi", "cvb0", "stream"]
ONE = {"chains": 1, "seed": 0}


@cache
def ten_topics(alpha=0.1, eta=0.05, n_docs=1500, mean_length=30):
    return zoo.LDA(10, alpha, eta).simulate(n_docs, 300, mean_length, seed=1).corpus


def fit_by(model, corpus, method, folder):
    if method == "stream":
        return model.fit(zoo.DiskCorpus.from_parts([corpus], folder / "corpus"), **ONE)
    return model.fit(corpus, method, **ONE)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("alpha", "eta", "length"), [(0.1, 0.05, 8), (0.4, 0.15, 40)], ids=["short", "smooth"]
)
def test_alpha_and_eta_are_found(alpha, eta, length, method, tmp_path):
    fit = fit_by(zoo.LDA(10, "learn", "learn"), ten_topics(alpha, eta, 1500, length), method, tmp_path)
    means = fit.idata["posterior_mean"]
    assert float(means["eta"][0]) == pytest.approx(eta, rel=0.25)
    if length == 8 and method in ("svi", "stream") and 1.2 <= means["alpha"].sum() < 1.5:
        pytest.xfail("Mean field overstates alpha on very short documents, as the manual says.")
    assert float(means["alpha"].sum()) == pytest.approx(10 * alpha, rel=0.2)


def test_cvb0_finds_the_sum_of_alpha_with_an_interval_around_it():
    fit = zoo.LDA(10, "learn").fit(ten_topics(), "cvb0", **ONE)
    low, high = np.quantile(fit.idata["posterior"]["alpha"].sum("topic"), [0.05, 0.95])
    assert 0.85 < low < float(fit.idata["posterior_mean"]["alpha"].sum()) < high < 1.15


@pytest.mark.parametrize("method", ["svi", "cvb0", "variational_em"])
def test_a_learned_alpha_predicts_as_well_as_the_true_one(method):
    train, test = ten_topics().split(0.1, seed=0)
    known = zoo.LDA(10).fit(train, "cvb0", **ONE).perplexity(test)
    fit = zoo.LDA(10, "learn").fit(train, method, **ONE)
    assert float(fit.idata["posterior_mean"]["alpha"].sum()) == pytest.approx(1, rel=0.2)
    assert fit.perplexity(test) < 1.03 * known


@pytest.mark.parametrize("method", ["svi", "cvb0"])
def test_a_prior_that_is_no_product_is_learned_alike(method):
    models = zoo.LDA(10, eta="learn"), zoo.LDA(10, eta="learn", seed_words=[[0]], seed_weight=1)
    fits = (model.fit(ten_topics(eta=0.15), method, **ONE) for model in models)
    plain, seeded = (float(fit.idata["posterior_mean"]["eta"][0]) for fit in fits)
    assert seeded == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize("method", [GIBBS, "svi", "stream"])
def test_hdp_counts_ten_topics(method, tmp_path):
    fit = fit_by(zoo.HDP(40), ten_topics(), method, tmp_path)
    count = fit.topic_count()
    assert 8 <= count.index.min() <= len(fit.topics_in_use()) <= count.index.max() <= 12
    assert count.name == ("probability" if method is GIBBS else "share of restarts")


def test_hdp_drops_topics_that_are_blends_of_others():
    assert zoo.HDP(40).fit(zoo.datasets.bars(500), GIBBS, **ONE).topic_count().idxmax() in (9, 10, 11)


@pytest.mark.parametrize("model", [zoo.HDP(40), zoo.LDA(10, "learn"), zoo.LDA(10, eta="learn")])
def test_a_gaussian_guide_refuses_learned_priors(model):
    with pytest.raises(UnsupportedProgram, match="leave `engine` out"):
        model.fit(ten_topics(), zoo.SVI(engine="numpyro"))


@pytest.mark.parametrize("model", [zoo.HDP(40, eta=0.05), zoo.LDA(10, eta="learn")])
@pytest.mark.parametrize("method", ["em", "variational_em"])
def test_point_estimates_of_topics_refuse_to_count_them_or_learn_their_prior(method, model):
    with pytest.raises(UnsupportedProgram, match="use SVI or Gibbs"):
        model.fit(ten_topics(), method)


def test_cvb0_refuses_to_count_topics():
    with pytest.raises(UnsupportedProgram, match="no objective by which to count"):
        zoo.HDP(40).fit(ten_topics(), "cvb0")


def test_a_merge_is_judged_by_its_change_in_the_bound(monkeypatch):
    monkeypatch.setattr("inference.backends.svi.merges.TRUSTED_GAIN", 1)
    truth, decisions = zoo.LDA(2).simulate(20, 300, 30, seed=1), []
    corpus = truth.corpus
    entries, alpha = corpus.counts.tocoo(), np.array([0.3, 0.6])
    topics = TokenPattern.find(zoo.LDA(2).structure(corpus)).topics

    def tallies(beliefs):
        by_doc, by_word = (np.zeros((size, beliefs.shape[1])) for size in entries.shape)
        for tally, rows in zip((by_doc, by_word), entries.coords, strict=True):
            np.add.at(tally, rows, entries.data[:, None] * beliefs)
        return by_doc, by_word.T

    def bound(beliefs, alpha):
        by_doc, by_topic = tallies(beliefs)
        evidence = DIRICHLET.log_evidence(alpha, by_doc) + DIRICHLET.log_evidence(topics.prior[0], by_topic)
        return evidence - entries.data @ (beliefs * np.log(beliefs)).sum(axis=1)

    first = np.greater(*truth.topics.to_numpy())[entries.col]
    for sureness in np.linspace(0.5, 0.999, 12):
        beliefs = np.where(np.c_[first, ~first], sureness, 1 - sureness)
        merges, (by_doc, by_topic) = Merges("weights", 2), tallies(beliefs)
        for _ in range(2):
            merges.add(entries.data, beliefs, by_doc, alpha)
            merges.judge(topics, by_topic)
        gain = bound(np.ones((entries.nnz, 1)), alpha.sum(keepdims=True)) - bound(beliefs, alpha)
        decisions.append((bool(merges.accepted), gain > 0))
    assert set(decisions) == {(True, True), (False, False)}


def test_the_bound_that_judges_deletions_is_the_joint_less_the_conditionals():
    structure = zoo.LDA(2, 0.4, 0.3).structure(zoo.Corpus.from_tokens([["a", "a"], [], ["b", "a", "c"]]))
    pattern, (states, weights) = TokenPattern.find(structure), enumerate_structure(structure)
    topics = np.array([named(structure, state)["z"] for state in states])
    bounds = np.array([evidence_bound(pattern, z, pattern.shares, pattern.topics) for z in topics])
    differ = topics[:, None] != topics
    conditionals = [weights / ((differ.sum(axis=2) == differ[..., i]) @ weights) for i in range(5)]
    # What is left is the log evidence, whatever the state.
    assert np.ptp(bounds - np.log(weights) + np.log(conditionals).sum(axis=0)) < 1e-6
    assert weights @ (np.log(weights) - np.log(conditionals).sum(axis=0)) < 0


def test_hdp_finds_the_room_that_it_needs(monkeypatch, tmp_path):
    monkeypatch.setattr("ppl_models.topics.hdp.FIRST_ROOM", 2)
    corpus = ten_topics()[:500]
    with warnings.catch_warnings(action="error"):
        fit = zoo.HDP().fit(corpus, GIBBS, **ONE)
    assert 16 <= fit.model.max_topics <= 26
    assert zoo.HDP().structure(corpus).tables[-1].shape == (500, fit.model.max_topics)
    assert 8 <= len(fit.topics_in_use()) <= 12
    fit.save(tmp_path / "fit.nc")
    assert zoo.load(tmp_path / "fit.nc").extend(1).model == fit.model


def test_a_run_killed_among_its_trials_resumes_with_the_same_draws(tmp_path):
    def run(**options):
        return zoo.HDP(30).fit(ten_topics()[:100], zoo.Gibbs(90, 2, 1), **ONE | options)

    place = zoo.Checkpoint(tmp_path, every=0)
    with pytest.MonkeyPatch.context() as patch:
        kill_at(44, patch)
        with pytest.raises(SystemExit):
            run(checkpoint=place)
    assert run(checkpoint=place).idata["traces"].equals(run().idata["traces"])


@pytest.mark.filterwarnings("ignore:The fit uses nearly all")
def test_a_saved_hdp_keeps_its_own_settings_and_carries_on():
    fit = zoo.load(Path(__file__).parents[2] / "saved" / "format-1" / "hdp.nc")
    assert fit.model == zoo.HDP(4, eta=0.05)
    np.testing.assert_array_equal(fit.extend(2).idata["traces/lp"][:, :-2], fit.idata["traces/lp"])
