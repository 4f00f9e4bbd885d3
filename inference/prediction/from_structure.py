"""The route for tables and draws, whose cost follows the data and never tokens times words."""

from functools import cached_property

import numpy as np

from inference.prediction.conditional import Conditional
from inference.prediction.units import Units
from inference.reading.problem import Problem
from inference.structure.families.vectors import VectorFamily
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Draw, Structure
from inference.structure.site_values import as_tables
from inference.summing.rows import by_unit
from inference.summing.terms import at_values


class StructureConditional(Conditional):
    """Raises `UnsupportedProgram` if the hidden draws do not nest, and so cannot be summed out."""

    def __init__(self, problem: Problem, preferred: str | None = None) -> None:
        self._problem, self.structure = problem, problem.structure
        structure, sites, self._sums = self.structure, problem.sites, by_unit(problem.structure)
        plates = {dim for each in structure.unknowns for dim in each.dims}
        self.units, self.element_units = Units(plates, preferred), dict[str, np.ndarray]()
        """For each draw, its elements' units."""
        for draw in structure.draws:
            if draw.parents:
                parent = draw.parents[0]
                units = self.element_units[parent.draw][parent.via.values if parent.via else slice(None)]
            else:
                units = self._own_units(draw)
            self.element_units[draw.name] = units
            if draw.observed is not None or draw.clamped is not None:
                self.units.note(draw.name, units)
        self._side_units = {
            site.name: self.units.of(site.name, site.shape, site.plates)
            for site in sites
            if site.name in structure.side_terms
        }
        for name, units in self._side_units.items():
            self.units.note(name, units)
        self.unit_of = {d.name: d.elements.placed(self.element_units[d.name]) for d in structure.hidden}

        roots = (self.element_units[draw.name] for draw in self._sums.roots)
        self._summed_units = np.concatenate([np.zeros(0, int), *roots])

    def log_likelihood(self, values: Arrays) -> np.ndarray:
        tables = tables_in(self.structure, values)
        total = self.constants + self._side_terms(values)
        total += self._by_unit(self._summed_units, self._sums.log_likelihood(at_values(tables)))
        for draw in self.structure.draws:
            if draw.is_fully_observed:
                total += self._by_unit(self.element_units[draw.name], log_likelihoods(draw, tables, {}))
        return total

    def probabilities(self, values: Arrays) -> tuple[np.ndarray, Arrays]:
        found = self._sums.marginals(at_values(tables_in(self.structure, values)))
        placed = {draw.name: draw.elements.placed(found[draw.name], np.nan) for draw in self.structure.hidden}
        return self.log_likelihood(values), placed

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        drawn = self._sums.draw_hidden(at_values(tables_in(self.structure, values)), rng)
        return {draw.name: draw.elements.placed(drawn[draw.name]) for draw in self.structure.hidden}

    @cached_property
    def constants(self) -> np.ndarray:
        """The part of each unit's log likelihood that no table enters."""
        total = np.zeros(len(self.units))
        for draw in self.structure.draws:
            if draw.observed is not None:
                own = draw.table.family.log_constant(draw.observed) + draw.elements.log_orders
                total += self._by_unit(self.element_units[draw.name], np.broadcast_to(own, draw.size))
        return total

    def _own_units(self, draw: Draw) -> np.ndarray:
        return draw.elements.taken(self.units.of(draw.name, draw.elements.shape, draw.elements.plates))

    def _side_terms(self, values: Arrays) -> np.ndarray:
        total = np.zeros(len(self.units))
        if self._side_units:
            density = self._problem.density
            for name, term in density.at(density.shaped(values), list(self._side_units)).items():
                total += self._by_unit(self._side_units[name].ravel(), term.ravel())
        return total

    def _by_unit(self, units: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return np.bincount(units, terms, len(self.units))


def tables_in(structure: Structure, values: Arrays) -> Arrays:
    """A structure's tables from values by site, kept off zero so that their logarithms are finite."""
    tables = as_tables(structure.tables, {name: np.asarray(each, float) for name, each in values.items()})
    shaped = {table.name: tables[table.name].reshape(table.shape) for table in structure.tables}
    return shaped | {t.name: shaped[t.name].clip(ZERO) for t in structure.tables if t.family.is_positive}


def log_likelihoods(draw: Draw, tables: Arrays, hidden: Arrays) -> np.ndarray:
    """Of each of a draw's elements, less its family's constant."""
    table, rows = draw.table, draw.rows(hidden)
    cells = table.prior if table.family.is_known else tables[table.name]
    value = draw.value(hidden)
    if isinstance(table.family, VectorFamily):
        return table.family.log_likelihoods(value, draw.flat_rows(hidden), cells)
    terms = (
        amount * table.family.natural_at(cells, (*rows, cell)) for cell, amount in table.family.cells(value)
    )
    return sum(terms, np.zeros(draw.size))
