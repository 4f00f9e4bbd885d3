"""A junction tree, compiled once from the graph and then used with any tables and any rows.

It has a clique for each node, in which that node is summed out (a bucket tree: Kask et al. 2005). A node
that every row of a batch observes is cut out of all its cliques, so evidence makes a query cheaper.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from inference.base.compiled import fresh_seed
from inference.junction.batches import propagate
from inference.junction.elimination import Cliques, best_cliques, joined
from inference.junction.families import Families, Tables, starts
from inference.junction.layout import WorkLayout, lay_out
from inference.junction.passes import SKIPPED
from inference.junction.plan import make_plan

MEMORY_LIMIT = 1_500_000_000
"""The bytes that one call may work in."""
CACHED_ENTRIES = 2**19
"""Rows are taken as many at a time as keep the work array about this long."""
LEAST_LANES, MOST_LANES = 8, 64
GENERAL_USES = 8
"""A tree of all the nodes is kept for many queries, so it is worth a longer search."""

NO_NUMBERS, NO_PLACES, NO_SEED = np.empty(0), np.empty(0, np.int64), np.uint64(0)
NO_MARGINALS, NO_ROWS = np.empty((0, 0)), np.empty((0, 0), np.int32)


class TooLarge(MemoryError):
    """Raised before the memory is taken."""


def too_large(amount: str) -> TooLarge:
    return TooLarge(
        f"Exact inference would need {amount} GB, and the limit is {MEMORY_LIMIT / 1e9:g} GB. Ask about "
        "fewer nodes, or query by sampling: method='likelihood_weighting', 'gibbs' or 'forward'."
    )


class Batch(NamedTuple):
    """Rows that have been checked and laid out for one tree, to be used with many tables."""

    tree: "JunctionTree"
    rows: np.ndarray
    layout: WorkLayout
    entries: int
    """The length of the work array for one row, which is also a measure of its time."""

    @property
    def n_bytes(self) -> int:
        return 8 * (self.entries + self.layout.n_offsets)


class JunctionTree:
    """Exact answers for batches of rows. Calls release the GIL and share nothing, so threads may share it.

    By default it serves any rows. It can be smaller if it holds only the tables of `nodes`, or if the
    nodes `given` will never have a gap. `last` are summed out last, as `most_probable` needs of the nodes
    that it is to choose, and with `together` they share a clique, as `joint` needs.
    """

    def __init__(
        self,
        families: Families,
        nodes: Collection[int] | None = None,
        given: Collection[int] = (),
        last: Collection[int] = (),
        *,
        together: bool = False,
        cliques: Cliques | None = None,
    ) -> None:
        uses = GENERAL_USES if nodes is None else 1
        nodes = range(len(families)) if nodes is None else nodes
        if not nodes or not 0 <= min(nodes) <= max(nodes) < len(families):
            raise ValueError(f"A tree needs some of the nodes 0 to {len(families) - 1}.")
        groups: list[Collection[int]] = [families.members[node] for node in nodes]
        members = {member for group in groups for member in group}
        free = set(nodes).difference(given)
        if cliques is None:
            graph = joined([*groups, last] if together else groups, free)
            cliques = best_cliques(graph, families.sizes, frozenset(last), uses)
        if cliques is None:
            raise too_large("more than 100,000")
        self.families, self.free, self.together = families, frozenset(cliques), together
        self.cliques = cliques
        self.last = [node for node in cliques if node in last]
        self.given = np.array(sorted(members - self.free), np.int64)
        self.left_out = np.array(sorted(set(range(len(families))) - self.free), np.int64)
        self.plan = make_plan(families, nodes, cliques)

    def prepare(self, rows: np.ndarray | Batch) -> Batch:
        if isinstance(rows, Batch):
            return rows if rows.tree is self else self.prepare(rows.rows)
        rows, live = self.families.checked_rows(rows)
        if len(self.given) and live[self.given].max() > 1:
            raise ValueError("The rows have a gap at a node that this tree takes as given.")
        entries, *places = lay_out(self.plan, live)
        return Batch(self, rows, WorkLayout(live, *places), entries)

    def log_probability(self, tables: Tables, rows: np.ndarray | Batch) -> np.ndarray:
        """The log of the tables' product summed over each row's gaps: -inf for an impossible row."""
        return self._run(tables, self.prepare(rows))[0]

    def expected_counts(
        self, tables: Tables, rows: np.ndarray | Batch, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and each table entry's expected count over the rows that are possible."""
        batch, counts = self.prepare(rows), np.zeros(self.families.n_entries)
        if weights is None:
            weights = NO_NUMBERS
        elif np.shape(weights) != (len(batch.rows),) or not np.isfinite(weights).all():
            raise ValueError(f"weights must be {len(batch.rows)} finite numbers, one for each row.")
        return self._run(tables, batch, np.ascontiguousarray(weights, np.float64), counts)[0], counts

    def draw(
        self, tables: Tables, rows: np.ndarray | Batch, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and the rows with their gaps drawn jointly. An impossible row keeps its gaps."""
        batch = self.prepare(rows)
        filled = np.empty_like(batch.rows)
        return self._run(tables, batch, filled=filled, seed=fresh_seed(rng))[0], filled

    def most_probable(self, tables: Tables, rows: np.ndarray | Batch) -> tuple[np.ndarray, np.ndarray]:
        """The rows with the best joint state of `last`, or else of all gaps, after its log probability."""
        batch = self.prepare(rows)
        filled, first = np.empty_like(batch.rows), self._clique_of(self.last[0]) if self.last else 0
        return self._run(tables, batch, filled=filled, maximise_from=first)[0], filled

    def marginals(
        self, tables: Tables, rows: np.ndarray | Batch, nodes: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and the posteriors of `nodes` one below another, with a column for each row."""
        batch, sizes = self.prepare(rows), self.families.axes.sizes
        if nodes is None:
            place = self.families.state_starts[:-1]
            n_states = self.families.state_starts[-1]
        else:
            begins = starts(sizes[list(nodes)])
            place, n_states = np.full(len(sizes), SKIPPED), begins[-1]
            place[list(nodes)] = begins[:-1]
        if len(self.left_out) and ((place != SKIPPED) & (batch.layout.live > 1))[self.left_out].any():
            raise ValueError("This tree leaves out a node that is asked about.")
        marginals = np.zeros((n_states, len(batch.rows)))
        return self._run(tables, batch, place=place, marginals=marginals)[0], marginals

    def joint(self, tables: Tables, row: np.ndarray | Batch) -> tuple[float, np.ndarray]:
        """One row's log probability, and its posterior with an axis for each of `self.last`."""
        batch = self.prepare(row)
        shape = batch.layout.live[self.last]
        if not (self.together and self.last) or len(batch.rows) != 1:
            raise ValueError("A joint query takes one row, and a tree with its nodes last and together.")
        place = np.full(len(self.families), SKIPPED)
        place[self.last] = 0
        unused = np.zeros((max(self.families.sizes), 1))
        log_probability, work = self._run(tables, batch, place=place, marginals=unused)
        if shape.max() == 1:
            return log_probability[0], np.ones(shape)
        begin = batch.layout.start[self._clique_of(self.last[np.argmax(shape > 1)])]
        return log_probability[0], work[begin : begin + shape.prod()].reshape(shape).copy()

    def _clique_of(self, node: int) -> int:
        return int(np.argmax((self.plan.node == node) & ~self.plan.is_table))

    def _run(
        self,
        tables: Tables,
        batch: Batch,
        weights: np.ndarray = NO_NUMBERS,
        counts: np.ndarray = NO_NUMBERS,
        place: np.ndarray = NO_PLACES,
        marginals: np.ndarray = NO_MARGINALS,
        filled: np.ndarray = NO_ROWS,
        maximise_from: int = 2**62,
        seed: np.uint64 = NO_SEED,
    ) -> tuple[np.ndarray, np.ndarray]:
        self.families.check_tables(tables)
        if (needed := batch.n_bytes) > MEMORY_LIMIT:
            raise too_large(f"{needed / 1e9:,.1f}")
        lanes = min(max(CACHED_ENTRIES // batch.entries // 8 * 8, LEAST_LANES), MOST_LANES)
        lanes = max(1, min(lanes, len(batch.rows), MEMORY_LIMIT // 8 // needed))
        work = np.empty(batch.entries * lanes)
        log_probability = propagate(
            *(self.families.axes, self.plan, batch.layout, tables.values, batch.rows, work, lanes),
            *(weights, counts, place, marginals, filled, maximise_from, seed),
        )
        return log_probability + tables.log_scale, work
