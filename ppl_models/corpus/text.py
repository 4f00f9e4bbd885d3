"""Raw text to words."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from itertools import chain
from numbers import Real
from typing import Any, Self

import pandas as pd

from inference.base import require_count
from ppl_models.corpus.languages import check_stemming, stems, stop_words_of
from ppl_models.corpus.markup import without_markup
from ppl_models.corpus.phrases import BREAK, Trie, WordChains, find_phrases
from ppl_models.corpus.segmenting import SYLLABLE, UNSPACED, segmented
from ppl_models.corpus.stop_words import ENGLISH
from ppl_models.subclasses import without_caches
from ppl_models.text_files import composed

_SIGNS = re.compile("[™℠℡℻№℅℆℀℁ⒸⓇ\U0001f16a-\U0001f16c]|ᵀᴹ|(?<=[^\\W\\d_]{4})[¹²³⁰⁴-⁹]+")
"""Marks and footnotes' numbers, which NFKC would turn into letters and digits of the word before."""


@dataclass(frozen=True, repr=False)
class Tokenizer:
    """Splits a text into words: runs of letters, digits and combining marks, with inner apostrophes.

    Args:
        stop_words: Words to drop, or a language such as "german". In a list only "english" names one.
        min_length: The fewest characters in a word. A Chinese character or Korean syllable counts as two.
        lowercase: Whether to lower the case of texts and stop words.
        keep_numbers: Whether to keep words that begin with a digit.
        strip_possessives: Whether "nation's" counts as "nation".
        joiners: The marks that may stand inside a word. With "'-", "well-known" is one word.
        segment: Whether to find the words in Chinese, Japanese, Thai and the like where no spaces show them.
        strip_markup: Whether to drop HTML tags, URLs and e-mail addresses, and read "&amp;" as "&".
        stemming: The language whose Snowball stemmer cuts the words that are kept.
        known_phrases: Runs of words that are one token, as "bill of rights" gives "bill_of_rights".

    >>> Tokenizer(stop_words="english")("The café doesn't open until 10.")
    ['café', 'open']
    >>> tokenizer = Tokenizer("english", stemming="english", known_phrases=["bill of rights"])
    >>> tokenizer("Bills of rights were debated")
    ['bill_of_rights', 'debat']
    """

    stop_words: Collection[str] = frozenset()
    min_length: int = 2
    lowercase: bool = True
    keep_numbers: bool = False
    strip_possessives: bool = False
    joiners: str = "'"
    segment: bool = True
    _: KW_ONLY
    strip_markup: bool = True
    stemming: str | None = None
    known_phrases: Collection[str] = frozenset()

    def __post_init__(self) -> None:
        if not isinstance(self.joiners, str) or re.search(r"[^\W_]|\s", self.joiners):
            raise ValueError(f"joiners must be a string of punctuation marks, not {self.joiners!r}")
        words = self.stop_words
        if isinstance(words, str):
            words = stop_words_of(words)
        # A frozenset is a tokenizer's own words, among which "english" is only a word.
        if not isinstance(words, frozenset):
            words = [each for word in words for each in (ENGLISH if word == "english" else [word])]
        if not all(isinstance(word, str) for word in words):
            raise TypeError("stop_words must all be strings")
        object.__setattr__(self, "stop_words", frozenset(map(self.normalise, words)))
        if self.stemming is not None:
            check_stemming(self.stemming)
        object.__setattr__(self, "known_phrases", listed_phrases(self, self.known_phrases))

    @classmethod
    def restored(cls, fields: Mapping[str, Any]) -> Self:
        """The tokenizer that was saved with these fields. An option that they lack was off."""
        words = {name: frozenset(fields.get(name, ())) for name in ("stop_words", "known_phrases")}
        options = {"segment": False, **BEFORE_THE_OPTIONS, **fields, "stop_words": (), "known_phrases": ()}
        return changed(cls(**options), **words)

    def __call__(self, text: str) -> list[str]:
        return phrase_reader(self)(text) if self.known_phrases else self.words(self._prepared(text))

    def __repr__(self) -> str:
        options = without_caches(self) | {
            "stop_words": f"<{len(self.stop_words)} words>",
            "joiners": repr(self.joiners),
            "stemming": repr(self.stemming),
            "known_phrases": f"<{len(self.known_phrases)} phrases>",
        }
        return f"Tokenizer({', '.join(f'{name}={value}' for name, value in options.items())})"

    def learn_phrases(self, texts: Iterable[str], *, min_count: int = 5, threshold: float = 0.5) -> Self:
        """A copy that also joins the runs of two to four words which these texts show to belong together.

        Args:
            min_count: The fewest times that a phrase occurs.
            threshold: The least normalised pointwise mutual information of its parts, which is 0 where they
                meet by chance and 1 where they never occur apart.
        """
        require_count("min_count", min_count)
        if not isinstance(threshold, Real) or not -1 <= threshold <= 1:
            raise ValueError(f"threshold must be a number from -1 to 1, not {threshold!r}")
        found = find_phrases(map(self._prepared, each_text(texts)), _chains(self), min_count, threshold)
        return changed(self, known_phrases=frozenset({*self.known_phrases, *found}))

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
        words = [
            word
            for word in word_pattern(self.joiners, piece.isascii()).findall(piece)
            if word not in stop_words
            and (len(word) >= min_length or len(word) + len(SYLLABLE.findall(word)) >= min_length)
            and (keep_numbers or word[0].isalpha())
        ]
        return stems(words, self.stemming) if self.stemming else words

    @cached_property
    def _phrase_trie(self) -> Trie:
        return _chains(self).trie(self.known_phrases)

    def _prepared(self, text: str) -> str:
        text = self.normalise(without_markup(text) if self.strip_markup else text)
        if self.segment and not text.isascii() and UNSPACED.search(text):
            text = segmented(text)
        return re.sub(r"'[sS]\b(?<=\w..)", "", text) if self.strip_possessives else text


BEFORE_THE_OPTIONS: dict[str, Any] = {"strip_markup": False, "stemming": None, "known_phrases": frozenset()}
"""How a tokenizer behaved whose file does not have these options."""
# An object from such a file or pickle finds its value on the class. The constructor keeps its own default.
Tokenizer.strip_markup = False


def changed[T: Tokenizer](tokenizer: T, **settings: Any) -> T:
    """A copy with other settings. A subclass may have a constructor and attributes of its own."""
    tokenizer = copy(tokenizer)
    vars(tokenizer).pop("_phrase_trie", None)
    vars(tokenizer).update(settings)
    return tokenizer


def phrase_reader(tokenizer: Tokenizer) -> Callable[[str], list[str]]:
    """Splits one text after another, and remembers the words that it has met."""
    chains, trie, stop_words = _chains(tokenizer), tokenizer._phrase_trie, tokenizer.stop_words

    def read(text: str) -> list[str]:
        tokens = chains.joined(tokenizer._prepared(text), trie)
        return [token for token in tokens if "_" not in token or token not in stop_words]

    return read


def listed_phrases(tokenizer: Tokenizer, phrases: Any) -> frozenset[str]:
    """Each phrase as the tokenizer reads its words, with spaces between them."""
    if isinstance(phrases, str) or not isinstance(phrases, Iterable):
        raise TypeError(
            f"phrases must be a list such as ['new york'], not {phrases!r}. To learn them, pass "
            "phrases=True to Corpus.from_texts, or use learn_phrases"
        )
    if not (phrases := list(phrases)):
        return frozenset()
    chains, found = _chains(tokenizer), set()
    for phrase in phrases:
        words = chains.of(tokenizer._prepared(phrase)) if isinstance(phrase, str) else []
        if len(words) < 2 or BREAK in words:
            raise ValueError(f"A phrase is a string of two or more words and no punctuation, not {phrase!r}")
        found.add(" ".join(words))
    return frozenset(found)


def _chains(tokenizer: Tokenizer) -> WordChains:
    if type(tokenizer).__call__ is not Tokenizer.__call__ or type(tokenizer).pieces is not Tokenizer.pieces:
        raise ValueError(
            "phrases need to know where sentences end and which words were dropped, and a tokenizer that "
            "splits whole texts its own way does not say. Join them in that tokenizer, or use a Tokenizer"
        )
    return WordChains(_word_splitter(tokenizer.joiners), tokenizer.words)


@cache
def _word_splitter(joiners: str) -> re.Pattern[str]:
    return re.compile(f"({word_pattern(joiners, False).pattern})")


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
