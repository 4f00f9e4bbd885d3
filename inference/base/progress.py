"""How far work has got: a bar for terminals and notebooks, and word of a long wait wherever it runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, NamedTuple, Protocol

from tqdm import tqdm

from inference.base.compile_clock import CompileClock
from inference.base.messages import say

FORMAT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, BOUND {remaining} to go"
LONG_SECONDS = 180
"""A wait that is worth announcing."""
MEASURED_SECONDS = 3
"""The least work from which a pace is judged."""
STALLED_SECONDS = 10
"""After this long in one step, its end is not waited for."""

type Bound = Literal["about", "up to", "perhaps over"]


class TimeLeft(NamedTuple):
    spent: float
    left: float
    bound: Bound
    is_partial: bool = False
    """Whether it leaves out jobs of which none has been timed."""


class Listener(Protocol):
    def hear(self, forecast: TimeLeft) -> None: ...


_enclosing: ContextVar[Listener | None] = ContextVar("enclosing", default=None)
"""The larger work that a job is part of, which speaks for it."""


@dataclass(frozen=True)
class ForecastPart:
    """Turns the forecasts of one run into those of the work that it is part of, wherever it runs."""

    whole: Listener | None
    later_rounds: float
    """How many times this run's length comes after it."""
    spent: float = 0.0
    other_seconds: float = 0.0
    is_partial: bool = False

    def hear(self, forecast: TimeLeft) -> None:
        left = forecast.left + self.later_rounds * (forecast.spent + forecast.left) + self.other_seconds
        if self.whole:
            self.whole.hear(TimeLeft(self.spent + forecast.spent, left, forecast.bound, self.is_partial))

    @contextmanager
    def listening(self) -> Iterator[None]:
        outer = _enclosing.set(self)
        try:
            yield
        finally:
            _enclosing.reset(outer)


def listener(label: str | None, advice: str) -> Listener:
    return _enclosing.get() or Announcer(label, advice)


class Announcer:
    """Says that a wait will be long, and again if that proves wrong by a factor of two."""

    def __init__(self, label: str | None, advice: str) -> None:
        self._subject, self._advice = label or "This run", advice
        self._said: TimeLeft | None = None

    def hear(self, forecast: TimeLeft) -> None:
        if forecast.left < LONG_SECONDS or not self._is_news(forecast):
            return
        aside = ", besides the fits that it has not yet timed" * forecast.is_partial
        advice, self._said = "" if self._said else self._advice, forecast
        wait = f"{forecast.bound} {_in_words(forecast.left)} more{aside}"
        say(f"{self._subject} will take {wait}. {advice}".strip())

    def _is_news(self, forecast: TimeLeft) -> bool:
        if (said := self._said) is None:
            return True
        ratio = (forecast.spent + forecast.left) / (said.spent + said.left)
        if said.bound == "perhaps over":
            return ratio > 4 or forecast.bound != said.bound
        return ratio > 2 or (ratio < 1 / 2 and forecast.bound == "about")


def _in_words(seconds: float) -> str:
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 48 * 3600 else f"{seconds / 86400:,.0f} days"


class Stopwatch(CompileClock):
    def __init__(self) -> None:
        super().__init__()
        self._start = monotonic()

    @property
    def elapsed(self) -> float:
        return monotonic() - self._start

    @property
    def worked(self) -> float:
        """The seconds that have not gone on compiling."""
        return self.elapsed - self.seconds


class _Pace:
    """Forecasts from the latest stretch of work. A stretch runs from the end of one step to another's."""

    def __init__(self, watch: Stopwatch, listener: Listener, bound: Bound, steps: int) -> None:
        self._watch, self._listener, self._bound, self._steps = watch, listener, bound, steps
        self._done = self._moved_at = 0.0
        self._stretch: tuple[float, float] | None = None

    def advance(self, fraction: float, is_timed: bool) -> None:
        now = self._watch.worked
        self._done += fraction
        if not is_timed:
            self._stretch, self._moved_at = None, now
        elif fraction:
            began, done_before = self._stretch = self._stretch or (now, self._done)
            self._moved_at = now
            if now - began >= max(MEASURED_SECONDS, now / 4) and self._done > done_before:
                left = (1 - self._done) * (now - began) / (self._done - done_before)
                self._listener.hear(TimeLeft(now, left, self._bound))
                self._stretch = now, self._done
        elif (waited := now - self._moved_at) >= STALLED_SECONDS:
            self._listener.hear(TimeLeft(now, (1 - self._done) * self._steps * waited, "perhaps over"))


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
def plain_bar(label: str | None, bound: Bound = "about") -> Iterator[Callable[[float], object]]:
    """Yields a function that adds a fraction of the work. There is no bar without a label or in a pipe."""
    where: dict[str, Any] = {"disable": None if label else True}
    if label and _in_notebook():
        where = {"file": _NotebookLine(), "ncols": 70}
    layout = FORMAT.replace("BOUND", bound)
    with tqdm(
        total=1, desc=label, bar_format=layout, leave=False, miniters=0, smoothing=0.05, **where
    ) as bar:
        yield lambda fraction: bar.update(min(fraction, 1 - bar.n))


@contextmanager
def progress_bar(
    label: str | None, advice: str = "", bound: Bound = "about", steps: int = 1
) -> Iterator[Callable[..., None]]:
    """A `plain_bar` that also announces a long wait, even in a pipe or without a label.

    Its function takes `is_timed=False` after work that says nothing of the pace, such as setting up.

    Args:
        advice: What would make the wait shorter.
        bound: "up to" if the work may end early.
        steps: How many like steps follow one another, for a forecast while a long one adds fractions of 0.
    """
    watch = Stopwatch()
    pace = _Pace(watch, listener(label, advice), bound, steps)
    with plain_bar(label, bound) as draw, watch.running():

        def advance(fraction: float, is_timed: bool = True) -> None:
            draw(fraction)
            pace.advance(fraction, is_timed)

        yield advance
