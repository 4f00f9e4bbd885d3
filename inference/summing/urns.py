"""Dirichlet and Beta sites of a factor graph, integrated out: each row is then a Pólya urn of its counts."""

import math
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from inference.structure.factors import Factor, FactorGraph, Values
from inference.structure.floors import ZERO
from inference.summing.blocks import some_values

NO_CELL = -1


def can_collapse(graph: FactorGraph, site: str) -> bool:
    """Whether a site is a Dirichlet or a Beta to which each hidden choice adds one count or none."""
    if site not in graph.conjugates or not graph.conjugates[site].family.learns_categories:
        return False
    for factor in graph.factors:
        if factor.sizes and site in factor.links:
            n_links = np.sum([(links != 0).sum(axis=1) for links in factor.links.values()], axis=0)
            own = factor.links[site]
            if np.any(n_links[own.nonzero()[0]] > 1) or not np.isin(own.data, (0, 1)).all():
                return False
    return True


class Urns:
    """The collapsed sites that some factors count in, and what is left of those factors without them."""

    def __init__(self, graph: FactorGraph, factors: Sequence[Factor], collapsed: Collection[str]) -> None:
        linked = {name for factor in factors for name in factor.links}
        self.sites = {name: site for name, site in graph.conjugates.items() if name in linked & {*collapsed}}
        self._graph = graph
        self._fixed: dict[str, Any] = dict.fromkeys(self.sites, 0.0)
        for name, site in self.sites.items():
            others = [each for each in graph.factors if name in each.links and each not in factors]
            if not can_collapse(graph, name) or any(each.sizes for each in others):
                raise ValueError(f"Site {name!r} cannot be integrated out of these factors alone.")
            for each in others:
                counts = np.bincount(each.key, minlength=each.n_keys) @ each.links[name]
                self._fixed[name] += counts.reshape(site.shape)

    def prior(self, name: str, values: Values, xp: ModuleType) -> Any:
        """A site's concentrations, with the counts of the data that no hidden draw routes."""
        site = self.sites[name]
        return xp.broadcast_to(site.prior(values, xp) + self._fixed[name], site.shape)

    def has_zeros(self, name: str) -> bool:
        """Whether a site's prior rules out some cell."""
        values = some_values(self._graph) if self.sites[name].reads else {}
        return bool(self.prior(name, values, np).min() <= ZERO)

    def cells(self, factor: Factor, name: str) -> np.ndarray:
        """The cell of a flattened site that each place of a factor's table counts in, or `NO_CELL`."""
        cells = np.full(math.prod(factor.shape), NO_CELL)
        if name in factor.links:
            places, linked = factor.links[name].nonzero()
            cells[places] = linked
        return cells.reshape(factor.shape)

    def given(self, factor: Factor, values: Values, xp: ModuleType) -> Any:
        """A factor's log weights, less all that the collapsed sites give it."""
        own = [name for name in factor.links if name in self.sites]
        if not own:
            return factor.table(values, xp)
        if len(own) == len(factor.links):
            return factor.unlinked(values, xp)
        is_counted = np.any([self.cells(factor, name) != NO_CELL for name in own], axis=0)
        return xp.where(is_counted, factor.constants, factor.table(values, xp))
