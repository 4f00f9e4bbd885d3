"""Readers for the LDA-C and UCI bag-of-words formats."""

import re
import warnings
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus.counts import MAX_DOCS, MAX_TOKENS, MAX_WORDS, find_bad_count, sum_entries
from ppl_models.corpus.labels import as_vocabulary
from ppl_models.text_files import open_text

_LDAC_LINE = re.compile(r"[0-9]{1,18}(?:\s+-?[0-9]+:[^\s:_]+)*")


@dataclass(frozen=True)
class TextFile:
    """A file that is read line by line, and whose errors say where they are."""

    path: Path
    encoding: str

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, with their numbers."""
        with open_text(self.path, self.encoding) as file:
            for number, line in enumerate(file, 1):
                if line := line.strip().lstrip("\N{BYTE ORDER MARK}"):
                    yield number, line

    def lines_without_gaps(self, advice: str) -> Iterator[tuple[int, str]]:
        """The lines of a file in which a blank line would shift the ids of all that follow it."""
        for expected, (number, line) in enumerate(self.lines(), 1):
            if number != expected:
                raise self.error(expected, f"the line is blank. {advice}")
            yield number, line

    def error(self, number: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {number}: {cause}")


def read_counts(
    path: str | PathLike[str], vocabulary: Any, format: str | None, encoding: str
) -> tuple[sparse.csr_array, pd.Index]:
    """The counts in a file, and their vocabulary."""
    readers = {"ldac": _read_ldac, "uci": _read_uci}
    if format is not None and format not in readers:
        raise ValueError(f"format must be 'ldac', 'uci' or None, not {format!r}")
    file = TextFile(Path(path).expanduser(), encoding)
    first_line = next(file.lines(), None)
    if first_line is None:
        raise ValueError(f"{file.path} is empty")
    reader = readers[format or _format_of(file, *first_line)]
    if vocabulary is None:
        counts = reader(file, None)
        return counts, as_vocabulary(range(counts.shape[1]))
    if not isinstance(vocabulary, str | PathLike):
        words = as_vocabulary(vocabulary)
        return reader(file, len(words)), words
    words = _read_vocabulary(TextFile(Path(vocabulary).expanduser(), encoding))
    counts = reader(file, len(words))
    n_used = counts.indices.max(initial=-1) + 1
    # LDA-C does not state its width, so unused words at the end are the only sign of a heading.
    if reader is _read_ldac and 0 < n_used < len(words) and np.bincount(counts.indices).all():
        warnings.warn(
            f"{file.path} uses exactly the first {n_used:,} of the {len(words):,} words in {vocabulary}. "
            f"If its first line ({words[0]!r}) is a heading, remove it, or every word will be wrong",
            stacklevel=3,
        )
    return counts, words


def _format_of(file: TextFile, number: int, line: str) -> str:
    if line == "0" or ":" in line:
        return "ldac"
    if line.isdecimal():
        return "uci"
    raise file.error(
        number, f"{line[:40]!r} begins neither LDA-C ('2 0:1 7:3') nor UCI (the number of documents)"
    )


def _read_vocabulary(file: TextFile) -> pd.Index:
    line_of: dict[str, int] = {}
    for number, word in file.lines_without_gaps("A word's line gives its id, so none can be skipped"):
        if "\t" in word or "\0" in word:
            raise file.error(number, f"expected one word in {file.encoding}, not {word[:40]!r}")
        if line_of.setdefault(word, number) != number:
            raise file.error(number, f"{word!r} repeats line {line_of[word]}")
    if not line_of:
        raise ValueError(f"{file.path} is empty")
    return as_vocabulary(list(line_of))


def _read_ldac(file: TextFile, n_words: int | None) -> sparse.csr_array:
    """A line per document: its number of pairs, then `word:count` pairs with ids from 0."""
    numbers, sizes = array("d"), []
    for number, line in file.lines_without_gaps("Write an empty document as 0"):
        fields = line.replace(":", " ").split()
        if not (_LDAC_LINE.fullmatch(line) and _extend(numbers, fields[1:])):
            raise file.error(number, "expected a number of pairs, then word:count pairs, as in '2 0:1 7:3'")
        sizes.append(len(fields) // 2)
        if int(fields[0]) != sizes[-1]:
            raise file.error(number, f"the line promises {fields[0]} pairs and has {sizes[-1]}")
    word, count = np.asarray(numbers).reshape(-1, 2).T
    doc = np.repeat(np.arange(len(sizes)), sizes)
    width = MAX_WORDS if n_words is None else n_words
    if bad := _find_bad_id("word", word, 0, width) or _find_bad_total(count):
        raise file.error(doc[bad[0]] + 1, bad[1])
    shape = len(sizes), int(word.max(initial=-1)) + 1 if n_words is None else n_words
    return sum_entries(doc, word, count, shape)


def _read_uci(file: TextFile, vocabulary_size: int | None) -> sparse.csr_array:
    """Three lines (documents, words, entries), then `doc word count` entries with ids from 1."""
    lines = file.lines()
    n_docs, n_words, n_entries = (
        _header_size(file, next(lines, None), things, limit)
        for things, limit in (("documents", MAX_DOCS), ("words", MAX_WORDS), ("entries", MAX_TOKENS))
    )
    if vocabulary_size not in (None, n_words):
        raise ValueError(f"{file.path} has {n_words:,} words, but the vocabulary has {vocabulary_size:,}")
    doc, word, count = _read_triples(file, lines).T
    if len(doc) != n_entries:
        raise ValueError(
            f"{file.path} has {len(doc):,} entries, but its header promises {n_entries:,}"
            + (". Is it truncated?" if len(doc) < n_entries else "")
        )
    if bad := (
        _find_bad_id("document", doc, 1, n_docs)
        or _find_bad_id("word", word, 1, n_words)
        or _find_bad_total(count)
    ):
        number, _ = next(islice(file.lines(), 3 + bad[0], None))
        raise file.error(number, bad[1])
    return sum_entries(doc - 1, word - 1, count, (n_docs, n_words))


def _header_size(file: TextFile, numbered_line: tuple[int, str] | None, things: str, limit: int) -> int:
    if numbered_line is None:
        raise ValueError(f"{file.path} is truncated: it ends before the number of {things}")
    number, line = numbered_line
    if not line.isdecimal():
        raise file.error(number, f"expected the number of {things}, not {line[:40]!r}")
    if float(line) > limit:
        raise file.error(number, f"a corpus holds at most {limit:,} {things}, not {line[:40]}")
    return int(line)


def _read_triples(file: TextFile, lines: Iterator[tuple[int, str]]) -> np.ndarray:
    try:
        # The leading row fixes the width at three, and keeps NumPy quiet about a file with no entries.
        return np.loadtxt(chain(["0 0 0"], (line for _, line in lines)), comments=None, ndmin=2)[1:]
    except ValueError:
        # NumPy counts rows, not lines, so go through the file again to say where the fault is.
        for number, line in islice(file.lines(), 3, None):
            if len(line.split()) != 3 or "_" in line or not _extend(array("d"), line.split()):
                raise file.error(number, f"expected 'document word count', not {line[:40]!r}") from None
        raise


def _extend(numbers: array, fields: Iterable[str]) -> bool:
    """Append the fields as numbers, and say whether they all were numbers."""
    try:
        numbers.extend(map(float, fields))
    except ValueError:
        return False
    return True


def _find_bad_id(kind: str, ids: np.ndarray, first: int, size: int) -> tuple[int, str] | None:
    bad = np.flatnonzero((ids < first) | (ids >= first + size) | (ids != np.floor(ids)))
    if not len(bad):
        return None
    cause = f"{kind} id {ids[bad[0]]:.15g} is out of range: ids run from {first} to {first + size - 1:,}"
    return int(bad[0]), cause


def _find_bad_total(counts: np.ndarray) -> tuple[int, str] | None:
    if bad := find_bad_count(counts):
        return bad[0], f"found {counts[bad[0]]:g}, but {bad[1]}"
    too_many = np.minimum(counts, MAX_TOKENS + 1).cumsum() > MAX_TOKENS
    return (
        (int(too_many.argmax()), f"a corpus holds at most {MAX_TOKENS:,} tokens") if too_many.any() else None
    )
