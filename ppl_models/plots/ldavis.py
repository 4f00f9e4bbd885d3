"""A fit as the arguments of pyLDAvis, which is not a dependency."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ppl_models.corpus import Corpus
from ppl_models.plots.selection import require_topic_fit
from ppl_models.topics.fit import TopicFit


def pyldavis(fit: TopicFit) -> dict[str, Any]:
    """The arguments for `pyLDAvis.prepare(**arguments)`. Topics keep their numbers, but 0 is shown as K."""
    require_topic_fit(fit)
    corpus, topics = fit.corpus, fit.topics.to_numpy()
    return {
        # On the page, 0 means that no topic is chosen, and the slider of relevance does nothing.
        "topic_term_dists": np.roll(topics, -1, axis=0),
        "doc_topic_dists": np.roll(fit.doc_topics.to_numpy(), -1, axis=1),
        "doc_lengths": corpus.lengths.copy(),
        # pyLDAvis writes words into a script unescaped. With an invisible mark, "</script>" cannot end it.
        "vocab": [str(word).replace("<", "<\N{WORD JOINER}") for word in corpus.vocabulary],
        "term_frequency": corpus.counts.sum(axis=0) if isinstance(corpus, Corpus) else corpus.word_totals,
        "sort_topics": False,
        "start_index": 1,
        "plot_opts": {"xlab": "PC1", "ylab": f"PC2 ({len(topics)} is the fit's topic 0)"},
        "mds": principal_coordinates,
    }


def principal_coordinates(topics: Any) -> np.ndarray:
    """The map that pyLDAvis makes by default, without the complex numbers that it then fails to save."""
    # SciPy's distance is the divergence's root, which rounding can make NaN for equal topics.
    squares = squareform(np.nan_to_num(pdist(np.asarray(topics), "jensenshannon"))) ** 4
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    places = (vectors * np.sqrt(values.clip(0)))[:, ::-1]
    return np.pad(places, ((0, 0), (0, 1)))[:, :2]
