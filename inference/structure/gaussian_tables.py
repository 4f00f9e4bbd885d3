"""A mean and its spread, with their conjugate prior, in a factor graph: a hidden draw picks a Gaussian."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from inference.structure.families.normal import LOG_ROOT_TWO_PI
from inference.structure.families.vectors import VectorFamily, Vectors
from inference.structure.families.wishart import NormalInverseWishart
from inference.structure.graph import Arrays


@dataclass(frozen=True, eq=False)
class GaussianTable:
    """Only one factor reads its sites, and a value of that factor's hidden element picks a row of them.

    Attributes:
        shapes: Those of the mean's site, and then of the spread's.
        prior: Rows by the family's cells.
        vectors: What is observed, for each key of the factor.
    """

    shapes: Mapping[str, tuple[int, ...]]
    family: VectorFamily
    prior: np.ndarray
    vectors: Vectors

    @property
    def sites(self) -> tuple[str, ...]:
        return tuple(self.shapes)

    @property
    def is_full(self) -> bool:
        return isinstance(self.family, NormalInverseWishart)

    @cached_property
    def log_constants(self) -> np.ndarray:
        seen = self.vectors.seen
        n_seen = np.full(len(self.vectors), self.family.width) if seen is None else seen.sum(axis=1)
        return -LOG_ROOT_TWO_PI * n_seen

    def as_table(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Rows by columns by parts, as the family holds them."""
        parts = [xp.reshape(values[name], (len(self.prior), self.family.width, -1)) for name in self.sites]
        return xp.concatenate(parts, axis=-1)

    def as_sites(self, table: Any) -> Arrays:
        parts = zip(self.shapes.items(), (table[..., 0], table[..., 1:]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def log_densities(self, table: np.ndarray) -> np.ndarray:
        """Rows by vectors."""
        return self.family.scores(self.vectors, self.family.natural(table)) + self.log_constants

    def of_columns(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        """The same in either library, for independent columns."""
        table = self.as_table(values, xp)
        if xp is np:
            return self.log_densities(table)
        mean, variance, seen = table[:, None, :, 0], table[:, None, :, 1], self.vectors.seen
        each = xp.log(variance) + (self.vectors.values - mean) ** 2 * (1 / variance)
        return self.log_constants - xp.sum(each if seen is None else each * seen, axis=-1) / 2
