"""How a program is run on Pyro: in float64, and with its own share of Pyro's global state."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine

from inference.reading.libraries import tensors

KEEP_WHOLE = torch.distributions.Categorical, pyro.distributions.Delta
_GLOBALS = threading.RLock()


class Globals:
    """Random numbers, parameters and float64 for one chain. The user's own come back after each use."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._random = torch.Generator().manual_seed(int(rng.integers(2**63))).get_state()
        self._parameters: Any = None

    @contextmanager
    def use(self) -> Iterator[None]:
        with (
            _GLOBALS,
            torch.random.fork_rng(devices=[]),
            pyro.get_param_store().scope(self._parameters) as self._parameters,
        ):
            dtype = torch.get_default_dtype()
            torch.set_default_dtype(torch.float64)
            torch.set_rng_state(self._random)
            try:
                yield
            finally:
                self._random = torch.get_rng_state()
                torch.set_default_dtype(dtype)


class _RealObservations(poutine.messenger.Messenger):
    """Torch wants the observations of any distribution but a Categorical as floats."""

    def _pyro_sample(self, message: Any) -> None:
        fn, value = message["fn"], message["value"]
        while hasattr(fn, "base_dist"):
            fn = fn.base_dist
        is_whole = torch.is_tensor(value) and not value.is_floating_point()
        if message["is_observed"] and is_whole and not isinstance(fn, KEEP_WHOLE):
            message["value"] = value.double()


def closed_over(program: Callable[..., Any], data: Mapping[str, Any]) -> Callable[[], None]:
    """A Pyro model of no arguments."""
    arguments = tensors(data)

    def model() -> None:
        with _RealObservations():
            program(**arguments)

    return model
