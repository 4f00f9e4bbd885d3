"""A topic model fitted to a corpus."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.checks import require_between, require_count
from inference.predictive import hidden_sampler, pointwise_log_likelihood
from inference.results.agreement import stability
from inference.structure import Arrays
from inference.tokens import TokenPattern
from ppl_models import held_out, storage
from ppl_models.coherence import npmi_coherence
from ppl_models.corpus import Corpus

if TYPE_CHECKING:
    from inference.results.diagnosis import Diagnosis
    from ppl_models.topic_model import TopicModel


class TopicFit:
    """The result of `model.fit`, whatever the method.

    Tables of topics are posterior means within the best chain, since chains in different modes would
    average to a blur. Topics are numbered alike everywhere, the most used first.

    Attributes:
        idata: The `xarray.DataTree` that ArviZ takes.
    """

    def __init__(self, model: TopicModel, corpus: Corpus, idata: xr.DataTree) -> None:
        self.model, self.corpus, self.idata = model, corpus, idata
        idata.attrs |= {
            "model": type(model).__name__,
            "priors": json.dumps(asdict(model), default=np.generic.item),
        }

    def __repr__(self) -> str:
        sizes, attrs = self.idata["posterior"].sizes, self.idata.attrs
        return (
            f"<{attrs['model']} with {sizes['topic']} topics, fitted to {sizes['doc']:,} documents by "
            f"{attrs['method']}: {sizes['chain']} x {sizes['draw']:,} draws in {attrs['seconds']:.1f} s>"
            f"\n{attrs['thinning']}".rstrip()
        )

    @property
    def topics(self) -> pd.DataFrame:
        """Topics by words. Rows sum to one."""
        return pd.DataFrame(self._mean("topic_words"), self._numbers, self.corpus.vocabulary, copy=False)

    @property
    def doc_topics(self) -> pd.DataFrame:
        """Documents by topics. Rows sum to one."""
        return pd.DataFrame(self._mean("doc_topics"), self.corpus.ids, self._numbers, copy=False)

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """Each topic's `n` most probable words, topics by rank."""
        words = self.corpus.vocabulary.to_numpy()[self._top_word_ids(n)]
        return pd.DataFrame(words, self._numbers, pd.RangeIndex(1, words.shape[1] + 1, name="rank"))

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        """Each topic's share of the tokens, stability across chains (1 is the same in all) and top words."""
        columns = {
            "share": self.corpus.lengths @ self._mean("doc_topics") / self.corpus.n_tokens,
            "stability": stability(self.idata, "topic").values,
            "words": [" ".join(map(str, words)) for words in self.top_words(n_words).to_numpy()],
        }
        return pd.DataFrame(columns, self._numbers)

    def typical_documents(self, topic: int, n: int = 5) -> pd.DataFrame:
        """The `n` documents with the largest share of a topic, with that share and their metadata."""
        require_count("topic", topic, least=0, most=len(self._numbers) - 1)
        require_count("n", n)
        shares = self.doc_topics[topic][self.corpus.lengths > 0].nlargest(n).rename("share")
        return pd.concat([shares, self.corpus.metadata.loc[shares.index]], axis=1)

    def assignments(self, doc: Any = None) -> pd.DataFrame:
        """Each token's word, likeliest topic and that topic's probability: of one document, or of all.

        Tokens are in reading order where the corpus knows it. `doc` is a document's id.
        """
        if doc is not None and doc not in self.corpus.ids:
            raise KeyError(f"No document has the id {doc!r}.")
        rows = slice(None) if doc is None else np.array([self.corpus.ids.get_loc(doc)])
        corpus, shares, by_word = (
            self.corpus[rows],
            self._mean("doc_topics")[rows],
            self._mean("topic_words").T.copy(),
        )
        position, word = corpus.tokens()
        topic, probability = np.empty(len(word), np.int32), np.empty(len(word))
        step = max(1, 2**16 // shares.shape[1])
        for part in (slice(first, first + step) for first in range(0, len(word), step)):
            weights = shares[position[part]] * by_word[word[part]]
            topic[part], probability[part] = weights.argmax(axis=1), weights.max(axis=1) / weights.sum(axis=1)
        columns = {
            "doc": corpus.ids[position],
            "word": corpus.vocabulary[word],
            "topic": topic,
            "probability": probability,
        }
        return pd.DataFrame(columns).rename_axis("token")

    def draw_assignments(self, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        """Posterior draws of every token's topic, one for each stored draw of the tables."""
        draw_hidden, rng = hidden_sampler(self.model.structure(self.corpus)), np.random.default_rng(seed)
        return self._for_each_draw(lambda tables: draw_hidden(tables, rng)["z"], np.int16, memory).rename("z")

    def log_likelihood(self, memory: float = 1e9) -> xr.DataArray:
        """Each token's log likelihood under each stored draw. It is added to `idata`, for `arviz.loo`."""
        pattern = TokenPattern.find(self.model.structure(self.corpus))
        assert pattern is not None
        values = self._for_each_draw(pointwise_log_likelihood(pattern), np.float32, memory).rename("w")
        self.idata["log_likelihood"] = values.to_dataset()
        return values

    def transform(self, documents: Any) -> pd.DataFrame:
        """The topic shares of new documents: a Corpus, texts, token lists or counts.

        Words that training never saw are left out, and counted in the result's `attrs["unknown_tokens"]`.
        """
        known, n_unknown = held_out.known_words(self.corpus, documents)
        shares = pd.DataFrame(
            held_out.shares(self.model, known, [self._mean("topic_words")])[0], known.ids, self._numbers
        )
        shares.attrs["unknown_tokens"] = n_unknown
        return shares

    def perplexity(self, documents: Any, seed: int | None = 0) -> held_out.Perplexity:
        """Held-out perplexity by document completion, with predictions averaged over the chains.

        A coin toss for each token decides whether it estimates its document's shares, or is scored.
        """
        known, n_unknown = held_out.known_words(self.corpus, documents)
        topics = [self._mean("topic_words", chain) for chain in range(self.idata["posterior"].sizes["chain"])]
        return held_out.perplexity(self.model, known, n_unknown, topics, np.random.default_rng(seed))

    def coherence(self, reference: Any = None, n_words: int = 10) -> pd.Series:
        """Each topic's mean NPMI over pairs of its top words, from -1 to 1.

        Words co-occur when they share a document of `reference`, by default the training corpus.
        """
        require_count("n_words", n_words, least=2)
        corpus = (
            self.corpus
            if reference is None
            else self.corpus.like(reference).with_vocabulary(self.corpus.vocabulary)
        )
        return pd.Series(
            npmi_coherence(corpus.counts, self._top_word_ids(n_words)), self._numbers, name="npmi"
        )

    def diagnose(self) -> Diagnosis:
        """Whether the run can be trusted, in a few sentences and the figures behind them."""
        from inference.results.diagnosis import diagnose

        return diagnose(self.idata)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, the corpus and `idata` to one netCDF file, which `load` and ArviZ read."""
        storage.save(self, path)

    @cached_property
    def _numbers(self) -> pd.Index:
        return pd.RangeIndex(self.idata["posterior"].sizes["topic"], name="topic")

    def _mean(self, name: str, chain: int | None = None) -> np.ndarray:
        rows = self.idata["posterior_mean"][name].values[
            self.idata.attrs["best_chain"] if chain is None else chain
        ]
        return rows / rows.sum(axis=1, keepdims=True, dtype=np.float64)

    def _top_word_ids(self, n: int) -> np.ndarray:
        require_count("n", n)
        topics = self._mean("topic_words")
        n = min(n, topics.shape[1])
        top = np.sort(np.argpartition(-topics, n - 1, axis=1)[:, :n], axis=1)
        return np.take_along_axis(top, np.argsort(-np.take_along_axis(topics, top, 1), kind="stable"), 1)

    def _for_each_draw(
        self, per_token: Callable[[Arrays], np.ndarray], dtype: Any, memory: float
    ) -> xr.DataArray:
        require_between("memory", memory, 0)
        posterior = self.idata["posterior"]
        shape = posterior.sizes["chain"], posterior.sizes["draw"], self.corpus.n_tokens
        if (needed := math.prod(shape) * np.dtype(dtype).itemsize) > memory:
            raise ValueError(
                f"{shape[0]} chains x {shape[1]:,} draws x {shape[2]:,} tokens take {needed:.3g} bytes, "
                f"and the budget is memory={memory:.3g}. Raise it, or fit with fewer draws."
            )
        values, tables = (
            np.empty(shape, dtype),
            {str(name): table.values for name, table in posterior.data_vars.items()},
        )
        for index in np.ndindex(shape[:2]):
            values[index] = per_token({name: table[index] for name, table in tables.items()})
        coords = {
            "chain": posterior["chain"].values,
            "draw": posterior["draw"].values,
            "token": np.arange(shape[2]),
        }
        return xr.DataArray(values, coords)
