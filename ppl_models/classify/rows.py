"""A DataFrame or a Corpus, and its labels, as features and their coded data."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.classify.features import (
    Boolean,
    Categorical,
    Column,
    Count,
    Feature,
    Gaussian,
    factorize,
    numbers,
)
from ppl_models.corpus import Corpus
from ppl_models.corpus.labels import check_same_rows
from ppl_models.tables.states import Matcher

KINDS = "categorical", "boolean", "count", "gaussian"
MOST_WITHOUT_REPEATS = 20
"""Past this many values, none of which repeats, a column is taken for an identifier."""
_KINDS_OF_OBJECTS = {"boolean": "b", "integer": "i", "floating": "f", "mixed-integer-float": "f"}


@dataclass(frozen=True, eq=False)
class Rows:
    """Each feature's coded data. `unknown` counts what was left out because training never saw it."""

    features: tuple[Feature, ...]
    data: tuple[Any, ...]
    index: pd.Index
    unknown: dict[Any, int]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray) -> Rows:
        return replace(self, data=tuple(each[rows] for each in self.data), index=self.index[rows])

    def items(self) -> list[tuple[Feature, Any]]:
        return list(zip(self.features, self.data, strict=True))


def table_rows(table: pd.DataFrame, kinds: Mapping[Any, str], concentration: float) -> Rows:
    """Choose each column's feature. One that is empty, or one number throughout, is left out."""
    _require_table(table)
    if stray := [name for name in kinds if name not in table.columns]:
        raise ValueError(f"kinds names {stray}, but the columns are {table.columns.tolist()}.")
    if not table.shape[1]:
        raise ValueError("The table has no columns to learn from.")
    read = [
        _read_column(column, site, kinds.get(name), concentration)
        for (name, column), site in zip(table.items(), _site_names(table.columns), strict=True)
    ]
    kept = [each for each in read if each]
    return Rows(tuple(feature for feature, _ in kept), tuple(data for _, data in kept), table.index, {})


def read_like(training: pd.DataFrame | Corpus, features: tuple[Feature, ...], new: Any) -> Rows:
    """New rows, coded as the training rows were. Columns and words are matched by name."""
    if isinstance(training, Corpus):
        corpus, n_unknown = _in_vocabulary(training, new)
        return Rows(features, (corpus.counts,), corpus.ids, {"word": n_unknown} if n_unknown else {})
    if isinstance(new, Mapping | pd.Series) and all(np.ndim(value) == 0 for value in dict(new).values()):
        new = pd.DataFrame([dict(new)])
    _require_table(new)
    if absent := [feature.name for feature in features if feature.name not in new.columns]:
        raise ValueError(f"The columns {absent} are missing. If their cells are unknown, fill them with NaN.")
    coded = {each.name: each.encode(new[each.name]) for each in features if isinstance(each, Column)}
    if unknown := {name: int(n_unknown) for name, (_, n_unknown) in coded.items() if n_unknown}:
        warnings.warn(
            f"Values that were never seen or declared are treated as missing. Cells by column: {unknown}.",
            stacklevel=4,
        )
    return Rows(features, tuple(data for data, _ in coded.values()), new.index, unknown)


def read_labels(column: pd.Series | None, n_rows: int, n_classes: int | None) -> tuple[pd.Index, np.ndarray]:
    """The classes, and each row's place among them, with -1 where it has no label."""
    classes: pd.Index = pd.Index([])
    codes = np.full(n_rows, -1)
    if column is not None:
        codes, distinct = factorize(column)
        if distinct.dtype.kind == "f" and not all(value.is_integer() for value in distinct):
            raise ValueError("The labels hold fractions or infinities. They must name classes.")
        if _never_repeats(codes, distinct) and not isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(f"The labels have {len(distinct):,} values, none of which repeats.")
        classes = _in_order(column, distinct)
        codes = np.append(classes.get_indexer(distinct), -1)[codes]
    if not len(classes):
        if n_classes is None:
            raise ValueError("No row has a label. To cluster, say how many classes: NaiveBayes(n_classes=3).")
        classes = pd.RangeIndex(n_classes)
    if n_classes not in (None, len(classes)):
        raise ValueError(
            f"n_classes is {n_classes}, but the labels have {len(classes)} classes. Declare a class that no "
            "row has with a pandas.Categorical."
        )
    return classes.rename("class"), codes


def as_labels(labels: Any, index: pd.Index) -> pd.Series:
    if not pd.api.types.is_list_like(labels) or getattr(labels, "ndim", 1) != 1:
        raise TypeError("Give labels as one value for each row, or as the name of a column.")
    column = pd.Series(labels, name="labels")
    if len(column) != len(index):
        raise ValueError(f"There are {len(column):,} labels for {len(index):,} rows.")
    if isinstance(labels, pd.Series):
        check_same_rows("labels", labels.index, index)
    return column.reset_index(drop=True)


def joined(old: pd.DataFrame | Corpus, new: Any) -> pd.DataFrame | Corpus:
    """The old rows and then the new ones, renumbered, with the old columns or words."""
    if isinstance(old, Corpus):
        counts = sparse.vstack([old.counts, _in_vocabulary(old, new)[0].counts])
        return replace(Corpus.from_counts(counts, old.vocabulary), tokenizer=old.tokenizer)
    _require_table(new)
    if absent := [name for name in old.columns if name not in new.columns]:
        raise ValueError(f"The new rows lack the columns {absent}.")
    return pd.DataFrame({name: joined_column(column, new[name]) for name, column in old.items()})


def joined_column(old: pd.Series, new: pd.Series) -> pd.Series:
    if not (old.dtype.kind in "iuf" and new.dtype.kind in "iuf"):
        new = _spelt_like(old, new)
    both = pd.concat([old, new], ignore_index=True)
    if not isinstance(old.dtype, pd.CategoricalDtype):
        return both
    categories = dict.fromkeys([*old.cat.categories, *factorize(new)[1]])
    return both.astype(object).astype(pd.CategoricalDtype(list(categories)))


def _spelt_like(old: pd.Series, new: pd.Series) -> pd.Series:
    """With "TRUE" as True or 1.0 as "1", if that is how the old rows have it."""
    known, (codes, distinct) = factorize(old)[1].tolist(), factorize(new)
    places = map(Matcher(known).find, values := distinct.tolist())
    spelt = [value if place is None else known[place] for value, place in zip(values, places, strict=True)]
    if list(map(repr, spelt)) == list(map(repr, values)):
        return new
    return pd.Series([*spelt, None], dtype=object).take(codes).infer_objects()


def _in_vocabulary(training: Corpus, documents: Any) -> tuple[Corpus, int]:
    """The documents in the training vocabulary, and how many tokens that drops."""
    corpus = training.like(documents)
    if corpus.vocabulary.equals(training.vocabulary):
        return corpus, 0
    known = corpus.with_vocabulary(training.vocabulary)
    return known, corpus.n_tokens - known.n_tokens


def _require_table(table: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a DataFrame of features, not a {type(table).__name__}.")
    if table.columns.has_duplicates:
        raise ValueError(f"The column {table.columns[table.columns.duplicated()][0]!r} appears twice.")


def _site_names(columns: pd.Index) -> list[str]:
    """The columns' names, unless they would clash with each other or with the program's own."""
    names = [re.sub(r"\W", "_", str(name)) for name in columns]
    taken = {"ppl", "n_rows", "label", "known", "alpha", "stories", "class", "row", "chain", "draw", "probe"}
    endings = ("_row", "_prior", "_probs", "_rate", "_mean", "_variance", "_cell", "_seen")
    taken |= {"", "class_weights", *(name + ending for name in names for ending in endings)}
    renamed = [
        f"{name}_{i}" if name in taken or names.count(name) > 1 else name for i, name in enumerate(names)
    ]
    return renamed if len(set(renamed)) == len(names) else [f"column_{i}" for i in range(len(names))]


def _kind_of(column: pd.Series) -> str:
    kind: str = column.dtype.kind
    if kind in "mMc":
        raise TypeError(
            f"The column {column.name!r} has dtype {column.dtype}. Convert it to numbers, or drop it."
        )
    if column.dtype == object:
        kind = _KINDS_OF_OBJECTS.get(pd.api.types.infer_dtype(column), kind)
    if kind == "f" and isinstance(column.dtype, np.dtype) and column.hasnans:
        # One gap turns whole numbers into floats.
        values = numbers(column)
        kind = "f" if ((values % 1 > 0) | (np.abs(values) >= 2**53)).any() else "i"
    if kind in "iu":
        return "gaussian" if (column.dropna() < 0).any() else "count"
    return {"b": "boolean", "f": "gaussian"}.get(kind, "categorical")


def _read_column(
    column: pd.Series, site: str, declared: str | None, concentration: float
) -> tuple[Column, np.ndarray] | None:
    name, kind = column.name, declared or _kind_of(column)
    is_guess = not declared and not isinstance(column.dtype, pd.CategoricalDtype)
    if kind != "gaussian":
        codes, distinct = factorize(column)
        if is_guess and _never_repeats(codes, distinct):
            raise ValueError(
                f"The column {name!r} has a different value in every row, like an identifier. Drop it or "
                f"make it the index. If it is a measurement, use kinds={{{name!r}: 'gaussian'}}."
            )
    if kind in ("count", "gaussian"):
        seen = (values := numbers(column))[~np.isnan(values)]
        if not len(seen) or seen.min() == seen.max():
            return None
        number = Count(name, site, seen) if kind == "count" else Gaussian(name, site, seen)
        return number, number.encode(column)[0]
    if not (codes >= 0).any():
        return None
    feature = (
        Boolean(name, site, pd.Index([False, True]), concentration)
        if kind == "boolean"
        else Categorical(name, site, _in_order(column, distinct), concentration)
    )
    data, n_unknown = feature.recode(codes, distinct)
    if n_unknown:
        raise ValueError(f"The column {name!r} is declared boolean, but holds {distinct[:5].tolist()}.")
    return feature, data


def _never_repeats(codes: np.ndarray, distinct: pd.Index) -> bool:
    return bool(MOST_WITHOUT_REPEATS < len(distinct) == np.count_nonzero(codes >= 0))


def _in_order(column: pd.Series, distinct: pd.Index) -> pd.Index:
    """Declared categories keep their order, and other values are sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return distinct
    # One gap turns whole numbers into floats.
    if distinct.dtype.kind == "f" and all(value.is_integer() and abs(value) < 2**53 for value in distinct):
        distinct = distinct.astype(int)
    try:
        return distinct.sort_values()
    except TypeError:
        return distinct[np.argsort(distinct.astype(str))]
