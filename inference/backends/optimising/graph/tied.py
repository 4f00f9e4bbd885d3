"""Mean field over hidden elements that no forest holds, such as the nodes of a block model.

Each element in turn takes the distribution that is best given the others', so the bound never falls:

    q(z_i = v)  is proportional to  exp(the sum, over the elements that read z_i, of E[table | z_i = v])
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from inference.base.compiled import in_place, inlined
from inference.structure.factors import Factor
from inference.structure.floors import LOG_ZERO


class TiedDraws:
    """Its `beliefs` are hidden elements by values, padded with zeros."""

    def __init__(self, factors: Sequence[Factor], n_values: np.ndarray) -> None:
        self._factors, self.n_values = factors, n_values
        self._ends = np.cumsum([0, *(each.shape[0] * each.shape[1] for each in factors)])
        # The factors' elements are numbered through. Each has a row of the tables, and a part of the scopes.
        rows = [
            first + each.key.astype(int) * each.shape[1]
            for first, each in zip(self._ends, factors, strict=False)
        ]
        widths = np.repeat([len(each.sizes) for each in factors], [len(each.key) for each in factors])
        scopes = np.concatenate([each.scope.ravel() for each in factors]).astype(np.int32)
        readers = np.repeat(np.arange(len(widths), dtype=np.int32), widths)[np.argsort(scopes, kind="stable")]
        n_readers = np.bincount(scopes, minlength=len(n_values))
        self._is_read = n_readers > 0
        self._elements = np.concatenate(rows), np.append(0, np.cumsum(widths)), scopes, n_values
        self._readers = np.append(0, np.cumsum(n_readers)), readers

    def beliefs_at(self, hidden: np.ndarray) -> np.ndarray:
        return np.eye(self.n_values.max())[hidden]

    def update(
        self, tables: Sequence[np.ndarray], before: np.ndarray
    ) -> tuple[float, list[np.ndarray], np.ndarray]:
        """After one pass: the bound on the log total, the expected counts and the beliefs."""
        logs = np.maximum(np.concatenate([table.ravel() for table in tables]), LOG_ZERO)
        beliefs, counts = before.copy(), np.zeros(len(logs))
        weights = np.empty(max(each.shape[1] for each in self._factors))
        _update_beliefs(*self._elements, *self._readers, logs, beliefs, weights)
        _add_counts(*self._elements, beliefs, weights, counts)
        bound = np.sum(counts * logs) + special.entr(beliefs[self._is_read]).sum()
        parts = np.split(counts, self._ends[1:-1])
        return (
            bound,
            [part.reshape(each.shape) for part, each in zip(parts, self._factors, strict=True)],
            beliefs,
        )


@inlined
def _joint_weights(
    scope: np.ndarray, n_values: np.ndarray, beliefs: np.ndarray, skipped: int, weights: np.ndarray
) -> tuple[int, int]:
    """The product of the beliefs but one. Gives the number of joint values, and the skipped one's stride."""
    weights[0], size, stride = 1.0, 1, 0
    for column in range(len(scope) - 1, -1, -1):
        hidden = scope[column]
        stride = size if hidden == skipped else stride
        for value in range(n_values[hidden] - 1, -1, -1):
            belief = 1.0 if hidden == skipped else beliefs[hidden, value]
            for later in range(size):
                weights[value * size + later] = belief * weights[later]
        size *= n_values[hidden]
    return size, stride


@in_place
def _update_beliefs(
    rows: np.ndarray,
    scope_starts: np.ndarray,
    scopes: np.ndarray,
    n_values: np.ndarray,
    reader_starts: np.ndarray,
    readers: np.ndarray,
    logs: np.ndarray,
    beliefs: np.ndarray,
    weights: np.ndarray,
) -> None:
    for hidden in range(len(n_values)):
        own = beliefs[hidden, : n_values[hidden]]
        own[:] = 0.0
        for element in readers[reader_starts[hidden] : reader_starts[hidden + 1]]:
            scope = scopes[scope_starts[element] : scope_starts[element + 1]]
            size, stride = _joint_weights(scope, n_values, beliefs, hidden, weights)
            for earlier in range(0, size, stride * len(own)):
                for value in range(len(own)):
                    for joint in range(earlier + value * stride, earlier + (value + 1) * stride):
                        own[value] += weights[joint] * logs[rows[element] + joint]
        largest, total = -np.inf, 0.0
        for value in range(len(own)):
            largest = max(largest, own[value])
        for value in range(len(own)):
            own[value] = np.exp(own[value] - largest)
            total += own[value]
        for value in range(len(own)):
            own[value] /= total


@in_place
def _add_counts(
    rows: np.ndarray,
    scope_starts: np.ndarray,
    scopes: np.ndarray,
    n_values: np.ndarray,
    beliefs: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    for element in range(len(rows)):
        scope = scopes[scope_starts[element] : scope_starts[element + 1]]
        for joint in range(_joint_weights(scope, n_values, beliefs, -1, weights)[0]):
            counts[rows[element] + joint] += weights[joint]
