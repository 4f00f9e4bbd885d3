"""Raw text to words, and words to numbers."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.corpus.stop_words import ENGLISH


@dataclass(frozen=True, repr=False)
class Tokenizer:
    """Splits a text into words: runs of letters, digits and combining marks, with inner apostrophes.

    Args:
        stop_words: Words to drop, or "english".
        min_length: The fewest characters that a word may have.
        lowercase: Whether to lower the case of texts and stop words.
        keep_numbers: Whether to keep words that begin with a digit.
        strip_possessives: Whether "nation's" counts as "nation".

    >>> Tokenizer(stop_words="english")("The café doesn't open until 10.")
    ['café', 'open']
    """

    stop_words: Collection[str] = frozenset()
    min_length: int = 2
    lowercase: bool = True
    keep_numbers: bool = False
    strip_possessives: bool = False

    def __post_init__(self) -> None:
        words = self.stop_words
        if isinstance(words, str):
            if words != "english":
                raise ValueError(f"stop_words must be 'english' or a list of words, not {words!r}")
            words = ENGLISH
        words = list(words)
        if not all(isinstance(word, str) for word in words):
            raise TypeError("stop_words must all be strings")
        object.__setattr__(self, "stop_words", frozenset(map(self._normalise, words)))

    def __call__(self, text: str) -> list[str]:
        text = self._normalise(text)
        if self.strip_possessives:
            text = re.sub(r"'[sS]\b(?<=\w..)", "", text)
        stop_words, min_length, keep_numbers = self.stop_words, self.min_length, self.keep_numbers
        return [
            word
            for word in _word_pattern(text.isascii()).findall(text)
            if word not in stop_words and len(word) >= min_length and (keep_numbers or word[0].isalpha())
        ]

    def __repr__(self) -> str:
        options = vars(self) | {"stop_words": f"<{len(self.stop_words)} words>"}
        return f"Tokenizer({', '.join(f'{name}={value}' for name, value in options.items())})"

    def _normalise(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).replace("\N{SOFT HYPHEN}", "")
        text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        text = text.replace("\N{MODIFIER LETTER APOSTROPHE}", "'")
        return text.lower() if self.lowercase else text


@cache
def _word_pattern(ascii_only: bool) -> re.Pattern[str]:
    if ascii_only:  # The same words as below, found in half the time.
        return re.compile(r"[a-zA-Z0-9]+(?:'[a-zA-Z0-9]+)*")
    # \w leaves out combining marks, which would cut Devanagari or Arabic words at every vowel.
    characters = map(chr, chain(range(0x20000), range(0xE0100, 0xE01F0)))
    marks = "".join(character for character in characters if unicodedata.category(character)[0] == "M")
    letter, joiner = r"[^\W_]", r"['\u200c\u200d]"
    # The lookahead spares spaces and ASCII punctuation a search through the marks.
    return re.compile(rf"{letter}+(?:(?=[^\x00-\x7f])[{marks}]{letter}*|{joiner}{letter}+)*")


def check_documents(documents: Any, name: str) -> None:
    """Refuse containers that can be iterated, but not as one document after another."""
    if isinstance(documents, str | bytes | Mapping | Set | pd.DataFrame):
        raise TypeError(
            f"{name} must be a list or Series with an entry per document, not a {type(documents).__name__}"
        )


def tokenize(texts: Iterable[str], tokenizer: Tokenizer) -> Iterator[list[str]]:
    """The words of each text in turn."""
    check_documents(texts, "texts")
    for position, text in enumerate(texts):
        if isinstance(text, str):
            yield tokenizer(text)
        elif isinstance(text, bytes):
            raise TypeError(f"The text at position {position} is bytes: decode it first")
        elif pd.isna(text) is True:
            raise ValueError(f"The text at position {position} is missing ({text}): drop it or make it ''")
        else:
            raise TypeError(f"The text at position {position} is a {type(text).__name__}, not a string")


def number_tokens(token_lists: Iterable[Iterable[Any]]) -> tuple[list[Any], np.ndarray, np.ndarray]:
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
    return list(numbers), np.asarray(sequence, dtype=np.int32), np.diff(ends)
