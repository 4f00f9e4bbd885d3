"""What the diagnosis says of predictions, labels and SVI's intervals, and runs with a time budget."""

import inspect
from itertools import count

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import ppl_models as zoo
from inference.results import mixing
from inference.results.judge_restarts import pareto_k
from inference.running import budget
from tests.inference.test_labels import BARS, recorded
from tests.zoo import clusters, line

X = np.random.default_rng(0).normal(size=30)
ON_A_LINE, BARS_CORPUS = {"x": X, "y": 2 * X}, zoo.datasets.bars(60)


def with_slopes(draws):
    tree = zoo.infer(line, ON_A_LINE, zoo.Gibbs(20, draws.shape[1], 1), seed=0, progress=False)
    tree["posterior/slope"].values[:] = draws
    tree["traces/lp"].values[:] = np.random.default_rng(0).normal(size=draws.shape)
    tree["traces/diverging"].values[:] = False
    return tree


def test_the_thresholds_are_arviz_s():
    defaults = {name: each.default for name, each in inspect.signature(az.diagnose).parameters.items()}
    assert defaults["rhat_max"] == mixing.MOST_RHAT


def test_arviz_flags_nothing_that_the_diagnosis_passes_in_silence():
    tree, outcomes = with_slopes(np.zeros((4, 400))), set()
    for seed, memory in enumerate([0, 0, 0.3, 0.5, 0.58, 0.6, 0.62, 0.7, 0.9, 0.99]):
        noise = np.random.default_rng(seed).normal(size=(4, 400))
        tree["posterior/slope"].values[:] = signal.lfilter([1], [1, -memory], noise)
        is_flagged = az.rhat(tree)["slope"] > 1.01 or az.ess(tree)["slope"] < 400
        diagnosis = zoo.diagnose(tree)
        assert bool(is_flagged) == (not diagnosis.converged or "ArviZ" in repr(diagnosis))
        outcomes.add(diagnosis.converged)
    assert outcomes == {True, False}


def test_checking_less_never_earns_a_better_verdict():
    model, method = zoo.LDA(5), zoo.Gibbs(100, 40, 5)
    whole = model.fit(BARS_CORPUS, method, seed=0).diagnose()
    assert not whole.converged
    for less in ({"chains": 1}, {"memory": 1}, {"chains": 2, "memory": 1e5}):
        diagnosis = model.fit(BARS_CORPUS, method, seed=0, **less).diagnose()
        assert not diagnosis.converged
        assert {*diagnosis.converged_labels.get("topic", ())} <= {*whole.converged_labels["topic"]}
    assert not model.fit(BARS_CORPUS, zoo.SVI(tolerance=0.5, batch_size=5), seed=0).diagnose().converged


def test_topics_are_judged_one_by_one():
    merged = BARS.copy()
    merged[:2] = BARS[:2].mean(axis=0)
    tree = recorded(lambda chain, step: (merged if chain else BARS, np.arange(10)))
    diagnosis, words = zoo.diagnose(tree), tree["posterior_mean/topic_words"].values[0]
    assert {*diagnosis.unstable_labels["topic"]} == {*(words @ BARS[:2].T).argmax(axis=0)}
    assert len(diagnosis.converged_labels["topic"]) == 8


def test_predictions_can_converge_in_different_modes():
    """Five topics must share out six blocks of words. Each pair that they can merge is as good a mode."""
    blocks = np.kron(np.eye(6), np.full(5, 0.2))
    corpus = zoo.Corpus.from_counts(np.random.default_rng(0).multinomial(40, np.tile(blocks, (100, 1))))
    model = zoo.LDA(5, 1.0)
    long, short = (model.fit(corpus, each, seed=0) for each in (zoo.Gibbs(), zoo.Gibbs(0, 20, 1)))
    assert long.diagnose().predictions_converged
    assert not long.diagnose().converged
    assert not short.diagnose().predictions_converged


@pytest.mark.parametrize(("variance", "k"), [(0.75, 0.25), (0.1, 0.9)])
def test_pareto_k_is_one_less_the_share_of_the_variance_that_a_gaussian_guide_has(variance, k):
    draws = np.random.default_rng(0).normal(0, variance**0.5, 100_000)
    assert pareto_k(draws**2 / 2 * (1 / variance - 1)) == pytest.approx(k, abs=0.15)


@pytest.mark.parametrize(
    ("program", "data"), [(line, ON_A_LINE), (clusters, {"counts": np.arange(40) % 2 * 60})]
)
def test_svi_is_trusted_where_it_is_nearly_exact(program, data):
    diagnosis = zoo.diagnose(zoo.infer(program, data, "svi", seed=0))
    assert diagnosis.pareto_k <= 0.5
    assert "can be trusted" in " ".join(diagnosis.sentences)


def test_svi_s_intervals_on_topics_are_not_trusted():
    assert zoo.LDA(10, 1.0).fit(BARS_CORPUS, "svi", seed=0).diagnose().pareto_k > 0.7


def test_a_budget_ends_when_the_predictions_converge_with_the_fit_of_that_many_draws():
    model = zoo.LDA(10, 1.0)
    fit = model.fit(BARS_CORPUS, zoo.Gibbs(100, 5, 5), seed=0, time_budget=1e4)
    n_draws = fit.draws.shape[1]
    assert fit.diagnose().predictions_converged
    same, shorter = (model.fit(BARS_CORPUS, zoo.Gibbs(100, n, 5), seed=0) for n in (n_draws, n_draws // 2))
    assert fit.idata["traces"].equals(same.idata["traces"])
    assert not shorter.diagnose().predictions_converged


def test_a_budget_that_is_spent_leaves_the_draws_that_were_asked_for(monkeypatch):
    monkeypatch.setattr(budget, "perf_counter", count(0, 100).__next__)
    fit = zoo.LDA(10, 1.0).fit(BARS_CORPUS, zoo.Gibbs(0, 5, 1), seed=0, time_budget=50)
    assert fit.draws.shape == (4, 5)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (zoo.HMM(2), [list("aabbaabb") * 5]),
        (zoo.GaussianMixture(2), pd.DataFrame({"x": X + 8 * (X > 0)})),
        (zoo.datasets.sprinkler(), zoo.datasets.sprinkler().sample(20, seed=0).mask(np.eye(20, 4) > 0)),
    ],
)
def test_every_family_takes_a_budget(model, data):
    assert (
        model.fit(data, method=zoo.Gibbs(20, 5, 1), seed=0, time_budget=1e3).diagnose().predictions_converged
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "svi"}, "Markov chains"),
        ({"chains": 1}, "two or more"),
        ({"time_budget": -1}, "time_budget"),
    ],
)
def test_a_budget_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        zoo.LDA(2).fit(BARS_CORPUS, **{"time_budget": 1} | options)
