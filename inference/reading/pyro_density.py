"""The joint density of a Pyro program."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.util import site_is_factor, site_is_subsample

from inference.reading.pyro_state import Globals
from inference.structure.density import Arrays, JointDensity, Role, SiteLayout, plates_by_axis


class PyroDensity(JointDensity):
    def __init__(self, model: Callable[[], None]) -> None:
        self._model = model
        with Globals(np.random.default_rng(0)).use():
            sites = self._trace({})
            constraints = pyro.get_param_store().get_state()["constraints"]
        self._dtypes = {name: site["value"].dtype for name, site in sites.items()}
        self.sites = {name: _layout(site, constraints) for name, site in sites.items()}

    def at(self, values: Arrays, names: Collection[str] | None = None) -> Arrays:
        names = (
            [name for name, site in self.sites.items() if site.role != "param"] if names is None else names
        )
        with Globals(np.random.default_rng(0)).use(), torch.no_grad():
            try:
                sites = self._trace(values)
                return {name: _term(sites[name], self.sites[name]).numpy() for name in names}
            except ValueError:  # Torch's way to say that a value is outside a support.
                return {name: np.full(self.sites[name].element_shape, np.nan) for name in names}

    def simulate(self, values: Arrays, names: Collection[str], redrawn: Collection[str], seed: int) -> Arrays:
        with Globals(np.random.default_rng(seed)).use(), torch.no_grad():
            sites = self._trace(values, redrawn)
        return {name: sites[name]["value"].numpy() for name in names}

    def _trace(self, values: Arrays, redrawn: Collection[str] = ()) -> dict[str, Any]:
        given = {
            name: torch.tensor(np.array(each), dtype=self._dtypes[name]) for name, each in values.items()
        }
        nodes = poutine.trace(_Given(given, redrawn)(self._model)).get_trace().nodes.values()
        return {n["name"]: n for n in nodes if n["type"] in ("sample", "param") and not site_is_subsample(n)}


class _Given(poutine.messenger.Messenger):
    def __init__(self, values: dict[str, Any], redrawn: Collection[str]) -> None:
        super().__init__()
        self._values, self._redrawn = values, redrawn

    def _process_message(self, message: Any) -> None:
        if message["name"] in self._values:
            message.update(value=self._values[message["name"]], done=True)
        elif message["name"] in self._redrawn:
            fn, shape = message["fn"], torch.broadcast_shapes(message["fn"].shape(), message["value"].shape)
            message["value"] = fn.expand(shape[: len(shape) - fn.event_dim]).sample()


def _elementwise(fn: Any) -> Any:
    return _elementwise(fn.base_dist) if isinstance(fn, torch.distributions.Independent) else fn


def _layout(site: Any, constraints: dict[str, Any]) -> SiteLayout:
    name, value, role = site["name"], site["value"], _role(site)
    if role == "param":
        return SiteLayout(
            name, role, tuple(value.shape), {}, bijection=_PyroBijection(constraints[name], value.shape)
        )
    if role == "deterministic":
        return SiteLayout(name, role, tuple(value.shape), {})
    fn, base = site["fn"], _elementwise(site["fn"])
    shape = tuple(torch.broadcast_shapes(fn.shape(), value.shape))
    mixture = getattr(base, "mixture_distribution", None)
    return SiteLayout(
        name,
        role,
        shape,
        plates_by_axis(site["cond_indep_stack"], len(shape) - fn.event_dim),
        len(base.event_shape),
        len(base.enumerate_support(False)) if role == "hidden" and base.has_enumerate_support else 0,
        0 if mixture is None else mixture.param_shape[-1],
        _PyroBijection(base.support, shape) if role == "unknown" else None,
        np.broadcast_to(value.detach().numpy(), shape) if role == "observed" else None,
    )


def _role(site: Any) -> Role:
    if site["type"] == "param":
        return "param"
    if site["infer"].get("_deterministic"):
        return "deterministic"
    if site["is_observed"]:
        return "factor" if site_is_factor(site) else "observed"
    return "hidden" if site["fn"].support.is_discrete else "unknown"


def _term(site: Any, layout: SiteLayout) -> Any:
    if layout.role == "deterministic":
        return site["value"]
    base = _elementwise(site["fn"])
    after = (..., *[None] * (site["fn"].event_dim - len(base.event_shape)))
    log_density = base.log_prob(site["value"]) * torch.as_tensor(site["scale"])[after]
    if site["mask"] is not None:
        log_density = torch.where(torch.as_tensor(site["mask"])[after], log_density, 0.0)
    return log_density.expand(layout.element_shape)


@dataclass(frozen=True, eq=False)
class _PyroBijection:
    support: Any
    shape: tuple[int, ...]

    @property
    def free_shape(self) -> tuple[int, ...]:
        return tuple(torch.distributions.biject_to(self.support).inverse_shape(self.shape))

    def constrain(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        transform, position = torch.distributions.biject_to(self.support), torch.tensor(free)
        value = transform(position)
        return value.detach().numpy(), transform.log_abs_det_jacobian(position, value).detach().numpy()

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return torch.distributions.biject_to(self.support).inv(torch.tensor(value).double()).detach().numpy()
