"""The corpus, and the ways to make one: from texts, tokens, counts or files."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus import page
from ppl_models.corpus.counts import as_counts, keeps_every_word
from ppl_models.corpus.documents import CountedDocuments
from ppl_models.corpus.files import Counts, read_documents, words_in
from ppl_models.corpus.frames import find_text_column, split_table, with_columns
from ppl_models.corpus.inferred import infer_tokenizer
from ppl_models.corpus.labels import label_documents, listed_words, without_stop_words
from ppl_models.corpus.passages import Passages, check_passages, split_documents
from ppl_models.corpus.text import Tokenizer, check_documents, each_text
from ppl_models.corpus.tokenizers import (
    Phrases,
    Splitter,
    as_tokenizer,
    nothing_left,
    with_phrases,
    with_stop_words,
)
from ppl_models.corpus.tokens import count_texts, count_token_lists, gather_pairs
from ppl_models.text_files import composed


@dataclass(frozen=True, eq=False, repr=False)
class Corpus(CountedDocuments):
    """Documents as word counts. Build one with `read` or one of the `from_` methods.

    Attributes:
        counts: Documents by words, as a read-only int32 CSR array in canonical form.
        vocabulary: The columns' words, or their numbers where no words were given.
        tokenizer: What turned the texts into words, where that is known.
        reading_order: Every token's word id, document after document, where the order is known.
        text_column: The name of the table's column that held the texts.

    >>> corpus = Corpus.from_texts(["Dogs chase cats.", "Cats chase cats!"])
    >>> corpus
    <Corpus: 2 documents, 3 words, 6 tokens>
    >>> corpus.vocabulary.tolist(), corpus.counts.toarray().tolist()
    (['cats', 'chase', 'dogs'], [[1, 1, 1], [2, 1, 0]])
    """

    def _repr_html_(self) -> str:
        parts = page.contents(self[: page.N_DOCUMENTS], self.lengths, self.counts.sum(axis=0))
        return str(page.corpus_page("Corpus", len(self), len(self.vocabulary), self.n_tokens, *parts))

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str] | pd.DataFrame,
        *,
        text: Hashable = None,
        stop_words: Iterable[str] | None = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
        tokenizer: Splitter | None = None,
        phrases: Phrases = False,
        passages: Passages = None,
        ids: Any = None,
        metadata: Any = None,
    ) -> Self:
        """Tokenise one string per document, then `prune`. A Series gives its index as ids.

        In a DataFrame, `text` names the column of texts, `ids` may name another, and the rest are metadata.

        Args:
            stop_words: A language, or a list, which may hold "english". They add to those of `tokenizer`.
            tokenizer: A `Tokenizer`, or any function from a text to its tokens.
            phrases: True to learn phrases from these texts, or a list of them. The tokenizer keeps them.
            passages: Cut each text into "paragraphs", "lines" or even parts of at most so many words. Each
                is a document, with its text's metadata, and its text's id in the column "source_doc".
        """
        splitter = with_stop_words(tokenizer, stop_words)
        corpus = cls._tokenized(texts, splitter, text, ids, metadata, None, phrases, passages)
        corpus._require_words("texts")
        return corpus.prune(min_df=min_df, max_df=max_df, max_words=max_words)

    @classmethod
    def from_tokens(
        cls,
        token_lists: Iterable[Iterable[str] | Iterable[int]],
        *,
        vocabulary: Iterable[Any] | None = None,
        ids: Any = None,
        metadata: Any = None,
        tokenizer: Splitter | None = None,
    ) -> Self:
        """Count one list per document, of words as they are or of positions in `vocabulary`."""
        counts, words, sequence = count_token_lists(token_lists, vocabulary)
        labels = label_documents(counts.shape[0], ids, metadata, token_lists)
        return cls(counts, words, labels, as_tokenizer(tokenizer), sequence)

    @classmethod
    def from_counts(
        cls,
        matrix: Any,
        vocabulary: Any = None,
        *,
        ids: Any = None,
        metadata: Any = None,
        tokenizer: Splitter | None = None,
    ) -> Self:
        """Copy a matrix of documents by words: SciPy sparse, NumPy, nested lists or a DataFrame.

        `vocabulary` is the words, or the vectoriser that made the matrix. A DataFrame gives its columns as
        words and its index as ids. `tokenizer` is for texts that are later given to `like` or to a fit.
        """
        counts = as_counts(matrix)
        columns = matrix.columns if isinstance(matrix, pd.DataFrame) else pd.RangeIndex(counts.shape[1])
        words = listed_words(columns if vocabulary is None else vocabulary)
        if columns.inferred_type == "string" and [*map(composed, words)] != [*map(composed, columns)]:
            raise ValueError(
                "vocabulary differs from the DataFrame's columns. Leave it out, and use with_vocabulary "
                "to match them by word"
            )
        labels = label_documents(counts.shape[0], ids, metadata, matrix)
        return cls(counts, words, labels, as_tokenizer(tokenizer))._merged()

    @classmethod
    def from_gensim(
        cls,
        corpus: Iterable[Iterable[tuple[int, float]]],
        dictionary: Any,
        *,
        ids: Any = None,
        metadata: Any = None,
        tokenizer: Splitter | None = None,
    ) -> Self:
        """Count one list of (word id, count) pairs per document. `dictionary` gives each id's word."""
        words = listed_words(dictionary)
        counts = gather_pairs(corpus, len(words))
        labels = label_documents(counts.shape[0], ids, metadata, corpus)
        return cls.from_counts(counts, words, metadata=labels, tokenizer=tokenizer)

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        vocabulary: Any = None,
        *,
        format: str | None = None,
        encoding: str = "utf-8",
        text: str | None = None,
        ids: Any = None,
        metadata: Any = None,
        like: "Corpus | None" = None,
        tokenizer: Splitter | None = None,
        stop_words: Iterable[str] | None = None,
        phrases: Phrases = False,
        passages: Passages = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
        **table_options: Any,
    ) -> Self:
        """Read texts or counts from a file, gzipped if its name ends in .gz, or from a folder of texts.

        Args:
            vocabulary: Words, or a file of them: the columns of counts, or the words to keep of texts.
            format: "folder", "lines", "csv", "tsv", "jsonl", "mm", "ldac" or "uci". By default the suffix
                decides, or else the first lines. ARFF, workbooks and Parquet need none.
            text: The column or JSON field with the texts. `ids` may name one too, and the rest are metadata.
            like: A corpus, such as a fit's, whose tokenizer and text column are the defaults.
            table_options: For a table, those of `read_table`, such as `delimiter`.

        The other arguments are those of `from_texts`, and all but `phrases` and `passages` apply to
        counts too.
        """
        path, tokenizer = Path(path).expanduser(), as_tokenizer(tokenizer)
        usual = None if like is None else like.text_column
        found = read_documents(
            path,
            format,
            vocabulary,
            encoding,
            text=text,
            usual_text=usual,
            ids=ids,
            table_options=table_options,
        )
        if isinstance(found, Counts):
            if phrases is not False or passages is not None:
                raise ValueError(f"phrases and passages need texts, and {path} holds counts")
            splitter = with_stop_words(tokenizer, stop_words)
            labels = label_documents(found.counts.shape[0], ids, metadata)
            corpus = cls(found.counts, listed_words(found.words), labels, tokenizer and splitter)._merged()
            if stop_words is not None:
                corpus = corpus.with_vocabulary(without_stop_words(corpus.vocabulary, splitter))
        else:
            words = None if vocabulary is None else words_in(vocabulary, encoding)
            usual_tokenizer = None if like is None or tokenizer else like._text_tokenizer
            splitter = with_stop_words(tokenizer or usual_tokenizer, stop_words)
            corpus = cls._tokenized(
                found.texts, splitter, found.text, ids, metadata, found.about, phrases, passages
            )
            if like is None:
                corpus._require_words(str(path))
            corpus = corpus if words is None else corpus.with_vocabulary(words)
        if keeps_every_word(min_df, max_df, max_words):  # Columns that no document uses stay in place.
            return corpus
        return corpus.prune(min_df=min_df, max_df=max_df, max_words=max_words)

    def like(self, documents: Any) -> "Corpus":
        """New documents, prepared as these were but in their own vocabulary, ready for `with_vocabulary`.

        Takes a Corpus, a `Path`, a text, texts, lists of words, a DataFrame of texts or of counts, or a
        matrix with this corpus's columns. Nested lists of numbers are such a matrix.
        """
        if isinstance(documents, Corpus):
            return documents
        if isinstance(documents, PathLike):
            return Corpus.read(documents, like=self)
        if isinstance(documents, pd.DataFrame):
            if all(map(pd.api.types.is_numeric_dtype, documents.dtypes)):
                return Corpus.from_counts(documents)
            text = find_text_column(documents, None, self.text_column)
            return self._tokenized(documents, self._text_tokenizer, text)
        if isinstance(documents, str):
            documents = [documents]
        if not sparse.issparse(documents) and not (
            hasattr(documents, "__array__") and _is_numeric(documents)
        ):
            check_documents(documents, "documents")
            documents = documents if isinstance(documents, pd.Series) else list(documents)
            if not any(map(pd.api.types.is_list_like, documents)):
                return self._tokenized(documents, self._text_tokenizer)
            lists = filter(pd.api.types.is_list_like, documents)
            if isinstance(next((token for tokens in lists for token in tokens), ""), str | tuple):
                return Corpus.from_tokens(documents)
        counts = as_counts(documents.tolist() if isinstance(documents, pd.Series) else documents)
        return Corpus(counts, self.vocabulary, label_documents(counts.shape[0], None, None, documents))

    @cached_property
    def _text_tokenizer(self) -> Tokenizer:
        return self.tokenizer or infer_tokenizer(self.vocabulary, self.counts.sum(axis=0))

    @classmethod
    def _tokenized(
        cls,
        texts: Any,
        tokenizer: Tokenizer,
        text: Hashable = None,
        ids: Any = None,
        metadata: Any = None,
        about: pd.DataFrame | None = None,
        phrases: Phrases = False,
        passages: Passages = None,
    ) -> Self:
        """`about` is what the source says of its texts, to which `metadata` adds."""
        check_passages(passages)
        if isinstance(texts, pd.DataFrame):
            text = find_text_column(texts, text)
            texts, ids, about = split_table(texts, text, ids)
        elif text is not None:
            raise TypeError(f"text={text!r} names a column, but texts is not a DataFrame")
        raw = np.fromiter(each_text(texts), object)
        labels = label_documents(len(raw), ids, metadata, texts if about is None else about)
        if about is not None:
            labels = with_columns(about, labels)
        if passages is not None:
            raw, labels = split_documents(raw, labels, passages)
        tokenizer = with_phrases(tokenizer, phrases, raw)
        counts, words, sequence = count_texts(raw, tokenizer)
        return cls(counts, words, labels, tokenizer, sequence, text if isinstance(text, str) else None, raw)

    def _require_words(self, source: str) -> None:
        if not len(self):
            raise ValueError(f"{source} is empty: it has no documents")
        if not self.n_tokens and self.tokenizer:
            raise nothing_left(len(self), self.tokenizer)


def _is_numeric(values: Any) -> bool:
    return np.ndim(values) == 2 and np.asarray(values).dtype.kind in "biuf"
