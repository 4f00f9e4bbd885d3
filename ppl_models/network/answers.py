"""Answers to queries, labelled with the names of nodes and states."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inference.junction import MonteCarloEstimate
from ppl_models.network.tables import States


class _Unlabelled(tuple[np.ndarray, "Labels"]):
    """A node's numbers, and what will label them. Making a Series takes longer than a node's inference."""

    __slots__ = ()


class Marginals(dict[str, Any]):
    """Each node's posterior: a Series by state, or for a batch a DataFrame of rows by states."""

    log_evidence: Any = None
    """The log probability of the evidence: a Series for a batch, and None under Gibbs."""
    standard_errors: dict[str, pd.Series] | None = None
    """Monte Carlo standard errors in the same shape, or None if the answer is exact."""
    effective_draws: float | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Each node's numbers without labels, which is the quickest way to read many nodes."""
        return {
            node: own[0] if type(own) is _Unlabelled else np.asarray(own) for node, own in dict.items(self)
        }

    def __getitem__(self, node: str) -> Any:
        own = super().__getitem__(node)
        if type(own) is _Unlabelled:
            own = self[node] = pd.Series(own[0], own[1].index([node]), name=node, copy=False)
        return own

    def __iter__(self) -> Iterator[str]:
        """With this overridden, `dict(answer)`, `**answer`, `copy` and `|` read through `__getitem__`."""
        return super().__iter__()

    def __repr__(self) -> str:
        return repr(dict(self))

    def __eq__(self, other: object) -> bool:
        return dict(self) == (dict(other) if isinstance(other, Marginals) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def get(self, node: str, default: Any = None) -> Any:
        return dict.get(self._labelled([node]), node, default)

    def items(self) -> Any:
        return dict.items(self._labelled(self))

    def values(self) -> Any:
        return dict.values(self._labelled(self))

    def pop(self, node: str, *default: Any) -> Any:
        return dict.pop(self._labelled([node]), node, *default)

    def popitem(self) -> tuple[str, Any]:
        return dict.popitem(self._labelled(self))

    def setdefault(self, node: str, default: Any = None) -> Any:
        return dict.setdefault(self._labelled([node]), node, default)

    def _labelled(self, nodes: Iterable[str]) -> dict[str, Any]:
        """A dict's own methods do not read through `__getitem__`, so this goes before them."""
        for node in nodes:
            if node in self:
                self.__getitem__(node)
        return self


class Explanation(NamedTuple):
    """The most probable joint state of some nodes."""

    states: Any
    """A state by node, or for a batch a DataFrame."""
    log_probability: Any
    """Of those states, given the evidence."""

    @property
    def probability(self) -> Any:
        """Of those states, given the evidence."""
        return np.exp(self.log_probability)


class Labels:
    """Puts names on arrays. An answer gets a view of each index, so renaming it changes no other."""

    def __init__(self, states: States) -> None:
        self.states = dict(states)
        self._indexes: dict[str, pd.Index] = {}
        self._unnamed: dict[tuple[Any, str], pd.Index] = {}

    def index(self, nodes: Sequence[str]) -> pd.Index:
        if len(nodes) > 1:
            return pd.MultiIndex.from_product([self._index(node) for node in nodes])
        return self._index(nodes[0]).view()

    def _index(self, node: str) -> pd.Index:
        if node not in self._indexes:
            # Nodes with the same states share one index. The text tells apart states such as 1 and True.
            states = self.states[node]
            if (key := (states, repr(states))) not in self._unnamed:
                self._unnamed[key] = pd.Index(states, tupleize_cols=False)
            index = self._unnamed[key].view()
            index.name = node
            self._indexes[node] = index
        return self._indexes[node]

    def by_node(self, nodes: Sequence[str], values: np.ndarray, rows: pd.Index | None = None) -> Marginals:
        """Split numbers whose first axis runs over the states of one node after another."""
        answer, end = Marginals(), 0
        for node in nodes:
            begin, end = end, end + len(self.states[node])
            if rows is None:
                answer[node] = _Unlabelled((values[begin:end], self))
            else:
                answer[node] = pd.DataFrame(values[begin:end].T, rows, self.index([node]), copy=False)
        return answer

    @staticmethod
    def by_row(log_probability: np.ndarray, rows: pd.Index | None) -> Any:
        return float(log_probability[0]) if rows is None else pd.Series(log_probability, rows)

    def exact(
        self, nodes: Sequence[str], posteriors: np.ndarray, log_evidence: np.ndarray, rows: pd.Index | None
    ) -> Marginals:
        answer = self.by_node(nodes, posteriors[:, 0] if rows is None else posteriors, rows)
        answer.log_evidence = self.by_row(log_evidence, rows)
        return answer

    def estimated(self, nodes: Sequence[str], estimate: MonteCarloEstimate) -> Marginals:
        answer = self.by_node(nodes, estimate.marginals)
        answer.standard_errors = self.by_node(nodes, estimate.standard_errors)
        answer.effective_draws = float(estimate.effective_draws)
        answer.log_evidence = None if np.isnan(estimate.log_probability) else float(estimate.log_probability)
        return answer

    def table(self, nodes: Sequence[str], codes: np.ndarray, rows: pd.Index | None = None) -> pd.DataFrame:
        """Categorical columns from state numbers, nodes by rows."""
        columns = {
            node: pd.Categorical.from_codes(own, self._index(node).rename(None), validate=False)
            for node, own in zip(nodes, codes, strict=True)
        }
        return pd.DataFrame(columns, rows, copy=False)

    def explanation(
        self, nodes: Sequence[str], codes: np.ndarray, log_probability: np.ndarray, rows: pd.Index | None
    ) -> Explanation:
        if rows is not None:
            return Explanation(self.table(nodes, codes.T, rows), self.by_row(log_probability, rows))
        states = {node: self.states[node][code] for node, code in zip(nodes, codes[0], strict=True)}
        return Explanation(states, self.by_row(log_probability, rows))
