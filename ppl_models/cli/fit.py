"""`ppl-models fit`."""

import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ppl_models as zoo
from ppl_models.cli.models import RUN, TUNING, prepare, tuned
from ppl_models.cli.options import given, refuse
from ppl_models.cli.paths import unused_beside
from ppl_models.cli.terminal import say, show


def run(options: Namespace) -> None:
    methods = tuned([options.method], options) if options.method else []
    (model,), data, keywords = prepare([options.model], [] if options.k is None else [options.k], options)
    if isinstance(model, zoo.LSA):
        refuse(options, (*RUN, *TUNING, "method", "checkpoint"), "lsa, which is a decomposition")
    elif not methods and given(options, *TUNING):
        if not hasattr(model, "default_method"):
            raise ValueError("This model's method depends on the data, so name it with --method to tune it.")
        methods = tuned([model.default_method], options)
    keywords |= given(options, *RUN, "checkpoint") | ({"method": methods[0]} if methods else {})
    try:
        fit = model.fit(data, **keywords)
    except (zoo.Interrupted, Exception) as ending:
        if save := getattr(getattr(ending, "fit", None), "save", None):
            with _uninterrupted():
                save(path := unused_beside(options.out, "interrupted"))
            say(f"the draws so far are in {path}.")
        raise
    with _uninterrupted():
        fit.save(options.out)
    _report(fit)
    show(f"Saved to {options.out}.")


def _report(fit: Any) -> None:
    show(repr(fit))
    if hasattr(fit, "corpus"):
        show(repr(fit.corpus))
    if hasattr(fit, "kinds"):
        for kind in dict.fromkeys(fit.kinds.values()):
            show(f"Taken as {kind}: {[name for name, own in fit.kinds.items() if own == kind]}")
    if hasattr(fit, "network"):
        show(f"Edges: {[f'{parent} -> {child}' for parent, child in fit.model.edges]}")
    # An exact classifier has no draws until they are asked for.
    if "idata" in vars(fit):
        show(fit.diagnose())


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
