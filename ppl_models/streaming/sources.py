"""Texts and files as parts of a corpus. The parsers are `Corpus.read`'s, shown some lines at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inference.checks import require_count
from ppl_models.corpus import Corpus, Tokenizer
from ppl_models.corpus.count_files import declared_sizes, read_ldac, read_uci
from ppl_models.corpus.counts import as_n_docs, passing_words
from ppl_models.corpus.labels import label_documents
from ppl_models.corpus.lines import TextFile
from ppl_models.corpus.text import each_text
from ppl_models.corpus.tokens import count_texts
from ppl_models.streaming.writing import DOCUMENT_SIZE, in_parts

LINE_SIZE = 4
"""A line of text takes about as much memory as so many tokens."""

type Lines = list[tuple[int, str]]


def text_parts(texts: Iterable[str], tokenizer: Tokenizer) -> Iterator[Corpus]:
    """A Series gives its index as ids."""
    first = 0
    for part in in_parts(each_text(texts), _size):
        ids = texts.index[first : (first := first + len(part))] if isinstance(texts, pd.Series) else None
        counts, words, _ = count_texts(part, tokenizer)
        yield Corpus(counts, words, label_documents(len(part), ids, None), tokenizer)


def ldac_parts(file: TextFile, words: pd.Index | None) -> Iterator[Corpus]:
    lines = file.lines_without_gaps("Write an empty document as 0")
    for part in in_parts(lines, lambda line: _size(line[1])):
        yield Corpus.from_counts(read_ldac(_Window(file, part), None if words is None else len(words)), words)


def uci_parts(file: TextFile, words: pd.Index | None) -> Iterator[Corpus]:
    """A window may end within a document, so its last one is held back for the next."""
    lines = file.lines()
    header = list(islice(lines, 3))
    n_docs, n_words, n_entries = declared_sizes(file, header, 3)
    first, n_read, held = 0, 0, sparse.csr_array((n_docs, n_words), dtype=np.int32)
    for part in in_parts(lines, lambda _: LINE_SIZE):
        window = _Window(file, [*header[:2], (header[2][0], str(len(part))), *part])
        counts, n_read = read_uci(window, None if words is None else len(words)) + held, n_read + len(part)
        if counts.indptr[first]:
            number = next(number for number, line in part if float(line.split()[0]) <= first)
            raise file.error(number, "the documents are out of order. Sort the entries by document")
        last = max(first, int(np.searchsorted(counts.indptr, counts.nnz)) - 1)
        yield Corpus.from_counts(counts[first:last], words)
        counts.data[: counts.indptr[last]] = 0
        counts.eliminate_zeros()
        first, held = last, counts
    if n_read != n_entries:
        raise ValueError(f"{file.path} has {n_read:,} entries, but its header promises {n_entries:,}")
    yield Corpus.from_counts(held[first:], words)


def _size(document: str) -> int:
    """A token, or a pair of word and count, takes about four characters or more."""
    return len(document) // 4 + DOCUMENT_SIZE


class _Window(TextFile):
    """Some lines of a file, as if they were all of it. Errors name their places in the whole."""

    def __init__(self, file: TextFile, lines: Lines) -> None:
        self.path, self.n_lines, self._lines = file.path, len(lines), lines

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate((line for _, line in self._lines), 1)

    def error(self, number: int, cause: str) -> ValueError:
        return super().error(self._lines[number - 1][0], cause)


def check_filters(min_df: Any, max_df: Any, max_words: Any) -> None:
    """Refuse what is no filter, before the texts are read."""
    if max_words is not None:
        require_count("max_words", max_words)
    as_n_docs("min_df", min_df, 1)
    as_n_docs("max_df", max_df, 1)


def kept_words(draft: Any, min_df: float, max_df: float, max_words: int | None) -> pd.Index:
    """The sorted words of a DiskCorpus that pass the filters of `Corpus.prune`."""
    order = draft.vocabulary.argsort()
    doc_frequency, totals = draft.summary["word_docs"].values[order], draft.word_totals[order]
    return draft.vocabulary[order][
        passing_words(doc_frequency, totals, len(draft), min_df, max_df, max_words)
    ]
