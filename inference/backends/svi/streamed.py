"""SVI on a stream: the same steps, on documents that are read, fitted from an even start, and forgotten.

All that the ELBO and the hyperparameters need of a document is a sum over documents, which an epoch adds up.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy import sparse

from inference.backends.hypers import HyperUpdates
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import Optimiser, OptimisingSampler
from inference.backends.optimising.token_kernels import StoppingRule
from inference.backends.svi.options import SVI
from inference.backends.svi.sampler import TokenSVI
from inference.backends.svi.token_updates import Minibatch, TokenUpdates
from inference.base.lanes import pad_rows
from inference.reading.problem import Problem
from inference.running.chains import Sampler
from inference.running.method import Method
from inference.running.streams import StreamedProblem
from inference.structure.estimates import Estimates
from inference.structure.graph import Arrays, Table
from inference.summing.bags import Bags

START_BATCHES = 10
"""An epoch of the start visits this many minibatches at most: it needs steps, and not every document."""
SEEDS_ENTRIES = 2**20
"""Seed words are looked for in random documents with about this many non-zero counts."""


@dataclass(frozen=True)
class StreamedSVI(SVI):
    @classmethod
    def of(cls, method: Method) -> "StreamedSVI":
        if not isinstance(method, SVI) or method.engine:
            given = f"engine={method.engine!r}" if isinstance(method, SVI) else repr(method.name)
            raise ValueError(
                f'Only "svi" with its own engine streams from disk; {given} needs every document in memory. '
                "Use that, or load the documents, or some of them, as in corpus[:10_000]."
            )
        return cls(**asdict(method))

    def sampler(self, problem: Problem) -> Sampler:
        assert isinstance(problem, StreamedProblem)
        return _StreamedSampler(problem, self)


class StreamedUpdates(TokenUpdates):
    """Its entropy includes the evidence of the documents' counts, as they are gone when an epoch ends."""

    rule, start_rule = StoppingRule(30, 0.01, relative=True), StoppingRule(10, 0.01, relative=True)

    def __init__(self, problem: StreamedProblem, rng: np.random.Generator) -> None:
        self._stream, self._pooled = problem.stream, problem.pooled
        super().__init__(problem.pattern, problem.stream.word_totals, False, rng)
        self.work = int(self._stream.n_entries.sum(dtype=np.int64)) * len(self._real)
        self._seed_topics(rng)

    def _some_documents(self, rng: np.random.Generator) -> sparse.csr_array:
        n_docs = int(np.ceil(SEEDS_ENTRIES / (self._stream.n_entries.mean() + 1)))
        return self._stream.read_counts(np.sort(rng.choice(self.n_units, min(n_docs, self.n_units), False)))

    def _sizes(self, units: np.ndarray) -> np.ndarray:
        # An empty document takes memory too.
        return self._stream.n_entries[units] + 1

    def _fetch(self, units: np.ndarray) -> Minibatch:
        counts = self._stream.read_counts(units)
        by_doc = pad_rows(self._spread(counts.sum(axis=1)))
        return Minibatch(Bags.of(counts), np.arange(len(units)), by_doc, np.ones(counts.nnz, np.float32))

    def _release(self, documents: Minibatch, tables: dict[str, Table]) -> None:
        shares, counts = tables[self._pattern.shares.name], documents.by_doc[:, : self._pattern.n_topics]
        shares = replace(shares, prior=shares.prior[: len(counts)])
        self._entropy += documents.log_probability() + shares.family.log_evidence(shares.prior, counts)

    def _named(self, by_word: np.ndarray) -> Arrays:
        topics = by_word[:, : self._pattern.n_topics].T
        return {self._pattern.topics.name: topics, self._pooled.name: topics.sum(axis=1, dtype=float)}


class _Streamed(TokenSVI):
    _updates: StreamedUpdates

    def __init__(self, sampler: "_StreamedSampler", rng: np.random.Generator) -> None:
        problem = sampler.problem
        super().__init__(
            problem.pattern,
            problem.unpooled,
            problem.structure,
            sampler.hypers,
            StreamedUpdates(problem, rng),
            rng,
            sampler.options.batch_size,
            sampler.options.decay,
        )
        self._pooled, self._elbo = problem.pooled, -np.inf

    def take(self, counts: Arrays, learn: bool = True) -> None:
        if not learn:
            # The start sees only some documents. These counts are for all, and follow the steps as they go.
            super().take(self._updates.counts(), learn=False)
            return
        self.counts = self.structure.plus_observed(counts)
        self._elbo = self._bound(tuple(each for each in self.tables if each.name != self._pooled.name))
        self.learn()

    def report(self) -> tuple[float, Estimates]:
        return self._elbo, self.means()

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        # The steps' tables make room for the draws.
        vars(self).pop("_updates", None)
        if self._pattern.learns_priors and not self.auxiliaries:
            return iter([lambda: self.draw_at(self.values)])  # It was stopped before an epoch ended.
        return super().draws(n_draws)

    def _order(self, number: int) -> np.ndarray:
        order = np.arange(self._updates.n_units, dtype=np.int32)
        self.rng.shuffle(order)
        return order if number >= 0 else order[: START_BATCHES * self._batch_size]

    def _weighed_by(self, warmth: float) -> tuple[Table, ...]:
        return (*self.tables, self._pattern.shares.at(self.values))


class _StreamedSampler(OptimisingSampler):
    objective = "elbo"

    def __init__(self, problem: StreamedProblem, options: SVI) -> None:
        super().__init__(problem.structure)
        self.problem, self.options = problem, options
        self.budget = Budget(options.max_epochs, options.tolerance, options.n_draws)
        self.hypers = HyperUpdates(problem.unpooled)

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _Streamed(self, rng)
