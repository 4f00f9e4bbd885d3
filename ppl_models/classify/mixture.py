"""A mixture of Gaussians: rows of measurements, whose classes nobody has labelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from inference.base import require_choice, require_count
from ppl_models.classify import design
from ppl_models.classify.columns import Saved
from ppl_models.classify.fit import ClassifierFit, NewRows
from ppl_models.classify.gaussians import CorrelatedGaussians, Gaussians, shrunk_correlations
from ppl_models.classify.mixture_programs import diagonal_mixture, full_mixture
from ppl_models.classify.naive_bayes import MOST_CLASSES, ClassModel, NaiveBayes
from ppl_models.classify.priors import GaussianPrior
from ppl_models.classify.programs import naive_bayes
from ppl_models.classify.rows import Rows
from ppl_models.classify.training import Training
from ppl_models.protocol.model import ClassLabels, Program

PROGRAMS = {"diagonal": diagonal_mixture, "full": full_mixture}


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

    @property
    def covariances(self) -> pd.DataFrame:
        """`covariances.loc[k]` is a component's matrix, columns by columns. Times count in seconds."""
        rows, (_, *tables) = self.training.rows, self._belief.mode()
        feature, table = rows.features[0], tables[0]
        if not isinstance(feature, Gaussians):
            feature, table = Gaussians(rows.features), np.stack(tables, axis=1)  # type: ignore[arg-type]
        names = pd.Index([each.name for each in feature.columns], tupleize_cols=False)
        index = pd.MultiIndex.from_product([self.classes, names], names=["class", "column"])
        return pd.DataFrame(np.concatenate(feature.covariances(table)), index, names)

    def update(self, features: NewRows, labels: ClassLabels | None = None) -> ClassifierFit:
        return super().update(_as_table(features), labels)

    def _read(self, new: Any) -> Rows:
        return super()._read(new if isinstance(new, dict) else _as_table(new))


class MixtureTraining(Training):
    """Its one feature is all the columns."""

    def arguments(self) -> dict[str, Any]:
        ((feature, data),) = self.rows.items()
        assert isinstance(feature, Gaussians)
        return {"class_weights": None} | self.label_arguments() | feature.mixture_arguments(data)


@dataclass(frozen=True)
class GaussianMixture(ClassModel):
    """Draw a component, then the row from that component's Gaussian.

    It takes a DataFrame or an array.

    Attributes:
        class_prior: The concentration for each component's weight.
        gaussian_prior: A `GaussianPrior` for every column, or a dict of them by column.
        class_weights: The components' weights, to be fixed and not learnt.
        covariance: With "diagonal", a component's columns are independent. With "full" they may be
            correlated, and a row to learn from must have all its cells or none.
    """

    n_components: int
    class_prior: float = 1.0
    gaussian_prior: GaussianPrior | Mapping[Any, GaussianPrior] | None = field(default=None, hash=False)
    class_weights: Mapping[Any, float] | Sequence[float] | None = field(default=None, hash=False)
    covariance: Literal["diagonal", "full"] = "diagonal"

    fit_type: ClassVar = MixtureFit

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components, most=MOST_CLASSES)
        require_choice("covariance", self.covariance, tuple(PROGRAMS))
        checked = self._naive_bayes(())
        object.__setattr__(self, "gaussian_prior", checked.gaussian_prior)
        object.__setattr__(self, "class_weights", checked.class_weights)

    @property
    def program(self) -> Program:  # type: ignore[override]
        return PROGRAMS[self.covariance]

    def program_for(self, training: Training) -> Program:
        return self.program if training.joins else naive_bayes

    def read(self, features: Any, labels: Any, saved: Saved | None = None) -> Training:
        table, labels = Training.separate(_as_table(features), labels)
        training = self._naive_bayes(table.columns).read(table, labels, saved, as_one=True)
        if not training.rows.features:
            raise ValueError("No column varies, so there is nothing to cluster.")
        rows = training.rows if self.covariance == "diagonal" else self._correlated(training.rows, saved)
        return MixtureTraining(**vars(replace(training, rows=rows)))

    def apart(self, training: Training, saved: Saved | None = None) -> Training:
        table = _as_table(training.source)
        return replace(self._naive_bayes(table.columns).read(table, training.labels, saved), joins=False)

    def small_training(self, complete: bool) -> Training:
        kinds = design.gaussian_columns(self.gaussian_prior) or dict.fromkeys("xy", "gaussian")
        return self.read(design.small_table(kinds), None)

    def _naive_bayes(self, columns: Any) -> NaiveBayes:
        priors = {name: getattr(self, name) for name in ("class_prior", "gaussian_prior", "class_weights")}
        return NaiveBayes(self.n_components, dict.fromkeys(columns, "gaussian"), **priors)

    def _correlated(self, rows: Rows, saved: Saved | None) -> Rows:
        (data,), columns = rows.data, rows.columns
        gaps = np.isnan(data) if np.isnan(data.min()) else data[:0] > 0
        if len(partial := np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1))):
            first, column = rows.index[partial[:1]].tolist()[0], columns[gaps[partial[0]].argmax()].name
            raise ValueError(
                f"Full covariances are learnt from whole rows, and row {first!r} lacks {column!r} (rows with "
                f"some gaps: {len(partial):,}). Fit to table.dropna(), which can then predict such rows, or "
                'use covariance="diagonal".'
            )
        if isinstance(self.gaussian_prior, Mapping):
            priors = (self.gaussian_prior.get(each.name, GaussianPrior()) for each in columns)
            if len({(each.mean_weight, each.sd_weight) for each in priors}) > 1:
                raise ValueError("With full covariances, all columns need one mean_weight and one sd_weight.")
        kept = [each["correlations"] for each in saved or () if each]
        correlations = np.array(kept) if kept else shrunk_correlations(data)
        return replace(rows, features=(CorrelatedGaussians(columns, correlations),))  # type: ignore[arg-type]


def _as_table(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame | pd.Series):
        return pd.DataFrame(values)
    if (array := np.asarray(values)).ndim not in (1, 2):
        raise TypeError("Expected a DataFrame, or an array of rows by columns.")
    return pd.DataFrame(array, copy=False)
