"""Ordinary ways to write a small model, each with a closed form, under Gibbs, SVI and NUTS."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan

import ppl_models as zoo
from tests.exact import assert_agrees

each_method = pytest.mark.parametrize("method", ["gibbs", "svi", "nuts"])


def fit_of(program, data, method):
    return zoo.Model(program).fit(data, method, chains=2, seed=0, progress=False)


def assert_means(fit, **expected):
    for name, mean in expected.items():
        draws = fit.idata["posterior"][name].values
        if fit.idata.attrs["method"] == "svi":
            gaps = np.abs(fit.draws.means()[name] - mean) / draws.std(axis=(0, 1))
            assert gaps.max() < 0.2
        else:
            assert_agrees(draws, mean)


@each_method
def test_sizes_and_masks_come_from_the_data(method):
    def program(g, y):
        mean = numpyro.sample("mean", dist.Normal(jnp.zeros(g.max() + 1), 1.0).to_event(1))
        with numpyro.plate("group", len(np.unique(g))):
            shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(int(np.nanmax(y)) + 1)))
        seen = ~np.isnan(y)
        numpyro.sample("reading", dist.Normal(mean[g[seen]], 1.0), obs=y[seen])
        with numpyro.plate("row", len(y)), handlers.mask(mask=seen):
            numpyro.sample("grade", dist.Categorical(shares[g]), obs=np.nan_to_num(y).astype(int))

    fit = fit_of(program, {"g": [0, 0, 1, 1], "y": [0, np.nan, 2, 2]}, method)
    assert_means(fit, mean=[0, 4 / 3], shares=[[0.5, 0.25, 0.25], [0.2, 0.2, 0.6]])


def step(last, seen):
    level = numpyro.sample("level", dist.Normal(last, 1.0))
    numpyro.sample("y", dist.Normal(level, 1.0), obs=seen)
    return level, None


READINGS, DIFFERENCES = np.array([1.0, 3.0, 2.0]), np.eye(3) - np.eye(3, k=-1)
LEVELS = np.linalg.solve(DIFFERENCES.T @ DIFFERENCES + np.eye(3), READINGS)


@each_method
def test_a_continuous_unknown_stands_inside_scan(method):
    fit = fit_of(lambda y: scan(handlers.scope(step, "walk"), 0.0, y), {"y": READINGS}, method)
    assert_means(fit, **{"walk.level": LEVELS})


def test_a_scope_around_a_scan_is_refused_as_numpyro_would_ignore_its_values():
    with pytest.raises(ValueError, match=r"'walk/level'.*Put the scope inside"):
        fit_of(handlers.scope(lambda y: scan(step, 0.0, y), "walk"), {"y": READINGS}, "nuts")


def coin(y=None):
    numpyro.sample("y", dist.Binomial(10, numpyro.sample("p", dist.Beta(1.0, 1.0))), obs=y)


@each_method
def test_a_coin_with_no_plate_predicts(method):
    fit = fit_of(coin, {"y": 7}, method)
    assert_means(fit, p=8 / 12)
    assert_agrees(fit.predict({"y": None}, draws=100, seed=0)["y"].values, 80 / 12, own_error=0.1)


@each_method
def test_a_table_has_a_row_to_spare(method):
    def program(g, x):
        table = numpyro.sample("table", dist.Dirichlet(np.array([[1.0, 1], [1, 1], [1, 3]])).to_event(1))
        with numpyro.plate("row", len(x)):
            z = numpyro.sample("z", dist.Bernoulli(g))
            numpyro.sample("x", dist.Categorical(table[z]), obs=x)

    fit = fit_of(program, {"g": [0.0, 0.0, 1.0], "x": [0, 0, 1]}, method)
    assert_means(fit, table=[[3 / 4, 1 / 4], [1 / 3, 2 / 3], [1 / 4, 3 / 4]])


def screening(ppl, positive):
    dist = ppl.distributions
    p = ppl.sample("p", dist.Beta(1.0, 1.0))
    with ppl.plate("person", len(positive)):
        ill = ppl.sample("ill", dist.Bernoulli(p))
        ppl.sample("positive", dist.Bernoulli(0.001 + 0.998 * ill), obs=positive)


def two_towns(ppl, scope, a, b):
    for town, positive in (("a", a), ("b", b)):
        with scope(prefix=town):
            screening(ppl, positive)


@each_method
@pytest.mark.parametrize("library", ["numpyro", "pyro"])
def test_a_scopes_slashes_become_dots(method, library, tmp_path):
    ppl = pytest.importorskip(library)
    scope = handlers.scope if ppl is numpyro else pytest.importorskip("pyro.contrib.autoname").scope
    program, data = partial(two_towns, ppl, scope), {"a": [1.0, 1.0], "b": [0.0, 0.0, 1.0]}
    fit_of(program, data, method).save(tmp_path / "fit.nc")
    fit = zoo.load(tmp_path / "fit.nc", model=zoo.Model(program))
    assert_means(fit, **{"a.p": 0.75, "b.p": 0.4})
    assert fit.summary("a/p").equals(fit.summary("a.p"))
    np.testing.assert_allclose(fit.hidden("b/ill")[:, 1], data["b"], atol=0.02)
    assert set(fit.predict(seed=0)) == {"a.positive", "b.positive"}


def pyro_coin(flips, heads=1.0):
    import pyro

    p = pyro.sample("p", pyro.distributions.Beta(heads, 1.0))
    with pyro.plate("flip", len(flips)):
        pyro.sample("flips", pyro.distributions.Bernoulli(p), obs=flips)


class Coin:
    def model(self, flips):
        pyro_coin(flips)


@each_method
def test_a_pyro_program_is_wrapped_and_given_any_type(method):
    pyro, torch = map(pytest.importorskip, ("pyro", "torch"))
    programs = pyro.infer.config_enumerate(pyro_coin), partial(pyro_coin, heads=1.0), Coin().model
    flips = np.array([1, 1, 0, 1, 1, 1])
    for program, given in zip(
        programs, (flips, torch.tensor(flips), torch.tensor(flips).float()), strict=True
    ):
        assert_means(fit_of(program, {"flips": given}, method), p=0.75)


def test_one_name_may_serve_plates_of_two_sizes():
    def program(a, b):
        p = numpyro.sample("p", dist.Beta(1.0, 1.0))
        for name, flips in (("a", a), ("b", b)):
            with numpyro.plate("data", len(flips)):
                numpyro.sample(name, dist.Bernoulli(p), obs=flips)

    fit = fit_of(program, {"a": [1, 1], "b": [0, 1, 1]}, "gibbs")
    assert dict(fit.idata["observed_data"].sizes) == {"data": 2, "data_2": 3}
    assert_means(fit, p=5 / 7)


@pytest.mark.parametrize("method", ["gibbs", "svi"])
def test_every_unknown_may_be_discrete(method, tmp_path):
    def lawn(wet):
        rain = numpyro.sample("rain", dist.Bernoulli(0.2))
        sprinkler = numpyro.sample("sprinkler", dist.Bernoulli(jnp.where(rain, 0.01, 0.4)))
        numpyro.sample("wet", dist.Bernoulli(1 - (1 - 0.8 * rain) * (1 - 0.9 * sprinkler)), obs=wet)

    fit_of(lawn, {"wet": 1}, method).save(tmp_path / "fit.nc")
    fit = zoo.load(tmp_path / "fit.nc", model=zoo.Model(lawn))
    rainy, dry = 0.2 * (0.99 * 0.8 + 0.01 * 0.98), 0.8 * 0.4 * 0.9
    assert fit.hidden("rain")[1] == pytest.approx(rainy / (rainy + dry))
    assert_agrees(fit.draw_hidden("rain").values, rainy / (rainy + dry))
    assert method in repr(fit)
    assert method in fit._repr_html_()
    assert fit.diagnose().converged


@each_method
def test_a_gaussians_parameters_may_be_whole_numbers(method):
    def program(y):
        scale = numpyro.sample("scale", dist.Uniform(1, 3))
        with numpyro.plate("group", len(y)):
            effect = numpyro.sample("effect", dist.Normal(0, scale))
            numpyro.sample("y", dist.Normal(effect, 1), obs=y)

    y, variance = np.array([-2, 1, 3]), 1 + np.linspace(1, 3, 2001) ** 2
    weights = variance**-1.5 * np.exp(-(y @ y) / variance / 2)
    assert_means(fit_of(program, {"y": y}, method), effect=y * np.average(1 - 1 / variance, weights=weights))


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_a_hidden_count_with_no_bound_is_sent_to_gibbs(method):
    def program(seen):
        present = numpyro.sample("present", dist.Poisson(numpyro.sample("rate", dist.Gamma(2.0, 0.3))))
        numpyro.sample("seen", dist.Binomial(present, 0.5), obs=seen)

    with pytest.raises(ValueError, match=r"(?i)'present'.*cannot be listed.*gibbs"):
        fit_of(program, {"seen": 3}, method)
