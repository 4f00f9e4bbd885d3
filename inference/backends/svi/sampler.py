"""Mean-field variational inference by natural gradients, and variational EM.

A natural-gradient step moves each table's variational counts towards the counts that a minibatch expects,
scaled up to the whole data. An epoch visits every hidden draw once. The approximation that it reports
pairs those draws' posteriors with the tables that are best for them, the prior plus the epoch's expected
counts. The ELBO of that pair is exact: the collapsed log density of the counts, plus the draws' entropy.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, Protocol

import numpy as np

from inference.backends.em.sampler import log_prior
from inference.backends.hypers import HyperUpdates
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import CountsOptimiser, Optimiser, OptimisingSampler, starting_epochs
from inference.backends.optimising.ratios import of_tables
from inference.backends.svi.left_out import LeftOut
from inference.backends.svi.merges import Merges
from inference.backends.svi.plain_updates import PlainUpdates
from inference.backends.svi.token_updates import MemoryUpdates, Minibatch, TokenUpdates
from inference.structure.broadcast import compact
from inference.structure.estimates import Estimates, posterior_means
from inference.structure.graph import Arrays, Structure, Table, UnsupportedProgram, draw_tables
from inference.summing.summation import Summation, summation
from inference.summing.tokens import TokenPattern

PRIORS_SLACK = 100
"""A run goes on while a learned prior of the shares moves by over this many times the tolerance."""
SHORT_LENGTH = 25
EARLY_MERGES = 20
"""The most epochs of the start in which topics are merged."""


class Updates(Protocol):
    n_units: int
    work: int
    """The cost of an epoch, in multiplications of the tuned pass."""

    def step(self, tables: dict[str, Table], units: np.ndarray, size: float, warmth: float) -> Iterator[None]:
        """A step of this size on one minibatch. Below a `warmth` of 1 it is a step of the start."""

    def end_epoch(self) -> tuple[Arrays, float]:
        """The expected counts and the entropy of the hidden draws, over the steps since the last call.

        The next call may overwrite them.
        """

    def counts(self) -> Arrays:
        """The variational counts as they stand."""


def _updates(structure: Structure, points: frozenset[str]) -> Callable[[np.random.Generator], Updates]:
    """`points` names the tables that have a point estimate, and no variational posterior."""
    if pattern := TokenPattern.find(structure):
        return partial(MemoryUpdates, pattern, pattern.topics.name in points)
    return partial(PlainUpdates, summation(structure), points)


class MeanField(CountsOptimiser):
    sums: Callable[[], Summation] | None = None
    """Gives the exact likelihood, if the approximation is to be checked against it."""

    def __init__(
        self,
        structure: Structure,
        hypers: HyperUpdates,
        updates: Updates,
        rng: np.random.Generator,
        batch_size: int | None = None,
        decay: float = 0.0,
    ) -> None:
        """With no `batch_size` every step is whole, which is coordinate ascent."""
        super().__init__(
            structure, hypers, rng, {name: counts.copy("K") for name, counts in updates.counts().items()}
        )
        self._updates, self._decay, self._entropy = updates, decay, -np.inf
        self._batch_size = batch_size or max(1, updates.n_units)
        self.n_starting = starting_epochs(updates.work)

    def epoch(self, number: int, warmth: float) -> Iterator[float | None]:
        order, tables = self._order(number), {table.name: table for table in self._weighed_by(warmth)}
        n_batches = max(1, -(-len(order) // self._batch_size))
        for i, units in enumerate(np.array_split(order, n_batches)):
            size = 1.0 if n_batches == 1 else (n_batches + max(number * n_batches + i, 0)) ** -self._decay
            yield from self._updates.step(tables, np.sort(units), size, warmth)
            yield len(units) / max(self._updates.n_units, 1)
        counts, self._entropy = self._updates.end_epoch()
        # The start's counts are smoother than the model's, and would mislead the hyperparameters.
        self.take(counts, learn=number >= 0)

    def report(self) -> tuple[float, Estimates]:
        return self._bound(self.tables), self.means()

    def log_ratios(self) -> Iterable[float]:
        return of_tables(self.sums(), self.counts, self.rng) if self.sums and not self.values else ()

    def _order(self, number: int) -> np.ndarray:
        """The units that an epoch visits, in turn."""
        n_units = self._updates.n_units
        return self.rng.permutation(n_units) if n_units > self._batch_size else np.arange(n_units)

    def _bound(self, tables: tuple[Table, ...]) -> float:
        return (
            self.structure.collapsed_log_density(tables, self.counts)
            + self._entropy
            + self.hypers.log_density(self.values)
        )

    def _weighed_by(self, warmth: float) -> tuple[Table, ...]:
        return self.tables


class TokenSVI(MeanField):
    """On the token pattern, learned priors and merges are judged from the documents as they pass."""

    _updates: TokenUpdates

    def __init__(self, pattern: TokenPattern, whole: Structure, *arguments: Any) -> None:
        """`whole` is the structure that has the pattern. The other arguments are `MeanField`'s."""
        super().__init__(*arguments)
        self._pattern = pattern
        self._moved, self.merges = 0.0, None
        if (weights := pattern.weights_site(whole)) and (rule := pattern.shares.rule):
            self.merges, mass = Merges(weights, pattern.n_topics), max(pattern.shares.prior[0].sum(), 1)
            # Shares start sparse, so that spare topics become copies, which merge well, and not pieces.
            if scale := next((name for name, axes in (rule.factors or {}).items() if not axes), None):
                self.move_to(self.values | {scale: np.asarray(self.values[scale] / mass)})
        if self.merges or (pattern.learns_priors and pattern.n_tokens < SHORT_LENGTH * pattern.n_docs):
            # Means blur spare topics, and let a token vote for itself, which is much of a short document.
            self._updates.shares_by_mean_until = 0.5

    def epoch(self, number: int, warmth: float) -> Iterator[float | None]:
        if self.merges and self.merges.accepted:
            self.move_to(self.merges.apply(self.values, self._updates.state))
        # Mean field ties each word to its topics, so most merges come in the start, while they can heal.
        merges_early = self.merges and number < 0 and 0 <= number + self.n_starting // 2 < EARLY_MERGES
        self._updates.watcher = None
        if merges_early or (number >= 0 and self._pattern.learns_priors):
            priors = self._pattern.priors({table.name: table for table in self._weighed_by(1)}, 1)
            self._left_out, self._updates.watcher = LeftOut(priors, self._updates.last_epoch), self._watch
        yield from super().epoch(number, warmth)
        if self.merges and self._updates.watcher:
            topics = self._pattern.topics
            self.merges.judge(topics.at(self.values), self.counts[topics.name])

    def learn(self) -> None:
        if not self._pattern.learns_priors:
            return super().learn()
        before = [each.at(self.values) for each in (self._pattern.shares, self._pattern.topics)]
        self.auxiliaries = self._left_out.auxiliaries(*before)
        super().learn()
        old, new = compact(before[0].prior), compact(before[0].at(self.values).prior)
        self._moved = np.abs(new - old).sum() / old.sum()

    def has_converged(self, trace: np.ndarray, tolerance: float) -> bool:
        """The shares' prior does not climb the ELBO, which can be level while that still moves."""
        is_moving = self._moved > PRIORS_SLACK * tolerance or (self.merges and self.merges.accepted)
        return not is_moving and super().has_converged(trace, tolerance)

    def _watch(self, documents: Minibatch, beliefs: np.ndarray) -> None:
        bags, docs, by_doc, _ = documents
        self._left_out.add(bags, docs, beliefs)
        if self.merges:
            counts = np.concatenate([bags.counts[bags.starts[doc] : bags.starts[doc + 1]] for doc in docs])
            self.merges.add(counts, beliefs, by_doc[docs], self._pattern.shares.at(self.values).prior[0])


class SVISampler(OptimisingSampler):
    objective = "elbo"

    def __init__(self, structure: Structure, budget: Budget, batch_size: int | None, decay: float) -> None:
        super().__init__(structure)
        self.budget, self._batch_size, self._decay = budget, batch_size, decay
        self._hypers, self._updates = HyperUpdates(structure), _updates(structure, frozenset())
        self._sums = cache(partial(summation, structure, rough=True))

    def start(self, rng: np.random.Generator) -> Optimiser:
        arguments = self.structure, self._hypers, self._updates(rng), rng, self._batch_size, self._decay
        pattern = TokenPattern.find(self.structure)
        state = TokenSVI(pattern, self.structure, *arguments) if pattern else MeanField(*arguments)
        state.sums = self._sums
        return state


class _VariationalEM(MeanField):
    def __init__(self, sampler: "VariationalEMSampler", rng: np.random.Generator) -> None:
        super().__init__(sampler.structure, sampler.hypers, sampler.updates(rng), rng)
        self._points, self._with_prior = sampler.points, sampler.with_prior

    def report(self) -> tuple[float, Estimates]:
        tables = self._weighed_by(1)
        points = tuple(table for table in tables if table.name in self._points)
        means = self.means() | posterior_means(points, self.counts)
        naturals = {table.name: table.family.natural(means[table.name].dense()) for table in points}
        fit = sum(
            float(np.sum(self.counts[name] * natural, dtype=float)) for name, natural in naturals.items()
        )
        others = tuple(table for table in tables if table.name not in self._points)
        return self._bound(others) + fit + self._with_prior * log_prior(points, naturals), means

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        means = self.report()[1]
        fixed = {name: means[name].dense() for name in (*self._points, *self.values)}
        others = tuple(table for table in self.tables if table.name not in self._points)
        for _ in range(n_draws):
            yield lambda: fixed | draw_tables(others, self.rng, self.counts)

    def _weighed_by(self, warmth: float) -> tuple[Table, ...]:
        if self._with_prior or warmth < 1:
            return self.tables
        return tuple(table.without_prior if table.name in self._points else table for table in self.tables)


class VariationalEMSampler(OptimisingSampler):
    objective = "elbo"

    def __init__(self, structure: Structure, budget: Budget, with_prior: bool) -> None:
        super().__init__(structure)
        local = {draw.table.name for draw in structure.hidden if draw.picks and not draw.parents}
        self.points = frozenset(table.name for table in structure.tables) - local
        if len(self.points) == len(structure.tables):
            reason = "no table has a row for each document, so variational EM would only be EM; use that"
            raise UnsupportedProgram(structure.tables[0].name, reason)
        if pattern := TokenPattern.find(structure):
            tables = (pattern.shares,) * bool(pattern.weights_site(structure)) + (pattern.topics,)
            pattern.refuse_learned("Variational EM", "use SVI or Gibbs", *tables)
        self.budget, self.with_prior = budget, with_prior
        self.hypers, self.updates = HyperUpdates(structure), _updates(structure, self.points)

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _VariationalEM(self, rng)
