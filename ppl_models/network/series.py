"""Small Series, made quickly: pandas' constructor takes several times as long as a node's inference."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

type Maker = Callable[[np.ndarray, pd.Index, str], pd.Series]


def constructed(values: np.ndarray, index: pd.Index, name: str) -> pd.Series:
    return pd.Series(values, index, name=name, copy=False)


def quickest() -> Maker:
    """Assemble a Series from its private parts, if in this version of pandas that gives the same object."""
    values, index = np.array([0.25, 0.75]), pd.Index(["a", "b"])
    model: Any = constructed(values, index, "name")
    places: dict[int, Any] = {}

    def assembled(values: np.ndarray, index: pd.Index, name: str) -> pd.Series:
        length = len(values)
        if length not in places:
            places[length] = place(slice(0, length))
        made = from_manager(manager(block(values, places[length], 1), index), None)
        made.__dict__["_name"] = name
        return made

    try:
        manager, block, from_manager = type(model._mgr), type(model._mgr.blocks[0]), type(model)._from_mgr
        place = type(model._mgr.blocks[0].mgr_locs)
        trial = assembled(values, index, "name")
        same = vars(trial).keys() == vars(model).keys() and trial.to_frame().equals(model.to_frame())
    except Exception:
        same = False
    return assembled if same else constructed


series = quickest()
"""A Series of float64 `values`, which it does not copy."""
