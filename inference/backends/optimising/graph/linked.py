"""A graph's conjugate sites, whose updates are closed forms of the expected counts. All of it is NumPy."""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from inference.structure.broadcast import compact
from inference.structure.factors import FactorGraph
from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Table

type Weighing = Literal["elbo", "map", "ml", "means"]
"""How the E-step sees a conjugate site: by its expected logs, or at a point.

A site whose prior is learned is a random effect, and has its expected logs under "map" and "ml" too.
"""


class LinkedSites:
    def __init__(self, graph: FactorGraph) -> None:
        self.sites, self._continuous = graph.conjugates, graph.continuous
        self.learned = {name: site for name, site in self.sites.items() if site.reads}
        self._fixed = {
            name: self._table(name, site.prior({}, np)) for name, site in self.sites.items() if not site.reads
        }
        self._log_normalisers = {name: _log_normaliser(table) for name, table in self._fixed.items()}
        self._links = [
            (i, name, link, link.T)
            for i, each in enumerate(graph.factors)
            for name, link in each.links.items()
        ]
        self.placeholders = {
            name: self.as_site(name, site.family.mean(self._some_cells(name)))
            for name, site in self.sites.items()
        }
        """Valid values, for the formulas whose linked places are then set aside."""

    def as_site(self, name: str, table: np.ndarray) -> np.ndarray:
        return np.asarray(self.sites[name].as_site(table)).reshape(self._continuous[name].shape)

    def cells(self, counts: Sequence[np.ndarray]) -> Arrays:
        """What the factors' counts add to each site."""
        cells = {name: np.zeros(site.shape) for name, site in self.sites.items()}
        for factor, name, _, to_cells in self._links:
            cells[name] += (to_cells @ counts[factor].ravel()).reshape(cells[name].shape)
        for name, table in self._fixed.items():
            if table.has_zeros:
                cells[name] *= table.prior > ZERO
        return cells

    def tables(self, priors: Arrays, weighing: Weighing) -> dict[str, Table]:
        """With the learned priors at these values."""
        fixed = {name: each.without_prior if weighing == "ml" else each for name, each in self._fixed.items()}
        return fixed | {name: self._table(name, priors[name]) for name in self.learned}

    def naturals(
        self, cells: Arrays, priors: Arrays, expected: Arrays, weighing: Weighing
    ) -> tuple[Arrays, float]:
        """What one count in each cell weighs, and the sites' part in the objective.

        `priors` and `expected` are the learned sites' mean priors and natural parameters. The free sites'
        part has their evidence.
        """
        naturals, total = {}, 0.0
        for name, table in self.tables(priors, weighing).items():
            family, is_learned = table.family, name in self.learned
            if weighing == "elbo" or (is_learned and weighing != "means"):
                natural = expected[name] if is_learned else family.expected_natural(table.posterior(cells))
                naturals[name] = np.maximum(natural, LOG_ZERO)
                total += 0 if is_learned else family.log_evidence(table.prior, cells[name])
            else:
                naturals[name] = table.ruled_out(family.natural(family.mode(table.posterior(cells))))
            if weighing == "elbo" or is_learned:
                total -= np.sum(cells[name] * naturals[name])
            elif weighing != "ml":
                total += np.sum(compact(table.prior) * naturals[name]) - self._log_normalisers[name]
        return naturals, float(total)

    def centres(self, cells: Arrays, weighing: Weighing, priors: Arrays, names: Collection[str]) -> Arrays:
        """Some sites' means under "elbo", and otherwise their modes."""
        tables, found = self.tables(priors, weighing) if names else {}, {}
        for name in names:
            family, posterior = tables[name].family, tables[name].posterior(cells)
            found[name] = self.as_site(name, (family.mean if weighing == "elbo" else family.mode)(posterior))
        return found

    def added_to(self, tables: Sequence[np.ndarray], naturals: Arrays) -> list[np.ndarray]:
        """The factors' whole tables, from what no conjugate site gives them."""
        whole = list(tables)
        for factor, name, to_places, _ in self._links:
            whole[factor] = whole[factor] + (to_places @ naturals[name].ravel()).reshape(whole[factor].shape)
        return whole

    def _some_cells(self, name: str) -> np.ndarray:
        site = self.sites[name]
        return np.ones(site.shape) if site.family.is_discrete else self._fixed[name].prior

    def _table(self, name: str, prior: np.ndarray) -> Table:
        site = self.sites[name]
        return Table(name, (), site.shape, site.family, np.broadcast_to(prior, site.shape))


def _log_normaliser(table: Table) -> float:
    """Over the cells that are not ruled out."""
    n_ruled_out = np.count_nonzero(table.prior <= ZERO) if table.has_zeros else 0
    return float(np.sum(table.family.log_normaliser(table.prior))) + n_ruled_out * np.log(ZERO)
