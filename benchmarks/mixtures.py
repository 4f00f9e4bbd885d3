"""Gaussian mixtures beside scikit-learn's, over a grid of rows and columns, from one start on one core."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import ppl_models as zoo
from benchmarks.harness import Bench, fitting, print_header, print_row, timed
from inference.backends.em.sampler import EMState
from inference.backends.optimising.loop import Optimiser

N_COMPONENTS, N_HELD_OUT = 5, 2000
ROWS, COLUMNS = (1000, 10_000, 100_000, 1_000_000), (2, 10, 100)
TOLERANCE = 1e-3
"""scikit-learn's default, in a row's mean log likelihood. Ours is relative, and is set to be no looser."""
MOST_REPEATED_CELLS = 10**6


def points(n_rows: int, n_columns: int, is_correlated: bool) -> np.ndarray:
    """Components that touch, and whose spreads differ."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(N_COMPONENTS, n_columns)) * (0.5 + 4 / n_columns**0.5)
    rows, component = rng.normal(size=(n_rows, n_columns)), rng.integers(N_COMPONENTS, size=n_rows)
    for k, centre in enumerate(centres):
        mixing = np.diag(rng.uniform(0.7, 1.3, n_columns))
        mixing += is_correlated * rng.normal(size=mixing.shape) / (2 * n_columns**0.5)
        rows[component == k] = centre + rows[component == k] @ mixing
    return rows


def held_out(fit: Any, rows: np.ndarray) -> float:
    logs = [
        np.log(weight) + stats.multivariate_normal(fit.means.loc[k], fit.covariances.loc[k]).logpdf(rows)
        for k, weight in fit.class_weights.items()
    ]
    return float(special.logsumexp(logs, axis=0).mean())


def compared(rows: np.ndarray, test: np.ndarray, covariance: str, repeats: int) -> list[str]:
    model = zoo.GaussianMixture(N_COMPONENTS, covariance=covariance)
    extra = int(np.clip(1e8 // rows.size, 3, 50))

    def ours(method: Any) -> Callable[[], Any]:
        return fitting(model, rows, method)

    def theirs(**options: Any) -> Callable[[], Any]:
        peer = GaussianMixture(N_COMPONENTS, covariance_type=covariance[:4], random_state=0, **options)
        return partial(peer.fit, rows)

    def median(work: Callable[[], Any]) -> tuple[float, Any]:
        runs = [timed(work) for _ in range(repeats)]
        return float(np.median([seconds for seconds, _ in runs])), runs[0][1]

    def per_step(work: Callable[[int], Callable[[], Any]]) -> float:
        """From a run of one step and a longer one. Ours would stop at a fixed point."""
        never = partial(patch.object, attribute="has_converged", return_value=False)
        with never(Optimiser), never(EMState):
            return (median(work(1 + extra))[0] - median(work(1))[0]) / extra

    ours(zoo.EM(max_epochs=1))()  # The program is traced once for each shape of table.
    its_seconds, peer = median(theirs(tol=TOLERANCE))
    seconds, fit = median(ours(zoo.EM("ml", tolerance=TOLERANCE / (4 * rows.shape[1]))))
    scores = f"{held_out(fit, test):.3f}", f"{peer.score(test):.3f}"
    step = per_step(lambda n: ours(zoo.EM("ml", max_epochs=n)))
    its_step = per_step(lambda n: theirs(max_iter=n, tol=0))
    epoch = per_step(lambda n: ours(zoo.SVI(None, n, draws=1)))
    sweep = per_step(lambda n: ours(zoo.Gibbs(1, 1, n)))
    return [
        *(f"{1e3 * seconds:,.1f}", f"{its_seconds / seconds:.1f}x", *scores),
        *(f"{1e3 * step:,.2f}", f"{its_step / step:.1f}x", f"{1e3 * epoch:,.2f}", f"{1e3 * sweep:,.2f}"),
    ]


def grid(covariance: str, bench: Bench) -> None:
    print_header(
        *("Rows", "Columns", "EM's fit, ms", "Ratio", "Held-out score", "scikit-learn's"),
        *("EM's step, ms", "Ratio", "SVI's epoch, ms", "Gibbs's sweep, ms"),
    )
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for n_rows, n_columns in product(ROWS, COLUMNS):
            rows, test = np.split(points(n_rows + N_HELD_OUT, n_columns, covariance == "full"), [n_rows])
            repeats = bench.repeats if rows.size <= MOST_REPEATED_CELLS else 1
            print_row(f"{n_rows:,}", n_columns, *compared(rows, test, covariance, repeats))


diagonal, full = partial(grid, "diagonal"), partial(grid, "full")
