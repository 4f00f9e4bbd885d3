"""A topic model fitted to a corpus."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from inference.base import require_count, require_room
from inference.prediction import Mixing
from inference.running import Method
from inference.structure import Arrays, UnsupportedProgram
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import to_dataset
from ppl_models.display.markup import Html, note
from ppl_models.display.style import counted
from ppl_models.streaming import DiskCorpus
from ppl_models.subclasses import MissingCode
from ppl_models.topics import held_out, page
from ppl_models.topics.descriptions import TopicDescriptions
from ppl_models.topics.effects import EffectTables
from ppl_models.topics.held_out import NewDocuments
from ppl_models.topics.merging import MergedTopics, Merges, joined
from ppl_models.topics.wording import WordingTables


class TopicFit(TopicDescriptions, EffectTables, WordingTables):
    """Tables are posterior means within the best chain, since different modes would average to a blur.

    Topics are numbered alike everywhere, the most used first.
    """

    @property
    def topics(self) -> pd.DataFrame:
        """Topics by words. Rows sum to one. Groups' own topics are averaged by their tokens."""
        return pd.DataFrame(self.topics_of(), self._labels, self.corpus.vocabulary, copy=False)

    @property
    def doc_topics(self) -> pd.DataFrame:
        """Documents by topics. Rows sum to one."""
        return pd.DataFrame(self._shares(), self.corpus.ids, self._labels, copy=False)

    def consensus(self, seed: int | None = 0) -> Any:
        """The topics that recur in most of the chains, as a fit. A last topic pools the rest."""
        return self.model.consensus_of(self, seed)

    def merged(self, topics: Merges) -> MergedFit:
        """The same fit with some topics shown as one. Its predictions stay those of the topics apart.

        Args:
            topics: As in `{"economy": [2, 5]}`, or `[[2, 5]]` for no name. A group takes the place of its
                first topic, and later topics move up.
        """
        unmerged = self.unmerged if isinstance(self, MergedFit) else self
        return MergedFit(unmerged._with_names(unmerged.topic_names), *joined(self, topics))

    def rank(self, query: str | Iterable[str] | Corpus, n: int = 10) -> pd.DataFrame:
        """The `n` documents most likely to produce a query, a text or list of words, with metadata."""
        require_count("n", n)
        counts = held_out.one_query(self._training, query).counts
        scores = self._by_document(lambda mixing: np.log(mixing.of_words(counts.indices)) @ counts.data)
        return held_out.best_documents(self.corpus, scores, "log_likelihood", n)

    def assignments(self, doc: Hashable = None) -> pd.DataFrame:
        """Each token's word, likeliest topic and that topic's probability: of one document, or of all.

        Tokens are in reading order where the corpus knows it. `doc` is a document's id.
        """
        rows = slice(None) if doc is None else self._row_of(doc)
        corpus, mixing = self.corpus[rows], self._mixing_of(rows)
        position, word = corpus.tokens()
        exact = self._given_evidence(rows)
        topic, probability = np.empty(len(word), np.int32), np.empty(len(word))
        for part in mixing.spans(len(word)):
            weights = mixing.token_topics(position[part], word[part]) if exact is None else exact[part]
            weights = self._added_up(weights)
            topic[part], probability[part] = weights.argmax(axis=1), weights.max(axis=1)
        columns = {
            "doc": corpus.ids[position],
            "word": corpus.vocabulary[word],
            "topic": self._labels.to_numpy()[topic] if any(self.topic_names) else topic,
            "probability": probability,
        }
        return pd.DataFrame(columns).rename_axis("token")

    def draw_assignments(self, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        """Posterior draws of the hidden topics, one for each stored draw of the tables."""
        documents, rng = self._reader.fitted, np.random.default_rng(seed)
        program, (doc, word) = documents.program, self.corpus.tokens()
        if not program.topic:
            raise ValueError(f"{type(self.model).__name__} has no hidden topics.")
        if program.has_evidence:
            return self.draw_hidden(program.topic.name, seed=seed, memory=memory)
        units = self.corpus.ids if program.is_mixture else pd.RangeIndex(len(doc), name="token")
        return self._by_draw(
            program.topic.name,
            units,
            lambda values: documents.given(values).draw_topics(doc, word, rng).astype(np.int16),
            memory,
        )

    def log_likelihood(self, memory: float = 1e9) -> xr.DataArray | xr.Dataset:
        """Each token's log likelihood under each stored draw, added to `idata` for `arviz.loo`.

        Tokens that share a hidden draw, as a mixture's do, are not independent. There it is each document's.
        """
        program = self._reader.program
        if program.has_evidence:
            return super().log_likelihood(memory)
        units, of_draw = held_out.pointwise(self._reader)
        values = self._by_draw(
            program.word.name, units, lambda each: of_draw(each).astype(np.float32), memory
        )
        self.idata["log_likelihood"] = values.to_dataset()
        return values

    def transform(self, documents: NewDocuments) -> pd.DataFrame:
        """The topic shares of new documents: a Corpus, a DiskCorpus, texts, token lists or counts.

        Words that training never saw are left out, and counted in the result's `attrs["unknown_tokens"]`.
        """
        parts = list(self._transform_parts(documents))
        shares = pd.concat(parts)
        shares.attrs["unknown_tokens"] = sum(part.attrs["unknown_tokens"] for part in parts)
        return shares

    def perplexity(self, documents: NewDocuments, seed: int | None = 0) -> held_out.Perplexity:
        """Held-out perplexity by document completion, with predictions averaged over the chains.

        A coin toss for each token decides whether it estimates its document's shares, or is scored.
        """
        rng, totals = np.random.default_rng(seed), []
        for part in _in_memory(documents):
            halves = held_out.Completion(self._training, part, rng)
            mean, counts = self.completions(halves).mean(axis=0), halves.unseen.counts
            totals.append((np.sum(counts.data * np.log(mean)), halves.unseen.n_tokens, halves.n_unknown))
        return held_out.Perplexity.of(*map(sum, zip(*totals, strict=True)))

    def completions(self, halves: held_out.Completion) -> np.ndarray:
        """Chains by the unseen half's non-zero counts: their probabilities given the seen half."""
        seen, chains = self._new(halves.seen), range(self.draws.shape[0])
        return np.array([self._inferred(seen, chain).probabilities(halves.unseen.counts) for chain in chains])

    def document_log_likelihood(
        self, documents: NewDocuments, particles: int = 100, seed: int | None = 0
    ) -> pd.Series:
        """log P(words given the length and globals) for new documents, their shares integrated out.

        The estimate of P is unbiased, and more `particles` steady it. Unknown words are left out.
        """
        require_count("particles", particles, most=10**6)
        corpus, n_unknown = held_out.known_words(self._training, documents)
        mixing = self._new(corpus).inferred(self._means(), np.random.default_rng(seed), particles)
        values = pd.Series(mixing.log_likelihood, corpus.ids, name="log_likelihood")
        values.attrs["unknown_tokens"] = n_unknown
        return values

    def word_topics(self, document: Hashable | Corpus, words: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """A document's shares, and the likeliest topic in it of some words, given by their positions.

        It is a training document's id, or a corpus of one new document.
        """
        if isinstance(document, Corpus):
            mixing = self._inferred(self._new(held_out.known_words(self._training, document)[0]))
        else:
            mixing = self._mixing_of(self._row_of(document))
        words = np.asarray(words, int)
        weights = self._added_up(mixing.token_topics(np.zeros_like(words), words))
        return self._added_up(mixing.shares[0]), weights.argmax(axis=1)

    @property
    def not_anchored(self) -> list[int]:
        """The seeded topics that are not about their seeds."""
        return []

    def data_lines(self) -> list[str]:
        return [repr(self.corpus)]

    def page_parts(self) -> list[Html | None]:
        try:
            return [page.topics_table(self.summary(1), self.top_words(page.N_WORDS))]
        except (UnsupportedProgram, MissingCode) as refusal:
            return [note(str(refusal))]

    def refit(self, method: Method, **options: Any) -> Any:
        return self.model.fit(self.corpus, method, **options)

    def arguments(self) -> dict[str, Any]:
        return self.model.data(self.corpus)

    def caption(self) -> str:
        topics = ""
        with suppress(UnsupportedProgram, MissingCode):
            topics = f"with {len(self._numbers)} topics, "
        return f"{topics}fitted to {len(self.corpus):,} documents"

    def saved_groups(self) -> dict[str, xr.Dataset]:
        return {"corpus": to_dataset(self.corpus)} | self._shown_groups()

    def _row_of(self, doc: Hashable) -> np.ndarray:
        if doc not in self.corpus.ids:
            raise KeyError(f"No document has the id {doc!r}.")
        return np.array([self.corpus.ids.get_loc(doc)])

    def _mixing_of(self, rows: Any) -> Mixing:
        return self._mixing()[rows]

    def _given_evidence(self, rows: Any) -> np.ndarray | None:
        """The topics' probabilities for these documents' tokens, where more than its word bears on each."""
        program = self._reader.program
        if not (program.has_evidence and program.topic) or program.is_mixture:
            return None
        if self.problem.factors.responses:  # They tie a document's tokens together, and its shares show them.
            return None
        whole = self.fitted.conditional.probabilities(self._means())[1][program.topic.name]
        return whole[np.isin(self.corpus.tokens()[0], np.arange(len(self.corpus))[rows])]

    def _by_document(self, score: Callable[[Mixing], np.ndarray]) -> np.ndarray:
        """A number for each training document."""
        return score(self._mixing())

    def _new_parts(self, documents: NewDocuments) -> Iterator[tuple[Corpus, Mixing, int]]:
        """Each part's documents in the known words, their mixing, and their number of unknown tokens."""
        for known, n_unknown in self._known_parts(documents):
            yield known, self._inferred(self._new(known)), n_unknown

    def _known_parts(self, documents: NewDocuments) -> Iterator[tuple[Corpus, int]]:
        for part in _in_memory(documents):
            known, n_unknown = held_out.known_words(self._training, part)
            require_room(
                "Documents times topics", len(known), len(self._numbers), advice="Take a part at a time."
            )
            yield known, n_unknown

    def _transform_parts(self, documents: NewDocuments) -> Iterator[pd.DataFrame]:
        for known, mixing, n_unknown in self._new_parts(documents):
            shares = pd.DataFrame(self._added_up(mixing.shares), known.ids, self._labels)
            shares.attrs["unknown_tokens"] = n_unknown
            yield shares

    def _by_draw(
        self, name: str, units: pd.Index, by_unit: Callable[[Arrays], np.ndarray], memory: float
    ) -> xr.DataArray:
        found = self.fitted.for_each_draw(
            lambda values: {name: by_unit(values)}, np.random.default_rng(0), memory
        )
        coords = {dim: self.idata["posterior"][dim].values for dim in ("chain", "draw")}
        return xr.DataArray(found[name], coords | {units.name: units.to_numpy()}, name=name)


class MergedFit(MergedTopics, TopicFit):
    """What `merged` returns. `unmerged` is the fit with its topics apart."""

    def assignments(self, doc: Hashable = None) -> pd.DataFrame:
        if doc is None and isinstance(self.corpus, DiskCorpus):
            return self.unmerged.assignments()  # It refuses, and says why.
        return super().assignments(doc)

    def draw_assignments(self, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        drawn = self.unmerged.draw_assignments(seed, memory)
        return drawn.copy(data=self._merging.argmax(axis=1).astype(drawn.dtype)[drawn.values])

    def log_likelihood(self, memory: float = 1e9) -> xr.DataArray | xr.Dataset:
        return self.unmerged.log_likelihood(memory)

    def consensus(self, seed: int | None = 0) -> Any:
        return self if self.idata.attrs["kind"] == "consensus" else super().consensus(seed)

    def refit(self, method: Method, **options: Any) -> Any:
        return self.unmerged.refit(method, **options)

    def caption(self) -> str:
        return f"{self.unmerged.caption()}, merged into {counted(len(self._numbers), 'topic')}"

    @property
    def not_anchored(self) -> list[int]:
        adrift = self.unmerged.not_anchored
        return [topic for topic, parts in enumerate(self._parts) if set(parts) <= set(adrift)]

    def _mixing_of(self, rows: Any) -> Mixing:
        return self.unmerged._mixing_of(rows)

    def _by_document(self, score: Callable[[Mixing], np.ndarray]) -> np.ndarray:
        return self.unmerged._by_document(score)


def _in_memory(documents: NewDocuments) -> Iterator[Any]:
    """The documents, in parts if they are on disk."""
    return documents.parts() if isinstance(documents, DiskCorpus) else iter([documents])
