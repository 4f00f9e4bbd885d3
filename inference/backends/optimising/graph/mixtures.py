"""Give each observation of a `Mixture` distribution the hidden draw that it stands for.

The density of all else is the same. The components then start from clusters, and EM is EM.
"""

from copy import copy
from typing import Any

import jax.numpy as jnp
import numpyro
from numpyro import distributions as dist
from numpyro.primitives import Messenger

from inference.reading.problem import Problem
from inference.reading.tracing import layers_of


def with_labels(problem: Problem) -> Problem:
    if problem.needs_pyro or not any(
        site.n_components for site in problem.density.named("observed").values()
    ):
        return problem

    def labelled() -> None:
        with _Labelling():
            problem.numpyro_model()

    return Problem(labelled, {})


class _Labelling(Messenger):
    """A mixture that is scaled, or whose elements are joined into one event, stays as it is."""

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] != "sample" or not message["is_observed"] or message["scale"] is not None:
            return
        *outer, mixture = layers_of(message["fn"])
        is_mixture = isinstance(mixture, dist.MixtureSameFamily | dist.MixtureGeneral)
        if is_mixture and message["fn"].event_dim == mixture.event_dim:
            value = jnp.shape(message["value"])
            shape = jnp.broadcast_shapes(message["fn"].batch_shape, value[: len(value) - mixture.event_dim])
            label = numpyro.sample(
                f"the component of {message['name']}", mixture.mixing_distribution.expand(shape)
            )
            inner: Any = _Component(mixture, label)
            for layer in map(copy, reversed(outer)):
                layer.base_dist, inner = inner, layer
            message["fn"] = inner


class _Component(dist.Distribution):
    support = dist.constraints.dependent

    def __init__(self, mixture: Any, label: Any) -> None:
        self._mixture, self._label = mixture, label
        super().__init__(mixture.batch_shape, mixture.event_shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        mixture = self._mixture
        if isinstance(mixture, dist.MixtureSameFamily):
            each = _log_prob(mixture.component_distribution, jnp.expand_dims(value, mixture.mixture_dim))
        else:
            each = jnp.stack(
                jnp.broadcast_arrays(*(_log_prob(d, value) for d in mixture.component_distributions)), -1
            )
        each = jnp.broadcast_to(each, (*jnp.shape(self._label), mixture.mixture_size))
        return jnp.take_along_axis(each, self._label[..., None], -1)[..., 0]


def _log_prob(component: Any, value: Any) -> Any:
    """Supports may differ. Outside its own, a component is asked about a value that it can take."""
    is_inside = component.support(value)
    inside = jnp.expand_dims(is_inside, range(-component.support.event_dim, 0))
    stand_in = component.support.feasible_like(
        jnp.broadcast_to(value, jnp.broadcast_shapes(inside.shape, value.shape))
    )
    return jnp.where(is_inside, component.log_prob(jnp.where(inside, value, stand_in)), -jnp.inf)
