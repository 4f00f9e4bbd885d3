from itertools import combinations, pairwise

import numpy as np
import pytest

from ppl_models.layout.layers import around, depths
from ppl_models.layout.placing import lay_out

HOMES = [(), ("a",), ("a", "b"), ("a", "b", "c"), ("a", "d"), ("e",), ("e", "b"), ("f",)]


def apart(one, other):
    return (np.less(one[2:], other[:2]) | np.less(other[2:], one[:2])).any()


def holds(outer, inner):
    return (np.less(outer[:2], inner[:2]) & np.less(inner[2:], outer[2:])).all()


@pytest.mark.parametrize("n_homes", [1, len(HOMES)])
@pytest.mark.parametrize("seed", range(12))
def test_frames_hold_just_their_boxes_and_edges_go_down_between_boxes(seed, n_homes):
    rng, nodes = np.random.default_rng(seed), [f"n{index}" for index in range(15)]
    parents = {node: [p for p in nodes[:rank] if rng.random() < seed / 30] for rank, node in enumerate(nodes)}
    sizes = {node: rng.integers(20, 150, 2) for node in nodes}
    homes = {node: HOMES[rng.integers(n_homes)] for node in nodes}
    layout = lay_out(
        parents, sizes, homes, {frame: (16, 90) for home in homes.values() for frame in around(home)}
    )
    rooms, frames = layout.rooms, layout.frames
    assert all(holds((0, 0, *layout[:2]), each) for each in [*rooms.values(), *frames.values()])
    assert all(apart(*pair) for pair in combinations(rooms.values(), 2))
    for path, frame in frames.items():
        for node, room in rooms.items():
            assert (holds if path in around(homes[node]) else apart)(frame, room)
            assert apart((frame[2] - 16, frame[3] - 90, *frame[2:]), room)
    for outer, inner in combinations(sorted(frames), 2):
        assert (holds if outer in around(inner) else apart)(frames[outer], frames[inner])
    assert set(layout.routes) == {(parent, node) for node in nodes for parent in parents[node]}
    for edge, route in layout.routes.items():
        assert all(upper[1] <= lower[1] for upper, lower in pairwise(route))
        touched = {node for node, room in rooms.items() if not all(apart(room, point * 2) for point in route)}
        assert touched == set(edge)


def test_edges_are_as_short_as_can_be_and_loose_parts_start_at_the_top():
    parents = {"a": [], "b": ["a"], "c": ["b"], "late": [], "d": ["c", "late"], "alone": []}
    assert list(depths(parents, dict.fromkeys(parents, ())).values()) == [0, 1, 2, 2, 3, 0]


def test_one_box_fills_the_page():
    assert lay_out({"a": []}, {"a": (30, 20)})[:3] == (46, 36, {"a": (8, 8, 38, 28)})
