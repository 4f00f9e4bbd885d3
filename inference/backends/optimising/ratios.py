"""The logs of posterior over approximation, up to a constant, at draws from the approximation."""

from collections.abc import Iterable, Iterator
from itertools import count, islice

import numpy as np

from inference.structure.graph import Arrays, draw_tables
from inference.summing.summation import Summation
from inference.summing.terms import at_naturals

N_FIRST, N_RATIOS, HOPELESS_SPREAD = 4, 400, 12.0


def enough_of(log_ratios: Iterable[float]) -> Iterator[float]:
    """Only the first few if those lie so far apart that one draw would outweigh all others."""
    rest = iter(log_ratios)
    yield from (first := list(islice(rest, N_FIRST)))
    possible = [each for each in first if np.isfinite(each)]
    if possible and np.std(possible) < HOPELESS_SPREAD:
        yield from islice(rest, N_RATIOS - N_FIRST)


def of_tables(sums: Summation, counts: Arrays, rng: np.random.Generator) -> Iterator[float]:
    """For tables that are their prior plus these counts. The prior cancels, and so do the observed draws."""
    structure = sums.structure
    used = {draw.table.name for draw in structure.incomplete}
    tables = tuple(table for table in structure.tables if table.name in used)
    expected = {t.name: counts[t.name] - structure.observed_counts.get(t.name, 0.0) for t in tables}
    for _ in count():
        drawn = draw_tables(tables, rng, counts)
        naturals = {t.name: t.family.natural(drawn[t.name].astype(float)) for t in tables}
        assumed = sum(np.sum(expected[name] * natural) for name, natural in naturals.items())
        natural = at_naturals({t.name: t.ruled_out(naturals[t.name]) for t in tables})
        yield float(sums.total_log_likelihood(natural) - assumed)
