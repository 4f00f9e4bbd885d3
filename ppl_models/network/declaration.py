"""A belief network as it is declared: its graph, states and tables, checked once and never changed."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, Self

import numpy as np

from ppl_models.network import graph
from ppl_models.network.graph import Nodes
from ppl_models.network.tables import checked_array, checked_states, typed_array, unknown_node
from ppl_models.subclasses import without_caches
from ppl_models.tables.states import Matcher


class Declaration:
    """The part of `BayesNet` that needs no inference."""

    nodes: tuple[str, ...]
    parents: Mapping[str, tuple[str, ...]]
    states: Mapping[str, tuple[Any, ...]]
    """A bare graph leaves out the nodes whose states it was not told."""
    arrays: Mapping[str, np.ndarray]
    """Each table with an axis for each parent and then one for the node. Empty in a bare graph."""

    def __init__(
        self,
        edges: Iterable[tuple[str, str] | str],
        tables: Mapping[str, Any] | None = None,
        states: Mapping[str, Sequence[Any]] | Sequence[Any] | None = None,
    ) -> None:
        if tables is not None and not isinstance(tables, Mapping):
            raise TypeError(f"tables must map each node to its table, not be a {type(tables).__name__}.")
        listed = [*(states if isinstance(states, Mapping) else ()), *(tables or ())]
        parents = graph.parents_from_edges(edges, listed)
        if not isinstance(states, Mapping):
            states = {} if states is None else dict.fromkeys(parents, states)
        self._set_graph(states, parents)
        if tables is not None:
            self._require_all(tables)
            self._set_arrays({n: typed_array(n, self.parents[n], self.states, tables[n]) for n in self.nodes})

    @classmethod
    def from_arrays(
        cls,
        states: Mapping[str, Sequence[Any]],
        parents: Mapping[str, Sequence[str]],
        arrays: Mapping[str, Any] | None,
    ) -> Self:
        """The network whose nodes are the keys of `states`. Roots may be left out of `parents`."""
        for node in (*parents, *(arrays or ())):
            if node not in states:
                raise unknown_node(node, states)
        net = cls.__new__(cls)
        net._set_graph(states, {node: parents.get(node, ()) for node in states})
        if arrays is not None:
            net._require_all(arrays)
            net._set_arrays(arrays)
        return net

    def _set_graph(self, states: Mapping[str, Sequence[Any]], parents: Mapping[str, Sequence[str]]) -> None:
        above = graph.checked_parents(parents)
        known = {node: checked_states(node, states[node]) for node in above if node in states}
        vars(self).update(
            nodes=tuple(above),
            parents=MappingProxyType(above),
            states=MappingProxyType(known),
            arrays=MappingProxyType({}),
        )

    def _require_all(self, tables: Mapping[str, Any]) -> None:
        for node in self.nodes:
            if node not in tables:
                raise ValueError(f"{node!r} has no table. Give one for every node, or none at all.")
            if node not in self.states:
                raise ValueError(
                    f"The states of {node!r} are not given: pass states=[...] or a list by node."
                )

    def _set_arrays(self, arrays: Mapping[str, Any]) -> None:
        checked = {n: checked_array(n, self.parents[n], self.states, arrays[n]) for n in self.nodes}
        vars(self).update(arrays=MappingProxyType(checked))

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A BayesNet cannot be changed. Build another with BayesNet.from_arrays.")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        own = without_caches(self)
        return own | {name: dict(own[name]) for name in ("parents", "states", "arrays")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_graph(state["states"], state["parents"])
        if state["arrays"]:
            self._set_arrays(state["arrays"])

    def __repr__(self) -> str:
        tables = "" if self.has_tables else ", no tables"
        return f"{type(self).__name__}({len(self.nodes)} nodes, {len(self.edges)} edges{tables})"

    @property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs."""
        return tuple((parent, node) for node, parents in self.parents.items() for parent in parents)

    @property
    def has_tables(self) -> bool:
        """False for a bare graph."""
        return bool(self.arrays)

    def node_named(self, name: str) -> str:
        """The node that a typed name stands for."""
        if (place := Matcher(self.nodes).find(name)) is None:
            raise self.unknown_node(name)
        return self.nodes[place]

    def unknown_node(self, name: str) -> ValueError:
        """The error for a name that is no node's."""
        return unknown_node(name, self.nodes)

    def d_separated(self, these: Nodes, those: Nodes, given: Nodes = ()) -> bool:
        """Whether the graph makes `these` independent of `those` once `given` are observed."""
        first, second, observed = (set(graph.named(nodes, self.parents)) for nodes in (these, those, given))
        if shared := first & second | (first | second) & observed:
            raise ValueError(f"The three sets of nodes must not overlap, but {min(shared)!r} is in two.")
        return graph.d_separated(self.parents, first, second, observed)

    def markov_blanket(self, node: str) -> tuple[str, ...]:
        """The node's parents, its children and their other parents."""
        blanket = graph.markov_blanket(self.parents, *graph.named([node], self.parents))
        return tuple(other for other in self.nodes if other in blanket)
