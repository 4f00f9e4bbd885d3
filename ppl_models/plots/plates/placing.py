"""A cell of a grid for each node, such that plates are rectangles that hold their own nodes and no others.

Simulated annealing with a fixed seed shortens and untangles the edges, among such arrangements only.
"""

import numpy as np

from ppl_models.plots.plates.graph import Node

type Path = tuple[str, ...]

_STEPS_PER_NODE, _MOST_STEPS, _RESTARTS = 300, 15_000, 3
_BACKWARD, _SLANT, _CROSSING, _BLOCKED, _HEIGHT, _WIDTH, _PLATE_AREA = 2.5, 0.5, 2.5, 5.0, 0.7, 0.4, 0.1


def plate_members(nodes: list[Node]) -> dict[Path, np.ndarray]:
    """Each rectangle's mask over the nodes, outer ones first. A plate in two others is two rectangles."""
    paths = sorted({node.plates[:depth] for node in nodes for depth in range(1, len(node.plates) + 1)})
    return {path: np.array([node.plates[: len(path)] == path for node in nodes]) for path in paths}


def edge_ends(nodes: list[Node]) -> np.ndarray:
    """Edges by the places of their parent and child."""
    place = {node.name: i for i, node in enumerate(nodes)}
    pairs = [(place[parent], i) for i, node in enumerate(nodes) for parent in node.parents]
    return np.array(pairs, int).reshape(-1, 2)


def place(nodes: list[Node]) -> np.ndarray:
    """Nodes by column and row, with no column or row empty."""
    search, rng = _Search(nodes), np.random.default_rng(0)
    steps = min(_STEPS_PER_NODE * len(nodes), _MOST_STEPS)
    restarts = min(_RESTARTS, _MOST_STEPS // steps)
    return min((search.anneal(steps, rng) for _ in range(restarts)), key=search.cost)


def _compact(cells: np.ndarray) -> np.ndarray:
    cells = cells - cells.min(axis=0)
    used = np.zeros((cells.max() + 1, 2), int)
    used[cells, [0, 1]] = 1
    return used.cumsum(axis=0)[cells, [0, 1]] - 1


class _Search:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.edges = nodes, edge_ends(nodes)
        # A node is a rectangle of one cell. Two rectangles may meet only if one holds the other.
        self.groups = np.vstack([np.eye(len(nodes), dtype=bool), *plate_members(nodes).values()])
        self.apart = ~(self.groups @ self.groups.T)

    def anneal(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        best = cells = self._start()
        least = cost = self.cost(cells)
        for temperature in np.geomspace(2.5, 0.1, steps):
            tried = _compact(self._moved(cells, rng))
            if (new := self.cost(tried)) < cost + temperature * rng.exponential():
                cells, cost = tried, new
                if cost < least:
                    best, least = cells, cost
        return best

    def cost(self, cells: np.ndarray) -> float:
        inside = self.groups[:, :, None]
        low, high = np.where(inside, cells, len(cells)).min(axis=1), np.where(inside, cells, 0).max(axis=1)
        reaches = (low[:, None, 0] <= high[:, 0]) & (low[:, None, 1] <= high[:, 1])
        if (reaches & reaches.T & self.apart).any():
            return np.inf
        points = cells @ np.array([1, 1j])
        start, step = points[self.edges[:, 0]], points[self.edges[:, 1]] - points[self.edges[:, 0]]
        length = abs(step)
        # Each node in each edge's own frame: how far along it, and how far to its side.
        seen = (points - start[:, None]) / (step / length)[:, None]
        blocked = (seen.real > 0.1) & (seen.real < length[:, None] - 0.1) & (abs(seen.imag) < 0.36)
        straddles = seen.imag[:, self.edges[:, 0]] * seen.imag[:, self.edges[:, 1]] < -1e-9
        return float(
            length.sum()
            + _BACKWARD * (step.real < 0).sum()
            + _SLANT
            * ((step.real * step.imag != 0).sum() + (step.imag < 0).sum() + (step.real == 0).sum() / 2)
            + _BLOCKED * blocked.sum()
            + _CROSSING * (straddles & straddles.T).sum() / 2
            + cells.max(axis=0) @ (_WIDTH, _HEIGHT)
            + _PLATE_AREA * (high - low + 1).prod(axis=1).sum()
        )

    def _start(self) -> np.ndarray:
        """A row for each node, with a plate's rows together, is always allowed."""
        cells = np.zeros((len(self.nodes), 2), int)
        for parent, child in self.edges:
            cells[child, 0] = max(cells[child, 0], cells[parent, 0] + 1)
        cells[sorted(range(len(cells)), key=lambda i: self.nodes[i].plates), 1] = range(len(cells))
        return cells

    def _moved(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Move a node or a plate a little, or towards a neighbour. Two nodes on one cell swap."""
        chance, which, edge, *shift = rng.random(5)
        group, step = self.groups[int(which * len(self.groups))], (3 * np.array(shift)).astype(int) - 1
        leaving = self.edges[group[self.edges].sum(axis=1) == 1]
        if chance < 0.08:
            # With all that lies beyond it, which closes a gap.
            axis = int(2 * edge)
            group = cells[:, axis] >= cells[group, axis].min()
        elif chance < 0.65 and len(leaving):
            ends = leaving[int(edge * len(leaving))]
            own, other = ends if group[ends[0]] else ends[::-1]
            target = cells[other] + step * (1 + int(4 * chance))
            if chance > 0.45:
                target = self._outside(cells, own, other, step)
            step = target - cells[own]
        # On a grid of half steps, what moves can also land between two rows or columns.
        moved = 2 * cells
        moved[group] += 2 * step - (np.sign(step) if chance > 0.92 else 0)
        if group.sum() == 1:
            moved[~group & (moved == moved[group]).all(axis=1)] = 2 * cells[group]
        return moved

    def _outside(self, cells: np.ndarray, own: int, other: int, direction: np.ndarray) -> np.ndarray:
        """The first cell in a direction from one node that is past its plates, those of `own` apart."""
        held = cells[self.groups[self.groups[:, other] & ~self.groups[:, own]].any(axis=0)]
        return np.choose(direction + 1, [held.min(axis=0) - 1, cells[other], held.max(axis=0) + 1])
