"""A user's program as a model: its hidden draws, predictions and scores, against exact answers."""

import copy
import pickle
from functools import cache, partial
from importlib.util import find_spec

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro import distributions as dist
from scipy import special, stats

import ppl_models as zoo
from inference.prediction.from_factors import FactorConditional
from inference.prediction.from_structure import StructureConditional
from inference.prediction.probing import probed_graph
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram
from tests.inference.test_symmetry import blocks, links
from tests.inference.test_written_programs import walk
from tests.programs import SUMMABLE

RNG = np.random.default_rng(0)
QUICK_NUTS = zoo.NUTS(200, 300)
X = RNG.normal(size=30)
LINE = {"x": X, "y": 2 * X + RNG.normal(size=30)}
POINTS = np.concatenate([RNG.normal(-2, 1, 40), RNG.normal(2, 1, 40)])


def regression(x, y=None):
    slope = numpyro.sample("slope", dist.Normal(0.0, 10.0))
    numpyro.deterministic("doubled", 2 * slope)
    with numpyro.plate("row", len(x)):
        numpyro.sample("y", dist.Normal(slope * x, 1.0), obs=y)


@cache
def fitted_line():
    return zoo.Model(regression).fit(LINE, zoo.NUTS(200, 1000), chains=2, seed=0)


def test_a_regression_predicts_and_scores_as_its_closed_form():
    variance = 1 / (X @ X + 0.01)
    mean, new = variance * X @ LINE["y"], np.array([0.5, 5.0])
    exact, fit = stats.norm(mean * new, np.sqrt(1 + variance * new**2)), fitted_line()
    predicted = fit.predict({"x": new}, seed=0)["y"]
    assert predicted.dims == ("chain", "draw", "row")
    np.testing.assert_allclose(predicted.mean(["chain", "draw"]), exact.mean(), atol=0.15)
    np.testing.assert_allclose(predicted.std(["chain", "draw"]), exact.std(), rtol=0.08)
    y = exact.mean() + 1
    np.testing.assert_allclose(fit.score(pd.DataFrame({"x": new, "y": y})), exact.logpdf(y), atol=0.06)
    assert fit.predict()["y"].shape == (2, 1000, 30)
    assert fit.summary().loc["doubled", "mean"] == pytest.approx(2 * mean, abs=0.05)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # Within ArviZ.
def test_arviz_takes_the_result():
    idata = fitted_line().idata
    assert az.loo(idata).p == pytest.approx(1, abs=0.6)
    assert az.psense(idata, var_names="slope")["slope"] < 0.05
    assert not az.diagnose(idata, show_diagnostics=False)
    az.plot_energy(idata, backend="none")


def test_a_fit_is_saved_and_opens_with_its_program_or_without(tmp_path):
    fit, new = fitted_line(), {"x": [1.0], "y": [2.0]}
    fit.save(tmp_path / "fit.nc")
    bare, whole = (zoo.load(tmp_path / "fit.nc", model=model) for model in (None, zoo.Model(regression)))
    assert bare.summary().equals(fit.summary())
    assert bare.diagnose() == fit.diagnose()
    assert "slope" in bare._repr_html_()
    with pytest.raises(TypeError, match=r"model=Model\(program\)"):
        bare.score(new)
    for other in (whole, pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert other.score(new).equals(fit.score(new))
    assert whole.extend(5).idata["posterior"].sizes["draw"] == 1005
    with pytest.raises(ValueError, match="its density differs"):
        zoo.load(tmp_path / "fit.nc", model=zoo.Model(lambda x, y: regression(2 * x, y)))


def test_an_argument_that_no_file_holds_is_asked_for(tmp_path):
    def program(ppl, prior, flips):
        ppl.sample("flips", dist.Bernoulli(ppl.sample("p", prior)), obs=flips)

    prior = dist.Beta(1.0, 1.0)
    zoo.Model(program).fit({"prior": prior, "flips": [True, True]}, "exact").save(tmp_path / "fit.nc")
    with pytest.raises(TypeError, match="cannot hold the argument 'prior'"):
        zoo.load(tmp_path / "fit.nc", model=zoo.Model(program))
    fit = zoo.load(tmp_path / "fit.nc", model=zoo.Model(partial(program, prior=prior)))
    assert fit.score({"flips": [1]}).item() == pytest.approx(np.log(0.75))


def mixture(ppl, y, n):
    dist = ppl.distributions
    with ppl.plate("cluster", 2):
        mean = ppl.sample("mean", dist.Normal(0.0, 5.0))
    with ppl.plate("row", n):
        z = ppl.sample("z", dist.Bernoulli(0.5)) * 1
        centre = ppl.deterministic("centre", mean[0] * (1 - z) + mean[1] * z)
        ppl.sample("y", dist.Normal(centre, 1.0), obs=y)


def pyro_mixture(y, n):
    import pyro

    mixture(pyro, y, n)


@pytest.mark.parametrize(
    ("program", "method"),
    [
        (mixture, QUICK_NUTS),
        (mixture, "svi"),
        pytest.param(
            pyro_mixture,
            zoo.SVI(engine="pyro", max_epochs=6, draws=40),
            marks=pytest.mark.skipif(not find_spec("pyro"), reason="Pyro is not installed"),
        ),
    ],
)
def test_a_mixtures_hidden_draws_follow_bayes_rule(program, method):
    fit = zoo.Model(program).fit({"y": POINTS, "n": 80}, method, chains=1, seed=0)
    means = fit.idata["posterior/mean"].values[0].astype(float)
    np.testing.assert_allclose(np.sort(means.mean(axis=0)), [-2, 2], atol=0.5)
    joint = stats.norm.logpdf(POINTS[:, None], means[:, None]) + np.log(0.5)
    exact = special.softmax(joint, axis=-1).mean(axis=0)
    np.testing.assert_allclose(fit.hidden("z"), exact, atol=1e-6)
    np.testing.assert_allclose(fit.idata["log_likelihood/y"][0], special.logsumexp(joint, axis=-1), atol=1e-6)
    drawn = fit.draw_hidden("z")
    assert drawn.dims == ("chain", "draw", "row")
    assert np.abs(drawn.mean(["chain", "draw"]) - exact[:, 1]).max() < 2.5 / np.sqrt(len(means))
    assert np.mean(np.sign(fit.idata["posterior/centre"].values) == np.sign(POINTS)) > 0.9
    # A new row weighs the draws by how well they predict it.
    weights = np.exp(joint[:, :3])
    new = {"y": POINTS[:3], "n": 3}
    np.testing.assert_allclose(fit.hidden("z", new), weights.sum(0) / weights.sum((0, 2))[:, None], atol=1e-6)
    np.testing.assert_allclose(fit.score(new), np.log(weights.sum(-1).mean(0)), atol=1e-6)
    assert np.abs(fit.predict({"n": 20}, seed=0)["y"]).mean() == pytest.approx(2, abs=0.4)


def with_gaps(ppl, label, known, x):
    weights = ppl.sample("weights", dist.Dirichlet(np.ones(3)))
    rates = ppl.sample("rates", dist.Gamma(2.0, 1.0).expand([3]).to_event())
    words = ppl.sample("words", dist.Dirichlet(np.ones((3, 2))).to_event(1))
    with ppl.plate("row", len(x)):
        c = ppl.sample("label", dist.Categorical(weights), obs=label, obs_mask=known)
        ppl.sample("count", dist.Poisson(rates[c]), obs=x.sum(axis=1))
        ppl.sample("x", dist.Multinomial(x.sum(axis=1), words[c], total_count_max=9), obs=x)


GAPS = {"label": [0, 2, 0], "known": [True, True, False], "x": [[1, 2], [0, 0], [3, 1]]}


@pytest.mark.parametrize(("program", "data"), [SUMMABLE["mixture"], SUMMABLE["network"], (with_gaps, GAPS)])
@pytest.mark.parametrize("is_probed", [False, True])
def test_the_route_through_the_structure_agrees_with_the_general_ones(program, data, is_probed):
    problem = Problem(program, data)
    values = problem.density.random_values(3)
    graph = probed_graph(problem.density) if is_probed else problem.factors
    routes = StructureConditional(problem), FactorConditional(graph, problem.density)
    (fast, fast_hidden), (general, hidden) = (route.probabilities(values) for route in routes)
    np.testing.assert_allclose(fast, general)
    assert fast_hidden.keys() == hidden.keys()
    rng = np.random.default_rng(0)
    for name, exact in hidden.items():
        np.testing.assert_allclose(fast_hidden[name], exact, atol=1e-12)
        for route in routes:
            drawn = np.array([route.draw(values, rng)[name] for _ in range(300)])
            np.testing.assert_allclose(np.mean(drawn == 0, axis=0), exact[..., 0], atol=0.12)


def test_a_change_point_is_shared_by_all_the_data():
    def program(year, y=None):
        rates = numpyro.sample("rates", dist.Gamma(1.0, 0.2).expand([2]).to_event())
        tau = numpyro.sample("tau", dist.DiscreteUniform(0, 11))
        with numpyro.plate("year", len(year)):
            numpyro.sample("y", dist.Poisson(jnp.where(year < tau, rates[0], rates[1])), obs=y)

    y = np.array([9, 7, 10, 8, 6, 4, 1, 0, 2, 1, 0, 1])
    fit = zoo.Model(program).fit({"year": np.arange(12), "y": y}, QUICK_NUTS, chains=2, seed=0)

    def log_evidence(part):
        return special.gammaln(1 + part.sum()) - (1 + part.sum()) * np.log(0.2 + len(part))

    exact = special.softmax([log_evidence(y[:tau]) + log_evidence(y[tau:]) for tau in range(12)])
    np.testing.assert_allclose(fit.hidden("tau"), exact, atol=0.04)
    assert fit.draw_hidden("tau").mean() == pytest.approx(exact @ np.arange(12), abs=0.1)
    assert fit.idata["log_likelihood/y"].shape == (2, 300, 12)
    predicted = fit.predict({"year": [2, 9]}, seed=0)["y"].mean(["chain", "draw"])
    np.testing.assert_allclose(predicted, [7.5, 1.1], atol=0.6)


def test_a_block_models_draws_are_found_though_they_cannot_be_summed():
    data = links()
    fit = zoo.Model(blocks).fit(data, zoo.Gibbs(100, 5, 2), chains=2, seed=0)
    block = fit.draw_hidden("z").values[fit.draws.chains[0], -1]
    assert len({*zip(block, np.arange(36) % 3, strict=True)}) == 3
    # Node 2 links to node 1 nine times in ten, and node 1 to node 2 once in twenty.
    linked = fit.predict({"source": [2, 1], "target": [1, 2], "linked": [0, 0]}, draws=30, seed=0)["link"]
    np.testing.assert_allclose(linked.mean(["chain", "draw"]), [0.9, 0.05], atol=0.2)


def schools(sigma, y=None):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.LogNormal(1.0, 0.3))
    with numpyro.plate("school", len(sigma)):
        effect = numpyro.sample("effect", dist.Normal(mu, tau))
        numpyro.sample("y", dist.Normal(effect, sigma), obs=y)


def test_a_new_groups_own_unknown_is_inferred_and_integrated_out():
    data = {"sigma": np.full(4, 2.0), "y": [3.0, -2.0, 5.0, 1.0]}
    fit = zoo.Model(schools).fit(data, QUICK_NUTS, chains=2, seed=0)
    mu, tau = (fit.idata["posterior"][name].values.reshape(-1, 1).astype(float) for name in ("mu", "tau"))
    sigma, y = np.array([0.01, 3.0]), np.array([6.0, -4.0])
    weights = stats.norm.pdf(y, mu, np.hypot(tau, sigma))
    shrunk = (y * tau**2 + mu * sigma**2) / (tau**2 + sigma**2)
    new = {"sigma": sigma, "y": y}
    np.testing.assert_allclose(fit.score(new), np.log(weights.mean(axis=0)), atol=0.1)
    np.testing.assert_allclose(fit.transform(new)["effect"], np.average(shrunk, 0, weights), atol=0.25)
    # As many schools as before are the same schools, unless they are said to be new.
    same = {"sigma": np.full(4, 0.01)}
    effects = fit.idata["posterior/effect"].mean(["chain", "draw"])
    np.testing.assert_allclose(fit.predict(same, seed=0)["y"].mean(["chain", "draw"]), effects, atol=0.01)
    others = fit.predict(same, new="school", seed=0)["y"].mean(["chain", "draw"])
    np.testing.assert_allclose(others, mu.mean(), atol=0.5)


@pytest.mark.parametrize("engine", ["numpyro", "pyro"][: 1 + bool(find_spec("pyro"))])
def test_learned_parameters_are_returned(engine):
    def with_one_p(ppl, y):
        shift, p = ppl.param("shift", y[0] * 0 - 1), ppl.sample("p", ppl.distributions.Beta(9.0, 9.0))
        with ppl.plate("row", len(y)):
            z = ppl.sample("z", ppl.distributions.Bernoulli(p))
            ppl.sample("y", ppl.distributions.Normal(shift + 4.0 * z, 1.0), obs=y)

    fit = zoo.Model(with_one_p).fit(
        {"y": POINTS}, zoo.SVI(engine=engine, max_epochs=5, draws=20), chains=1, seed=0
    )
    assert fit.summary().loc["shift", "mean"] == pytest.approx(-2, abs=0.3)
    assert fit.hidden("z")[40:, 1].mean() > 0.9


def test_a_users_naive_bayes_gives_the_zoos_probabilities():
    def naive_bayes(ppl, x, label=None):
        weights = ppl.sample("weights", dist.Dirichlet(np.ones(2)))
        with ppl.plate("column", 3, dim=-2), ppl.plate("class", 2):
            tables = ppl.sample("tables", dist.Dirichlet(np.ones(4)))
        with ppl.plate("row", len(x), dim=-2):
            c = ppl.sample("label", dist.Categorical(weights), obs=None if label is None else label[:, None])
            with ppl.plate("cell", 3):
                ppl.sample("x", dist.Categorical(tables[np.arange(3), c]), obs=x)

    rng = np.random.default_rng(0)
    x, label = rng.integers(4, size=(40, 3)), rng.integers(2, size=40)
    table = pd.DataFrame(x, columns=list("abc"))
    ours = zoo.NaiveBayes(skip_redundant=False, kinds=dict.fromkeys("abc", "categorical")).fit(table, label)
    fit = zoo.Model(naive_bayes).fit({"x": x, "label": label}, "exact", seed=0)
    probabilities = fit.hidden("label", {"x": x[:5]})[:, 0]
    np.testing.assert_allclose(probabilities, ours.predict_proba(table[:5]), rtol=1e-6)
    predicted = fit.predict({"x": x[:5]}, draws=200, seed=0)["label"].mean(["chain", "draw"])[:, 0]
    np.testing.assert_allclose(predicted, probabilities[:, 1], atol=0.08)


def test_a_users_network_gives_the_zoos_probabilities():
    def lawn(ppl, n, rain=None, sprinkler=None, wet=None):
        def table(name, *rows):
            return ppl.sample(name, dist.Dirichlet(np.ones((*rows, 2))).to_event(len(rows)))

        p_rain, p_sprinkler, p_wet = table("p_rain"), table("p_sprinkler", 2), table("p_wet", 2, 2)
        with ppl.plate("day", n):
            rain = ppl.sample("rain", dist.Categorical(p_rain), obs=rain)
            sprinkler = ppl.sample("sprinkler", dist.Categorical(p_sprinkler[rain]), obs=sprinkler)
            ppl.sample("wet", dist.Categorical(p_wet[rain, sprinkler]), obs=wet)

    days = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(30, 3)), columns=["rain", "sprinkler", "wet"]
    )
    ours = zoo.BayesNet(edges=[("rain", "sprinkler"), ("rain", "wet"), ("sprinkler", "wet")]).fit(days)
    fit = zoo.Model(lawn).fit({"n": 30, **days}, seed=0)
    new = pd.DataFrame({"wet": [0, 1]})
    np.testing.assert_allclose(
        fit.hidden("rain", {"n": 2, **new}), ours.predict_proba(new, "rain"), rtol=1e-6
    )
    np.testing.assert_allclose(
        np.exp(fit.score({"n": 2, **new})), ours.network.query("wet")["wet"], rtol=1e-6
    )


def lda(ppl, doc, word, n_docs):
    with ppl.plate("topic", 3):
        topics = ppl.sample("topics", dist.Dirichlet(np.full(25, 0.5)))
    with ppl.plate("doc", n_docs):
        shares = ppl.sample("shares", dist.Dirichlet(np.ones(3)))
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(topics[ppl.sample("z", dist.Categorical(shares[doc]))]), obs=word)


def tokens(corpus):
    return dict(zip(("doc", "word"), corpus.tokens(), strict=True), n_docs=len(corpus))


def test_a_users_lda_gives_the_zoos_shares_and_likelihoods(monkeypatch):
    corpus = zoo.datasets.bars(43)
    train, test, options = corpus[:40], corpus[40:], {"method": zoo.Gibbs(50, 30, 2), "chains": 1, "seed": 0}
    ours, fit = zoo.LDA(3, 1.0, 0.5).fit(train, **options), zoo.Model(lda).fit(tokens(train), **options)
    # The zoo's program also draws a mean length, so the chains differ. Its topics are therefore taken over.
    for group in ("posterior", "posterior_mean"):
        fit.idata[group]["topics"].values[...] = ours.idata["posterior_mean/topic_words"].values
    shares, scores = fit.transform(tokens(test))["shares"], fit.score(tokens(test))
    np.testing.assert_allclose(shares, ours.transform(test), atol=1e-3)
    np.testing.assert_allclose(scores, ours.document_log_likelihood(test, particles=3000), atol=0.5)
    assert fit.hidden("z").dims == ("token", "topic")

    monkeypatch.setattr("inference.prediction.new_data.choice_from_shares", lambda _: None)
    np.testing.assert_allclose(fit.score(tokens(test)), scores, atol=0.5)
    np.testing.assert_allclose(fit.transform(tokens(test))["shares"], shares, atol=0.03)


def test_a_size_taken_from_the_new_data_is_not_guessed_at():
    def program(group, y=None):
        with numpyro.plate("group", int(group.max()) + 1):
            chance = numpyro.sample("chance", dist.Beta(1.0, 1.0))
        with numpyro.plate("row", len(group)):
            numpyro.sample("y", dist.Bernoulli(chance[group]), obs=y)

    fit = zoo.Model(program).fit(
        {"group": [0, 0, 1, 2], "y": [1, 1, 0, 0]}, zoo.Exact(1000), chains=1, seed=0
    )
    new = {"group": [0, 1], "y": [1, 1]}
    with pytest.raises(ValueError, match=r"pass new='group'.*pass new=\(\)"):
        fit.score(new)
    np.testing.assert_allclose(np.exp(fit.score(new, new=())), [3 / 4, 1 / 3], atol=0.03)
    np.testing.assert_allclose(np.exp(fit.score(new, new="group")), [1 / 2, 1 / 2], atol=0.03)


def test_new_units_whose_priors_are_tied_are_refused():
    fit = zoo.Model(walk).fit({"y": POINTS[:3]}, zoo.SVI(max_epochs=2, draws=5), chains=1, seed=0)
    with pytest.raises(UnsupportedProgram, match=r"'level'.*tied to each other"):
        fit.score({"y": POINTS[:5]})


def test_numpyros_engine_runs_after_pyro_has_claimed_funsor():
    pytest.importorskip("pyro")
    funsor = pytest.importorskip("numpyro.contrib.funsor.infer_util").funsor

    def two_groups(ppl, y):
        gap = ppl.sample("gap", ppl.distributions.Normal(3.0, 2.0))
        with ppl.plate("row", len(y)):
            z = ppl.sample("z", ppl.distributions.Bernoulli(0.5))
            ppl.sample("y", ppl.distributions.Normal(gap * z - 2, 1.0), obs=y)

    funsor.set_backend("torch")
    try:
        method = zoo.SVI(engine="numpyro", max_epochs=5, draws=20)
        fit = zoo.Model(two_groups).fit({"y": POINTS}, method, chains=1, seed=0)
        assert funsor.get_backend() == "torch"
    finally:
        funsor.set_backend("jax")
    assert fit.summary().loc["gap", "mean"] == pytest.approx(POINTS[40:].mean() + 2, abs=0.5)
