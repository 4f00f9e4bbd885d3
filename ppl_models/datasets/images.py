"""The bars of Griffiths and Steyvers (2004): documents are 5x5 images, and topics their rows and columns."""

import numpy as np
import pandas as pd

from ppl_models.corpus import Corpus
from ppl_models.topics.lda import LDA

SIDE = 5


def bar_topics() -> pd.DataFrame:
    """The ten true topics, the rows first. The word "r2c3" is the pixel in row 2 and column 3."""
    row, column = np.divmod(np.arange(SIDE**2), SIDE)
    bars = np.vstack([pixels == np.arange(SIDE)[:, None] for pixels in (row, column)]) / SIDE
    words = pd.Index([f"r{r}c{c}" for r, c in zip(row, column, strict=True)], name="word")
    return pd.DataFrame(bars, pd.RangeIndex(2 * SIDE, name="topic"), words)


def bars(n_docs: int = 500, mean_length: float = 100, seed: int | None = 0) -> Corpus:
    """Documents simulated from `bar_topics()` by LDA with alpha = 1."""
    return (
        LDA(2 * SIDE, alpha=1.0)
        .simulate(n_docs, mean_length=mean_length, topics=bar_topics(), seed=seed)
        .corpus
    )
