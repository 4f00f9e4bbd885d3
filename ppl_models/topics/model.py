"""What every model of documents can do: be read on a corpus, be fitted, and simulate."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from inference.backends import Gibbs
from inference.reading import Problem
from inference.running import Method
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import from_dataset
from ppl_models.fit import infer_into
from ppl_models.protocol.design import Design
from ppl_models.protocol.model import GenerativeModel, saved_model
from ppl_models.streaming import DiskCorpus
from ppl_models.subclasses import MissingCode, settings_json
from ppl_models.topics import consensus
from ppl_models.topics.arguments import by_name
from ppl_models.topics.design import small_corpus
from ppl_models.topics.fit import MergedFit, TopicFit
from ppl_models.topics.merging import GROUP as MERGED
from ppl_models.topics.simulation import Simulation, simulate_corpus
from ppl_models.topics.streamed import GROUP, StreamedFit, fit_streamed
from ppl_models.topics.subject import TopicSubject
from ppl_models.topics.tables import SHOWN

MOST_TOPICS = 2**15


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TopicModel(GenerativeModel):
    """A program over each token's `doc` and `word`. Topics, shares and scores are derived from it.

    Give it the program and its settings, or write a subclass with a `program` and perhaps `arguments`.
    """

    data_kind: ClassVar = "documents"
    subject_type: ClassVar = TopicSubject
    default_method: ClassVar[Method] = Gibbs()
    fit_type: ClassVar[type[TopicFit]] = TopicFit
    streamed_fit_type: ClassVar[type[StreamedFit]] = StreamedFit
    axes: ClassVar[Mapping[str, str]] = {}
    """Names for dimensions that no plate names."""

    def __init__(self, program: Callable[..., Any] | None = None, /, **settings: Any) -> None:
        if program is not None:
            if not callable(program):
                raise TypeError(f"A program is a function, not {program!r}.")
            vars(self).update(program=program, _settings=settings)
        elif settings or not hasattr(type(self), "program"):
            raise TypeError(
                "Give a program, as in TopicModel(program, n_topics=10), or a subclass that has one."
            )

    def __repr__(self) -> str:
        program = [getattr(self.program, "__name__", "program")] if "program" in vars(self) else []
        settings = [
            f"{name}={reprlib.repr(value)}" for name, value in vars(self).get("_settings", {}).items()
        ]
        return f"{type(self).__name__}({', '.join(program + settings)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(type(self))

    @property
    def settings(self) -> dict[str, Any]:
        """What was given beside the program, or a subclass's fields."""
        return vars(self).get("_settings") or {each.name: getattr(self, each.name) for each in fields(self)}

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]:
        """The program's arguments beside `doc` and `word`. `training` fixes the codes of labels and authors.

        By default they go by name: a setting, `length`, `n_docs`, `n_words`, a metadata column, or its number
        of categories, as in `party` and `n_party`.
        """
        return by_name(self.program, self.settings, corpus, training)

    def coords(self, corpus: Corpus) -> dict[str, Any]:
        return {"doc": corpus.ids, "word": corpus.vocabulary}

    def data(self, corpus: Corpus) -> dict[str, Any]:
        """All the program's arguments: `model.program(numpyro, **model.data(corpus))` runs it."""
        require_tokens(corpus)
        doc, word = corpus.tokens()
        return {"doc": doc, "word": word, **self.arguments(corpus, corpus)}

    def fit(
        self, corpus: Corpus | DiskCorpus, method: str | Method | None = None, **options: Any
    ) -> TopicFit:
        """Infer the unknowns: by default with Gibbs.

        Options such as `chains` and `seed` are `infer`'s. A DiskCorpus is streamed, by SVI.
        """
        if isinstance(corpus, DiskCorpus):
            return fit_streamed(self, corpus, method, **options)
        problem = Problem(self.program, self.data(corpus), self.axes)
        method = self.default_method if method is None else method
        make_fit = partial(self.fit_type, self, corpus)
        return infer_into(make_fit, problem, None, method, coords=self.coords(corpus), **options)

    def consensus_of(self, fit: TopicFit, seed: int | None) -> consensus.ConsensusFit:
        """For `fit.consensus`."""
        if isinstance(fit.corpus, DiskCorpus):
            raise TypeError("A consensus needs every document's shares in memory. Fit a Corpus, or a sample.")
        return consensus.consensus_of(fit, TopicModel, np.random.default_rng(seed))

    def simulate(
        self,
        n_docs: int,
        vocabulary: int | Iterable[str] | None = None,
        mean_length: float | None = None,
        *,
        topics: ArrayLike | pd.DataFrame | None = None,
        metadata: pd.DataFrame | Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> Simulation:
        """Run the program forwards. `mean_length` and `topics` come from their priors unless given.

        Args:
            vocabulary: The words, or how many. By default the columns of `topics`.
            topics: Topics by words, with rows that sum to one.
            metadata: Columns that the model reads, such as authors or labels.
        """
        return simulate_corpus(
            self, n_docs, vocabulary, mean_length, topics, metadata, np.random.default_rng(seed)
        )

    def design_for(self, data: Corpus | None, complete: bool, **options: Any) -> Design:
        corpus = self.small_corpus(complete) if data is None else data
        problem, n_words = Problem(self.program, self.data(corpus)), len(corpus.vocabulary)
        fixed = f"{len(corpus):,} documents of {corpus.n_tokens:,} tokens over {n_words:,} words"
        return Design(problem, fixed, data is None, self.coords(corpus))

    def small_corpus(self, complete: bool) -> Corpus:
        """A few documents, with the words and metadata that the model needs, and gaps unless `complete`."""
        return small_corpus(getattr(self, "eta", 1.0))

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> TopicFit:
        """The fit in a tree that `save` wrote."""
        if MERGED in tree:
            return MergedFit.restored(cls.restore(tree.drop_nodes(MERGED), model), tree[MERGED].to_dataset())
        settings = json.loads(tree.attrs["priors"])
        if consensus.GROUP in tree:
            corpus, idata = from_dataset(tree["corpus"].to_dataset()), tree.drop_nodes([SHOWN, "corpus"])
            return consensus.ConsensusFit(TopicModel(consensus.admixture, **settings), corpus, idata)
        if cls is not TopicModel:
            model = saved_model(cls, model, settings)
        elif model is None:
            model = cls(_not_given, **settings)
        elif type(model) is cls and json.loads(settings_json(model.settings)) != settings:
            raise ValueError(f"model is {model!r}, and the file holds a fit with the settings {settings}.")
        shown = tree[SHOWN].to_dataset() if SHOWN in tree else None
        idata = tree.drop_nodes([GROUP, SHOWN, "corpus"], errors="ignore")
        if GROUP in tree:
            return model.streamed_fit_type(
                model, DiskCorpus.from_summary(tree[GROUP].to_dataset()), idata, shown
            )
        return model.fit_type(model, from_dataset(tree["corpus"].to_dataset()), idata, shown)


def _identity(model: Any) -> tuple[Any, str]:
    return vars(model).get("program"), settings_json(model.settings)


def _not_given(**_: Any) -> None:
    """A file holds no code. To use the program, open the file with `load(path, model=TopicModel(...))`."""
    raise MissingCode(_not_given.__doc__)


def require_tokens(corpus: Any) -> None:
    if isinstance(corpus, DiskCorpus):
        raise TypeError(
            "This needs every token in memory, and a DiskCorpus can only be streamed by fit. "
            "Load some of its documents, as in corpus[:10_000]."
        )
    if not isinstance(corpus, Corpus):
        raise TypeError(
            f"Expected a Corpus, not a {type(corpus).__name__}. Make one with Corpus.from_texts, "
            "from_tokens, from_counts or read."
        )
    if not corpus.n_tokens:
        raise ValueError(f"The corpus has no tokens at all in its {len(corpus):,} documents.")
