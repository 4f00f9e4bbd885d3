"""The loop of epochs, with its ELBO and its stopping rule.

A natural-gradient step moves each table's variational counts towards the counts that a minibatch expects,
scaled up to the whole data. An epoch visits every hidden draw once. The approximation that it reports
pairs those draws' posteriors with the tables that are best for them, the prior plus the epoch's expected
counts. The ELBO of that pair is exact: the collapsed log density of the counts, plus the draws' entropy.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from inference.chains import Chain, Sampler
from inference.estimates import posterior_means
from inference.methods import SVI
from inference.results.record import Record
from inference.structure import Arrays, Structure
from inference.summing.enumeration import Enumeration
from inference.svi.plain import PlainUpdates
from inference.svi.tokens import TokenUpdates
from inference.tokens import TokenPattern

STARTING_WORK = 2e8
"""The start takes as many epochs as this buys, from 10 to 300: the slower it cools, the better its optimum."""
PATIENCE = 3
"""The stopping rule averages the gain over this many epochs, as minibatches make it noisy."""


class Updates(Protocol):
    n_units: int
    work: int
    """The cost of an epoch, in multiplications of the tuned pass."""

    def step(self, units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        """A step of this size on one minibatch. Below a `warmth` of 1 it is a step of the start."""

    def end_epoch(self) -> tuple[Arrays, float]:
        """The expected counts and the entropy of the hidden draws, over the steps since the last call."""

    def counts(self) -> Arrays:
        """The variational counts as they stand."""


class SVISampler(Sampler):
    objective = "elbo"
    markov = False

    def __init__(self, structure: Structure, options: SVI) -> None:
        super().__init__()
        self._structure, self._options = structure, options
        pattern = TokenPattern.find(structure)
        self._updates: Callable[[np.random.Generator], Updates] = (
            partial(TokenUpdates, pattern) if pattern else partial(PlainUpdates, Enumeration(structure))
        )

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        structure, options = self._structure, self._options
        updates = self._updates(rng)
        counts, record.settled, done = None, False, 0.0
        n_starting = int(np.clip(STARTING_WORK / updates.work, 10, 300))
        try:
            for epoch in range(-n_starting, options.max_epochs):
                yield from self._epoch(updates, epoch, min(1.0, 1 + epoch / n_starting), rng)
                expected, entropy = updates.end_epoch()
                if epoch >= 0:
                    counts = structure.with_settled(expected)
                    record.trace(
                        {"elbo": structure.collapsed_log_density(counts) + entropy},
                        posterior_means(structure.tables, counts),
                    )
                    record.settled = _has_settled(record.traces["elbo"], options.tolerance)
                    if record.settled:
                        break
                # How many epochs it will take is not known, so the bar closes in on its end.
                gain = 0.3 / n_starting if epoch < 0 else 0.08 * (0.8 - done)
                done += gain
                yield gain
            record.average(posterior_means(structure.tables, counts))
            for _ in range(options.draws):
                record.offer(partial(structure.draw_tables, rng, counts))
                yield (1 - done) / options.draws
        except GeneratorExit:
            if not record.stored_steps:
                if counts is None:
                    counts = structure.with_settled(updates.counts())
                    record.trace({"elbo": -np.inf}, posterior_means(structure.tables, counts))
                record.average(posterior_means(structure.tables, counts))
                record.store(structure.draw_tables(rng, counts))

    def _epoch(
        self, updates: Updates, epoch: int, warmth: float, rng: np.random.Generator
    ) -> Iterator[float]:
        """One pass over the data. Those numbered below zero make the start."""
        batch_size = self._options.batch_size or updates.n_units
        n_batches = max(1, -(-updates.n_units // max(batch_size, 1)))
        for i, units in enumerate(np.array_split(rng.permutation(updates.n_units), n_batches)):
            steps = max(epoch * n_batches + i, 0)
            size = 1.0 if n_batches == 1 else (n_batches + steps) ** -self._options.decay
            for _ in updates.step(np.sort(units), size, warmth):
                yield 0.0


def _has_settled(elbo: list[float], tolerance: float) -> bool:
    return len(elbo) > PATIENCE and elbo[-1] - elbo[-1 - PATIENCE] <= PATIENCE * tolerance * abs(elbo[-1])
