"""Awkward words, small fits to them, and what a figure really draws."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

import ppl_models as zoo

AWKWARD = ["<script>", "$x_1$", r"a\$b", "_x", "=1+1", "$\\bad{$", "λόγος", "мир", "سلام"]
WORDS = [*AWKWARD, "pneumono" * 30, "two\nlines", "plain"]
N_DOCS = 24


@cache
def corpus():
    rng = np.random.default_rng(0)
    metadata = pd.DataFrame(
        {
            "year": 1990 + np.arange(N_DOCS) // 2,
            "$kind$": np.resize(AWKWARD[:4], N_DOCS),
            "authors": [["a", "b"], "a", None] * (N_DOCS // 3),
        }
    )
    documents = [rng.choice(WORDS[4 * (doc % 3) :][:5], 5 + doc).tolist() for doc in range(N_DOCS - 2)]
    return zoo.Corpus.from_tokens([WORDS, *documents, []], metadata=metadata)


@cache
def fitted(n_topics=3, method="gibbs", chains=3):
    method = zoo.Gibbs(20, 30, 1) if method == "gibbs" else method
    return zoo.LDA(n_topics).fit(corpus(), method, chains=chains, seed=0, progress=False)


class Drawn(NamedTuple):
    text: str
    is_math: bool
    box: object


def drawn(figure):
    """Every text as it reaches the renderer."""
    renderer, found = figure.canvas.get_renderer(), []

    def record(gc, x, y, text, font, angle, ismath=False, mtext=None):
        width, height, _ = renderer.get_text_width_height_descent(text, font, ismath)
        box = (x, y - height, x + width, y) if angle == 0 else (x - height, y - width, x, y)
        found.append(Drawn(text, ismath, box if angle in (0, 90) else None))

    renderer.draw_text = record
    figure.draw(renderer)
    del renderer.draw_text
    return found


def overlap(first, second, slack=0):
    return (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]) > slack).all()


def legible_texts(figure):
    """The texts, once it is known that none is typeset, cut off or on top of another."""
    texts = drawn(figure)
    assert not [each.text for each in texts if each.is_math]
    level = [each for each in texts if each.box]
    for text, _, (left, top, right, bottom) in level:
        assert min(left, top + 3, figure.bbox.width - right, figure.bbox.height - bottom) >= -1, text
    assert not [(a.text, b.text) for a, b in combinations(level, 2) if overlap(a.box, b.box, 1.5)]
    return [each.text for each in texts]


def tagged(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)
