"""Read Gaussian vectors, and the mean and spread that they are drawn from, as one draw and one table.

A MultivariateNormal is always a vector. A Normal's last axis is one if its site says so, by naming that axis:
`infer={"vectors": "column"}`. Its density is the same either way, but its sampler is not.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpyro import distributions as dist

from inference.reading.lookups import CELL, Known, NotALookup, Place, broadcast_place, locate
from inference.reading.normals import locate_normal, read_normal_table, require_same
from inference.reading.priors import row_axes
from inference.reading.tracing import WISHARTS, Site
from inference.structure.families.vectors import IndependentNormals
from inference.structure.families.wishart import NormalInverseWishart
from inference.structure.graph import Table, UnsupportedProgram

SECOND_CELL = object()
ROLES = "covariance_matrix", "precision_matrix", "scale_tril"
"""A MultivariateNormal keeps the one that it was given, and always the last."""
SIZES = 1e-6, 1e6
"""Of the random matrices, since what is added to one or clipped may show only if it is small or large."""


def is_vector(site: Site) -> bool:
    return site.distribution is dist.MultivariateNormal or (
        site.distribution is dist.Normal and bool(site.vectors and site.shape + site.event_shape)
    )


def wishart_pairs(sites: list[Site]) -> list[tuple[Site, Site]]:
    """Each mean and matrix that some observed MultivariateNormal depends on."""
    normals = [site for site in sites if site.distribution is dist.MultivariateNormal]
    return [
        (mean, matrix)
        for mean in normals
        for matrix in sites
        if matrix.distribution in WISHARTS
        and not (matrix.inputs or matrix.is_observed or mean.is_observed)
        and mean.inputs == {matrix.name}
        and any(each.is_observed and {mean.name, matrix.name} <= each.inputs for each in normals)
    ]


def read_pair(mean: Site, spread: Site, sites: list[Site]) -> Table:
    """The table of a mean and its variance, covariance or precision."""
    users = [site for site in sites if site.is_observed and mean.name in site.inputs]
    column = next((site.vectors for site in users if site.vectors), None)
    if spread.distribution in WISHARTS:
        return _wishart_table(mean, spread, column or mean.dims[-1])
    table = read_normal_table(mean, spread)
    if not (column and all(map(is_vector, users))):
        return table
    if not mean.shape or len(mean.shape) - 1 not in row_axes(mean):  # One column, whose axis was dropped.
        table = replace(table, prior=table.prior[..., None, :], dims=(*table.dims[:-1], "", table.dims[-1]))
    *rows, width, _ = table.prior.shape
    dims, prior = (*table.dims[:-2], column, table.dims[-1]), table.prior.reshape(*rows, -1)
    return Table(table.name, dims, (*rows, width, 2), IndependentNormals(width), prior, parts=table.parts)


def as_elements(site: Site) -> Site:
    """The site with a vector for each element, and no values. A Normal's mask marks gaps, and is dropped."""
    if site.distribution is not dist.Normal:
        return replace(site, is_observed=False)
    plates = {axis: name for axis, name in site.plates.items() if axis < len(site.shape) - 1}
    shapes = {"shape": site.shape[:-1], "event_shape": site.shape[-1:]}
    return replace(site, **shapes, plates=plates, masks=[], is_observed=False)  # type: ignore[arg-type]


def vector_values(site: Site, mask: np.ndarray | None) -> np.ndarray:
    """Elements by columns, with NaN in the gaps."""
    values, shape = site.value.constant, site.shape + site.event_shape
    values = np.ascontiguousarray(np.broadcast_to(values, shape), float)
    if mask is not None and site.event_shape:
        values, mask = values[mask], None
    seen = values if mask is None else values[mask]
    if not np.isfinite(seen.sum()) and (bad := seen[~np.isfinite(seen)]).size:
        raise ValueError(f"The values of {site.name!r} must be finite; found {bad[0]}.")
    return (values if mask is None else np.where(mask, values, np.nan)).reshape(-1, shape[-1])


def locate_vectors(site: Site, place: Place, tables: Mapping[str, tuple[Site, Table]]) -> tuple[Table, Place]:
    """The table that the elements of a site come from, and their rows of it."""
    whole, width = site.shape + site.event_shape, site.event_shape[-1]
    if site.distribution is dist.Normal:
        (mean, spread), row = locate_normal(replace(site, shape=whole), (*place, CELL))
    else:
        loc = site.parameters["loc"]
        source, row = locate(loc, broadcast_place((*place, CELL), loc.shape, whole))
        mean, spread = str(source.name) if source.operation == "site" else "", ""
    if mean not in tables or getattr((table := tables[mean][1]).family, "width", 0) != width:
        raise NotALookup
    prior = tables[mean][0]
    if isinstance(table.family, NormalInverseWishart) == (site.distribution is dist.Normal):
        raise NotALookup
    if isinstance(table.family, NormalInverseWishart):
        spread = table.parts[1]
        multiples = _multiples(site, place, row[:-1], spread, prior.shape, table.family)
        if not np.allclose(multiples, 1, rtol=1e-9):
            raise NotALookup
    if table.parts != (mean, spread) or not (width == 1 or row[-1] is CELL):
        raise NotALookup
    return table, tuple(row[axis] for axis in row_axes(prior)[: len(table.rows)])


def _wishart_table(mean: Site, matrix: Site, column: str) -> Table:
    family = NormalInverseWishart(width := matrix.event_shape[-1], matrix.distribution is dist.Wishart)
    centre, own = mean.parameters["loc"], tuple(map(Known, np.indices(mean.shape, sparse=True)))
    try:
        if mean.masks or matrix.masks or centre.sites or mean.shape != matrix.shape:
            raise NotALookup
        weight = 1 / _multiples(mean, own, own, matrix.name, mean.shape, family)
    except NotALookup:
        reason = (
            f"its mean must be a constant, and its covariance a constant times {matrix.name!r}'s, row for row"
        )
        raise UnsupportedProgram(mean.name, reason) from None
    given = dict(matrix.parameters)
    freedom, (role, scale) = given.pop("concentration").constant - (width - 1.0), given.popitem()
    spread = np.asarray(scale.constant, float)
    spread = spread @ spread.mT if role == "scale_tril" else spread
    try:
        np.linalg.cholesky(spread)
        if not (np.all(freedom > 0) and np.allclose(spread, spread.mT, rtol=1e-5, atol=1e-6 * spread.max())):
            raise np.linalg.LinAlgError
        if family.holds_precision != (role == "rate_matrix"):
            spread = np.linalg.inv(spread)
        centres = np.broadcast_to(centre.constant, (*centre.shape[:-1], width)).astype(float)
        cells = family.from_parameters(centres, weight, freedom, (spread + spread.mT) / 2)
        if not np.isfinite(cells).all():
            raise np.linalg.LinAlgError
    except np.linalg.LinAlgError:
        raise ValueError(
            f"The priors of {mean.name!r} and {matrix.name!r} must be finite, with a symmetric and positive "
            f"definite scale, and a concentration above {width - 1}."
        ) from None
    axes = row_axes(mean)
    prior = np.broadcast_to(cells, (*mean.shape, cells.shape[-1]))
    prior = prior[tuple(slice(None) if axis in axes else 0 for axis in range(len(mean.shape)))]
    dims, shape = (*(mean.dims[axis] for axis in axes), column, f"{mean.name}_part"), (width, width + 1)
    return Table(mean.name, dims, (*prior.shape[:-1], *shape), family, prior, parts=(mean.name, matrix.name))


def _multiples(
    site: Site, place: Place, row: Place, matrix: str, rows: tuple[int, ...], family: NormalInverseWishart
) -> np.ndarray:
    """For each of the `matrix` site's rows: the covariance that it gives a MultivariateNormal, over its own.

    The elements at `place` must use the `row` of it. A factor, an inverse and a product can be written in
    many ways, so what is done to the site before it is indexed is judged at random values.
    """
    role, square = next(each for each in ROLES if each in site.parameters), (family.width,) * 2
    given, cells = site.parameters[role], (*place, CELL, SECOND_CELL)
    source, found = locate(given, broadcast_place(cells, given.shape, site.shape + square))
    if source.sites != {matrix} or source.shape != rows + square:
        raise NotALookup
    is_turned = found[-1] is CELL
    require_same(found, (*row, SECOND_CELL, CELL) if is_turned else (*row, CELL, SECOND_CELL), source.shape)
    if source.operation == "site" and role == ROLES[family.holds_precision]:
        return np.ones(rows)
    rng, ratios = np.random.default_rng(0), []
    for size in SIZES:
        half = rng.uniform(-1, 1, source.shape)
        value = size * (half + half.mT + 2 * family.width * np.eye(family.width))
        used = np.asarray(source.evaluate({matrix: value}), float)
        used = used.mT if is_turned else used
        used = np.tril(used) @ np.tril(used).mT if role == "scale_tril" else used
        is_precision = role == "precision_matrix"
        value = value if is_precision == family.holds_precision else np.linalg.inv(value)
        ratios.append(ratio := used[..., :1, :1] / value[..., :1, :1])
        gap = np.abs(used - ratios[0] * value).max(axis=(-2, -1), keepdims=True)
        if not np.all((ratio > 0) & (gap < 1e-9 * used[..., :1, :1])):
            raise NotALookup
    # Rows that share a multiple must not differ by rounding, or their labels would seem not to be alike.
    return np.array([float(f"{each:.12g}") for each in (ratios[0] ** (1 - 2 * is_precision)).flat]).reshape(
        rows
    )
