"""The dense token sweep, as kernels that JAX can call: from hidden values to new ones and their counts."""

from functools import cache
from typing import Any

import numpy as np
from numba import literally

from inference.base.compiled import in_place, kernel, uniform_at
from inference.base.lanes import BLOCK, choose, exp, load, maximum, store, total
from inference.structure.floors import LOG_ZERO
from inference.summing.token_sweep import Background, Responses, sweep_tokens, tally
from inference.summing.tokens import Priors

LEAST_LOG_RATIO = -60.0
"""A weight stays this near its row's largest, so that its product with a word's probability is a float32."""
IMPOSSIBLE, JUST_ABOVE = -87.0, np.float32(1e-37)
"""A log whose weight is then cut to zero, and a number above that weight."""


@in_place
def exponentiate(logs: np.ndarray, level: np.ndarray, weights: np.ndarray) -> None:
    """Each row's weights over its largest, padded with zeros. A row with none is even.

    A `level` above zero takes the place of every weight that is not zero.
    """
    weights[:] = IMPOSSIBLE
    for row in range(len(logs)):
        peak = LOG_ZERO
        for k in range(logs.shape[1]):
            peak = logs[row, k] if logs[row, k] > peak else peak
        for k in range(logs.shape[1]):
            gap = logs[row, k] - peak
            gap = gap if gap > LEAST_LOG_RATIO else LEAST_LOG_RATIO
            weights[row, k] = gap if logs[row, k] > LOG_ZERO or peak == LOG_ZERO else IMPOSSIBLE
    for first in range(0, weights.size, BLOCK):
        store(weights, first, maximum(exp(load(weights, first, BLOCK)) - JUST_ABOVE, 0))
    for row in range(len(logs) if level[0] else 0):
        for k in range(weights.shape[1]):
            weights[row, k] = level[0] * (weights[row, k] > 0)


@cache
def redraw_tokens(width: int, words_are_given: bool, has_switch: bool, has_response: bool) -> Any:
    """The arrays from `hidden` on are its outputs. Those of a switch or a response may be unused.

    While a token is in the background nothing reads its topic, so that is summed out for the sweep and drawn
    afterwards.
    """

    @kernel
    def redraw(
        starts: np.ndarray,
        word: np.ndarray,
        element: np.ndarray,
        rank_of: np.ndarray,
        topic_at: np.ndarray,
        share_prior: np.ndarray,
        word_prior: np.ndarray,
        word_mass: np.ndarray,
        pull: np.ndarray,
        seeds: np.ndarray,
        switch_element: np.ndarray,
        switch_row: np.ndarray,
        on_and_learns: np.ndarray,
        switch_prior: np.ndarray,
        background_prior: np.ndarray,
        start: np.ndarray,
        slopes: np.ndarray,
        precision: np.ndarray,
        observed: np.ndarray,
        _before: np.ndarray,
        hidden: np.ndarray,
        by_doc: np.ndarray,
        by_word: np.ndarray,
        switches: np.ndarray,
        in_background: np.ndarray,
        topic: np.ndarray,
    ) -> None:
        by_doc[:], by_word[:], switches[:], in_background[:] = 0, 0, 0, 0
        on, totals, scratch = on_and_learns[0], np.zeros(width), np.zeros(width + BLOCK, np.float32)
        for doc in range(len(by_doc)):
            for token in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
                topic[token] = hidden[element[token]]
                if has_switch:
                    is_on = np.uint32(hidden[switch_element[token]] == on)
                    topic[token] += is_on * (width - topic[token])
                    switches[switch_row[doc], is_on] += 1
                    in_background[word[token]] += is_on
        in_background[-1] = switches[:, 1].sum()
        tokens, priors = (starts, word, topic), Priors(share_prior, word_prior, word_mass)
        tally(tokens, by_doc, by_word)
        for row in by_word:
            for k in range(width):
                totals[k] += row[k]
        span, counts, order = (0, len(by_doc)), (by_doc, by_word, totals), (rank_of, topic_at)
        seed, own_pull = seeds[0], pull[0]

        def sweep(rest: Background | None, responses: Responses | None) -> None:
            sweep_tokens(
                width,
                False,
                words_are_given,
                span,
                tokens,
                counts,
                priors,
                order,
                scratch,
                seed,
                own_pull,
                rest,
                responses,
            )

        if has_switch:
            sweep(
                Background(
                    in_background, background_prior, switches, switch_prior, on_and_learns[1], switch_row
                ),
                None,
            )
            for token in range(len(topic)):
                hidden[switch_element[token]] = on ^ (topic[token] != width)
            _fill_in(width, tokens, by_doc, share_prior, own_pull, topic_at, seeds[1])
        elif has_response:
            sweep(None, Responses(start, slopes, precision, observed))
        else:
            sweep(None, None)
        for token in range(len(topic)):
            hidden[element[token]] = topic[token]

    return redraw


@kernel
def _fill_in(
    width: int, tokens: tuple, by_doc: Any, priors: Any, pull: float, topic_at: Any, seed: Any
) -> None:
    """Give each token that has no topic one from its document's urn: another token's, or one by the prior."""
    literally(width)
    starts, _, topic = tokens
    lacking, urn = np.empty(len(topic) + 1, np.uint32), np.empty(len(topic) + 1, np.uint16)
    for doc in range(len(by_doc)):
        n_lacking, n_drawn, prior, mass = 0, 0, priors[min(doc, len(priors) - 1)], 0.0
        for token in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            lacking[np.uint32(n_lacking)], urn[np.uint32(n_drawn)] = token, topic[token]
            n_lacking, n_drawn = n_lacking + (topic[token] == width), n_drawn + (topic[token] < width)
        for block in range(0, width, BLOCK):
            mass += total(load(prior, block, BLOCK))
        for token in lacking[:n_lacking]:
            place = uniform_at(seed, token) * (pull * n_drawn + mass)
            if place < pull * n_drawn:
                new = urn[np.uint32(place)]
            else:
                rank = choose(load(prior, 0, width), width, 0, uniform_at(~seed, token))
                while rank == width or prior[topic_at[rank]] == 0:
                    rank = (rank + 1) % (width + 1)
                new = topic_at[rank]
            topic[token], urn[np.uint32(n_drawn)], n_drawn = new, new, n_drawn + 1
            by_doc[doc, new] += 1
