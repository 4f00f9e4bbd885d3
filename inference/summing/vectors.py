"""Draws of vectors as terms of a sum. Their families score them, and no cell of a draw is ever listed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, cast

import numpy as np

from inference.structure.families.vectors import VectorFamily, Vectors
from inference.structure.graph import Arrays, Table
from inference.summing.terms import Natural, sum_by


@dataclass(frozen=True, eq=False)
class VectorTerm:
    """Vectors that all have the same row of `table` at each joint value of the hidden draws."""

    table: Table
    rows: np.ndarray
    """That row, numbered flat, with a first axis of one and then an axis for each hidden draw."""
    vectors: Vectors
    owners: np.ndarray | None
    """Each vector's element of the level. None if they have one each, in order."""
    n_elements: int

    @property
    def family(self) -> VectorFamily:
        return cast("VectorFamily", self.table.family)

    def naturals(self, natural: Natural) -> Any:
        """Joint values by cells."""
        whole = natural(self.table, (slice(None),) * self.table.prior.ndim)
        whole = whole.reshape(-1, whole.shape[-1])
        return whole if self._is_whole else whole[self.rows.ravel()]

    def log_weights(self, natural: Natural, xp: ModuleType) -> Any:
        naturals, family, vectors = self.naturals(natural), self.family, self.vectors
        scores = family.scores(vectors, naturals).T if xp is np else family.features(vectors) @ naturals.T
        scores = scores.reshape(len(vectors), *self.rows.shape[1:])
        return scores if self.owners is None else sum_by(scores, self.owners, self.n_elements, xp)

    def add_counts(self, counts: Arrays, posterior: np.ndarray) -> None:
        absent = tuple(axis for axis in range(1, self.rows.ndim) if self.rows.shape[axis] == 1)
        own = posterior.sum(axis=absent, keepdims=True) if absent else posterior
        own = own if self.owners is None else own[self.owners]
        self.add_weighted(counts, own.reshape(len(own), self.rows.size).T)

    def add_weighted(self, counts: Arrays, weights: np.ndarray) -> None:
        """`weights` is joint values by vectors."""
        added, name, shape = (
            self.family.statistics(self.vectors, weights),
            self.table.name,
            self.table.prior.shape,
        )
        if not self._is_whole:
            added = sum_by(added, self.rows.ravel(), self.table.prior.size // shape[-1], np)
        counts[name] = counts[name] + added.reshape(shape) if name in counts else added.reshape(shape)

    def of_elements(self, elements: np.ndarray) -> VectorTerm:
        """They are given in increasing order."""
        if self.owners is None:
            return replace(self, vectors=self.vectors[elements], n_elements=len(elements))
        kept = np.flatnonzero(np.isin(self.owners, elements))
        owners = np.searchsorted(elements, self.owners[kept])
        return replace(self, vectors=self.vectors[kept], owners=owners, n_elements=len(elements))

    @cached_property
    def _is_whole(self) -> bool:
        return self.rows.ravel().tolist() == list(range(self.table.prior.size // self.table.prior.shape[-1]))
