"""A conjugate family that is written in one place is read from programs and fitted by each method."""

import math
from itertools import product
from typing import ClassVar

import numpy as np
import pytest
from scipy import special

import ppl_models as zoo
from inference.reading.problem import Problem
from inference.structure.families import FAMILIES, Family, register
from tests.exact import assert_agrees


class BetaGeometric(Family):
    """Chances of success. A draw is the failures before one, and the cells are successes and failures."""

    priors: ClassVar = {"Beta": ("concentration1", "concentration0")}
    draws = ("GeometricProbs",)
    name, likelihood, predictive, cell_names = "Beta", "Geometric", "BetaGeometric", ("successes", "failures")

    def cells(self, value):
        return [(0, 1.0), (1, value)]

    def natural(self, table):
        return np.stack([np.log(table), np.log1p(-table)], -1)

    def expected_natural(self, posterior):
        return special.digamma(posterior) - special.digamma(posterior.sum(-1, keepdims=True))

    def log_normaliser(self, posterior):
        return special.betaln(posterior[..., 0], posterior[..., 1])

    def log_density(self, prior, table):
        return float(np.sum((prior - 1) * self.natural(table)) - self.log_normaliser(prior).sum())

    def mean(self, posterior):
        return posterior[..., 0] / posterior.sum(-1)

    def draw_table(self, rng, posterior):
        return rng.beta(posterior[..., 0], posterior[..., 1])

    def draw_values(self, rng, table, row):
        return rng.geometric(table.ravel()[row]) - 1

    @staticmethod
    def log_predictive_of_one(value, prior, counts):
        a, b = prior[0] + counts[0], prior[1] + counts[1]
        after = math.lgamma(b + value) - math.lgamma(a + b + value + 1)
        return math.log(a) + after - math.lgamma(b) + math.lgamma(a + b)

    def unconstrained(self, table, xp):
        return xp.log(table) - xp.log1p(-table)

    def constrained(self, free, xp):
        return 1 / (1 + xp.exp(-free))

    def natural_of_unconstrained(self, free, xp):
        return -xp.log1p(xp.exp(xp.stack([-free, free], -1)))

    def at_coordinates(self, y, prior, counts, learned):
        import jax.numpy as jnp

        assert learned is None
        return y, jnp.sum(prior * self.natural_of_unconstrained(y, jnp))

    def coordinates_near(self, posterior, rough):
        return self.unconstrained(self.mean(posterior), np)


@pytest.fixture(autouse=True)
def family():
    yield (added := register(BetaGeometric()))
    FAMILIES.remove(added)


X = np.array([0, 0, 1, 0, 2, 9, 14, 4])
A, B = np.array([6.0, 2.0]), np.array([3.0, 9.0])


def mixture(ppl, x, a, b):
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(np.full(2, 3.0)))
    with ppl.plate("component", 2):
        chance = ppl.sample("chance", dist.Beta(a, b))
    with ppl.plate("row", len(x)):
        z = ppl.sample("z", dist.Categorical(weights))
        ppl.sample("x", dist.Geometric(chance[z]), obs=x)


DATA = {"x": X, "a": A, "b": B}


def by_hand():
    """The log evidence, and the chances' posterior means and mean squares, over all assignments."""
    chosen = np.eye(2)[np.array(list(product(range(2), repeat=len(X))))]
    sizes = chosen.sum(axis=1)
    a, b = A + sizes, B + np.einsum("snk,n->sk", chosen, X)
    log_joint = special.betaln(*(3 + sizes).T) - special.betaln(3, 3)
    log_joint += (special.betaln(a, b) - special.betaln(A, B)).sum(axis=1)
    weights, mean = special.softmax(log_joint), a / (a + b)
    return special.logsumexp(log_joint), weights @ mean, weights @ (mean * (a + 1) / (a + b + 1))


def fit(method, chains=2):
    return zoo.infer(mixture, DATA, method, chains=chains, seed=0, progress=False)


def test_it_is_read_and_explained(family):
    assert [table.family for table in Problem(mixture, DATA).structure.tables][1] is family
    assert "BetaGeometric(x; (n_chance[k, successes] + prior_chance[k, successes])" in str(
        zoo.explain(mixture, DATA)
    )


def test_its_prior_still_serves_the_family_that_had_it():
    def coin(ppl, x):
        chance = ppl.sample("chance", ppl.distributions.Beta(1.0, 2.0))
        with ppl.plate("row", len(x)):
            ppl.sample("x", ppl.distributions.Bernoulli(chance), obs=x)

    assert Problem(coin, {"x": np.array([0, 1])}).structure.tables[0].family.is_categorical


@pytest.mark.parametrize(
    "method", [zoo.Gibbs(100, 1000, 2), zoo.NUTS(300, 1000), zoo.Exact(1000)], ids=lambda method: method.name
)
def test_samplers_give_the_exact_posterior(method):
    _, mean, square = by_hand()
    draws = fit(method)["posterior"]["chance"].values
    assert_agrees(draws, mean)
    assert_agrees(draws**2, square)


def test_svi_gives_a_close_bound_and_close_means():
    log_evidence, mean, square = by_hand()
    tree = fit(zoo.SVI(batch_size=None, tolerance=1e-8, draws=2000), chains=1)
    assert log_evidence - 1 < tree["chains"]["score"].item() < log_evidence
    gaps = tree["posterior"]["chance"].values.mean(axis=(0, 1)) - mean
    assert np.all(np.abs(gaps) < 0.3 * np.sqrt(square - mean**2))


@pytest.mark.parametrize("method", [zoo.NUTS(200, 500), zoo.Gibbs(10, 500, 1)], ids=["nuts", "gibbs"])
def test_a_gamma_whose_two_cells_are_equal(method):
    def counts(ppl, x):
        rate = ppl.sample("rate", ppl.distributions.Exponential(1.0))
        with ppl.plate("row", len(x)):
            ppl.sample("x", ppl.distributions.Poisson(rate), obs=x)

    tree = zoo.infer(counts, {"x": X}, method, chains=2, seed=0, progress=False)
    assert_agrees(tree["posterior"]["rate"].values, (1 + X.sum()) / (1 + len(X)))
