import numpy as np
import pandas as pd

import ppl_models as zoo


def mixed_table(n, seed=0):
    """A column of each kind, with gaps, and the rows' classes."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    table = pd.DataFrame(
        {
            "colour": np.where(rng.random(n) < 0.2 + 0.6 * y, "red", "blue"),
            "ripe": rng.random(n) < 0.3 + 0.3 * y,
            "seeds": pd.array(rng.poisson(2 + 3 * y), "Int64"),
            "size": rng.normal(50 + 3 * y, 2),
        }
    )
    for i, name in enumerate(["colour", "seeds", "size"]):
        table.loc[2 + i :: 7, name] = None
    return table, np.array(["A", "B"], object)[y]


def documents(n, seed=0, n_words=12, length=20):
    y = np.arange(n) % 3
    topics = np.random.default_rng(0).dirichlet(np.ones(n_words), 3)
    return zoo.Corpus.from_counts(np.random.default_rng(seed).multinomial(length, topics[y])), y


def first_labels(labels, n):
    return [*labels[:n], *[None] * (len(labels) - n)]
