"""A distribution of Pyro's that NumPyro has no class for."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import ReferenceType

import jax
import jax.numpy as jnp
import numpy as np
import torch
from numpyro import distributions as dist

from inference.reading.pyro_state import Globals
from inference.reading.translation.symbols import Symbol, Values, evaluate


@dataclass(frozen=True, eq=False)
class PyroLogProb:
    """A distribution of Pyro's, its log density at a `value`, and the symbols of its tensors."""

    fn: Any
    value: Symbol
    log_prob: Symbol
    tensors: list[Symbol]


class ByLogProb(dist.Distribution):
    """Its density is that recorded from Pyro's `log_prob`, and torch makes its draws."""

    pytree_aux_fields = ("_recorded", "_known", "_support")

    def __init__(self, recorded: PyroLogProb, support: Any, known: Values) -> None:
        self._recorded, self._known, self._support = recorded, known, support
        super().__init__(tuple(recorded.fn.batch_shape), tuple(recorded.fn.event_shape), validate_args=False)

    @dist.constraints.dependent_property
    def support(self) -> Any:
        return self._support

    def log_prob(self, value: Any) -> Any:
        place = self._recorded.value
        value = jnp.broadcast_to(value, jnp.broadcast_shapes(jnp.shape(value), place.shape))
        if value.ndim > len(place.shape):
            return jax.vmap(self.log_prob)(value)
        known = ChainMap({place: value.astype(place.dtype)}, self._known)
        log_prob = jnp.where(self.support(value), evaluate(self._recorded.log_prob, known), -jnp.inf)
        return log_prob.reshape(value.shape[: value.ndim - self.event_dim])  # Pyro's may have spare axes.

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        known = ChainMap({}, self._known)
        kinds = [each.dtype for each in self._recorded.tensors]
        dtype = np.int64 if self.is_discrete else np.float64

        def draw(seed: Any, *values: Any) -> np.ndarray:
            tensors = (torch.tensor(_from_words(v, kind)) for v, kind in zip(values, kinds, strict=True))
            with Globals(np.random.default_rng(np.asarray(seed))).use():
                drawn = rebuilt(self._recorded.fn, lambda _: next(tensors), {}).sample(
                    torch.Size(sample_shape)
                )
            return np.array(drawn.numpy(), dtype)[..., None].view(np.uint32)

        values = [_as_words(evaluate(each, known)) for each in self._recorded.tensors]
        result = jax.ShapeDtypeStruct((*self.shape(sample_shape), 2), np.uint32)
        seed = jax.random.bits(key, (2,), np.uint32)
        words = jax.pure_callback(draw, result, seed, *values, vmap_method="sequential")
        return jax.lax.bitcast_convert_type(words, dtype)


def _as_words(x: Any) -> Any:
    """A callback may run on a thread that is not in float64, where JAX would round anything wider."""
    return x if x.dtype == bool else jax.lax.bitcast_convert_type(jax.lax.stop_gradient(x), np.uint32)


def _from_words(words: Any, kind: Any) -> np.ndarray:
    return np.array(words) if kind is bool else np.array(words, order="C").view(kind)[..., 0]


def rebuilt(held: Any, replace: Callable[[torch.Tensor], Any], copies: dict[int, Any]) -> Any:
    """A copy of a distribution with each tensor replaced. A transform and its inverse hold each other."""
    if isinstance(held, torch.distributions.Distribution | torch.distributions.Transform):
        if id(held) not in copies:
            copies[id(held)] = copy = object.__new__(type(held))
            vars(copy).update({name: rebuilt(each, replace, copies) for name, each in vars(held).items()})
        return copies[id(held)]
    if type(held) in (list, tuple):
        return type(held)([rebuilt(each, replace, copies) for each in held])
    if isinstance(held, ReferenceType):
        return None
    return replace(held) if isinstance(held, torch.Tensor) else held
