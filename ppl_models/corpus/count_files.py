"""Readers for files of counts: LDA-C, UCI bag-of-words and Matrix Market."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from scipy import sparse

from ppl_models.corpus.counts import MAX_DOCS, MAX_TOKENS, MAX_WORDS, find_bad_count, sum_entries
from ppl_models.corpus.lines import TextFile

LDAC_LINE = re.compile(r"[0-9]{1,18}(?:\s++-?[0-9]++:[^\s:_]++)*+")
_BANNER = re.compile(
    r"%%?matrixmarket\s+matrix\s+(?:(coordinate)|array)\s+(?:(?:unsigned-)?integer|real|double|(pattern))"
    r"\s+(?:general|(symmetric))",
    re.IGNORECASE,
)
_SIZES = ("documents", MAX_DOCS), ("words", MAX_WORDS), ("entries", MAX_TOKENS)

type _Bad = tuple[int, str] | None
"""The position of an entry, and what is wrong with it."""


def read_ldac(file: TextFile, n_words: int | None) -> sparse.csr_array:
    """A line per document: its number of pairs, then `word:count` pairs with ids from 0."""
    file.require_at_most(MAX_DOCS, "documents")
    numbers, sizes = array("d"), []
    for number, line in file.lines_without_gaps("Write an empty document as 0"):
        fields = line.replace(":", " ").split() if LDAC_LINE.fullmatch(line) else []
        if not (fields and _extend(numbers, fields[1:])):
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


def read_uci(file: TextFile, vocabulary_size: int | None) -> sparse.csr_array:
    """Three lines (documents, words, entries), then `doc word count` entries with ids from 1."""
    shape, n_entries = uci_header(file, vocabulary_size)
    doc, word, count = Body(file, 3).entries(shape, n_entries)
    return sum_entries(doc - 1, word - 1, count, shape)


def uci_header(file: TextFile, vocabulary_size: int | None) -> tuple[tuple[int, int], int]:
    """The matrix's shape, and its number of entries."""
    n_docs, n_words, n_entries = _declared_sizes(file, list(islice(file.lines(), 3)), 3)
    _check_width(file, n_docs, n_words, vocabulary_size)
    return (n_docs, n_words), n_entries


def read_matrix_market(file: TextFile, vocabulary_size: int | None) -> sparse.csr_array:
    """A banner, comments, a line of sizes, then entries as in UCI, or every cell column after column.

    SciPy's reader would take the count "2,5" for 2, and allocates whatever the header declares.
    """
    lines = file.lines()
    number, line = next(lines)
    if not (banner := _BANNER.fullmatch(line)) or (banner[2] and not banner[1]):
        raise file.error(
            number,
            f"expected a banner like '%%MatrixMarket matrix coordinate real general', not {line[:70]!r}",
        )
    is_sparse, is_pattern, is_symmetric = map(bool, banner.groups())
    after_comments = ((at, number, line) for at, (number, line) in enumerate(lines, 2) if line[0] != "%")
    n_header_lines, number, line = next(after_comments, (0, 0, ""))
    n_sizes = 2 + is_sparse
    fields = [(number, field) for field in line.split(maxsplit=n_sizes - 1)]
    if 0 < len(fields) < n_sizes:
        raise file.error(number, f"expected {n_sizes} sizes, not {line[:40]!r}")
    n_docs, n_words, *declared = _declared_sizes(file, fields, n_sizes)
    _check_width(file, n_docs, n_words, vocabulary_size)
    if is_symmetric and n_docs != n_words:
        raise file.error(number, "a symmetric matrix must be square")
    body = Body(file, n_header_lines)
    if is_pattern:
        doc, word = body.columns("document word", declared[0])
        count = np.ones(len(doc))
    elif is_sparse:
        doc, word, count = body.columns("document word count", declared[0])
    else:
        (count,) = body.columns("count", n_docs * (n_docs + 1) // 2 if is_symmetric else n_docs * n_words)
        cells = np.triu_indices(n_docs) if is_symmetric else np.divmod(np.arange(len(count)), n_docs)
        word, doc = np.add(cells, 1)
    if is_symmetric and (above := doc < word).any():
        body.refuse((int(above.argmax()), "a symmetric matrix lists only its lower triangle"))
    body.check(doc, word, count, (n_docs, n_words))
    listed = sum_entries(doc - 1, word - 1, count, (n_docs, n_words))
    if not is_symmetric:
        return listed
    body.refuse(_find_bad_total(count * (1 + (doc != word))))
    return sparse.csr_array(listed + sparse.tril(listed, -1).T)


def _declared_sizes(file: TextFile, fields: Sequence[tuple[int, str]], n_sizes: int) -> list[int]:
    for (number, field), (things, limit) in zip(fields, _SIZES, strict=False):
        if not field.isdecimal():
            raise file.error(number, f"expected the number of {things}, not {field[:40]!r}")
        if float(field) > limit:
            raise file.error(number, f"a corpus holds at most {limit:,} {things}, not {field[:40]}")
    if len(fields) < n_sizes:
        raise ValueError(f"{file.path} is truncated: it ends before the number of {_SIZES[len(fields)][0]}")
    return [int(float(field)) for _, field in fields]  # int() refuses thousands of leading zeros.


def _check_width(file: TextFile, n_docs: int, n_words: int, vocabulary_size: int | None) -> None:
    if vocabulary_size not in (None, n_words):
        turned = ". If its rows are words, load it yourself and pass its transpose to Corpus.from_counts"
        raise ValueError(
            f"{file.path} has {n_words:,} words, but the vocabulary has {vocabulary_size:,}"
            + (turned if vocabulary_size == n_docs else "")
        )


class Body:
    """The lines after a header, with an entry on each."""

    def __init__(self, file: TextFile, n_header_lines: int) -> None:
        self._file, self._n_header_lines = file, n_header_lines

    def columns(self, layout: str, n_entries: int) -> np.ndarray:
        width = len(layout.split())
        # The leading row fixes the width, and keeps NumPy quiet about a file with no entries.
        lines = chain(["0 " * width], (line for _, line in self._lines()))
        try:
            rows = np.loadtxt(lines, comments=None, ndmin=2)[1:]
        except ValueError:
            # NumPy counts rows, not lines, so go through the file again to say where the fault is.
            for number, line in self._lines():
                fields = line.split(maxsplit=width)
                is_plain = "_" not in line and "".join(fields).isascii()  # Python reads more than NumPy does.
                if not (len(fields) == width and is_plain and _extend(array("d"), fields)):
                    raise self._file.error(number, f"expected {layout!r}, not {line[:40]!r}") from None
            raise
        if len(rows) != n_entries:
            raise ValueError(
                f"{self._file.path} has {len(rows):,} entries, but its header promises {n_entries:,}"
                + (". Is it truncated?" if len(rows) < n_entries else "")
            )
        return rows.T

    def entries(self, shape: tuple[int, int], n_entries: int) -> np.ndarray:
        """The documents, words and counts, checked, with ids from 1."""
        doc, word, count = entries = self.columns("document word count", n_entries)
        self.check(doc, word, count, shape)
        return entries

    def check(self, doc: np.ndarray, word: np.ndarray, count: np.ndarray, shape: tuple[int, int]) -> None:
        self.refuse(
            _find_bad_id("document", doc, 1, shape[0])
            or _find_bad_id("word", word, 1, shape[1])
            or _find_bad_total(count)
        )

    def refuse(self, bad: _Bad) -> None:
        if bad:
            number, _ = next(islice(self._lines(), bad[0], None))
            raise self._file.error(number, bad[1])

    def _lines(self) -> Iterator[tuple[int, str]]:
        return islice(self._file.lines(), self._n_header_lines, None)


def _extend(numbers: array, fields: Iterable[str]) -> bool:
    """Append the fields as numbers, and say whether they all were numbers."""
    try:
        numbers.extend(map(float, fields))
    except ValueError:
        return False
    return True


def _find_bad_id(kind: str, ids: np.ndarray, first: int, size: int) -> _Bad:
    bad = np.flatnonzero((ids < first) | (ids >= first + size) | (ids != np.floor(ids)))
    if not len(bad):
        return None
    cause = f"{kind} id {ids[bad[0]]:.15g} is out of range: ids run from {first} to {first + size - 1:,}"
    return int(bad[0]), cause


def _find_bad_total(counts: np.ndarray) -> _Bad:
    if bad := find_bad_count(counts):
        return bad[0], f"found {counts[bad[0]]:g}, but {bad[1]}"
    too_many = np.minimum(counts, MAX_TOKENS + 1).cumsum() > MAX_TOKENS
    return (
        (int(too_many.argmax()), f"a corpus holds at most {MAX_TOKENS:,} tokens") if too_many.any() else None
    )
