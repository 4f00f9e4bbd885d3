"""A corpus at a glance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_models.display.markup import Html, card, element, line, listed, note, table
from ppl_models.display.style import BLUE, counted, shortened

if TYPE_CHECKING:
    from ppl_models.corpus import Corpus
    from ppl_models.streaming import DiskCorpus

N_DOCUMENTS, N_WORDS, N_OPENING, N_COLUMNS, N_BINS = 5, 12, 5, 5, 24


def corpus_page(corpus: Corpus) -> Html:
    return card("Corpus", _sizes(corpus), *_contents(corpus, corpus.counts.sum(axis=0)))


def disk_corpus_page(corpus: DiskCorpus) -> Html:
    """It reads the first documents only. A saved fit's corpus may have lost its file."""
    try:
        parts = [*_contents(corpus, corpus.word_totals), note(f"In {corpus.path}")]
    except (OSError, ValueError) as error:
        parts = [line(error)]
    return card("DiskCorpus", _sizes(corpus), *parts)


def _sizes(corpus: Corpus | DiskCorpus) -> str:
    sizes = {"document": len(corpus), "word": len(corpus.vocabulary), "token": corpus.n_tokens}
    return ", ".join(counted(size, noun) for noun, size in sizes.items())


def _contents(corpus: Corpus | DiskCorpus, word_totals: np.ndarray) -> list[Html | None]:
    if not len(corpus):
        return []
    first = corpus[:N_DOCUMENTS]
    metadata = first.metadata.iloc[:, :N_COLUMNS]
    # Markup as keys, so that metadata of the same names cannot displace these columns.
    columns = {
        element("em", "id"): first.ids.tolist(),
        **{name: [_short(cell) for cell in cells.tolist()] for name, cells in metadata.items()},
        element("em", "tokens"): first.lengths.tolist(),
        element("em", "top words" if first.reading_order is None else "first tokens"): [
            _opening(first[row]) for row in range(len(first))
        ],
    }
    hidden = first.metadata.columns[N_COLUMNS:]
    names = listed(hidden[:10]) + ", …" * (len(hidden) > 10)
    more = f"{counted(len(hidden), 'more column')} of metadata: {names}"
    return [
        _lengths(corpus.lengths),
        _frequent(corpus.vocabulary, word_totals) if corpus.n_tokens else None,
        table(columns, len(corpus), "documents"),
        note(more if len(hidden) else ""),
    ]


def _short(cell: Any) -> Any:
    if pd.isna(cell) is True:
        return ""
    return cell if isinstance(cell, int | float) else shortened(cell, 40)


def _lengths(lengths: np.ndarray) -> Html:
    heights, _ = np.histogram(lengths, min(N_BINS, np.ptp(lengths) + 1))
    style = f"display:inline-block;width:4px;margin-right:1px;background-color:{BLUE}"
    bars = (element("span", style=f"{style};height:{np.ceil(20 * h / heights.max()):.0f}px") for h in heights)
    empty = np.count_nonzero(lengths == 0)
    return line(
        element("strong", "Lengths"),
        f" {lengths.min():,} ",
        element("span", *bars, style="white-space:nowrap;margin:0 0.3em"),
        f" {lengths.max():,}, with median {np.median(lengths):,.10g} and mean {lengths.mean():,.1f}",
        f"; {empty:,} empty" if empty else "",
    )


def _frequent(vocabulary: pd.Index, totals: np.ndarray) -> Html:
    top = [word for word in np.argsort(-totals, kind="stable")[:N_WORDS] if totals[word]]
    words = (f"{listed([vocabulary[word]])}\N{NO-BREAK SPACE}({totals[word]:,})" for word in top)
    return line(element("strong", "Frequent words"), " ", ", ".join(words))


def _opening(document: Corpus) -> str:
    counts, order = document.counts, document.reading_order
    words = counts.indices[np.argsort(-counts.data, kind="stable")] if order is None else order
    return listed(document.vocabulary[words[:N_OPENING]], 16) + ", …" * (len(words) > N_OPENING)
