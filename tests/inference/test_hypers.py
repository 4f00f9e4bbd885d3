"""Sampled hyperparameters: Geweke's test, and Gibbs against NUTS."""

from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats

import ppl_models as zoo
from inference.backends.gibbs.sampler import choose_kernel
from inference.backends.hypers import HyperUpdates, auxiliary
from inference.prediction.forward import simulate
from tests.exact import MOST_ERRORS, assert_agrees, errors
from tests.programs import read_structure
from tests.zoo import TINY

CORPUS = zoo.Corpus.from_counts([[6, 0, 0], [4, 0, 0], [0, 0, 0], [5, 0, 0]])


def log_normal_alpha(ppl, doc, word):
    dist = ppl.distributions
    alpha = ppl.sample("alpha", dist.LogNormal(-1.0, 1.0))
    topic_words = ppl.sample("topic_words", dist.Dirichlet(np.ones((2, 3))).to_event(1))
    doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha * np.ones((4, 2))).to_event(1))
    with ppl.plate("token", len(doc)):
        ppl.sample(
            "w", dist.Categorical(topic_words[ppl.sample("z", dist.Categorical(doc_topics[doc]))]), obs=word
        )


CASES = {
    "learned alpha and eta": (
        lambda: zoo.LDA(2, "learn", "learn").structure(CORPUS),
        lambda rng: {"alpha": rng.exponential(0.1, 2), "eta": np.array(rng.exponential(0.05))},
    ),
    "HDP": (
        lambda: zoo.HDP(3, gamma=2.1, eta=0.05).structure(CORPUS),
        lambda rng: {"alpha": np.array(rng.exponential(5)), "topic_weights": rng.dirichlet(np.full(3, 0.7))},
    ),
    "slice": (
        lambda: read_structure(log_normal_alpha, dict(zip(["doc", "word"], CORPUS.tokens(), strict=True))),
        lambda rng: {"alpha": np.array(rng.lognormal(-1, 1))},
    ),
}


def geweke_errors(case, rounds=700):
    """From a draw of the prior and data, sweeps and hyperparameter updates must keep that joint law."""
    structure, rng = CASES[case][0](), np.random.default_rng(0)
    updates, (*others, w), differences = HyperUpdates(structure), structure.draws, []

    def statistics(values, topic):
        logs = np.concatenate([np.log(values[hyper.name]).ravel() for hyper in structure.hypers])
        return np.r_[logs, logs**2, logs * np.mean(topic[:6] == 0), logs * len(set(topic[:6]))]

    for _ in range(rounds):
        values = CASES[case][1](rng)
        truth = simulate(structure, rng, values)
        kernel = choose_kernel(replace(structure, draws=(*others, replace(w, observed=truth["w"]))))(
            {"z": truth["z"]}
        )
        before = statistics(values, truth["z"])
        for _ in range(3):
            values = updates.sample(values, kernel.counts(), rng)
            list(kernel.sweep(rng, {table.name: table for table in structure.tables_at(values)}, 1.0))
        differences.append(statistics(values, kernel.hidden()["z"]) - before)
    return errors([differences], 0)


@pytest.mark.parametrize("case", CASES)
def test_geweke(case):
    assert geweke_errors(case) < MOST_ERRORS


def test_geweke_fails_if_every_customer_gets_a_table(monkeypatch):
    monkeypatch.setattr(auxiliary, "_tables_filled", lambda concentration, customers, seed: customers)
    assert geweke_errors("learned alpha and eta", rounds=200) > MOST_ERRORS


@pytest.mark.filterwarnings("ignore:The fit uses nearly all")
@pytest.mark.parametrize(
    "model",
    [zoo.LDA(2, "learn", "learn", length="negative_binomial"), zoo.HDP(3, gamma=3, eta=0.5)],
    ids=["LDA", "HDP"],
)
def test_gibbs_and_nuts_agree(model):
    def summaries(method):
        posterior = model.fit(TINY, method, chains=2, seed=0).idata["posterior"]
        hypers = [
            np.sort(np.atleast_3d(posterior[each.name].values), axis=2)
            for each in model.structure(TINY).hypers
        ]
        words = posterior["doc_topics"].values @ posterior["topic_words"].values
        return np.concatenate([*map(np.log, hypers), words.reshape(*words.shape[:2], -1)], axis=2)

    nuts = summaries(zoo.NUTS(400, 3000, target_accept=0.95))
    assert_agrees(
        summaries(zoo.Gibbs(100, 1500, 1)), nuts.mean(axis=(0, 1)), array_stats.mcse(nuts.transpose(2, 0, 1))
    )
