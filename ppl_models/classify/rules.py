"""The three decision rules, from a posterior over the tables.

Given every row's class, the posterior is the prior plus counts. So it is a mixture of those, over the
classes of the unlabelled rows, and the optimal rule integrates each one exactly.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from inference.checks import require_room
from inference.families import DIRICHLET, Family
from ppl_models.classify.rows import Rows

type Tables = list[np.ndarray]
"""The classes' table, and then each feature's."""

RULES = "bayes", "map", "gibbs"
MOST_GIBBS_DRAWS = 200
"""Up to this many rows, the Gibbs rule draws tables afresh for each. More rows share them."""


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
class Posterior:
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
        scores = log_predictive(rows, self.components[0])
        for component in self.components[1:]:
            np.logaddexp(scores, log_predictive(rows, component), out=scores)
        return scores

    def draws(self, n_draws: int, rng: np.random.Generator) -> Iterator[Tables]:
        return (self._draw(self.components[i], rng) for i in rng.integers(len(self.components), size=n_draws))

    def drawn_probabilities(
        self, rows: Rows, n_draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws of P(class given the row and the tables), and their weights, with each row as evidence too.

        A row's class is drawn first, and then the tables given that. The weighted mean is the optimal rule's.
        """
        drawn, log_weights = [], []
        shares = np.array_split(np.arange(n_draws), min(n_draws, len(self.components)))
        for i, share in zip(rng.permutation(len(self.components)), shares, strict=False):
            scores = log_predictive(rows, self.components[i])
            log_weights += [special.logsumexp(scores, axis=1) - np.log(len(share))] * len(share)
            drawn += [
                self._given_rows(rows, draw_labels(scores, rng), self.components[i], rng) for _ in share
            ]
        return np.array(drawn), special.softmax(log_weights, axis=0)

    def _given_rows(
        self, rows: Rows, label: np.ndarray, cells: Tables, rng: np.random.Generator
    ) -> np.ndarray:
        scores = log_joint(rows, [np.ones(len(cells[0])), *self._draw(cells, rng)[1:]])
        is_own = label[:, None] == np.arange(len(cells[0]))
        scores[is_own] = sum(
            feature.own_log_likelihood(data, label, posterior, rng)
            for (feature, data), posterior in zip(rows.items(), cells[1:], strict=True)
        )
        return special.softmax(scores + np.log(DIRICHLET.draw_table(rng, cells[0] + is_own)), axis=1)

    def _draw(self, cells: Tables, rng: np.random.Generator) -> Tables:
        return [family.draw_table(rng, each) for family, each in zip(self.families, cells, strict=True)]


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


def scores_by(rule: str, belief: Posterior | Point, rows: Rows, seed: int | None) -> np.ndarray:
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
