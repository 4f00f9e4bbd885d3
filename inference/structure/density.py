"""A program's joint density, element by element, with no draw summed out."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from inference.base.snapshots import Arrays as Arrays

type Role = Literal["unknown", "hidden", "param", "observed", "factor", "deterministic"]


class Bijection(Protocol):
    """Between real numbers and a continuous site's support. Arrays may have more axes in front."""

    @property
    def free_shape(self) -> tuple[int, ...]: ...

    def constrain(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value, and the log of the Jacobian for each element."""

    def unconstrain(self, value: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class SiteLayout:
    """A site's part in its program, and the axes of its value."""

    name: str
    role: Role
    shape: tuple[int, ...]
    plates: Mapping[int, str]
    """The plate along each axis that has one."""
    n_event_axes: int = 0
    n_values: int = 0
    """Of a discrete site whose values can be listed."""
    n_components: int = 0
    """Of a site whose distribution is a mixture."""
    bijection: Bijection | None = None
    data: np.ndarray | None = None
    """What it observes, unless that depends on unknowns."""
    is_improper: bool = False
    is_scanned: bool = False
    """Whether its first axis is the steps of a `scan`."""

    @property
    def dims(self) -> tuple[str, ...]:
        return dim_names(self.name, self.plates, len(self.shape))

    @property
    def element_shape(self) -> tuple[int, ...]:
        """That of its log density."""
        return self.shape[: len(self.shape) - self.n_event_axes]


class JointDensity(ABC):
    """That of any program, in either library."""

    sites: dict[str, SiteLayout]

    @abstractmethod
    def at(self, values: Arrays, names: Collection[str] | None = None) -> Arrays:
        """The log density of each sample site and the value of each deterministic one, or of those named."""

    def at_each(self, values: Arrays, varied: Arrays, names: Collection[str]) -> Arrays:
        """`at`, for each entry along the first axis of the `varied` values."""
        points = zip(*varied.values(), strict=True)
        each = [self.at(values | dict(zip(varied, point, strict=True)), names) for point in points]
        return {name: np.stack([terms[name] for terms in each]) for name in names}

    @abstractmethod
    def simulate(self, values: Arrays, names: Collection[str], redrawn: Collection[str], seed: int) -> Arrays:
        """The named sites of a run forwards, which draws the unknowns not given and the `redrawn` data."""

    def named(self, *roles: Role) -> dict[str, SiteLayout]:
        return {name: site for name, site in self.sites.items() if site.role in roles}

    @cached_property
    def latents(self) -> dict[str, SiteLayout]:
        return self.named("unknown", "hidden", "param")

    def shaped(self, values: Arrays) -> Arrays:
        """The unknowns among some values, in float64 and with the axes that only make room for a plate."""
        return {
            name: np.asarray(values[name], float if site.bijection else int).reshape(site.shape)
            for name, site in self.latents.items()
            if name in values
        }

    def random_values(self, seed: int, spread: float = 1.0, names: Collection[str] | None = None) -> Arrays:
        """Values of the unknowns, by default all, that satisfy no equation by chance."""
        rng = frozen_stream(seed)
        return {
            name: site.bijection.constrain(rng.uniform(-spread, spread, site.bijection.free_shape))[0]
            if site.bijection
            else np.asarray(rng.randint(site.n_values or 2, size=site.shape))
            for name, site in self.latents.items()
            if names is None or name in names
        }

    @cached_property
    def inputs(self) -> dict[str, frozenset[str]]:
        """The other unknowns that each site depends on, found by moving one at a time."""
        values, elsewhere = self.random_values(0), self.random_values(1)
        terms, found = self.at(values), {name: set[str]() for name in self.sites}
        for name, site in self.latents.items():
            other = elsewhere[name] if site.bijection else (values[name] + 1) % (site.n_values or 2)
            for term, moved in self.at(values | {name: other}).items():
                if term != name and not np.array_equal(moved, terms[term], equal_nan=True):
                    found[term].add(name)
        return {name: frozenset(each) for name, each in found.items()}


def dim_names(site: str, plates: Mapping[int, str], n_axes: int) -> tuple[str, ...]:
    return tuple(plates.get(axis, f"{site}_dim_{axis}") for axis in range(n_axes))


def plates_by_axis(frames: Collection, n_batch_axes: int) -> dict[int, str]:
    return {n_batch_axes + frame.dim: frame.name for frame in frames if frame.dim is not None}


def frozen_stream(seed: int) -> np.random.RandomState:
    """Random numbers that no later NumPy changes, so that saved runs keep their identity."""
    return np.random.RandomState(seed)
