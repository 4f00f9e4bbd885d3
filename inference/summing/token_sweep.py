"""A Gibbs sweep over tokens for up to a few hundred topics, with all of a token's weights in registers.

A sweep is bound by latency, as each token waits for the topic of the one before. So the weights are
formed without that topic, and the one weight that it changes is corrected at the last moment.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import literally

from inference.base.compiled import kernel, uniform_at
from inference.base.lanes import (
    BLOCK,
    add_at,
    align_stack,
    choose,
    exp,
    load,
    maximum,
    on_stack,
    prefetch,
    ranks,
    rarely,
    store,
    total,
)
from inference.summing.tokens import Priors

LOOK_AHEAD = 8
"""How many tokens before their turn a word's counts are fetched from memory."""
WIDEST_STORED_WHOLE = 64
"""Past this width, changing two of a word's counts is quicker than storing its row."""
MOST_LOG_RATIO = 30.0

piece = partial(kernel, _nrt=False, forceinline=True)
"""Compiled into its caller, whose constants it then sees."""


class Background(NamedTuple):
    """A switch for each token, by which its word may come from one more distribution. It then has no topic.

    Both priors have the counts' shapes. The words' have their totals last.
    """

    words: np.ndarray
    word_prior: np.ndarray
    switches: np.ndarray
    """Rows by the counts of tokens that have a topic, and of those that have none."""
    switch_prior: np.ndarray
    switch_learns: bool
    """If not, its prior is its given weights."""
    row: np.ndarray
    """Each document's row of the switches."""


class Responses(NamedTuple):
    """An observation for each document, whose score is `start` plus the slopes of its tokens' topics."""

    start: np.ndarray
    slopes: np.ndarray
    precision: np.ndarray
    """Of a Gaussian. Zero where the observation is binary, and the score its log odds."""
    observed: np.ndarray


def lane_order(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each topic's rank, and each rank's topic. The one past the last stands for no topic."""
    rank_of = np.r_[ranks(width), width]
    return rank_of.astype(np.int32), np.argsort(rank_of).astype(np.uint16)


@kernel
def group_and_shuffle(doc: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Tokens grouped by document, and shuffled in it: a word that repeats at once waits on its own counts."""
    order, filled = np.empty(len(doc), np.int32), starts[:-1].copy()
    for token, d in enumerate(doc):
        place = starts[d] + int(np.float64(uniform_at(np.uint64(0), token)) * (filled[d] - starts[d] + 1))
        order[filled[d]] = order[place]
        order[place] = token
        filled[d] += 1
    return order


@kernel
def tally(tokens: tuple, by_doc: np.ndarray, by_word: np.ndarray) -> None:
    """Count the tokens that have a topic. `by_word` may have one row for all words."""
    starts, word, topic = tokens
    for doc in range(len(starts) - 1):
        for token in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            if topic[token] < by_doc.shape[1]:
                by_doc[doc, topic[token]] += 1
                by_word[np.uint32(word[token] * (len(by_word) > 1)), topic[token]] += 1


@cache
def token_sweep(width: int, one_eta: bool) -> Any:
    """`sweep_tokens` with both tables collapsed."""

    @piece
    def sweep(span: Any, tokens: Any, counts: Any, priors: Any, order: Any, scratch: Any, seed: Any) -> None:
        sweep_tokens(
            width, one_eta, False, span, tokens, counts, priors, order, scratch, seed, None, None, None
        )

    return sweep


@piece
def sweep_tokens(
    width: int,
    one_eta: bool,
    words_are_given: bool,
    span: tuple,
    tokens: tuple,
    counts: tuple,
    priors: Priors,
    order: tuple,
    scratch: Any,
    seed: Any,
    pull: Any,
    background: Any,
    responses: Any,
) -> None:
    """Samples p(topic k) ∝ (n_dk + alpha_k) (n_kw + eta_w) / (n_k + sum of eta), less the token itself.

    With a `pull`, n_dk counts that many times, so at zero `alpha` is given shares. If `words_are_given`, eta
    is all of the second part. The first three arguments are the caller's constants. The `scratch` has a block
    more than the width, which stays zero. With `responses`, each topic is also weighed by their likelihood.
    """
    literally(width)
    align_stack()
    starts, word, topic = tokens
    by_doc, by_word, totals = counts
    share_prior, word_prior, word_mass = priors
    rank_of, topic_at = order
    eta, prior_by_word, spare = word_prior[0, 0], len(word_prior) > 1, on_stack(scratch, width)
    for doc in range(span[0], span[1]):
        for k in range(width):
            totals[k] -= by_doc[doc, k]
            scratch[k] = totals[k] + word_mass[k]
        elsewhere = load(scratch, 0, width)
        in_doc, own_prior = load(by_doc, doc * width, width), share_prior[min(doc, len(share_prior) - 1)]
        alpha = load(own_prior, 0, width)
        previous = np.int32(width)
        if background is not None:
            share_mass = np.float64(_sum(alpha + in_doc * pull, spare, width))
        if responses is not None:
            slopes = responses.slopes[doc]
            score = responses.start[doc] + np.float64(_sum(in_doc * load(slopes, 0, width), spare, width))
        for token in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            for k in range(0, width, BLOCK):
                ahead = word[token + np.uint64(LOOK_AHEAD)] * np.int64(width) + k
                prefetch(word_prior if words_are_given else by_word, ahead)
            row, old = word[token] * np.int64(width), rank_of[topic[token]]
            in_doc = add_at(in_doc, old, -1)
            share = in_doc + alpha if pull is None else in_doc * pull + alpha
            grown = share + 1 if pull is None else share + pull
            if words_are_given:
                fit = load(word_prior, row, width)
                weights = share * fit
                store(scratch, 0, fit)
            else:
                in_word, size = add_at(load(by_word, row, width), old, -1), in_doc + elsewhere
                fit = in_word + eta if one_eta else in_word + load(word_prior, row * prior_by_word, width)
                weights = share / size * fit
                store(scratch, 0, grown / (size + 1) * fit - weights)
            gain = scratch[topic_at[np.uint32(previous)]]
            if words_are_given and pull is not None:
                gain *= pull
            if responses is not None:
                _likelihoods(responses, doc, score, slopes[topic[token]], spare, width)
                weights = weights * load(spare, 0, width)
            new = choose(weights, previous, gain, uniform_at(seed, token))
            lane = topic_at[np.uint32(new)]
            if rarely(lane == width or own_prior[lane] == 0 or (words_are_given and scratch[lane] == 0)):
                new = old

            if background is not None:
                share_mass -= pull * (old != width)
                topical, uniform = _sum(weights, spare, width) + gain, uniform_at(seed, ~token)
                is_on = _switch(background, doc, word[token], old == width, topical, share_mass, uniform)
                new = np.int32(max(new, is_on * width))
                share_mass += pull * (new != width)

            if words_are_given:
                pass
            elif width <= WIDEST_STORED_WHOLE or background is not None:
                store(by_word, row, add_at(in_word, new, 1))
            else:
                by_word[np.uint32(word[token]), topic[token]] -= 1
                by_word[np.uint32(word[token]), topic_at[np.uint32(new)]] += 1
            if responses is not None:  # Every weight depends on this topic, so none can be corrected late.
                score += np.float64(slopes[topic_at[np.uint32(new)]]) - slopes[topic[token]]
                in_doc = add_at(in_doc, new, 1)
            else:
                in_doc, previous = add_at(in_doc, previous, 1), new
            topic[token] = topic_at[np.uint32(new)]
        store(by_doc, doc * width, add_at(in_doc, previous, 1))
        for k in range(width):
            totals[k] += by_doc[doc, k]


@piece
def _sum(lanes: Any, spare: np.ndarray, width: int) -> float:
    store(spare, 0, lanes)
    block = load(spare, 0, BLOCK)
    for k in range(BLOCK, width, BLOCK):
        block += load(spare, k, BLOCK)
    return total(block)


@piece
def _likelihoods(responses: Responses, doc: int, score: float, own: float, out: Any, width: int) -> None:
    """Of the response, if the token whose slope is `own` took each topic. A Gaussian's is relative."""
    precision, observed = responses.precision[doc], responses.observed[doc]
    for k in range(0, width, BLOCK):
        change = load(responses.slopes, doc * width + k, BLOCK) - own
        if precision:
            logs = np.float32(precision) * change * (np.float32(observed - score) - 0.5 * change)
        else:
            logs = np.float32(1 - 2 * observed) * (change + np.float32(score))
        odds = exp(0 - maximum(0 - maximum(logs, -MOST_LOG_RATIO), -MOST_LOG_RATIO))
        store(out, k, odds if precision else 1 / (1 + odds))


@piece
def _switch(
    background: Background, doc: int, word: int, was_on: bool, topical: float, mass: float, uniform: float
) -> bool:
    """Redraw and count a token's switch. Its topics' weights sum to `topical`, their shares to `mass`."""
    words, word_prior, switches, switch_prior, learns, rows = background
    row, own, last = np.uint32(rows[doc]), np.uint32(word), np.uint32(len(words) - 1)
    n_off, n_on = switches[row, 0] - (not was_on), switches[row, 1] - was_on
    in_word, size = words[own] - was_on, words[last] - was_on
    on = (switch_prior[row, 1] + learns * n_on) * mass * (word_prior[own] + in_word)
    off = (switch_prior[row, 0] + learns * n_off) * (word_prior[last] + size) * topical
    is_on = uniform * off < (1 - uniform) * on
    switches[row, 0], switches[row, 1] = n_off + (not is_on), n_on + is_on
    words[own], words[last] = in_word + is_on, size + is_on
    return is_on
