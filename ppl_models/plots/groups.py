"""A topic's words, group by group or period by period."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inference.base import require_count
from ppl_models.display.style import counted, topic_colour
from ppl_models.plots.canvas import brief, ink, new_figure, panels, text_width, tint
from ppl_models.plots.intervals import title
from ppl_models.plots.selection import require_topic_fit, topic_names
from ppl_models.plots.words import MOST_WORDS
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.formulas import numbers

MOST_GROUPS_SHOWN, MOST_TRACED = 50, 10
SOURCES = {"model": "From the model's own topics.", "counts": "From expected counts, shrunk to the topic."}


def wording(
    fit: TopicFit,
    column: Any,
    topic: int | str,
    n: int = 8,
    *,
    distinctive: bool = True,
    words: Iterable[Any] | None = None,
    **options: Any,
) -> Figure:
    """The `n` words that most set apart each group's version of a topic, or else its likeliest.

    Given `words` are shown for every group, and as curves over periods. Other options are `fit.wording`'s.
    """
    require_topic_fit(fit)
    require_count("n", n, most=MOST_WORDS)
    number = fit.topic_number(topic)
    table = fit.wording(column, number, n, distinctive=distinctive, words=words, **options)
    groups = [own for _, own in table.groupby("group", sort=False)]
    is_traced = (
        words is not None and numbers(fit.corpus.metadata[column].dropna().infer_objects()) is not None
    )
    most = MOST_TRACED if is_traced else MOST_WORDS
    if len(groups) > MOST_GROUPS_SHOWN or len(groups[0]) > most:
        raise ValueError(
            f"This picture holds up to {MOST_GROUPS_SHOWN} groups and {most} words, "
            f"not {len(groups)} and {len(groups[0])}."
        )
    labels = [brief(own["group"].iloc[0], 26) for own in groups]
    figure = _traces(groups, labels) if is_traced else _bars(groups, labels, topic_colour(number))
    kind = "Words" if words is not None else "Distinctive words" if distinctive else "Likeliest words"
    figure.suptitle(f"{topic_names(fit, [number])[0]}\n{kind} by {brief(column)}")
    marks = "" if is_traced else "Bars are P(word | topic) in the group, and ticks in the topic as a whole.\n"
    figure.supxlabel(marks + SOURCES[table.attrs["source"]], fontsize=9.5)
    return figure


def _bars(groups: list[pd.DataFrame], labels: list[str], colour: str) -> Figure:
    words = [[brief(word) for word in own["word"]] for own in groups]
    widest, ranks = max(text_width(word, 10) for own in words for word in own), np.arange(len(words[0]))
    most = max(own[["probability", "overall"]].to_numpy().max() for own in groups)
    figure, grid = panels(len(groups), 4, 1.9 + widest, 1.05 + 0.2 * len(ranks))
    for axes, own, label, shown in zip(grid, groups, labels, words, strict=True):
        axes.barh(ranks, own["probability"], 0.72, color=tint(colour, 0.7))
        axes.vlines(own["overall"], ranks - 0.36, ranks + 0.36, color=ink(), linewidth=1.2, gid="overall")
        axes.set_yticks(ranks, shown)
        axes.set(xlim=(0, 1.05 * most), ylim=(len(ranks) - 0.4, -0.6))
        title(axes, f"{label}\n{counted(round(own['tokens'].iloc[0]), 'token')}", 1.6)
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        axes.tick_params("y", length=0, labelsize=10)
        axes.tick_params("x", labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _traces(groups: list[pd.DataFrame], labels: list[str]) -> Figure:
    words, widest = [brief(word) for word in groups[0]["word"]], max(text_width(x, 8.5) for x in labels)
    is_level = (widest + 0.15) * len(labels) < 5.5
    figure = new_figure(max(8, 3 + 0.17 * len(labels)), 4 + widest * (not is_level))
    axes = figure.add_subplot(ylabel="P(word | topic)")
    lines = axes.plot(np.array([own["probability"] for own in groups]), markersize=4)
    for line, marker in zip(lines, "os^Dv<>pX*", strict=False):
        line.set_marker(marker)
    key = axes.legend(lines, ["."] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for text, word in zip(key.get_texts(), words, strict=True):
        text.set_text(word)  # A legend drops a label that begins with an underscore.
    axes.set_xticks(range(len(labels)), labels, rotation=0 if is_level else 90)
    axes.set_ylim(bottom=0)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
