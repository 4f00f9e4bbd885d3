"""How a run ends early."""


class Stopped(Exception):
    """Raised inside a loop that is not ours, such as a library's trajectory, to end it."""


class Interrupted[F](KeyboardInterrupt):
    """A run was stopped. It still stops the loop or notebook around it, and `fit` has what was drawn."""

    def __init__(self, fit: F) -> None:
        super().__init__("The draws so far are this exception's `fit`; at a prompt, `sys.last_value.fit`.")
        self.fit = fit

    def __reduce__(self) -> tuple[type, tuple[F]]:
        return type(self), (self.fit,)


def with_fit(error: BaseException, fit: object) -> BaseException:
    """An error that ended a run, now holding its draws as `Interrupted` does."""
    if not hasattr(error, "fit"):
        error.add_note("The draws so far are this error's `fit`; at a prompt, `sys.last_value.fit`.")
    vars(error)["fit"] = fit
    return error
