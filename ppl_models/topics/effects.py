"""How the topics' shares vary with the documents' metadata, and with one another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain as joined
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from inference.base import require_choice
from inference.structure import UnsupportedProgram
from ppl_models.fit import interval_ends
from ppl_models.subclasses import MissingCode
from ppl_models.topics.formulas import Covariates, complete_column, levels_of, numbers
from ppl_models.topics.sandwich import LeastSquares
from ppl_models.topics.tables import TopicTables
from ppl_models.topics.uncertainty import Estimates

MOST_POINTS, SHARE_DRAWS = 60, 100
CLUSTERS_PER_TERM, MOST_SPLINE_TERMS = 6, 6
ENDS = "mean", "lower", "upper"

type Weights = Literal["documents", "tokens"]


class Regression:
    """A formula on the documents that have tokens and are chosen. An empty one has only its prior."""

    def __init__(
        self, corpus: Any, formula: str, cluster: Any, weights: str, where: Any, reference: Any = None
    ) -> None:
        require_choice("weights", weights, ("documents", "tokens"))
        if not (reference is None or isinstance(reference, dict)):
            raise TypeError(f'reference is a dict, such as {{"party": "Whig"}}, not {reference!r}.')
        self.rows = np.flatnonzero(_chosen(corpus.ids, where) & (corpus.lengths > 0))
        if len(self.rows) < 2:
            raise ValueError(f"A regression needs 2 or more documents with tokens, not {len(self.rows)}.")
        self.metadata = corpus.metadata.iloc[self.rows]
        self.coded = Covariates(formula, self.metadata, reference)
        if groups := self.coded.formula.groups:
            raise ValueError(f"Leave (1 | {groups[0]}) out of this formula, and give cluster={groups[0]!r}.")
        for name in self.coded.formula.columns:
            if self.metadata[name].nunique() == 1:
                raise ValueError(f"All these documents have the same {name!r}, so it can have no effect.")
        self.weights = corpus.lengths[self.rows] if weights == "tokens" else np.ones(len(self.rows))
        codes = cluster_codes(self.metadata, cluster)
        self.solver = LeastSquares(self.coded.matrix(self.metadata), self.weights, codes)

    def references(self) -> dict[str, Any]:
        """The level that each plain factor's others are compared with: the one that has no term."""
        found = {}
        for name in self.coded.formula.as_levels.union(self.coded.categories):
            for level in levels_of(self.metadata[name]).tolist():
                if not {f"{name}[T.{level}]", f"C({name})[T.{level}]"} & set(self.coded.terms):
                    found[name] = level
        return found

    def grid(self, by: Sequence[str]) -> pd.DataFrame:
        """Values of these columns. A number stays within its range in a category's documents."""
        columns = {name: complete_column(self.metadata, name) for name in by}
        lines = [name for name in by if name not in self.coded.categories]
        lines = [name for name in lines if name not in self.coded.formula.as_levels]
        levels = [name for name in by if name not in lines]
        known = pd.DataFrame(columns)
        parts = [own for _, own in known.groupby(levels, observed=True, sort=False)] if levels else [known]
        rows = [product(*(_spaced(own[x]) if x in lines else own[x][:1] for x in by)) for own in parts]
        grid = pd.DataFrame(joined(*rows), columns=list(by))
        order = [levels_of(columns[name]).get_indexer(pd.Index(grid[name])) for name in by]
        return grid.iloc[np.lexsort(order[::-1])].reset_index(drop=True)

    def averaged(self, grid: pd.DataFrame) -> np.ndarray:
        """For each of its rows, the documents' mean terms if they all had those values."""
        others = [name for name in self.coded.formula.columns if name not in grid]
        if not others:
            return self.coded.matrix(grid)
        kind = self.metadata.groupby(others, observed=True, sort=False).ngroup().to_numpy()
        kinds = self.metadata[others].iloc[np.unique(kind, return_index=True)[1]]
        shares = np.bincount(kind, self.weights) / self.weights.sum()
        rows: list[Any] = grid.to_dict("records")
        return np.array([shares @ self.coded.matrix(kinds.assign(**row)) for row in rows])


class EffectTables(TopicTables):
    """Its intervals add up the sampling of documents, the posterior in a chain, and the chains' modes."""

    def effects(
        self,
        formula: str,
        *,
        cluster: Any = None,
        level: float = 0.95,
        reference: dict[str, Any] | None = None,
        weights: Weights = "documents",
        where: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Each topic's share regressed on the metadata: a row for each topic and term but the intercept.

        A mean of 0.02 is two points of a document's share. A term that rests on one cluster has NaN for ends.

        Args:
            formula: Such as "party + bs(year, df=5)".
            cluster: A column whose groups, such as authors, were sampled whole. Without it, documents count
                as independent.
            reference: The levels that others are compared with, as in `{"party": "Whig"}`, if not the first.
            weights: Whether each document counts once, or by its number of tokens.
            where: True for each document to use.
        """
        interval_ends(level)
        regression = Regression(self.corpus, formula, cluster, weights, where, reference)
        terms = regression.coded.terms
        if len(terms) == 1:
            raise ValueError(f"The formula {formula!r} has no term but the intercept.")
        contrasts = np.eye(len(terms))[1:]
        if len(tied := terms[1:][~regression.solver.determines(contrasts)]):
            raise ValueError(
                f"These documents cannot tell the effects of {tied[:6].tolist()}"
                f"{' and more' * (len(tied) > 6)} from those of other terms. "
                "Drop a term, or leave out rare levels with where=."
            )
        found = self._regressed(regression.solver, regression.rows, contrasts)
        table = self._long(pd.DataFrame({"term": terms[1:]}), found, level)
        table.attrs["reference"] = regression.references()
        return table

    def expected_shares(
        self,
        formula: str,
        by: str | Sequence[str] | None = None,
        *,
        cluster: Any = None,
        level: float = 0.95,
        weights: Weights = "documents",
        where: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """The shares that the regression of `effects` gives at each level of a column, or along it.

        `by` is one or two of the formula's columns, by default its first. The rest are averaged over the
        documents. Results are cut off at 0 and 1, and are NaN where the documents do not determine them.
        """
        interval_ends(level)
        regression = Regression(self.corpus, formula, cluster, weights, where)
        columns = regression.coded.formula.columns
        names: list[Any] = columns[:1] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        if not (1 <= len(set(names)) == len(names) <= 2 and set(names) <= set(columns)):
            raise ValueError(f"by must be one or two of the formula's columns, {columns}, not {by!r}.")
        if taken := [name for name in names if name in ("topic", *ENDS)]:
            raise ValueError(f"The result has its own column {taken[0]!r}. Rename the metadata's.")
        grid = regression.grid(names)
        contrasts = regression.averaged(grid)
        if not (is_known := regression.solver.determines(contrasts)).any():
            raise ValueError(f"These documents cannot tell the effects of {names} from those of other terms.")
        found = self._regressed(regression.solver, regression.rows, contrasts)
        found.mean[~is_known] = np.nan
        table = self._long(grid, found, level)
        return table.assign(**{name: table[name].clip(0, 1) for name in ENDS})

    def shares_in_groups(self, docs: np.ndarray, group: np.ndarray, cluster: Any = None) -> Estimates:
        """Each group's shares of its tokens. The document at position `docs[i]` is in `group[i]`."""
        shares, lengths = self._shares(), self.corpus.lengths[docs]
        codes = cluster_codes(self.corpus.metadata.iloc[docs], cluster)
        members, sampled = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1]), []
        for own in members:
            solver = LeastSquares(np.ones((len(own), 1)), lengths[own], None if codes is None else codes[own])
            sampled.append(solver.variances(np.eye(1), shares[docs[own]]))
        parts = lengths / np.bincount(group, lengths)[group]
        mean_of = sparse.csr_array((parts, (group, docs)), (len(members), len(shares)))
        variance, freedom = np.concatenate(sampled, axis=1)
        return self._estimates(lambda each: mean_of @ each, (variance, freedom), shares)

    def smoothed_shares(self, docs: np.ndarray, x: np.ndarray, at: np.ndarray, cluster: Any) -> Estimates:
        """Shares of the tokens `at` some points, by a spline in `x`, which is given for `docs`."""
        codes = cluster_codes(self.corpus.metadata.iloc[docs], cluster)
        units = len(np.unique(docs if codes is None else codes))
        df = max(min(units // CLUSTERS_PER_TERM, MOST_SPLINE_TERMS, len(np.unique(x)) - 1), 1)
        knots = np.linspace(x.min(), x.max(), max(df - 3, 0) + 2)[1:-1].tolist()
        known = pd.DataFrame({"x": x})
        coded = Covariates(f"bs(x, degree={min(df, 3)}, knots={knots})", known)
        solver = LeastSquares(coded.matrix(known), self.corpus.lengths[docs], codes)
        return self._regressed(solver, docs, coded.matrix(pd.DataFrame({"x": at})))

    def topic_correlations(self, *, adjusted: bool = True) -> pd.DataFrame:
        """Topics by topics: the correlation of their shares over the documents, averaged over the draws.

        Shares sum to one, so even a Dirichlet gives topics with means m and n the negative correlation
        r0 = -sqrt(mn / (1 - m)(1 - n)). If `adjusted`, r becomes (r - r0) / (1 - r0), which is 0 there.
        """
        with suppress(UnsupportedProgram, MissingCode):
            if self.is_mixture:
                raise ValueError("A mixture gives each document one topic, so no two topics occur together.")
        rows = self.corpus.lengths > 0
        if np.count_nonzero(rows) < 3 or len(self._labels) < 2:
            raise ValueError("Correlations need 2 or more topics, and 3 or more documents with tokens.")
        total, count = np.zeros((len(self._labels),) * 2), 0
        for shares in self.share_draws(n=SHARE_DRAWS):
            total, count = total + _correlations(shares[rows], adjusted), count + 1
        return pd.DataFrame(total / count, self._labels, self._labels)

    def _regressed(self, solver: LeastSquares, rows: np.ndarray, contrasts: np.ndarray) -> Estimates:
        shares = self._shares()
        sampled = solver.variances(contrasts, shares[rows])
        return self._estimates(lambda each: solver.estimates(contrasts, each[rows]), sampled, shares)

    def _estimates(
        self,
        estimate: Callable[[np.ndarray], np.ndarray],
        sampled: tuple[np.ndarray, np.ndarray],
        shares: np.ndarray,
    ) -> Estimates:
        means = joined([shares], self._other_chains_shares())
        return Estimates.of(estimate, sampled, means, self.share_draws(n=SHARE_DRAWS))

    def _other_chains_shares(self) -> Iterator[np.ndarray]:
        return (self._shares(chain) for chain in range(self.draws.shape[0]) if chain != self._best)

    def _long(self, rows: pd.DataFrame, found: Estimates, level: float) -> pd.DataFrame:
        table = pd.concat([rows] * len(self._labels), ignore_index=True)
        table.insert(0, "topic", self._labels.repeat(len(rows)))
        values = found.mean, *found.ends(level)
        return table.assign(**{name: each.T.ravel() for name, each in zip(ENDS, values, strict=True)})


def cluster_codes(metadata: pd.DataFrame, cluster: Any) -> np.ndarray | None:
    if cluster is None:
        return None
    if not pd.api.types.is_hashable(cluster):
        raise TypeError(f"cluster is the name of one metadata column, not a {type(cluster).__name__}.")
    codes, distinct = pd.factorize(complete_column(metadata, cluster))
    if len(distinct) < 2:
        raise ValueError(f"All these documents have the same {cluster!r}, and clustering needs several.")
    return codes


def _chosen(ids: pd.Index, where: Any) -> np.ndarray:
    if where is None:
        return np.ones(len(ids), bool)
    if isinstance(where, pd.Series) and not where.index.equals(ids):
        raise ValueError("A Series for where must have the documents' ids, as a column of the metadata has.")
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape != (len(ids),):
        example = 'corpus.metadata["year"] > 1900'
        raise ValueError(f"where needs True or False for each of {len(ids):,} documents, as in {example}.")
    return mask


def _spaced(column: pd.Series) -> pd.Series:
    """Values that occur, about evenly spread from the least to the greatest."""
    values, first = np.unique(np.asarray(numbers(column), float), return_index=True)
    if len(values) > MOST_POINTS:
        first = first[np.unique(np.searchsorted(values, np.linspace(values[0], values[-1], MOST_POINTS)))]
    return column.iloc[first]


def _correlations(shares: np.ndarray, adjusted: bool) -> np.ndarray:
    """A topic whose share never varies has NaN."""
    means, covariance = shares.mean(axis=0), np.cov(shares.T)
    spreads = np.sqrt(covariance.diagonal())
    with np.errstate(divide="ignore", invalid="ignore"):
        spreads[spreads <= 1e-9 * means] = np.nan
        found = (covariance / np.outer(spreads, spreads)).clip(-1, 1)
        odds = np.sqrt(means / (1 - means))
        forced = np.outer(odds, odds)
        return (found + forced) / (1 + forced) if adjusted else found
