"""Topics of images: over pixels, as in the bars, or over visual words."""

import math
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from inference.base import require_count
from ppl_models.datasets.patches import VisualWords
from ppl_models.display.style import GREY, topic_colour
from ppl_models.plots.canvas import brief, new_figure, panels, paper
from ppl_models.plots.selection import Numbers, Topics, choose, choose_topics, require_topic_fit, topic_titles
from ppl_models.topics.fit import TopicFit

MOST_IN_KEY = 20


def topic_images(source: Any, shape: tuple[int, int] | None = None, *, topics: Topics = None) -> Figure:
    """Each topic as an image whose pixels are the words, row by row, all on one scale.

    Args:
        source: A fit, or an array or DataFrame of topics by words.
        shape: The rows and columns of an image. By default it is square.
        topics: Which to show. The default is the first 100.
    """
    table = np.asarray(source.topics if isinstance(source, TopicFit) else source)
    if table.ndim != 2 or not table.size or table.dtype.kind not in "biuf":
        raise TypeError(f"Expected a topic model's fit, or numbers as topics by words, not {source!r:.60}.")
    if not np.all((table >= 0) & np.isfinite(table)):
        raise ValueError("The topics' weights must be finite and at least zero.")
    n_words = table.shape[1]
    size = (math.isqrt(n_words),) * 2 if shape is None else shape
    if np.shape(size) != (2,) or min(size) < 1 or math.prod(size) != n_words:
        raise ValueError(f"{n_words:,} words do not fill an image of {size}. Give shape=(rows, columns).")
    if isinstance(source, TopicFit):
        (numbers, note), titles = choose_topics(source, topics, 100), topic_titles(source, 14)
    else:
        numbers, note = choose(cast(Numbers, topics), len(table), 100)
        titles = [f"Topic {topic}" for topic in range(len(table))]
    columns, side = (5, 1.35) if len(numbers) <= 20 else (10, 1.0)
    figure, grid = panels(len(numbers), columns, side, side)
    most = float(table[numbers].max()) or 1.0
    for axes, topic in zip(grid, numbers, strict=True):
        shades = LinearSegmentedColormap.from_list("", np.array([paper(), to_rgb(topic_colour(topic))]))
        _show(axes, table[topic].reshape(size), cmap=shades, vmin=0, vmax=most)
        axes.set_title(titles[topic], fontsize=9.5, pad=3)
    figure.supxlabel(f"Blank is 0, and full colour is {most:.2g}.{note}", fontsize=9.5)
    return figure


def segmentation(fit: TopicFit, pictures: VisualWords, images: Numbers = None) -> Figure:
    """Images, and under each its patches in the colours of their likeliest topics.

    `images` are positions in `pictures`, by default the first six.
    Any that the fit never saw is folded in.
    """
    _require_same_words(fit, pictures)
    numbers, _ = choose(images, len(pictures.images), 6, "image")
    require_count("The number of images in one picture", len(numbers), most=10)
    figure = new_figure(max(1.7 * len(numbers), 5.5), 4.2)
    grid, used = figure.subplots(2, len(numbers), squeeze=False), set()
    for (above, below), number in zip(grid.T, numbers, strict=True):
        image, topics = pictures.images[number], _patch_topics(fit, pictures.corpus[number])
        colours = np.array([to_rgb(topic_colour(topic)) for topic in topics]).reshape(*pictures.grid, 3)
        _show(above, image)
        _show(below, image.mean(axis=2), cmap="gray", vmin=0, vmax=1)
        _show(below, colours, alpha=0.75, extent=below.images[0].get_extent())
        above.set_title(f"Image {brief(pictures.corpus.ids[number], 10)}", fontsize=10)
        used.update(topics)
    keyed, titles = sorted(used)[:MOST_IN_KEY], topic_titles(fit, 14)
    figure.legend(
        [Patch(color=topic_colour(topic)) for topic in keyed],
        [titles[topic] for topic in keyed],
        loc="outside lower center",
        ncols=int(figure.get_figwidth() / 1.35),
        frameon=False,
    )
    return figure


def topic_patches(fit: TopicFit, pictures: VisualWords, n: int = 8, *, topics: Topics = None) -> Figure:
    """Each topic's `n` likeliest visual words, with their probabilities. By default, of the first 10."""
    _require_same_words(fit, pictures)
    require_count("n", n, most=12)
    table, top = fit.topics.to_numpy(), fit.top_word_ids(n)
    (numbers, note), titles = choose_topics(fit, topics, 10), topic_titles(fit, 14)
    figure = new_figure(max(1.1 + 0.75 * top.shape[1], 5.5), 0.7 + 0.85 * len(numbers))
    for axes, topic in zip(figure.subplots(len(numbers), squeeze=False)[:, 0], numbers, strict=True):
        for rank, word in enumerate(top[topic]):
            _show(axes, pictures.codebook[word], extent=(rank - 0.42, rank + 0.42, -0.42, 0.42))
        axes.barh(0, 0.14, 0.84, left=-0.72, color=topic_colour(topic))
        axes.set(xlim=(-0.75, top.shape[1] - 0.5), ylim=(-0.45, 0.45), frame_on=False)
        axes.set_xticks(range(top.shape[1]), [f"{p:.0%}" for p in table[topic, top[topic]]], fontsize=8.5)
        axes.set_yticks([0], [titles[topic]])
        axes.tick_params(length=0)
    figure.supxlabel(f"Each topic's likeliest visual words, with P(word | topic).{note}", fontsize=9.5)
    return figure


def _patch_topics(fit: TopicFit, image: Any) -> list[int]:
    """An image of the training set has its own shares, and any other is folded in."""
    (name,), words = image.ids, image.tokens()[1]
    if name in fit.corpus.ids:
        own = fit.assignments(name)
        if own["word"].tolist() == image.vocabulary[words].tolist():
            return fit.topics.index.get_indexer(pd.Index(own["topic"])).tolist()
    return fit.word_topics(image, words)[1].tolist()


def _require_same_words(fit: TopicFit, pictures: VisualWords) -> None:
    require_topic_fit(fit)
    if not isinstance(pictures, VisualWords):
        raise TypeError(
            f"Expected the result of datasets.scenes or visual_words, not a {type(pictures).__name__}."
        )
    if not fit.corpus.vocabulary.equals(pictures.corpus.vocabulary):
        raise ValueError("The fit has other words than these pictures. Fit the model to their `corpus`.")


def _show(axes: Axes, pixels: np.ndarray, **style: Any) -> None:
    axes.imshow(pixels, interpolation="nearest", origin="upper", **style)
    axes.set(xticks=[], yticks=[])
    axes.grid(False)
    axes.spines[:].set(color=GREY, linewidth=0.6)
