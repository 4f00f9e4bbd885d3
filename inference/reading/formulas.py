"""Small computations over a factor's elements, which lie along the last axis of every array in them.

Each hidden value and each summed index has an axis of its own further left, so nothing is larger than what it
depends on. A `Pending` waits for the continuous sites. All else is a NumPy array already.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from inference.reading.expressions import Expression, evaluated
from inference.reading.primitives import elementwise


@dataclass(frozen=True, eq=False)
class Pending:
    operation: Any
    inputs: tuple[Value, ...]
    shape: tuple[int, ...]


type Value = Pending | np.ndarray


@dataclass(frozen=True)
class Take:
    """Entries of an expression that no hidden site enters. Its inputs are their coordinates."""

    source: Expression

    def of(self, whole: Any, index: Sequence[np.ndarray], xp: ModuleType) -> Any:
        shape = np.broadcast_shapes(*(each.shape for each in index))
        if xp is np:
            return np.asarray(np.asarray(whole)[tuple(index)]).reshape(shape)
        along = [tuple(axis for axis in range(-each.ndim, 0) if each.shape[axis] > 1) for each in index]
        whole = jnp.asarray(whole)
        if any(len(axes) > 1 for axes in along):
            return whole.ravel().at[np.ravel_multi_index(index, whole.shape)].get(mode="promise_in_bounds")
        # Slices and reshapes wherever they serve, since the gradient of a gather is a slow scatter.
        groups = [[i for i, axes in enumerate(along) if axes == own] for own in sorted(set(along))]
        sizes = [[whole.shape[i] for i in group] for group in groups]
        found = whole.transpose([i for group in groups for i in group]).reshape(list(map(math.prod, sizes)))
        for axis, (group, size) in enumerate(zip(groups, sizes, strict=True)):
            flat = np.ravel_multi_index([index[i].ravel() for i in group], size)
            if np.array_equal(flat, flat[0] + np.arange(len(flat))):
                found = jax.lax.slice_in_dim(found, int(flat[0]), int(flat[0]) + len(flat), axis=axis)
            else:
                found = found.at[(*[slice(None)] * axis, flat)].get(mode="promise_in_bounds")
        return found.reshape(shape)


@dataclass(frozen=True)
class Elementwise:
    primitive: Any
    params: tuple[tuple[str, Hashable], ...] = ()

    def __call__(self, inputs: list[Any], xp: ModuleType) -> Any:
        return elementwise(self.primitive, dict(self.params), inputs, xp)


@dataclass(frozen=True)
class Reduce:
    """NumPy's function of this name over some axes, which are kept. `lengths` is their shape."""

    name: str
    lengths: tuple[int, ...]
    axes: tuple[int, ...]

    def __call__(self, inputs: list[Any], xp: ModuleType) -> Any:
        whole = xp.broadcast_to(inputs[0], np.broadcast_shapes(inputs[0].shape, self.lengths))
        found = getattr(xp, self.name)(whole, axis=self.axes, keepdims=True)
        return found.astype(whole.dtype)


@dataclass(frozen=True)
class Blockwise:
    """A JAX function of vectors or matrices that broadcasts over the axes before them.

    `cores` has, for each argument, the axes and lengths of its block. Later inputs pick from the result's.
    """

    name: Hashable
    cores: tuple[tuple[tuple[int, int], ...], ...]
    function: Callable[..., Any] = field(compare=False)

    def __call__(self, inputs: list[Any], xp: ModuleType) -> Any:
        ndim = max(*(each.ndim for each in inputs), *(-axis for core in self.cores for axis, _ in core))
        blocks, picks = [], inputs[len(self.cores) :]
        for array, core in zip(inputs, self.cores, strict=False):
            array = array.reshape((1,) * (ndim - array.ndim) + array.shape + (1,) * len(core))
            for i, (axis, _) in enumerate(core):
                array = array.swapaxes(ndim + axis, ndim + i)
            blocks.append(xp.broadcast_to(array, (*array.shape[:ndim], *(size for _, size in core))))
        with jax.enable_x64():
            found = xp.asarray(self.function(*blocks))
        return found[(*np.indices(found.shape[:ndim], sparse=True), *picks)] if picks else found


@dataclass(frozen=True, eq=False)
class Tape:
    """Values as a list of steps over known arrays. Those of a loop's turns differ only in the arrays.

    Attributes:
        steps: Each operation with the places of its inputs. The arrays are places -1, -2 and so on.
    """

    steps: tuple[tuple[Any, tuple[int, ...]], ...]
    arrays: tuple[np.ndarray, ...]
    outputs: tuple[int, ...]
    size: int

    @classmethod
    def of(cls, outputs: Sequence[Value], size: int) -> Tape:
        steps: list[tuple[Any, tuple[int, ...]]] = []
        arrays: list[np.ndarray] = []
        places: dict[int, int] = {}

        def place_of(value: Value) -> int:
            if id(value) not in places:
                if isinstance(value, Pending):
                    steps.append((value.operation, tuple(map(place_of, value.inputs))))
                else:
                    arrays.append(np.atleast_1d(value))
                places[id(value)] = len(steps) - 1 if isinstance(value, Pending) else -len(arrays)
            return places[id(value)]

        found = tuple(map(place_of, outputs))
        return cls(tuple(steps), tuple(arrays), found, size)

    @property
    def form(self) -> Hashable:
        """Tapes of one form can be joined."""
        return self.steps, self.outputs, tuple((each.shape[:-1], each.dtype) for each in self.arrays)

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(step.source.sites for step, _ in self.steps if isinstance(step, Take)))

    def known(self, output: int) -> np.ndarray:
        return self.arrays[~self.outputs[output]]

    def distinct(self) -> tuple[Tape, np.ndarray]:
        """With one element for all that are alike, and each element's place among those."""
        key = np.zeros(self.size, int)
        for row in (row for each in self.arrays if each.shape[-1] > 1 for row in each.reshape(-1, self.size)):
            codes, values = pd.factorize(row, use_na_sentinel=False)
            key, values = pd.factorize(key * len(values) + codes)
            if len(values) == self.size:
                break
        chosen = np.empty(key.max() + 1, int)
        chosen[key] = np.arange(self.size)
        arrays = (each[..., chosen] if each.shape[-1] > 1 else each for each in self.arrays)
        arrays = (each[..., :1] if np.all(each == each[..., :1]) else each for each in arrays)
        return replace(self, arrays=tuple(arrays), size=len(chosen)), key.astype(np.int32)

    def largest(self) -> int:
        """The most entries of any array that a run makes."""
        shapes = [*[()] * len(self.steps), *(each.shape for each in self.arrays[::-1])]
        for place, (step, inputs) in enumerate(self.steps):
            shapes[place] = shape_of(step, [shapes[i] for i in inputs])
        return max(map(math.prod, shapes))

    def run(
        self, values: Mapping[str, Any], xp: ModuleType, taken: Callable[[Any], Any] = lambda x: x
    ) -> list[Any]:
        """Every place's value. `taken` is applied to all that is taken from the sites."""
        sources = list({step.source: None for step, _ in self.steps if isinstance(step, Take)})
        wholes = dict(zip(sources, evaluated(sources, values, xp), strict=True))
        found: list[Any] = [*[None] * len(self.steps), *self.arrays[::-1]]
        for place, (step, inputs) in enumerate(self.steps):
            given = [found[i] for i in inputs]
            is_take = isinstance(step, Take)
            found[place] = taken(step.of(wholes[step.source], given, xp)) if is_take else step(given, xp)
        return found


def joined(tapes: Sequence[Tape]) -> Tape:
    def whole(parts: tuple[np.ndarray, ...]) -> np.ndarray:
        spread = (np.broadcast_to(x, (*x.shape[:-1], t.size)) for x, t in zip(parts, tapes, strict=True))
        return np.concatenate(list(spread), axis=-1)

    if len(tapes) == 1:
        return tapes[0]
    arrays = map(whole, zip(*(tape.arrays for tape in tapes), strict=True))
    return replace(tapes[0], arrays=tuple(arrays), size=sum(tape.size for tape in tapes))


def shape_of(operation: Any, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    def without(shape: tuple[int, ...], axes: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape, -len(shape)))

    if isinstance(operation, Reduce):
        return without(shapes[0], operation.axes)
    if isinstance(operation, Blockwise):
        blocks = zip(shapes, operation.cores, strict=False)
        batches = [without(shape, [axis for axis, _ in core]) for shape, core in blocks]
        shapes = [*batches, *shapes[len(batches) :]]
    return np.broadcast_shapes(*set(shapes))
