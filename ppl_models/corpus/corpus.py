"""The corpus: sparse counts of words in documents, with their labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus.counts import (
    as_counts,
    check_size,
    check_word_ids,
    count_tokens,
    frequent_words,
    sum_entries,
)
from ppl_models.corpus.files import read_counts
from ppl_models.corpus.labels import as_vocabulary, check_same_rows, label_documents, match_words
from ppl_models.corpus.text import Tokenizer, check_documents, number_tokens, tokenize
from ppl_models.display import Displayed


@dataclass(frozen=True, eq=False, repr=False)
class Corpus(Displayed):
    """Documents as word counts. Build one with `from_texts`, `from_tokens`, `from_counts` or `read`.

    Attributes:
        counts: Documents by words, as a read-only int32 CSR array in canonical form.
        vocabulary: The columns' words, or their numbers where no words were given.
        tokenizer: What turned the texts into words, where that is known.
        reading_order: Every token's word id, document after document, where the order is known.

    >>> corpus = Corpus.from_texts(["Dogs chase cats.", "Cats chase cats!"])
    >>> corpus
    <Corpus: 2 documents, 3 words, 6 tokens>
    >>> corpus.vocabulary.tolist(), corpus.counts.toarray().tolist()
    (['cats', 'chase', 'dogs'], [[1, 1, 1], [2, 1, 0]])
    """

    counts: sparse.csr_array
    vocabulary: pd.Index
    _metadata: pd.DataFrame
    tokenizer: Tokenizer | None = None
    reading_order: np.ndarray | None = None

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

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        *,
        stop_words: Iterable[str] | None = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
        tokenizer: Tokenizer | None = None,
        ids: Any = None,
        metadata: Any = None,
    ) -> Self:
        """Tokenise one string per document, then `prune`. A Series gives its index as ids.

        `stop_words` is "english" or a list of words, and adds to those of `tokenizer`.
        """
        tokenizer = Tokenizer() if tokenizer is None else tokenizer
        if not isinstance(tokenizer, Tokenizer):
            raise TypeError("tokenizer must be a Tokenizer. For tokens of your own, use Corpus.from_tokens")
        if stop_words is not None:
            added = replace(
                tokenizer, stop_words=stop_words if isinstance(stop_words, str) else [*stop_words]
            )
            tokenizer = replace(tokenizer, stop_words={*tokenizer.stop_words, *added.stop_words})
        corpus = cls._tokenized(texts, tokenizer, ids, metadata)
        if not len(corpus):
            raise ValueError("texts is empty")
        if not corpus.n_tokens:
            raise ValueError(
                f"The {len(corpus):,} texts have no word left after dropping "
                + ("stop_words, " if tokenizer.stop_words else "")
                + ("punctuation" if tokenizer.keep_numbers else "punctuation, numbers")
                + f" and words shorter than the tokenizer's min_length={tokenizer.min_length}"
            )
        return corpus.prune(min_df=min_df, max_df=max_df, max_words=max_words)

    @classmethod
    def from_tokens(
        cls,
        token_lists: Iterable[Iterable[str] | Iterable[int]],
        *,
        vocabulary: Iterable[Any] | None = None,
        ids: Any = None,
        metadata: Any = None,
    ) -> Self:
        """Count one list per document, of words as they are or of positions in `vocabulary`."""
        counts, words, sequence = _count_token_lists(token_lists, vocabulary)
        return cls(
            counts, words, label_documents(counts.shape[0], ids, metadata, token_lists), None, sequence
        )

    @classmethod
    def from_counts(
        cls, matrix: Any, vocabulary: Iterable[Any] | None = None, *, ids: Any = None, metadata: Any = None
    ) -> Self:
        """Copy a matrix of documents by words: SciPy sparse, NumPy, nested lists or a DataFrame.

        A DataFrame gives its columns as words and its index as ids.
        """
        counts = as_counts(matrix)
        columns = matrix.columns if isinstance(matrix, pd.DataFrame) else pd.RangeIndex(counts.shape[1])
        words = as_vocabulary(columns if vocabulary is None else vocabulary)
        if columns.inferred_type == "string" and words.tolist() != columns.tolist():
            raise ValueError(
                "vocabulary differs from the DataFrame's columns. Leave it out, and use with_vocabulary "
                "to match them by word"
            )
        return cls(counts, words, label_documents(counts.shape[0], ids, metadata, matrix))

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        vocabulary: str | PathLike[str] | Iterable[Any] | None = None,
        *,
        format: Literal["ldac", "uci"] | None = None,
        encoding: str = "utf-8",
        ids: Any = None,
        metadata: Any = None,
    ) -> Self:
        """Read an LDA-C or UCI bag-of-words file, gzipped if its name ends in .gz.

        `vocabulary` is a list of words, or a file with a word on each line. Without `format`, the
        first line decides.
        """
        counts, words = read_counts(path, vocabulary, format, encoding)
        return cls(counts, words, label_documents(counts.shape[0], ids, metadata))

    @property
    def ids(self) -> pd.Index:
        """The documents' labels."""
        return self._metadata.index

    @property
    def metadata(self) -> pd.DataFrame:
        """What is known about each document, indexed by `ids`. Changes to it do not reach the corpus."""
        return self._metadata.copy(deep=False)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each document."""
        lengths = self.counts.sum(axis=1).astype(np.int64)
        lengths.flags.writeable = False
        return lengths

    @property
    def n_tokens(self) -> int:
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
        return replace(self, counts=self.counts[rows], _metadata=metadata, reading_order=sequence)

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
        words = as_vocabulary(vocabulary)
        return self._with_columns(match_words(self.vocabulary, words), words)

    def like(self, documents: Any) -> "Corpus":
        """New documents, prepared as these were but in their own vocabulary, ready for `with_vocabulary`.

        Takes a Corpus, a text, texts, lists of words, a DataFrame of counts, or a matrix with this
        corpus's columns. Nested lists of numbers are such a matrix.
        """
        if isinstance(documents, Corpus):
            return documents
        if isinstance(documents, pd.DataFrame):
            return Corpus.from_counts(documents)
        if isinstance(documents, str):
            documents = [documents]
        if not sparse.issparse(documents) and not (
            hasattr(documents, "__array__") and _is_numeric(documents)
        ):
            check_documents(documents, "documents")
            documents = documents if isinstance(documents, pd.Series) else list(documents)
            if not any(map(pd.api.types.is_list_like, documents)):
                return self._tokenized(documents, self.tokenizer or Tokenizer(), None, None)
            lists = filter(pd.api.types.is_list_like, documents)
            if isinstance(next((token for tokens in lists for token in tokens), ""), str):
                return Corpus.from_tokens(documents)
        counts = as_counts(documents.tolist() if isinstance(documents, pd.Series) else documents)
        return Corpus(counts, self.vocabulary, label_documents(counts.shape[0], None, None, documents))

    @classmethod
    def _tokenized(cls, texts: Iterable[str], tokenizer: Tokenizer, ids: Any, metadata: Any) -> Self:
        counts, words, sequence = _count_token_lists(tokenize(texts, tokenizer), None)
        return cls(counts, words, label_documents(counts.shape[0], ids, metadata, texts), tokenizer, sequence)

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


def _is_numeric(values: Any) -> bool:
    return np.ndim(values) == 2 and np.asarray(values).dtype.kind in "biuf"


def _count_token_lists(
    token_lists: Iterable[Iterable[Any]], vocabulary: Iterable[Any] | None
) -> tuple[sparse.csr_array, pd.Index, np.ndarray]:
    """The counts, the vocabulary and the reading order."""
    distinct, sequence, lengths = number_tokens(token_lists)
    words = None if vocabulary is None else as_vocabulary(vocabulary)
    if all(isinstance(token, str) for token in distinct):
        words = as_vocabulary(sorted(map(str, distinct))) if words is None else words
        column = words.get_indexer(pd.Index(distinct))
        if (column < 0).any():
            raise ValueError(
                f"{distinct[column.argmin()]!r} is not in the vocabulary. To drop such words, use "
                "Corpus.from_tokens(token_lists).with_vocabulary(vocabulary)"
            )
    elif all(isinstance(token, Integral) for token in distinct):
        column = np.array(distinct)
        if words is None:
            check_size(n_words=max(distinct))
            words = as_vocabulary(range(int(max(distinct)) + 1))
        check_word_ids(column, len(words))
    else:
        odd = next((token for token in distinct if not isinstance(token, str | Integral)), None)
        found = repr(odd) if odd in distinct else "a mixture"
        raise TypeError(f"Tokens must be all strings or all word ids, but found {found}")
    sequence = column.astype(np.int32)[sequence]
    return count_tokens(sequence, lengths, len(words)), words, sequence
