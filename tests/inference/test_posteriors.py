"""Whole runs against exact answers."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linear_sum_assignment

import ppl_models as zoo
from inference.structure.graph import count
from inference.summing import likelihood
from tests.exact import ExactLDA, assert_agrees, enumerate_structure, named
from tests.programs import SUMMABLE, read_structure

SAMPLERS = [zoo.Gibbs(warmup=100, draws=2500, thin=1), zoo.NUTS(warmup=300, draws=2500, target_accept=0.9)]
TWO_DOCUMENTS = zoo.Corpus.from_tokens([["a", "a"], ["b"]])


def infer(program, data, method, chains=2):
    return zoo.infer(program, data, method, chains=chains, seed=0)


def log_evidence_of_lengths(lengths):
    """A Gamma(1, 0.01) rate makes the sum negative binomial, and the sum's split is multinomial."""
    n, total = len(lengths), sum(lengths)
    return stats.nbinom.logpmf(total, 1, 0.01 / (0.01 + n)) + stats.multinomial.logpmf(
        lengths, total, [1 / n] * n
    )


def test_the_reference_gives_the_known_answers():
    exact = ExactLDA(TWO_DOCUMENTS, 2, 1.0, 1.0)
    assert np.exp(exact.log_evidence) == pytest.approx(1 / 9)
    assert exact.together()[0, 1:] == pytest.approx([3 / 4, 3 / 8])


@pytest.mark.parametrize("method", SAMPLERS, ids=lambda method: method.name)
@pytest.mark.parametrize(
    ("corpus", "priors"),
    [
        (TWO_DOCUMENTS, (2, 1.0, 1.0)),
        (
            zoo.Corpus.from_tokens([["a", "a", "b"], [], ["c", "b", "c"]]),
            (3, [0.2, 0.2, 1.0], [0.1, 0.3, 0.2]),
        ),
    ],
    ids=["flat", "sparse"],
)
def test_samplers_match_enumeration_in_means_and_spreads(method, corpus, priors):
    fit, exact = zoo.LDA(*priors).fit(corpus, method, chains=2, seed=0), ExactLDA(corpus, *priors)
    posterior = fit.idata["posterior"]
    words = posterior["doc_topics"].values @ posterior["topic_words"].values
    mean, mean_square = exact.word_moments()
    assert_agrees(words, mean)
    assert_agrees((words - mean) ** 2, mean_square - mean**2)
    z = fit.draw_assignments().values
    assert_agrees(z[..., None] == z[..., None, :], exact.together())
    rate = stats.gamma(1 + corpus.n_tokens, scale=1 / (0.01 + len(corpus)))
    assert_agrees(posterior["mean_length"], rate.mean())
    assert_agrees((posterior["mean_length"] - rate.mean()) ** 2, rate.var())


def test_nuts_matches_enumeration_through_the_pass_over_counts(monkeypatch):
    monkeypatch.setattr(likelihood, "MOST_DENSE_CELLS", 0)
    posterior = zoo.LDA(2, 1.0, 1.0).fit(TWO_DOCUMENTS, SAMPLERS[1], chains=2, seed=0).idata["posterior"]
    words = posterior["doc_topics"].values @ posterior["topic_words"].values
    assert_agrees(np.stack([words, words**2], 2), ExactLDA(TWO_DOCUMENTS, 2, 1.0, 1.0).word_moments())


@pytest.mark.parametrize("method", SAMPLERS, ids=lambda method: method.name)
@pytest.mark.parametrize("name", SUMMABLE)
def test_samplers_match_enumeration_on_other_structures(method, name):
    structure = read_structure(*SUMMABLE[name])
    states, weights = enumerate_structure(structure)
    counts = [
        structure.plus_observed(count(structure.incomplete, named(structure, state))) for state in states
    ]
    posterior = infer(*SUMMABLE[name], method)["posterior"]
    for table in structure.tables:
        means = [table.family.mean(table.posterior(each)) for each in counts]
        assert_agrees(posterior[table.name], np.tensordot(weights, means, 1))


@pytest.mark.parametrize("method", [*SAMPLERS, zoo.SVI(draws=2500)], ids=lambda method: method.name)
def test_a_flat_dirichlet_with_no_data_treats_all_components_alike(method):
    def flat(ppl):
        ppl.sample("p", ppl.distributions.Dirichlet(np.ones(30)))

    draws = infer(flat, {}, method)["posterior"]["p"].values
    assert_agrees(draws, 1 / 30)
    assert_agrees(draws**2, 2 / (30 * 31))


def test_the_elbo_of_the_words_stays_below_their_evidence():
    fit = zoo.LDA(2, 1.0, 1.0).fit(TWO_DOCUMENTS, "svi", seed=0)
    elbo = fit.idata["traces"]["elbo"].values - log_evidence_of_lengths([2, 1])
    assert np.all((np.log(1 / 9) - 1.5 < elbo) & (elbo < np.log(1 / 9)))


def test_with_one_topic_the_elbo_is_the_evidence():
    corpus = zoo.datasets.bars(20)
    elbo = zoo.LDA(1, eta=0.5).fit(corpus, zoo.SVI(batch_size=7), seed=0).idata["chains"]["score"].values
    evidence = ExactLDA(corpus, 1, 0.1, 0.5).log_evidence + log_evidence_of_lengths(corpus.lengths)
    np.testing.assert_allclose(elbo, evidence, rtol=1e-6)


@pytest.mark.parametrize(("n_topics", "alpha", "eta"), [(3, 1.0, 1.0), (17, 0.1, 0.01), (40, 0.001, 0.001)])
def test_coordinate_ascent_never_lowers_the_elbo(n_topics, alpha, eta):
    method = zoo.SVI(batch_size=None, tolerance=0, max_epochs=60, draws=1)
    elbo = (
        zoo.LDA(n_topics, alpha, eta)
        .fit(zoo.datasets.bars(60), method, seed=0)
        .idata["traces"]["elbo"]
        .values
    )
    assert np.all(np.diff(elbo) > 1e-6 * elbo[:, 1:]), "only float32 rounding may lower it"
    assert np.all(elbo[:, -1] > elbo[:, 0])


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("name", SUMMABLE)
def test_the_elbo_bounds_the_evidence_of_other_structures(name, batch_size):
    structure = read_structure(*SUMMABLE[name])
    states, weights = enumerate_structure(structure)
    counts = structure.plus_observed(count(structure.incomplete, named(structure, states[0])))
    evidence = structure.collapsed_log_density(structure.tables, counts) - np.log(weights[0])
    elbo = infer(*SUMMABLE[name], zoo.SVI(batch_size, tolerance=1e-8, draws=1))["traces"]["elbo"].values
    assert np.all((evidence - 3 < elbo[:, -1]) & (elbo[:, -1] < evidence))
    assert batch_size or np.all(np.diff(elbo) > -1e-10)


def test_minibatches_reach_the_elbo_of_coordinate_ascent():
    model = zoo.LDA(4, 0.3, 0.1)
    corpus = model.simulate(600, 100, 40, seed=0).corpus
    whole, batched = (
        model.fit(corpus, zoo.SVI(size, draws=1), seed=0).idata["chains"] for size in (None, 50)
    )
    assert batched["settled"].all()
    assert float(batched["score"].max()) == pytest.approx(float(whole["score"].max()), rel=1e-3)


@pytest.mark.parametrize("method", ["gibbs", "svi", zoo.NUTS(200, 100)], ids=["gibbs", "svi", "nuts"])
def test_every_method_recovers_the_bars(method):
    found = zoo.LDA(10, alpha=1.0).fit(zoo.datasets.bars(), method, seed=0).topics.to_numpy()
    distances = np.abs(found[:, None] - zoo.datasets.bar_topics().to_numpy()).sum(axis=-1) / 2
    assert distances[linear_sum_assignment(distances)].max() < 0.1


def partly_known_clusters(ppl, doc, word, allowed, learnt):
    dist = ppl.distributions
    with ppl.plate("cluster", 2):
        words = ppl.sample("words", dist.Dirichlet(np.array([[5000.0, 500], [500, 5000]])))
    with ppl.plate("doc", len(allowed)):
        chances = ppl.sample("own", dist.Dirichlet(allowed)) if learnt else allowed
        z = ppl.sample("z", dist.Categorical(chances))
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(words[z[doc]]), obs=word)


@pytest.mark.parametrize("learnt", [False, True])
@pytest.mark.parametrize("method", [zoo.Gibbs(5, 5, 1), zoo.SVI(draws=1), zoo.EM(), zoo.Exact(1)], ids=repr)
def test_no_length_of_evidence_outweighs_a_probability_of_zero(method, learnt):
    """The one document must be in the first cluster, though it has only the second's word."""
    data = {"doc": np.zeros(3000, int), "word": np.ones(3000, int), "allowed": np.array([[1.0, 0]])}
    tree = zoo.infer(partly_known_clusters, data | {"learnt": learnt}, method, chains=1, seed=0)
    np.testing.assert_allclose(tree["posterior_mean"]["words"][0, :, 1], [3500 / 8500, 10 / 11], rtol=1e-4)
