"""How a run ends early."""

from typing import Any


class Stopped(Exception):
    """Raised inside a loop that is not ours, such as a library's trajectory, to end it."""


class Interrupted(KeyboardInterrupt):
    """A run was stopped. It still stops the loop or notebook around it, and `fit` has what was drawn."""

    def __init__(self, fit: Any) -> None:
        super().__init__("The draws so far are this exception's `fit`; at a prompt, `sys.last_value.fit`.")
        self.fit = fit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fit,)


def with_fit(error: Any, fit: Any) -> BaseException:
    """An error that ended a run, now holding its draws as `Interrupted` does."""
    if not hasattr(error, "fit"):
        error.add_note("The draws so far are this error's `fit`; at a prompt, `sys.last_value.fit`.")
    error.fit = fit
    return error
