"""NumPyro's NUTS on the tables, with the hidden draws summed out."""

from inference.nuts.sampler import NUTSSampler

__all__ = ["NUTSSampler"]
