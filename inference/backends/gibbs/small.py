"""Gibbs on a small structure, whose sweep takes less time than Python does to record it.

Sweeps are taken in batches, and only their counts are kept. Everything else follows for a batch at once.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse

from inference.backends.gibbs.reports import Reports
from inference.backends.gibbs.slot_kernel import SlotKernel, SlotSweeps
from inference.backends.gibbs.slots import SlotLayout, most_places
from inference.backends.gibbs.state import FIXED_HYPERS_UNTIL, GibbsState, Start
from inference.backends.hypers import HyperUpdates
from inference.base.snapshots import generator_from, generator_words
from inference.results.record import Steps
from inference.structure.families import DIRICHLET, GAMMA, KNOWN
from inference.structure.graph import Arrays, Structure

MOST_CELLS, MOST_WORK = 2**13, 2**20
MOST_VECTOR_CELLS = 2**9
"""A probe lists each cell that its vector adds to."""
MOST_WORK_IN_SLOTS = {"DenseKernel": 2**12, "SparseKernel": 2**12, "GroupKernel": 2**13, "RowKernel": 0}
"""Past this a tuned kernel is quicker, though Python calls it. The row kernel's blocks always mix better."""
HYPERS_WORK, CALL_WORK = 2**15, 2**12
"""What Python takes to update the hyperparameters, and to call a kernel."""
MOST_PLACES = 2**21
LARGEST_PRIOR = 1e8
"""Past it, a difference of log Gammas is too coarse to sample by."""
LEAST_TEMPERED_TOKENS = 256
"""From here on topics have modes that a sweep does not leave, which a token kernel's warm-up searches."""
CELLS_PER_BATCH, WORK_PER_BATCH = 2**17, 2**23


class Batches:
    """How a small structure is swept. A run's chains share it."""

    def __init__(self, structure: Structure, kernel: str) -> None:
        self._layout = SlotLayout(structure) if _suits_slots(structure, kernel) else None
        is_tokens = kernel in ("DenseKernel", "SparseKernel")
        self._is_tempered = is_tokens and structure.hidden[0].size >= LEAST_TEMPERED_TOKENS
        calls = CALL_WORK if structure.hidden and not self._layout else 1
        self.size = max(
            1, min(CELLS_PER_BATCH // _cells(structure), WORK_PER_BATCH // (_work(structure) + calls))
        )

    def kernel_at(self, sweep: int, warmup: int) -> Callable[[Arrays], SlotKernel] | None:
        """The slot kernel as a function of the hidden values, if it is the one to take that sweep."""
        if self._layout is None or (self._is_tempered and sweep < warmup):
            return None
        return partial(SlotKernel, self._layout)


def is_small(structure: Structure, kernel: str) -> bool:
    most_cells = MOST_VECTOR_CELLS if any(draw.is_vector for draw in structure.draws) else MOST_CELLS
    if structure.side_terms or _cells(structure) > most_cells or _work(structure) > MOST_WORK:
        return False
    return not structure.hypers or _suits_slots(structure, kernel)


def kernel_in_use(structure: Structure, kernel: str) -> str:
    """The name of the kernel that takes the kept sweeps, given that of the one for a large structure."""
    return SlotKernel.__name__ if is_small(structure, kernel) and _suits_slots(structure, kernel) else kernel


def _cells(structure: Structure) -> int:
    return 1 + sum(table.prior.size for table in (*structure.tables, *structure.known))


def _work(structure: Structure) -> int:
    """About how many probabilities a sweep weighs, and how many draws the auxiliary counts seat."""
    sizes = {draw.name: draw.n_values for draw in structure.hidden}
    return sum(
        draw.size
        * (sizes.get(draw.name, 0) + sum(sizes[pick.draw] for pick in draw.parents) + bool(draw.table.rule))
        for draw in structure.draws
    )


def _suits_slots(structure: Structure, kernel: str) -> bool:
    tables = [draw.table for draw in structure.incomplete] + [
        table for table in structure.tables if table.rule
    ]
    most_work = MOST_WORK_IN_SLOTS.get(kernel, MOST_WORK)
    return (
        bool(tables)
        and all(table.family in (DIRICHLET, KNOWN) and table.prior.max() <= LARGEST_PRIOR for table in tables)
        and all(
            hyper.conjugate and hyper.conjugate.family in (DIRICHLET, GAMMA) for hyper in structure.hypers
        )
        and _work(structure) <= most_work + HYPERS_WORK * bool(structure.hypers and most_work)
        and most_places(structure) <= MOST_PLACES
    )


class BatchedState(GibbsState):
    def __init__(
        self,
        structure: Structure,
        start: Start,
        hypers: HyperUpdates,
        rng: np.random.Generator,
        warmup: int,
        batches: Batches,
    ) -> None:
        super().__init__(structure, start, hypers, rng, warmup)
        self._batches, self._warmup = batches, warmup
        self._reports = Reports(structure, self._streams())

    def advance(self, first: int, n_sweeps: int) -> Steps | None:
        warmths = np.minimum(np.arange(first + 1, first + n_sweeps + 1) / (self._warmup + 1), 1.0)
        if not isinstance(self._kernel, SlotKernel) and (
            slots := self._batches.kernel_at(first, self._warmup)
        ):
            self._make_kernel, self._kernel, self._pruning = slots, slots(self._kernel.hidden()), None
        if isinstance(self._kernel, SlotKernel):
            sweeps = self._in_slots(warmths)
        else:
            sweeps = self._one_by_one(warmths, is_kept=first >= self._warmup)
        return self._reports.of(sweeps, n_sweeps) if first >= self._warmup else None

    def _in_slots(self, warmths: np.ndarray) -> SlotSweeps:
        """In one call, or in one between each two sets of split-merge moves."""
        parts = []
        while len(warmths):
            self._cross_if_due()
            due = self._crossings.next_due(self._n_swept + 1) if self._crossings else np.inf
            n_sweeps = int(min(len(warmths), due - self._n_swept))
            n_fixed = int(np.count_nonzero(warmths[:n_sweeps] <= FIXED_HYPERS_UNTIL))
            parts.append(cast(SlotKernel, self._kernel).sweeps(self._rng, n_sweeps, self.values, n_fixed))
            self.values = {name: values[-1, ...].copy() for name, values in parts[-1].values.items()}
            warmths, self._n_swept = warmths[n_sweeps:], self._n_swept + n_sweeps
        if len(parts) == 1:
            return parts[0]
        fields = zip(*parts, strict=True)
        return SlotSweeps(
            *({n: np.concatenate([part[n] for part in each]) for n in each[0]} for each in fields)
        )

    def _one_by_one(self, warmths: np.ndarray, is_kept: bool) -> SlotSweeps:
        tables = [draw.table for draw in self._structure.incomplete if is_kept]
        counts = {table.name: np.empty((len(warmths), *table.prior.shape)) for table in tables}
        for sweep, warmth in enumerate(warmths.tolist() if self._structure.hidden else ()):
            for _ in self.step(warmth):
                pass
            for name, history in counts.items():
                own = self._current_counts()[name]
                history[sweep] = own.toarray() if sparse.issparse(own) else own
        return SlotSweeps(counts, {}, {})

    def snapshot(self) -> Arrays:
        words = np.array([generator_words(rng) for rng in self._reports.streams], np.uint64)
        return super().snapshot() | {"table_generators": words.reshape(len(words), 6)}

    def restore(self, saved: Arrays) -> None:
        """A chain that was saved a sweep at a time had one stream for all its tables."""
        super().restore(saved)
        words = saved.get("table_generators")
        self._reports.streams = self._streams() if words is None else list(map(generator_from, words))

    def _streams(self) -> list[np.random.Generator]:
        seeds = self._table_rng.integers(2**63, size=len(self._structure.tables))
        return [np.random.default_rng(seed) for seed in seeds]
