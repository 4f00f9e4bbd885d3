"""A model as tables and draws: all that a back end knows about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from inference.families import Family, compact

type Arrays = dict[str, np.ndarray]


class UnsupportedProgram(ValueError):
    """A site of a program that is not understood."""

    def __init__(self, site: str, reason: str) -> None:
        super().__init__(f"Site {site!r} is not supported: {reason}.")


@dataclass(frozen=True, eq=False)
class Table:
    """An unknown with a conjugate prior.

    `prior` has an axis for each of `rows` and a last one of pseudo-counts, the family's cells. It is a
    broadcast view, so a prior that rows share is stored once.
    """

    name: str
    family: Family
    dims: tuple[str, ...]
    prior: np.ndarray

    @property
    def rows(self) -> tuple[int, ...]:
        return self.prior.shape[:-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a value of the table."""
        return self.prior.shape[: len(self.dims)]

    def posterior(self, counts: Arrays) -> np.ndarray:
        """The prior plus this table's counts, in their precision and their order in memory."""
        return counts[self.name] + compact(self.prior).astype(counts[self.name].dtype)


@dataclass(frozen=True, eq=False)
class Column:
    """Data that picks a row for each element of a draw."""

    name: str
    values: np.ndarray

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Hidden:
    """A hidden draw that picks a row: element by element, or `via` a column, as in `z[doc]`."""

    draw: str
    via: Column | None = None

    def __str__(self) -> str:
        return f"{self.draw}[{self.via}]" if self.via else self.draw


@dataclass(frozen=True, eq=False)
class Draw:
    """`size` values, each from the row of `table` that `picks` select. Hidden unless `observed`."""

    name: str
    table: Table
    plate: str | None
    size: int
    picks: tuple[Column | Hidden, ...]
    observed: np.ndarray | None

    @property
    def n_values(self) -> int:
        """How many values a categorical draw can take."""
        return self.table.prior.shape[-1]

    @property
    def parents(self) -> tuple[Hidden, ...]:
        return tuple(pick for pick in self.picks if isinstance(pick, Hidden))

    @property
    def is_settled(self) -> bool:
        """Whether the data alone fix what this draw adds to its table."""
        return self.observed is not None and not self.parents

    def rows(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        """Each element's row of the table, given the values of the hidden draws."""
        return tuple(
            pick.values
            if isinstance(pick, Column)
            else values[pick.draw][pick.via.values if pick.via else slice(None)]
            for pick in self.picks
        )

    def value(self, hidden: Mapping[str, np.ndarray]) -> np.ndarray:
        return hidden[self.name] if self.observed is None else self.observed


@dataclass(frozen=True, eq=False)
class Structure:
    """The tables and draws of a program on its data, in the program's order."""

    tables: tuple[Table, ...]
    draws: tuple[Draw, ...]

    @property
    def hidden(self) -> tuple[Draw, ...]:
        return tuple(draw for draw in self.draws if draw.observed is None)

    @property
    def unsettled(self) -> tuple[Draw, ...]:
        """The hidden draws and their children."""
        return tuple(draw for draw in self.draws if not draw.is_settled)

    @cached_property
    def settled_counts(self) -> Arrays:
        """What the draws that need no inference add to their tables."""
        return count(tuple(draw for draw in self.draws if draw.is_settled), {})

    @cached_property
    def log_constant(self) -> float:
        """The part of the log density that no table enters, such as a Poisson's factorials."""
        return sum(
            float(np.sum(draw.table.family.log_constant(draw.observed)))
            for draw in self.draws
            if draw.observed is not None
        )

    def with_settled(self, counts: Arrays) -> Arrays:
        """Counts for every table, from those of the unsettled draws."""
        settled = self.settled_counts
        return {
            table.name: counts[table.name] + settled[table.name]
            if table.name in counts and table.name in settled
            else (counts | settled).get(table.name, np.broadcast_to(0.0, table.prior.shape))
            for table in self.tables
        }

    def log_density(self, values: Arrays) -> float:
        """The log joint density of the data and `values` of every table and hidden draw."""
        counts = self.with_settled(count(self.unsettled, values))
        return self.log_constant + sum(
            table.family.log_density(table.prior, values[table.name])
            + float(np.sum(counts[table.name] * table.family.natural(values[table.name])))
            for table in self.tables
        )

    def collapsed_log_density(self, counts: Arrays) -> float:
        """The log probability of all draws, with the tables integrated out."""
        return self.log_constant + sum(
            table.family.log_evidence(table.prior, counts[table.name]) for table in self.tables
        )

    def draw_tables(self, rng: np.random.Generator, counts: Arrays) -> Arrays:
        """A draw of the tables from their posterior given these counts."""
        return {table.name: table.family.draw_table(rng, table.posterior(counts)) for table in self.tables}

    def __str__(self) -> str:
        lines = [
            f"{table.name}: a {table.family.name} table"
            + "".join(
                f"{',' if axis else ' over'} {dim} ({table.shape[axis]:,})"
                for axis, dim in enumerate(table.dims)
            )
            for table in self.tables
        ]
        for draw in self.draws:
            row = f"[{', '.join(map(str, draw.picks))}]" if draw.picks else ""
            kind = "hidden" if draw.observed is None else "observed"
            each = f", one for each {draw.plate} ({draw.size:,})" if draw.plate else ""
            lines.append(
                f"{draw.name}: {kind} {draw.table.family.likelihood} from {draw.table.name}{row}{each}"
            )
        return "\n".join(lines)


def count(draws: tuple[Draw, ...], hidden: Mapping[str, np.ndarray]) -> Arrays:
    """The sufficient statistics that `draws` add to their tables, given the hidden values."""
    counts: Arrays = {}
    for draw in draws:
        add_counts(counts, draw.table, draw.rows(hidden), draw.value(hidden), 1.0)
    return counts


def add_counts(counts: Arrays, table: Table, rows: tuple[Any, ...], value: np.ndarray, weight: Any) -> None:
    """Add weighted values to the rows of a table. The arguments broadcast against each other."""
    for cell, amount in table.family.cells(value):
        *index, amounts = np.broadcast_arrays(*rows, cell, amount * weight, value)[:-1]
        flat = np.ravel_multi_index(index, table.prior.shape)
        added = np.bincount(flat.ravel(), amounts.ravel(), table.prior.size).reshape(table.prior.shape)
        counts[table.name] = counts[table.name] + added if table.name in counts else added
