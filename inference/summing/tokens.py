"""The token pattern: one hidden draw for each observation, between two tables.

A column (the *document*) picks a row of shares, the hidden draw (the *topic*) comes from that row, and
it picks the row of the other table from which the observation (the *word*) comes. The tuned kernels use
those three words for any structure of this shape.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from inference.base.lanes import aligned_zeros, padded
from inference.structure.broadcast import compact
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, Table, UnsupportedProgram
from inference.summing.bags import count_pairs

SMOOTH_PRIOR = 0.3
WORK_PER_CALL = 2**24
"""About how many weights a kernel forms before it lets a run stop."""


class Priors(NamedTuple):
    """Concentrations in padded rows: one for each document or word, or a single row that all share."""

    shares: np.ndarray
    """Zero for a topic that a document may not use."""
    words: np.ndarray
    word_mass: np.ndarray
    """Each topic's sum over all words."""


@dataclass(frozen=True, eq=False)
class TokenPattern:
    choice: Draw
    emission: Draw
    doc: np.ndarray
    word: np.ndarray
    n_tokens: int
    """More than `doc` and `word` hold, if those only stand in for a stream."""

    @classmethod
    def find(cls, structure: Structure) -> TokenPattern | None:
        match structure.incomplete:
            case (
                Draw(observed=None, clamped=None, picks=(IndexColumn(values=doc),)) as choice,
                Draw(observed=np.ndarray() as word, picks=(Hidden(via=None, lookup=None),)) as emission,
            ) if (
                choice.table.family.learns_categories
                and emission.table.family.learns_categories
                and choice.table is not emission.table
                and not {choice.table.name, emission.table.name} & structure.observed_counts.keys()
                and not emission.table.has_zeros
            ):
                return cls(choice, emission, doc, word, len(word))
        return None

    @property
    def shares(self) -> Table:
        return self.choice.table

    @property
    def topics(self) -> Table:
        return self.emission.table

    @property
    def n_docs(self) -> int:
        return self.shares.shape[0]

    @property
    def n_topics(self) -> int:
        return self.shares.shape[1]

    @property
    def n_words(self) -> int:
        return self.topics.shape[1]

    @property
    def has_seeds(self) -> bool:
        """Whether the prior favours some words in some topics."""
        prior = compact(self.topics.prior)
        return prior.shape[1] > 1 and bool(np.any(prior != prior[:1]))

    @property
    def learns_priors(self) -> bool:
        return bool(self.shares.rule or self.topics.rule)

    @staticmethod
    def refuse_learned(method: str, advice: str, *tables: Table) -> None:
        for table in tables:
            if table.rule:
                raise UnsupportedProgram(
                    min(table.rule.sites),
                    f"{method} cannot tell how sparse {table.name!r} is, so it would misjudge its learned "
                    f"prior, and with it any count of topics; {advice}",
                )

    def weights_site(self, structure: Structure) -> str | None:
        """The site of weights that all documents' shares centre on, if it alone decides the topics in use."""
        if self.has_seeds or self.shares.has_zeros or not self.shares.rule:
            return None
        factors = self.shares.rule.factors or {}
        for hyper in structure.hypers:
            own = hyper.conjugate
            if own and own.family.learns_categories and factors.get(hyper.name) == (1,):
                return hyper.name
        return None

    def tilt_to_seeds(self, bags: sparse.csr_array) -> np.ndarray:
        """Weights, words by topics, that make a seeded topic like those of `bags` richest in its seeds.

        From an even start it would take its seeds' own tokens, and with them whichever theme came by.
        """
        prior, lengths = compact(self.topics.prior), bags.sum(axis=1)
        weights = np.ones((self.n_words, self.n_topics))
        frequencies = np.maximum(bags.sum(axis=0), 1) / max(lengths.sum(), 1)
        for topic, seeds in enumerate(prior - prior.min(axis=0)):
            richness = bags @ seeds / np.maximum(lengths, 1)
            docs = np.argsort(-richness, kind="stable")[: np.count_nonzero(richness)]
            docs = docs[np.cumsum(lengths[docs]) - lengths[docs] < lengths.sum() / self.n_topics]
            if len(docs):
                weights[:, topic] = 0.1 + bags[docs].sum(axis=0) / lengths[docs].sum() / frequencies
        return weights

    def priors(self, tables: Mapping[str, Table], warmth: float) -> Priors:
        """The priors of these versions of the tables, the words' `annealed`."""
        shares, words = (compact(tables[table.name].prior) for table in (self.shares, self.topics))
        words = annealed(words, self.n_tokens / self.topics.prior.size, warmth)
        mass = np.ones(padded(self.n_topics))
        mass[: self.n_topics] = words.sum(axis=1) * (self.n_words // words.shape[1])
        by_doc, by_word = (aligned_zeros((size, len(mass))) for size in (len(shares), words.shape[1]))
        by_doc[:, : self.n_topics], by_word[:, : self.n_topics] = np.where(shares > ZERO, shares, 0), words.T
        return Priors(by_doc, by_word, mass)

    def named(self, by_doc: np.ndarray, by_word: np.ndarray) -> Arrays:
        """Padded counts by document and by word, as views in the shapes of their tables."""
        return {self.shares.name: by_doc[:, : self.n_topics], self.topics.name: by_word[:, : self.n_topics].T}

    @cached_property
    def bags(self) -> sparse.csr_array:
        return count_pairs(self.doc, self.word, (self.n_docs, self.n_words))


def annealed(prior: Any, tokens_per_cell: float, warmth: Any, xp: ModuleType = np) -> Any:
    """The words' prior, which is smoother below a `warmth` of 1.

    A sparse prior ties each word to the topics that it starts in. Relaxing it finds better modes sooner.
    """
    least, smooth = prior.min(), min(SMOOTH_PRIOR, 0.5 * tokens_per_cell)
    return prior + least * (xp.maximum(1.0, smooth / least) ** (1 - warmth) - 1)


def spans(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut the documents into runs of about `size` items, so that a run can stop between them."""
    cuts = np.searchsorted(starts, np.arange(size, starts[-1], size))
    bounds = np.unique([0, *cuts, len(starts) - 1]).tolist()
    return list(pairwise(bounds))
