"""Least squares for all the topics at once, with variances that hold for few and unequal clusters.

The variance is CR2 (Bell and McCaffrey 2002). Its degrees of freedom are worked out for errors with a part
that a cluster shares (Imbens and Kolesár 2016).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

NEGLIGIBLE = 1e-8


class _Form(NamedTuple):
    """The clusters-by-clusters matrix diag(d) + P N' + N P', which is never built. P is held apart."""

    d: np.ndarray
    n: np.ndarray

    def trace(self, p: np.ndarray) -> float:
        return self.d.sum() + 2 * np.sum(p * self.n)

    def trace_with(self, other: "_Form", p: np.ndarray) -> float:
        crossed = self.d @ np.sum(p * other.n, axis=1) + other.d @ np.sum(p * self.n, axis=1)
        low = np.sum((self.n.T @ p) * (p.T @ other.n)) + np.sum((self.n.T @ other.n) * (p.T @ p))
        return self.d @ other.d + 2 * (crossed + low)


class LeastSquares:
    """The regression on `x`, documents by terms. A *contrast* is a row of weights for its coefficients.

    `cluster` has a code for each document. Without it, each is a cluster of its own.
    """

    def __init__(self, x: np.ndarray, weights: np.ndarray, cluster: np.ndarray | None = None) -> None:
        self._roots = np.sqrt(weights / weights.mean())[:, None]
        # Centring keeps a column such as a year, or its square, from being mistaken for the intercept.
        self._centres = np.r_[0, x[:, 1:].mean(axis=0)]
        lengths = np.linalg.norm(x - self._centres, axis=0)
        self._scales = np.where(lengths > 1e-12 * np.linalg.norm(x, axis=0), lengths, np.inf)
        self._is_constant = np.isinf(self._scales)
        q, values, axes = np.linalg.svd((x - self._centres) / self._scales * self._roots, full_matrices=False)
        rank = np.count_nonzero(values > NEGLIGIBLE * values[0])
        self._q, self._values, self._axes = q[:, :rank], values[:rank], axes[:rank]
        codes = np.arange(len(x)) if cluster is None else np.unique(cluster, return_inverse=True)[1]
        self._members = sparse.csr_array((np.ones(len(x)), (codes, np.arange(len(x)))))

    def determines(self, contrasts: np.ndarray) -> np.ndarray:
        """Whether each has one value, however the coefficients of collinear terms are chosen."""
        centred = contrasts - contrasts[:, :1] * self._centres
        scaled = centred / self._scales
        beyond = np.linalg.norm(scaled - scaled @ self._axes.T @ self._axes, axis=1)
        is_moved = np.abs(centred) > 1e-9 * (np.abs(contrasts) + np.abs(self._centres))
        return (beyond <= 1e-6 * np.linalg.norm(scaled, axis=1)) & ~is_moved[:, self._is_constant].any(axis=1)

    def estimates(self, contrasts: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Contrasts by the columns of `y`."""
        return self._in_basis(contrasts) @ (self._q.T @ (self._roots * y))

    def variances(self, contrasts: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the `estimates`, and their degrees of freedom. Both are NaN for what rests on one cluster."""
        q, roots, members = self._q, self._roots, self._members
        residuals = roots * y - q @ (q.T @ (roots * y))
        shared = self._shared_part(residuals / roots)
        mix = np.array([1 - shared, shared])
        stretched, lone = self._stretched()
        weighted, sums = roots**2 * q, members @ (roots * q)
        squares = q.T @ weighted, sums.T @ sums
        found = np.full((2, len(contrasts), y.shape[1]), np.nan)
        for place, u in enumerate(self._in_basis(contrasts)):
            if np.linalg.norm(lone @ u) >= 1e-5 * np.linalg.norm(u):
                continue
            a = (stretched @ u)[:, None]
            p, total = members @ (a * q), members @ (a * roots)
            # The covariance of the clusters' scores, if a cluster shares none of its errors, and if all.
            forms = (
                _Form(members @ (a * roots)[:, 0] ** 2, p @ squares[0] / 2 - members @ (a * weighted)),
                _Form(total[:, 0] ** 2, p @ squares[1] / 2 - total * sums),
            )
            expected = np.array([each.trace(p) for each in forms]) @ mix
            products = np.array([[each.trace_with(other, p) for other in forms] for each in forms])
            found[0, place] = np.sum((members @ (a * residuals)) ** 2, axis=0)
            found[1, place] = expected**2 / np.einsum("ik,ij,jk->k", mix, products, mix)
        return found[0], found[1]

    def _in_basis(self, contrasts: np.ndarray) -> np.ndarray:
        return (contrasts - contrasts[:, :1] * self._centres) / self._scales @ self._axes.T / self._values

    def _shared_part(self, residuals: np.ndarray) -> np.ndarray:
        """For each column, the correlation of two documents in a cluster."""
        sizes, squares = np.diff(self._members.indptr), np.sum(residuals**2, axis=0)
        products = np.sum((self._members @ residuals) ** 2, axis=0) - squares
        scale = (sizes @ (sizes - 1.0)) * squares / len(residuals)
        return np.divide(products, scale, np.zeros_like(scale), where=scale > 0).clip(0, 0.99)

    def _stretched(self) -> tuple[np.ndarray, np.ndarray]:
        """The basis times each cluster's (I - H)^(-1/2), and the directions that only one cluster informs."""
        stretched, lone = np.empty_like(self._q), []
        for docs in self._clusters_by_size():
            left, values, right = np.linalg.svd(self._q[docs], full_matrices=False)
            is_lone = (room := 1 - values**2) < NEGLIGIBLE
            factors = np.where(is_lone, 0, values / np.sqrt(room.clip(NEGLIGIBLE)))
            stretched[docs] = left * factors[:, None] @ right
            lone.append(right[is_lone])
        return stretched, np.concatenate(lone)

    def _clusters_by_size(self) -> Iterator[np.ndarray]:
        """For each size, its clusters by their documents."""
        starts, sizes = self._members.indptr[:-1], np.diff(self._members.indptr)
        for size in np.unique(sizes):
            yield self._members.indices[starts[sizes == size, None] + np.arange(size)]
