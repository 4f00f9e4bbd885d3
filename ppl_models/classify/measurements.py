"""A table of plain numbers read as Gaussian columns all at once, as `Columns` reads them one by one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from inference.base import kernel
from ppl_models.classify.choice import gaussian_settings
from ppl_models.classify.features import Gaussian
from ppl_models.classify.held_out import Sample
from ppl_models.classify.priors import GaussianPrior
from ppl_models.classify.rows import site_names
from ppl_models.classify.units import Unit


def read_measurements(
    table: pd.DataFrame, sample: Sample, prior: GaussianPrior | Mapping[Any, GaussianPrior]
) -> tuple[list[Gaussian], np.ndarray] | None:
    """The columns that vary, and their coded cells. None if any needs more care, or an error."""
    if not all(isinstance(each, np.dtype) and each.kind in "iuf" for each in set(table.dtypes)):
        return None
    numbers = np.array(table.to_numpy(float), order="C")
    least, most, scales = _summary(numbers)
    kept, sampled = np.flatnonzero(least < most), np.ascontiguousarray(numbers[sample.rows].T)
    ordered = np.sort(sampled, axis=1)
    is_shown = ordered[:, 0] < np.fmax.reduce(ordered, axis=1)
    if not len(kept) or np.isinf([least, most]).any() or not is_shown[kept].all():
        return None
    names, sites, unit, default, columns = (
        table.columns.tolist(),
        site_names(table.columns),
        Unit(),
        GaussianPrior(),
        [],
    )
    for i, n_seen in zip(kept.tolist(), np.sum(~np.isnan(ordered[kept]), axis=1).tolist(), strict=True):
        own = prior.get(names[i], default) if isinstance(prior, Mapping) else prior
        rows = ~np.isnan(sampled[i]) if n_seen < len(sample.rows) else slice(None)
        shown = sampled[i, rows], ordered[i, :n_seen], sample.label[rows], sample.n_classes
        settings = gaussian_settings(least[i], most[i], scales[i], *shown, own)
        columns.append(Gaussian(names[i], sites[i], unit, **settings))
    coded = numbers if len(kept) == len(names) else numbers.take(kept, axis=1)
    _standardise(coded, np.array([each.centre for each in columns]), scales[kept])
    coded.flags.writeable = False  # Results can then share it.
    return columns, coded


@kernel
def _summary(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least and greatest value and standard deviation, or NaN if it has no value."""
    width = numbers.shape[1]
    least, most = np.full(width, np.nan), np.full(width, np.nan)
    for row in range(len(numbers)):
        for i in range(width):
            x = numbers[row, i]
            least[i] = x if x < least[i] or np.isnan(least[i]) else least[i]
            most[i] = x if x > most[i] or np.isnan(most[i]) else most[i]
    # Within the range, squares neither overflow nor cancel.
    middle, reach = least / 2 + most / 2, most / 2 - least / 2
    per_reach = 1 / reach
    sizes, sums, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    for row in range(len(numbers)):
        for i in range(width):
            x = (numbers[row, i] - middle[i]) * per_reach[i]
            is_seen = x == x
            x = x if is_seen else 0.0
            sizes[i], sums[i], squares[i] = sizes[i] + is_seen, sums[i] + x, squares[i] + x * x
    return least, most, reach * np.sqrt(squares / sizes - (sums / sizes) ** 2)


@kernel
def _standardise(numbers: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> None:
    for row in range(len(numbers)):
        for i in range(len(centres)):
            numbers[row, i] = (numbers[row, i] - centres[i]) / scales[i]
