"""Vectors to and from arrays, and hints for the processor."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from inference.base.lanes.vectors import BLOCK, INT, INTS, Lanes, blocks_of, splat


def padded(size: Any) -> Any:
    return -(-size // BLOCK) * BLOCK


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no block straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = allocate(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def pad_rows(rows: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
    """An aligned copy whose last axis is filled with zeros to whole blocks."""
    copy = aligned_zeros((*rows.shape[:-1], padded(rows.shape[-1])), dtype)
    copy[..., : rows.shape[-1]] = rows
    return copy


def _element(context: Any, b: Any, kind: Any, array: Any, offset: Any, width: int = 1) -> Any:
    """A pointer to `width` elements, checked when Numba's bounds checking is on."""
    view = context.make_array(kind)(context, b, array)
    if context.enable_boundscheck:
        for end in (offset, b.add(offset, offset.type(width - 1))):
            cgutils.do_boundscheck(context, b, end, view.nitems)
    return b.gep(view.data, [offset])


def _block_pointers(context: Any, b: Any, kind: Any, array: Any, offset: Any, width: int) -> list[Any]:
    block = ir.VectorType(context.get_data_type(kind.dtype), BLOCK)
    first = b.bitcast(_element(context, b, kind, array, offset, width), block.as_pointer())
    return [b.gep(first, [INT(i)], source_etype=block) for i in range(width // BLOCK)]


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` elements from `offset` on. The width is a constant, and a whole number of blocks."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        pointers = _block_pointers(context, b, array, args[0], args[1], width.literal_value)
        return cgutils.pack_array(b, [b.load(pointer, align=1) for pointer in pointers])

    return Lanes(array.dtype, width.literal_value)(array, types.intp, width), generate


@intrinsic
def load_some(_: Any, array: Any, offset: Any, count: Any, filler: Any) -> Any:
    """A block of at most `count` elements from `offset` on, and `filler` in the other lanes."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        wanted, others = b.icmp_signed("<", INTS(list(range(BLOCK))), splat(b, args[2])), splat(b, args[3])
        pointer = b.bitcast(_element(context, b, array, args[0], args[1]), others.type.as_pointer())
        kind = ir.FunctionType(others.type, [pointer.type, INT, wanted.type, others.type])
        name = f"llvm.masked.load.v{BLOCK}f{array.dtype.bitwidth}.p0"
        masked = cgutils.get_or_insert_function(b.module, kind, name)
        return cgutils.pack_array(b, [b.call(masked, [pointer, INT(1), wanted, others])])

    return Lanes(array.dtype, BLOCK)(array, types.intp, types.int32, array.dtype), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        pointers = _block_pointers(context, b, array, args[0], args[1], lanes.width)
        for block, pointer in zip(blocks_of(b, args[2]), pointers, strict=True):
            b.store(block, pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch a cache line that will be needed soon. Any offset is safe."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, b, args[0]).data
        address = b.bitcast(b.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        hint = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        b.call(hint, [address, INT(0), INT(3), INT(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@intrinsic
def on_stack(_: Any, like: Any, size: Any) -> Any:
    """An unfilled row of `like`'s dtype, to be made first thing in a kernel, and no wider than the topics.

    The compiler knows that no other array overlaps it, so if `size` is a constant it lives in registers.
    """
    kind = types.Array(like.dtype, 1, "C")

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        data, row = b.alloca(context.get_data_type(like.dtype), args[1]), context.make_array(kind)(context, b)
        data.align, step = 64, cgutils.intp_t(like.dtype.bitwidth // 8)
        context.populate_array(row, data=data, shape=[args[1]], strides=[step], itemsize=step, meminfo=None)
        return row._getvalue()

    return kind(like, types.intp), generate


@intrinsic
def align_stack(_: Any) -> Any:
    """Put the calling kernel's stack frame on a cache line. Otherwise most spilled blocks straddle two."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        slot = cgutils.alloca_once(b, ir.IntType(8))
        slot.align = 64
        b.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """The condition, marked so that the processor runs ahead as if it were false."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        return b.call(
            cgutils.get_or_insert_function(b.module, kind, "llvm.expect.i1"), [args[0], cgutils.false_bit]
        )

    return types.boolean(types.boolean), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, offset: Any) -> Any:
    """`array[indices[offset : offset + BLOCK]]`, for unsigned indices."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        first = _element(context, b, indices, args[1], args[2], BLOCK)
        block = ir.VectorType(context.get_data_type(array.dtype), BLOCK)(None)
        for lane in map(INT, range(BLOCK)):
            index = b.zext(b.load(b.gep(first, [lane])), cgutils.intp_t)
            block = b.insert_element(block, b.load(_element(context, b, array, args[0], index)), lane)
        return cgutils.pack_array(b, [block])

    return Lanes(array.dtype, BLOCK)(array, indices, types.intp), generate
