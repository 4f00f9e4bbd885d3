"""The three decision rules, from a posterior over the tables.

Given every row's class, the posterior is the prior plus counts. So it is a mixture of those, over the
classes of the unlabelled rows, and the optimal rule integrates each one exactly.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from inference.base import require_room
from inference.structure import DIRICHLET, SMALLEST, Family
from ppl_models.classify.rows import Rows

type Tables = list[np.ndarray]
"""The classes' table, and then each feature's."""

RULES = "bayes", "map", "gibbs"
MOST_GIBBS_DRAWS = 200
"""Up to this many rows, the Gibbs rule draws tables afresh for each. More rows share them."""
MOST_WEIGHT = 5.0
"""Of a component, over that of the one which nine tenths fall below."""
ROWS_IN_CACHE = 2**14
MOST_SCORES = 2**22
"""Components times rows times classes that are held at once."""


def log_joint(rows: Rows, tables: Tables) -> np.ndarray:
    """log P(row, class given the tables), less what all classes share."""
    scores = np.tile(np.log(tables[0], dtype=float), (len(rows), 1))
    for (feature, data), table in zip(rows.items(), tables[1:], strict=True):
        scores += feature.log_likelihood(data, table)
    return scores


def log_predictive(rows: Rows, posterior: Tables) -> np.ndarray:
    """The same with the tables integrated out."""
    scores = np.tile(np.log(DIRICHLET.mean(posterior[0])), (len(rows), 1))
    for (feature, data), cells in zip(rows.items(), posterior[1:], strict=True):
        scores += feature.log_predictive(data, cells)
    return scores


def draw_labels(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def counts_given(rows: Rows, label: np.ndarray, n_classes: int) -> Tables:
    width = sum(np.size(each.prior if each.values is None else each.values) for each in rows.features)
    require_room(
        "Classes times words or values", n_classes, width, advice="Merge classes, or prune the features."
    )
    sizes = np.bincount(label, minlength=n_classes).astype(float)
    return [sizes, *(feature.counts(data, label, n_classes) for feature, data in rows.items())]


@dataclass(frozen=True)
class ClassPosterior:
    """An even mixture of conjugate posteriors."""

    families: list[Family]
    components: list[Tables]

    def mode(self) -> Tables:
        """At the mean of the components' counts."""
        first, n = self.components[0], len(self.components)
        mean = (
            first if n == 1 else [sum(each[1:], each[0]) / n for each in zip(*self.components, strict=True)]
        )
        return [family.mode(cells) for family, cells in zip(self.families, mean, strict=True)]

    def optimal(self, rows: Rows) -> np.ndarray:
        n_scores = len(self.components) * len(self.components[0][0])
        step = min(ROWS_IN_CACHE, 1 + MOST_SCORES // n_scores)
        if len(rows) <= step or (len(self.components) == 1 and rows.has_words):
            return self._mixed(rows)
        return np.concatenate(
            [self._mixed(rows[first : first + step]) for first in range(0, len(rows), step)]
        )

    def draws(self, n_draws: int, rng: np.random.Generator) -> Iterator[Tables]:
        return (self._draw(self.components[i], rng) for i in rng.integers(len(self.components), size=n_draws))

    def drawn_probabilities(
        self, rows: Rows, n_draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws of P(class given the row and the tables), and their weights, with each row as evidence too.

        A row's class is drawn first, and then the tables given that. The weighted mean is the optimal rule's.
        """
        weights = _weights(
            np.array([special.logsumexp(log_predictive(rows, each), 1) for each in self.components])
        )
        needs = weights.mean(axis=1)
        # Draws go to the components that the rows need, as evenly as whole numbers allow.
        shares = np.diff(np.floor(np.append(0, needs.cumsum()) * n_draws + rng.random())).astype(int)
        drawn = []
        for i in np.flatnonzero(shares):
            scores, cells = log_predictive(rows, self.components[i]), self.components[i]
            drawn += [self._given_rows(rows, draw_labels(scores, rng), cells, rng) for _ in range(shares[i])]
        used = np.repeat(np.arange(len(needs)), shares)
        weights = weights[used] / needs[used, None] + SMALLEST
        return np.array(drawn), weights / weights.sum(axis=0)

    def _mixed(self, rows: Rows) -> np.ndarray:
        if len(self.components) == 1 or not len(rows):
            return log_predictive(rows, self.components[0])
        scores = np.array([log_predictive(rows, each) for each in self.components])
        totals = special.logsumexp(scores, axis=2, keepdims=True)
        return special.logsumexp(scores - totals, axis=0, b=_weights(totals))

    def _given_rows(
        self, rows: Rows, label: np.ndarray, cells: Tables, rng: np.random.Generator
    ) -> np.ndarray:
        scores = log_joint(rows, [np.ones(len(cells[0])), *self._draw(cells, rng)[1:]])
        is_own = label[:, None] == np.arange(len(cells[0]))
        scores[is_own] = sum(
            feature.own_log_likelihood(data, label, posterior, rng)
            for (feature, data), posterior in zip(rows.items(), cells[1:], strict=True)
        )
        weights = cells[0] if self.families[0].is_known else DIRICHLET.draw_table(rng, cells[0] + is_own)
        return special.softmax(scores + np.log(weights), axis=1)

    def _draw(self, cells: Tables, rng: np.random.Generator) -> Tables:
        pairs = zip(self.families, cells, strict=True)
        return [each if family.is_known else family.draw_table(rng, each) for family, each in pairs]


def _weights(log_likelihoods: np.ndarray) -> np.ndarray:
    """How much each component, on the first axis, counts once a row is evidence too.

    A long document would give all the weight to whichever draw of the labels happens to suit it. So the
    weights are truncated (Ionides 2008), and a tenth of the components always count.
    """
    most = np.quantile(log_likelihoods, 0.9, axis=0, method="lower") + np.log(MOST_WEIGHT)
    return special.softmax(np.minimum(log_likelihoods, most), axis=0)


@dataclass(frozen=True)
class Point:
    """A point estimate, on which the three rules agree."""

    tables: Tables

    def mode(self) -> Tables:
        return self.tables

    def optimal(self, rows: Rows) -> np.ndarray:
        return log_joint(rows, self.tables)

    def draws(self, n_draws: int, rng: np.random.Generator) -> Iterator[Tables]:
        return iter([self.tables] * n_draws)


def scores_by(rule: str, belief: ClassPosterior | Point, rows: Rows, seed: int | None) -> np.ndarray:
    """Rows by classes: the logs of what the rule's probabilities are in proportion to."""
    if rule == "bayes":
        return belief.optimal(rows)
    if rule == "map" or not len(rows):
        return log_joint(rows, belief.mode())
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(rows))
    groups = np.array_split(order, min(len(rows), MOST_GIBBS_DRAWS))
    drawn = zip(groups, belief.draws(len(groups), rng), strict=True)
    return np.concatenate([log_joint(rows[group], tables) for group, tables in drawn])[np.argsort(order)]
