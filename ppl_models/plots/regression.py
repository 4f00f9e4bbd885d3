"""What a regression of the topics' shares on the metadata finds, and which topics go together."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.cluster import hierarchy

from ppl_models.display.style import BLUE, GREY, topic_colour
from ppl_models.plots import intervals
from ppl_models.plots.canvas import brief, ink, new_figure, paper, text_width, tint
from ppl_models.plots.selection import Topics, choose_topics, require_topic_fit, topic_names
from ppl_models.topics.effects import ENDS
from ppl_models.topics.fit import TopicFit

MOST_TERMS_SHOWN, MOST_CURVES, MOST_NUMBERED = 12, 8, 20
RED = "#c8452f"
CURVE_COLOURS = BLUE, RED, "#00876c", "#e7b416", "#7b2d8e", "#17becf", "#8c564b", GREY
STYLES = "-", "--", "-.", ":"


def effects(
    fit: TopicFit,
    formula: str,
    *,
    terms: str | Iterable[str] | None = None,
    by: str | Sequence[str] | None = None,
    topics: Topics = None,
    cluster: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Figure:
    """`fit.effects`, with a panel for each of some `terms`, in which the topics are sorted by the first.

    With `by` it is `fit.expected_shares`, with a panel for each topic. Other options are those methods'. The
    default is the first 40 topics, or 20 with `by`, and the terms that are not parts of a spline.
    """
    require_topic_fit(fit)
    numbers, note = choose_topics(fit, topics, 40 if by is None else 20)
    names = topic_names(fit, numbers)
    if by is not None and terms is not None:
        raise ValueError("Give terms to draw differences, or by to draw shares, but not both.")
    if by is None:
        table = fit.effects(formula, cluster=cluster, level=level, **options)
    else:
        table = fit.expected_shares(formula, by, cluster=cluster, level=level, **options)
    n_rows = len(table) // len(fit.topic_names)
    rows = table.iloc[:n_rows].drop(columns=["topic", *ENDS])
    values = table[list(ENDS)].to_numpy().reshape(-1, n_rows, 3)[numbers].T
    line = next((name for name in rows.columns if intervals.on_a_line(rows[name]) is not None), None)
    if by is None:
        kept = _chosen_terms(rows["term"].tolist(), terms)
        values = values[:, kept]
        figure = _forest(
            [_readable(term, table.attrs["reference"]) for term in rows["term"][kept]], values, names
        )
    else:
        figure = (
            _levels(rows, values, numbers, names)
            if line is None
            else _along(rows, line, values, numbers, names)
        )
        figure.suptitle(f"Each topic's expected share, by {' and '.join(map(brief, rows))}")
    about = intervals.about_intervals("Lines" if line is None else "Bands", level, cluster)
    about += intervals.hollow_note(values, cluster) if line is None else ""
    units = "Difference in the topic's share, in percentage points. Grey includes zero.\n" * (by is None)
    figure.supxlabel(units + about + note, fontsize=9.5)
    return figure


def topic_correlations(fit: TopicFit, *, topics: Topics = None, adjusted: bool = True) -> Figure:
    """`fit.topic_correlations` as a grid, with alike topics side by side. The default is the first 40."""
    require_topic_fit(fit)
    numbers, note = choose_topics(fit, topics, 40)
    if len(numbers) < 2:
        raise ValueError("A picture of correlations needs 2 or more topics.")
    table = fit.topic_correlations(adjusted=adjusted).to_numpy()[np.ix_(numbers, numbers)]
    distances = (1 - np.nan_to_num(table)[np.triu_indices(len(table), 1)]).clip(0)
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    table, numbers = table[np.ix_(order, order)], [numbers[place] for place in order]
    np.fill_diagonal(table, np.nan)
    names, most = topic_names(fit, numbers), np.nanmax(np.abs(table), initial=0.1)
    cell = 0.4 if len(names) <= MOST_NUMBERED else 0.2
    side, margin = max(cell * len(names), 2.8), max(text_width(name, 9.5) for name in names)
    figure = new_figure(max(side + margin + 1.2, 6.5), side + margin + 1.1)
    axes = figure.add_subplot()
    shades = LinearSegmentedColormap.from_list("", [tint(RED, 0.8), paper(), tint(BLUE, 0.8)])
    image = axes.imshow(
        table, shades.with_extremes(bad=tint(GREY, 0.25)), vmin=-most, vmax=most, aspect="auto"
    )
    axes.set_yticks(range(len(names)), names, fontsize=9.5)
    axes.set_xticks(range(len(names)), names, fontsize=9.5, rotation=90)
    axes.tick_params(length=0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    for (down, across), value in np.ndenumerate(table):
        if len(names) <= MOST_NUMBERED and abs(value) >= 0.05:
            text = f"{value:.2f}".replace("0.", ".").replace("-", "\N{MINUS SIGN}")
            axes.text(across, down, text, ha="center", va="center", fontsize=8)
    figure.colorbar(image, ax=axes, shrink=0.6, pad=0.02).ax.tick_params(labelsize=8.5)
    figure.suptitle("Which topics occur in the same documents?")
    kind = ", beyond what summing to one forces" * adjusted
    figure.supxlabel(f"Correlations of the shares{kind}.{note}", fontsize=9.5)
    return figure


def _chosen_terms(known: list[str], wanted: str | Iterable[str] | None) -> list[int]:
    if wanted is None:
        wanted = [term for term in known if not any(f"{f}(" in term for f in ("bs", "cr", "poly"))]
        if not wanted:
            raise ValueError(
                "A spline's terms mean nothing one by one. Name its column in by= to see the curve."
            )
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [term for term in wanted if term not in known]:
        raise ValueError(f"The formula has no term {unknown[0]!r}. It has {known[:20]}.")
    if not 1 <= len(wanted) <= MOST_TERMS_SHOWN:
        raise ValueError(
            f"A picture holds 1 to {MOST_TERMS_SHOWN} terms, not {len(wanted)}. Choose some with terms=."
        )
    return [known.index(term) for term in wanted]


def _readable(term: str, reference: dict[str, Any]) -> str:
    """`party[T.Whig]` becomes "Whig minus Democratic". An interaction keeps its name."""
    for name, level in reference.items():
        for start in (f"{name}[T.", f"C({name})[T."):
            if term.startswith(start) and term.endswith("]") and "]:" not in term:
                own = term[len(start) : -1]
                lead = "" if isinstance(level, str) else f"{brief(name)}: "
                return f"{lead}{brief(own, 24)} \N{MINUS SIGN} {brief(level, 24)}"
    return brief(term, 50)


def _forest(titles: list[str], values: np.ndarray, names: list[str]) -> Figure:
    """Intervals that hold zero are grey."""
    order = np.argsort(-values[0, 0], kind="stable")
    names, values = [names[place] for place in order], 100 * values[..., order]
    rows = math.ceil(len(titles) / 3)
    columns, margin = math.ceil(len(titles) / rows), max(text_width(name, 9.5) for name in names)
    width = 4.4 if columns == 1 else 2.8
    figure = new_figure(max(margin + 0.3 + width * columns, 5.5), rows * (0.7 + 0.24 * len(names)) + 0.7)
    grid = figure.add_gridspec(rows, columns)
    for place, heading in enumerate(titles):
        axes, own = figure.add_subplot(grid[place]), values[:, place]
        colours = [ink() if lower > 0 or upper < 0 else GREY for lower, upper in own[1:].T]
        axes.axvline(0, color=ink(), linewidth=0.7)
        intervals.dots(axes, names, own, colours)
        intervals.title(axes, heading, width - 0.3)
        axes.tick_params(labelleft=place % columns == 0)
        axes.xaxis.set_major_locator(MaxNLocator(7 if columns == 1 else 4, steps=[1, 2, 5, 10]))
    return figure


def _levels(rows: pd.DataFrame, values: np.ndarray, numbers: list[int], names: list[str]) -> Figure:
    if len(rows) > intervals.MOST_CATEGORIES:
        raise ValueError(f"One picture holds up to {intervals.MOST_CATEGORIES} levels, not {len(rows)}.")
    labels = [", ".join(brief(each, 22) for each in row) for row in rows.itertuples(index=False)]
    return intervals.dot_panels(labels, values, numbers, names)


def _along(rows: pd.DataFrame, line: str, values: np.ndarray, numbers: list[int], names: list[str]) -> Figure:
    """A curve for each value of the other column, if there is one."""
    x, is_date = intervals.on_a_line(rows[line]) or (np.empty(0), False)
    others = rows.drop(columns=line)
    curve, levels = pd.factorize(others.iloc[:, 0]) if others.size else (np.zeros(len(x), int), pd.Index([]))
    if len(levels) > MOST_CURVES:
        raise ValueError(
            f"A panel holds up to {MOST_CURVES} curves, and {others.columns[0]!r} has {len(levels)}."
        )
    looks: list[dict[str, Any]] = [
        {"color": CURVE_COLOURS[each], "linestyle": STYLES[each % len(STYLES)]} for each in range(len(levels))
    ]
    figure, grid = intervals.curve_panels(names, x, is_date)
    for axes, topic, own in zip(grid, numbers, values.transpose(2, 0, 1), strict=True):
        for each, look in enumerate(looks or [{"color": topic_colour(topic)}]):
            points = curve == each
            axes.plot(x[points], own[0, points], marker="o" if points.sum() == 1 else "", **look)
            intervals.band(axes, x[points], own[1, points], own[2, points], look["color"])
        axes.set_ylim(0, intervals.top_of(own[0], own[2]))
    if looks:
        labels = [brief(each, 22) for each in levels]
        key = figure.legend(
            [Line2D([], [], **look) for look in looks],
            ["."] * len(looks),
            loc="outside right center",
            frameon=False,
        )
        for text, label in zip(key.get_texts(), labels, strict=True):
            text.set_text(label)  # A legend drops a label that begins with an underscore.
        figure.set_figwidth(figure.get_figwidth() + 0.8 + max(text_width(label, 10) for label in labels))
    return figure
