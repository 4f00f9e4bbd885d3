"""A finite set of hypotheses, for a first lecture on Bayes' rule (Mitchell 1997, chapter 6)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inference.base import require_choice
from ppl_models.display.markup import MOST_ROWS, Html, bar, card, note, table
from ppl_models.display.style import counted, shortened

RULES = "bayes", "map", "ml", "gibbs"


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Hypotheses:
    """P(h given D) is in proportion to P(D given h) P(h).

    Args:
        prior: Each hypothesis's probability.
        likelihood: For each hypothesis, the probability of each outcome. `observe` needs it.

    >>> says = {"h1": "yes", "h2": "no", "h3": "no"}
    >>> beliefs = Hypotheses({"h1": 0.4, "h2": 0.3, "h3": 0.3})
    >>> beliefs.predict(says, rule="map"), beliefs.predict(says)
    ('yes', 'no')
    """

    prior: pd.Series
    likelihood: pd.DataFrame | None
    log_likelihood: pd.Series
    """Of all the data so far, under each hypothesis."""

    def __init__(self, prior: Mapping[Any, float], likelihood: Any = None) -> None:
        if not isinstance(prior, Mapping | pd.Series):
            raise TypeError(f"prior must map each hypothesis to its probability, not be {prior!r}.")
        weights = pd.Series(dict(prior), dtype=float).rename_axis("hypothesis")
        _require_distributions(weights.to_frame("the hypotheses").T, "The prior probabilities")
        vars(self).update(prior=weights, log_likelihood=weights * 0.0)
        vars(self).update(likelihood=None if likelihood is None else self._outcomes(likelihood))

    def _repr_html_(self) -> str:
        return str(_page(self))

    def __repr__(self) -> str:
        columns = {
            "prior": self.prior,
            "likelihood": np.exp(self.log_likelihood),
            "posterior": self.posterior,
        }
        return repr(pd.DataFrame(columns))

    def observe(self, outcomes: Any) -> Hypotheses:
        """The beliefs after one outcome, or a list of independent ones."""
        if self.likelihood is None:
            raise ValueError("These hypotheses have no likelihood. Give one, or use `update`.")
        many = isinstance(outcomes, Iterable) and not isinstance(outcomes, str)
        seen, known = list(outcomes) if many else [outcomes], self.likelihood.columns
        if strange := [each for each in seen if each not in known]:
            raise ValueError(f"Unknown outcome {strange[0]!r}. The outcomes are {known.tolist()}.")
        times = np.bincount(known.get_indexer(pd.Index(seen)), minlength=len(known))
        return self._after(special.xlogy(times, self.likelihood.to_numpy()).sum(axis=1))

    def update(self, likelihood: Mapping[Any, float]) -> Hypotheses:
        """The beliefs after data that each hypothesis gives this probability or density."""
        values = np.array(self._in_order(likelihood), float)
        if not np.all((values >= 0) & (values < np.inf)):
            raise ValueError(f"Likelihoods must be finite and at least zero, not {values.tolist()}.")
        return self._after(special.xlogy(1, values))

    @property
    def posterior(self) -> pd.Series:
        """Each hypothesis's probability, given the data so far."""
        return pd.Series(special.softmax(self._log_joint), self.prior.index)

    @property
    def log_evidence(self) -> float:
        """log P(D): the probability of the data so far, averaged over the prior."""
        return float(special.logsumexp(self._log_joint))

    @property
    def map(self) -> Any:
        """The most probable hypothesis. Of equals, the first."""
        return self.posterior.idxmax()

    @property
    def ml(self) -> Any:
        """The hypothesis that makes the data likeliest."""
        return self.log_likelihood.idxmax()

    def predict_proba(self, says: Any = None, rule: str = "bayes", seed: Any = None) -> pd.Series:
        """Each answer's probability under a rule.

        Args:
            says: Each hypothesis's answer, or its probabilities of the answers. By default, `likelihood`.
            rule: "bayes" weighs all hypotheses by the posterior; "map" and "ml" take the best one; and
                "gibbs" draws one from the posterior.
        """
        require_choice("rule", rule, RULES)
        answers, posterior = self.likelihood if says is None else self._outcomes(says), self.posterior
        if answers is None:
            raise ValueError("Give what each hypothesis says, such as {'h1': 'yes', 'h2': 'no'}.")
        if rule == "bayes":
            return (posterior @ answers).rename(None)
        if rule == "gibbs":
            place = np.random.default_rng(seed).choice(len(posterior), p=posterior.to_numpy())
        else:
            place = int((posterior if rule == "map" else self.log_likelihood).argmax())
        return answers.iloc[place].rename(None)

    def predict(self, says: Any = None, rule: str = "bayes", seed: Any = None) -> Any:
        """The most probable answer under a rule."""
        return self.predict_proba(says, rule, seed).idxmax()

    @property
    def _log_joint(self) -> np.ndarray:
        return special.xlogy(1, self.prior.to_numpy()) + self.log_likelihood.to_numpy()

    def _after(self, log_likelihood: np.ndarray) -> Hypotheses:
        if np.all(self._log_joint + log_likelihood == -np.inf):
            raise ValueError("These data have probability zero under every hypothesis that is left.")
        after = object.__new__(type(self))
        vars(after).update(vars(self), log_likelihood=self.log_likelihood + log_likelihood)
        return after

    def _in_order(self, values: Any) -> list[Any]:
        values = values.to_dict("index") if isinstance(values, pd.DataFrame) else values
        if not isinstance(values, Mapping | pd.Series) or set(values.keys()) != set(self.prior.index):
            raise ValueError(f"Give an entry for each hypothesis and no other: {self.prior.index.tolist()}.")
        return [values[name] for name in self.prior.index]

    def _outcomes(self, says: Any) -> pd.DataFrame:
        rows = [
            dict(each) if isinstance(each, Mapping | pd.Series) else {each: 1.0}
            for each in self._in_order(says)
        ]
        outcomes = list(dict.fromkeys(outcome for row in rows for outcome in row))
        cells = [[row.get(outcome, 0.0) for outcome in outcomes] for row in rows]
        table = pd.DataFrame(cells, self.prior.index, outcomes, dtype=float)
        _require_distributions(table, "The outcomes' probabilities")
        return table


def _require_distributions(table: pd.DataFrame, subject: str) -> None:
    for name, row in table.iterrows():
        if not ((row >= 0).all() and abs(row.sum() - 1) < 1e-6):
            raise ValueError(
                f"{subject} must be at least zero and sum to one; for {name} they are {row.tolist()}."
            )


def _page(beliefs: Hypotheses) -> Html:
    posterior, total = beliefs.posterior.to_numpy(), len(beliefs.prior)
    rows = np.sort(np.argsort(-posterior, kind="stable")[:MOST_ROWS])
    columns: dict[str, Any] = {
        "hypothesis": beliefs.prior.index[rows].tolist(),
        "prior": [bar(p, f"{p:.3g}") for p in beliefs.prior.iloc[rows]],
    }
    if not beliefs.log_likelihood.any():
        verdict = "before any data"
    else:
        logs = beliefs.log_likelihood.to_numpy()[rows]
        # Much data would round every likelihood to zero.
        is_small = np.any(np.abs(logs[np.isfinite(logs)]) > 300)
        columns |= {"log likelihood": logs} if is_small else {"likelihood": np.exp(logs)}
        columns["posterior"] = [bar(p, f"{p:.3g}", "#d9730d") for p in posterior[rows]]
        verdict = f"MAP: {shortened(beliefs.map, 40)}; maximum likelihood: {shortened(beliefs.ml, 40)}"
    more = f"The {len(rows)} most probable are shown." * (total > len(rows))
    return card(counted(total, "hypothesis", "hypotheses"), verdict, table(columns), note(more))
