"""Small Series, made quickly. This is the one place that uses the private parts of pandas.

A query makes a Series for each node, and every public way to one (the constructor, copying a template,
slicing a longer one) takes about three times as long, which is more than the node's inference.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

type Maker = Callable[[np.ndarray, pd.Index, str], pd.Series]


def constructed(values: np.ndarray, index: pd.Index, name: str) -> pd.Series:
    return pd.Series(values, index, name=name, copy=False)


def quickest() -> Maker:
    """Assemble a Series from its parts, if in this version of pandas that gives the same object."""
    values, index = np.array([0.25, 0.75]), pd.Index(["a", "b"])
    model: Any = constructed(values, index, "name")

    def assembled(values: np.ndarray, index: pd.Index, name: str) -> pd.Series:
        made = from_manager(manager(block(values, placement(len(values)), 1), index), None)
        made.__dict__["_name"] = name
        return made

    try:
        manager, block, from_manager = type(model._mgr), type(model._mgr.blocks[0]), type(model)._from_mgr
        placement = cache(lambda length: type(model._mgr.blocks[0].mgr_locs)(slice(0, length)))
        trial = assembled(values, index, "name")
        same = vars(trial).keys() == vars(model).keys() and trial.to_frame().equals(model.to_frame())
    except Exception:
        same = False
    return assembled if same else constructed


series = quickest()
"""A Series of float64 `values`, which it does not copy."""
