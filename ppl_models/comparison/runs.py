"""One run of a comparison: a fit, and all that is measured on it alone."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special

from inference.backends import CVB0, EM, SVI, VariationalEM
from inference.results import PosteriorSummary, evenly, marginals
from inference.running import Method
from ppl_models.fit import Fit
from ppl_models.protocol.subject import Subject

LOO_DRAWS = 250
LEAST_LOO_DRAWS = 100
MOST_LOO_CELLS = 2**27
UNITS_FOR_EFFICIENCY = 50


class Job(NamedTuple):
    model: str
    name: str
    method: Method
    repeat: int
    budget: float = 1.0
    """Below one it is a shortened run, of which only the seconds and the score are wanted."""


@dataclass
class Run:
    figures: dict[str, float] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    kind: str = ""
    fit: Any = None
    """Only the first repeat's is kept."""
    scores: np.ndarray | None = None
    """Each unit's."""
    scores_without_chain: np.ndarray | None = None
    """Their total, with each chain left out in turn."""
    pareto_k: np.ndarray | None = None
    marginals: PosteriorSummary | None = None
    failure: str = ""


def run_job(shared: tuple[dict[str, Subject], dict[str, Any]], job: Job) -> Run:
    """An error is reported in the result, beside whatever had been measured before it."""
    (subjects, options), run = shared, Run()
    subject = subjects[job.model]
    try:
        fit = subject.fit(job.method, seed=subject.request.seed + job.repeat, **options)
        attrs, began = fit.idata.attrs, time.perf_counter()
        compiling = attrs.get("compile_seconds", 0.0)
        run.figures = {"seconds": attrs["seconds"] - compiling, "compile_seconds": compiling}
        run.kind, run.fit = attrs["kind"], fit if (job.repeat, job.budget) == (0, 1) else None
        if job.budget == 1:
            _diagnose(run, fit, _has_closed_form(job.method, subject))
            if len(subjects) > 1:
                run.figures |= subject.fit_figures(fit)
        if subject.test is not None:
            _score_held_out(run, subject, fit)
        elif subject.request.is_loo and run.kind != "optimiser":
            _score_left_out(run, subject, fit)
        run.figures["scoring_seconds"] = time.perf_counter() - began
    except Exception as error:
        run.failure = f"{type(error).__name__}: {error}"
    return run


def _has_closed_form(method: Method, subject: Subject) -> bool:
    if isinstance(method, SVI):
        return method.engine is None and subject.structure is not None
    return isinstance(method, EM | VariationalEM | CVB0)


def _diagnose(run: Run, fit: Fit, has_closed_form: bool) -> None:
    diagnosis = fit.diagnose()
    run.problems = diagnosis.problems
    run.marginals = marginals(fit.by_site, diagnosis.can_pool, has_closed_form)
    if diagnosis.ess is not None and diagnosis.rhat is not None:
        rate = diagnosis.ess / run.figures["seconds"]
        run.figures |= {"ess": diagnosis.ess, "ess_per_second": rate, "rhat": diagnosis.rhat}


def _score_held_out(run: Run, subject: Subject, fit: Fit) -> None:
    by_chain = subject.predictions(fit)
    pooled = _log_mean(by_chain)
    run.scores = subject.by_unit(pooled)
    run.scores_without_chain = np.array([subject.by_unit(rest).sum() for rest in _without_each(by_chain)])
    run.figures |= subject.other_figures(pooled)


def _score_left_out(run: Run, subject: Subject, fit: Fit) -> None:
    (n_chains, n_stored), n_units = fit.draws.shape, len(subject.sizes)  # type: ignore[arg-type]
    places = evenly(n_stored, max(1, min(n_stored, LOO_DRAWS, MOST_LOO_CELLS // (n_chains * n_units))))
    if (n_draws := n_chains * len(places)) < LEAST_LOO_DRAWS:
        raise ValueError(
            f"LOO needs {LEAST_LOO_DRAWS} draws over all chains, and {n_draws} are stored or fit in memory "
            f"for {n_units:,} {subject.unit}s."
        )
    of_draw, logs = subject.log_likelihood(fit, held_out=False), np.empty((n_units, n_chains, len(places)))
    for chain, draw in np.ndindex(logs.shape[1:]):
        logs[:, chain, draw] = of_draw(fit.draws.at(chain, places[draw]))
    # An empty document has probability one under every draw, and no tail to fit.
    varies = np.flatnonzero(np.ptp(logs, axis=(1, 2)) > 1e-9)
    run.scores, run.pareto_k = logs[:, 0, 0].copy(), np.full(n_units, np.nan)
    some = logs[varies[:: -(-len(varies) // UNITS_FOR_EFFICIENCY)]]
    efficiency = min(1.0, float(np.mean(array_stats.ess(some))) / n_draws)
    for unit in varies:
        run.scores[unit], run.pareto_k[unit], _ = array_stats.loo(logs[unit], r_eff=efficiency)
    inverses = np.array([_log_mean(-logs[:, chain].T) for chain in range(n_chains)])
    run.scores_without_chain = np.array([-rest.sum() for rest in _without_each(inverses)])
    limit = min(1 - 1 / np.log10(n_draws), 0.7)
    run.figures |= {"pareto_k": np.nanmax(run.pareto_k), "high_k": np.mean(run.pareto_k > limit)}
    if run.figures["high_k"]:
        run.problems += ("high Pareto k",)
    coords = {"chain": np.arange(n_chains), "draw": places}
    dims = "chain", "draw", f"left_out_{subject.unit}"
    fit.idata["log_likelihood"] = xr.Dataset({subject.unit: (dims, np.moveaxis(logs, 0, -1))}, coords)


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return special.logsumexp(logs, axis=0) - np.log(len(logs))


def _without_each(by_chain: np.ndarray) -> Any:
    return (_log_mean(np.delete(by_chain, chain, 0)) for chain in range(len(by_chain)) if len(by_chain) > 1)
