"""A problem whose tokens are never all in memory.

The program is read with all its other arguments, and a few tokens that stand in for the stream. So what is
observed once for each document, such as a length, counts in full.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from inference.reading.problem import Observed, Problem
from inference.reading.sites import assemble
from inference.structure.broadcast import compact
from inference.structure.graph import Rule, Structure, Table, UnsupportedProgram
from inference.summing.tokens import TokenPattern

N_STAND_INS = 8


class Stream(Protocol):
    """Documents that can be read in any order, by several threads at once."""

    @property
    def n_entries(self) -> np.ndarray:
        """Each document's number of distinct words."""

    @property
    def word_totals(self) -> np.ndarray:
        """Each word's number of tokens."""

    @property
    def digest(self) -> str:
        """A checksum of all the documents."""

    def read_counts(self, docs: np.ndarray) -> sparse.csr_array:
        """These documents by words, with every index checked."""


class StreamedProblem(Problem):
    """`stream` takes the place of the program's arguments `doc` and `word`, and `data` has the others.

    Its `structure` is what results hold: the documents' table is pooled into one row, "mean_" and its name.
    """

    def __init__(self, program: Callable[..., Any], data: Mapping[str, Any], stream: Stream) -> None:
        ends = np.cumsum(stream.word_totals)
        places = (np.arange(N_STAND_INS) + 0.5) / N_STAND_INS
        doc, word = places * len(stream.n_entries), np.searchsorted(ends, places * ends[-1])
        super().__init__(program, {**data, "doc": doc.astype(np.int32), "word": word.astype(np.int32)})
        self.stream = stream
        self.unpooled = assemble(self.sites)
        self.pattern = replace(self._checked_pattern(), n_tokens=int(ends[-1]))
        self.pooled = _pooled(self.pattern.shares)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling the structure would write out the prior that all documents share, once for each.
        return type(self), (self.program, self.data, self.stream)

    @property
    def observed(self) -> Observed:
        return {name: each for name, each in super().observed.items() if name != self.pattern.emission.name}

    @cached_property
    def structure(self) -> Structure:
        whole, choice = self.unpooled, self.pattern.choice
        return replace(
            whole,
            tables=tuple(self.pooled if each is choice.table else each for each in whole.tables),
            draws=tuple(
                replace(each, table=self.pooled, picks=()) if each is choice else each for each in whole.draws
            ),
        )

    def _defining_parts(self) -> Iterator[Any]:
        yield from super()._defining_parts()
        yield np.frombuffer(self.stream.digest.encode(), np.uint8)

    def _checked_pattern(self) -> TokenPattern:
        whole = self.unpooled
        pattern = TokenPattern.find(whole)
        if pattern is None or not all(
            np.array_equal(getattr(pattern, name), self.data[name]) for name in ("doc", "word")
        ):
            reason = "streaming needs one hidden draw for each token, from its document's shares, as in LDA"
            raise UnsupportedProgram((whole.incomplete or whole.draws)[-1].name, reason)
        shares = pattern.shares
        for each in whole.unknowns:
            if each is not shares and shares.dims[0] in each.dims:
                reason = "it has an entry for each document, and streaming keeps none"
                raise UnsupportedProgram(each.name, reason)
        for name, (dims, _) in super().observed.items():
            if name != pattern.emission.name and pattern.choice.plate in dims:
                raise UnsupportedProgram(name, "streaming observes nothing of a token but its word")
        if len(compact(shares.prior)) > 1:
            raise UnsupportedProgram(shares.name, "streaming needs one prior for all documents")
        for hyper in whole.hypers:
            if shares.rule and hyper.name in shares.rule.sites and not hyper.conjugate:
                reason = "streaming learns the documents' prior only as a product of Gammas and Dirichlets"
                raise UnsupportedProgram(hyper.name, reason)
        return pattern


def _pooled(shares: Table) -> Table:
    """The table's one row that all documents' counts are added to."""
    rule = own = shares.rule
    if own:
        factors = {name: tuple(axis - 1 for axis in axes) for name, axes in (own.factors or {}).items()}
        rule = Rule(
            lambda values, xp: xp.broadcast_to(own.prior(values, xp), shares.shape)[0], own.sites, factors
        )
    return Table(
        f"mean_{shares.name}", shares.dims[1:], shares.shape[1:], shares.family, shares.prior[0], rule
    )
