"""The step for the Gaussian sites under a large table of probabilities."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.exact_steps import draw_gammas
from inference.backends.composed.steps import Account, State, Step, Turn
from inference.base.keys import spawned
from inference.structure.factors import Factor
from inference.structure.regressions import LogLinear
from inference.summing.log_linear import SoftmaxTable


class SoftmaxStep(Step):
    def __init__(self, factor: Factor, table: LogLinear) -> None:
        self._factor, self._table, self._softmax = factor, table, SoftmaxTable(table)
        self.work = 4 * table.design.shape[1] * table.width
        why = (
            f"given a Gamma variable for each row of the softmax, its {table.width:,} columns are independent"
        )
        self.account = Account(tuple(table.centres), "Metropolis steps for each column", why)

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        table = self._table
        counts = table.by_row(state.tally.counts(self._factor, table).astype(np.float32), jnp)
        totals = counts.sum(axis=1, dtype=float)[:, None]
        gammas = draw_gammas(jnp.maximum(totals, 1)[None], spawned(turn.seed[None], 1), False, jnp)[0]
        rates = self._softmax.probabilities(state.values) * (gammas * (totals > 0)).astype(np.float32)
        moved = self._softmax.moved(table.deviations(state.values, jnp), counts, rates, turn.seed)
        # The softmax cannot tell a deviation's level, so that is drawn from the prior.
        level = table.spread / table.width**0.5 * jax.random.normal(turn.key, table.spread.shape)
        moved += (level - moved.mean(axis=1, dtype=float))[:, None]
        return state._replace(values=state.values | table.as_sites(moved)), own
