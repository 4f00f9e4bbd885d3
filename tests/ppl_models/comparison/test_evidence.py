import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import plate, sample
from scipy import stats

import ppl_models as zoo
from inference.backends.annealing import rounds
from inference.structure import UnsupportedProgram
from tests.evidences import PROBLEMS, annealed, lda
from tests.exact import ExactLDA


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda each: each.__name__)
def test_annealing_finds_the_exact_evidence(problem):
    model, data, exact = problem(np.random.default_rng(0))
    found = annealed(model, data)
    assert found.trusted
    assert 0 < found.error < 0.15
    assert abs(found.log - exact) < 4 * found.error


def test_data_may_rule_out_most_of_the_prior():
    def tanks(x):
        most = sample("most", dist.Pareto(1.0, 2.0))
        with plate("tank", len(x)):
            sample("x", dist.Uniform(0, most), obs=x)

    found = zoo.evidence(tanks, {"x": np.linspace(0.5, 4, 10)}, progress=False)
    assert abs(found.log - np.log(2 / 12 / 4**12)) < 4 * found.error < 0.6


def test_a_small_lda_is_summed_with_its_lengths():
    corpus = zoo.Corpus.from_tokens([["a", "b", "a"], ["c", "b"], ["c", "c"]])
    # With its mean integrated out, each length is negative binomial given those before it.
    seen, n = np.r_[0, corpus.lengths.cumsum()[:-1]], np.arange(3)
    lengths = stats.nbinom.logpmf(corpus.lengths, 1 + seen, (0.01 + n) / (1.01 + n)).sum()
    found = zoo.evidence(zoo.LDA(2, 0.3, 0.1), corpus)
    assert (found.log, found.error) == (
        pytest.approx(ExactLDA(corpus, 2, 0.3, 0.1).log_evidence + lengths),
        0,
    )


def test_a_program_of_hidden_draws_alone_is_summed():
    def switch(y):
        with plate("row", len(y)):
            sample("y", dist.Normal(2.0 * sample("on", dist.Bernoulli(0.3)), 1.0), obs=y)

    y = np.linspace(-1, 3, 40)
    exact = np.log(0.7 * stats.norm.pdf(y) + 0.3 * stats.norm.pdf(y, 2)).sum()
    assert zoo.evidence(switch, {"y": y}) == rounds.Evidence(pytest.approx(exact))


@pytest.mark.parametrize("model", [zoo.GaussianMixture(2), zoo.HMM(1)], ids=["mixture", "HMM"])
def test_it_is_a_density_in_the_units_of_the_data(model):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2)), columns=["x", "y"])
    plain, stretched = (zoo.evidence(model, each, progress=False) for each in (table, 10 * table))
    assert plain.log - stretched.log == pytest.approx(16 * np.log(10), abs=1e-3 + 4 * plain.error)


def test_both_routes_agree_on_a_mixture_of_the_zoo():
    table = pd.DataFrame({"x": [-2.1, -1.4, -2.6, 0.3, 1.9, 2.4, 1.1, 2.9]})
    exact, found = zoo.evidence(zoo.GaussianMixture(2), table), annealed(zoo.GaussianMixture(2), table)
    assert abs(found.log - exact.log) < 4 * found.error < 0.6


def test_a_seed_fixes_it_on_any_number_of_workers():
    model, corpus = zoo.LDA(10, 1.0), zoo.datasets.bars(300)
    first, second = (zoo.evidence(model, corpus, effort=1e-3, workers=n) for n in (1, 2))
    assert first == second
    assert not first.trusted
    assert "cannot be trusted" in str(first).replace("\n", " ")


def test_compare_gives_bayes_factors():
    corpus = zoo.Corpus.from_tokens([["a", "b"] * 4, ["c", "d"] * 4] * 3)
    models = {"one": zoo.Unigram(0.1), "two": zoo.MixtureOfUnigrams(2)}
    table = zoo.compare(models, corpus, "exact", progress=False).bayes_factors()
    logs = [zoo.evidence(model, corpus).log for model in models.values()]
    assert table["log_bayes_factor"].tolist() == pytest.approx([logs[0] - logs[1], 0])
    assert table.loc["two", "probability"] > 0.999


def test_models_of_different_events_have_no_bayes_factor():
    corpus = lda(np.random.default_rng(0))[1]
    comparison = zoo.compare([zoo.LDA(2), zoo.PLSA(2)], corpus, zoo.Gibbs(5, 5, 1), progress=False)
    with pytest.raises(ValueError, match="observe different things"):
        comparison.bayes_factors()


def test_what_has_no_evidence_is_refused():
    def flat(y):
        sample("y", dist.Normal(sample("mean", dist.ImproperUniform(dist.constraints.real, (), ()))), obs=y)

    def count(y):
        sample("y", dist.Normal(sample("n", dist.Poisson(3.0))), obs=y)

    with pytest.raises(UnsupportedProgram, match=r"'mean'.*improper"):
        zoo.evidence(flat, {"y": 1.0})
    with pytest.raises(UnsupportedProgram, match=r"'n'.*cannot be listed"):
        zoo.evidence(count, {"y": 1.0})
    with pytest.raises(ValueError, match="effort"):
        zoo.evidence(flat, {"y": 1.0}, effort=0)
