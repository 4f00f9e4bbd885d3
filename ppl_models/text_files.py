"""Opening users' text files, gzipped or not."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """A wrong encoding or a broken archive, met at any point of the reading, is a ValueError that says so."""
    opener: Any = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Pass its encoding=, or, if it is gzipped, end its "
            "name with .gz"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or is not a gzip file: {error}") from None
