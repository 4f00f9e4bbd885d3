"""Normal-inverse-gamma tables, from the reader to every back end."""

from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer.util import log_density
from scipy import special, stats

import ppl_models as zoo
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.structure.families import NORMAL
from inference.structure.graph import UnsupportedProgram
from tests.exact import MOST_ERRORS, assert_agrees, errors

X = np.array([-1.5, 1.0, -0.4, 0.2, 2.1, 0.7])
LABEL, KNOWN = np.array([0, 1, 0, 0, 0, 0]), np.arange(6) < 2
CENTRE, WEIGHT, SHAPE, RATE = -0.3, 0.5, 4.0, 2.0


def mixture(spread=lambda v: (v / WEIGHT) ** 0.5, scale=lambda v, z: v[z] ** 0.5):
    def program(ppl, x, label=None, known=None):
        dist = ppl.distributions
        weights = ppl.sample("weights", dist.Dirichlet(jnp.ones(2)))
        with ppl.plate("component", 2):
            variance = ppl.sample("variance", dist.InverseGamma(SHAPE, RATE))
            mean = ppl.sample("mean", dist.Normal(CENTRE, spread(variance)))
        with ppl.plate("row", len(x)):
            z = ppl.sample("z", dist.Categorical(weights), obs=label, obs_mask=known)
            ppl.sample("seen", dist.Normal(mean[z], scale(variance, z)), obs=x)

    return program


def textbook():
    """The evidence and the posterior means, from the multivariate t over every labelling."""
    log_joint, means, variances = [], [], []
    for rest in product(range(2), repeat=4):
        groups = [X[np.array([0, 1, *rest]) == k] for k in range(2)]
        n = np.array([len(x) for x in groups])
        log_joint.append(special.betaln(*(n + 1)))
        for x in groups:
            shape = RATE / SHAPE * (np.eye(len(x)) + 1 / WEIGHT)
            log_joint[-1] += stats.multivariate_t(np.full(len(x), CENTRE), shape, df=2 * SHAPE).logpdf(x)
        bar, squares = np.array([(x.mean(), len(x) * x.var()) for x in groups]).T
        means.append((WEIGHT * CENTRE + n * bar) / (WEIGHT + n))
        rate = RATE + squares / 2 + WEIGHT * n * (bar - CENTRE) ** 2 / (2 * (WEIGHT + n))
        variances.append(rate / (SHAPE + n / 2 - 1))
    weights = special.softmax(log_joint)
    return special.logsumexp(log_joint), weights @ means, weights @ variances


@pytest.mark.parametrize(
    "program",
    [
        mixture(),
        mixture(lambda v: 3 * jnp.sqrt(v), lambda v, z: jnp.sqrt(v)[z]),
        mixture(lambda v: jnp.sqrt(v * jnp.array([2.0, 5.0])), lambda v, z: jnp.sqrt(v[z])),
    ],
)
def test_the_structure_has_the_programs_density(program):
    rng = np.random.default_rng(0)
    values = {"weights": rng.dirichlet([1, 1]), "z": rng.integers(2, size=6)}
    mean, variance = rng.normal(size=2), rng.gamma(2, size=2)
    structure = Problem(program, {"x": X}).structure
    with using_numpyro():
        expected = log_density(program, (numpyro, X), {}, values | {"mean": mean, "variance": variance})[0]
    assert structure.log_density(values | {"mean": np.c_[mean, variance]}) == pytest.approx(float(expected))


@pytest.mark.parametrize(
    "program",
    [
        mixture(spread=lambda v: v),
        mixture(spread=lambda v: jnp.sqrt(v + 1)),
        mixture(spread=lambda v: jnp.sqrt(v[jnp.array([1, 0])])),
        mixture(scale=lambda v, z: v[z]),
        mixture(scale=lambda v, z: 2 * v[z] ** 0.5),
        mixture(scale=lambda v, z: v[0] ** 0.5),
    ],
)
def test_what_is_not_conjugate_is_left_to_the_gradient_step(program):
    with pytest.raises(UnsupportedProgram, match=r"'mean'|'seen'"):
        zoo.infer(program, {"x": X}, "exact")
    assert "variance, mean: NUTS and HMC" in str(zoo.explain(program, {"x": X}))


def test_data_that_would_cancel_get_no_closed_form_and_those_not_finite_are_refused():
    with pytest.raises(UnsupportedProgram, match="centre them"):
        zoo.infer(mixture(), {"x": X + 1e7}, "exact")
    assert "NUTS and HMC" in str(zoo.explain(mixture(), {"x": X + 1e7}))
    with pytest.raises(ValueError, match="must be finite"):
        zoo.infer(mixture(), {"x": np.r_[X, np.inf]})


def test_exact_matches_the_textbook():
    tree = zoo.infer(mixture(), {"x": X, "label": LABEL, "known": KNOWN}, zoo.Exact(draws=1), chains=1)
    found = tree["chains"]["score"], tree["posterior_mean"]["mean"], tree["posterior_mean"]["variance"]
    for ours, expected in zip(found, textbook(), strict=True):
        np.testing.assert_allclose(ours[0], expected, rtol=1e-5)


@pytest.mark.parametrize("method", [zoo.Gibbs(50, 1500, 1), zoo.NUTS(300, 1500), zoo.Exact(1500)])
def test_samplers_match_the_textbook(method):
    draws = zoo.infer(mixture(), {"x": X, "label": LABEL, "known": KNOWN}, method, chains=2, seed=0)[
        "posterior"
    ]
    _, mean, variance = textbook()
    assert draws["mean"].dims == draws["variance"].dims == ("chain", "draw", "component")
    assert_agrees(draws["mean"], mean)
    assert_agrees(draws["variance"], variance)
    assert errors(draws["variance"], 1.15 * variance) > MOST_ERRORS


def test_the_optimisers_climb_and_the_elbo_is_a_bound():
    data = {"x": X, "label": LABEL, "known": KNOWN}
    for method in (zoo.EM(), zoo.EM("ml"), zoo.SVI(batch_size=None)):
        tree = zoo.infer(mixture(), data, method, chains=1, seed=0)
        trace = tree["traces"][tree.attrs["objective"]].values[0]
        assert np.diff(trace).min() > -1e-9
    assert textbook()[0] - 1.5 < trace[-1] < textbook()[0]


def test_expected_naturals_are_the_means_over_draws():
    cells = NORMAL.from_parameters(CENTRE, WEIGHT, SHAPE, RATE)
    draws = NORMAL.draw_table(np.random.default_rng(0), np.broadcast_to(cells, (2, 10_000, 4)))
    assert_agrees(NORMAL.natural(draws), NORMAL.expected_natural(cells))


@pytest.mark.parametrize("n", [0, 5, 36, 37, 38, 2000])
def test_the_plain_kernel_weighs_a_gaussian_by_its_student_predictive(n):
    seen, prior = np.random.default_rng(n).normal(1, 2, n), NORMAL.from_parameters(0.0, 0.01, 1.5, 0.05)
    counts = np.array([n, seen.sum(), seen @ seen, n])
    centre, weight, shape, rate = NORMAL.parameters(prior + counts)
    student = stats.t(2 * shape, centre, np.sqrt(rate * (weight + 1) / (shape * weight)))
    for value in (-7.0, 1.0, 30.0):
        weighed = NORMAL.log_predictive_of_one(value, prior, counts) - np.log(np.pi) / 2
        assert weighed == pytest.approx(student.logpdf(value), abs=1e-10)
