"""The tokens in the order that the tuned kernels visit them, and what those kernels share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from inference.backends.gibbs.merging import can_drop_topics, merged_numbers, round_at
from inference.base.compiled import fresh_seed
from inference.base.lanes import pad_rows
from inference.structure.graph import Arrays, Table
from inference.summing.token_sweep import LOOK_AHEAD, group_and_shuffle
from inference.summing.tokens import Priors, TokenPattern, spans

TOKENS_PER_CALL = 2**20


class TokenStream:
    """The tokens, document by document."""

    def __init__(self, pattern: TokenPattern) -> None:
        self.pattern = pattern
        self.starts = np.r_[0, np.cumsum(np.bincount(pattern.doc, minlength=pattern.n_docs))]
        self.order = group_and_shuffle(pattern.doc, self.starts)
        self.word = np.pad(pattern.word[self.order], (0, LOOK_AHEAD))
        self.frequency = np.bincount(pattern.word, minlength=pattern.n_words)
        self.spans = spans(self.starts, TOKENS_PER_CALL)

    @property
    def fits_float32(self) -> bool:
        """Whether every count of a word or a document is a whole number that float32 holds."""
        return bool(max(self.frequency.max(), np.diff(self.starts).max()) < 2**24)


class TokenKernel(ABC):
    """Samples p(topic k) ∝ (n_dk + alpha_k) (n_kw + eta_w) / (n_k + sum of eta), less the token itself."""

    def __init__(self, stream: TokenStream, hidden: Arrays) -> None:
        self.stream, self.pattern = stream, stream.pattern
        self._merges, self._round = can_drop_topics(self.pattern), 0
        self._priors_for: tuple = (None, None, None)
        self.move_to(hidden[self.pattern.choice.name])

    def move_to(self, topics: np.ndarray) -> None:
        """Take each token's topic, in the data's order."""
        self._start_from(topics[self.stream.order])

    def _start_from(self, topics: np.ndarray) -> None:
        """Take each token's topic, in the stream's order, and count."""
        self.topic = topics.astype(np.uint16)
        self.totals = pad_rows(np.bincount(self.topic, minlength=self.pattern.n_topics), np.float64)

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        wanted = tables[self.pattern.shares.name], tables[self.pattern.topics.name], warmth
        if self._merges and warmth < 1 and round_at(warmth) > self._round:
            self._round, name = round_at(warmth), self.pattern.topics.name
            self._start_from(merged_numbers(self.counts()[name], tables[name].prior[:1])[self.topic])
        if wanted != self._priors_for:
            self._priors, self._priors_for = self.pattern.priors(tables, warmth), wanted
        for span in self.stream.spans:
            self._sweep_documents(span, self._priors, fresh_seed(rng))
            yield

    def hidden(self) -> Arrays:
        topics = np.empty(len(self.topic), np.int32)
        topics[self.stream.order] = self.topic
        return {self.pattern.choice.name: topics}

    def history(self) -> Arrays:
        """What the next sweep depends on beside the topics."""
        return {"round": np.array(self._round)}

    def recall(self, history: Arrays) -> None:
        self._round = int(history["round"])

    @abstractmethod
    def counts(self) -> dict[str, Any]: ...

    @abstractmethod
    def _sweep_documents(self, span: tuple[int, int], priors: Priors, seed: np.uint64) -> None: ...
