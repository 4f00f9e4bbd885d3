"""Independent annealing runs, in rounds of more and more temperatures until they agree.

Each run's estimate of the evidence is unbiased (Neal 2001), so their spread gives the error. A round spaces
its temperatures so that each step is about as hard as any other in the round before (Syed et al. 2024).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from textwrap import fill
from typing import Protocol

import numpy as np
from scipy.special import logsumexp, softmax

from inference.base.progress import progress_bar

N_RUNS, FIRST_STEPS, MOST_GROWTH = 16, 16, 6
WANTED_SPREAD, MOST_TRUSTED_SPREAD = 0.3, 1.0
"""Of the runs' logs. Past one, the mean rests on runs so rare that they may not have been seen."""
USUAL_WORK, MOST_FIRST_WORK = 6e10, 4e12
"""In about nanoseconds of one core: what an effort of one buys, and the largest first round."""
EVEN_SHARE = 0.1
"""Of the steps, those that are spread evenly, in case the last round missed a hard stretch."""


@dataclass(frozen=True)
class Evidence:
    """The probability of the data under a model, with all its unknowns integrated out.

    Attributes:
        log: Its natural logarithm.
        error: The standard error of `log`, or zero if that is exact. Unless `trusted`, the runs' spread.
        trusted: Whether the runs agree well enough for `error` to hold.
        method: How it was found.
    """

    log: float
    error: float = 0.0
    trusted: bool = True
    method: str = "an exact sum"

    def __repr__(self) -> str:
        value = f"{self.log:,.2f} ± {self.error:,.2f}" if self.error else f"{self.log:,.4f}"
        doubt = (
            " It cannot be trusted: the runs disagree, and it is probably too low, perhaps by far more than "
            "that. Raise effort."
        )
        return fill(f"The log evidence is {value}, by {self.method}.{doubt * (not self.trusted)}", 100)


class AnnealingPath(Protocol):
    """Distributions from one whose total is known, at an inverse temperature of 0, to the posterior at 1."""

    name: str
    work: float
    """Of one step of all the runs."""
    log_range: float
    """At first the inverse temperatures rise geometrically, by about this much in their logs."""

    def anneal(
        self, betas: np.ndarray, rng: np.random.Generator, on_step: Callable[[], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each run's log estimate, and for each step the spread of the log weights that it added."""


def estimate(path: AnnealingPath, effort: float, rng: np.random.Generator, progress: bool) -> Evidence:
    if FIRST_STEPS * path.work > MOST_FIRST_WORK:
        raise ValueError(
            f"The evidence of this model would take hours by {path.name}, and could not be trusted. "
            "Use less data or fixed priors, or compare the models' held-out scores."
        )
    places = np.linspace(0, 1, FIRST_STEPS + 1)
    budget = left = max(int(effort * USUAL_WORK / path.work), FIRST_STEPS)
    with progress_bar("evidence" if progress else None, "Lower effort to shorten it.", "up to") as advance:
        while True:
            betas = np.expm1(path.log_range * places) / np.expm1(path.log_range)
            logs, spreads = path.anneal(betas, rng, lambda: advance(1 / budget))
            spread, n_steps = np.std(logs, ddof=1), len(spreads)
            left -= n_steps
            growth = np.clip(1.5 * (spread / WANTED_SPREAD) ** 2, 2, MOST_GROWTH)
            if (spread <= WANTED_SPREAD and n_steps > FIRST_STEPS) or left <= n_steps:
                return _pooled(logs, float(spread), f"{path.name}, in {N_RUNS} runs of {n_steps:,} steps")
            wanted = int(growth * n_steps)
            places = _respaced(places, spreads, wanted if left > 3 * wanted else left)


def _respaced(places: np.ndarray, spreads: np.ndarray, n_steps: int) -> np.ndarray:
    lengths = np.diff(places) * EVEN_SHARE + spreads * (1 - EVEN_SHARE) / max(spreads.sum(), 1e-12)
    reached = np.r_[0, lengths.cumsum()]
    return np.interp(np.linspace(0, reached[-1], n_steps + 1), reached, places)


def _pooled(logs: np.ndarray, spread: float, method: str) -> Evidence:
    log, root = float(logsumexp(logs) - math.log(len(logs))), len(logs) ** 0.5
    if spread > MOST_TRUSTED_SPREAD:
        return Evidence(log, spread, False, method)
    return Evidence(log, max(float(np.std(softmax(logs), ddof=1)) * root, spread / root), True, method)
