"""The loop that every optimiser runs, with its stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from inference.backends.hypers import HyperUpdates
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.ratios import enough_of
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.structure.estimates import Estimates, lazy_means, with_values
from inference.structure.graph import Arrays, Structure, draw_tables

PATIENCE = 3
"""The stopping rule averages the change over this many epochs, as minibatches make it noisy."""

STARTING_WORK = 2e8
"""A start takes as many epochs as this buys, from 10 to 300: the slower it cools, the better its optimum."""


def starting_epochs(work: float) -> int:
    return int(np.clip(STARTING_WORK / max(work, 1), 10, 300))


class Optimiser(ABC):
    n_starting = 0
    """Epochs before the first that is traced."""

    @property
    def statistics(self) -> dict[str, float]:
        """What is traced beside the objective."""
        return {}

    @abstractmethod
    def epoch(self, number: int, warmth: float) -> Iterator[float | None]:
        """One pass over the data, pausing now and then. In the start, `number` < 0 and `warmth` < 1.

        A pause may give the share of the data that has been passed since the last one that did.
        """

    @abstractmethod
    def report(self) -> tuple[float, Estimates]:
        """The objective and the means after the last whole epoch. Valid before the first too."""

    @abstractmethod
    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        """For each draw, a function that makes it."""

    def log_ratios(self) -> Iterable[float]:
        """Of the posterior to the approximation, at fresh draws from that. None if it has no such check."""
        return ()

    def has_converged(self, trace: np.ndarray, tolerance: float) -> bool:
        return len(trace) > PATIENCE and abs(trace[-1] - trace[-1 - PATIENCE]) <= PATIENCE * tolerance * abs(
            trace[-1]
        )


class CountsOptimiser(Optimiser):
    """One whose state is the tables' expected counts, and the hyperparameters' values."""

    def __init__(
        self, structure: Structure, hypers: HyperUpdates, rng: np.random.Generator, counts: Arrays
    ) -> None:
        self.structure, self.hypers, self.rng = structure, hypers, rng
        self.values, self.tables, self.counts = (
            hypers.start(),
            structure.tables,
            structure.plus_observed(counts),
        )
        self.auxiliaries: dict[str, Any] = {}
        """For some tables, the `Auxiliary` that hyperparameters learn from in the place of the counts."""

    def take(self, counts: Arrays, learn: bool = True) -> None:
        """Move to an epoch's counts, and the hyperparameters towards the best for them."""
        self.counts = self.structure.plus_observed(counts)
        if learn:
            self.learn()

    def learn(self) -> None:
        if self.values:
            self.move_to(self.hypers.improve(self.values, self.counts | self.auxiliaries))

    def move_to(self, values: Arrays) -> None:
        self.values, self.tables = values, self.structure.tables_at(values)

    def means(self) -> Estimates:
        return with_values(lazy_means(self.tables, self.counts), self.structure.hypers, self.values)

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        spread = self.hypers.spread(self.values, self.counts | self.auxiliaries, self.rng, n_draws)
        return (partial(self.draw_at, values) for values in spread)

    def draw_at(self, values: Arrays) -> Arrays:
        return values | draw_tables(self.structure.tables_at(values), self.rng, self.counts)


class OptimisingSampler(Sampler):
    """A back end whose chains are restarts of an optimiser."""

    kind = "optimiser"
    budget: Budget

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Optimiser: ...

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        yield from optimise(self.start(rng), self.objective, *self.budget, record)


def optimise(
    state: Optimiser, objective: str, max_epochs: int, tolerance: float, n_draws: int, record: Record
) -> Chain:
    def observe() -> Estimates:
        value, means = state.report()
        record.trace({objective: value, **state.statistics}, means)
        return means

    record.converged, done = False, 0.0
    try:
        yield 0.0
        # Progress is towards the most epochs, since how many it will take is not known.
        per_epoch = 1 / (state.n_starting + max_epochs + 1)
        for number in range(-state.n_starting, max_epochs):
            means: Estimates = {}  # The last epoch's would take memory all through this one.
            before = done
            for share in state.epoch(number, 1 + min(number, 0) / max(state.n_starting, 1)):
                done += (gain := (share or 0.0) * per_epoch)
                yield gain
            if number >= 0:
                means = observe()
                record.converged = state.has_converged(record.traces[objective], tolerance)
                if record.converged:
                    break
            done += (gain := per_epoch if done == before else 0.0)
            yield gain
        record.average(means)
        for draw in state.draws(n_draws):
            record.offer(draw)
            yield (1 - done) / n_draws
        for log_ratio in enough_of(state.log_ratios()):
            record.log_ratios.append(log_ratio)
            yield 0.0
    except GeneratorExit:
        if not record.stored_steps:
            record.average(observe())
            record.store(next(state.draws(1))())
