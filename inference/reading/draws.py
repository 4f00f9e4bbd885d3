"""Read a discrete site as a draw: which elements it has, and which row of which table each comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpyro import distributions as dist
from scipy import special

from inference.reading.conjugacy import is_among, is_categorical_draw
from inference.reading.expressions import Expression
from inference.reading.lookups import (
    CELL,
    FIRST,
    Known,
    NotALookup,
    Pick,
    Place,
    broadcast_place,
    locate,
    whole_numbers,
)
from inference.reading.normals import locate_normal
from inference.reading.priors import row_axes
from inference.reading.tracing import Site
from inference.reading.vectors import as_elements, is_vector, locate_vectors, vector_values
from inference.structure.families import KNOWN
from inference.structure.floors import ZERO
from inference.structure.graph import Draw, Elements, Hidden, IndexColumn, Table, UnsupportedProgram

COUNTED = (dist.MultinomialProbs, dist.BinomialProbs)
BINARY = (dist.BernoulliProbs, dist.BernoulliLogits, dist.BinomialProbs)
MOST_ELEMENTS = 2**31 - 1


@dataclass(frozen=True)
class Reading:
    draw: Draw
    log_constant: float
    kept: np.ndarray | None
    """Which of the site's elements the draw has, if a mask leaves some out."""


def mask_of(site: Site) -> np.ndarray | None:
    masks = [constant(site, "mask", mask).astype(bool)[(..., *[None] * after)] for mask, after in site.masks]
    return np.broadcast_to(reduce(np.logical_and, masks), site.shape) if masks else None


def constant(site: Site, role: str, expression: Expression) -> np.ndarray:
    if expression.sites:
        raise UnsupportedProgram(site.name, f"its {role} depends on {', '.join(sorted(expression.sites))}")
    return expression.constant


def read_draw(
    site: Site,
    gaps: np.ndarray | None,
    tables: Mapping[str, tuple[Site, Table]],
    earlier: Mapping[str, Reading],
) -> Reading:
    """`gaps` marks the elements of an observed site that are hidden, and that other draws depend on."""
    vectors = None
    if site.is_observed and is_vector(site):
        constant(site, "observed value", site.value)
        site, vectors = as_elements(site), vector_values(site, mask_of(site))
    kept = mask_of(site)
    if kept is not None and gaps is not None:
        kept = kept | gaps
    kept = None if kept is None or kept.all() else kept
    index, values, log_orders = _elements(site, kept)
    log_constant = float(np.sum(log_orders))
    shape = np.broadcast_shapes(*(each.shape for each in index)) if values is None else values.shape
    place = tuple(
        Known(each, site.dims[axis], kept is None and len(index) == 1 and site.distribution not in COUNTED)
        for axis, each in enumerate(index)
    )

    def column(coordinate: Known) -> IndexColumn:
        spread = (
            np.broadcast_to(coordinate.values, shape)
            if coordinate.values.shape != shape
            else coordinate.values
        )
        return IndexColumn(coordinate.name or "index", np.require(spread.reshape(-1), np.int32, ["C", "W"]))

    try:
        table, row = _table_and_row(site, place, tables)
        picks = tuple(
            _pick(each, size, table, column, earlier) for each, size in zip(row, table.rows, strict=True)
        )
    except NotALookup:
        reason = "its parameter is not simply a row of a conjugate table, picked by data or by other draws"
        raise UnsupportedProgram(site.name, reason) from None

    plate = " and ".join(site.dims[axis] for axis in row_axes(site)) or "run"
    is_plain = kept is None and site.distribution not in COUNTED
    elements = Elements(site.shape, site.plates, None if is_plain else index, log_orders)
    draw = Draw(site.name, table, plate, int(np.prod(shape)), picks, None, elements=elements)
    family = table.family
    can_hide = family.is_categorical and site.distribution not in COUNTED
    if vectors is not None:
        values = vectors
    elif values is None:
        if not can_hide:
            raise UnsupportedProgram(site.name, "only a Categorical or a Bernoulli may be hidden")
        return Reading(draw, 0.0, kept)
    else:
        values = values.reshape(-1) if family.is_discrete else _real_numbers(values, site.name)
    if refusal := family.refusal(values):
        raise UnsupportedProgram(site.name, refusal)
    if not family.is_discrete:
        return Reading(replace(draw, observed=values), float(np.sum(family.log_constant(values))), kept)
    limit = draw.n_values if family.is_categorical else MOST_ELEMENTS
    if gaps is None or not gaps.any():
        observed = np.require(
            whole_numbers(values, limit, f"The values of {site.name!r}"), requirements=["C", "W"]
        )
        log_constant += float(np.sum(family.log_constant(observed)))
        return Reading(replace(draw, observed=observed), log_constant, kept)
    if not can_hide:
        raise UnsupportedProgram(site.name, "other sites depend on its missing counts")
    missing = gaps.reshape(-1) if kept is None else gaps[kept]
    clamped = whole_numbers(np.where(missing, 0, values), limit, f"The values of {site.name!r}") - missing
    return Reading(replace(draw, clamped=clamped), 0.0, kept)


def _real_numbers(values: np.ndarray, site: str) -> np.ndarray:
    values = np.array(values, float).reshape(-1)
    if not np.isfinite(values).all():
        raise ValueError(f"The values of {site!r} must be finite; found {values[~np.isfinite(values)][0]}.")
    return values


def _elements(site: Site, kept: np.ndarray | None) -> tuple[tuple[np.ndarray, ...], np.ndarray | None, Any]:
    """Each element's place in the site, its value, and its share of the orders that counts leave open."""
    index = (
        np.nonzero(np.atleast_1d(kept))[: len(site.shape)]
        if kept is not None
        else np.indices(site.shape, np.int32, sparse=True)
    )
    if kept is not None and not site.shape:
        raise UnsupportedProgram(site.name, "it is masked out whole")
    if not site.is_observed:
        return index, None, 0.0
    values = np.broadcast_to(constant(site, "observed value", site.value), site.shape + site.event_shape)
    values = values if kept is None else values[kept]
    if site.distribution not in COUNTED:
        return index, values, 0.0

    total = constant(site, "total count", site.parameters["total_count"])
    total = np.broadcast_to(total, site.shape) if kept is None else np.broadcast_to(total, site.shape)[kept]
    counts = values if site.event_shape else np.stack([total - values, values], axis=-1)
    counts = whole_numbers(counts, MOST_ELEMENTS, f"The counts of {site.name!r}").reshape(
        -1, counts.shape[-1]
    )
    if np.any(counts.sum(axis=1) != total.ravel()) or counts.sum() > MOST_ELEMENTS:
        raise ValueError(
            f"The counts of {site.name!r} must sum to its total_count, and to {MOST_ELEMENTS:,} at most."
        )
    row, cell = np.nonzero(counts)
    repeats = counts[row, cell]
    row = np.repeat(row, repeats)
    by_row = special.gammaln(total.ravel() + 1.0) - special.gammaln(counts + 1.0).sum(axis=1)
    orders = by_row[row] / total.ravel()[row]
    index = tuple(each.reshape(-1)[row] for each in np.broadcast_arrays(*index))
    return index, np.repeat(cell, repeats), orders


def _table_and_row(site: Site, place: Place, tables: Mapping[str, tuple[Site, Table]]) -> tuple[Table, Place]:
    if is_vector(site):
        return locate_vectors(site, place, tables)
    if site.distribution is dist.Normal:
        parts, place = locate_normal(site, place)
        if parts[0] not in tables or tables[parts[0]][1].parts != parts:
            raise NotALookup
        prior, table = tables[parts[0]]
        return table, tuple(place[axis] for axis in row_axes(prior))
    role, parameter = next(item for item in site.parameters.items() if item[0] != "total_count")
    binary, is_categorical = site.distribution in BINARY, is_categorical_draw(site.distribution)
    has_cells = is_categorical and not binary
    n_cells = parameter.shape[-1:] if has_cells else ()
    place = broadcast_place(place + (CELL,) * has_cells, parameter.shape, site.shape + n_cells)
    source, place = locate(parameter, place)
    if role == "logits" and has_cells and source.operation == "log" and source.sites:
        role, (source, place) = "probs", locate(source.inputs[0], place)
    if has_cells:
        # An axis of length one may have lost its coordinate on the way.
        if source.shape[-1:] != n_cells or not (place[-1] is CELL or n_cells == (1,)):
            raise NotALookup
        place = place[:-1]
    if not source.sites and is_categorical:
        return _known_table(site, source, role, binary), place
    if source.operation != "site" or source.name not in tables or role == "logits":
        raise NotALookup
    prior, table = tables[str(source.name)]
    if not is_among(site.distribution, table.family.draws) or table.binary != binary:
        raise NotALookup
    return table, tuple(place[axis] for axis in row_axes(prior))


def _known_table(site: Site, source: Expression, role: str, binary: bool) -> Table:
    values = source.constant.astype(float)
    if role == "logits":
        values = special.expit(values) if binary else special.softmax(values, axis=-1)
    values = np.stack([1 - values, values], axis=-1) if binary else values
    if not (np.all(values >= 0) and np.allclose(values.sum(axis=-1), 1, atol=1e-5)):
        raise ValueError(f"The probabilities of {site.name!r} must be at least zero, and sum to one.")
    name = f"{source.name or 'probabilities'} of {site.name}"
    dims = tuple(f"{site.name}_dim_{axis}" for axis in range(values.ndim))
    return Table(name, dims, values.shape, KNOWN, np.maximum(values, ZERO))


def _pick(
    coordinate: Any, size: int, table: Table, column: Any, earlier: Mapping[str, Reading]
) -> IndexColumn | Hidden:
    if isinstance(coordinate, Known):
        return column(coordinate)
    if not isinstance(coordinate, Pick) or coordinate.site not in earlier:
        raise NotALookup
    parent, via = earlier[coordinate.site], column(coordinate.element)
    if parent.kept is not None:
        if not parent.kept.ravel()[via.values].all():
            raise UnsupportedProgram(
                coordinate.site, "other draws depend on elements of it that are masked out"
            )
        via = IndexColumn(via.name, (np.cumsum(parent.kept, dtype=np.int32) - 1)[via.values])
    n_choices = size if coordinate.lookup is None else coordinate.lookup.shape[1]
    if parent.draw.n_values > n_choices:
        raise ValueError(
            f"{coordinate.site!r} takes {parent.draw.n_values} values "
            f"but picks among {n_choices} rows of {table.name!r}."
        )
    if parent.draw.n_values < n_choices:  # The rows to spare are never picked.
        lookup = np.arange(size, dtype=np.int32)[None] if coordinate.lookup is None else coordinate.lookup
        lookup = np.ascontiguousarray(lookup[:, : parent.draw.n_values])
        coordinate = replace(coordinate, lookup=lookup, key=coordinate.key or Known(FIRST))
    is_own = len(via.values) == parent.draw.size and bool(np.all(via.values[1:] > via.values[:-1]))
    key = column(coordinate.key) if coordinate.key else None
    if parent.draw.observed is not None:
        values = parent.draw.observed[via.values]
        return IndexColumn(
            coordinate.site, Hidden(coordinate.site, lookup=coordinate.lookup).row(values, key and key.values)
        )
    return Hidden(coordinate.site, None if is_own else via, coordinate.lookup, key)
