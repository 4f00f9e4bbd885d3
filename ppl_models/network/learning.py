"""From a network and a DataFrame to the arguments of its program."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inference.base import LEAST_PRIOR, MOST_PRIOR, require_between, require_room
from ppl_models.network import exact, frames, program
from ppl_models.network.compiled import Compiled, impossible_rows
from ppl_models.network.declaration import Declaration
from ppl_models.network.evidence import Findings
from ppl_models.network.graph import named, parents_first
from ppl_models.network.tables import table_shape, typed_array

MOST_ENTRIES = 2**26

type Prior = float | str | Mapping[str, Any]


class NetworkTraining(NamedTuple):
    graph: Declaration
    """Bare, with every node's states."""
    priors: dict[str, np.ndarray]
    """Each table's concentrations, zero where an entry is ruled out."""
    codes: np.ndarray
    row_labels: pd.Index

    @property
    def is_complete(self) -> bool:
        return bool((self.codes != frames.MISSING).all())

    @property
    def default_method(self) -> str:
        return "exact" if self.is_complete else "gibbs"

    @property
    def has_closed_form(self) -> bool:
        """Whether every cell that was seen has its parents seen. The gaps then tell nothing."""
        seen = dict(zip(self.graph.nodes, self.codes.T != frames.MISSING, strict=True))
        return not any((seen[child] & ~seen[parent]).any() for parent, child in self.graph.edges)

    @property
    def findings(self) -> Findings:
        return Findings(self.codes, {}, {}, self.row_labels.copy())

    def concentrations(self) -> dict[str, np.ndarray]:
        """Each table's prior, plus its counts in the rows that show the node and all its parents."""
        columns, found = dict(zip(self.graph.nodes, self.codes.T, strict=True)), {}
        for node, parents in self.graph.parents.items():
            cells, prior = np.array([columns[member] for member in (*parents, node)]), self.priors[node]
            entries = np.ravel_multi_index(cells[:, (cells != frames.MISSING).all(axis=0)], prior.shape)
            found[node] = prior + np.bincount(entries, minlength=prior.size).reshape(prior.shape)
        return found

    def arguments(self) -> dict[str, Any]:
        parents = self.graph.parents
        return program.arguments(parents, parents_first(parents), self.priors, self.codes)


def prepare(
    net: Declaration, table: pd.DataFrame, prior: Prior = 1.0, equivalent_sample_size: float | None = None
) -> NetworkTraining:
    """Check a table and a prior against a network."""
    states, codes = frames.encode(table, net.states, net.nodes)
    named(table.columns, net.parents)
    if not len(table):
        raise ValueError("The table has no rows.")
    graph = net.from_arrays(states, net.parents, None)
    priors = _concentrations(graph, prior, equivalent_sample_size)
    for node, array in net.arrays.items():
        priors[node] = np.where(array > 0, priors[node], 0.0)
    for node, cells in priors.items():
        if not cells.any(axis=-1).all():
            raise ValueError(f"The prior of {node!r} rules out every state in one of its rows.")
    training = NetworkTraining(graph, priors, codes, table.index.copy(deep=True))
    if not all(cells.all() for cells in priors.values()):
        _require_possible(training)
    return training


def _concentrations(
    graph: Declaration, prior: Prior, equivalent_sample_size: float | None
) -> dict[str, np.ndarray]:
    shapes = {node: table_shape(node, parents, graph.states) for node, parents in graph.parents.items()}
    for node, shape in shapes.items():
        require_room(f"The table of {node!r}", *shape, advice="Give it fewer parents.", most=MOST_ENTRIES)
    require_room(
        "All the tables", sum(map(math.prod, shapes.values())), advice="Give the nodes fewer parents."
    )
    if isinstance(prior, str):
        if prior != "bdeu":
            raise ValueError(f'prior must be a number, "bdeu" or concentrations by node, not {prior!r}.')
        mass = 1.0 if equivalent_sample_size is None else equivalent_sample_size
        require_between("equivalent_sample_size", mass, 0)
        prior = {node: mass / np.prod(shape) for node, shape in shapes.items()}
    elif equivalent_sample_size is not None:
        raise ValueError('equivalent_sample_size is for prior="bdeu".')
    elif not isinstance(prior, Mapping):
        require_between("prior", prior, LEAST_PRIOR, MOST_PRIOR, inclusive=True)
        prior = dict.fromkeys(shapes, prior)
    named(list(prior), shapes)
    given = {node: _by_position(graph, node, concentration) for node, concentration in prior.items()}
    return {node: _checked(node, given.get(node, 1.0), shape) for node, shape in shapes.items()}


def _by_position(graph: Declaration, node: str, concentration: Any) -> Any:
    """Labels count, since a graph that takes its states from a table may have them in another order."""
    is_pandas = isinstance(concentration, pd.Series | pd.DataFrame)
    if not is_pandas or isinstance(concentration.axes[-1], pd.RangeIndex):
        return concentration
    parents = graph.parents[node] if concentration.ndim == 2 else ()
    return typed_array(node, parents, graph.states, concentration)


def _checked(node: str, concentration: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        cells = np.broadcast_to(np.asarray(concentration, float), shape).copy()
    except (TypeError, ValueError):
        raise ValueError(f"The prior of {node!r} must be numbers that broadcast to {shape}.") from None
    if not np.all((cells == 0) | ((cells >= LEAST_PRIOR) & (cells <= MOST_PRIOR))):
        raise ValueError(
            f"The prior of {node!r} must be zero, or between {LEAST_PRIOR:g} and {MOST_PRIOR:g}."
        )
    return cells


def _require_possible(training: NetworkTraining) -> None:
    means = {node: cells / cells.sum(axis=-1, keepdims=True) for node, cells in training.priors.items()}
    net = Compiled(training.graph.states, training.graph.parents, means)
    by_row = exact.log_probability(net, training.findings)
    if rows := impossible_rows(by_row, training.row_labels):
        raise ValueError(
            f"The zeros in the network's tables or prior rule out {rows}. "
            "Drop such rows, or fit the bare graph, BayesNet.from_arrays(net.states, net.parents, None)."
        )
