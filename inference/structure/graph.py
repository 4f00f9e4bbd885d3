"""A model as tables and draws: all that a back end knows about it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from inference.base.snapshots import Arrays as Arrays
from inference.structure.broadcast import compact
from inference.structure.density import JointDensity
from inference.structure.families import Family
from inference.structure.families.family import Tensor
from inference.structure.families.vectors import VectorFamily
from inference.structure.floors import LEAST_LOG_WEIGHT, RULED_OUT, ZERO

type Formula = Callable[[Mapping[str, Any], ModuleType], Any]
"""A function of the hyperparameters' values, in NumPy or `jax.numpy`."""

LEAST_CHAIN = 4


class UnsupportedProgram(ValueError):
    """A site of a program that is not understood, or that a method cannot handle."""

    def __init__(self, site: str, reason: str) -> None:
        super().__init__(site, reason)

    def __str__(self) -> str:
        return "Site {!r} is not supported: {}.".format(*self.args)


@dataclass(frozen=True, eq=False)
class Variable:
    """An unknown that the results hold."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Rule:
    """How a table's prior follows from hyperparameters."""

    prior: Formula
    sites: frozenset[str]
    factors: dict[str, tuple[int, ...]] | None
    """If the prior is a constant times each site once: for each, the axes of the table that it lies along."""


@dataclass(frozen=True, eq=False)
class Table(Variable):
    """An unknown with a conjugate prior.

    `prior` has an axis for each of `rows` and a last one of pseudo-counts, the family's cells. It is a
    broadcast view, so a prior that rows share is stored once. A Beta is a Dirichlet that is `binary`.
    """

    family: Family
    prior: np.ndarray
    rule: Rule | None = None
    binary: bool = False
    parts: tuple[str, ...] = ()
    """The sites along its last axis, if it is made of several, as a Gaussian's mean and variance are."""

    @property
    def rows(self) -> tuple[int, ...]:
        return self.prior.shape[:-1]

    @cached_property
    def has_zeros(self) -> bool:
        """Whether the prior rules some cells out."""
        return self.family.is_categorical and bool(compact(self.prior).min() <= ZERO)

    @cached_property
    def without_prior(self) -> Table:
        """For maximum likelihood."""
        return replace(self, prior=self.family.without_prior(self.prior))

    def ruled_out(self, logs: np.ndarray) -> np.ndarray:
        """Natural parameters in which the cells that the prior rules out weigh nothing."""
        return np.where(compact(self.prior) > ZERO, logs, LEAST_LOG_WEIGHT) if self.has_zeros else logs

    def at(self, hypers: Arrays) -> Table:
        if self.rule is None:
            return self
        prior = compact(self.rule.prior(hypers, np))
        return replace(
            self, prior=np.broadcast_to(np.where(prior < RULED_OUT, ZERO, prior), self.prior.shape)
        )

    def posterior(self, counts: Arrays) -> np.ndarray:
        """The prior plus this table's counts, in their precision and their order in memory."""
        return counts[self.name] + compact(self.prior).astype(counts[self.name].dtype)


@dataclass(frozen=True, eq=False)
class Hyper(Variable):
    """A continuous unknown that is not a table, such as a learned concentration."""

    start: np.ndarray
    transform: Any
    """NumPyro's bijection from unconstrained space."""
    log_density: Formula
    conjugate: Table | None
    """Its own prior as a table, if auxiliary counts make it conjugate."""


@dataclass(frozen=True, eq=False)
class IndexColumn:
    """Data that picks a row for each element of a draw."""

    name: str
    values: np.ndarray

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Hidden:
    """A hidden draw that picks a row: element by element, or `via` a column, as in `z[doc]`.

    With a `lookup`, as in `authors[doc, slot]`, the row is `lookup[key, value]` and not the value itself.
    """

    draw: str
    via: IndexColumn | None = None
    lookup: np.ndarray | None = None
    key: IndexColumn | None = None

    def __str__(self) -> str:
        value = f"{self.draw}[{self.via}]" if self.via else self.draw
        return f"lookup[{self.key}, {value}]" if self.key else value

    def through(self, elements: np.ndarray) -> Hidden:
        """The same pick, by way of a column."""
        return replace(self, via=IndexColumn("element", elements))

    def row(self, value: np.ndarray, key: Any) -> np.ndarray:
        return value if self.lookup is None else self.lookup[key, value]


@dataclass(frozen=True, eq=False)
class Elements:
    """Where a draw's elements lie in its site. A mask leaves some places out, and counts repeat them."""

    shape: tuple[int, ...] = ()
    plates: Mapping[int, str] = field(default_factory=dict)
    index: tuple[np.ndarray, ...] | None = None
    """None if there is one element at every place, in order."""
    log_orders: np.ndarray | float = 0.0
    """Each element's share of the log of the number of orders that its counts leave open."""

    def taken(self, values: np.ndarray) -> np.ndarray:
        """From an array whose first axes are the site's, to one whose first is the elements'."""
        if self.index:
            return values[self.index]
        each = values.reshape(-1, *values.shape[len(self.shape) :])
        return each if self.index is None else each.repeat(np.size(self.log_orders), axis=0)

    def placed(self, values: np.ndarray, elsewhere: float = -1) -> np.ndarray:
        """The inverse of `taken`."""
        if self.index is None:
            return values.reshape(self.shape + values.shape[1:])
        whole = np.full(self.shape + values.shape[1:], elsewhere, values.dtype)
        whole[self.index] = values
        return whole


@dataclass(frozen=True, eq=False)
class Draw:
    """`size` values, each from the row of `table` that `picks` select. Hidden unless `observed`."""

    name: str
    table: Table
    plate: str
    size: int
    picks: tuple[IndexColumn | Hidden, ...]
    observed: np.ndarray | None
    clamped: np.ndarray | None = None
    """For a hidden draw that is observed in part, its values, with -1 for the gaps."""
    elements: Elements = Elements()

    @property
    def n_values(self) -> int:
        """How many values a categorical draw can take."""
        return self.table.prior.shape[-1]

    @property
    def parents(self) -> tuple[Hidden, ...]:
        return tuple(pick for pick in self.picks if isinstance(pick, Hidden))

    @property
    def is_vector(self) -> bool:
        """Whether `observed` is elements by columns, with NaN in any gaps."""
        return isinstance(self.table.family, VectorFamily)

    @property
    def is_fully_observed(self) -> bool:
        """Whether the data alone fix what this draw adds to its table."""
        return self.observed is not None and not self.parents

    def rows(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        """Each element's row of the table, given the values of the hidden draws on their last axes."""
        return tuple(
            pick.values
            if isinstance(pick, IndexColumn)
            else pick.row(
                values[pick.draw][..., pick.via.values if pick.via else slice(None)],
                pick.key and pick.key.values,
            )
            for pick in self.picks
        )

    def flat_rows(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        rows = self.rows(values) or (np.zeros(self.size, np.int32),)
        return rows[0] if len(rows) == 1 else np.ravel_multi_index(rows, self.table.rows)

    def value(self, hidden: Mapping[str, np.ndarray]) -> np.ndarray:
        return hidden[self.name] if self.observed is None else self.observed

    def __str__(self) -> str:
        row = f"[{', '.join(map(str, self.picks))}]" if self.picks else ""
        kind = (
            "observed"
            if self.observed is not None
            else "hidden"
            if self.clamped is None
            else "partly observed"
        )
        source = f"{'known ' * self.table.family.is_known}{self.table.name}{row}"
        each = f"one for each {self.plate} ({self.size:,})"
        likelihood = "Bernoulli" if self.table.binary else self.table.family.likelihood
        return f"{self.name}: {kind} {likelihood} from {source}, {each}"


@dataclass(frozen=True, eq=False)
class Structure:
    """The tables and draws of a program on its data, in the program's order, and what lies above them."""

    tables: tuple[Table, ...]
    draws: tuple[Draw, ...]
    hypers: tuple[Hyper, ...] = ()
    others: tuple[Variable, ...] = ()
    """The unknowns of a program that is not made of tables and draws."""
    side_terms: Mapping[str, Formula] = field(default_factory=dict)
    """The log likelihoods of observed sites that depend on hyperparameters alone."""
    log_constant: float = 0.0
    """The part of the draws' log density that no table enters, such as a Poisson's factorials."""
    density: JointDensity | None = None
    """That of a program that is not made of tables and draws."""

    @property
    def unknowns(self) -> tuple[Variable, ...]:
        return (*self.hypers, *self.tables, *self.others)

    @property
    def hidden(self) -> tuple[Draw, ...]:
        return tuple(draw for draw in self.draws if draw.observed is None)

    @property
    def incomplete(self) -> tuple[Draw, ...]:
        """The hidden draws and their children."""
        return tuple(draw for draw in self.draws if not draw.is_fully_observed)

    @property
    def has_regression(self) -> bool:
        """Whether hyperparameters that are not conjugate give the rows of a table priors of their own."""
        loose = {hyper.name for hyper in self.hypers if not hyper.conjugate and math.prod(hyper.shape) > 1}
        return any(table.rule and table.rule.sites & loose and table.rows for table in self.tables)

    @property
    def has_chain(self) -> bool:
        """Whether hidden draws follow each other through one table, as a loop over time makes them."""
        uses = Counter(draw.table.name for draw in self.hidden if draw.parents)
        return max(uses.values(), default=0) >= LEAST_CHAIN

    @property
    def is_closed_form(self) -> bool:
        """Whether the posterior is each table's prior plus its counts."""
        return not (self.hidden or self.hypers or self.others)

    @cached_property
    def known(self) -> tuple[Table, ...]:
        """Tables of probabilities that the program is given."""
        return tuple(draw.table for draw in self.draws if draw.table.family.is_known)

    @cached_property
    def observed_counts(self) -> Arrays:
        """What the draws that need no inference add to their tables."""
        return count(tuple(draw for draw in self.draws if draw.is_fully_observed), {})

    def tables_at(self, hypers: Arrays) -> tuple[Table, ...]:
        """The tables, with the priors that these hyperparameters give them."""
        return tuple(table.at(hypers) for table in self.tables)

    def with_dims(self, dims: Mapping[str, tuple[str, ...]]) -> Structure:
        """With other names for the dimensions of some tables."""
        tables = {table.name: replace(table, dims=dims.get(table.name, table.dims)) for table in self.tables}
        draws = tuple(replace(draw, table=tables.get(draw.table.name, draw.table)) for draw in self.draws)
        return replace(self, tables=tuple(tables.values()), draws=draws)

    def plus_observed(self, counts: Arrays) -> Arrays:
        """Counts for every table, from those of the incomplete draws."""
        observed = self.observed_counts
        both = {name: counts[name] + observed[name] for name in counts.keys() & observed.keys()}
        whole = self._no_counts | counts | observed | both
        return {name: whole[name] for name in self._no_counts}

    def observed_log_likelihood(self, naturals: Mapping[str, Tensor]) -> Tensor:
        """Of the draws that need no inference, at these natural parameters, which may be JAX's."""
        counts = self.observed_counts
        return self._observed_constant + sum(
            (each * counts[name]).sum() for name, each in naturals.items() if name in counts
        )

    @cached_property
    def _no_counts(self) -> Arrays:
        return {table.name: np.broadcast_to(0.0, table.prior.shape) for table in (*self.tables, *self.known)}

    @cached_property
    def _observed_constant(self) -> float:
        return self.collapsed_log_density((), self.plus_observed({}))

    def log_density(self, values: Arrays) -> float:
        """The log joint density of the data and `values` of every unknown."""
        counts = self.plus_observed(count(self.incomplete, values))
        above = [hyper.log_density for hyper in self.hypers] + list(self.side_terms.values())
        return (
            self.collapsed_log_density((), counts)
            + sum(float(term(values, np)) for term in above)
            + sum(
                table.family.log_density(table.prior, values[table.name])
                + float(np.sum(counts[table.name] * table.family.natural(values[table.name])))
                for table in self.tables_at(values)
            )
        )

    def collapsed_log_density(self, tables: tuple[Table, ...], counts: Arrays) -> float:
        """The log probability of the draws from these tables, integrated out, and from the known ones."""
        return self.log_constant + sum(
            table.family.log_evidence(table.prior, counts[table.name]) for table in (*tables, *self.known)
        )

    def __str__(self) -> str:
        def over(variable: Variable, n_axes: int | None = None) -> str:
            axes = zip(variable.dims[:n_axes], variable.shape, strict=False)
            sizes = ", ".join(f"{dim} ({size:,})" for dim, size in axes)
            return f" over {sizes}" if sizes else ""

        lines = [f"{hyper.name}: a hyperparameter{over(hyper)}" for hyper in self.hypers]
        for table in self.tables:
            rule = f", whose prior depends on {' and '.join(sorted(table.rule.sites))}" if table.rule else ""
            names = " and ".join(table.parts) or table.name
            family, rows_only = "Beta" if table.binary else table.family.name, table.binary or table.parts
            lines.append(f"{names}: a {family} table{over(table, -1 if rows_only else None)}{rule}")
        lines += [f"{name}: observed, and depends on hyperparameters alone" for name in self.side_terms]
        return "\n".join([*lines, *map(str, self.draws)])


def draw_tables(tables: tuple[Table, ...], rng: np.random.Generator, counts: Arrays) -> Arrays:
    """A draw of the tables from their posterior given these counts."""
    return {table.name: table.family.draw_table(rng, table.posterior(counts)) for table in tables}


def count(draws: tuple[Draw, ...], hidden: Mapping[str, np.ndarray]) -> Arrays:
    """The sufficient statistics that `draws` add to their tables, given the hidden values."""
    counts: Arrays = {}
    for draw in draws:
        value, table = draw.value(hidden), draw.table
        if isinstance(table.family, VectorFamily):
            added = table.family.counts(value, draw.flat_rows(hidden), table.prior.shape)
            counts[table.name] = counts.get(table.name, 0) + added
            continue
        for cell, amount in draw.table.family.cells(value):
            add_counts(counts, draw.table, (*draw.rows(hidden), np.broadcast_to(cell, value.shape)), amount)
    return counts


def add_counts(counts: Arrays, table: Table, index: tuple[Any, ...], amounts: Any) -> None:
    """Add amounts to cells of a table. The index and the amounts broadcast against each other."""
    flat = index[0] if len(index) == 1 else np.ravel_multi_index(index, table.prior.shape)
    if np.ndim(amounts):
        flat, amounts = np.broadcast_arrays(flat, amounts)
        added = np.bincount(flat.ravel(), amounts.ravel(), table.prior.size)
    else:
        added = np.bincount(np.ravel(flat), minlength=table.prior.size) * float(amounts)
    added = added.reshape(table.prior.shape)
    counts[table.name] = counts[table.name] + added if table.name in counts else added
