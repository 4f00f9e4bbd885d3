"""The normal-inverse-Wishart family: Gaussian vectors whose mean and whole covariance are unknown.

    covariance ~ InverseWishart(freedom + columns - 1, spread)
    mean ~ MultivariateNormal(centre, covariance / weight)

A row of the table has the mean as its first column, and then the matrix. Its cells are the weight, the
freedom, the sum of the draws and the sum of their outer products. `freedom` is the predictive Student t's, so
one column alone is normal-inverse-gamma with a shape of freedom / 2.
"""

import math
from types import ModuleType

import numpy as np
from scipy import special
from scipy.linalg import lapack

from inference.structure.families.family import Tensor
from inference.structure.families.normal import LEAST_SPREAD, LOG_ROOT_TWO_PI, NORMAL
from inference.structure.families.vectors import VectorFamily, Vectors
from inference.structure.floors import SMALLEST
from inference.structure.moments import add_quadratic, moments

ROUNDINGS = 1e-12, 1e-9, 1e-7, 1e-5, 1e-3
"""Shares of its diagonal to add to a matrix that rounding, as to float32, has left not quite positive."""
LEAST_WIDTH_FOR_LAPACK = 12


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower factors. A matrix that has none, even allowing for rounding, gives NaN."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim > 2:
            return np.array([cholesky(each) for each in matrices])
    for share in ROUNDINGS:
        root, failed = lapack.dpotrf(matrices + share * np.diag(matrices.diagonal()), lower=True)
        if not failed:
            return root
    return np.full(matrices.shape, np.nan)


def inverse_of_lower(roots: np.ndarray) -> np.ndarray:
    if roots.shape[-1] < LEAST_WIDTH_FOR_LAPACK:
        return np.linalg.inv(roots)
    each = [lapack.dtrtri(root.T)[0].T for root in roots.reshape(-1, *roots.shape[-2:])]
    return np.reshape(each, roots.shape)


def log_determinant(roots: np.ndarray) -> np.ndarray:
    """Of the matrices whose factors these are."""
    return 2 * np.log(roots.diagonal(axis1=-2, axis2=-1)).sum(axis=-1)


def _inverted(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses, and the matrices' own log determinants."""
    inverse_root = inverse_of_lower(root := cholesky(matrices))
    return inverse_root.mT @ inverse_root, log_determinant(root)


def _cells(weight: Tensor, freedom: Tensor, sums: Tensor, products: Tensor, xp: ModuleType = np) -> Tensor:
    flat = products.reshape(*products.shape[:-2], products.shape[-1] ** 2)
    return xp.concatenate([weight[..., None], freedom[..., None], sums, flat], -1)


def _natural(mean: Tensor, precision: Tensor, log_volume: Tensor, xp: ModuleType = np) -> Tensor:
    """`log_volume` is the covariance's log determinant."""
    pull = (precision @ mean[..., None])[..., 0]
    return _cells((mean * pull).sum(-1) / -2, log_volume / -2, pull, precision / -2, xp)


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., None] * vectors[..., None, :]


class NormalInverseWishart(VectorFamily):
    """Its prior is two sites, which `reading/vectors.py` finds. The table holds the matrix that the program's
    site does: a covariance, or if it `holds_precision` a Wishart's inverse of one.
    """

    draws = ("MultivariateNormal",)
    likelihood, predictive, cell_names = "MultivariateNormal", "MultivariateStudentT", ("moments",)
    part_places = 0, slice(1, None)

    def __init__(self, width: int, holds_precision: bool = False) -> None:
        super().__init__(width)
        self.holds_precision = holds_precision
        self.name = "normal-Wishart" if holds_precision else "normal-inverse-Wishart"

    def from_parameters(self, centre: Tensor, weight: Tensor, freedom: Tensor, spread: Tensor) -> np.ndarray:
        rows = np.broadcast_shapes(centre.shape[:-1], np.shape(weight), np.shape(freedom), spread.shape[:-2])
        weight, freedom = (np.broadcast_to(np.asarray(each, float), rows) for each in (weight, freedom))
        sums = weight[..., None] * centre
        return _cells(weight, freedom, sums, spread + weight[..., None, None] * _outer(centre))

    def parameters(self, posterior: np.ndarray) -> tuple[np.ndarray, ...]:
        """The centre, weight, freedom and spread."""
        weight, freedom, sums, products = self._parts(posterior)
        centre = sums / weight[..., None]
        kept = products * (1 + LEAST_SPREAD * np.eye(self.width))
        return centre, weight, freedom, kept - weight[..., None, None] * _outer(centre)

    def covariance(self, table: np.ndarray) -> np.ndarray:
        matrix = np.asarray(table[..., 1:], float)
        return _inverted(matrix)[0] if self.holds_precision else matrix

    def marginals(self, table: np.ndarray) -> np.ndarray:
        return np.stack([table[..., 0], self.covariance(table).diagonal(axis1=-2, axis2=-1)], axis=-1)

    def natural(self, table: np.ndarray) -> np.ndarray:
        table = np.asarray(table, float)
        mean, matrix = table[..., 0], table[..., 1:]
        if self.holds_precision:
            return _natural(mean, matrix, -log_determinant(cholesky(matrix)))
        return _natural(mean, *_inverted(matrix))

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        centre, weight, freedom, spread = self.parameters(posterior)
        inverse, log_volume = _inverted(spread / 2)
        shapes = self._shapes(freedom)
        precision = shapes[..., :1, None] * inverse
        natural = _natural(centre, precision, log_volume - special.digamma(shapes).sum(axis=-1))
        natural[..., 0] -= self.width / 2 / weight
        return natural

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        _, weight, freedom, spread = self.parameters(posterior)
        shapes, width = self._shapes(freedom), self.width
        log_gamma = special.gammaln(shapes).sum(axis=-1) + width * (width - 1) / 4 * math.log(math.pi)
        of_mean = width * (LOG_ROOT_TWO_PI - np.log(weight) / 2)
        return log_gamma - shapes[..., 0] * log_determinant(cholesky(spread / 2)) + of_mean

    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float:
        natural, power = self.natural(table), -1 if self.holds_precision else 2 * self.width + 1
        return float(
            np.sum(prior * natural) + power * natural[..., 1].sum() - self.log_normaliser(prior).sum()
        )

    def mean(self, posterior: np.ndarray) -> np.ndarray:
        """Up to a freedom of two the covariance has no mean, and its mode stands in."""
        centre, _, freedom, spread = self.parameters(posterior)
        rows = freedom + self.width - 1 if self.holds_precision else freedom - 2 * (freedom > 2)
        return self._table(centre, spread / rows[..., None, None])

    def mode(self, posterior: np.ndarray) -> np.ndarray:
        centre, _, freedom, spread = self.parameters(posterior)
        return self._table(centre, spread / freedom[..., None, None])

    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        """By Bartlett's decomposition of a Wishart draw."""
        centre, weight, freedom, spread = self.parameters(posterior)
        squares = np.maximum(2 * rng.gamma(self._shapes(freedom)), math.sqrt(SMALLEST))
        below = rng.standard_normal(spread.shape) * np.tri(self.width, k=-1)
        bartlett = below + np.sqrt(squares)[..., None] * np.eye(self.width)
        root = cholesky(spread) @ inverse_of_lower(bartlett).mT
        step = (root @ rng.standard_normal((*centre.shape, 1)))[..., 0]
        return self._table(centre + step / np.sqrt(weight)[..., None], root @ root.mT)

    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        rows = table.reshape(-1, *table.shape[-2:])
        values, roots = rng.standard_normal((len(row), self.width)), cholesky(self.covariance(rows))
        for each in np.unique(row):
            values[row == each] = rows[each, :, 0] + values[row == each] @ roots[each].T
        return values

    def can_take(self, table: np.ndarray) -> bool:
        return bool(np.isfinite(cholesky(table[..., 1:])).all())

    # Passes over the data, which have no gaps.

    def features(self, vectors: Vectors) -> np.ndarray:
        ones = np.ones(len(vectors))
        return _cells(ones, ones, vectors.values, _outer(vectors.values))

    def add_scores(self, vectors: Vectors, naturals: np.ndarray, scores: np.ndarray) -> None:
        of_weight, of_freedom, linear, quadratic = self._parts(naturals)
        scores += (of_weight + of_freedom)[:, None]
        add_quadratic(vectors.values, linear, quadratic, scores)

    def statistics(self, vectors: Vectors, weights: np.ndarray) -> np.ndarray:
        totals, sums, products = moments(vectors.values, weights, crossed=True)
        return _cells(totals, totals, sums, products)

    # Gradients. Unconstrained, the matrix is the inverse of the covariance's Cholesky factor, with the
    # logs of its diagonal.

    def unconstrained(self, table: Tensor, xp: ModuleType) -> Tensor:
        matrix, eye = table[..., 1:], np.eye(self.width)
        lower = xp.linalg.inv(xp.linalg.cholesky(xp.linalg.inv(matrix) if self.holds_precision else matrix))
        logs = xp.log((lower * eye).sum(-1))[..., None] * eye
        return xp.concatenate([table[..., :1], lower * np.tri(self.width, k=-1) + logs], -1)

    def constrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        lower = self._lower(free[..., 1:], xp)[0]
        root = lower.mT if self.holds_precision else xp.linalg.inv(lower)
        return xp.concatenate([free[..., :1], root @ root.mT], -1)

    def natural_of_unconstrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        lower, logs = self._lower(free[..., 1:], xp)
        return _natural(free[..., 0], lower.mT @ lower, -2 * logs.sum(-1), xp)

    def at_coordinates(
        self, y: Tensor, prior: np.ndarray, counts: np.ndarray, learned: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Those in which the rough posterior is about standard Gaussian, as those above the diagonal are."""
        import jax.numpy as jnp

        (centre, root, mean_unit, unit), eye = self._frame(prior + counts), np.eye(self.width)
        mean = centre + mean_unit * (root @ y[..., :1])
        relative, logs = self._lower(unit * y[..., 1:], jnp)
        logs -= np.log(root.diagonal(axis1=-2, axis2=-1))
        below = relative @ inverse_of_lower(root) * np.tri(self.width, k=-1)
        free = jnp.concatenate([mean, below + logs[..., None] * eye], -1)
        log_jacobian = jnp.sum(logs * np.arange(1, self.width + 1))
        spare = jnp.sum(jnp.triu(y[..., 1:], 1) ** 2) / 2
        return free, jnp.sum(prior * self.natural_of_unconstrained(free, jnp)) + log_jacobian - spare

    def coordinates_near(self, posterior: np.ndarray, rough: np.ndarray) -> np.ndarray:
        (centre, root, mean_unit, unit), (own_centre, own_root, *_) = map(self._frame, (rough, posterior))
        relative, diagonal = np.tril(inverse_of_lower(own_root) @ root), np.arange(self.width)
        relative[..., diagonal, diagonal] = np.log(relative[..., diagonal, diagonal])
        return np.concatenate(
            [inverse_of_lower(root) @ (own_centre - centre) / mean_unit, relative / unit], -1
        )

    def _frame(self, posterior: np.ndarray) -> tuple[np.ndarray, ...]:
        """A posterior's centre and its covariance's factor, and about how far each strays in those terms."""
        centre, weight, freedom, spread = self.parameters(posterior)
        weight, freedom = weight[..., None, None], freedom[..., None, None]
        unit = (freedom * (1 + np.eye(self.width))) ** -0.5
        return centre[..., None], cholesky(spread / freedom), weight**-0.5, unit

    def _lower(self, free: Tensor, xp: ModuleType) -> tuple[Tensor, Tensor]:
        """The triangle, and the logs of its diagonal."""
        logs = (free * (eye := np.eye(self.width))).sum(-1)
        return free * np.tri(self.width, k=-1) + xp.exp(logs)[..., None] * eye, logs

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """That of each column alone, less the gap between the correlations. It needs no factorising."""

        def described(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            table = entries.reshape(*entries.shape[:-1], -1, self.width, self.width + 1)
            marginals = self.marginals(table)
            correlations = self.covariance(table) / _outer(np.sqrt(marginals[..., 1]))
            return marginals.reshape(*entries.shape[:-1], -1), correlations.reshape(*entries.shape[:-1], -1)

        (one, ours), (other, theirs) = described(first), described(second)
        gap = np.vecdot(ours, ours) + np.vecdot(theirs, theirs) - 2 * np.vecdot(ours, theirs)
        return NORMAL.overlap(one, other) - gap / (8 * self.width)

    def _table(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        matrix = _inverted(covariance)[0] if self.holds_precision else covariance
        return np.concatenate([mean[..., None], matrix], axis=-1)

    def _parts(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        width, rows = self.width, cells.shape[:-1]
        products = cells[..., 2 + width :].reshape(*rows, width, width)
        return cells[..., 0], cells[..., 1], cells[..., 2 : 2 + width], products

    def _shapes(self, freedom: np.ndarray) -> np.ndarray:
        """Half the degrees of freedom on each line of Bartlett's triangle. The first is the Wishart's own."""
        return (freedom[..., None] + np.arange(self.width - 1, -1, -1)) / 2
