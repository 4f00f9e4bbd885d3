"""Choose a kernel by structure, and run it as a Markov chain."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from inference.backends.gibbs.blocked import BlockedKernel
from inference.backends.gibbs.columns import ColumnKernel, by_cell, has_few_cells
from inference.backends.gibbs.crossings import Crossings, Deals, with_split_merge
from inference.backends.gibbs.dense import DenseKernel
from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.group import GroupKernel, GroupPattern
from inference.backends.gibbs.merging import can_drop_topics
from inference.backends.gibbs.plain import MOST_FACTORS, PlainKernel
from inference.backends.gibbs.rows import RowKernel, RowStream
from inference.backends.gibbs.small import BatchedState, Batches, is_small
from inference.backends.gibbs.sparse import SparseKernel
from inference.backends.gibbs.state import GibbsState, Start, saved_hidden
from inference.backends.gibbs.stream import TokenStream
from inference.backends.hypers import HyperUpdates
from inference.backends.topic_search.search import TopicSearch, n_rounds_for, plan_search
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


SEARCHED_SHARE, LEAST_ROUNDS = 0.8, 3
"""Of the warm-up, and of the rounds that the search must then have time for."""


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


def searched_tokens(structure: Structure, kernel: str, warmup: int) -> TokenPattern | None:
    """The pattern whose start is searched for. Its priors must treat all topics alike, and drop none."""
    pattern = TokenPattern.find(structure) if kernel == "DenseKernel" else None
    if not pattern or is_small(structure, kernel) or can_drop_topics(pattern):
        return None
    shares, topics = (compact(table.prior) for table in (pattern.shares, pattern.topics))
    if shares.size > 1 or len(topics) > 1:
        return None
    n_rounds = n_rounds_for(pattern.bags, pattern.n_topics, int(SEARCHED_SHARE * warmup))
    return pattern if n_rounds >= LEAST_ROUNDS else None


class GibbsSampler(Sampler):
    def __init__(
        self, structure: Structure, warmup: int, n_draws: int, thin: int, cross_modes: bool = True
    ) -> None:
        super().__init__(structure)
        self._warmup, self._n_draws, self._thin = warmup, n_draws, thin
        self._kernel, self._hypers = choose_kernel(structure), HyperUpdates(structure)
        name = self._kernel.func.__name__
        self._batches = Batches(structure, name) if is_small(structure, name) else None
        dealt = with_split_merge(structure) if cross_modes else []
        self._deals = Deals(structure, dealt) if dealt else None
        self._tokens = tokens = searched_tokens(structure, name, warmup) if cross_modes else None
        self._n_searched = int(SEARCHED_SHARE * warmup)
        self._search = plan_search(tokens.bags, tokens.n_topics, self._n_searched) if tokens else None

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        if not (self._search and (tokens := self._tokens)) or "hidden" in record.state():
            yield from self._chain_from(None, rng, record)
            return
        search, is_stopped = TopicSearch(self._search, rng, record), False
        share = self._n_searched / (self._warmup + self._n_draws * self._thin)
        try:
            yield from (share * done for done in search.run())
        except GeneratorExit:
            is_stopped = True
        hidden = {tokens.choice.name: search.topics(tokens.doc, tokens.word)}
        chain = self._chain_from(Start(self._kernel, hidden, self._n_searched, None), rng, record)
        del search, hidden
        next(chain)  # It tells how far the chain has got, as the search already has.
        if is_stopped:
            chain.close()
        yield from chain

    def _chain_from(self, start: Start | None, rng: np.random.Generator, record: Record) -> Chain:
        structure, warmup, batches = self.structure, self._warmup, self._batches
        saved, lengths = {} if start else record.state(), (warmup, self._n_draws, self._thin)
        if start:
            record.position = start.n_swept
        else:
            hidden = saved_hidden(structure, saved) if saved else random_start(structure, rng, warmup > 0)
            kernel = (batches and batches.kernel_at(record.position, warmup)) or self._kernel
            crossings = Crossings(self._deals, warmup) if self._deals else None
            start = Start(kernel, hidden, record.position, crossings)
        state: GibbsState
        if batches:
            state = BatchedState(structure, start, self._hypers, rng, warmup, batches)
            chain = batched_chain(state.advance, batches.size, *lengths, record, state.snapshot)
        else:
            state = GibbsState(structure, start, self._hypers, rng, warmup)
            chain = markov_chain(state, *lengths, record, state.snapshot)
        if saved:
            state.restore(saved)
        return chain
