"""What every model of documents can do: be read on a corpus, be fitted, and simulate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inference.checks import require_between, require_count
from inference.interruption import Interrupted
from inference.methods import Method, as_method
from inference.reading import read_structure
from inference.run import run
from inference.simulation import simulate
from inference.structure import Arrays, Structure
from ppl_models.corpus import Corpus
from ppl_models.corpus.counts import check_size, count_tokens
from ppl_models.corpus.labels import as_vocabulary
from ppl_models.topic_fit import TopicFit

MOST_TOPICS = 2**15


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated corpus, and the truth behind it."""

    corpus: Corpus
    topics: pd.DataFrame
    doc_topics: pd.DataFrame
    mean_length: float
    assignments: np.ndarray
    """Each token's topic, in the order of `corpus.tokens()`."""


class TopicModel(ABC):
    program: ClassVar[Callable[..., None]]

    @abstractmethod
    def priors(self, vocabulary: pd.Index) -> dict[str, Any]:
        """The program's arguments that do not come from the documents."""

    def data(self, corpus: Corpus) -> dict[str, Any]:
        """The program's arguments: `model.program(numpyro, **model.data(corpus))` runs it."""
        if not isinstance(corpus, Corpus):
            raise TypeError(
                f"Expected a Corpus, not a {type(corpus).__name__}. Make one with Corpus.from_texts, "
                "from_tokens, from_counts or read."
            )
        if not corpus.n_tokens:
            raise ValueError(f"The corpus has no tokens at all in its {len(corpus):,} documents.")
        doc, word = corpus.tokens()
        return {"doc": doc, "word": word, "length": corpus.lengths, **self.priors(corpus.vocabulary)}

    def structure(self, corpus: Corpus) -> Structure:
        """The tables and draws that the back ends work from. It prints in words."""
        return read_structure(type(self).program, self.data(corpus))

    def fit(
        self,
        corpus: Corpus,
        method: str | Method = "gibbs",
        *,
        chains: int = 4,
        seed: int | None = None,
        workers: int | None = None,
        memory: float = 1e9,
        progress: bool = True,
    ) -> TopicFit:
        """Infer the tables. Ctrl-C raises `Interrupted`, whose `fit` has the draws so far.

        Args:
            method: "gibbs", "svi" or "nuts", or `Gibbs(...)`, `SVI(...)` or `NUTS(...)` to set options.
            chains: Independent chains, or restarts of SVI.
            seed: Fixes the draws, whatever `workers` is. Without one, a fresh seed is made and recorded.
            workers: Threads to run the chains on. All cores by default.
            memory: Bytes for the stored draws. Past it they are thinned, down to one for each chain.
            progress: Whether to show a bar in a terminal or a notebook.
        """
        method, structure = as_method(method), self.structure(corpus)
        coords = {"doc": corpus.ids, "word": corpus.vocabulary}
        try:
            tree = run(
                structure,
                method,
                chains=chains,
                seed=seed,
                workers=workers,
                memory=memory,
                progress=progress,
                coords=coords,
            )
        except Interrupted as stopped:
            stopped.fit = TopicFit(self, corpus, stopped.fit)
            raise
        return TopicFit(self, corpus, tree)

    def simulate(
        self,
        n_docs: int,
        vocabulary: int | Iterable[str] | None = None,
        mean_length: float | None = None,
        *,
        topics: Any = None,
        seed: int | None = None,
    ) -> Simulation:
        """Run the program forwards. `mean_length` and `topics` come from their priors unless given.

        Args:
            vocabulary: The words, or how many. By default the columns of `topics`.
            topics: Topics by words, with rows that sum to one.
        """
        require_count("n_docs", n_docs)
        check_size(n_docs=n_docs)
        words, given = _words_and_topics(vocabulary, topics)
        if mean_length is not None:
            require_between("mean_length", mean_length, 0)
            given["mean_length"] = np.asarray(float(mean_length))
        rng, priors = np.random.default_rng(seed), self.priors(words)

        def forwards(doc: np.ndarray, given: Arrays) -> Arrays:
            data = {"doc": doc, "word": np.zeros_like(doc), "length": np.zeros(n_docs, int), **priors}
            return simulate(read_structure(type(self).program, data), rng, given)

        # How many tokens there are is itself drawn, so a first run with a single token finds the lengths.
        truth = forwards(np.zeros(1, np.int32), given)
        check_size(n_tokens=truth["length"].sum())
        doc = np.repeat(np.arange(n_docs, dtype=np.int32), truth["length"])
        if len(doc):
            truth = forwards(doc, {name: value for name, value in truth.items() if name not in ("z", "w")})
        word, topic = truth["w"][: len(doc)], truth["z"][: len(doc)]
        corpus = Corpus.from_counts(count_tokens(word, truth["length"], len(words)), words)
        numbers = pd.RangeIndex(len(truth["topic_words"]), name="topic")
        return Simulation(
            replace(corpus, reading_order=word),
            pd.DataFrame(truth["topic_words"], numbers, words),
            pd.DataFrame(truth["doc_topics"], corpus.ids, numbers),
            float(truth["mean_length"]),
            topic,
        )


def _words_and_topics(vocabulary: int | Iterable[str] | None, topics: Any) -> tuple[pd.Index, Arrays]:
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
