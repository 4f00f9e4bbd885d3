"""Steps that draw a block straight from its conditional: conjugate tables, and hidden draws in a forest."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from inference.backends.composed.steps import Account, State, Step, Turn
from inference.base.compiled import in_place
from inference.base.foreign import call_kernel
from inference.base.keys import spawned
from inference.junction.families import fine_uniform_at
from inference.structure.factors import Conjugate, FactorGraph
from inference.structure.floors import SMALLEST
from inference.summing.forest import Forest

LEAST_LOG = math.log(SMALLEST)


class ForestStep(Step):
    def __init__(self, graph: FactorGraph, forest: Forest) -> None:
        self._forest = forest
        read = {name for factor in forest.factors for name in graph.hidden_read_by(factor)}
        if forest.depth > 1:
            shape = "chains" if forest.is_chain else "trees"
            step = "forward filtering and backward sampling"
            why = f"given the other sites the values form {shape}, and each of those is drawn whole"
        elif forest.n_trees == 1:
            step, why = "enumeration", "every value is weighed by all the data that depend on it"
        else:
            step, why = "enumeration", "given the other sites the elements are independent"
        self.account = Account(tuple(name for name in graph.hidden_sites if name in read), step, why)

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        tables = [factor.table(state.values, jnp) for factor in self._forest.factors]
        return state._replace(hidden=self._forest.draw_in_jax(tables, turn.seed, state.hidden)), own


class ConjugateStep(Step):
    def __init__(self, tables: Sequence[Conjugate], why: str) -> None:
        self._tables = tables
        self.account = Account(
            tuple(each.site for each in tables), "a draw from the conjugate posterior", why
        )

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        values = dict(state.values)
        for number, table in enumerate(self._tables):
            posterior = table.prior(values, jnp) + state.tally.cells(table.site)
            values[table.site] = draw_site(table, posterior[None], spawned(turn.seed[None], number), jnp)[0]
        return state._replace(values=values), own


def draw_site(table: Conjugate, posteriors: Any, seeds: Any, xp: ModuleType) -> Any:
    """A draw from each posterior along the first axis, by its own seed."""
    is_row = table.family.is_categorical
    shapes = posteriors if is_row else posteriors[..., :1]
    flat = shapes.reshape(len(seeds), -1, shapes.shape[-1])
    drawn = draw_gammas(flat, seeds, is_row, xp).reshape(shapes.shape)
    if not is_row:
        return xp.maximum(drawn[..., 0] / posteriors[..., 1], SMALLEST)
    return xp.minimum(drawn[..., 1], 1 - np.finfo(float).epsneg) if table.binary else drawn


def draw_gammas(shapes: Any, seeds: Any, is_normalised: bool, xp: ModuleType) -> Any:
    """`shapes` is seeds by rows by cells."""
    if xp is not np:
        return call_kernel(_draw_gammas, [seeds, is_normalised, shapes], [shapes])[0]
    _draw_gammas(
        seeds, np.array([is_normalised]), np.array(shapes, order="C"), drawn := np.empty(shapes.shape)
    )
    return drawn


@in_place
def _draw_gammas(seeds: np.ndarray, is_normalised: np.ndarray, shapes: np.ndarray, drawn: np.ndarray) -> None:
    """In logs at first, since every variate of a row can underflow."""
    for table in range(len(seeds)):
        used = 0
        for row in range(shapes.shape[1]):
            peak, total = -np.inf, 0.0
            for cell in range(shapes.shape[2]):
                drawn[table, row, cell], used = log_gamma_variate(
                    shapes[table, row, cell], seeds[table], used
                )
                peak = max(peak, drawn[table, row, cell])
            peak = peak if is_normalised[0] else 0.0
            for cell in range(shapes.shape[2]):
                drawn[table, row, cell] = math.exp(max(drawn[table, row, cell] - peak, LEAST_LOG))
                total += drawn[table, row, cell]
            for cell in range(shapes.shape[2] if is_normalised[0] else 0):
                drawn[table, row, cell] = max(drawn[table, row, cell] / total, SMALLEST)


@in_place
def log_gamma_variate(shape: float, seed: np.uint64, used: int) -> tuple[float, int]:
    """Marsaglia and Tsang (2000). `used` counts the uniforms taken so far."""
    if not 0 < shape < np.inf:
        return np.nan, used
    boost = math.log(1 - fine_uniform_at(seed, used)) / shape if shape < 1 else 0.0
    centre, used = shape + (shape < 1) - 1 / 3, used + 1
    while True:
        x, y = 2 * fine_uniform_at(seed, used) - 1, 2 * fine_uniform_at(seed, used + 1) - 1
        radius, uniform, used = x * x + y * y, 1 - fine_uniform_at(seed, used + 2), used + 3
        if 0 < radius < 1:
            normal = x * math.sqrt(-2 * math.log(radius) / radius)
            cube = (1 + normal / math.sqrt(9 * centre)) ** 3
            if cube > 0 and (
                uniform < 1 - 0.0331 * normal**4
                or math.log(uniform) < normal**2 / 2 + centre * (1 - cube + math.log(cube))
            ):
                return math.log(centre * cube) + boost, used
