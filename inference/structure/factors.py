"""Any program as a factor graph: tables of log weights over its hidden draws, which its other sites compute.

    log p = the sum of the `terms` + the sum, over each factor's elements, of table[key, joint value]

The elements of all hidden sites are numbered through, and their values are one vector, `hidden`. Continuous
`values` go by site, in the program's own shapes. `xp` is NumPy or `jax.numpy`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from inference.structure.density import SiteLayout
from inference.structure.families import Family
from inference.structure.gaussian_tables import GaussianTable
from inference.structure.graph import Arrays, Formula
from inference.structure.regressions import AlikeRows, LogLinear, Response

type Values = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Factor:
    """Elements of a site's log density, each of which reads a few hidden elements.

    A site may be split into several factors, and the sites of a loop are joined into one. A factor reads no
    hidden element if it only links data to a conjugate table.

    Attributes:
        sites: The sites whose log density it holds.
        origin: For each element, the place of its site in `sites`, and its own in that site, flattened.
        scope: For each element, the hidden elements that it reads, which all differ.
        sizes: How many values each column of the scope has. Joint values are numbered in C order.
        key: Each element's row of the table. Elements that are alike share one.
        formula: The table, as joint values by keys.
        reads: The continuous sites that the table depends on.
        links: For each conjugate site, what one count at each place of the flattened table adds to its cells.
        constants: Where a place is linked, the part of its log weight that no site enters; elsewhere NaN.
    """

    sites: tuple[str, ...]
    origin: np.ndarray
    scope: np.ndarray
    sizes: tuple[int, ...]
    key: np.ndarray
    n_keys: int
    formula: Formula
    reads: frozenset[str]
    links: Mapping[str, sparse.csr_array] = field(default_factory=dict)
    constants: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """That of its table: keys by joint values."""
        return self.n_keys, math.prod(self.sizes)

    @cached_property
    def strides(self) -> np.ndarray:
        return np.array([math.prod(self.sizes[i + 1 :]) for i in range(len(self.sizes))], np.int32)

    def table(self, values: Values, xp: ModuleType = np) -> Any:
        """Log weights, with -inf for what is impossible. Those places give no gradient."""
        return self.formula(values, xp).T

    def unlinked(self, values: Values, xp: ModuleType = np) -> Any:
        """The table less all that conjugate sites give it. Their values are not used, but must be valid."""
        if self.constants is None:
            return self.table(values, xp)
        is_own = np.isnan(self.constants)
        return xp.where(is_own, self.table(values, xp), self.constants) if is_own.any() else self.constants

    def places(self, hidden: np.ndarray) -> np.ndarray:
        """Each element's place in the flattened table."""
        return self.key.astype(int) * self.shape[1] + hidden[self.scope] @ self.strides

    def counts(self, hidden: np.ndarray) -> np.ndarray:
        """How many elements are at each place of the table."""
        return np.bincount(self.places(hidden), minlength=math.prod(self.shape)).reshape(self.shape) * 1.0


@dataclass(frozen=True, eq=False)
class Term:
    """A site's log density, element by element, that is not in a factor.

    It reads hidden sites only if they are `unsummable`, and then finds them among the values.
    """

    site: str
    formula: Formula
    reads: frozenset[str]
    size: int = 1


@dataclass(frozen=True, eq=False)
class Conjugate:
    """A site whose posterior, given all the others, is its prior's cells plus the linked counts.

    `prior` gives the cells, in `shape`: the site's rows, and the family's cells. A Beta is `binary`.
    """

    site: str
    family: Family
    shape: tuple[int, ...]
    binary: bool
    prior: Formula
    reads: frozenset[str]
    rows: AlikeRows | None = None
    """Of the prior, if that is a computed matrix of concentrations."""

    def as_table(self, value: Any, xp: ModuleType = np) -> Any:
        """The site's value as its family holds it."""
        return xp.stack([1 - value, value], -1) if self.binary else value

    def as_site(self, table: Any) -> Any:
        return table[..., 1] if self.binary else table


@dataclass(frozen=True, eq=False)
class Standardised:
    """A Gaussian site whose centre or spread is unknown. A vector's spread is a Cholesky factor."""

    loc: Formula
    scale: Formula
    reads: frozenset[str]
    is_vector: bool
    rows: AlikeRows | None = None
    """Of the centre, if that is a computed matrix."""


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """Sites are in the program's order. The prior of each conjugate site is also among the `terms`.

    Attributes:
        continuous: The unknowns, and the `param` sites.
        supports: For each of those, NumPyro's constraint at the values of the sites before it.
        gaussian_tables: Conjugate pairs of sites, each with the one factor that reads it.
        vector_factors: For some of those factors, the same with one element for each vector.
        fixed: The values that the program gives its `param` sites.
        hidden_sites: Those whose elements are numbered. One that no factor reads is masked out.
        tangled: Hidden sites that no table can hold, each with the reason. All that reads them is a term.
        log_linear: The factors whose tables are entries of a softmax of Gaussian sites.
        responses: For some hidden sites' own factors, the term that reads their counts.
        origins: For some continuous sites, the value at which their coordinates are zero, and starts lie.
        stepwise: The continuous sites that others read only through comparisons and roundings.
        derived: The values of the deterministic sites that no hidden site enters.
        inputs: For each of the program's sites, the other unknowns that it depends on directly.
    """

    continuous: Mapping[str, SiteLayout]
    supports: Mapping[str, Callable[[Values], Any]]
    fixed: Arrays
    hidden_sites: Mapping[str, SiteLayout]
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    conjugates: Mapping[str, Conjugate]
    gaussians: Mapping[str, Standardised]
    tangled: Mapping[str, str]
    origins: Arrays = field(default_factory=dict)
    stepwise: frozenset[str] = frozenset()
    derived: Mapping[str, Term] = field(default_factory=dict)
    inputs: Mapping[str, frozenset[str]] = field(default_factory=dict)
    gaussian_tables: Mapping[GaussianTable, Factor] = field(default_factory=dict)
    vector_factors: Mapping[Factor, Factor] = field(default_factory=dict)
    log_linear: Mapping[Factor, LogLinear] = field(default_factory=dict)
    responses: Mapping[Factor, Response] = field(default_factory=dict)

    @property
    def unsummable(self) -> dict[str, str]:
        """The hidden sites that terms read, each with the reason."""
        counted = {each.hidden: f"{each.site!r} depends on its counts" for each in self.responses.values()}
        return {**self.tangled, **counted}

    @property
    def by_vectors(self) -> FactorGraph:
        """The same density, in which the keys of each Gaussian table's factor are its vectors."""
        if not (other := self.vector_factors):
            return self
        tables = {table: other.get(each, each) for table, each in self.gaussian_tables.items()}
        factors = tuple(other.get(each, each) for each in self.factors)
        return replace(self, factors=factors, gaussian_tables=tables, vector_factors={})

    @property
    def work(self) -> int:
        """About how many numbers one pass over the density takes."""
        of_factors = (math.prod(f.shape) + f.scope.size * max(f.sizes, default=0) for f in self.factors)
        return 100 + sum(of_factors) + sum(term.size for term in (*self.terms, *self.derived.values()))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each hidden site's part of `hidden`."""
        return spans_of(self.hidden_sites)

    @cached_property
    def n_values(self) -> np.ndarray:
        """Of each hidden element. Zero if they cannot be listed."""
        sites = self.hidden_sites.values()
        return np.repeat([s.n_values for s in sites], [math.prod(s.shape) for s in sites]).astype(np.int32)

    def by_site(self, hidden: Any, names: Collection[str] | None = None) -> dict[str, Any]:
        names = self.hidden_sites if names is None else names
        return {name: hidden[self.spans[name]].reshape(self.hidden_sites[name].shape) for name in names}

    def tangled_in(self, hidden: Any, with_counted: bool = False) -> dict[str, Any]:
        """The values that terms read. A step that has their counts leaves out those under a response."""
        names = self.unsummable if with_counted else self.tangled
        return {name: each.astype(int) for name, each in self.by_site(hidden, names).items()}

    def joined(self, sites: Arrays) -> np.ndarray:
        """The inverse of `by_site`."""
        return np.concatenate([[], *(np.ravel(sites[name]) for name in self.hidden_sites)]).astype(np.int32)

    def hidden_read_by(self, factor: Factor) -> list[str]:
        ends, names = [span.stop for span in self.spans.values()], list(self.spans)
        is_read = np.bincount(np.searchsorted(ends, factor.scope.ravel(), "right"))
        return [names[i] for i in np.flatnonzero(is_read)]

    def log_densities(self, values: Values, hidden: np.ndarray) -> Arrays:
        """Each site's, flattened. Masked elements have zero, and are left off where they come last."""
        given = {**self.fixed, **values, **self.tangled_in(hidden, with_counted=True)}
        found = {term.site: np.ravel(term.formula(given, np)) for term in self.terms}
        for factor in self.factors:
            logs, (site, element) = np.ravel(factor.table(given))[factor.places(hidden)], factor.origin.T
            starts = np.flatnonzero(np.diff(site, prepend=-1))
            for start, end in pairwise([*starts, len(site)]):
                earlier = found.get(name := factor.sites[site[start]], np.zeros(0))
                found[name] = np.bincount(element[start:end], logs[start:end], len(earlier))
                found[name][: len(earlier)] += earlier
        return found

    def log_joint(self, values: Values, hidden: np.ndarray) -> float:
        return float(sum(each.sum() for each in self.log_densities(values, hidden).values()))


def spans_of(sites: Mapping[str, SiteLayout]) -> dict[str, slice]:
    ends = np.cumsum([0, *(math.prod(site.shape) for site in sites.values())]).tolist()
    return {name: slice(*ends[i : i + 2]) for i, name in enumerate(sites)}
