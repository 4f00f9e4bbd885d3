"""SVI, EM and Laplace on programs that are not tables and draws, against closed forms and plain NumPy."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from scipy import optimize, special, stats

import ppl_models as zoo
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.graph import ascent
from inference.backends.optimising.graph.sampler import GraphSampler
from inference.backends.optimising.graph.tied import TiedDraws
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram
from tests.textbook import numpyro_programs as textbook
from tests.textbook.cases import CASES


def infer(program, method, chains=1, seed=0, **data):
    return zoo.infer(program, data, method, chains=chains, seed=seed, progress=False)


def means(idata):
    best = idata.attrs["best_chain"]
    return {name: each.values[best].astype(float) for name, each in idata["posterior_mean"].data_vars.items()}


def traces(idata):
    return [row[~np.isnan(row)] for row in idata["traces"][idata.attrs["objective"]].values]


def assert_never_falls(idata):
    assert all(np.diff(trace).min() > -1e-9 * abs(trace[-1]) for trace in traces(idata))


def restart_of(program, method, seed=0, **data):
    """An optimiser that has not yet taken its start, in float64."""
    return method.sampler(Problem(program, data)).start(np.random.default_rng(seed))


def after_epoch(restart):
    list(restart.epoch(0, 1.0))
    objective, estimates = restart.report()
    return objective, {name: each.dense() for name, each in estimates.items()}


def baum_welch(symbols, pseudo, initial, transition, emission):
    """The log likelihood of these tables, and the next ones."""
    forward, backward = np.empty((len(symbols), len(initial))), np.ones((len(symbols), len(initial)))
    forward[0] = initial * emission[:, symbols[0]]
    for t in range(1, len(symbols)):
        forward[t] = forward[t - 1] @ transition * emission[:, symbols[t]]
        backward[-1 - t] = transition @ (emission[:, symbols[-t]] * backward[-t])
    total = forward[-1].sum()
    states = forward * backward / total
    moves = transition * (forward[:-1].T @ (emission[:, symbols[1:]].T * backward[1:])) / total
    counts = states[0], moves, states.T @ np.eye(emission.shape[1])[symbols]
    return np.log(total), [(each + pseudo) / (each + pseudo).sum(-1, keepdims=True) for each in counts]


@pytest.mark.parametrize(("estimate", "pseudo"), [("ml", 0), ("map", 1)])
def test_em_on_an_hmm_is_baum_welch_iterate_for_iterate(estimate, pseudo, monkeypatch):
    monkeypatch.delattr(ascent, "FreeSites")  # All that is compiled by JAX.
    data, names = CASES["hmm_categorical_scan"].data(), ("initial", "transition", "emission")
    restart = restart_of(textbook.hmm_categorical_scan, zoo.EM(estimate), **data)
    restart.at = ascent_from_random(restart)
    expected = None
    for _ in range(8):
        objective, point = after_epoch(restart)
        tables = [point[name] for name in names]
        for ours, theirs in zip(tables, expected or tables, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-9)
        log_likelihood, expected = baum_welch(data["symbols"], pseudo, *tables)
        # In the softmax basis a flat Dirichlet has the density (K - 1)! times the product of the row.
        log_prior = sum(np.log(t).sum() + t[..., 0].size * special.gammaln(t.shape[-1]) for t in tables)
        assert objective == pytest.approx(log_likelihood + pseudo * log_prior, abs=1e-8)


def ascent_from_random(restart):
    rng = np.random.default_rng(0)
    return restart.at._replace(counts=[each * rng.exponential(size=each.shape) for each in restart.at.counts])


def log_polya(counts):
    """Of draws with these counts in each row, under a flat Dirichlet."""
    n_cells = counts.shape[-1]
    by_row = special.gammaln(counts + 1).sum(-1) - special.gammaln(counts.sum(-1) + n_cells)
    return np.sum(by_row + special.gammaln(n_cells))


def counted(shape, *index):
    counts = np.zeros(shape)
    np.add.at(counts, index, 1)
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_the_elbo_of_an_hmm_rises_and_stays_below_the_evidence(seed):
    symbols = np.append(np.random.default_rng(seed).integers(3, size=8), 2)
    each = [
        log_polya(counted(2, z[:1])) + log_polya(counted((2, 2), z[:-1], z[1:]))
        + log_polya(counted((2, 3), z, symbols))
        for z in map(np.array, product(range(2), repeat=len(symbols)))
    ]  # fmt: skip
    restart = restart_of(textbook.hmm_categorical_scan, zoo.SVI(), symbols=symbols, n_states=2)
    restart.at = ascent_from_random(restart)
    elbos = [after_epoch(restart)[0] for _ in range(30)]
    assert np.diff(elbos).min() > -1e-10
    assert special.logsumexp(each) - 4 < elbos[-1] < special.logsumexp(each)


@pytest.mark.parametrize("is_mean_field", [False, True])
def test_the_elbo_of_a_block_model_is_between_its_best_partition_and_its_evidence(is_mean_field, monkeypatch):
    if is_mean_field:
        monkeypatch.setattr(ascent, "_sums", lambda graph, *_: TiedDraws(graph.factors, graph.n_values))
    links = CASES["block_model"].data()["links"]
    source, target = np.nonzero(~np.eye(len(links), dtype=bool))
    each = [
        log_polya(counted(2, z)) + log_polya(counted((2, 2, 2), z[source], z[target], links[source, target]))
        for z in map(np.array, product(range(2), repeat=len(links)))
    ]
    idata = infer(textbook.block_model, "svi", links=links, n_blocks=2)
    assert_never_falls(idata)
    assert max(each) <= traces(idata)[0][-1] < special.logsumexp(each)


def test_mean_field_finds_blocks_that_degrees_do_not_tell_apart():
    rng, z = np.random.default_rng(0), np.arange(90) % 3
    links = rng.binomial(1, np.where(z[:, None] == z, 0.4, 0.08))
    idata = infer(textbook.block_model, "svi", chains=3, links=links, n_blocks=3)
    np.testing.assert_allclose(idata["posterior_mean/density"], [0.08 + 0.32 * np.eye(3)] * 3, atol=0.05)


def test_a_mean_field_pass_is_the_update_by_hand():
    def triple(y):
        z = [
            sample(f"z{n}", dist.Categorical(np.arange(1, n + 1) / np.arange(n + 1).sum())) for n in (2, 3, 4)
        ]
        sample("y", dist.Normal(z[0] * z[2] - z[1], 1.0), obs=y)

    graph, rng = Problem(triple, {"y": 0.7}).factors, np.random.default_rng(0)
    logs = np.reshape([graph.log_joint({}, np.array(z)) for z in np.ndindex(2, 3, 4)], (2, 3, 4))
    a, b, c = (rng.dirichlet(np.ones(n)) for n in (2, 3, 4))
    before = np.array([np.pad(each, (0, 4 - len(each))) for each in (a, b, c)])
    bound, _, after = TiedDraws(graph.factors, graph.n_values).update(
        [f.table({}) for f in graph.factors], before
    )
    a = special.softmax(np.einsum("abc,b,c", logs, b, c))
    b = special.softmax(np.einsum("abc,a,c", logs, a, c))
    c = special.softmax(np.einsum("abc,a,b", logs, a, b))
    np.testing.assert_allclose(after[after > 0], np.concatenate([a, b, c]))
    assert bound == pytest.approx(np.einsum("abc,a,b,c", logs, a, b, c) + sum(map(stats.entropy, (a, b, c))))


def line(x, y):
    slopes = sample("slopes", dist.Normal(0.0, 1e4).expand([x.shape[1]]).to_event(1))
    numpyro.deterministic("total", slopes.sum())
    sample("y", dist.Normal(x @ slopes, 0.1), obs=y)


@pytest.mark.parametrize("method", [zoo.SVI(draws=4000), zoo.Laplace(draws=4000)], ids=["svi", "laplace"])
def test_a_gaussian_posterior_is_exact_on_columns_of_any_scale(method):
    rng = np.random.default_rng(0)
    x = rng.normal([1, 2000, 0, 0], [0, 10, 1e-3, 1e4], (50, 4))
    y = rng.normal(x @ [5, 0.5, 1000, 1e-4], 0.1)
    stacked, wanted = np.vstack([x / 0.1, np.eye(4) / 1e4]), np.append(y / 0.1, np.zeros(4))
    rotation, root = np.linalg.qr(stacked)
    mean = np.linalg.solve(root, rotation.T @ wanted)
    idata = infer(line, method, x=x, y=y)
    assert np.abs(root @ (means(idata)["slopes"] - mean)).max() < 0.01
    assert means(idata)["total"] == pytest.approx(mean.sum(), abs=0.01)
    whitened = (idata["posterior/slopes"].values[0] - mean) @ root.T
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(4), atol=4 * np.sqrt(2 / 4000))
    if method.name == "svi":
        at_mode = stats.norm.logpdf(y, x @ mean, 0.1).sum() + stats.norm.logpdf(mean, 0, 1e4).sum()
        evidence = at_mode + 2 * np.log(2 * np.pi) - np.log(np.abs(np.diag(root))).sum()
        assert traces(idata)[0][-1] == pytest.approx(evidence, abs=1e-4)


def test_each_unit_of_a_large_site_gets_its_own_full_covariance():
    prior = np.array([[1.0, 0.9, 0.5], [0.9, 1, 0.6], [0.5, 0.6, 1]])

    def units(y):
        with plate("unit", len(y)):
            effect = sample("effect", dist.MultivariateNormal(np.zeros(3), prior))
            sample("y", dist.Normal(effect, 1.0).to_event(1), obs=y)

    y = np.random.default_rng(0).normal(size=(200, 3))
    idata = infer(units, "svi", y=y)
    np.testing.assert_allclose(
        means(idata)["effect"], y @ np.linalg.solve(prior + np.eye(3), prior), atol=1e-4
    )
    evidence = stats.multivariate_normal(cov=prior + np.eye(3)).logpdf(y).sum()
    assert traces(idata)[0][-1] == pytest.approx(evidence, abs=1e-3)


def overdispersed(counts):
    log_shape = sample("log_shape", dist.Normal(0.0, 1.0))
    with plate("unit", len(counts)):
        rate = sample("rate", dist.Gamma(jnp.exp(log_shape), 0.5))
        sample("counts", dist.Poisson(rate), obs=counts)


def test_a_site_under_a_learned_prior_is_integrated_out():
    counts, grid = np.random.default_rng(0).negative_binomial(3, 1 / 3, 30), np.linspace(-1, 3, 4001)
    logs = stats.nbinom.logpmf(counts[:, None], np.exp(grid), 1 / 3).sum(0)
    logs += stats.norm.logpdf(grid)
    weights, evidence = special.softmax(logs), special.logsumexp(logs) + np.log(grid[1] - grid[0])
    sampler = graph_sampler(overdispersed, "elbo", counts=counts)
    elbo, found = settled(sampler)
    assert found["log_shape"] == pytest.approx(weights @ grid, abs=1e-3)
    np.testing.assert_allclose(found["rate"], (weights @ np.exp(grid) + counts) / 1.5, rtol=1e-3)
    assert elbo == pytest.approx(evidence, abs=5e-3)
    mode = settled(graph_sampler(overdispersed, "map", counts=counts))[1]
    assert mode["log_shape"] == pytest.approx(grid[logs.argmax()], abs=1e-3)


def graph_sampler(program, weighing, **data):
    return GraphSampler(Problem(program, data), Budget(10, 0.0, 1), weighing)


def settled(sampler):
    restart = sampler.start(np.random.default_rng(0))
    list(restart.epoch(-1, 1.0))
    return [after_epoch(restart) for _ in range(3)][-1]


def clusters(y, n_components, is_summed=False):
    weights = sample("weights", dist.Dirichlet(np.ones(n_components)))
    with plate("component", n_components):
        loc, scale = sample("loc", dist.Normal(0.0, 1e5)), sample("scale", dist.HalfCauchy(1.0))
    with plate("point", len(y)):
        if is_summed:
            sample("y", dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(loc, scale)), obs=y)
        else:
            z = sample("z", dist.Categorical(weights))
            sample("y", dist.Normal(loc[z], scale[z]), obs=y)


@pytest.mark.parametrize(("origin", "unit", "is_summed"), [(1e4, 1e-3, False), (200.0, 5.0, True)])
def test_every_restart_finds_all_the_clusters_wherever_they_lie(origin, unit, is_summed):
    z = np.arange(300) % 5
    y = origin + unit * np.random.default_rng(0).normal(20 * z)
    idata = infer(clusters, "svi", chains=3, y=y, n_components=5, is_summed=is_summed)
    for chain in range(3):
        found = idata["posterior_mean"].to_dataset().isel(chain=chain)
        np.testing.assert_allclose(np.sort(found["loc"]), np.bincount(z, y) / 60, rtol=0, atol=unit)
        np.testing.assert_allclose(found["scale"], unit, rtol=0.3)


@pytest.mark.parametrize("estimate", ["map", "ml"])
def test_em_with_gradient_steps_climbs_to_the_optimum_of_the_summed_density(estimate):
    y = np.random.default_rng(0).normal([0] * 60 + [3] * 40)

    def objective(x):
        (weight, loc, scale) = special.expit(x[0]), x[1:3], np.exp(x[3:])
        total = np.log(stats.norm.pdf(y[:, None], loc, scale) @ [weight, 1 - weight]).sum()
        prior = stats.norm.logpdf(loc, 0, 1e5).sum() + stats.halfcauchy.logpdf(scale).sum()
        return total + (estimate == "map") * (prior + np.log(weight * (1 - weight)) + x[3:].sum())

    best = optimize.minimize(lambda x: -objective(x), [0, 0, 3, 0, 0], tol=1e-10)
    idata = infer(clusters, zoo.EM(estimate, tolerance=1e-12), y=y, n_components=2)
    assert_never_falls(idata)
    assert traces(idata)[0][-1] == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(np.sort(means(idata)["loc"]), best.x[1:3], atol=1e-3)


def test_em_gives_a_gaussian_table_its_mode():
    def readings(y):
        with plate("state", 2):
            variance = sample("variance", dist.InverseGamma(2.0, 1.0))
            loc = sample("loc", dist.Normal(0.0, jnp.sqrt(variance / 0.01)))

        def step(previous, reading):
            z = sample("z", dist.Categorical(jnp.array([[0.9, 0.1], [0.1, 0.9]])[previous]))
            sample("y", dist.Normal(loc[z], jnp.sqrt(variance[z])), obs=reading)
            return z, None

        scan(step, 0, y)

    y = np.random.default_rng(0).normal([[-20], [20]], 1, (2, 8))
    centre = y.sum(1) / 8.01
    expected = (2 + (y**2).sum(1) - 8.01 * centre**2) / (4 + 8)
    found = means(infer(readings, "em", y=y.ravel()))
    np.testing.assert_allclose(found["variance"][np.argsort(found["loc"])], expected, rtol=1e-4)


def test_components_with_different_supports_mix():
    def outliers(y):
        share, rate = sample("share", dist.Beta(1.0, 1.0)), sample("rate", dist.LogNormal(0.0, 1.0))
        parts = [dist.LogNormal(jnp.log(rate), 1.0), dist.Normal(-5.0, 1.0)]
        mixture = dist.MixtureGeneral(
            dist.Categorical(jnp.stack([share, 1 - share])), parts, support=dist.constraints.real
        )
        sample("y", mixture.mask(y != 99), obs=y)

    found = means(infer(outliers, zoo.EM("ml"), y=np.array([2.0, 8, 4, -5, 99])))
    assert (found["share"], found["rate"]) == pytest.approx((0.75, 4), rel=1e-4)


def test_params_climb_the_bound_beside_the_unknowns():
    def shrinkage(y):
        centre = numpyro.param("centre", 0.0)
        spread = numpyro.param("spread", 1.0, constraint=dist.constraints.positive)
        with plate("unit", len(y)):
            sample("y", dist.Normal(sample("effect", dist.Normal(centre, spread)), 10.0), obs=y)

    y = np.random.default_rng(0).normal(1e4, 30, 20)
    found = means(infer(shrinkage, "svi", y=y))
    assert (found["centre"], found["spread"]) == pytest.approx((y.mean(), np.sqrt(y.var() - 100)), abs=0.02)


def test_correlated_topics_are_recovered():
    def correlated(doc, word):
        spread = sample("spread", dist.HalfNormal(3.0))
        with plate("topic", 3):
            topics = sample("topics", dist.Dirichlet(np.full(600, 0.1)))
        with plate("doc", 100):
            logits = sample("logits", dist.Normal(0.0, spread).expand([3]).to_event(1))
        with plate("token", len(doc)):
            z = sample("z", dist.Categorical(jax.nn.softmax(logits)[doc]))
            sample("word", dist.Categorical(topics[z]), obs=word)

    rng, doc = np.random.default_rng(0), np.repeat(np.arange(100), 80)
    z = np.argmax(rng.normal(0, 2, (100, 3))[doc] + rng.gumbel(size=(len(doc), 3)), 1)
    found = means(infer(correlated, "svi", doc=doc, word=200 * z + rng.integers(30, size=len(z))))
    assert found["topics"].reshape(3, 3, 200).sum(-1).max(0).min() > 0.95
    assert found["spread"] == pytest.approx(2, abs=0.4)


def test_a_seed_gives_the_same_fit_on_any_number_of_workers():
    case = CASES["hmm_poisson_scan"]
    first, second = (
        zoo.infer(case.program(), case.data(), "svi", seed=1, workers=workers, progress=False)["posterior"]
        for workers in (1, 2)
    )
    assert first.equals(second)


def bounded(y):
    sample("y", dist.Uniform(0.0, sample("top", dist.Pareto(1.0, 1.0))), obs=y)


def unlisted(y):
    sample("y", dist.Normal(sample("n", dist.Poisson(3.0)), 1.0), obs=y)


SCHOOLS = textbook.schools_centred, CASES["schools_centred"].data()


@pytest.mark.parametrize(
    ("program", "data", "method", "error", "message"),
    [
        (*SCHOOLS, zoo.SVI(batch_size=4), ValueError, "leave batch_size and decay out"),
        (*SCHOOLS, zoo.SVI(decay=0.9), ValueError, "leave batch_size and decay out"),
        (*SCHOOLS, zoo.EM(tempered=True), ValueError, "tempered=False"),
        (*SCHOOLS, zoo.EM("ml"), UnsupportedProgram, "'mu'.*only priors depend on it"),
        (*SCHOOLS, zoo.EM(), UnsupportedProgram, "'tau'.*no mode"),
        (unlisted, {"y": 2.0}, zoo.SVI(), UnsupportedProgram, "'n'.*use Gibbs"),
        (
            bounded,
            {"y": np.array([2.0, 7.0])},
            zoo.SVI(),
            UnsupportedProgram,
            "'y'.*put the bound in a prior",
        ),
        (bounded, {"y": np.array([-2.0])}, zoo.SVI(), ValueError, "'y'"),
        (
            textbook.block_model,
            CASES["block_model"].data(large=True),
            zoo.EM(),
            UnsupportedProgram,
            "use SVI",
        ),
    ],
)
def test_what_does_not_apply_is_refused(program, data, method, error, message):
    with pytest.raises(error, match=message):
        infer(program, method, **data)
