"""A fitted classifier: its three rules, how sure they are, and why."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from inference.backends import EM, Exact
from inference.base import require_between, require_choice, require_count, require_room
from inference.reading import Problem
from inference.running import Method
from ppl_models.classify import page, storage
from ppl_models.classify.categories import Categorical
from ppl_models.classify.features import Scalar
from ppl_models.classify.rows import Rows, as_labels, joined, joined_column, read_like
from ppl_models.classify.rules import RULES, ClassPosterior, Point, Tables, draw_labels, log_joint, scores_by
from ppl_models.classify.training import Training
from ppl_models.classify.views import add_views, without_views
from ppl_models.corpus import Corpus
from ppl_models.display.markup import Html, card, element, folded, line
from ppl_models.display.models import options as options_line
from ppl_models.fit import Fit
from ppl_models.programs import infer
from ppl_models.protocol.model import ClassLabels
from ppl_models.storage import save

LEAST_COMPONENTS, MOST_COMPONENTS = 16, 1000
COMPONENTS_WORK = 10**8
"""Cells times classes, over all the draws of the missing labels that predictions average."""
FEATURE_OVERHEAD = 20_000
MOST_INTERVAL_CELLS = 2**25
FOR_ONE_RUN = "executor", "checkpoint", "extends"

type NewRows = pd.DataFrame | Corpus | Mapping[Hashable, Any] | sparse.sparray | Iterable[Any]


class ClassifierFit(Fit):
    """New rows are a DataFrame or one row as a dict; for text, a Corpus, texts, token lists or counts.

    Results count what training never saw in `attrs["unknown"]`.
    """

    def __init__(
        self,
        model: Any,
        training: Training,
        method: Method | None,
        options: dict[str, Any],
        idata: xr.DataTree | None = None,
    ) -> None:
        self.model, self.training, self.method = model, training, method
        self._options = {name: value for name, value in options.items() if name not in FOR_ONE_RUN}
        self.classes, self._tree = training.classes, idata
        if idata is not None:
            idata.attrs["model"] = type(model).__name__
        elif training.is_labelled:
            self._belief = self._posterior([training.label])

    @cached_property
    def idata(self) -> xr.DataTree:  # type: ignore[override]
        """Gaussian columns that are one site of the program are also shown one by one."""
        add_views(tree := self._drawn(), self.training.joined)
        return tree

    @property
    def by_site(self) -> xr.DataTree:
        return without_views(self._drawn(), self.training.joined)

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.model.program_for(self.training), self.arguments())

    def with_idata(self, idata: xr.DataTree) -> Self:
        return type(self)(
            self.model, self.training, self.method, self._options, without_views(idata, self.training.joined)
        )

    def _drawn(self) -> xr.DataTree:
        """An exact fit needs no draws to predict, so it runs the program only when they are asked for."""
        if self._tree is None:
            coords = self.training.coords()
            self._tree = infer(self.problem, None, self.method or "exact", coords=coords, **self._options)
            self._tree.attrs["model"] = type(self.model).__name__
        return self._tree

    def __repr__(self) -> str:
        return (
            super().__repr__()
            if self._has_draws
            else f"<{type(self.model).__name__} {self.caption()}, exact>"
        )

    def _repr_html_(self) -> str:
        if self._has_draws:
            return super()._repr_html_()
        run = line(element("strong", "exact"), ": the posterior in closed form")
        settings = folded("Options of the model", options_line(self.model))
        return str(card(type(self.model).__name__, self.caption(), run, *self.page_parts(), settings))

    def predict(self, new: NewRows, rule: str = "bayes", seed: int | None = None) -> pd.Series:
        """Each row's most probable class under a rule.

        Args:
            rule: "bayes" is the posterior predictive, "map" takes the tables at their mode, and "gibbs" takes
                a draw of them.
            seed: Fixes the Gibbs rule's draws.
        """
        rows, scores = self._scores(new, rule, seed)
        return _reporting(rows, pd.Series(self.classes.take(scores.argmax(axis=1)), rows.index, name="class"))

    def predict_proba(self, new: NewRows, rule: str = "bayes", seed: int | None = None) -> pd.DataFrame:
        """Rows by classes: the probabilities that `predict` chooses by."""
        rows, scores = self._scores(new, rule, seed)
        probabilities = special.softmax(scores, axis=1)
        return _reporting(rows, pd.DataFrame(probabilities, rows.index, self.classes, copy=False))

    def intervals(
        self, new: NewRows, prob: float = 0.94, draws: int = 500, seed: int | None = 0
    ) -> pd.DataFrame:
        """Equal-tailed credible intervals for P(class given the row and the tables), as "low" and "high".

        The tables' posterior takes in the row's own features, as the optimal rule does.
        """
        require_between("prob", prob, 0, 1)
        require_count("draws", draws, least=2)
        if isinstance(self._belief, Point):
            raise ValueError("EM gives one point, so it has no intervals. Use Gibbs, NUTS or SVI.")
        rows = self._read(new)
        if not 0 < (cells := draws * len(rows) * len(self.classes)) <= MOST_INTERVAL_CELLS:
            raise ValueError(
                f"Draws times rows times classes is {cells:,}, and must be 1 to {MOST_INTERVAL_CELLS:,}. "
                "Take many rows a part at a time."
            )
        drawn, weights = self._belief.drawn_probabilities(rows, draws, np.random.default_rng(seed))
        levels, spread = [(1 - prob) / 2, (1 + prob) / 2], np.broadcast_to(weights[..., None], drawn.shape)
        ends = np.quantile(drawn, levels, axis=0, weights=spread, method="inverted_cdf")
        columns = pd.MultiIndex.from_product([["low", "high"], self.classes], names=["end", "class"])
        return _reporting(rows, pd.DataFrame(np.hstack(list(ends)), rows.index, columns))

    def contributions(self, row: NewRows) -> pd.DataFrame:
        """What the prior and each feature or word add to one row's log odds, under the MAP rule.

        Each line is centred over the classes, and the strongest come first. The softmax of the columns' sums
        is `predict_proba(row, rule="map")`.
        """
        rows, (weights, *tables) = self._read(row), self._belief.mode()
        if len(rows) != 1:
            raise ValueError(f"Contributions explain one row at a time, not {len(rows):,}.")
        parts = [
            feature.terms(data, table) for (feature, data), table in zip(rows.items(), tables, strict=True)
        ]
        terms = pd.concat([pd.DataFrame([np.log(weights)], ["(prior)"]), *parts]).set_axis(
            self.classes, axis=1
        )
        terms = terms.sub(terms.mean(axis=1), axis=0).rename_axis("feature")
        return _reporting(rows, terms.iloc[np.argsort(-np.ptp(terms.to_numpy(), axis=1), kind="stable")])

    def most_telling(self, n: int = 10) -> pd.DataFrame:
        """For each class, the words or "column=value" pairs that speak most for it, by rank.

        The score is p log(p / q), where p is the value's probability in the class and q in the others.
        """
        require_count("n", n)
        tables = [
            table if self._is_text else table.add_prefix(f"{feature.name}=")
            for feature, table in zip(self.training.rows.columns, self.tables.values(), strict=True)
            if feature.values is not None
        ]
        if not tables or len(self.classes) < 2:
            raise ValueError("This needs two classes, and words or categories. See `tables` for numbers.")
        table = pd.concat(tables, axis=1)
        others = (1 - np.eye(len(self.classes))) * self.class_weights.to_numpy()
        inside = table.to_numpy()
        outside = others / others.sum(axis=1, keepdims=True) @ inside
        best = np.argsort(-special.rel_entr(inside, outside), axis=1, kind="stable")[:, :n]
        ranks = pd.RangeIndex(1, best.shape[1] + 1, name="rank")
        return pd.DataFrame(table.columns.to_numpy()[best], self.classes, ranks)

    @property
    def class_weights(self) -> pd.Series:
        """The classes' probabilities, as the MAP rule takes them."""
        return pd.Series(self._belief.mode()[0], self.classes, name="weight")

    @property
    def tables(self) -> dict[Hashable, pd.DataFrame]:
        """Each feature's table by class, in its own units, as the MAP rule takes it."""
        pairs = zip(self.training.rows.features, self._belief.mode()[1:], strict=True)
        return {
            column.name: column.describe(own).set_axis(self.classes)
            for feature, table in pairs
            for column, own in zip(feature.columns, feature.by_column(table), strict=True)
        }

    @property
    def kinds(self) -> dict[Hashable, str]:
        """How each column is modelled. One that is empty, or one number throughout, is not."""
        return {feature.name: feature.kind for feature in self.training.rows.columns}

    @property
    def redundant(self) -> dict[Hashable, Hashable]:
        """The columns that predictions leave out, each with the one that a row must lack for it to count."""
        columns = (each for each in self.training.rows.features if isinstance(each, Scalar))
        return {each.name: each.stands_in_for.name for each in columns if each.stands_in_for}

    def update(self, features: NewRows, labels: ClassLabels | None = None) -> ClassifierFit:
        """The fit to the old rows and these, by the same method.

        Kinds and priors are chosen afresh from all the rows. A corpus keeps its vocabulary.
        """
        old = self.training
        features, labels = Training.separate(features, labels)
        source = joined(old.source, features)
        sizes = len(old.rows), len(source) - len(old.rows)
        index = features.index if isinstance(features, pd.DataFrame) else pd.RangeIndex(sizes[1])
        given = old.labels, None if labels is None else as_labels(labels, index)
        filled = (
            pd.Series([None] * n) if each is None else each for each, n in zip(given, sizes, strict=True)
        )
        both = joined_column(*filled)
        method = None if isinstance(self.method, Exact) and both.isna().any() else self.method
        return self.model.fit(source, both, method, **self._options)

    def save(self, path: str | PathLike[str], *, draws: bool = True) -> None:
        """Write the model, its data and any draws to one netCDF file, which `load` reads.

        `draws=False` leaves them out, unless predictions need them, as they do where labels are missing.
        """
        if not self._has_draws:
            tree = xr.DataTree(xr.Dataset(attrs={"model": type(self.model).__name__}))
            return save(tree, self.saved_groups(), path, self.model)
        if not (draws or self.training.is_labelled or self.draws.is_point):
            raise ValueError("Some rows have no label, so every prediction needs the draws. Save with them.")
        return super().save(path, draws=draws)

    def page_parts(self) -> list[Html | None]:
        return page.classes_table(self.training, self.class_weights, lambda: self.tables, self.most_telling)

    def report_lines(self) -> list[str]:
        return super().report_lines() if self._has_draws else [repr(self), *self.data_lines()]

    def data_lines(self) -> list[str]:
        kinds = self.kinds
        return [
            f"Taken as {kind}: {[n for n in kinds if kinds[n] == kind]}"
            for kind in dict.fromkeys(kinds.values())
        ]

    @property
    def categories(self) -> dict[Hashable, list[Any]]:
        """The values of each categorical column."""
        features = self.training.rows.features
        return {each.name: each.values.tolist() for each in features if isinstance(each, Categorical)}

    @property
    def _has_draws(self) -> bool:
        return self._tree is not None

    @property
    def _is_text(self) -> bool:
        return self.training.corpus is not None

    def refit(self, method: Method, **options: Any) -> ClassifierFit:
        return self.model.fit_to(self.training, method, **options)

    def arguments(self) -> dict[str, Any]:
        return self.training.arguments()

    def caption(self) -> str:
        label = self.training.label
        return f"of {len(self.classes):,} classes on {len(label):,} rows ({np.sum(label >= 0):,} labelled)"

    def saved_groups(self) -> dict[str, xr.Dataset]:
        return storage.pack(self.model, self.training, self.method, self._options)

    def _read(self, new: Any) -> Rows:
        return read_like(self.training.corpus, self.training.rows.features, new)

    def _scores(self, new: NewRows, rule: str, seed: int | None) -> tuple[Rows, np.ndarray]:
        require_choice("rule", rule, RULES)
        rows = self._read(new)
        require_room(
            "Rows times classes", len(rows), len(self.classes), advice="Take the rows a part at a time."
        )
        return rows, scores_by(rule, self._belief, rows, seed)

    @cached_property
    def _belief(self) -> ClassPosterior | Point:
        """Stored draws of the tables each give a draw of the missing labels, and so a conjugate posterior."""
        training, draws = self.training, self.draws
        if isinstance(self.method, EM):
            return Point(self._tables_at(draws.best, 0))
        if training.is_labelled:
            return self._posterior([training.label])
        # Labels make a class mean the same in every chain. Clusters, like topics, are the best chain's.
        chains = draws.sampled_chains if training.has_labels else [draws.best]
        gaps = np.flatnonzero(training.label < 0)
        places = [(chain, draw) for chain in chains for draw in range(draws.shape[1])]
        cells = sum(data.size for data in training.rows.data)
        work = cells * len(self.classes) + FEATURE_OVERHEAD * len(training.rows.columns)
        n_kept = min(len(places), np.clip(COMPONENTS_WORK // (work + 1), LEAST_COMPONENTS, MOST_COMPONENTS))
        rng, unlabelled = np.random.default_rng(self._drawn().attrs["seed"]), training.rows[gaps]
        labels = np.tile(training.label, (n_kept, 1))
        for i, label in enumerate(labels):
            scores = log_joint(unlabelled, self._tables_at(*places[i * len(places) // n_kept]))
            label[gaps] = draw_labels(scores, rng)
        return self._posterior(list(labels))

    def _posterior(self, labels: list[np.ndarray]) -> ClassPosterior:
        return ClassPosterior(
            self.training.families, [self.training.posterior_given(label) for label in labels]
        )

    def _tables_at(self, chain: int, draw: int) -> Tables:
        return self.training.tables_in(self.draws.at(chain, draw))


def _reporting[T: (pd.Series, pd.DataFrame)](rows: Rows, result: T) -> T:
    result.attrs["unknown"] = rows.unknown
    return result
