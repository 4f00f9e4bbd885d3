"""The tokenizer that a call's options ask for, which may be a function of the user's."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ppl_models.corpus.text import Tokenizer, changed, listed_phrases

type Splitter = Callable[[str], Iterable[str]]
"""A `Tokenizer`, or any function from a text to its tokens."""
type Phrases = bool | Iterable[str]


@dataclass(frozen=True, repr=False)
class FunctionTokenizer(Tokenizer):
    """A function's tokens as they are, less the stop words in any case. No other option applies."""

    function: Splitter = field(kw_only=True)

    def __call__(self, text: str) -> list[str]:
        tokens: Any = self.function(text)
        if isinstance(tokens, str | bytes | Mapping) or not isinstance(tokens, Iterable):
            raise TypeError(f"tokenizer must return a list of strings, not a {type(tokens).__name__}")
        tokens = list(tokens)
        if odd := [kind for kind in set(map(type, tokens)) if not issubclass(kind, str)]:
            raise TypeError(f"tokenizer must return a list of strings, but gave a {odd[0].__name__} in it")
        if self.stop_words:
            return [token for token in tokens if self.normalise(token) not in self.stop_words]
        return tokens

    def __repr__(self) -> str:
        return f"<Tokenizer: {self.name}, with {len(self.stop_words)} stop words>"

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__qualname__", type(self.function).__qualname__))


def as_tokenizer(tokenizer: Splitter | None) -> Tokenizer | None:
    if isinstance(tokenizer, Tokenizer | None):
        return tokenizer
    if isinstance(tokenizer, type) or not callable(tokenizer):
        raise TypeError(
            f"tokenizer must be a Tokenizer(...) or a function from a text to its tokens, not {tokenizer!r}"
        )
    return FunctionTokenizer(function=tokenizer)


def with_stop_words(tokenizer: Splitter | None, stop_words: Iterable[str] | None) -> Tokenizer:
    """The tokenizer, or the default one, with more stop words."""
    own = as_tokenizer(tokenizer) or Tokenizer()
    if stop_words is None:
        return own
    added = Tokenizer(
        stop_words if isinstance(stop_words, str) else [*stop_words], lowercase=False
    ).stop_words
    return changed(own, stop_words=frozenset({*own.stop_words, *map(own.normalise, added)}))


def with_phrases(tokenizer: Tokenizer, phrases: Phrases, texts: Iterable[str]) -> Tokenizer:
    """The tokenizer with more phrases: those listed, or for True those learned from `texts`."""
    if isinstance(phrases, bool):
        return tokenizer.learn_phrases(texts) if phrases else tokenizer
    return changed(
        tokenizer, known_phrases=frozenset({*tokenizer.known_phrases, *listed_phrases(tokenizer, phrases)})
    )


def nothing_left(n_texts: int, tokenizer: Tokenizer) -> ValueError:
    if isinstance(tokenizer, FunctionTokenizer):
        return ValueError(f"The {n_texts:,} texts have no word left by {tokenizer!r}")
    return ValueError(
        f"The {n_texts:,} texts have no word left after dropping "
        + ("stop_words, " if tokenizer.stop_words else "")
        + ("markup, " if tokenizer.strip_markup else "")
        + ("punctuation" if tokenizer.keep_numbers else "punctuation, numbers")
        + f" and words shorter than the tokenizer's min_length={tokenizer.min_length}"
    )
