"""Whether an optimiser's restarts have settled and agree, and how far SVI's intervals can be trusted."""

import json
from typing import Any

import numpy as np

from inference.results.agreement import disputed
from inference.results.findings import MOST_SPREAD, Judgement, spread_of

USUAL_TOLERANCE, LAST_EPOCHS = 1e-4, 3
"""A run that stopped under a looser rule is judged by this one."""
GOOD_K, USABLE_K, EXACT_SPREAD = 0.5, 0.7, 0.05
LEAST_RATIOS = 100
"""There are fewer only if the first were too far apart for any number of them to be of use."""


def judge_restarts(tree: Any, found: Judgement) -> None:
    scores, is_settled = tree["chains"]["score"].values, _settled(tree)
    span = f"{scores.min():,.1f} to {scores.max():,.1f}" if len(scores) > 1 else f"{scores[0]:,.1f}"
    objective = tree.attrs["objective"].replace("_", " ").replace("elbo", "ELBO")
    found.add(f"The final {objective} is {span}. Restarts are not Markov chains, and have no R-hat or ESS.")
    if not is_settled.all():
        advice = "Lower tolerance." if tree["chains"]["settled"].all() else "Raise max_epochs."
        found.add(
            f"{np.sum(~is_settled)} of {len(scores)} restarts were still improving. {advice}", "too short"
        )
    names = [] if found.stabilities else disputed(tree)
    if names or found.has_unstable_labels:
        about = f", and disagree about {', '.join(map(repr, names[:3]))}" if names else ""
        found.add(
            f"The restarts found different optima{about}. Tables come from the best.", "different modes"
        )
    spread = spread_of(scores, tree)
    agree = "different modes" not in found.problems or spread <= MOST_SPREAD
    found.figures["predictions_converged"] = bool(is_settled.all() and agree)
    if "different modes" in found.problems and is_settled.all():
        found.add(
            f"The predictions have {'' if agree else 'not '}converged: for each observation, the {objective} "
            f"differs by {spread:.4f} between the restarts (wanted: {MOST_SPREAD} at most)."
        )
    found.add_labels(dict.fromkeys(found.stabilities, np.asarray(is_settled.all())))
    if tree.attrs["method"] == "svi":
        _judge_intervals(tree, found)


def _settled(tree: Any) -> np.ndarray:
    is_settled, traces = (
        tree["chains"]["settled"].values.astype(bool),
        tree["traces"][tree.attrs["objective"]],
    )
    if json.loads(tree.attrs["options"]).get("tolerance", 0) <= USUAL_TOLERANCE:
        return is_settled
    ends = tree["chains"]["steps"].values[:, None] - 1
    before, last = np.take_along_axis(traces.values, np.maximum(ends - [LAST_EPOCHS, 0], 0), axis=1).T
    return is_settled & (last - before <= LAST_EPOCHS * USUAL_TOLERANCE * np.abs(last))


def _judge_intervals(tree: Any, found: Judgement) -> None:
    """By the tail of the ratios of the posterior to the approximation (Yao et al. 2018)."""
    logs = np.zeros(0)
    if "log_ratios" in tree["chains"]:
        logs = tree["chains"]["log_ratios"].values[tree.attrs["best_chain"]]
    if not len(logs := logs[~np.isnan(logs)]):
        found.add(
            "Its intervals were not checked. Those of SVI are usually too narrow, so compare with Gibbs."
        )
        return
    k = found.figures["pareto_k"] = pareto_k(logs)
    if k <= GOOD_K:
        found.add(f"Pareto k is {k:.2f}, so the approximation is close, and its intervals can be trusted.")
    elif k <= USABLE_K:
        found.add(f"Pareto k is {k:.2f} (wanted: {GOOD_K} at most), so its intervals are only rough.")
    else:
        figure = f"{k:.2f}" if np.isfinite(k) else "too large to estimate"
        found.add(
            f"Pareto k is {figure} (wanted: {GOOD_K} at most), so its intervals cannot be trusted, and are "
            "probably too narrow. Its means may still be good. For intervals, use Gibbs."
        )


def pareto_k(log_ratios: np.ndarray) -> float:
    """Zero if they hardly vary, when a fitted tail would only be that of their rounding."""
    from arviz_stats.base import array_stats

    possible = log_ratios[np.isfinite(log_ratios)]
    if len(possible) < LEAST_RATIOS:
        return np.inf
    if np.std(possible) < EXACT_SPREAD:
        return 0.0
    return float(array_stats.psislw(-possible)[1])
