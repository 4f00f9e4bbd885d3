"""Any program's labels. A factor graph's tables show a symmetry for all values of the hidden draws."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inference.structure.density import JointDensity
from inference.structure.factors import Factor, FactorGraph
from inference.structure.graph import Arrays, Structure
from inference.structure.moves import MOST_SPARE, VALUES, Changed, Move, axes_of, is_same, moved, search
from inference.structure.symmetry import Symmetry, of_tables


@dataclass(frozen=True, eq=False)
class Outline(Structure):
    """The unknowns of a program that is not tables and draws. Its graph is read when it is asked for."""

    graph: Callable[[], FactorGraph | None] = lambda: None


class _Trial(NamedTuple):
    """A program at random values."""

    continuous: Arrays
    """With the deterministic sites that follow from them."""
    leaders: Mapping[str, str]
    """For each hidden site, the one whose moves it shares."""
    inputs: Mapping[str, frozenset[str]]
    changed: Changed


def symmetries(structure: Structure) -> list[Symmetry]:
    if (density := structure.density) is None:
        return list(of_tables(structure))
    if not any(site.n_components or site.role == "hidden" for site in density.sites.values()):
        return []
    graph = structure.graph() if isinstance(structure, Outline) else None
    with np.errstate(all="ignore"):  # A move of the wrong axis can leave a site's support.
        return list(_found(density, _of_graph(graph.by_vectors, density) if graph else _of_density(density)))


def _found(density: JointDensity, trial: _Trial) -> Iterator[Symmetry]:
    """The search starts from a hidden site that another reads, or from an axis that a mixture depends on."""
    continuous, leaders, inputs, changed = trial
    sizes = {name: density.sites[name].n_values for name in dict.fromkeys(leaders.values())}
    read = {leaders.get(name) for names in inputs.values() for name in names}
    starts = [(Move(name, VALUES), size) for name, size in sizes.items() if name in read and size > 1]
    for name, site in density.sites.items():
        axes = axes_of(continuous, site.n_components) if site.n_components else []
        starts += [(move, site.n_components) for move in axes if move.site in inputs[name]]
    chances = [Move(name, VALUES) for name, x in continuous.items() if np.all((x > 0) & (x < 1))]
    done: set[Move] = set()
    for start, size in starts:
        axes = axes_of(continuous, size, MOST_SPARE)
        if start in done or not (axes or size == 2):
            continue
        whole = axes_of(continuous, size) + [Move(name, VALUES) for name in sizes if sizes[name] == size]
        whole += chances * (size == 2)
        for others in dict.fromkeys([tuple(whole), tuple(dict.fromkeys(whole + axes))]):
            if found := search(frozenset([start]), list(others), changed, [[*range(size)]]):
                moves, kinds = found
                done |= moves
                hidden = tuple(name for name, leader in leaders.items() if Move(leader, VALUES) in moves)
                yield Symmetry(
                    frozenset(move for move in moves if move.site not in sizes), kinds, hidden=hidden
                )
                break


def _of_density(density: JointDensity) -> _Trial:
    """For a program that has no factor graph, at one value of its hidden draws."""
    hidden, values, inputs = density.named("hidden").keys(), density.random_values(0), density.inputs
    terms = density.at(values)
    derived = {name: terms.pop(name) for name in density.named("deterministic")}
    derived = {name: value for name, value in derived.items() if not inputs[name] & hidden}

    def changed(moves: frozenset[Move], order: np.ndarray) -> dict[str, frozenset[str]]:
        new = density.at(moved(values, moves, order))
        names = [name for name, term in terms.items() if not is_same(term.sum(), new[name].sum())]
        stale = [
            name for name, value in moved(derived, moves, order).items() if not is_same(value, new[name])
        ]
        return {name: inputs[name] | {name} for name in names} | {name: frozenset([name]) for name in stale}

    continuous = {name: x for name, x in (values | derived).items() if name not in hidden}
    return _Trial(continuous, {name: name for name in hidden}, inputs, changed)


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


def _of_graph(graph: FactorGraph, density: JointDensity) -> _Trial:
    """Each part is evaluated only for the moves that reach it, and a factor's keys are its distinct data."""
    values, (leaders, columns) = density.random_values(0, names=graph.continuous), _groups(graph)
    tangled = density.random_values(1, names=graph.unsummable)
    derived = {name: np.asarray(term.formula(values, np)) for name, term in graph.derived.items()}
    terms, factors = {term.site: term for term in graph.terms}, dict(enumerate(graph.factors))
    unknowns: dict[str | int, frozenset[str]] = {
        name: frozenset(leaders.get(each, each) for each in term.reads) for name, term in terms.items()
    }
    unknowns |= {name: unknowns.get(name, frozenset()) | {name} for name in values}
    unknowns |= {place: each.reads.union(columns[each]) for place, each in factors.items()}
    unknowns |= {name: term.reads | {name} for name, term in graph.derived.items()}

    def evaluated(part: str | int, moves: frozenset[Move], order: np.ndarray) -> np.ndarray:
        at = moved(values, moves, order)
        if isinstance(part, int):
            return factors[part].formula(at, np).reshape(*factors[part].sizes, -1)
        if part in derived:
            return graph.derived[part].formula(at, np)
        own = [Move(name, VALUES) for name in tangled if Move(leaders[name], VALUES) in moves]
        log_density = (
            np.sum(terms[part].formula(at | moved(tangled, own, order), np)) if part in terms else 0.0
        )
        if part not in at:
            return np.asarray(log_density)
        with jax.enable_x64():
            return np.array([log_density, *_against(graph.supports[part](at), at[part])])

    @cache
    def unmoved(part: str | int) -> np.ndarray:
        return np.asarray(evaluated(part, frozenset(), np.zeros(0, int)))

    @cache
    def is_kept(part: str | int, moves: frozenset[Move], labels: tuple[int, ...]) -> bool:
        expected, order = unmoved(part), np.array(labels)
        if isinstance(part, str):
            expected = moved({part: expected}, moves, order)[part] if part in derived else expected
            return is_same(expected, evaluated(part, moves, order))
        found = evaluated(part, moves, order) if any(move.site in values for move in moves) else expected
        for axis, name in enumerate(columns[factors[part]]):
            expected = np.take(expected, order, axis) if Move(name, VALUES) in moves else expected
        # Most tables that differ do so in their first keys.
        return all(_is_close(found[..., keys], expected[..., keys]) for keys in (slice(16), slice(None)))

    def changed(moves: frozenset[Move], order: np.ndarray) -> dict[str, frozenset[str]]:
        own = {
            part: frozenset(move for move in moves if move.site in names) for part, names in unknowns.items()
        }
        parts = (part for part, each in own.items() if each and not is_kept(part, each, tuple(order)))
        return {repr(part): frozenset([str(part)]) if part in derived else unknowns[part] for part in parts}

    return _Trial(values | derived, leaders, graph.inputs, changed)


def _against(support: Any, value: np.ndarray) -> list[float]:
    """Sums that change if a value leaves its support, or parts from its own bounds. A term shows neither."""
    n_inside = float(np.sum(np.asarray(support(value))))
    bounds = (np.nan_to_num(np.asarray(each, float), posinf=0, neginf=0) for each in jax.tree.leaves(support))
    return [n_inside, *(float(np.sum(value * each)) for each in bounds if each.ndim)]


def _is_close(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second) or np.allclose(first, second, rtol=1e-10, atol=1e-10)
