"""Find regressions in a program. What its form suggests is then checked at random values."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import jax
import numpy as np
from numpyro import distributions as dist
from scipy import sparse, special

from inference.reading.elements import ElementReader, HiddenSites, Split, Tangled
from inference.reading.expressions import Expression, evaluated
from inference.reading.formulas import Tape
from inference.reading.movements import broadcast_to
from inference.reading.terms import TracedSite
from inference.structure.broadcast import compact
from inference.structure.factors import Factor
from inference.structure.graph import Arrays
from inference.structure.regressions import AlikeRows, LogLinear, Response

LEAST_ROWS, LONGEST_PRODUCT = 64, 2**10
LEAST_DEVIATIONS = 256
"""NUTS serves fewer coordinates as well."""


class _ThroughProducts(ElementReader):
    """It follows `x @ coefficients` too, and so sees which rows of `x` are the same."""

    def _is_worth_following(self, node: Expression) -> bool:
        if node.operation != "dot_general" or not node.sites:
            return super()._is_worth_following(node)
        return any(not each.sites for each in node.inputs) and node.inputs[0].shape[-1] <= LONGEST_PRODUCT


def alike_rows(matrix: Expression, shape: tuple[int, ...]) -> AlikeRows | None:
    """Of a parameter of a site of this shape. Unless that spares most of them, each row stands alone."""
    if len(shape) != 2 or not matrix.sites:
        return None
    group, whole = np.arange(shape[0]), partial(_whole, matrix, shape)
    if shape[0] >= LEAST_ROWS or len(matrix.shape) < 2:
        reader = _ThroughProducts(HiddenSites({}), shape[0])
        try:
            value = reader.at(matrix, broadcast_to((group, reader.new_axis(shape[1])), matrix))
        except (Tangled, Split, RecursionError):
            return AlikeRows(group, np.ones(shape[0]), whole)
        tape, key = Tape.of([value], shape[0]).distinct()
        if 4 * tape.size <= shape[0] or tape.size == 1:
            return AlikeRows(key, np.bincount(key) * 1.0, partial(_distinct, tape, shape[1]))
    return AlikeRows(group, np.ones(shape[0]), whole)


def _whole(matrix: Expression, shape: tuple[int, ...], values: Mapping[str, Any], xp: ModuleType) -> Any:
    return xp.broadcast_to(matrix.evaluate(values, xp), shape).astype(float)


def _distinct(tape: Tape, width: int, values: Mapping[str, Any], xp: ModuleType) -> Any:
    found = xp.asarray(tape.run(values, xp)[tape.outputs[0]], float)
    return xp.broadcast_to(found.reshape(-1, found.shape[-1]), (width, tape.size)).T


def log_linear(factor: Factor, sites: Mapping[str, TracedSite]) -> LogLinear | None:
    """If the factor observes categories, in rows of a softmax of Gaussian sites that nothing else reads."""
    site, read = sites[factor.sites[0]], [each for name, each in sites.items() if name in factor.reads]
    is_plain = len(factor.sites) == len(factor.sizes) == 1 and not (factor.links or site.weight)
    if not (is_plain and read and site.distribution is dist.CategoricalProbs) or site.value.sites:
        return None
    source, width = site.parameters["probs"], site.parameters["probs"].shape[-1]
    while source.sites - factor.reads and source.inputs:
        source = source.inputs[0]
    readers = {name for name, each in sites.items() if each.log_density.sites & factor.reads}
    if (
        source.sites != factor.reads
        or readers != {site.layout.name, *factor.reads}
        or source.shape[-1:] != (width,)
        or width < 2
        or sum(math.prod(each.layout.shape) for each in read) < LEAST_DEVIATIONS
        or not all(_has_fixed_gaussian_rows(each, width) for each in read)
    ):
        return None
    centres, scales = (
        {x.layout.name: np.broadcast_to(x.parameters[role].constant, x.layout.shape) for x in read}
        for role in ("loc", "scale")
    )
    scale = np.concatenate([each[..., 0].ravel() for each in scales.values()]).astype(float)
    blank = LogLinear(centres, 1 / scale, scale, sparse.csr_array((0, 0)), np.zeros((1, width)), scale, scale)

    def logs(standardised: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(source.evaluate(blank.as_sites(standardised))).reshape(-1, width)

    zeros, some = np.zeros((len(scale), width)), np.random.default_rng(0).normal(size=(len(scale), width))
    if not np.isfinite(offset := logs(zeros)).all():
        return None
    parts = []
    # Each deviation is raised in a column of its own, and the last column is left to compare with.
    for first in range(0, len(scale), width - 1):
        change = logs(np.eye(len(scale), width, -first) * (np.arange(width) < width - 1)) - offset
        parts.append(change[:, :-1] - change[:, -1:])
    slopes = np.hstack(parts)[:, : len(scale)]
    gain = slopes[np.abs(slopes).argmax(axis=0), np.arange(len(scale))]
    design, at_some = sparse.csr_array(np.abs(slopes) > 1e-9, dtype=np.float32), logs(some)
    expected = special.log_softmax(offset + design @ (gain[:, None] * some), axis=1)
    if np.abs(gain).min() < 1e-9 or not np.allclose(at_some, expected, 0, 1e-7):
        return None
    word = np.broadcast_to(site.value.constant, site.layout.shape).ravel()[factor.origin[:, 1]]
    if not (places := _rows_used(factor, factor.table(blank.as_sites(some)), at_some, word)):
        return None
    offset = offset[:1] if np.allclose(offset, offset[0], 0, 1e-9) else offset
    return LogLinear(centres, gain / scale, np.abs(gain), design, offset.astype(np.float32), *places)


def _has_fixed_gaussian_rows(site: TracedSite, width: int) -> bool:
    if site.distribution is not dist.Normal or site.weight or site.layout.shape[-1:] != (width,):
        return False
    loc, scale = site.parameters["loc"], site.parameters["scale"]
    return not (loc.sites or scale.sites or np.ptp(np.atleast_1d(compact(scale.constant)), axis=-1).any())


def _rows_used(
    factor: Factor, table: np.ndarray, logs: np.ndarray, word: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A `LogLinear`'s rows and key, by finding the factor's entries among the logs at the same values."""
    word_of_key, order = np.zeros(factor.n_keys, int), np.argsort(logs, axis=None)
    word_of_key[factor.key] = word
    first = order[np.searchsorted(logs.ravel()[order], table[:, 0] - 1e-13).clip(max=logs.size - 1)]
    for key in np.flatnonzero(first % logs.shape[1] != word_of_key)[:100]:  # Two entries can nearly tie.
        first[key] = logs.shape[1] * np.abs(logs[:, word_of_key[key]] - table[key, 0]).argmin()
    _, examples, group = np.unique(first // logs.shape[1], return_index=True, return_inverse=True)
    rows = np.array([np.abs(logs[:, word_of_key[key], None] - table[key]).argmin(axis=0) for key in examples])
    if len(np.unique(rows)) < rows.size or not np.allclose(logs[rows[group], word_of_key[:, None]], table):
        return None
    return rows, (group * logs.shape[1] + word_of_key).astype(np.int32)[factor.key]


def response(site: TracedSite, hidden: HiddenSites, some: Callable[[], Arrays]) -> Response | None:
    """If it reads one hidden site, through counts that a scatter adds up. Its key follows that site."""
    names, is_binary = site.log_density.sites & hidden.sites.keys(), site.distribution is dist.BernoulliLogits
    if (
        not (is_binary or site.distribution is dist.Normal)
        or site.weight
        or site.value.sites
        or len(names) != 1
    ):
        return None
    layout, tally = hidden.sites[min(names)], _only_scatter(site.log_density, names)
    score = site.arguments[0] if is_binary else site.parameters["loc"]
    scale = None if is_binary else site.parameters["scale"]
    if not tally or len(layout.shape) != 1 or tally.shape != (*site.layout.shape, layout.n_values):
        return None
    if len(tally.shape) != 2 or score.shape != site.layout.shape or (scale and scale.sites & names):
        return None
    zeros, rng = {layout.name: np.zeros(layout.shape, int)}, np.random.default_rng(0)
    key = np.asarray(tally.inputs[1].evaluate(zeros)).reshape(-1, tally.inputs[1].shape[-1])[:, 0]
    if key.shape != layout.shape or key.min() < 0 or key.max() >= tally.shape[0]:
        return None
    each_counts = tally.evaluate(zeros)[:, :1] / np.bincount(key, minlength=tally.shape[0]).clip(1)[:, None]

    def at(node: Expression, values: Mapping[str, Any], counts: Any, xp: ModuleType) -> Any:
        return evaluated([node], values, xp, {tally: counts * each_counts})[0]

    observed = np.broadcast_to(site.value.constant, site.layout.shape).astype(float)
    found = Response(
        site.layout.name,
        layout.name,
        key.astype(np.int32),
        observed,
        partial(at, score),
        scale.evaluate if scale else None,
        partial(at, site.log_density),
    )
    drawn, counts = rng.integers(layout.n_values, size=layout.shape), np.zeros(tally.shape)
    np.add.at(counts, (key, drawn), 1)
    with jax.enable_x64():
        start, slopes, _ = map(np.asarray, found.line(some(), layout.n_values))
    is_linear = np.allclose(
        score.evaluate(some() | {layout.name: drawn}), start + np.sum(slopes * counts, axis=1)
    )
    return found if is_linear else None


def _only_scatter(root: Expression, hidden: Collection[str]) -> Expression | None:
    """The one sum through which all paths from the root to some hidden sites go, if it reads nothing else."""
    found, seen, pending = [], set[Expression](), [root]
    while pending:
        if (node := pending.pop()) not in seen and not node.sites.isdisjoint(hidden):
            seen.add(node)
            if node.operation in ("scatter-add", "site", "carried"):
                found.append(node)
            else:
                pending += node.inputs
    is_one = len(found) == 1 and found[0].operation == "scatter-add" and found[0].sites <= {*hidden}
    return found[0] if is_one else None
