"""A tokenizer for a corpus that came as counts or tokens, read off its vocabulary."""

import re

import numpy as np
import pandas as pd

from ppl_models.corpus.labels import is_numbered
from ppl_models.corpus.segmenting import UNSPACED
from ppl_models.corpus.text import Tokenizer

MOST_UNREACHABLE = 0.01
"""The share of a corpus's tokens that may be of words which raw text could never give."""


def infer_tokenizer(vocabulary: pd.Index, totals: np.ndarray) -> Tokenizer:
    """The tokenizer that splits texts into words like these. `totals` has each word's tokens."""
    if is_numbered(vocabulary):
        raise ValueError(
            "These documents are texts, but the vocabulary has only numbered columns. Build the corpus with "
            "its vocabulary=, or pass a matrix of counts with the same columns"
        )
    words = vocabulary.tolist()
    together = "\n".join(words)
    tokenizer = Tokenizer(
        min_length=min(map(len, words), default=1),
        lowercase=together == together.lower(),
        keep_numbers=any(word[:1].isdigit() for word in words),
        joiners="".join(mark for mark in "'-_" if re.search(rf"[^\W_]{mark}[^\W_]", together)),
        strip_markup=False,  # The vocabulary may hold "amp" and "http".
    )
    lost = totals * [tokenizer(word) != [word] or bool(UNSPACED.search(word)) for word in words]
    if lost.sum() > MOST_UNREACHABLE * totals.sum():
        raise ValueError(
            f"This corpus was not built from texts, and splitting a text would not give words such as "
            f"{words[lost.argmax()]!r}, which make up {lost.sum() / totals.sum():.0%} of it. Prepare new "
            "documents as you did these, and pass their counts or lists of words, or build the corpus with "
            "tokenizer="
        )
    return tokenizer
