"""A factor graph's Gaussian tables: which are found, and their steps against enumeration."""

from functools import partial
from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from arviz_stats.base import array_stats
from numpyro import distributions as dist
from numpyro.contrib.control_flow import scan
from scipy import special

import ppl_models as zoo
from inference.reading import Problem
from inference.structure.families.vectors import Vectors

MOVES = np.array([[0.8, 0.2], [0.4, 0.6]])
CENTRES = np.array([[0.0, 1.0], [2.0, -1.0]])
Y = np.random.default_rng(0).normal(size=(6, 2)) @ [[1, 0.6], [0, 0.8]] + CENTRES[[0, 0, 1, 1, 1, 0]]
SEEN = np.arange(12).reshape(6, 2) % 5 > 0


def chain_of(emit):
    def step(previous, now):
        z = numpyro.sample("z", dist.Categorical(jnp.asarray(MOVES)[previous]))
        numpyro.sample("y", emit(z, now[1]), obs=now[0])
        return z, None

    scan(step, 0, (Y, SEEN))


def diagonal(sd=jnp.sqrt, spread=jnp.sqrt, row=lambda z: z):
    variance = numpyro.sample("spread", dist.InverseGamma(jnp.full((2, 2), 5.0), jnp.array([3.0, 5.0])))
    mean = numpyro.sample("mean", dist.Normal(CENTRES, spread(variance / 0.7)))
    chain_of(lambda z, seen: dist.Normal(mean[z], sd(variance[row(z)])).mask(seen).to_event(1))


def full(jitter=0.0):
    covariance = numpyro.sample(
        "spread", dist.InverseWishart(11.0, jnp.array([[6.0, 2], [2, 9]])).expand([2])
    )
    mean = numpyro.sample("mean", dist.MultivariateNormal(CENTRES, covariance / 0.7))
    chain_of(lambda z, _: dist.MultivariateNormal(mean[z], covariance[z] + jitter * jnp.eye(2)))


@pytest.mark.parametrize(
    "program",
    [
        partial(diagonal, sd=lambda variance: variance),
        partial(diagonal, sd=lambda variance: jnp.sqrt(variance).clip(0.01)),
        partial(diagonal, spread=lambda variance: jnp.sqrt(variance + 1e-6)),
        partial(diagonal, row=lambda z: 1 - z),
        partial(full, jitter=1e-6),
    ],
    ids=["no root", "clipped", "another prior", "another row", "jitter"],
)
def test_what_is_only_nearly_conjugate_is_not_taken_for_it(program):
    assert not Problem(program, {}).factors.gaussian_tables


def enumerated(table):
    """The log evidence, and the sites' posterior means."""
    family, logs, means = table.family, [], []
    features = family.features(Vectors.of(Y if table.is_full else np.where(SEEN, Y, np.nan)))
    for path in product(range(2), repeat=len(Y)):
        counts = np.eye(2)[list(path)].T @ features
        logs.append(np.log(MOVES[(0, *path[:-1]), path]).sum() + family.log_evidence(table.prior, counts))
        means.append(family.mean(table.prior + counts))
    evidence = special.logsumexp(logs) + table.log_constants.sum()
    return evidence, table.as_sites(np.tensordot(special.softmax(logs), means, 1))


@pytest.mark.parametrize("program", [diagonal, full])
def test_gibbs_draws_the_exact_posterior_and_svi_bounds_its_evidence(program):
    (table,) = Problem(program, {}).factors.gaussian_tables
    evidence, means = enumerated(table)
    posterior = zoo.infer(program, {}, zoo.Gibbs(50, 5000, 1), chains=2, seed=0)["posterior"]
    for name, expected in means.items():
        draws = np.moveaxis(posterior[name].values.reshape(2, 5000, -1), -1, 0).astype(float)
        errors = draws.std(axis=(1, 2)) / np.sqrt(array_stats.ess(draws))
        assert np.max(np.abs(draws.mean(axis=(1, 2)) - expected.ravel()) / errors) < 4
    bound = zoo.infer(program, {}, "svi", chains=1, seed=0)["chains/score"].item()
    assert evidence - 1 < bound < evidence
