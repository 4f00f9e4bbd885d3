"""The vector type and its arithmetic."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

BLOCK = 16
"""The lanes of one 512-bit register of float32, and of one cache line."""

INT = ir.IntType(32)
INTS = ir.VectorType(INT, BLOCK)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype} x {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        block = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), BLOCK)
        super().__init__(manager, lanes, ir.ArrayType(block, lanes.width // BLOCK))


def blocks_of(b: Any, lanes: Any) -> list[Any]:
    return [b.extract_value(lanes, i) for i in range(lanes.type.count)]


def shuffle(b: Any, block: Any, lanes: Iterable[int]) -> Any:
    return b.shuffle_vector(block, block, INTS(list(lanes)))


def splat(b: Any, scalar: Any) -> Any:
    return shuffle(b, b.insert_element(ir.VectorType(scalar.type, BLOCK)(None), scalar, INT(0)), [0] * BLOCK)


def _as_blocks(context: Any, b: Any, value: Any, kind: Any, lanes: Lanes) -> list[Any]:
    if kind == lanes:
        return blocks_of(b, value)
    return [splat(b, context.cast(b, value, kind, lanes.dtype))] * (lanes.width // BLOCK)


def greater(b: Any, left: Any, right: Any) -> Any:
    return b.select(b.fcmp_ordered(">", left, right), left, right)


def maximum(left: Any, right: Any) -> Any:
    """The greater of each pair of lanes."""
    return np.maximum(left, right)


def _lane_by_lane(functions: list[Callable[..., Any]], instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Teach Numba a function of two vectors, or of a vector and a scalar."""

    def typer(left: Any, right: Any) -> Lanes | None:
        return next((kind for kind in (left, right) if isinstance(kind, Lanes)), None)

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        left, right = (_as_blocks(context, b, *pair, signature.return_type) for pair in pairs)
        return cgutils.pack_array(b, [instruction(b, *pair) for pair in zip(left, right, strict=True)])

    for function in functions:
        type_callable(function)(lambda context: typer)
        for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *kinds)(generate)


_lane_by_lane([operator.add, operator.iadd], ir.IRBuilder.fadd)
_lane_by_lane([operator.sub, operator.isub], ir.IRBuilder.fsub)
_lane_by_lane([operator.mul, operator.imul], ir.IRBuilder.fmul)
_lane_by_lane([operator.truediv], ir.IRBuilder.fdiv)
_lane_by_lane([maximum], greater)
