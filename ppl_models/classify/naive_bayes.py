"""Naive Bayes on tables and text, with all, some or none of the labels."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import pandas as pd
import xarray as xr

from inference.checks import LEAST_PRIOR, MOST_PRIOR, require_between, require_choice, require_count
from inference.methods import Exact, Method, as_method
from inference.problem import Problem
from inference.run import check_options
from inference.structure import Structure
from ppl_models.classify import storage
from ppl_models.classify.fit import FOR_ONE_RUN, ClassifierFit
from ppl_models.classify.programs import naive_bayes
from ppl_models.classify.rows import KINDS, Rows, as_labels, read_labels, table_rows
from ppl_models.classify.training import Training
from ppl_models.classify.words import Bernoulli, Multinomial
from ppl_models.corpus import Corpus
from ppl_models.display import Displayed
from ppl_models.fit import infer_into
from ppl_models.programs import infer

MOST_CLASSES = 2**15


class ClassModel(Displayed, ABC):
    """What the models of rows in classes share. A subclass says how to `read` its data."""

    program = staticmethod(naive_bayes)
    fit_type: ClassVar[type[ClassifierFit]] = ClassifierFit

    @abstractmethod
    def read(self, features: Any, labels: Any) -> Training: ...

    def data(self, features: Any, labels: Any = None) -> dict[str, Any]:
        """All the program's arguments: `model.program(numpyro, **model.data(features, labels))` runs it."""
        return self.read(features, labels).arguments()

    def structure(self, features: Any, labels: Any = None) -> Structure:
        """The tables and draws that the back ends work from. It prints in words."""
        return Problem(self.program, self.data(features, labels)).structure

    def fit(
        self, features: Any, labels: Any = None, method: str | Method | None = None, **options: Any
    ) -> Any:
        """Infer the tables: exactly where every row has a label, and otherwise by default with Gibbs.

        Args:
            features: A DataFrame, or a Corpus.
            labels: One for each row, with None or NaN for the gaps, or the name of their column.
            options: `infer`'s, such as `chains` and `seed`.
        """
        training = self.read(features, labels)
        if method is None:
            method = "exact" if training.is_labelled else "gibbs"
        method = as_method(method)
        if training.is_labelled and isinstance(method, Exact) and options.keys().isdisjoint(FOR_ONE_RUN):
            # Draws that are made later should not be the first to find a mistake.
            inspect.signature(infer).bind(None, None, None, coords=None, **options)
            check_options(**options)
            return self.fit_type(self, training, method, options)
        return infer_into(
            lambda tree: self.fit_type(self, training, method, options, tree),
            self.program,
            training.arguments(),
            method,
            coords=training.coords(),
            **options,
        )

    @classmethod
    def restore(cls, tree: xr.DataTree) -> ClassifierFit:
        """The fit in a tree that `save` wrote."""
        settings, source, labels, method, options = storage.unpack(tree)
        model, idata = cls(**settings), tree.drop_nodes(storage.GROUPS, errors="ignore")
        drawn = idata if "posterior" in idata.children else None
        return cls.fit_type(model, model.read(source, labels), method, options, drawn)


@dataclass(frozen=True)
class NaiveBayes(ClassModel):
    """Draw a class, then each feature independently given the class.

    Attributes:
        n_classes: How many clusters, if no row has a label.
        kinds: "categorical", "boolean", "count" or "gaussian" for the columns whose dtypes would mislead.
        text: Whether a Corpus is read as word counts, or as which words each document has.
        class_prior, value_prior, word_prior: The concentration for each class, category and word.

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

    def __post_init__(self) -> None:
        if self.n_classes is not None:
            require_count("n_classes", self.n_classes, most=MOST_CLASSES)
        if not isinstance(self.kinds, Mapping):
            raise TypeError(f"kinds must map columns to their kinds, not be {self.kinds!r}.")
        object.__setattr__(self, "kinds", dict(self.kinds))
        for name, kind in self.kinds.items():
            require_choice(f"The kind of {name!r}", kind, KINDS)
        require_choice("text", self.text, ("multinomial", "bernoulli"))
        for name in ("class_prior", "value_prior", "word_prior"):
            require_between(name, getattr(self, name), LEAST_PRIOR, MOST_PRIOR, inclusive=True)

    def read(self, features: Any, labels: Any) -> Training:
        if not isinstance(features, pd.DataFrame | Corpus):
            raise TypeError(
                f"Expected a DataFrame or a Corpus, not a {type(features).__name__}. For word counts, use "
                "Corpus.from_counts."
            )
        if not len(features):
            raise ValueError("There are no rows to learn from.")
        features, labels = Training.separate(features, labels)
        if isinstance(features, Corpus):
            if self.kinds or not len(features.vocabulary):
                raise ValueError("A Corpus needs some words, and takes `text` in place of `kinds`.")
            words = (Bernoulli if self.text == "bernoulli" else Multinomial)(
                features.vocabulary, self.word_prior
            )
            rows = Rows((words,), (features.counts,), features.ids, {})
        elif self.text != "multinomial":
            raise ValueError("`text` is for a Corpus. For a table, use boolean columns.")
        else:
            rows = table_rows(features, self.kinds, self.value_prior)
        given = None if labels is None else as_labels(labels, rows.index)
        classes, label = read_labels(given, len(rows), self.n_classes)
        return Training(features, given, rows, classes, label, self.class_prior)
