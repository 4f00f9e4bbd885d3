"""The loops that Markov chains run: a step at a time where steps are long, and in batches where not."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from inference.results.record import Record
from inference.results.record import Steps as Steps
from inference.running.chains import Chain
from inference.structure.estimates import Estimates
from inference.structure.graph import Arrays


class MarkovState(Protocol):
    def step(self, warmth: float) -> Iterator[None]:
        """One transition, pausing now and then. `warmth` is the fraction of the warm-up that is done."""

    def report(self) -> tuple[dict[str, Any], Estimates]:
        """The state's statistics, and the tables' means given the state."""

    def draw(self) -> Arrays:
        """A draw of the tables given the state last reported."""


def markov_chain(
    state: MarkovState,
    warmup: int,
    draws: int,
    thin: int,
    record: Record,
    snapshot: Callable[[], Arrays] | None = None,
) -> Chain:
    """A chain that gives a `snapshot` must be built from `record.state()` where that is not empty."""

    def observe() -> None:
        statistics, means = state.report()
        record.trace(statistics, means)
        record.average(means)

    total, first = warmup + draws * thin, record.position
    try:
        yield first / total
        for done in range(first + 1, total + 1):
            for _ in state.step(min(done / (warmup + 1), 1.0)):
                yield 0.0
            if done > warmup:
                observe()
                if (done - warmup) % thin == 0:
                    record.offer(state.draw)
            if snapshot:
                record.pause(done, snapshot)
            yield 1 / total
    except GeneratorExit:
        if not record.stored_steps:
            observe()
            record.store(state.draw())


def batched_chain(
    advance: Callable[[int, int], Steps | None],
    batch: int,
    warmup: int,
    draws: int,
    thin: int,
    record: Record,
    snapshot: Callable[[], Arrays],
) -> Chain:
    """`advance(first, n)` takes up to `batch` steps, counted from zero. It may give None in the warm-up.

    No call straddles the end of the warm-up. The path must not depend on how the steps are divided, and the
    state must be built from `record.state()` where that is not empty.
    """
    total, done = warmup + draws * thin, record.position
    try:
        yield done / total
        while done < total:
            n_steps = min(batch, (warmup if done < warmup else total) - done)
            steps = advance(done, n_steps)
            if steps is not None and done >= warmup:
                record.take(steps, np.arange((warmup - done - 1) % thin, n_steps, thin))
            done += n_steps
            record.pause(done, snapshot)
            yield n_steps / total
    except GeneratorExit:
        if not record.stored_steps and (steps := advance(max(done, warmup), 1)) is not None:
            record.take(steps, np.zeros(1, int), must_store=True)
