"""What every model of documents can do: be read on a corpus, be fitted, and simulate."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import Gibbs
from inference.reading import Problem
from inference.running import Method
from inference.structure import Arrays, UnsupportedProgram
from inference.summing import bag_probabilities
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import from_dataset
from ppl_models.fit import infer_into
from ppl_models.protocol.design import Design
from ppl_models.protocol.model import GenerativeModel, saved_model
from ppl_models.streaming import DiskCorpus
from ppl_models.streaming.fit import GROUP, StreamedFit, fit_streamed
from ppl_models.topics.design import small_corpus
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.held_out import fold_in_as_trained
from ppl_models.topics.simulation import Simulation, simulate_corpus
from ppl_models.topics.subject import TopicSubject

MOST_TOPICS = 2**15


@dataclass(frozen=True)
class TopicModel(GenerativeModel):
    """A subclass gives a `program` and its `arguments`. The other hooks suit any program shaped like LDA's.

    With another program, what rests on an inherited hook is refused until the subclass gives its own.

    In the hooks, `values` holds one value of each of the program's unknowns.
    """

    data_kind: ClassVar = "documents"
    subject_type: ClassVar = TopicSubject
    default_method: ClassVar[Method] = Gibbs()
    fit_type: ClassVar[type[TopicFit]] = TopicFit
    streamed_fit_type: ClassVar[type[StreamedFit]] = StreamedFit

    @property
    @abstractmethod
    def program(self) -> Callable[..., None]:
        """The generative story, as a function whose first argument is NumPyro or Pyro."""

    @abstractmethod
    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        """The program's arguments beside `doc` and `word`. `training` fixes the labels and authors."""

    def coords(self, corpus: Corpus) -> dict[str, Any]:
        return {"doc": corpus.ids, "word": corpus.vocabulary}

    def data(self, corpus: Corpus) -> dict[str, Any]:
        """All the program's arguments: `model.program(numpyro, **model.data(corpus))` runs it."""
        require_tokens(corpus)
        doc, word = corpus.tokens()
        return {"doc": doc, "word": word, **self.arguments(corpus, corpus)}

    def fit(self, corpus: Corpus | DiskCorpus, method: str | Method | None = None, **options: Any) -> Any:
        """Infer the tables, by default with Gibbs. Options such as `chains` and `seed` are `infer`'s.

        A DiskCorpus is streamed, by SVI.
        """
        if isinstance(corpus, DiskCorpus):
            return fit_streamed(self, corpus, method, **options)
        data, method = self.data(corpus), self.default_method if method is None else method
        make_fit = partial(self.fit_type, self, corpus)
        return infer_into(make_fit, self.program, data, method, coords=self.coords(corpus), **options)

    def simulate(
        self,
        n_docs: int,
        vocabulary: int | Iterable[str] | None = None,
        mean_length: float | None = None,
        *,
        topics: Any = None,
        metadata: Any = None,
        seed: int | None = None,
    ) -> Simulation:
        """Run the program forwards. `mean_length` and `topics` come from their priors unless given.

        Args:
            vocabulary: The words, or how many. By default the columns of `topics`.
            topics: Topics by words, with rows that sum to one.
            metadata: Columns that the model reads, such as authors or labels.
        """
        return simulate_corpus(
            self, n_docs, vocabulary, mean_length, topics, metadata, np.random.default_rng(seed)
        )

    def design_for(self, data: Corpus | None, complete: bool, **options: Any) -> Design:
        corpus = self.small_corpus(complete) if data is None else data
        problem, n_words = Problem(self.program, self.data(corpus)), len(corpus.vocabulary)
        fixed = f"{len(corpus):,} documents of {corpus.n_tokens:,} tokens over {n_words:,} words"
        return Design(problem, fixed, data is None, self.coords(corpus))

    def small_corpus(self, complete: bool) -> Corpus:
        """A few documents, with the words and metadata that the model needs, and gaps unless `complete`."""
        return small_corpus(getattr(self, "eta", 1.0))

    def require_separate_documents(self, corpus: Corpus) -> None:
        """Raise if a document of this corpus cannot be left out alone."""

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> TopicFit:
        """The fit in a tree that `save` wrote."""
        model = saved_model(cls, model, json.loads(tree.attrs["priors"]))
        if GROUP in tree:
            corpus: Any = DiskCorpus.from_summary(tree[GROUP].to_dataset())
            return model.streamed_fit_type(model, corpus, tree.drop_nodes(GROUP))
        return model.fit_type(model, from_dataset(tree["corpus"].to_dataset()), tree.drop_nodes("corpus"))

    def shares(self, corpus: Corpus, values: Arrays) -> np.ndarray:
        """The training documents' topic shares."""
        if np.shape(shares := values.get("doc_topics", ()))[:1] != (len(corpus),) or np.ndim(shares) != 2:
            reason = (
                f"{type(self).__name__} has no such table of documents by topics. Give it a `shares` method"
            )
            raise UnsupportedProgram("doc_topics", reason)
        return np.asarray(shares)

    def new_shares(self, corpus: Corpus, training: Corpus, values: Arrays) -> np.ndarray:
        """The shares that the next token of each new document would be drawn from."""
        return fold_in_as_trained(corpus, values, self.share_prior(corpus, training, values))

    def share_prior(self, corpus: Corpus, training: Corpus, values: Arrays) -> np.ndarray:
        """The concentrations of new documents' shares, read from the program with a stand-in token."""
        token = np.zeros(1, np.int32)
        structure = Problem(
            self.program, {"doc": token, "word": token, **self.arguments(corpus, training)}
        ).structure
        shares = next(table for table in structure.tables if table.name == "doc_topics")
        for hyper in structure.hypers:
            if shares.rule and hyper.name in shares.rule.sites and hyper.shape != values[hyper.name].shape:
                raise UnsupportedProgram(
                    hyper.name, "its size is the corpus's, so new documents have no prior"
                )
        return shares.at(values).prior

    def token_weights(self, shares: np.ndarray, word_probabilities: np.ndarray) -> np.ndarray:
        """What a token's topic is in proportion to, given its document's shares and its word's column."""
        return shares * word_probabilities

    def pointwise(self, corpus: Corpus) -> tuple[pd.Index, Callable[[Arrays], np.ndarray]]:
        """The units that are independent given the tables, and a function for their log likelihoods."""
        counts, (doc, word) = corpus.counts, corpus.tokens()
        row, column = counts.tocoo().coords
        entry = np.searchsorted(
            row.astype(int) * counts.shape[1] + column, doc.astype(int) * counts.shape[1] + word
        )

        def log_likelihood(values: Arrays) -> np.ndarray:
            return np.log(bag_probabilities(counts, self.shares(corpus, values), values["topic_words"]))[
                entry
            ]

        return pd.RangeIndex(len(doc), name="token"), log_likelihood


def require_tokens(corpus: Any) -> None:
    if isinstance(corpus, DiskCorpus):
        raise TypeError(
            "This needs every token in memory, and a DiskCorpus can only be streamed by fit. "
            "Load some of its documents, as in corpus[:10_000]."
        )
    if not isinstance(corpus, Corpus):
        raise TypeError(
            f"Expected a Corpus, not a {type(corpus).__name__}. Make one with Corpus.from_texts, "
            "from_tokens, from_counts or read."
        )
    if not corpus.n_tokens:
        raise ValueError(f"The corpus has no tokens at all in its {len(corpus):,} documents.")
