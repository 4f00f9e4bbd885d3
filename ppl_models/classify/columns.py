"""A feature for each column of a table: the one declared, the one that suits its values, or the one saved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.classify.bins import Binned
from ppl_models.classify.categories import Boolean, Categorical, factorize
from ppl_models.classify.choice import choose
from ppl_models.classify.features import Column, Count, Gaussian, LogNormal, Measured, Scalar
from ppl_models.classify.gaussians import CorrelatedGaussians, Gaussians, joined_gaussians
from ppl_models.classify.held_out import Sample, held_out
from ppl_models.classify.measurements import read_measurements
from ppl_models.classify.priors import GaussianPrior
from ppl_models.classify.redundancy import mark_redundant, sharing_tails
from ppl_models.classify.rows import (
    MOST_WITHOUT_REPEATS,
    Rows,
    in_order,
    never_repeats,
    require_table,
    site_names,
)
from ppl_models.classify.units import Unit, unit_of, written_unit
from ppl_models.classify.words import Text

FORMS = "count", "gaussian", "lognormal", "binned"
KINDS = "categorical", "boolean", *FORMS, "time", "duration", "text"
LEAST_WORDS = 2
"""In the mean value of a column that may be text."""
LEAST_NOVELTY = 0.1
"""The share of rows whose text occurs once, which is how often a new row's will be new (Good 1953)."""
FEW_LABELS = 0.1
"""Below this share of labelled rows, it is the others that make the classes."""
_MEASURED = {each.__name__: each for each in (Count, Gaussian, LogNormal, Binned)}

type Coded = tuple[Any, Any]
type Saved = list[dict[str, Any] | None]
"""What was chosen for each column, as plain data."""


@dataclass(frozen=True)
class Columns:
    """What a model says of a table's columns."""

    kinds: Mapping[Any, str]
    value_prior: float
    word_prior: float
    gaussian_prior: GaussianPrior | Mapping[Any, GaussianPrior]
    skip_redundant: bool
    as_one: bool = False
    """Whether the columns, which are all declared Gaussian, make one feature."""

    def read(self, table: pd.DataFrame, label: np.ndarray, n_classes: int) -> Rows:
        """Choose each column's feature. One that is empty, or one number throughout, is left out."""
        require_table(table)
        priors = self.gaussian_prior if isinstance(self.gaussian_prior, Mapping) else {}
        for option, names in (("kinds", self.kinds), ("gaussian_prior", priors)):
            if stray := [name for name in names if name not in table.columns]:
                raise ValueError(f"{option} names {stray}, but the columns are {table.columns.tolist()}.")
        if not table.shape[1]:
            raise ValueError("The table has no columns to learn from.")
        sample, kinds = Sample.of(label, n_classes), {**self.kinds, **dict.fromkeys(priors, "gaussian")}
        if self.as_one and (found := read_measurements(table, sample, self.gaussian_prior)):
            return _rows([(Gaussians(found[0]), found[1])], table.index)
        for name, dtype in table.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                kinds.setdefault(name, "categorical")
        pairs = zip(table.items(), site_names(table.columns), strict=True)
        coded = {name: self._read(column, site, kinds.get(name), sample) for (name, column), site in pairs}
        if np.mean(label >= 0) < FEW_LABELS:
            features = [each[0] for each in coded.values() if each]
            for each in sharing_tails(features, table.iloc[sample.rows], kinds):
                coded[each.name] = self._read(table[each.name], each.site, "gaussian", sample)
        rows = _rows(list(coded.values()), table.index)
        if self.skip_redundant:
            mark_redundant(rows, sample, kinds)
        return self._joined(rows)

    def restore(self, table: pd.DataFrame, saved: Saved) -> Rows:
        """With the features that `saved_features` described."""
        columns = zip(table.items(), site_names(table.columns), saved, strict=True)
        coded = [self._restore(column, site, each) if each else None for (_, column), site, each in columns]
        features: list[Any] = [each and each[0] for each in coded]
        for feature, each in zip(features, saved, strict=True):
            if each and "stands_in_for" in each:
                feature.stands_in_for = features[each["stands_in_for"]]
        return self._joined(_rows(coded, table.index))

    def _joined(self, rows: Rows) -> Rows:
        return _rows([joined_gaussians(rows.items())], rows.index) if self.as_one and rows.features else rows

    def _restore(self, column: pd.Series, site: str, saved: dict[str, Any]) -> Coded | None:
        if saved["type"] in ("Categorical", "Boolean"):
            return self._categories(column, site, *factorize(column), saved["type"].lower())
        feature: Column = (
            Text(column.name, site, pd.Index(saved["words"]), self.word_prior)
            if saved["type"] == "Text"
            else _MEASURED[saved["type"]](column.name, site, Unit(**saved["unit"]), **saved["settings"])
        )
        return feature, feature.encode(column)[0]

    def _read(self, column: pd.Series, site: str, kind: str | None, sample: Sample) -> Coded | None:
        if kind is None and pd.api.types.infer_dtype(column) == "boolean":
            kind = "boolean"
        if kind in ("categorical", "boolean"):
            return self._categories(column, site, *factorize(column), kind)
        if kind == "text":
            return Text.of(column, site, self.word_prior)
        if unit := unit_of(column):
            return self._numbers(column, site, unit, kind, sample)
        codes, distinct = factorize(column)
        if (unit := written_unit(pd.Series(distinct, name=column.name))) or kind:
            return self._numbers(column, site, unit or Unit(), kind, sample)
        return self._words(column, site, codes, distinct, sample)

    def _numbers(
        self, column: pd.Series, site: str, unit: Unit, kind: str | None, sample: Sample
    ) -> Coded | None:
        name, prior = column.name, self.gaussian_prior
        if kind in ("time", "duration") and unit.name != kind:
            unit = Unit(kind)
        numbers = unit.numbers(column)
        if kind is None and pd.api.types.is_integer_dtype(column) and _counts_rows(numbers):
            raise _identifier(name, "numbers the rows")
        if isinstance(prior, Mapping):
            prior = prior.get(name, GaussianPrior())
        form = kind if kind in FORMS else None
        feature = choose(name, site, unit, numbers, sample, form, self.value_prior, prior)
        return (feature, feature.code(numbers)) if feature else None

    def _words(
        self, column: pd.Series, site: str, codes: np.ndarray, distinct: pd.Index, sample: Sample
    ) -> Coded | None:
        """Values of several words are text if new rows will bring new ones, or if that predicts better."""
        some = distinct[:: 1 + len(distinct) // 200]
        length = sum(len(str(value).split()) for value in some) / max(len(some), 1)
        # A few names of two words are categories, however seldom they repeat.
        is_wordy = length >= LEAST_WORDS + (len(distinct) <= MOST_WITHOUT_REPEATS)
        text = Text.of(column, site, self.word_prior) if is_wordy else None
        if text and np.sum(np.bincount(codes + 1)[1:] == 1) >= LEAST_NOVELTY * np.sum(codes >= 0):
            return text
        if never_repeats(codes, distinct):
            raise _identifier(column.name, "has a different value in every row")
        categories = self._categories(column, site, codes, distinct, "categorical")
        known = (sample.label >= 0) & (codes[sample.rows] >= 0)
        if not (text and categories and known.any()):
            return categories

        def score(coded: Coded) -> float:
            return held_out(coded[0], coded[1][sample.rows[known]], sample.label[known], sample.n_classes)

        return max(categories, text, key=score)

    def _categories(
        self, column: pd.Series, site: str, codes: np.ndarray, distinct: pd.Index, kind: str
    ) -> Coded | None:
        if not (codes >= 0).any():
            return None
        feature = (
            Boolean(column.name, site, pd.Index([False, True]), self.value_prior)
            if kind == "boolean"
            else Categorical(column.name, site, in_order(column, distinct), self.value_prior)
        )
        data, n_unknown = feature.recode(codes, distinct)
        if n_unknown:
            raise ValueError(
                f"The column {column.name!r} is declared boolean, but holds {distinct[:5].tolist()}."
            )
        return feature, data


def saved_features(rows: Rows, names: pd.Index) -> Saved:
    """A file keeps the choices, so that its answers do not depend on how they are made."""
    saved: dict[Any, dict[str, Any]] = {}
    for feature in rows.columns:
        each = saved[feature.name] = {"type": type(feature).__name__}
        if isinstance(feature, Scalar) and feature.stands_in_for:
            each["stands_in_for"] = names.get_loc(feature.stands_in_for.name)
        if isinstance(feature, Measured):
            each |= {"unit": asdict(feature.unit), "settings": feature.settings()}
        elif isinstance(feature, Text):
            each["words"] = feature.values.tolist()
    for feature in rows.features:
        if isinstance(feature, CorrelatedGaussians):
            for column, line in zip(feature.columns, feature.correlations.tolist(), strict=True):
                saved[column.name]["correlations"] = line
    return [saved.get(name) for name in names]


def _rows(coded: list[Coded | None], index: pd.Index) -> Rows:
    kept = [each for each in coded if each]
    return Rows(
        tuple(feature for feature, _ in kept), tuple(data for _, data in kept), index.copy(deep=True), {}
    )


def _counts_rows(numbers: np.ndarray) -> bool:
    return (
        len(numbers) > MOST_WITHOUT_REPEATS and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    )


def _identifier(name: Any, sign: str) -> ValueError:
    return ValueError(
        f"The column {name!r} {sign}, like an identifier. Drop it or make it the index. If it is a "
        f"measurement, use kinds={{{name!r}: 'gaussian'}}."
    )
