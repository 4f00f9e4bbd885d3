"""The three parts of a mean-field step on the token pattern: weigh the words, fit documents, move the words.

Weights matter only up to a factor for each document and each word, so each row is scaled to a largest
weight of one and cannot underflow. The entropy is that of the weights as used, so the ELBO stays a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from inference.base.compiled import in_place, inlined, kernel
from inference.base.lanes import BLOCK, digamma, exp, largest, load, log, maximum, on_stack, store, total
from inference.summing.bags import Bags, add_word_gradient, by_width, weigh_document
from inference.summing.tokens import Priors

LEAST_LOG_RATIO = -30.0
LEAST_COUNT = 1e-15
SEEN, WEIGHED = 1, 2


class StoppingRule(NamedTuple):
    """How long one visit works on a document's shares."""

    most_steps: int
    tolerance: float
    """It is done once this fraction of its tokens, or less, moves in a step."""
    relative: bool = False
    """The fraction is of what has moved in this visit. Even shares are slow to start among like topics."""


class WordState(NamedTuple):
    """What a run holds for the words. The first four have a padded row for each."""

    counts: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray
    epoch: np.ndarray
    """The counts that this epoch's steps have expected so far."""
    sizes: np.ndarray
    """Each topic's sum of `counts`."""
    is_met: np.ndarray
    """Zero unless this step's documents have the word. Only then are its weights valid."""


@inlined
def _log_weight(concentration: np.ndarray, by_mean: bool) -> np.ndarray:
    """The start weighs by posterior means, which unlike the digamma leave small counts room to grow."""
    concentration = maximum(concentration, LEAST_COUNT)
    return log(concentration) if by_mean else digamma(concentration)


@inlined
def _to_weights(logs: np.ndarray, first: int, width: int, allowed: np.ndarray) -> None:
    """Turn a row of logs into weights, in place. The largest that is allowed is one, and the others zero."""
    peaks = load(logs, first, BLOCK) + (load(allowed, 0, BLOCK) - 1) * 1e30
    for k in range(BLOCK, width, BLOCK):
        peaks = maximum(peaks, load(logs, first + k, BLOCK) + (load(allowed, k, BLOCK) - 1) * 1e30)
    peak = largest(peaks)
    for k in range(0, width, BLOCK):
        mask = load(allowed, k, BLOCK)
        store(
            logs,
            first + k,
            mask * exp(maximum(mask * (load(logs, first + k, BLOCK) - peak), LEAST_LOG_RATIO)),
        )


@in_place
def weigh_words(
    bags: Bags, docs: np.ndarray, words: WordState, priors: Priors, real: np.ndarray, by_mean: bool
) -> None:
    """Weigh the words of these documents that the step has not yet met. A minibatch has few of them all."""
    counts, weights, _, _, sizes, is_met = words
    width = len(real)
    log_sizes = on_stack(real, width)
    for k in range(width):
        log_sizes[k] = sizes[k] + priors.word_mass[k]
    for k in range(0, width, BLOCK):
        store(log_sizes, k, _log_weight(load(log_sizes, k, BLOCK), by_mean))
    for doc in docs:
        for word in bags.word[bags.starts[doc] : bags.starts[doc + 1]]:
            is_met[np.uint64(word)] |= SEEN
    for word in range(len(counts)):
        if is_met[word] == SEEN:
            row, prior_row = word * width, min(word, len(priors.words) - 1) * width
            for k in range(0, width, BLOCK):
                concentration = load(counts, row + k, BLOCK) + load(priors.words, prior_row + k, BLOCK)
                store(weights, row + k, _log_weight(concentration, by_mean) - load(log_sizes, k, BLOCK))
            _to_weights(weights, row, width, real)
            is_met[word] = WEIGHED


@by_width
def fit_documents_for(fixed_width: int) -> Any:
    @in_place
    def fit_documents(
        bags: Bags,
        docs: np.ndarray,
        by_doc: np.ndarray,
        probability: np.ndarray,
        prior: np.ndarray,
        word_weights: np.ndarray,
        by_mean: bool,
        rule: StoppingRule,
        word_gradient: np.ndarray,
    ) -> float:
        """Improve documents' counts from where they stand. Gives their cross entropy with the weights."""
        width = fixed_width or by_doc.shape[1]
        shares, gradient, allowed = on_stack(by_doc, width), on_stack(by_doc, width), on_stack(by_doc, width)
        cross_entropy = 0.0
        for doc in docs:
            row, prior_row = doc * width, min(doc, len(prior) - 1) * width
            for k in range(width):
                allowed[k] = prior[min(doc, len(prior) - 1), k] > 0
            travelled = np.float32(0)
            for _ in range(rule.most_steps):
                for k in range(0, width, BLOCK):
                    concentration = load(by_doc, row + k, BLOCK) + load(prior, prior_row + k, BLOCK)
                    store(shares, k, _log_weight(concentration, by_mean))
                _to_weights(shares, 0, width, allowed)
                weigh_document(
                    bags, doc, shares, word_weights, gradient, probability, width, word_gradient, False
                )
                moved, length = np.float32(0), np.float32(0)
                for k in range(0, width, BLOCK):
                    old, new = load(by_doc, row + k, BLOCK), load(shares, k, BLOCK) * load(gradient, k, BLOCK)
                    moved, length = moved + total(maximum(new - old, 0)), length + total(new)
                    store(by_doc, row + k, new)
                travelled += moved
                if moved <= rule.tolerance * (travelled if rule.relative else length):
                    break
            add_word_gradient(bags, doc, shares, probability, word_gradient)
            for k in range(0, width, BLOCK):
                logs = log(maximum(load(shares, k, BLOCK), 1e-30))
                cross_entropy -= total(load(by_doc, row + k, BLOCK) * logs)
        return cross_entropy

    return fit_documents


@kernel
def beliefs_of(
    bags: Bags, docs: np.ndarray, by_doc: np.ndarray, prior: np.ndarray, word_weights: np.ndarray
) -> np.ndarray:
    """The probabilities of the topics, for each non-zero count of these documents in turn."""
    width, at = by_doc.shape[1], 0
    beliefs = np.empty((np.sum(bags.starts[docs + 1] - bags.starts[docs]), width), np.float32)
    for doc in docs:
        own = prior[min(doc, len(prior) - 1)]
        shares = by_doc[doc] + own
        for k in range(0, width, BLOCK):
            store(shares, k, _log_weight(load(shares, k, BLOCK), False))
        _to_weights(shares, 0, width, np.sign(own))
        for word in bags.word[bags.starts[doc] : bags.starts[doc + 1]]:
            mass = np.float32(0)
            for k in range(0, width, BLOCK):
                mass += total(load(shares, k, BLOCK) * load(word_weights, word * np.int64(width) + k, BLOCK))
            for k in range(width):
                beliefs[at, k] = shares[k] * word_weights[word, k] / mass
            at += 1
    return beliefs


@in_place
def move_words(words: WordState, size: float, scale: float) -> float:
    """The natural-gradient step, which clears the gradient. Gives the batch's cross entropy."""
    counts, weights, gradient, epoch, sizes, is_met = words
    cross_entropy, width = 0.0, len(sizes)
    added = on_stack(counts, width)
    for k in range(width):
        sizes[k] *= 1 - size
    for word in range(len(counts)):
        row = word * width
        if not is_met[word]:
            for at in range(row, row + width, BLOCK):
                store(counts, at, maximum((1 - size) * load(counts, at, BLOCK), LEAST_COUNT))
            continue
        is_met[word] = 0
        for k in range(0, width, BLOCK):
            weight, at = load(weights, row + k, BLOCK), row + k
            expected = weight * load(gradient, at, BLOCK)
            gain = (size * scale) * expected
            store(counts, at, maximum((1 - size) * load(counts, at, BLOCK) + gain, LEAST_COUNT))
            store(epoch, at, load(epoch, at, BLOCK) + expected)
            store(gradient, at, 0 * weight)
            store(added, k, gain)
            cross_entropy -= total(expected * log(maximum(weight, 1e-30)))
        for k in range(width):
            sizes[k] += added[k]
    return cross_entropy
