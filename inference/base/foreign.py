"""Call a Numba kernel from inside compiled JAX code, through XLA's foreign function interface.

No Python runs and no lock is taken, so a call costs about as much as one of XLA's own operations.
"""

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numba
from llvmlite import ir
from numba.core import cgutils

WORD, HALF_WORD = ir.IntType(64), ir.IntType(32)

# Places, in words, in the structs of XLA's `ffi/api/c_api.h`, and the version of it that they are from.
EXTENSION, API, ARGUMENTS, RESULTS = 1, 2, 9, 14
EXTENSION_TYPE, METADATA, VERSION, TRAITS = 1, 3, 3, 4
DATA, DIMENSIONS = 3, 5
CREATE_ERROR = 6
MAJOR, MINOR, ASKS_FOR_METADATA, INTERNAL_ERROR = 0, 6, 1, 13

_NUMBERS = count()


def call_kernel(
    kernel: Any, inputs: Sequence[Any], outputs: Sequence[Any], in_place: Mapping[int, int] | None = None
) -> list[Any]:
    """`kernel(*inputs, *outputs)`, which fills the outputs and writes to no input. It has no gradient.

    Args:
        inputs: Arrays, each of which the kernel gets in C order. A number is an array of one entry.
        outputs: Anything that has each output's `shape` and `dtype`. They start unset.
        in_place: For some inputs, by place, the output that starts as a copy of it. It may be the same
            memory, so the kernel should read only the output.
    """
    inputs = [jnp.atleast_1d(each) for each in inputs]
    shapes = [jax.ShapeDtypeStruct(each.shape or (1,), each.dtype) for each in outputs]
    types = tuple(numba.types.Array(numba.from_dtype(x.dtype), x.ndim, "C") for x in (*inputs, *shapes))
    call = jax.ffi.ffi_call(
        _register(kernel, types, len(inputs))[0], shapes, input_output_aliases=dict(in_place or {})
    )
    return [found.reshape(wanted.shape) for found, wanted in zip(call(*inputs), outputs, strict=True)]


@cache
def _register(kernel: Any, types: tuple[Any, ...], n_inputs: int) -> tuple[str, Any]:
    """The name of XLA's target, and the library that holds its code."""
    kernel.compile(types)
    compiled, name = kernel.overloads[types], f"{kernel.__name__}_{next(_NUMBERS)}"
    with numba.core.compiler_lock.global_compiler_lock:
        library = compiled.target_context.codegen().create_library(name)
        module = library.create_ir_module(name)
        _write_handler(ir.Function(module, ir.FunctionType(WORD, [WORD]), name), compiled, n_inputs)
        library.add_ir_module(module)
        address = library.get_pointer_to_function(name)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(address)), platform="cpu")
    return name, library


def _write_handler(handler: ir.Function, compiled: Any, n_inputs: int) -> None:
    """A function of XLA's call frame, which views its buffers as Numba's arrays and calls the kernel."""
    builder, context = ir.IRBuilder(handler.append_basic_block()), compiled.target_context
    (frame,), signature = handler.args, compiled.signature

    def pointer(address: Any, words: int, kind: Any = WORD) -> Any:
        return builder.inttoptr(builder.add(address, WORD(8 * words)), kind.as_pointer())

    def word(address: Any, words: int, kind: Any = WORD) -> Any:
        return builder.load(pointer(address, words, kind))

    def array(buffer: Any, kind: Any) -> Any:
        view, entry = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        shape = [word(word(buffer, DIMENSIONS), axis) for axis in range(kind.ndim)]
        strides = [WORD(context.get_abi_sizeof(entry))]
        for size in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        data = pointer(word(buffer, DATA), 0, entry)
        context.populate_array(
            view, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return view._getvalue()

    extension = word(frame, EXTENSION)
    with builder.if_then(builder.icmp_unsigned("!=", extension, WORD(0))):
        asked = word(extension, EXTENSION_TYPE, HALF_WORD)
        with builder.if_then(builder.icmp_unsigned("==", asked, HALF_WORD(ASKS_FOR_METADATA))):
            builder.store(WORD(MINOR << 32 | MAJOR), pointer(word(extension, METADATA), VERSION))
            builder.store(HALF_WORD(0), pointer(word(extension, METADATA), TRAITS, HALF_WORD))
            builder.ret(WORD(0))

    buffers = [word(word(frame, ARGUMENTS), i) for i in range(n_inputs)]
    buffers += [word(word(frame, RESULTS), i) for i in range(len(signature.args) - n_inputs)]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    kind = context.call_conv.get_function_type(signature.return_type, signature.args)
    arrays = [array(*pair) for pair in zip(buffers, signature.args, strict=True)]
    status, _ = context.call_conv.call_function(
        builder, pointer(WORD(address), 0, kind), signature.return_type, signature.args, arrays
    )
    with builder.if_then(status.is_error):
        text = context.insert_const_string(builder.module, f"The kernel {handler.name} failed.")
        fields = [WORD(32), WORD(0), builder.ptrtoint(text, WORD), WORD(INTERNAL_ERROR)]
        error = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, fields))
        create = pointer(word(word(frame, API), CREATE_ERROR), 0, ir.FunctionType(WORD, [WORD]))
        builder.ret(builder.call(create, [builder.ptrtoint(error, WORD)]))
    builder.ret(WORD(0))
