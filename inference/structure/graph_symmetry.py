"""A factor graph's labels. Its tables show a symmetry for every value of the hidden draws at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inference.structure.factors import Factor, FactorGraph
from inference.structure.graph import Arrays, Structure
from inference.structure.symmetry import (
    VALUES,
    Changed,
    Move,
    Symmetry,
    is_same,
    moved,
    of_changes,
    symmetries,
)


@dataclass(frozen=True, eq=False)
class Outline(Structure):
    """The unknowns of a program that is not tables and draws. Its graph is read when it is asked for."""

    graph: Callable[[], FactorGraph | None] = lambda: None


def symmetries_of(structure: Structure) -> list[Symmetry]:
    """A graph does not show the labels of a mixture distribution, or of a tangled draw."""
    if isinstance(structure, Outline) and (density := structure.density) and density.named("hidden"):
        is_mixed = any(site.n_components for site in density.sites.values())
        if not is_mixed and (graph := structure.graph()) and not graph.tangled:
            return list(_of_graph(graph.by_vectors, density.random_values(0, names=graph.continuous)))
    return symmetries(structure)


def _of_graph(graph: FactorGraph, values: Arrays) -> Iterator[Symmetry]:
    leaders, columns = _groups(graph)
    derived = {name: np.asarray(term.formula(values, np)) for name, term in graph.derived.items()}
    read = {leaders[name] for names in graph.inputs.values() for name in names if name in leaders}
    sizes = {name: graph.hidden_sites[name].n_values for name in dict.fromkeys(leaders.values())}
    starts = [((name, VALUES), size) for name, size in sizes.items() if name in read]
    changed = _changes(graph, values, derived, columns)
    for moves, kinds in of_changes(starts, values | derived, sizes, changed):
        hidden = tuple(name for name, leader in leaders.items() if (leader, VALUES) in moves)
        yield Symmetry(frozenset(move for move in moves if move[0] not in sizes), kinds, hidden=hidden)


def _groups(graph: FactorGraph) -> tuple[dict[str, str], dict[Factor, list[str]]]:
    """Hidden sites that share a column of a factor, as a loop's do, move together, under the first's name.

    Returns that name for each site, and for each factor's columns.
    """
    names, ends = list(graph.spans), [span.stop for span in graph.spans.values()]
    site = np.repeat(np.arange(len(names)), np.diff([0, *ends]))
    shared = {
        factor: [np.flatnonzero(np.bincount(site[column])) for column in factor.scope.T]
        for factor in graph.factors
    }
    pairs = [(own[0], other) for each in shared.values() for own in each for other in own]
    ties = sparse.coo_array((np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), (len(names),) * 2)
    group = connected_components(ties, directed=False)[1].tolist()
    leaders = [names[group.index(each)] for each in group]
    columns = {factor: [leaders[own[0]] for own in each] for factor, each in shared.items()}
    return dict(zip(names, leaders, strict=True)), columns


def _changes(
    graph: FactorGraph, values: Arrays, derived: Arrays, columns: dict[Factor, list[str]]
) -> Changed:
    terms, factors = {term.site: term for term in graph.terms}, dict(enumerate(graph.factors))
    unknowns: dict[str | int, frozenset[str]] = {name: term.reads for name, term in terms.items()}
    unknowns |= {place: each.reads.union(columns[each]) for place, each in factors.items()}
    unknowns |= {name: term.reads | {name} for name, term in graph.derived.items()}

    @cache
    def evaluated(part: str | int, moves: frozenset[Move], order: tuple[int, ...]) -> np.ndarray:
        at = moved(values, moves, np.array(order))
        if isinstance(part, int):
            return factors[part].formula(at, np).reshape(*factors[part].sizes, -1)
        return np.sum(terms[part].formula(at, np)) if part in terms else graph.derived[part].formula(at, np)

    @cache
    def is_kept(part: str | int, moves: frozenset[Move], order: tuple[int, ...]) -> bool:
        inputs = frozenset(move for move in moves if move[0] in values)
        expected = evaluated(part, frozenset(), ())
        found = evaluated.__wrapped__(part, inputs, order) if inputs else expected
        if isinstance(part, str):
            expected = moved({part: np.asarray(expected)}, moves if part in derived else (), np.array(order))[
                part
            ]
            return is_same(expected, found)
        for axis, name in enumerate(columns[factors[part]]):
            expected = np.take(expected, order, axis) if (name, VALUES) in moves else expected
        # Most tables that differ do so in their first keys.
        return all(_is_close(found[..., keys], expected[..., keys]) for keys in (slice(16), slice(None)))

    def changed(moves: frozenset[Move], order: np.ndarray) -> dict[str, frozenset[str]]:
        own = {
            part: frozenset(move for move in moves if move[0] in names) for part, names in unknowns.items()
        }
        parts = (part for part, each in own.items() if each and not is_kept(part, each, tuple(order)))
        return {repr(part): frozenset([str(part)]) if part in derived else unknowns[part] for part in parts}

    return changed


def _is_close(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second) or np.allclose(first, second, rtol=1e-10, atol=1e-10)
