"""The joint density of a Pyro program."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample

from inference.density import Arrays, JointDensity, Latent
from inference.engines.pyro_model import Globals


class PyroDensity(JointDensity):
    def __init__(self, model: Callable[[], Any]) -> None:
        self._model = model
        with Globals(np.random.default_rng(0)).use():
            try:
                sites = _sites(poutine.trace(model).get_trace())
            except RuntimeError as error:
                if "Double" not in str(error).title() or "Float" not in str(error).title():
                    raise
                raise TypeError(
                    "The program runs in float64, and uses a tensor of float32. Give that tensor as an "
                    "argument, or call its `.double()`."
                ) from error
            constraints = pyro.get_param_store().get_state()["constraints"]
        self._dtypes = {name: site["value"].dtype for name, site in sites.items()}
        self.latents = {
            name: _latent(site, constraints[name] if site["type"] == "param" else site["fn"].support)
            for name, site in sites.items()
            if not site.get("is_observed")
        }
        bases = {name: getattr(site["fn"], "base_dist", site["fn"]) for name, site in sites.items()}
        self.mixtures = {
            name: fn.mixture_distribution.param_shape[-1]
            for name, fn in bases.items()
            if hasattr(fn, "mixture_distribution")
        }

    def at(self, values: Arrays) -> tuple[Arrays, Arrays]:
        given = {
            name: torch.tensor(np.array(each), dtype=self._dtypes[name]) for name, each in values.items()
        }
        with Globals(np.random.default_rng(0)).use(), torch.no_grad():
            try:
                with _Given(given):
                    trace = poutine.trace(self._model).get_trace()
                trace.compute_log_prob()
            except ValueError:  # Torch's way to say that a value is outside a support.
                return {}, {}
        sites = {name: site for name, site in _sites(trace).items() if site["type"] == "sample"}
        derived = {name for name, site in sites.items() if site["infer"].get("_deterministic")}
        return (
            {name: site["log_prob"].numpy() for name, site in sites.items() if name not in derived},
            {name: sites[name]["value"].numpy() for name in derived},
        )


class _Given(poutine.messenger.Messenger):
    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__()
        self._values = values

    def _process_message(self, message: Any) -> None:
        if message["name"] in self._values:
            message.update(value=self._values[message["name"]], done=True)


def _sites(trace: Any) -> dict[str, Any]:
    kept = (site for site in trace.nodes.values() if site["type"] in ("sample", "param"))
    return {site["name"]: site for site in kept if not site_is_subsample(site)}


def _latent(site: Any, support: Any) -> Latent:
    shape = tuple(site["value"].shape)
    if support.is_discrete:
        is_finite = site["fn"].has_enumerate_support
        return Latent(shape, n_values=len(site["fn"].enumerate_support(False)) if is_finite else 2)
    transform = torch.distributions.biject_to(support)
    return Latent(shape, partial(_constrained, transform), tuple(transform.inverse_shape(shape)))


def _constrained(transform: Any, free: np.ndarray) -> np.ndarray:
    return transform(torch.tensor(free)).detach().numpy()
