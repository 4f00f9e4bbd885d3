"""Naive Bayes as a program: draw a class, then each feature independently given the class.

A feature's story has a table for each class, and a draw for each cell that is there. `row` says whose
cell it is, so a missing one is simply not drawn.
"""

from collections.abc import Callable, Mapping
from typing import Any


def naive_bayes(
    ppl: Any,
    n_rows: int,
    label: Any,
    known: Any,
    alpha: Any,
    stories: Mapping[str, Callable],
    class_weights: Any = None,
    **data: Any,
) -> None:
    dist = ppl.distributions
    if class_weights is None:
        class_weights = ppl.sample("class_weights", dist.Dirichlet(alpha))
    with ppl.plate("row", n_rows):
        z = ppl.sample("label", dist.Categorical(class_weights), obs=label, obs_mask=known)
    classes = ppl.plate("class", len(alpha), dim=-2 if presence in stories.values() else -1)
    for name, story in stories.items():
        story(ppl, name, classes, z[data[f"{name}_row"]], data[name], data[f"{name}_prior"])


def categorical(ppl: Any, name: str, classes: Any, z: Any, value: Any, prior: Any) -> None:
    dist = ppl.distributions
    with classes:
        probs = ppl.sample(f"{name}_probs", dist.Dirichlet(prior))
    with ppl.plate(f"{name}_cell", len(z)):
        ppl.sample(f"{name}_seen", dist.Categorical(probs[z]), obs=value)


def count(ppl: Any, name: str, classes: Any, z: Any, value: Any, prior: Any) -> None:
    dist = ppl.distributions
    with classes:
        rate = ppl.sample(f"{name}_rate", dist.Gamma(*prior))
    with ppl.plate(f"{name}_cell", len(z)):
        ppl.sample(f"{name}_seen", dist.Poisson(rate[z]), obs=value)


def gaussian(ppl: Any, name: str, classes: Any, z: Any, value: Any, prior: Any) -> None:
    dist, (centre, weight, shape, rate) = ppl.distributions, prior
    with classes:
        variance = ppl.sample(f"{name}_variance", dist.InverseGamma(shape, rate))
        mean = ppl.sample(f"{name}_mean", dist.Normal(centre, (variance / weight) ** 0.5))
    with ppl.plate(f"{name}_cell", len(z)):
        ppl.sample(f"{name}_seen", dist.Normal(mean[z], variance[z] ** 0.5), obs=value)


def gaussians(ppl: Any, name: str, classes: Any, z: Any, value: Any, prior: Any) -> None:
    """Several Gaussian columns at once. `value` is rows by columns, and NaN where a cell is missing."""
    dist, (centre, weight, shape, rate) = ppl.distributions, prior
    with classes:
        variance = ppl.sample("variance", dist.InverseGamma(shape, rate).to_event(1))
        mean = ppl.sample("mean", dist.Normal(centre, (variance / weight) ** 0.5).to_event(1))
    with ppl.plate(f"{name}_cell", len(z)):
        cells = dist.Normal(mean[z], variance[z] ** 0.5).mask(value == value)
        ppl.sample(name, cells.to_event(1), obs=value, infer={"vectors": "column"})


def presence(ppl: Any, name: str, classes: Any, z: Any, value: Any, prior: Any) -> None:
    dist, words = ppl.distributions, ppl.plate(name, value.shape[1], dim=-1)
    with classes, words:
        probs = ppl.sample(f"{name}_probs", dist.Beta(prior, prior))
    with ppl.plate("doc", len(z), dim=-2), words:
        ppl.sample(f"{name}_seen", dist.Bernoulli(probs[z]), obs=value)
