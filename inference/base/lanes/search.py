"""Sums across lanes, and drawing a lane in proportion to its weight."""

from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from inference.base.lanes.vectors import BLOCK, INT, INTS, Lanes, blocks_of, greater, shuffle, splat


def ranks(width: int) -> np.ndarray:
    """Each lane's place in the order that `choose` searches: across the blocks, then along them."""
    return np.arange(width).reshape(BLOCK, -1).T.ravel()


def _add_where(b: Any, blocks: list[Any], comparison: str, rank: Any, amount: Any) -> list[Any]:
    block_ranks = ranks(len(blocks) * BLOCK).reshape(-1, BLOCK).tolist()
    return [
        b.select(b.icmp_signed(comparison, INTS(own), splat(b, rank)), b.fadd(block, splat(b, amount)), block)
        for block, own in zip(blocks, block_ranks, strict=True)
    ]


@intrinsic
def add_at(_: Any, lanes: Any, rank: Any, amount: Any) -> Any:
    """`lanes` with `amount` added to the lane of this rank, if there is one."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(b, _add_where(b, blocks_of(b, args[0]), "==", args[1], args[2]))

    return lanes(lanes, types.int32, lanes.dtype), generate


def _scan(b: Any, block: Any) -> tuple[Any, Any]:
    """For each lane of a block, the sum of the lanes before it, and the sum of them all."""
    before = None
    for by in (1, 2, 4, 8):
        other = shuffle(b, block, (lane ^ by for lane in range(BLOCK)))
        upper = ir.VectorType(ir.IntType(1), BLOCK)([bool(lane & by) for lane in range(BLOCK)])
        before = b.select(upper, b.fadd(before, other) if before else other, before or block.type(None))
        block = b.fadd(block, other)
    return before, block


def _pairwise_sum(b: Any, blocks: list[Any]) -> Any:
    half = len(blocks) // 2
    return b.fadd(_pairwise_sum(b, blocks[:half]), _pairwise_sum(b, blocks[half:])) if half else blocks[0]


def _count_at_most(b: Any, block: Any, limit: Any) -> Any:
    return b.ctpop(b.zext(b.bitcast(b.fcmp_ordered("<=", block, limit), ir.IntType(BLOCK)), INT))


@intrinsic
def total(_: Any, block: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return b.extract_element(_scan(b, b.extract_value(args[0], 0))[1], INT(0))

    return block.dtype(Lanes(block.dtype, BLOCK)), generate


@intrinsic
def largest(_: Any, block: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        best = b.extract_value(args[0], 0)
        for by in (1, 2, 4, 8):
            best = greater(b, best, shuffle(b, best, (lane ^ by for lane in range(BLOCK))))
        return b.extract_element(best, INT(0))

    return block.dtype(Lanes(block.dtype, BLOCK)), generate


@intrinsic
def sums_before(_: Any, block: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(b, [_scan(b, b.extract_value(args[0], 0))[0]])

    return block(Lanes(block.dtype, BLOCK)), generate


@intrinsic
def count_at_most(_: Any, block: Any, limit: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return _count_at_most(b, b.extract_value(args[0], 0), splat(b, args[1]))

    return types.int32(Lanes(block.dtype, BLOCK), block.dtype), generate


@intrinsic
def positive_lanes(_: Any, block: Any) -> Any:
    """A bit for each lane that is above zero."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        values = b.extract_value(args[0], 0)
        return b.zext(
            b.bitcast(b.fcmp_ordered(">", values, values.type(None)), ir.IntType(BLOCK)), ir.IntType(64)
        )

    return types.uint64(Lanes(block.dtype, BLOCK)), generate


@intrinsic
def choose(_: Any, weights: Any, rank: Any, amount: Any, uniform: Any) -> Any:
    """The rank of a lane drawn in proportion to `add_at(weights, rank, amount)`.

    The amount enters after the cumulative sums, so they need not wait for it. Rounding can, about once in
    ten million draws, give a rank past the last lane that has any weight.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        blocks = blocks_of(b, args[0])
        running = list(accumulate(blocks, b.fadd))
        before, whole = _scan(b, _pairwise_sum(b, blocks))
        cumulative = _add_where(b, [b.fadd(before, block) for block in running], ">=", args[1], args[2])
        target = b.fmul(b.fadd(whole, splat(b, args[2])), splat(b, args[3]))
        return reduce(b.add, [_count_at_most(b, block, target) for block in cumulative])

    return types.int32(weights, types.int32, weights.dtype, weights.dtype), generate
