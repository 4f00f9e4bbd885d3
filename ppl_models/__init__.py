"""Generative models, each declared once as a program and inferred by collapsed Gibbs, SVI or NUTS.

Names load on first use, so that importing the package is immediate.
"""

from importlib.util import find_spec
from pathlib import Path

import lazy_loader

_found = find_spec("inference")
if _found and not (
    _found.origin and Path(_found.origin).with_name("structure").joinpath("graph.py").exists()
):
    raise ImportError(
        f"ppl_models needs its own package `inference`, and {_found.origin or 'a folder of that name'} is "
        "found first. Rename that file or remove that package, and restart Python."
    )

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
