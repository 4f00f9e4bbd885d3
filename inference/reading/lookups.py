"""Follow a value back through indexing, broadcasting and reshaping to where it came from.

A *place* has a coordinate for each axis of an expression. A coordinate is an integer array with an entry
for each element of the draw being read, or `CELL` for the axis of a distribution's categories, or a `Pick`
if a hidden draw decides it. Each operation that only moves values maps a place in its output to one in its
input, so every spelling of `table[a, b]` ends at the same place in the same table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from inference.reading.expressions import Expression, data_behind
from inference.structure.broadcast import compact

CELL = object()
FIRST = np.array(0)


class NotALookup(Exception):
    """The expression does more than move values."""


@dataclass(frozen=True, eq=False)
class Known:
    values: np.ndarray
    name: str | None = None
    counts_up: bool = False
    """Whether the values are 0, 1, 2 and so on, so that indexing with them can be skipped."""


@dataclass(frozen=True, eq=False)
class Pick:
    """Elements of a hidden draw, or the entries of rows `key` of a `lookup` that their values pick."""

    site: str
    element: Known
    lookup: np.ndarray | None = None
    key: Known | None = None


type Place = tuple[Any, ...]


def locate(expression: Expression, place: Place) -> tuple[Expression, Place]:
    """The earliest expression that holds these values, and their place in it."""
    while (step := STEPS.get(expression.operation)) and (earlier := step(expression, place)):
        expression, place = earlier
    return expression, place


def in_range(coordinate: Any, size: int, indexed: Expression) -> Any:
    """JAX wraps or clamps an index that is out of range, and kernels check none, so each is checked here."""
    rows = f"the rows of {min(indexed.sites, default=indexed.name or 'an array')!r}"
    if isinstance(coordinate, Known):
        subject = f"{coordinate.name or 'The index'!r}, which numbers {rows},"
        return replace(coordinate, values=whole_numbers(coordinate.values, size, subject))
    if isinstance(coordinate, Pick) and coordinate.lookup is not None:
        return replace(coordinate, lookup=whole_numbers(coordinate.lookup, size, f"The numbers of {rows}"))
    return coordinate


def whole_numbers(values: np.ndarray, limit: int, subject: str) -> np.ndarray:
    whole = values.dtype.kind != "f" or np.all(values == np.floor(values))
    if values.size and not (whole and values.min() >= 0 and values.max() < limit):
        values = values.astype(float).ravel()
        bad = values[(values != np.floor(values)) | (values < 0) | (values >= limit)][0]
        raise ValueError(f"{subject} must be whole numbers from 0 to {limit - 1}; found {bad:.10g}.")
    return values.astype(np.int32, copy=False)


def index_at(expression: Expression, place: Place, size: int) -> Any:
    """The values at a place of an index into an axis of this size, as a coordinate."""
    source, place = locate(expression, place)
    while index := _before_wrapping(source, size):
        source, place = locate(index, place)
    if source.operation == "site":
        return Pick(str(source.name), _flat(place, source))
    if source.sites:
        raise NotALookup
    open_axes = [axis for axis, coordinate in enumerate(place) if not isinstance(coordinate, Known)]
    if not open_axes:
        return Known(data_at(source, place), source.name)
    axis, array = open_axes[0], np.moveaxis(source.constant, open_axes[0], -1)
    if (
        place[axis] is CELL
        and len(open_axes) == 1
        and np.array_equal(compact(array).ravel(), np.arange(array.shape[-1]))
    ):
        return CELL
    if isinstance(place[axis], Pick) and place[axis].lookup is None and len(open_axes) == 1:
        others = replace(source, shape=array.shape[:-1])
        key = _flat(place[:axis] + place[axis + 1 :], others)
        return replace(place[axis], lookup=array.reshape(-1, array.shape[-1]), key=key)
    raise NotALookup


def data_at(source: Expression, place: Place) -> np.ndarray:
    if len(place) == 1 and place[0].counts_up and place[0].values.shape == source.shape:
        return source.constant
    return np.asarray(source.constant[tuple(coordinate.values for coordinate in _known(place))])


def _known(place: Place) -> list[Known]:
    if not all(isinstance(coordinate, Known) for coordinate in place):
        raise NotALookup
    return list(place)


def _flat(place: Place, source: Expression) -> Known:
    checked = _known(place)
    if len(checked) == 1:
        return checked[0]
    flat = np.ravel_multi_index([each.values for each in checked], source.shape) if checked else FIRST
    return Known(np.asarray(flat), ", ".join(each.name for each in checked if each.name) or None)


def asks_to_clip(node: Expression) -> bool:
    """A plain index under `vmap` or `scan` is also a gather that clips, but that one keeps its axes."""
    is_clipped = node.params.get("mode") is GatherScatterMode.CLIP
    return is_clipped and bool(node.params["dimension_numbers"].collapsed_slice_dims)


def check_indices(expression: Expression, seen: set[Expression]) -> None:
    """Check the indices that data give in any expression, unless it clips them or guards by `where`."""
    pending = [expression]
    while pending:
        if (node := pending.pop()) in seen or node.operation == "select_n":
            continue
        seen.add(node)
        pending += node.inputs
        if node.operation != "gather" or node.inputs[1].sites or asks_to_clip(node):
            continue
        source, indices = node.inputs
        for i, axis in enumerate(node.params["dimension_numbers"].start_index_map):
            starts = Known(indices.constant[..., i], ", ".join(data_behind([indices])))
            in_range(starts, source.shape[axis] - node.params["slice_sizes"][axis] + 1, source)


def broadcast_place(place: Place, shape: tuple[int, ...], sizes: tuple[int, ...]) -> Place:
    """The place in an array of `shape` that is broadcast, from the right, to axes of `sizes`."""
    start = len(place) - len(shape)
    return tuple(
        place[start + axis] if size == sizes[start + axis] else Known(FIRST)
        for axis, size in enumerate(shape)
    )


def _shifted(start: Any, offset: Any, whole_axis: bool, stride: int = 1) -> Any:
    if whole_axis and isinstance(start, Known) and not start.values.any():
        return offset
    if isinstance(start, Known) and isinstance(offset, Known):
        return Known(start.values + stride * offset.values, offset.name)
    raise NotALookup


def _converted(node: Expression, place: Place) -> tuple[Expression, Place] | None:
    before, after = node.equation.invars[0].aval.dtype, node.params["new_dtype"]
    lossless = (before.kind == after.kind and after.itemsize >= 4) or (
        before.kind in "bu" and after.kind == "i"
    )
    return (node.inputs[0], place) if lossless else None


def _before_wrapping(node: Expression, size: int) -> Expression | None:
    """JAX turns an index i into `i + size if i < 0 else i`. Negative indices are refused instead."""
    if node.operation != "select_n" or [each.operation for each in node.inputs[::2]] != ["lt", "add"]:
        return None
    (tested, bound), index, (moved, step) = node.inputs[0].inputs, node.inputs[1], node.inputs[2].inputs
    if not (tested is index is moved) or bound.sites or step.sites:
        return None
    return index if np.all(bound.constant == 0) and np.all(step.constant == size) else None


def _start(node: Expression, index: Expression, place: Place, axis: int) -> Any:
    """Where a gather or a dynamic slice begins along an axis of what it indexes."""
    source, length = node.inputs[0], node.params["slice_sizes"][axis]
    start, n_starts = index_at(index, place, source.shape[axis]), source.shape[axis] - length + 1
    if asks_to_clip(node) and isinstance(start, Known):
        return Known(data_at(*locate(index, place)).clip(0, n_starts - 1), start.name)
    return in_range(start, n_starts, source)


def _broadcast(node: Expression, place: Place) -> tuple[Expression, Place]:
    axes = node.params["broadcast_dimensions"]
    kept, sizes = (tuple(each[axis] for axis in axes) for each in (place, node.shape))
    return node.inputs[0], broadcast_place(kept, node.inputs[0].shape, sizes)


def _reshaped(node: Expression, place: Place) -> tuple[Expression, Place] | None:
    source = node.inputs[0]
    if node.params.get("dimensions") is not None and node.operation == "reshape":
        return None
    if source.shape == node.shape:
        return source, place
    if [size for size in source.shape if size != 1] == [size for size in node.shape if size != 1]:
        long = iter([coordinate for coordinate, size in zip(place, node.shape, strict=True) if size != 1])
        return source, tuple(next(long) if size != 1 else Known(FIRST) for size in source.shape)
    if not node.sites:
        return None
    return source, tuple(map(Known, np.unravel_index(_flat(place, node).values, source.shape)))


def _transposed(node: Expression, place: Place) -> tuple[Expression, Place]:
    return node.inputs[0], tuple(place[axis] for axis in np.argsort(node.params["permutation"]))


def _joined(node: Expression, place: Place) -> tuple[Expression, Place] | None:
    """JAX joins the indices of a gather along a last axis, one wide each."""
    axis = node.params["dimension"]
    which = place[axis]
    if isinstance(which, Known) and not which.values.ndim and len(node.inputs) == node.shape[axis]:
        return node.inputs[int(which.values)], (*place[:axis], Known(FIRST), *place[axis + 1 :])
    return None


def _window(
    node: Expression, place: Place, starts: list[Any], strides: Any = None
) -> tuple[Expression, Place]:
    source = node.inputs[0]
    sizes = zip(node.shape, source.shape, strides or [1] * len(place), strict=True)
    return source, tuple(
        start if length == 1 < size else _shifted(start, offset, length == size, stride)
        for start, offset, (length, size, stride) in zip(starts, place, sizes, strict=True)
    )


def _sliced(node: Expression, place: Place) -> tuple[Expression, Place]:
    return _window(
        node,
        place,
        [Known(np.array(start)) for start in node.params["start_indices"]],
        node.params["strides"],
    )


def _sliced_dynamically(node: Expression, place: Place) -> tuple[Expression, Place]:
    return _window(node, place, [_start(node, each, (), axis) for axis, each in enumerate(node.inputs[1:])])


def _gathered(node: Expression, place: Place) -> tuple[Expression, Place]:
    (source, indices), numbers = node.inputs, node.params["dimension_numbers"]
    batch = tuple(coordinate for axis, coordinate in enumerate(place) if axis not in numbers.offset_dims)
    starts = {
        axis: _start(node, indices, (*batch, Known(np.array(i))), axis)
        for i, axis in enumerate(numbers.start_index_map)
    }
    starts |= {
        axis: batch[i]
        for axis, i in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    }
    offsets, earlier = iter(place[axis] for axis in numbers.offset_dims), []
    for axis, size in enumerate(source.shape):
        start = starts.get(axis, Known(FIRST))
        if axis not in (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims):
            length, offset = node.params["slice_sizes"][axis], next(offsets)
            start = start if length == 1 < size else _shifted(start, offset, length == size)
        earlier.append(start)
    return source, tuple(earlier)


STEPS: dict[str, Callable[[Expression, Place], tuple[Expression, Place] | None]] = {
    "convert_element_type": _converted,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshaped,
    "squeeze": _reshaped,
    "copy": _reshaped,
    "transpose": _transposed,
    "concatenate": _joined,
    "slice": _sliced,
    "dynamic_slice": _sliced_dynamically,
    "gather": _gathered,
}
