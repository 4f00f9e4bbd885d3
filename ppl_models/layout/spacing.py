"""Places on a line that keep the distances wanted between them, as nearly as can be (Gansner et al. 1993)."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

RIGID = np.inf


class Spring(NamedTuple):
    """`end` should be `length` past `start`. Each unit by which it falls short, or goes over, has a cost."""

    start: Hashable
    end: Hashable
    length: float
    short: float
    over: float


def spaced[Item](items: Iterable[Item], springs: list[Spring]) -> dict[Item, float]:
    """The places of least cost: a linear program, solved as the prices of its dual, which is a flow."""
    number: dict = {item: index for index, item in enumerate(items)}
    if not springs:
        return dict.fromkeys(number, 0.0)
    length, short, over = np.array([spring[2:] for spring in springs]).T
    ends = [number[item] for spring in springs for item in spring[:2]]
    cells = ends, np.arange(len(ends)) // 2
    incidence = coo_array(([1, -1] * len(springs), cells), shape=(len(number), len(springs)))
    flow = linprog(-length, A_eq=incidence, b_eq=np.zeros(len(number)), bounds=np.c_[-over, short])
    return dict(zip(number, flow.eqlin.marginals.tolist(), strict=True))
