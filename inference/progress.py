"""A progress bar for terminals and notebooks, which leaves nothing behind."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

FORMAT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} to go"


class _NotebookLine:
    """One output of a cell, rewritten in place. Unlike a widget it needs no extension."""

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._handle.update({"text/plain": text.strip()}, raw=True)

    def flush(self) -> None:
        """Every write is sent at once."""


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def progress_bar(label: str | None) -> Iterator[Callable[[float], Any]]:
    """Yields a function that adds a fraction of the work. There is no bar without a label or in a pipe."""
    where: dict[str, Any] = {"disable": None if label else True}
    if label and _in_notebook():
        where = {"file": _NotebookLine(), "ncols": 70}
    with tqdm(
        total=1, desc=label, bar_format=FORMAT, leave=False, miniters=0, smoothing=0.05, **where
    ) as bar:
        yield lambda fraction: bar.update(min(fraction, 1 - bar.n))
