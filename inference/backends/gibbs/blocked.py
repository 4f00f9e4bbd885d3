"""The Gibbs kernel for draws of vectors, which draws the tables and then all the hidden values at once.

    tables ~ p(tables | hidden values, data);    hidden values ~ p(hidden values | tables, data)

With its tables integrated out, each row would take a logarithm for every column of every component, or a new
factor of two covariances. Given them, a sweep costs what a step of EM does.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from inference.structure.graph import Arrays, Table, draw_tables
from inference.summing.enumeration import Enumeration
from inference.summing.terms import at_values


class BlockedKernel:
    def __init__(self, sums: Enumeration, hidden: Arrays) -> None:
        self._sums, self._hidden, self._counts = sums, hidden, sums.counts_of(hidden)
        self._used = {draw.table.name for draw in sums.structure.incomplete}

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        used = tuple(table for table in tables.values() if table.name in self._used)
        drawn = draw_tables(used, rng, self._sums.structure.plus_observed(self._counts))
        self._hidden, self._counts = self._sums.draw_counted(at_values(drawn), rng)
        yield

    def hidden(self) -> Arrays:
        return self._hidden

    def counts(self) -> Arrays:
        return self._counts
