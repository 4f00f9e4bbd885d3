"""A graph's Gaussian tables as conjugate sites, whose M-step is then a closed form like any other's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inference.structure.factors import Conjugate, Factor, FactorGraph, Term
from inference.structure.gaussian_tables import GaussianTable
from inference.structure.graph import Arrays


@dataclass(frozen=True)
class _Link:
    """In place of a sparse matrix, which would be many times the data. Its products keep their shapes."""

    product: Callable[[np.ndarray], np.ndarray]
    T: "_Link | None" = None

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        return self.product(vector)


def with_linked_gaussians(graph: FactorGraph) -> FactorGraph:
    """Each mean's site holds its whole table, and the spread's site is gone. All of it is NumPy."""
    graph = graph.by_vectors
    for table, factor in graph.gaussian_tables.items():
        graph = _linked(graph, table, factor)
    return graph


def as_program_sites(graph: FactorGraph, values: Arrays) -> Arrays:
    """From the sites of `with_linked_gaussians(graph)`."""
    for table in graph.gaussian_tables:
        values = values | table.as_sites(values[table.sites[0]])
    return values


def _linked(graph: FactorGraph, table: GaussianTable, factor: Factor) -> FactorGraph:
    (name, spread), family, prior = table.sites, table.family, table.prior
    link: Any = _Link(
        lambda naturals: family.scores(table.vectors, naturals.reshape(prior.shape)).T,
        _Link(lambda counts: family.statistics(table.vectors, counts.reshape(factor.shape).T)),
    )
    linked = replace(
        factor,
        formula=lambda values, _: table.log_densities(values[name]),
        reads=frozenset([name]),
        links={name: link},
        constants=np.broadcast_to(table.log_constants[:, None], factor.shape),
    )
    own = Term(name, lambda values, _: family.log_density(prior, values[name]), frozenset([name]))
    site = replace(graph.continuous[name], shape=family.mean(prior).shape)
    return replace(
        graph,
        continuous={each: x for each, x in graph.continuous.items() if each != spread} | {name: site},
        factors=tuple(linked if each is factor else each for each in graph.factors),
        terms=(*(term for term in graph.terms if term.site not in table.sites), own),
        conjugates={
            **graph.conjugates,
            name: Conjugate(name, family, prior.shape, False, lambda *_: prior, frozenset()),
        },
        gaussians={each: x for each, x in graph.gaussians.items() if each != name},
    )
