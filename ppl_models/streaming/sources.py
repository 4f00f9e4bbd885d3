"""Texts and files as parts of a corpus. The parsers are `Corpus.read`'s, shown some lines at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from inference.base import require_count
from ppl_models.corpus import Corpus, Tokenizer
from ppl_models.corpus.count_files import Body, read_ldac, uci_header
from ppl_models.corpus.counts import as_n_docs, passing_words, sum_entries
from ppl_models.corpus.labels import label_documents
from ppl_models.corpus.lines import TextFile
from ppl_models.corpus.passages import Passages, split_documents
from ppl_models.corpus.text import each_text
from ppl_models.corpus.tokenizers import Phrases, with_phrases
from ppl_models.corpus.tokens import count_texts
from ppl_models.streaming.writing import DOCUMENT_SIZE, in_parts

LINE_SIZE = 4
"""A line of text takes about as much memory as so many tokens."""
PHRASE_SAMPLE = 20_000_000
"""The characters from which phrases are learned. They are held in memory."""

type Lines = list[tuple[int, str]]


def text_parts(
    texts: Iterable[str], tokenizer: Tokenizer, phrases: Phrases, passages: Passages
) -> Iterator[Corpus]:
    """A Series gives its index as ids."""
    stream = each_text(texts)
    sample = list(_opening(stream)) if phrases is True else []
    tokenizer = with_phrases(tokenizer, phrases, sample)
    first = 0
    for part in in_parts(chain(sample, stream), _size):
        rows = range(first, first := first + len(part))
        ids = texts.index[rows.start : rows.stop] if isinstance(texts, pd.Series) else None
        documents: Iterable[str] = part
        if passages is None:
            labels = label_documents(len(part), ids, None)
        else:
            whole = label_documents(len(part), rows if ids is None else ids, None)
            documents, labels = split_documents(part, whole, passages)
        counts, words, _ = count_texts(documents, tokenizer)
        yield Corpus(counts, words, labels, tokenizer)


def _opening(texts: Iterator[str]) -> Iterator[str]:
    size = 0
    for text in texts:
        yield text
        if (size := size + len(text) + DOCUMENT_SIZE) >= PHRASE_SAMPLE:
            return


def ldac_parts(file: TextFile, words: pd.Index | None) -> Iterator[Corpus]:
    lines = file.lines_without_gaps("Write an empty document as 0")
    for part in in_parts(lines, lambda line: _size(line[1])):
        yield Corpus.from_counts(read_ldac(_Window(file, part), None if words is None else len(words)), words)


def uci_parts(file: TextFile, words: pd.Index | None) -> Iterator[Corpus]:
    """A window may end within a document, so its last one is held back for the next."""
    (n_docs, n_words), n_entries = uci_header(file, None if words is None else len(words))

    def documents(entries: np.ndarray, first: int, stop: int) -> Corpus:
        doc, word, count = entries
        return Corpus.from_counts(sum_entries(doc - first, word - 1, count, (stop - first, n_words)), words)

    first, n_read, held = 1, 0, np.empty((3, 0))
    for part in in_parts(islice(file.lines(), 3, None), lambda _: LINE_SIZE):
        entries = Body(_Window(file, part), 0).entries((n_docs, n_words), len(part))
        if (is_late := entries[0] < first).any():
            number, _ = part[is_late.argmax()]
            raise file.error(number, "the documents are out of order. Sort the entries by document")
        entries, n_read = np.hstack([held, entries]), n_read + len(part)
        last = int(entries[0].max())
        yield documents(entries[:, entries[0] < last], first, last)
        first, held = last, entries[:, entries[0] == last]
    if n_read != n_entries:
        raise ValueError(f"{file.path} has {n_read:,} entries, but its header promises {n_entries:,}")
    yield documents(held, first, n_docs + 1)


def _size(document: str) -> int:
    """A token, or a pair of word and count, takes about four characters or more."""
    return len(document) // 4 + DOCUMENT_SIZE


class _Window(TextFile):
    """Some lines of a file, as if they were all of it. Errors name their places in the whole."""

    def __init__(self, file: TextFile, lines: Lines) -> None:
        self.path, self._lines = file.path, lines

    def n_lines(self) -> int:
        return len(self._lines)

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
