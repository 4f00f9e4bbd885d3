"""The value of some quantities at every step of a chain."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


class Traces(Mapping[str, np.ndarray]):
    """Arrays with the steps first, whose room doubles as they grow."""

    def __init__(self) -> None:
        self._room: dict[str, np.ndarray] = {}
        self._length: dict[str, int] = {}

    def extend(self, name: str, values: Any) -> None:
        values, first = np.asarray(values), self._length.get(name, 0)
        room, end = self._room.get(name, values[:0]), first + len(values)
        dtype = np.promote_types(room.dtype, values.dtype)
        if end > len(room) or dtype != room.dtype:
            room = np.empty((2 * end, *values.shape[1:]), dtype)
            room[:first] = self.get(name, values[:0])
        room[first:end] = values
        self._room[name], self._length[name] = room, end

    def __getitem__(self, name: str) -> np.ndarray:
        return self._room[name][: self._length[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._room)

    def __len__(self) -> int:
        return len(self._room)
