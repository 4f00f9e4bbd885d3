"""Pyro's distributions keep their densities, their supports and their draws in translation."""

import warnings

import numpy as np
import numpyro.distributions
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import constraints, transforms
from pyro.ops.indexing import Vindex

from inference.reading import Problem
from inference.reading.translation import distributions
from tests.inference.translation.densities import assert_same_density

EYE = torch.eye(3, dtype=torch.float64)


def spread(p):
    return EYE * p + 0.1


# Each is of a real vector, a positive one and a simplex.
TWINS = {
    "AsymmetricLaplace": lambda x, p, w: dist.AsymmetricLaplace(x, p, w),
    "Bernoulli": lambda x, p, w: dist.Bernoulli(logits=x),
    "Beta": lambda x, p, w: dist.Beta(p, 2.0),
    "BetaBinomial": lambda x, p, w: dist.BetaBinomial(p, w, 4),
    "Binomial": lambda x, p, w: dist.Binomial(torch.tensor([3.0, 5, 9]), w),
    "Categorical": lambda x, p, w: dist.Categorical(p),
    "Cauchy": lambda x, p, w: dist.Cauchy(x, p),
    "Chi2": lambda x, p, w: dist.Chi2(p),
    "Dirichlet": lambda x, p, w: dist.Dirichlet(p[0].expand(3)),
    "DirichletMultinomial": lambda x, p, w: dist.DirichletMultinomial(p, 5),
    "Exponential": lambda x, p, w: dist.Exponential(p),
    "Gamma": lambda x, p, w: dist.Gamma(p, w),
    "GammaPoisson": lambda x, p, w: dist.GammaPoisson(p, w),
    "Geometric": lambda x, p, w: dist.Geometric(w),
    "Gumbel": lambda x, p, w: dist.Gumbel(x, p),
    "HalfCauchy": lambda x, p, w: dist.HalfCauchy(p),
    "HalfNormal": lambda x, p, w: dist.HalfNormal(p),
    "InverseGamma": lambda x, p, w: dist.InverseGamma(p, w),
    "Kumaraswamy": lambda x, p, w: dist.Kumaraswamy(p, 2 + w),
    "LKJ": lambda x, p, w: dist.LKJ(3, p[0] + 1),
    "LKJCholesky": lambda x, p, w: dist.LKJCholesky(3, p[0] + 1),
    "Laplace": lambda x, p, w: dist.Laplace(x, p),
    "LogNormal": lambda x, p, w: dist.LogNormal(x, p),
    "Logistic": lambda x, p, w: dist.Logistic(x, p),
    "Multinomial": lambda x, p, w: dist.Multinomial(6, logits=x),
    "MultivariateNormal": lambda x, p, w: dist.MultivariateNormal(x, precision_matrix=spread(p)),
    "MultivariateStudentT": lambda x, p, w: dist.MultivariateStudentT(p[0] + 2, x, spread(p).tril()),
    "NegativeBinomial": lambda x, p, w: dist.NegativeBinomial(p, w),
    "Normal": lambda x, p, w: dist.Normal(x, p).to_event(1).mask(True),
    "OneHotCategorical": lambda x, p, w: dist.OneHotCategorical(w),
    "OrderedLogistic": lambda x, p, w: dist.OrderedLogistic(x, p.cumsum(0)),
    "Pareto": lambda x, p, w: dist.Pareto(0.5, p),
    "Poisson": lambda x, p, w: dist.Poisson(p),
    "StudentT": lambda x, p, w: dist.StudentT(p, x, w),
    "Uniform": lambda x, p, w: dist.Uniform(-9 - p, 9.0),
    "Weibull": lambda x, p, w: dist.Weibull(p, 1 + w),
    "Wishart": lambda x, p, w: dist.Wishart(torch.tensor(5.0), spread(p)),
    "ZeroInflatedPoisson": lambda x, p, w: dist.ZeroInflatedPoisson(p, gate_logits=x),
    "mixture": lambda x, p, w: dist.MixtureSameFamily(dist.Categorical(w), dist.Normal(x, p)),
    "mixed counts": lambda x, p, w: dist.MixtureSameFamily(dist.Categorical(w), dist.Poisson(p)),
    "vector mixture": lambda x, p, w: dist.MixtureSameFamily(
        dist.Categorical(w), dist.Normal(spread(x), p).to_event(1)
    ),
}


class Tilted(dist.Normal):
    def log_prob(self, value):
        return super().log_prob(value) + value


OWN = {
    "subclass": lambda x, p, w: Tilted(x, p),
    "transformed": lambda x, p, w: dist.TransformedDistribution(
        dist.Normal(x, p), [transforms.AffineTransform(1.0, w), transforms.ExpTransform()]
    ),
    "ordered": lambda x, p, w: dist.TransformedDistribution(dist.Normal(x, p), transforms.OrderedTransform()),
    "folded": lambda x, p, w: dist.FoldedDistribution(dist.StudentT(3.0, x, p)),
    "low rank": lambda x, p, w: dist.LowRankMultivariateNormal(x, w[:, None], p),
    "von Mises": lambda x, p, w: dist.VonMises(x, p),
    "zero-inflated": lambda x, p, w: dist.ZeroInflatedNegativeBinomial(p, logits=x, gate=w),
    "mixed binomials": lambda x, p, w: dist.MixtureSameFamily(dist.Categorical(w), dist.Binomial(5, w)),
    "HMM": lambda x, p, w: dist.DiscreteHMM(x, spread(p), dist.Poisson(p), duration=5),
}


def observing(makers):
    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        ones = torch.ones(3, dtype=torch.float64)
        drawn = [make(ones, ones, ones / 3).expand_by([2]).sample() for make in makers.values()]

    def program(**data):
        x = pyro.sample("x", dist.Normal(torch.zeros(3), 1.0).to_event(1))
        p = pyro.sample("p", dist.Gamma(torch.ones(3), 1.0).to_event(1))
        w = pyro.sample("w", dist.Dirichlet(torch.ones(3)))
        for name, make in makers.items():
            pyro.sample(name, make(x, p, w).expand_by([2]).to_event(), obs=data[name])

    return program, dict(zip(makers, drawn, strict=True))


def test_each_twin_is_numpyros_own_class_with_pyros_density():
    assert distributions._TWINS.keys() - TWINS.keys() == {"Unit"}
    problem = assert_same_density(*observing(TWINS))
    assert {site.distribution.__module__.split(".")[0] for site in problem.sites} == {"numpyro"}


def test_a_distribution_with_no_twin_keeps_its_density():
    assert_same_density(*observing(OWN))


def test_one_with_no_twin_keeps_its_support_and_its_draws():
    def program(centre):
        scale = pyro.sample("scale", dist.HalfNormal(1.0))
        with pyro.plate("row", 4000):
            pyro.sample(
                "y", dist.TransformedDistribution(dist.Normal(centre, scale), transforms.ExpTransform())
            )

    density = assert_same_density(program, {"centre": np.array(1.0)}).density
    assert density.random_values(0, spread=5)["y"].min() > 0
    first, again, other = (density.simulate({"scale": np.array(0.5)}, ["y"], (), k)["y"] for k in (0, 0, 1))
    assert (np.log(first).mean(), np.log(first).std()) == pytest.approx((1, 0.5), abs=4 * 0.5 / 4000**0.5)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_improper_prior_keeps_its_support():
    def program():
        pyro.sample("y", dist.Normal(0, pyro.sample("scale", prior)), obs=torch.tensor(1.0))

    prior = dist.ImproperUniform(constraints.positive, (), ())
    density = assert_same_density(program).density
    assert density.sites["scale"].is_improper
    assert density.random_values(0, spread=5)["scale"] > 0


def test_a_multinomials_totals_are_those_observed():
    def program(counts):
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(3)))
        with pyro.plate("row", len(counts)):
            pyro.sample("counts", dist.Multinomial(int(counts.sum(-1).max()), shares), obs=counts)

    assert assert_same_density(program, {"counts": [[1.0, 0, 2], [4, 4, 0]]}).has_structure


ROWS = {
    "index": lambda table, z: table[z],
    "Vindex": lambda table, z: Vindex(table[None])[torch.zeros_like(z), z, :],
    "index_select": lambda table, z: torch.index_select(table, 0, z),
    "long form": lambda table, z: table.unsqueeze(0).transpose(0, 1)[z, 0, :].contiguous(),
}
NOT_ROWS = {
    "columns": lambda table, z: table.T[z],
    "part of a row": lambda table, z: table[:, [0, 1, 1]][z],
    "diagonal": lambda table, z: table[z[:, None] * torch.tensor([0, 1, 1]), torch.arange(3)],
    "by cell": lambda table, z: torch.where(torch.tensor([True, False, True]), table[z], table[0]),
    "by row": lambda table, z: torch.where(z[:, None] > 0, (table + 1)[z], 2.0),
    "joined": lambda table, z: torch.cat([table[:2], torch.ones(1, 3)])[z],
    "side by side": lambda table, z: torch.cat([table, table], -1)[z],
    "mixed": lambda table, z: (z[:, None] + 1) * table[z] + table.exp()[z] / 3 + 2 * table.square()[0],
    "reshaped": lambda table, z: table.T.reshape(3, 3)[z],
}


@pytest.mark.parametrize("spelling", ROWS | NOT_ROWS)
def test_torchs_normalising_is_dropped_only_from_rows_that_sum_to_one(spelling):
    def program(y):
        table = pyro.sample("table", dist.Dirichlet(torch.ones(3, 3)).to_event(1))
        with pyro.plate("row", len(y)):
            z = pyro.sample("z", dist.Categorical(torch.tensor([1.0, 2.0, 5.0])))
            pyro.sample("y", dist.Categorical((ROWS | NOT_ROWS)[spelling](table, z)), obs=y)

    problem = assert_same_density(program, {"y": [0, 2, 1, 1]})
    assert problem.has_structure == (spelling in ROWS)
    assert problem.sites[-1].distribution is numpyro.distributions.CategoricalProbs


def test_a_hidden_bernoulli_picks_rows_though_pyro_draws_it_as_a_float():
    def program(y):
        rates = pyro.sample("rates", dist.Gamma(torch.ones(2), 1.0).to_event(1))
        with pyro.plate("row", len(y)):
            on = pyro.sample("on", dist.Bernoulli(0.3))
            pyro.sample("y", dist.Poisson(rates[on[None].squeeze(0).long()]), obs=y)

    assert Problem(program, {"y": [0, 2, 7]}).has_structure
