"""Pyro is an extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def pyro_engine(name: str) -> Any:
    if find_spec("pyro") is None:
        raise ImportError(
            'engine="pyro" needs Pyro and torch. In the project\'s folder, run: pip install ".[pyro]"'
        )
    return import_module(f"inference.backends.engines.pyro_{name}")
