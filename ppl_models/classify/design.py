"""The few rows on which a classifier is simulated and drawn when it is given none."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.corpus import Corpus
from ppl_models.protocol.design import repeated

N_ROWS, N_WORDS = 30, 5
CELLS: dict[str, Any] = {
    "categorical": "abc",
    "boolean": [False, True],
    "count": [2, 4],
    "gaussian": [-1.0, 1.0],
    "lognormal": [1.0, 7.0],
    "binned": [0, 1, 2, 3],
    "time": ["2020-01-01", "2020-01-03"],
    "duration": ["1:00", "3:00"],
    "text": ["one two", "two three"],
}


def small_table(kinds: Mapping[Any, str]) -> pd.DataFrame:
    return pd.DataFrame({name: repeated(CELLS[kind], N_ROWS) for name, kind in kinds.items()})


def small_corpus() -> Corpus:
    counts = np.zeros((N_ROWS, N_WORDS), int)
    counts[:, 0] = 1
    return Corpus.from_counts(counts, [f"word {i}" for i in range(N_WORDS)])


def gaussian_columns(prior: Any) -> dict[Any, str]:
    """Those that a prior by column names."""
    return dict.fromkeys(prior, "gaussian") if isinstance(prior, dict) else {}
