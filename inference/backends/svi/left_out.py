"""What documents say about the token pattern's priors, when each is left out of the topics.

Mean field is too sure of each token's topic, so the priors that suit its ELBO can be off by a factor of
three. These maximise the likelihood of predicting a document's tokens one by one, in random order, from the
other documents' counts. Each prior is credited with its share of each prediction (Minka 2000).
"""

import numpy as np

from inference.backends.hypers.auxiliary import Auxiliary
from inference.base.compiled import kernel, summing, uniform_at
from inference.structure.graph import Table
from inference.summing.bags import Bags
from inference.summing.tokens import Priors


class LeftOut:
    """The sums of one epoch, given the words' counts of the one before."""

    def __init__(self, priors: Priors, by_word: np.ndarray) -> None:
        self._priors, self._by_word = priors, by_word
        self._per_count = (1 / (by_word.sum(axis=0, dtype=float) + priors.word_mass)).astype(np.float32)
        self._filled = np.zeros(priors.shares.shape), np.zeros(priors.words.shape)
        self._rates = np.zeros(len(priors.shares)), np.zeros(len(self._per_count))

    def add(self, bags: Bags, docs: np.ndarray, beliefs: np.ndarray) -> None:
        _predict(bags, docs, beliefs, self._priors, self._by_word, self._per_count, self._filled, self._rates)

    def auxiliaries(self, shares: Table, topics: Table) -> dict[str, Auxiliary]:
        (by_doc, by_word), (doc_rates, sizes), n = self._filled, self._rates, len(topics.prior)
        return {
            shares.name: Auxiliary.of(shares, by_doc[:, :n], doc_rates),
            topics.name: Auxiliary.of(topics, by_word[:, :n].T, (sizes * self._per_count)[:n]),
        }


@summing
def _mass(shares: np.ndarray, fits: np.ndarray, per_count: np.ndarray) -> np.float32:
    mass = np.float32(0)
    for k in range(len(fits)):
        mass += shares[k] * fits[k] * per_count[k]
    return mass


@kernel
def _predict(
    bags: Bags,
    docs: np.ndarray,
    beliefs: np.ndarray,
    priors: Priors,
    by_word: np.ndarray,
    per_count: np.ndarray,
    filled: tuple,
    rates: tuple,
) -> None:
    width, offset, sizes = len(per_count), 0, rates[1]
    fits, zero = np.empty(width, np.float32), np.float32(0)
    for doc in docs:
        words = bags.word[bags.starts[doc] : bags.starts[doc + 1]]
        unseen = bags.counts[bags.starts[doc] : bags.starts[doc + 1]].copy()
        tokens, own = np.repeat(np.arange(len(words)), unseen), min(doc, len(priors.shares) - 1)
        alpha, doc_filled, seed = priors.shares[own], filled[0][own], np.uint64(words.sum()) << np.uint64(32)
        shares, alpha_sum = alpha.copy(), alpha.sum()
        for seen in range(len(tokens)):
            pick = seen + int(np.float64(uniform_at(seed, seen)) * (len(tokens) - seen))
            entry, tokens[pick] = tokens[pick], tokens[seen]
            word, row = words[entry], min(words[entry], len(priors.words) - 1)
            eta, word_filled, repeats = priors.words[row], filled[1][row], np.float32(unseen[entry])
            for k in range(width):
                fits[k] = max(by_word[word, k] - repeats * beliefs[offset + entry, k], zero) + eta[k]
            mass = _mass(shares, fits, per_count)
            for k in range(width):
                scale = per_count[k] / mass
                doc_filled[k] += alpha[k] * fits[k] * scale
                word_filled[k] += shares[k] * eta[k] * scale
                sizes[k] += shares[k] * fits[k] * scale
                shares[k] += shares[k] * fits[k] * scale
            rates[0][own] += 1 / (alpha_sum + seen)
            unseen[entry] -= 1
        offset += len(words)
