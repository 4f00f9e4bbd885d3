"""For each of JAX's operations that only moves values: where in its input a place of its output came from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from inference.reading.expressions import Expression

type Place = tuple[np.ndarray, ...]
type Start = Callable[[Expression, Place, int], np.ndarray]
"""The values, at a place, of an index into an axis of the operation's first input."""
type Origin = tuple[Expression, Place]

ORIGIN = np.array(0)


def broadcast_to(place: Place, source: Expression | tuple[int, ...]) -> Place:
    """The place in an array that is broadcast from the right."""
    shape = source if isinstance(source, tuple) else source.shape
    own = place[len(place) - len(shape) :]
    return tuple(each if size > 1 else ORIGIN for each, size in zip(own, shape, strict=True))


def pieces(node: Expression, place: Place) -> tuple[np.ndarray, list[Origin]]:
    """Of an array that is pieced together: the piece that each entry is from, and its place in each piece."""
    if node.operation == "pad":
        source, inside, moved = node.inputs[0], np.array(True), []
        for each, size, (low, _, gap) in zip(place, source.shape, node.params["padding_config"], strict=True):
            own, rest = np.divmod(each - low, gap + 1)
            inside = inside & (rest == 0) & (own >= 0) & (own < size)
            moved.append(np.asarray(own).clip(0, size - 1))
        return np.asarray(inside), [(node.inputs[1], ()), (source, tuple(moved))]
    axis = node.params["axis" if node.operation == "stack" else "dimension"]
    before, along, after = place[:axis], place[axis], place[axis + 1 :]
    if node.operation == "stack":
        return along, [(each, before + after) for each in node.inputs]
    inputs = [each for each in node.inputs if each.shape[axis]]
    starts = np.cumsum([0, *(each.shape[axis] for each in inputs)])
    return np.asarray(np.searchsorted(starts, along, "right") - 1), [
        (each, (*before, np.asarray(np.clip(along - start, 0, size - 1)) if size > 1 else ORIGIN, *after))
        for each, start, size in zip(inputs, starts, np.diff(starts), strict=False)
    ]


def _shifted(start: Any, offset: np.ndarray, length: int, stride: int = 1) -> np.ndarray:
    if length == 1:
        return np.asarray(start)
    return offset if stride == 1 and not np.any(start) else np.asarray(start + stride * offset)


def _broadcast(node: Expression, place: Place, _: Start) -> Origin:
    kept = tuple(place[axis] for axis in node.params["broadcast_dimensions"])
    return node.inputs[0], broadcast_to(kept, node.inputs[0])


def _reshaped(node: Expression, place: Place, _: Start) -> Origin:
    source = node.inputs[0]
    order = (node.operation == "reshape" and node.params["dimensions"]) or range(len(source.shape))
    shape = [source.shape[axis] for axis in order]
    # Axes are regrouped in the shortest runs that hold equally many entries, which keeps coordinates small.
    theirs, own = [axis for axis, size in enumerate(node.shape) if size > 1], [ORIGIN] * len(shape)
    ours = [axis for axis, size in enumerate(shape) if size > 1]
    while ours:
        run, their_run = [ours.pop(0)], [theirs.pop(0)]
        while gap := np.prod([shape[i] for i in run]) - np.prod([node.shape[i] for i in their_run]):
            their_run.append(theirs.pop(0)) if gap > 0 else run.append(ours.pop(0))
        flat: Any = place[their_run[0]]
        for axis in their_run[1:]:
            flat = flat * node.shape[axis] + place[axis]
        for axis in run[:0:-1]:
            flat, own[axis] = map(np.asarray, np.divmod(flat, shape[axis]))
        own[run[0]] = np.asarray(flat)
    return source, tuple(own[axis] for axis in np.argsort(order))


def _transposed(node: Expression, place: Place, _: Start) -> Origin:
    return node.inputs[0], tuple(place[axis] for axis in np.argsort(node.params["permutation"]))


def _reversed(node: Expression, place: Place, _: Start) -> Origin:
    axes = node.params["dimensions"]
    return node.inputs[0], tuple(
        np.asarray(node.shape[axis] - 1 - each) if axis in axes else each for axis, each in enumerate(place)
    )


def _tiled(node: Expression, place: Place, _: Start) -> Origin:
    return node.inputs[0], tuple(map(np.asarray, map(np.mod, place, node.inputs[0].shape)))


def _sliced(node: Expression, place: Place, _: Start) -> Origin:
    strides = node.params["strides"] or [1] * len(place)
    return node.inputs[0], tuple(map(_shifted, node.params["start_indices"], place, node.shape, strides))


def _split(node: Expression, place: Place, _: Start) -> Origin:
    axis = node.params["axis"]
    if node.operation == "unstack":
        return node.inputs[0], (*place[:axis], np.array(node.output), *place[axis:])
    moved = _shifted(sum(node.params["sizes"][: node.output]), place[axis], node.shape[axis])
    return node.inputs[0], (*place[:axis], moved, *place[axis + 1 :])


def _sliced_dynamically(node: Expression, place: Place, start: Start) -> Origin:
    starts = [start(index, (), axis) for axis, index in enumerate(node.inputs[1:])]
    return node.inputs[0], tuple(map(_shifted, starts, place, node.shape))


def _gathered(node: Expression, place: Place, start: Start) -> Origin:
    (source, indices), numbers = node.inputs, node.params["dimension_numbers"]
    batch = tuple(each for axis, each in enumerate(place) if axis not in numbers.offset_dims)
    starts = {
        axis: start(indices, (*batch, np.array(i)), axis) for i, axis in enumerate(numbers.start_index_map)
    }
    for axis, i in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True):
        starts[axis] = batch[i]
    offsets = iter(place[axis] for axis in numbers.offset_dims)
    return source, tuple(
        starts.get(axis, ORIGIN)
        if axis in (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
        else _shifted(starts.get(axis, ORIGIN), next(offsets), length)
        for axis, length in enumerate(node.params["slice_sizes"])
    )


MOVEMENTS: dict[str, Callable[[Expression, Place, Start], Origin]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshaped,
    "squeeze": _reshaped,
    "transpose": _transposed,
    "rev": _reversed,
    "tile": _tiled,
    "slice": _sliced,
    "split": _split,
    "unstack": _split,
    "dynamic_slice": _sliced_dynamically,
    "gather": _gathered,
}
