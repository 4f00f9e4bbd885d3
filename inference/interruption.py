"""How a run ends early."""

from typing import Any


class Stopped(Exception):
    """Raised inside a loop that is not ours, such as a library's trajectory, to end it."""


class Interrupted(KeyboardInterrupt):
    """A run was stopped. It still stops the loop or notebook around it, and `fit` has what was drawn."""

    def __init__(self, fit: Any) -> None:
        super().__init__("The draws so far are this exception's `fit`; at a prompt, `sys.last_value.fit`.")
        self.fit = fit
