"""The collapsed Gibbs kernel for any structure.

With the tables integrated out, a hidden value z has the conditional

    P(z = k | the rest)  is proportional to  the product, over factors f that z enters, of p(x_f | row_f(k))

where the counts leave those factors out, and p is the row's predictive. For a category that is

    p(x | row) = (prior[row, x] + counts[row, x]) / (prior[row, *] + counts[row, *])

and for a number it is its family's. Factors that can share a row are counted back in one by one, so that each
is predicted from those before it, and the product is still exact.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from inference.backends.gibbs.factors import DrawLinks, Factors, Variables
from inference.base.compiled import address_of, call_on_row, in_place, inlined
from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Table
from inference.summing.tokens import WORK_PER_CALL

MOST_FACTORS = 2**26
CATEGORICAL = 0
"""In the place of the address of a family's predictive."""
NOBODY = -1
u = np.uint64
"""An unsigned index spares Numba its test for a negative one."""


class FlatRows(NamedTuple):
    """The rows of all the tables. `prior` and `counts` have their cells end to end, from each `start`."""

    start: np.ndarray
    predictive: np.ndarray
    learns: np.ndarray
    """One, or zero for a row of known probabilities."""
    prior: np.ndarray
    counts: np.ndarray
    prior_total: np.ndarray
    total: np.ndarray


class PlainKernel:
    def __init__(self, graph: DrawLinks, hidden: Arrays) -> None:
        self._graph, self._values = graph, graph.values(hidden)
        families = [table.family for table in graph.tables]
        widths = np.repeat([table.prior.shape[-1] for table in graph.tables], graph.n_rows)
        predictives = [
            CATEGORICAL if f.is_categorical else address_of(f.log_predictive_of_one) for f in families
        ]
        self._rows = FlatRows(
            np.r_[0, np.cumsum(widths)],
            np.repeat(predictives, graph.n_rows),
            np.repeat([1.0 - family.is_known for family in families], graph.n_rows),
            *np.zeros((2, widths.sum())),
            *np.zeros((2, len(widths))),
        )
        self._priors_of: dict[str, Table] = {}
        self._weights = np.empty(graph.variables.n_values.max(initial=1))
        _count_all(graph.factors, self._rows, self._values)

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        self.set_priors(tables)
        variables, factors = self._graph.variables, self._graph.factors
        n_variables, work = len(variables.place), len(variables.factors) * len(self._weights)
        step = max(1, WORK_PER_CALL * n_variables // max(work, 1))
        for first in range(0, n_variables, step):
            uniforms = rng.random(min(step, n_variables - first))
            _sweep(first, uniforms, variables, factors, self._rows, self._values, self._weights)
            yield

    def hidden(self) -> Arrays:
        graph = self._graph
        return {draw.name: self._values[graph.own[draw.name]].copy() for draw in graph.structure.hidden}

    def counts(self) -> Arrays:
        return {table.name: self._cells(self._rows.counts, table) for table in self._graph.tables}

    def _cells(self, cells: np.ndarray, table: Table) -> np.ndarray:
        first = self._rows.start[self._graph.first_row[table.name]]
        return cells[first : first + table.prior.size].reshape(table.prior.shape)

    def set_priors(self, tables: Mapping[str, Table]) -> None:
        for table in (tables.get(own.name, own) for own in self._graph.tables):
            if self._priors_of.get(table.name) is not table:
                self._priors_of[table.name], prior = table, self._cells(self._rows.prior, table)
                prior[...] = table.prior + self._graph.structure.observed_counts.get(table.name, 0.0)
                totals = prior.sum(axis=-1).ravel()
                self._rows.prior_total[self._graph.first_row[table.name] :][: len(totals)] = totals


@inlined
def _row_of(factor: int, factors: Factors, values: np.ndarray, but: int) -> int:
    """The row that a factor draws from, leaving out any move that the variable `but` makes."""
    row = factors.row[u(factor)]
    for place in range(factors.parents.shape[1]):
        parent = factors.parents[u(factor), place]
        if parent >= 0 and parent != but:
            row += factors.moves[u(factors.moves_from[u(factor), place] + values[u(parent)])]
    return row


@inlined
def count_factor(factor: int, sign: float, factors: Factors, rows: FlatRows, values: np.ndarray) -> None:
    """Put a factor's statistics into its row, or with a `sign` of -1 take them out."""
    row, value = u(_row_of(factor, factors, values, NOBODY)), values[u(factor)]
    start = rows.start[row]
    if rows.predictive[row] == CATEGORICAL:
        rows.counts[u(start + value)] += sign
        rows.total[row] += sign
    else:
        for cell in range(rows.start[row + u(1)] - start):
            rows.counts[u(start + cell)] += sign * factors.statistics[u(value), cell]


@inlined
def _probability(category: int, row: int, rows: FlatRows) -> float:
    cell, learns = u(rows.start[u(row)] + category), rows.learns[u(row)]
    in_cell = rows.prior[cell] + learns * rows.counts[cell]
    return in_cell / (rows.prior_total[u(row)] + learns * rows.total[u(row)])


@inlined
def log_predictive(factor: int, factors: Factors, rows: FlatRows, values: np.ndarray) -> float:
    row, value = _row_of(factor, factors, values, NOBODY), values[u(factor)]
    start, predictive = rows.start[u(row)], rows.predictive[u(row)]
    if predictive != CATEGORICAL:
        return call_on_row(predictive, factors.numbers[u(value)], rows.prior, rows.counts, start)
    return math.log(_probability(value, row, rows)) if rows.prior[u(start + value)] > ZERO else LOG_ZERO


@inlined
def choose_value(weights: np.ndarray, n_values: int, uniform: float) -> int:
    """In proportion to the first weights, which become their running sums."""
    for k in range(1, n_values):
        weights[k] += weights[k - 1]
    threshold, chosen = uniform * weights[n_values - 1], 0
    for k in range(n_values - 1):
        chosen += weights[k] <= threshold
    return chosen


@in_place
def _count_all(factors: Factors, rows: FlatRows, values: np.ndarray) -> None:
    for factor in range(len(values)):
        count_factor(factor, 1.0, factors, rows, values)


@in_place
def _sweep(
    first: int,
    uniforms: np.ndarray,
    variables: Variables,
    factors: Factors,
    rows: FlatRows,
    values: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Resample one variable for each uniform, from the `first` on."""

    def count(entered: np.ndarray, sign: float) -> None:
        for factor in entered:
            count_factor(factor, sign, factors, rows, values)

    def weigh_in_logs(z: int, n_values: int, entered: np.ndarray, one_by_one: bool) -> None:
        """The equation as it stands."""
        peak = -np.inf
        for k in range(n_values):
            values[u(z)], log_weight = k, 0.0
            for factor in entered:
                log_weight += log_predictive(factor, factors, rows, values)
                if one_by_one:
                    count_factor(factor, 1.0, factors, rows, values)
            if one_by_one:
                count(entered, -1.0)
            weights[k], peak = log_weight, max(peak, log_weight)
        for k in range(n_values):
            weights[k] = math.exp(weights[k] - peak)

    def weigh_side_by_side(z: int, n_values: int, entered: np.ndarray) -> None:
        """The same for a few categories from different tables: z's own probability, times each child's."""
        row = _row_of(z, factors, values, NOBODY)
        for k in range(n_values):
            weights[k] = _probability(k, row, rows)
        for child in entered:
            for place in range(factors.parents.shape[1]):
                if factors.parents[u(child), place] == z:
                    row, x = _row_of(child, factors, values, z), values[u(child)]
                    moves_from = factors.moves_from[u(child), place]
                    for k in range(n_values):
                        weights[k] *= _probability(x, row + factors.moves[u(moves_from + k)], rows)

    for i in range(first, first + len(uniforms)):
        z, n_values = variables.place[i], variables.n_values[i]
        entered = variables.factors[variables.starts[i] : variables.starts[i + 1]]
        count(entered, -1.0)
        if variables.side_by_side[i]:
            weigh_side_by_side(z, n_values, entered)
        else:
            weigh_in_logs(z, n_values, entered, variables.shares_table[i])
        values[u(z)] = choose_value(weights, n_values, uniforms[i - first])
        count(entered, 1.0)
