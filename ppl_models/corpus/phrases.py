"""Words that belong together, such as "supreme court": finding them, and joining them into one token.

Both work on a text's *chain*: every word as it is written, dropped ones too, with a `BREAK` wherever
punctuation or a blank line stands. So a phrase is always words that were next to each other.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

BREAK = "."
LONGEST = 4
"""The most words in a learned phrase."""
BLANK_LINE = re.compile(r"(?:\r\n?+|\n)[^\S\r\n]*+[\r\n]|[\f\u2029]")
_INNER = {"-", "_", "\N{HYPHEN}"}
_REMEMBERED = 2**18

type Trie = dict[str | None, Any]
"""By each next word's key. Under None is the token of the phrase that ends there."""


class WordChains:
    """Reads prepared texts. `pattern` captures a word, and `tokens` gives what becomes of it."""

    def __init__(self, pattern: re.Pattern[str], tokens: Callable[[str], list[str]]) -> None:
        self._parts = pattern.split
        self._links = lru_cache(_REMEMBERED)(self._read)
        self.tokens = lru_cache(_REMEMBERED)(tokens)
        # Words with one key, such as those with one stem, are the same word in a phrase.
        self.key = lru_cache(_REMEMBERED)(lambda word: " ".join(self.tokens(word)) or word)

    def of(self, text: str) -> list[str]:
        return list(chain.from_iterable(map(self._links, BLANK_LINE.sub(f" {BREAK} ", text).split())))

    def _read(self, run: str) -> list[str]:
        parts = self._parts(run)  # Words are at the odd places.
        return [
            part if place % 2 else BREAK
            for place, part in enumerate(parts)
            if part and not (part in _INNER and 0 < place < len(parts) - 1)
        ]

    def trie(self, phrases: Iterable[str]) -> Trie:
        root: Trie = {}
        for phrase in sorted(phrases):
            node = root
            for word in phrase.split():
                node = node.setdefault(self.key(word), {})
            node.setdefault(None, phrase.replace(" ", "_"))
        return root

    def joined(self, text: str, trie: Trie) -> list[str]:
        """The text's tokens. Of phrases that overlap, the first wins, and then the longest."""
        words = self.of(text)
        keys, end = [*map(self.key, words), BREAK], 0
        found: list[str] = []
        for start, word in enumerate(words):
            if start < end or word == BREAK:
                continue
            node, place, phrase = trie.get(keys[start]), start + 1, None
            while node is not None:
                if None in node:
                    phrase, end = node[None], place
                node, place = node.get(keys[place]), place + 1
            found += [phrase] if phrase else self.tokens(word)
        return found


def find_phrases(texts: Iterable[str], chains: WordChains, min_count: int, threshold: float) -> set[str]:
    """The runs of words that begin and end with a kept one, and hold together wherever they are cut.

    Two parts hold together if their normalised pointwise mutual information,
    log(p(run) / (p(left) p(right))) / -log p(run), is at least `threshold`. A cut takes out the dropped
    words at it, so "bill of rights" has the parts "bill" and "rights".
    """
    numbers: dict[str, int] = defaultdict(count(1).__next__, {BREAK: 0})
    gathered = array("i")
    for text in texts:
        gathered.extend([*map(numbers.__getitem__, chains.of(text)), 0])
    written, words = np.asarray(gathered), np.array(list(numbers), object)
    key = pd.factorize(np.array([chains.key(word) for word in words], object))[0].astype(np.int32)[written]
    is_kept = np.array([word != BREAK and bool(chains.tokens(word)) for word in words])[written]
    n_tokens = int(is_kept.sum())

    # times[n][i] is how often the n words from place i occur. Only a frequent run can grow into one.
    times: dict[int, np.ndarray] = {}
    starts = np.flatnonzero(written)
    run, phrases = np.zeros(len(starts), np.int64), set()
    for n in range(1, LONGEST + 1):
        goes_on = written[starts + n - 1] != 0
        starts = starts[goes_on]
        run = pd.factorize(run[goes_on] * len(words) + key[starts + n - 1])[0]
        times[n] = np.zeros(len(written), np.int32)
        times[n][starts] = np.bincount(run)[run]
        is_frequent = times[n][starts] >= min_count
        starts, run = starts[is_frequent], run[is_frequent]
        if n > 1:
            chosen = is_kept[starts] & is_kept[starts + n - 1]
            chosen[chosen] = _weakest_cut(starts[chosen], n, times, is_kept, n_tokens) >= threshold
            spellings = words[written[starts[chosen, None] + np.arange(n)]]
            phrases |= _commonest(run[chosen], spellings)
    return phrases


def _weakest_cut(
    starts: np.ndarray, n: int, times: dict[int, np.ndarray], is_kept: np.ndarray, n_tokens: int
) -> np.ndarray:
    """The least NPMI of each run of `n` words, over its cuts from one kept word to the next."""
    whole, weakest = times[n][starts] / n_tokens, np.ones(len(starts))
    for last in range(n - 1):
        is_open = is_kept[starts + last]
        for first in range(last + 1, n):
            here = is_open & is_kept[starts + first]
            at, joint = starts[here], whole[here]
            apart = (times[last + 1][at] / n_tokens) * (times[n - first][at + first] / n_tokens)
            npmi = np.log(joint / apart) / np.maximum(-np.log(joint), 1e-12)
            weakest[here] = np.minimum(weakest[here], npmi)
            is_open &= ~here
    return weakest


def _commonest(run: np.ndarray, spellings: np.ndarray) -> set[str]:
    """Each run as it is most often written, since stems hide the differences."""
    counts = Counter(zip(run.tolist(), map(" ".join, spellings.tolist()), strict=True))
    return set(dict(sorted(counts, key=lambda pair: (counts[pair], pair))).values())
