"""JAX's primitives on arrays of either library. The common ones have NumPy twins, which compile nothing."""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import jax
import numpy as np
from scipy import special


def _select(which: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = np.where(which == number, case, chosen)
    return chosen


def _divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Whole numbers round towards zero."""
    return top / bottom if top.dtype.kind == "f" else (top - np.fmod(top, bottom)) // bottom


TWINS: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": _divide, "rem": np.fmod},
    **{"neg": np.negative, "abs": np.abs, "max": np.maximum, "min": np.minimum, "pow": np.power},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "is_finite": np.isfinite, "select_n": _select},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    **{"exp": np.exp, "log": np.log, "log1p": np.log1p, "expm1": np.expm1, "sqrt": np.sqrt},
    **{"square": np.square, "floor": np.floor, "ceil": np.ceil, "sign": np.sign, "tanh": np.tanh},
    **{"lgamma": special.gammaln, "logistic": special.expit, "stop_gradient": np.asarray, "copy": np.asarray},
}
ELEMENTWISE = TWINS.keys() | {
    *("convert_element_type", "integer_pow", "clamp", "round", "nextafter", "rsqrt", "cbrt", "exp2"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "erf_inv", "digamma", "igamma", "igammac", "regularized_incomplete_beta", "zeta"),
    *("bessel_i0e", "bessel_i1e", "polygamma", "add_any", "shift_left", "shift_right_arithmetic"),
    *("lt_to", "le_to", "eq_to"),
}
REDUCTIONS = {f"reduce_{name}": name for name in ("sum", "prod", "max", "min")}
REDUCTIONS |= {"reduce_and": "all", "reduce_or": "any"}


def elementwise(primitive: Any, params: Mapping[str, Any], inputs: Sequence[Any], xp: ModuleType) -> Any:
    """The inputs broadcast against each other."""
    if xp is np:
        inputs = list(map(np.asarray, inputs))
        with np.errstate(all="ignore"):
            if primitive.name == "convert_element_type":
                return inputs[0].astype(params["new_dtype"], copy=False)
            if primitive.name == "integer_pow":
                return np.asarray(inputs[0] ** params["y"])
            if primitive.name in TWINS:
                return np.asarray(TWINS[primitive.name](*inputs))
    with jax.enable_x64():
        return xp.asarray(bound(primitive, params, jax.numpy.broadcast_arrays(*inputs)))


def bound(primitive: Any, params: Mapping[str, Any], inputs: Sequence[Any]) -> Any:
    with jax.enable_x64():
        return primitive.bind(*map(jax.numpy.asarray, inputs), **primitive.get_bind_params(params))
