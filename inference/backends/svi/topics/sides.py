"""The two sides of a token's weights, each with its approximation: documents' shares, and topics' words.

Counts and weights are documents, or words, by topics. A side whose prior depends on the global unknowns
gives them its `statistics`, and is given the mean of what it `needs` of them.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy import special

from inference.structure.factors import Conjugate, Values
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays
from inference.structure.regressions import LogLinear
from inference.summing.log_linear import SoftmaxTable
from inference.summing.logistic_normal import LogisticNormal
from inference.summing.pooled import RowMoments, dirichlet_rows, sums_by_group

FIRST_ROUNDS = 10
f = np.float32


class Dependent:
    """A part of the model that may bear on the global unknowns. One restart changes its own copy."""

    is_learned = False
    needed: Any = ()

    def needs(self, values: Values) -> Any:
        """In JAX."""
        return ()

    def statistics(self) -> Any:
        return ()

    def log_density(self, values: Values, statistics: Any) -> Any:
        """In JAX, its expected log density, as far as the global unknowns enter it."""
        return 0.0


class Side(Dependent, ABC):
    @abstractmethod
    def start(self, counts: np.ndarray) -> None:
        """With no regard to the global unknowns."""

    @abstractmethod
    def update(self, counts: np.ndarray) -> None: ...

    @abstractmethod
    def log_weights(self) -> np.ndarray: ...

    @abstractmethod
    def bound(self) -> float:
        """The expected log of its prior over its approximation, less its `log_density`."""

    @abstractmethod
    def sites(self, rng: np.random.Generator | None) -> Arrays:
        """A draw, or else the means."""


class DirichletSide(Side):
    def __init__(self, table: Conjugate, is_words: bool) -> None:
        self._table, self._is_words, self.is_learned = table, is_words, bool(table.reads)
        self._prior = np.full((1, table.shape[1]), 0.1) if table.reads else table.prior({}, np)

    def start(self, counts: np.ndarray) -> None:
        self.update(counts)

    def update(self, counts: np.ndarray) -> None:
        if len(self.needed):
            assert self._table.rows
            self._prior = np.maximum(self.needed, ZERO)[self._table.rows.group]
        self._cells = np.asarray(counts.T if self._is_words else counts, float, order="C")
        self._posterior = self._prior + self._cells
        self._logs = self._table.family.expected_natural(self._posterior)

    def log_weights(self) -> np.ndarray:
        return self._logs.T if self._is_words else self._logs

    def needs(self, values: Values) -> Any:
        assert self._table.rows
        return self._table.rows.formula(values, jnp)

    def statistics(self) -> Any:
        """The expected auxiliary counts and rates. Their density lies below the evidence, and touches it."""
        rows, prior = self._table.rows, np.broadcast_to(self._prior, self._cells.shape)
        assert rows
        rate = special.digamma(self._posterior.sum(axis=1)) - special.digamma(prior.sum(axis=1))
        filled = prior * (special.digamma(self._posterior) - special.digamma(prior))
        filled, rate = (sums_by_group(rows.group, len(rows.sizes), each, np) for each in (filled, rate))
        shared = sums_by_group(rows.group, len(rows.sizes), prior, np) / rows.sizes[:, None]
        return filled, rate, dirichlet_rows(shared, filled, rate, np)

    def log_density(self, values: Values, statistics: Any) -> Any:
        filled, rate, at_present = statistics
        return dirichlet_rows(self.needs(values), filled, rate, jnp) - at_present

    def bound(self) -> float:
        prior = np.broadcast_to(self._prior, self._cells.shape)
        used = self._cells * np.where(prior > ZERO, self._logs, 0)
        return self._table.family.log_evidence(prior, self._cells * (prior > ZERO)) - float(used.sum())

    def sites(self, rng: np.random.Generator | None) -> Arrays:
        family = self._table.family
        return {
            self._table.site: family.draw_table(rng, self._posterior) if rng else family.mean(self._posterior)
        }


class LogisticSide(Side):
    """Independent Gaussians, as in Blei and Lafferty (2007). Its arrays are coordinates by units."""

    is_learned = True

    def __init__(self, shares: LogisticNormal, n_units: int) -> None:
        self._shares, self._n_units = shares, n_units
        self._size = shares.columns.stop - shares.columns.start
        self._is_pinned = self._size < shares.factor.shape[1]

    def start(self, counts: np.ndarray) -> None:
        smoothed = self._by_unit(counts) + f(0.3)
        logs = np.log(smoothed)
        logs -= logs[self._shares.columns.start - 1] if self._is_pinned else logs.mean(axis=0)
        self._means, self._variances = logs[self._shares.columns], 1 / (1 + smoothed[self._shares.columns])

    def update(self, counts: np.ndarray) -> None:
        """A Newton step for each coordinate in turn, with the softmax's total held."""
        counts, (precision, pulled) = self._by_unit(counts), self.needed
        rows, precision = self._shares.gaussian.rows, np.asarray(precision, f)
        loc = np.linalg.solve(self.needed[0], pulled.T).astype(f)
        loc = loc[:, rows.group] if rows else loc
        gaps, variances = self._means - loc, self._variances
        rates = counts.sum(axis=0) * np.exp(self._means + variances / 2 - self._log_total())
        for k, (n, rate) in enumerate(zip(counts[self._shares.columns], rates, strict=True)):
            # The best variance with mean + variance / 2 held, and so the rate, is the root of a quadratic.
            stiffness, pull, before = precision[k, k], precision[k] @ gaps, variances[k] / 2
            b = n + stiffness * (1 - before) - pull
            variances[k] = 2 / (b + np.sqrt(b * b + 2 * stiffness))
            shift = before - variances[k] / 2
            step = (n - rate - pull - stiffness * shift) / (rate + stiffness)
            gaps[k] += shift + step / (1 + np.maximum(step, 0) / 2)
        if not self._is_pinned:  # The softmax cannot tell their level.
            gaps -= precision.sum(axis=0) @ gaps / precision.sum()
        self._means = gaps + loc

    def log_weights(self) -> np.ndarray:
        return (self._shares.logits(self._means.T) - self._log_total()[:, None])[self._shares.unit]

    def needs(self, values: Values) -> Any:
        """The precision, and the centres times it."""
        gaussian, eye = self._shares.gaussian, np.eye(self._size)
        scale = jnp.asarray(gaussian.scale(values, jnp))
        inverse = (
            solve_triangular(scale.reshape(eye.shape), eye, lower=True) if gaussian.is_vector else eye / scale
        )
        loc = gaussian.rows.formula(values, jnp) if gaussian.rows else gaussian.loc(values, jnp) + 0 * eye[:1]
        return inverse.T @ inverse, loc @ inverse.T @ inverse

    def statistics(self) -> RowMoments:
        gaussian, spread = self._shares.gaussian, self._variances.sum(axis=1, dtype=float)
        moments = RowMoments.of(gaussian, self._means.T.astype(float), np)
        return moments._replace(scatter=moments.scatter + (np.diag(spread) if gaussian.is_vector else spread))

    def log_density(self, values: Values, statistics: RowMoments) -> Any:
        return statistics.log_density(self._shares.gaussian, values)

    def bound(self) -> float:
        return float(np.log(f(2 * math.pi * math.e) * self._variances).sum(dtype=float) / 2)

    def sites(self, rng: np.random.Generator | None) -> Arrays:
        noise = np.sqrt(self._variances) * rng.standard_normal(self._means.shape, f) if rng else 0
        return {self._shares.site: (self._means + noise).T}

    def _by_unit(self, counts: np.ndarray) -> np.ndarray:
        whole = np.zeros((counts.shape[1], self._n_units), f)
        whole[:, self._shares.unit] = counts.T
        return whole

    def _log_total(self) -> np.ndarray:
        logs = self._means + self._variances / 2
        peak = np.maximum(logs.max(axis=0), 0)
        return peak + np.log(np.exp(logs - peak).sum(axis=0) + self._is_pinned * np.exp(-peak))


class SoftmaxSide(Side):
    def __init__(self, table: LogLinear) -> None:
        self._table, self._softmax = table, SoftmaxTable(table)

    def start(self, counts: np.ndarray) -> None:
        self._means, self._variances = self._softmax.fitted(self._by_row(counts), FIRST_ROUNDS)

    def update(self, counts: np.ndarray) -> None:
        self._softmax.improve(self._means, self._variances, self._by_row(counts))

    def log_weights(self) -> np.ndarray:
        lifted = self._softmax.logits(self._means + self._variances / 2)
        peak = lifted.max(axis=1, keepdims=True)
        totals = peak + np.log(np.exp(lifted - peak).sum(axis=1, keepdims=True))
        return self._table.by_key(self._softmax.logits(self._means) - totals)

    def bound(self) -> float:
        prior = f(self._table.spread[:, None] ** 2)
        terms = np.log(self._variances / prior) + 1 - (self._means**2 + self._variances) / prior
        return float(terms.sum(dtype=float) / 2)

    def sites(self, rng: np.random.Generator | None) -> Arrays:
        noise = np.sqrt(self._variances) * rng.standard_normal(self._means.shape, f) if rng else 0
        return self._table.as_sites(self._means + noise)

    def _by_row(self, counts: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._table.by_row(counts, np), f)
