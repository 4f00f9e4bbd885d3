"""A DataFrame or a Corpus, and its labels, as features and their coded data."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.classify.categories import factorize
from ppl_models.classify.features import Column, Feature, Scalar
from ppl_models.corpus import Corpus
from ppl_models.corpus.labels import check_same_rows
from ppl_models.tables.states import Matcher

MOST_WITHOUT_REPEATS = 20
"""Past this many values, none of which repeats, a column is taken for an identifier."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Each feature's coded data. `unknown` counts what was left out because training never saw it."""

    features: tuple[Feature, ...]
    data: tuple[Any, ...]
    index: pd.Index
    unknown: dict[Any, int]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> Rows:
        return replace(self, data=tuple(each[rows] for each in self.data), index=self.index[rows])

    @property
    def has_words(self) -> bool:
        """Their tables are large, and laid out afresh for each batch of rows."""
        return any(map(sparse.issparse, self.data))

    @property
    def columns(self) -> list[Feature]:
        return columns_of(self.features)

    def items(self) -> list[tuple[Feature, Any]]:
        return list(zip(self.features, self.data, strict=True))


def columns_of(features: tuple[Feature, ...]) -> list[Feature]:
    return [column for feature in features for column in feature.columns]


def read_like(training: pd.DataFrame | Corpus | None, features: tuple[Feature, ...], new: Any) -> Rows:
    """New rows, coded as the training rows were. Columns and words are matched by name."""
    if isinstance(training, Corpus):
        corpus, n_unknown = _in_vocabulary(training, new)
        return Rows(features, (corpus.counts,), corpus.ids, {"word": n_unknown} if n_unknown else {})
    if isinstance(new, Mapping | pd.Series) and all(np.ndim(value) == 0 for value in dict(new).values()):
        new = pd.DataFrame([dict(new)])
    require_table(new)
    columns = columns_of(features)
    if absent := [feature.name for feature in columns if feature.name not in new.columns]:
        raise ValueError(f"The columns {absent} are missing. If their cells are unknown, fill them with NaN.")
    coded = {each.name: each.encode(new[each.name]) for each in columns if isinstance(each, Column)}
    unknown = {name: int(n_unknown) for name, (_, n_unknown) in coded.items() if n_unknown}
    # New words are to be expected of any text.
    if cells := {
        each.name: unknown[each.name] for each in features if each.name in unknown and each.kind != "text"
    }:
        warnings.warn(
            f"Values that were never seen or declared are treated as missing. Cells by column: {cells}.",
            stacklevel=4,
        )
    data = {name: each for name, (each, _) in coded.items()}
    for each in features:
        if isinstance(each, Scalar) and (other := each.stands_in_for):
            data[each.name][~other.is_gap(data[other.name])] = each.gap
    return Rows(features, tuple(each.gathered(data) for each in features), new.index, unknown)


def read_labels(column: pd.Series | None, n_rows: int, n_classes: int | None) -> tuple[pd.Index, np.ndarray]:
    """The classes, and each row's place among them, with -1 where it has no label."""
    classes: pd.Index = pd.Index([])
    codes = np.full(n_rows, -1)
    if column is not None:
        codes, distinct = factorize(column)
        if distinct.dtype.kind == "f" and not all(value.is_integer() for value in distinct):
            raise ValueError("The labels hold fractions or infinities. They must name classes.")
        if never_repeats(codes, distinct) and not isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(f"The labels have {len(distinct):,} values, none of which repeats.")
        classes = in_order(column, distinct)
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
    return column.reset_index(drop=True).copy()


def joined(old: pd.DataFrame | Corpus, new: Any) -> pd.DataFrame | Corpus:
    """The old rows and then the new ones, renumbered, with the old columns or words."""
    if isinstance(old, Corpus):
        counts = sparse.vstack([old.counts, _in_vocabulary(old, new)[0].counts])
        return replace(Corpus.from_counts(counts, old.vocabulary), tokenizer=old.tokenizer)
    require_table(new)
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


def require_table(table: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a DataFrame of features, not a {type(table).__name__}.")
    if table.columns.has_duplicates:
        raise ValueError(f"The column {table.columns[table.columns.duplicated()][0]!r} appears twice.")


def never_repeats(codes: np.ndarray, distinct: pd.Index) -> bool:
    return bool(MOST_WITHOUT_REPEATS < len(distinct) == np.count_nonzero(codes >= 0))


def in_order(column: pd.Series, distinct: pd.Index) -> pd.Index:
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


def site_names(columns: pd.Index) -> list[str]:
    """The columns' names, unless they would clash with each other or with the program's own."""
    names = [re.sub(r"\W", "_", str(name)) for name in columns]
    taken = {"ppl", "n_rows", "label", "known", "alpha", "stories", "class", "row", "chain", "draw", "probe"}
    endings = ("_row", "_prior", "_probs", "_rate", "_mean", "_variance", "_cell", "_seen")
    taken |= {"", "class_weights", *(name + ending for name in names for ending in endings)}
    repeats = Counter(names)
    renamed = [f"{name}_{i}" if name in taken or repeats[name] > 1 else name for i, name in enumerate(names)]
    return renamed if len(set(renamed)) == len(names) else [f"column_{i}" for i in range(len(names))]
