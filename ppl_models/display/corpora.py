"""A corpus at a glance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_models.display.markup import Html, card, element, line, listed, note, table
from ppl_models.display.style import counted, shortened

if TYPE_CHECKING:
    from ppl_models.corpus import Corpus

N_DOCUMENTS, N_WORDS, N_OPENING, N_COLUMNS, N_BINS = 5, 12, 5, 5, 24


def corpus_page(corpus: Corpus) -> Html:
    sizes = zip(
        (len(corpus), len(corpus.vocabulary), corpus.n_tokens), ("document", "word", "token"), strict=True
    )
    subtitle = ", ".join(counted(*size) for size in sizes)
    if not len(corpus):
        return card("Corpus", subtitle)
    first = corpus[:N_DOCUMENTS]
    metadata = first.metadata.iloc[:, :N_COLUMNS]
    # Markup as keys, so that metadata of the same names cannot displace these columns.
    columns = {
        element("em", "id"): first.ids.tolist(),
        **{name: [_short(cell) for cell in cells.tolist()] for name, cells in metadata.items()},
        element("em", "tokens"): first.lengths.tolist(),
        element("em", "top words" if corpus.reading_order is None else "first tokens"): [
            _opening(first[row]) for row in range(len(first))
        ],
    }
    hidden = first.metadata.columns[N_COLUMNS:]
    names = listed(hidden[:10]) + ", …" * (len(hidden) > 10)
    more = f"{counted(len(hidden), 'more column')} of metadata: {names}"
    return card(
        "Corpus",
        subtitle,
        _lengths(corpus.lengths),
        _frequent(corpus) if corpus.n_tokens else None,
        table(columns, len(corpus), "documents"),
        note(more if len(hidden) else ""),
    )


def _short(cell: Any) -> Any:
    if pd.isna(cell) is True:
        return ""
    return cell if isinstance(cell, int | float) else shortened(cell, 40)


def _lengths(lengths: np.ndarray) -> Html:
    heights, _ = np.histogram(lengths, min(N_BINS, np.ptp(lengths) + 1))
    style = "display:inline-block;width:4px;margin-right:1px;background-color:#3b78c3"
    bars = (element("span", style=f"{style};height:{np.ceil(20 * h / heights.max()):.0f}px") for h in heights)
    empty = np.count_nonzero(lengths == 0)
    return line(
        element("strong", "Lengths"),
        f" {lengths.min():,} ",
        element("span", *bars, style="white-space:nowrap;margin:0 0.3em"),
        f" {lengths.max():,}, with median {np.median(lengths):,.10g} and mean {lengths.mean():,.1f}",
        f"; {empty:,} empty" if empty else "",
    )


def _frequent(corpus: Corpus) -> Html:
    totals = corpus.counts.sum(axis=0)
    top = [word for word in np.argsort(-totals, kind="stable")[:N_WORDS] if totals[word]]
    words = (f"{listed([corpus.vocabulary[word]])}\N{NO-BREAK SPACE}({totals[word]:,})" for word in top)
    return line(element("strong", "Frequent words"), " ", ", ".join(words))


def _opening(document: Corpus) -> str:
    counts, order = document.counts, document.reading_order
    words = counts.indices[np.argsort(-counts.data, kind="stable")] if order is None else order
    return listed(document.vocabulary[words[:N_OPENING]], 16) + ", …" * (len(words) > N_OPENING)
