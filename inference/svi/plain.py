"""Mean-field updates for any structure that can be enumerated. Every table takes every step."""

from collections.abc import Iterator

import numpy as np

from inference.structure import Arrays, count
from inference.summing.enumeration import Enumeration


class PlainUpdates:
    def __init__(self, enumeration: Enumeration, rng: np.random.Generator) -> None:
        self._enumeration, self._structure = enumeration, enumeration.structure
        self.n_units = enumeration.n_units
        self.work = 100 * sum(draw.size * draw.n_values for draw in self._structure.hidden) + 2**22
        hidden = {draw.name: rng.integers(draw.n_values, size=draw.size) for draw in self._structure.hidden}
        # The noise keeps a start whose counts happen to be symmetric from staying so.
        self._counts = {
            name: counts * rng.uniform(0.9, 1.1, counts.shape)
            for name, counts in count(self._structure.unsettled, hidden).items()
        }
        self._expected: Arrays = {}
        self._entropy = 0.0

    def step(self, units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        counts, naturals = self._structure.with_settled(self._counts), {}
        for table in self._structure.tables:
            family, posterior = table.family, table.posterior(counts)
            weigh = family.expected_natural if warmth == 1 else lambda p, f=family: f.natural(f.mean(p))
            naturals[table.name] = weigh(posterior)
        batch = self._enumeration if len(units) == self.n_units else self._enumeration.subset(units)
        expected, log_likelihood = batch.expected_counts(lambda table, index: naturals[table.name][index])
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
