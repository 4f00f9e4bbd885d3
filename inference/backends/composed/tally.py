"""What the hidden values add up to: each factor's counts, and each conjugate site's cells."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.evidence import sparse_evidence
from inference.backends.composed.restaurants import given_auxiliaries, is_regressed
from inference.base.compiled import in_place
from inference.base.foreign import call_kernel
from inference.base.keys import spawned
from inference.structure.broadcast import compact
from inference.structure.factors import Conjugate, Factor, FactorGraph, Term, Values
from inference.structure.regressions import LogLinear, Response
from inference.summing.log_linear import SoftmaxTable
from inference.summing.logistic_normal import logistic_normals
from inference.summing.pooled import RowMoments, has_moments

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
        counts: Mapping[Any, Any] | None = None,
        cells: Mapping[str, Any] | None = None,
    ) -> None:
        self._graph, self._hidden = graph, hidden
        self._counts, self._given, self._cells = dict(counts or {}), dict(cells or {}), dict[str, Any]()

    def counts(self, factor: Factor, by: LogLinear | Response | None = None) -> Any:
        """Keys by joint values. The keys are the factor's own, or those that it is counted `by`."""
        if not factor.sizes:
            return factor.counts(np.zeros(0, np.int32))
        if (keyed := by or factor) not in self._counts:
            inputs, shape = (
                [self._hidden, factor.scope, factor.strides, keyed.key],
                (keyed.n_keys, factor.shape[1]),
            )
            (self._counts[keyed],) = call_kernel(_count, inputs, [jax.ShapeDtypeStruct(shape, float)])
        return self._counts[keyed]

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
    With a seed and the present values in `augmented`, it is also given auxiliary counts that it draws there.
    """

    def __init__(
        self,
        graph: FactorGraph,
        tally: Tally,
        sites: Collection[str] | None = None,
        held: Values | None = None,
        augmented: tuple[Any, Values] | None = None,
    ) -> None:
        def matters(reads: frozenset[str]) -> bool:
            return sites is None or not reads.isdisjoint(sites)

        self._parts: list[Callable[[Values], Any]] = []
        counted = {each.site: (factor, each) for factor, each in graph.responses.items()}
        for term in (
            each for each in graph.terms if matters(each.reads) and each.site not in graph.conjugates
        ):
            if term.site in counted:
                density: Callable[..., Any] = counted[term.site][1].log_density
                self._parts.append(partial(density, counts=tally.counts(*counted[term.site]), xp=jnp))
            elif held and term.site in held and has_moments(graph, term.site):
                gaussian = graph.gaussians[term.site]
                self._parts.append(
                    partial(RowMoments.of(gaussian, held[term.site], jnp).log_density, gaussian)
                )
            else:
                self._parts.append(partial(_of_term, term))
        shares = logistic_normals(graph)
        for factor in (each for each in graph.factors if matters(each.reads) and _adds(each)):
            if factor in shares:
                self._parts.append(
                    partial(shares[factor].log_likelihood, counts=tally.counts(factor), xp=jnp)
                )
            elif softmax := graph.log_linear.get(factor):
                counts = softmax.by_row(tally.counts(factor, softmax).astype(np.float32), jnp)
                self._parts.append(partial(_of_softmax, SoftmaxTable(softmax), counts))
            else:
                self._parts.append(partial(_of_factor, factor, tally.counts(factor).T))
        for number, table in enumerate(each for each in graph.conjugates.values() if matters(each.reads)):
            if augmented and table.rows and is_regressed(graph, table):
                seed, cells = spawned(~augmented[0], number), tally.cells(table.site)
                self._parts.append(given_auxiliaries(table.rows, augmented[1], cells, seed))
            else:
                self._parts.append(partial(_of_table, table, tally.cells(table.site)))

    def __call__(self, values: Values) -> Any:
        return sum((jnp.sum(part(values)) for part in self._parts), jnp.zeros(()))


def _of_term(term: Term, values: Values) -> Any:
    return term.formula(values, jnp)


def _of_factor(factor: Factor, counts: Any, values: Values) -> Any:
    return counts * jnp.where(counts > 0, factor.unlinked(values, jnp).T, 0)


def _of_softmax(softmax: SoftmaxTable, counts: Any, values: Values) -> Any:
    """It has no gradient, which its own step does not need."""
    return jnp.sum(counts * jnp.log(softmax.probabilities(values)), dtype=float)


def _of_table(table: Conjugate, cells: Any, values: Values) -> Any:
    return log_evidence(table, table.prior(values, jnp if table.reads else np), cells)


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
