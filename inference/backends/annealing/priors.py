"""Anneal tables and draws by loosening their priors, with the tables integrated out.

At an inverse temperature b each prior's cells are divided by b. At zero that pins the tables, so the hidden
draws are easy to take. Every stage is an ordinary model, which the usual Gibbs kernels sweep.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from inference.backends.annealing.rounds import N_RUNS
from inference.backends.gibbs.sampler import choose_kernel
from inference.structure.broadcast import compact
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Structure, Table, UnsupportedProgram, count
from inference.summing.rows import by_unit
from inference.summing.terms import at_naturals

COST_OF_A_CALL, COST_OF_A_CELL, COST_OF_A_DRAW = 1.5e5, 15, 15
LEAST_THREADED_WORK = 1e6


class PriorPath:
    """For a structure with no hyperparameters."""

    name, log_range = "annealed importance sampling", 16.0

    def __init__(self, structure: Structure, workers: int) -> None:
        self._structure, self._kernel = structure, choose_kernel(structure)
        used = {draw.table.name for draw in structure.incomplete}
        self._tables = [table for table in structure.tables if table.name in used]
        self._observed = {t.name: structure.observed_counts.get(t.name, 0.0) for t in self._tables}
        self._pinned = {t.name: t.family.mode(t.prior + self._observed[t.name]) for t in self._tables}
        self._naturals = {t.name: t.ruled_out(t.family.natural(self._pinned[t.name])) for t in self._tables}
        self._sums = None
        with suppress(UnsupportedProgram):
            self._sums = by_unit(structure)
        of_a_run = COST_OF_A_CALL + COST_OF_A_CELL * sum(table.prior.size for table in self._tables)
        of_a_run += sum(draw.size * (COST_OF_A_DRAW + draw.n_values / 2) for draw in structure.hidden)
        of_a_run += COST_OF_A_DRAW * sum(draw.size for draw in structure.incomplete if draw.parents)
        self.work, self._workers = N_RUNS * of_a_run, workers if of_a_run > LEAST_THREADED_WORK else 1

    def anneal(
        self, betas: np.ndarray, rng: np.random.Generator, on_step: Callable[[], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        structure, rngs, spreads = self._structure, rng.spawn(N_RUNS), []
        logs, kernels = np.zeros(N_RUNS), []
        for run, own in enumerate(rngs):
            logs[run], hidden = self._start(own)
            kernels.append(self._kernel(hidden))
        logs += structure.collapsed_log_density(structure.tables, structure.plus_observed({}))
        before = None
        with ThreadPoolExecutor(self._workers) as pool:
            for beta in betas[1:]:
                cells = {table.name: self._cells(table, beta) for table in self._tables}
                tables = {t.name: self._with_prior(t, cells[t.name]) for t in self._tables}
                step = partial(self._step, before, cells, tables)
                gains = np.array(list((pool.map if self._workers > 1 else map)(step, kernels, rngs)))
                logs, before = logs + gains, cells
                spreads.append(gains.std())
                on_step()
        return logs, np.array(spreads)

    def _step(
        self, before: Arrays | None, cells: Arrays, tables: dict[str, Table], kernel: Any, rng: Any
    ) -> float:
        """The log weight of loosening the priors. A sweep under the new ones follows."""
        gain, all_counts = 0.0, kernel.counts()
        for table in self._tables:
            counts, name = all_counts[table.name], table.name
            counts = counts.toarray() if sparse.issparse(counts) else counts
            gain += table.family.log_evidence(cells[name], counts)
            if before is None:
                gain -= float(np.sum(counts * self._naturals[name]))
            else:
                gain -= table.family.log_evidence(before[name], counts)
        for _ in kernel.sweep(rng, tables, 1.0):
            pass
        return gain

    def _cells(self, table: Table, beta: float) -> np.ndarray:
        """The data that need no inference count as a part of the prior."""
        cells = compact(table.prior) + self._observed[table.name]
        return np.broadcast_to(np.where(cells > ZERO, cells / beta, cells), table.prior.shape)

    def _with_prior(self, table: Table, cells: np.ndarray) -> Table:
        """A kernel adds those data for itself."""
        return replace(table, prior=np.broadcast_to(compact(cells) - self._observed[table.name], cells.shape))

    def _start(self, rng: np.random.Generator) -> tuple[float, Arrays]:
        """Hidden values under the pinned tables, with their log weight."""
        if self._sums:
            natural = at_naturals(self._naturals)
            return float(self._sums.total_log_likelihood(natural)), self._sums.draw_hidden(natural, rng)
        # They cannot be summed over, so they are drawn forwards, and weighed by the data.
        structure, hidden, log = self._structure, dict[str, np.ndarray](), 0.0
        rows = self._pinned | {table.name: table.prior for table in structure.known}
        for draw in structure.hidden:
            table, row = rows[draw.table.name], draw.flat_rows(hidden)
            hidden[draw.name] = draw.table.family.draw_values(rng, table, row)
            if draw.clamped is not None:
                is_seen, flat = draw.clamped >= 0, table.reshape(-1, draw.n_values)
                hidden[draw.name][is_seen] = draw.clamped[is_seen]
                log += np.log(flat[row[is_seen], draw.clamped[is_seen]]).sum()
        for draw in (each for each in structure.incomplete if each.observed is not None):
            name = draw.table.name
            log += np.sum(count((draw,), hidden)[name] * draw.table.family.natural(rows[name]))
        return log, hidden
