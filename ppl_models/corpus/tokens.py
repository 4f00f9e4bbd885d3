"""Texts, lists of tokens and gensim's (id, count) pairs as counts."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from numbers import Integral
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus.counts import MAX_TOKENS, check_size, check_word_ids, count_tokens
from ppl_models.corpus.labels import listed_words, merge_spellings
from ppl_models.corpus.text import Tokenizer, check_documents, phrase_reader
from ppl_models.text_files import composed

MOST_PIECES = 2**20
"""That are remembered at a time. Text with no spaces between its words seldom repeats one."""

type Counted = tuple[sparse.csr_array, pd.Index, np.ndarray]
"""The counts, the vocabulary and the reading order."""


def count_texts(texts: Iterable[str], tokenizer: Tokenizer) -> Counted:
    """Without phrases, no Python runs for a token, except where its piece of text is new."""
    if type(tokenizer).__call__ is not Tokenizer.__call__:  # A subclass that reads whole texts its own way.
        return count_token_lists(map(tokenizer, texts), None)
    if tokenizer.known_phrases:
        return count_token_lists(map(phrase_reader(tokenizer), texts), None)
    pieces = _Pieces(tokenizer)
    numbered = map(b"".join, map(map, repeat(pieces.__getitem__), map(tokenizer.pieces, texts)))
    return _count(numbered, pieces.numbers, None)


def count_token_lists(token_lists: Iterable[Iterable[Any]], vocabulary: Iterable[Any] | None) -> Counted:
    numbers = _Numbers()
    return _count(map(numbers.packed, _each_list(token_lists)), numbers, vocabulary)


class _Numbers(defaultdict[Any, int]):
    """Each distinct token's number, in the order in which they were met."""

    def __init__(self) -> None:
        super().__init__(count().__next__)

    def packed(self, tokens: Iterable[Any]) -> bytes:
        return array("I", [*map(self.__getitem__, tokens)]).tobytes()


class _Pieces(dict[str, bytes]):
    """The packed numbers of the words in each piece of text."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.numbers, self._tokenizer = _Numbers(), tokenizer

    def __missing__(self, piece: str) -> bytes:
        if len(self) >= MOST_PIECES:
            self.clear()
        self[piece] = packed = self.numbers.packed(self._tokenizer.words(piece))
        return packed


def _count(documents: Iterable[bytes], numbers: _Numbers, vocabulary: Iterable[Any] | None) -> Counted:
    """`numbers` fills as the packed `documents` are read."""
    gathered, ends = array("I"), [0]
    for packed in documents:
        gathered.frombytes(packed)
        ends.append(len(gathered))
        if ends[-1] > MAX_TOKENS:
            check_size(n_tokens=ends[-1])
    column, words = _columns(list(numbers), vocabulary)
    sequence = column.astype(np.int32).take(np.asarray(gathered))
    return count_tokens(sequence, np.diff(ends), len(words)), words, sequence


def _columns(distinct: list[Any], vocabulary: Iterable[Any] | None) -> tuple[np.ndarray, pd.Index]:
    """Each distinct token's column, and the columns' words."""
    listed = None if vocabulary is None else listed_words(vocabulary)
    if all(isinstance(token, str) for token in distinct):
        distinct = [composed(str(token)) for token in distinct]
        _, words = merge_spellings(listed_words(sorted(set(distinct))) if listed is None else listed)
        column = words.get_indexer(pd.Index(distinct))
        if (column < 0).any():
            raise ValueError(
                f"{distinct[column.argmin()]!r} is not in the vocabulary. To drop such words, use "
                "Corpus.from_tokens(token_lists).with_vocabulary(vocabulary)"
            )
    elif all(isinstance(token, Integral) for token in distinct):
        column = np.array(distinct)
        if listed is None:
            check_size(n_words=max(distinct))
            listed = listed_words(range(int(max(distinct)) + 1))
        check_word_ids(column, len(listed))
        merged, words = merge_spellings(listed)
        column = column if merged is None else merged[column]
    else:
        odd = next((token for token in distinct if not isinstance(token, str | Integral)), None)
        found = repr(odd) if odd in distinct else "a mixture"
        advice = ". For (id, count) pairs, use Corpus.from_gensim" * isinstance(odd, tuple)
        raise TypeError(f"Tokens must be all strings or all word ids, but found {found}{advice}")
    return column, words


def _each_list(token_lists: Iterable[Any]) -> Iterator[Iterable[Any]]:
    check_documents(token_lists, "token_lists")
    if isinstance(token_lists, Sequence):
        check_size(n_docs=len(token_lists), n_tokens=sum(map(length_hint, token_lists)))
    for position, tokens in enumerate(token_lists):
        if isinstance(tokens, str | bytes | Mapping) or not isinstance(tokens, Iterable):
            raise TypeError(
                f"The document at position {position} is a {type(tokens).__name__}, not a list of tokens. "
                "Use Corpus.from_texts for raw text and Corpus.from_counts for counts"
            )
        yield tokens


def gather_pairs(documents: Iterable[Iterable[tuple[int, float]]], n_words: int) -> sparse.csr_array:
    """A matrix of the pairs as they are. Their counts are still to be checked."""
    check_documents(documents, "corpus")
    words, counts, ends = array("q"), array("d"), [0]
    for position, pairs in enumerate(documents):
        try:
            for word, n in pairs:
                words.append(word)
                counts.append(n)
        except (TypeError, ValueError, OverflowError):
            raise TypeError(
                f"The document at position {position} is not a list of (word id, count) pairs, as "
                "dictionary.doc2bow gives. For lists of words, use Corpus.from_tokens"
            ) from None
        ends.append(len(words))
    check_word_ids(np.asarray(words), n_words)
    return sparse.csr_array((np.asarray(counts), np.asarray(words), ends), (len(ends) - 1, n_words))
