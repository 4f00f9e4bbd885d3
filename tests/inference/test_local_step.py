"""The step for independent units against Geweke's test and quadrature, and which sites it is given."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import factor, handlers, plate, sample
from scipy import special, stats

import ppl_models as zoo
from inference.backends.composed import local
from inference.backends.composed.evidence import sparse_evidence
from inference.backends.composed.steps import State, Turn
from inference.backends.composed.tally import CollapsedDensity, Tally
from inference.reading import Problem
from inference.structure.rising import log_rising
from inference.summing import logistic_kernel
from inference.summing.blocks import some_values
from inference.summing.pooled import RowMoments, has_moments
from tests.exact import MOST_ERRORS, assert_agrees, errors
from tests.mutants import mutant

N = 3000
DOC = np.repeat(np.arange(N), np.arange(N) % 3 * 4 + 1)[::-1]


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def correlated(n_pinned=0, is_centred=True):
    mean = sample("mean", dist.Normal().expand([3]).to_event(1))
    root = sample("root", dist.LKJCholesky(3, 3.0)) * jnp.array([0.7, 1.5, 2.5])[:, None]
    with plate("doc", N):
        if is_centred:
            logits = sample("x", dist.MultivariateNormal(mean, scale_tril=root))
        else:
            logits = mean + sample("x", dist.Normal().expand([3]).to_event(1)) @ root.T
    with plate("token", len(DOC)):
        sample("z", dist.Categorical(jax.nn.softmax(jnp.pad(logits, ((0, 0), (n_pinned, 0))))[DOC]))


def concentrations():
    """Two sites of each document, one of them positive, above a table that is integrated out."""
    spread = sample("spread", dist.LogNormal(0, 0.2))
    with plate("doc", N):
        x, mass = sample("x", dist.Normal(0, spread)), sample("mass", dist.Gamma(3.0, 1.0))
        shares = sample("shares", dist.Dirichlet(mass[:, None] * jnp.exp(x[:, None] * jnp.arange(3))))
    with plate("token", len(DOC)):
        sample("z", dist.Categorical(shares[DOC]))


CASES = {
    "correlated": (correlated, ("x",), True),
    "pinned": (lambda: correlated(n_pinned=1), ("x",), True),
    "not centred": (lambda: correlated(is_centred=False), ("x",), False),
    "concentrations": (concentrations, ("x", "mass"), False),
}


def found_in(graph):
    return local.local_sites(graph, [name for name in graph.continuous if name not in graph.conjugates])


def geweke_errors(name, module=local):
    """Each unit is a joint draw from the prior, and must stay one. The warm-up tunes on other draws."""
    program, sites, is_fast = CASES[name]
    graph = Problem(program, {}).factors
    assert found_in(graph) == sites
    step = module.LocalStep(graph, sites)
    assert step.is_fast == is_fast

    @jax.jit
    def run(values, hidden, own, first):
        def sweep(carry, number):
            state = State(carry[0], hidden, Tally(graph, hidden))
            state, own = step.step(state, carry[1], Turn(number.astype(np.uint64) * 977, number, 20))
            # What follows in a sweep uses the same tally.
            return (state.values, own), CollapsedDensity(graph, state.tally)(state.values)

        return jax.lax.scan(sweep, (values, own), first + jnp.arange(20))[0]

    truth, own = {}, step.init(None, None)
    for first in (0, 20):
        above = {name: truth[name] for name in ("mean", "root", "spread") if name in truth}
        trace = handlers.trace(handlers.seed(handlers.substitute(program, above), first)).get_trace()
        truth = {name: site["value"] for name, site in trace.items()}
        before, hidden = {name: truth[name] for name in graph.continuous}, graph.joined(truth)
        after, own = run(before, hidden, own, first)
    counts = np.bincount(DOC, truth["z"] == 1)[:, None]
    old, new = (np.column_stack([values[name] for name in sites]) for values in (before, after))
    assert np.corrcoef(old[:, 0], new[:, 0])[0, 1] < 0.8

    def statistics(x):
        return np.hstack([x, x**2, x * np.roll(x, 1, axis=1), x * counts])

    return errors([statistics(new) - statistics(old)], 0)


@pytest.mark.parametrize("name", CASES)
def test_geweke(name):
    assert geweke_errors(name) < MOST_ERRORS


def test_a_step_with_no_jacobian_fails(tmp_path):
    wrong = mutant(local, "by_unit += jnp.moveaxis(", "by_unit += 0 * jnp.moveaxis(", tmp_path)
    assert geweke_errors("concentrations", wrong) > MOST_ERRORS


def test_a_wrong_fast_path_fails(tmp_path, monkeypatch):
    wrong = mutant(logistic_kernel, "own - 0.5 * pull", "own - 0.25 * pull", tmp_path)
    monkeypatch.setattr(local, "move_units", wrong.move_units)
    assert geweke_errors("correlated") > MOST_ERRORS


def effects(y):
    mean, spread = sample("mean", dist.Normal()), sample("spread", dist.HalfNormal(1.0))
    with plate("row", len(y)):
        sample("y", dist.Normal(sample("effect", dist.Normal(mean, spread)), 1.0), obs=y)


def test_a_funnel_matches_quadrature():
    y = np.random.default_rng(0).normal(0.5, 1.03, 400)
    assert "Hamiltonian step for each row" in str(zoo.explain(effects, {"y": y}))
    mean, spread = np.meshgrid(np.linspace(0.1, 0.9, 161), np.linspace(0.002, 1.002, 251))
    joint = stats.norm(mean, np.sqrt(1 + spread**2)).logpdf(y[:, None, None]).sum(axis=0)
    weights = special.softmax(joint - (mean**2 + spread**2) / 2)
    first = mean + spread**2 / (1 + spread**2) * (y[0] - mean)
    found = zoo.infer(effects, {"y": y}, zoo.Gibbs(300, 3000, 2), chains=2, seed=0)["posterior"]
    drawn = np.stack([found["mean"], found["spread"], found["effect"][..., 0]], axis=-1)
    assert_agrees(drawn, [np.sum(weights * each) for each in (mean, spread, first)])


@pytest.mark.parametrize(
    "rate",
    [
        lambda x: x + jnp.roll(x, 1),
        lambda x: x - x.mean(),
        lambda x: x.at[7].add(x[300]),
        lambda x: x + sample("intercept", dist.Normal()),
    ],
    ids=["neighbours", "centred on their mean", "one pair", "an intercept"],
)
def test_what_is_tied_is_left_to_nuts(rate):
    def program():
        spread = sample("spread", dist.HalfNormal(1.0))
        with plate("row", 400):
            x = sample("x", dist.Normal(0, spread))
        logs = rate(x)
        with plate("row", 400):
            sample("y", dist.Poisson(jnp.exp(logs)), obs=np.arange(400) % 4)

    assert found_in(Problem(program, {}).factors) == ()


def test_a_penalty_that_no_trial_reaches_is_not_dropped():
    def program():
        effects(np.zeros(400))
        with plate("row", 400):
            x = sample("x", dist.Normal(0, sample("scale", dist.HalfNormal())))
        factor("far", -jnp.maximum(x + jnp.roll(x, 1) - 20, 0))

    assert found_in(Problem(program, {}).factors) == ("effect",)


@pytest.mark.parametrize(("program", "site"), [(correlated, "x"), (lambda: effects(np.zeros(99)), "effect")])
def test_moments_give_the_whole_density(program, site):
    graph = Problem(program, {}).factors
    values, (term,) = some_values(graph, spread=1.0), (each for each in graph.terms if each.site == site)
    assert has_moments(graph, site)
    moments = RowMoments.of(graph.gaussians[site], values[site], np)
    assert moments.log_density(graph.gaussians[site], values) == pytest.approx(
        term.formula(values, np).sum(), 1e-10
    )


def test_sparse_evidence_and_its_gradient_are_the_dense_ones():
    rng = np.random.default_rng(0)
    prior, weights = np.exp(rng.normal(0, 4, (6, 300))), rng.normal(size=6)
    prior[-1] *= 1e13
    counts = rng.poisson(rng.gamma(0.3, 10, prior.shape)) * np.array([0, 0.5, 1, 1, 1, 1])[:, None]

    def dense(prior, counts):
        return log_rising(prior, counts).sum(axis=1) - log_rising(prior.sum(axis=1), counts.sum(axis=1))

    found, wanted = (
        jax.value_and_grad(lambda x, f=f: f(x, counts) @ weights)(prior) for f in (sparse_evidence, dense)
    )
    np.testing.assert_allclose(found[0], wanted[0], 1e-9)
    np.testing.assert_allclose(found[1], wanted[1], 1e-7, 1e-9)
