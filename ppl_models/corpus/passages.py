"""Long documents cut into passages, each with its document's metadata."""

import re
from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_models.corpus.markup import with_blank_tags
from ppl_models.corpus.phrases import BLANK_LINE
from ppl_models.corpus.segmenting import UNSPACED, word_starts

type Passages = int | Literal["paragraphs", "lines"] | None

SOURCE = "source_doc"
"""The column of metadata with the id of the document that a passage is from."""
_ENDS = {"paragraphs": BLANK_LINE, "lines": re.compile("[\r\n\f\u2028\u2029]")}
_WORD = re.compile(r"\S+")
_SPOKEN = re.compile(r"[^\s\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]+")
"""What stands between spaces and the punctuation of Chinese and Japanese, which has no space after it."""
_CLOSING = "\"')]\u2019\u201d\u00bb"


def check_passages(passages: Any) -> None:
    is_count = isinstance(passages, Integral) and not isinstance(passages, bool) and int(passages) > 0
    if not (passages is None or is_count or (isinstance(passages, str) and passages in _ENDS)):
        raise ValueError(f"passages must be 'paragraphs', 'lines' or a number of words, not {passages!r}")


def cut(text: str, passages: int | str) -> list[str]:
    """At least one passage. No cut falls within an HTML tag.

    >>> cut("One two three four five", 4)
    ['One two', 'three four five']
    """
    visible = with_blank_tags(text)
    if isinstance(passages, str):
        ends = [0, *(end.end() for end in _ENDS[passages].finditer(visible)), len(text)]
        parts = [
            (word.start(), visible[word.start() : stop].rstrip())
            for start, stop in pairwise(ends)
            if (word := _WORD.search(visible, start, stop))
        ]
        cuts = _paragraph_starts(parts) if passages == "paragraphs" else [start for start, _ in parts[1:]]
    else:
        starts = [word.start() for word in _SPOKEN.finditer(visible)]
        if not visible.isascii():
            inner = (run.start() + at for run in UNSPACED.finditer(visible) for at in word_starts(run[0]))
            starts = sorted({*starts, *inner})
        n_parts = -(-len(starts) // passages)
        cuts = [starts[part * len(starts) // n_parts] for part in range(1, n_parts)]
    return [text[start:stop].strip() for start, stop in pairwise([0, *cuts, len(text)])]


def _paragraph_starts(parts: list[tuple[int, str]]) -> list[int]:
    """A text with blank lines mostly within sentences is double-spaced, and is cut only between sentences."""
    gaps = [
        (start, before.rstrip(_CLOSING).endswith((".", "!", "?", ":")), after[0].islower())
        for (_, before), (start, after) in pairwise(parts)
    ]
    n_within = sum(goes_on and not has_ended for _, has_ended, goes_on in gaps)
    has_sentences = any(part[0].isupper() for _, part in parts) and any("." in part for _, part in parts)
    is_double_spaced = has_sentences and 2 * n_within > len(gaps)
    return [
        start for start, has_ended, goes_on in gaps if not is_double_spaced or (has_ended and not goes_on)
    ]


def split_documents(
    texts: Iterable[str], labels: pd.DataFrame, passages: int | str
) -> tuple[np.ndarray, pd.DataFrame]:
    """The passages and their labels. Those of the document "a" have the ids "a:1", "a:2" and so on."""
    if SOURCE in labels.columns:
        raise ValueError(f"The metadata has a column {SOURCE!r}, which passages= would replace. Rename it")
    parts = [cut(text, passages) for text in texts]
    repeated = labels.iloc[np.repeat(np.arange(len(parts)), np.fromiter(map(len, parts), int))]
    ids = [f"{doc}:{n + 1}" for doc, own in zip(labels.index, parts, strict=True) for n in range(len(own))]
    labels = repeated.assign(**{SOURCE: repeated.index}).set_axis(pd.Index(ids, dtype="str", name="doc"))
    return np.fromiter((part for own in parts for part in own), object), labels
