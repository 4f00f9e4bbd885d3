"""Gaussian columns as one feature, whose data are rows by columns: independent, or with a full covariance."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inference.structure import (
    Arrays,
    IndependentNormals,
    NormalInverseWishart,
    Vectors,
    cholesky,
    inverse_of_lower,
    log_determinant,
)
from ppl_models.classify import programs
from ppl_models.classify.features import Feature, Gaussian

SITE, DIM = "measured", "column"
CORRELATED_ROWS = 1000


class Gaussians(Feature):
    kind, story = "gaussian", staticmethod(programs.gaussians)
    family: Any

    def __init__(self, columns: Sequence[Gaussian]) -> None:
        super().__init__(SITE, SITE)
        self._columns, self.family = tuple(columns), IndependentNormals(len(columns))
        self.parameters = np.array([each.parameters for each in columns]).T.copy()
        """The centres, weights, shapes and rates."""

    @cached_property
    def prior(self) -> np.ndarray:
        return self.family.from_parameters(*self.parameters)

    @property
    def columns(self) -> tuple[Gaussian, ...]:
        return self._columns

    def gathered(self, by_name: dict[Any, Any]) -> np.ndarray:
        return np.array([by_name[each.name] for each in self.columns]).T.copy()

    def by_column(self, table: np.ndarray) -> list[np.ndarray]:
        return list(self.family.marginals(table).swapaxes(0, 1))

    def arguments(self, data: np.ndarray) -> tuple[Any, Any, Any]:
        return np.arange(len(data)), data, self.parameters

    def mixture_arguments(self, data: np.ndarray) -> dict[str, Any]:
        centre, weight, shape, rate = self.parameters
        seen = ~np.isnan(data) if np.isnan(data.min()) else True
        return {"x": data, "seen": seen, "centre": centre, "width": 1 / weight, "shape": shape, "rate": rate}

    def counts(self, data: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
        return self.family.counts(data, label, (n_classes, len(self.prior)))

    def log_likelihood(self, data: np.ndarray, table: np.ndarray) -> np.ndarray:
        return self.family.scores(Vectors.of(data), self.family.natural(table)).T

    def log_predictive(self, data: np.ndarray, posterior: np.ndarray) -> Any:
        return sum(each.log_predictive(x, cells) for each, x, cells in self._each(data, posterior))

    def own_log_likelihood(
        self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
    ) -> Any:
        return sum(
            each.own_log_likelihood(x, label, cells, rng) for each, x, cells in self._each(data, posterior)
        )

    def log_constant(self, data: np.ndarray) -> Any:
        return sum(each.log_constant(x) for each, x in zip(self.columns, data.T, strict=True))

    def table_in(self, sites: Arrays) -> np.ndarray:
        return np.stack([sites["mean"], sites["variance"]], axis=-1)

    def terms(self, data: np.ndarray, table: np.ndarray) -> pd.DataFrame:
        return pd.concat(each.terms(x, own) for each, x, own in self._each(data, table))

    def covariances(self, table: np.ndarray) -> np.ndarray:
        """Classes by columns by columns, in the columns' own units."""
        return np.eye(len(self.columns)) * table[..., 1:] * self._scales

    @property
    def _scales(self) -> np.ndarray:
        scales = [each.scale for each in self.columns]
        return np.outer(scales, scales)

    def _each(self, data: np.ndarray, table: np.ndarray) -> Any:
        own = table.reshape(len(table), len(self.columns), -1).swapaxes(0, 1)
        return zip(self.columns, np.ascontiguousarray(data.T), own, strict=True)


class CorrelatedGaussians(Gaussians):
    """Each column alone has its own prior, but for the least of their weights, which they share.

    A new row with gaps is scored by the marginal of the columns that it has.
    """

    def __init__(self, columns: Sequence[Gaussian], correlations: np.ndarray) -> None:
        super().__init__(columns)
        self.family, self.correlations = NormalInverseWishart(len(columns)), correlations
        centre, weight, shape, rate = self.parameters
        spread = correlations * np.outer(np.sqrt(2 * rate), np.sqrt(2 * rate))
        self.parameters = centre, float(weight.min()), float(2 * shape[0]), spread  # type: ignore[assignment]

    def mixture_arguments(self, data: np.ndarray) -> dict[str, Any]:
        centre, weight, freedom, spread = self.parameters
        seen = ~gaps if (gaps := np.isnan(data[:, 0])).any() else True
        # As arrays, so that the program is traced once for all data of one shape.
        width, degrees = np.array(1 / weight), np.array(freedom + len(centre) - 1)
        return {
            "x": data,
            "seen": seen,
            "centre": centre,
            "width": width,
            "degrees": degrees,
            "scale": spread,
        }

    def counts(self, data: np.ndarray, label: np.ndarray, n_classes: int) -> np.ndarray:
        if (gaps := np.isnan(data[:, 0])).any():
            data, label = data[~gaps], label[~gaps]
        return super().counts(data, label, n_classes)

    def log_likelihood(self, data: np.ndarray, table: np.ndarray) -> np.ndarray:
        if not np.isnan(data.min(initial=0)):
            return super().log_likelihood(data, table)
        distances, log_volumes, _ = _distances(data, table[..., 0], table[..., 1:])
        return (distances + log_volumes) / -2

    def log_predictive(self, data: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """Student's t."""
        centre, weight, freedom, spread = self.family.parameters(posterior)
        distances, log_volumes, n_seen = _distances(data, centre, spread * (1 + 1 / weight)[:, None, None])
        shapes = (freedom + np.arange(len(self.columns) + 1)[:, None]) / 2
        peaks = special.gammaln(shapes) - special.gammaln(freedom / 2)
        return peaks[n_seen] - log_volumes / 2 - shapes[n_seen] * np.log1p(distances)

    def own_log_likelihood(
        self, data: np.ndarray, label: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """With the first axis turned towards the row, only the diagonal of Bartlett's triangle is needed."""
        centre, weight, freedom, spread = self.family.parameters(posterior)
        distances, log_volumes, n_seen = _distances(data, centre, spread)
        own, weight, axes = (np.arange(len(label)), label), weight[label], np.arange(len(self.columns))
        pull, is_seen = weight / (weight + 1), axes < n_seen[:, None]
        gain = pull * distances[own]
        squares = rng.chisquare(np.where(is_seen, (freedom[label] + n_seen)[:, None] - axes, 1))
        steps = rng.standard_normal(squares.shape) / np.sqrt(weight + 1)[:, None]
        steps[:, 0] += np.sqrt(squares[:, 0] * pull * gain / (1 + gain))
        drawn = np.sum(steps**2 - np.log(squares), axis=1, where=is_seen)
        return (drawn + log_volumes[own] + np.log1p(gain)) / -2

    def table_in(self, sites: Arrays) -> np.ndarray:
        return np.concatenate([sites["mean"][..., None], sites["covariance"]], axis=-1, dtype=float)

    def terms(self, data: np.ndarray, table: np.ndarray) -> pd.DataFrame:
        """Each column's, given the columns before it."""
        before = np.where(np.tri(len(self.columns), dtype=bool), data, np.nan)
        terms = np.diff(self.log_likelihood(before, table), axis=0, prepend=0)
        return pd.DataFrame(terms, [each.name for each in self.columns])

    def covariances(self, table: np.ndarray) -> np.ndarray:
        return table[..., 1:] * self._scales


def joined_gaussians(coded: Sequence[tuple[Any, np.ndarray]]) -> tuple[Gaussians, np.ndarray]:
    """Gaussian columns with their data, as one feature with its own."""
    feature = Gaussians([column for column, _ in coded])
    return feature, feature.gathered({column.name: data for column, data in coded})


def shrunk_correlations(data: np.ndarray) -> np.ndarray:
    """Those of some rows, drawn towards zero by oracle approximating shrinkage (Chen et al. 2010).

    They are positive definite even if columns repeat each other, or outnumber the rows.
    """
    rows = np.flatnonzero(~np.isnan(data[:, 0]))
    some = data[rows[:: -(-len(rows) // CORRELATED_ROWS)]]
    some -= some.mean(axis=0)
    some /= np.where((lengths := np.linalg.norm(some, axis=0)) > 0, lengths, 1)
    found, width = some.T @ some, data.shape[1]
    np.fill_diagonal(found, 1)
    squares = np.sum(found**2)
    noise, signal = squares + width**2, (len(some) + 1) * (squares - width)
    share = noise / max(noise, signal)
    return (1 - share) * found + share * np.eye(width)


def _distances(data: np.ndarray, centres: np.ndarray, matrices: np.ndarray) -> tuple[np.ndarray, ...]:
    """Over the columns that each row has: its squared Mahalanobis distances and the matrices' log
    determinants, both rows by classes, and how many columns those are.
    """
    seen = ~np.isnan(data)
    distances, log_volumes = np.zeros((2, len(data), len(centres)))
    patterns: Any = [slice(None)] * bool(len(data))
    if not seen.all():
        patterns = pd.Series(0, range(len(data))).groupby(list(np.packbits(seen, axis=1).T)).indices.values()
    for rows in patterns:
        if len(own := np.flatnonzero(seen[rows][0])):
            roots, values = cholesky(matrices[:, own[:, None], own]), data[rows][:, own]
            log_volumes[rows] = log_determinant(roots)
            for k, inverse in enumerate(inverse_of_lower(roots)):
                whitened = (values - centres[k, own]) @ inverse.T
                distances[rows, k] = np.einsum("nd,nd->n", whitened, whitened)
    return distances, log_volumes, seen.sum(axis=1)
