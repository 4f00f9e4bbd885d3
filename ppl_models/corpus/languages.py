"""Stop words and stems by the name of a language. The libraries are imported when first needed."""

from collections.abc import Collection
from functools import cache

from ppl_models.corpus.stop_words import ENGLISH

_ELIDED = {
    "catalan": "d l m n s t",
    "french": "c d j l m n s t qu jusqu lorsqu puisqu",
    "italian": "c d l m s t v all anch com dall dell nell quell quest sull un",
}
"""Function words that an apostrophe joins to the next word. The lists lack pairs such as "qu'il"."""


def stop_word_languages() -> list[str]:
    from stop_words import AVAILABLE_LANGUAGES

    return sorted(AVAILABLE_LANGUAGES)


@cache
def stop_words_of(language: str) -> frozenset[str]:
    if language == "english":
        return ENGLISH
    _require_among(stop_word_languages(), language, "stop_words must be a list of words or a language")
    from stop_words import get_stop_words

    # Some lists have a byte-order mark, and the Hebrew one has quotes and commas.
    words = {word.strip('\ufeff",') for word in get_stop_words(language)} - {""}
    firsts = _ELIDED.get(language, "").split()
    elided = {f"{first}'{word}" for first in firsts for word in words if word[0] in "aàeéèêhiouy"}
    return frozenset(words | elided)


def check_stemming(language: object) -> None:
    from Stemmer import algorithms

    _require_among(algorithms(), language, "stemming must be None or a language")


def stems(words: list[str], language: str) -> list[str]:
    """Snowball's stems. Threads may not share a stemmer, and one without a cache is cheap to make."""
    from Stemmer import Stemmer

    return [stem or word for stem, word in zip(Stemmer(language, 0).stemWords(words), words, strict=True)]


def _require_among(languages: Collection[str], language: object, need: str) -> None:
    if language not in languages:
        raise ValueError(f"{need}, not {language!r}. The languages are {', '.join(languages)}.")
