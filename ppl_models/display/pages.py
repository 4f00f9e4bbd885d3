"""The HTML of each kind of object."""

from collections.abc import Callable
from typing import Any

from ppl_models.display import corpora, fits, models
from ppl_models.display.markup import card, code

PAGES: dict[str, Callable[[Any], str]] = {
    "Corpus": corpora.corpus_page,
    "DiskCorpus": corpora.disk_corpus_page,
    "TopicModel": models.model_page,
    "ClassModel": models.model_page,
    "LSA": models.model_page,
    "Hypotheses": models.hypotheses_page,
    "TopicFit": fits.topic_page,
    "ClassifierFit": fits.classifier_page,
    "NetworkFit": fits.network_page,
    "LSAFit": fits.lsa_page,
    "ProgramFit": fits.program_page,
    "Model": models.model_page,
    "Fit": fits.fit_page,
}
"""By the class's name, so that showing a corpus does not import every model and JAX."""


def page(shown: object) -> str:
    for kind in type(shown).__mro__:
        if kind.__name__ in PAGES:
            return str(PAGES[kind.__name__](shown))
    return card(type(shown).__name__, "", code(repr(shown)))
