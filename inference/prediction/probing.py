"""Factors for what the reader could not tabulate, found by running the program at each joint value."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np

from inference.prediction.units import NO_OWNER, differs, owners, tied
from inference.reading.problem import Problem
from inference.structure.density import JointDensity, SiteLayout
from inference.structure.factors import Factor, FactorGraph, Term, Values
from inference.structure.graph import Arrays, UnsupportedProgram

MOST_JOINT_VALUES = 4096
MOST_CELLS = 2**27
MOST_PROBES = 200


def summable_graph(problem: Problem) -> FactorGraph:
    """A factor graph in which no term reads a hidden site. Only the problem's own can be traced by JAX."""
    if problem.needs_pyro:
        return probed_graph(problem.density)
    return _untangled(problem.factors, problem.density) if problem.factors.unsummable else problem.factors


def probed_graph(density: JointDensity, known: Collection[str] = ()) -> FactorGraph:
    """The general route, which reads nothing of the program's code. `known` sites come among the values."""
    hidden = {name: site for name, site in density.named("hidden").items() if name not in known}
    zeros, inputs = _zeros(hidden), _inputs(density)

    def log_density(name: str, values: Values, _: ModuleType) -> np.ndarray:
        return density.at({**zeros, **values}, [name])[name]

    names = density.named("unknown", "hidden", "observed", "factor")
    terms = tuple(Term(name, partial(log_density, name), inputs[name] | {name}) for name in names)
    tangled = dict.fromkeys(hidden, "its values cannot be listed")
    graph = FactorGraph(density.named("unknown", "param"), {}, {}, hidden, (), terms, {}, {}, tangled)
    return _untangled(replace(graph, inputs=inputs), density)


def _inputs(density: JointDensity) -> dict[str, frozenset[str]]:
    """One hidden site may matter only at some values of another, so each is moved from several."""
    hidden, found = density.named("hidden"), dict(density.inputs)
    some, n_points = density.random_values(0), MOST_PROBES // len(hidden) if len(hidden) > 1 else 0
    points = [
        {name: np.full(site.shape, end % max(site.n_values, 1)) for name, site in hidden.items()}
        for end in (0, -1)
    ]
    for point in [*points, *(density.random_values(seed, names=hidden) for seed in range(2, 16))][:n_points]:
        still = density.at(some | point)
        for name, site in hidden.items():
            moved = density.at(some | point | {name: (point[name] + 1) % (site.n_values or 2)})
            for term in (term for term in moved if term != name and differs(moved[term], still[term]).any()):
                found[term] |= {name}
    return found


def _untangled(graph: FactorGraph, density: JointDensity) -> FactorGraph:
    for each in (each for each in graph.responses.values() if np.bincount(each.key).max() > 1):
        raise UnsupportedProgram(each.hidden, f"{each.site!r} reads its counts, so it cannot be summed out")
    for name in graph.unsummable:
        if not graph.hidden_sites[name].n_values:
            raise UnsupportedProgram(name, "its values cannot be listed, so they cannot be summed out")
    factors, terms, some = list(graph.factors), [], density.random_values(0)
    for term in graph.terms:
        if read := [graph.hidden_sites[name] for name in graph.unsummable if name in term.reads]:
            factors += _Probe(density, term.site, read).factors(graph, some)
        else:
            terms.append(term)
    return replace(graph, factors=tuple(factors), terms=tuple(terms), tangled={}, responses={})


class _Probe:
    """A site's log density, each element of which may read one element of each of some hidden sites."""

    def __init__(self, density: JointDensity, site: str, read: list[SiteLayout]) -> None:
        self._density, self._site, self._read = density, site, read
        self._sizes, self._zeros = tuple(each.n_values for each in read), _zeros(density.named("hidden"))
        if (n_values := math.prod(self._sizes)) > MOST_JOINT_VALUES:
            reason = f"the hidden sites beside it have {n_values:,} joint values, over {MOST_JOINT_VALUES:,}"
            raise UnsupportedProgram(read[-1].name, reason)
        if n_values * math.prod(density.sites[site].element_shape) > MOST_CELLS:
            raise UnsupportedProgram(read[-1].name, f"summing it out takes over {MOST_CELLS:,} cells")
        self._every = {
            each.name: np.broadcast_to(column.reshape(-1, *[1] * len(each.shape)), (n_values, *each.shape))
            for each, column in zip(read, np.indices(self._sizes), strict=True)
        }

    def factors(self, graph: FactorGraph, some: Arrays) -> Iterator[Factor]:
        """One for each set of the sites that elements read. Masked elements, all zero, are in none."""
        table = self._table(some)
        owner = np.stack([self._owners(some, table, axis) for axis in range(len(self._read))], axis=1)
        self._check(some, table, owner)
        pattern = (owner != NO_OWNER) @ 2 ** np.arange(len(self._read))
        is_kept = table.reshape(-1, len(owner)).any(axis=0)
        firsts = np.array([graph.spans[each.name].start for each in self._read])
        for kind in np.unique(pattern[is_kept]):
            elements, is_read = (
                np.flatnonzero(is_kept & (pattern == kind)),
                (kind >> np.arange(len(firsts))) & 1 > 0,
            )
            yield Factor(
                sites=(self._site,),
                origin=np.stack([0 * elements, elements], axis=1),
                scope=(owner + firsts)[elements][:, is_read].astype(np.int32),
                sizes=tuple(np.compress(is_read, self._sizes).tolist()),
                key=np.arange(len(elements), dtype=np.int32),
                n_keys=len(elements),
                formula=partial(self._part, is_read, elements),
                reads=frozenset(graph.continuous.keys() & graph.inputs[self._site]),
            )

    def _table(self, values: Values) -> np.ndarray:
        """With an axis for each hidden site, all of whose elements take one value, and then the elements."""
        found = self._density.at_each(self._zeros | dict(values), self._every, [self._site])
        return found[self._site].reshape(*self._sizes, -1)

    def _part(self, is_read: np.ndarray, elements: np.ndarray, values: Values, _: ModuleType) -> np.ndarray:
        table = self._table(values)[tuple(slice(None) if each else 0 for each in is_read)]
        return table[..., elements].reshape(-1, len(elements))

    def _owners(self, some: Arrays, table: np.ndarray, axis: int) -> np.ndarray:
        """Which element of one hidden site each element reads. That may show only at some joint values."""
        site, found = self._read[axis], np.full(table.shape[-1], NO_OWNER)
        if site.name == self._site:
            return np.arange(len(found))
        moves = differs(table, table.take([0], axis))

        def terms_with(joint: tuple[int, ...], is_moved: np.ndarray) -> Arrays:
            values = {each.name: np.full(each.shape, k) for each, k in zip(self._read, joint, strict=True)}
            values[site.name] = values[site.name] * is_moved.reshape(site.shape)
            return self._density.at(some | values, [self._site])

        for joint in np.ndindex(self._sizes):
            if np.any(moves[joint] & (found == NO_OWNER)):
                spelled = owners(site.name, math.prod(site.shape), partial(terms_with, joint))
                found = np.maximum(found, spelled[self._site].ravel())
        return found

    def _check(self, some: Arrays, table: np.ndarray, owner: np.ndarray) -> None:
        """At mixed values, which find the ties that a move of all the elements can hide."""
        picks = [np.ravel(some[each.name])[owner[:, i]] for i, each in enumerate(self._read)]
        expected, found = table[(*picks, np.arange(len(owner)))], self._density.at(some, [self._site])
        if not np.allclose(found[self._site].ravel(), expected, equal_nan=True):
            raise tied(self._read[0].name)


def _zeros(sites: Mapping[str, SiteLayout]) -> Arrays:
    return {name: np.zeros(site.shape, int) for name, site in sites.items()}
