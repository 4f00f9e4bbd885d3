"""The exact posterior: a closed form where all is observed, and a sum where few values are hidden."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from inference.results.labels import exchangeable_labels
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.structure.estimates import Estimate, posterior_means
from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Structure, UnsupportedProgram, count, draw_tables

MOST_WORK = 10**8
"""Joint values of the hidden draws, times the tables' cells and the draws' elements."""

WORK_PER_CHUNK = 2**20


def is_summable(structure: Structure, most_work: int) -> bool:
    log_states = _log_states(structure)
    return not log_states or log_states + math.log10(_work_of_a_state(structure)) <= math.log10(most_work)


def _gaps(structure: Structure) -> Arrays:
    return {
        d.name: np.arange(d.size) if d.clamped is None else np.flatnonzero(d.clamped < 0)
        for d in structure.hidden
    }


def _log_states(structure: Structure) -> float:
    gaps = _gaps(structure)
    return sum(len(gaps[draw.name]) * math.log10(draw.n_values) for draw in structure.hidden)


def _work_of_a_state(structure: Structure) -> int:
    cells = sum(table.prior.size for table in (*structure.tables, *structure.known))
    return cells + sum(draw.size for draw in structure.incomplete)


class ExactSampler(Sampler):
    objective, kind = "log_evidence", "exact"

    def __init__(self, structure: Structure, n_draws: int) -> None:
        super().__init__(structure)
        for hyper in structure.hypers:
            raise UnsupportedProgram(hyper.name, "a hyperparameter has no exact posterior; use Gibbs or NUTS")
        self._draws = n_draws
        self._gaps, self._tables = _gaps(structure), (*structure.tables, *structure.known)
        self._work = _work_of_a_state(structure)
        if not is_summable(structure, MOST_WORK):
            raise ValueError(
                f"The hidden draws have about 10^{_log_states(structure):.0f} joint values, and Exact can "
                f"sum at most {MOST_WORK // self._work:,} for tables of this size. Use Gibbs or NUTS."
            )
        self._n_states = math.prod(draw.n_values ** len(self._gaps[draw.name]) for draw in structure.hidden)
        log_joint = np.concatenate([self._log_joint(counts) for _, counts in self._chunks()])
        self.log_evidence = float(logsumexp(log_joint))
        self._weights = np.exp(log_joint - self.log_evidence)
        # Labels that nothing tells apart would all have one mean, so their matched draws are averaged.
        self._means = None if exchangeable_labels(structure) else self._exact_means()

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        structure = self.structure
        for state in rng.choice(self._n_states, self._draws, p=self._weights / self._weights.sum()):
            hidden = {name: values[0] for name, values in self._hidden(np.array([state])).items()}
            counts = structure.plus_observed(count(structure.incomplete, hidden))
            if not self._means or not record.n_steps:
                means = self._means or posterior_means(structure.tables, counts)
                record.trace({self.objective: self.log_evidence}, means)
                record.average(means)
            record.offer(lambda counts=counts: draw_tables(structure.tables, rng, counts))  # type: ignore[misc]
            try:
                yield 1 / self._draws
            except GeneratorExit:
                if not record.stored_steps:
                    record.store(draw_tables(structure.tables, rng, counts))
                return

    def _hidden(self, states: np.ndarray) -> Arrays:
        """The hidden values that some states number, states first."""
        hidden = {}
        for draw in self.structure.hidden:
            hidden[draw.name] = np.tile(
                np.zeros(draw.size, int) if draw.clamped is None else draw.clamped, (len(states), 1)
            )
            for element in self._gaps[draw.name] if draw.n_values > 1 else ():
                states, hidden[draw.name][:, element] = np.divmod(states, draw.n_values)
        return {name: values.clip(0) for name, values in hidden.items()}

    def _chunks(self) -> Iterator[tuple[np.ndarray, Arrays]]:
        """Some states at a time, with every table's counts in each."""
        step, observed = max(1, WORK_PER_CHUNK // self._work), self.structure.observed_counts
        for first in range(0, self._n_states, step):
            states = np.arange(first, min(first + step, self._n_states))
            hidden, state = self._hidden(states), np.arange(len(states))[:, None]
            counts = {
                t.name: np.zeros((len(states), *t.prior.shape)) + observed.get(t.name, 0)
                for t in self._tables
            }
            for draw in self.structure.incomplete:
                for cell, amount in draw.table.family.cells(draw.value(hidden)):
                    np.add.at(counts[draw.table.name], (state, *draw.rows(hidden), np.asarray(cell)), amount)
            yield states, counts

    def _log_joint(self, counts: Arrays) -> np.ndarray:
        by_row = (t.family.log_evidence_by_row(t.prior, counts[t.name]) for t in self._tables)
        parts = [rows.reshape(len(rows), -1).sum(axis=1) for rows in by_row]
        for table in self._tables:
            if table.has_zeros:
                incomplete = counts[table.name] - self.structure.observed_counts.get(table.name, 0)
                parts.append(LOG_ZERO * incomplete[:, table.prior <= ZERO].sum(axis=1))
        return np.sum(parts, axis=0) + self.structure.log_constant

    def _exact_means(self) -> dict[str, Estimate]:
        means = {table.name: np.zeros(table.shape) for table in self.structure.tables}
        for states, counts in self._chunks():
            for table in self.structure.tables:
                means[table.name] += np.tensordot(
                    self._weights[states], table.family.mean(table.posterior(counts)), 1
                )
        return {table.name: Estimate(table, means[table.name]) for table in self.structure.tables}
