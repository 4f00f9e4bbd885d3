"""Mean-field updates for any structure that can be summed. Every table takes every step."""

from collections.abc import Iterator

import numpy as np

from inference.structure.floors import LOG_ZERO
from inference.structure.graph import Arrays, Table
from inference.summing.starts import starting_counts
from inference.summing.summation import BagSummation, Summation
from inference.summing.terms import at_naturals

STEP_OVERHEAD = 2**22


class PlainUpdates:
    def __init__(self, sums: Summation, points: frozenset[str], rng: np.random.Generator) -> None:
        self._sums, self._points, self.n_units = sums, points, sums.n_batch_units
        self.work = (1 if isinstance(sums, BagSummation) else 3) * sums.work + STEP_OVERHEAD
        self._counts = starting_counts(sums, rng)
        self._expected: Arrays = {}
        self._entropy = 0.0

    def step(self, tables: dict[str, Table], units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        counts, naturals = self._sums.structure.plus_observed(self._counts), {}
        for name in self._counts:
            family, posterior = tables[name].family, tables[name].posterior(counts)
            by_mean = warmth < 1 or name in self._points
            naturals[name] = (
                family.natural(family.mode(posterior)) if by_mean else family.expected_natural(posterior)
            )
            if tables[name].has_zeros:
                naturals[name] = np.maximum(naturals[name], LOG_ZERO)
        batch = self._sums if len(units) == self.n_units else self._sums.minibatch(units)
        expected, log_likelihood = batch.expected_counts(at_naturals(naturals))
        # What a ruled-out cell is expected to hold is only the floor of a weight.
        expected = {name: np.where(naturals[name] != LOG_ZERO, n, 0) for name, n in expected.items()}
        self._entropy += log_likelihood - sum(
            float(np.sum(n * naturals[name])) for name, n in expected.items()
        )
        for name, n in expected.items():
            self._expected[name] = self._expected.get(name, 0.0) + n
            self._counts[name] = (1 - size) * self._counts[name] + size * self.n_units / len(units) * n
        yield

    def end_epoch(self) -> tuple[Arrays, float]:
        result, self._expected, self._entropy = (self._expected, self._entropy), {}, 0.0
        return result

    def counts(self) -> Arrays:
        return self._counts
