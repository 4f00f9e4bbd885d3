"""Three ways in which covariates enter a program, each of which spares a step most of its work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from inference.structure.graph import Arrays, Formula

type OfCounts = Callable[[Mapping[str, Any], Any, ModuleType], Any]
"""A function of the continuous sites and of some counts."""


@dataclass(frozen=True, eq=False)
class AlikeRows:
    """A computed matrix, in which rows with the same covariates are the same. `formula` gives each once."""

    group: np.ndarray
    sizes: np.ndarray
    formula: Formula


@dataclass(frozen=True, eq=False)
class LogLinear:
    """Rows of probabilities that are the softmax of `offset + design @ deviations`.

    The deviations are the rows of some Gaussian sites, less their centres and times their `gain`. Each is as
    long as a row of probabilities.

    Attributes:
        centres: Those of the sites' priors, in the sites' shapes.
        spread: Each deviation's prior standard deviation.
        design: Zeros and ones.
        offset: One row, or one for each.
        rows: For each group of elements and each hidden value, its row. They all differ.
        key: For each of the factor's elements, its group times the length of a row, plus its category.
    """

    centres: Arrays
    gain: np.ndarray
    spread: np.ndarray
    design: sparse.csr_array
    offset: np.ndarray
    rows: np.ndarray
    key: np.ndarray

    @property
    def width(self) -> int:
        return self.offset.shape[1]

    @property
    def n_keys(self) -> int:
        return len(self.rows) * self.width

    def deviations(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        parts = [(values[name] - centre).reshape(-1, self.width) for name, centre in self.centres.items()]
        return (xp.concatenate(parts) * self.gain[:, None]).astype(np.float32)

    def as_sites(self, deviations: Any) -> dict[str, Any]:
        sites, first = {}, 0
        for name, centre in self.centres.items():
            own = slice(first, first := first + centre.size // self.width)
            sites[name] = (deviations[own] / self.gain[own, None]).reshape(centre.shape) + centre
        return sites

    def by_key(self, table: Any) -> Any:
        """From rows by categories, to keys by hidden values."""
        return table[self.rows].swapaxes(1, 2).reshape(self.n_keys, -1)

    def by_row(self, counts: Any, xp: ModuleType) -> Any:
        """The other way. A row that no element uses has zeros."""
        used = counts.reshape(len(self.rows), self.width, -1).swapaxes(1, 2).reshape(-1, self.width)
        place = np.full(self.design.shape[0], len(used))
        place[self.rows.ravel()] = np.arange(len(used))
        is_in_order = np.array_equal(place, np.arange(len(used)))
        return used if is_in_order else xp.pad(used, ((0, 1), (0, 0)))[place]


@dataclass(frozen=True, eq=False)
class Response:
    """An observation for each group of hidden draws, whose `score` is linear in the group's counts.

    The score is its log odds if it has no `scale`, and otherwise the mean of a Gaussian.

    Attributes:
        key: For each element of the hidden site's own factor, its group.
    """

    site: str
    hidden: str
    key: np.ndarray
    observed: np.ndarray
    score: OfCounts
    scale: Formula | None
    log_density: OfCounts

    @property
    def n_keys(self) -> int:
        return len(self.observed)

    def line(self, values: Mapping[str, Any], n_values: int) -> tuple[Any, Any, Any]:
        """In JAX, for each group: the score at no counts, its slopes, and the precision. Binary has 0."""
        zeros = jnp.zeros((self.n_keys, n_values))
        start, pull_back = jax.vjp(lambda counts: self.score(values, counts, jnp), zeros)
        precision = jnp.asarray(self.scale(values, jnp), float) ** -2 if self.scale else 0.0
        return start, pull_back(jnp.ones_like(start))[0], jnp.broadcast_to(precision, start.shape)
