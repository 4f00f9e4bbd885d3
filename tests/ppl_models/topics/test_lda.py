import numpy as np
import pytest

import ppl_models as zoo
from tests.exact import assert_agrees

CORPUS = zoo.Corpus.from_tokens([["a", "b"], [], ["c"]])
QUICK = [zoo.Gibbs(10, 5, 1), zoo.SVI(draws=5), zoo.NUTS(20, 5, max_tree_depth=6)]


def test_simulation_has_the_programs_moments():
    model = zoo.LDA(3, alpha=[0.5, 1.0, 2.5], eta=0.5)
    truth = model.simulate(4000, list("abcde"), mean_length=6, seed=0)
    lengths, (doc, word) = truth.corpus.lengths, truth.corpus.tokens()
    assert_agrees([lengths], 6)
    assert_agrees([(lengths - 6) ** 2], 6)
    assert_agrees([truth.doc_topics], np.array([0.5, 1.0, 2.5]) / 4)
    shares, topics = truth.doc_topics.to_numpy()[doc], truth.topics.to_numpy()[truth.assignments]
    assert_agrees([(np.eye(3)[truth.assignments] - shares) * shares], 0)
    assert_agrees([(np.eye(5)[word] - topics) * topics], 0)


def test_simulation_repeats_with_a_seed_and_draws_the_mean_length_if_none_is_given():
    first, again, other = (zoo.LDA(2).simulate(5, 10, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first.corpus.tokens(), again.corpus.tokens())
    assert first.values["mean_length"] == again.values["mean_length"] != other.values["mean_length"]
    assert zoo.LDA(2).simulate(3, 4, mean_length=1e-9, seed=0).corpus.n_tokens == 0


def test_the_mean_length_is_inferred():
    fit = zoo.LDA(2).fit(zoo.datasets.bars(400, mean_length=30), zoo.Gibbs(5, 100, 1), seed=0)
    low, high = np.quantile(fit.idata["posterior"]["mean_length"], [0.001, 0.999])
    assert 28 < low < 30 < high < 32


@pytest.mark.parametrize("method", QUICK, ids=lambda method: method.name)
@pytest.mark.parametrize(
    ("model", "corpus"),
    [
        (zoo.LDA(5, eta=0.001), zoo.Corpus.from_counts(np.random.default_rng(0).poisson(0.01, (6, 5000)))),
        (zoo.LDA(200), zoo.Corpus.from_tokens([["a", "b", "c"]])),
        (zoo.LDA(300, 1 / 300, 1 / 300), CORPUS),
        (zoo.LDA(1), CORPUS),
    ],
    ids=["sparse prior", "200 topics", "300 topics", "one topic"],
)
def test_extreme_settings_give_finite_rows_that_sum_to_one(model, corpus, method):
    fit = model.fit(corpus, method, chains=2, seed=0)
    for table in (fit.topics, fit.doc_topics, fit.transform(corpus)):
        assert (table > 0).all(axis=None)
        np.testing.assert_allclose(table.sum(axis=1), 1)
    assert all(np.isfinite(array).all() for node in fit.idata.leaves for array in node.data_vars.values())
    assert np.isfinite(fit.log_likelihood()).all()
    assert fit.diagnose().sentences


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: zoo.LDA(0), "n_topics must be from 1"),
        (lambda: zoo.LDA(2.5), "n_topics must be a whole number"),
        (lambda: zoo.LDA(2, alpha=0), "alpha must be between"),
        (lambda: zoo.LDA(2, eta=np.nan), "eta must be between"),
        (lambda: zoo.LDA(2, eta="auto"), "eta must be a number"),
        (lambda: zoo.LDA(2, alpha=[1, 2, 3]), "alpha has 3 values for 2 topics"),
        (lambda: zoo.LDA(2, eta=[1, 2]).fit(CORPUS), "eta has 2 values for 3 words"),
        (lambda: zoo.LDA(2).fit(["some text"]), "Expected a Corpus, not a list"),
        (lambda: zoo.LDA(2).fit(zoo.Corpus.from_counts([[0, 0]])), "no tokens at all"),
        (lambda: zoo.LDA(2).fit(CORPUS, "mcmc"), "Unknown method 'mcmc'. Use one of 'gibbs'"),
        (lambda: zoo.LDA(2).fit(CORPUS, chains=0), "chains must be from 1"),
        (lambda: zoo.LDA(2).fit(CORPUS, seed=-1), "seed must be from 0"),
        (lambda: zoo.LDA(2).fit(CORPUS, memory="1GB"), "memory must be a number"),
        (lambda: zoo.LDA(30_000).fit(zoo.Corpus.from_counts(np.eye(1, 30_000))), "the limit is"),
        (lambda: zoo.Gibbs(draws=0), "draws must be from 1 to 10,000,000"),
        (lambda: zoo.SVI(batch_size=0), "batch_size must be at least 1"),
        (lambda: zoo.NUTS(target_accept=1), "target_accept must be between 0 and 1"),
        (lambda: zoo.LDA(2).simulate(5), "Give a vocabulary"),
        (lambda: zoo.LDA(2).simulate(5, topics=[[0.5, 0.4], [0.5, 0.5]]), "sum to one"),
        (lambda: zoo.LDA(3).simulate(5, topics=np.eye(2)), r"must have shape \(3, 2\)"),
        (lambda: zoo.LDA(2).simulate(10**4, 5, mean_length=1e6), "at most 2,147,483,647 tokens"),
    ],
)
def test_bad_input_is_named_before_any_back_end_starts(call, message, monkeypatch):
    monkeypatch.setattr(zoo.Gibbs, "sampler", None)
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_svi_tells_weak_topics_of_long_documents_apart():
    """From a start that is only noise, every topic would stay the unigram and the ELBO would look settled."""
    truth = zoo.LDA(10, 1.0, 1.0).simulate(3000, 2000, 1000, seed=0)
    train, test = truth.corpus.split(0.1)
    unigram = zoo.Unigram().fit(train, zoo.Exact(1), chains=1).perplexity(test)
    assert zoo.LDA(10, 1.0).fit(train, zoo.SVI(draws=1), chains=1, seed=0).perplexity(test) < 0.99 * unigram
