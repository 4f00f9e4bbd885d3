"""Documents that are already split, as tokens or as gensim's (id, count) pairs, to counts."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models.corpus.counts import MAX_TOKENS, check_size, check_word_ids, count_tokens
from ppl_models.corpus.labels import listed_words, merge_spellings
from ppl_models.corpus.text import check_documents
from ppl_models.text_files import composed


def count_token_lists(
    token_lists: Iterable[Iterable[Any]], vocabulary: Iterable[Any] | None
) -> tuple[sparse.csr_array, pd.Index, np.ndarray]:
    """The counts, the vocabulary and the reading order."""
    distinct, sequence, lengths = _number_tokens(token_lists)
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
    sequence = column.astype(np.int32)[sequence]
    return count_tokens(sequence, lengths, len(words)), words, sequence


def _number_tokens(token_lists: Iterable[Iterable[Any]]) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The distinct tokens, every token's position among them, and the documents' lengths, in one pass."""
    check_documents(token_lists, "token_lists")
    numbers: defaultdict[Any, int] = defaultdict(count().__next__)
    sequence, ends = array("i"), [0]
    for position, tokens in enumerate(token_lists):
        if isinstance(tokens, str | bytes | Mapping) or not isinstance(tokens, Iterable):
            raise TypeError(
                f"The document at position {position} is a {type(tokens).__name__}, not a list of tokens. "
                "Use Corpus.from_texts for raw text and Corpus.from_counts for counts"
            )
        sequence.extend(map(numbers.__getitem__, tokens))
        ends.append(len(sequence))
        if ends[-1] > MAX_TOKENS:
            check_size(n_tokens=ends[-1])
    return list(numbers), np.asarray(sequence, dtype=np.int32), np.diff(ends)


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
