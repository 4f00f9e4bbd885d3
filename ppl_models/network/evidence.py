"""Named evidence and interventions, checked and turned into rows of state numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inference.junction import GAP
from ppl_models.network import frames
from ppl_models.network.graph import Nodes, named
from ppl_models.network.tables import States, in_state_order, unknown_node, unknown_state
from ppl_models.tables.states import Matcher

type Evidence = Mapping[str, Any] | pd.Series | pd.DataFrame | None


class Findings(NamedTuple):
    rows: np.ndarray
    """Rows by nodes: the state that was seen or set, or a gap."""
    likelihoods: dict[int, np.ndarray]
    interventions: dict[int, int]
    index: pd.Index | None  # type: ignore[assignment]
    """The labels of the rows, if they came as a DataFrame."""

    @property
    def informed(self) -> frozenset[int]:
        """The nodes about which any row says anything."""
        return frozenset(np.flatnonzero((self.rows != GAP).any(axis=0)).tolist()).union(self.likelihoods)

    @property
    def given(self) -> frozenset[int]:
        return frozenset(np.flatnonzero((self.rows != GAP).all(axis=0)).tolist())


type Question = tuple[tuple[str, ...], list[int] | None, Findings]
"""The names asked about, their numbers unless that is all by default, and what is known."""


class Codebook:
    """The numbers of a network's nodes and of their states."""

    def __init__(self, states: States) -> None:
        self.states = states
        self.numbers = {node: number for number, node in enumerate(states)}
        self._matchers = {node: Matcher(own) for node, own in states.items()}
        self._gaps = np.full((1, len(states)), GAP, np.int32)

    def number(self, node: str) -> int:
        if node not in self.numbers:
            raise unknown_node(node, self.numbers)
        return self.numbers[node]

    def code(self, node: str, state: Any) -> int:
        try:
            code = self._matchers[node].find(state)
        except TypeError:
            code = None
        if code is None:
            raise unknown_state(node, state, self.states[node])
        return code

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Rows by nodes, with a gap for each missing cell and for each node that has no column."""
        for node in table.columns:
            self.number(node)
        return frames.encode(table, self.states, self.states).codes

    def likelihood(self, node: str, weights: Any) -> np.ndarray:
        states = self.states[node]
        weights = np.asarray(in_state_order(node, weights, states))
        numeric = weights.shape == (len(states),) and weights.dtype.kind in "biuf"
        if not (numeric and np.isfinite(weights).all() and weights.min() >= 0):
            raise ValueError(
                f"A likelihood for {node!r} must be a finite number, 0 or more, for each of its states "
                f"{list(states)}, not {weights.tolist()}."
            )
        return weights.astype(np.float64)

    def question(self, nodes: Nodes | None, evidence: Evidence, do: Mapping[str, Any] | None) -> Question:
        if nodes is None:
            return tuple(self.numbers), None, self.findings(evidence, do)
        if not (names := named(nodes, self.numbers)):
            raise ValueError("Name at least one node.")
        return names, [self.numbers[name] for name in names], self.findings(evidence, do)

    def findings(self, evidence: Evidence, do: Mapping[str, Any] | None) -> Findings:
        likelihoods, interventions = {}, {}
        if isinstance(evidence, pd.DataFrame):
            rows, index = self.encode(evidence), evidence.index
        else:
            rows, index = self._gaps.copy(), None
            for node, value in items("evidence", evidence):
                number = self.number(node)
                if isinstance(value, str):
                    rows[0, number] = self.code(node, value)
                elif pd.api.types.is_list_like(value) and not (
                    type(value) is tuple and value in self.states[node]
                ):
                    likelihoods[number] = self.likelihood(node, value)
                elif pd.isna(value) is not True:
                    rows[0, number] = self.code(node, value)
        for node, state in items("do", do):
            number = self.number(node)
            if number in likelihoods or (rows[:, number] != GAP).any():
                raise ValueError(f"{node!r} is in both evidence and do. A node that is set tells nothing.")
            rows[:, number] = interventions[number] = self.code(node, state)
        return Findings(rows, likelihoods, interventions, index)


def items(name: str, by_node: Any) -> Any:
    if by_node is None:
        return ()
    if not hasattr(by_node, "items"):
        raise TypeError(f"{name} must map nodes to states, as in {{'rain': 'yes'}}, not be {by_node!r}.")
    return by_node.items()
