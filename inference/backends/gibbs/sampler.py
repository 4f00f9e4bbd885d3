"""Choose a kernel by structure, and run it as a Markov chain."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from inference.backends.gibbs.blocked import BlockedKernel
from inference.backends.gibbs.columns import ColumnKernel, by_cell, has_few_cells
from inference.backends.gibbs.dense import DenseKernel
from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.group import GroupKernel, GroupPattern
from inference.backends.gibbs.plain import MOST_FACTORS, PlainKernel
from inference.backends.gibbs.rows import RowKernel, RowStream
from inference.backends.gibbs.small import BatchedState, Batches, is_small
from inference.backends.gibbs.sparse import SparseKernel
from inference.backends.gibbs.state import GibbsState, saved_hidden
from inference.backends.gibbs.stream import TokenStream
from inference.backends.hypers import HyperUpdates
from inference.base.checks import require_room
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.running.markov import batched_chain, markov_chain
from inference.structure.broadcast import compact
from inference.structure.families import DIRICHLET
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Structure, Table, UnsupportedProgram
from inference.summing.mixture import enumeration
from inference.summing.rows import RowPattern
from inference.summing.starts import needs_seeds, seeded_hidden
from inference.summing.tokens import TokenPattern

MOST_DENSE_TOPICS = 160
MOST_SPARSE_TOPICS = 2**15
MOST_TOPICS_WITH_OWN_PRIORS = 512
"""The sparse kernel needs a word's prior to be alike in all topics. If not, the dense one goes this far."""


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
        if has_few_cells(structure):
            return partial(ColumnKernel, structure, DrawLinks(by_cell(structure)))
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
        name = self._kernel.func.__name__
        self._batches = Batches(structure, name) if is_small(structure, name) else None

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        structure, saved, lengths = self.structure, record.state(), (self._warmup, self._n_draws, self._thin)
        hidden = saved_hidden(structure, saved) if saved else random_start(structure, rng, self._warmup > 0)
        state: GibbsState
        if batches := self._batches:
            kernel = batches.kernel_at(record.position, self._warmup) or self._kernel
            state = BatchedState(structure, kernel(hidden), self._hypers, rng, self._warmup, batches)
            chain = batched_chain(state.advance, batches.size, *lengths, record, state.snapshot)
        else:
            state = GibbsState(structure, self._kernel(hidden), self._hypers, rng, self._warmup)
            chain = markov_chain(state, *lengths, record, state.snapshot)
        if saved:
            state.restore(saved)
        yield from chain
