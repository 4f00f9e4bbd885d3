"""`ppl-models fit`."""

import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

import ppl_models as zoo
from ppl_models.cli.models import RUN, TUNING, prepare, tuned
from ppl_models.cli.options import given, refuse
from ppl_models.cli.paths import unused_beside
from ppl_models.cli.terminal import say, show
from ppl_models.fit import Result
from ppl_models.protocol.model import GenerativeModel


def run(options: Namespace) -> None:
    methods = tuned([options.method], options) if options.method else []
    (model,), data, keywords = prepare([options.model], [] if options.k is None else [options.k], options)
    if not isinstance(model, GenerativeModel):
        refuse(
            options,
            (*RUN, *TUNING, "method", "checkpoint"),
            f"{options.model}, which has no program to infer",
        )
    elif not methods and given(options, *TUNING):
        if model.default_method is None:
            raise ValueError("This model's method depends on the data, so name it with --method to tune it.")
        methods = tuned([model.default_method], options)
    keywords |= given(options, *RUN, "checkpoint") | ({"method": methods[0]} if methods else {})
    try:
        fit = model.fit(data, **keywords)
    except (zoo.Interrupted, Exception) as ending:
        if isinstance(so_far := getattr(ending, "fit", None), Result):
            with _uninterrupted():
                so_far.save(path := unused_beside(options.out, "interrupted"))
            say(f"the draws so far are in {path}.")
        raise
    with _uninterrupted():
        fit.save(options.out)
    for line in fit.report_lines():
        show(line)
    show(f"Saved to {options.out}.")


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """An impatient second Ctrl-C must not lose the work that is being saved."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
