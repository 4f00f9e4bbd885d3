"""The `ppl-models` command. A command's module, and the library behind it, load only when it is run."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ppl_models.cli.arguments import build_parser
from ppl_models.cli.terminal import as_flags, say

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("stopped.")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if options.debug:
            raise
        say(f"error: {_cause(error)}")
        return FAILED
    return 0


def _run(options: Namespace) -> None:
    if options.command == "demo":
        import_module("ppl_models.demo").run_demo()
        return
    import_module("ppl_models.cli.paths").check_outputs(options)
    import_module(f"ppl_models.cli.{options.command}").run(options)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return as_flags(str(error))
    return f"{type(error).__name__}: {error} (--debug shows where)"


def _show_warning(message: Any, *where: Any, **more: Any) -> None:
    say(f"warning: {as_flags(str(message))}")
