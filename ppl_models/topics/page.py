"""The table that a fit of topics shows in a notebook."""

from typing import Any

import pandas as pd

from ppl_models.display.markup import MOST_ROWS, Html, bars, listed, table

N_WORDS = 8


def topics_table(summary: pd.DataFrame, top_words: pd.DataFrame) -> Html:
    first, top = summary.head(MOST_ROWS), top_words.to_numpy()[:MOST_ROWS]
    columns: dict[str, Any] = {"topic": first.index.tolist()}
    if "parts" in first:
        columns["merges"] = [listed(parts) if len(parts) > 1 else "" for parts in first["parts"]]
    if "label" in first:
        columns["label"] = first["label"].fillna("").tolist()
    if "anchored" in first:
        columns["seeds"] = (
            first["anchored"].map({True: "anchored", False: "not anchored"}).fillna("").tolist()
        )
    if "support" in first:
        shown = first["support"].map(lambda value: f"{value:.0%}" if value else "the rest", "ignore")
        columns["support"] = shown.fillna("").tolist()
    columns["share of tokens"] = bars(first["share"].to_numpy(), coloured=True)
    if first["stability"].notna().all():
        columns["stability"] = [f"{value:.2f}" for value in first["stability"]]
    columns["top words"] = [listed(words, 18) for words in top]
    return table(columns, len(summary), "topics")
