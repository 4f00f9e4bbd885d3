"""Torch's ATen operations in JAX, by name or by name and overload. Torch decomposes most others into these.

Each takes the arguments of its ATen schema. Torch itself decides a result's shape and type.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg, special

from inference.reading.translation.symbols import Symbol, array, call, expanded, reshaped, unexpanded

type Rules = dict[str, Callable[..., Any]]

RESHAPES = {"view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze"}
COPIES = {"alias", "clone", "detach", "lift_fresh", "lift_fresh_copy", "_to_copy"}


def along(x: Any, dim: Any, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % len(x.shape)), index)


def key_of(indices: Any) -> tuple[Any, ...]:
    return tuple(slice(None) if each is None else each for each in indices)


def pick(x: Any, key: tuple[Any, ...]) -> Any:
    return x[key]


def picked(x: Symbol, key: tuple[Any, ...], shape: Sequence[int]) -> Symbol:
    """`x[key]`. Torch spells out every `:` of a key, and keeps a Beta's two parameters in a stack."""
    if x.shape == tuple(shape) and all(isinstance(each, slice) for each in key):
        return x
    source = unexpanded(x)
    is_stack = source.function is jnp.stack and source.args[1:] == (-1,) and source.shape[-1] == x.shape[-1]
    if is_stack and isinstance(key[-1], int) and len(key) == len(x.shape):
        return expanded(source.args[0][key[-1]], shape)
    return array(call(pick, x, key), shape, x.dtype)


def _slice(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> tuple[Any, ...]:
    return along(x, dim, slice(*slice(start, end, step).indices(x.shape[dim])))


def _split(x: Any, sizes: Any, dim: int = 0) -> list[tuple[Any, ...]]:
    ends = [*range(0, x.shape[dim], sizes), None] if isinstance(sizes, int) else [0, *accumulate(sizes)]
    return [_slice(x, dim, start, end) for start, end in pairwise(ends)]


KEYS: dict[str, Any] = {
    "select": lambda x, dim, index: [along(x, dim, index % x.shape[dim])],
    "slice": lambda *args: [_slice(*args)],
    "index": lambda x, indices: [key_of(indices)],
    "index_select": lambda x, dim, index: [along(x, dim, reshaped(index, index.shape or [1]))],
    "embedding": lambda x, index, *for_gradients: [(index,)],
    "unbind": lambda x, dim=0: [along(x, dim, i) for i in range(x.shape[dim])],
    "split": _split,
    "split_with_sizes": _split,
}
"""Each of their results is `x[key]`, and these give the keys."""


def _gather(x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    if not x.ndim:
        return x
    window = (slice(None if axis == dim % x.ndim else size) for axis, size in enumerate(index.shape))
    return jnp.take_along_axis(x[tuple(window)], index, dim)


MOVES: Rules = {
    "permute": jnp.transpose,
    "t": jnp.transpose,
    "transpose": lambda x, one, other: jnp.swapaxes(x, one, other) if x.ndim else x,
    "flip": lambda x, dims: jnp.flip(x, tuple(dims)),
    "repeat": jnp.tile,
    "roll": lambda x, shifts, dims=(): jnp.roll(x, tuple(shifts), tuple(dims) or None),
    "diagonal": jnp.diagonal,
    "gather": _gather,
    "take": lambda x, index: x.ravel()[index],
}
"""They only move the entries of their first argument, so whole numbers can stay integers."""


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


def _divide(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return x // y
    return jnp.trunc(x / y) if rounding_mode else x / y


def _add_product(x: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Any:
    return _scaled(x, beta) + _scaled(a @ b, alpha)


def _softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return jnp.where(_scaled(x, beta) > threshold, x, _scaled(jax.nn.softplus(_scaled(x, beta)), 1 / beta))


_SAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh exp exp2 expm1 floor floor_divide
    fmax fmin fmod hypot isinf isnan log log10 log1p log2 logaddexp logical_and logical_not logical_or
    logical_xor bitwise_and bitwise_not bitwise_or bitwise_xor maximum minimum reciprocal remainder sign
    sin sinh sqrt tan tanh trunc tril triu"""

ARITHMETIC: Rules = (
    {name: getattr(jnp, name) for name in _SAME.split()}
    | {name: getattr(special, name) for name in ("digamma", "erf", "erfc", "erfinv", "i0", "xlogy")}
    | {f"special_{name}": getattr(special, name) for name in ("i0e", "i1", "log_ndtr", "ndtri", "xlog1py")}
    | dict.fromkeys(("mm", "bmm", "mv", "dot"), jnp.matmul)
    | dict.fromkeys(("addmm", "addmv", "baddbmm"), _add_product)
    | {
        "add": lambda x, y, alpha=1: x + _scaled(y, alpha),
        "sub": lambda x, y, alpha=1: x - _scaled(y, alpha),
        "rsub": lambda x, y, alpha=1: y - _scaled(x, alpha),
        "mul": jnp.multiply,
        "div": _divide,
        "pow": lambda x, y: x**y,
        "neg": jnp.negative,
        "sgn": jnp.sign,
        "round": jnp.round,
        "rsqrt": lax.rsqrt,
        "lgamma": special.gammaln,
        "sigmoid": jax.nn.sigmoid,
        "softplus": _softplus,
        "silu": jax.nn.silu,
        "igamma": special.gammainc,
        "igammac": special.gammaincc,
        "polygamma": special.polygamma,
        "trace": jnp.trace,
        "log_sigmoid_forward": lambda x: (jax.nn.log_sigmoid(x),),
        "relu": jax.nn.relu,
        "logit": lambda x, eps=None: special.logit(x if eps is None else x.clip(eps, 1 - eps)),
        "clamp": jnp.clip,
        "clamp_min": jnp.maximum,
        "clamp_max": jnp.minimum,
        "cat": lambda parts, dim=0: jnp.concatenate([each for each in parts if each.size] or parts, dim),
        "stack": jnp.stack,
        "cumsum": lambda x, dim, dtype=None: jnp.cumsum(x, dim) if x.ndim else x,
        "cumprod": lambda x, dim, dtype=None: jnp.cumprod(x, dim) if x.ndim else x,
        "logcumsumexp": lambda x, dim: lax.cumlogsumexp(x, dim % x.ndim),
        "_softmax": lambda x, dim, half_to_float: jax.nn.softmax(x, dim),
        "_log_softmax": lambda x, dim, half_to_float: jax.nn.log_softmax(x, dim),
    }
)
"""Their tensors are first given the type of their result, unless that is Boolean."""


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def rule(x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None, **options: Any) -> Any:
        axes = (tuple(dim) or None) if isinstance(dim, list) else dim
        return reduce(x, axis=axes if x.ndim else None, keepdims=keepdim, **options)

    return rule


def _spread(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def rule(x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
        return _reduction(reduce)(x, dim, keepdim, ddof=1 if correction is None else correction)

    return rule


def _with_place(extreme: Callable[..., Any], place: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (_reduction(extreme)(*args), _reduction(place)(*args))


def _sort(x: Any, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Any, Any]:
    return jnp.sort(x, dim, descending=descending), jnp.argsort(x, dim, descending=descending)


def _put(x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if len(indices) == 1 and indices[0].dtype == bool:
        mask = indices[0].reshape(indices[0].shape + (1,) * (x.ndim - indices[0].ndim))
        return jnp.where(mask, x + values if accumulate else values, x)
    place = x.at[key_of(indices)]
    return place.add(values) if accumulate else place.set(values)


def _scatter(how: str) -> Callable[..., Any]:
    def rule(x: Any, dim: int, index: Any, values: Any) -> Any:
        place = list(jnp.indices(index.shape, sparse=True))
        place[dim] = index
        values = values[tuple(map(slice, index.shape))] if jnp.ndim(values) else values
        return getattr(x.at[tuple(place)], how)(values)

    return rule


def _diagonal_matrices(x: Any, offset: int = 0, rows: int = -2, columns: int = -1) -> Any:
    matrices = jnp.vectorize(lambda each: jnp.diag(each, offset), signature="(n)->(m,m)")(x)
    return jnp.moveaxis(matrices, (-2, -1), (rows, columns))


def _pad(x: Any, pad: list[int], value: float = 0) -> Any:
    ends: list[Any] = [(*pad[i : i + 2], 0) for i in range(0, len(pad), 2)]
    return lax.pad(x, jnp.asarray(value, x.dtype), [(0, 0, 0)] * (x.ndim - len(ends)) + ends[::-1])


def _cholesky(x: Any, upper: bool = False, check_errors: bool = False) -> tuple[Any]:
    return (jnp.linalg.cholesky(x, upper=upper, symmetrize_input=False),)


def _solve_triangular(a: Any, b: Any, upper: bool, left: bool = True, unitriangular: bool = False) -> Any:
    batch = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (jnp.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    return lax.linalg.triangular_solve(a, b, left_side=left, lower=not upper, unit_diagonal=unitriangular)


def _cholesky_solve(b: Any, root: Any, upper: bool = False) -> Any:
    lower = root.mT if upper else root
    return _solve_triangular(lower.mT, _solve_triangular(lower, b, upper=False), upper=True)


def _solve(a: Any, b: Any, left: bool = True, check_errors: bool = False) -> tuple[Any]:
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return (jnp.linalg.solve(a, b[..., None])[..., 0],)
    return (jnp.linalg.solve(a, b) if left else jnp.linalg.solve(a.mT, b.mT).mT,)


def _search(edges: Any, x: Any, out_int32: bool = False, right: bool = False, side: Any = None) -> Any:
    edges = edges if edges.ndim == 1 else edges[..., None, :]
    x = jnp.asarray(x)[..., None]
    return (edges <= x if right or side == "right" else edges < x).sum(-1)


_REDUCTIONS = "sum", "nansum", "mean", "prod", "amax", "amin", "max", "min", "all", "any", "argmax", "argmin"

OTHERS: Rules = {name: _reduction(getattr(jnp, name)) for name in _REDUCTIONS} | {
    "eq": jnp.equal,
    "ne": jnp.not_equal,
    "lt": jnp.less,
    "le": jnp.less_equal,
    "gt": jnp.greater,
    "ge": jnp.greater_equal,
    "where": jnp.where,
    "masked_fill": lambda x, mask, value: jnp.where(mask, value, x),
    "max.dim": _with_place(jnp.max, jnp.argmax),
    "min.dim": _with_place(jnp.min, jnp.argmin),
    "logsumexp": _reduction(special.logsumexp),
    "var": _spread(jnp.var),
    "std": _spread(jnp.std),
    "linalg_vector_norm": lambda x, order=2, *args, **kwargs: _reduction(jnp.linalg.vector_norm)(
        x, *args, **kwargs, ord=order
    ),
    "sort": _sort,
    "topk": lambda x, k, dim=-1, largest=True, *_: [
        each[along(x, dim, slice(k))] for each in _sort(x, dim, largest)
    ],
    "_cdist_forward": lambda x, y, order, how: jnp.linalg.vector_norm(
        x[..., None, :] - y[..., None, :, :], axis=-1, ord=order
    ),
    "searchsorted": _search,
    "bucketize": lambda x, edges, **options: _search(edges, x, **options),
    "index_put": _put,
    "scatter.src": _scatter("set"),
    "scatter.value": _scatter("set"),
    "scatter_add": _scatter("add"),
    "diag_embed": _diagonal_matrices,
    "constant_pad_nd": _pad,
    "linalg_cholesky_ex": _cholesky,
    "linalg_inv_ex": lambda x, check_errors=False: (jnp.linalg.inv(x),),
    "linalg_solve_triangular": _solve_triangular,
    "linalg_matrix_exp": linalg.expm,
    "cholesky_solve": _cholesky_solve,
    "cholesky_inverse": lambda a, upper=False: _cholesky_solve(jnp.eye(a.shape[-1]), a, upper),
    "_linalg_solve_ex": _solve,
    "_linalg_det": lambda x: (jnp.linalg.det(x),),
    "_linalg_slogdet": lambda x: tuple(jnp.linalg.slogdet(x)),
}
"""Of several results, those that only serve torch's gradients and errors are left out."""

RULES = MOVES | ARITHMETIC | OTHERS
NAMES = {"expand", *RESHAPES, *COPIES, *KEYS, *RULES}
