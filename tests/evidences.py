"""Small problems whose evidence is known, for the tests and the benchmark."""

import itertools
from unittest.mock import patch

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro import plate, sample
from scipy import integrate, special, stats

import ppl_models as zoo
from inference.backends.annealing import routes
from tests.exact import log_beta
from tests.textbook import numpyro_programs as textbook


def annealed(model, data, **options):
    """The evidence, with no sum over hidden draws in the place of the annealing."""
    with patch.object(routes, "MOST_EXACT_WORK", 1):
        return zoo.evidence(model, data, progress=False, **options)


def by_enumeration(model, data):
    found = zoo.evidence(model, data)
    assert not found.error
    return model, data, found.log


def paths(length):
    return np.array(list(itertools.product([0, 1], repeat=length)))


def tally(rows, columns, n_rows, n_columns):
    return np.einsum(
        "sti,stj->sij", np.eye(n_rows)[rows], np.eye(n_columns)[np.broadcast_to(columns, rows.shape)]
    )


def log_flat_dirichlet(counts):
    return (log_beta(counts + 1) - log_beta(np.ones(counts.shape[-1]))).sum(-1)


def lda(rng):
    documents = [rng.choice(list("abcde"), 4, p=rng.dirichlet(np.full(5, 0.3))).tolist() for _ in range(4)]
    return by_enumeration(zoo.LDA(2, 0.3, 0.1), zoo.Corpus.from_tokens(documents))


def mixture_of_unigrams(rng):
    topics = rng.dirichlet(np.full(5, 0.5), 2)
    documents = [rng.choice(list("abcde"), 15, p=topics[i % 2]).tolist() for i in range(9)]
    return by_enumeration(zoo.MixtureOfUnigrams(3), zoo.Corpus.from_tokens(documents))


def gaussian_mixture(rng):
    """Its priors favour one numbering, so its two modes have unequal mass."""

    def program(y):
        weights = sample("weights", dist.Dirichlet(np.array([1.0, 2.0])))
        loc = sample("loc", dist.Normal(np.array([-1.0, 1.0]), 4.0))
        with plate("point", len(y)):
            sample("y", dist.Normal(loc[sample("z", dist.Categorical(weights))], 1.0), obs=y)

    y, z = rng.normal(rng.choice([-3, 3], 12)), paths(12)
    logs = (
        special.betaln(1 + (z == 0).sum(1), 2 + z.sum(1)) - special.betaln(1, 2) + stats.norm.logpdf(y).sum()
    )
    for label, centre in enumerate([-1.0, 1.0]):
        precision, total = 1 / 16 + (z == label).sum(1), centre / 16 + (z == label) @ y
        logs += total**2 / precision / 2 - centre**2 / 32 - np.log(16 * precision) / 2
    return program, {"y": y}, special.logsumexp(logs)


def hmm(rng):
    symbols, z = np.r_[2, np.repeat(rng.integers(3, size=4), 3)], paths(13)
    logs = log_flat_dirichlet(tally(z[:, :-1], z[:, 1:], 2, 2)) + log_flat_dirichlet(tally(z, symbols, 2, 3))
    return (
        textbook.hmm_categorical_scan,
        {"symbols": symbols, "n_states": 2},
        special.logsumexp(logs) - np.log(2),
    )


def change_point(rng):
    counts = rng.poisson(np.repeat([3, 1], [15, 25]))
    rate, before = 1 / counts.mean(), np.arange(40)[:, None] > np.arange(40)
    logs = -np.log(40) - special.gammaln(counts + 1).sum()
    for side in (before, ~before):
        logs += (
            np.log(rate)
            + special.gammaln(1 + side @ counts)
            - (1 + side @ counts) * np.log(rate + side.sum(1))
        )
    return textbook.change_point_where, {"counts": counts}, special.logsumexp(logs)


def network(rng):
    rain = rng.integers(2, size=30)
    wet = rain ^ (rng.random(30) < 0.2)
    table = pd.DataFrame({"rain": rain, "wet": wet, "slippery": wet ^ (rng.random(30) < 0.2)}).replace(
        {0: "no", 1: "yes"}
    )
    table = table.mask(rng.permutation(90).reshape(30, 3) < 13)
    states = dict.fromkeys(table, ("no", "yes"))
    return by_enumeration(zoo.BayesNet([("rain", "wet"), ("wet", "slippery")], states=states), table)


def block_model(rng):
    block = np.arange(9) % 2
    links = (rng.random((9, 9)) < np.where(block[:, None] == block, 0.8, 0.1)).astype(int)
    return by_enumeration(textbook.block_model, {"links": links, "n_blocks": 2})


def eight_schools(rng):
    sigma = rng.uniform(5, 15, 8)
    y = rng.normal(5, np.hypot(sigma, 6))

    def given(tau):
        return stats.halfcauchy.pdf(tau, scale=5) * stats.multivariate_normal(
            cov=np.diag(sigma**2 + tau**2) + 25
        ).pdf(y)

    return (
        textbook.schools_centred,
        {"sigma": sigma, "y": y},
        np.log(integrate.quad(given, 0, 500, epsabs=0)[0]),
    )


def rat_tumours(rng):
    rats = np.full(20, 30)
    tumours = rng.binomial(rats, rng.beta(3, 12, 20))
    # A grid that is even in each prior's probability.
    mean, tail = np.meshgrid((np.arange(300) + 0.5) / 300, ((np.arange(300) + 0.5) / 300) ** 4)
    strength = tail[..., None] ** (-1 / 1.5)
    logs = stats.betabinom.logpmf(tumours, rats, mean[..., None] * strength, (1 - mean[..., None]) * strength)
    log = special.logsumexp(logs.sum(-1), b=4 * tail**0.75 / 300**2)
    return textbook.rat_tumours, {"rats": rats, "tumours": tumours}, log


def regression(rng):
    """On the year, with a vague prior, so the posterior is a long thin ridge far inside it."""

    def program(year, y):
        intercept, slope = sample("intercept", dist.Normal(0, 1000)), sample("slope", dist.Normal(0, 10))
        with plate("row", len(y)):
            sample("y", dist.Normal(intercept + slope * year, 1.0), obs=y)

    year = np.arange(1990.0, 2020)
    y, design = rng.normal(0.2 * (year - 2000)), np.stack([np.full(30, 1000), 10 * year], 1)
    precision = np.eye(2) + design.T @ design
    explained = y @ design @ np.linalg.solve(precision, design.T @ y)
    log = stats.norm.logpdf(y).sum() + (explained - np.linalg.slogdet(precision)[1]) / 2
    return program, {"year": year, "y": y}, log


PROBLEMS = (
    lda,
    mixture_of_unigrams,
    gaussian_mixture,
    hmm,
    change_point,
    network,
    block_model,
    eight_schools,
    rat_tumours,
    regression,
)
