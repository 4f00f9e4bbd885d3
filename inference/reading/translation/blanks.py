"""Tensors that have a layout and no values, so that `topic_words[z]` is never built."""

from typing import Any

import torch

from inference.reading.pyro_state import map_tensors
from inference.reading.translation.writes import Window


class Blank(torch.Tensor):
    """A tensor that has no values. Torch works out its layout from `meta`."""

    meta: torch.Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, meta: torch.Tensor) -> "Blank":
        blank = torch.Tensor._make_wrapper_subclass(cls, *Window.of(meta), dtype=meta.dtype, device="cpu")
        blank.meta = meta
        return blank

    def __repr__(self) -> str:
        return f"tensor(..., size={tuple(self.shape)})"

    def __format__(self, spec: str) -> str:
        return repr(self)

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise TypeError("The program kept this tensor while it was being read, when unknowns have no values.")


def kind_of(tensor: torch.Tensor) -> type:
    return float if tensor.dtype.is_floating_point else bool if tensor.dtype == torch.bool else int


def tensors_in(nested: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    map_tensors(found.append, nested)
    return found


def storage_of(tensor: torch.Tensor) -> Any:
    return (tensor.meta if isinstance(tensor, Blank) else tensor).untyped_storage()


def meta_of(tensor: torch.Tensor) -> torch.Tensor:
    if isinstance(tensor, Blank):
        return tensor.meta
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
