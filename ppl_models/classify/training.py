"""What a classifier learns from, as the program's arguments and as counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inference.structure import DIRICHLET, KNOWN, Arrays, Family
from ppl_models.classify.categories import Categorical
from ppl_models.classify.features import Feature, Gaussian
from ppl_models.classify.gaussians import DIM, SITE, Gaussians, joined_gaussians
from ppl_models.classify.rows import Rows
from ppl_models.classify.rules import Tables, counts_given
from ppl_models.classify.views import PARTS, column_sites
from ppl_models.corpus import Corpus


class Copy:
    """A table that its owner can no longer change. A column of categories is held as its codes."""

    def __init__(self, table: pd.DataFrame, rows: Rows) -> None:
        coded = {
            feature.name: pd.Categorical.from_codes(data, feature.values, validate=False)
            for feature, data in rows.items()
            if type(feature) is Categorical and isinstance(table[feature.name].dtype, pd.StringDtype)
        }
        self._dtypes, held = {name: table[name].dtype for name in coded}, table.copy(deep=False)
        for name, codes in coded.items():
            held.isetitem(held.columns.get_loc(name), codes)  # type: ignore[arg-type]
        # pandas would turn an array of rows into one of columns, which takes many times as long as a copy.
        is_array = set(held.dtypes) == {np.dtype(float)}
        self._table = pd.DataFrame(held.to_numpy().copy("K"), copy=False) if is_array else held.copy()
        self._table.index, self._table.columns = rows.index, table.columns.copy(deep=True)

    def table(self) -> pd.DataFrame:
        return self._table.astype(self._dtypes) if self._dtypes else self._table.copy(deep=False)


@dataclass(frozen=True, eq=False)
class Training:
    copy: Copy | Corpus
    labels: pd.Series | None
    """As they were given."""
    rows: Rows
    classes: pd.Index
    label: np.ndarray
    """Each row's place in `classes`, or -1."""
    class_prior: float
    class_weights: np.ndarray | None
    """If they are fixed."""
    joins: bool = True
    """Whether the program may take the Gaussian columns as one site."""

    @property
    def source(self) -> pd.DataFrame | Corpus:
        return self.copy if isinstance(self.copy, Corpus) else self.copy.table()

    @property
    def corpus(self) -> Corpus | None:
        return self.copy if isinstance(self.copy, Corpus) else None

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

    @cached_property
    def joined(self) -> list[Feature]:
        """The Gaussian columns that are one site of the program.

        Gibbs then draws the tables, and a table of words would hold each row to the class that it has.
        """
        features = self.rows.features
        if len(features) == 1 and isinstance(features[0], Gaussians):
            return self.rows.columns
        others = [each for each in features if not isinstance(each, Gaussian)]
        is_taken = any(each.site in (*PARTS, DIM) or each.site.startswith(SITE) for each in others)
        if not self.joins or is_taken or self.rows.has_words or len(features) < len(others) + 2:
            return []
        return [each for each in features if isinstance(each, Gaussian)]

    def arguments(self) -> dict[str, Any]:
        coded = self.rows.items()
        if self.joined:
            together = joined_gaussians([each for each in coded if isinstance(each[0], Gaussian)])
            coded = [*(each for each in coded if not isinstance(each[0], Gaussian)), together]
        stories = {feature.site: type(feature).story for feature, _ in coded}
        arguments = {"n_rows": len(self.rows), **self.label_arguments(), "stories": stories}
        for feature, data in coded:
            names = f"{feature.site}_row", feature.site, f"{feature.site}_prior"
            arguments |= zip(names, feature.arguments(data), strict=True)
        return arguments

    def label_arguments(self) -> dict[str, Any]:
        arguments = {
            "label": self.label.clip(0) if self.has_labels else None,
            "known": self.label >= 0 if self.has_labels else None,
            "alpha": np.full(len(self.classes), float(self.class_prior)),
        }
        return arguments if self.class_weights is None else arguments | {"class_weights": self.class_weights}

    def coords(self) -> dict[str, Any]:
        named = {each.site: each.values for each in self.rows.features if each.values is not None}
        if self.joined:
            names = pd.Index([each.name for each in self.joined], tupleize_cols=False)
            named |= dict.fromkeys((DIM, f"{DIM}_2"), names)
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
        return tables if self.class_weights is None else [self.class_weights, *tables[1:]]

    @property
    def families(self) -> list[Family]:
        classes = DIRICHLET if self.class_weights is None else KNOWN
        return [classes, *(feature.family for feature in self.rows.features)]

    def tables_in(self, sites: Arrays) -> Tables:
        """The tables, from the values of the program's sites."""
        if len(self.rows.features) > 1:
            sites = sites | column_sites(sites, self.joined)
        weights = sites["class_weights"] if self.class_weights is None else self.class_weights
        return [weights, *(feature.table_in(sites) for feature in self.rows.features)]
