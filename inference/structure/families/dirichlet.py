"""Dirichlet-Categorical: rows of probabilities, with a cell for each category. A Beta has two cells."""

import math
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from scipy import special

from inference.base.compiled import in_place, kernel
from inference.structure.broadcast import compact, row_priors
from inference.structure.families.family import Cells, Family, Tensor, register
from inference.structure.floors import SMALLEST
from inference.structure.gamma_variates import draw_log_gammas, log_variates

TABULATED_COUNTS = 512
SIDE_BY_SIDE = 256
SUM_TOLERANCE = 1e-3
BLAS_ONE_THREAD = 2**18


class Dirichlet(Family):
    priors: ClassVar = {"Dirichlet": ("concentration",), "Beta": ("concentration0", "concentration1")}
    draws = (
        *("CategoricalProbs", "CategoricalLogits", "MultinomialProbs"),
        *("BernoulliProbs", "BernoulliLogits", "BinomialProbs"),
    )
    name, likelihood = "Dirichlet", "Categorical"
    is_categorical, has_gamma_entries, starts_from_seeds = True, True, False

    def cells(self, value: np.ndarray) -> Cells:
        return [(value, 1.0)]

    def natural(self, table: np.ndarray) -> np.ndarray:
        return np.log(table)

    def natural_at(self, table: np.ndarray, index: tuple[Any, ...]) -> np.ndarray:
        return np.log(table[index])

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        return special.digamma(posterior) - special.digamma(posterior.sum(axis=-1, keepdims=True))

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        return special.gammaln(posterior).sum(axis=-1) - special.gammaln(posterior.sum(axis=-1))

    def log_evidence(self, prior: np.ndarray, counts: np.ndarray) -> float:
        totals = np.einsum("...c->...", counts, dtype=np.float64)
        return log_rising(compact(prior), counts) - log_rising(row_priors(prior), totals)

    def log_predictive(
        self, posterior: np.ndarray, unit: np.ndarray, row: np.ndarray, value: np.ndarray, n_units: int
    ) -> np.ndarray:
        """Only the cells that a unit uses are visited."""

        def log_risings(starts: np.ndarray, place: np.ndarray) -> np.ndarray:
            pairs, counts = np.unique(unit.astype(int) * len(starts) + place, return_counts=True)
            start = starts[pairs % len(starts)]
            return np.bincount(
                pairs // len(starts), special.gammaln(start + counts) - special.gammaln(start), n_units
            )

        cell = row.astype(int) * posterior.shape[-1] + value
        return log_risings(posterior.ravel(), cell) - log_risings(posterior.sum(axis=-1).ravel(), row)

    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float:
        return float(special.xlogy(prior - 1, table).sum() - self.log_normaliser(prior).sum())

    def mean(self, posterior: np.ndarray) -> np.ndarray:
        return posterior / row_totals(posterior)

    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        # In log space, since every Gamma of a row can underflow when its concentrations are small.
        table = np.empty(
            posterior.shape, np.float32, "F" if posterior.strides[0] < posterior.strides[-1] else "C"
        )
        posterior = np.asarray(posterior, order="F" if np.isfortran(table) else "C")
        draw_log_gammas(rng, posterior.ravel("K"), table.ravel("K"))
        table -= table.max(axis=-1, keepdims=True)
        np.exp(np.maximum(table, math.log(SMALLEST), out=table), out=table)
        table /= row_totals(table)
        return np.maximum(table, SMALLEST, out=table)

    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        cumulative = np.array(table.reshape(-1, table.shape[-1]), np.float64, order="C")
        np.cumsum(cumulative, axis=-1, out=cumulative)
        targets, values = rng.random(len(row)), np.zeros(len(row), np.int32)
        targets *= cumulative[:, -1][row]
        _search_rows(cumulative, row, targets, values)
        return values

    def can_take(self, table: np.ndarray) -> bool:
        return super().can_take(table) and np.abs(table.sum(axis=-1) - 1).max() <= SUM_TOLERANCE

    def log_evidence_in_jax(self, prior: Tensor, counts: Tensor) -> Tensor:
        from inference.structure import rising

        return rising.log_rising(prior, counts).sum(-1) - rising.log_rising(prior.sum(-1), counts.sum(-1))

    def natural_of_unconstrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        return free

    def at_coordinates(
        self, y: Tensor, prior: np.ndarray, counts: np.ndarray, learned: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """A row is Gamma variates over their sum, which treats all categories alike.

        The sum is free, so it is given the law that the row's rough count would give it. That makes the
        variates independent given the hidden draws.
        """
        import jax.numpy as jnp
        from jax.scipy.special import gammaln, logsumexp

        log_g, density = log_variates(y, compact(prior) if learned is None else learned, learned is not None)
        log_sum, count = logsumexp(log_g, axis=-1, keepdims=True), counts.sum(axis=-1, keepdims=True)
        by_row = count * log_sum - jnp.exp(log_sum)
        if learned is not None:
            by_row += gammaln(mass := learned.sum(axis=-1, keepdims=True)) - gammaln(mass + count)
        return log_g - log_sum, density.sum() + by_row.sum()

    def coordinates_near(self, posterior: np.ndarray, rough: np.ndarray) -> np.ndarray:
        return np.sqrt(posterior)

    def affinity(self, reference: np.ndarray, own: np.ndarray, n_summed: int) -> np.ndarray:
        if reference.shape[1] == 1:
            return super().affinity(reference, own, n_summed)
        first, second = _unit_roots(reference), _unit_roots(own)
        # Past its threshold BLAS wakes threads, which spin for a while and take cores from the chains.
        in_between = n_summed and BLAS_ONE_THREAD < len(first) * first.size < 1e9
        return np.einsum("ij,kj->ik", first, second) if in_between else first @ second.T

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.sqrt(first * second).sum(axis=-1)


DIRICHLET = register(Dirichlet())


def _unit_roots(rows: np.ndarray) -> np.ndarray:
    roots = np.sqrt(rows, dtype=np.float32)
    return roots / np.sqrt(np.einsum("ij,ij->i", roots, roots))[:, None]


def row_totals(table: np.ndarray) -> np.ndarray:
    """Sums over the last axis, which is kept. They are taken in float64, and given in the table's dtype."""
    return np.einsum("...c->...", table, dtype=np.float64).astype(table.dtype)[..., None]


def log_rising(start: np.ndarray, steps: np.ndarray) -> float:
    """The sum of log Gamma(start + steps) - log Gamma(start). Most steps are zero or small."""
    if np.size(start) == 1:
        return _log_rising_from(start.item(), special.digamma(start.item()), np.ravel(steps, order="K"))
    used = steps > 0
    start = np.broadcast_to(start, steps.shape)[used]
    return float(np.sum(special.gammaln(start + steps[used]) - special.gammaln(start)))


@kernel
def _log_rising_from(start: float, slope: float, steps: np.ndarray) -> float:
    table = np.zeros(min(len(steps), TABULATED_COUNTS))
    for step in range(1, len(table)):
        table[step] = table[step - 1] + math.log(start + (step - 1))
    total, base = 0.0, math.lgamma(start)
    for step in steps:
        if step < len(table) and step == int(step):
            total += table[np.uint32(step)]
        elif step < 1e-5 * start:
            total += slope * step
        else:
            total += math.lgamma(start + step) - base
    return total


@in_place
def _search_rows(cumulative: np.ndarray, rows: np.ndarray, targets: np.ndarray, values: np.ndarray) -> None:
    """Bisect for many targets side by side, so that none waits for its own last look-up."""
    for first in range(0, len(rows), SIDE_BY_SIDE):
        left = cumulative.shape[1]
        while left > 1:
            half = left // 2
            for i in range(np.uint64(first), np.uint64(min(first + SIDE_BY_SIDE, len(rows)))):
                below = cumulative[np.uint64(rows[i]), np.uint64(values[i] + half - 1)]
                values[i] += half * (below <= targets[i])
            left -= half
