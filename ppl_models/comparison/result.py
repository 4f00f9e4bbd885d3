"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppl_models.comparison import figures, report
from ppl_models.comparison.evidence import bayes_factors
from ppl_models.comparison.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison:
    """Everything is keyed by the method's name, or with several models by (model, method).

    Attributes:
        table: The figures. `_se` is a standard error over the scored data, and `_mcse` a Monte Carlo error.
        fits: The first repeat's fit of each. A bare function's is its `DataTree`.
        failures: The error of each that failed, as text.
        references: For each model, the name of the run that its means and intervals are judged by.
        train, test: The shared split.
    """

    def __init__(self, study: Study) -> None:
        self._study, self._subject = study, next(iter(study.subjects.values()))
        self.train, self.test = self._subject.train, self._subject.test
        self.table = self._keyed(figures.table(study))
        self.references = {model: study.reference(model) for model in study.grid}
        self.fits: dict[Any, Any] = {}
        self.failures: dict[Any, str] = {}
        for model, methods in study.grid.items():
            asked = study.references[model]
            for name in [*methods, *([asked.name] if asked and not asked.is_automatic else [])]:
                for run in study.runs(model, name).values():
                    if run.fit is not None and name in methods:
                        self.fits[self._key(model, name)] = study.subjects[model].returned(run.fit)
                    if run.failure:
                        self.failures.setdefault(self._key(model, name), run.failure)

    def __repr__(self) -> str:
        return report.as_text(self.table, self._notes())

    def _repr_html_(self) -> str:
        return report.as_html(self.table, self._notes())

    @property
    def best(self) -> Hashable:
        """The key of the highest score. `table` says whether the others are really behind it."""
        self._require_scores()
        return self.table["score"].idxmax()

    @cached_property
    def by_variable(self) -> pd.DataFrame:
        """The error of the means and the ratio of the widths, for each unknown alone."""
        return self._keyed(figures.by_variable(self._study))

    @property
    def pointwise(self) -> pd.DataFrame:
        """Each scored unit's log score in the first repeat, with a column for each row of the table."""
        return self._by_unit("scores")

    @property
    def pareto_k(self) -> pd.DataFrame:
        """Under LOO, each unit's Pareto k, laid out as `pointwise`."""
        if not self._subject.request.is_loo:
            raise ValueError('Pareto k belongs to score="loo".')
        return self._by_unit("pareto_k")

    def bayes_factors(self, *, effort: float = 1.0) -> pd.DataFrame:
        """Each model's `evidence` on all the data, and the log of its ratio to the best, with an error.

        `probability` is the model's posterior, if all are equally likely beforehand.
        """
        request, study = self._subject.request, self._study
        reading = request.fit_options | ({} if request.labels is None else {"labels": request.labels})
        models = {name: subject.model for name, subject in study.subjects.items()}
        options = {"seed": request.seed, "workers": study.options.get("workers"), "progress": study.progress}
        return bayes_factors(models, request.data, reading, effort=effort, **options)

    def curves(self) -> pd.DataFrame:
        """Seconds and score at each budget. The first call makes the shorter runs, unless an executor has."""
        self._require_scores()
        self._study.run_shorter()
        return self._keyed(figures.curves(self._study))

    def plot(self) -> Figure:
        """The score against seconds. Each point is a whole run, and the large one is the table's."""
        from ppl_models.comparison.pictures import plot_curves

        return plot_curves(self.curves(), report.score_name(self._subject))

    def plot_scores(self) -> Figure:
        """Each score's paired difference from the best, with two standard errors either way."""
        from ppl_models.comparison.pictures import plot_differences

        self._require_scores()
        return plot_differences(self.table, report.score_name(self._subject))

    def plot_posteriors(
        self,
        variables: str | Iterable[str] | None = None,
        coords: Mapping[str, Any] | None = None,
        *,
        n: int = 6,
        model: str | None = None,
    ) -> Figure:
        """The methods' posteriors of `n` entries, overlaid: those that the reference is least sure of.

        Args:
            variables: The name of an unknown, or several. All by default.
            coords: Labels to keep, such as {"topic": 0, "word": ["war", "tax"]}, as the reference has them.
            model: Which, if several were compared.
        """
        from ppl_models.comparison.overlay import overlaid_entries
        from ppl_models.comparison.pictures import plot_overlay

        models = list(self._study.grid)
        if model not in models and (model is not None or len(models) > 1):
            raise ValueError(f"model must be one of {models}, not {model!r}.")
        model = models[0] if model is None else model
        entries = overlaid_entries(self._study, model, variables, coords or {}, n)
        return plot_overlay(entries, list(self._study.grid[model]), self.references[model])

    def _notes(self) -> list[str]:
        return report.notes(self._study, self.table, self.failures)

    def _require_scores(self) -> None:
        if self.table["score"].isna().all():
            raise ValueError(f"This comparison has no scores. {' '.join(self._notes()[:1])}")

    def _by_unit(self, attribute: str) -> pd.DataFrame:
        columns = {
            self._key(model, name): getattr(run, attribute)
            for model, methods in self._study.grid.items()
            for name in methods
            if (run := self._study.runs(model, name).get(0)) and getattr(run, attribute) is not None
        }
        return pd.DataFrame(columns).rename_axis(self._subject.unit)

    def _key(self, model: str, name: str) -> Any:
        return (model, name) if len(self._study.grid) > 1 else name

    def _keyed(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if len(self._study.grid) > 1 else frame.droplevel("model")
