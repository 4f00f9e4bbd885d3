"""The auxiliary counts' update of `auxiliary.py`, inside a kernel whose tables lie end to end."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from inference.backends.hypers.auxiliary import LEAST_VALUE
from inference.base.compiled import in_place, kernel
from inference.structure.floors import RULED_OUT, ZERO
from inference.structure.graph import Arrays, Structure


class FlatHypers(NamedTuple):
    """A learned concentration is a constant times one value of each hyperparameter, all in one vector."""

    cell: np.ndarray
    total: np.ndarray
    """The place of the total of that cell's row. A row's cells are together."""
    constant: np.ndarray
    factor: np.ndarray
    """Hyperparameters by cells. One that does not enter points past the values, at a one."""
    start: np.ndarray
    """Of each hyperparameter's values."""
    shape: np.ndarray
    rate: np.ndarray
    """Zero for the values of a Dirichlet."""

    @classmethod
    def of(cls, structure: Structure, cells: Mapping[str, slice], total_of: np.ndarray) -> "FlatHypers":
        hypers, ones = structure.hypers, {hyper.name: np.ones(hyper.shape) for hyper in structure.hypers}
        start = np.cumsum([0, *(each.size for each in ones.values())])
        constant, factor = np.full(len(total_of), np.nan), np.full((len(hypers), len(total_of)), start[-1])
        for table in structure.tables:
            if table.rule:
                own, shape = cells[table.name], table.prior.shape
                constant[own] = np.broadcast_to(table.rule.prior(ones, np), shape).ravel()
                for i, hyper in enumerate(hypers):
                    if (axes := (table.rule.factors or {}).get(hyper.name)) is not None:
                        placed = [hyper.shape[axes.index(a)] if a in axes else 1 for a in range(len(shape))]
                        numbers = np.arange(start[i], start[i + 1]).reshape(placed)
                        factor[i, own] = np.broadcast_to(numbers, shape).ravel()
        priors = [np.zeros((0, 2))]
        for table in filter(None, (hyper.conjugate for hyper in hypers)):
            pairs = (
                np.stack([table.prior, 0 * table.prior], -1) if table.family.is_categorical else table.prior
            )
            priors.append(pairs.reshape(-1, 2))
        cell, (shapes, rates) = np.flatnonzero(~np.isnan(constant)), np.concatenate(priors).T.copy()
        return cls(cell, total_of[cell], constant[cell], factor[:, cell].copy(), start, shapes, rates)


def as_vector(structure: Structure, values: Arrays) -> np.ndarray:
    return np.concatenate([*(np.ravel(values[hyper.name]) for hyper in structure.hypers), [1.0]])


def by_name(structure: Structure, vectors: np.ndarray) -> Arrays:
    """The inverse of `as_vector`, along the last axis."""
    parts = np.split(vectors, np.cumsum([math.prod(hyper.shape) for hyper in structure.hypers]), axis=-1)
    pairs = zip(structure.hypers, parts, strict=False)
    return {hyper.name: part.reshape(vectors.shape[:-1] + hyper.shape) for hyper, part in pairs}


@in_place
def set_priors(hypers: FlatHypers, values: np.ndarray, prior: np.ndarray) -> None:
    for total in hypers.total:
        prior[total] = 0.0
    for i in range(len(hypers.cell)):
        concentration = hypers.constant[i]
        for h in range(len(hypers.factor)):
            concentration *= values[hypers.factor[h, i]]
        prior[hypers.cell[i]] = concentration if concentration >= RULED_OUT else ZERO
        prior[hypers.total[i]] += prior[hypers.cell[i]]


@kernel
def sample_hypers(
    rng: np.random.Generator, hypers: FlatHypers, counts: np.ndarray, values: np.ndarray, prior: np.ndarray
) -> None:
    """Move the values, and the priors with them."""
    filled, minus_log_w = np.zeros(len(hypers.cell)), np.zeros(len(hypers.cell))
    for i in range(len(filled)):
        a, total = prior[hypers.cell[i]], hypers.total[i]
        for seated in range(int(counts[hypers.cell[i]])):
            filled[i] += seated == 0 or rng.random() * (a + seated) < a
        if i and total == hypers.total[i - 1]:
            minus_log_w[i] = minus_log_w[i - 1]
        elif counts[total]:
            log_first = (
                math.log(rng.standard_gamma(prior[total] + 1)) - rng.standard_exponential() / prior[total]
            )
            minus_log_w[i] = np.logaddexp(0.0, math.log(rng.standard_gamma(counts[total])) - log_first)
    shape, rate = np.zeros(len(values)), np.zeros(len(values))
    for h in range(len(hypers.factor)):
        for i in range(len(filled)):
            own = hypers.factor[h, i]
            shape[own] += filled[i]
            rate[own] += minus_log_w[i] * prior[hypers.cell[i]] / values[own]
        whole = 0.0
        for own in range(hypers.start[h], hypers.start[h + 1]):
            values[own] = rng.standard_gamma(hypers.shape[own] + shape[own])
            whole += values[own]
        for own in range(hypers.start[h], hypers.start[h + 1]):
            divisor = hypers.rate[own] + rate[own] if hypers.rate[own] else max(whole, ZERO)
            values[own] = max(values[own] / divisor, LEAST_VALUE)
        set_priors(hypers, values, prior)
