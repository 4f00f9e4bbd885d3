"""Mixtures of Gaussians as programs: draw a row's component, and then the row from that component's Gaussian.

`x` is rows by columns. `seen` marks what is there: its cells, or with full covariances its rows.
"""

from typing import Any


def diagonal_mixture(
    ppl: Any, x: Any, seen: Any, label: Any, known: Any, alpha: Any, class_weights: Any, **prior: Any
) -> None:
    dist = ppl.distributions
    if class_weights is None:
        class_weights = ppl.sample("class_weights", dist.Dirichlet(alpha))
    with ppl.plate("class", len(alpha)):
        variance = ppl.sample("variance", dist.InverseGamma(prior["shape"], prior["rate"]).to_event(1))
        spread = (variance * prior["width"]) ** 0.5
        mean = ppl.sample("mean", dist.Normal(prior["centre"], spread).to_event(1))
    with ppl.plate("row", len(x)):
        z = ppl.sample("label", dist.Categorical(class_weights), obs=label, obs_mask=known)
        cells = dist.Normal(mean[z], variance[z] ** 0.5).mask(seen)
        ppl.sample("measured", cells.to_event(1), obs=x, infer={"vectors": "column"})


def full_mixture(
    ppl: Any, x: Any, seen: Any, label: Any, known: Any, alpha: Any, class_weights: Any, **prior: Any
) -> None:
    dist = ppl.distributions
    if class_weights is None:
        class_weights = ppl.sample("class_weights", dist.Dirichlet(alpha))
    with ppl.plate("class", len(alpha)):
        covariance = ppl.sample("covariance", dist.InverseWishart(prior["degrees"], prior["scale"]))
        mean = ppl.sample("mean", dist.MultivariateNormal(prior["centre"], covariance * prior["width"]))
    with ppl.plate("row", len(x)):
        z = ppl.sample("label", dist.Categorical(class_weights), obs=label, obs_mask=known)
        rows = dist.MultivariateNormal(mean[z], covariance[z]).mask(seen)
        ppl.sample("measured", rows, obs=x, infer={"vectors": "column"})
