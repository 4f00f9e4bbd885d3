"""Choose a kernel by structure, and run it as a Markov chain."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from inference.chains import Chain, Sampler
from inference.estimates import Estimates, SparseEstimate, posterior_means
from inference.gibbs.dense import DenseKernel
from inference.gibbs.plain import PlainKernel
from inference.gibbs.sparse import SparseKernel
from inference.gibbs.stream import TokenStream
from inference.markov import markov_chain
from inference.methods import Gibbs
from inference.results.record import Record
from inference.structure import Arrays, Structure
from inference.tokens import TokenPattern

MOST_DENSE_TOPICS = 160
MOST_SPARSE_TOPICS = 2**15


class Kernel(Protocol):
    def sweep(self, rng: np.random.Generator, warmth: float) -> Iterator[None]:
        """Resample every hidden value once. Exact when `warmth` is 1."""

    def hidden(self) -> Arrays: ...

    def counts(self) -> dict[str, Any]:
        """What the unsettled draws add to their tables, dense or sparse. Valid until the next sweep."""


class _NothingHidden:
    """With every draw observed, the tables' conditional is their posterior."""

    def __init__(self, hidden: Arrays) -> None:
        self.hidden = self.counts = dict

    def sweep(self, rng: np.random.Generator, warmth: float) -> Iterator[None]:
        return iter(())


def choose_kernel(structure: Structure) -> Callable[[Arrays], Kernel]:
    """The fastest kernel that suits the structure, as a function of the starting values."""
    if not structure.hidden:
        return _NothingHidden
    pattern = TokenPattern.find(structure)
    if pattern and pattern.n_topics <= MOST_SPARSE_TOPICS and (stream := TokenStream(pattern)).fits_float32:
        return partial(DenseKernel if pattern.n_topics <= MOST_DENSE_TOPICS else SparseKernel, stream)
    return partial(PlainKernel, structure)


class GibbsSampler(Sampler):
    def __init__(self, structure: Structure, options: Gibbs) -> None:
        super().__init__()
        self._structure, self._options = structure, options
        self._kernel = choose_kernel(structure)

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        hidden = self._structure.hidden
        kernel = self._kernel(
            {draw.name: rng.integers(draw.n_values, size=draw.size, dtype=np.int32) for draw in hidden}
        )
        options = self._options
        yield from markov_chain(
            _State(self._structure, kernel, rng), options.warmup, options.draws, options.thin, record
        )


class _State:
    def __init__(self, structure: Structure, kernel: Kernel, rng: np.random.Generator) -> None:
        self._structure, self._kernel = structure, kernel
        # Two streams, so that the chain's path does not depend on how many draws are stored.
        self._rng, self._table_rng = rng.spawn(2)

    def step(self, warmth: float) -> Iterator[None]:
        return self._kernel.sweep(self._rng, warmth)

    def report(self) -> tuple[dict[str, float], Estimates]:
        structure = self._structure
        self._counts = structure.with_settled(self._kernel.counts())
        self._sparse = {
            t.name: SparseEstimate(t, self._counts[t.name])
            for t in structure.tables
            if sparse.issparse(self._counts[t.name])
        }
        dense = tuple(table for table in structure.tables if table.name not in self._sparse)
        log_density = structure.log_constant + sum(
            estimate.log_evidence() for estimate in self._sparse.values()
        )
        log_density += sum(
            table.family.log_evidence(table.prior, self._counts[table.name]) for table in dense
        )
        return {"lp": log_density}, posterior_means(dense, self._counts) | self._sparse

    def draw(self) -> Arrays:
        counts = self._counts | {name: estimate.counts for name, estimate in self._sparse.items()}
        return self._structure.draw_tables(self._table_rng, counts)
