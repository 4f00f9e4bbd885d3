"""One chain of collapsed Gibbs, a sweep at a time: its kernel, its hyperparameters, and their snapshot."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from inference.backends.gibbs.crossings import Crossings
from inference.backends.gibbs.pruning import TRIALS_BETWEEN, Pruning
from inference.backends.gibbs.stream import TokenKernel
from inference.backends.hypers import HyperUpdates
from inference.base.snapshots import generator_from, generator_words, part_of, under
from inference.structure.estimates import Estimates, SparseEstimate, posterior_means, with_values
from inference.structure.graph import Arrays, Structure, Table, draw_tables

FIXED_HYPERS_UNTIL = 0.3
"""Early in the warm-up the counts are noise, which would drive concentrations up and keep them there."""


class Kernel(Protocol):
    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        """Resample every hidden value once, under these tables' priors. Exact when `warmth` is 1."""

    def hidden(self) -> Arrays: ...

    def counts(self) -> dict[str, Any]:
        """What the incomplete draws add to their tables, dense or sparse. Valid until the next sweep."""


class Start(NamedTuple):
    kernel: Callable[[Arrays], Kernel]
    hidden: Arrays
    n_swept: int
    crossings: Crossings | None


def _packed(structure: Structure, hidden: Arrays) -> np.ndarray:
    narrow = np.min_scalar_type(max((draw.n_values for draw in structure.hidden), default=1))
    return np.concatenate(
        [np.zeros(0, narrow), *(hidden[draw.name].astype(narrow) for draw in structure.hidden)]
    )


def saved_hidden(structure: Structure, saved: Arrays) -> Arrays:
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
        start: Start,
        hypers: HyperUpdates,
        rng: np.random.Generator,
        warmup: int,
    ) -> None:
        self._make_kernel, hidden, self._n_swept, self._crossings = start
        self._structure, self._hypers = structure, hypers
        self._kernel = kernel = self._make_kernel(hidden)
        self.values, self._tables = hypers.start(), structure.tables
        self._counts: dict[str, Any] | None = None
        # Two streams, so that the chain's path does not depend on how many draws are stored.
        self._rng, self._table_rng = rng.spawn(2)
        self._pruning = None
        if isinstance(kernel, TokenKernel) and kernel.pattern.weights_site(structure):
            self._pruning = Pruning(kernel, warmup)

    def step(self, warmth: float) -> Iterator[None]:
        self._cross_if_due()
        self._n_swept += 1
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

    def _cross_if_due(self) -> None:
        if self._crossings and self._crossings.next_due(self._n_swept) == self._n_swept:
            learned = {table.name: table.at(self.values) for table in self._tables if table.rule}
            if hidden := self._crossings.moved(self._n_swept, self._kernel.hidden(), learned, self._rng):
                self._kernel = self._make_kernel(hidden)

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
        if self._crossings:
            own["has_jumped"] = np.array(self._crossings.has_jumped, np.uint8)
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
        if self._crossings:
            self._crossings.has_jumped = bool(saved.get("has_jumped"))
        if self._pruning:
            self._pruning.restore(part_of(saved, "pruning"))

    def _current_counts(self) -> dict[str, Any]:
        if self._counts is None:
            self._counts = self._structure.plus_observed(self._kernel.counts())
        return self._counts
