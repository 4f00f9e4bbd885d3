"""Hidden Markov chains that lie end to end. Their shape is known, so no order of elimination is sought."""

import math
from functools import cached_property

import numpy as np

from inference.base.compiled import kernel
from inference.structure.factors import Factor
from inference.summing.chains import MOST_VALUES, PlainChains, chain_pass, lay_tables
from inference.summing.doubles import MARGINALS, TOTALS
from inference.summing.forest import Forest
from inference.summing.viterbi import trace_paths


class MarkovChains:
    """Methods take the first states' probabilities, the moves', and log weights as keys by states.

    Args:
        key: Each step's row of the weights.
    """

    def __init__(self, is_first: np.ndarray, key: np.ndarray, n_keys: int, n_states: int) -> None:
        self._is_first, self._key, self._n_states = is_first, key, n_states
        self._shapes = [(1, (n_states,)), (1, (n_states, n_states)), (n_keys, (n_states,))]
        starts = np.cumsum([0, *(n * math.prod(sizes) for n, sizes in self._shapes)])
        width, tables, n_rows = lay_tables(self._shapes, starts, n_states)
        steps = _lay_steps(is_first, key, tables[:, 2].copy(), width)
        self._pass = chain_pass(PlainChains(tables, *steps), width, n_rows)

    def log_likelihoods(self, *tables: np.ndarray) -> np.ndarray:
        """Of each chain."""
        if (totals := self._summed(TOTALS, logs := _logs(*tables), np.zeros(1))) is not None:
            return totals
        return self._forest.log_totals(logs)[self._forest.tree_of[self._is_first]]

    def smoothed(self, *tables: np.ndarray) -> np.ndarray:
        """Steps by states: each one's probability given its whole chain."""
        found, logs = np.empty((len(self._key), self._n_states)), _logs(*tables)
        return self._forest.marginals(logs) if self._summed(MARGINALS, logs, found.ravel()) is None else found

    def most_probable(self, *tables: np.ndarray) -> np.ndarray:
        hidden, logs = np.zeros(len(self._key), np.int32), _logs(*tables)
        if self._n_states > MOST_VALUES:
            return self._forest.most_probable(logs, hidden)
        trace_paths(
            self._pass, np.concatenate(logs, axis=None), np.empty(len(self._pass.chains.trees)), hidden
        )
        return hidden

    def _summed(self, wanted: int, logs: list[np.ndarray], found: np.ndarray) -> np.ndarray | None:
        """The chains' totals, or None if they need the pass in logs."""
        if self._n_states > MOST_VALUES:
            return None
        own = self._pass
        results = np.full(len(own.chains.trees), np.nan), found, np.empty(len(self._key), np.int32)
        task, work = np.array([wanted, 0], np.uint64), map(np.empty, own.work_shapes)
        own.kernel(task, np.concatenate(logs, axis=None), *own.chains, *results, *results, *work)
        return None if np.isnan(results[0]).any() else results[0]

    @cached_property
    def _forest(self) -> Forest:
        steps = np.arange(len(self._key), dtype=np.int32)
        first, later = steps[self._is_first], steps[~self._is_first]
        scopes = first[:, None], np.stack([later - 1, later], axis=1), steps[:, None]
        keys = 0 * first, 0 * later, self._key
        factors = [
            Factor(("z",), np.zeros((0, 2), int), scope, sizes, key, n_keys, _given, frozenset())
            for scope, key, (n_keys, sizes) in zip(scopes, keys, self._shapes, strict=True)
        ]
        return Forest(factors, np.full(len(steps), self._n_states, np.int32))


def _given(*_: object) -> None:
    raise TypeError("These factors are given their tables.")


def _logs(initial: np.ndarray, transitions: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    with np.errstate(divide="ignore"):
        return [np.log(initial).reshape(1, -1), np.log(transitions).reshape(1, -1), weights]


@kernel
def _lay_steps(
    is_first: np.ndarray, key: np.ndarray, firsts: np.ndarray, width: int
) -> tuple[np.ndarray, ...]:
    """`PlainChains` from its trees on. `firsts` are the first rows of the three tables."""
    size, n_chains = len(key), is_first.sum()
    step_starts, row_starts = np.full(n_chains + 1, size, np.uint32), np.zeros(size + 1, np.uint32)
    moves, rows, chain = np.empty((size, 2), np.int32), np.empty(size + n_chains, np.int32), 0
    for step in range(size):
        if is_first[step]:
            step_starts[chain], rows[step + chain] = step, firsts[0]
            chain += 1
        rows[step + chain], row_starts[step + 1] = firsts[2] + key[step], step + chain + 1
        moves[step, 0], moves[step, 1] = firsts[1] + width, firsts[1]
    return (
        np.arange(n_chains, dtype=np.int32),
        step_starts,
        np.arange(size, dtype=np.int32),
        moves,
        row_starts,
        rows,
    )
