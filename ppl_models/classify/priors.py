"""Gaussian priors and class weights: what a user sets, and what is inferred for the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inference.base import LEAST_PRIOR, MOST_PRIOR, require_between
from ppl_models.tables.states import Matcher

SD_WEIGHT = 3.0
"""The fewest whole rows for which a variance has a prior mean."""
NARROWEST = 1e-12
"""Of the column's range. Below this, a class's standard deviation is lost to rounding."""
SCALE_STEPS = 20


@dataclass(frozen=True)
class GaussianPrior:
    """A normal-inverse-gamma prior for each class's Gaussian, in the column's units. `None` is inferred.

        variance ~ InverseGamma(sd_weight / 2, sd_weight * sd^2 / 2)
        class's mean ~ Normal(mean, sqrt(variance / mean_weight))

    Attributes:
        mean: Where the classes' means are expected. By default the column's median.
        sd: The standard deviation that is expected within a class. By default what the classes show.
        mean_weight: How many rows `mean` is worth. By default so few that a class may lie anywhere in the
            column's range.
        sd_weight: How many rows `sd` is worth.
    """

    mean: float | None = None
    sd: float | None = None
    mean_weight: float | None = None
    sd_weight: float = SD_WEIGHT

    def __post_init__(self) -> None:
        if self.mean is not None:
            require_between("mean", self.mean, -math.inf, math.inf)
        if self.sd is not None:
            require_between("sd", self.sd, 0, math.inf)
        if self.mean_weight is not None:
            require_between("mean_weight", self.mean_weight, 0, MOST_PRIOR)
        require_between("sd_weight", self.sd_weight, LEAST_PRIOR, MOST_PRIOR, inclusive=True)

    def parameters(self, centre: float, scale: float, sd: float, span: float) -> tuple[float, ...]:
        """The centre, weight, shape and rate for the standardised column, whose `sd` and `span` are given."""
        sd = max(sd, NARROWEST * span) if self.sd is None else self.sd / scale
        mean = 0.0 if self.mean is None else (self.mean - centre) / scale
        # The variance takes in weight times the squared distance of the mean, which is then at most sd^2.
        weight = self.mean_weight or min(1.0, (sd / (span + abs(mean))) ** 2)
        return float(mean), float(weight), self.sd_weight / 2, float(self.sd_weight * sd**2 / 2)


def checked_gaussian_prior(prior: Any, kinds: Mapping[Any, str]) -> Any:
    if prior is None or isinstance(prior, GaussianPrior):
        return prior
    if not isinstance(prior, Mapping) or not all(isinstance(each, GaussianPrior) for each in prior.values()):
        raise TypeError(f"gaussian_prior must be a GaussianPrior, or map columns to them, not be {prior!r}.")
    for name in prior:
        if kinds.get(name, "gaussian") != "gaussian":
            raise ValueError(f"The column {name!r} has a Gaussian prior, but is declared {kinds[name]!r}.")
    return dict(prior)


def checked_weights(weights: Any) -> dict[Any, float] | tuple[float, ...] | None:
    if weights is None:
        return None
    if not pd.api.types.is_list_like(weights, allow_sets=False):
        raise TypeError(f"class_weights must be a list or a dict of probabilities, not {weights!r}.")
    is_named = isinstance(weights, Mapping | pd.Series)
    given = dict(weights.items() if is_named else enumerate(weights))
    for weight in given.values():
        require_between("Each of class_weights", weight, 0)
    if not math.isclose(total := sum(given.values()), 1, abs_tol=1e-3):
        raise ValueError(f"class_weights must sum to 1, not {total:g}.")
    return (
        {name: float(each) for name, each in given.items()} if is_named else tuple(map(float, given.values()))
    )


def weights_of(classes: pd.Index, weights: Any) -> np.ndarray | None:
    """Fixed weights, in the order of the classes."""
    if weights is None:
        return None
    is_named = isinstance(weights, Mapping)
    places: list[Any] = list(map(Matcher(weights).find, classes) if is_named else range(len(classes)))
    if len(weights) != len(classes) or None in places:
        raise ValueError(f"class_weights is {weights}, but the classes are {classes.tolist()}.")
    ordered = np.array(list(weights.values()) if is_named else weights)[places]
    return ordered / ordered.sum()


def within_sd(values: np.ndarray, label: np.ndarray, ordered: np.ndarray, n_classes: int) -> float:
    """The scale of the classes' standard deviations, which neither their distances nor one outlier moves.

    It is the one of greatest evidence in the labelled rows. The crowding of all the values, which are
    given `ordered` too, counts for two rows more, which decides where there are no labels.
    """
    crowded, known = _crowded_sd(ordered, n_classes), label >= 0
    if not known.any():
        return crowded
    values, label = values[known], label[known]
    sizes = np.bincount(label)
    means = np.bincount(label, values) / np.maximum(sizes, 1)
    squares = np.bincount(label, (values - means[label]) ** 2)
    varies = squares > sizes * (NARROWEST * means) ** 2
    if not varies.any():
        return crowded
    freedom, squares = sizes[varies] - 1, squares[varies]
    variance, pairs = float(np.min(squares / freedom)), np.array([SD_WEIGHT + freedom, squares]).T.tolist()
    for _ in range(SCALE_STEPS):
        variance = len(pairs) / sum(rows / (SD_WEIGHT * variance + spread) for rows, spread in pairs)
    share = 2 / (2 + freedom.sum())
    return float(np.sqrt(variance) ** (1 - share) * crowded**share)


def _crowded_sd(ordered: np.ndarray, n_classes: int) -> float:
    """From the narrower runs of values that would hold a quarter of a class. Few of those span two."""
    run = max(1, len(ordered) // (4 * n_classes))
    widths = ordered[run:] - ordered[:-run]
    widths = np.sort(widths[widths > 0])
    # The middle quarter of a Gaussian is 0.64 standard deviations wide.
    return float(widths[(len(widths) - 1) // 20] / 0.64) if len(widths) else 1.0
