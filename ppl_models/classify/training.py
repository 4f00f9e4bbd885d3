"""What a classifier learns from, as the program's arguments and as counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.classify.rows import Rows
from ppl_models.classify.rules import Tables, counts_given
from ppl_models.corpus import Corpus


@dataclass(frozen=True, eq=False)
class Training:
    source: pd.DataFrame | Corpus
    labels: pd.Series | None
    """As they were given."""
    rows: Rows
    classes: pd.Index
    label: np.ndarray
    """Each row's place in `classes`, or -1."""
    class_prior: float

    @staticmethod
    def separate(features: Any, labels: Any) -> tuple[Any, Any]:
        """Labels may be the name of a column of the table, or of the corpus's metadata."""
        if isinstance(features, pd.DataFrame):
            features = features.copy(deep=False)
        if not isinstance(labels, str | int) or not isinstance(features, pd.DataFrame | Corpus):
            return features, labels
        table = features.metadata if isinstance(features, Corpus) else features
        if labels not in table.columns:
            raise ValueError(f"No column is named {labels!r}. There are {table.columns.tolist()}.")
        return features, table.pop(labels)  # type: ignore[arg-type]

    @property
    def is_labelled(self) -> bool:
        return bool(self.label.min() >= 0)

    @property
    def has_labels(self) -> bool:
        return bool(self.label.max() >= 0)

    def arguments(self) -> dict[str, Any]:
        arguments = {
            "n_rows": len(self.rows),
            "label": self.label.clip(0) if self.has_labels else None,
            "known": self.label >= 0 if self.has_labels else None,
            "alpha": np.full(len(self.classes), float(self.class_prior)),
            "stories": {feature.site: type(feature).story for feature in self.rows.features},
        }
        for feature, data in self.rows.items():
            names = f"{feature.site}_row", feature.site, f"{feature.site}_prior"
            arguments |= zip(names, feature.arguments(data), strict=True)
        return arguments

    def coords(self) -> dict[str, Any]:
        named = {each.site: each.values for each in self.rows.features if each.values is not None}
        # netCDF holds plain numbers and text.
        return {
            name: values if values.dtype.kind in "iuf" else values.astype(str)
            for name, values in (named | {"class": self.classes}).items()
        }

    def posterior_given(self, label: np.ndarray) -> Tables:
        """The prior plus the counts, had the rows these labels."""
        priors = self.class_prior, *(feature.prior for feature in self.rows.features)
        tables = counts_given(self.rows, label, len(self.classes))
        for table, prior in zip(tables, priors, strict=True):
            table += prior
        return tables
