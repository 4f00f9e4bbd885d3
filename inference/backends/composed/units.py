"""Continuous sites whose units, such as documents, are independent given everything else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.tally import Tally, log_evidence
from inference.prediction.units import NO_OWNER, owners, tied
from inference.structure.factors import Conjugate, Factor, FactorGraph, Term, Values
from inference.summing.blocks import some_values

type Part = Term | Factor | Conjugate


def unit_axis(graph: FactorGraph, site: str) -> int | None:
    """Its longest plate. With none, its first axis, unless its support ties all its entries."""
    layout = graph.continuous[site]
    if layout.plates:
        return max(layout.plates, key=lambda axis: layout.shape[axis])
    return (
        0
        if layout.shape and layout.bijection and layout.bijection.free_shape[:1] == layout.shape[:1]
        else None
    )


def parts_reading(graph: FactorGraph, sites: Sequence[str]) -> list[Part]:
    """The parts of the collapsed density that these sites enter."""
    terms = [term for term in graph.terms if term.site not in graph.conjugates]
    parts: list[Part] = [*terms, *graph.factors, *graph.conjugates.values()]
    return [part for part in parts if not part.reads.isdisjoint(sites)]


@dataclass(frozen=True, eq=False)
class LocalUnits:
    """`owners` has the unit of each part's terms, places or conjugate rows."""

    graph: FactorGraph
    axes: dict[str, int]
    size: int
    owners: dict[Part, np.ndarray]

    @classmethod
    def of(cls, graph: FactorGraph, sites: Sequence[str]) -> "LocalUnits":
        """Found by moving units and seeing what changes. Raises `UnsupportedProgram` if two share a term."""
        axes = {name: unit_axis(graph, name) or 0 for name in sites}
        size, parts = graph.continuous[sites[0]].shape[axes[sites[0]]], parts_reading(graph, sites)
        if any(not part.reads.isdisjoint(graph.unsummable) for part in parts):
            raise tied(sites[0])  # Which unit a term reads could change with the hidden values.
        still, far = some_values(graph), some_values(graph, seed=1, spread=4.0)

        def terms_with(is_moved: np.ndarray) -> dict[str, np.ndarray]:
            values = dict(still)
            for name, axis in axes.items():
                along = is_moved.reshape(-1, *[1] * (values[name].ndim - axis - 1))
                values[name] = np.where(along, far[name], values[name])
            return {str(i): _entries(part, values) for i, part in enumerate(parts)}

        found = dict(zip(parts, owners(sites[0], size, terms_with).values(), strict=True))
        for part, owner in found.items():
            if isinstance(part, Conjugate):
                found[part] = owner.max(axis=-1)
                if np.any((owner != found[part][..., None]) & (owner != NO_OWNER)):
                    raise tied(sites[0])
            elif isinstance(part, Term) and np.any(owner == NO_OWNER):
                # What no move changed might change with a longer one. So the rest must show a pattern.
                lines: list[np.ndarray] = list(np.indices(owner.shape, sparse=True))
                lines = [each for each in lines if each.size == size]
                line = next((each for each in lines if np.all((owner == each) | (owner == NO_OWNER))), None)
                if line is None or np.all(owner == NO_OWNER):
                    raise tied(sites[0])
                found[part] = np.broadcast_to(line, owner.shape)
        return cls(graph, axes, size, found)

    def counts(self, tally: Tally) -> dict[Part, Any]:
        """Take them outside any loop, since a tally keeps what it has made."""
        of_factors = {part: tally.counts(part) for part in self.owners if isinstance(part, Factor)}
        of_tables = {part: tally.cells(part.site) for part in self.owners if isinstance(part, Conjugate)}
        return {**of_factors, **of_tables}  # type: ignore[dict-item]

    def density(self, values: Values, counts: dict[Part, Any]) -> Any:
        """Each unit's log density, with the conjugate sites integrated out."""
        total = jnp.zeros(self.size)
        for part, owner in self.owners.items():
            if isinstance(part, Factor):
                terms = counts[part] * jnp.where(counts[part] > 0, part.unlinked(values, jnp), 0)
            elif isinstance(part, Conjugate):
                terms = log_evidence(part, part.prior(values, jnp), counts[part])
            else:
                terms = part.formula(values, jnp)
            total += self._by_unit(jnp.broadcast_to(terms, owner.shape), owner)
        return total

    def _by_unit(self, terms: Any, owner: np.ndarray) -> Any:
        """Plain sums where they will do, since a scatter is slow."""
        for axis in reversed(range(owner.ndim)):
            if not np.ptp(owner, axis).any():
                terms, owner = terms.sum(axis), owner.take(0, axis)
        if np.array_equal(owner, np.arange(self.size)):
            return terms
        return jax.ops.segment_sum(terms.ravel(), owner.ravel(), self.size)


def _entries(part: Part, values: Values) -> np.ndarray:
    if isinstance(part, Factor):
        return np.asarray(part.unlinked(values))
    return np.asarray(part.prior(values, np) if isinstance(part, Conjugate) else part.formula(values, np))
