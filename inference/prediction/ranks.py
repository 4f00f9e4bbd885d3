"""Where a truth falls among a method's draws, and whether many such ranks are uniform."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from inference.results.draws import evenly

KEPT_BITS = 18
"""Of float32's 24. Values that differ by rounding alone are ties."""

LEVELS = (0.5, 0.9)


def fractional_rank(
    truth: float, draws: np.ndarray, is_markov: bool, rng: np.random.Generator
) -> tuple[float, float]:
    """The truth's rank among chains by draws, thinned to their effective number, and that number.

    The rank is spread at random over its ties and its own step, so if the draws come from the posterior it is
    uniform on (0, 1) however many there are. A quantity that never varies has `nan` for its number.
    """
    truth, draws = _rounded(np.array(truth)).item(), _rounded(draws)
    kept = draws.ravel()
    if is_markov and np.ptp(draws):
        kept = kept[evenly(draws.size, int(np.clip(array_stats.ess(draws), 1, draws.size)))]
    rank = (np.sum(kept < truth) + rng.random() * (1 + np.sum(kept == truth))) / (len(kept) + 1)
    return rank, len(kept) if np.any(draws != truth) else np.nan


def _rounded(values: np.ndarray) -> np.ndarray:
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**KEPT_BITS), exponent - KEPT_BITS)


def judge(ranks: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """For each column of ranks: a test of uniformity with Bonferroni's correction, coverage and a finding."""
    p_value = np.minimum(array_stats.uniformity_test(ranks.to_numpy().T)[0] * ranks.shape[1], 1)
    table = pd.DataFrame({"p_value": p_value, "mean_rank": ranks.mean()}, ranks.columns)
    for level in LEVELS:
        table[f"coverage_{level:.0%}".removesuffix("%")] = ((ranks - 0.5).abs() < level / 2).mean()
    # The finding is the larger departure, in the standard deviations that uniform ranks give each.
    shift, spread = (table["mean_rank"] - 0.5) * 12**0.5, (ranks.var(ddof=0) - 1 / 12) * 180**0.5
    is_shifted = shift.abs() > spread.abs()
    table["finding"] = np.select(
        [p_value >= alpha, is_shifted & (shift > 0), is_shifted, spread > 0],
        ["passes", "biased low", "biased high", "too narrow"],
        "too wide",
    )
    return table
