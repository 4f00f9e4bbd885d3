"""Lines that go round boxes. A box is its left, top, right and bottom."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

CLEARANCE = 0.09
_BEND = 0.3


def crosses(starts: np.ndarray, ends: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether each segment passes through any of the boxes."""
    starts, ends = starts[..., None, :], ends[..., None, :]
    step = np.where(ends == starts, 1e-12, ends - starts)
    first, second = (boxes[:, :2] - starts) / step, (boxes[:, 2:] - starts) / step
    enters, leaves = np.minimum(first, second).max(axis=-1), np.maximum(first, second).min(axis=-1)
    return (np.maximum(enters, 0) < np.minimum(leaves, 1)).any(axis=-1)


def route(start: np.ndarray, end: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """The points of a short line that misses the obstacles: straight, or else by their corners."""
    boxes = obstacles + CLEARANCE / 3 * np.array([-1, -1, 1, 1])
    if not crosses(start, end, boxes):
        return np.array([start, end])
    corners = (obstacles + CLEARANCE * np.array([-1, -1, 1, 1]))[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 2)
    detours = np.linalg.norm(corners - start, axis=1) + np.linalg.norm(corners - end, axis=1)
    corners = corners[np.argsort(detours, kind="stable")]
    # The nearest corners nearly always do, and all of them are far more work.
    for n_corners in (40, len(corners)):
        points = np.vstack([start, end, corners[:n_corners]])
        lengths = np.linalg.norm(points[:, None] - points, axis=2) + _BEND
        lengths[np.array([crosses(point, points, boxes) for point in points])] = np.inf
        _, before = dijkstra(lengths, indices=1, return_predecessors=True)
        if before[0] >= 0:
            break
    stops = [0]
    while stops[-1] != 1:
        stops.append(before[stops[-1]])
    return points[stops]
