"""A fit's tables, intervals, network, queries and predictions are of one posterior."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from benchmarks.network_learning import with_gaps
from ppl_models.network import learning, posterior

_ = None
PAIR = zoo.BayesNet([("A", "B")], states=[0, 1])
CHILDREN = [f"x{i}" for i in range(6)]
STAR = zoo.BayesNet([("h", child) for child in CHILDREN], states={"h": [0, 1]})
METHODS = [zoo.Gibbs(50, 200, 1, cross_modes=False), zoo.SVI(draws=200), zoo.EM()]


def name_of(method):
    return method.name


@pytest.fixture
def insurance(shared_data):
    net = zoo.BayesNet.read(shared_data / "networks" / "insurance.bif.gz")
    return zoo.BayesNet.from_arrays(net.states, net.parents, None), *(
        net.sample(300, seed) for seed in (0, 1)
    )


def three_clusters():
    """Each cluster has its own two children on. Two states must merge two of them, in any of three ways."""
    rng = np.random.default_rng(0)
    rows = np.eye(3, dtype=bool).repeat(2, axis=1).repeat(100, axis=0)
    return pd.DataFrame(rows ^ (rng.random(rows.shape) < 0.01), columns=CHILDREN).astype(int)


def test_complete_rows_are_predicted_in_closed_form(insurance):
    graph, rows, new = insurance
    fit = graph.fit(rows, zoo.Exact(100), prior="bdeu", seed=0)
    for node in ("Accident", "MakeModel"):
        exact = fit.network.query(node, new.drop(columns=node))[node]
        pd.testing.assert_frame_equal(fit.predict_proba(new, node), exact)
        for row in range(5):
            answer = fit.query(node, new.iloc[row].drop(node))[node]
            np.testing.assert_allclose(answer["mean"], exact.iloc[row], atol=1e-12)


def test_weights_that_collapse_are_not_used_after_gaps(insurance):
    graph, rows, new = insurance
    rows = with_gaps(rows, 0.2, np.random.default_rng(0))
    fit = graph.fit(rows, zoo.Gibbs(50, 100, 1), prior="bdeu", chains=2, seed=0)
    for node in ("Accident", "MakeModel"):
        gaps = fit.predict_proba(new, node) - fit.network.query(node, new.drop(columns=node))[node]
        assert np.abs(gaps.to_numpy()).max() < 0.1


@pytest.mark.parametrize("gaps", [0, 2])
@pytest.mark.parametrize("method", METHODS, ids=name_of)
def test_a_state_never_seen_under_a_tiny_prior(method, gaps):
    table = pd.DataFrame({"A": [0] * 90 + [1] * 10 + [_] * gaps, "B": 0})
    fit = PAIR.fit(table, method, prior=1e-6, seed=0)
    answer = fit.query("A", {"B": 1})
    np.testing.assert_allclose(answer["A"]["mean"], 0.5, atol=0.01)
    np.testing.assert_allclose(fit.predict_proba(pd.DataFrame({"B": [1]}), "A"), 0.5, atol=0.01)
    assert answer.log_evidence == pytest.approx(np.log(2e-6 / len(table)), abs=0.01)
    if method.name != "em":  # The new row fell under one parent or the other, and that settles it.
        np.testing.assert_allclose(answer["A"][["lower", "upper"]], [[0, 1]] * 2, atol=1e-3)


@pytest.mark.parametrize(("evidence", "do"), [({"B": 1}, None), ({"B": [1, 500]}, {"C": 0})])
def test_intervals_without_weights_are_those_that_sound_weights_give(evidence, do, monkeypatch):
    graph = zoo.BayesNet([("A", "B"), ("C", "A")], states=[0, 1])
    table, prior = pd.DataFrame({"A": [0, 1], "B": 0, "C": 0}), {"B": [[50, 2], [1, 0.1]]}
    fit = graph.fit(table, zoo.Exact(1000), prior=prior, seed=0)
    # Two estimates of a quartile differ with this standard error, as a level.
    error = 2 * np.sqrt(2 * 0.25 * 0.75 / fit.query("A", evidence, do=do).effective_draws)
    inner, outer = (fit.query("A", evidence, do=do, level=0.5 + n * error)["A"] for n in (-4.5, 4.5))
    monkeypatch.setattr(posterior, "MOST_LOG_ERROR", -1)
    updated = fit.query("A", evidence, do=do, level=0.5)
    assert updated.effective_draws == 4000
    assert updated["A"]["lower"].between(outer["lower"], inner["lower"]).all()
    assert updated["A"]["upper"].between(inner["upper"], outer["upper"]).all()


def test_gaps_make_the_tables_depend_on_each_other_and_queries_know_it():
    table = pd.DataFrame({"A": [_] * 6 + [0], "B": [1] * 6 + [0]})
    fit = PAIR.fit(table, zoo.Exact(2000), prior=0.5, seed=0)

    def log_evidence(rows):
        return PAIR.fit(rows, zoo.Exact(1), prior=0.5, chains=1).idata["chains/score"].item()

    truth = np.exp(log_evidence(pd.concat([table, pd.DataFrame({"B": [1]})])) - log_evidence(table))
    answer = fit.query("B")["B"]["mean"][1]
    assert abs(answer - truth) < 4.5 * 0.15 / np.sqrt(8000) < abs(fit.network.query("B")["B"][1] - truth)


@pytest.mark.parametrize("method", METHODS, ids=name_of)
def test_chains_in_different_modes_give_one_answer(method):
    table = three_clusters()
    fit = STAR.fit(table, method, chains=6, seed=0)
    assert "different modes" in fit.diagnose().problems
    for row, node in product([0, 100, 200], ["h", "x0", "x2"]):
        evidence = table.iloc[row].drop(node, errors="ignore")
        answer, exact = fit.query(node, evidence)[node], fit.network.query(node, evidence)[node]
        np.testing.assert_allclose(answer["mean"], exact, atol=0.02)
        np.testing.assert_allclose(fit.predict_proba(table.iloc[[row]], node).iloc[0], exact, atol=0.02)
    for node in STAR.nodes:
        entries = fit.table(node)
        np.testing.assert_array_equal(entries["mean"], fit.network.arrays[node].ravel())
        assert entries["mean"].between(entries["lower"], entries["upper"]).all()
        assert (entries["upper"] - entries["lower"]).max() <= (0 if method.name == "em" else 0.2)
    assert fit.impute()["h"].equals(fit.impute(table)["h"])


@pytest.mark.parametrize("method", METHODS, ids=name_of)
def test_scores_are_of_the_same_posterior(method):
    table = three_clusters()
    fit = STAR.fit(table, method, prior=1e-3, chains=6, seed=0)
    new = pd.DataFrame(product([0, 1], repeat=6), columns=CHILDREN)
    source = posterior.TablePosterior(learning.prepare(STAR, table, 1e-3), fit.draws)
    [scores] = source.scores_by_chain(source.net.codebook.findings(new, None), 200)
    np.testing.assert_allclose(scores, fit.network.log_probability(new), atol=0.5)
