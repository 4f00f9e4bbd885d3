"""Add up the elements of a factor that read the same hidden elements, as all the data do a change point."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from inference.structure.factors import Factor, FactorGraph, Values

MOST_POOLED_ENTRIES = 2**22


def pooled(graph: FactorGraph) -> FactorGraph:
    """The same density, in tables that are smaller. Their elements are no longer those of the sites."""
    return replace(graph, factors=tuple(_pooled(factor, graph) for factor in graph.factors))


def _pooled(factor: Factor, graph: FactorGraph) -> Factor:
    """Only what conjugate sites give can be added up before their values are known."""
    if factor.constants is None or np.isnan(factor.constants).any() or len(factor.sizes) != 1:
        return factor
    scopes, first, group = np.unique(factor.scope, return_index=True, return_inverse=True)
    n_places = len(scopes) * factor.shape[1]
    n_cells = sum(link.shape[1] for link in factor.links.values())
    if len(scopes) * n_cells >= factor.n_keys or n_places * n_cells > MOST_POOLED_ENTRIES:
        return factor
    members = sparse.csr_array(
        (np.ones(len(factor.key)), (group.ravel(), factor.key)), (len(scopes), factor.n_keys)
    )
    by_place = sparse.kron(members, sparse.eye_array(factor.shape[1]), "csr")
    links, constants = (
        {name: by_place @ link for name, link in factor.links.items()},
        members @ factor.constants,
    )
    dense = {name: link.toarray().T for name, link in links.items()}
    return replace(
        factor,
        origin=factor.origin[first],
        scope=factor.scope[first],
        key=np.arange(len(scopes), dtype=np.int32),
        n_keys=len(scopes),
        formula=partial(_table, graph, dense, constants),
        links=links,
        constants=constants,
    )


def _table(
    graph: FactorGraph, links: dict[str, np.ndarray], constants: np.ndarray, values: Values, xp: ModuleType
) -> Any:
    logs = constants.ravel()
    for name, link in links.items():
        table = graph.conjugates[name]
        free = table.family.unconstrained(table.as_table(values[name], xp), xp)
        logs = logs + (table.family.natural_of_unconstrained(free, xp).reshape(-1, 1) * link).sum(0)
    return logs.reshape(constants.shape).T
