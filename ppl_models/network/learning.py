"""From a network and a DataFrame to the arguments of its program."""

from __future__ import annotations

import math
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from inference.checks import LEAST_PRIOR, MOST_PRIOR, require_between, require_room
from ppl_models.network import exact, frames, program
from ppl_models.network.compiled import Compiled
from ppl_models.network.evidence import Findings
from ppl_models.network.tables import unknown_node

if TYPE_CHECKING:
    from ppl_models.network.net import BayesNet

MOST_ENTRIES = 2**26

type Prior = float | str | Mapping[str, Any]


class Training(NamedTuple):
    graph: BayesNet
    """Bare, with every node's states."""
    priors: dict[str, np.ndarray]
    """Each table's concentrations, zero where an entry is ruled out."""
    codes: np.ndarray
    row_labels: pd.Index

    @property
    def is_complete(self) -> bool:
        return bool((self.codes != frames.MISSING).all())

    def arguments(self) -> dict[str, Any]:
        parents = self.graph.parents
        return program.arguments(parents, TopologicalSorter(parents).static_order(), self.priors, self.codes)


def prepare(
    net: BayesNet, table: pd.DataFrame, prior: Prior = 1.0, equivalent_sample_size: float | None = None
) -> Training:
    """Check a table and a prior against a network."""
    states, codes = frames.encode(table, net.states, net.nodes)
    for column in table.columns:
        if column not in net.parents:
            raise unknown_node(column, net.nodes)
    if not len(table):
        raise ValueError("The table has no rows.")
    shapes = {node: tuple(len(states[each]) for each in (*net.parents[node], node)) for node in net.nodes}
    priors = _concentrations(shapes, prior, equivalent_sample_size)
    for node, array in net.arrays.items():
        priors[node] = np.where(array > 0, priors[node], 0.0)
    for node, cells in priors.items():
        if not cells.any(axis=-1).all():
            raise ValueError(f"The prior of {node!r} rules out every state in one of its rows.")
    training = Training(net.from_arrays(states, net.parents, None), priors, codes, table.index)
    if not all(cells.all() for cells in priors.values()):
        _require_possible(training)
    return training


def _concentrations(
    shapes: Mapping[str, tuple[int, ...]], prior: Prior, equivalent_sample_size: float | None
) -> dict[str, np.ndarray]:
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
    for node in prior.keys() - shapes.keys():
        raise unknown_node(node, shapes)
    return {node: _checked(node, prior.get(node, 1.0), shape) for node, shape in shapes.items()}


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


def _require_possible(training: Training) -> None:
    means = {node: cells / cells.sum(axis=-1, keepdims=True) for node, cells in training.priors.items()}
    net = Compiled(training.graph.states, training.graph.parents, means)
    by_row = exact.log_probability(net, Findings(training.codes, {}, {}, training.row_labels))
    if len(impossible := training.row_labels[by_row == -np.inf]):
        others = f" and {len(impossible) - 1:,} more" if len(impossible) > 1 else ""
        raise ValueError(
            f"The zeros in the network's tables or prior rule out row {impossible.tolist()[0]!r}{others}. "
            "Drop such rows, or fit the bare graph, BayesNet.from_arrays(net.states, net.parents, None)."
        )
