"""The labels of a corpus: words for its columns, ids and metadata for its rows."""

import re
from collections.abc import Iterable, Mapping, Set
from copy import deepcopy
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.corpus.text import Tokenizer
from ppl_models.text_files import composed

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def listed_words(words: Any) -> pd.Index:
    """A word for each column, as given: by a list, a vectoriser, or a mapping in either direction."""
    if hasattr(words, "get_feature_names_out"):
        words = words.get_feature_names_out()
    if isinstance(words, Mapping):
        pairs = dict(words.items())
        if not all(isinstance(word, str) for word in pairs.values()):
            pairs = {column: word for word, column in pairs.items()}
        if len(pairs) != len(words) or set(pairs) != set(range(len(pairs))):
            raise ValueError(
                "A vocabulary given as a mapping must pair its words with the columns 0, 1, 2, ..."
            )
        words = [pairs[column] for column in range(len(pairs))]
    return _as_labels(words, "vocabulary", ("string", "integer"), "strings").rename("word")


def merge_spellings(words: pd.Index) -> tuple[np.ndarray | None, pd.Index]:
    """The vocabulary with its accents composed and, if that makes some words one, each word's column."""
    if is_numbered(words) or all(map(str.isascii, words.tolist())):
        return None, words
    column, distinct = pd.factorize(pd.Index([composed(word) for word in words.tolist()]))
    return (column if len(distinct) < len(words) else None), pd.Index(distinct, name="word")


def as_vocabulary(words: Any) -> pd.Index:
    """Unique composed strings, or integers for columns that have numbers and no words."""
    merged, vocabulary = merge_spellings(listed_words(words))
    if merged is not None:
        twice = vocabulary[int(np.bincount(merged).argmax())]
        raise ValueError(f"vocabulary has {twice!r} twice, with its accents composed and decomposed")
    return vocabulary


def without_stop_words(vocabulary: pd.Index, tokenizer: Tokenizer) -> pd.Index:
    if is_numbered(vocabulary):
        raise ValueError("stop_words needs the columns' words. Pass vocabulary= too")
    return vocabulary[[tokenizer.normalise(word) not in tokenizer.stop_words for word in vocabulary]]


def is_numbered(vocabulary: pd.Index) -> bool:
    return vocabulary.dtype.kind in "iu"


def match_words(source: pd.Index, target: pd.Index) -> np.ndarray:
    """The column of `target` for each word of `source`, or -1."""
    if source.empty or target.empty:
        return np.full(len(source), -1)
    if is_numbered(target) and not is_numbered(source):
        raise ValueError(
            "These documents have words, but the vocabulary has only numbered columns. Give both their "
            "words, or pass a matrix of counts with the same columns"
        )
    if is_numbered(source):
        is_whole = _counts_from_zero(source)
        if not is_numbered(target) and is_whole and len(source) == len(target):
            return np.arange(len(source))
        # Pruning keeps the columns' numbers, so a pruned vocabulary can be matched by them.
        if not is_numbered(target) or (
            is_whole
            and (target.max() >= len(source) or (_counts_from_zero(target) and len(source) > len(target)))
        ):
            raise ValueError(
                f"These documents have {len(source):,} numbered columns, which cannot be matched to a "
                f"vocabulary of {len(target):,}. Build them with vocabulary= to say which word each one is"
            )
    return target.get_indexer(source)


def label_documents(n_docs: int, ids: Any, metadata: Any, documents: Any = None) -> pd.DataFrame:
    """A copy of the metadata, indexed by the ids.

    Without `ids`, the index of `documents` serves, then that of `metadata`, then the positions.
    """
    indexes = [given.index for given in (documents, ids) if isinstance(given, pd.Series | pd.DataFrame)]
    frame = pd.DataFrame(metadata).copy()
    for place in np.flatnonzero(frame.dtypes == "object").tolist():  # A copy shares the lists in its cells.
        cells: Any = pd.Series(deepcopy(frame.iloc[:, place].to_numpy()), frame.index, object)
        frame.isetitem(place, cells)
    if frame.shape == (0, 0):
        frame = pd.DataFrame(index=range(n_docs))
    if len(frame) != n_docs:
        raise ValueError(f"metadata has {len(frame):,} rows for {n_docs:,} documents")
    if ids is None:
        ids = indexes[0] if indexes else frame.index
    kinds = ("string", "integer", "datetime64")
    ids = _as_labels(ids, "ids", kinds, "strings, all integers or all datetimes without a time zone")
    if len(ids) != n_docs:
        raise ValueError(f"There are {len(ids):,} ids for {n_docs:,} documents")
    has_index = any(
        isinstance(part, pd.Series | pd.DataFrame)
        for part in (metadata.values() if isinstance(metadata, Mapping) else [metadata])
    )
    if has_index:
        check_same_rows("metadata", frame.index, ids, *indexes)
    return frame.set_axis(ids.rename("doc"))


def check_same_rows(name: str, index: pd.Index, ids: pd.Index, *aliases: pd.Index) -> None:
    """Refuse an index that lists other documents than `ids` does, or lists them in another order."""
    if any(index.equals(other) for other in (ids, *aliases)):
        return
    # 0, 1, 2, ... says nothing about the documents, unless the ids are those numbers shuffled.
    if not _counts_from_zero(index) or _counts_from_zero(ids.sort_values()):
        raise ValueError(
            f"The index of {name} ({_preview(index)}) contradicts the ids ({_preview(ids)}). "
            "Put it in their order with .loc, or pass plain arrays to match by position"
        )


def _as_labels(labels: Any, name: str, kinds: tuple[str, ...], in_words: str) -> pd.Index:
    if isinstance(labels, str | bytes | PathLike | Set) or not isinstance(labels, Iterable):
        raise TypeError(f"{name} must be a list, not a {type(labels).__name__}")
    unstorable = f"{name} cannot hold NUL characters or undecodable bytes, which netCDF does not store: "
    try:
        index = pd.Index(labels, tupleize_cols=False, copy=True)
    except UnicodeEncodeError as error:  # With pyarrow, pandas holds text as UTF-8.
        raise ValueError(unstorable + repr(error.object[:80])) from None
    if index.empty:
        return pd.Index([], dtype="str")
    if index.hasnans:
        raise ValueError(f"{name} has a missing value at position {index.isna().argmax()}")
    if not isinstance(index.dtype, np.dtype) or index.dtype == object:
        index = pd.Index(index.tolist(), tupleize_cols=False)
    if index.inferred_type not in kinds or getattr(index, "tz", None) or index.dtype == object:
        raise TypeError(f"{name} must be all {in_words}, not {_preview(index)}")
    if not index.is_unique:
        raise ValueError(f"{name} must be unique, but {_preview(index[index.duplicated()][:1])} repeats")
    if index.inferred_type == "string" and (odd := _UNSTORABLE.search("".join(index.tolist()))):
        label = next(label for label in index if odd[0] in label)
        raise ValueError(unstorable + repr(label[:80]))
    return index


def _counts_from_zero(index: pd.Index) -> bool:
    return index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index)))


def _preview(index: pd.Index) -> str:
    return ", ".join(map(repr, index[:3].tolist())) + (", ..." if len(index) > 3 else "")
