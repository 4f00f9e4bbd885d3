"""Hidden draws along chains, shared by all the data, or several to a token, against exact answers."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.contrib.control_flow import scan
from scipy import special, stats

import ppl_models as zoo
from inference.prediction import groups, label_free
from inference.prediction.from_factors import FactorConditional
from inference.prediction.probing import probed_graph
from inference.prediction.routes import HiddenSums
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram
from tests.textbook import numpyro_programs as textbook
from tests.textbook.cases import CASES

COUNTS = np.array([5, 7, 1, 0, 2])
QUICK = zoo.Gibbs(200, 500, 1)


def switch_and_outliers(y):
    loc = numpyro.sample("loc", dist.Normal(0.0, 3.0).expand([2]).to_event(1))
    tau = numpyro.sample("tau", dist.DiscreteUniform(0, 3))
    with numpyro.plate("row", len(y)) as t:
        wild = numpyro.sample("wild", dist.Bernoulli(0.2))
        numpyro.sample("y", dist.Normal(loc[(t >= tau) * 1], 1.0 + 3 * wild), obs=y)


def two_switches(y):
    loc = numpyro.sample("loc", dist.Normal(0.0, 3.0).expand([3]).to_event(1))
    first = numpyro.sample("first", dist.DiscreteUniform(0, 4))
    second = numpyro.sample("second", dist.Categorical(logits=jnp.where(jnp.arange(5) >= first, 0, -jnp.inf)))
    with numpyro.plate("row", len(y)) as t:
        numpyro.sample("y", dist.Normal(loc[(t >= first) * 1 + (t >= second)], 1.0), obs=y)


def chain_of_vectors(y):
    stay, z = numpyro.sample("stay", dist.Beta(2.0, 2.0)), 0
    for t, row in enumerate(y):
        z = numpyro.sample(f"z_{t}", dist.Bernoulli(jnp.where(z, stay, 1 - stay)))
        with numpyro.plate(f"column_{t}", len(row)):
            numpyro.sample(f"y_{t}", dist.Normal(3.0 * z, 2.0), obs=row)


def iterated(y):
    """No reader follows a loop whose length is a hidden draw."""
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
    with numpyro.plate("row", len(y)):
        z = numpyro.sample("z", dist.Categorical(jnp.ones(3) / 3))
        mean = jax.vmap(lambda n: jax.lax.fori_loop(0, n, lambda _, x: 2 * x, rate))(z)
        numpyro.sample("y", dist.Poisson(mean), obs=y)


def weighted_links(source, target, y, n):
    loc = numpyro.sample("loc", dist.Normal(0.0, 3.0).expand([2]).to_event(1))
    with numpyro.plate("node", n):
        z = numpyro.sample("z", dist.Bernoulli(0.3))
    with numpyro.plate("pair", len(source)):
        numpyro.sample("y", dist.Normal(loc[z[source] * z[target]], 2.0), obs=y)


def pairs(n):
    source, target = np.triu_indices(n, 1)
    y = np.random.default_rng(0).normal(4.0 * (target < n // 3), 2)
    return {"source": source, "target": target, "y": y, "n": n}


SEQUENCES = {"symbols": np.array([[0, 1, 2], [2, 1, 0]]), "lengths": np.array([3, 3]), "n_states": 2}
TOKENS = {"doc": np.array([0, 0, 1]), "word": np.array([0, 2, 1]), "n_topics": 3}
SMALL = {
    "scan": (textbook.hmm_poisson_scan, {"counts": COUNTS, "n_states": 3}, (), 1),
    "first step apart": (textbook.hmm_categorical_scan, {"symbols": COUNTS, "n_states": 2}, (), 1),
    "loop": (textbook.hmm_gaussian_loop, {"y": COUNTS * 1.0, "n_states": 2}, (), 1),
    "loop of plates": (chain_of_vectors, {"y": np.arange(6.0).reshape(3, 2)}, (), 1),
    "sequences": (textbook.hmm_sequences, SEQUENCES, (), 2),
    "change point": (textbook.change_point_index, {"counts": COUNTS}, ("tau",), 5),
    "two change points": (two_switches, {"y": COUNTS * 1.0}, ("first", "second"), 5),
    "change point and outliers": (switch_and_outliers, {"y": COUNTS * 1.0}, ("tau",), 5),
    "two draws a token": (textbook.lda_background, TOKENS, (), 3),
    "zeros": (textbook.zero_inflated, {"counts": COUNTS}, (), 5),
    "unread": (iterated, {"y": COUNTS}, (), 5),
    "crossed": (weighted_links, pairs(4), ("z",), 6),
}


@pytest.mark.parametrize(("program", "data", "shared", "n_units"), SMALL.values(), ids=SMALL)
def test_sums_agree_with_running_the_program_at_every_value(program, data, shared, n_units):
    problem = Problem(program, data)
    density, sums = problem.density, HiddenSums(problem)
    values, sites, graph = density.random_values(3), density.named("hidden"), sums.graph
    every = np.array(list(np.ndindex(*graph.n_values)))
    varied = {name: every[:, graph.spans[name]].reshape(-1, *site.shape) for name, site in sites.items()}
    terms = density.at_each(values, varied, list(density.named("hidden", "observed")))
    terms = {name: each.reshape(len(every), -1).sum(axis=1) for name, each in terms.items()}
    logs, joint = sum(terms.values()), FactorConditional(graph, density)
    log_likelihood, marginals = joint.probabilities(values)
    assert log_likelihood.sum() == pytest.approx(special.logsumexp(logs))
    for name, site in sites.items():
        exact = np.tensordot(special.softmax(logs), np.eye(site.n_values)[varied[name]], 1)
        np.testing.assert_allclose(marginals[name], exact, atol=1e-10)
    is_best = (every == graph.joined(joint.most_probable(values))).all(axis=1)
    assert logs[is_best] == pytest.approx(logs.max())

    assert sums.shared == shared
    best = {name: varied[name][logs.argmax()] for name in shared}
    agrees = np.ones(len(every), bool)
    for name in shared:
        agrees &= (varied[name] == best[name]).reshape(len(every), -1).all(axis=1)
    by_unit = sums.conditional.log_likelihood(values | best)
    assert len(by_unit) == n_units
    given = sum(each for name, each in terms.items() if name not in shared)
    assert by_unit.sum() == pytest.approx(special.logsumexp(given[agrees]))


@pytest.mark.parametrize("name", ["loop", "change point and outliers", "two draws a token"])
def test_running_a_program_finds_the_factors_that_reading_it_does(name):
    problem = Problem(*SMALL[name][:2])
    values, graphs = problem.density.random_values(3), (problem.factors, probed_graph(problem.density))
    read, probed = (FactorConditional(each, problem.density).probabilities(values) for each in graphs)
    assert read[0].sum() == pytest.approx(probed[0].sum())
    jax.tree.map(np.testing.assert_allclose, read[1], probed[1])


def test_a_conjugate_chain_in_a_loop_is_summed_step_by_step():
    data = {"counts": np.resize(COUNTS, 30), "n_states": 2}
    looped, scanned = (Problem(each, data) for each in (textbook.hmm_poisson_loop, textbook.hmm_poisson_scan))
    values = scanned.density.random_values(0, names=["transition", "rate"])
    found, expected = (HiddenSums(each).conditional.log_likelihood(values) for each in (looped, scanned))
    np.testing.assert_allclose(found, expected)


def test_draws_that_no_table_holds_are_refused_by_site():
    def total(y):
        with numpyro.plate("row", 40):
            z = numpyro.sample("z", dist.Bernoulli(0.5))
        numpyro.sample("y", dist.Normal(z.sum(), 1.0), obs=y)

    with pytest.raises(UnsupportedProgram, match=r"'z'.*tied"):
        _ = HiddenSums(Problem(total, {"y": 3.0})).conditional


def hmm(y, lengths):
    """Its labels are told apart by their means."""
    stay = numpyro.sample("stay", dist.Beta(2.0, 2.0))

    def step(carry, column):
        t, state = carry
        with numpyro.plate("sequence", len(lengths)), numpyro.handlers.mask(mask=t < lengths):
            state = numpyro.sample("state", dist.Bernoulli(jnp.where(state == 1, stay, 1 - stay)))
            numpyro.sample("y", dist.Normal(2.0 * state, 1.0), obs=column)
        return (t + 1, state), None

    scan(step, (0, jnp.zeros(len(lengths), int)), None if y is None else y.T, length=6)


def walks(n, seed):
    rng = np.random.default_rng(seed)
    states = np.cumsum(rng.random((n, 6)) < 0.15, axis=1) % 2
    return {"y": rng.normal(2.0 * states), "lengths": np.resize([6, 4, 5], n)}


def log_paths(stay, y):
    """Every path of one sequence, and its log joint under each draw."""
    paths = np.array(list(np.ndindex(*[2] * len(y))))
    stays = np.sum(np.diff(paths, prepend=0) == 0, axis=1)
    stay = np.asarray(stay, float).reshape(-1, 1)
    return paths, stays * np.log(stay) + (len(y) - stays) * np.log1p(-stay) + stats.norm.logpdf(
        y, 2 * paths
    ).sum(1)


@cache
def fitted_hmm():
    return zoo.Model(hmm).fit(walks(12, 0), QUICK, chains=2, seed=0)


def test_a_fitted_chain_is_smoothed_drawn_and_decoded():
    fit, y = fitted_hmm(), walks(12, 0)["y"][1, :4]
    paths, logs = log_paths(fit.idata["posterior/stay"], y)
    chances, smoothed = special.softmax(logs, axis=1).mean(axis=0), fit.hidden("state")
    np.testing.assert_allclose(smoothed[:4, 1, 1], chances @ paths, atol=1e-9)
    assert np.isnan(smoothed[4:, 1]).all()
    found = fit.idata["log_likelihood/y"]
    assert found.dims == ("chain", "draw", "sequence")
    np.testing.assert_allclose(found[..., 1].values.ravel(), special.logsumexp(logs, axis=1))
    drawn = np.bincount(
        fit.draw_hidden("state").values[:, :, :4, 1].ravel().reshape(-1, 4) @ [8, 4, 2, 1], None, 16
    )
    assert np.all(np.abs(drawn - 1000 * chances) < 1 + 4.5 * np.sqrt(1000 * chances))
    best = paths[log_paths(fit.draws.means()["stay"], y)[1].argmax()]
    assert fit.most_probable("state").values[:, 1].tolist() == [*best, -1, -1]


def test_a_new_sequence_is_a_unit():
    fit, new = fitted_hmm(), walks(3, 1)
    paths, logs = log_paths(fit.idata["posterior/stay"], new["y"][0])
    scores = fit.score(new)
    assert scores.sizes == {"sequence": 3}
    assert scores[0] == pytest.approx(special.logsumexp(logs) - np.log(1000))
    np.testing.assert_allclose(
        fit.hidden("state", new)[:, 0, 1], special.softmax(logs).sum(0) @ paths, atol=1e-9
    )
    best = paths[log_paths(fit.draws.means()["stay"], new["y"][0])[1].argmax()]
    assert np.array_equal(fit.most_probable("state", new)[:, 0], best)
    first = fit.predict({"lengths": np.full(20, 6)}, seed=0)["y"][:, :, 0].mean()
    assert first == pytest.approx(2 * (1 - fit.draws.means()["stay"]), abs=0.05)


def test_sequences_are_held_out_whole_and_one_sequence_is_never_split():
    options = {"methods": [zoo.Gibbs(50, 100, 1)], "chains": 1, "seed": 0}
    data, new = walks(12, 0), walks(3, 1)
    compared = zoo.compare(zoo.Model(hmm), data, held_out=new, **options)
    stay = compared.fits["gibbs"].idata["posterior/stay"]
    logs = [log_paths(stay, y[:n])[1] for y, n in zip(new["y"], new["lengths"], strict=True)]
    assert compared.table["score"].item() == pytest.approx(
        np.mean([*map(special.logsumexp, logs)]) - np.log(100)
    )
    with pytest.raises(ValueError, match="one sequence"):
        zoo.compare(zoo.Model(textbook.hmm_poisson_scan), SMALL["scan"][1], held_out=0.2, **options)


def test_a_change_point_is_its_exact_conditional_averaged_over_the_draws():
    counts = CASES["change_point_where"].data()["counts"]
    fit = zoo.Model(textbook.change_point_where).fit({"counts": counts}, QUICK, chains=2, seed=0)
    early, late = (
        fit.idata["posterior"][n].values.astype(float).reshape(-1, 1, 1) for n in ("early", "late")
    )
    years = np.arange(len(counts))
    logs = stats.poisson.logpmf(counts, np.where(years < years[:, None], early, late))
    exact = special.softmax(logs.sum(axis=-1), axis=1)
    np.testing.assert_allclose(fit.hidden("tau"), exact.mean(axis=0), atol=1e-9)
    assert fit.most_probable("tau") == exact.mean(axis=0).argmax()
    # A shorter series keeps the fitted change point, though its own range ends before it.
    first = np.einsum("dt,dty->y", exact, np.exp(logs[..., :3])) / 1000
    np.testing.assert_allclose(fit.score({"counts": counts[:3]}), np.log(first), atol=0.02)
    # Each draw's likelihoods are those under one change point, which comes from its conditional.
    gaps = np.abs(logs - fit.idata["log_likelihood/counts"].values.reshape(1000, 1, -1)).max(axis=-1)
    assert gaps.min(axis=1).max() < 1e-8
    mean = (exact @ years).mean()
    assert (
        abs(gaps.argmin(axis=1).mean() - mean)
        < 4.5 * np.sqrt((exact @ years**2).mean() - mean**2) / 1000**0.5
    )


@pytest.mark.parametrize("name", ["coin_flips", "latent_classes"])
def test_the_compiled_likelihood_is_the_structures(name, monkeypatch):
    fit = zoo.Model(CASES[name].program()).fit(CASES[name].data(), QUICK, chains=2, seed=0)
    compiled = fit.idata["log_likelihood"].to_dataset().to_dataarray()
    assert groups._compiled_likelihood(fit.fitted, np.random.default_rng(0))
    monkeypatch.setattr(groups, "FEWEST_COMPILED", np.inf)
    np.testing.assert_allclose(fit.log_likelihood().to_dataarray(), compiled, atol=1e-5)


def test_a_change_point_is_compared_by_loo():
    case = CASES["change_point_where"]
    compared = zoo.compare(zoo.Model(case.program()), case.data(), [QUICK], score="loo", chains=2, seed=0)
    by_year = compared.fits["gibbs"].log_likelihood()["counts"].values.reshape(1000, -1)
    plain = np.log(1000) - special.logsumexp(-by_year, axis=0)
    assert compared.table["score"].item() == pytest.approx(plain.mean(), abs=0.05)


def test_a_chain_is_calibrated_by_its_summed_likelihood():
    data, stay = walks(2, 0), np.array([0.3, 0.9])
    logs = [log_paths(stay, y[:n])[1] for y, n in zip(data["y"], data["lengths"], strict=True)]
    found = label_free(Problem(hmm, data), {"stay": stay})["log likelihood"]
    np.testing.assert_allclose(found, sum(special.logsumexp(each, axis=1) for each in logs))


def test_gaps_of_a_site_are_predicted_with_the_rest_of_it():
    def program(flips, seen):
        bias = numpyro.sample("bias", dist.Beta(1.0, 1.0))
        with numpyro.plate("toss", len(flips)):
            numpyro.sample("flips", dist.Bernoulli(bias), obs=flips, obs_mask=seen)

    fit = zoo.Model(program).fit({"flips": [1, 1, 1, 0], "seen": [True, True, True, False]}, QUICK, seed=0)
    predicted = fit.predict(seed=0)
    assert predicted["flips"].dims == ("chain", "draw", "toss")
    assert predicted["flips"].mean() == pytest.approx(0.8, abs=0.03)


def test_draws_too_tied_to_sum_are_swept(monkeypatch):
    fit = zoo.Model(weighted_links).fit(pairs(9), QUICK, chains=1, seed=0)
    exact = fit.hidden("z")
    monkeypatch.setattr("inference.prediction.routes.MOST_CROSSED_VALUES", 1)
    del fit.fitted
    assert fit.fitted.joint is None
    np.testing.assert_allclose(fit.hidden("z"), exact, atol=4.5 * 0.5 / 500**0.5)
    assert fit.draw_hidden("z").equals(fit.draw_hidden("z"))
    assert fit.log_likelihood()["y"].shape == (1, 500, 36)
