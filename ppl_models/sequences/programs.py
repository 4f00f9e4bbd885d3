"""A hidden Markov model as a program (Rabiner 1989): move to a state, emit from it, and repeat.

Sequences lie end to end, and `is_first` marks where each starts, so none is padded. An emission's story draws
what each state emits by, and returns the distribution of a step's observation given its state.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from numpyro import distributions as dist
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan

type Emit = Callable[[Any, Any], dist.Distribution]
"""From a state, and which of the step's cells are not gaps."""


def hidden_markov(
    y: Any, seen: Any, is_first: Any, alpha: Any, stickiness: float, story: Callable[..., Emit], prior: Any
) -> None:
    initial = sample("initial", dist.Dirichlet(alpha))
    with plate("state", len(alpha)):
        transitions = sample("transitions", dist.Dirichlet(alpha + stickiness * jnp.eye(len(alpha))))
    emit = story(len(alpha), prior)

    def step(previous: Any, now: tuple[Any, ...]) -> tuple[Any, None]:
        value, is_seen, starts = now
        z = sample("z", dist.Categorical(jnp.where(starts, initial, transitions[previous])))
        sample("y", emit(z, is_seen), obs=value)
        return z, None

    scan(step, 0, (y, seen, is_first))


def categorical(n_states: int, prior: Any) -> Emit:
    with plate("state", n_states):
        emissions = sample("emissions", dist.Dirichlet(prior))
    return lambda z, seen: dist.Categorical(emissions[z]).mask(seen)


def poisson(n_states: int, prior: Any) -> Emit:
    shape, rate = prior
    with plate("state", n_states):
        rates = sample("rates", dist.Gamma(shape, rate).to_event(1))
    return lambda z, seen: dist.Poisson(rates[z]).mask(seen).to_event(1)


def gaussian(n_states: int, prior: Any) -> Emit:
    centre, weight, shape, rate = prior
    with plate("state", n_states):
        variances = sample("variances", dist.InverseGamma(shape, rate).to_event(1))
        means = sample("means", dist.Normal(centre, jnp.sqrt(variances / weight)).to_event(1))
    return lambda z, seen: dist.Normal(means[z], jnp.sqrt(variances[z])).mask(seen).to_event(1)


def _vector_tables(n_states: int, prior: Any) -> tuple[Any, Any]:
    """Each variance has the prior that `gaussian` gives it."""
    centre, weight, shape, rate = prior
    with plate("state", n_states):
        freedom = 2 * shape.max() + len(centre) - 1
        covariances = sample("covariances", dist.InverseWishart(freedom, jnp.diag(2 * rate)))
        means = sample("means", dist.MultivariateNormal(centre, covariances / weight.min()))
    return means, covariances


def full_gaussian(n_states: int, prior: Any) -> Emit:
    means, covariances = _vector_tables(n_states, prior)
    root = jnp.linalg.cholesky(covariances)
    return lambda z, seen: dist.MultivariateNormal(means[z], scale_tril=root[z]).mask(seen.all())


def gappy_full_gaussian(n_states: int, prior: Any) -> Emit:
    """For steps that are seen in part. A gap holds zero, and is given a density of one there."""
    means, covariances = _vector_tables(n_states, prior)
    whole = jnp.linalg.cholesky(covariances)

    def emit(z: Any, seen: Any) -> dist.Distribution:
        covariance = jnp.where(jnp.outer(seen, seen), covariances[z], jnp.eye(len(seen)) / (2 * jnp.pi))
        root = jnp.where(seen.all(), whole[z], jnp.linalg.cholesky(covariance))
        return dist.MultivariateNormal(jnp.where(seen, means[z], 0.0), scale_tril=root)

    return emit
