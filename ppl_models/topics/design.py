"""The small corpus on which a topic model is simulated and drawn when it is given none."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl_models.corpus import Corpus

N_DOCS, N_WORDS, LENGTH = 6, 5, 20


def small_corpus(eta: Any, words: Iterable[str] = (), metadata: Mapping[str, Any] | None = None) -> Corpus:
    """Only its shape matters. It has these words, and as many in all as a vector `eta` has entries."""
    words = list(dict.fromkeys(words))
    size = np.size(eta) if np.ndim(eta) else len(words) + N_WORDS
    vocabulary = list(dict.fromkeys([*words, *(f"word {i}" for i in range(size))]))[:size]
    counts = np.zeros((N_DOCS, size), int)
    counts[:, 0] = LENGTH
    return Corpus.from_counts(counts, vocabulary, metadata=metadata)
