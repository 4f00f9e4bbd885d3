"""How kernels are compiled, and the random numbers that they draw."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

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
    """A kernel whose sums may be taken in any order, and so in vector registers."""
    return kernel(function, fastmath={"contract", "reassoc"})


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, pasted into its caller so that its arrays cost no reference counting."""
    return numba.njit(function, inline="always", error_model="numpy")


def fresh_seed(rng: np.random.Generator) -> np.uint64:
    return rng.integers(2**64, dtype=np.uint64)


@inlined
def uniform_at(seed: np.uint64, position: int) -> np.float32:
    """A uniform in [0, 1): the SplitMix64 stream of `seed` at `position` (Steele et al. 2014)."""
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)
