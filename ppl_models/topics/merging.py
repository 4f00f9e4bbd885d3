"""Topics that a user has joined, as a view of the fit that has them apart."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.prediction import Mixing
from inference.reading import Problem
from inference.structure import ZERO
from ppl_models.corpus import Corpus
from ppl_models.topics.descriptions import TopicDescriptions
from ppl_models.topics.naming import Names, Topic, checked, counterparts
from ppl_models.topics.tables import TopicTables

if TYPE_CHECKING:
    from inference.results import Diagnosis

GROUP = "merged_topics"
AS_THEY_WERE = ("predict",)
"""A model's own methods whose answers mention no topic."""

type Parts = list[list[int]]
"""For each topic as shown, the fitted ones that it is made of."""
type Merges = Mapping[str, Iterable[Topic]] | Iterable[Iterable[Topic]]


def joined(fit: TopicTables, merges: Merges) -> tuple[Parts, Names]:
    """Each group takes the place of its first topic, and the later topics move up."""
    if isinstance(merges, str) or not isinstance(merges, Iterable):
        raise TypeError(f'Give topics to merge as in {{"economy": [2, 5]}}, not {reprlib.repr(merges)}.')
    parts, names = dict(enumerate(fit._parts)), dict(enumerate(fit.topic_names))
    taken: set[int] = set()
    for name, topics in merges.items() if isinstance(merges, Mapping) else ((None, each) for each in merges):
        if isinstance(topics, str) or not isinstance(topics, Iterable):
            raise TypeError(
                f'Each group is a list of topics, as in {{"economy": [2, 5]}} or [[2, 5]], not {topics!r}.'
            )
        numbers = sorted(map(fit.topic_number, topics))
        if len(numbers) < 2:
            raise ValueError(
                f"A merge needs at least two topics, not {len(numbers)}. To name one, use `named`."
            )
        for number in numbers:
            if number in taken:
                raise ValueError(f"Topic {fit._labels.tolist()[number]!r} is listed twice.")
            taken.add(number)
        parts[numbers[0]] = sorted(part for number in numbers for part in parts.pop(number))
        names[numbers[0]] = name
    if not taken:
        raise ValueError('There is nothing to merge. Give topics as in {"economy": [2, 5]}.')
    return [parts[number] for number in sorted(parts)], checked([names[number] for number in sorted(parts)])


class MergedTopics(TopicDescriptions):
    """Shares are added up, and topics averaged by their tokens, within each chain and each draw.

    Attributes:
        unmerged: The fit with its topics apart. `idata`, `diagnose` and the program's sites are about those.
    """

    def __init__(self, unmerged: Any, parts: Parts, names: Names) -> None:
        self.unmerged, self._groups, self._names = unmerged, parts, list(names)
        self.model, self.corpus, self.idata = unmerged.model, unmerged.corpus, unmerged.idata
        self._shown = None

    @classmethod
    def restored(cls, unmerged: Any, group: xr.Dataset) -> Self:
        return cls(unmerged, json.loads(group.attrs["parts"]), json.loads(group.attrs["names"]))

    def __getattr__(self, name: str) -> Any:
        """What only some models' fits have."""
        if hasattr(type(self), name):
            return object.__getattribute__(self, name)
        if name.startswith("_") or not hasattr(type(vars(self).get("unmerged")), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name == "author_topics":
            return self._summed(self.unmerged.author_topics)
        if name == "iter_doc_topics":
            return lambda: map(self._summed, self.unmerged.iter_doc_topics())
        if name in AS_THEY_WERE:
            return getattr(self.unmerged, name)
        raise AttributeError(f"{name} is about the topics as they were fitted. Use fit.unmerged.{name}.")

    @property
    def topic_names(self) -> list[str | None]:
        return list(self._names)

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        """With each topic's `parts`, as `unmerged` calls them, and a model's own columns where they agree."""
        summary, apart = super().summary(n_words), self.unmerged.summary(1)
        for place, name in enumerate(apart.columns.difference(summary.columns, sort=False)):
            found = (apart[name].iloc[parts].unique() for parts in self._groups)
            summary.insert(place, name, [each[0] if len(each) == 1 else np.nan for each in found])
        parts = [tuple(apart.index[each].tolist()) for each in self._groups]
        summary.insert(0, "parts", pd.Series(parts, summary.index))
        return summary

    def topics_of(self, chain: int | None = None) -> np.ndarray:
        chain = self._best if chain is None else chain
        return self._weighted(self.unmerged.topics_of(chain), self._sizes(chain))

    def topic_draws(self) -> np.ndarray:
        draws, sizes = self.unmerged.topic_draws(), []
        if isinstance(self.corpus, Corpus):
            sizes = [self.corpus.lengths @ each for each in self.unmerged.share_draws(self._best, len(draws))]
        if len(sizes) != len(draws):
            sizes = [self._sizes(self._best)] * len(draws)
        return np.array([self._weighted(*each) for each in zip(draws, sizes, strict=True)], draws.dtype)

    def share_priors(self) -> np.ndarray | None:
        priors = self.unmerged.share_priors()
        return None if priors is None else self._added_up(priors)

    def with_idata(self, idata: xr.DataTree) -> Self:
        return type(self)(self.unmerged.with_idata(idata), self._groups, self._names)

    def extend(self, draws: int, **options: Any) -> Self:
        longer = self.unmerged.extend(draws, **options)
        places = counterparts(self.unmerged.topics_of(), longer.topics_of())
        return type(self)(longer, [sorted(places[each].tolist()) for each in self._groups], self._names)

    def diagnose(self) -> Diagnosis:
        diagnosis = self.unmerged.diagnose()
        note = "This is about the topics as they were fitted, which `summary` lists as `parts`."
        return replace(diagnosis, sentences=(*diagnosis.sentences, note))

    def arguments(self) -> dict[str, Any]:
        return self.unmerged.arguments()

    def plate_problem(self) -> tuple[Problem, bool]:
        return self.unmerged.plate_problem()

    def saved_groups(self) -> dict[str, xr.Dataset]:
        attrs = {"parts": json.dumps(self._groups), "names": json.dumps(self._names)}
        return self.unmerged.saved_groups() | {GROUP: xr.Dataset(attrs=attrs)}

    def groups_for_draws(self) -> dict[str, xr.Dataset]:
        return self.unmerged.groups_for_draws()

    def _with_names(self, names: Names) -> Self:
        return type(self)(copy(self.unmerged), self._groups, names)

    @property
    def _parts(self) -> Parts:
        return self._groups

    @property
    def _numbers(self) -> pd.Index:
        return pd.RangeIndex(len(self._groups), name="topic")

    @cached_property
    def _merging(self) -> np.ndarray:
        merging = np.zeros((sum(map(len, self._groups)), len(self._groups)))
        for topic, parts in enumerate(self._groups):
            merging[parts, topic] = 1
        return merging

    def _added_up(self, by_topic: np.ndarray) -> np.ndarray:
        return by_topic @ self._merging

    def _summed(self, table: pd.DataFrame) -> pd.DataFrame:
        summed = pd.DataFrame(self._added_up(table.to_numpy()), table.index, self._labels)
        summed.attrs = table.attrs
        return summed

    def _weighted(self, topics: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        merged = topics[[parts[0] for parts in self._groups]]
        for topic, parts in enumerate(self._groups):
            if len(parts) > 1:
                merged[topic] = np.average(topics[parts], axis=0, weights=sizes[parts].clip(ZERO))
        return merged

    @cached_property
    def _sizes(self) -> Callable[[int], np.ndarray]:
        """A chain's shares of the tokens, by topics as fitted."""
        return cache(self.unmerged._token_shares)

    def _shares(self, chain: int | None = None) -> np.ndarray:
        return self._added_up(self.unmerged._shares(chain))

    def _share_draws(self, chain: int, n: int) -> Iterator[np.ndarray]:
        return map(self._added_up, self.unmerged._share_draws(chain, n))

    def _token_shares(self, chain: int | None = None) -> np.ndarray:
        return self._added_up(self._sizes(self._best if chain is None else chain))

    def _topic_shares(self, topic: int) -> np.ndarray:
        return np.sum([self.unmerged._topic_shares(part) for part in self._groups[topic]], axis=0)

    def _stability(self) -> np.ndarray:
        """A topic that was left alone keeps its figure. A consensus has no chains, so it averages them."""
        apart = self.unmerged._stability()
        if self.draws.shape[0] == 1:
            return self._weighted(apart[:, None], self._sizes(0))[:, 0]
        pairs = zip(self._groups, self._stability_as_shown(), strict=True)
        return np.array([apart[parts[0]] if len(parts) == 1 else own for parts, own in pairs])

    @property
    def _training(self) -> Corpus:
        return self.unmerged._training

    @property
    def _reader(self) -> Any:
        return self.unmerged._reader

    def _mixing(self, chain: int | None = None, as_shown: bool = False) -> Mixing:
        return self.unmerged._mixing(chain, as_shown)

    def _inferred(self, documents: Any, chain: int | None = None) -> Mixing:
        return self.unmerged._inferred(documents, chain)
