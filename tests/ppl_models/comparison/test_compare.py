import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from inference.reading.problem import Problem
from inference.results.labels import matched_sites
from tests.ppl_models.comparison.examples import FLIPS, QUICK, Distorted, Returning, coin

TIMES = "seconds|per_second"
ODD = "<script>$x_1$=1+1"


def untimed(table):
    return table.drop(columns=table.filter(regex=TIMES).columns)


def test_a_known_shift_and_stretch_are_measured_against_the_exact_posterior():
    methods = {
        "right": Distorted(),
        "moved": Distorted(shift=0.5),
        "narrow": Distorted(stretch=0.5),
        "em": "em",
    }
    comparison = zoo.compare(coin, FLIPS, methods, held_out=None, chains=8)
    assert comparison.references == {"coin": "exact (reference)"}
    table = comparison.table
    right, moved, narrow, point = (table.loc[name] for name in methods)
    assert right["mean_error"] < 4 * right["mean_noise"] < 0.2
    assert abs(moved["mean_error"] - 0.5) < 4 * moved["mean_error_mcse"] < 0.2
    assert abs(narrow["width_ratio"] - 0.5) < 4 * narrow["width_ratio_mcse"] < 0.1
    assert point[["rhat", "ess_per_second", "width_ratio"]].isna().all()
    assert right["ess_per_second"] == pytest.approx(right["ess"] / right["seconds"])
    assert comparison.by_variable.loc[("moved", "bias"), "mean_error"] == moved["mean_error"]


def test_errors_from_one_seed_agree_with_the_spread_over_seeds():
    def row(**options):
        method = Distorted(shift=1.0, draws=60)
        return zoo.compare(coin, FLIPS, method, reference=zoo.Exact(60), held_out=None, **options).table.iloc[
            0
        ]

    singles, together = pd.DataFrame([row(seed=seed) for seed in range(12)]), row(repeats=12)
    for name in ("mean_error", "width_ratio"):
        assert together[name] == pytest.approx(singles[name].mean())
        assert together[f"{name}_mcse"] == pytest.approx(singles[name].sem())
        # The log of a ratio of standard deviations with 11 and 36 degrees of freedom has an error of 0.24.
        assert abs(np.log(singles[name].std() / np.sqrt(np.mean(singles[f"{name}_mcse"] ** 2)))) < 3 * 0.24
    assert together["seconds_mcse"] > 0


def test_labels_are_matched_across_methods():
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(np.repeat([-5, 5], 40))})
    model = zoo.GaussianMixture(2)
    drawn = model.fit(table, method=QUICK, chains=1, seed=0).idata["posterior"]

    def replay(order):
        """The first component is made the heavier, so that it keeps its number."""
        sites = {name: values.values[0][:, order] for name, values in drawn.data_vars.items()}
        return Returning(sites | {"class_weights": np.tile([0.501, 0.499], (50, 1))})

    methods = {"one": replay([0, 1]), "other": replay([1, 0])}
    comparison = zoo.compare(model, table, methods, reference="one", held_out=None, chains=1)
    one, other = (fit.idata["posterior_mean"]["x_mean"].values[0] for fit in comparison.fits.values())
    np.testing.assert_array_equal(one, other[::-1])
    assert comparison.by_variable.loc[("other", "mean"), "mean_error"] < 1e-4
    panel = comparison.plot_posteriors("mean", {"class": 0, "column": "x"}).axes
    assert len(panel) == 1
    np.testing.assert_array_equal(*(line.get_ydata() for line in panel[0].lines))


def test_matching_turns_a_beta_over_when_its_own_cells_are_the_labels():
    def two_coins(ppl, flips):
        dist = ppl.distributions
        chance = ppl.sample("chance", dist.Beta(1.0, 1.0))
        with ppl.plate("coin", 2):
            bias = ppl.sample("bias", dist.Beta(1.0, 1.0))
        with ppl.plate("flip", len(flips)):
            which = ppl.sample("which", dist.Bernoulli(chance))
            ppl.sample("seen", dist.Bernoulli(bias[which]), obs=flips)

    reference = {"chance": np.array(0.3), "bias": np.array([0.1, 0.8])}
    swapped = {"chance": np.array(0.7), "bias": np.array([0.8, 0.1])}
    matched = matched_sites(Problem(two_coins, FLIPS).structure, swapped, swapped, reference)
    for name, values in reference.items():
        np.testing.assert_allclose(matched[name], values)


@pytest.fixture(scope="module")
def bars():
    methods = {"short": zoo.Gibbs(30, 20, 1), ODD: zoo.Gibbs(64, 64, 2), "svi": "svi", "exact": "exact"}
    return zoo.compare(zoo.LDA(2, alpha=1.0), zoo.datasets.bars(20), methods, chains=2, budgets=[1 / 4])


def test_a_failure_loses_nothing_else_and_a_markov_method_stands_in_for_exact(bars):
    assert list(bars.failures) == ["exact"]
    assert "joint values" in bars.failures["exact"]
    assert list(bars.fits) == ["short", ODD, "svi"]
    assert bars.table.loc["exact", "verdict"] == "failed"
    assert list(bars.references.values()) == [bars.table["ess"].idxmax()]
    assert bars.table["score"].count() == 3
    assert bars.table["mean_error"].count() == 2


def test_each_point_of_a_curve_is_a_whole_shorter_run(bars):
    curve = bars.curves().loc[ODD]
    short = zoo.LDA(2, alpha=1.0).fit(bars.train, zoo.Gibbs(16, 16, 2), chains=2, seed=0)
    assert curve["score"].tolist() == pytest.approx(
        [-np.log(short.perplexity(bars.test)), bars.table["score"][ODD]]
    )


def test_names_stay_text_everywhere(bars):
    assert ODD in str(bars)
    assert "<script>" not in bars._repr_html_()
    assert "&lt;script&gt;$x_1$" in bars._repr_html_()
    for figure in (bars.plot(), bars.plot_scores(), bars.plot_posteriors()):
        figure.canvas.draw()
        texts = [each.get_text() for each in figure.findobj(lambda each: hasattr(each, "get_text"))]
        assert any(r"\$x_1\$" in text for text in texts)


def test_coords_that_are_not_by_dimension_are_explained(bars):
    with pytest.raises(ValueError, match=r"coords must be a dict by \['topic', 'word'\], not 3"):
        bars.plot_posteriors("topic_words", 3)


def test_a_comparison_can_be_pickled(bars):
    assert str(pickle.loads(cloudpickle.dumps(bars))) == str(bars)


class Elsewhere(Executor):
    """Not a pool of threads, so jobs and results reach it pickled."""

    def __init__(self, working=1000, error=RuntimeError("lost")):  # noqa: B008
        self.working, self.error = working, error

    def submit(self, function, *arguments):
        future, self.working = Future(), self.working - 1
        if self.working < 0:
            future.set_exception(self.error)
        else:
            future.set_result(function(*arguments))
        return future


ROWS = pd.DataFrame({"a": list("xyxxy") * 4, "b": list("uvuvv") * 4})
CASES = {
    "program": (coin, FLIPS, {}),
    "topics": (zoo.LDA(2), zoo.Corpus.from_tokens([list("aabca"), list("ccbcd"), list("abcdd")] * 4), {}),
    "classifier": (zoo.NaiveBayes(), ROWS, {"labels": "a"}),
    "network": (zoo.BayesNet([("a", "b")]), ROWS, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_executor_gives_the_results_of_a_local_run(case):
    model, data, options = CASES[case]

    def run(executor):
        return zoo.compare(model, data, [QUICK, "svi"], chains=2, budgets=[], executor=executor, **options)

    local = run(None)
    assert not local.failures
    with ThreadPoolExecutor(2) as threads:
        for executor in (threads, Elsewhere()):
            pd.testing.assert_frame_equal(untimed(run(executor).table), untimed(local.table))


def test_a_broken_executor_is_reported():
    comparison = zoo.compare(coin, FLIPS, ["gibbs"], executor=Elsewhere(working=0))
    assert comparison.failures == {"gibbs": "RuntimeError: lost"}
    assert "gibbs failed" in str(comparison)


def test_ctrl_c_keeps_the_runs_that_are_done():
    with pytest.raises(zoo.Interrupted) as stopped:
        zoo.compare(coin, FLIPS, ["exact", Returning(KeyboardInterrupt()), "svi"])
    assert stopped.value.fit.table["verdict"].tolist() == ["converged", "not run", "not run"]
    assert list(stopped.value.fit.fits) == ["exact"]


def test_like_methods_are_named_by_what_differs():
    methods = [zoo.Exact(20), zoo.Exact(30), "em", "em"]
    comparison = zoo.compare(coin, FLIPS, methods, held_out=None)
    assert list(comparison.table.index) == ["exact(draws=20)", "exact(draws=30)", "em", "em #2"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["gibbs", "gibs"]}, "Unknown method 'gibs'"),
        ({"methods": []}, "no methods"),
        ({"reference": "truth"}, "reference must be"),
        ({"reference": "em"}, "gives one point"),
        ({"held_out": 2}, "held_out must be"),
        ({"held_out": {"flip": [1]}}, "need the columns"),
        ({"held_out": 0.1, "score": "loo"}, "uses all the data"),
        ({"repeats": 0}, "repeats must be"),
        ({"budgets": 0.5}, "budgets must be a list"),
        ({"labels": "a"}, "labels is for"),
        ({"leave_out": "token"}, "leave_out is for"),
        ({"chain": 2}, "no option 'chain'"),
        ({"executor": 4}, "executor must be"),
        ({"models": zoo.LSA(2)}, "Expected a generative model"),
        ({"models": [coin, zoo.LDA(2)]}, "among themselves"),
        ({"models": zoo.LDA(2)}, "Expected a Corpus"),
        (
            {
                "models": [zoo.NaiveBayes(2), zoo.NaiveBayes(2, text="bernoulli")],
                "data": CASES["topics"][1],
            },
            "read the data differently",
        ),
    ],
)
def test_a_mistake_is_refused_before_any_run(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.compare(**{"models": coin, "data": FLIPS, "methods": Returning(SystemExit())} | changes)
