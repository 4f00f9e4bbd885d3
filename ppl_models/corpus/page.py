"""A corpus at a glance."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_models.corpus.documents import CountedDocuments
from ppl_models.display.markup import Html, card, element, line, listed, note, table
from ppl_models.display.style import BLUE, counted, shortened

N_DOCUMENTS, N_WORDS, N_OPENING, N_COLUMNS, N_BINS = 5, 12, 5, 5, 24


def corpus_page(title: str, n_docs: int, n_words: int, n_tokens: int, *parts: Html | None) -> Html:
    sizes = {"document": n_docs, "word": n_words, "token": n_tokens}
    return card(title, ", ".join(counted(size, noun) for noun, size in sizes.items()), *parts)


def contents(first: CountedDocuments, lengths: np.ndarray, word_totals: np.ndarray) -> list[Html | None]:
    """The first documents, beside the lengths and the words of all."""
    if not len(first):
        return []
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
        _lengths(lengths),
        _frequent(first.vocabulary, word_totals) if word_totals.any() else None,
        table(columns, len(lengths), "documents"),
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


def _opening(document: CountedDocuments) -> str:
    counts, order = document.counts, document.reading_order
    words = counts.indices[np.argsort(-counts.data, kind="stable")] if order is None else order
    return listed(document.vocabulary[words[:N_OPENING]], 16) + ", …" * (len(words) > N_OPENING)
