"""A mixture of Gaussians: naive Bayes on measurements, whose classes nobody has labelled."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inference.checks import require_count
from ppl_models.classify.fit import ClassifierFit
from ppl_models.classify.naive_bayes import MOST_CLASSES, ClassModel, NaiveBayes
from ppl_models.classify.rows import Rows
from ppl_models.classify.training import Training


class MixtureFit(ClassifierFit):
    """Components are its classes, numbered with the largest first."""

    @property
    def means(self) -> pd.DataFrame:
        """Components by columns."""
        return pd.DataFrame({name: table["mean"] for name, table in self.tables.items()})

    @property
    def sds(self) -> pd.DataFrame:
        """Standard deviations, components by columns."""
        return pd.DataFrame({name: table["sd"] for name, table in self.tables.items()})

    def update(self, features: Any, labels: Any = None) -> Any:
        return super().update(_as_table(features), labels)

    def _read(self, new: Any) -> Rows:
        return super()._read(new if isinstance(new, dict) else _as_table(new))


@dataclass(frozen=True)
class GaussianMixture(ClassModel):
    """Draw a component, then each column from that component's Gaussian: the covariances are diagonal.

    It takes a DataFrame or an array. `class_prior` is the concentration for each component's weight.
    """

    n_components: int
    class_prior: float = 1.0

    fit_type: ClassVar = MixtureFit

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components, most=MOST_CLASSES)
        NaiveBayes(class_prior=self.class_prior)

    def read(self, features: Any, labels: Any) -> Training:
        table, labels = Training.separate(_as_table(features), labels)
        kinds = dict.fromkeys(table.columns, "gaussian")
        training = NaiveBayes(self.n_components, kinds, class_prior=self.class_prior).read(table, labels)
        if not training.rows.features:
            raise ValueError("No column varies, so there is nothing to cluster.")
        return training


def _as_table(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame | pd.Series):
        return pd.DataFrame(values)
    if (array := np.asarray(values)).ndim not in (1, 2):
        raise TypeError("Expected a DataFrame, or an array of rows by columns.")
    return pd.DataFrame(array)
