"""The calls that read a tensor's values before, or without, any operation that the recorder would see."""

from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from inference.reading.translation.blanks import kind_of, tensors_in
from inference.reading.translation.recorder import Recorder


class Spellings(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("numpy", "tolist", "__array__"):
            self._recorder.read_values([args[0]], "NumPy or a Python list")
            with _disable_current_modes():
                return func(*args, **kwargs)
        if name == "__getitem__":
            args = self._picked_by_scalars(args[0], args[1] if type(args[1]) is tuple else (args[1],), args)
        elif name in ("tensor", "as_tensor", "new_tensor") and args and self._lists_draws(args[-1]):
            stacked = _stacked(args[-1])
            return stacked.to(kwargs.get("dtype") or (args[0] if len(args) > 1 else stacked).dtype)
        return func(*args, **kwargs)

    def _lists_draws(self, given: Any) -> bool:
        return type(given) in (list, tuple) and any(map(self._recorder.depends_on_sites, tensors_in(given)))

    def _picked_by_scalars(self, x: torch.Tensor, key: tuple, given: tuple) -> tuple[Any, ...]:
        """Torch would turn an index of no axes into a Python number. It applies those first, as this does."""
        is_scalar = [self._is_scalar_draw(each) for each in key]
        if not any(is_scalar):
            return given
        widths = [_n_axes(each) for each in key]
        widths = [x.ndim - sum(widths) if each is ... else n for each, n in zip(key, widths, strict=True)]
        for i in reversed(np.flatnonzero(is_scalar)):
            x = torch.ops.aten.index(x, [*[None] * sum(widths[:i]), key[i]])
        return x, tuple(each for each, done in zip(key, is_scalar, strict=True) if not done)

    def _is_scalar_draw(self, index: Any) -> bool:
        is_number = isinstance(index, torch.Tensor) and not index.ndim and kind_of(index) is int
        return is_number and self._recorder.depends_on_sites(index)


def _n_axes(index: Any) -> int:
    """Those that a part of a key takes up."""
    if index is None or index is ... or isinstance(index, bool):
        return 0
    return index.ndim if getattr(index, "dtype", None) in (torch.bool, np.dtype(bool)) else 1


def _stacked(nested: Any) -> torch.Tensor:
    if isinstance(nested, list | tuple):
        return torch.stack([_stacked(each) for each in nested])
    return torch.as_tensor(nested).reshape(())
