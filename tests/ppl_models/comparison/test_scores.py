"""Scores against answers worked out another way."""

from itertools import product

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as zoo
from tests.ppl_models.comparison.examples import FLIPS, QUICK, Distorted, coin, line
from tests.zoo import clusters


def scored(*arguments, **options):
    comparison = zoo.compare(*arguments, **{"chains": 2, "reference": None} | options)
    assert not comparison.failures
    return comparison


def test_topic_models_share_a_split_and_score_as_their_perplexity():
    corpus = zoo.datasets.bars(60)
    models = [zoo.Unigram(), zoo.MixtureOfUnigrams(3), zoo.PLSA(3), zoo.HDP(60), zoo.LDA(10, alpha=1.0)]
    comparison = scored(models, corpus, QUICK, seed=3)
    assert comparison.test.ids.equals(corpus.split(0.2, seed=3)[1].ids)
    for key, fit in comparison.fits.items():
        assert fit.corpus.ids.equals(comparison.train.ids)
        assert comparison.table.loc[key, "perplexity"] == pytest.approx(
            fit.perplexity(comparison.test, seed=3)
        )
    assert comparison.best == ("LDA(n_topics=10)", "gibbs")
    unigram = comparison.table.loc["Unigram", "gibbs"]
    assert unigram["difference"] < -2 * unigram["difference_se"]


def test_a_program_is_split_by_rows_and_differences_are_paired():
    comparison = scored(coin, FLIPS, ["exact", "em"], held_out=0.25)
    train, test = comparison.train["flips"], comparison.test["flips"]
    assert (len(train), len(test), train.sum() + test.sum()) == (30, 10, 28)
    exact = stats.bernoulli.logpmf(test, (train.sum() + 1) / 32)
    np.testing.assert_allclose(comparison.pointwise["em"], exact, atol=1e-5)
    table = comparison.table
    assert table.loc["em", "score_se"] == pytest.approx(stats.sem(exact), rel=1e-4)
    gaps = comparison.pointwise["exact"] - comparison.pointwise["em"]
    assert table["difference_se"].max() == pytest.approx(stats.sem(gaps))


def test_a_rows_hidden_draws_are_summed_out_with_every_constant():
    new = np.array([0, 7, 20])
    comparison = scored(clusters, {"counts": [1, 2, 0, 15, 22, 1]}, "em", held_out={"counts": new}, chains=1)
    point = comparison.fits["em"]["posterior"].isel(chain=0, draw=0)
    expected = np.log(stats.poisson.pmf(new[:, None], point["rate"].values) @ point["weights"].values)
    np.testing.assert_allclose(comparison.pointwise["em"], expected, rtol=1e-5)
    assert "per day" in str(comparison)


def test_a_count_of_rows_follows_the_split():
    x = np.linspace(-1, 1, 20)
    comparison = scored(line, {"x": x, "y": 2 * x, "n": 20}, zoo.SVI(max_epochs=3, draws=20))
    assert (comparison.train["n"], comparison.test["n"]) == (16, 4)
    slopes, test = comparison.fits["svi"]["posterior"]["slope"].values.reshape(-1, 1), comparison.test
    expected = np.log(stats.norm.pdf(test["y"], slopes * test["x"]).mean(axis=0))
    np.testing.assert_allclose(comparison.pointwise["svi"], expected, rtol=1e-5)


def test_a_program_with_an_unknown_for_each_row_is_split_only_if_asked():
    def coins(ppl, flips):
        with ppl.plate("coin", len(flips)):
            bias = ppl.sample("bias", ppl.distributions.Beta(1.0, 1.0))
            ppl.sample("seen", ppl.distributions.Bernoulli(bias), obs=flips)

    comparison = scored(coins, FLIPS, QUICK)
    assert comparison.test is None
    assert "'bias' is an unknown of each row" in " ".join(str(comparison).split())
    with pytest.raises(ValueError, match="no scores"):
        comparison.plot()
    with pytest.raises(ValueError, match="cannot be scored by rows"):
        zoo.compare(coins, FLIPS, score="loo")
    # A new coin's bias has its prior.
    np.testing.assert_allclose(scored(coins, FLIPS, QUICK, held_out=0.2).pointwise, np.log(0.5), atol=0.1)


def test_new_groups_are_scored_whole_with_their_own_unknowns_integrated_out():
    def classes(ppl, group, y, n_groups):
        dist = ppl.distributions
        centre = ppl.sample("centre", dist.Normal(0.0, 1.0))
        with ppl.plate("group", n_groups):
            effect = ppl.sample("effect", dist.Normal(centre, 1.0))
        with ppl.plate("pupil", len(y)):
            ppl.sample("y", dist.Normal(effect[group], 1.0), obs=y)

    data = {"group": np.arange(9) % 3, "y": np.linspace(0, 2, 9), "n_groups": 3}
    new = {"group": np.array([0, 0, 1, 1]), "y": np.array([0.0, 1.0, 3.0, 2.0]), "n_groups": 2}
    comparison = scored(classes, data, zoo.NUTS(100, 200), held_out=new)
    # Each group's mean has variance 4/3 about the centre, so the centre has precision 13/4.
    exact = stats.multivariate_normal(np.full(2, 9 / 13), np.eye(2) + 1 + 4 / 13)
    assert comparison.pointwise.index.name == "group"
    np.testing.assert_allclose(comparison.pointwise["nuts"], exact.logpdf(new["y"].reshape(2, 2)), atol=0.15)


def test_a_method_is_scored_by_its_own_draws_though_the_predictive_is_known():
    comparison = scored(zoo.Model(coin), FLIPS, {"right": Distorted(), "low": Distorted(-4.0)})
    heads = comparison.test["flips"] == 1
    assert (comparison.pointwise["low"][heads] < comparison.pointwise["right"][heads] - 0.3).all()
    assert comparison.fits["right"].model == zoo.Model(coin)


def test_programs_are_ranked_only_if_they_observe_the_same_values():
    def lopsided(ppl, flips):
        bias = ppl.sample("bias", ppl.distributions.Beta(1.0, 30.0))
        with ppl.plate("flip", len(flips)):
            ppl.sample("heads", ppl.distributions.Bernoulli(bias), obs=flips)

    def twice(ppl, flips):
        bias = ppl.sample("bias", ppl.distributions.Beta(1.0, 1.0))
        with ppl.plate("flip", len(flips)):
            ppl.sample("seen", ppl.distributions.Bernoulli(bias), obs=flips)
            ppl.sample("again", ppl.distributions.Bernoulli(bias), obs=flips)

    assert scored([coin, lopsided], FLIPS, "em").best == ("coin", "em")
    with pytest.raises(ValueError, match=r"coin and twice read the data differently.*seen, again"):
        zoo.compare([coin, twice], FLIPS, "em")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=60)
    colour = np.where(rng.random(60) < 0.2 + 0.6 * z, "red", "blue")
    return pd.DataFrame({"x": rng.normal(20 * z, 8), "n": rng.poisson(2 + 3 * z), "colour": colour, "z": z})


def test_a_classifier_is_scored_on_the_classes_of_held_out_rows(table):
    comparison = scored(zoo.NaiveBayes(), table, ["exact", "em"], labels="z")
    truth = table["z"][comparison.test.index].to_numpy()
    chances = comparison.fits["em"].predict_proba(comparison.test).to_numpy()
    np.testing.assert_allclose(comparison.pointwise["em"], np.log(chances[range(12), truth]), atol=1e-5)
    assert comparison.table.loc["em", "accuracy"] == np.mean(chances.argmax(axis=1) == truth)
    held_out = table.loc[comparison.test.index]
    given = scored(zoo.NaiveBayes(), table.drop(held_out.index), "em", labels="z", held_out=held_out)
    np.testing.assert_allclose(given.pointwise["em"], comparison.pointwise["em"])


def test_a_text_classifier_is_scored_at_its_posterior_mean():
    corpus = zoo.datasets.bars(30)
    labels = np.arange(30) % 2
    comparison = scored(zoo.NaiveBayes(), corpus, "exact", labels=labels)
    chances = comparison.fits["exact"].predict_proba(comparison.test, rule="map").to_numpy()
    truth = labels[corpus.ids.get_indexer(comparison.test.ids)]
    np.testing.assert_allclose(comparison.pointwise["exact"], np.log(chances[range(6), truth]), atol=1e-3)


def test_clusters_are_scored_by_the_density_in_the_columns_own_units(table):
    comparison = scored(zoo.NaiveBayes(n_classes=2), table[["x", "n"]], "em", chains=1)
    fit, test = comparison.fits["em"], comparison.test
    density = stats.norm.pdf(test[["x"]], fit.tables["x"]["mean"], fit.tables["x"]["sd"])
    density *= stats.poisson.pmf(test[["n"]], fit.tables["n"]["rate"])
    np.testing.assert_allclose(comparison.pointwise["em"], np.log(density @ fit.class_weights), rtol=1e-4)


def test_networks_are_scored_on_rows_with_gaps(table):
    rows = table[["z", "colour"]].assign(colour=table["colour"].where(table.index % 4 > 0))
    nets = {"linked": zoo.BayesNet([("z", "colour")]), "apart": zoo.BayesNet(["z", "colour"])}
    comparison = scored(nets, rows, "em", held_out=0.4, prior=0.5)
    for key, fit in comparison.fits.items():
        np.testing.assert_allclose(
            comparison.pointwise[key], fit.network.log_probability(comparison.test), atol=1e-5
        )
    assert comparison.best == ("linked", "em")


def test_loo_of_a_coin_is_the_exact_one_and_arviz_reads_it():
    comparison = scored(coin, FLIPS, ["exact", "svi"], score="loo", chains=4)
    exact = np.where(FLIPS["flips"], np.log(28 / 41), np.log(12 / 41))
    row = comparison.table.loc["exact"]
    assert abs(row["score"] - exact.mean()) < 4 * row["score_mcse"]
    assert comparison.pareto_k["exact"].max() == row["pareto_k"] < 0.7
    assert arviz_stats.loo(comparison.fits["exact"]).elpd == pytest.approx(40 * row["score"], abs=0.02)
    assert np.isnan(comparison.table.loc["svi", "score"])
    assert "leaving out one flip" in str(comparison)


def test_loo_integrates_a_left_out_documents_shares_out():
    documents = [[0, 0], [1, 1], [0, 0], [], [1, 1], [0, 1]]

    def log_evidence(documents):
        doc, word = np.repeat(range(len(documents)), list(map(len, documents))), np.concatenate(documents)
        topic = np.eye(2)[list(product(range(2), repeat=len(doc)))]

        def rows(owners, prior):
            return special.betaln(*(prior + owners).T).sum(axis=0) - owners.shape[1] * special.betaln(
                prior, prior
            )

        in_docs = np.einsum("snk,nd->sdk", topic, np.eye(len(documents))[doc])
        in_topics = np.einsum("snk,nv->skv", topic, np.eye(2)[word.astype(int)])
        return special.logsumexp(rows(in_docs, 0.5) + rows(in_topics, 1.0))

    rests = [documents[:place] + documents[place + 1 :] for place in range(6)]
    exact = log_evidence(documents) - np.array(list(map(log_evidence, rests)))
    corpus = zoo.Corpus.from_tokens([["ab"[word] for word in words] for words in documents])
    comparison = scored(zoo.LDA(2, alpha=0.5, eta=1.0), corpus, zoo.Exact(250), score="loo", chains=8)
    row = comparison.table.loc["exact"]
    assert abs(row["score"] - exact.sum() / 10) < 4 * row["score_mcse"] < 0.04
    assert comparison.pointwise["exact"][3] == 0

    by_token = scored(zoo.LDA(2, alpha=0.5, eta=1.0), corpus, "exact", score="loo", leave_out="token")
    assert by_token.pareto_k.index.name == "token"
    assert len(by_token.pareto_k) == 10
