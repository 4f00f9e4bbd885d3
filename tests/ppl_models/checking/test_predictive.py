import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse

import ppl_models as zoo
from inference.prediction.forward import ProgramSimulator, TableSimulator
from inference.reading.problem import Problem
from tests.ppl_models.checking.programs import bags, coin, regression
from tests.zoo import MODELS, TINY

FLIPS = {"flips": np.array([1] * 7 + [0] * 3)}
QUICK = zoo.Gibbs(warmup=5, draws=4, thin=1)
ROWS = pd.DataFrame(
    {"colour": list("rgrgrb"), "legs": [2, 4, 2, 4, 0, 4], "size": [0.1, 1.5, None, 2.0, 0.3, 1.0]}
)


def assert_mean(values, exact):
    values = np.ravel(values)
    assert abs(values.mean() - exact) < 4 * values.std() / np.sqrt(len(values))


def assert_alike(tree, group):
    assert list(tree[group].data_vars) == list(tree["observed_data"].data_vars)
    for name, observed in tree["observed_data"].data_vars.items():
        assert tree[group][name].dims == ("chain", "draw", *observed.dims)
        assert tree[group][name].shape[2:] == observed.shape
        assert np.isfinite(tree[group][name]).all()


def test_a_coin_has_the_beta_binomial_before_and_after_its_flips():
    before = zoo.prior_predictive(coin, FLIPS, draws=2000, seed=0)
    heads = before["prior_predictive"]["heads"].sum("flip")
    assert_mean(heads == 0, 1 / 11)
    assert_mean(heads * before["prior"]["chance"], 10 / 3)
    idata = zoo.infer(coin, FLIPS, "exact", seed=0)
    heads = zoo.posterior_predictive(idata, coin, FLIPS, seed=0)["posterior_predictive"]["heads"].sum("flip")
    assert_mean(heads, 10 * 8 / 12)
    assert_mean(heads * (heads - 1), 90 * 8 * 9 / (12 * 13))


@pytest.mark.parametrize("name", MODELS)
def test_every_topic_model_is_replicated(name):
    model = zoo.HDP(30) if name == "`HDP`" else MODELS[name][0]  # One of three topics warns that it is full.
    fit = model.fit(TINY, QUICK, chains=2, seed=0)
    after = zoo.posterior_predictive(fit, draws=3, seed=0)
    assert_alike(after, "posterior_predictive")
    assert after["observed_data"]["w"].values.tolist() == TINY.tokens()[1].tolist()
    assert "posterior_predictive" not in fit.idata


@pytest.mark.parametrize(
    ("model", "data", "settings"),
    [
        (zoo.LDA(2), TINY, {}),
        (zoo.HDP(30), TINY, {}),
        (zoo.NaiveBayes(), ROWS, {"labels": ["a", "b", None, "b", "a", None]}),
        (zoo.NaiveBayes(text="bernoulli"), TINY, {"labels": list("aba")}),
        (zoo.GaussianMixture(2), ROWS[["size"]], {}),
        (zoo.datasets.asia(), zoo.datasets.asia().sample(9, seed=0).iloc[:, 1:-1], {"prior": 2.0}),
    ],
)
def test_the_prior_is_laid_out_like_the_posterior(model, data, settings):
    fit = model.fit(data, method=QUICK, chains=1, seed=0, **settings)
    before = zoo.prior_predictive(model, data, draws=4, seed=0, **settings)
    assert before["prior"].to_dataset().coords.equals(fit.by_site["posterior"].to_dataset().coords)
    for name, draws in fit.by_site["posterior"].data_vars.items():
        assert before["prior"][name].sizes == draws.sizes
    assert_alike(before, "prior_predictive")
    assert_alike(zoo.posterior_predictive(fit, draws=2, seed=0), "posterior_predictive")


def test_children_follow_their_replicated_parents_and_gaps_are_left_out():
    copy = {"no": [1, 0], "yes": [0, 1]}
    net = zoo.BayesNet(
        [("a", "b"), ("b", "c")], {"a": [0.5, 0.5], "b": copy, "c": copy}, states=["no", "yes"]
    )
    table = net.sample(12, seed=0)
    table.loc[:2, "b"], table.loc[10:, "c"] = None, None
    tree = zoo.posterior_predictive(net.fit(table, QUICK, seed=0), seed=0)
    new = tree["posterior_predictive"]
    assert new["b_seen"].values.tolist() == list(range(3, 12))
    assert tree["observed_data"]["c"].values.tolist() == table["c"].cat.codes[:10].tolist()
    assert (new["a"].values != tree["observed_data"]["a"].values).any()
    np.testing.assert_array_equal(new["b"], new["a"][..., 3:])
    np.testing.assert_array_equal(new["c"], new["a"][..., :10])


def test_the_structure_and_the_program_draw_alike():
    model, rng = zoo.PLSA(2, symmetric=True), np.random.default_rng(0)
    problem = Problem(model.program, model.data(TINY))
    given = {"topic_weights": rng.dirichlet([3, 3])}
    given |= {name: rng.dirichlet(np.ones(3) / 2, 2) for name in ("topic_docs", "topic_words")}
    exact = np.einsum("k,kd,kw->dw", *given.values())
    for kind in (ProgramSimulator, TableSimulator):
        simulate = kind(problem, ["d", "w"])
        pairs = np.concatenate(
            [3 * each["d"] + each["w"] for each in (simulate(rng, given) for _ in range(800))]
        )
        found = np.bincount(pairs, minlength=9).reshape(3, 3) / len(pairs)
        assert np.all(np.abs(found - exact) < 4 * np.sqrt(exact / len(pairs)))


def test_counts_keep_their_totals():
    data = {"counts": np.array([[3, 0, 1], [0, 2, 7]]), "total": np.array([4, 9])}
    tree = zoo.posterior_predictive(zoo.infer(bags, data, "exact", seed=0), bags, data, draws=20, seed=0)
    counts = tree["posterior_predictive"]["counts"].values
    assert (counts.sum(axis=-1) == [4, 9]).all()
    assert counts.std(axis=1).all()


def test_a_point_estimate_gets_many_replicates_and_a_seed_fixes_them():
    fit = zoo.LDA(2).fit(TINY, "em", chains=1, seed=0)
    tree = zoo.posterior_predictive(fit, seed=0)
    assert tree["posterior_predictive"].sizes["draw"] == 100
    assert tree.identical(zoo.posterior_predictive(fit, seed=0))
    assert not tree.identical(zoo.posterior_predictive(fit, seed=1))


def test_the_poisson_length_fails_on_real_text_where_the_negative_binomial_does_much_better():
    lengths = zoo.datasets.state_of_the_union().lengths[::20]
    corpus, ratio = zoo.Corpus.from_counts(sparse.csr_array(lengths[:, None])), {}
    for length in ("poisson", "negative_binomial"):
        fit = zoo.LDA(1, length=length).fit(corpus, zoo.Gibbs(30, 40, 1), chains=1, seed=0)
        tree = zoo.posterior_predictive(fit, var_names="length", draws=40, seed=0)
        assert list(tree["observed_data"].data_vars) == ["length"]
        ratio[length] = tree["posterior_predictive"]["length"].std("doc") / lengths.std()
    assert ratio["poisson"].max() < 0.3
    assert ratio["negative_binomial"].min() > 0.6


def test_arviz_takes_the_results_as_they_stand():
    data = {"x": np.linspace(-1, 1, 20), "y": np.linspace(-1, 1, 20) ** 3}
    before = zoo.prior_predictive(regression, data, draws=300, seed=0)
    noise = before["prior_predictive"]["y"].values - before["prior"]["slope"].values[..., None] * data["x"]
    assert_mean(noise**2, 0.25)
    after = zoo.posterior_predictive(zoo.Unigram().fit(TINY, seed=0), var_names="length", seed=0)
    for plot in (
        az.plot_ppc_dist(before, group="prior_predictive", num_samples=3),
        az.plot_ppc_tstat(after, t_stat="std"),
        az.plot_ppc_rootogram(after),
    ):
        figure = plot.viz["figure"].item()
        assert figure.axes[0].has_data()
        pyplot.close(figure)


def test_draws_stay_within_the_budget():
    tree = zoo.prior_predictive(coin, FLIPS, var_names="heads", memory=400)
    assert tree["prior_predictive"]["heads"].nbytes == 400
    assert "10 draws, not 500" in tree.attrs["thinning"]
    assert "prior" not in tree
    with pytest.raises(ValueError, match="the budget is memory=400"):
        zoo.prior_predictive(coin, FLIPS, draws=11, memory=400)


def test_bad_input_is_refused():
    idata = zoo.infer(coin, FLIPS, zoo.Exact(5), chains=1, seed=0)
    with pytest.raises(TypeError, match="with its program and data"):
        zoo.posterior_predictive(idata)
    with pytest.raises(ValueError, match="needs draws of 'slope'"):
        zoo.posterior_predictive(idata, regression, {"x": np.ones(2), "y": np.ones(2)})
    with pytest.raises(ValueError, match=r"some of \['heads'\], not \['chance'\]"):
        zoo.posterior_predictive(idata, coin, FLIPS, var_names="chance")
    with pytest.raises(TypeError, match="Give the data"):
        zoo.prior_predictive(zoo.LDA(2))


@pytest.mark.parametrize("y", [7, np.array([7, 6, 8])])
def test_what_was_observed_may_be_none(y):
    def binomial(ppl, y):
        p = ppl.sample("p", ppl.distributions.Beta(1.0, 1.0))
        ppl.sample("y", ppl.distributions.Binomial(10, p), obs=y)

    idata = zoo.infer(binomial, {"y": y}, zoo.Exact(1000), chains=2, seed=0)
    checks = zoo.posterior_predictive(idata, binomial, {"y": None}, seed=0)
    drawn = checks["posterior_predictive"]["y"]
    assert drawn.shape == (2, 1000)
    assert drawn.mean() == pytest.approx(10 * (np.sum(y) + 1) / (10 * np.size(y) + 2), abs=0.2)
    assert ("observed_data" in checks) == (np.ndim(y) == 0)


def test_with_none_the_covariates_may_be_new():
    def line(ppl, x, y=None):
        slope = ppl.sample("slope", ppl.distributions.Normal(0.0, 10.0))
        with ppl.plate("point", len(x)):
            ppl.sample("y", ppl.distributions.Normal(slope * x, 0.1), obs=y)

    x = np.linspace(1, 2, 5)
    idata = zoo.infer(line, {"x": x, "y": 2 * x}, zoo.NUTS(50, 100), chains=1, seed=0)
    np.testing.assert_allclose(zoo.posterior_predictive(idata, line, {"x": x})["observed_data"]["y"], 2 * x)
    drawn = zoo.posterior_predictive(idata, line, {"x": [10.0, -10.0]}, seed=0)["posterior_predictive"]["y"]
    np.testing.assert_allclose(drawn.mean(("chain", "draw")), [20, -20], atol=0.3)
