"""Topics' shares along a column of the documents' metadata."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse

from inference.base import require_between, require_count
from inference.structure import UnsupportedProgram
from ppl_models.display.style import counted, topic_colour
from ppl_models.plots import intervals
from ppl_models.plots.canvas import brief, new_figure, text_width, tint
from ppl_models.plots.intervals import MOST_CATEGORIES
from ppl_models.plots.selection import Topics, choose_topics, require_topic_fit, topic_names
from ppl_models.subclasses import MissingCode
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.uncertainty import Estimates

MOST_NUMBERED, LEAST_CLUSTERS, SMOOTH_POINTS = 14, 5, 80


def topics_over(
    fit: TopicFit,
    column: Any,
    *,
    topics: Topics = None,
    bins: int = 30,
    cluster: Any = None,
    level: float | None = 0.95,
) -> Figure:
    """Each topic's share of the tokens, by the documents' values in a metadata column.

    Numbers and dates give a curve for each topic, over `bins` equal intervals if they have more values than
    that. Anything else gives a grid of topics by categories. The default is the first 20 topics.

    Curves have bands as in `fit.effects`, unless `level` is None. With `cluster`, categories get intervals
    too, and bins with too few clusters for a band of their own are pooled by a spline.
    """
    require_topic_fit(fit)
    require_count("bins", bins, most=10_000)
    if level is not None:
        require_between("level", level, 0, 1)
    elif cluster is not None:
        raise ValueError("cluster is for the intervals, and level=None asks for none.")
    corpus = fit.corpus
    if column not in corpus.metadata:
        raise ValueError(f"No column is named {column!r}. There are {corpus.metadata.columns.tolist()}.")
    numbers, note = choose_topics(fit, topics, 20)
    values = corpus.metadata[column].reset_index(drop=True)[corpus.lengths > 0]
    values = values.explode().infer_objects() if values.dtype == object else values
    values = values[values.notna() & ~values.isin([np.inf, -np.inf])]
    if values.empty:
        raise ValueError(f"No document with tokens has a value in {column!r}.")
    if missing := np.count_nonzero(corpus.lengths) - values.index.nunique():
        note += f"\nLeft out: {counted(missing, 'document')} with no value."
    docs, positions = values.index.to_numpy(), intervals.on_a_line(values)
    if positions is None:
        group, categories = pd.factorize(values, sort=isinstance(values.dtype, pd.CategoricalDtype))
    else:
        group = _binned(positions[0], bins)
    tokens = sparse.csr_array((corpus.lengths[docs], (group, docs)), (group.max() + 1, len(corpus)))
    totals = tokens.sum(axis=1)
    by_group = tokens @ fit.doc_topics.to_numpy()[:, numbers] / totals[:, None]
    names, ends = topic_names(fit, numbers), None
    if level is not None and (positions is not None or cluster is not None):
        # A fit that was opened without its program may have only its best chain's mean shares.
        with suppress(*(UnsupportedProgram, MissingCode) if cluster is None else ()):
            ends = _ends(fit.shares_in_groups(docs, group, cluster), level, numbers)
            note = intervals.about_intervals("Bands" if positions else "Lines", level, cluster) + note
    if positions is None:
        kept = np.sort(np.argsort(-totals, kind="stable")[:MOST_CATEGORIES])
        if len(kept) < len(totals):
            note += f"\nThe {len(kept)} largest of {len(totals):,} categories."
        if ends is None:
            figure = _grid(categories[kept], by_group[kept], numbers, names)
        else:
            labels = [brief(each, 22) for each in categories[kept]]
            figure = intervals.dot_panels(labels, ends[:, kept], numbers, names)
            note += intervals.hollow_note(ends[:, kept], cluster)
    else:
        centres, along = np.bincount(group, positions[0] * corpus.lengths[docs]) / totals, None
        if (
            level
            and cluster is not None
            and len(centres) > 2
            and _is_sparse(corpus.metadata[cluster].iloc[docs], group)
        ):
            along = np.linspace(centres[0], centres[-1], SMOOTH_POINTS)
            ends = _ends(fit.smoothed_shares(docs, positions[0], along, cluster), level, numbers)
            note = f"Dots are bins, and the curve is a spline.\n{note}"
        figure = _curves(centres, positions[1], by_group, along, ends, numbers, names)
    figure.suptitle(f"Each topic's share of the tokens, by {brief(column)}")
    if note:
        figure.supxlabel(note.strip(), fontsize=9.5)
    return figure


def _ends(found: Estimates, level: float, numbers: list[int]) -> np.ndarray:
    """The means, the lower ends and the upper, by points by these topics."""
    return np.array([found.mean, *found.ends(level)])[..., numbers].clip(0, 1)


def _is_sparse(clusters: pd.Series, group: np.ndarray) -> bool:
    return bool(clusters.groupby(group).nunique().median() < LEAST_CLUSTERS)


def _binned(positions: np.ndarray, bins: int) -> np.ndarray:
    """Each position's group, numbered in order and with none empty."""
    if len(np.unique(positions)) > bins:
        positions = np.digitize(positions, np.histogram_bin_edges(positions, bins)[1:-1])
    return np.unique(positions, return_inverse=True)[1]


def _curves(
    x: np.ndarray,
    is_date: bool,
    shares: np.ndarray,
    along: np.ndarray | None,
    ends: np.ndarray | None,
    numbers: list[int],
    names: list[str],
) -> Figure:
    """`ends` are at the points `along` a spline, or else at `x`."""
    figure, grid = intervals.curve_panels(names, x, is_date)
    for place, (axes, topic) in enumerate(zip(grid, numbers, strict=True)):
        colour, style = topic_colour(topic), "o-" if along is None else "o"
        axes.plot(x, shares[:, place], style, color=colour, markersize=2.5, clip_on=False)
        if ends is None:
            axes.fill_between(x, shares[:, place], color=tint(colour, 0.25), linewidth=0)
        else:
            mean, lower, upper = ends[..., place]
            intervals.band(axes, x if along is None else along, lower, upper, colour)
            if along is not None:
                axes.plot(along, mean, color=colour)
        axes.set_ylim(0, intervals.top_of(shares, shares if ends is None else ends[2], 1.25))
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
