"""The author-topic model (Rosen-Zvi et al. 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inference.base import require_count, require_room
from ppl_models.corpus import Corpus
from ppl_models.protocol.design import repeated
from ppl_models.topics.design import N_DOCS, small_corpus
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.model import MOST_TOPICS, TopicModel
from ppl_models.topics.priors import distinct_names, named_in, settle_concentrations, spread


def author_topic(
    ppl: Any, doc: Any, word: Any, length: Any, byline: Any, credit: Any, n_authors: int, alpha: Any, eta: Any
) -> None:
    """Row d of `byline` numbers document d's authors, and that of `credit` gives each an equal chance."""
    dist = ppl.distributions
    mean_length = ppl.sample("mean_length", dist.Gamma(1.0, 0.01))
    with ppl.plate("topic", len(alpha)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("author", n_authors):
        author_topics = ppl.sample("author_topics", dist.Dirichlet(alpha))
    with ppl.plate("doc", len(length)):
        ppl.sample("length", dist.Poisson(mean_length), obs=length)
    with ppl.plate("token", len(doc)):
        place = ppl.sample("place", dist.Categorical(credit[doc]))
        z = ppl.sample("z", dist.Categorical(author_topics[byline[doc, place]]))
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


class AuthorTopicFit(TopicFit):
    """The fit of `AuthorTopic`."""

    @property
    def author_topics(self) -> pd.DataFrame:
        """Authors by topics. Rows sum to one."""
        return pd.DataFrame(
            self._means()["author_topics"], self.model.coords(self.corpus)["author"], self._labels
        )


@dataclass(frozen=True)
class AuthorTopic(TopicModel):
    """Each token takes one of its document's authors, a topic from that author's shares, and a word.

    A document's shares are the mean of its authors'. Those of a new document's unknown authors are folded in.

    Attributes:
        authors: The metadata column with an author, or a list of them, for each document.
        alpha, eta: As for `LDA`, with authors in the place of documents.
    """

    n_topics: int
    authors: Any = "authors"
    alpha: float | Sequence[float] = 0.1
    eta: float | Sequence[float] = 0.05

    program = staticmethod(author_topic)
    fit_type: ClassVar = AuthorTopicFit

    def __post_init__(self) -> None:
        require_count("n_topics", self.n_topics, most=MOST_TOPICS)
        settle_concentrations(self, "alpha", "eta")

    def coords(self, corpus: Corpus) -> dict[str, Any]:
        return super().coords(corpus) | {"author": distinct_names(corpus, self.authors, "author")}

    def small_corpus(self, complete: bool) -> Corpus:
        return small_corpus(self.eta, (), {self.authors: repeated([["a"], ["b"], ["a", "c"]], N_DOCS)})

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        byline, credit, n_authors = self._bylines(corpus, training)
        return {
            "length": corpus.lengths,
            "byline": byline,
            "credit": credit,
            "n_authors": n_authors,
            "alpha": spread("alpha", self.alpha, self.n_topics, "topics"),
            "eta": spread("eta", self.eta, len(corpus.vocabulary), "words"),
        }

    def _bylines(self, corpus: Corpus, training: Corpus) -> tuple[np.ndarray, np.ndarray, int]:
        """Each document's authors by number, their credit, and how many numbers there are.

        The number after training's stands for any other author, and for none.
        """
        known, is_new = distinct_names(training, self.authors, "author"), corpus is not training
        is_named = self.authors in corpus.metadata
        named = named_in(corpus, self.authors) if is_named else pd.Series([], pd.Index([], int))
        place = named.groupby(level=0).cumcount().to_numpy()
        shape = len(corpus), place.max(initial=0) + 1
        require_room("Documents times the longest list of authors", *shape, advice="Shorten that list.")
        byline, credit = np.zeros(shape, np.int32), np.zeros(shape)
        byline[:, 0], credit[:, 0] = -1, 1
        byline[named.index, place], credit[named.index, place] = (
            known.get_indexer(pd.Index(named.tolist())),
            1,
        )
        if not is_new and np.any(byline < 0):
            raise ValueError(
                f"Document {corpus.ids[byline[:, 0] < 0].tolist()[0]!r} has no author in {self.authors!r}."
            )
        n_authors = len(known) + bool(np.any(byline < 0))
        return np.where(byline < 0, len(known), byline), credit / credit.sum(axis=1, keepdims=True), n_authors
