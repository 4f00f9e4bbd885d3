"""Elements of the data that are alike, and so need to be summed only once."""

import numpy as np
import pandas as pd


def distinct_rows(columns: list[np.ndarray], size: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each element, alike where all columns are, and the first element that has each number."""
    # Tokens come in runs of one document, so only the first of each run is looked up.
    is_new = np.zeros(size, bool)
    is_new[:1] = True
    for column in columns:
        is_new[1:] |= column[1:] != column[:-1]
    firsts = np.flatnonzero(is_new)
    codes, n_codes = np.zeros(len(firsts), int), min(size, 1)
    for column in columns:
        own, values = pd.factorize(column[firsts])
        codes, values = pd.factorize(codes * len(values) + own) if n_codes > 1 else (own, values)
        n_codes = len(values)
    examples = np.empty(n_codes, int)
    examples[codes[::-1]] = firsts[::-1]
    return codes.astype(np.int32).repeat(np.diff(firsts, append=size)), examples
