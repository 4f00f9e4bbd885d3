"""A mixture of Gaussians: naive Bayes on measurements, whose classes nobody has labelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inference.base import require_count
from ppl_models.classify import design
from ppl_models.classify.columns import Saved
from ppl_models.classify.fit import ClassifierFit, NewRows
from ppl_models.classify.naive_bayes import MOST_CLASSES, ClassModel, NaiveBayes
from ppl_models.classify.priors import GaussianPrior
from ppl_models.classify.rows import Rows
from ppl_models.classify.training import Training
from ppl_models.protocol.model import ClassLabels


class MixtureFit(ClassifierFit):
    """Components are its classes, numbered with the largest first unless their weights were fixed."""

    @property
    def means(self) -> pd.DataFrame:
        """Components by columns."""
        return pd.DataFrame({name: table["mean"] for name, table in self.tables.items()})

    @property
    def sds(self) -> pd.DataFrame:
        """Standard deviations, components by columns."""
        return pd.DataFrame({name: table["sd"] for name, table in self.tables.items()})

    def update(self, features: NewRows, labels: ClassLabels | None = None) -> ClassifierFit:
        return super().update(_as_table(features), labels)

    def _read(self, new: Any) -> Rows:
        return super()._read(new if isinstance(new, dict) else _as_table(new))


@dataclass(frozen=True)
class GaussianMixture(ClassModel):
    """Draw a component, then each column from that component's Gaussian: the covariances are diagonal.

    It takes a DataFrame or an array.

    Attributes:
        class_prior: The concentration for each component's weight.
        gaussian_prior: A `GaussianPrior` for every column, or a dict of them by column.
        class_weights: The components' weights, to be fixed and not learnt.
    """

    n_components: int
    class_prior: float = 1.0
    gaussian_prior: GaussianPrior | Mapping[Any, GaussianPrior] | None = field(default=None, hash=False)
    class_weights: Mapping[Any, float] | Sequence[float] | None = field(default=None, hash=False)

    fit_type: ClassVar = MixtureFit

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components, most=MOST_CLASSES)
        checked = self._naive_bayes({})
        object.__setattr__(self, "gaussian_prior", checked.gaussian_prior)
        object.__setattr__(self, "class_weights", checked.class_weights)

    def read(self, features: Any, labels: Any, saved: Saved | None = None) -> Training:
        table, labels = Training.separate(_as_table(features), labels)
        training = self._naive_bayes(dict.fromkeys(table.columns, "gaussian")).read(table, labels, saved)
        if not training.rows.features:
            raise ValueError("No column varies, so there is nothing to cluster.")
        return training

    def small_training(self, complete: bool) -> Training:
        kinds = design.gaussian_columns(self.gaussian_prior) or dict.fromkeys("xy", "gaussian")
        return self.read(design.small_table(kinds), None)

    def _naive_bayes(self, kinds: Mapping[Any, str]) -> NaiveBayes:
        priors = {name: getattr(self, name) for name in ("class_prior", "gaussian_prior", "class_weights")}
        return NaiveBayes(self.n_components, kinds, **priors)


def _as_table(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame | pd.Series):
        return pd.DataFrame(values)
    if (array := np.asarray(values)).ndim not in (1, 2):
        raise TypeError("Expected a DataFrame, or an array of rows by columns.")
    return pd.DataFrame(array)
