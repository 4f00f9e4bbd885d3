"""Gamma and Dirichlet hyperparameters that multiply a Dirichlet's concentration.

With concentrations a and counts n, draw w ~ Beta(sum of a, sum of n) for each row, and for each cell the
number m of tables that n customers of a Chinese restaurant fill. The likelihood of a is then the product of
a^m w^a, to which Gamma and Dirichlet priors are conjugate (Escobar and West 1995; Teh et al. 2006). With the
expectations of m and log w in place of draws, the update is Minka's fixed point, which never goes downhill.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from inference.base.compiled import fresh_seed, kernel, uniform_at
from inference.structure.broadcast import compact, row_priors
from inference.structure.graph import Arrays, Hyper, Table

FIXED_POINT_STEPS = 8
LEAST_VALUE = 1e-12
"""Values stop here, so that a product of two never rules a cell out."""


class Auxiliary(NamedTuple):
    """A table's m and -log w, each summed over the cells that share a concentration.

    An optimiser that has better expectations than its counts imply gives this in their place.
    """

    filled: np.ndarray
    rate: np.ndarray

    @classmethod
    def of(cls, table: Table, filled: np.ndarray, rate: np.ndarray) -> "Auxiliary":
        """From m for each cell and -log w for each row."""
        shape = compact(table.prior).shape
        rates = _summed_to(rate[..., None], shape) * (table.prior.shape[-1] // shape[-1])
        return cls(_summed_to(filled, shape), rates)


class AuxiliaryUpdates:
    def __init__(self, hypers: list[Hyper], tables: list[Table]) -> None:
        self._priors = {hyper.name: hyper.conjugate for hyper in hypers if hyper.conjugate}
        self._tables = tables

    def sample(self, values: Arrays, counts: dict[str, Any], rng: np.random.Generator) -> Arrays:
        return self._update(values, self._auxiliaries(values, counts, rng), rng)

    def improve(self, values: Arrays, counts: Arrays) -> Arrays:
        for _ in range(FIXED_POINT_STEPS):
            last, values = values, self._update(values, self._auxiliaries(values, counts, None), None)
            if all(
                np.abs(values[name] - last[name]).sum() < 2e-3 * last[name].sum() for name in self._priors
            ):
                break
        return values

    def spread(self, values: Arrays, counts: Arrays, rng: np.random.Generator, n_draws: int) -> list[Arrays]:
        auxiliaries = self._auxiliaries(values, counts, None)
        posteriors = {name: self._posterior(name, values, auxiliaries) for name in self._priors}
        return [
            {name: self._value(name, each, rng) for name, each in posteriors.items()} for _ in range(n_draws)
        ]

    def log_density(self, values: Arrays) -> float:
        return sum(
            prior.family.log_density(prior.prior, values[name]) + float(np.log(values[name]).sum())
            for name, prior in self._priors.items()
        )

    def _auxiliaries(
        self, values: Arrays, counts: dict[str, Any], rng: np.random.Generator | None
    ) -> list[Auxiliary]:
        return [auxiliary_of(table.at(values), counts[table.name], rng) for table in self._tables]

    def _update(
        self, values: Arrays, auxiliaries: list[Auxiliary], rng: np.random.Generator | None
    ) -> Arrays:
        for name in self._priors:
            values = values | {name: self._value(name, self._posterior(name, values, auxiliaries), rng)}
        return values

    def _value(self, name: str, posterior: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        family = self._priors[name].family
        return np.asarray(
            np.maximum(family.draw_table(rng, posterior) if rng else family.mean(posterior), LEAST_VALUE),
            float,
        )

    def _posterior(self, name: str, values: Arrays, auxiliaries: list[Auxiliary]) -> np.ndarray:
        own, value = self._priors[name], values[name]
        posterior = np.array(own.prior)
        for table, (filled, rate) in zip(self._tables, auxiliaries, strict=True):
            if (axes := table.rule.factors.get(name) if table.rule and table.rule.factors else None) is None:
                continue
            placed = [
                value.shape[axes.index(axis)] if axis in axes else 1 for axis in range(table.prior.ndim)
            ]
            if own.family.is_categorical:
                posterior += _summed_to(filled, placed).ravel()
            else:
                posterior[..., 0] += _summed_to(filled, placed).reshape(value.shape)
                posterior[..., 1] += (
                    _summed_to(rate * compact(table.at(values).prior), placed).reshape(value.shape) / value
                )
        return posterior


def _summed_to(array: np.ndarray, shape: Any) -> np.ndarray:
    return array.sum(axis=tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def auxiliary_of(table: Table, counts: Any, rng: np.random.Generator | None) -> Auxiliary:
    if isinstance(counts, Auxiliary):
        return counts
    prior, n_cells = compact(table.prior), table.prior.shape[-1]
    shared = np.arange(prior.size).reshape(prior.shape)
    flat = counts if sparse.issparse(counts) else np.where(counts > 1e-9, counts, 0).reshape(-1, n_cells)
    entries = sparse.coo_array(flat)
    row, cell = entries.coords
    first_of_row = np.broadcast_to(shared[..., 0], table.rows).ravel()
    which = first_of_row[row] + (cell if prior.shape[-1] > 1 else 0)
    a, n = prior.ravel()[which], entries.data.astype(float)
    row_prior = np.broadcast_to(row_priors(table.prior), table.rows).ravel()
    row_count = np.bincount(row, n, len(row_prior))
    if rng:
        filled, rate = _tables_filled(a, n, fresh_seed(rng)), _minus_log_beta(rng, row_prior, row_count)
    else:
        filled = a * (special.digamma(a + n) - special.digamma(prior.ravel())[which])
        rate = expected_rate(row_prior, row_count)
    filled = np.bincount(which, filled, prior.size).reshape(prior.shape)
    return Auxiliary.of(table, filled, rate.reshape(table.rows))


def expected_rate(row_prior: np.ndarray, row_count: np.ndarray) -> np.ndarray:
    return special.digamma(row_prior + row_count) - special.digamma(row_prior)


def _minus_log_beta(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In log space, as Gamma(a) is Gamma(a + 1) U^(1/a) and can underflow. Zero where `second` is."""
    log_first = np.log(rng.standard_gamma(first + 1)) - rng.standard_exponential(len(first)) / first
    with np.errstate(divide="ignore"):
        return np.logaddexp(0, np.log(rng.standard_gamma(second)) - log_first)


@kernel
def _tables_filled(concentration: np.ndarray, customers: np.ndarray, seed: np.uint64) -> np.ndarray:
    filled, position = np.ones(len(customers)), 0
    for cell, a in enumerate(concentration):
        for seated in range(1, int(customers[cell])):
            filled[cell] += uniform_at(seed, position + seated) * (a + seated) < a
        position += int(customers[cell])
    return filled
