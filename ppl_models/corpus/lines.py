"""Files that are read line by line, with errors that say where they are."""

from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path

from ppl_models.text_files import open_surveyed, require_file, survey

START = 2**16
"""The characters that can be read before the rest is checked, so that a header is refused at once."""


class TextFile:
    """A file that is checked once for its encoding and size, and can be gone through many times."""

    def __init__(self, path: str | PathLike[str], encoding: str) -> None:
        self.path, self.encoding = Path(path).expanduser(), encoding
        self._n_lines: int | None = None
        require_file(self.path)
        with open_surveyed(self.path, encoding) as (file, _):
            start = file.read(START)
        self._first_lines = start.split("\n")[:-1] if len(start) == START and "\0" not in start else []
        if next(self.lines(), None) is None:
            raise ValueError(f"{self.path} is empty")

    def n_lines(self) -> int:
        """The first call checks the whole file."""
        if self._n_lines is None:
            self._n_lines = survey([self.path], self.encoding)
        return self._n_lines

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, with their numbers."""
        for number, line in enumerate(self._as_written(), 1):
            # Joining files leaves their byte-order marks inside, and DOS ends a file with Ctrl-Z.
            if line := line.strip("\N{BYTE ORDER MARK}\x1a\n").strip():
                yield number, line

    def lines_without_gaps(self, advice: str) -> Iterator[tuple[int, str]]:
        """The lines of a file in which a blank line would shift the ids of all that follow it."""
        for expected, (number, line) in enumerate(self.lines(), 1):
            if number != expected:
                raise self.error(expected, f"the line is blank. {advice}")
            yield number, line

    def require_at_most(self, limit: int, things: str) -> None:
        """For a file with one of the `things` on each line."""
        if self.n_lines() > limit:
            raise self.error(limit + 1, f"a corpus holds at most {limit:,} {things}")

    def error(self, number: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {number}: {cause}")

    def _as_written(self) -> Iterator[str]:
        yield from self._first_lines
        self.n_lines()
        with open_surveyed(self.path, self.encoding) as (file, _):
            yield from islice(file, len(self._first_lines), None)
