"""A topic's words in each group or period of the documents."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from inference.base import require_between, require_count, require_room
from inference.prediction import Mixing
from ppl_models.corpus import Corpus
from ppl_models.topics.formulas import codes_in, complete_column, levels_of, numbers
from ppl_models.topics.naming import Topic
from ppl_models.topics.periods import MOST_PERIODS, Periods
from ppl_models.topics.tables import TopicTables

USUAL_PERIODS, MOST_GROUPS = 6, 200
TINY = 1e-300


class WordingTables(TopicTables):
    """What a topic says, as against how much it is used."""

    def wording(
        self,
        column: Any,
        topic: Topic | None = None,
        n: int = 10,
        *,
        distinctive: bool = False,
        words: Iterable[Any] | None = None,
        periods: int | None = None,
        shrinkage: float = 500.0,
    ) -> pd.DataFrame:
        """A topic's `n` likeliest words in each group of a metadata column, or those of every topic.

        Each row has a word's `probability` in the group, its `overall` one in the topic, and the group's
        expected `tokens` of the topic. If the model has topics for these groups, they are used. Otherwise
        those tokens are counted.

        Args:
            distinctive: Choose the words that set the group apart, by p log(p / overall).
            words: Give these in every group instead.
            periods: Numbers and dates are cut into at most so many equal intervals: by default the model's
                own, or else 6.
            shrinkage: So many tokens of the topic as a whole are added to each group's counts.
        """
        require_count("n", n)
        require_between("shrinkage", shrinkage, 0)
        if not isinstance(corpus := self.corpus, Corpus):
            advice = "Fit documents that are loaded, as in corpus[:10_000]"
            raise ValueError(f"wording needs every token in memory, and this fit was streamed. {advice}.")
        topics = np.arange(len(self._labels)) if topic is None else np.array([self.topic_number(topic)])
        given = None if words is None else _positions(corpus.vocabulary, words)
        rows, group, labels = self._groups_of(column, periods)
        shown = min(n, len(corpus.vocabulary)) if given is None else len(given)
        require_room("Topics times groups times words", len(topics), len(labels), shown, advice="Take fewer.")
        mixing, overall = self._mixing(as_shown=True), self.topics_of()[topics]
        has_own = any(len(each.topics) > 1 for each in mixing.clusters)
        is_modelled = has_own and all(_is_within(each.group[rows], group) for each in mixing.clusters)
        merging, found, tokens = self._merging[:, topics].T, [], []
        for docs in (rows[group == each] for each in range(len(labels))):
            own, sizes = overall, corpus.lengths[docs] @ mixing[docs].shares + TINY
            tokens.append(merging @ sizes)
            if has_own:
                own = _normalised(merging @ (sizes[:, None] * mixing[docs].topics(corpus.lengths[docs])))
            if not is_modelled:
                own = _normalised(merging @ self._expected_counts(mixing, docs) + shrinkage * own)
            score = own * np.log((own + TINY) / (overall + TINY)) if distinctive else own
            top = np.argsort(-score, kind="stable")[:, :n] if given is None else np.tile(given, (len(own), 1))
            found.append([top, *(np.take_along_axis(each, top, 1) for each in (own, overall))])
        top, probability, whole = (np.stack(each, axis=1).ravel() for each in zip(*found, strict=True))
        columns = {
            "topic": self._labels[topics].repeat(len(labels) * shown),
            "group": labels[np.tile(np.arange(len(labels)).repeat(shown), len(topics))],
            "word": corpus.vocabulary[top],
        }
        table = pd.DataFrame(columns | {"probability": probability, "overall": whole})
        table["tokens"] = np.transpose(tokens).repeat(shown)
        table.attrs["source"] = "model" if is_modelled else "counts"
        return table

    def _groups_of(self, column: Any, periods: int | None) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """The documents with tokens, the group of each, and the groups' labels. No group is empty."""
        rows = np.flatnonzero(self.corpus.lengths)
        metadata = self.corpus.metadata.iloc[rows]
        values = complete_column(metadata, column)
        if numbers(values) is None:
            if periods is not None:
                raise ValueError(f"periods is for numbers and dates, and {column!r} has categories.")
            if len(levels := levels_of(values)) > MOST_GROUPS:
                raise ValueError(f"{column!r} has {len(levels):,} groups, and the limit is {MOST_GROUPS}.")
            return rows, codes_in(levels, values), levels
        if periods is None and hasattr(self.model, "periods_of") and self.model.time == column:
            cut = self.model.periods_of(self.corpus)
        else:
            periods = USUAL_PERIODS if periods is None else periods
            require_count("periods", periods, most=MOST_PERIODS)
            cut = Periods.of(metadata, column, periods)
        used, group = np.unique(cut.codes(metadata), return_inverse=True)
        return rows, group, cut.labels[used]

    def _expected_counts(self, mixing: Mixing, docs: np.ndarray) -> np.ndarray:
        """Topics as fitted, by words: these documents' tokens, each shared out by its topics' posterior."""
        counts, own = self.corpus.counts[docs], mixing[docs]
        doc, word, times = np.repeat(range(len(docs)), np.diff(counts.indptr)), counts.indices, counts.data
        if self._reader.program.switches and not own.is_mixture:
            # A token that a background may have made counts for less.
            odds = own.probabilities(counts) / self._mixing()[docs].probabilities(counts)
            times = times * odds * (times.sum() / (times @ odds))
        total = np.zeros((counts.shape[1], len(self._merging)))
        for part in own.spans(len(word)):
            np.add.at(total, word[part], times[part, None] * own.token_topics(doc[part], word[part]))
        return total.T


def _positions(vocabulary: pd.Index, words: Iterable[Any]) -> np.ndarray:
    wanted = [words] if isinstance(words, str) else list(dict.fromkeys(words))
    if not wanted:
        raise ValueError("words needs at least one word.")
    if unknown := [word for word in wanted if word not in vocabulary]:
        raise ValueError(f"The vocabulary lacks {unknown}.")
    return vocabulary.get_indexer(pd.Index(wanted))


def _is_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each inner group lies in one outer group."""
    return bool(pd.Series(outer).groupby(inner).nunique().max() == 1)


def _normalised(table: np.ndarray) -> np.ndarray:
    return table / table.sum(axis=1, keepdims=True)
