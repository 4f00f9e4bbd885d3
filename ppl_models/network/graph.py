"""What the arrows alone say. A graph is a mapping from each node to its parents."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import pandas as pd

from ppl_models.network.tables import distinct, unknown_node

type Parents = Mapping[str, tuple[str, ...]]
type Nodes = str | Iterable[str]


def named(nodes: Nodes, known: Collection[str]) -> tuple[str, ...]:
    """One name or several, each of them once."""
    if isinstance(nodes, pd.DataFrame) or type(nodes) is dict:
        raise TypeError("A list of nodes is needed here. Pass evidence as evidence=...")
    try:
        names = tuple(dict.fromkeys([nodes] if isinstance(nodes, str) else nodes))
    except TypeError:
        raise TypeError(f"Expected a node's name or a list of names, not {nodes!r}.") from None
    for name in names:
        if name not in known:
            raise unknown_node(name, known)
    return names


def parents_from_edges(edges: Iterable[tuple[str, str] | str], listed: Sequence[str]) -> dict[str, list[str]]:
    """Bare names among the edges come first, then the nodes `listed`, then the rest as they appear."""
    if isinstance(edges, str | Mapping) or not isinstance(edges, Iterable):
        raise TypeError(f"edges must be a list of (parent, child) pairs, not {edges!r}.")
    edges = list(edges)
    parents: dict[str, list[str]] = {
        node: [] for node in (*(e for e in edges if isinstance(e, str)), *listed)
    }
    for edge in edges:
        if not isinstance(edge, str):
            if not isinstance(edge, tuple | list) or len(edge) != 2:
                raise TypeError(f"An edge must be a (parent, child) pair, not {edge!r}.")
            parents.setdefault(edge[0], [])
            parents.setdefault(edge[1], []).append(edge[0])
    return parents


def checked_parents(parents: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    if not parents:
        raise ValueError("A network needs at least one node.")
    checked = {node: distinct(above, f"The parents of {node!r}") for node, above in parents.items()}
    for node, above in checked.items():
        if not isinstance(node, str):
            raise TypeError(f"A node's name must be a string, not {node!r}.")
        for parent in above:
            if parent not in checked:
                raise unknown_node(parent, map(str, checked))
    parents_first(checked)
    return checked


def parents_first(parents: Parents) -> list[str]:
    """The nodes in an order in which they can be drawn."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise ValueError(f"The edges form a cycle: {' -> '.join(error.args[1])}.") from None


def ancestry(parents: Parents, nodes: Iterable[str]) -> set[str]:
    """The nodes with all their ancestors."""
    found = set(nodes)
    waiting = list(found)
    while waiting:
        for parent in parents[waiting.pop()]:
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return found


def markov_blanket(parents: Parents, node: str) -> set[str]:
    families = ({child, *above} for child, above in parents.items())
    return set().union(*(family for family in families if node in family)) - {node}


def d_separated(parents: Parents, these: set[str], those: set[str], given: set[str]) -> bool:
    """Whether `given` cuts every path in the moral graph of the ancestry (Lauritzen et al. 1990)."""
    neighbours: dict[str, set[str]] = {node: set() for node in ancestry(parents, these | those | given)}
    for node in neighbours:
        family = {node, *parents[node]} - given
        for member in family:
            neighbours[member] |= family
    return ancestry({node: tuple(near) for node, near in neighbours.items()}, these).isdisjoint(those)
