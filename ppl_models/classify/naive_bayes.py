"""Naive Bayes on tables and text, with all, some or none of the labels."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import Exact, as_method
from inference.base import (
    LEAST_PRIOR,
    MOST_PRIOR,
    is_same_problem,
    require_between,
    require_choice,
    require_count,
)
from inference.reading import Problem
from inference.running import Checkpoint, Method, check_options
from ppl_models.classify import design, page, storage
from ppl_models.classify.columns import KINDS, Columns, Saved
from ppl_models.classify.features import Gaussian
from ppl_models.classify.fit import FOR_ONE_RUN, ClassifierFit
from ppl_models.classify.gaussians import Gaussians
from ppl_models.classify.priors import GaussianPrior, checked_gaussian_prior, checked_weights, weights_of
from ppl_models.classify.programs import naive_bayes
from ppl_models.classify.rows import Rows, as_labels, read_labels
from ppl_models.classify.subject import ClassSubject
from ppl_models.classify.training import Copy, Training
from ppl_models.classify.words import Bernoulli, Multinomial
from ppl_models.corpus import Corpus
from ppl_models.display.models import model_page
from ppl_models.fit import infer_into
from ppl_models.programs import infer
from ppl_models.protocol.design import Design, repeated
from ppl_models.protocol.model import ClassLabels, Data, GenerativeModel, Program, saved_model

MOST_CLASSES = 2**15


class ClassModel(GenerativeModel):
    """What the models of rows in classes share. A subclass says how to `read` its data."""

    data_kind: ClassVar = "features"
    data_options: ClassVar = ("labels",)
    subject_type: ClassVar = ClassSubject
    program = staticmethod(naive_bayes)
    fit_type: ClassVar[type[ClassifierFit]] = ClassifierFit

    @abstractmethod
    def read(self, features: Any, labels: Any, saved: Saved | None = None) -> Training:
        """The data as the program takes them. A table's features are chosen, unless they were `saved`."""

    def program_for(self, training: Training) -> Program:
        """Its program for these rows, in the layout of sites that they have."""
        return self.program

    def apart(self, training: Training, saved: Saved | None = None) -> Training:
        """With three sites for each Gaussian column, as some saved fits and checkpoints have."""
        return replace(training, joins=False)

    def data(self, features: Data, labels: ClassLabels | None = None) -> dict[str, Any]:
        """All the program's arguments: `model.program(numpyro, **model.data(features, labels))` runs it."""
        return self.read(features, labels).arguments()

    def log_jacobian(self, features: Data, labels: ClassLabels | None = None) -> float:
        total = 0.0
        for feature, data in self.read(features, labels).rows.items():
            columns = (
                zip(feature.columns, data.T, strict=True)
                if isinstance(feature, Gaussians)
                else [(feature, data)]
            )
            total += sum(
                np.log(each.slope(x[~np.isnan(x)])).sum() for each, x in columns if isinstance(each, Gaussian)
            )
        return float(total)

    def fit(
        self,
        features: Data,
        labels: ClassLabels | None = None,
        method: str | Method | None = None,
        **options: Any,
    ) -> ClassifierFit:
        """Infer the tables: exactly where every row has a label, and otherwise by default with Gibbs.

        Args:
            features: A DataFrame, or a Corpus.
            labels: One for each row, with None or NaN for the gaps, or the name of their column.
            options: `infer`'s, such as `chains` and `seed`.
        """
        return self.fit_to(self.read(features, labels), method, **options)

    def fit_to(self, training: Training, method: str | Method | None = None, **options: Any) -> ClassifierFit:
        """As `fit`, on data that have been `read`."""
        if method is None:
            method = "exact" if training.is_labelled else "gibbs"
        method = as_method(method)
        if training.is_labelled and isinstance(method, Exact) and options.keys().isdisjoint(FOR_ONE_RUN):
            # Draws that are made later should not be the first to find a mistake.
            inspect.signature(infer).bind(None, None, None, coords=None, **options)
            check_options(**options)
            return self.fit_type(self, training, method, options)
        training = self._as_begun(training, options)
        return infer_into(
            lambda tree: self.fit_type(self, training, method, options, tree),
            self.program_for(training),
            training.arguments(),
            method,
            coords=training.coords(),
            **options,
        )

    def _as_begun(self, training: Training, options: Mapping[str, Any]) -> Training:
        """A run that is carried on keeps the sites that it had."""
        checkpoint, digest = (
            options.get("checkpoint"),
            getattr(options.get("extends"), "attrs", {}).get("problem"),
        )
        if checkpoint is not None and not digest:
            digest = (checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)).digest

        def is_of(candidate: Training) -> bool:
            return is_same_problem(digest, Problem(self.program_for(candidate), candidate.arguments()).digest)

        if digest and training.joined and not is_of(training) and is_of(apart := self.apart(training)):
            return apart
        return training

    def small_training(self, complete: bool) -> Training:
        """A few made-up rows. Some lack their label, unless `complete`."""
        raise TypeError(f"{self.model_name} has no data of its own to simulate. Give it some.")

    def design_for(self, data: Any, complete: bool, **options: Any) -> Design:
        if data is None and options:
            raise TypeError("labels were given without the data that they label.")
        rows = self.small_training(complete) if data is None else self.read(data, options.get("labels"))
        fixed = f"{len(rows.label):,} rows, {np.sum(rows.label >= 0):,} of them labelled"
        return Design(Problem(self.program, rows.arguments()), fixed, data is None, rows.coords())

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> ClassifierFit:
        settings, source, labels, saved, method, options = storage.unpack(tree)
        model, idata = saved_model(cls, model, settings), tree.drop_nodes(storage.GROUPS, errors="ignore")
        drawn = idata if "posterior" in idata.children else None
        training = model.read(source, labels, saved)
        if drawn is not None and training.joined and "mean" not in drawn["posterior"]:
            training = model.apart(training, saved)
        return model.fit_type(model, training, method, options, drawn)

    def _repr_html_(self) -> str:
        takes_stories = "stories" in inspect.signature(self.program).parameters
        return str(model_page(self, self.program, page.stories(self.program) if takes_stories else None))


@dataclass(frozen=True)
class NaiveBayes(ClassModel):
    """Draw a class, then each feature independently given the class.

    Attributes:
        n_classes: How many clusters, if no row has a label.
        kinds: For columns that are not to be judged by their values: "categorical", "boolean", "count",
            "gaussian", "lognormal", "binned", "time", "duration" or "text".
        text: Whether a Corpus is read as word counts, or as which words each document has.
        class_prior, value_prior, word_prior: The concentration for each class, category and word.
        gaussian_prior: A `GaussianPrior` for every Gaussian column, or a dict of them by column, which
            makes those columns Gaussian.
        class_weights: The classes' probabilities, by class or in their order, to be fixed and not learnt.
        skip_redundant: Whether predictions leave out the undeclared columns that held-out labels show to do
            harm, as those do that repeat others.

    >>> x = pd.DataFrame({"x": pd.Categorical([0, 0, 1, 1], categories=[0, 1, 2])})
    >>> NaiveBayes().fit(x, list("AAAB")).predict_proba({"x": 2}).round(4).values.tolist()
    [[0.5714, 0.4286]]
    """

    n_classes: int | None = None
    kinds: Mapping[Any, str] = field(default_factory=dict, hash=False)
    text: Literal["multinomial", "bernoulli"] = "multinomial"
    class_prior: float = 1.0
    value_prior: float = 1.0
    word_prior: float = 0.1
    gaussian_prior: GaussianPrior | Mapping[Any, GaussianPrior] | None = field(default=None, hash=False)
    class_weights: Mapping[Any, float] | Sequence[float] | None = field(default=None, hash=False)
    skip_redundant: bool = True

    def __post_init__(self) -> None:
        if self.n_classes is not None:
            require_count("n_classes", self.n_classes, most=MOST_CLASSES)
        if not isinstance(self.kinds, Mapping):
            raise TypeError(f"kinds must map columns to their kinds, not be {self.kinds!r}.")
        object.__setattr__(self, "kinds", dict(self.kinds))
        for name, kind in self.kinds.items():
            require_choice(f"The kind of {name!r}", kind, KINDS)
        require_choice("text", self.text, ("multinomial", "bernoulli"))
        require_choice("skip_redundant", self.skip_redundant, (True, False))
        for name in ("class_prior", "value_prior", "word_prior"):
            require_between(name, getattr(self, name), LEAST_PRIOR, MOST_PRIOR, inclusive=True)
        object.__setattr__(self, "gaussian_prior", checked_gaussian_prior(self.gaussian_prior, self.kinds))
        object.__setattr__(self, "class_weights", checked_weights(self.class_weights))

    def read(self, features: Any, labels: Any, saved: Saved | None = None, as_one: bool = False) -> Training:
        if not isinstance(features, pd.DataFrame | Corpus):
            raise TypeError(
                f"Expected a DataFrame or a Corpus, not a {type(features).__name__}. For word counts, use "
                "Corpus.from_counts."
            )
        if not len(features):
            raise ValueError("There are no rows to learn from.")
        features, labels = Training.separate(features, labels)
        given = None if labels is None else as_labels(labels, _index_of(features))
        classes, label = read_labels(given, len(features), self.n_classes)
        rest = classes, label, self.class_prior, weights_of(classes, self.class_weights)
        if isinstance(features, Corpus):
            return Training(features, given, self._documents(features), *rest)
        if self.text != "multinomial":
            raise ValueError("`text` is for a Corpus. For a table, use boolean columns.")
        prior = self.gaussian_prior or GaussianPrior()
        columns = Columns(self.kinds, self.value_prior, self.word_prior, prior, self.skip_redundant, as_one)
        rows = (
            columns.read(features, label, len(classes)) if saved is None else columns.restore(features, saved)
        )
        return Training(Copy(features, rows), given, rows, *rest)

    def small_training(self, complete: bool) -> Training:
        """The columns that the model names, or one of each family. With `n_classes`, no row has a label."""
        weights = self.class_weights or "ab"
        classes = list(weights) if isinstance(weights, dict | str) else list(range(len(weights)))
        labels = None if self.n_classes else repeated(classes, design.N_ROWS, with_gaps=not complete)
        if self.text == "bernoulli":
            return self.read(design.small_corpus(), labels)
        kinds = {**self.kinds, **design.gaussian_columns(self.gaussian_prior)}
        kinds = kinds or {kind: kind for kind in ("categorical", "boolean", "count", "gaussian")}
        return replace(self, kinds=kinds).read(design.small_table(kinds), labels)

    def plate_problem(self, *data: Any) -> tuple[Problem, bool]:
        if data or self.kinds or self.text == "bernoulli":
            return super().plate_problem(*data)
        # The textbook's diagram has one feature, where the small design has one of each kind.
        return replace(self, kinds={"feature": "categorical"}).plate_problem()

    def _documents(self, corpus: Corpus) -> Rows:
        if self.kinds or self.gaussian_prior or not len(corpus.vocabulary):
            raise ValueError(
                "A Corpus needs some words, and takes `text` in place of `kinds` or `gaussian_prior`."
            )
        words = (Bernoulli if self.text == "bernoulli" else Multinomial)(corpus.vocabulary, self.word_prior)
        return Rows((words,), (corpus.counts,), corpus.ids, {})


def _index_of(features: pd.DataFrame | Corpus) -> pd.Index:
    return features.ids if isinstance(features, Corpus) else features.index
