"""Pyro is an extra."""

from importlib.util import find_spec


def require_pyro() -> None:
    if find_spec("pyro") is None:
        raise ImportError(
            'engine="pyro" needs Pyro and torch. In the project\'s folder, run: pip install ".[pyro]"'
        )
