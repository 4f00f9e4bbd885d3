import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_models as zoo
from tests.ppl_models.comparison.examples import FLIPS, QUICK, Distorted, Langevin, Returning, coin, line


def assert_near(tree, name, mean, sd):
    draws, ess = tree["posterior"][name].values, zoo.diagnose(tree).ess
    assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(ess)
    assert abs(draws.std() / sd - 1) < 4 / np.sqrt(ess)


def test_a_sampler_on_the_density_finds_a_conjugate_posterior():
    tree = zoo.infer(coin, FLIPS, Langevin(), chains=2, seed=0)
    assert_near(tree, "bias", stats.beta(29, 13).mean(), stats.beta(29, 13).std())
    assert tree.attrs["method"] == "langevin"
    assert json.loads(tree.attrs["options"]) == {"step": 0.5, "warmup": 50, "draws": 300}
    assert tree.groups == zoo.infer(coin, FLIPS, QUICK, seed=0).drop_nodes("last_state").groups


def test_a_sampler_takes_a_program_that_is_not_tables_and_draws():
    x = np.linspace(-1, 1, 12)
    tree = zoo.infer(line, {"x": x, "y": 2 * x, "n": 12}, Langevin(), chains=2, seed=0)
    precision = 1 + x @ x
    assert_near(tree, "slope", 2 * x @ x / precision, precision**-0.5)
    slope = tree["posterior"]["slope"].values.astype(float)
    expected = stats.norm.logpdf(slope) + stats.norm.logpdf(2 * x, slope[..., None] * x).sum(axis=-1)
    np.testing.assert_allclose(tree["sample_stats"]["lp"], expected, atol=1e-4)


def test_a_model_with_gaussian_tables_gets_its_usual_fit():
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(np.repeat([-4, 4], [30, 15]))})
    fit = zoo.GaussianMixture(2).fit(table, method=Langevin(step=0.3, draws=50), chains=1, seed=0)
    np.testing.assert_allclose(fit.means["x"], [-4, 4], atol=0.8)


def test_draws_are_thinned_to_the_budget_and_traces_are_not():
    tree = zoo.infer(coin, FLIPS, Distorted(), chains=2, seed=0, memory=2 * 8 * 30)
    assert (tree["posterior"].sizes["draw"], tree["traces"].sizes["draw"]) == (30, 200)


def test_an_approximation_gets_no_rhat():
    class Guess(Distorted):
        is_markov = False

    row = zoo.compare(coin, FLIPS, Guess(), held_out=None).table.loc["guess"]
    assert np.isnan(row["rhat"])
    assert row["mean_error"] < 4 * row["mean_noise"], "the mean of its draws has a Monte Carlo error"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([0.5], "dict of draws"),
        ({"p": [0.5]}, "no draws of"),
        ({"bias": 0.5}, "axis of draws"),
        ({"bias": [[0.5, 0.5]]}, "axis of draws"),
        ({"bias": [np.nan]}, "not finite"),
        ({"bias": [1.5]}, "cannot take"),
    ],
)
def test_a_wrong_answer_is_explained(answer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.infer(coin, FLIPS, Returning(answer), chains=1)


def test_an_option_that_cannot_be_recorded_is_refused_before_the_run():
    @dataclass(frozen=True)
    class Odd(Distorted):
        helper: object = len

    with pytest.raises(TypeError, match="is a builtin_function_or_method"):
        zoo.infer(coin, FLIPS, Odd())
