"""Torch divides a Categorical's probabilities by their sum, which would hide the table they come from."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from inference.reading.translation.operations import RULES, pick
from inference.reading.translation.symbols import Symbol, array, call, constant, expanded, unexpanded


def as_given(x: Symbol) -> Symbol:
    """Probabilities or logits before torch normalised them, where that is how they were made."""
    x = unexpanded(x, 1)
    if x.function in (RULES["div"], RULES["sub"]) and isinstance(total := x.args[1], Symbol):
        reduce = RULES["sum" if x.function is RULES["div"] else "logsumexp"]
        if total.function is reduce and total.args == (x.args[0], [-1], True):
            return unexpanded(x.args[0], 1)
    return x


def normalised(x: Symbol) -> Symbol:
    """Rows that are only moved are normalised where they come from, and a Dirichlet's need not be."""
    if x.sums_to_one:
        return x
    if x.function is jnp.asarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return constant(x.args[0] / x.args[0].sum(-1, keepdims=True))
    if x.dtype is float and x.function is jnp.where and x.args[0].shape[-1:] in ((), (1,)):
        choices = (normalised(expanded(each, (*each.shape[:-1], x.shape[-1]))) for each in x.args[1:])
        return replace(x, args=(x.args[0], *choices))
    is_joined = x.dtype is float and x.function in (jnp.stack, RULES["cat"])
    if is_joined and (*x.args, 0)[1] % len(x.shape) < len(x.shape) - 1:
        return replace(x, args=([normalised(each) for each in x.args[0]], *x.args[1:]))
    if x.dtype is float and _moves_whole_rows(x):
        return replace(x, args=(normalised(x.args[0]), *x.args[1:]))
    return array(call(jnp.divide, x, _total(x)), x.shape, float)


def _total(x: Symbol) -> Symbol:
    """The sum of each row. That of a mixture of rows is found without building it."""
    shape = (*x.shape[:-1], 1)
    if _is_normalised(x):
        return constant(np.broadcast_to(1.0, shape))
    if x.function is pick and len(x.args[1]) < len(x.args[0].shape):
        return replace(x, args=(_total(x.args[0]), x.args[1]), shape=shape)
    is_row = [isinstance(each, Symbol) and each.shape[-1:] == x.shape[-1:] for each in x.args]
    if (x.function, sum(is_row)) in ((RULES["add"], 2), (RULES["mul"], 1)) and x.dtype is float:
        totals = (_total(each) if row else each for each, row in zip(x.args, is_row, strict=True))
        return replace(x, args=tuple(totals), shape=shape)
    return array(call(jnp.sum, x, -1, keepdims=True), shape, float)


def _is_normalised(x: Symbol) -> bool:
    return x.sums_to_one or (_moves_whole_rows(x) and _is_normalised(x.args[0]))


def _moves_whole_rows(x: Symbol) -> bool:
    if not x.args or not isinstance(source := x.args[0], Symbol) or source.shape[-1:] != x.shape[-1:]:
        return False
    last = len(source.shape) - 1
    if x.function is pick:
        return len(x.args[1]) <= last or _counts_up_last(x.args[1], source.shape[-1])
    if x.function is RULES["transpose"]:
        return all(axis % (last + 1) != last for axis in x.args[1:])
    if x.function is jnp.transpose:
        return len(x.args) > 1 and x.args[1][-1] in (-1, last)
    return x.function in (jnp.broadcast_to, jnp.reshape)


def _counts_up_last(key: tuple, size: int) -> bool:
    """Whether a key is as `Vindex` makes it: all arrays, of which only the last varies along a row."""
    *others, last = key
    return (
        all(isinstance(each, Symbol) for each in key)
        and all(each.shape[-1:] in ((), (1,)) for each in others)
        and last.function is jnp.asarray
        and np.array_equal(last.args[0], np.arange(size))
    )
