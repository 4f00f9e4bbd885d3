"""Conjugate pairs: a prior over a table's rows, and the distribution of the draws from a row.

Each row has a few cells. A draw adds to some of them, the posterior is the prior plus those counts,
and the log likelihood is the counts times the row's natural parameters. The last axis is the cells'.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from inference.base.compiled import in_place, kernel

SMALLEST = float(np.finfo(np.float32).tiny)
"""Draws are kept above zero, so that their logarithms are finite."""

ZERO = 1e-30
"""The concentration of a cell that is ruled out. No draw ever falls in it, yet its logarithms are finite."""

RULED_OUT = 1e-25
"""A program's concentration below this, zero included, is taken for `ZERO`."""

LOG_ZERO = -1e10
"""The log of such a cell where many draws are weighed together, as a long document can outweigh log(ZERO)."""
NO_PRIOR = 1e-12
"""The pseudo-count under maximum likelihood, which keeps the logs of unused cells finite."""
TABULATED_COUNTS = 512
SIDE_BY_SIDE = 256


def compact(prior: np.ndarray) -> np.ndarray:
    """A broadcast view with each of its repeated axes cut to one entry."""
    return prior[tuple(slice(None) if stride else slice(1) for stride in prior.strides)]


def row_priors(prior: np.ndarray) -> np.ndarray:
    """A broadcast view's sums over its last axis, compact like it."""
    cells = compact(prior)
    return cells.sum(axis=-1) * (prior.shape[-1] // cells.shape[-1])


class Family(ABC):
    name: str
    likelihood: str

    @abstractmethod
    def cells(self, value: np.ndarray) -> list[tuple[Any, Any]]:
        """The cells that a drawn value adds to, each with the amount."""

    @abstractmethod
    def natural(self, table: np.ndarray) -> np.ndarray:
        """The log likelihood of one count in each cell."""

    @abstractmethod
    def expected_natural(self, posterior: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        """The log of each row's normalising integral."""

    @abstractmethod
    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float: ...

    @abstractmethod
    def mean(self, posterior: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        """One value from each of the given rows, numbered as in the flattened table."""

    def mode(self, posterior: np.ndarray) -> np.ndarray:
        """The table that maximises the posterior's cells times its natural parameters."""
        return self.mean(posterior)

    def natural_at(self, table: np.ndarray, index: tuple[Any, ...]) -> np.ndarray:
        return self.natural(table)[index]

    def log_constant(self, value: np.ndarray) -> Any:
        """The part of a value's log likelihood that does not depend on the table."""
        return 0.0

    def log_evidence(self, prior: np.ndarray, counts: np.ndarray) -> float:
        """The log probability of draws with these counts, the table integrated out."""
        return float(np.sum(self.log_normaliser(prior + counts) - self.log_normaliser(prior)))

    def log_predictive(
        self, posterior: np.ndarray, unit: np.ndarray, row: np.ndarray, value: np.ndarray, n_units: int
    ) -> np.ndarray:
        """The log evidence of each unit's draws alone, less their constants. Rows are numbered flat."""
        rows = posterior.reshape(-1, posterior.shape[-1])
        pairs, pair = np.unique(unit.astype(int) * len(rows) + row, return_inverse=True)
        before = rows[pairs % len(rows)]
        after = before.astype(float)
        for cell, amount in self.cells(value):
            np.add.at(after, (pair, cell), amount)
        return np.bincount(
            pairs // len(rows), self.log_normaliser(after) - self.log_normaliser(before), n_units
        )


class Dirichlet(Family):
    """Rows of probabilities, with a cell for each category."""

    name = "Dirichlet"
    likelihood = "Categorical"

    def cells(self, value: np.ndarray) -> list[tuple[Any, Any]]:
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
        _log_gammas(rng, posterior.ravel("K"), table.ravel("K"))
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


class Gamma(Family):
    """Poisson rates. A row's two cells are the sum of its draws and their number."""

    name = "Gamma"
    likelihood = "Poisson"

    def cells(self, value: np.ndarray) -> list[tuple[Any, Any]]:
        return [(0, value), (1, 1.0)]

    def natural(self, table: np.ndarray) -> np.ndarray:
        return np.stack([np.log(table), -table], axis=-1)

    def expected_natural(self, posterior: np.ndarray) -> np.ndarray:
        shape, rate = posterior[..., 0], posterior[..., 1]
        return np.stack([special.digamma(shape) - np.log(rate), -shape / rate], axis=-1)

    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        shape, rate = posterior[..., 0], posterior[..., 1]
        return special.gammaln(shape) - shape * np.log(rate)

    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float:
        return float(
            np.sum(prior * self.natural(table)) - np.log(table).sum() - self.log_normaliser(prior).sum()
        )

    def log_constant(self, value: np.ndarray) -> Any:
        return -special.gammaln(value + 1.0)

    def mean(self, posterior: np.ndarray) -> np.ndarray:
        return np.asarray(posterior[..., 0] / posterior[..., 1])

    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(rng.gamma(posterior[..., 0]) / posterior[..., 1], SMALLEST))

    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        return rng.poisson(table.ravel()[row])


class KnownTable(Dirichlet):
    """Rows of probabilities that are given. The table's `prior` holds them."""

    name = "known"

    def log_evidence(self, prior: np.ndarray, counts: np.ndarray) -> float:
        return float(np.sum(counts * np.log(prior))) if counts.any() else 0.0

    def log_predictive(
        self, posterior: np.ndarray, unit: np.ndarray, row: np.ndarray, value: np.ndarray, n_units: int
    ) -> np.ndarray:
        return np.bincount(unit, np.log(posterior.reshape(-1, posterior.shape[-1])[row, value]), n_units)


DIRICHLET = Dirichlet()
KNOWN = KnownTable()
GAMMA = Gamma()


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


@kernel
def _log_gammas(rng: np.random.Generator, shapes: np.ndarray, logs: np.ndarray) -> None:
    """Logs of Gamma draws. Shapes below one, which most are, use algorithm GS (Ahrens and Dieter 1974).

    It rejects a small x with probability 1 - exp(-x). One exponential clock, run down by each x, decides.
    """
    clock, last, log_bound = rng.standard_exponential(), 0.0, 0.0
    for i in range(len(shapes)):
        shape = float(np.float64(shapes[i]))
        if shape >= 1:
            logs[i] = math.log(rng.standard_gamma(shape))
            continue
        if shape != last:
            last, log_bound = shape, math.log1p(shape / math.e)
        while True:
            log_x = (log_bound - rng.standard_exponential()) / shape
            if log_x <= 0:
                clock -= np.exp(np.float32(max(log_x, -60.0)))
                if clock > 0:
                    break
                clock = rng.standard_exponential()
            else:
                log_x = math.log(1 + rng.standard_exponential())
                if rng.standard_exponential() >= (1 - shape) * log_x:
                    break
        logs[i] = log_x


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
