"""What the topics are about, and how sure that is."""

from typing import Any, cast

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inference.base import require_between, require_count
from ppl_models.display.style import GREY, topic_colour
from ppl_models.plots.canvas import brief, ink, new_figure, panels, text_width, tint
from ppl_models.plots.selection import (
    Topics,
    choose_topics,
    leading_words,
    require_topic_fit,
    topic_names,
    topic_titles,
)
from ppl_models.topics.fit import TopicFit

MOST_WORDS, TITLE_WIDTH = 50, 1.6
ORDERS = {"probability": "", "frex": " by FREX", "lift": " by lift", "exclusivity": " by exclusivity"}


def top_words(
    fit: TopicFit,
    n: int = 8,
    *,
    topics: Topics = None,
    level: float = 0.9,
    by: str = "probability",
    min_count: int | None = None,
) -> Figure:
    """The probabilities of each topic's `n` top words, with intervals that allow for the chains' differences.

    `topics` picks some by name or number. The default is the first 20. `by` and `min_count` choose and order
    the words, as for `fit.top_words`.
    """
    require_topic_fit(fit)
    require_count("n", n, most=MOST_WORDS)
    require_between("level", level, 0, 1)
    table, shares = fit.topics, fit.summary(1)["share"].to_numpy()
    top = fit.top_word_ids(n, by, min_count=min_count)
    numbers, note = choose_topics(fit, topics, 20)
    ends = np.full((*top.shape, 2), np.nan)
    if fit.has_draws:
        intervals = fit.word_intervals(n, level=level, by=by, min_count=min_count)
        ends = intervals[["lower", "upper"]].to_numpy().reshape(ends.shape)
    has_spread, titles = not np.isnan(ends).any(), topic_titles(fit)
    labels = {topic: [brief(word) for word in table.columns[top[topic]]] for topic in numbers}
    widest = max(text_width(label, 10) for own in labels.values() for label in own)
    figure, grid = panels(
        len(numbers), 4 if widest < 1.3 else 3, max(2.55, 1.55 + widest), 0.65 + 0.2 * top.shape[1]
    )
    for axes, topic in zip(grid, numbers, strict=True):
        words, ranks = top[topic], np.arange(top.shape[1])
        axes.barh(ranks, table.to_numpy()[topic, words], 0.72, color=tint(topic_colour(topic), 0.8))
        if has_spread:
            axes.hlines(
                ranks,
                *ends[topic].T,
                color=ink(),
                linewidth=1.2,
            )
        axes.set_yticks(ranks, labels[topic])
        axes.set_ylim(len(ranks) - 0.4, -0.6)
        adrift = ", not anchored" * (topic in fit.not_anchored)
        title = f"{titles[topic]} ({shares[topic]:.1%}{adrift})"
        if fit.topic_names[topic] and text_width(title, 10.5) > TITLE_WIDTH:
            title = f"{titles[topic]}\n({shares[topic]:.1%}{adrift})"
            size = min(10.5, 10.5 * TITLE_WIDTH / text_width(titles[topic], 10.5))
            axes.set_title(title, fontsize=size, loc="left")
        else:
            axes.set_title(title, fontsize=10.5, loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        axes.tick_params("y", length=0, labelsize=10)
        axes.tick_params("x", labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    lines = (
        f"Lines are {100 * level:g}% intervals, which allow for any differences between chains."
        if has_spread
        else f"{'One stored value' if fit.has_draws else 'Saved without draws'}, so no intervals."
    )
    figure.suptitle(f"Top words{ORDERS[by]}, and each topic's share of the tokens")
    figure.supxlabel(f"P(word | topic), on each topic's own scale.\n{lines}{note}", fontsize=9.5)
    return figure


def stability(fit: TopicFit, *, topics: Topics = None) -> Figure:
    """How like each of the best chain's topics its match is in every other chain or restart.

    On the right are the top words of the least similar match. The default is the first 40 topics.
    """
    require_topic_fit(fit)
    chains, best = range(fit.idata["posterior"].sizes["chain"]), fit.idata.attrs["best_chain"]
    means = np.array([fit.topics_of(chain) for chain in chains], np.float32)
    numbers, note = choose_topics(fit, topics, 40)
    shown, rows = means[:, numbers].astype(float), np.arange(len(numbers))
    shown /= np.linalg.norm(shown, axis=2, keepdims=True)
    others = np.delete(shown, best, axis=0)
    similarity = np.einsum("ckv,kv->kc", others, shown[best])
    unit = "restart" if fit.idata.attrs["kind"] == "optimiser" else "chain"

    names = topic_names(fit, numbers)
    figure = new_figure(max(10, 4 + 2 * max(text_width(name, 10) for name in names)), 1.5 + 0.27 * len(rows))
    axes = figure.add_subplot(xlim=(0, 1.03), ylim=(len(numbers) - 0.4, -0.6))
    axes.set_yticks(rows, names)
    axes.set_title(f"Best {unit}", x=-0.01, ha="right", fontsize=10, fontweight="bold")
    axes.tick_params("y", length=0)
    axes.grid(axis="x", color=tint(GREY, 0.3))
    axes.set_axisbelow(True)
    axes.spines[["top", "left", "right"]].set_visible(False)
    figure.suptitle(f"Do the {unit}s find the same topics?")
    axes.set_xlabel(
        f"Cosine similarity: a dot for each other {unit}, a bar to their mean{note}", fontsize=9.5
    )
    if not len(others):
        advice = f"One {unit} has nothing to compare with.\nFit with chains=2 or more."
        axes.text(0.5, 0.5, advice, ha="center", va="center", transform=axes.transAxes)
        axes.grid(False)
        _leave_room(figure, _overhang(f"Best {unit}", names), 0)
        return figure
    colours = [topic_colour(topic) for topic in numbers]
    axes.barh(rows, similarity.mean(axis=1), 0.62, color=[tint(colour, 0.35) for colour in colours])
    dots = np.repeat(colours, len(others))
    axes.scatter(similarity.ravel(), rows.repeat(len(others)), 30, dots, edgecolors=ink(), linewidths=0.5)
    right, least_like = axes.secondary_yaxis("right"), others[similarity.argmin(axis=1), rows]
    matches = [leading_words(fit.corpus.vocabulary, topic) for topic in least_like]
    right.set_ticks(rows, matches)
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    axes.set_title("Least similar match", loc="right", x=1.01, ha="left", fontsize=10, fontweight="bold")
    _leave_room(figure, _overhang(f"Best {unit}", names), _overhang("Least similar match", matches))
    return figure


def _overhang(heading: str, labels: list[str]) -> float:
    """The inches by which a bold heading passes the labels under it, which the layout does not allow for."""
    return max(0, 1.2 * text_width(heading, 10) - max(text_width(label, 10) for label in labels))


def _leave_room(figure: Figure, left: float, right: float) -> None:
    width, layout = figure.get_figwidth(), cast(Any, figure.get_layout_engine())
    layout.set(rect=(left / width, 0, 1 - (left + right) / width, 1))
