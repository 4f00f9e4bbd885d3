"""Tokenizers as JSON. A file holds no code, so one of the user's is found again or asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

from ppl_models import subclasses
from ppl_models.corpus.text import BEFORE_THE_OPTIONS, Tokenizer, changed
from ppl_models.corpus.tokenizers import FunctionTokenizer, Splitter, as_tokenizer
from ppl_models.values import decode_value

PROBE = (
    "The nation's 2 well-known Cafés were running quickly, and studies of organizations agreed; it's 日本語."
)
"""A user's tokenizer is known again by what it makes of this."""
_REMEDY = "pass it as tokenizer= to load or DiskCorpus"
_given: ContextVar[Tokenizer | None] = ContextVar("given", default=None)


@contextmanager
def giving_back(tokenizer: Splitter | None) -> Iterator[None]:
    """The corpora that are read in this block were made with this tokenizer, whose code no file holds."""
    outer = _given.set(as_tokenizer(tokenizer))
    try:
        yield
    finally:
        _given.reset(outer)


def encode_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    if type(tokenizer) is Tokenizer:
        return _settings(tokenizer)
    if isinstance(tokenizer, FunctionTokenizer):
        name = tokenizer.function.name if isinstance(tokenizer.function, _Absent) else tokenizer.name
        return {"function": name, "stop_words": sorted(tokenizer.stop_words), "probe": _probe(tokenizer)}
    description = subclasses.describe(tokenizer)
    return description if "probe" in description else description | {"probe": list(tokenizer(PROBE))}


def decode_tokenizer(saved: dict[str, Any] | None) -> Tokenizer | None:
    given = _given.get()
    if saved is None:
        return given
    if "function" in saved:
        return _of_function(saved, given)
    if isinstance(given, FunctionTokenizer):
        raise ValueError("tokenizer differs from the saved one, which was a Tokenizer and not a function.")
    if "probe" in saved:
        return _of_subclass(saved, given)
    if given is None:
        return Tokenizer.restored(saved)
    # Of a subclass, format 1 has only the settings.
    given = _as_saved(given, saved)
    if _settings(given) | saved != _settings(given):
        raise ValueError("tokenizer differs from the saved one in its settings.")
    return given


def _settings(tokenizer: Tokenizer) -> dict[str, Any]:
    return asdict(tokenizer) | {
        name: sorted(getattr(tokenizer, name)) for name in ("stop_words", "known_phrases")
    }


def _as_saved(tokenizer: Tokenizer, settings: dict[str, Any]) -> Tokenizer:
    """With the phrases that the corpus added, and without the options that came after the file."""
    off = {name: value for name, value in BEFORE_THE_OPTIONS.items() if name not in settings}
    return changed(tokenizer, **off | {"known_phrases": frozenset(settings.get("known_phrases", ()))})


def _of_subclass(saved: dict[str, Any], given: Tokenizer | None) -> Tokenizer:
    state = {name: decode_value(value) for name, value in saved["state"].items()}

    def is_same(tokenizer: Tokenizer) -> bool:
        return subclasses.is_described(tokenizer, saved) and list(tokenizer(PROBE)) == saved["probe"]

    if given is None:
        namesakes = (_as_saved(each, state) for each in subclasses.rebuilt(saved, Tokenizer))
        return next(filter(is_same, namesakes), None) or subclasses.stand_in(saved, Tokenizer, _REMEDY)
    given = _as_saved(given, state)
    if encode_tokenizer(given) != saved and not is_same(given):
        raise ValueError(f"tokenizer differs from the saved {saved['name']} in its settings or its words.")
    return given


def _of_function(saved: dict[str, Any], given: Tokenizer | None) -> Tokenizer:
    given = given or FunctionTokenizer(function=_Absent(saved["function"], saved["probe"]))
    if not isinstance(given, FunctionTokenizer) or _probe(given) != saved["probe"]:
        raise ValueError(f"tokenizer differs from the saved function {saved['function']} in its words.")
    return changed(given, stop_words=frozenset(saved["stop_words"]))


def _probe(tokenizer: FunctionTokenizer) -> list[str] | str:
    if isinstance(tokenizer.function, _Absent):
        return tokenizer.function.probe
    try:
        return changed(tokenizer, stop_words=frozenset())(PROBE)
    except Exception as error:  # A function for texts of one layout may refuse this, and must still be saved.
        return type(error).__name__


@dataclass(frozen=True)
class _Absent:
    """Stands for a function that has not been given back."""

    name: str
    probe: list[str] | str

    def __call__(self, text: str) -> NoReturn:
        raise subclasses.MissingCode(
            f"The texts were split by the function {self.name}, and a file holds no code. For raw text, "
            f"{_REMEDY}."
        )
