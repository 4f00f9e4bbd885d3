"""One sweep of the tuned kernel over factors that have a topic model's shape."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import ShapeDtypeStruct as Shaped

from inference.backends.composed.steps import State, Turn
from inference.backends.composed.token_kernels import exponentiate, redraw_tokens
from inference.base.foreign import call_kernel
from inference.base.lanes import padded
from inference.structure.factors import FactorGraph, Values
from inference.structure.floors import ZERO
from inference.summing.log_linear import SoftmaxTable
from inference.summing.logistic_normal import logistic_normals
from inference.summing.token_shape import TokenShape, UrnRows
from inference.summing.token_sweep import LOOK_AHEAD, group_and_shuffle, lane_order
from inference.summing.tokens import annealed
from inference.summing.urns import Urns

AS_LDA_UNTIL, LDA_ALPHA = 0.5, 0.1
"""Shares that are fitted to random topics come out all alike, and then no topics form. So for this part of
the warm-up they are collapsed under a sparse Dirichlet, and their sites only follow the counts."""
LEAST_MEAN_LENGTH = 5
"""With fewer tokens to a row, given shares are not those of documents."""
SECOND_STREAM = np.uint64(0xD1B54A32D192ED03)


class TokenSweep:
    def __init__(self, graph: FactorGraph, shape: TokenShape, urns: Urns) -> None:
        self.shape, self._urns, self._width = shape, urns, padded(shape.n_topics)
        doc, word, switch = shape.doc, shape.word, shape.switch
        n_keys = shape.given[0].n_keys if shape.is_keyed else len(doc)
        n_docs = len(shape.shares.rows) if shape.shares else n_keys
        self._n_words = urns.sites[shape.words.site].shape[-1] if shape.words else n_keys
        self._table = SoftmaxTable(shape.softmax[1]) if shape.softmax else None
        self._response = next((each for each in graph.responses.items() if shape.suits_a_response), None)
        if self._response:
            factor, response = self._response
            self._observation = np.zeros(n_docs, int)
            self._observation[doc] = response.key[np.argsort(factor.scope[:, 0])]
        self.is_searched = False
        """Whether chains start from topics that were searched for, which the warm-up should not melt."""
        starts = np.r_[0, np.cumsum(np.bincount(doc, minlength=n_docs))]
        order = (
            group_and_shuffle(doc, starts) if shape.words or shape.softmax else np.argsort(doc, kind="stable")
        )
        element = shape.topic[order].astype(np.uint32)
        self._stream = starts, np.pad(word[order], (0, LOOK_AHEAD)).astype(np.uint32), element
        self._switch, n_switches = (np.zeros(1, np.uint32), np.zeros(1, np.uint32), np.zeros(2, int)), 1
        if switch:
            row, flags = np.zeros(n_docs, np.uint32), np.array([switch.on, bool(switch.shares)])
            row[doc], n_switches = (
                switch.row,
                len(switch.shares.rows) if switch.shares else switch.factor.n_keys,
            )
            self._switch = switch.element[order].astype(np.uint32), row, flags
        self._outputs = [
            Shaped((n_docs, self._width), np.float32),
            Shaped((self._n_words if shape.words else 1, self._width), np.float32),
            Shaped((n_switches, 2), np.int64),
            Shaped((self._n_words + 1 if switch else 1,), np.int64),
            Shaped(element.shape, np.uint16),
        ]
        self._softmax = logistic_normals(graph).get(shape.given[0]) if shape.is_keyed else None
        is_fitted = not shape.shares and any(factor.reads for factor in shape.given)
        self._starts_as_lda = is_fitted and len(doc) >= LEAST_MEAN_LENGTH * n_docs and n_docs > 1

    def __call__(self, state: State, turn: Turn) -> State:
        shape, values = self.shape, state.values
        warmth = jnp.minimum((turn.sweep + 1) / turn.warmup, 1.0) if turn.warmup else 1.0
        inputs = [
            *self._stream,
            *lane_order(self._width),
            *self._shares_and_words(values, warmth),
            jnp.stack([turn.seed, turn.seed ^ SECOND_STREAM]),
            *self._switch,
            *self._switch_priors(values, warmth),
            *self._responses(values),
            state.hidden,
        ]
        kernel = redraw_tokens(self._width, not shape.words, bool(shape.switch), bool(self._response))
        hidden, *counts, _ = call_kernel(kernel, inputs, [state.hidden, *self._outputs], {len(inputs) - 1: 0})
        return state._replace(hidden=hidden, counted=self._counted(*counts))

    def _counted(self, by_doc: Any, by_word: Any, switches: Any, in_background: Any) -> tuple[Any, Any]:
        """The kernel's counts, as a `Tally` has them."""
        shape, switch, cells = self.shape, self.shape.switch, dict[str, Any]()
        by_doc, by_word = (each[:, : shape.n_topics].astype(float) for each in (by_doc, by_word))
        parts = [(shape.shares, by_doc), (shape.words, by_word.T)]
        if switch:
            parts += [(switch.shares, switches if switch.on else switches[:, ::-1])]
            parts += [(switch.background, in_background[None, :-1])]
        for side, counts in parts:
            if side:
                (*rows, n_cells), counts = self._urns.sites[side.site].shape, counts.astype(float)
                if not np.array_equal(side.rows, np.arange(math.prod(rows))):
                    counts = jnp.zeros((math.prod(rows), n_cells)).at[side.rows].set(counts)
                cells[side.site] = cells[side.site] + counts if side.site in cells else counts
        keyed: dict[Any, Any] = {shape.given[0]: by_doc} if shape.is_keyed and not shape.shares else {}
        if self._response and np.array_equal(self._observation, np.arange(self._response[1].n_keys)):
            keyed[self._response[1]] = by_doc
        return keyed, cells

    def _responses(self, values: Values) -> tuple[Any, ...]:
        """The kernel's `Responses`."""
        if not self._response:
            return np.zeros(1), np.zeros((1, 1), np.float32), np.zeros(1), np.zeros(1)
        response, own = self._response[1], self._observation
        start, slopes, precision = response.line(values, self.shape.n_topics)
        return start[own], self._padded(slopes[own]), precision[own], response.observed[own]

    def _shares_and_words(self, values: Values, warmth: Any) -> tuple[Any, Any, Any, Any]:
        """The kernel's `Priors`, and its pull."""
        shape, pull, mass = self.shape, jnp.float32(1), jnp.ones(self._width)
        if shape.shares:
            prior = self._prior(shape.shares, values)
            shares = self._padded(jnp.where(prior > ZERO, prior, 0))
        else:
            pull *= self._starts_as_lda and warmth < AS_LDA_UNTIL
            shares = self._given(values, pull * LDA_ALPHA)
        if self._table:
            return (
                shares,
                self._padded(self._table.table.by_key(self._table.probabilities(values))),
                mass,
                pull,
            )
        if not shape.words:
            return shares, self._given(values), mass, pull
        words = self._word_prior(shape.words, values, warmth)
        mass = mass.at[: shape.n_topics].set(words.sum(axis=1) * (self._n_words // words.shape[1]))
        return shares, self._padded(words.T), mass, pull

    def _switch_priors(self, values: Values, warmth: Any) -> tuple[Any, Any]:
        if not (switch := self.shape.switch):
            return np.zeros((1, 2)), np.zeros(1)
        if switch.shares:
            weights = self._prior(switch.shares, values)
        else:
            weights = _exponentiated(switch.factor.table(values, jnp))[:, :2].astype(float)
        weights = jnp.broadcast_to(weights, self._outputs[2].shape)
        words = jnp.broadcast_to(self._word_prior(switch.background, values, warmth)[0], (self._n_words,))
        return weights if switch.on else weights[:, ::-1], jnp.append(words, words.sum())

    def _prior(self, side: UrnRows, values: Values) -> Any:
        """Rows by cells. Along an axis on which a fixed prior is even, there is one entry."""
        site = self._urns.sites[side.site]
        prior = self._urns.prior(side.site, values, jnp if site.reads else np).reshape(-1, site.shape[-1])
        prior = prior if np.array_equal(side.rows, np.arange(len(prior))) else prior[side.rows]
        for axis in () if site.reads else (0, 1):
            prior = prior if np.ptp(prior, axis).any() else prior.take([0], axis)
        return prior

    def _word_prior(self, side: UrnRows, values: Values, warmth: Any) -> Any:
        tokens_per_cell = len(self.shape.topic) / math.prod(self._urns.sites[side.site].shape)
        return annealed(self._prior(side, values), tokens_per_cell, 1.0 if self.is_searched else warmth, jnp)

    def _padded(self, rows: Any) -> Any:
        n_topics = self.shape.n_topics
        rows = jnp.broadcast_to(rows, (len(rows), n_topics)).astype(np.float32)
        return jnp.pad(rows, ((0, 0), (0, self._width - n_topics)))

    def _given(self, values: Values, level: Any = 0.0) -> Any:
        shape = self.shape
        if self._softmax:
            return _exponentiated(self._softmax.by_key(values, jnp), level)
        if shape.is_keyed:
            return _exponentiated(shape.given[0].table(values, jnp), level)
        logs = jnp.zeros((len(shape.topic), shape.n_topics))
        for factor in shape.given:
            token, table = np.searchsorted(shape.topic, factor.scope[:, 0]), factor.table(values, jnp)
            logs = logs.at[token].add(jnp.asarray(table)[factor.key])
        return _exponentiated(logs, level)


def _exponentiated(logs: Any, level: Any = 0.0) -> Any:
    weights = Shaped((len(logs), padded(logs.shape[1])), np.float32)
    return call_kernel(exponentiate, [logs, jnp.float32(level)], [weights])[0]
