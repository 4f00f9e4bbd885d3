"""Draw or fit the Gaussian deviations under a softmax, given the counts in its rows.

Give each row a Gamma variable, whose shape is its count and whose rate is its normaliser. The counts are then
Poisson, and the columns are independent. A move shifts some deviations of a column by d, and changes

    log p  by  n d - rate (exp(d) - 1) + what the prior says,

where n and the rate are summed over the rows whose logits move. All columns move side by side.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import jax
import numpy as np
from jax import ShapeDtypeStruct as Shaped
from scipy import sparse, special

from inference.base.compiled import in_place, inlined, kernel, uniform_at
from inference.base.foreign import call_kernel
from inference.structure.regressions import LogLinear

TILE = 256
REACH, LONGEST_MOVE, LEAST_GAIN = 3.2, 8.0, -16.0
"""A proposal is uniform, up to `REACH` standard deviations either way."""
LEAST_PROBABILITY = 1e-30
f = np.float32


class SoftmaxTable:
    """All its arrays are float32. Counts and probabilities are rows by categories."""

    def __init__(self, table: LogLinear) -> None:
        self.table, self._design = table, (table.design.indptr, table.design.indices)
        moves = sparse.csr_array(sparse.vstack(list(_moves(table.design))), dtype=f)
        (moved := sparse.csr_array(moves @ table.design.T)).eliminate_zeros()
        self._moves = moves.indptr, moves.indices, moves.data, moved.indptr, moved.indices
        self._precision = np.asarray(table.spread**-2, f)

    def logits(self, deviations: Any, xp: ModuleType = np) -> Any:
        if xp is np:
            return self.table.offset + self.table.design @ deviations
        shape = Shaped((self.table.design.shape[0], self.table.width), f)
        return call_kernel(_add_rows, [*self._design, self.table.offset, deviations], [shape])[0]

    def probabilities(self, values: Any) -> Any:
        """In JAX, at the sites' values."""
        logits = self.logits(self.table.deviations(values, jax.numpy), jax.numpy)
        return jax.numpy.maximum(jax.nn.softmax(logits), LEAST_PROBABILITY)

    def moved(self, deviations: Any, counts: Any, rates: Any, seed: Any) -> Any:
        """In JAX, after a Metropolis step along each move. `rates` have the Gamma variables in them."""
        inputs = [*self._moves, self._precision, counts, seed, np.zeros((0, 1), f), deviations, rates]
        return call_kernel(_draw, inputs, [deviations, rates], {len(inputs) - 2: 0, len(inputs) - 1: 1})[0]

    def improve(self, means: np.ndarray, variances: np.ndarray, counts: np.ndarray) -> None:
        """In place, a round of coordinate ascent on independent Gaussians over the deviations."""
        rates = special.softmax(self.logits(means + variances / 2), axis=1) * counts.sum(axis=1)[:, None]
        _sweep(self._moves, self._precision, counts, np.uint64(0), variances, means, rates)
        means -= means.mean(axis=1, keepdims=True)  # The softmax cannot tell, and the prior gains.

    def fitted(self, counts: np.ndarray, n_rounds: int) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances, from the prior's centre."""
        means = np.zeros((len(self._precision), self.table.width), f)
        variances = means + f(0.01) / self._precision[:, None]
        for _ in range(n_rounds):
            self.improve(means, variances, counts)
        return means, variances


def _moves(design: sparse.csr_array) -> Iterator[sparse.csr_array]:
    """Each deviation alone. And each against others that cover a part of its rows, which then stay put.

    The first kind suits rare categories, and the second those whose counts pin every row down.
    """
    shared, size = (design.T @ design).toarray(), design.shape[1]
    for own in np.argsort(-np.diag(shared), kind="stable"):
        yield sparse.csr_array(move := np.eye(1, size, own))
        inside = np.flatnonzero((shared[own] == np.diag(shared)) & (np.arange(size) != own))
        is_free = np.ones(size, bool)
        for other in inside[np.argsort(-shared[own, inside], kind="stable")]:
            if is_free[other]:
                move[0, other], is_free = -1, is_free & (shared[other] == 0)
        if len(inside):
            yield sparse.csr_array(move)


@in_place
def _add_rows(starts: Any, column: Any, offset: Any, deviations: Any, logits: Any) -> None:
    for row in range(len(logits)):
        own, first = logits[row], offset[min(row, len(offset) - 1)]
        for v in range(len(own)):
            own[v] = first[v]
        for j in column[starts[row] : starts[row + 1]]:
            added = deviations[j]
            for v in range(len(own)):
                own[v] += added[v]


@kernel
def _draw(
    starts: Any,
    deviation: Any,
    sign: Any,
    row_starts: Any,
    row: Any,
    precision: Any,
    counts: Any,
    seed: Any,
    no_variances: Any,
    _deviations: Any,
    _rates: Any,
    deviations: Any,
    rates: Any,
) -> None:
    moves = starts, deviation, sign, row_starts, row
    _sweep(moves, precision, counts, seed[0], no_variances, deviations, rates)


@inlined
def _expm1(x: Any) -> Any:
    """For x from -16 to 8, by a series for a sixteenth of it. Unlike the library's, it runs in vectors."""
    x *= f(1 / 16)
    y = f(1) + x * f(1 / 5) * (f(1) + x * f(1 / 6) * (f(1) + x * f(1 / 7) * (f(1) + x * f(1 / 8))))
    y = x * (f(1) + x * f(1 / 2) * (f(1) + x * f(1 / 3) * (f(1) + x * f(1 / 4) * y)))
    y = y * (f(2) + y)
    y = y * (f(2) + y)
    y = y * (f(2) + y)
    return y * (f(2) + y)


@kernel
def _sweep(
    moves: Any, precision: Any, counts: Any, seed: Any, variances: Any, deviations: Any, rates: Any
) -> None:
    """With `variances`, each move is a Newton step for the means. Without, it is a Metropolis step."""
    starts, deviation, sign, row_starts, row = moves
    n, rate, pull, shift, growth = np.zeros((5, TILE), f)
    for first in range(0, counts.shape[1], TILE):
        tile, size = slice(first, first + TILE), min(TILE, counts.shape[1] - first)
        for move in range(len(starts) - 1):
            rows, entries = (
                row[row_starts[move] : row_starts[move + 1]],
                range(starts[move], starts[move + 1]),
            )
            n[:], rate[:], pull[:], stiffness = 0, 0, 0, f(0)
            for each in rows:
                _add(n, f(1), counts[each, tile])
                _add(rate, f(1), rates[each, tile])
            if len(variances) and len(entries) == 1:
                j = deviation[starts[move]]
                _best_variance(deviations[j, tile], variances[j, tile], n, f(1) / precision[j])
            for entry in entries:
                j = deviation[entry]
                _add(pull, sign[entry] * precision[j], deviations[j, tile])
                stiffness += precision[j]
            if len(variances):
                _newton(n, rate, pull, stiffness, shift, growth, size)
            else:
                _metropolis(
                    n, rate, pull, stiffness, shift, growth, size, seed, move * counts.shape[1] + first
                )
            for entry in entries:
                _add(deviations[deviation[entry], tile], sign[entry], shift[:size])
            for each in rows:
                own = rates[each, tile]
                for v in range(size):
                    own[v] += own[v] * growth[v]


@in_place
def _add(total: Any, factor: Any, added: Any) -> None:
    for v in range(len(added)):
        total[v] += factor * added[v]


@in_place
def _best_variance(means: Any, variances: Any, n: Any, prior_variance: Any) -> None:
    """With mean + variance / 2 held, and so the rates, it is the root of a quadratic."""
    for v in range(len(means)):
        held = means[v] + f(0.5) * variances[v]
        b = n[v] * prior_variance + f(1) - held
        variances[v] = f(2) * prior_variance / (b + np.sqrt(b * b + f(2) * prior_variance))
        means[v] = held - f(0.5) * variances[v]


@in_place
def _newton(n: Any, rate: Any, pull: Any, stiffness: Any, shift: Any, growth: Any, size: int) -> None:
    """A step upwards is cut to below log(1 + step), so that it cannot overshoot."""
    for v in range(size):
        step = max((n[v] - rate[v] - pull[v]) / (rate[v] + stiffness), f(-LONGEST_MOVE))
        shift[v] = step / (f(1) + f(0.5) * max(step, f(0)))
        growth[v] = _expm1(shift[v])


@in_place
def _metropolis(
    n: Any, rate: Any, pull: Any, stiffness: Any, shift: Any, growth: Any, size: int, seed: Any, first: int
) -> None:
    for v in range(size):
        reach = min(f(REACH) / np.sqrt(n[v] + stiffness), f(LONGEST_MOVE))
        step = reach * (f(2) * uniform_at(seed, 2 * (first + v)) - f(1 - 2.0**-24))
        grown = _expm1(step)
        gain = (n[v] - pull[v] - f(0.5) * stiffness * step) * step - rate[v] * grown
        threshold = f(1) + _expm1(min(max(gain, f(LEAST_GAIN)), f(0)))
        is_taken = f((gain > f(LEAST_GAIN)) & (uniform_at(seed, 2 * (first + v) + 1) < threshold))
        shift[v], growth[v] = is_taken * step, is_taken * grown
