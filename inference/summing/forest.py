"""Exact sums over the hidden elements of some factors, in time and memory linear in their number."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inference.base.foreign import call_kernel
from inference.structure.factors import Factor
from inference.summing.buckets import pass_buckets
from inference.summing.chains import chain_passes
from inference.summing.doubles import COUNTS, DRAW, MARGINALS, MOST_PROBABLE, TOTALS
from inference.summing.elimination import depth_of, eliminate
from inference.summing.viterbi import trace_paths

type Tables = Sequence[Any]


class Forest:
    """Hidden elements in blocks of joint values that form trees. Those that no factor reads are left out.

    `tables` are always the factors' log tables, keys by joint values. A tree that they make impossible has a
    total of -inf, no counts and no marginals, and its elements keep their values. The JAX methods need 64-bit
    types.

    Attributes:
        most_block_values: The joint values of the largest block.
        n_block_values: Those of all blocks, which is about the work of one pass.

    Raises:
        UnsupportedProgram: If the blocks would be too large.
    """

    def __init__(self, factors: Sequence[Factor], n_values: np.ndarray) -> None:
        self.factors, self.n_values = tuple(factors), n_values
        self._buckets, sizes = eliminate(self.factors, n_values)
        self.n_trees = len(self._buckets.tree_starts) - 1
        self.most_block_values, self.n_block_values = int(sizes.max(initial=1)), int(sizes.sum())
        self._starts = np.cumsum([0, *(each.n_keys * each.shape[1] for each in self.factors)])
        self._chains = list(chain_passes(self.factors, self._starts, self._buckets))
        kind: Any = np.int32 if max(self._starts[-1], self.n_block_values) < 2**31 else np.int64
        offsets = [
            each.key.astype(kind, copy=False) * kind(each.shape[1]) + kind(start)
            for each, start in zip(self.factors, self._starts, strict=False)
        ]
        slots = np.zeros(len(sizes) + 1, kind)
        np.cumsum(sizes // self._buckets.n_values[self._buckets.elements], out=slots[1:])
        self._places = np.concatenate([np.zeros(0, kind), *offsets]), slots
        self._most_messages = int(np.diff(slots[self._buckets.tree_starts]).max(initial=1))
        self._fixed_counts = {
            i: np.bincount(each.key, minlength=each.n_keys)[:, None] * 1.0
            for i, each in enumerate(self.factors)
            if not each.sizes
        }

    @cached_property
    def depth(self) -> int:
        """The longest path of blocks from a root. It is one if the blocks are independent."""
        return int(
            depth_of(self._buckets.separator_starts, self._buckets.first_child, self._buckets.next_sibling)
        )

    @property
    def is_chain(self) -> bool:
        """Whether some blocks are tied, and no tree branches."""
        return self.depth > 1 and bool(np.all(self._buckets.next_sibling < 0))

    @cached_property
    def tree_of(self) -> np.ndarray:
        """Each hidden element's tree, or -1 if no factor reads it."""
        trees = np.full(len(self.n_values), -1, np.int32)
        trees[self._buckets.elements] = np.repeat(np.arange(self.n_trees), np.diff(self._buckets.tree_starts))
        return trees

    def log_totals(self, tables: Tables, xp: ModuleType = np) -> Any:
        """For each tree. Factors that read no hidden element are in none."""
        return self._pass(TOTALS, tables, xp)[0][: self.n_trees]

    def expected_counts(self, tables: Tables) -> tuple[float, list[np.ndarray]]:
        """The log of the sum over all hidden values, and its gradient in the tables."""
        total, counts = self._total(COUNTS, tables, np)
        return float(total), counts

    def marginals(self, tables: Tables) -> np.ndarray:
        """Probabilities, as hidden elements by the most values. One that no factor reads has zeros."""
        shape = len(self.n_values), int(np.max(self.n_values, initial=1))
        found = self._pass(
            MARGINALS, tables, n_found=shape[0] * shape[1], hidden=np.zeros(shape[0], np.int32)
        )
        return found[1][: shape[0] * shape[1]].reshape(shape)

    def draw(self, tables: Tables, seed: np.uint64, hidden: np.ndarray) -> np.ndarray:
        """A copy of `hidden` with a joint draw of the forest's elements."""
        return self._pass(DRAW, tables, seed=seed, hidden=np.array(hidden, np.int32))[2]

    def most_probable(self, tables: Tables, hidden: np.ndarray) -> np.ndarray:
        """A copy of `hidden` with their most probable joint value (Viterbi 1967)."""
        return self._pass(MOST_PROBABLE, tables, hidden=np.array(hidden, np.int32))[2]

    def draw_in_jax(self, tables: Tables, seed: Any, hidden: Any) -> Any:
        return self._pass(DRAW, tables, jnp, seed=seed, hidden=jnp.asarray(hidden, jnp.int32))[2]

    def log_total_in_jax(self, tables: Tables) -> Any:
        """The log of the sum over all hidden values. It has a first derivative, in reverse mode."""
        total = jax.custom_vjp(lambda tables: self._total(TOTALS, tables, jnp)[0])
        total.defvjp(
            lambda tables: self._total(COUNTS, tables, jnp),
            lambda counts, weight: ([weight * each for each in counts],),
        )
        return total([jnp.asarray(table, jnp.float64) for table in tables])

    def _total(self, wanted: int, tables: Tables, xp: ModuleType) -> tuple[Any, list[Any]]:
        totals, found, _ = self._pass(wanted, tables, xp, n_found=self._starts[-1] if wanted == COUNTS else 0)
        total = totals[: self.n_trees].sum()
        for i, counts in self._fixed_counts.items():
            total += xp.sum(xp.where(counts > 0, tables[i], 0) * counts)
        return total, [
            xp.array(self._fixed_counts[i])
            if i in self._fixed_counts
            else found[self._starts[i] : self._starts[i + 1]].reshape(each.shape)
            for i, each in enumerate(self.factors if wanted == COUNTS else ())
        ]

    def _pass(
        self,
        wanted: int,
        tables: Tables,
        xp: ModuleType = np,
        seed: Any = 0,
        n_found: int = 0,
        hidden: Any = None,
    ) -> list[Any]:
        """Each tree's total, the counts or marginals, and the hidden values."""
        for factor, table in zip(self.factors, tables, strict=True):
            if table.shape != factor.shape:
                raise ValueError(f"The table of {factor.sites[0]!r} is {table.shape}, not {factor.shape}.")
        if hidden is not None and hidden.shape != self.n_values.shape:
            raise ValueError(f"There are {len(self.n_values)} hidden elements, not {hidden.shape}.")
        results = [xp.full(max(self.n_trees, 1), np.nan), xp.zeros(max(n_found, 1))]
        results.append(xp.zeros(1, np.int32) if hidden is None else hidden)
        if not self.n_trees:
            return results
        task = xp.stack([xp.asarray(wanted, np.uint64), xp.asarray(seed, np.uint64)])
        logs = xp.concatenate([table.ravel() for table in tables], dtype=np.float64)
        call = _call_here if xp is np else call_kernel

        def run(kernel: Any, layout: Sequence[np.ndarray], work: Sequence[Any]) -> list[Any]:
            inputs = [task, logs, *layout, *results]
            return call(kernel, inputs, [*results, *work], {len(inputs) - 3 + i: i for i in range(3)})[:3]

        for each in self._chains:
            if wanted == MOST_PROBABLE:
                trace_paths(each, logs, results[0], results[2])
                continue
            results = run(
                each.kernel, each.chains, [_Space(shape, np.dtype(float)) for shape in each.work_shapes]
            )
        sizes = (self._most_messages, np.float64), (self.most_block_values, np.float64)
        work = [
            _Space((size,), np.dtype(kind)) for size, kind in (*sizes, (self.most_block_values, np.int64))
        ]
        return run(pass_buckets, [*self._buckets, *self._places], work)


class _Space(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


def _call_here(
    kernel: Callable[..., None], inputs: Sequence[Any], outputs: Sequence[Any], in_place: Mapping[int, int]
) -> list[np.ndarray]:
    """`call_kernel` for NumPy's arrays, which overwrites the inputs that are also outputs."""
    given = {output: inputs[place] for place, output in in_place.items()}
    arrays = [given[i] if i in given else np.empty(each.shape, each.dtype) for i, each in enumerate(outputs)]
    kernel(*inputs, *arrays)
    return arrays
