"""ArviZ's R-hat and ESS, and its thresholds, on arrays of quantities by chains by draws."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

MOST_RHAT, LEAST_ESS_OF_A_CHAIN = 1.01, 100
"""The defaults of `arviz.diagnose`."""
ROUGH_RHAT, ROUGH_ESS = 1.05, 100
"""Within these, chains agree well enough for their means to be pooled."""
FALSE_ALARMS, LEAST_EFFICIENCY = 0.01, 0.35
"""Independent draws have an R-hat above `by_chance` this often, and hardly ever a lower share of ESS."""
LEAST_STEPS = 20
ROUNDING, ROUNDING_IN_FLOAT64 = 1e-6, 1e-12
MODE_GAP = 8.0
"""Chains are in different modes if they lie this many times further apart than they wander."""


class RhatAndEss(NamedTuple):
    """For each quantity. One that does not vary has an R-hat of one, and no bound on its ESS."""

    rhat: np.ndarray
    ess: np.ndarray
    varying: np.ndarray
    """The series of those that do."""

    @classmethod
    def of(cls, series: np.ndarray, is_stored: bool = False) -> "RhatAndEss":
        rounding: Any = ROUNDING
        if is_stored:
            is_float32 = series == series.clip(-1e38, 1e38).astype(np.float32)
            rounding = np.where(is_float32.all(axis=(1, 2), keepdims=True), ROUNDING, ROUNDING_IN_FLOAT64)
        moves, varying = _varying(series, rounding)
        rhat, ess = np.ones(len(series)), np.full(len(series), np.inf)
        if len(varying) and series.shape[-1] >= LEAST_STEPS:
            rhat[moves], ess[moves] = _rhat(varying), _ess(varying)
        return cls(rhat, ess, varying)

    def within(self, most_rhat: float, least_ess: float) -> np.ndarray:
        return (self.rhat <= most_rhat) & (self.ess >= least_ess)

    def by_chance(self) -> float:
        """The largest R-hat to expect if all were independent draws, between ArviZ's and the rough one."""
        n_quantities, n_chains, n_draws = self.varying.shape
        freedom = 2 * max(n_chains, 2) - 1
        # Each quantity has an R-hat of its ranks, and one of its distances from the median.
        ratio = special.chdtri(freedom, FALSE_ALARMS / max(2 * n_quantities, 1)) / freedom
        in_a_half = n_chains * n_draws / (freedom + 1)
        return float(np.clip(np.sqrt(1 + (ratio - 1) / in_a_half), MOST_RHAT, ROUGH_RHAT))

    def lie_apart(self) -> bool:
        """Whether chains differ on some quantity by far more than the quarters of each chain do."""
        n_quantities, n_chains, n_draws = self.varying.shape
        if not n_quantities or n_chains < 2 or n_draws < LEAST_STEPS:
            return False
        parts = np.array_split(self.varying, 4, axis=-1)
        quarters = np.stack([part.mean(axis=-1) for part in parts], axis=-1)
        wander = np.sqrt(quarters.var(axis=-1, ddof=1).mean(axis=-1))
        return bool(np.any(np.ptp(quarters.mean(axis=-1), axis=-1) > MODE_GAP * wander))

    def ess_apart(self) -> float:
        """The least that the chains add up to, if each is taken alone."""
        return float(_ess(self.varying[:, :, None, :]).sum(axis=1).min()) if len(self.varying) else np.inf


def _varying(series: np.ndarray, rounding: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which move by more than rounding, and those with that rounding taken out.

    R-hat ranks the values. One state, summed in two chains' orders of labels, would rank them apart.
    """
    noise = rounding * np.abs(series).max(axis=(1, 2), keepdims=True)
    moves = np.ptp(series, axis=(1, 2)) > noise[:, 0, 0]
    series, noise = series[moves], noise[moves]
    if not len(series):
        return moves, series
    step = np.minimum(10 * noise, 0.01 * series.std(axis=(1, 2), keepdims=True))
    return moves, np.round((series - np.quantile(series, 0.5, (1, 2), method="lower", keepdims=True)) / step)


def _ess(series: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats  # Half a second, which a fit need not wait for.

    return array_stats.ess(series)


def _rhat(series: np.ndarray) -> np.ndarray:
    """A single chain is compared with itself, half against half."""
    from arviz_stats.base import array_stats

    if series.shape[1] == 1:
        series = series[..., series.shape[-1] % 2 :].reshape(len(series), 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(array_stats.rhat(series), nan=1.0, posinf=np.inf)
