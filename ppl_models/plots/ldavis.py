"""A fit as the arguments of pyLDAvis, which is not a dependency."""

from typing import Any

from ppl_models.corpus import Corpus
from ppl_models.plots.selection import require_topic_fit
from ppl_models.topics.fit import TopicFit


def pyldavis(fit: TopicFit) -> dict[str, Any]:
    """The arguments for `pyLDAvis.prepare(**arguments)`, under which topics keep their numbers."""
    require_topic_fit(fit)
    corpus = fit.corpus
    parts = [corpus] if isinstance(corpus, Corpus) else corpus.parts()
    return {
        "topic_term_dists": fit.topics.to_numpy(),
        "doc_topic_dists": fit.doc_topics.to_numpy(),
        "doc_lengths": corpus.lengths.copy(),
        # pyLDAvis writes words into a script unescaped. With an invisible mark, "</script>" cannot end it.
        "vocab": [str(word).replace("<", "<\N{WORD JOINER}") for word in corpus.vocabulary],
        "term_frequency": sum(part.counts.sum(axis=0) for part in parts),
        "sort_topics": False,
        "start_index": 0,
    }
