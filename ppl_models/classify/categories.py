"""Columns whose cells fall in a few categories, each class with its own probabilities of them."""

from typing import Any

import numpy as np
import pandas as pd

from inference.structure import DIRICHLET
from ppl_models.classify import programs
from ppl_models.classify.features import Scalar
from ppl_models.tables import states


class Discrete(Scalar):
    """Cells are coded by their place in `values`."""

    family, story, gap = DIRICHLET, staticmethod(programs.categorical), -1

    def arguments(self, data: np.ndarray) -> tuple[Any, Any, Any]:
        row = np.flatnonzero(data >= 0)
        return row, data[row].astype(np.int32), self.prior

    def counts(self, data: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
        width = len(self.prior) + 1
        places = data.astype(np.min_scalar_type(-n_classes * width - 1))
        places += label.astype(places.dtype) * width + 1
        return np.bincount(places, None, n_classes * width).reshape(n_classes, width)[:, 1:].astype(float)

    def log_likelihood(self, data: np.ndarray, table: np.ndarray) -> np.ndarray:
        return np.vstack([np.log(table.T), np.zeros(len(table))]).take(data, axis=0)

    def log_left_out(self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        return np.log((posterior[label, data] - 1) / (posterior.sum(axis=1)[label] - 1))


class Categorical(Discrete):
    kind = "categorical"
    values: pd.Index

    def __init__(self, name: Any, site: str, values: pd.Index, concentration: float) -> None:
        super().__init__(name, site)
        self.values, self.prior = values, np.full(len(values), float(concentration))

    def encode(self, column: pd.Series) -> tuple[np.ndarray, int]:
        return self.recode(*factorize(column))

    def recode(self, codes: np.ndarray, distinct: pd.Index) -> tuple[np.ndarray, int]:
        found = list(map(states.Matcher(self.values.tolist()).code, distinct.tolist()))
        places = np.array([-1 if place is None else place for place in (*found, None)])
        recoded = places.astype(np.min_scalar_type(-len(self.values) - 1)).take(codes)
        if None not in found:
            return recoded, 0
        return recoded, int(np.array([*(place is None for place in found), False])[codes].sum())


class Boolean(Categorical):
    kind = "boolean"


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's place among the declared categories or else the distinct values, with -1 for a gap."""
    codes, distinct = states.factorize(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and len(distinct) == len(column.cat.categories):
        return codes, column.cat.categories
    return codes, pd.Index(distinct, tupleize_cols=False)
