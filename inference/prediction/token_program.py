"""A program over documents' tokens, read for its parts: the word, its topic, and what lies above that.

It is read on two stand-in tokens of each document, so the cost follows the documents and not their text.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
from numpyro import distributions as dist

from inference.base.checks import require_room
from inference.prediction.token_rows import BERNOULLI, Choice, CoinRows, LinkedRows, TableRows
from inference.reading.expressions import Expression, data_behind
from inference.reading.problem import Problem
from inference.reading.tracing import Site
from inference.structure.broadcast import compact
from inference.structure.floors import RULED_OUT, ZERO
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.summing.distinct import distinct_rows

CATEGORICAL = dist.CategoricalProbs, dist.CategoricalLogits
STAND_INS = 2


def stand_in_tokens(n_docs: int, n_words: int) -> Arrays:
    places = np.arange(STAND_INS * n_docs, dtype=np.int32)
    return {"doc": places // STAND_INS, "word": places % min(STAND_INS, n_words)}


def _likeness_to_a_topic(draw: TableRows) -> tuple[bool, bool, int]:
    return draw.site.distribution in CATEGORICAL, draw.is_by_document, draw.n_values


class TokenProgram:
    """`problem` has `stand_in_tokens` as `doc` and `word`. `uneven` arguments vary within real documents.

    Attributes:
        word: The draw that observes the words.
        topic: The hidden draw that picks their distribution, for each token or each document, if one does.
        choices: Hidden draws on its level that lead to it, as a token's author does.
        switches: A token's other hidden draws that the word depends on, as one for background words.
        cluster: A document's hidden draw above its tokens' topics.
        document: A draw of each token's document given its topic, as in symmetric pLSA.
        others: The sites beside these that depend on anything that the words do, such as a response.
        has_evidence: Whether any other site depends on the hidden draws, as a cluster's label would.
    """

    def __init__(self, problem: Problem, uneven: Collection[str] = ()) -> None:
        self.problem, self.n_docs = problem, len(problem.data["doc"]) // STAND_INS
        self.sites = {site.name: site for site in problem.sites}
        word = self.observing("word")
        if word is None:
            raise UnsupportedProgram(problem.sites[-1].name, "no Categorical site observes `word`")
        self.above = self._ancestors(word)
        hidden = [site for site in self.above if site.support.is_discrete]
        for site in (*hidden, word):
            self._check(site, uneven)
        by_token = [site for site in hidden if site.shape == word.shape]
        parents = [site for site in by_token or hidden if site.name in word.inputs]
        clusters = [site for site in hidden if by_token and site.shape != word.shape]
        drawn = {
            site.name: (CoinRows if site.distribution in BERNOULLI else TableRows)(site, self)
            for site in hidden
        }
        parents.sort(key=lambda site: _likeness_to_a_topic(drawn[site.name]), reverse=True)
        self.switches = [drawn[site.name] for site in parents[1:]]
        if (hidden and not parents) or (
            self.switches and not (by_token and self._are_leaves(parents, by_token))
        ):
            raise UnsupportedProgram(
                word.name, "no one hidden draw that it depends on can be called its topic"
            )
        if len(clusters) > 1:
            raise UnsupportedProgram(clusters[1].name, "a document may have one hidden draw above its topics")
        self._names = {site.name for site in hidden}
        self.word = (LinkedRows.find(word, self) if self.switches else None) or TableRows(word, self)
        self.topic = drawn[parents[0].name] if parents else None
        self.cluster = drawn[clusters[0].name] if clusters else None
        self.choices = [drawn[site.name] for site in by_token or hidden if site not in parents]
        self.is_mixture = bool(hidden) and not by_token
        self.n_topics = self.topic.n_values if self.topic else 1

        document = self.observing("doc")
        is_read = document and self.topic and self.topic.name in document.inputs and not self.is_mixture
        self.document = TableRows(document, self) if document and is_read else None
        self.draws_documents = document is not None
        own = self._names | {word.name, document.name if document and is_read else ""}
        self.has_evidence = any(site.inputs & self._names for site in problem.sites if site.name not in own)
        names = {site.name for site in self.above}
        self.others = [site for site in problem.sites if site.name not in own | names and site.inputs & names]

    @property
    def dirichlet(self) -> Site | None:
        """The Dirichlet table that the topics are drawn from, if nothing else above the words reads it."""
        if not self.topic or not (table := self.topic.table) or table.distribution is not dist.Dirichlet:
            return None
        readers = [site for site in (*self.above, self.word.site) if table.name in site.inputs]
        return table if len(readers) == 1 else None

    def local_axes(self, shapes: Mapping[str, tuple[int, ...]], n_docs: int) -> dict[str, int]:
        """The unknowns with an axis of documents, found from their shapes on another number of documents."""
        own = self.topic.table if self.topic and self.topic.is_by_document else None
        found = {own.name: own.shape.index(self.n_docs)} if own and self.n_docs in own.shape else {}
        looked_up = {each.table.name for each in self.draws if each.table and each.has_lookup}
        for site in self.above if n_docs != self.n_docs else ():
            if site.support.is_discrete or site.name not in shapes or site.name in looked_up:
                continue
            shape, before = site.shape + site.event_shape, [size for size in shapes[site.name] if size != 1]
            for axis in (axis for axis, size in enumerate(shape) if size == self.n_docs):
                if [size for size in (*shape[:axis], n_docs, *shape[axis + 1 :]) if size != 1] == before:
                    found.setdefault(site.name, axis)
        return found

    @property
    def draws(self) -> list[TableRows]:
        return [each for each in (self.cluster, *self.choices, self.topic, *self.switches, self.word) if each]

    def topics(
        self, values: Arrays, choice: Choice, with_background: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Groups by topics by words, and each document's group. The switches are summed out.

        The background is the words of those switches' values under which all topics are the same.
        """
        name, size = self.topic.name if self.topic else "", self.n_topics
        if not self.switches:
            return self.word.by_value(values, choice, name, size)
        parts = []
        for joint in product(*(range(each.n_values) for each in self.switches)):
            whole = {**choice, **{each.name: value for each, value in zip(self.switches, joint, strict=True)}}
            weights: Any = math.prod(
                self._switch_weights(each, values, whole, name) for each in self.switches
            )
            parts.append((weights, *self.word.by_value(values, whole, name, size)))
        if not with_background:
            parts = [part for part in parts if np.ptp(part[1], axis=1).any()] or parts
        total: Any = sum(weights for weights, _, _ in parts)
        parts = [((weights / total.clip(ZERO)).round(12), tables, own) for weights, tables, own in parts]
        columns = [own for _, _, own in parts] + [
            np.unique(x, return_inverse=True)[1] for w, *_ in parts for x in w.T
        ]
        group, examples = distinct_rows(columns, self.n_docs)
        advice = "The switches' probabilities differ between so many documents. Take a part at a time."
        require_room(
            "Groups times topics times words", len(examples), size, self.word.n_values, advice=advice
        )
        return sum(w[examples, :, None] * tables[own[examples]] for w, tables, own in parts), group  # type: ignore[return-value]

    def _switch_weights(self, switch: TableRows, values: Arrays, choice: Choice, topic: str) -> np.ndarray:
        """Documents by topics, or by one if the topic does not bear on it."""
        topics = range(self.n_topics if topic in switch.site.inputs else 1)
        return np.stack(
            [switch.at(values, {**choice, topic: k})[:, choice[switch.name]] for k in topics], axis=1
        )

    def _are_leaves(self, parents: list[Site], by_token: list[Site]) -> bool:
        """Whether the switches follow the topic, so that they can be summed out given it alone."""
        names = {site.name for site in parents}
        switches, others = names - {parents[0].name}, {site.name for site in by_token} - names
        return not any(site.inputs & (others if site.name in switches else switches) for site in by_token)

    def shaped(self, values: Arrays, choice: Choice, names: Collection[str]) -> Arrays:
        """Values as the program sees them, which has axes that only make room for a plate."""
        found = {}
        for name in names:
            shape = self.sites[name].shape + self.sites[name].event_shape
            if name in choice:
                found[name] = np.full(shape, choice[name])
            elif name not in values or np.size(values[name]) != np.prod(shape):
                reason = f"the fit has no values of it in the shape {shape}, which these documents give it"
                raise UnsupportedProgram(name, f"{reason}, as a category that training lacked would")
            else:
                found[name] = np.asarray(values[name], float).reshape(shape)
        return found

    def concentration(self, name: str, values: Arrays, choice: Choice) -> np.ndarray:
        """A Dirichlet site's, as rows by cells."""
        site = self.sites[name]
        formula = site.parameters["concentration"]
        prior = compact(np.asarray(formula.evaluate(self.shaped(values, choice, formula.sites))))
        prior = np.where(prior < RULED_OUT, ZERO, prior)
        return np.broadcast_to(prior, site.shape + site.event_shape).reshape(-1, *site.event_shape)

    def constants(self) -> Iterator[tuple[str, np.ndarray]]:
        """All the data that the words depend on, each with the site that reads it."""
        for site in (*self.above, self.word.site):
            pending, seen = [*site.parameters.values(), *filter(None, [site.log_density])], set[Expression]()
            while pending:
                if (node := pending.pop()) not in seen:
                    seen.add(node)
                    pending += node.inputs if node.sites else ()
                    if not node.sites:
                        yield site.name, node.constant

    def observing(self, argument: str) -> Site | None:
        sites = (
            each for each in self.sites.values() if each.is_observed and each.distribution in CATEGORICAL
        )
        return next((site for site in sites if data_behind([site.value]) == [argument]), None)

    def _ancestors(self, site: Site) -> list[Site]:
        names = set(site.inputs)
        for each in reversed(self.sites.values()):
            names |= each.inputs if each.name in names else set()
        if partly_observed := names - self.sites.keys():
            raise UnsupportedProgram(
                min(partly_observed), "the words depend on it, and it is observed in part"
            )
        return [each for each in self.sites.values() if each.name in names]

    def _check(self, site: Site, uneven: Collection[str]) -> None:
        shapes = [(STAND_INS * self.n_docs,)] + [(self.n_docs,)] * (not site.is_observed)
        if site.distribution not in (*CATEGORICAL, *BERNOULLI) or site.shape not in shapes or site.masks:
            raise UnsupportedProgram(site.name, "it is not one Categorical draw for each token or document")
        if varying := {"word", *uneven} & {*data_behind([*site.parameters.values()])}:
            raise UnsupportedProgram(site.name, f"it depends on {min(varying)!r}, which varies in a document")
