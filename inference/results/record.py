"""What a chain leaves behind: a few stored draws, running means, and traces of every step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from inference.base.snapshots import part_of, under
from inference.results.labels import exchangeable_labels
from inference.structure.estimates import Estimates, RunningSum
from inference.structure.graph import Arrays, Structure, UnsupportedProgram
from inference.summing.enumeration import Enumeration
from inference.summing.rows import RowSummation, by_unit

N_PROBES = 8
MOST_PROBE_WORK = 2**22


class Plan:
    """How the chains of one run record themselves, and the arrays that hold their draws."""

    def __init__(self, structure: Structure, chains: int, draws: int, memory: float) -> None:
        self.structure, self.chains, self.asked = structure, chains, draws
        self.labels = exchangeable_labels(structure)
        cells = sum(math.prod(table.shape) for table in structure.unknowns)
        bytes_per_draw = max(4 * cells * chains, 1)
        self.kept = max(1, min(draws, int(memory // bytes_per_draw)))
        self.draws = {t.name: np.empty((chains, self.kept, *t.shape), np.float32) for t in structure.unknowns}
        self.thinning_note = (
            f"Each chain stores {self.kept:,} of its {draws:,} draws, evenly spaced, as a draw of all "
            f"chains takes {bytes_per_draw / 1e6:,.3g} MB and the budget is memory={memory:.3g} bytes. "
            "Means and traces use every step."
            if self.kept < draws
            else ""
        )
        self.probes = _probes(structure)
        self.match_every = _steps_between_matches(
            structure, cells, max((len(each.kinds) for each in self.labels), default=0)
        )


def fits_plan(snapshot: Arrays, plan: Plan) -> bool:
    """Whether a saved chain followed the labels that this plan does. Format 1 decided some otherwise."""
    return len(part_of(snapshot, "order")) == len(plan.labels)


def _steps_between_matches(structure: Structure, cells: int, n_labels: int) -> int:
    """Every step on small data. Labels of large data barely move, so matching gets under 5% of the time."""
    n_hidden = sum(draw.size for draw in structure.hidden)
    inertia = min(n_hidden // (1000 * max(n_labels, 1)), 10)
    return max(inertia, math.ceil(cells * (n_labels + 40) / (5 * max(n_hidden, 400_000))))


def _probes(structure: Structure) -> Enumeration | RowSummation | None:
    """A few fixed parts of the data, whose probability does not depend on labels."""
    try:
        whole = by_unit(structure)
    except UnsupportedProgram:
        return None
    n_probes = min(N_PROBES, whole.n_units)
    middles = (np.arange(n_probes) + 0.5) * whole.n_units // max(n_probes, 1)
    probes = by_unit(whole.subset(middles.astype(int)))
    return probes if n_probes and probes.work <= MOST_PROBE_WORK else None


class Record:
    def __init__(self, plan: Plan, chain: int) -> None:
        self._plan = plan
        self.draws = {name: draws[chain] for name, draws in plan.draws.items()}
        self.traces: dict[str, list] = defaultdict(list)
        self.stored_steps: list[int] = []
        """For each stored draw, its place in the traces."""
        self.n_steps = 0
        self.switches = [0] * len(plan.labels)
        self.converged = True
        """Whether an optimiser met its stopping rule."""
        self._orders = [np.arange(len(labels.kinds)) for labels in plan.labels]
        self._sums: dict[str, RunningSum] = {}
        self._n_summed = self._n_offered = 0
        self.position = 0
        """How many steps a Markov chain had taken at its last pause, warm-up included."""
        self.state: Callable[[], Arrays] = dict
        """Gives what the chain needs to carry on from that pause. Empty if it cannot."""
        self.on_pause: Callable[[], None] = lambda: None
        self.is_finished = False

    def pause(self, position: int, state: Callable[[], Arrays]) -> None:
        """The chain is between two steps."""
        self.position, self.state = position, state
        self.on_pause()

    def finish(self) -> None:
        self.state, self.is_finished = self.state().copy, True
        self.on_pause()

    def bookkeeping(self) -> Arrays:
        """All of `snapshot` that a tree's tables and traces do not hold."""
        counters = (
            self.position,
            self.n_steps,
            self._n_summed,
            self._n_offered,
            self.converged,
            *self.switches,
        )
        return (
            {"counters": np.array(counters), "stored_steps": np.array(self.stored_steps, int)}
            | under("order", {str(i): order for i, order in enumerate(self._orders)})
            | under("chain", self.state())
        )

    def snapshot(self) -> Arrays:
        return (
            self.bookkeeping()
            | {"is_finished": np.array(self.is_finished)}
            | under("draws", {name: draws[: len(self.stored_steps)] for name, draws in self.draws.items()})
            | under("sums", {name: total.peek() for name, total in self._sums.items()})
            | under("traces", {name: np.array(trace) for name, trace in self.traces.items()})
        )

    def restore(self, snapshot: Arrays) -> None:
        """A chain that does not fit the plan runs again."""
        if not fits_plan(snapshot, self._plan):
            return
        counters = snapshot["counters"].tolist()
        self.position, self.n_steps, self._n_summed, self._n_offered, converged, *self.switches = counters
        self.converged, self.is_finished = bool(converged), bool(snapshot["is_finished"])
        self.stored_steps, self.state = snapshot["stored_steps"].tolist(), part_of(snapshot, "chain").copy
        self._orders = [snapshot[f"order.{i}"] for i in range(len(self._orders))]
        self.traces |= {name: list(trace) for name, trace in part_of(snapshot, "traces").items()}
        for name, draws in part_of(snapshot, "draws").items():
            self.draws[name][: len(draws)] = draws
        self._sums = {name: RunningSum(np.asarray(each)) for name, each in part_of(snapshot, "sums").items()}

    def score(self, objective: str) -> float:
        """The objective at the stored draws, which an optimiser makes only at its end."""
        trace = self.traces[objective]
        return float(np.mean(trace[self.stored_steps[0] :]))

    def move_means_to(self, means: Arrays) -> None:
        """Write the running means, and free their sums."""
        for name, mean in means.items():
            np.divide(self._sums.pop(name).dense(), self._n_summed, out=mean)
        self._relabel(means)

    def trace(self, statistics: Mapping[str, float], means: Estimates) -> None:
        """Note one step's label-free quantities."""
        for name, value in statistics.items():
            self.traces[name].append(value)
        if self._plan.probes:
            probes = self._plan.probes.log_likelihood(
                lambda table, index: means[table.name].natural_at(index)
            )
            self.traces["probe_log_likelihood"].append(probes)
        self.n_steps += 1

    def average(self, means: Estimates) -> None:
        """Match one step's conditional means with the running means, and add them in."""
        if not self._sums:
            self._sums = {name: mean.empty_sum() for name, mean in means.items()}
        elif self._plan.labels and self._n_summed % self._plan.match_every == 0:
            self._follow_labels({name: mean.dense() for name, mean in means.items()})
        for name, mean in means.items():
            mean.add_to(self._sums[name])
        self._n_summed += 1

    def _follow_labels(self, means: Arrays) -> None:
        """The sums take the chain's present labels, and the orders lead back to its first ones."""
        for i, labels in enumerate(self._plan.labels):
            if not labels.draw:
                continue
            sums = {name: total.dense() for name, total in self._sums.items()}
            order = labels.match(sums, means, self._n_summed)
            if np.any(order != np.arange(len(order))):
                labels.permute(sums, order)
                self._orders[i] = np.argsort(order)[self._orders[i]]
                self.switches[i] += 1

    def offer(self, draw: Callable[[], Arrays]) -> None:
        """One of the draws asked for. Those that fit the budget are made and stored, evenly spaced."""
        self._n_offered += 1
        if self._n_offered * self._plan.kept // self._plan.asked > len(self.stored_steps):
            self.store(draw())

    def store(self, draw: Arrays) -> None:
        place = {name: draws[len(self.stored_steps), ...] for name, draws in self.draws.items()}
        for name, value in draw.items():
            place[name][...] = value
        self._relabel(place)
        self.stored_steps.append(self.n_steps - 1)

    def _relabel(self, tables: Arrays) -> None:
        for labels, order in zip(self._plan.labels, self._orders, strict=True):
            labels.permute(tables, order)
