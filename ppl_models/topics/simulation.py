"""Corpora drawn from a topic model's program."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inference.base import require_between, require_count, require_room
from inference.prediction import (
    Documents,
    Mixing,
    ProgramSimulator,
    TokenProgram,
    simulate,
    simulate_above_tables,
)
from inference.reading import Problem
from inference.structure import Arrays, UnsupportedProgram
from ppl_models.corpus import Corpus
from ppl_models.corpus.counts import check_size, count_tokens
from ppl_models.corpus.labels import as_vocabulary
from ppl_models.topics.reading import Reader, Story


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
    model: Story,
    n_docs: int,
    vocabulary: Any,
    mean_length: float | None,
    topics: Any,
    metadata: Any,
    rng: np.random.Generator,
) -> Simulation:
    require_count("n_docs", n_docs)
    check_size(n_docs=n_docs)
    words, topics = _words_and_topics(vocabulary, topics)
    if mean_length is not None:
        require_between("mean_length", mean_length, 0)
        check_size(n_tokens=n_docs * float(mean_length))
    n_topics = getattr(model, "n_topics", None) or getattr(model, "max_topics", None) or 1
    require_room("Topics times documents and words", n_topics, n_docs + len(words), advice="Simulate fewer.")
    blank = Corpus.from_counts(sparse.csr_array((n_docs, len(words))), words, metadata=metadata)

    def problem(doc: np.ndarray) -> Problem:
        """Of documents that have only the first word."""
        lengths, word = np.bincount(doc, minlength=n_docs).astype(np.int32), np.zeros_like(doc)
        starts, used = np.r_[0, np.cumsum(lengths > 0)].astype(np.int32), lengths[lengths > 0]
        counts = sparse.csr_array((used, np.zeros_like(used), starts), blank.counts.shape)
        arguments = model.arguments(replace(blank, counts=counts, reading_order=word), blank)
        return Problem(model.program, {"doc": doc, "word": word, **arguments})

    first = problem(np.zeros(1, np.int32))
    program = Reader(model, blank).program
    per_token = {
        site.name
        for site in program.sites.values()
        if site.shape == program.word.site.shape and site.support.is_discrete
    }
    length, drawn_doc = _length_site(program, first), program.observing("doc")
    given = _given(program, length, mean_length, topics)
    if length is None and mean_length is None:
        raise TypeError(f"{type(model).__name__} does not model how much text there is, so give mean_length.")

    # How many tokens there are is itself drawn, so a first run with one token gives all that is above them.
    drawn = _forwards(first, rng, given)
    below = {site.name for site in program.sites.values() if site.inputs & per_token} - per_token
    values = {name: value for name, value in drawn.items() if name not in per_token | below}
    has_own_length = length and (mean_length is None or given.keys() & program.sites[length].inputs)
    lengths = values[length] if length and has_own_length else rng.poisson(mean_length or 0, n_docs)
    check_size(n_tokens=int(lengths.sum()))
    doc = np.repeat(np.arange(n_docs, dtype=np.int32), lengths)
    tokens = _forwards(problem(doc), rng, values) if len(doc) else dict.fromkeys(per_token, doc)
    if len(doc) and drawn_doc:
        # The program draws each token's document. If it does so first, the rest must follow that draw.
        doc = tokens[drawn_doc.name]
        if not program.document:
            tokens = _forwards(problem(doc), rng, values | {drawn_doc.name: doc})
    values |= {name: (tokens if len(doc) else drawn)[name] for name in below}
    order = np.argsort(doc, kind="stable")
    word = tokens[program.word.name][order].astype(np.int32, copy=False)
    counts = count_tokens(word, np.bincount(doc, minlength=n_docs), len(words))
    corpus = replace(blank, counts=Corpus.from_counts(counts).counts, reading_order=word)
    mixing = Documents(program, blank.counts, {}, with_background=False).given(values)
    numbers = pd.RangeIndex(program.n_topics, name="topic")
    if program.cluster:
        own = [values[program.cluster.name] == each for each in range(len(mixing.clusters))]
        mixing = Mixing([replace(each, weight=p) for each, p in zip(mixing.clusters, own, strict=True)])
    shares, topic = mixing.shares, np.zeros(len(doc), int)
    if program.topic and program.is_mixture:
        topic = values[program.topic.name][doc]
        shares = np.equal.outer(values[program.topic.name], np.arange(len(numbers))).astype(float)
    elif program.topic:
        topic = tokens[program.topic.name][order]
    topics = pd.DataFrame(mixing.topics(corpus.lengths), numbers, words)
    return Simulation(corpus, topics, pd.DataFrame(shares, corpus.ids, numbers), topic, values)


def _forwards(problem: Problem, rng: np.random.Generator, given: Arrays) -> Arrays:
    if problem.has_structure:
        return simulate(problem.structure, rng, simulate_above_tables(problem, rng, given))
    # What is observed is drawn anew, so values that were drawn before are kept.
    return ProgramSimulator(problem, [site.name for site in problem.sites])(rng, given) | given


def _length_site(program: TokenProgram, first: Problem) -> str | None:
    """The site that observes the documents' lengths: nothing in a blank corpus, and then one token."""
    one = np.arange(program.n_docs) == 0
    for site in first.sites:
        is_data = site.is_observed and not site.value.sites and site.value.name not in ("doc", "word")
        if (
            is_data
            and np.array_equal(site.value.constant, one)
            and not program.sites[site.name].value.constant.any()
        ):
            return site.name
    return None


def _given(
    program: TokenProgram, length: str | None, mean_length: float | None, topics: np.ndarray | None
) -> Arrays:
    given = {}
    if topics is not None:
        if not program.word.table:
            raise UnsupportedProgram(program.word.name, "its topics are computed, so they cannot be given")
        given[program.word.table.name] = topics
    if length and mean_length is not None:
        rate = program.sites[length].parameters.get("rate")
        is_rate = (
            program.sites[length].distribution.__name__ == "Poisson" and rate and rate.operation == "site"
        )
        if (name := rate.name if is_rate and rate else "mean_length") in program.sites[length].inputs:
            given[name] = np.asarray(float(mean_length))
    return given


def _words_and_topics(vocabulary: Any, topics: Any) -> tuple[pd.Index, np.ndarray | None]:
    if isinstance(vocabulary, Integral):
        require_count("vocabulary", vocabulary)
        check_size(n_words=int(vocabulary))
        vocabulary = range(int(vocabulary))
    if topics is None:
        if vocabulary is None:
            raise TypeError("Give a vocabulary (the words, or how many) or topics.")
        return as_vocabulary(vocabulary), None
    topics = pd.DataFrame(topics)
    values = topics.to_numpy(float)
    if not (np.all(values >= 0) and np.allclose(values.sum(axis=1), 1, atol=1e-4)):
        raise ValueError("Each row of topics must be probabilities that sum to one.")
    words = as_vocabulary(topics.columns if vocabulary is None else vocabulary)
    if topics.columns.inferred_type == "string" and not words.equals(topics.columns):
        raise ValueError("vocabulary differs from the columns of topics. Leave it out.")
    return words, values
