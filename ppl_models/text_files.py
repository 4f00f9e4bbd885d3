"""Opening users' text files, gzipped or not. Every reader gets its limits on size from here."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal, TextIO

MAX_CHARACTERS = 2**34
"""In a file, after decompression. A limit on characters is one on the stored bytes too."""
MAX_LINE = 2**27
"""Characters in a line, and in a file that is one document."""
FREE_EXPANSION, MAX_EXPANSION = 2**26, 100
"""Gzip may give so many characters, and then so many for each byte. Prose gives about 3."""
MAX_NESTING = 100
"""Levels of elements or brackets."""

BINARY_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
"""The tables that are not text, by suffix. Each format is also the name of the extra that reads it."""

_CHUNK = 2**20
_PILE_OF_MARKS = re.compile(r"(?:[^\x00-\u02ff\w\s]|[\uff9e\uff9f]){64}")


def composed(text: Any, form: Literal["NFC", "NFKC"] = "NFC") -> Any:
    """A string with its accents composed, as we hold words and names. Anything else is unchanged."""
    if not isinstance(text, str) or unicodedata.is_normalized(form, text):
        return text
    if len(text) > 1000:  # Python sorts a run of marks in quadratic time, so break long runs as UAX 15 does.
        text = _PILE_OF_MARKS.sub("\\g<0>\N{COMBINING GRAPHEME JOINER}", text)
    return unicodedata.normalize(form, text)


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The suffix before any `.gz`, in lower case."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


@contextmanager
def open_text(path: Path, encoding: str, most_characters: int = MAX_CHARACTERS) -> Iterator[TextIO]:
    """The text, with \\n for line ends. A wrong encoding, a broken archive or excess size is a ValueError."""
    survey([path], encoding, most_characters)
    with open_surveyed(path, encoding) as (file, _):
        yield file


def require_file(path: Path, most_characters: int = MAX_CHARACTERS) -> None:
    """Refuse what can be refused without reading it."""
    if (size := path.stat().st_size) > most_characters:
        raise ValueError(
            f"{path} has {size:,} bytes, more than the limit of {most_characters:,} characters or bytes"
        )
    if not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is a pipe or a device. Save its text to a file, and read that")


def survey(paths: Sequence[Path], encoding: str, most_characters: int = MAX_CHARACTERS) -> int:
    """Check files in one quick pass that keeps nothing, so that no parser starts on what would be refused.

    Gives their number of lines. They share one allowance for expansion.
    """
    for path in paths:
        require_file(path, most_characters)
    n_lines = unpacked = packed = 0
    for path in paths:
        size, line, line_length = 0, 1, 0
        with open_surveyed(path, encoding) as (file, stored):
            while chunk := file.read(_CHUNK):
                size += len(chunk)
                if size > most_characters:
                    raise ValueError(f"{path} holds more than the limit of {most_characters:,} characters")
                if unpacked + size > FREE_EXPANSION + MAX_EXPANSION * (packed + stored.tell()):
                    raise ValueError(
                        f"{path} takes the input past the limit of {MAX_EXPANSION} times its compressed "
                        "size. If you trust it, decompress it and read that"
                    )
                if (nul := chunk.find("\0")) >= 0:
                    line += chunk.count("\n", 0, nul)
                    raise _not_text(f"{path}, line {line}: the file", encoding, "it holds a NUL")
                first_line, line_end, rest = chunk.partition("\n")
                line_length += len(first_line)
                if line_length > MAX_LINE:
                    raise ValueError(f"{path}, line {line}: the limit for a line is {MAX_LINE:,} characters")
                if line_end:
                    line, line_length = line + chunk.count("\n"), len(rest) - rest.rfind("\n") - 1
            packed += stored.tell()
        n_lines, unpacked = n_lines + line - (not line_length), unpacked + size
    return n_lines


@contextmanager
def open_surveyed(path: Path, encoding: str) -> Iterator[tuple[TextIO, BinaryIO]]:
    """The text and the stored bytes beneath it. Read it whole only after a `survey`."""
    if suffix_of(path) in BINARY_FORMATS:
        raise ValueError(f"{path} is a table, and not text. read_table and Corpus.read take it on its own")
    with path.open("rb") as stored:
        content: Any = gzip.GzipFile(fileobj=stored) if is_gzipped(path) else stored
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            file = io.TextIOWrapper(content, codec)
        except LookupError:
            raise ValueError(f"encoding must be one such as 'utf-8' or 'cp1252', not {encoding!r}") from None
        try:
            with file:
                yield file, stored
        except UnicodeError as error:
            raise _not_text(str(path), encoding, str(error)) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or is not a gzip file: {error}") from None


def _not_text(subject: str, encoding: str, sign: str) -> ValueError:
    return ValueError(
        f"{subject} is not {encoding} text ({sign}). Pass its encoding=, such as 'cp1252' or 'utf-16'. If it "
        "is gzipped, a workbook or Parquet, end its name with .gz, .xlsx or .parquet. A PDF or other binary "
        "file must be saved as text"
    )
