"""Find a factor graph's Gaussian tables. A program may spell one in many ways, so its densities decide."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpyro import distributions as dist

from inference.reading.terms import TracedSite
from inference.structure.factors import Factor, FactorGraph
from inference.structure.families.vectors import IndependentNormals, Vectors
from inference.structure.families.wishart import NormalInverseWishart
from inference.structure.gaussian_tables import GaussianTable
from inference.structure.graph import Arrays

DRAWS_OF = {dist.InverseGamma: dist.Normal, dist.InverseWishart: dist.MultivariateNormal}
SPREADS = 1e-6, 1e6
"""What a program adds to a spread, or clips from it, may show only where that is small or large."""
TOLERANCE = 1e-10


def gaussian_tables(
    graph: FactorGraph, sites: Mapping[str, TracedSite]
) -> Iterator[tuple[GaussianTable, Factor, Factor]]:
    """Each with its factor, and the same factor with a whole vector for each element."""
    for mean, gaussian in graph.gaussians.items():
        spread, pair = min(gaussian.reads), {mean, *gaussian.reads}
        readers = [each for each in graph.factors if each.reads & pair]
        others = [term.reads for term in graph.terms if term.site not in pair]
        if len(pair) != 2 or len(readers) != 1 or any(each & pair for each in others):
            continue
        (factor,), law = readers, DRAWS_OF.get(sites[spread].distribution)
        observed = sites[factor.sites[0]]
        if (
            observed.distribution is sites[mean].distribution is law
            and (factor.reads, len(factor.sites), len(factor.sizes)) == (pair, 1, 1)
            and observed.layout.data is not None
            and sites[spread].log_density.sites == {spread}
            and not sites[mean].parameters["loc"].sites
            and sites[mean].layout.shape[:1] == factor.sizes
            and (found := _read(factor, observed, sites[mean], sites[spread]))
            and _is_alike(graph, factor, *found)
        ):
            yield found[0], factor, found[1]


def _read(
    factor: Factor, observed: TracedSite, mean: TracedSite, spread: TracedSite
) -> tuple[GaussianTable, Factor] | None:
    shapes = {each.layout.name: each.layout.shape for each in (mean, spread)}
    (n_rows, *columns), is_full = mean.layout.shape, spread.distribution is dist.InverseWishart
    width, data, elements = (
        int(np.prod(columns)),
        np.asarray(observed.layout.data, float),
        factor.origin[:, 1],
    )
    if (
        spread.layout.shape != (*mean.layout.shape, *columns * is_full)
        or len(columns) > 1
        or data.size % width
    ):
        return None

    def by_row(array: np.ndarray, shape: tuple[int, ...] = mean.layout.shape) -> np.ndarray:
        return np.broadcast_to(array, shape).reshape(n_rows, -1).astype(float)

    centre, shape = by_row(mean.parameters["loc"].constant), spread.parameters["concentration"].constant
    unit = {spread.layout.name: np.broadcast_to(np.eye(width) if is_full else 1.0, spread.layout.shape)}
    if is_full:
        family, root = NormalInverseWishart(width), spread.parameters["scale_tril"].constant
        weight = by_row(mean.parameters["scale_tril"].evaluate(unit), spread.layout.shape)[:, 0] ** -2
        prior = family.from_parameters(centre, weight, shape - (width - 1), root @ root.mT)
        vectors = np.empty((factor.n_keys, width))
        vectors[factor.key] = data.reshape(-1, width)[elements]
    else:
        family, weight = IndependentNormals(width), by_row(mean.parameters["scale"].evaluate(unit)) ** -2  # type: ignore[assignment]
        prior = family.from_parameters(
            centre, weight, by_row(shape), by_row(spread.parameters["rate"].constant)
        )
        row, column = np.divmod(elements, width)
        hidden, cells = (
            np.full(data.size // width, -1, np.int32),
            np.full((data.size // width, width), np.nan),
        )
        hidden[row], cells[row, column] = factor.scope[:, 0], data.ravel()[elements]
        if np.any(hidden[row] != factor.scope[:, 0]):
            return None
        vectors = cells[kept := np.flatnonzero(hidden >= 0)]
    if family.refusal(vectors) or not np.isfinite(prior).all():
        return None
    table = GaussianTable(shapes, family, prior, Vectors.of(vectors))
    if is_full:
        return table, factor
    origin, key = np.stack([0 * kept, kept * width], axis=1), np.arange(len(kept), dtype=factor.key.dtype)
    scope, formula = hidden[kept, None], table.of_columns
    return table, replace(factor, origin=origin, scope=scope, key=key, n_keys=len(key), formula=formula)


def _is_alike(graph: FactorGraph, factor: Factor, table: GaussianTable, by_vector: Factor) -> bool:
    """Whether the program's densities are the family's, at random values."""
    rng, width = np.random.default_rng(0), table.family.width
    vector = np.searchsorted(by_vector.origin[:, 1], factor.origin[:, 1], "right") - 1
    for size in SPREADS:
        half = rng.uniform(-1, 1, (len(table.prior), width, width if table.is_full else 1))
        spread = size * (half + half.mT + 3 * width * np.eye(width) if table.is_full else 2 + half)
        some = np.concatenate([rng.normal(0, 1 + size**0.5, (*spread.shape[:2], 1)), spread], axis=-1)
        values: Arrays = table.as_sites(some)
        given = factor.formula(values, np)
        if by_vector is not factor:
            given = np.array([np.bincount(vector, each[factor.key]) for each in given])
        prior = sum(np.sum(term.formula(values, np)) for term in graph.terms if term.site in values)
        pairs = (given, table.log_densities(some)), (prior, table.family.log_density(table.prior, some))
        if not all(np.max(np.abs(its - ours)) <= TOLERANCE * np.max(np.abs(ours)) for its, ours in pairs):
            return False
    return True
