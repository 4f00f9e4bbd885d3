"""The token pattern: one hidden draw for each observation, between two tables.

A column (the *document*) picks a row of shares, the hidden draw (the *topic*) comes from that row, and
it picks the row of the other table from which the observation (the *word*) comes. The tuned kernels use
those three words for any structure of this shape.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from inference.families import DIRICHLET, compact
from inference.structure import Column, Draw, Hidden, Structure, Table

SMOOTH_PRIOR = 0.3


@dataclass(frozen=True, eq=False)
class TokenPattern:
    choice: Draw
    emission: Draw
    doc: np.ndarray
    word: np.ndarray

    @classmethod
    def find(cls, structure: Structure) -> TokenPattern | None:
        match structure.unsettled:
            case (
                Draw(observed=None, picks=(Column(values=doc),)) as choice,
                Draw(observed=np.ndarray() as word, picks=(Hidden(via=None),)) as emission,
            ) if (
                emission.table.family is DIRICHLET
                and choice.table is not emission.table
                and not {choice.table.name, emission.table.name} & structure.settled_counts.keys()
                and len(compact(emission.table.prior)) == 1
            ):
                return cls(choice, emission, doc, word)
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
    def share_prior(self) -> np.ndarray:
        """Documents by topics, or one row if all documents have the same prior."""
        return self.shares.prior[: len(compact(self.shares.prior))]

    @property
    def word_prior(self) -> np.ndarray:
        """Each word's concentration, which is the same in every topic."""
        return self.topics.prior[0]

    def annealed_word_prior(self, warmth: float) -> np.ndarray:
        """A smoother prior for the warm-up, which becomes the model's own as `warmth` reaches 1.

        A sparse prior ties each word to the topics that it starts in. Relaxing it finds better modes sooner.
        """
        smooth = min(SMOOTH_PRIOR, 0.5 * len(self.word) / self.topics.prior.size)
        return self.word_prior * max(1.0, smooth / self.word_prior.mean()) ** (1 - warmth)

    @cached_property
    def bags(self) -> sparse.csr_array:
        """Documents by words: how often each pair occurs."""
        ones = np.ones(len(self.doc), np.int32)
        return sparse.csr_array((ones, (self.doc, self.word)), shape=(self.n_docs, self.n_words))


def spans(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut the documents into runs of about `size` items, so that a run can stop between them."""
    cuts = np.searchsorted(starts, np.arange(size, starts[-1], size))
    bounds = np.unique([0, *cuts, len(starts) - 1]).tolist()
    return list(pairwise(bounds))
