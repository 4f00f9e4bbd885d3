"""How a document's covariates bear on its use of the topics: a piece of a program, and its table."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import linalg

from ppl_models.corpus import Corpus
from ppl_models.fit import interval_ends
from ppl_models.topics.design import N_DOCS
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.formulas import Formula, covariates_of

TERM_SPREAD, RIDGE = 0.5, 0.003
"""The standard deviation of each column, and what keeps collinear terms apart."""


def regression(ppl: Any, x: Any, level: Any, group_sizes: tuple[int, ...], n_topics: int) -> Any:
    """Documents by topics: x B, plus the effects of the levels that a document's row of `level` numbers."""
    dist = ppl.distributions
    with ppl.plate("term", x.shape[1], dim=-2), ppl.plate("topic", n_topics):
        coefficients = ppl.sample("coefficients", dist.Normal(0.0, 1.5))
    if not group_sizes:
        return x @ coefficients
    with ppl.plate("grouping", len(group_sizes)):
        spread = ppl.sample("group_spread", dist.Gamma(2.0, 4.0))
    spread = spread[np.repeat(range(len(group_sizes)), group_sizes), None]
    with ppl.plate("level", sum(group_sizes), dim=-2), ppl.plate("topic", n_topics):
        effects = ppl.sample("group_effects", dist.Normal(0.0, spread))
    effects = jnp.pad(effects, ((0, 1), (0, 0)))
    return x @ coefficients + sum(effects[level[:, place]] for place in range(len(group_sizes)))


def regression_arguments(formula: str | None, corpus: Corpus, training: Corpus) -> dict[str, Any]:
    """A column of `x` is what its term adds to the earlier ones, so the coefficients hardly correlate."""
    arguments = covariates_of(formula or "1", training).arguments(corpus.metadata)
    return arguments | {"x": arguments["x"] @ _whitening(formula, training)}


def _whitening(formula: str | None, training: Corpus) -> np.ndarray:
    x = covariates_of(formula or "1", training).arguments(training.metadata)["x"][:, 1:]
    root = np.linalg.cholesky(x.T @ x / len(x) + RIDGE * np.eye(x.shape[1]))
    return linalg.block_diag(1.0, TERM_SPREAD * np.linalg.inv(root).T)


def made_up_columns(formula: str | None) -> dict[str, Any]:
    parsed = Formula(formula or "1")
    columns = {name: 1.0 + np.roll(range(N_DOCS), place) for place, name in enumerate(parsed.columns)}
    return columns | {name: 1 + np.arange(N_DOCS) % 2 for name in parsed.groups if name not in columns}


class PrevalenceFit(TopicFit):
    """The fit of a model that may have a `prevalence` formula."""

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """The best chain's regression, on the log scale and in the covariates' own units.

        Its intervals take the documents as independent. `effects` has differences in shares, and clusters.
        """
        if "coefficients" not in self.idata["posterior"]:
            raise ValueError("This model has no prevalence formula. Any fit has `effects`.")
        coded = covariates_of(self.model.prevalence or "1", self.corpus)
        draws = np.asarray(self.idata["posterior"]["coefficients"])[self._best]
        draws = _whitening(self.model.prevalence, self.corpus) @ draws / coded.scales[:, None]
        draws[:, 0] -= np.einsum("t,dtk->dk", coded.centres, draws)
        index = pd.MultiIndex.from_product([self._labels, coded.terms])
        return interval_table(draws.swapaxes(1, 2).reshape(len(draws), -1), level, index).reset_index()


def interval_table(draws: np.ndarray, level: float, index: pd.Index) -> pd.DataFrame:
    """A point estimate has NaN for the ends."""
    lower, upper = np.where(np.ptp(draws, axis=0).any(), np.quantile(draws, interval_ends(level), 0), np.nan)
    return pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper}, index)
