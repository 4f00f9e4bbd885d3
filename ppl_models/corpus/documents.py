"""What a corpus holds, and the ways to select from it."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus.counts import frequent_words, sum_entries
from ppl_models.corpus.frames import with_columns
from ppl_models.corpus.labels import (
    check_same_rows,
    label_documents,
    listed_words,
    match_words,
    merge_spellings,
)
from ppl_models.corpus.text import Tokenizer


@dataclass(frozen=True, eq=False, repr=False)
class CountedDocuments:
    """Sparse counts with their labels. `Corpus` adds the ways to make them."""

    counts: sparse.csr_array
    vocabulary: pd.Index
    _metadata: pd.DataFrame
    tokenizer: Tokenizer | None = None
    reading_order: np.ndarray | None = None
    text_column: str | None = None
    _texts: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.counts, sparse.csr_array):
            raise TypeError("Build a Corpus with Corpus.from_texts, from_tokens, from_counts or read")
        n_columns = self.counts.shape[1]
        if len(self.vocabulary) != n_columns:
            raise ValueError(f"The vocabulary has {len(self.vocabulary):,} words for {n_columns:,} columns")
        # Caching this flag now keeps SciPy from trying to sort the arrays once they are read-only.
        self.counts.sum_duplicates()
        for values in (self.counts.data, self.counts.indices, self.counts.indptr, self.reading_order):
            if values is not None:
                values.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        """A pickled fit is a file too, so it gets no raw texts. Copies keep them."""
        return vars(self) | {"_texts": None}

    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self, _metadata=deepcopy(self._metadata, memo))

    @property
    def ids(self) -> pd.Index:
        """The documents' labels."""
        return self._metadata.index

    @property
    def metadata(self) -> pd.DataFrame:
        """What is known about each document, indexed by `ids`. Changes to it do not reach the corpus."""
        return self._metadata.copy(deep=False)

    @property
    def texts(self) -> pd.Series | None:
        """The raw texts by id, if it was made from texts. No file or pickle holds them."""
        return None if self._texts is None else pd.Series(self._texts, self.ids, object, "text", copy=True)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each document."""
        lengths = self.counts.sum(axis=1).astype(np.int64)
        lengths.flags.writeable = False
        return lengths

    @property
    def n_tokens(self) -> int:
        """The number of tokens in all."""
        return int(self.lengths.sum())

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def __repr__(self) -> str:
        return f"<Corpus: {len(self):,} documents, {len(self.vocabulary):,} words, {self.n_tokens:,} tokens>"

    def tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """Each token's document and word, as two new int32 arrays, document after document.

        Within a document the order is that of reading where it is known, and of word ids otherwise.
        """
        doc = np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)
        if self.reading_order is None:
            return doc, np.repeat(self.counts.indices, self.counts.data)
        return doc, self.reading_order.copy()

    def __getitem__(self, selection: Any) -> Self:
        """The documents at some positions (a slice, integers or a mask), with the same vocabulary."""
        rows = self._positions(selection)
        metadata = self._metadata.iloc[rows]
        if not metadata.index.is_unique:
            raise ValueError("A document can be selected only once, because ids are unique")
        sequence = self.reading_order
        if sequence is not None:
            lengths = self.lengths[rows]
            shifts = self.lengths.cumsum()[rows] - lengths.cumsum()
            sequence = sequence[np.repeat(shifts, lengths) + np.arange(lengths.sum())]
        texts = None if self._texts is None else self._texts[rows]
        counts = self.counts[rows]
        return replace(self, counts=counts, _metadata=metadata, reading_order=sequence, _texts=texts)

    def split(self, held_out: float = 0.1, seed: int | None = 0) -> tuple[Self, Self]:
        """Training and test documents, each in their original order, with a share `held_out` for testing."""
        if not 0 < held_out < 1:
            raise ValueError(f"held_out must be a share between 0 and 1, not {held_out!r}")
        if len(self) < 2:
            raise ValueError(f"A split needs at least 2 documents, not {len(self)}")
        n_test = np.clip(round(held_out * len(self)), 1, len(self) - 1)
        is_test = np.random.default_rng(seed).permutation(len(self)) < n_test
        return self[~is_test], self[is_test]

    def prune(self, *, min_df: float = 1, max_df: float = 1.0, max_words: int | None = None) -> Self:
        """Keep the words in `min_df` to `max_df` documents, and of those the `max_words` with most tokens.

        An integer is a number of documents, and a float is a share of them.
        """
        words = self.vocabulary[frequent_words(self.counts, min_df, max_df, max_words)]
        return self._with_columns(words.get_indexer(self.vocabulary), words)

    def with_vocabulary(self, vocabulary: Iterable[Any]) -> Self:
        """The same documents with columns matched by word to `vocabulary`. Other words are dropped."""
        if vocabulary is self.vocabulary:
            return self
        _, words = merge_spellings(listed_words(vocabulary))
        return self._with_columns(match_words(self.vocabulary, words), words)

    def with_metadata(self, metadata: Any) -> Self:
        """The same documents with more columns of metadata, which replace any of the same names."""
        added = label_documents(len(self), self.ids, metadata)
        return replace(self, _metadata=with_columns(self._metadata, added))

    def _merged(self) -> Self:
        """With accents composed, and one column for words that differed in nothing else."""
        new_column, words = merge_spellings(self.vocabulary)
        return (
            replace(self, vocabulary=words) if new_column is None else self._with_columns(new_column, words)
        )

    def _with_columns(self, new_column: np.ndarray, vocabulary: pd.Index) -> Self:
        """Move each column to `new_column`, or drop it where that is -1."""
        if np.array_equal(new_column, np.arange(len(vocabulary))):
            return replace(self, vocabulary=vocabulary)
        new_column = new_column.astype(np.int32)
        entries = self.counts.tocoo()
        word = new_column[entries.col]
        kept = word >= 0
        counts = sum_entries(entries.row[kept], word[kept], entries.data[kept], (len(self), len(vocabulary)))
        sequence = self.reading_order
        if sequence is not None:
            sequence = new_column[sequence]
            sequence = sequence[sequence >= 0]
        return replace(self, counts=counts, vocabulary=vocabulary, reading_order=sequence)

    def _positions(self, selection: Any) -> np.ndarray:
        if not isinstance(selection, slice):
            given, selection = selection, np.atleast_1d(selection)
            if not selection.size and selection.dtype != bool:
                selection = selection.astype(int)
            if selection.ndim != 1 or selection.dtype.kind not in "biu":
                raise TypeError(
                    "Select documents with a slice, positions or a mask without missing values. "
                    "To select by id, use corpus[corpus.ids.isin(ids)]"
                )
            if isinstance(given, pd.Series) and selection.dtype == bool:
                check_same_rows("the mask", given.index, self.ids)
        return np.arange(len(self))[selection]
