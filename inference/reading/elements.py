"""Evaluate some elements of an expression at every value of the hidden elements that they read.

A *place* has an array of coordinates for each axis of an expression. It is followed back through the graph,
so `topic_words[z][word]` ends as entries of `topic_words`, and the array of tokens by words is never made.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from inference.reading.expressions import Expression, data_behind
from inference.reading.formulas import Blockwise, Elementwise, Pending, Reduce, Take, Value, shape_of
from inference.reading.jaxprs import expressions
from inference.reading.lookups import asks_to_clip, whole_numbers
from inference.reading.movements import MOVEMENTS, Place, broadcast_to, pieces
from inference.reading.primitives import ELEMENTWISE, REDUCTIONS
from inference.structure.broadcast import compact
from inference.structure.density import SiteLayout
from inference.structure.factors import spans_of

MOST_JOINT_VALUES, FEW, MOST_JOINT_VALUES_OF_MANY = 2**16, 4, 2**8
"""Where an element reads more than a few hidden ones, taking those one by one soon beats a table."""
MOST_ENTRIES = 2**28
MOST_KNOWN_ENTRIES = 2**20
"""A larger table of known numbers waits until the elements that are alike have been joined."""
MOST_UNROLLED = 4
MOST_DEPTH, MOST_PIECES = 100, 16
"""Past these, what no hidden site enters is computed whole."""

type Block = tuple[Place, int, int]
"""Of an input used in blocks: the place along its other axes, its block's first axis, and how many."""

SELECT, MULTIPLY = Elementwise(jax.lax.select_n_p), Elementwise(jax.lax.mul_p, (("out_dtype", None),))


class Tangled(Exception):
    """No table can hold the expression. The argument says why."""


class Split(Exception):
    """The elements read different things, and must be taken in groups. The argument numbers those."""


@jax.jit
def whole_normal(value: Any, loc: Any, scale_tril: Any) -> Any:
    """As one operation, each covariance is solved for once, and not once for each element."""
    deviation, size = value - loc, scale_tril.shape[-1]
    if math.prod(scale_tril.shape[:-2]) >= math.prod(deviation.shape[:-1]):
        standard = jnp.vectorize(partial(solve_triangular, lower=True), signature="(i,i),(i)->(i)")(
            scale_tril, deviation
        )
    else:
        inverse = solve_triangular(scale_tril, jnp.broadcast_to(jnp.eye(size), scale_tril.shape), lower=True)
        if size <= MOST_UNROLLED:
            standard = sum(inverse[..., j] * deviation[..., j, None] for j in range(size))
        else:
            standard = jnp.einsum("...ij,...j->...i", inverse, deviation)
    log_volume = jnp.log(jnp.diagonal(scale_tril, 0, -2, -1)).sum(-1) + size * math.log(2 * math.pi) / 2
    return -jnp.square(standard).sum(-1) / 2 - log_volume


class HiddenSites:
    def __init__(self, sites: Mapping[str, SiteLayout]) -> None:
        self.sites, self.spans = sites, spans_of(sites)
        self.inlined: dict[tuple[Expression, int], Expression] = {}


class ElementReader:
    """Reads the same elements of any number of expressions.

    Attributes:
        slots: For each hidden element that an element reads: its number, and its values along their axis.
    """

    def __init__(self, hidden: HiddenSites, size: int, unguarded: Collection[Expression] = ()) -> None:
        """An index may be out of range under a `where`, but one that uses the `unguarded` does not count."""
        self._hidden, self._size, self._unguarded = hidden, size, unguarded
        self.slots: list[tuple[np.ndarray, np.ndarray]] = []
        self._n_axes, self._depth, self._n_guards = 1, 0, 0
        self._done: dict[tuple[Any, ...], tuple[Place, Value]] = {}

    def new_axis(self, length: int) -> np.ndarray:
        self._n_axes += 1
        return np.arange(length).reshape(-1, *[1] * (self._n_axes - 1))

    def at(self, node: Expression, place: Place) -> Value:
        if (key := (node, *map(id, place))) not in self._done:
            outside = self._depth, self._n_guards
            self._depth, self._n_guards = self._depth + 1, self._n_guards * (node not in self._unguarded)
            self._done[key] = place, self._read(node, place)
            self._depth, self._n_guards = outside
        return self._done[key][1]

    def _read(self, node: Expression, place: Place) -> Value:
        operation, is_hidden = node.operation, self._is_hidden(node)
        if operation == "site" and is_hidden:
            return self._hidden_values(node, place)
        if not is_hidden and not self._is_worth_following(node):
            return _entries(node, place)
        if operation in MOVEMENTS:
            return self.at(*MOVEMENTS[operation](node, place, partial(self._start, node)))
        if operation == "select_n":
            return self._choice(node, node.inputs[0], [(each, place) for each in node.inputs[1:]], place)
        if operation in ELEMENTWISE:
            inputs = [self.at(each, broadcast_to(place, each)) for each in node.inputs]
            return applied(Elementwise(node.equation.primitive, tuple(node.params.items())), *inputs)
        if (rule := RULES.get(operation)) is None:
            raise Tangled(f"it goes through `{operation}`, which is not read element by element")
        return rule(self, node, place)

    def _is_hidden(self, node: Expression) -> bool:
        return any(name in self._hidden.sites for name in node.sites)

    def _is_worth_following(self, node: Expression) -> bool:
        if self._depth > MOST_DEPTH or len(node.inputs) > MOST_PIECES or "constant" in vars(node):
            return False
        if node.operation in ("gather", "dynamic_slice"):
            return not any(each.sites for each in node.inputs[1:])
        if node.operation == "carried":
            return node.data.run is None
        return any(node.operation in each for each in (MOVEMENTS, ELEMENTWISE, FOLLOWED))

    def _hidden_values(self, node: Expression, place: Place) -> np.ndarray:
        site = self._hidden.sites[str(node.name)]
        flat = np.atleast_1d(np.ravel_multi_index(place, site.shape) if place else 0)
        rows = (flat + self._hidden.spans[site.name].start).reshape(-1, flat.shape[-1])
        values = [self._slot(np.broadcast_to(row, self._size), site.n_values) for row in rows]
        if len(rows) == 1:
            return values[0]
        return SELECT([np.arange(len(rows)).reshape(*flat.shape[:-1], 1), *values], np)

    def _slot(self, numbers: np.ndarray, n_values: int) -> np.ndarray:
        for known, values in self.slots:
            if (is_same := known == numbers).all():
                return values
            if is_same.any():
                raise Split(is_same)
        most = MOST_JOINT_VALUES if len(self.slots) < FEW else MOST_JOINT_VALUES_OF_MANY
        if self.slots and n_values * math.prod(len(each) for _, each in self.slots) > most:
            raise Tangled(f"one element reads hidden draws with over {most:,} joint values")
        self.slots.append((numbers, self.new_axis(n_values)))
        return self.slots[-1][1]

    def _start(self, node: Expression, index: Expression, place: Place, axis: int) -> np.ndarray:
        """Where a slice begins. JAX would silently clamp an index that is out of range."""
        if isinstance(start := self.at(index, place), Pending):
            raise Tangled("it is indexed by something continuous")
        source = node.inputs[0]
        n_starts = source.shape[axis] - node.params["slice_sizes"][axis] + 1
        if start.min() >= 0 and start.max() < n_starts:
            return start
        if not self._n_guards and not asks_to_clip(node):
            name = ", ".join([*sorted(index.sites), *data_behind([index])]) or "An index"
            rows = min(source.sites, default=source.name or "an array")
            whole_numbers(start, n_starts, f"{name!r}, which numbers the rows of {rows!r},")
        return start.clip(0, n_starts - 1)

    def _choice(
        self, node: Expression, which: Expression | Value, cases: list[tuple[Expression, Place]], place: Place
    ) -> Value:
        chosen = self.at(which, broadcast_to(place, which)) if isinstance(which, Expression) else which
        if isinstance(chosen, np.ndarray):
            if chosen.min() == chosen.max():
                return self.at(*cases[int(chosen.flat[0])])
            if chosen.size == chosen.shape[-1] and any(self._is_hidden(case) for case, _ in cases):
                raise Split(chosen.ravel())
        self._n_guards += 1
        return applied(SELECT, chosen, *(self.at(*case) for case in cases))

    def _pieced(self, node: Expression, place: Place) -> Value:
        which, cases = pieces(node, place)
        return self._choice(node, which, cases, place)

    def _branch(self, node: Expression, place: Place) -> Value:
        branches = enumerate(node.params["branches"])
        cases = [(self._inlined(node, body, node.inputs[1:], i), place) for i, body in branches]
        return self._choice(node, node.inputs[0], cases, place)

    def _call(self, node: Expression, place: Place) -> Value:
        return self.at(self._inlined(node, node.params["call_jaxpr"], node.inputs), place)

    def _inlined(self, node: Expression, body: Any, inputs: Sequence[Expression], i: int = 0) -> Expression:
        if (node, i) not in self._hidden.inlined:
            self._hidden.inlined[node, i] = expressions(body, inputs, {})[node.output]
        return self._hidden.inlined[node, i]

    def _reduced(self, name: str, value: Value, axes: Sequence[np.ndarray]) -> Value:
        lengths = np.broadcast_shapes(*(each.shape for each in axes))
        return applied(Reduce(name, lengths, tuple(-each.ndim for each in axes)), value)

    def _reduction(self, node: Expression, place: Place) -> Value:
        (source,), kept = node.inputs, iter(place)
        summed = {axis: self.new_axis(source.shape[axis]) for axis in node.params["axes"]}
        whole = tuple(summed[axis] if axis in summed else next(kept) for axis in range(len(source.shape)))
        return self._reduced(REDUCTIONS[node.operation], self.at(source, whole), list(summed.values()))

    def _product(self, node: Expression, place: Place) -> Value:
        contracted, batched = node.params["dimension_numbers"]
        summed = [self.new_axis(node.inputs[0].shape[axis]) for axis in contracted[0]]
        free, factors = iter(place[len(batched[0]) :]), []
        cast = Elementwise(jax.lax.convert_element_type_p, _as_type(node.equation.outvars[0].aval.dtype))
        for side, own, batch in zip(node.inputs, contracted, batched, strict=True):
            given = dict(zip((*own, *batch), (*summed, *place), strict=False))
            whole = tuple(given[axis] if axis in given else next(free) for axis in range(len(side.shape)))
            factors.append(applied(cast, self.at(side, whole)))
        return self._reduced("sum", applied(MULTIPLY, *factors), summed)

    def _blocks(
        self, node: Expression, function: Callable[..., Any], blocks: list[Block], picks: Place
    ) -> Value:
        cores, inputs = [], []
        for source, (outer, first, rank) in zip(node.inputs, blocks, strict=True):
            axes = [self.new_axis(size) for size in source.shape[first : first + rank]]
            outer = broadcast_to(outer, source.shape[:first] + source.shape[first + rank :])
            cores.append(tuple((-each.ndim, len(each)) for each in axes))
            inputs.append(self.at(source, (*outer[:first], *axes, *outer[first:])))
        name = node.operation, node.params.get("name") or repr(node.params), node.output
        return applied(Blockwise(name, tuple(cores), function), *inputs, *picks)

    def _of_matrices(self, node: Expression, place: Place) -> Value:
        def function(*matrices: Any) -> Any:
            batch = jnp.broadcast_shapes(*(each.shape[:-2] for each in matrices))
            spread = (jnp.broadcast_to(each, batch + each.shape[-2:]) for each in matrices)
            return node.equation.primitive.bind(*spread, **node.params)

        return self._blocks(node, function, [(place[:-2], len(place) - 2, 2)] * len(node.inputs), place[-2:])

    def _along_an_axis(self, node: Expression, place: Place) -> Value:
        is_kept = "axis" in node.params
        axis = node.params["axis"] if is_kept else node.params["axes"][0]

        def function(x: Any) -> Any:
            last = {"axis": x.ndim - 1} if is_kept else {"axes": (x.ndim - 1,)}
            return node.equation.primitive.bind(x, **node.params | last)

        others = place[:axis] + place[axis + is_kept :]
        return self._blocks(node, function, [(others, axis, 1)], place[axis : axis + is_kept])

    def _normal(self, node: Expression, place: Place) -> Value:
        blocks = [
            (place, len(each.shape) - rank, rank) for each, rank in zip(node.inputs, (1, 1, 2), strict=True)
        ]
        return self._blocks(node, whole_normal, blocks, ())


RULES: dict[str, Callable[[ElementReader, Expression, Place], Value]] = {
    **dict.fromkeys(("concatenate", "stack", "pad"), ElementReader._pieced),
    **dict.fromkeys(("custom_jvp_call", "custom_vjp_call"), ElementReader._call),
    **dict.fromkeys(REDUCTIONS, ElementReader._reduction),
    **dict.fromkeys(("cholesky", "triangular_solve"), ElementReader._of_matrices),
    **dict.fromkeys(("cumsum", "cumprod", "cumlogsumexp", "argmax", "argmin"), ElementReader._along_an_axis),
    "dot_general": ElementReader._product,
    "cond": ElementReader._branch,
    "carried": lambda reader, node, place: reader.at(node.data.shifted, place),
    "iota": lambda reader, node, place: place[node.params["dimension"]].astype(node.params["dtype"]),
    "jit": ElementReader._normal,
}
FOLLOWED = "concatenate", "stack", "pad", "iota", "custom_jvp_call"
"""The rules that serve even where no hidden site is read."""


def applied(operation: Any, *inputs: Value) -> Value:
    """Computed at once, if its inputs are known."""
    shape = shape_of(operation, [each.shape for each in inputs])
    if any(isinstance(each, Pending) for each in inputs):
        return Pending(operation, inputs, shape)
    if math.prod(shape) > MOST_ENTRIES:
        raise Tangled(f"its table would have over {MOST_ENTRIES:,} entries")
    with jax.ensure_compile_time_eval():
        return np.asarray(operation(list(inputs), np))


def _entries(node: Expression, place: Place) -> Value:
    if not node.sites:
        array = compact(node.constant)
        index = tuple(each if size > 1 else 0 for each, size in zip(place, array.shape, strict=True))
        shape = np.broadcast_shapes(*map(np.shape, index))
        if array.dtype.kind != "f" or math.prod(shape) <= max(MOST_KNOWN_ENTRIES, *shape, 0):
            return np.asarray(array[index])
    return Pending(Take(node), place, reduce(np.broadcast_shapes, (each.shape for each in place), ()))


def _as_type(dtype: Any) -> tuple[tuple[str, Any], ...]:
    return ("new_dtype", dtype), ("weak_type", False), ("sharding", None)
