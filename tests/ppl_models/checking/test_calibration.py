from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import numpyro
import pandas as pd
import pytest
from matplotlib import pyplot
from numpyro import distributions as dist

import ppl_models as zoo
from inference.backends.gibbs import reports
from inference.prediction.forward import with_observed
from inference.prediction.quantities import label_free
from inference.prediction.ranks import fractional_rank, judge
from inference.reading.problem import Problem
from ppl_models.checking import calibration
from tests.ppl_models.checking.programs import coin, misled, regression
from tests.zoo import MODELS

FLIPS = {"flips": np.zeros(24, int)}
QUICK = zoo.Gibbs(warmup=20, draws=30, thin=1)
SMOOTH = zoo.LDA(3, 1.0, 1.0)
EVERY_MODEL = {name: model for name, (model, _) in MODELS.items()} | {
    "naive Bayes": zoo.NaiveBayes(),
    "presences": zoo.NaiveBayes(2, text="bernoulli"),
    "Gaussian mixture": zoo.GaussianMixture(2),
    "network with zeros": zoo.datasets.asia(),
    "bare graph": zoo.BayesNet([("a", "b")]),
}


def test_gibbs_passes():
    result = zoo.calibrate(SMOOTH, method=zoo.Gibbs(20, 30, 2), simulations=20, seed=0)
    assert result.passed
    assert str(result).startswith("Calibration of gibbs on LDA passes.")
    assert result.ranks.shape == (20, 6)


def test_cells_that_are_ruled_out_pass_in_a_program_with_computed_tables():
    model = zoo.KeywordTopics(2, [["tea", "cake"]], 1.0, 1.0)
    rate = {"rate": lambda values, _: values["keyword_rate"][0, 1]}
    result = zoo.calibrate(model, method=zoo.Gibbs(20, 30, 2), simulations=20, quantities=rate, seed=0)
    assert result.passed
    assert result.table.loc["rate", "finding"] == "passes"


def test_nuts_passes():
    assert zoo.calibrate(coin, FLIPS, zoo.NUTS(40, 60), simulations=10, seed=0).passed


def test_a_users_back_end_passes_on_a_program_without_tables():
    class Conjugate(zoo.Backend):
        def sample(self, problem, rng):
            x, y = problem.data["x"], problem.data["y"]
            precision = 1 + 4 * x @ x
            return {"slope": rng.normal(4 * x @ y / precision, precision**-0.5, 50)}

    data = {"x": np.linspace(-1, 1, 5), "y": np.zeros(5)}
    result = zoo.calibrate(regression, data, Conjugate(), simulations=10, seed=0)
    assert result.passed
    assert result.table.index.tolist() == ["log likelihood", "slope"]


def test_mean_field_is_overconfident():
    long_documents = zoo.Corpus.from_counts(np.full((3, 4), 100))
    result = zoo.calibrate(SMOOTH, long_documents, zoo.SVI(draws=40), simulations=20, seed=0)
    assert not result.passed
    assert "overconfident" in str(result)
    assert result.table["coverage_90"].min() < 0.9 - 4 * np.sqrt(0.09 / 20)
    assert result.table.loc["mean_length", "finding"] == "passes"


def test_gibbs_that_draws_its_tables_from_counts_taken_many_times_fails(monkeypatch):
    right = reports._draw_each

    def repeated(table, rng, posteriors, n_draws):
        return right(table, rng, table.prior + 10 * (posteriors - table.prior), n_draws)

    monkeypatch.setattr(reports, "_draw_each", repeated)
    result = zoo.calibrate(SMOOTH, method=QUICK, simulations=40, seed=0)
    assert result.table["finding"].iloc[:2].tolist() == ["biased high", "too narrow"]


def test_only_the_log_likelihood_catches_a_method_that_ignores_the_data():
    result = zoo.calibrate(coin, FLIPS, misled(lambda flips: flips[:1]), simulations=20, seed=0)
    assert result.table["finding"].to_dict() == {"log likelihood": "biased low", "chance": "passes"}


@pytest.mark.parametrize(
    ("finding", "shift", "scale"),
    [
        ("passes", 0, 1),
        ("too narrow", 0, 0.5),
        ("too wide", 0, 2),
        ("biased low", -0.7, 1),
        ("biased high", 0.7, 1),
    ],
)
def test_each_fault_gets_its_name(finding, shift, scale):
    rng = np.random.default_rng(0)
    ranks = [
        fractional_rank(rng.normal(), rng.normal(shift, scale, (1, 99)), False, rng)[0] for _ in range(300)
    ]
    assert judge(pd.DataFrame({"x": ranks}), 0.01)["finding"].item() == finding


def test_right_methods_fail_no_more_often_than_alpha_over_all_quantities():
    rng, runs, alpha = np.random.default_rng(0), 100, 0.1
    failed = [
        (judge(pd.DataFrame(rng.random((30, 6))), alpha)["finding"] != "passes").any() for _ in range(runs)
    ]
    assert np.mean(failed) < alpha + 3 * np.sqrt(alpha * (1 - alpha) / runs)


def test_ties_and_autocorrelation_leave_ranks_uniform():
    rng = np.random.default_rng(0)

    def sticky(is_markov):
        return fractional_rank(rng.normal(), np.repeat(rng.normal(size=(1, 8)), 25, axis=1), is_markov, rng)[
            0
        ]

    ranks = {
        "tied": [
            fractional_rank(rng.integers(2), rng.integers(2, size=(1, 9)), False, rng)[0] for _ in range(500)
        ],
        "thinned": [sticky(True) for _ in range(500)],
        "unthinned": [sticky(False) for _ in range(500)],
    }
    assert (judge(pd.DataFrame(ranks), 0.01)["finding"] == "passes").tolist() == [True, True, False]


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_every_model_has_a_design_and_quantities_that_ignore_labels(name):
    problem = EVERY_MODEL[name].design_for(None, complete=False).problem
    posterior = zoo.infer(problem.program, problem.data, zoo.Gibbs(1, 3, 1), chains=1, seed=0)["posterior"]
    swapped = posterior.dataset
    if name not in ("naive Bayes", "`LDA`, labels"):
        swapped = swapped.isel(
            {dim: slice(None, None, -1) for dim in ("topic", "class") if dim in swapped.dims}
        )
    found, again = (
        label_free(problem, {site: each.values[0].astype(float) for site, each in draws.data_vars.items()})
        for draws in (posterior, swapped)
    )
    assert np.ptp(found["log likelihood"]) > 0
    for quantity, values in found.items():
        np.testing.assert_allclose(again[quantity], values)


def test_rows_with_gaps_pass():
    assert zoo.calibrate(EVERY_MODEL["bare graph"], method=QUICK, simulations=10, seed=0).passed


def test_a_mixture_without_tables_is_ranked_without_its_labels():
    def mixture(y):
        centre = numpyro.sample("centre", dist.Normal(0.0, 3.0).expand([2]).to_event(1))
        with numpyro.plate("row", len(y)):
            z = numpyro.sample("z", dist.Categorical(np.full(2, 0.5)))
            numpyro.sample("y", dist.Laplace(centre[z], 1.0), obs=y)

    found = label_free(Problem(mixture, {"y": np.zeros(1)}), {"centre": np.array([[0.0, 2.0], [2.0, 0.0]])})
    assert list(found) == ["log likelihood", "max centre[:]", "min centre[:]"]
    exact = np.log((1 + np.exp(-2)) / 4)
    np.testing.assert_allclose(found["log likelihood"], exact)


def test_an_argument_that_is_also_a_covariate_keeps_its_values():
    def lagged(y, w):
        slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
        numpyro.sample("y", dist.Normal(slope * y[::-1], 1.0), obs=y)
        numpyro.sample("w", dist.Normal(slope, 1.0), obs=w)

    problem = Problem(lagged, {"y": np.ones(2), "w": np.ones(2)})
    new = with_observed(problem, {"y": np.full(2, 5.0), "w": np.full(2, 7.0)})
    assert problem.sole_arguments == {"w": "w"}
    assert new.data["y"].tolist() == [1, 1]
    assert {name: values.tolist() for name, (_, values) in new.observed.items()} == {"y": [5, 5], "w": [7, 7]}


def test_an_executor_gives_the_same_ranks(monkeypatch):
    options = {"method": zoo.Exact(20), "simulations": 10, "seed": 1}
    local, attempt = zoo.calibrate(coin, FLIPS, **options), calibration._attempt
    # What a process would be sent must survive the journey.
    monkeypatch.setattr(
        calibration, "_attempt", lambda *job: attempt(*cloudpickle.loads(cloudpickle.dumps(job)))
    )
    with ThreadPoolExecutor(2) as pool:
        assert zoo.calibrate(coin, FLIPS, executor=pool, **options).ranks.equals(local.ranks)


def test_a_users_quantity_displaces_none_of_the_same_name():
    own = {"chance": lambda values, observed: -values["chance"]}
    result = zoo.calibrate(coin, FLIPS, zoo.Exact(20), simulations=10, quantities=own, seed=0)
    assert result.table.index.tolist() == ["log likelihood", "chance", "chance (yours)"]


def test_failed_simulations_are_reported_and_names_stay_text(monkeypatch):
    calls = iter(range(100))

    def fragile(flips):
        if next(calls) in (3, 4):
            raise RuntimeError("<script>")
        return flips

    own = {"$x_1$ <b>": lambda values, observed: values["chance"] - observed["heads"].mean()}
    result = zoo.calibrate(coin, FLIPS, misled(fragile), simulations=12, quantities=own, seed=0)
    assert result.failures == dict.fromkeys([2, 3], "RuntimeError: <script>")
    assert not result.passed
    assert "2 of 12 simulations failed" in str(result)
    html = result._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<b>" not in html
    figure = result.plot()
    assert figure.axes[2].get_title() == "\\$x_1\\$ <b>\npasses"
    assert figure not in map(pyplot.figure, pyplot.get_fignums())
    monkeypatch.setattr(pyplot, "show", lambda: None)
    figure.show()
    assert pyplot.gcf() is figure
    pyplot.close(figure)


def test_too_few_effective_draws_are_inconclusive():
    ranks = pd.DataFrame({"x": np.linspace(0.01, 0.99, 50), "fixed": 0.5})
    draws = pd.DataFrame({"x": np.full(50, 3), "fixed": np.nan})
    result = calibration.Calibration("LDA", "a design", QUICK, ranks, draws, {}, 0, 0.01, 0)
    assert not result.passed
    assert "is inconclusive" in str(result)
    assert result.table.index.tolist() == ["x"]


def with_factor(y):
    numpyro.factor("pull", -(numpyro.sample("mean", dist.Normal(0.0, 1.0)) ** 2))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((SMOOTH, "svi"), {}, "Write method='svi'"),
        ((SMOOTH,), {"method": "em"}, "at least 10 draws"),
        ((SMOOTH,), {"simulations": 3}, "simulations must be at least 10"),
        ((SMOOTH,), {"memory": 100}, "the budget is memory=100"),
        ((SMOOTH,), {"prior": 1.0}, "'prior' is not an option"),
        ((SMOOTH,), {"executor": 4}, "executor must be"),
        ((zoo.LSA(2),), {}, "Expected a generative model"),
        ((coin, FLIPS), {"method": "cvb0"}, "not supported"),
        ((with_factor, {"y": np.zeros(1)}), {"method": "nuts"}, "a factor or an improper prior"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.calibrate(*arguments, **options)
