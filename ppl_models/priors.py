"""Concentrations as users give them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inference.checks import LEAST_PRIOR, MOST_PRIOR


def as_concentration(name: str, value: Any) -> float | tuple[float, ...]:
    """One number or several, in a form that cannot change."""
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or values.ndim > 1:
        raise TypeError(f"{name} must be a number or a list of numbers, not {value!r}.")
    allowed = (values >= LEAST_PRIOR) & (values <= MOST_PRIOR)
    if not allowed.all():
        raise ValueError(
            f"{name} must be between {LEAST_PRIOR:g} and {MOST_PRIOR:g}, not {values[~allowed][0]}."
        )
    return tuple(map(float, values)) if values.ndim else float(values)


def spread(name: str, concentration: float | Sequence[float], size: int, things: str) -> np.ndarray:
    """A concentration for each of `size` things."""
    values = np.asarray(concentration)
    if values.ndim and len(values) != size:
        raise ValueError(
            f"{name} has {len(values):,} values for {size:,} {things}. Give one value, or one for each."
        )
    return np.broadcast_to(values, size)
