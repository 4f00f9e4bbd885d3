"""How a document's covariates bear on its use of the topics: a piece of a program, and its table."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from ppl_models.fit import interval_ends
from ppl_models.topics.design import N_DOCS
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.formulas import Formula, covariates_of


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
        draws = self.idata["posterior"]["coefficients"].values[self._best] / coded.scales[:, None]
        draws[:, 0] -= np.einsum("t,dtk->dk", coded.centres, draws)
        index = pd.MultiIndex.from_product([self._labels, coded.terms])
        return interval_table(draws.swapaxes(1, 2).reshape(len(draws), -1), level, index).reset_index()


def interval_table(draws: np.ndarray, level: float, index: pd.Index) -> pd.DataFrame:
    """A point estimate has NaN for the ends."""
    lower, upper = np.where(np.ptp(draws, axis=0).any(), np.quantile(draws, interval_ends(level), 0), np.nan)
    return pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper}, index)
