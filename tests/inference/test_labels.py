"""Matching labels, and what the diagnosis then says."""

import arviz as az
import numpy as np
import pytest

import ppl_models as zoo
from inference.results.diagnosis import diagnose
from inference.results.labels import exchangeable_labels
from inference.results.record import Plan, Record
from inference.results.tree import build_tree
from inference.structure.estimates import Estimate
from inference.structure.graph import draw_tables
from tests.programs import PROGRAMS, read_structure

STRUCTURE = zoo.LDA(10, 1.0).structure(zoo.datasets.bars(30))
BARS = zoo.datasets.bar_topics().to_numpy()
SHARES = np.random.default_rng(0).dirichlet(np.ones(10), 30)


def recorded(state_at, chains=4, steps=200):
    """The tree of chains whose independent draws centre on `state_at(chain, step)`: topics and an order."""
    plan, rng = Plan(STRUCTURE, chains, steps, 1e9), np.random.default_rng(0)
    records = [Record(plan, chain) for chain in range(chains)]
    for chain, record in enumerate(records):
        for step in range(steps):
            topics, order = state_at(chain, step)
            counts = {"topic_words": 3000 * topics[order], "doc_topics": 300 * SHARES[:, order]}
            draw = draw_tables(STRUCTURE.tables, rng, STRUCTURE.plus_observed(counts))
            means = {table.name: Estimate(table, draw[table.name]) for table in STRUCTURE.tables}
            record.trace({"lp": rng.normal() - 10 * np.abs(topics - BARS).sum()}, means)
            record.average(means)
            record.offer(draw.copy)
    tree = build_tree(plan, records, "lp", {}, {})
    tree.attrs |= {"interrupted": 0, "kind": "markov", "options": "{}"}
    return tree


def test_a_chain_with_permuted_topics_is_matched():
    tree = recorded(lambda chain, step: (BARS, np.roll(np.arange(10), 3 * (chain == 2))))
    assert float(az.rhat(tree, var_names="doc_topics")["doc_topics"].max()) < 1.03
    diagnosis = diagnose(tree)
    assert diagnosis.converged
    assert diagnosis.label_switching
    assert "between chains" in repr(diagnosis)


def test_switches_within_a_chain_do_not_blur_its_mean():
    tree = recorded(lambda chain, step: (BARS, np.random.default_rng([chain, step // 10]).permutation(10)))
    means, draws = tree["posterior_mean"]["topic_words"].values, tree["posterior"]["topic_words"].values
    assert np.all(np.sort(means, axis=-1)[..., -5:] > 0.19)
    assert np.abs(draws - means[0]).max() < 0.05
    assert "76 times within" in " ".join(diagnose(tree).sentences)


def test_merged_topics_are_still_flagged_after_matching():
    merged = BARS.copy()
    merged[:2] = BARS[:2].mean(axis=0)
    diagnosis = diagnose(
        recorded(lambda chain, step: (merged if chain == 1 else BARS, np.roll(np.arange(10), chain)))
    )
    assert diagnosis.problems == ("different modes",)
    assert diagnosis.rhat > 1.1


def test_chains_that_drift_together_are_too_short():
    diagnosis = diagnose(
        recorded(
            lambda chain, step: (
                BARS * step / 400 + (1 - step / 400) * BARS**0 / 25 * 0.1 + BARS,
                np.arange(10),
            )
        )
    )
    assert diagnosis.problems == ("too short",)
    assert not diagnosis.label_switching


def test_only_labels_with_equal_priors_trade_places():
    corpus = zoo.datasets.bars(5)
    assert not exchangeable_labels(zoo.LDA(3, [0.1, 0.2, 0.3]).structure(corpus))
    (labels,) = exchangeable_labels(zoo.LDA(3, [0.1, 0.2, 0.1]).structure(corpus))
    tables = {"topic_words": BARS[:3], "doc_topics": np.eye(3)}
    rolled = {"topic_words": BARS[[1, 2, 0]], "doc_topics": np.eye(3)[:, [1, 2, 0]]}
    assert labels.match(rolled, tables).tolist() == [2, 1, 0]


def test_labels_that_some_rows_observe_are_never_permuted():
    def naive_bayes(ppl, label, known, unknown):
        dist = ppl.distributions
        weights = ppl.sample("weights", dist.Dirichlet(np.ones(2)))
        with ppl.plate("class", 2):
            table = ppl.sample("table", dist.Dirichlet(np.ones(2)))
        with ppl.plate("labelled", len(known)):
            ppl.sample("x", dist.Categorical(table[label]), obs=known)
        with ppl.plate("unlabelled", len(unknown)):
            ppl.sample("y", dist.Categorical(table[ppl.sample("c", dist.Categorical(weights))]), obs=unknown)

    assert not exchangeable_labels(
        read_structure(naive_bayes, dict.fromkeys(["label", "known", "unknown"], np.arange(2)))
    )
    (labels,) = exchangeable_labels(read_structure(*PROGRAMS["blocks"]))
    assert [move[:2] for move in labels.axes] == [("chance", 0), ("chance", 1), ("weights", 0)]


def test_two_hundred_sweeps_on_kos_are_not_called_converged(shared_data):
    corpus = zoo.Corpus.read(shared_data / "corpora" / "docword.kos.txt.gz")
    for chains in (1, 2):
        diagnosis = zoo.LDA(20, 0.1, 0.01).fit(corpus, zoo.Gibbs(0, 40, 5), chains=chains, seed=0).diagnose()
        assert "too short" in diagnosis.problems
        assert diagnosis.ess < 20


def test_a_long_enough_run_on_the_bars_is_called_converged():
    assert zoo.LDA(10, 1.0).fit(zoo.datasets.bars(200), zoo.Gibbs(thin=100), seed=0).diagnose().converged


@pytest.mark.parametrize(
    ("method", "problem"),
    [
        (zoo.NUTS(50, 50, max_tree_depth=2), "tree depth"),
        (zoo.NUTS(50, 50, target_accept=0.01), "divergences"),
        (zoo.SVI(max_epochs=2), "too short"),
        (zoo.Gibbs(0, 3, 1), "too short"),
    ],
)
def test_a_badly_set_method_is_diagnosed(method, problem):
    assert problem in zoo.LDA(4).fit(zoo.datasets.bars(20), method, chains=2, seed=0).diagnose().problems


def test_restarts_report_agreement_and_no_rhat():
    diagnosis = zoo.LDA(5).fit(zoo.datasets.bars(200), "svi", chains=8, seed=0).diagnose()
    assert (diagnosis.rhat, diagnosis.ess) == (None, None)
    assert diagnosis.stability < 0.9
    assert "different modes" in diagnosis.problems


@pytest.mark.parametrize("method", ["svi", "em"])
def test_restarts_in_mirror_modes_are_flagged_though_priors_tell_the_labels_apart(method):
    def tests_of_illness(ppl, results, hits):
        dist, tests = ppl.distributions, ppl.plate("test", 4, dim=-1)
        prevalence = ppl.sample("prevalence", dist.Beta(1.0, 1.0))
        with ppl.plate("state", 2, dim=-2), tests:
            rate = ppl.sample("rate", dist.Beta(hits, 5 - hits))
        with ppl.plate("patient", len(results), dim=-2):
            ill = ppl.sample("ill", dist.Bernoulli(prevalence))
            with tests:
                ppl.sample("result", dist.Bernoulli(rate[ill, np.arange(4)]), obs=results)

    rng = np.random.default_rng(0)
    results = rng.random((300, 4)) < np.where(rng.random((300, 1)) < 0.3, 0.85, 0.1)
    data = {"results": results * 1, "hits": np.array([[1.0], [4.0]])}
    tree = zoo.infer(tests_of_illness, data, method, chains=12, seed=0)
    in_main_mode = tree["posterior_mean/prevalence"].values < 0.5
    assert in_main_mode[tree.attrs["best_chain"]]
    assert not in_main_mode.all()
    assert "different modes" in zoo.diagnose(tree).problems
    agreeing = tree.isel(chain=np.flatnonzero(in_main_mode))
    agreeing.attrs["best_chain"] = 0
    assert zoo.diagnose(agreeing).converged
