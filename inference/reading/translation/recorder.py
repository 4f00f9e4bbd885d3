"""Records torch's operations as symbols.

What follows from an unknown is a `Blank`, which has no values. All else is computed by torch as usual, and
is recorded too if it follows from an argument, so that the reader can tell which data a site uses.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from inference.reading.pyro_state import map_tensors
from inference.reading.translation.blanks import Blank, kind_of, meta_of, storage_of, tensors_in
from inference.reading.translation.calls import is_listed, out_of_place, symbols_of
from inference.reading.translation.symbols import Symbol, cast, constant, expanded
from inference.reading.translation.writes import Window, WriteLog
from inference.structure.graph import UnsupportedProgram

LIKES = {
    "empty_like",
    "zeros_like",
    "ones_like",
    "full_like",
    "new_empty",
    "new_zeros",
    "new_ones",
    "new_full",
}
"""They take only a shape and a type from their tensor."""
AT_RANDOM = "random numbers that no `pyro.sample` draws"
NEEDS_VALUE = (
    "the program gives its value, or what follows from it, to {}; `torch.where` and indexing a tensor can "
    "often stand in for that"
)


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.largest = 0
        """The most entries of any blank, which Pyro might have to build."""
        self.values_read: list[Symbol] = []
        """What the program has turned into constants, such as by `int()` or NumPy."""
        self.refusal: UnsupportedProgram | None = None
        self._symbols: dict[Any, dict[Window, Symbol]] = {}
        """For each storage, what its views hold. A write forgets them."""
        self._logs: dict[Any, WriteLog] = {}
        """For each storage that holds something unknown."""
        self._outermost: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports its compiler, which takes seconds.

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Raises a refusal even if the program, or torch, has caught it or turned it into another error."""
        try:
            with torch.no_grad(), self:
                yield
        finally:
            if self.refusal:
                raise self.refusal from None

    def blank(self, symbol: Symbol, dtype: torch.dtype) -> torch.Tensor:
        with _disable_current_modes():
            return self.assign(Blank(torch.empty(symbol.shape, dtype=dtype, device="meta")), symbol)

    def assign(self, tensor: torch.Tensor, symbol: Symbol) -> torch.Tensor:
        storage, window = storage_of(tensor), Window.of(tensor)
        self._symbols.setdefault(storage, {})[window] = symbol
        if isinstance(tensor, Blank):
            self.largest = max(self.largest, tensor.numel())
            if storage not in self._logs:
                self._logs[storage] = WriteLog(window, symbol)
        return tensor

    def symbol(self, tensor: torch.Tensor) -> Symbol:
        storage, window = storage_of(tensor), Window.of(tensor)
        views = self._symbols.setdefault(storage, {})
        if window not in views and storage in self._logs:
            views[window] = self._logs[storage].read(window, kind_of(tensor))
        elif window not in views:
            views[window] = constant(self.values(tensor))
        return views[window]

    def values(self, tensor: torch.Tensor) -> np.ndarray:
        """Those of a tensor that has them, unrecorded."""
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return tensor.detach().numpy()

    def is_unknown(self, tensor: torch.Tensor) -> bool:
        return storage_of(tensor) in self._logs

    def _followed(self, tensor: torch.Tensor) -> Symbol | None:
        """The symbol of a tensor that has values, unless it is a plain constant."""
        symbol = self._symbols.get(storage_of(tensor), {}).get(Window.of(tensor))
        return symbol if symbol and (symbol.obstacle or not symbol.is_constant) else None

    def depends_on_sites(self, tensor: torch.Tensor) -> bool:
        return self.is_unknown(tensor) or bool((symbol := self._followed(tensor)) and symbol.sites)

    def read_values(self, tensors: list[torch.Tensor], reader: str) -> None:
        for tensor in tensors:
            if self.is_unknown(tensor):
                site = min(self.symbol(tensor).sites, default="program")
                self.refusal = self.refusal or UnsupportedProgram(site, NEEDS_VALUE.format(reader))
                raise self.refusal
            if symbol := self._followed(tensor):
                self.values_read.append(symbol)

    def write(self, target: torch.Tensor, symbol: Symbol) -> None:
        storage = storage_of(target)
        if storage not in self._logs:
            size = storage.nbytes() // target.element_size()
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                whole = target.detach().as_strided([size], [1], 0)
            first = next((each for each in self._symbols.get(storage, {}).items()), None)
            if not first or first[0].offset or not np.array_equal(first[0].positions(), np.arange(size)):
                first = Window.of(whole), self.symbol(whole)
            self._logs[storage] = WriteLog(*first)
        self._logs[storage].writes.append((Window.of(target), symbol))
        self._symbols[storage] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        tensors = tensors_in((args, kwargs))
        if not any(map(self.is_unknown, tensors)):
            return self._on_values(func, name, args, kwargs, tensors)
        if name in LIKES:
            return func(torch.empty((), dtype=args[0].dtype).expand(args[0].shape), *args[1:], **kwargs)
        if name in ("_is_all_true", "_linalg_check_errors", "_assert_async"):
            return torch.tensor(True) if func._schema.returns else None  # Validation has no values to check.
        if torch.Tag.data_dependent_output in func.tags:
            self.read_values(tensors, "`if`, `int()`, `.item()`, a slice or a Python list")
        if name in ("index", "index_put", "index_put_"):
            args = self._without_masks(name, *args)
        elif torch.Tag.dynamic_output_shape in func.tags and name != "repeat_interleave":
            self.read_values(tensors, f"`{name}`, whose result has no fixed shape")
        if torch.Tag.inplace_view in func.tags:
            return self._with_new_layout(args[0], self._pure(out_of_place(func), name[:-1], args, kwargs))
        if func._schema.is_mutable:
            return self._in_place(func, name, args, kwargs)
        return self._pure(func, name, args, kwargs)

    def _on_values(self, func: Any, name: str, args: tuple, kwargs: dict, tensors: list[torch.Tensor]) -> Any:
        followed = [] if name in LIKES else [symbol for each in tensors if (symbol := self._followed(each))]
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if not (followed or is_random or func._schema.is_mutable):
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            result, symbols = func(*args, **kwargs), None
            if torch.Tag.inplace_view not in func.tags:
                for each in tensors_in(result):
                    views = self._symbols.pop(storage_of(each), {})
                    followed += [symbol for symbol in views.values() if not symbol.is_constant]
        else:
            args = self._without_masks(name, *args) if name == "index" else args
            result = func(*args, **kwargs)
            symbols = None if is_random else symbols_of(func, name, args, kwargs, result, self.symbol)
        if symbols is None:
            self.values_read += followed
            obstacle = AT_RANDOM if is_random else next((s.obstacle for s in followed if s.obstacle), None)
            symbols = [_blocked(each, obstacle, followed) for each in tensors_in(result)] if obstacle else []
        for tensor, symbol in zip(tensors_in(result), symbols, strict=False):
            self.assign(tensor, symbol)
        return result

    def _pure(self, func: Any, name: str, args: tuple, kwargs: dict) -> Any:
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if not (is_random or is_listed(func, name)) and func in decomposition_table:
            outer, self._outermost = self._outermost, self._outermost or name
            try:
                with self:
                    result = decomposition_table[func](*args, **kwargs)
            finally:
                self._outermost = outer
            if result is not NotImplemented:
                return result
        if func.is_view and not isinstance(args[0], Blank):
            result = func(*args, **kwargs)
        else:
            options = kwargs | {"device": "meta"} if "device" in kwargs else kwargs
            result = map_tensors(Blank, func(*map_tensors(meta_of, args), **map_tensors(meta_of, options)))
        results = tensors_in(result)
        is_part = func.is_view and all(each.numel() < args[0].numel() for each in results)
        if is_part and len(self._logs[storage_of(args[0])].writes) > 1:
            return result  # It is read from the log, so that it depends on its own writes alone.
        symbols = (None if is_random else symbols_of(func, name, args, kwargs, result, self.symbol)) or []
        for i, tensor in enumerate(results):
            if i >= len(symbols):
                obstacle = AT_RANDOM if is_random else f"torch's operation `{self._outermost or name}`"
                symbols.append(_blocked(tensor, obstacle, map(self.symbol, tensors_in((args, kwargs)))))
            self.assign(tensor, symbols[i])
        return result

    def _in_place(self, func: Any, name: str, args: tuple, kwargs: dict) -> torch.Tensor:
        target = kwargs.get("out", args[0])
        if name in ("copy_", "fill_", "zero_"):
            value = args[1] if len(args) > 1 else 0
            symbol = self.symbol(value) if isinstance(value, torch.Tensor) else constant(np.array(value))
        elif "out" not in kwargs and (pure := out_of_place(func)):
            symbol = self.symbol(self._pure(pure, name[:-1], args, kwargs))
        else:
            symbol = _blocked(target, f"torch's operation `{name}` in place", [])
        if not (kind_of(target) is float and symbol.dtype is int):
            symbol = cast(symbol, kind_of(target))
        self.write(target, expanded(symbol, target.shape))
        return target

    def _with_new_layout(self, tensor: torch.Tensor, view: torch.Tensor) -> torch.Tensor:
        with torch._C._DisableTorchDispatch():
            tensor.as_strided_(*Window.of(view))
        if isinstance(tensor, Blank):
            tensor.meta = view.meta
        return tensor

    def _without_masks(self, name: str, x: torch.Tensor, indices: list[Any], *rest: Any) -> tuple[Any, ...]:
        """A known mask becomes the indices that it picks. An unknown one can only say where a number goes."""
        numbers: list[Any] = []
        for index in indices:
            if (
                index is None
                or index.dtype not in (torch.bool, torch.uint8)
                or (self.is_unknown(index) and len(indices) == 1 and rest and not rest[0].ndim)
            ):
                numbers.append(index)
            else:
                self.read_values([index], "a Boolean index, whose result has no fixed shape")
                axes = slice(len(numbers), len(numbers) + index.ndim)
                if index.shape != x.shape[axes]:
                    raise IndexError(f"A mask of shape {tuple(index.shape)} indexes {tuple(x.shape[axes])}.")
                numbers += index.nonzero().unbind(1)
        return x, numbers, *rest


def _blocked(tensor: torch.Tensor, obstacle: str, inputs: Any) -> Symbol:
    sites = frozenset[str]().union(*(each.sites for each in inputs))
    return Symbol(None, shape=tuple(tensor.shape), dtype=kind_of(tensor), sites=sites, obstacle=obstacle)
