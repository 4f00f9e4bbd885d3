"""Raw text to words."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, Self

import pandas as pd

from ppl_models.corpus.segmenting import SYLLABLE, UNSPACED, segmented
from ppl_models.corpus.stop_words import ENGLISH
from ppl_models.text_files import composed

_SIGNS = re.compile("[™℠℡℻№℅℆℀℁ⒸⓇ\U0001f16a-\U0001f16c]|ᵀᴹ|(?<=[^\\W\\d_]{4})[¹²³⁰⁴-⁹]+")
"""Marks and footnotes' numbers, which NFKC would turn into letters and digits of the word before."""


@dataclass(frozen=True, repr=False)
class Tokenizer:
    """Splits a text into words: runs of letters, digits and combining marks, with inner apostrophes.

    Args:
        stop_words: Words to drop. "english", alone or in a list, stands for English function words.
        min_length: The fewest characters in a word. A Chinese character or Korean syllable counts as two.
        lowercase: Whether to lower the case of texts and stop words.
        keep_numbers: Whether to keep words that begin with a digit.
        strip_possessives: Whether "nation's" counts as "nation".
        joiners: The marks that may stand inside a word. With "'-", "well-known" is one word.
        segment: Whether to find the words in Chinese, Japanese, Thai and the like where no spaces show them.

    >>> Tokenizer(stop_words="english")("The café doesn't open until 10.")
    ['café', 'open']
    """

    stop_words: Collection[str] = frozenset()
    min_length: int = 2
    lowercase: bool = True
    keep_numbers: bool = False
    strip_possessives: bool = False
    joiners: str = "'"
    segment: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.joiners, str) or re.search(r"[^\W_]|\s", self.joiners):
            raise ValueError(f"joiners must be a string of punctuation marks, not {self.joiners!r}")
        words = self.stop_words
        if isinstance(words, str) and words != "english":
            raise ValueError(f"stop_words must be 'english' or a list of words, not {words!r}")
        # A frozenset is a tokenizer's own words, among which "english" is only a word.
        if not isinstance(words, frozenset):
            words = [words] if isinstance(words, str) else [*words]
            words = [each for word in words for each in (ENGLISH if word == "english" else [word])]
        if not all(isinstance(word, str) for word in words):
            raise TypeError("stop_words must all be strings")
        object.__setattr__(self, "stop_words", frozenset(map(self.normalise, words)))

    @classmethod
    def restored(cls, fields: Mapping[str, Any]) -> Self:
        """The tokenizer that was saved with these fields. One that has no `segment` did not segment."""
        return cls(**{"segment": False, **fields, "stop_words": frozenset(fields["stop_words"])})

    def __call__(self, text: str) -> list[str]:
        return self.words(self._prepared(text))

    def __repr__(self) -> str:
        options = vars(self) | {
            "stop_words": f"<{len(self.stop_words)} words>",
            "joiners": repr(self.joiners),
        }
        return f"Tokenizer({', '.join(f'{name}={value}' for name, value in options.items())})"

    def normalise(self, text: str) -> str:
        """The text as it is split: in NFKC, with plain apostrophes, and in lower case if `lowercase`."""
        if text.isascii():
            return text.lower() if self.lowercase else text
        text = composed(_SIGNS.sub(" ", composed(text)), "NFKC").replace("\N{SOFT HYPHEN}", "")
        text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        text = text.replace("\N{MODIFIER LETTER APOSTROPHE}", "'")
        # A capital with no composed form may have one in lower case.
        return composed(text.lower()) if self.lowercase else text

    def pieces(self, text: str) -> list[str]:
        """The text, normalised and cut at spaces and at the ASCII characters that no word can hold.

        Cutting is several times faster than finding `words`, and a corpus repeats its pieces.

        >>> Tokenizer().pieces("Yes, 'tis 4.2")
        ['yes', "'tis", '4', '2']
        """
        # str.translate is slow on all but ASCII.
        cut = self._prepared(text).encode("utf-8", "surrogatepass").translate(_cuts(self.joiners))
        return cut.decode("utf-8", "surrogatepass").split()

    def words(self, piece: str) -> list[str]:
        """The words in one of the `pieces`."""
        stop_words, min_length, keep_numbers = self.stop_words, self.min_length, self.keep_numbers
        return [
            word
            for word in word_pattern(self.joiners, piece.isascii()).findall(piece)
            if word not in stop_words
            and (len(word) >= min_length or len(word) + len(SYLLABLE.findall(word)) >= min_length)
            and (keep_numbers or word[0].isalpha())
        ]

    def _prepared(self, text: str) -> str:
        text = self.normalise(text)
        if self.segment and not text.isascii() and UNSPACED.search(text):
            text = segmented(text)
        return re.sub(r"'[sS]\b(?<=\w..)", "", text) if self.strip_possessives else text


@cache
def _cuts(joiners: str) -> bytes:
    """A table for `bytes.translate` that gives a space for each ASCII character outside `word_pattern`."""
    is_inside = word_pattern(joiners, True).fullmatch
    return bytes(byte if byte > 127 or is_inside(f"a{byte:c}a") else ord(" ") for byte in range(256))


@cache
def word_pattern(joiners: str, ascii_only: bool) -> re.Pattern[str]:
    joiner = rf"[{re.escape(joiners)}\u200c\u200d]"
    if ascii_only:  # The same words as below, found in half the time.
        return re.compile(rf"[a-zA-Z0-9]++(?:{joiner}[a-zA-Z0-9]++)*+")
    # \w leaves out combining marks, which would cut Devanagari or Arabic words at every vowel.
    characters = map(chr, chain(range(0x20000), range(0xE0100, 0xE01F0)))
    marks = "".join(character for character in characters if unicodedata.category(character)[0] == "M")
    letter = r"[^\W_]"
    # The lookahead spares spaces and ASCII punctuation a search through the marks.
    return re.compile(rf"{letter}+(?:(?=[^\x00-\x7f])[{marks}]{letter}*|{joiner}{letter}+)*+")


def check_tokenizer(tokenizer: Any) -> None:
    if not isinstance(tokenizer, Tokenizer | None):
        raise TypeError("tokenizer must be a Tokenizer. For tokens of your own, use Corpus.from_tokens")


def with_stop_words(tokenizer: Tokenizer | None, stop_words: Iterable[str] | None) -> Tokenizer:
    """The tokenizer, or the default one, with more stop words."""
    check_tokenizer(tokenizer)
    tokenizer = tokenizer or Tokenizer()
    if stop_words is None:
        return tokenizer
    added = Tokenizer(
        stop_words if isinstance(stop_words, str) else [*stop_words], lowercase=False
    ).stop_words
    tokenizer = copy(tokenizer)  # A subclass may have a constructor and attributes of its own.
    vars(tokenizer)["stop_words"] = frozenset({*tokenizer.stop_words, *map(tokenizer.normalise, added)})
    return tokenizer


def nothing_left(n_texts: int, tokenizer: Tokenizer) -> ValueError:
    return ValueError(
        f"The {n_texts:,} texts have no word left after dropping "
        + ("stop_words, " if tokenizer.stop_words else "")
        + ("punctuation" if tokenizer.keep_numbers else "punctuation, numbers")
        + f" and words shorter than the tokenizer's min_length={tokenizer.min_length}"
    )


def check_documents(documents: Any, name: str) -> None:
    """Refuse containers that can be iterated, but not as one document after another."""
    if isinstance(documents, str | bytes | Mapping | Set | pd.DataFrame):
        raise TypeError(
            f"{name} must be a list or Series with an entry per document, not a {type(documents).__name__}"
        )


def each_text(texts: Iterable[Any]) -> Iterator[str]:
    """The texts, as long as they are strings."""
    check_documents(texts, "texts")
    for position, text in enumerate(texts):
        if isinstance(text, str):
            yield text
        elif isinstance(text, bytes):
            raise TypeError(f"The text at position {position} is bytes: decode it first")
        elif pd.isna(text) is True:
            raise ValueError(f"The text at position {position} is missing ({text}): drop it or make it ''")
        else:
            raise TypeError(f"The text at position {position} is a {type(text).__name__}, not a string")
