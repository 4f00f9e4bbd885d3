"""The quickest exact way to sum a structure's hidden draws out."""

from __future__ import annotations

import copy
import math
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from inference.base.lanes import aligned_zeros, pad_rows
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure
from inference.summing.bags import Bags, count_pairs, weigh_all, weighted_sum
from inference.summing.distinct import distinct_rows
from inference.summing.enumeration import Enumeration
from inference.summing.mixture import enumeration
from inference.summing.rows import RowPattern, RowSummation
from inference.summing.scaling import scaled_weights
from inference.summing.terms import Natural, at_naturals

EVERYTHING = slice(None), slice(None)
LEAST_ROUGH_WORK = 2**20


class BagSummation:
    """For a level in which one observed draw, the *word*, depends on one hidden draw, the *topic*.

    Elements that agree in all other data form a *document*. What else they draw is enumerated once for each
    document, which gives its weight for each topic, and the pass over the non-zero counts does the rest.
    """

    def __init__(self, whole: Enumeration, emission: Draw, rough: bool) -> None:
        self.structure, self.n_units, self.subset = whole.structure, whole.n_units, whole.subset
        self._emission = emission
        others = tuple(draw for draw in self.structure.incomplete if draw is not emission)
        columns = [
            pick if isinstance(pick, IndexColumn) else pick.key for draw in others for pick in draw.picks
        ]
        data = [each.values for each in columns if each] + [
            v for d in others for v in (d.observed, d.clamped) if v is not None
        ]
        doc, examples = distinct_rows(data, emission.size)
        self._side = Enumeration(Enumeration(Structure(self.structure.tables, others)).subset(examples))
        self._side.check_size()
        topic_axis = self._side.axes[emission.parents[0].draw]
        self._other_axes = tuple(axis for axis in self._side.axes.values() if axis != topic_axis)
        self._take(count_pairs(doc, emission.value({}), (len(examples), emission.n_values)))
        # Float32 cannot keep a cell that is ruled out far enough below the others.
        worth_it = self.work > LEAST_ROUGH_WORK and not any(
            table.has_zeros for table in self.structure.tables
        )
        self._dtype = np.float32 if rough and worth_it else np.float64

    @property
    def work(self) -> int:
        return self._counts.nnz * self._emission.table.shape[0] + 10 * self._side.work

    @property
    def dense_cells(self) -> int:
        return self._counts.shape[0] * self._counts.shape[1]

    def total_log_likelihood(self, natural: Natural, xp: ModuleType = np) -> Any:
        """Under `jax.numpy` it is a dense matrix product, which suits only a small problem."""
        if xp is np:
            return self._pass(natural, with_words=False)[0]
        joint = xp.exp(self._side.log_weights(self._side.levels[0], natural, xp))
        probabilities = joint.sum(axis=self._other_axes) @ xp.exp(natural(self._emission.table, EVERYTHING))
        # An absent word may have probability zero.
        return xp.sum(self._dense * xp.log(probabilities + (self._dense == 0)))

    def expected_counts(self, natural: Natural) -> tuple[Arrays, float]:
        log_likelihood, by_doc, by_word = self._pass(natural, with_words=True)
        counts, name = self._side.counts_given({self._side.levels[0]: by_doc}), self._emission.table.name
        return counts | {name: counts[name] + by_word if name in counts else by_word}, log_likelihood

    @property
    def n_batch_units(self) -> int:
        """Minibatches are of documents."""
        return self._counts.shape[0]

    def minibatch(self, docs: np.ndarray) -> BagSummation:
        batch = copy.copy(self)
        batch._side = self._side.minibatch(docs)
        batch._take(self._counts[docs])
        return batch

    def _take(self, counts: sparse.csr_array) -> None:
        self._counts, self._bags = counts, Bags.of(counts)
        self._margins = [self._bags.counts, *(counts.sum(axis, np.int32) for axis in (1, 0))]

    @cached_property
    def _dense(self) -> np.ndarray:
        return self._counts.toarray().astype(float)

    def _pass(self, natural: Natural, with_words: bool) -> tuple[float, np.ndarray, np.ndarray]:
        logs_by_doc = self._side.log_weights(self._side.levels[0], natural, np)
        padded_joint, doc_peaks = scaled_weights(logs_by_doc.reshape(len(logs_by_doc), -1), self._dtype)
        by_word, word_peaks = scaled_weights(natural(self._emission.table, EVERYTHING).T, self._dtype)
        n_topics = self._emission.table.shape[0]
        joint = padded_joint[:, : math.prod(logs_by_doc.shape[1:])].reshape(logs_by_doc.shape)
        by_doc = pad_rows(joint.sum(axis=self._other_axes), self._dtype) if self._other_axes else padded_joint
        word_gradient = aligned_zeros(by_word.shape if with_words else (0, 0), self._dtype)
        probability, doc_gradient = weigh_all(self._bags, by_doc, by_word, word_gradient)
        logs = np.log(probability, out=probability), doc_peaks, word_peaks
        log_likelihood = sum(map(weighted_sum, self._margins, logs))
        if self._other_axes:
            joint = joint * np.expand_dims(doc_gradient[:, :n_topics], self._other_axes)
        else:
            padded_joint *= doc_gradient  # Whole rows are quicker, and `joint` is a view of them.
        if with_words:
            by_word *= word_gradient
        return float(log_likelihood), joint, by_word[:, :n_topics].T


type Summation = Enumeration | BagSummation | RowSummation


def summation(structure: Structure, rough: bool = False) -> Summation:
    """If `rough`, a large pass over counts runs in float32, which is twice as quick."""
    if rows := RowPattern.find(structure):
        return RowSummation(structure, rows)
    whole = enumeration(structure)
    has_vectors = any(draw.is_vector for draw in structure.incomplete)
    if not has_vectors and len(whole.levels) == 1 and not any(via for _, via in whole.levels[0].draws):
        for draw in reversed(structure.incomplete):
            match draw:
                case Draw(observed=np.ndarray(), picks=(Hidden(lookup=None),)) if (
                    draw.table.family.learns_categories
                ):
                    others = tuple(each for each in structure.incomplete if each is not draw)
                    if len(Enumeration(Structure(structure.tables, others)).levels) == 1:
                        return BagSummation(whole, draw, rough)
    whole.check_size()
    return whole


def random_counts(
    sums: Summation, rng: np.random.Generator, noise: float = 0.5, tilts: Arrays | None = None
) -> Arrays:
    """The counts to expect under random tables that respect the priors' zeros. `tilts` add to their logs."""
    naturals = {}
    for table in sums.structure.tables:
        spread = rng.uniform(-noise, noise, table.prior.shape) * table.family.learns_categories
        naturals[table.name] = table.ruled_out(spread + (tilts or {}).get(table.name, 0))
    return sums.expected_counts(at_naturals(naturals))[0]
