"""What format a file of documents has, and its texts or counts."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice, repeat
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus import folders
from ppl_models.corpus.count_files import LDAC_LINE, read_ldac, read_matrix_market, read_uci
from ppl_models.corpus.counts import MAX_DOCS
from ppl_models.corpus.frames import find_column, find_text_column
from ppl_models.corpus.json_lines import read_json_lines
from ppl_models.corpus.labels import listed_words
from ppl_models.corpus.lines import TextFile
from ppl_models.corpus.vocabularies import read_vocabulary
from ppl_models.tables import read_table
from ppl_models.tables.reading import NoColumn
from ppl_models.tables.states import DOUBTFUL_GAPS
from ppl_models.text_files import BINARY_FORMATS, suffix_of

_COUNT_READERS = {"mm": read_matrix_market, "ldac": read_ldac, "uci": read_uci}
TABLES = "csv", "tsv", "arff", "excel", "parquet"
FORMATS = ("folder", "lines", "csv", "tsv", "jsonl", *_COUNT_READERS)
FORMAT_OF_SUFFIX = {f".{name}": name for name in ("csv", "tsv", "arff", "jsonl", *_COUNT_READERS)} | {
    **BINARY_FORMATS,
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".mtx": "mm",
    ".lda-c": "ldac",
}
_SAMPLE_LINES = 20
_LAYOUT = {"delimiter", "header", "names", "columns", "quotes", "skip", "decimal", "missing", "keep"}
"""The options that show a file to be a table."""
MOST_HEADINGS = 3
"""Lines that a person might put above a list of words."""


class Texts(NamedTuple):
    """`text` names a column if `texts` is a table. `about` is what the source says of each text."""

    texts: Iterable[str] | pd.DataFrame
    text: Hashable = None
    about: pd.DataFrame | None = None


class Counts(NamedTuple):
    counts: sparse.csr_array
    words: Any


def read_documents(
    path: Path,
    format: str | None,
    vocabulary: Any,
    encoding: str,
    *,
    text: Hashable,
    usual_text: Hashable,
    ids: Any,
    table_options: Mapping[str, Any],
) -> Texts | Counts:
    """`usual_text` is the column to prefer if `text` names none."""
    if format not in (None, *FORMATS):
        raise ValueError(f"format must be one of {', '.join(map(repr, FORMATS))}, not {format!r}")
    path.stat()  # A mistyped name is the first thing to say.
    chosen = format or ("folder" if path.is_dir() else FORMAT_OF_SUFFIX.get(suffix_of(path)))
    if path.is_dir() != (chosen == "folder"):
        raise ValueError(f"{path} is {'a' if path.is_dir() else 'not a'} folder, but format is {format!r}")
    if chosen not in ("folder", *TABLES):
        file = TextFile(path, encoding)
        has_columns = text is not None or _LAYOUT & {*table_options} or _heads(file, usual_text)
        chosen = chosen or format_of(file, bool(has_columns), has_words=vocabulary is not None)
    if chosen in TABLES:
        options = {"encoding": encoding, "delimiter": "\t" if chosen == "tsv" else None, **table_options}
        return _read_table(path, text, usual_text, ids, options)
    if table_options:
        raise TypeError(f"Corpus.read takes no {next(iter(table_options))}= for the format {chosen!r}")
    if chosen == "jsonl":
        return Texts(*read_json_lines(file, text, usual_text))
    for name, value in (("text", text), ("ids", ids)):
        if isinstance(value, str):
            raise ValueError(f"{name}={value!r} names a column, but the format {chosen!r} of {path} has none")
    if chosen == "folder":
        return _read_folder(path, encoding, is_declared=format is not None)
    if chosen == "lines":
        file.require_at_most(MAX_DOCS, "documents")
        return Texts(each_line(file))
    return _read_counts(file, chosen, vocabulary)


def words_in(vocabulary: Any, encoding: str) -> pd.Index:
    """The words in a file, or those that were given."""
    is_file = isinstance(vocabulary, str | PathLike)
    return listed_words(read_vocabulary(TextFile(vocabulary, encoding)) if is_file else vocabulary)


def format_of(file: TextFile, has_columns: bool, has_words: bool) -> str:
    lines = [line[:1000] for _, line in islice(file.lines(), _SAMPLE_LINES)]
    number, first = next(file.lines())
    if first[:14].lower().lstrip("%").startswith("matrixmarket"):
        return "mm"
    if first[:40].replace(" ", "").startswith('{"'):
        return "jsonl"
    if has_columns or any(line.lower().startswith("@relation ") for line in lines):
        return "csv"
    # A heading or a damaged line must not turn a file of counts into one of texts.
    n_numeric = sum(not any(map(str.isalpha, line)) or bool(LDAC_LINE.fullmatch(line)) for line in lines)
    if 2 * n_numeric <= len(lines) and not has_words:
        return "lines"
    if ":" in first or (first == "0" and not any(" " in line and ":" not in line for line in lines)):
        return "ldac"
    if first.isdecimal():
        return "uci"
    raise file.error(
        number,
        f"{first[:40]!r} begins neither LDA-C ('2 0:1 7:3') nor UCI (the "
        "number of documents). If each line is a text, pass format='lines'",
    )


def each_line(file: TextFile) -> Iterator[str]:
    """A blank line before the last text is an empty document, so that labels by line still match."""
    last = 0
    for number, line in file.lines():
        yield from repeat("", number - last - 1)
        yield line
        last = number


def _heads(file: TextFile, column: Hashable) -> bool:
    """Whether the first line is a header that names this column."""
    return column in (cell.strip('" ') for cell in re.split("[\t;,|]", next(file.lines())[1][:10_000]))


def _read_folder(folder: Path, encoding: str, is_declared: bool) -> Texts:
    files = folders.find_files(folder)
    collection = next((name for name, path in files.items() if suffix_of(path) in FORMAT_OF_SUFFIX), None)
    if collection and not is_declared:
        raise ValueError(
            f"{folder} holds {collection!r}, which looks like a table and not one document. Read that file, "
            "or move it out, or pass format='folder' to take every file as a document"
        )
    return Texts(folders.read_each([*files.values()], encoding), about=folders.describe_files([*files]))


def _read_table(path: Path, text: Any, usual: Hashable, ids: Any, options: dict[str, Any]) -> Texts:
    # Metadata that no model may use is no reason to refuse a file, so a word such as NA stays as written.
    options = {"header": "names" not in options, "keep": DOUBTFUL_GAPS, "strict": "rows", **options}

    def read(*verbatim: Any) -> pd.DataFrame:
        return read_table(path, text=[name for name in (*verbatim, ids) if isinstance(name, str)], **options)

    # Knowing a column's name settles the header and the delimiter, so the likeliest name is tried first.
    column: Any = text or usual or "text"
    try:
        table = read(column)
    except NoColumn as absent:
        if text is not None:
            raise
        column = find_text_column(absent.top, None, usual, f"{path}: ")
        table = read(column)
    if isinstance(ids, str):
        name = find_column(table, ids, "ids")
        labels = table[name].str.strip().replace("", None)
        table[name] = labels.astype(int) if labels.str.fullmatch("0|[1-9][0-9]{0,17}").all() else labels
    return Texts(table, find_column(table, column.strip(), "text"))


def _read_counts(file: TextFile, format: str, vocabulary: Any) -> Counts:
    words = None if vocabulary is None else words_in(vocabulary, file.encoding)
    counts = _COUNT_READERS[format](file, None if words is None else len(words))
    if words is None:
        return Counts(counts, range(counts.shape[1]))
    n_used = counts.indices.max(initial=-1) + 1
    # LDA-C does not state its width, so unused words at the end are the only sign of a heading.
    may_have_heading = format == "ldac" and isinstance(vocabulary, str | PathLike)
    if (
        n_used
        and may_have_heading
        and 0 < len(words) - n_used <= MOST_HEADINGS
        and np.bincount(counts.indices).all()
    ):
        raise ValueError(
            f"{file.path} uses exactly the first {n_used:,} of the {len(words):,} words in {vocabulary}. "
            f"If its first line ({words[0]!r}) is a heading, remove it, or every word would be wrong. "
            "If it is a word, pass the vocabulary as a list."
        )
    return Counts(counts, words)
