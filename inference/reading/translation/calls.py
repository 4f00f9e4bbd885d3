"""From one call of an ATen operation to the symbols of its results."""

from collections.abc import Callable
from dataclasses import replace
from operator import getitem
from typing import Any

import torch

from inference.reading.pyro_state import map_tensors
from inference.reading.translation import operations
from inference.reading.translation.blanks import kind_of, tensors_in
from inference.reading.translation.symbols import Symbol, array, call, cast, expanded, reshaped

aten = torch.ops.aten


def symbols_of(
    func: Any, name: str, args: tuple, kwargs: dict, result: Any, symbol_of: Callable[[torch.Tensor], Symbol]
) -> list[Symbol] | None:
    """The symbol of each result, or None if there is no rule."""
    if not is_listed(func, name) or any(each.is_complex() for each in tensors_in((args, result))):
        return None
    results = tensors_in(result)
    shape, kind = tuple(results[0].shape), kind_of(results[0])
    if (rule := _rule(func, name)) and name not in operations.MOVES:
        common = kind if name in operations.ARITHMETIC and kind is not bool else None
        args, kwargs = map_tensors(lambda t: cast(symbol_of(t), common or kind_of(t)), (args, kwargs))
        made = call(rule, *args, **kwargs)
        if isinstance(result, torch.Tensor):
            is_softmax = name == "_softmax" and args[1] in (-1, len(shape) - 1)
            return [replace(made, shape=shape, dtype=kind, sums_to_one=is_softmax)]
        return [array(call(getitem, made, i), each.shape, kind_of(each)) for i, each in enumerate(results)]
    x, *rest = map_tensors(symbol_of, args)
    if name in operations.COPIES:
        # Whole numbers stay integers until arithmetic needs them, so `z.long()` is still plainly `z`.
        return [x if kind is float and x.dtype is int else cast(x, kind)]
    if name in operations.RESHAPES:
        return [reshaped(x, shape)]
    if name == "expand":
        return [expanded(x, shape)]
    if name in operations.MOVES:
        return [array(call(operations.MOVES[name], x, *rest, **kwargs), shape, x.dtype)]
    keys = operations.KEYS[name](x, *rest, **kwargs)
    return [operations.picked(x, key, each.shape) for key, each in zip(keys, results, strict=True)]


def _rule(func: Any, name: str) -> Callable[..., Any] | None:
    return operations.RULES.get(func.__name__) or operations.RULES.get(name)


def is_listed(func: Any, name: str) -> bool:
    is_aten = func.namespace == "aten" and func is not aten.view.dtype
    return is_aten and bool(name in operations.NAMES or _rule(func, name))


def out_of_place(func: Any) -> Any:
    packet: Any = getattr(aten, func.overloadpacket.__name__.removesuffix("_"), None)
    pure = getattr(packet, func._overloadname, None)
    if packet is aten.pow:
        return aten.pow.Tensor_Tensor if func is aten.pow_.Tensor else aten.pow.Tensor_Scalar
    return aten.transpose.int if packet is aten.transpose else None if pure is func else pure
