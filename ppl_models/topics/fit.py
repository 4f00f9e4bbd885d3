"""A topic model fitted to a corpus."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import require_between, require_count, require_room
from inference.results import stability
from inference.running import Method
from inference.structure import NO_PRIOR, Arrays
from inference.summing import hidden_sampler
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import to_dataset
from ppl_models.display.markup import Html
from ppl_models.fit import Fit
from ppl_models.streaming import DiskCorpus
from ppl_models.subclasses import settings_json
from ppl_models.topics import held_out, page
from ppl_models.topics.coherence import npmi_coherence
from ppl_models.topics.hooks import MIXING, require_topics, require_true

if TYPE_CHECKING:
    from ppl_models.topics.model import TopicModel

MOST_REFERENCE_ENTRIES = 2**22


class TopicFit(Fit):
    """Tables are posterior means within the best chain, since different modes would average to a blur.

    Topics are numbered alike everywhere, the most used first.
    """

    model: TopicModel

    def __init__(self, model: TopicModel, corpus: Corpus, idata: xr.DataTree) -> None:
        super().__init__(model, idata)
        self.corpus = corpus
        idata.attrs["priors"] = settings_json(model)

    @property
    def topics(self) -> pd.DataFrame:
        """Topics by words. Rows sum to one."""
        return pd.DataFrame(self._topics(), self._numbers, self.corpus.vocabulary, copy=False)

    @property
    def doc_topics(self) -> pd.DataFrame:
        """Documents by topics. Rows sum to one."""
        return pd.DataFrame(self._shares(), self.corpus.ids, self._numbers, copy=False)

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """Each topic's `n` most probable words, topics by rank."""
        words = self.corpus.vocabulary.to_numpy()[self._top_word_ids(n)]
        return pd.DataFrame(words, self._numbers, pd.RangeIndex(1, words.shape[1] + 1, name="rank"))

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        """Each topic's share of the tokens, stability across chains (1 is the same in all) and top words."""
        columns = {
            "share": self._token_shares(),
            "stability": self._stability(),
            "words": [" ".join(map(str, words)) for words in self.top_words(n_words).to_numpy()],
        }
        return pd.DataFrame(columns, self._numbers)

    def typical_documents(self, topic: int, n: int = 5) -> pd.DataFrame:
        """The `n` documents with the largest share of a topic, with that share and their metadata."""
        require_count("topic", topic, least=0, most=len(self._numbers) - 1)
        require_count("n", n)
        return held_out.best_documents(
            self.corpus, self._by_document(lambda shares: shares[:, topic]), "share", n
        )

    def rank(self, query: Any, n: int = 10) -> pd.DataFrame:
        """The `n` documents most likely to produce a query, a text or list of words, with metadata."""
        require_count("n", n)
        require_true(self.model, self.corpus, "rank", MIXING)
        counts = held_out.one_query(self._training, query).counts
        words = self._means()["topic_words"][:, counts.indices]
        scores = self._by_document(lambda shares: np.log(shares @ words) @ counts.data)
        return held_out.best_documents(self.corpus, scores, "log_likelihood", n)

    def assignments(self, doc: Any = None) -> pd.DataFrame:
        """Each token's word, likeliest topic and that topic's probability: of one document, or of all.

        Tokens are in reading order where the corpus knows it. `doc` is a document's id.
        """
        require_true(self.model, self.corpus, "assignments", "token_weights")
        if doc is not None and doc not in self.corpus.ids:
            raise KeyError(f"No document has the id {doc!r}.")
        rows = slice(None) if doc is None else np.array([self.corpus.ids.get_loc(doc)])
        corpus, shares, by_word = (
            self.corpus[rows],
            self._shares_of(rows),
            self._means()["topic_words"].T.copy(),
        )
        position, word = corpus.tokens()
        topic, probability = np.empty(len(word), np.int32), np.empty(len(word))
        step = max(1, 2**16 // shares.shape[1])
        for part in (slice(first, first + step) for first in range(0, len(word), step)):
            weights = self.model.token_weights(shares[position[part]], by_word[word[part]])
            topic[part], probability[part] = weights.argmax(axis=1), weights.max(axis=1) / weights.sum(axis=1)
        columns = {
            "doc": corpus.ids[position],
            "word": corpus.vocabulary[word],
            "topic": topic,
            "probability": probability,
        }
        return pd.DataFrame(columns).rename_axis("token")

    def draw_assignments(self, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        """Posterior draws of the hidden topics, one for each stored draw of the tables."""
        structure, rng = self.model.structure(self.corpus), np.random.default_rng(seed)
        if not structure.hidden:
            raise ValueError(f"{type(self.model).__name__} has no hidden topics.")
        topic, draw_hidden = structure.hidden[-1], hidden_sampler(structure)
        units = self.corpus.ids if topic.plate == "doc" else pd.RangeIndex(topic.size, name=topic.plate)
        return self._for_each_draw(
            units, lambda values: draw_hidden(values, rng)[topic.name], np.int16, memory
        ).rename("z")

    def log_likelihood(self, memory: float = 1e9) -> xr.DataArray:
        """Each token's log likelihood under each stored draw, added to `idata` for `arviz.loo`.

        A mixture's tokens are not independent given its tables, so there it is each document's.
        """
        require_true(self.model, self.corpus, "log_likelihood", "pointwise")
        values = self._for_each_draw(*self.model.pointwise(self.corpus), np.float32, memory).rename("w")
        self.idata["log_likelihood"] = values.to_dataset()
        return values

    def transform(self, documents: Any) -> pd.DataFrame:
        """The topic shares of new documents: a Corpus, a DiskCorpus, texts, token lists or counts.

        Words that training never saw are left out, and counted in the result's `attrs["unknown_tokens"]`.
        """
        parts = list(self._transform_parts(documents))
        shares = pd.concat(parts)
        shares.attrs["unknown_tokens"] = sum(part.attrs["unknown_tokens"] for part in parts)
        return shares

    def perplexity(self, documents: Any, seed: int | None = 0) -> held_out.Perplexity:
        """Held-out perplexity by document completion, with predictions averaged over the chains.

        A coin toss for each token decides whether it estimates its document's shares, or is scored.
        """
        require_true(self.model, self.corpus, "perplexity", "new_shares", MIXING)
        chains, rng = range(self.idata["posterior"].sizes["chain"]), np.random.default_rng(seed)
        parts = [
            held_out.perplexity(self.model, self._training, part, map(self._means, chains), rng)
            for part in _in_memory(documents)
        ]
        totals = [(-math.log(part) * part.scored, part.scored, part.unknown) for part in parts]
        return held_out.Perplexity.of(*map(sum, zip(*totals, strict=True)))

    def coherence(self, reference: Any = None, n_words: int = 10) -> pd.Series:
        """Each topic's mean NPMI over pairs of its top words, from -1 to 1.

        Words co-occur when they share a document of `reference`, by default the training corpus. Of a
        large DiskCorpus, a fixed random sample is read.
        """
        require_count("n_words", n_words, least=2)
        reference = self.corpus if reference is None else reference
        if isinstance(reference, DiskCorpus):
            reference = reference.sample(MOST_REFERENCE_ENTRIES)
        corpus = self._training.like(reference).with_vocabulary(self.corpus.vocabulary)
        return pd.Series(
            npmi_coherence(corpus.counts, self._top_word_ids(n_words)), self._numbers, name="npmi"
        )

    def data_lines(self) -> list[str]:
        return [repr(self.corpus)]

    def page_parts(self) -> list[Html | None]:
        return [page.topics_table(self.summary(1), self.top_words(page.N_WORDS))]

    def _refit(self, method: Method, **options: Any) -> Any:
        return self.model.fit(self.corpus, method, **options)

    def _arguments(self) -> dict[str, Any]:
        return self.model.data(self.corpus)

    def _subject(self) -> str:
        n_topics = self.idata["posterior"].sizes.get("topic")
        topics = f"with {n_topics} topics, " if n_topics else ""
        return f"{topics}fitted to {len(self.corpus):,} documents"

    def _saved_groups(self) -> dict[str, xr.Dataset]:
        return {"corpus": to_dataset(self.corpus)}

    @cached_property
    def _numbers(self) -> pd.Index:
        n_topics = self.idata["posterior"].sizes.get("topic") or len(self._means()["topic_words"])
        return pd.RangeIndex(n_topics, name="topic")

    def _means(self, chain: int | None = None) -> Arrays:
        """A chain's means, by default the best one's, with float32's rounding out of the rows' sums."""
        attrs, traces = self.idata.attrs, self.idata["traces"].dataset
        chain = attrs["best_chain"] if chain is None else chain
        means = self._values("posterior_mean", chain)
        require_topics(self.model, self.corpus, means)
        for name in {"topic_words", "doc_topics", "author_topics"} & means.keys():
            means[name] /= means[name].sum(axis=1, keepdims=True)
        if attrs["method"] == "em" and attrs["objective"] == "log_likelihood":
            means["prior weight"] = np.array(NO_PRIOR)
        if "power" in traces:
            means["tempering power"] = traces["power"].values[chain, -1]
        return means

    def _topics(self, chain: int | None = None) -> np.ndarray:
        """A chain's topics as every table and plot shows them."""
        return self._means(chain)["topic_words"]

    def _topic_draws(self) -> np.ndarray:
        """The best chain's draws of those topics."""
        return self.idata["posterior"].dataset["topic_words"].values[self.idata.attrs["best_chain"]]

    @property
    def _not_anchored(self) -> list[int]:
        """The seeded topics that are not about their seeds."""
        return []

    def _stability(self) -> np.ndarray:
        return stability(self.idata, "topic").values

    def _shares(self) -> np.ndarray:
        require_true(self.model, self.corpus, "doc_topics", "shares")
        return self.model.shares(self.corpus, self._means())

    def _shares_of(self, rows: Any) -> np.ndarray:
        return self._shares()[rows]

    def _by_document(self, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A number for each training document, from a function of some documents' shares."""
        return score(self._shares())

    def _token_shares(self) -> np.ndarray:
        return self.corpus.lengths @ self._shares() / self.corpus.n_tokens

    @property
    def _training(self) -> Corpus:
        """What new documents are matched with."""
        return self.corpus

    def _transform_parts(self, documents: Any) -> Iterator[pd.DataFrame]:
        require_true(self.model, self.corpus, "transform", "new_shares")
        means = self._means()
        for part in _in_memory(documents):
            known, n_unknown = held_out.known_words(self._training, part)
            require_room(
                "Documents times topics", len(known), len(self._numbers), advice="Take a part at a time."
            )
            shares = pd.DataFrame(
                self.model.new_shares(known, self._training, means), known.ids, self._numbers
            )
            shares.attrs["unknown_tokens"] = n_unknown
            yield shares

    def _top_word_ids(self, n: int) -> np.ndarray:
        require_count("n", n)
        topics = self._topics()
        n = min(n, topics.shape[1])
        top = np.sort(np.argpartition(-topics, n - 1, axis=1)[:, :n], axis=1)
        return np.take_along_axis(top, np.argsort(-np.take_along_axis(topics, top, 1), kind="stable"), 1)

    def _for_each_draw(
        self, units: pd.Index, by_unit: Callable[[Arrays], np.ndarray], dtype: Any, memory: float
    ) -> xr.DataArray:
        require_between("memory", memory, 0)
        posterior = self.idata["posterior"]
        shape = posterior.sizes["chain"], posterior.sizes["draw"], len(units)
        if (needed := math.prod(shape) * np.dtype(dtype).itemsize) > memory:
            raise ValueError(
                f"{shape[0]} chains x {shape[1]:,} draws x {shape[2]:,} {units.name}s take "
                f"{needed:.3g} bytes, and the budget is memory={memory:.3g}. Raise it, or keep fewer draws."
            )
        values = np.empty(shape, dtype)
        for index in np.ndindex(shape[:2]):
            values[index] = by_unit(self._values("posterior", *index))
        coords = {
            "chain": posterior["chain"].values,
            "draw": posterior["draw"].values,
            units.name: units.to_numpy(),
        }
        return xr.DataArray(values, coords)


def _in_memory(documents: Any) -> Iterator[Any]:
    """The documents, in parts if they are on disk."""
    return documents.parts() if isinstance(documents, DiskCorpus) else iter([documents])
