"""The program and arguments behind a model, a fit or a function."""

from typing import Any

import numpy as np
import pandas as pd

from inference.problem import Problem
from ppl_models.classify.mixture import GaussianMixture
from ppl_models.classify.naive_bayes import NaiveBayes
from ppl_models.corpus import Corpus
from ppl_models.fit import Fit
from ppl_models.network.net import BayesNet
from ppl_models.streaming.fit import StreamedFit
from ppl_models.topics.model import TopicModel

_CELLS_BY_KIND = {
    "categorical": ["a", "b", "a"],
    "boolean": [True, False, True],
    "count": [1, 2, 4],
    "gaussian": [0.5, 1.5, 4.0],
}


def problem_of(subject: Any, data: tuple[Any, ...]) -> tuple[Problem, bool]:
    """The problem, and whether its sizes are real and not those of stand-in data."""
    if isinstance(subject, Fit):
        if data:
            raise TypeError("A fit has its own data, so give no other.")
        if isinstance(subject, StreamedFit):
            return problem_of(subject.model, ())
        return Problem(subject.model.program, subject._arguments()), True
    if hasattr(subject, "program"):
        arguments = subject.data(*data) if data else _stand_in(subject)
        return Problem(subject.program, arguments), bool(data)
    if not callable(subject):
        raise TypeError(f"Expected a generative model, a fit or a program, not a {type(subject).__name__}.")
    if len(data) > 1:
        raise TypeError("Give a program's data as one dict of its arguments.")
    return Problem(subject, data[0] if data else {}), True


def _stand_in(model: Any) -> dict[str, Any]:
    """The arguments for the least data that the model takes."""
    if isinstance(model, BayesNet):
        states = {node: model.states.get(node, (0, 1)) for node in model.nodes}
        rows = pd.DataFrame({node: [own[0]] * 2 for node, own in states.items()})
        return BayesNet.from_arrays(states, model.parents, None).data(rows)
    if isinstance(model, GaussianMixture):
        return model.data(pd.DataFrame({"x": _CELLS_BY_KIND["gaussian"]}))
    if isinstance(model, NaiveBayes):
        kinds = model.kinds or {"feature": "categorical"}
        table = pd.DataFrame({name: _CELLS_BY_KIND[kind] for name, kind in kinds.items()})
        features = _tiny_corpus(model) if model.text == "bernoulli" else table
        return model.data(features, None if model.n_classes else ["a", "b", "a"])
    if isinstance(model, TopicModel):
        return model.data(_tiny_corpus(model))
    raise TypeError(f"A {type(model).__name__} needs its data to be drawn.")


def _tiny_corpus(model: Any) -> Corpus:
    """With the words and the metadata columns that the model's options name."""
    words = list(dict.fromkeys(word for seeds in getattr(model, "seed_words", ()) for word in seeds))
    eta = getattr(model, "eta", 1)
    size = np.size(eta) if np.ndim(eta) else len(words) + 2
    words += [f"word {place}" for place in range(len(words), size)]
    columns = {getattr(model, option, None) for option in ("authors", "labels")} - {None}
    metadata = pd.DataFrame({column: ["a"] * 3 for column in columns}, range(3))
    return Corpus.from_tokens([[0, 0]] * 3, vocabulary=words, metadata=metadata)
