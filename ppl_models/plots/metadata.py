"""Topics' shares along a column of the documents' metadata."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from inference.base import require_count
from ppl_models.display.style import counted, topic_colour
from ppl_models.plots.canvas import brief, new_figure, panels, text_width, tint
from ppl_models.plots.selection import Numbers, choose, require_topic_fit, topic_names
from ppl_models.topics.fit import TopicFit

MOST_CATEGORIES, MOST_NUMBERED = 50, 14


def topics_over(fit: TopicFit, column: Any, *, topics: Numbers = None, bins: int = 30) -> Figure:
    """Each topic's share of the tokens, by the documents' values in a metadata column.

    Numbers and dates give a curve for each topic, over `bins` equal intervals if they have more values than
    that. Anything else gives a grid of topics by categories. The default is the first 20 topics.
    """
    require_topic_fit(fit)
    require_count("bins", bins, most=10_000)
    corpus, shares = fit.corpus, fit.doc_topics.to_numpy()
    if column not in corpus.metadata:
        raise ValueError(f"No column is named {column!r}. There are {corpus.metadata.columns.tolist()}.")
    numbers, note = choose(topics, shares.shape[1], 20)
    values = corpus.metadata[column].reset_index(drop=True)[corpus.lengths > 0]
    values = values.explode().infer_objects() if values.dtype == object else values
    values = values[values.notna() & ~values.isin([np.inf, -np.inf])]
    if values.empty:
        raise ValueError(f"No document with tokens has a value in {column!r}.")
    if missing := np.count_nonzero(corpus.lengths) - values.index.nunique():
        note += f"\nLeft out: {counted(missing, 'document')} with no value."
    docs, positions = values.index.to_numpy(), _on_a_line(values)
    if positions is None:
        group, categories = pd.factorize(values, sort=isinstance(values.dtype, pd.CategoricalDtype))
    else:
        group = _binned(positions[0], bins)
    tokens = sparse.csr_array((corpus.lengths[docs], (group, docs)), (group.max() + 1, len(corpus)))
    totals = tokens.sum(axis=1)
    by_group, names = tokens @ shares[:, numbers] / totals[:, None], topic_names(fit, numbers)
    if positions is None:
        kept = np.sort(np.argsort(-totals, kind="stable")[:MOST_CATEGORIES])
        if len(kept) < len(totals):
            note += f"\nThe {len(kept)} largest of {len(totals):,} categories."
        figure = _grid(categories[kept], by_group[kept], numbers, names)
    else:
        centres = np.bincount(group, positions[0] * corpus.lengths[docs]) / totals
        figure = _curves(centres, positions[1], by_group, numbers, names)
    figure.suptitle(f"Each topic's share of the tokens, by {brief(column)}")
    if note:
        figure.supxlabel(note.strip(), fontsize=9.5)
    return figure


def _on_a_line(values: pd.Series) -> tuple[np.ndarray, bool] | None:
    """Positions, and whether they are dates. Categories have none."""
    kind = pd.api.types.infer_dtype(values)
    if kind == "period":
        return dates.date2num(values.dt.to_timestamp()), True
    if kind in ("datetime64", "datetime", "date"):
        return dates.date2num(pd.to_datetime(values, utc=True).dt.tz_localize(None)), True
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return values.to_numpy(float), False
    return None


def _binned(positions: np.ndarray, bins: int) -> np.ndarray:
    """Each position's group, numbered in order and with none empty."""
    if len(np.unique(positions)) > bins:
        positions = np.digitize(positions, np.histogram_bin_edges(positions, bins)[1:-1])
    return np.unique(positions, return_inverse=True)[1]


def _curves(x: np.ndarray, is_date: bool, shares: np.ndarray, numbers: list[int], names: list[str]) -> Figure:
    figure, grid = panels(len(numbers), 3, 3.4, 1.45)
    for axes, share, topic, name in zip(grid, shares.T, numbers, names, strict=True):
        axes.plot(x, share, color=topic_colour(topic), marker="o", markersize=2.5, clip_on=False)
        axes.fill_between(x, share, color=tint(topic_colour(topic), 0.25), linewidth=0)
        axes.set_ylim(0, 1.05 * shares.max())
        axes.set_title(name, fontsize=min(10, 10 * 2.7 / text_width(name, 10)), loc="left")
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        if is_date:
            locator = dates.AutoDateLocator(minticks=2, maxticks=6)
            axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        else:
            axes.xaxis.set_major_locator(
                MaxNLocator(5, steps=[1, 2, 5, 10], integer=np.allclose(x, x.round(), 0))
            )
            axes.ticklabel_format(axis="x", useOffset=False)
        axes.tick_params(labelsize=8.5)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _grid(categories: pd.Index, shares: np.ndarray, numbers: list[int], names: list[str]) -> Figure:
    labels, is_numbered = [brief(each, 22) for each in categories], len(categories) <= MOST_NUMBERED
    cell = min(1.0, 7.5 / len(labels))
    widest, margin = (max(text_width(text, 10) for text in texts) for texts in (labels, names))
    is_level = widest + 0.1 < cell
    figure = new_figure(
        max(margin + 0.3 + cell * len(labels), 5.5), 0.3 * len(numbers) + 1.3 + widest * (not is_level)
    )
    axes = figure.add_subplot()
    strengths = (0.7 if is_numbered else 1) * shares.T / shares.max()
    pixels = [
        [tint(topic_colour(topic), strength) for strength in row]
        for topic, row in zip(numbers, strengths, strict=True)
    ]
    axes.imshow(pixels, aspect="auto", interpolation="nearest")
    axes.set_yticks(range(len(numbers)), names)
    axes.set_xticks(range(len(labels)), labels, fontsize=9.5 if is_numbered else 8)
    if not is_level:
        axes.tick_params("x", labelrotation=35 if is_numbered else 90, labelrotation_mode="xtick")
    axes.tick_params(length=0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if is_numbered:
        for (across, down), share in np.ndenumerate(shares):
            axes.text(across, down, f"{share:.0%}", ha="center", va="center", fontsize=9)
    else:
        axes.set_xlabel(f"Blank is 0%, and full colour is {shares.max():.0%}.", fontsize=9.5)
    return figure
