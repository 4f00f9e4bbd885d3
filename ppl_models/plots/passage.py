"""A document with each word in the colour of its likeliest topic."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from inference.base import require_count
from ppl_models.corpus import Corpus, Tokenizer
from ppl_models.corpus.segmenting import segmented
from ppl_models.corpus.text import word_pattern
from ppl_models.display.style import GREY, shortened, topic_colour
from ppl_models.plots.canvas import blank_page, brief, ink, literal, text_width, tint
from ppl_models.plots.selection import require_topic_fit, topic_names
from ppl_models.topics.fit import TopicFit

MOST_WORDS, MOST_LETTERS, MOST_IN_KEY = 2000, 36, 8
_TEXT_WIDTH, _KEY_WIDTH, _MARGIN, _TOP, _LINE, _KEY_LINE, _SPACE = 6.6, 3.3, 0.2, 0.7, 0.28, 0.42, 0.07
_SIZE, _NUMBER_SIZE = 11, 6.5


class _Piece(NamedTuple):
    """A word or its punctuation. `word` is its place in the vocabulary, or -1."""

    text: str
    word: int


def document(fit: TopicFit, doc: Any = None, text: str | None = None, *, max_words: int = 300) -> Figure:
    """A document's words, coloured and numbered by their likeliest topics, beside its shares.

    Args:
        doc: The id of a training document. Alone, it shows the document's tokens.
        text: The original text, in which words that the model does not know stay plain. With no `doc` it is
            a new document, whose shares are `fit.transform`'s.
        max_words: How many words to show. The shares are the whole document's.
    """
    require_topic_fit(fit)
    require_count("max_words", max_words, most=MOST_WORDS)
    source, runs, title = _read(fit, doc, text)
    shown = list(islice(runs, max_words + 1))
    if len(shown) > max_words:
        shown, title = shown[:-1], f"{title}: the first {max_words:,} words"
    words = sorted({piece.word for run in shown for piece in run} - {-1})
    shares, topics = fit.word_topics(source, words)
    topic_of = dict(zip(words, topics.tolist(), strict=True))
    order = np.argsort(-shares, kind="stable").tolist()
    keyed = [topic for topic in order if topic in topic_of.values() or shares[topic] >= 0.05][:MOST_IN_KEY]

    placed = list(_set_in_lines(shown, topic_of))
    bottom = max(max((y for *_, y, _ in placed), default=_TOP), _TOP + _KEY_LINE * (len(keyed) - 0.5))
    figure, axes = blank_page(_TEXT_WIDTH + _KEY_WIDTH + 3 * _MARGIN, bottom + 1.5 * _MARGIN)
    axes.text(_MARGIN, 0.33, title, fontsize=12)
    for piece, x, y, width in placed:
        topic = topic_of.get(piece.word)
        colour = tint(ink(), 0.62) if topic is None else ink()
        axes.text(x, y, literal(piece.text), fontsize=_SIZE, color=colour, gid="word")
        if topic is not None:
            shade = tint(topic_colour(topic) if topic in keyed else GREY, 0.33)
            axes.add_patch(Rectangle((x - 0.02, y - 0.17), width + 0.04, 0.23, facecolor=shade, linewidth=0))
            axes.text(x + width, y - 0.07, str(topic), fontsize=_NUMBER_SIZE, ha="right", gid="topic")
    # The words are marked by number, so the key has it beside a name too.
    names = zip(keyed, topic_names(fit, keyed), strict=True)
    key = [f"{topic}: {name}" if fit.topic_names[topic] else name for topic, name in names]
    _draw_key(axes, keyed, key, shares)
    return figure


def _read(fit: TopicFit, doc: Any, text: str | None) -> tuple[Any, Iterator[list[_Piece]], str]:
    """The document's id or tokens, its runs of pieces between spaces, and its title."""
    corpus = fit.corpus
    if not isinstance(text, str | None):
        raise TypeError(f"text must be one string, not a {type(text).__name__}.")
    if doc is None:
        if text is None:
            raise TypeError("Give the id of a training document, or text=..., or both.")
        known = [piece.word for run in _runs(corpus, text) for piece in run if piece.word >= 0]
        if not known:
            raise ValueError(f"The model knows no word of {shortened(text, 60)!r}.")
        tokens = Corpus.from_tokens([known], vocabulary=corpus.vocabulary)
        return tokens, _runs(corpus, text), "A new document"
    if doc not in corpus.ids:
        raise KeyError(f"No document has the id {shortened(repr(doc), 60)}. For a new one, use text=...")
    row, title = corpus.ids.get_loc(doc), f"Document {brief(doc, 24)}"
    own = corpus[row]
    if text is not None:
        return doc, _runs(corpus, text), title
    words = own.tokens()[1]
    remark = ", which is empty" if not len(words) else ", as a bag of words" * (own.reading_order is None)
    return doc, ([_Piece(shortened(corpus.vocabulary[w], MOST_LETTERS), w)] for w in words), title + remark


def _runs(corpus: Corpus, text: str) -> Iterator[list[_Piece]]:
    """The text as it was written, with each word looked up as the corpus would have read it."""
    places = {str(word): place for place, word in enumerate(corpus.vocabulary)}
    tokenizer, as_written = corpus.tokenizer or Tokenizer(min_length=1), {} if corpus.tokenizer else places
    splitter = re.compile(f"({word_pattern(tokenizer.joiners, text.isascii()).pattern})")
    for run in (segmented(text) if corpus.tokenizer and tokenizer.segment else text).split():
        # A curly apostrophe joins a word as a straight one does.
        parts = [run] if run in as_written else splitter.split(run.replace("\u2019", "'"))
        pieces, start = [], 0
        for part in filter(None, parts):
            written, start = run[start : start + len(part)], start + len(part)
            found = (places[token] for token in (*tokenizer(part), part) if token in places)
            word = as_written.get(part, next(found, -1))
            bits = textwrap.wrap(written, MOST_LETTERS) if word < 0 else [written]
            pieces += [_Piece(shortened(bit, MOST_LETTERS), word) for bit in bits]
        # Text without spaces must still break into lines and count towards `max_words`.
        yield from [pieces] if len(run) <= MOST_LETTERS else ([piece] for piece in pieces)


def _set_in_lines(
    runs: list[list[_Piece]], topic_of: dict[int, int]
) -> Iterator[tuple[_Piece, float, float, float]]:
    """Each piece with its left edge, baseline and width."""
    directions = [unicodedata.bidirectional(letter) for run in runs for p in run for letter in p.text]
    from_right = directions.count("R") + directions.count("AL") > directions.count("L")
    x, y = 0.0, _TOP
    for run in runs:
        numbers = [str(topic_of.get(piece.word, "")) for piece in run]
        widths = [
            text_width(piece.text, _SIZE) + (text_width(number, _NUMBER_SIZE) + 0.03 if number else 0)
            for piece, number in zip(run, numbers, strict=True)
        ]
        if x and x + sum(widths) > _TEXT_WIDTH:
            x, y = 0.0, y + _LINE
        for piece, width in zip(run, widths, strict=True):
            yield piece, _MARGIN + (_TEXT_WIDTH - x - width if from_right else x), y, width
            x += width + 0.025
        x += _SPACE


def _draw_key(axes: Axes, topics: list[int], names: list[str], shares: np.ndarray) -> None:
    left, length = _TEXT_WIDTH + 2 * _MARGIN, _KEY_WIDTH - 0.5
    axes.text(left, 0.33, "Its shares of the topics", fontsize=12)
    for place, (topic, name) in enumerate(zip(topics, names, strict=True)):
        y, end = _TOP + place * _KEY_LINE, length * shares[topic] / shares.max()
        axes.text(left, y - 0.04, name, fontsize=min(9.5, 9.5 * _KEY_WIDTH / text_width(name, 9.5)))
        axes.barh(y + 0.08, end, 0.12, left=left, color=topic_colour(topic), gid="share")
        axes.text(left + end + 0.05, y + 0.085, f"{shares[topic]:.0%}", fontsize=8.5, va="center")
