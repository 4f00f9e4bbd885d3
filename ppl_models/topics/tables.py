"""A topic fit's topics and shares, found from its program."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import require_count
from inference.prediction import Documents, Mixing
from inference.results import evenly, group_variables, stability
from inference.structure import NO_PRIOR, Arrays, UnsupportedProgram
from ppl_models.corpus import Corpus
from ppl_models.fit import Fit
from ppl_models.left_out import MissingDraws
from ppl_models.subclasses import MissingCode, is_ours, settings_json
from ppl_models.topics.naming import (
    NAMES,
    Names,
    NewNames,
    Topic,
    checked,
    counterparts,
    labels_of,
    number_of,
    renamed,
)
from ppl_models.topics.reading import Reader

SHOWN = "topic_tables"
"""The saved group with what a program implies, for where its code or its draws are missing."""
MOST_DRAWS = 200
"""Behind a table that is computed from the unknowns."""
MOST_TOPIC_DRAWS = 30
"""Behind the computed topics with which new documents are read."""
_COSTLY = "_reader", "_averaged", "problem"
"""The caches that no name bears on."""


def is_zoo(model: object) -> bool:
    """Whether it is one of our models, whose sites are named for what they are."""
    return is_ours(type(model)) and "program" not in vars(model)


class TopicTables(Fit):
    """Tables are posterior means within one chain, by default the best."""

    def __init__(self, model: Any, corpus: Any, idata: xr.DataTree, shown: xr.Dataset | None = None) -> None:
        super().__init__(model, idata)
        self.corpus, self._shown = corpus, shown
        idata.attrs["priors"] = settings_json(vars(model).get("_settings", model))

    def topics_of(self, chain: int | None = None) -> np.ndarray:
        """A chain's topics, as every table and plot shows them."""
        chain = self._best if chain is None else chain
        return self._table("topic_words", chain, lambda: self._derived_topics(chain))

    def topic_draws(self) -> np.ndarray:
        """The best chain's draws of those topics."""
        if name := self._topics_site:
            return self.idata["posterior"].dataset[name].values[self._best]
        draws, given = self.draws.spaced(MOST_DRAWS, self._best), self._reader.shown.given
        return np.array([given(values).topics(self._training.lengths) for values in draws], np.float32)

    def share_draws(self, chain: int | None = None, n: int = MOST_DRAWS) -> Iterator[np.ndarray]:
        """Up to `n` evenly spaced draws of `doc_topics` in a chain, or its mean alone if there are none."""
        chain = self._best if chain is None else chain
        require_count("chain", chain, least=0, most=self.draws.shape[0] - 1)
        require_count("n", n)
        if not self.has_draws:
            warnings.warn(
                "This fit was saved with draws=False, so its mean shares stand in for their draws. Intervals "
                "from them are too narrow, and correlations too strong. Save it with its draws for those.",
                stacklevel=2,
            )
        return self._share_draws(chain, n)

    def named(self, names: NewNames) -> Self:
        """The same fit with names for its topics, which tables, plots and saved files then use.

        Args:
            names: As in `{0: "war"}`, or a list with one for each topic. None takes a name away.
        """
        return self._with_names(renamed(self.topic_names, names, self.topic_number))

    @property
    def topic_names(self) -> list[str | None]:
        """Each topic's name, or None where it goes by its number."""
        given = self.idata.attrs.get(NAMES)
        first = list(getattr(self.model, NAMES, None) or ()) if given is None else json.loads(given)
        return first + [None] * (len(self._numbers) - len(first))

    def topic_number(self, topic: Topic) -> int:
        """The position of a topic, given its name or its number."""
        return number_of(topic, self.topic_names)

    def extend(self, draws: int, **options: Any) -> Self:
        """The fit that asking for `draws` more in each chain would have given. This one stays as it is.

        Gibbs and NUTS carry on from where they ended. Options such as `workers` are `infer`'s.
        """
        longer = super().extend(draws, **options)
        if NAMES not in self.idata.attrs:
            return longer
        # A longer run may number its topics differently.
        names = self.topic_names
        return longer._with_names([names[old] for old in counterparts(longer.topics_of(), self.topics_of())])

    def groups_for_draws(self) -> dict[str, xr.Dataset]:
        """The tables that are averages over the draws, or that allow for their spread."""
        with suppress(UnsupportedProgram, MissingCode):
            is_plain = is_zoo(self.model)
            shown = xr.Dataset() if is_plain and self._has_table("topic_words") else self._topics_by_chain()
            if isinstance(self.corpus, Corpus) and not (is_plain and self._has_table("doc_topics")):
                shares = np.array([self._shares(chain) for chain in range(self.draws.shape[0])])
                shown["shares_by_chain"] = ("chain", "doc", "topic"), shares
            return {SHOWN: shown.assign(stability=("topic", self._stability()))}
        return {}

    def with_idata(self, idata: xr.DataTree) -> Self:
        other = super().with_idata(idata)
        other._shown = None
        return other

    @property
    def is_mixture(self) -> bool:
        """Whether each document has one topic for all its words."""
        return self._reader.program.is_mixture

    def share_priors(self) -> np.ndarray | None:
        """Documents by topics: the concentrations of their shares, if a Dirichlet gives those."""
        documents = self._new(self._training)
        if (
            documents.program.cluster
            or documents.program.draws_documents
            or not documents.has_dirichlet_shares
        ):
            return None
        return documents.prior(self._means(), {})

    @property
    def _training(self) -> Corpus:
        """What new documents are matched with."""
        return self.corpus

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.model, self._training)

    @property
    def _best(self) -> int:
        return int(self.idata.attrs["best_chain"])

    @cached_property
    def _numbers(self) -> pd.Index:
        return pd.RangeIndex(len(self.topics_of()), name="topic")

    @property
    def _labels(self) -> pd.Index:
        """What tables call the topics."""
        return labels_of(self.topic_names)

    def _with_names(self, names: Names) -> Self:
        other = copy(self)
        vars(other).update({name: each for name, each in vars(self).items() if name in _COSTLY})
        other.idata = self.idata.copy()
        other.idata.attrs = self.idata.attrs | {NAMES: json.dumps(checked(names))}
        return other

    @property
    def _merging(self) -> np.ndarray:
        """Topics as fitted, which `_mixing` and `_inferred` have, by topics as shown: ones and zeros."""
        return np.eye(len(self._numbers))

    @property
    def _parts(self) -> list[list[int]]:
        """The columns of `_merging`, as lists."""
        return [[topic] for topic in self._numbers]

    def _added_up(self, by_topic: np.ndarray) -> np.ndarray:
        """From topics as fitted to topics as shown, along the last axis."""
        return by_topic

    def _topic_shares(self, topic: int) -> np.ndarray:
        return self._shares()[:, topic]

    def _to_average(self, most: int, chain: int) -> list[Arrays]:
        if self.has_draws:
            return self.draws.spaced(most, chain)
        warnings.warn(
            "This fit was saved with draws=False, so what would be an average over its draws is taken at "
            "their mean. That is only an approximation. Save it with its draws for the same answers.",
            stacklevel=2,
        )
        return [self._means(chain)]

    def _share_draws(self, chain: int, n: int) -> Iterator[np.ndarray]:
        if not self.has_draws:
            return iter([self._shares(chain)])
        is_stored = self._has_table("doc_topics")
        if not (is_stored and is_zoo(self.model)):
            with suppress(UnsupportedProgram, MissingCode):
                documents = self._reader.shown
                return (self._mixing_at(documents, each).shares for each in self.draws.spaced(n, chain))
        if not is_stored:
            return iter([self._shares(chain)])
        stored = group_variables(self.idata, "posterior")["doc_topics"].values[chain]
        draws = (stored[place].astype(float) for place in evenly(len(stored), min(n, len(stored))))
        return (each / each.sum(axis=1, keepdims=True) for each in draws)

    def _means(self, chain: int | None = None) -> Arrays:
        """A chain's means, with float32's rounding out of the sums of rows of probabilities."""
        means = self.draws.means(self._best if chain is None else chain)
        for table in (each for each in means.values() if np.ndim(each) > 1):
            if np.abs((sums := table.sum(axis=-1, keepdims=True)) - 1).max() < 1e-3:
                table /= sums
        return means

    def _mixing(self, chain: int | None = None, as_shown: bool = False) -> Mixing:
        """That of the training documents. What is not linear in the unknowns is averaged over the draws."""
        program, chain = self._reader.program, self._best if chain is None else chain
        mixing_at = partial(self._mixing_at, self._reader.shown if as_shown else self._reader.fitted)
        place = chain, as_shown and bool(program.switches)
        has_own_weights = program.is_mixture and program.topic and program.topic.is_by_document
        if has_own_weights or any(each.is_computed for each in program.draws):
            if place not in self._averaged:
                self._averaged[place] = Mixing.mean(map(mixing_at, self._to_average(MOST_DRAWS, chain)))
            return self._averaged[place]
        return mixing_at(self._means(chain))

    @cached_property
    def _averaged(self) -> dict[tuple[int, bool], Mixing]:
        return {}

    def _mixing_at(self, documents: Documents, values: Arrays) -> Mixing:
        program, mixing = self._reader.program, documents.given(values)
        top = program.topic if program.is_mixture else program.cluster
        if not (program.has_evidence and top):
            return mixing
        posterior = self.fitted.conditional.probabilities(values)[1][top.name]
        if program.is_mixture:
            return replace(mixing, clusters=[replace(mixing.clusters[0], shares=posterior)])
        return Mixing([replace(each, weight=p) for each, p in zip(mixing.clusters, posterior.T, strict=True)])

    def _new(self, corpus: Corpus) -> Documents:
        means = group_variables(self.idata, "posterior_mean")
        return self._reader.new(corpus, {name: each.shape[1:] for name, each in means.items()})

    def _inferred(self, documents: Documents, chain: int | None = None) -> Mixing:
        """With the weight that training gave to the prior, and at its temperature."""
        attrs, traces = self.idata.attrs, self.idata["traces"].dataset
        chain = self._best if chain is None else chain
        weight = NO_PRIOR if (attrs["method"], attrs["objective"]) == ("em", "log_likelihood") else 1.0
        power = float(traces["power"].values[chain, -1]) if "power" in traces else 1.0
        if self._reader.program.word.is_computed:
            documents = replace(documents, draws=self._to_average(MOST_TOPIC_DRAWS, chain))
        return documents.inferred(self._means(chain), np.random.default_rng(0), 0, weight, power)

    def _shares(self, chain: int | None = None) -> np.ndarray:
        chain = self._best if chain is None else chain
        return self._table("doc_topics", chain, lambda: self._mixing(chain, as_shown=True).shares)

    def _token_shares(self, chain: int | None = None) -> np.ndarray:
        return self.corpus.lengths @ self._shares(chain) / self.corpus.n_tokens

    def _derived_topics(self, chain: int) -> np.ndarray:
        name = self._topics_site
        return (
            self._means(chain)[name]
            if name
            else self._mixing(chain, as_shown=True).topics(self._training.lengths)
        )

    @cached_property
    def _topics_site(self) -> str | None:
        """The site that is the table of topics by words, if one is."""
        stored = group_variables(self.idata, "posterior_mean")
        try:
            program = None if is_zoo(self.model) else self._reader.program
        except (UnsupportedProgram, MissingCode):
            program = None
        if program is None:
            return "topic_words" if self._has_table("topic_words") else None
        table = program.word.table
        if table is None or stored[table.name].shape[1:] != (program.n_topics, program.word.n_values):
            return None
        return table.name if not program.word.has_lookup and program.topic else None

    def _table(self, name: str, chain: int, derive: Callable[[], np.ndarray]) -> np.ndarray:
        """Where the program cannot say, a table that was saved or has the usual name is still shown."""
        saved = "shares_by_chain" if name == "doc_topics" else name
        if self._shown and saved in self._shown and not self.has_draws:
            return self._shown[saved].values[chain].copy()
        if not (is_zoo(self.model) and self._has_table(name)):
            try:
                return derive()
            except (UnsupportedProgram, MissingCode):
                if self._shown and name in self._shown and (name == "topic_words" or chain == self._best):
                    return self._shown[name].values[chain if name == "topic_words" else ...]
                if not self._has_table(name):
                    raise
        table = group_variables(self.idata, "posterior_mean")[name].values[chain].astype(float)
        return table / table.sum(axis=1, keepdims=True)

    def _has_table(self, name: str) -> bool:
        axis, size = (2, len(self.corpus.vocabulary)) if name == "topic_words" else (1, len(self.corpus))
        table = group_variables(self.idata, "posterior_mean").get(name)
        return table is not None and table.ndim == 3 and table.shape[axis] == size

    def _stability(self) -> np.ndarray:
        if self._shown and "stability" in self._shown:
            return self._shown["stability"].values.copy()
        if name := self._topics_site:
            with suppress(MissingDraws):  # One chain of a fit that was saved without them.
                return stability(self.idata, str(self.idata["posterior_mean"][name].dims[1])).values
        return self._stability_as_shown()

    def _stability_as_shown(self) -> np.ndarray:
        tree = xr.DataTree.from_dict({"posterior_mean": self._topics_by_chain()})
        tree.attrs["best_chain"] = self._best
        return stability(tree, "topic").values

    def _topics_by_chain(self) -> xr.Dataset:
        topics = np.array([self.topics_of(chain) for chain in range(self.draws.shape[0])])
        return xr.Dataset({"topic_words": (("chain", "topic", "word"), topics)}, {"topic": self._numbers})

    def _shown_groups(self, with_shares: bool = True) -> dict[str, xr.Dataset]:
        if not is_zoo(self.model):
            with suppress(UnsupportedProgram, MissingCode):
                shares = {"doc_topics": (("doc", "topic"), self._shares())} if with_shares else {}
                return {SHOWN: self._topics_by_chain().assign(shares)}
        return {}
