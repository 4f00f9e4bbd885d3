"""How kernels are compiled, and the random numbers that they draw."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

ROOT = Path(__file__).parents[2]
OWN_IMPORT = re.compile(rb"^from ((?:inference|ppl_models)[\w.]*) import", re.MULTILINE)
CORES: int = numba.config.NUMBA_DEFAULT_NUM_THREADS


class _Cache(FunctionCache):
    """Numba unpickles an index before it checks its date, and an old one may name a type that is gone."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (ImportError, AttributeError):
            self.flush()
            return None


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, cache on disk and release the GIL, so that chains can share a process."""
    # Numba looks only at the kernel's own file. Its name, and so its cache's, covers all that it may inline.
    function.__qualname__ += f"_{_checksum_with_imports(Path(function.__code__.co_filename))}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        compiled._cache = _Cache(function)
    return compiled


@cache
def _checksum_with_imports(file: Path) -> str:
    """Of a source file, and of every file of this project that it imports at any remove."""
    sources, pending = dict[Path, bytes](), [file]
    while pending:
        if (path := pending.pop()) not in sources and path.is_file():
            sources[path] = _read(path)
            for module in OWN_IMPORT.findall(sources[path]):
                place = ROOT.joinpath(*module.decode().split("."))
                pending += [place.with_suffix(".py"), *place.rglob("*.py")]
    return f"{zlib.crc32(b''.join(sources[path] for path in sorted(sources))):08x}"


_read = cache(Path.read_bytes)


def in_place(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so counts no references, which can take most of a tight loop.

    Its products and sums may be fused, with one rounding for both.
    """
    return kernel(function, _nrt=False, fastmath={"contract"})


def summing(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be taken in any order, and so in vector registers.

    It must write to no array. If it did, the order would depend on where its arrays lie in memory.
    """
    return kernel(function, fastmath={"contract", "reassoc"})


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, pasted into its caller so that its arrays cost no reference counting."""
    return numba.njit(function, inline="always", error_model="numpy")


@cache
def _on_row(function: Callable[..., float]) -> Any:
    cells = types.CPointer(types.float64)
    options = {"error_model": "numpy", "fastmath": {"contract"}}
    compiler = partial(numba.cfunc, types.float64(types.float64, cells, cells), **options)
    with suppress(RuntimeError):  # As for a kernel.
        return compiler(cache=True)(function)
    return compiler()(function)


def address_of(function: Callable[[float, np.ndarray, np.ndarray], float]) -> int:
    """For `call_on_row`. A kernel that is given an address needs no compiling again for a new function."""
    return _on_row(function).address


@intrinsic
def call_on_row(_: Any, address: Any, value: Any, first: Any, second: Any, start: Any) -> Any:
    """In a kernel, function(value, first[start:], second[start:]). Both arrays are contiguous float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = [context.make_array(first)(context, builder, each).data for each in arguments[2:4]]
        passed = [arguments[1], *(builder.gep(each, [arguments[4]]) for each in starts)]
        function = ir.FunctionType(ir.DoubleType(), [each.type for each in passed])
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), passed)

    return types.float64(types.int64, types.float64, first, second, types.int64), generate


def fresh_seed(rng: np.random.Generator) -> np.uint64:
    return rng.integers(2**64, dtype=np.uint64)


@inlined
def uniform_at(seed: np.uint64, position: int) -> np.float32:
    """A uniform in [0, 1): the SplitMix64 stream of `seed` at `position` (Steele et al. 2014)."""
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)
