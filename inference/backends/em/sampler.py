"""Expectation-maximisation, plain or tempered (Hofmann 2001).

    E-step: counts = the tables' expected counts under q(z) = p(z | x, tables)
    M-step: tables = the mode of prior + counts

MAP means the mode in the softmax basis, in proportion to counts plus concentration. The mode on the simplex
does not exist below a concentration of one.
"""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from inference.backends.hypers import HyperUpdates
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import CountsOptimiser, Optimiser, OptimisingSampler
from inference.structure.broadcast import compact
from inference.structure.estimates import Estimate, Estimates, with_values
from inference.structure.graph import Arrays, Structure, Table
from inference.summing.mixture import MixtureSummation
from inference.summing.starts import starting_counts
from inference.summing.summation import BagSummation, Summation, summation
from inference.summing.terms import at_naturals

HELD_OUT = 0.1
COOLING = 0.95
LEAST_GAIN = 1e-5
FAILURES_TO_COOL, FAILURES_TO_STOP = 6, 18
"""Steps in a row that the held-out units gain nothing from."""
FINAL_STEPS = 3
COOL_AT_LEAST_TO = 0.7
"""On short documents the first gain from cooling can come as late as this power."""
STEPS_WITHOUT_PRIOR = 10
"""A prior smooths away what tells random topics apart, and can hold them alike past the stopping rule."""


def log_prior(tables: tuple[Table, ...], naturals: Arrays) -> float:
    """The log prior density in the softmax basis, less what does not depend on the tables."""
    return sum(float(np.sum(compact(table.prior) * naturals[table.name], dtype=float)) for table in tables)


class EMState(CountsOptimiser):
    def __init__(
        self, sums: Summation, hypers: HyperUpdates, with_prior: bool, rng: np.random.Generator
    ) -> None:
        super().__init__(sums.structure, hypers, rng, starting_counts(sums, rng))
        self.sums, self._with_prior, self._objective = sums, with_prior, -np.inf
        self._is_starting = False
        self._maximise()

    def epoch(self, number: int, warmth: float) -> Iterator[None]:
        self._is_starting = number < 0
        self.step(self.sums, 1.0)
        yield

    def step(self, sums: Summation, power: float) -> None:
        """An M-step, then an E-step on some data with its weights raised to a power."""
        self._maximise()
        naturals = (
            self.naturals if power == 1 else {name: power * each for name, each in self.naturals.items()}
        )
        counts, log_likelihood = sums.expected_counts(at_naturals(naturals))
        if power != 1 or sums is not self.sums:
            log_likelihood = self.sums.total_log_likelihood(at_naturals(self.naturals))
        self._objective = log_likelihood + self.structure.observed_log_likelihood(self.naturals)
        self._objective += log_prior(self.tables, self.naturals) if self._with_prior else 0
        self.take(counts, learn=not self._is_starting)

    def report(self) -> tuple[float, Estimates]:
        means = {t.name: Estimate(t, self.point[t.name], self.naturals[t.name]) for t in self.tables}
        return self._objective, with_values(means, self.structure.hypers, self.values)

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        yield lambda: self.point | self.values

    def has_converged(self, trace: np.ndarray, tolerance: float) -> bool:
        """Components that start from clusters have no plateau to cross, so one step tells."""
        if isinstance(self.sums, MixtureSummation) and len(trace) > 1:
            return abs(trace[-1] - trace[-2]) <= tolerance * abs(trace[-1])
        return super().has_converged(trace, tolerance)

    def _maximise(self) -> None:
        with_prior = self._with_prior and not self._is_starting
        tables = (table if with_prior else table.without_prior for table in self.tables)
        self.point = {table.name: table.family.mode(table.posterior(self.counts)) for table in tables}
        self.naturals = {t.name: t.ruled_out(t.family.natural(self.point[t.name])) for t in self.tables}


class _BestHeldOut(NamedTuple):
    score: float
    power: float
    counts: Arrays


class _Tempered(EMState):
    """The E-step takes q(z) in proportion to p(z, x | tables) ** power, which is plain EM at a power of one.

    A lower power spreads q out, and so fits the training units less closely. Held-out units choose it.
    """

    def __init__(
        self, sums: Summation, hypers: HyperUpdates, with_prior: bool, rng: np.random.Generator
    ) -> None:
        super().__init__(sums, hypers, with_prior, rng)
        held = rng.permutation(sums.n_units) < HELD_OUT * sums.n_units
        self._training, self._validation = (
            summation(sums.subset(np.flatnonzero(part)), rough=True) for part in (~held, held)
        )
        self.take(starting_counts(self._training, rng), learn=False)
        self._power, self._is_finished, self._steps = 1.0, False, self._schedule()

    def epoch(self, number: int, warmth: float) -> Iterator[None]:
        next(self._steps, None)
        yield

    @property
    def statistics(self) -> dict[str, float]:
        return {"power": self._power}

    def has_converged(self, trace: np.ndarray, tolerance: float) -> bool:
        return self._is_finished

    def _schedule(self) -> Iterator[None]:
        """Choose the power, and then take a few steps on all the units. It pauses between steps."""
        self._power = yield from self._best_power()
        for _ in range(FINAL_STEPS):
            yield
            self.step(self.sums, self._power)
        self._is_finished = True

    def _best_power(self) -> Generator[None, None, float]:
        """Step while the held-out units gain. When they stop, go back to the best state and cool."""
        best, failures = _BestHeldOut(-np.inf, 1.0, {}), 0
        while True:
            counts = self.counts
            self.step(self._training, self._power)
            score = self._validation.total_log_likelihood(at_naturals(self.naturals))
            if score > best.score + LEAST_GAIN * abs(score):
                best, failures = _BestHeldOut(score, self._power, counts), 0
            else:
                failures += 1
            if failures and failures % FAILURES_TO_COOL == 0:
                self.counts, self._power = best.counts, COOLING * self._power
                if failures >= FAILURES_TO_STOP and self._power < COOL_AT_LEAST_TO:
                    return best.power
            yield


class EMSampler(OptimisingSampler):
    def __init__(self, structure: Structure, budget: Budget, with_prior: bool, tempered: bool) -> None:
        super().__init__(structure)
        self.objective = "log_posterior" if with_prior else "log_likelihood"
        self.budget, self._with_prior, self._tempered = budget, with_prior, tempered
        self._sums, self._hypers = summation(structure, rough=True), HyperUpdates(structure)
        if tempered and self._sums.n_units < 2:
            raise ValueError(
                "Tempering holds some hidden draws out, so it needs at least two. Use EM(tempered=False)."
            )

    def start(self, rng: np.random.Generator) -> Optimiser:
        if self._tempered:
            return _Tempered(self._sums, self._hypers, self._with_prior, rng)
        state = EMState(self._sums, self._hypers, self._with_prior, rng)
        state.n_starting = STEPS_WITHOUT_PRIOR * (self._with_prior and isinstance(self._sums, BagSummation))
        return state
