"""A move for the warm-up of models that infer how many topics there are: delete some, and see.

A topic that is a blend or a piece of others loses its tokens so slowly that no run would see it go.
"""

from typing import NamedTuple

import numpy as np

from inference.backends.gibbs.stream import TokenKernel
from inference.base.lanes import aligned_zeros, pad_rows
from inference.base.snapshots import part_of, under
from inference.structure.families import DIRICHLET
from inference.structure.graph import Arrays, Table
from inference.summing.bags import Bags, weigh_all
from inference.summing.tokens import TokenPattern

TRIALS_BETWEEN = 0.4, 0.9
"""The part of the warm-up in which deletions are tried."""
N_TRIALS = 15
FEW_TOPICS = 8
"""Leaps shorten towards this many topics, as one that gains overall can still take a real topic along."""


def least_share(n_topics: int) -> float:
    """A topic is in use if it has 0.5% of the tokens, or a tenth of an even share where that is less."""
    return min(0.005, 0.1 / n_topics)


class _Best(NamedTuple):
    bound: float
    topic: np.ndarray
    values: Arrays


class Pruning:
    """Deletes the smallest topics, and goes back unless the evidence has gained a few sweeps later.

    It tries up to a third of them at a time, and half as many after each failure. The first trial,
    and each after a failure, is a control with no deletion. A deletion must gain more than that did, an
    allowance that halves with each success, as the chain settles.
    """

    def __init__(self, kernel: TokenKernel, warmup: int) -> None:
        self._kernel, self._pattern, self._warmup = kernel, kernel.pattern, warmup
        first, last = (round(share * warmup) for share in TRIALS_BETWEEN)
        sweeps = (last - first) // (N_TRIALS + 1)
        self._verdicts = [first + 1 + sweeps * trial for trial in range(1, N_TRIALS + 2) if sweeps]
        self._best: _Best | None = None
        self._n_deleted, self._is_control, self._drift = self._pattern.n_topics, True, 0.0

    def step(self, warmth: float, values: Arrays, rng: np.random.Generator) -> Arrays | None:
        """Before each sweep. If it moves the kernel, it gives the hyperparameters of the state it took."""
        number, pattern = round(warmth * (self._warmup + 1)), self._pattern
        if number not in self._verdicts or (self._best is None and number != self._verdicts[0]):
            return None
        topic, tables = self._kernel.hidden()[pattern.choice.name], (pattern.shares, pattern.topics)
        tried = _Best(evidence_bound(pattern, topic, *(table.at(values) for table in tables)), topic, values)
        best, was_control, self._is_control = self._best or tried, self._is_control, self._best is None
        if was_control:
            best, self._drift = tried, max(tried.bound - best.bound, 0)
        elif tried.bound - best.bound > self._drift and len(self._in_use(tried)) < len(self._in_use(best)):
            best, self._drift = tried, self._drift / 2
        else:
            self._n_deleted, self._is_control = self._n_deleted // 2, True
        used = self._in_use(best)
        most = max((len(used) - FEW_TOPICS) // 3, 1) if len(used) > 1 and number < self._verdicts[-1] else 0
        self._n_deleted = min(self._n_deleted, most)
        self._best = best if self._n_deleted else None
        kept = used[: len(used) - self._n_deleted]
        is_deleting = self._n_deleted and not self._is_control
        self._kernel.move_to(_confined_to(kept, pattern, best.topic, rng) if is_deleting else best.topic)
        return best.values

    def snapshot(self) -> Arrays:
        if self._best is None:
            return {}
        bound, topic, values = self._best
        own = {"bound": np.array(bound), "topic": topic, "n_deleted": np.array(self._n_deleted)}
        own |= {"is_control": np.array(self._is_control), "drift": np.array(self._drift)}
        return own | under("hyper", values)

    def restore(self, saved: Arrays) -> None:
        if not saved:
            return
        topic = saved["topic"].astype(np.int32)
        if topic.shape != self._pattern.word.shape or np.any((topic < 0) | (topic >= self._pattern.n_topics)):
            raise ValueError(f"The saved state of {self._pattern.choice.name!r} is damaged.")
        values = {name: np.asarray(value) for name, value in part_of(saved, "hyper").items()}
        self._best, self._n_deleted = _Best(float(saved["bound"]), topic, values), int(saved["n_deleted"])
        self._is_control, self._drift = bool(saved["is_control"]), float(saved["drift"])

    def _in_use(self, state: _Best) -> np.ndarray:
        """The largest first."""
        sizes = np.bincount(state.topic) / len(state.topic)
        return np.argsort(-sizes, kind="stable")[: np.sum(sizes >= least_share(self._pattern.n_topics))]


def _confined_to(
    kept: np.ndarray, pattern: TokenPattern, topic: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Tokens' topics, with the tokens of all others given to kept topics that have their word."""
    sizes = np.bincount(topic[np.isin(topic, kept)], minlength=pattern.n_topics)
    weights = _tally(pattern.word, topic, pattern.n_words, len(sizes)) * (sizes > 0) + sizes / sizes.sum()
    moved, topic = sizes[topic] == 0, topic.copy()
    topic[moved] = DIRICHLET.draw_values(rng, weights, pattern.word[moved])
    return topic


def evidence_bound(pattern: TokenPattern, topic: np.ndarray, shares: Table, topics: Table) -> float:
    """log p(words, z) - sum of log p(z_i | the others), whose mean is at most the log evidence.

    The joint density alone would always favour fewer topics, which leave each token less choice.
    """
    by_doc = _tally(pattern.doc, topic, pattern.n_docs, pattern.n_topics)
    by_topic = _tally(topic, pattern.word, pattern.n_topics, pattern.n_words)
    joint = DIRICHLET.log_evidence(shares.prior, by_doc) + DIRICHLET.log_evidence(topics.prior, by_topic)
    by_doc += shares.prior
    by_topic += topics.prior
    sizes, order = by_topic.sum(axis=1), np.argsort(pattern.doc, kind="stable")
    doc, word, own = pattern.doc[order], pattern.word[order].astype(np.int32), topic[order]
    tokens = Bags(np.searchsorted(doc, np.arange(pattern.n_docs + 1)), word, np.ones_like(word))
    weights = pad_rows(by_doc, np.float64), pad_rows(by_topic.T / sizes, np.float64)
    totals = weigh_all(tokens, *weights, aligned_zeros((0, 0), np.float64))[0]
    share, fit, size = by_doc[doc, own], by_topic[own, word], sizes[own]
    others, left_out = np.maximum(totals - share * fit / size, 0), (share - 1) * (fit - 1) / (size - 1)
    return joint + float(np.log1p(others / np.maximum(left_out, 1e-30)).sum())


def _tally(row: np.ndarray, column: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    cells = row.astype(np.int64) * n_columns + column
    return np.bincount(cells, minlength=n_rows * n_columns).reshape(n_rows, n_columns).astype(float)
