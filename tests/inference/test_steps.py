"""Geweke's test of each step of a planned sweep, and of mutants of it.

A program holds many independent copies of a small model. Each is drawn from its prior, with its data, and
swept. If the sweep leaves every posterior as it is, the unknowns and the data still have their joint prior.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from numpyro.contrib.control_flow import scan
from scipy import special

from inference.backends.composed import exact_steps, gradient, metropolis, planner, pooling, slicing, tally
from inference.backends.composed.sweeps import Sweeps
from inference.backends.gradients import coordinates
from inference.reading import Problem
from inference.structure.rising import log_rising
from tests.mutants import mutant

COPIES, SWEEPS, MOST_ERRORS = 3000, 40, 4.0
COPY = np.arange(COPIES)


def chain(y=None):
    moves = sample("moves", dist.Dirichlet(np.full((COPIES, 2, 2), 0.6)))
    rate = sample("rate", dist.Gamma(0.8, 0.4).expand([COPIES, 2]))

    def step(previous, counts):
        z = sample("z", dist.Categorical(moves[COPY, previous]))
        sample("y", dist.Poisson(rate[COPY, z]), obs=counts)
        return z, None

    scan(step, np.zeros(COPIES, int), y, length=5)


def change_point(y=None):
    rate = sample("rate", dist.Gamma(2.0, 1.0).expand([2]))
    tau = sample("z", dist.DiscreteUniform(0, 9).expand([COPIES]))
    sample("y", dist.Poisson(rate[(np.arange(10)[:, None] >= tau) * 1]), obs=y)


def hierarchy(y=None):
    spread = sample("spread", dist.Gamma(12.0, 12.0).expand([COPIES]))
    effect = sample("effect", dist.Normal(0.0, spread).expand([2, COPIES]))
    sample("y", dist.Normal(effect, 1.0), obs=y)


def vectors(y=None):
    slant = sample("slant", dist.Normal(0.5, 0.25).expand([COPIES]))
    root = jnp.exp(slant / 2)[:, None, None] * np.eye(2) + slant[:, None, None] * np.array([[0, 0], [1, 0]])
    sample("y", dist.Normal(sample("effect", dist.MultivariateNormal(0.0, scale_tril=root)), 1.0), obs=y)


def hyperparameters(y=None):
    shape = sample("shape", dist.LogNormal(0.0, 0.7).expand([COPIES]))
    chance, rate = sample("chance", dist.Beta(shape, 2.0)), sample("rate", dist.Gamma(shape, 1.0))
    y = (None, None) if y is None else y
    sample("y_0", dist.Binomial(10, chance), obs=y[0])
    sample("y_1", dist.Poisson(rate), obs=y[1])


def counts(y=None):
    n = sample("n", dist.Poisson(3.0).expand([COPIES]))
    z = sample("z", dist.Categorical(np.array([0.2, 0.3, 0.5])).expand([COPIES]))
    sample("y", dist.Normal(n + z, 1.0), obs=y)


def threshold(y=None):
    time = sample("time", dist.Gamma(3.0, 3.0).expand([COPIES]))
    sample("y", dist.Normal(2.0 * (time > np.array([[0.5], [1.2]])), 1.0), obs=y)


def worst_error(program, uncollapsed=()):
    """In standard errors, over each unknown, its square and its product with the data."""
    prior = Problem(program, {}).density
    before = prior.simulate({}, list(prior.sites), (), 0)
    y = before.pop("y") if "y" in before else np.stack([before.pop("y_0"), before.pop("y_1")])
    plan = planner.plan_gibbs(Problem(program, {"y": y}).factors, uncollapsed, warmup=500)
    graph, n_sweeps = plan.graph, 3 if program in (threshold, counts) else SWEEPS
    with jax.enable_x64():
        sweeps = Sweeps(plan, warmup=0, is_seeded=False)
        state = sweeps.begin(
            np.random.default_rng(1), {n: before[n] for n in graph.continuous}, graph.joined(before)
        )
        for first in range(0, n_sweeps, sweeps.batch):
            state, _ = sweeps.advance(state, first, min(sweeps.batch, n_sweeps - first))
    after = jax.tree.map(np.asarray, state.values | graph.by_site(state.hidden))
    data, errors = np.moveaxis(y, y.shape.index(COPIES), 0).reshape(COPIES, -1), []
    for name in (name for name in before if COPIES in before[name].shape):
        old, new = (
            np.moveaxis(x[name], x[name].shape.index(COPIES), 0).reshape(COPIES, -1) for x in (before, after)
        )
        assert np.mean(old != new) > 0.2
        for of in (lambda x: x, np.square, lambda x: x * data[:, :1], lambda x: x * data[:, -1:]):
            change = (of(new) - of(old))[:, 0]
            errors.append(abs(change.mean()) / change.std() * COPIES**0.5)
    return max(errors), [step.account.step for step in plan.steps]


@pytest.fixture(autouse=True)
def one_gradient_block(monkeypatch):
    """The copies would otherwise be taken for local sites, whose step has its own tests."""
    monkeypatch.setattr(planner, "local_sites", lambda *_: ())
    monkeypatch.setattr(planner, "MOST_SLICED", COPIES)


CONJUGATE = "a draw from the conjugate posterior"
TABLES = ("chance", "rate")


@pytest.mark.parametrize(
    ("program", "uncollapsed", "steps"),
    [
        (chain, (), ["forward filtering and backward sampling", CONJUGATE]),
        (change_point, (), ["enumeration", CONJUGATE]),
        (hierarchy, (), ["NUTS and HMC"]),
        (vectors, (), ["NUTS and HMC"]),
        (hyperparameters, TABLES, ["NUTS and HMC", CONJUGATE]),
        (threshold, (), ["slice sampling"]),
        (counts, (), ["Metropolis, one element at a time"]),
    ],
)
def test_a_sweep_keeps_the_joint_distribution(program, uncollapsed, steps):
    error, taken = worst_error(program, uncollapsed)
    assert taken == steps
    assert error < MOST_ERRORS


MUTANTS = [
    (chain, exact_steps, planner, "ForestStep", "[factor.table(state", "[0.5 * factor.table(state"),
    (chain, exact_steps, planner, "ConjugateStep", "+ boost, used", ", used"),
    (hierarchy, gradient, planner, "GradientStep", "density(values) + log_jacobian", "density(values)"),
    (
        vectors,
        coordinates,
        gradient,
        "Coordinates",
        "(log_stretch, shape).sum()",
        "(log_stretch, shape).sum() * 4",
    ),
    (hyperparameters, tally, planner, "CollapsedDensity", "return log_evidence", "return 2 * log_evidence"),
    (threshold, slicing, planner, "SliceStep", "+ jnp.log1p(-level)", "+ 3 * jnp.log1p(-level)"),
    (counts, metropolis, planner, "MetropolisStep", "side < 0.5", "side < 0.6"),
]


@pytest.mark.parametrize(("program", "module", "user", "name", "right", "wrong"), MUTANTS)
def test_a_wrong_step_is_noticed(program, module, user, name, right, wrong, monkeypatch, tmp_path):
    monkeypatch.setattr(user, name, getattr(mutant(module, right, wrong, tmp_path), name))
    assert worst_error(program, TABLES if program is hyperparameters else ())[0] > MOST_ERRORS


def test_pooled_factors_have_the_same_density_in_smaller_tables():
    problem = Problem(change_point, {"y": np.random.default_rng(0).poisson(3, (10, COPIES))})

    def one_series(y):
        rate = sample("rate", dist.Gamma(2.0, 1.0).expand([2]))
        tau = sample("z", dist.DiscreteUniform(0, len(y) - 1))
        sample("y", dist.Poisson(rate[(np.arange(len(y)) >= tau) * 1]), obs=y)

    problem = Problem(one_series, {"y": problem.data["y"][0, :50]})
    graph, values = problem.factors, problem.density.random_values(0)
    small, hidden = pooling.pooled(graph), graph.joined(values)
    assert [each.n_keys for each in small.factors] == [1, 1]
    assert small.log_joint(values, hidden) == pytest.approx(graph.log_joint(values, hidden))


def test_the_rising_factorial_is_exact_from_tiny_starts_to_huge_ones():
    starts, steps = 10.0 ** np.arange(-30, 200, 3.7)[:, None], np.array([0, 1, 2, 17, 400])
    expected = np.stack([np.log(starts + np.arange(n)).sum(axis=1) for n in steps], axis=1)
    with jax.enable_x64():
        np.testing.assert_allclose(log_rising(starts, steps), expected, rtol=1e-11, atol=1e-10)
        assert log_rising(2.5, 0.25) == pytest.approx(special.gammaln(2.75) - special.gammaln(2.5))
