"""Average a unit's answers over draws, each weighted by how well it predicts that unit."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from inference.prediction.conditional import Conditional
from inference.prediction.units import Part, sum_by
from inference.structure.graph import Arrays

LEAST_EFFECTIVE = 25
"""Weights have collapsed if they leave fewer effective draws than this."""


class Answers(NamedTuple):
    log_predictive: np.ndarray
    effective_draws: np.ndarray
    """For each unit, how many even draws its weighted ones are worth. Infinite where none was needed."""
    hidden: Arrays
    local: Arrays
    """The posterior means of the units' own continuous unknowns."""
    parts: tuple[Part, ...] = ()

    @classmethod
    def exact(cls, log_predictive: np.ndarray, hidden: Arrays, local: Arrays) -> "Answers":
        return cls(log_predictive, np.full(len(log_predictive), np.inf), hidden, local)


def averaged(
    conditional: Conditional,
    particles: Iterable[tuple[Arrays, np.ndarray]],
    owner: np.ndarray,
    local_axes: dict[str, int],
    with_hidden: bool = True,
) -> Answers:
    """A particle is values of the continuous unknowns, and each unit's log weight before its data.

    Args:
        owner: The unit that each of the conditional's own units belongs to.
        local_axes: The unknowns to average, each with the axis of the units.
    """
    log_total = log_squares = np.array(-np.inf)
    means, count = dict[str, np.ndarray](), 0
    for values, log_weights in particles:
        log_likelihood, hidden = (
            conditional.probabilities(values) if with_hidden else (conditional.log_likelihood(values), {})
        )
        log_weights = log_weights + sum_by(owner, log_likelihood, len(log_weights))
        log_weights[np.isnan(log_weights)] = -np.inf
        log_total = np.logaddexp(log_total, log_weights)
        log_squares = np.logaddexp(log_squares, 2 * log_weights)
        share, count = np.exp(log_weights - np.nan_to_num(log_total)), count + 1
        steps = {n: (share[owner[conditional.unit_of[n]]][..., None], each) for n, each in hidden.items()}
        for name, axis in local_axes.items():
            steps[name] = share.reshape(-1, *[1] * (values[name].ndim - axis - 1)), values[name]
        for name, (step, value) in steps.items():
            means[name] = means.get(name, 0) + np.where(step > 0, step * (value - means.get(name, 0)), 0)
    local = {name: means.pop(name) for name in local_axes}
    return Answers(
        log_total - math.log(count), np.exp(2 * log_total - np.nan_to_num(log_squares)), means, local
    )
