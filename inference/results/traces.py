"""The value of some quantities at every step of a chain."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

MOST_SPARE = 2**22


class Traces(Mapping[str, np.ndarray]):
    """Arrays with the steps first, with room to grow. Room that is not written takes no memory."""

    def __init__(self) -> None:
        self._room: dict[str, np.ndarray] = {}
        self._length: dict[str, int] = {}

    def extend(self, name: str, values: Any) -> None:
        values, first = np.asarray(values), self._length.get(name, 0)
        room, end = self._room.get(name, values[:0]), first + len(values)
        dtype = np.promote_types(room.dtype, values.dtype)
        if end > len(room) or dtype != room.dtype:
            room = np.empty((end + min(7 * end, max(end, MOST_SPARE)), *values.shape[1:]), dtype)
            room[:first] = self.get(name, values[:0])
        room[first:end] = values
        self._room[name], self._length[name] = room, end

    def __getitem__(self, name: str) -> np.ndarray:
        return self._room[name][: self._length[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._room)

    def __len__(self) -> int:
        return len(self._room)
