"""Each model's posterior on its small data, as weighted draws of every unknown. None uses the package.

Hidden draws that are labels are called `z`, whatever the program calls them, and padding has -1.
"""

from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import optimize, stats
from scipy.special import betaln, gammaln, logsumexp, softmax

from tests.exact import log_beta
from tests.textbook import labels
from tests.textbook.data import choose

N_DRAWS = 40_000


class Answer(NamedTuple):
    draws: dict[str, np.ndarray]
    log_weights: np.ndarray = np.zeros(N_DRAWS)


def pick(rng, log_weights):
    """Flat indices of draws from a grid or an enumeration."""
    return rng.choice(log_weights.size, N_DRAWS, p=softmax(log_weights).ravel())


def dirichlet(rng, concentration):
    """In logs, since a Gamma variate of a small shape underflows."""
    logs = np.log(rng.gamma(concentration + 1)) + np.log(rng.random(concentration.shape)) / concentration
    return softmax(logs, axis=-1)


def coin(rng, tosses, heads):
    return Answer({"bias": rng.beta(2 + heads, 2 + tosses - heads, N_DRAWS)})


def coin_flips(rng, flips):
    return coin(rng, len(flips), flips.sum())


def rat_tumours(rng, rats, tumours):
    """Quadrature over the mean and the log of the strength."""
    mean, log_strength = np.meshgrid((np.arange(400) + 0.5) / 400, (np.arange(600) + 0.5) / 50)
    a, b = (np.ravel(share * np.exp(log_strength))[:, None] for share in (mean, 1 - mean))
    log_likelihood = np.sum(betaln(a + tumours, b + rats - tumours) - betaln(a, b), axis=1)
    at = pick(rng, log_likelihood - 1.5 * log_strength.ravel())
    risk = rng.beta(a[at] + tumours, b[at] + rats - tumours)
    return Answer({"mean": mean.ravel()[at], "strength": np.exp(log_strength.ravel()[at]), "risk": risk})


def schools(rng, sigma, y):
    """Quadrature over tau. Given tau, all is Gaussian."""
    tau = (np.arange(20_000) + 0.5) / 200
    variance = sigma**2 + tau[:, None] ** 2
    precision = 1 / 25 + np.sum(1 / variance, axis=1)
    centre = np.sum(y / variance, axis=1) / precision
    deviance = np.sum(np.log(variance) + y**2 / variance, axis=1) + np.log(precision) - precision * centre**2
    at = pick(rng, stats.halfcauchy.logpdf(tau, scale=5) - deviance / 2)
    mu, shrink = rng.normal(centre[at], precision[at] ** -0.5), sigma**2 / variance[at]
    theta = rng.normal(shrink * mu[:, None] + (1 - shrink) * y, tau[at, None] * np.sqrt(shrink))
    return Answer({"mu": mu, "tau": tau[at], "theta": theta})


def change_point(rng, counts):
    """Enumeration of tau, with both rates integrated out."""
    before = np.arange(len(counts))
    seen = np.cumsum(counts) - counts
    shape = 1 + np.stack([seen, counts.sum() - seen], axis=1)
    rate = 1 / counts.mean() + np.stack([before, len(counts) - before], axis=1)
    tau = pick(rng, np.sum(gammaln(shape) - shape * np.log(rate), axis=1))
    rates = rng.gamma(shape[tau], 1 / rate[tau])
    return Answer({"rate": rates, "early": rates[:, 0], "late": rates[:, 1], "tau": tau})


def zero_inflated(rng, counts):
    """Quadrature over the summed-out form."""
    share, rate = (
        each.ravel() for each in np.meshgrid((np.arange(400) + 0.5) / 400, np.arange(1, 800) / 100)
    )
    unlucky, seen = share * np.exp(-rate), counts[counts > 0]
    log_likelihood = (len(counts) - len(seen)) * np.log(1 - share + unlucky)
    log_likelihood += len(seen) * np.log(unlucky) + seen.sum() * np.log(rate)
    at = pick(rng, log_likelihood + stats.gamma.logpdf(rate, 2, scale=2))
    chance = np.where(counts > 0, 1, (unlucky / (1 - share + unlucky))[at, None])
    return Answer({"share": share[at], "rate": rate[at], "active": rng.binomial(1, chance)})


def by_stock_nuts(rng, n_components, log_densities, starts):
    """NumPyro's NUTS on a mixture summed by hand. `log_densities` gives points by components."""

    def summed():
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(n_components)))
        joint = numpyro.deterministic("joint", jnp.log(weights) + log_densities())
        numpyro.factor("y", jax.nn.logsumexp(joint, axis=1).sum())

    kernel = numpyro.infer.NUTS(summed, init_strategy=numpyro.infer.init_to_value(values=starts))
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=N_DRAWS // 4, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws = {name: np.asarray(each, float) for name, each in mcmc.get_samples().items()}
    z = choose(rng, softmax(draws.pop("joint"), axis=-1))
    return Answer(draws | {"z": z}, np.zeros(len(z)))


def spread(values, n):
    return np.quantile(values, (np.arange(n) + 0.5) / n)


def mixture(rng, y, n_components):
    def log_densities():
        loc = numpyro.sample("loc", dist.Normal(np.zeros(n_components), 10.0))
        scale = numpyro.sample("scale", dist.HalfNormal(np.full(n_components, 2.0)))
        return dist.Normal(loc, scale).log_prob(y[:, None])

    starts = {"loc": spread(y, n_components), "scale": np.ones(n_components)}
    return by_stock_nuts(rng, n_components, log_densities, starts)


def mixture_full(rng, y, n_components):
    shape = n_components, y.shape[1]

    def log_densities():
        loc = numpyro.sample("loc", dist.Normal(np.zeros(shape), 10.0))
        scale = numpyro.sample("scale", dist.HalfNormal(np.full(shape, 2.0)))
        correlation = numpyro.sample("correlation", dist.LKJCholesky(shape[1], np.full(n_components, 2.0)))
        return dist.MultivariateNormal(loc, scale_tril=scale[..., None] * correlation).log_prob(y[:, None])

    starts = {"loc": np.transpose([spread(column, n_components) for column in y.T]), "scale": np.ones(shape)}
    return by_stock_nuts(rng, n_components, log_densities, starts)


def regressions(rng, x, y):
    def log_densities():
        intercept = numpyro.sample("intercept", dist.Normal(np.zeros(2), 5.0))
        slope = numpyro.sample("slope", dist.Normal(np.zeros(2), 5.0))
        noise = numpyro.sample("noise", dist.HalfNormal(2.0))
        return dist.Normal(intercept + slope * x[:, None], noise).log_prob(y[:, None])

    return by_stock_nuts(rng, 2, log_densities, {"slope": np.array([-1.0, 1.0])})


def forward(initial, transition, log_emissions):
    """For each draw, the log likelihood and each step's filtered probabilities. Emissions are steps first."""
    total, filtered, ahead = 0, [], initial
    for log_emission in log_emissions:
        top = log_emission.max(axis=1, keepdims=True)
        joint = ahead * np.exp(log_emission - top)
        filtered.append(joint / joint.sum(axis=1, keepdims=True))
        total += top[:, 0] + np.log(joint.sum(axis=1))
        ahead = np.einsum("sk,skl->sl", filtered[-1], transition)
    return total, filtered


def backward(rng, transition, filtered):
    states = [choose(rng, filtered[-1])]
    for probs in filtered[-2::-1]:
        states.append(choose(rng, probs * transition[np.arange(len(probs)), :, states[-1]]))
    return np.transpose(states[::-1])


def hmm(rng, unpack, start, numbering):
    """Importance sampling of the forward algorithm's likelihood, where the labels are in order.

    `unpack` takes rows of free coordinates to the sites, their log prior there, and each sequence's log
    emissions. The proposal is a Student's t, fitted to the weighted draws of the round before.
    """

    def weigh(points):
        draws, log_density, sequences = unpack(points)
        initial = draws.get("initial", 0.5)
        passes = [forward(initial, draws["transition"], each) for each in sequences]
        return draws, log_density + sum(total for total, _ in passes), [filtered for _, filtered in passes]

    mean = optimize.minimize(lambda point: -weigh(point[None])[1][0], start).x
    shape = np.eye(len(start)) / 4
    for n_draws in (*[N_DRAWS // 4] * 4, N_DRAWS):
        proposal = stats.multivariate_t(mean, shape, df=6, seed=rng)
        points = proposal.rvs(n_draws)
        draws, log_density, filtered = weigh(points)
        in_order = np.diff(numbering.key(draws))[:, 0] > 0
        log_weights = np.where(in_order, log_density - proposal.logpdf(points), -np.inf)
        mean, shape = softmax(log_weights) @ points, np.cov(points.T, aweights=softmax(log_weights))
    z = np.full((N_DRAWS, max(map(len, filtered)), len(filtered)), -1)
    for sequence, each in enumerate(filtered):
        z[:, : len(each), sequence] = backward(rng, draws["transition"], each)
    return Answer(draws | {"z": z}, log_weights)


def flat_dirichlets(logits):
    """Points of simplexes, and the log density that flat priors give their logits."""
    logits = np.concatenate([logits, np.zeros((*logits.shape[:-1], 1))], axis=-1)
    logs = logits - logsumexp(logits, axis=-1, keepdims=True)
    return np.exp(logs), logs.reshape(len(logs), -1).sum(axis=1)


def hmm_sequences(rng, symbols, lengths, n_states):
    def unpack(points):
        logits = {"initial": points[:, :1], "transition": points[:, 1:3, None]}
        logits["emission"] = points[:, 3:].reshape(len(points), n_states, -1)
        sites = {name: flat_dirichlets(each) for name, each in logits.items()}
        by_symbol = np.log(sites["emission"][0]).transpose(2, 0, 1)
        sequences = [by_symbol[row[:length]] for row, length in zip(symbols, lengths, strict=True)]
        return (
            {name: each[0] for name, each in sites.items()},
            sum(each[1] for each in sites.values()),
            sequences,
        )

    start = np.concatenate([[0, 2, -2], 3 * np.eye(n_states, symbols.max()).ravel()])
    return hmm(rng, unpack, start, labels.HMM_CATEGORICAL)


def hmm_categorical(rng, symbols, n_states):
    return hmm_sequences(rng, symbols[None], [len(symbols)], n_states)


def hmm_poisson(rng, counts, n_states):
    def unpack(points):
        (transition, log_prior), rate = flat_dirichlets(points[:, :2, None]), np.exp(points[:, 2:])
        log_prior += np.sum(stats.gamma.logpdf(rate, 2, scale=5) + np.log(rate), axis=1)
        emissions = counts[:, None, None] * np.log(rate) - rate
        return {"transition": transition, "rate": rate}, log_prior, [emissions]

    return hmm(rng, unpack, [2, -2, *np.log(spread(counts, n_states))], labels.HMM_POISSON)


def hmm_gaussian(rng, y, n_states):
    def unpack(points):
        transition, log_prior = flat_dirichlets(points[:, :2, None])
        loc, scale = points[:, 2:4], np.exp(points[:, 4:])
        log_prior += np.sum(np.log(scale) - (loc / 10) ** 2 / 2 - (scale / 2) ** 2 / 2, axis=1)
        emissions = -(((y[:, None, None] - loc) / scale) ** 2) / 2 - np.log(scale)
        return {"transition": transition, "loc": loc, "scale": scale}, log_prior, [emissions]

    return hmm(rng, unpack, [2, -2, *spread(y, n_states), 0, 0], labels.HMM_GAUSSIAN)


def assignments(n_values, n_elements):
    """Every joint value of some hidden draws, and the same as indicators."""
    values = np.array(list(product(range(n_values), repeat=n_elements)))
    return values, np.eye(n_values)[values]


def enumerated(rng, hidden, **tables):
    """From the Dirichlet posterior of each table under each joint value of the hidden draws."""
    at = pick(rng, sum(log_beta(each).reshape(len(each), -1).sum(axis=1) for each in tables.values()))
    draws = {name: dirichlet(rng, each[at]) for name, each in tables.items()}
    return draws | {name: each[at] for name, each in hidden.items()}


def dawid_skene(rng, raters, ratings):
    n_classes = ratings.max() + 1
    z, chosen = assignments(n_classes, len(ratings))
    counts = np.einsum(
        "sik,ijv,jr->srkv", chosen, np.eye(n_classes)[ratings], np.eye(raters.max() + 1)[raters]
    )
    return Answer(enumerated(rng, {"z": z}, prevalence=1 + chosen.sum(1), confusion=1 + counts))


def latent_classes(rng, answers, n_classes):
    z, chosen = assignments(n_classes, len(answers))
    counts = np.einsum("sik,ijv->skjv", chosen, np.eye(2)[answers])
    draws = enumerated(rng, {"z": z}, weights=1 + chosen.sum(1), agree=1 + counts)
    return Answer(draws | {"agree": draws["agree"][..., 1]})


def block_model(rng, links, n_blocks):
    z, chosen = assignments(n_blocks, len(links))
    counts = np.einsum("sik,sjl,ij,ijv->sklv", chosen, chosen, 1 - np.eye(len(links)), np.eye(2)[links])
    draws = enumerated(rng, {"z": z}, weights=1 + chosen.sum(1), density=1 + counts)
    return Answer(draws | {"density": draws["density"][..., 1]})


def lda_background(rng, doc, word, n_topics):
    common, z = np.divmod(assignments(2 * n_topics, len(word))[0], n_topics)
    row = np.eye(n_topics + 1)[np.where(common, n_topics, z)]
    draws = enumerated(
        rng,
        {"z": z, "common": common},
        share=np.eye(2)[common].sum(1) + np.array([4, 2]),
        topic_words=0.5 + np.einsum("snk,nv->skv", row, np.eye(word.max() + 1)[word]),
        doc_topics=0.5 + np.einsum("snk,nd->sdk", np.eye(n_topics)[z], np.eye(doc.max() + 1)[doc]),
    )
    return Answer(draws | {"share": draws["share"][:, 1]})


def lda_matrix(rng, words, n_topics):
    """Enumeration of the topics, and quadrature over the quantiles of their weights' prior."""
    z, chosen = assignments(n_topics, words.size)
    chosen, n_words = chosen.reshape(len(z), *words.shape, n_topics), words.max() + 1
    topics = 1 / n_words + np.einsum("spdk,pdv->skv", chosen, np.eye(n_words)[words])
    counts, which = np.unique(chosen.sum(1), axis=0, return_inverse=True)
    grid = stats.gamma.ppf((np.arange(120) + 0.5) / 120, 1 / n_topics)
    weights = np.array(list(product(grid, repeat=n_topics)))[:, None]
    log_shares = np.stack([np.sum(log_beta(weights + each) - log_beta(weights), axis=1) for each in counts])
    at = pick(rng, log_beta(topics).sum(1) + logsumexp(log_shares, axis=1)[which])
    drawn = np.empty((N_DRAWS, 1, n_topics))
    for row, logs in enumerate(log_shares):
        drawn[which[at] == row] = rng.choice(weights, np.sum(which[at] == row), p=softmax(logs))
    tables = {"topic_words": topics[at], "doc_topics": drawn + counts[which[at]]}
    draws = {name: dirichlet(rng, each) for name, each in tables.items()}
    return Answer(draws | {"topic_weights": drawn[:, 0], "z": z[at]})
