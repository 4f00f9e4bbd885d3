"""Models of text as distributions on the simplex of three words (Blei, Ng and Jordan 2003, figure 4)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.tri import Triangulation
from scipy.spatial import ConvexHull

from inference.base import require_count
from ppl_models.corpus import Corpus
from ppl_models.display.style import GREY, topic_colour
from ppl_models.plots.canvas import brief, ink, panels, paper, tint
from ppl_models.plots.selection import require_topic_fit, topic_titles
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.lda import LDA
from ppl_models.topics.plsa import PLSA
from ppl_models.topics.unigram import MixtureOfUnigrams, Unigram

CORNERS = np.array([[0.5, 3**0.5 / 2], [0, 0], [1, 0]])
MOST_POINTS, MOST_NUMBERED = 2000, 10
_ALPHA, _STEPS, _DENSITY = 2.0, 60, "#7b6bb8"
_EXAMPLE_TOPICS = [[0.86, 0.08, 0.06], [0.10, 0.82, 0.08], [0.12, 0.10, 0.78]]


def simplex(fits: TopicFit | Iterable[TopicFit] | Corpus | None = None, *, seed: int | None = 0) -> Figure:
    """Where each model lets a document's distribution over three words lie.

    Args:
        fits: Fits to a corpus of three words, a panel for each. Given such a corpus, it fits the unigram
            model, the mixture of unigrams, pLSA and LDA. Given nothing, it simulates the corpus from LDA.
    """
    lda = LDA(3, alpha=_ALPHA, eta=1.0)
    if fits is None:
        fits = lda.simulate(80, ["money", "river", "bank"], 150, topics=_EXAMPLE_TOPICS, seed=seed).corpus
    if isinstance(fits, Corpus):
        corpus = _of_three_words(fits)
        models = [(Unigram(), None), (MixtureOfUnigrams(3), None), (PLSA(3), "em"), (lda, None)]
        fits = [model.fit(corpus, method, chains=2, seed=seed, progress=False) for model, method in models]
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    require_count("The number of fits", len(fits), most=12)
    for fit in fits:
        require_topic_fit(fit)
        _of_three_words(fit.corpus)
    figure, grid = panels(len(fits), 2 if len(fits) <= 4 else 3, 4.2, 3.7)
    for axes, fit in zip(grid, fits, strict=True):
        _draw_words(axes, fit.corpus)
        story = _draw_model(axes, fit, np.random.default_rng(seed))
        axes.set_title(f"{type(fit.model).__name__}\n{story}", fontsize=10.5)
    keys = [Line2D([], [], ls="", marker="o", color=GREY, markersize=size) for size in (3, 10)]
    figure.legend(
        keys, ["a document's word frequencies", "a topic"], loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def _of_three_words(corpus: Corpus) -> Corpus:
    if len(corpus.vocabulary) != 3:
        raise ValueError(
            f"The simplex is drawn for 3 words, not {len(corpus.vocabulary):,}. Choose them with "
            "corpus.with_vocabulary([...])."
        )
    return corpus


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // MOST_POINTS + 1]


def _scatter(axes: Axes, points: np.ndarray, size: float, colours: Any, **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], size, colours, **style)


def _draw_words(axes: Axes, corpus: Corpus) -> None:
    axes.add_patch(Polygon(CORNERS, fill=False, edgecolor=ink()))
    places = (0.5, 0.91, "center"), (-0.03, -0.08, "left"), (1.03, -0.08, "right")
    for word, (x, y, side) in zip(corpus.vocabulary, places, strict=True):
        axes.text(x, y, brief(word), ha=side, fontstyle="italic")
    rows = _some(np.flatnonzero(corpus.lengths))
    frequencies = corpus[rows].counts.toarray() / corpus.lengths[rows, None]
    _scatter(axes, frequencies @ CORNERS, 7, [tint(ink(), 0.6)], linewidths=0, zorder=2, gid="documents")
    axes.set(xlim=(-0.06, 1.06), ylim=(-0.12, 0.98), aspect="equal")
    axes.set_axis_off()


def _draw_model(axes: Axes, fit: TopicFit, rng: np.random.Generator) -> str:
    """Draws the model, and says where it puts documents."""
    topics = fit.topics.to_numpy() @ CORNERS
    numbered = len(topics) <= MOST_NUMBERED
    colours = [tint(topic_colour(topic), 0.6) for topic in range(len(topics))]
    _scatter(axes, topics, 150 if numbered else 25, colours, edgecolors=ink(), zorder=4, gid="topics")
    for number, (x, y) in enumerate(topics if numbered else []):
        axes.text(x, y, str(number), ha="center", va="center_baseline", fontsize=8, zorder=5)
        if fit.topic_names[number]:
            name, box = topic_titles(fit, 16)[number], {"color": paper(), "alpha": 0.8, "pad": 0.5}
            axes.text(x, y + 0.045, name, ha="center", va="bottom", fontsize=8.5, zorder=5, bbox=box)
    if len(topics) == 1:
        return "one point for all documents"
    if fit.is_mixture:
        return "each document at one of the topics"
    # Joggling lets topics that lie on a line have a hull.
    outline = topics[ConvexHull(topics, qhull_options="QJ").vertices] if len(topics) > 3 else topics
    axes.add_patch(Polygon(outline, fill=False, edgecolor=ink(), linestyle="--", linewidth=0.8, zorder=3))
    if (priors := fit.share_priors()) is None:
        places = _some(fit.doc_topics.to_numpy()) @ topics
        _scatter(axes, places, 16, [ink()], marker="x", linewidths=0.7, zorder=3, gid="shares")
        return "a cross for each training document"
    if len(topics) == 3 and (priors == priors[0]).all() and (priors != 1).any():
        _draw_dirichlet(axes, priors[0], topics)
    else:
        draws = np.array(
            [rng.dirichlet(prior) for prior in priors[rng.integers(len(priors), size=MOST_POINTS)]]
        )
        _scatter(axes, draws @ topics, 14, _DENSITY, alpha=0.12, linewidths=0, gid="density")
    return "a smooth density between the topics"


def _draw_dirichlet(axes: Axes, alpha: np.ndarray, topics: np.ndarray) -> None:
    """Three topics map their shares one to one onto the plane, so the density's contours are exact."""
    steps = [(i, j, _STEPS - i - j) for i in range(_STEPS + 1) for j in range(_STEPS + 1 - i)]
    shares = (np.array(steps) + 0.05) / (_STEPS + 0.15)
    log_density = np.log(shares) @ (alpha - 1)
    x, y = (shares @ topics).T
    mesh = Triangulation(x, y, Triangulation(*(shares @ CORNERS).T).triangles)
    levels = np.unique(np.quantile(log_density, np.linspace(0, 1, 8)))
    shades = [paper(), *(tint(_DENSITY, strength) for strength in np.linspace(0.08, 0.55, 6))]
    axes.tricontourf(mesh, log_density, levels, colors=shades, zorder=0).set_gid("density")
