"""Find logistic-normal shares in a factor graph: the softmax of a Gaussian vector for each unit."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self
from weakref import WeakKeyDictionary

import jax
import numpy as np
from scipy import special

from inference.structure.factors import Factor, FactorGraph, Standardised, Values
from inference.summing.blocks import some_values

MOST_COUNTS = 10_000
"""Of one unit. With more, float32 would blur the kernel's test of acceptance."""
TARGET_ACCEPT, LONGEST_PATH = 0.75, 2.0
"""The path is in standard deviations, of which a quarter turn, 1.6, gives an independent draw."""


def leaps_for(n_coordinates: int) -> int:
    """A step that is accepted as often shrinks with the fourth root of a unit's coordinates."""
    return 1 + math.ceil(1.1 * n_coordinates**0.25)


def tuned_step(log_step: Any, acceptance: Any, rate: Any, n_leaps: int, xp: ModuleType) -> Any:
    return xp.minimum(log_step + 4 * rate * (acceptance - TARGET_ACCEPT), math.log(LONGEST_PATH / n_leaps))


@dataclass(frozen=True, eq=False)
class LogisticNormal:
    """The site is units by coordinates. Those are the factor's `columns`, and a column left over is zero.

    `unit` is that of each of the factor's keys.
    """

    gaussian: Standardised
    site: str
    factor: Factor
    unit: np.ndarray
    columns: slice

    @classmethod
    def find(cls, graph: FactorGraph, site: str) -> Self | None:
        shape, gaussian = graph.continuous[site].shape, graph.gaussians.get(site)
        parts: list[Any] = [*graph.factors, *graph.terms]
        factor, *others = [part for part in parts if site in part.reads] or [None]
        if not (gaussian and len(shape) == 2 and len(others) == 1 and isinstance(factor, Factor)):
            return None
        n_pinned = factor.shape[1] - shape[1]
        if (
            factor.links
            or factor.reads != {site}
            or n_pinned not in (0, 1)
            or np.bincount(factor.key).max() > MOST_COUNTS
        ):
            return None
        near = some_values(graph)
        if math.prod(np.shape(gaussian.scale(near, np))[: -1 - gaussian.is_vector]) > 1:
            return None
        far, table = some_values(graph, 1, 8.0), factor.table(near)
        for first in range(n_pinned + 1):
            found = cls(gaussian, site, factor, np.zeros(0), slice(first, first + shape[1]))
            wanted = found.log_shares(near[site])
            order = np.argsort(wanted[:, 0])
            unit = order[np.searchsorted(wanted[order, 0], table[:, 0] - 1e-13).clip(max=len(order) - 1)]
            if (
                np.allclose(table, wanted[unit], 0, 1e-8)
                and np.allclose(factor.table(far), found.log_shares(far[site])[unit], 0, 1e-8)
                and np.bincount(unit).max() == 1
            ):
                return cls(gaussian, site, factor, unit, found.columns)
        return None

    def logits(self, x: Any, xp: ModuleType = np) -> Any:
        return xp.pad(x, ((0, 0), (self.columns.start, self.factor.shape[1] - self.columns.stop)))

    def log_shares(self, x: np.ndarray) -> np.ndarray:
        return special.log_softmax(self.logits(x), axis=1)

    def by_key(self, values: Values, xp: ModuleType) -> Any:
        """The factor's table, before each row is normalised."""
        logits = self.logits(values[self.site], xp)
        return logits if self.is_in_order(len(logits)) else logits[self.unit]

    def is_in_order(self, n_units: int) -> bool:
        return np.array_equal(self.unit, np.arange(n_units))

    def log_likelihood(self, values: Values, counts: Any, xp: ModuleType) -> Any:
        logits = self.by_key(values, xp)
        logits = logits - logits.max(axis=1, keepdims=True)
        return xp.sum(counts * logits) - counts.sum(axis=1) @ xp.log(xp.exp(logits).sum(axis=1))

    def prior(self, values: Values, xp: ModuleType) -> tuple[Any, Any]:
        """The centres, one for all units or for each, and the precision."""
        gaussian, eye = self.gaussian, np.eye(self.columns.stop - self.columns.start)
        loc, scale = xp.atleast_2d(gaussian.loc(values, xp)), gaussian.scale(values, xp)
        inverse = xp.linalg.inv(xp.reshape(scale, eye.shape)) if gaussian.is_vector else eye / scale
        return xp.broadcast_to(loc, (len(loc), len(eye))).astype(float), (inverse.T @ inverse).astype(
            np.float32
        )


_FOUND = WeakKeyDictionary[FactorGraph, dict[Factor, LogisticNormal]]()


def logistic_normals(graph: FactorGraph) -> dict[Factor, LogisticNormal]:
    """All of a graph's, by their factors."""
    if graph not in _FOUND:
        found = (LogisticNormal.find(graph, site) for site in graph.gaussians)
        with jax.ensure_compile_time_eval():  # A step may first ask while it is being traced.
            _FOUND[graph] = {each.factor: each for each in found if each}
    return _FOUND[graph]
