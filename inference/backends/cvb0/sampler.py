"""Collapsed variational Bayes to order zero, for the token pattern (Asuncion et al. 2009).

It is collapsed Gibbs with each draw replaced by its probabilities, which the repeats of a word in a document
share. No objective rises at every step, so the trace is the log likelihood at the means.
"""

from collections.abc import Iterator

import numpy as np

from inference.backends.cvb0.tables_filled import expected_tables
from inference.backends.hypers import HyperUpdates
from inference.backends.hypers.auxiliary import Auxiliary, expected_rate
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import CountsOptimiser, Optimiser, OptimisingSampler, starting_epochs
from inference.base.checks import require_room
from inference.base.compiled import kernel
from inference.base.lanes import BLOCK, aligned_zeros, load, maximum, pad_rows, padded, store, total
from inference.structure.broadcast import row_priors
from inference.structure.estimates import Estimates
from inference.structure.graph import Structure, UnsupportedProgram
from inference.summing.bags import Bags, bag_probabilities, weighted_sum
from inference.summing.tokens import WORK_PER_CALL, Priors, TokenPattern, spans

MOST_CELLS = 2**28


class _CVB0(CountsOptimiser):
    def __init__(
        self, structure: Structure, hypers: HyperUpdates, pattern: TokenPattern, rng: np.random.Generator
    ) -> None:
        self._pattern, self._bags, width = pattern, Bags.of(pattern.bags), padded(pattern.n_topics)
        self._beliefs = aligned_zeros((pattern.bags.nnz, width))
        rng.random(dtype=np.float32, out=self._beliefs)
        self._beliefs += 0.1
        if pattern.has_seeds:
            self._beliefs *= pad_rows(pattern.tilt_to_seeds(pattern.bags))[self._bags.word]
        _start(
            self._bags,
            self._beliefs,
            pattern.priors({each.name: each for each in structure.tables}, 1).shares,
        )
        self._recount()
        super().__init__(structure, hypers, rng, pattern.named(self._by_doc, self._by_word))
        self.n_starting = starting_epochs(3 * self._beliefs.size)

    def epoch(self, number: int, warmth: float) -> Iterator[None]:
        priors = self._pattern.priors({table.name: table for table in self.tables}, warmth)
        by_doc, by_word = self._by_doc.copy(), self._by_word.copy()
        sizes = (by_word.sum(axis=0, dtype=float) + priors.word_mass).astype(np.float32)
        for span in spans(self._bags.starts, max(1, WORK_PER_CALL // len(sizes))):
            _sweep(span, self._bags, self._beliefs, by_doc, by_word, sizes, priors)
            yield
        self._recount()
        if number >= 0:
            self._weigh_priors(priors)
        self.take(self._pattern.named(self._by_doc, self._by_word), learn=number >= 0)

    def _weigh_priors(self, priors: Priors) -> None:
        pattern, (starts, word, repeats), beliefs = self._pattern, self._bags, self._beliefs
        shares, topics = (each.at(self.values) for each in (pattern.shares, pattern.topics))
        counts, n = pattern.named(self._by_doc, self._by_word), pattern.n_topics
        rates = {
            t: expected_rate(row_priors(t.prior), counts[t.name].sum(1, float)) for t in (shares, topics)
        }
        if shares.rule:
            doc = np.repeat(np.arange(pattern.n_docs, dtype=np.int32), np.diff(starts))
            filled = expected_tables(doc, repeats, beliefs, self._by_doc, priors.shares)[:, :n]
            self.auxiliaries[shares.name] = Auxiliary.of(shares, filled, rates[shares])
        if topics.rule:
            filled = expected_tables(word, repeats, beliefs, self._by_word, priors.words)[:, :n].T
            self.auxiliaries[topics.name] = Auxiliary.of(topics, filled, rates[topics])

    def report(self) -> tuple[float, Estimates]:
        means, pattern = self.means(), self._pattern
        probabilities = bag_probabilities(
            pattern.bags, *(means[each.name].dense() for each in (pattern.shares, pattern.topics))
        )
        return weighted_sum(self._bags.counts, np.log(probabilities)), means

    def _recount(self) -> None:
        """From the beliefs, so that rounding does not pile up."""
        width = self._beliefs.shape[1]
        self._by_doc, self._by_word = (aligned_zeros((size, width)) for size in self._pattern.bags.shape)
        _count(self._bags, self._beliefs, self._by_doc, self._by_word)


class CVB0Sampler(OptimisingSampler):
    objective = "log_likelihood"

    def __init__(self, structure: Structure, budget: Budget) -> None:
        super().__init__(structure)
        pattern = TokenPattern.find(structure)
        if pattern is None:
            reason = (
                "CVB0 needs one hidden draw for each token, between a table of documents and one of words"
            )
            raise UnsupportedProgram((structure.incomplete or structure.tables)[-1].name, reason)
        if weights := pattern.weights_site(structure):
            reason = (
                "CVB0 has no objective by which to count topics, and would use them all; use SVI or Gibbs"
            )
            raise UnsupportedProgram(weights, reason)
        shape = pattern.bags.nnz, padded(pattern.n_topics)
        require_room("CVB0's probabilities", *shape, advice="Use SVI or Gibbs.", most=MOST_CELLS)
        self._pattern, self.budget, self._hypers = pattern, budget, HyperUpdates(structure)

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _CVB0(self.structure, self._hypers, self._pattern, rng)


@kernel
def _start(bags: Bags, beliefs: np.ndarray, share_prior: np.ndarray) -> None:
    """Turn noise into beliefs over the topics that each document may use."""
    for doc in range(len(bags.starts) - 1):
        allowed = share_prior[min(doc, len(share_prior) - 1)] > 0
        for belief in beliefs[bags.starts[doc] : bags.starts[doc + 1]]:
            for k in range(len(belief)):
                belief[k] *= allowed[k]
            belief /= belief.sum()


@kernel
def _count(bags: Bags, beliefs: np.ndarray, by_doc: np.ndarray, by_word: np.ndarray) -> None:
    width = beliefs.shape[1]
    for doc in range(len(by_doc)):
        for entry in range(bags.starts[doc], bags.starts[doc + 1]):
            for k in range(0, width, BLOCK):
                counts, row = (
                    load(beliefs, entry * width + k, BLOCK) * bags.counts[entry],
                    bags.word[entry] * width + k,
                )
                store(by_doc, doc * width + k, load(by_doc, doc * width + k, BLOCK) + counts)
                store(by_word, row, load(by_word, row, BLOCK) + counts)


@kernel
def _sweep(
    span: tuple,
    bags: Bags,
    beliefs: np.ndarray,
    by_doc: np.ndarray,
    by_word: np.ndarray,
    sizes: np.ndarray,
    priors: Priors,
) -> None:
    width = len(sizes)
    weights = np.empty(width, np.float32)
    for doc in range(span[0], span[1]):
        own, alpha = doc * width, min(doc, len(priors.shares) - 1) * width
        for entry in range(bags.starts[doc], bags.starts[doc + 1]):
            word, at = int(bags.word[entry]), entry * width
            row, eta, mass = word * width, min(word, len(priors.words) - 1) * width, np.float32(0)
            for k in range(0, width, BLOCK):
                old = load(beliefs, at + k, BLOCK)
                share = maximum(load(by_doc, own + k, BLOCK) - old, 0) + load(priors.shares, alpha + k, BLOCK)
                fit = maximum(load(by_word, row + k, BLOCK) - old, 0) + load(priors.words, eta + k, BLOCK)
                weight = share * fit / maximum(load(sizes, k, BLOCK) - old, fit + 1e-30)
                store(weights, k, weight)
                mass += total(weight)
            for k in range(0, width, BLOCK):
                new = load(weights, k, BLOCK) / mass
                change = (new - load(beliefs, at + k, BLOCK)) * bags.counts[entry]
                store(beliefs, at + k, new)
                store(by_doc, own + k, load(by_doc, own + k, BLOCK) + change)
                store(by_word, row + k, load(by_word, row + k, BLOCK) + change)
                store(sizes, k, load(sizes, k, BLOCK) + change)
