"""Searches over graphs. A graph is a boolean matrix in which `edges[child, parent]` marks an edge."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inference.base.compiled import kernel
from inference.base.pacing import pace
from inference.graph_search.scores import FamilyScores

MAX_TABLE_ENTRIES = 1_000_000
"""No search gives a node a parent that would take its table past this."""
_TIE = 1e-6
"""Equivalent graphs score the same but for rounding, which must not choose between them."""
_WAIT = "The search", "Use fewer columns, rows or restarts, or set max_parents."
_MOVES_PER_NODE, _MOVES_PER_RESTART = 2, 10
"""Rough counts, by which progress is told. A restart also waits out its tabu length."""

type Advance = Callable[[], None]


@dataclass(frozen=True)
class Constraints:
    """`required` has no cycle, and its edges stay whatever `allowed` says."""

    required: np.ndarray
    allowed: np.ndarray
    max_parents: int


class _Position:
    """A graph, with what adding or removing each edge would gain: minus infinity where it is ruled out."""

    def __init__(self, scores: FamilyScores, constraints: Constraints, on_node: Advance) -> None:
        self._scores, self._constraints = scores, constraints
        self.edges = constraints.required.copy()
        self.gains = np.empty(self.edges.shape)
        self.family_scores = np.empty(len(self.edges))
        self._known_gains: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}
        for node in range(len(self.edges)):
            self._refresh(node)
            on_node()

    def toggle(self, child: int, parent: int) -> None:
        self.edges[child, parent] ^= True
        self._refresh(child)

    def move_to(self, edges: np.ndarray) -> None:
        changed = (edges != self.edges).any(axis=1).nonzero()[0].tolist()
        self.edges[:] = edges
        for node in changed:
            self._refresh(node)

    def _refresh(self, node: int) -> None:
        family = node, tuple(self.edges[node].nonzero()[0].tolist())
        if family not in self._known_gains:
            self._known_gains[family] = self._gains_of(*family)
        self.gains[node], self.family_scores[node] = self._known_gains[family], self._scores.of(*family)

    def _gains_of(self, node: int, parents: tuple[int, ...]) -> np.ndarray:
        scores, constraints = self._scores, self._constraints
        entries = math.prod(float(scores.sizes[member]) for member in (node, *parents))
        most_states = MAX_TABLE_ENTRIES / entries if len(parents) < constraints.max_parents else 0
        is_open = constraints.allowed[node] & (scores.sizes <= most_states)
        after = np.where(is_open, scores.with_each(node, parents), -np.inf)
        for rank, parent in enumerate(parents):
            others = parents[:rank] + parents[rank + 1 :]
            after[parent] = -np.inf if constraints.required[node, parent] else scores.of(node, others)
        return after - scores.of(node, parents)


def ordered_search(scores: FamilyScores, constraints: Constraints) -> np.ndarray:
    """K2: each node takes its best further parent while that helps. `allowed` must follow an order."""
    n_nodes = len(scores.sizes)
    share = 1 / (n_nodes * (1 + _MOVES_PER_NODE))
    with pace(scores.work / share, *_WAIT) as advance:
        position = _Position(scores, constraints, lambda: advance(share))
        for node, (taken, gains) in enumerate(zip(position.edges, position.gains, strict=True)):
            while (open_gains := np.where(taken, -np.inf, gains)).max() > _TIE:
                position.toggle(node, int(np.argmax(open_gains > open_gains.max() - _TIE)))
            advance(share * _MOVES_PER_NODE)
    return position.edges


def tabu_search(
    scores: FamilyScores, constraints: Constraints, tabu_length: int, restarts: int, rng: np.random.Generator
) -> np.ndarray:
    """Climb, and then climb again from the best graph with a few neighbouring nodes cut loose."""
    n_nodes, moves_each = len(scores.sizes), _MOVES_PER_RESTART + tabu_length
    share = 1 / (n_nodes * (1 + _MOVES_PER_NODE) + restarts * moves_each)
    with pace((scores.work + n_nodes**2) / share, *_WAIT) as advance:
        position = _Position(scores, constraints, lambda: advance(share))
        best_score, best = _climb(position, tabu_length, lambda: advance(share))
        for _ in range(restarts):
            position.move_to(_shaken(best, rng) | constraints.required)
            score, edges = _climb(position, tabu_length, lambda: None)
            if score > best_score - _TIE:
                best_score, best = score, edges
            advance(share * moves_each)
    return best


def _shaken(edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Wrong directions come in clusters, which no single move undoes: clear a node and its neighbours."""
    node = rng.integers(len(edges))
    kept = ~(edges[node] | edges[:, node])
    return edges & kept & kept[:, None]


def _climb(position: _Position, tabu_length: int, on_move: Advance) -> tuple[float, np.ndarray]:
    """Take the best move, downhill if need be, until `tabu_length` in a row have found no better graph."""
    best_score = score = position.family_scores.sum()
    best = position.edges.copy()
    tabu_until = np.zeros(best.shape, np.int64)
    step = best_step = 0
    while step <= best_step + tabu_length:
        child, parent, reverse = _best_move(
            position.edges, position.gains, tabu_until, step, best_score - score
        )
        if child < 0:
            break
        position.toggle(child, parent)
        if reverse:
            position.toggle(parent, child)
        step += 1
        on_move()
        tabu_until[child, parent] = tabu_until[parent, child] = step + tabu_length
        score = position.family_scores.sum()
        if score > best_score + _TIE:
            best_score, best, best_step = score, position.edges.copy(), step
    return best_score, best


@kernel
def _distant_ancestors(edges: np.ndarray) -> np.ndarray:
    """For each node, the nodes from which a path of two or more edges leads to it."""
    n_nodes = len(edges)
    distant = np.zeros((n_nodes, n_nodes), np.bool_)
    parents_left = edges.sum(axis=1)
    ready = [node for node in range(n_nodes) if parents_left[node] == 0]
    while ready:
        parent = ready.pop()
        for child in range(n_nodes):
            if edges[child, parent]:
                for other in range(n_nodes):
                    distant[child, other] |= distant[parent, other] | edges[parent, other]
                parents_left[child] -= 1
                if parents_left[child] == 0:
                    ready.append(child)
    return distant


@kernel
def _best_move(
    edges: np.ndarray, gains: np.ndarray, tabu_until: np.ndarray, step: int, record_gain: float
) -> tuple[int, int, bool]:
    """The edge to add, remove or reverse without a cycle. A tabu move counts only if it sets a record."""
    distant = _distant_ancestors(edges)
    best_gain, best = -np.inf, (-1, -1, False)
    for child in range(len(edges)):
        for parent in range(len(edges)):
            gain, reverse = gains[child, parent], False
            if edges[child, parent]:
                if not distant[child, parent] and gains[parent, child] > 0:
                    gain, reverse = gain + gains[parent, child], True
            elif edges[parent, child] or distant[parent, child]:
                continue
            if gain > best_gain + _TIE and (tabu_until[child, parent] <= step or gain > record_gain + _TIE):
                best_gain, best = gain, (child, parent, reverse)
    return best
