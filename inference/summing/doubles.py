"""What the passes over a forest share: their tasks, and float64 in vector registers.

A `Doubles` has any constant width, where `Lanes` come in sixteens, which a chain of three states would not
fill. It takes `+` and `*`, with another or with a scalar on its right.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from inference.base.compiled import in_place, inlined, uniform_at

TOTALS, COUNTS, MARGINALS, DRAW, MOST_PROBABLE = range(5)

INT = ir.IntType(32)
LOWEST_LOG = -700.0
SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
LOG_TWO, LOG_TWO_HIGH, LOG_TWO_LOW = math.log(2), 0.6931471803691238, 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52


class Doubles(types.Type):
    """Held in blocks of four or eight, since LLVM takes a vector of an odd width apart."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Doubles({width})")

    @property
    def block(self) -> Any:
        return ir.VectorType(ir.DoubleType(), 4 if self.width % 8 else 8)


@register_model(Doubles)
class _DoublesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Doubles) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.block, kind.width // kind.block.count))


def _block_pointers(context: Any, b: Any, kind: Any, array: Any, row: Any, width: int) -> list[Any]:
    view, block = context.make_array(kind)(context, b, array), Doubles(width).block
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, b, row, b.sdiv(view.nitems, row.type(width)))
    first = b.gep(view.data, [b.mul(row, row.type(width))])
    return [b.bitcast(b.gep(first, [INT(i)]), block.as_pointer()) for i in range(0, width, block.count)]


@intrinsic(prefer_literal=True)
def row_of(_: Any, matrix: Any, row: Any, width: Any) -> Any:
    """A row of a flattened matrix, whose width is a constant."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        pointers = _block_pointers(context, b, matrix, args[0], args[1], width.literal_value)
        return cgutils.pack_array(b, [b.load(each, align=8) for each in pointers])

    return Doubles(width.literal_value)(matrix, types.intp, width), generate


@intrinsic
def set_row(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        for i, pointer in enumerate(_block_pointers(context, b, matrix, args[0], args[1], vector.width)):
            b.store(b.extract_value(args[2], i), pointer, align=8)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, vector), generate


def _reduction(join: Callable[[Any, Any, Any], Any]) -> Any:
    """A function that joins a vector's entries, in a fixed order. The width is a multiple of four."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        def pick(vector: Any, places: Any) -> Any:
            return b.shuffle_vector(vector, vector, ir.VectorType(INT, 4)(list(places)))

        blocks = cgutils.unpack_tuple(b, args[0])
        parts = [pick(each, range(i, i + 4)) for each in blocks for i in range(0, each.type.count, 4)]
        while len(parts) > 1:
            parts = [*parts[2:], join(b, *parts[:2])]
        halves = join(b, parts[0], pick(parts[0], (2, 3, 0, 1)))
        return b.extract_element(join(b, halves, pick(halves, (1, 0, 3, 2))), INT(0))

    return intrinsic(lambda _, vector: (types.float64(vector), generate))


sum_of = _reduction(ir.IRBuilder.fadd)
least_of = _reduction(lambda b, left, right: b.select(b.fcmp_ordered("<", left, right), left, right))


def _teach(functions: list[Callable[..., Any]], instruction: Callable[[Any, Any, Any], Any]) -> None:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        left, kind = cgutils.unpack_tuple(b, args[0]), signature.return_type.block
        if signature.args[1] == types.float64:
            first = b.insert_element(kind(None), args[1], INT(0))
            right = [b.shuffle_vector(first, first, ir.VectorType(INT, kind.count)(None))] * len(left)
        else:
            right = cgutils.unpack_tuple(b, args[1])
        return cgutils.pack_array(b, [instruction(b, *pair) for pair in zip(left, right, strict=True)])

    for function in functions:
        type_callable(function)(lambda _: lambda left, right: left if isinstance(left, Doubles) else None)
        for kind in (Doubles, types.float64):
            lower_builtin(function, Doubles, kind)(generate)


_teach([operator.add, operator.iadd], ir.IRBuilder.fadd)
_teach([operator.mul, operator.imul], ir.IRBuilder.fmul)


@intrinsic
def _two_to_the(_: Any, rounded: Any) -> Any:
    """Of a whole number plus `ROUNDER`, which holds it in its lowest bits."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        bits = b.bitcast(args[0], ir.IntType(64))
        return b.bitcast(b.shl(b.add(bits, bits.type(1023)), bits.type(52)), ir.DoubleType())

    return types.float64(types.float64), generate


@in_place
def exponentiate(logs: np.ndarray, size: int) -> None:
    """The first `size` entries, none above 700, in a loop that is vectorised as the C library's is not."""
    for i in range(size):
        rounded = logs[i] * (1 / LOG_TWO) + ROUNDER
        power = rounded - ROUNDER
        rest, series = logs[i] - power * LOG_TWO_HIGH - power * LOG_TWO_LOW, 0.0
        for coefficient in SERIES:
            series = series * rest + coefficient
        logs[i] = 0.0 if logs[i] < LOWEST_LOG else series * _two_to_the(rounded)


@inlined
def pick_value(weights: np.ndarray, size: int, seed: np.uint64, element: int) -> int:
    """A draw in proportion to the first `size` weights."""
    high, low = uniform_at(seed, 2 * element), uniform_at(seed, 2 * element + 1)
    total = weights[0]
    for k in range(1, size):
        total += weights[k]
    value, running, mark = 0, 0.0, (np.float64(high) + np.float64(low) * 2.0**-24) * total
    for k in range(size - 1):
        running += weights[k]
        value += running <= mark
    return value
