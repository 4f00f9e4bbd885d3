"""Whole runs of programs that are not all tables and draws."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from numpyro import deterministic, plate, sample
from scipy import special, stats

import ppl_models as zoo
from inference.structure import UnsupportedProgram

QUIET = {"seed": 0, "progress": False}
Y = np.array([-2.1, -1.4, -2.6, 0.3, 1.9, 2.4, 1.1, 2.9])


def mixture(y):
    weights = sample("weights", dist.Dirichlet(np.array([1.0, 2.0])))
    loc = sample("loc", dist.Normal(np.array([-2.0, 2.0]), 1.0))
    deterministic("gap", loc[1] - loc[0])
    with plate("point", len(y)):
        sample("y", dist.Normal(loc[sample("z", dist.Categorical(weights))], 1.0), obs=y)


def assert_mean(draws, expected):
    draws = np.asarray(draws, float)
    assert abs(draws.mean() - expected) < 4 * draws.std() / array_stats.ess(draws, method="mean") ** 0.5


def mixture_means():
    """By enumeration, since given the labels all is conjugate."""
    z = np.array(list(itertools.product([0, 1], repeat=len(Y))))
    logs, means = special.betaln(1 + (z == 0).sum(1), 2 + z.sum(1)), []
    for label, centre in enumerate([-2.0, 2.0]):
        precision, total = 1 + (z == label).sum(1), centre + (z == label) @ Y
        logs += total**2 / precision / 2 - np.log(precision) / 2
        means.append(total / precision)
    return special.softmax(logs) @ np.stack([(2 + z.sum(1)) / (3 + len(Y)), means[1] - means[0]], 1)


@pytest.mark.parametrize("uncollapsed", [(), ["weights"]])
def test_a_table_gives_one_posterior_collapsed_or_not(uncollapsed):
    method = zoo.Gibbs(draws=2000, thin=5, uncollapsed=uncollapsed)
    posterior = zoo.infer(mixture, {"y": Y}, method, **QUIET)["posterior"]
    weight, gap = mixture_means()
    assert_mean(posterior["weights"][..., 1], weight)
    assert_mean(posterior["gap"], gap)
    text = str(zoo.explain(mixture, {"y": Y}, method))
    assert (
        ("1. z: collapsed Gibbs, because" in text) == ("Integrated out: weights" in text) == (not uncollapsed)
    )
    assert "2. loc: NUTS and HMC, because" in text


def test_a_zoo_model_takes_uncollapsed_tables():
    corpus, model = zoo.datasets.bars(60), zoo.LDA(10, alpha=1.0)
    usual, drawn = (
        model.fit(corpus, zoo.Gibbs(400, 20, uncollapsed=names), chains=1, **QUIET)
        for names in ((), "topic_words")
    )
    assert drawn.idata["posterior"].sizes == usual.idata["posterior"].sizes
    assert drawn.perplexity(corpus) == pytest.approx(usual.perplexity(corpus), rel=0.05)


def test_only_a_conjugate_table_can_be_uncollapsed():
    with pytest.raises(ValueError, match=r"'loc', but the program's conjugate tables are \['weights'\]"):
        zoo.infer(mixture, {"y": Y}, zoo.Gibbs(uncollapsed=["loc"]))
    with pytest.raises(TypeError, match="names of sites"):
        zoo.Gibbs(uncollapsed=True)


def test_workers_checkpoints_and_extension_change_no_draw(tmp_path):
    model, data = zoo.Model(mixture), {"y": Y}
    whole = model.fit(data, zoo.Gibbs(draws=30, thin=5), workers=2, **QUIET)
    short = model.fit(data, zoo.Gibbs(draws=20, thin=5), workers=1, checkpoint=tmp_path / "run", **QUIET)
    short.save(tmp_path / "fit.nc")
    extended = zoo.load(tmp_path / "fit.nc", model=model).extend(10, progress=False)
    xr.testing.assert_equal(extended.idata["posterior"].dataset, whole.idata["posterior"].dataset)


def test_a_time_that_is_only_compared_is_slice_sampled():
    def switch(counts):
        time = sample("time", dist.Uniform(0.0, len(counts)))
        rate = sample("rate", dist.Gamma(1.0, 0.3).expand([2]))
        sample("counts", dist.Poisson(jnp.where(np.arange(len(counts)) < time, rate[0], rate[1])), obs=counts)

    counts = np.array([5, 4, 6, 3, 2, 3, 1, 0, 2, 1])
    sums, sizes = np.cumsum(counts), np.arange(1, 11)
    logs = sum(
        special.gammaln(1 + s) - (1 + s) * np.log(0.3 + n)
        for s, n in [(sums, sizes), (sums[-1] - sums, 10 - sizes)]
    )
    tree = zoo.infer(switch, {"counts": counts}, zoo.Gibbs(draws=1000, thin=2), **QUIET)
    assert_mean(tree["posterior/time"], special.softmax(logs) @ (sizes - 0.5))


def test_a_hidden_count_with_no_bound_is_sampled_and_stored():
    def census(seen):
        sample(
            "seen", dist.Binomial(sample("n", dist.Poisson(60.0)), sample("p", dist.Beta(4.0, 4.0))), obs=seen
        )

    n = np.arange(41, 200)
    weights = stats.poisson.pmf(n, 60) * stats.betabinom.pmf(41, n, 4, 4)
    tree = zoo.infer(census, {"seen": 41}, zoo.Gibbs(draws=2000, thin=20), **QUIET)
    assert_mean(tree["posterior/n"], weights @ n / weights.sum())


@pytest.mark.parametrize("noise", [1e-3, 10.0])
def test_group_effects_lie_in_no_funnel_whether_their_data_are_strong_or_weak(noise):
    def groups(y):
        spread = sample("spread", dist.HalfNormal(3.0))
        effect = sample(
            "effect", dist.Normal(sample("mean", dist.Normal(100.0, 5.0)), spread).expand([len(y)])
        )
        sample("y", dist.Normal(effect, noise), obs=y)

    grid = np.linspace(0.001, 15, 3000)
    logs = [
        stats.multivariate_normal(np.zeros(8), 25 + (s**2 + noise**2) * np.eye(8)).logpdf(Y) for s in grid
    ]
    tree = zoo.infer(groups, {"y": 100 + Y}, zoo.Gibbs(draws=1000, thin=1), **QUIET)
    assert_mean(tree["posterior/spread"], special.softmax(logs - grid**2 / 18) @ grid)
    assert array_stats.ess(tree["posterior/spread"].values) > 800


def test_a_program_with_nothing_continuous_has_its_hidden_draws():
    def known(y):
        sample("y", dist.Normal(2.0 * sample("z", dist.Bernoulli(0.5).expand([len(y)])), 1.0), obs=y)

    fit = zoo.Model(known).fit({"y": Y}, **QUIET)
    np.testing.assert_allclose(fit.hidden("z")[:, 1], special.expit(2 * Y - 2), rtol=1e-6)
    with pytest.raises(ValueError, match="continuous unknown"):
        zoo.infer(known, {"y": Y}, "nuts")


def outside_the_support(y):
    sample("y", dist.LogNormal(sample("loc", dist.Normal())), obs=y)


def hidden_totals(y):
    sample(
        "y",
        dist.Normal(sample("n", dist.Multinomial(9, np.ones(8) / 8)), sample("s", dist.HalfNormal())),
        obs=y,
    )


def sorted_draws(y):
    z = sample("z", dist.Bernoulli(0.5).expand([20_000]))
    sample("y", dist.Normal(jnp.sort(z)[:8] + sample("loc", dist.Normal())), obs=y)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (outside_the_support, r"'y'.*data lie in its support"),
        (hidden_totals, r"'n'.*a Categorical for each"),
        (sorted_draws, r"'z'.*`sort`.*by hand"),
    ],
)
def test_what_cannot_run_is_refused_by_site_with_advice(program, message):
    with pytest.raises(UnsupportedProgram, match=message):
        zoo.infer(program, {"y": Y})


@pytest.mark.parametrize("method", ["gibbs", "svi", "nuts"])
def test_a_site_far_from_zero_is_found_and_keeps_its_digits(method):
    def clocks(t):
        start = sample("start", dist.Normal(1.7e9, 1e3))
        with plate("clock", len(t)):
            shown = sample("shown", dist.Normal(start, 1.0))
            sample("t", dist.Normal(shown, 1.0), obs=t)

    tree = zoo.infer(clocks, {"t": 1.7e9 + 37 + Y}, method, **QUIET)
    drawn = tree["posterior"]["start"] - 1.7e9 - 37
    if method != "svi":
        tree["posterior"]["start"].values[0] += 5
        assert zoo.diagnose(tree).rhat > 1.2
    assert (float(drawn.mean()), float(drawn.std())) == pytest.approx(
        (Y.mean(), (2 / len(Y)) ** 0.5), abs=0.1
    )


def test_a_conjugate_mean_far_from_zero_keeps_its_digits():
    def clock(t):
        variance = sample("variance", dist.InverseGamma(2.0, 2.0))
        start = sample("start", dist.Normal(1e7, jnp.sqrt(variance)))
        with plate("reading", len(t)):
            sample("t", dist.Normal(start, jnp.sqrt(variance)), obs=t)

    drawn = zoo.infer(clock, {"t": 1e7 + Y}, **QUIET)["posterior"]["start"]
    assert len(np.unique(drawn)) == drawn.size
    assert_mean(drawn - 1e7, Y.sum() / 9)


@pytest.mark.parametrize("method", ["gibbs", "svi", "nuts"])
def test_a_mixture_of_one_component_is_a_plain_model(method):
    def lone(y):
        loc = sample("loc", dist.Normal(np.zeros(1), 1.0))
        with plate("point", len(y)):
            sample("y", dist.Normal(loc[sample("z", dist.Categorical(np.ones(1)))], 1.0), obs=y)

    fit = zoo.Model(lone).fit({"y": Y}, method, **QUIET)
    assert fit.summary().iloc[0, :2].tolist() == pytest.approx([Y.sum() / 9, 1 / 3], abs=0.06)
    assert (fit.hidden("z") == 1).all()
