"""The probabilities of one draw of a token program, for each document."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist
from scipy import sparse, special

from inference.base.checks import require_room
from inference.reading.lookups import CELL, FIRST, Known, NotALookup, Pick, broadcast_place, locate
from inference.reading.problem import Problem
from inference.reading.tracing import Site
from inference.structure.factors import Factor
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.summing.distinct import distinct_rows

BERNOULLI = dist.BernoulliProbs, dist.BernoulliLogits

type Choice = Mapping[str, Any]
"""For some hidden draws, the value that all their elements take."""


class ReadProgram(Protocol):
    problem: Problem
    n_docs: int
    sites: dict[str, Site]

    def shaped(self, values: Arrays, choice: Choice, names: Collection[str]) -> Arrays: ...


class TableRows:
    """A draw's probabilities for each document, as rows of a table: a site, or anything computed."""

    def __init__(self, site: Site, program: ReadProgram) -> None:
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


class CoinRows(TableRows):
    """Those of a Bernoulli draw, as a table with a row for each element."""

    def __init__(self, site: Site, program: ReadProgram) -> None:
        self.site, self.name, self._program, self.n_values = site, site.name, program, 2
        role, self._source = next(iter(site.parameters.items()))
        self._is_log, self._step = role == "logits", site.shape[0] // program.n_docs
        self._place = (Known(np.arange(site.shape[0])),)

    @property
    def table(self) -> None:
        return None

    @property
    def is_computed(self) -> bool:
        with suppress(NotALookup):
            source, _ = locate(
                self._source, broadcast_place(self._place, self._source.shape, self.site.shape)
            )
            return bool(source.sites) and (self._is_log or source.operation != "site")
        return True

    def cells(self, values: Arrays, choice: Choice) -> np.ndarray:
        found = np.asarray(
            self._source.evaluate(self._program.shaped(values, choice, self._source.sites)), float
        )
        ones = np.broadcast_to(special.expit(found) if self._is_log else found, self.site.shape)
        return np.stack([1 - ones, ones], axis=1)

    def _element_rows(self, choice: Choice, elements: Any = slice(None)) -> np.ndarray:
        return self._place[0].values[elements]


class LinkedRows(TableRows):
    """A word's, where the factor graph finds them to be rows of Dirichlet sites, however they are picked."""

    def __init__(self, site: Site, program: ReadProgram, factor: Factor) -> None:
        self.site, self.name, self._program, graph = site, site.name, program, program.problem.factors
        self.n_values, self._tables = next(iter(site.parameters.values())).shape[-1], list(factor.links)
        self._place, self._step = (), site.shape[0] // program.n_docs
        self._reads = [
            next(n for n, span in graph.spans.items() if each < span.stop) for each in factor.scope[0]
        ]
        order = np.argsort(factor.origin[:, 1])
        for name, elements in zip(self._reads, factor.scope[order].T, strict=True):
            size = graph.spans[name].stop - graph.spans[name].start
            if np.any(elements - graph.spans[name].start != np.arange(len(order)) * size // len(order)):
                raise UnsupportedProgram(site.name, f"it depends on the {name!r} of other tokens")
        cells = sparse.hstack(list(factor.links.values()), format="csr").nonzero()[1]
        rows = (cells // self.n_values).reshape(factor.n_keys, *factor.sizes)[factor.key[order]]
        self._rows = rows[:: self._step]
        if np.any(self._rows != rows[self._step - 1 :: self._step]):
            raise self._varies()

    @classmethod
    def find(cls, site: Site, program: ReadProgram) -> Self | None:
        match [each for each in program.problem.factors.factors if site.name in each.sites]:
            case [factor] if factor.sites == (site.name,) and factor.links and np.all(factor.constants == 0):
                return cls(site, program, factor)
        return None

    @property
    def table(self) -> None:
        return None

    @property
    def is_computed(self) -> bool:
        return False

    def by_value(self, values: Arrays, choice: Choice, name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows[:, *(slice(None) if each == name else choice[each] for each in self._reads)]
        group, examples = distinct_rows(list(rows.T), len(rows))
        tables = self._program.shaped(values, choice, self._tables).values()
        return np.vstack([each.reshape(-1, self.n_values) for each in tables])[rows[examples]], group
