"""A short Gibbs run on the token pattern, which settles for an optimiser what it cannot judge itself.

An optimiser has expected counts, while a concentration is told by how many counts are exactly zero. Learned
from expectations it is off by a factor of two or more, and copies of a topic are never switched off.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from inference.backends.gibbs.pruning import least_share, topic_weights
from inference.backends.gibbs.sampler import GibbsState, choose_kernel, random_start
from inference.backends.hypers import HyperUpdates
from inference.backends.hypers.auxiliary import LEAST_VALUE
from inference.structure.graph import Arrays, IndexColumn, Structure
from inference.summing.tokens import TokenPattern

WARMUP, KEPT = 500, 50
MOST_TOKENS = 2**20


@dataclass(frozen=True, eq=False)
class Pilot:
    """The counts of the last sweep, and the hyperparameters of the last few."""

    by_doc: np.ndarray
    by_topic: np.ndarray
    draws: list[Arrays]

    @property
    def means(self) -> Arrays:
        return {name: np.mean([draw[name] for draw in self.draws], axis=0) for name in self.draws[0]}

    def by_word(self, totals: np.ndarray) -> np.ndarray:
        """Words by topics. Tokens that the run did not see are shared out as their word's others were."""
        weights = self.by_topic.T + self._topic_shares
        unseen = totals - self.by_topic.sum(axis=0)
        return self.by_topic.T + weights * (unseen / weights.sum(axis=1))[:, None]

    def by_document(self, lengths: np.ndarray) -> np.ndarray:
        """Documents by topics. One that the run did not see has the shares of all."""
        return self.by_doc + np.outer(lengths - self.by_doc.sum(axis=1), self._topic_shares)

    @property
    def _topic_shares(self) -> np.ndarray:
        return self.by_topic.sum(axis=1) / max(self.by_topic.sum(), 1)


def fits_pilot(lengths: np.ndarray) -> np.ndarray:
    """Which of some documents, in random order, a pilot has time for."""
    return np.cumsum(lengths) - lengths < MOST_TOKENS


def run_pilot(
    structure: Structure, pattern: TokenPattern, bags: sparse.csr_array, rng: np.random.Generator
) -> Generator[float, None, Pilot]:
    """Sample the structure with these documents in the place of its own. It yields its progress."""
    structure = _with_documents(structure, pattern, bags)
    kernel = choose_kernel(structure)(random_start(structure, rng, has_warmup=True))
    state, draws = GibbsState(structure, kernel, HyperUpdates(structure), rng, WARMUP), []
    for done in range(1, WARMUP + KEPT + 1):
        for _ in state.step(min(done / (WARMUP + 1), 1.0)):
            yield 0.0
        yield 1 / (WARMUP + KEPT)
        if done > WARMUP:
            draws.append(state.values)
    counts = kernel.counts()
    by_doc, by_topic = (
        sparse.coo_array(counts[table.name]).toarray() for table in (pattern.shares, pattern.topics)
    )
    if name := topic_weights(structure):
        # A sampler keeps trying out tiny topics, which an optimiser would inflate.
        is_kept = by_topic.sum(axis=1) >= least_share(pattern.n_topics) * by_topic.sum()
        by_doc, by_topic = by_doc * is_kept, by_topic * is_kept[:, None]
        weights = (np.where(is_kept, draw[name], LEAST_VALUE) for draw in draws)
        draws = [draw | {name: each / each.sum()} for draw, each in zip(draws, weights, strict=True)]
    return Pilot(by_doc, by_topic, draws)


def _with_documents(structure: Structure, pattern: TokenPattern, bags: sparse.csr_array) -> Structure:
    entries, n_docs = bags.tocoo(), bags.shape[0]
    doc, word = (np.repeat(each, entries.data).astype(np.int32) for each in entries.coords)
    shares = replace(pattern.shares, shape=(n_docs, pattern.n_topics), prior=pattern.shares.prior[:n_docs])
    draws = {
        pattern.choice: replace(
            pattern.choice, table=shares, size=len(doc), picks=(IndexColumn("doc", doc),)
        ),
        pattern.emission: replace(pattern.emission, size=len(doc), observed=word),
    }
    if not pattern.learns_priors:
        return Structure((shares, pattern.topics), tuple(draws.values()))
    return replace(
        structure,
        tables=tuple(shares if table is pattern.shares else table for table in structure.tables),
        draws=tuple(draws.get(draw, draw) for draw in structure.draws),
    )
