"""Choose a kernel by structure, and run it as a Markov chain."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from inference.backends.gibbs.blocked import BlockedKernel
from inference.backends.gibbs.dense import DenseKernel
from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.group import GroupKernel, GroupPattern
from inference.backends.gibbs.plain import MOST_FACTORS, PlainKernel
from inference.backends.gibbs.pruning import TRIALS_BETWEEN, Pruning
from inference.backends.gibbs.rows import RowKernel, RowStream
from inference.backends.gibbs.sparse import SparseKernel
from inference.backends.gibbs.stream import TokenKernel, TokenStream
from inference.backends.hypers import HyperUpdates
from inference.base.checks import require_room
from inference.base.snapshots import generator_from, generator_words, part_of, under
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.running.markov import markov_chain
from inference.structure.broadcast import compact
from inference.structure.estimates import Estimates, SparseEstimate, posterior_means, with_values
from inference.structure.families import DIRICHLET
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Structure, Table, UnsupportedProgram, draw_tables
from inference.summing.mixture import enumeration
from inference.summing.rows import RowPattern
from inference.summing.starts import needs_seeds, seeded_hidden
from inference.summing.tokens import TokenPattern

MOST_DENSE_TOPICS = 160
MOST_SPARSE_TOPICS = 2**15
MOST_TOPICS_WITH_OWN_PRIORS = 512
"""The sparse kernel needs a word's prior to be alike in all topics. If not, the dense one goes this far."""

FIXED_HYPERS_UNTIL = 0.3
"""Early in the warm-up the counts are noise, which would drive concentrations up and keep them there."""


class Kernel(Protocol):
    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        """Resample every hidden value once, under these tables' priors. Exact when `warmth` is 1."""

    def hidden(self) -> Arrays: ...

    def counts(self) -> dict[str, Any]:
        """What the incomplete draws add to their tables, dense or sparse. Valid until the next sweep."""


class _NothingHidden:
    """With every draw observed, the tables' conditional is their posterior."""

    def __init__(self, hidden: Arrays) -> None:
        self.hidden = self.counts = dict

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        return iter(())


def choose_kernel(structure: Structure) -> partial[Any]:
    """The fastest kernel that suits the structure, as a function of the starting values."""
    if not structure.hidden:
        return partial(_NothingHidden)
    if any(draw.is_vector for draw in structure.incomplete):
        return partial(BlockedKernel, enumeration(structure))
    if groups := GroupPattern.find(structure):
        return partial(GroupKernel, groups)
    if (pattern := TokenPattern.find(structure)) and (stream := TokenStream(pattern)).fits_float32:
        shared_prior = len(compact(pattern.topics.prior)) == 1
        if pattern.n_topics <= (MOST_DENSE_TOPICS if shared_prior else MOST_TOPICS_WITH_OWN_PRIORS):
            return partial(DenseKernel, stream)
        if shared_prior and pattern.n_topics <= MOST_SPARSE_TOPICS:
            return partial(SparseKernel, stream)
    if rows := RowPattern.find(structure):
        try:
            return partial(RowKernel, RowStream(rows))
        except UnsupportedProgram:
            # One value at a time needs no tree, but zeros can trap it.
            if any(draw.table.has_zeros for draw in rows.draws):
                raise
    factors = sum(draw.size for draw in structure.incomplete)
    advice = "Use SVI or EM. For LDA, prune any word or document of 2^24 tokens or more."
    require_room("The plain Gibbs kernel's draws", factors, advice=advice, most=MOST_FACTORS)
    return partial(PlainKernel, DrawLinks(structure))


def random_start(structure: Structure, rng: np.random.Generator, has_warmup: bool = False) -> Arrays:
    """Hidden values drawn evenly from those that their priors allow, unless a warm-up wants seeds."""
    if has_warmup and needs_seeds(structure):
        return seeded_hidden(structure, rng)
    pattern = TokenPattern.find(structure)
    if has_warmup and pattern and pattern.has_seeds and not pattern.shares.has_zeros:
        return {
            pattern.choice.name: DIRICHLET.draw_values(rng, pattern.tilt_to_seeds(pattern.bags), pattern.word)
        }
    hidden: Arrays = {}
    for draw in structure.hidden:
        table = draw.table
        if table.has_zeros:
            hidden[draw.name] = DIRICHLET.draw_values(rng, table.prior > ZERO, draw.flat_rows(hidden))
        else:
            hidden[draw.name] = rng.integers(draw.n_values, size=draw.size, dtype=np.int32)
        if draw.clamped is not None:
            hidden[draw.name] = np.where(draw.clamped < 0, hidden[draw.name], draw.clamped)
    return hidden


class GibbsSampler(Sampler):
    def __init__(self, structure: Structure, warmup: int, n_draws: int, thin: int) -> None:
        super().__init__(structure)
        self._warmup, self._n_draws, self._thin = warmup, n_draws, thin
        self._kernel, self._hypers = choose_kernel(structure), HyperUpdates(structure)

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        saved = record.state()
        hidden = (
            _unpacked(self.structure, saved) if saved else random_start(self.structure, rng, self._warmup > 0)
        )
        state = GibbsState(self.structure, self._kernel(hidden), self._hypers, rng, self._warmup)
        if saved:
            state.restore(saved)
        yield from markov_chain(state, self._warmup, self._n_draws, self._thin, record, state.snapshot)


def _packed(structure: Structure, hidden: Arrays) -> np.ndarray:
    narrow = np.min_scalar_type(max((draw.n_values for draw in structure.hidden), default=1))
    return np.concatenate(
        [np.zeros(0, narrow), *(hidden[draw.name].astype(narrow) for draw in structure.hidden)]
    )


def _unpacked(structure: Structure, saved: Arrays) -> Arrays:
    """Checked, since the values come from a file and the kernels check no bounds."""
    ends = np.cumsum([0, *(draw.size for draw in structure.hidden)])
    parts = np.split(saved["hidden"].astype(np.int32), ends[1:])
    for draw, values in zip(structure.hidden, parts, strict=False):
        if len(values) != draw.size or np.any((values < 0) | (values >= draw.n_values)):
            raise ValueError(f"The saved state of {draw.name!r} is damaged.")
    return {draw.name: values for draw, values in zip(structure.hidden, parts, strict=False)}


class GibbsState:
    def __init__(
        self,
        structure: Structure,
        kernel: Kernel,
        hypers: HyperUpdates,
        rng: np.random.Generator,
        warmup: int,
    ) -> None:
        self._structure, self._kernel, self._hypers = structure, kernel, hypers
        self.values, self._tables = hypers.start(), structure.tables
        self._counts: dict[str, Any] | None = None
        # Two streams, so that the chain's path does not depend on how many draws are stored.
        self._rng, self._table_rng = rng.spawn(2)
        self._pruning = None
        if isinstance(kernel, TokenKernel) and kernel.pattern.weights_site(structure):
            self._pruning = Pruning(kernel, warmup)

    def step(self, warmth: float) -> Iterator[None]:
        if self._pruning:
            if values := self._pruning.step(warmth, self.values, self._rng):
                self._counts, self.values = None, values
                self._sample_hypers()
            # Deletions are judged under the model's own priors, so the rest of the warm-up ends before them.
            warmth = min(1.0, warmth / TRIALS_BETWEEN[0])
        self._counts = None
        yield from self._kernel.sweep(self._rng, {table.name: table for table in self._tables}, warmth)
        if self.values and warmth > FIXED_HYPERS_UNTIL:
            self._sample_hypers()

    def _sample_hypers(self) -> None:
        self.values = self._hypers.sample(self.values, self._current_counts(), self._rng)
        self._tables = self._structure.tables_at(self.values)

    def report(self) -> tuple[dict[str, float], Estimates]:
        counts = self._current_counts()
        self._sparse = {
            t.name: SparseEstimate(t, counts[t.name]) for t in self._tables if sparse.issparse(counts[t.name])
        }
        dense = tuple(table for table in self._tables if table.name not in self._sparse)
        log_density = self._structure.collapsed_log_density(dense, counts) + self._hypers.log_density(
            self.values
        )
        log_density += sum(estimate.log_evidence() for estimate in self._sparse.values())
        means = posterior_means(dense, counts) | self._sparse
        return {"lp": log_density}, with_values(means, self._structure.hypers, self.values)

    def draw(self) -> Arrays:
        counts = self._current_counts() | {name: estimate.counts for name, estimate in self._sparse.items()}
        return draw_tables(self._tables, self._table_rng, counts) | self.values

    def snapshot(self) -> Arrays:
        own = {"hidden": _packed(self._structure, self._kernel.hidden())}
        own["generators"] = np.stack([generator_words(self._rng), generator_words(self._table_rng)])
        history = self._kernel.history() if isinstance(self._kernel, TokenKernel) else {}
        own |= under("pruning", self._pruning.snapshot() if self._pruning else {})
        return own | under("hyper", self.values) | under("kernel", history)

    def restore(self, saved: Arrays) -> None:
        self._rng, self._table_rng = map(generator_from, saved["generators"])
        if values := part_of(saved, "hyper"):
            self.values = {name: np.asarray(values[name]) for name in self.values}
            # Until they are first sampled, the tables keep the priors that the program's reader gave them.
            if any(np.any(self.values[name] != start) for name, start in self._hypers.start().items()):
                self._tables = self._structure.tables_at(self.values)
        if isinstance(self._kernel, TokenKernel):
            self._kernel.recall(part_of(saved, "kernel"))
        if self._pruning:
            self._pruning.restore(part_of(saved, "pruning"))

    def _current_counts(self) -> dict[str, Any]:
        if self._counts is None:
            self._counts = self._structure.plus_observed(self._kernel.counts())
        return self._counts
