"""Progress for calls that are mostly over in microseconds, and should not then pay for a bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

BRIEF_WORK = 2 * 10**8
"""Table entries or cells visited, which take a second or so."""


def pace(work: float, label: str, advice: str) -> AbstractContextManager[Callable[[float], None]]:
    """`progress_bar`, unless the work is brief."""
    if work <= BRIEF_WORK:
        return nullcontext(lambda _: None)
    from inference.base.progress import progress_bar

    return progress_bar(label, advice)


def paced[T](steps: Sequence[T], work: float, label: str, advice: str) -> Iterator[T]:
    """Like steps that take `work` in all."""
    with pace(work, label, advice) as advance:
        for step in steps:
            yield step
            advance(1 / len(steps))
