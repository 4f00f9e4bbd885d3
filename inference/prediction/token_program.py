"""A program over documents' tokens, read for its parts: the word, its topic, and what lies above that.

It is read on two stand-in tokens of each document, so the cost follows the documents and not their text.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist
from scipy import special

from inference.base.checks import require_room
from inference.reading.expressions import Expression, data_behind
from inference.reading.lookups import CELL, FIRST, Known, NotALookup, Pick, broadcast_place, locate
from inference.reading.problem import Problem
from inference.reading.tracing import Site
from inference.structure.broadcast import compact
from inference.structure.floors import RULED_OUT, ZERO
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.summing.distinct import distinct_rows

CATEGORICAL = dist.CategoricalProbs, dist.CategoricalLogits
STAND_INS = 2

type Choice = Mapping[str, Any]
"""For some hidden draws, the value that all their elements take."""


def stand_in_tokens(n_docs: int, n_words: int) -> Arrays:
    places = np.arange(STAND_INS * n_docs, dtype=np.int32)
    return {"doc": places // STAND_INS, "word": places % min(STAND_INS, n_words)}


class TokenProgram:
    """`problem` has `stand_in_tokens` as `doc` and `word`. `uneven` arguments vary within real documents.

    Attributes:
        word: The draw that observes the words.
        topic: The hidden draw that picks their distribution, for each token or each document, if one does.
        choices: Hidden draws on its level that lead to it, as a token's author does.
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
        if len(parents) > 1 or (hidden and not parents):
            raise UnsupportedProgram(
                word.name, "no one hidden draw that it depends on can be called its topic"
            )
        if len(clusters) > 1:
            raise UnsupportedProgram(clusters[1].name, "a document may have one hidden draw above its topics")
        self._names = {site.name for site in hidden}
        self.word = TableRows(word, self)
        self.topic = TableRows(parents[0], self) if parents else None
        self.cluster = TableRows(clusters[0], self) if clusters else None
        self.choices = [TableRows(site, self) for site in by_token or hidden if site is not parents[0]]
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
    def draws(self) -> list["TableRows"]:
        return [each for each in (self.cluster, *self.choices, self.topic, self.word) if each]

    def topics(self, values: Arrays, choice: Choice) -> tuple[np.ndarray, np.ndarray]:
        """Groups by topics by words, and each document's group."""
        return self.word.by_value(values, choice, self.topic.name if self.topic else "", self.n_topics)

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
        if site.distribution not in CATEGORICAL or site.shape not in shapes or site.masks:
            raise UnsupportedProgram(site.name, "it is not one Categorical draw for each token or document")
        if varying := {"word", *uneven} & {*data_behind([*site.parameters.values()])}:
            raise UnsupportedProgram(site.name, f"it depends on {min(varying)!r}, which varies in a document")


class TableRows:
    """A draw's probabilities for each document, as rows of a table: a site, or anything computed."""

    def __init__(self, site: Site, program: TokenProgram) -> None:
        self.site, self.name, self._program = site, site.name, program
        role, parameter = next(iter(site.parameters.items()))
        self.n_values, self._is_log = parameter.shape[-1], role == "logits"
        elements = Known(np.arange(site.shape[0]), counts_up=True)
        self._step = site.shape[0] // program.n_docs
        self._source = parameter
        self._place = broadcast_place((elements, CELL), parameter.shape, (*site.shape, self.n_values))
        with suppress(NotALookup):
            source, place = locate(parameter, self._place)
            if self._is_log and source.operation == "log":
                (source, place), is_log = locate(source.inputs[0], place), False
            else:
                is_log = self._is_log
            if source.shape[-1:] == (self.n_values,) and (place[-1] is CELL or self.n_values == 1):
                self._source, self._place, self._is_log = source, place, is_log
        self._place = self._place[:-1]
        for pick in (each for each in self._place if isinstance(each, Pick)):
            own = elements.values * program.sites[pick.site].shape[0] // site.shape[0]
            if np.any(pick.element.values != own):
                raise UnsupportedProgram(site.name, f"it depends on the {pick.site!r} of other tokens")

    @property
    def table(self) -> Site | None:
        """The site whose rows these are, unless they are computed."""
        is_site = self._source.operation == "site" and not self._is_log
        return self._program.sites[str(self._source.name)] if is_site else None

    @property
    def is_computed(self) -> bool:
        return bool(self._source.sites) and not self.table

    @property
    def is_by_document(self) -> bool:
        """Whether the document itself picks the row."""
        known = (each for each in self._place if isinstance(each, Known))
        return any(each.name == "doc" or (each.counts_up and self._step == 1) for each in known)

    @property
    def has_lookup(self) -> bool:
        return any(isinstance(each, Pick) and each.lookup is not None for each in self._place)

    def cells(self, values: Arrays, choice: Choice) -> np.ndarray:
        """The table, with one axis of rows."""
        given = self._program.shaped(values, choice, self._source.sites)
        if self._source.operation == "site" or not given:
            table = self._source.evaluate(given)
        else:
            with jax.enable_x64():
                table = np.asarray(self._compiled(given))
        table = np.asarray(table, float).reshape(-1, self.n_values)
        return special.softmax(table, axis=1) if self._is_log else table

    def rows(self, choice: Choice) -> np.ndarray:
        """Each document's row of a table that is a site."""
        rows = np.broadcast_to(self._element_rows(choice), self.site.shape)
        if np.any(rows[:: self._step] != rows[self._step - 1 :: self._step]):
            raise self._varies()
        return rows[:: self._step]

    def at(self, values: Arrays, choice: Choice) -> np.ndarray:
        """Documents by values."""
        table, rows = self.cells(values, choice), self._element_rows(choice)
        if rows.size == 1:
            return np.broadcast_to(table[rows], (self._program.n_docs, self.n_values))
        first, last = rows[:: self._step], rows[self._step - 1 :: self._step]
        if np.any(first != last) and not np.allclose(table[first], table[last]):
            raise self._varies()
        return table[first]

    def by_value(self, values: Arrays, choice: Choice, name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows for each value of a hidden draw, once for each group of documents, and their groups."""
        n_docs = self._program.n_docs
        if name in self._source.sites or self._is_computed_by_token:
            require_room(
                "Documents times topics times words", n_docs, size, self.n_values, advice="Use fewer."
            )
            tables = np.stack([self.at(values, {**choice, name: each}) for each in range(size)], axis=1)
            is_shared = np.all(tables == tables[0])
            return (tables[:1], np.zeros(n_docs, int)) if is_shared else (tables, np.arange(n_docs))
        keys = [each.key if isinstance(each, Pick) else each for each in self._place]
        columns = [key.values for key in keys if key and key.values.ndim]
        if any(np.any(each[:: self._step] != each[self._step - 1 :: self._step]) for each in columns):
            raise self._varies()
        group, examples = distinct_rows([each[:: self._step] for each in columns], n_docs)
        rows = self._element_rows({**choice, name: np.arange(size)[:, None]}, examples * self._step)
        table = self.cells(values, choice)
        is_whole = rows.size == len(table) and np.array_equal(rows.T.ravel(), np.arange(len(table)))
        rows = np.broadcast_to(rows, (size, len(examples))).T
        return table.reshape(*rows.shape, -1) if is_whole else table[rows], group

    @property
    def _is_computed_by_token(self) -> bool:
        return self.is_computed and any(isinstance(each, Known) and each.counts_up for each in self._place)

    def _element_rows(self, choice: Choice, elements: Any = slice(None)) -> np.ndarray:
        def taken(column: Known) -> np.ndarray:
            return column.values[elements] if column.values.ndim else column.values

        def coordinate(each: Known | Pick) -> Any:
            if isinstance(each, Known):
                return taken(each)
            value = choice[each.site]
            return value if each.lookup is None else each.lookup[taken(each.key or Known(FIRST)), value]

        index = [coordinate(each) for each in self._place]
        return np.atleast_1d(np.ravel_multi_index(index, self._source.shape[:-1]) if index else 0)

    @cached_property
    def _compiled(self) -> Callable[[Arrays], Any]:
        return jax.jit(lambda values: self._source.evaluate(values, jnp))

    def _varies(self) -> UnsupportedProgram:
        return UnsupportedProgram(self.name, "its probabilities vary between the tokens of one document")
