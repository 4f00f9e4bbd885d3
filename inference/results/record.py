"""What a chain leaves behind: a few stored draws, running means, and traces of every step."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.base.compiled import in_place
from inference.base.snapshots import part_of, under
from inference.results.following import Follower, Watch
from inference.results.labels import ExchangeableLabels, exchangeable_labels
from inference.results.probes import Probes
from inference.results.traces import Traces
from inference.structure.estimates import Estimates, RunningSum
from inference.structure.graph import Arrays, Structure
from inference.structure.moves import VALUES

PROBES = "probe_log_likelihood"
MOST_FLOAT64, FIRST_DATA, FAR_FROM_ZERO = 2**12, 1000, 1000


class Steps(NamedTuple):
    """Some consecutive steps of a chain. Each array has them on its first axis."""

    statistics: dict[str, np.ndarray]
    means: Arrays
    """For each unknown, its conditional mean or its value."""
    draw: Callable[[np.ndarray], Arrays]
    """Draws of the unknowns at some places among the steps."""


class Plan:
    """How the chains of one run record themselves, and the arrays that hold their draws."""

    def __init__(self, structure: Structure, chains: int, draws: int, memory: float) -> None:
        self.structure, self.chains, self.asked = structure, chains, draws
        self.labels = exchangeable_labels(structure)
        cells = sum(math.prod(table.shape) for table in structure.unknowns)
        precise = _needing_float64(structure, self.labels)
        kinds = {x.name: np.dtype(float if x.name in precise else np.float32) for x in structure.unknowns}
        bytes_per_draw = max(
            chains * sum(kinds[t.name].itemsize * math.prod(t.shape) for t in structure.unknowns), 1
        )
        self.kept = max(1, min(draws, int(memory // bytes_per_draw)))
        self.draws = {
            t.name: np.empty((chains, self.kept, *t.shape), kinds[t.name]) for t in structure.unknowns
        }
        self.thinning_note = (
            f"Each chain stores {self.kept:,} of its {draws:,} draws, evenly spaced, as a draw of all "
            f"chains takes {bytes_per_draw / 1e6:,.3g} MB and the budget is memory={memory:.3g} bytes. "
            "Means and traces use every step."
            if self.kept < draws
            else ""
        )
        self.probes = Probes.of(structure)
        self.match_every = _steps_between_matches(
            structure, cells, max((len(each.kinds) for each in self.labels), default=0)
        )

    @cached_property
    def watch(self) -> Watch:
        return Watch(self.structure, self.labels)


def _needing_float64(structure: Structure, labels: list[ExchangeableLabels]) -> set[str]:
    """The small unknowns that, as a time can, may be known to more digits than float32 has."""
    gaussians = (draw for draw in structure.draws if draw.table.parts)
    far = (draw.table for draw in gaussians if np.any(np.abs(draw.value({})[:FIRST_DATA]) > FAR_FROM_ZERO))
    probabilities = {move.site for each in labels for move in each.axes if move.axis == VALUES}
    return {x.name for x in (*structure.others, *far) if math.prod(x.shape) <= MOST_FLOAT64} - probabilities


def saved_orders(snapshot: Arrays, part: str, plan: Plan) -> list[np.ndarray] | None:
    """An order for each set of labels. None if the chain followed other labels than this plan does."""
    as_drawn, saved = [np.arange(len(labels.kinds)) for labels in plan.labels], part_of(snapshot, part)
    orders = [saved[str(i)] for i in range(len(saved))] or as_drawn
    if list(map(len, orders)) != list(map(len, as_drawn)):
        return None
    if not all(map(np.array_equal, map(np.sort, orders), as_drawn)):
        raise ValueError("The saved order of a chain's labels is damaged.")
    return orders


def _steps_between_matches(structure: Structure, cells: int, n_labels: int) -> int:
    """Every step on small data. Labels of large data barely move, so matching gets under 5% of the time."""
    n_hidden = sum(draw.size for draw in structure.hidden)
    inertia = min(n_hidden // (1000 * max(n_labels, 1)), 10)
    return max(inertia, math.ceil(cells * (n_labels + 40) / (5 * max(n_hidden, 400_000))))


class Record:
    def __init__(self, plan: Plan, chain: int) -> None:
        self._plan = plan
        self.draws = {name: draws[chain] for name, draws in plan.draws.items()}
        self.traces = Traces()
        self.stored_steps = array("q")
        """For each stored draw, its place in the traces."""
        self.n_steps = 0
        self.switches = [0] * len(plan.labels)
        self.converged = True
        """Whether an optimiser met its stopping rule."""
        self.log_ratios = array("d")
        """Of the posterior to an approximation, at draws from that."""
        self._orders = [np.arange(len(labels.kinds)) for labels in plan.labels]
        """From the chain's present labels, which its sums have, to its first ones, which its draws have."""
        self._follower: Follower | None = None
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
            | ({"following": self._follower.memory.copy()} if self._follower else {})
            | under("chain", self.state())
        )

    def snapshot(self) -> Arrays:
        return (
            self.bookkeeping()
            | {"is_finished": np.array(self.is_finished), "log_ratios": np.array(self.log_ratios)}
            | under("draws", {name: draws[: len(self.stored_steps)] for name, draws in self.draws.items()})
            | under("sums", {name: total.peek() for name, total in self._sums.items()})
            | under("traces", dict(self.traces))
        )

    def restore(self, snapshot: Arrays) -> None:
        """A chain that does not fit the plan runs again."""
        if (orders := saved_orders(snapshot, "order", self._plan)) is None:
            return
        counters = snapshot["counters"].tolist()
        self.position, self.n_steps, self._n_summed, self._n_offered, converged, *switches = counters
        self.converged, self.is_finished = bool(converged), bool(snapshot["is_finished"])
        self.stored_steps = array("q", snapshot["stored_steps"].astype(np.int64).tobytes())
        self.log_ratios = array("d", snapshot.get("log_ratios", ()))
        self.state = part_of(snapshot, "chain").copy
        self._orders, self.switches = orders, switches or [0] * len(orders)
        if "following" in snapshot:
            self._follower = Follower(self._plan.watch)
            self._follower.memory[:] = snapshot["following"]
        self.traces = Traces()
        for name, trace in part_of(snapshot, "traces").items():
            if name != PROBES or self._plan.probes:
                self.traces.extend(name, trace)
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
            self.traces.extend(name, [value])
        if self._plan.probes:
            self.traces.extend(PROBES, [self._plan.probes.at(means)])
        self.n_steps += 1

    def average(self, means: Estimates) -> None:
        """Match one step's conditional means with the running means, and add them in."""
        if self._plan.structure.density:
            self._average_steps({name: mean.dense()[None] for name, mean in means.items()})
            return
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
            sums = {name: total.dense() for name, total in self._sums.items()}
            order = labels.match(sums, means, self._n_summed)
            if np.any(order != np.arange(len(order))):
                labels.permute(sums, order)
                self._orders[i] = np.argsort(order)[self._orders[i]]
                self.switches[i] += 1

    def take(self, steps: Steps, offered: np.ndarray, must_store: bool = False) -> None:
        """`trace`, `average` and `offer` for many steps, of which those at some places are draws asked for.

        The result does not depend on how a chain's steps are divided between calls.
        """
        for name, values in steps.statistics.items():
            self.traces.extend(name, values)
        n_steps = len(next(iter((steps.statistics or steps.means).values())))
        if self._plan.probes:
            self.traces.extend(PROBES, self._plan.probes.at_each(steps.means, n_steps))
        orders = self._average_steps(steps.means) if steps.means else []
        self.n_steps += n_steps
        n_stored, places = len(self.stored_steps), offered
        if not (must_store or (self._plan.kept == self._plan.asked and n_stored == self._n_offered)):
            number = np.arange(len(offered) + 1)
            room = (self._n_offered + number) * self._plan.kept // self._plan.asked
            places = offered[np.diff(np.clip(room, n_stored, n_stored + number)) > 0]
        self._n_offered += len(offered)
        if len(places):
            stored = {name: draws[n_stored : n_stored + len(places)] for name, draws in self.draws.items()}
            for name, values in steps.draw(places).items():
                stored[name][...] = values
            for labels, own in zip(self._plan.labels, orders, strict=True):
                labels.permute_each(stored, own if len(places) == n_steps else own[places])
            self.stored_steps.frombytes(
                np.add(places, self.n_steps - n_steps, dtype=np.int64).view(np.uint8).data
            )

    def _average_steps(self, means: Arrays) -> list[np.ndarray]:
        """Add steps to the running means. Gives the orders from each to the chain's first labels."""
        means = {name: np.asarray(values, float, order="C") for name, values in means.items()}
        self._sums = self._sums or {name: RunningSum(np.zeros(x.shape[1:])) for name, x in means.items()}
        sums, orders = {name: total.dense() for name, total in self._sums.items()}, []
        if self._plan.labels:
            self._follower = self._follower or Follower(self._plan.watch)
            orders = self._follower.follow(means, self._n_summed, self._orders)
        for i, (labels, own) in enumerate(zip(self._plan.labels, orders, strict=True)):
            if n_switches := _count_changes(self._orders[i], own):
                to_last = np.argsort(own[-1])
                labels.permute(sums, self._orders[i][to_last], n_summed=self._n_summed)
                means = {name: values.copy() for name, values in means.items()}
                labels.permute_each(means, own[:, to_last])
                self._orders[i] = own[-1].copy()
                self.switches[i] += n_switches
        for name, values in means.items():
            total = self._sums[name].values = np.asarray(sums[name], order="C")
            _add_rows(total.reshape(-1), values.reshape(len(values), -1))
        self._n_summed += len(next(iter(means.values()), ()))
        return orders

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


@in_place
def _add_rows(total: np.ndarray, rows: np.ndarray) -> None:
    """One by one, so that the rounding does not depend on how many come at a time."""
    for row in range(len(rows)):
        for cell in range(len(total)):
            total[cell] += rows[row, cell]


@in_place
def _count_changes(before: np.ndarray, rows: np.ndarray) -> int:
    n_changes = 0
    for row in range(len(rows)):
        differs = False
        for cell in range(len(before)):
            differs |= rows[row, cell] != (rows[row - 1, cell] if row else before[cell])
        n_changes += differs
    return n_changes
