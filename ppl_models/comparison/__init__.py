"""Methods and models side by side, on one split of the data."""

from ppl_models.comparison.grid import compare

__all__ = ["compare"]
