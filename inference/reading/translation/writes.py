"""Writes in place. Views share a storage, so what each holds is worked out from the writes to that."""

from math import prod
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import torch

from inference.reading.translation.operations import pick
from inference.reading.translation.symbols import Symbol, array, call, cast, constant, reshaped


class Window(NamedTuple):
    """The entries of a storage that a tensor shows."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    def positions(self) -> np.ndarray:
        steps = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.ravel(sum((index * stride for index, stride in steps), self.offset))


class WriteLog:
    """What has been put in a storage. A read depends only on the writes whose entries it sees."""

    def __init__(self, window: Window, first: Symbol) -> None:
        self.writes = [(window, first)]
        self._n_applied = 0
        self._origins = np.empty((0, 2), int)
        """For each entry, the last write to it and its place in that."""

    def read(self, window: Window, dtype: type) -> Symbol:
        if window == self.writes[-1][0]:
            return self.writes[-1][1]
        if not prod(window.shape):
            return constant(np.zeros(window.shape, dtype))
        writes, places = self._up_to_date()[window.positions()].T
        used, which = np.unique(writes, return_inverse=True)
        parts = [reshaped(self.writes[i][1], [prod(self.writes[i][0].shape)]) for i in used]
        starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        joined = parts[0]
        if len(parts) > 1:
            joined = array(
                call(jnp.concatenate, [cast(part, dtype) for part in parts]), [int(starts[-1])], dtype
            )
        index = starts[which] + places
        if np.array_equal(index, np.arange(starts[-1])):
            return reshaped(joined, window.shape)
        return array(call(pick, joined, (constant(index.reshape(window.shape)),)), window.shape, joined.dtype)

    def _up_to_date(self) -> np.ndarray:
        for i in range(self._n_applied, len(self.writes)):
            positions = self.writes[i][0].positions()
            if not i:
                self._origins = np.zeros((positions.max() + 1, 2), int)
            self._origins[positions, 0], self._origins[positions, 1] = i, np.arange(len(positions))
        self._n_applied = len(self.writes)
        return self._origins
