"""The `ppl-models` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ppl-models", description="A zoo of generative models.")
    parser.add_argument("--version", action="version", version=version("ppl-models"))
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="find topics in the State of the Union, and compare Gibbs, SVI and NUTS")
    parser.parse_args(arguments)
    try:
        from ppl_models.demo import run_demo

        run_demo()
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    return 0
