"""What simulations hold fixed: a program, and the shapes, gaps and covariates of its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from inference.reading import Problem
from ppl_models.classify.mixture import GaussianMixture
from ppl_models.classify.naive_bayes import ClassModel
from ppl_models.classify.training import Training
from ppl_models.corpus import Corpus
from ppl_models.network import learning
from ppl_models.network.net import BayesNet
from ppl_models.network.program import site_names
from ppl_models.network.results import as_coordinate
from ppl_models.topics.author_topic import AuthorTopic
from ppl_models.topics.lda import LDA
from ppl_models.topics.model import TopicModel

N_DOCS, N_WORDS, LENGTH, N_ROWS = 6, 5, 20, 30
SHARE_OF_GAPS = 0.3
CELLS = {
    "categorical": "abc",
    "boolean": [False, True],
    "count": [2, 4],
    "gaussian": [-1.0, 1.0],
    "lognormal": [1.0, 7.0],
    "binned": [0, 1, 2, 3],
    "time": ["2020-01-01", "2020-01-03"],
    "duration": ["1:00", "3:00"],
    "text": ["one two", "two three"],
}


@dataclass(frozen=True)
class Design:
    name: str
    problem: Problem
    fixed: str
    """What every simulation shares, in words."""
    coords: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For the sites whose dimensions the model's fits rename."""


def design_of(model: Any, data: Any, settings: Mapping[str, Any], complete: bool = False) -> Design:
    """A model's or a program's design. A model with no data gets a small one, with gaps unless `complete`.

    `settings` are what the model's `fit` takes beside its data: `labels`, or a network's `prior`.
    """
    name = getattr(model, "__name__", type(model).__name__)
    known = {"labels"} if isinstance(model, ClassModel) else set()
    known |= {"prior", "equivalent_sample_size"} if isinstance(model, BayesNet) else set()
    if stray := settings.keys() - known:
        raise TypeError(f"{min(stray)!r} is not an option here for {name}.")
    if isinstance(model, TopicModel):
        corpus = _small_corpus(model, N_DOCS, complete) if data is None else data
        problem = Problem(model.program, model.data(corpus))
        fixed = (
            f"{len(corpus):,} documents of {corpus.n_tokens:,} tokens over {len(corpus.vocabulary):,} words"
        )
        return Design(name, problem, fixed, model.coords(corpus))
    if isinstance(model, ClassModel):
        if data is None and settings:
            raise TypeError("labels were given without the data that they label.")
        rows = _small_rows(model, complete) if data is None else model.read(data, settings.get("labels"))
        fixed = f"{len(rows.label):,} rows, {np.sum(rows.label >= 0):,} of them labelled"
        return Design(name, Problem(model.program, rows.arguments()), fixed, rows.coords())
    if isinstance(model, BayesNet):
        training = learning.prepare(
            model, _small_table(model, complete) if data is None else data, **settings
        )
        return _of_network(training)
    if isinstance(model, type) or not callable(model):
        raise TypeError(f"Expected a generative model, such as LDA(n_topics=3), or a program, not {model!r}.")
    return Design(name, Problem(model, {} if data is None else data), "the shapes and covariates of its data")


def _of_network(training: learning.Training) -> Design:
    graph, names = training.graph, site_names(training.graph.nodes)
    return Design(
        "BayesNet",
        Problem(graph.program, training.arguments()),
        f"{len(training.codes):,} rows with {np.sum(training.codes < 0):,} gaps",
        {f"{name}_state": as_coordinate(graph.states[node]) for node, name in names.items()},
        {
            f"{name}_table": tuple(f"{names[member]}_state" for member in (*graph.parents[node], node))
            for node, name in names.items()
        },
    )


def _repeated(values: Any, size: int) -> list[Any]:
    return list(islice(cycle(values), size))


def _labels(names: Any, complete: bool) -> list[Any]:
    return [*names] if complete else [*names, None]


def _small_corpus(model: Any, n_docs: int, complete: bool) -> Corpus:
    """Only its shape matters. It has the seed words and the metadata that the model asks for."""
    seeds, metadata = [], {}
    if isinstance(model, AuthorTopic):
        metadata[model.authors] = _repeated([["a"], ["b"], ["a", "c"]], n_docs)
    if isinstance(model, LDA):
        seeds = list(dict.fromkeys(word for words in model.seed_words for word in words))
        if model.labels is not None:
            metadata[model.labels] = _repeated(_labels("ab"[: model.n_topics], complete), n_docs)
    eta = getattr(model, "eta", 1.0)
    size = np.size(eta) if np.ndim(eta) else len(seeds) + N_WORDS
    words = list(dict.fromkeys([*seeds, *(f"word {i}" for i in range(size))]))[:size]
    counts = np.zeros((n_docs, size), int)
    counts[:, 0] = LENGTH
    return Corpus.from_counts(counts, words, metadata=metadata or None)


def _small_rows(model: Any, complete: bool) -> Training:
    """The columns that the model names, or one of each family. With `n_classes`, no row has a label."""
    named = dict.fromkeys(model.gaussian_prior, "gaussian") if isinstance(model.gaussian_prior, dict) else {}
    if isinstance(model, GaussianMixture):
        return model.read(
            pd.DataFrame(dict.fromkeys(named or "xy", _repeated(CELLS["gaussian"], N_ROWS))), None
        )
    weights = model.class_weights or "ab"
    classes = list(weights) if isinstance(weights, dict | str) else list(range(len(weights)))
    labels = None if model.n_classes else _repeated(_labels(classes, complete), N_ROWS)
    if model.text == "bernoulli":
        return model.read(_small_corpus(model, N_ROWS, complete), labels)
    kinds = model.kinds | named or {kind: kind for kind in ("categorical", "boolean", "count", "gaussian")}
    features = pd.DataFrame({name: _repeated(CELLS[kind], N_ROWS) for name, kind in kinds.items()})
    return replace(model, kinds=kinds).read(features, labels)


def _small_table(net: BayesNet, complete: bool) -> pd.DataFrame:
    """Rows that the network's zeros allow. A node whose states were not declared gets two."""
    rng = np.random.default_rng(0)
    table = (
        net.sample(N_ROWS, rng)
        if net.has_tables
        else pd.DataFrame({node: _repeated(net.states.get(node, "ab"), N_ROWS) for node in net.nodes})
    )
    return table if complete else table.mask(rng.random(table.shape) < SHARE_OF_GAPS)
