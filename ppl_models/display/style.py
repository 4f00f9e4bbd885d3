"""What pictures and pages share: topics' colours, and labels of a bounded length."""

import colorsys
import re
import unicodedata
from typing import Any

GREY = "#8a919c"
"""For what belongs to no topic. It shows on light and on dark."""
BLUE = "#3b78c3"

_FIRST_COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf", "#bcbd22"),
    *("#3f45a8", "#e7b416", "#00876c", "#b0185f", "#7fb3e6", "#637939", "#fa8a78", "#7b2d8e", "#6fcf97"),
    *("#b5651d", "#46707e"),
)
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def topic_colour(topic: int) -> str:
    """The colour that a topic has in every picture and page, however many topics there are."""
    if topic < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[topic]
    channels = colorsys.hls_to_rgb(topic * _GOLDEN_RATIO % 1, (0.38, 0.5, 0.62)[topic % 3], 0.6)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def shortened(label: Any, most: int) -> str:
    """One printable line. Long names often differ only at the end, so the middle goes."""
    text, half = str(label), most // 2
    if len(text) > most:
        text = f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
    return _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\N{REPLACEMENT CHARACTER}", text)


def isolated(word: str) -> str:
    """A word for a list. Marks round one in Arabic or Hebrew keep it from reordering its neighbours."""
    is_from_right = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in word)
    return f"\N{LEFT-TO-RIGHT MARK}{word}\N{LEFT-TO-RIGHT MARK}" if is_from_right else word


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
