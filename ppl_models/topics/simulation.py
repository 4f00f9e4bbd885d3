"""Corpora drawn from a topic model's program."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from inference.base import require_between, require_count, require_room
from inference.prediction import simulate, simulate_above_tables
from inference.reading import Problem
from inference.structure import Arrays
from ppl_models.corpus import Corpus
from ppl_models.corpus.counts import check_size, count_tokens
from ppl_models.corpus.labels import as_vocabulary

if TYPE_CHECKING:
    from ppl_models.topics.model import TopicModel


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated corpus, and the truth behind it."""

    corpus: Corpus
    topics: pd.DataFrame
    doc_topics: pd.DataFrame
    assignments: np.ndarray
    """Each token's topic, in the order of `corpus.tokens()`."""
    values: Arrays
    """Every site that is not drawn for each token, such as `mean_length`."""


def simulate_corpus(
    model: TopicModel,
    n_docs: int,
    vocabulary: Any,
    mean_length: float | None,
    topics: Any,
    metadata: Any,
    rng: np.random.Generator,
) -> Simulation:
    require_count("n_docs", n_docs)
    check_size(n_docs=n_docs)
    words, given = _words_and_topics(vocabulary, topics)
    if mean_length is not None:
        require_between("mean_length", mean_length, 0)
        check_size(n_tokens=n_docs * float(mean_length))
        given["mean_length"] = np.asarray(float(mean_length))
    n_topics = getattr(model, "n_topics", None) or getattr(model, "max_topics", None) or 1
    require_room("Topics times documents and words", n_topics, n_docs + len(words), advice="Simulate fewer.")
    blank = Corpus.from_counts(sparse.csr_array((n_docs, len(words))), words, metadata=metadata)
    arguments = model.arguments(blank, blank)

    def problem(doc: np.ndarray) -> Problem:
        return Problem(model.program, {"doc": doc, "word": np.zeros_like(doc), **arguments})

    # How many tokens there are is itself drawn, so a first run with one token gives all that is above them.
    first = problem(np.zeros(1, np.int32))
    per_token = {draw.name for draw in first.structure.draws if draw.plate == "token"}
    drawn = simulate(first.structure, rng, simulate_above_tables(first, rng, given))
    values = {name: value for name, value in drawn.items() if name not in per_token}
    if "length" not in values and mean_length is None:
        raise TypeError(f"{type(model).__name__} does not model how much text there is, so give mean_length.")
    lengths = values["length"] if "length" in values else rng.poisson(mean_length or 0, n_docs)
    check_size(n_tokens=int(lengths.sum()))
    doc = np.repeat(np.arange(n_docs, dtype=np.int32), lengths)
    tokens = dict.fromkeys(per_token, doc)
    if len(doc):
        tokens = simulate(problem(doc).structure, rng, values)
    if len(doc) and "d" in tokens:
        # The program draws each token's document. If it does so first, the rest must follow that draw.
        doc = tokens["d"]
        if first.structure.draws[0].name == "d":
            tokens = simulate(problem(doc).structure, rng, values | {"d": doc})
    order = np.argsort(doc, kind="stable")
    word = tokens["w"][order]
    counts = count_tokens(word, np.bincount(doc, minlength=n_docs), len(words))
    corpus = replace(Corpus.from_counts(counts, words, metadata=blank.metadata), reading_order=word)
    topic = tokens["z"][order] if "z" in per_token else values.get("z", np.zeros(n_docs, int))[doc]
    numbers = pd.RangeIndex(len(values["topic_words"]), name="topic")
    shares = (
        np.equal.outer(values["z"], np.arange(len(numbers))).astype(float)
        if "z" in values
        else model.shares(corpus, values)
    )
    return Simulation(
        corpus,
        pd.DataFrame(values["topic_words"], numbers, words),
        pd.DataFrame(shares, corpus.ids, numbers),
        topic,
        values,
    )


def _words_and_topics(vocabulary: Any, topics: Any) -> tuple[pd.Index, Arrays]:
    if isinstance(vocabulary, Integral):
        require_count("vocabulary", vocabulary)
        check_size(n_words=int(vocabulary))
        vocabulary = range(int(vocabulary))
    if topics is None:
        if vocabulary is None:
            raise TypeError("Give a vocabulary (the words, or how many) or topics.")
        return as_vocabulary(vocabulary), {}
    topics = pd.DataFrame(topics)
    values = topics.to_numpy(float)
    if not (np.all(values >= 0) and np.allclose(values.sum(axis=1), 1, atol=1e-4)):
        raise ValueError("Each row of topics must be probabilities that sum to one.")
    words = as_vocabulary(topics.columns if vocabulary is None else vocabulary)
    if topics.columns.inferred_type == "string" and not words.equals(topics.columns):
        raise ValueError("vocabulary differs from the columns of topics. Leave it out.")
    return words, {"topic_words": values}
