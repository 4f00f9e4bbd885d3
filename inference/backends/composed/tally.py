"""What the hidden values add up to: each factor's counts, and each conjugate site's cells."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.evidence import sparse_evidence
from inference.backends.composed.moments import by_moments, has_moments
from inference.base.compiled import in_place
from inference.base.foreign import call_kernel
from inference.structure.broadcast import compact
from inference.structure.factors import Conjugate, Factor, FactorGraph, Values
from inference.summing.logistic_normal import logistic_normals

MOST_DENSE_LINKS = 2**10
MOST_DENSE_EVIDENCE = 2**10


class Tally:
    """In JAX, and made when first asked for. An element that reads a negative hidden value is not counted.

    `counts` and `cells` are any that a step already has. Those cells leave out what the data alone add.
    """

    def __init__(
        self,
        graph: FactorGraph,
        hidden: Any,
        counts: Mapping[Factor, Any] | None = None,
        cells: Mapping[str, Any] | None = None,
    ) -> None:
        self._graph, self._hidden = graph, hidden
        self._counts, self._given, self._cells = dict(counts or {}), dict(cells or {}), dict[str, Any]()

    def counts(self, factor: Factor) -> Any:
        """Keys by joint values."""
        if not factor.sizes:
            return factor.counts(np.zeros(0, np.int32))
        if factor not in self._counts:
            inputs = [self._hidden, factor.scope, factor.strides, factor.key]
            (self._counts[factor],) = call_kernel(_count, inputs, [jax.ShapeDtypeStruct(factor.shape, float)])
        return self._counts[factor]

    def cells(self, site: str) -> Any:
        """What the draws add to a conjugate site's prior."""
        if site not in self._cells:
            linked = [each for each in self._graph.factors if site in each.links]
            parts = [self._added(each, site) for each in linked if not (each.sizes and site in self._given)]
            shape = self._graph.conjugates[site].shape
            given = [self._given[site].ravel()] if site in self._given else []
            self._cells[site] = sum([*parts, *given], np.zeros(math.prod(shape))).reshape(shape)
        return self._cells[site]

    def _added(self, factor: Factor, site: str) -> Any:
        link, counts = factor.links[site], self.counts(factor).ravel()
        if not factor.sizes:
            return counts @ link
        if math.prod(link.shape) <= MOST_DENSE_LINKS:
            return (counts[:, None] * link.toarray()).sum(0)
        inputs = [counts, link.indptr, link.indices, link.data]
        return call_kernel(_add_links, inputs, [jax.ShapeDtypeStruct(link.shape[1:], float)])[0]


class CollapsedDensity:
    """The log density given a tally, with the conjugate sites integrated out.

    With `sites`, only the parts that those enter. Make it outside any loop, so that what is tallied is too.
    Gaussian sites among the `held` values, which must then stay as they are, are reduced to their moments.
    """

    def __init__(
        self,
        graph: FactorGraph,
        tally: Tally,
        sites: Collection[str] | None = None,
        held: Values | None = None,
    ) -> None:
        def matters(reads: frozenset[str]) -> bool:
            return sites is None or not reads.isdisjoint(sites)

        self._terms = [
            each for each in graph.terms if matters(each.reads) and each.site not in graph.conjugates
        ]
        reduced = [
            each for each in self._terms if each.site in (held or ()) and has_moments(graph, each.site)
        ]
        self._terms = [each for each in self._terms if each not in reduced]
        self._reduced = [by_moments(graph, each.site, (held or {})[each.site]) for each in reduced]
        factors, shares = [f for f in graph.factors if matters(f.reads) and _adds(f)], logistic_normals(graph)
        self._factors = [(each, tally.counts(each).T) for each in factors if each not in shares]
        self._shares = [(shares[each], tally.counts(each)) for each in factors if each in shares]
        self._tables = [(t, tally.cells(name)) for name, t in graph.conjugates.items() if matters(t.reads)]

    def __call__(self, values: Values) -> Any:
        parts = [term.formula(values, jnp).sum() for term in self._terms]
        parts += [density(values) for density in self._reduced]
        parts += [each.log_likelihood(values, counts, jnp) for each, counts in self._shares]
        for factor, counts in self._factors:
            parts.append(jnp.sum(counts * jnp.where(counts > 0, factor.unlinked(values, jnp).T, 0)))
        parts += [
            log_evidence(table, table.prior(values, jnp if table.reads else np), cells).sum()
            for table, cells in self._tables
        ]
        return sum(parts, jnp.zeros(()))


def log_evidence(table: Conjugate, prior: Any, cells: Any) -> Any:
    """Of each row's draws, less their constants."""
    if table.family.is_categorical and math.prod(table.shape) > MOST_DENSE_EVIDENCE:
        prior, cells = (each.reshape(-1, table.shape[-1]) for each in (prior, cells))
        is_shared = isinstance(prior, np.ndarray) and len(compact(prior)) == 1
        return sparse_evidence(prior[:1] if is_shared else prior, cells).reshape(table.shape[:-1])
    return table.family.log_evidence_in_jax(prior, cells)


def _adds(factor: Factor) -> bool:
    """Whether it has anything beside what its links give."""
    return factor.constants is None or bool(np.any(factor.constants != 0))


@in_place
def _count(
    hidden: np.ndarray, scope: np.ndarray, strides: np.ndarray, key: np.ndarray, counts: np.ndarray
) -> None:
    flat = counts.reshape(-1)
    for place in range(len(flat)):
        flat[place] = 0
    for element in range(len(key)):
        joint, signs = 0, 0
        for slot in range(len(strides)):
            value = hidden[np.uint32(scope[element, slot])]
            joint, signs = joint + value * strides[slot], signs | value
        if signs >= 0:
            counts[np.uint32(key[element]), np.uint32(joint)] += 1


@in_place
def _add_links(
    counts: np.ndarray, starts: np.ndarray, cell: np.ndarray, amount: np.ndarray, cells: np.ndarray
) -> None:
    for i in range(len(cells)):
        cells[i] = 0
    for place in range(len(counts)):
        if counts[place]:
            for link in range(starts[place], starts[place + 1]):
                cells[cell[link]] += counts[place] * amount[link]
