"""What a classifier and its fit show in a notebook."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.classify.training import Training
from ppl_models.display.markup import MOST_ROWS, Html, bars, folded, listed, note, table
from ppl_models.display.models import source

N_COLUMNS, MOST_COMPARED_CLASSES = 6, 200


def stories(program: Any) -> Html:
    """The functions beside a program that takes one for each feature."""
    functions = inspect.getmembers(inspect.getmodule(program), inspect.isfunction)
    return folded("The story of each kind of feature", *(source(f) for _, f in functions if f is not program))


def classes_table(
    training: Training,
    weights: pd.Series,
    describe: Callable[[], dict[Any, pd.DataFrame]],
    most_telling: Callable[[int], pd.DataFrame],
) -> list[Html | None]:
    label, n_classes, features = training.label, len(training.classes), training.rows.columns
    columns: dict[Any, Any] = {"class": training.classes[:MOST_ROWS].tolist()}
    if training.has_labels:
        columns["labelled rows"] = np.bincount(label[label >= 0], minlength=n_classes).tolist()
    columns["weight"] = bars(weights.to_numpy()[:MOST_ROWS])
    if numeric := [feature.name for feature in features if feature.values is None]:
        tables = describe()
        for name in numeric[:N_COLUMNS]:
            first = tables[name].head(MOST_ROWS)
            joined = (" ± " if "mean" in first else ", ").join
            cells = [joined(map(_rounded, row)) for row in first.to_numpy(object)]
            columns[f"{name} ({joined(first.columns)})"] = cells
    if len(numeric) < len(features) and 2 <= n_classes <= MOST_COMPARED_CLASSES:
        columns["most telling"] = [listed(row, 30) for row in most_telling(5).to_numpy()[:MOST_ROWS]]
    more = f"The first {N_COLUMNS} of {len(numeric):,} numeric columns." * (len(numeric) > N_COLUMNS)
    return [table(columns, n_classes, "classes"), note(more)]


def _rounded(value: Any) -> str:
    """A number, a time or a duration."""
    return f"{value:.3g}" if isinstance(value, float) else str(value.round("s"))
