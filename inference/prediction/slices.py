"""Factors in which some hidden elements are known, as factors of the others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from inference.structure.factors import Factor


class Slice:
    """Elements of a factor whose scopes are known in the same columns.

    Attributes:
        source: The place of the whole factor in its graph.
        factor: What is left of it. Its formula is the whole's, so its table comes from `table`.
    """

    def __init__(self, source: int, whole: Factor, rows: Any, is_known: np.ndarray) -> None:
        self.source, scope, key = source, whole.scope[rows], whole.key[rows]
        self.factor = replace(whole, origin=whole.origin[rows], scope=scope, key=key)
        self._known, self._strides = scope[:, is_known], whole.strides[is_known]
        if is_known.any():
            sizes = tuple(np.compress(~is_known, whole.sizes).tolist())
            steps = np.tensordot(whole.strides[~is_known], np.indices(sizes), 1).ravel().astype(int)
            self._places = key.astype(int)[:, None] * whole.shape[1] + steps
            own = np.arange(len(key), dtype=np.int32)
            self.factor = replace(
                self.factor, scope=scope[:, ~is_known], sizes=sizes, key=own, n_keys=len(own)
            )

    def table(self, tables: list[Any], hidden: Any) -> Any:
        """From the whole factors' tables, in NumPy or in JAX."""
        if not len(self._strides):
            return tables[self.source]
        return tables[self.source].ravel()[self._places + (hidden[self._known] @ self._strides)[:, None]]


def slices_of(source: int, whole: Factor, is_known: np.ndarray, is_data: np.ndarray) -> Iterator[Slice]:
    """Of the elements that still read a hidden one, and those of the factor's sites that are data."""
    known = is_known[whole.scope]
    if whole.sizes and not known.any():
        yield Slice(source, whole, slice(None), known[0])
        return
    is_kept, pattern = (
        is_data[whole.origin[:, 0]] | ~known.all(axis=1),
        known @ 2 ** np.arange(known.shape[1]),
    )
    for kind in np.unique(pattern[is_kept]):
        rows = np.flatnonzero(is_kept & (pattern == kind))
        yield Slice(source, whole, rows, known[rows[0]])
