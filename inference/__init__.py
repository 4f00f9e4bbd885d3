"""Inference from the structure of a program. Nothing here knows a model by name."""

import sys
import warnings

if "IPython" in sys.modules:
    # NumPyro imports this, which in a notebook without widgets warns about a bar that we never show.
    with warnings.catch_warnings(action="ignore"):
        import tqdm.auto  # noqa: F401
