"""Concentrations, seed words and documents' labels as users give them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from inference.base import LEAST_PRIOR, MOST_PRIOR, require_room
from ppl_models.corpus import Corpus
from ppl_models.text_files import composed

BACKGROUND_SPREAD, TOPIC_SPREAD = 1.5, 2.0
"""Where topics have Gaussian priors: those of a word's log probability, and of a topic's change to it."""


def as_concentration(name: str, value: Any) -> float | tuple[float, ...]:
    """One number or several, in a form that cannot change."""
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or values.ndim > 1:
        raise TypeError(f"{name} must be a number or a list of numbers, not {value!r}.")
    allowed = (values >= LEAST_PRIOR) & (values <= MOST_PRIOR)
    if not allowed.all():
        raise ValueError(
            f"{name} must be between {LEAST_PRIOR:g} and {MOST_PRIOR:g}, not {values[~allowed][0]}."
        )
    return tuple(map(float, values)) if values.ndim else float(values)


def spread(name: str, concentration: Any, size: int, things: str) -> np.ndarray:
    """A concentration for each of `size` things."""
    values = np.asarray(concentration)
    if values.ndim and len(values) != size:
        raise ValueError(
            f"{name} has {len(values):,} values for {size:,} {things}. Give one value, or one for each."
        )
    return np.broadcast_to(values, size)


def settle_concentrations(model: Any, *names: str, learnable: bool = False) -> None:
    """Check a frozen model's concentrations, and store them in a form that cannot change."""
    for name in names:
        value = getattr(model, name)
        if not (learnable and isinstance(value, str) and value == "learn"):
            object.__setattr__(model, name, as_concentration(name, value))


def as_seed_words(seed_words: Any, n_topics: int, name: str = "seed_words") -> tuple[tuple[Any, ...], ...]:
    """A tuple of words for each of the first topics, from such lists or from a dict by topic number."""
    if isinstance(seed_words, Mapping):
        if not set(seed_words) <= set(range(n_topics)):
            raise ValueError(f"The keys of seed_words must be topic numbers from 0 to {n_topics - 1}.")
        seed_words = [seed_words.get(topic, ()) for topic in range(max(seed_words, default=-1) + 1)]
    if not pd.api.types.is_list_like(seed_words) or not all(map(pd.api.types.is_list_like, seed_words)):
        raise TypeError(
            f'{name} needs a list of words for each seeded topic, such as [["tax", "debt"], ["war"]].'
        )
    if len(seed_words) > n_topics:
        raise ValueError(f"{name} has {len(seed_words)} lists for {n_topics} topics.")
    return tuple(tuple(map(composed, words)) for words in seed_words)


def seed_matrix(seed_words: Sequence[Sequence[Any]], n_topics: int, vocabulary: pd.Index) -> np.ndarray:
    """Topics by words, with ones for the seeds."""
    if absent := [word for words in seed_words for word in words if word not in vocabulary]:
        raise ValueError(
            f"These seed words are not in the vocabulary, which may be lower-cased or pruned: {absent}."
        )
    require_room(
        "Topics times words", n_topics, len(vocabulary), advice="Use fewer topics, or prune the corpus."
    )
    seeds = np.zeros((n_topics, len(vocabulary)))
    for topic, words in enumerate(seed_words):
        seeds[topic, vocabulary.get_indexer(pd.Index(words))] = 1
    return seeds


def named_in(corpus: Corpus, column: Any) -> pd.Series:
    """By document position, the names in a metadata column of single names, lists of them, or gaps."""
    if column not in corpus.metadata:
        raise ValueError(
            f"The corpus has no metadata column {column!r}. It has {corpus.metadata.columns.tolist()}."
        )
    names = corpus.metadata[column].reset_index(drop=True).astype(object).explode().dropna()
    return names[~pd.MultiIndex.from_arrays([names.index, names]).duplicated()]


def distinct_names(corpus: Corpus, column: Any, axis: str) -> pd.Index:
    return pd.Index(
        sorted(set(named_in(corpus, column)), key=lambda name: (isinstance(name, str), name)), name=axis
    )
