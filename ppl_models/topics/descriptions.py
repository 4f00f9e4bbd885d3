"""What a fit's topics are about, and how well they read."""

from __future__ import annotations

import numpy as np
import pandas as pd

from inference.base import require_choice, require_count
from inference.results import across_modes
from ppl_models.corpus import Corpus
from ppl_models.fit import interval_ends
from ppl_models.streaming import DiskCorpus
from ppl_models.topics.coherence import npmi_coherence
from ppl_models.topics.held_out import NewDocuments, best_documents
from ppl_models.topics.naming import Topic
from ppl_models.topics.passages import readable
from ppl_models.topics.tables import TopicTables
from ppl_models.topics.windows import WINDOWS, windowed_coherence
from ppl_models.topics.word_scores import ranked_words, topic_exclusivity

MOST_REFERENCE_ENTRIES = 2**22
INTERVAL_DRAWS = 1000


class TopicDescriptions(TopicTables):
    """The tables by which a person reads the topics."""

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        """Each topic's share of the tokens, stability across chains (1 is the same in all) and top words."""
        columns = {
            "share": self._token_shares(),
            "stability": self._stability(),
            "words": [" ".join(map(str, words)) for words in self.top_words(n_words).to_numpy()],
        }
        return pd.DataFrame(columns, self._labels)

    def top_words(
        self, n: int = 10, by: str = "probability", *, min_count: int | None = None
    ) -> pd.DataFrame:
        """Each topic's `n` best words, topics by rank.

        Args:
            by: "probability"; "exclusivity", which is that over its sum across the topics; "frex", which
                balances those two; or "lift", the probability over the word's frequency in the corpus.
            min_count: Words with fewer tokens come last. For "lift" and "exclusivity" it is 5 by default.
        """
        words = self.corpus.vocabulary.to_numpy()[self.top_word_ids(n, by, min_count=min_count)]
        return pd.DataFrame(words, self._labels, pd.RangeIndex(1, words.shape[1] + 1, name="rank"))

    def top_word_ids(self, n: int, by: str = "probability", *, min_count: int | None = None) -> np.ndarray:
        """`top_words`, as positions in the vocabulary."""
        corpus = self.corpus
        totals = corpus.counts.sum(axis=0) if isinstance(corpus, Corpus) else corpus.word_totals
        return ranked_words(self.topics_of(), totals, n, by, min_count)

    def word_intervals(
        self, n: int = 10, *, level: float = 0.9, by: str = "probability", min_count: int | None = None
    ) -> pd.DataFrame:
        """The probabilities of `top_words`, with intervals that allow for how much the chains disagree.

        A point estimate has NaN for their ends.
        """
        tails, top = interval_ends(level), self.top_word_ids(n, by, min_count=min_count)
        draws = self.topic_draws()
        rows, others = np.arange(len(top))[:, None], set(range(self.draws.shape[0])) - {self._best}
        means = np.array([self.topics_of(chain)[rows, top] for chain in (self._best, *others)])
        ends = np.full((2, *top.shape), np.nan)
        if np.any(draws[0] != draws[-1]):
            draws = draws[:, rows, top].repeat(max(INTERVAL_DRAWS // len(draws), 1) if others else 1, axis=0)
            ends = np.quantile(across_modes(draws, means, means[0], np.random.default_rng(0)), tails, axis=0)
        index = [self._labels.repeat(top.shape[1]), self.corpus.vocabulary[top.ravel()]]
        columns = {"mean": means[0].ravel(), "lower": ends[0].ravel(), "upper": ends[1].clip(max=1).ravel()}
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(index, names=["topic", "word"]), dtype=float)

    def typical_documents(self, topic: Topic, n: int = 5) -> pd.DataFrame:
        """The `n` documents with the largest share of a topic, with that share, their metadata and `text`.

        A corpus without its texts gives the words in reading order, or else the commonest ones.
        """
        number = self.topic_number(topic)
        require_count("n", n)
        best = best_documents(self.corpus, self._topic_shares(number), "share", n)
        if "text" not in best:
            best["text"] = readable(self.corpus[self.corpus.ids.get_indexer(best.index)])
        return best

    def exclusivity(self, n_words: int = 10) -> pd.Series:
        """How far each topic has its likeliest words to itself, from 0 to `n_words`, as in R's stm."""
        require_count("n_words", n_words)
        return pd.Series(topic_exclusivity(self.topics_of(), n_words), self._labels, name="exclusivity")

    def coherence(
        self,
        reference: NewDocuments | None = None,
        n_words: int = 10,
        *,
        measure: str = "npmi",
        window: int | None = None,
    ) -> pd.Series:
        """How often each topic's likeliest words occur together. Higher is better.

        Args:
            reference: Where they are counted, by default the training corpus. Of a large DiskCorpus, a fixed
                random sample is read.
            measure: "npmi" is the mean NPMI of pairs that share a document, from -1 to 1. "c_npmi" and "c_v"
                are gensim's, over sliding windows, and need the words' order.
            window: In tokens. By default 10 for "c_npmi" and 110 for "c_v".
        """
        require_count("n_words", n_words, least=2)
        require_choice("measure", measure, ("npmi", *WINDOWS))
        reference, top = self.corpus if reference is None else reference, self.top_word_ids(n_words)
        if measure in WINDOWS:
            scores = self._in_windows(measure, reference, top, WINDOWS[measure] if window is None else window)
            return pd.Series(scores, self._labels, name=measure)
        if window is not None:
            raise ValueError('"npmi" counts whole documents. For a window, use measure="c_npmi" or "c_v".')
        if isinstance(reference, DiskCorpus):
            reference = reference.sample(MOST_REFERENCE_ENTRIES)
        corpus = self._training.like(reference).with_vocabulary(self.corpus.vocabulary)
        return pd.Series(npmi_coherence(corpus.counts, top), self._labels, name=measure)

    def _in_windows(self, measure: str, reference: NewDocuments, top: np.ndarray, window: int) -> np.ndarray:
        require_count("window", window, least=2, most=2**31)
        corpus = None if isinstance(reference, DiskCorpus) else self._training.like(reference)
        if corpus is None or corpus.reading_order is None:
            raise ValueError(
                f"{measure!r} needs the order of the words, and these documents are only counts. "
                'Give texts or lists of words as reference=, or use measure="npmi".'
            )
        if top.shape[1] < 2:
            raise ValueError("Coherence needs a vocabulary of at least two words.")
        # Words that the fit lacks keep their places in the windows.
        tokens = self.corpus.vocabulary.get_indexer(corpus.vocabulary)[corpus.reading_order]
        if not np.any(tokens >= 0):
            raise ValueError("The reference documents have none of the fit's words.")
        return windowed_coherence(measure, tokens, corpus.lengths, top, int(window))

    def _quality(self) -> dict[str, float]:
        """Means over the topics in use, by which numbers of topics are compared."""
        scores = {"exclusivity": self.exclusivity().to_numpy(), "stability": self._stability()}
        if len(self.corpus.vocabulary) > 1:
            scores["coherence"] = self.coherence().to_numpy()
        return {name: float(each[self._in_use].mean()) for name, each in scores.items()}

    @property
    def _in_use(self) -> np.ndarray:
        return np.ones(len(self._numbers), bool)
