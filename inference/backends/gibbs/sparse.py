"""The token kernel for many topics, whose cost follows the topics that a word is in, not all of them.

With scale_k = (n_dk + alpha_k) / (n_k + sum of eta), a token's weight is scale_k n_kw + scale_k eta_w
(after Yao, Mimno and McCallum 2009). The first part is zero but for the word's own list of topics. The
second has a known sum, and is seldom chosen. Each token remembers its slot in its word's list, so nothing
is searched for; a slot that empties is left as a hole until the next sweep closes it.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from inference.backends.gibbs.stream import TokenKernel
from inference.base.compiled import inlined, kernel, uniform_at
from inference.base.lanes import (
    BLOCK,
    aligned_zeros,
    count_at_most,
    gather,
    load,
    padded,
    prefetch,
    rarely,
    store,
    sums_before,
    total,
)
from inference.structure.graph import Arrays, Table
from inference.summing.token_sweep import LOOK_AHEAD
from inference.summing.tokens import Priors

u64 = np.uint64


class _Lists(NamedTuple):
    """For each word, slots that hold a topic and its count."""

    start: np.ndarray
    length: np.ndarray
    topic: np.ndarray
    counts: np.ndarray


class SparseKernel(TokenKernel):
    def _start_from(self, topics: np.ndarray) -> None:
        super()._start_from(topics)
        stream = self.stream
        room = padded(np.minimum(stream.frequency, self.pattern.n_topics))
        n_slots = (int(room.sum()),)
        self._lists = _Lists(
            np.cumsum(room) - room,
            np.zeros(len(room), np.int32),
            aligned_zeros(n_slots, np.uint16),
            aligned_zeros(n_slots),
        )
        self._slot = _fill(self._lists, stream.word, self.topic)
        self._scratch = aligned_zeros((4, padded(self.pattern.n_topics)))

    def sweep(self, rng: np.random.Generator, tables: Mapping[str, Table], warmth: float) -> Iterator[None]:
        _close_holes(self._lists, self.stream.word, self._slot)
        return super().sweep(rng, tables, warmth)

    def history(self) -> Arrays:
        return super().history() | {"slot": self._slot.copy()}

    def recall(self, history: Arrays) -> None:
        """List each word's topics in the order that they had."""
        super().recall(history)
        self._lists.length[:] = self._lists.counts[:] = 0
        order = np.argsort(history["slot"].reshape(len(self.topic)), kind="stable")
        self._slot[order] = _fill(self._lists, self.stream.word[order], self.topic[order])

    def counts(self) -> dict[str, Any]:
        pattern = self.pattern
        by_doc = sparse.csr_array(
            _document_counts(self.stream.starts, self.topic, pattern.n_topics), pattern.shares.shape
        )
        by_word = sparse.csc_array(_word_counts(self._lists), pattern.topics.shape)
        return {pattern.shares.name: by_doc, pattern.topics.name: by_word}

    def _sweep_documents(self, span: tuple[int, int], priors: Priors, seed: np.uint64) -> None:
        tokens = self.stream.starts, self.stream.word, self.topic, self._slot
        _sweep(span, tokens, self._lists, self.totals, priors, self._scratch, seed)


@inlined
def _slot_for(
    topic: int, word: int, start: np.ndarray, length: np.ndarray, topics: np.ndarray, count: np.ndarray
) -> int:
    """The slot of a topic in a word's list: its own, or else a hole, or else a new one."""
    first, found = u64(start[word]), length[word]
    for slot in range(length[word]):
        if topics[first + u64(slot)] == topic:
            return slot
        if count[first + u64(slot)] == 0:
            found = slot
    topics[first + u64(found)] = topic
    length[word] = max(length[word], found + 1)
    return found


@kernel
def _fill(lists: _Lists, word: np.ndarray, topic: np.ndarray) -> np.ndarray:
    start, length, topics, count = lists
    slot = np.empty(len(topic), np.uint16)
    for token in range(len(topic)):
        slot[token] = _slot_for(topic[token], word[token], start, length, topics, count)
        count[start[word[token]] + slot[token]] += 1
    return slot


@kernel
def _close_holes(lists: _Lists, word: np.ndarray, slot: np.ndarray) -> None:
    start, length, topics, count = lists
    moved_to = np.empty(len(topics), np.uint16)
    for w in range(len(start)):
        first, filled = u64(start[w]), u64(0)
        for old in range(first, first + u64(length[w])):
            held, count[old] = count[old], 0
            topics[first + filled], count[first + filled], moved_to[old] = topics[old], held, filled
            filled += u64(held > 0)
        length[w] = filled
    for token in range(len(slot)):
        slot[token] = moved_to[u64(start[u64(word[token])] + slot[token])]


@kernel
def _word_counts(lists: _Lists) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lists without their holes, as the arrays of a compressed sparse matrix."""
    start, length, topics, count = lists
    room, filled = length.sum() + 1, u64(0)
    values, indices, starts = np.empty(room), np.empty(room, np.int32), np.zeros(len(start) + 1, np.int32)
    for w in range(len(start)):
        for slot in range(u64(start[w]), u64(start[w] + length[w])):
            values[filled], indices[filled] = count[slot], topics[slot]
            filled += u64(count[slot] > 0)
        starts[w + 1] = filled
    return values[:filled], indices[:filled], starts


@kernel
def _document_counts(tokens: np.ndarray, topic: np.ndarray, n_topics: int) -> tuple[np.ndarray, ...]:
    in_doc, filled = np.zeros(n_topics), u64(0)
    values, indices, starts = (
        np.empty(len(topic)),
        np.empty(len(topic), np.int32),
        np.zeros(len(tokens), np.int32),
    )
    for doc in range(len(tokens) - 1):
        for token in range(u64(tokens[doc]), u64(tokens[doc + 1])):
            indices[filled] = topic[token]
            filled += u64(in_doc[topic[token]] == 0)
            in_doc[topic[token]] += 1
        for entry in range(u64(starts[doc]), filled):
            values[entry], in_doc[u64(indices[entry])] = in_doc[u64(indices[entry])], 0
        starts[doc + 1] = filled
    return values[:filled], indices[:filled], starts


@inlined
def _search(running: np.ndarray, n_blocks: int, target: np.float32) -> int:
    """Where `target` falls, given the lanes' sums after each block of weights. Rounding may overshoot."""
    before = sums_before(load(running, (n_blocks - 1) * BLOCK, BLOCK))
    lane = count_at_most(before, target) - 1
    passed = 0
    for block in range(n_blocks - 1):
        passed += count_at_most(before + load(running, block * BLOCK, BLOCK), target) > lane
    return passed * BLOCK + lane


@kernel
def _sweep(
    span: tuple,
    tokens: tuple,
    lists: _Lists,
    totals: np.ndarray,
    priors: Priors,
    scratch: np.ndarray,
    seed: np.uint64,
) -> None:
    starts, word, topic, slot = tokens
    start, length, topics, count = lists
    share_prior, word_prior, word_mass = priors.shares, priors.words, priors.word_mass[0]
    in_doc, alpha, scale, running = scratch[0], scratch[1], scratch[2], scratch[3]
    nothing = load(np.zeros(BLOCK, np.float32), 0, BLOCK)

    def move(k: int, step: int) -> float:
        """Count a token into or out of a topic, and give the change in the sum of the scales."""
        in_doc[k] += step
        totals[k] += step
        before = scale[k]
        scale[k] = (in_doc[k] + alpha[k]) / np.float32(totals[k] + word_mass)
        return np.float64(scale[k]) - before

    for doc in range(span[0], span[1]):
        for k in range(len(scale)):
            in_doc[k], alpha[k] = 0, share_prior[min(doc, len(share_prior) - 1), k]
        for token in range(u64(starts[doc]), u64(starts[doc + 1])):
            in_doc[topic[token]] += 1
        for k in range(len(scale)):
            scale[k] = (in_doc[k] + alpha[k]) / np.float32(totals[k] + word_mass)
        sums = nothing
        for k in range(0, len(scale), BLOCK):
            sums += load(scale, k, BLOCK)
        all_scales = np.float64(total(sums))

        for token in range(u64(starts[doc]), u64(starts[doc + 1])):
            ahead = start[u64(word[token + u64(LOOK_AHEAD // 2)])]
            for line in range(4):
                prefetch(count, ahead + line * BLOCK)
            for line in range(2):
                prefetch(topics, ahead + line * 2 * BLOCK)
            w = u64(word[token])
            first, old = u64(start[w]), slot[token]
            count[first + old] -= 1
            all_scales += move(topic[token], -1)

            sums, n_blocks = nothing, (length[w] + BLOCK - 1) >> 4
            for block in range(n_blocks):
                at = start[w] + block * BLOCK
                sums += gather(scale, topics, at) * load(count, at, BLOCK)
                store(running, block * BLOCK, sums)
            listed = total(sums)
            target = uniform_at(seed, token) * (
                listed + word_prior[min(w, u64(len(word_prior) - 1)), 0] * np.float32(all_scales)
            )

            if target < listed:
                new = _search(running, n_blocks, target)
                if rarely(count[first + u64(new)] * scale[topics[first + u64(new)]] == 0):
                    new = old
            else:
                sums = nothing
                for k in range(0, len(scale), BLOCK):
                    sums += load(scale, k, BLOCK)
                    store(running, k, sums)
                k = _search(running, len(scale) // BLOCK, uniform_at(~seed, token) * total(sums))
                new = _slot_for(k, w, start, length, topics, count) if scale[k] > 0 else old

            slot[token], topic[token] = new, topics[first + u64(new)]
            count[first + u64(new)] += 1
            all_scales += move(topic[token], 1)
