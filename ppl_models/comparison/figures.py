"""From runs to the figures of a table, each with its error."""

from typing import Any

import numpy as np
import pandas as pd

from inference.results import accuracy
from ppl_models.comparison.runs import Run
from ppl_models.comparison.study import Study
from ppl_models.protocol.subject import Subject

COLUMNS = (
    *("seconds", "compile_seconds", "scoring_seconds", "score", "perplexity", "difference", "accuracy"),
    *("pareto_k", "high_k", "coherence", "exclusivity", "stability"),
    *("ess", "ess_per_second", "rhat", "mean_error", "mean_noise", "width_ratio"),
)
ALWAYS = "seconds", "compile_seconds", "scoring_seconds", "score", "ess_per_second", "rhat", "mean_error"
NO_SPREAD = "compile_seconds", "scoring_seconds", "mean_noise"

type Figures = dict[str, float]


def table(study: Study) -> pd.DataFrame:
    """A row for each model and method."""
    rows = {(model, name): study.runs(model, name) for model, names in study.grid.items() for name in names}
    scored = {key: runs for key, runs in rows.items() if _scored(runs)}
    best = max(scored.values(), key=lambda runs: _unit_scores(runs).sum(), default={})
    figures: list[dict[str, Any]] = []
    for (model, name), runs in rows.items():
        subject, judged = study.subjects[model], _judged(study, model, name)
        by_repeat = [
            run.figures
            | score_of(run, subject)
            | _difference(run, best.get(repeat), subject)
            | accuracy(list(judged.get(repeat, {}).values()))
            for repeat, run in runs.items()
        ]
        row: dict[str, Any] = over_repeats(by_repeat)
        if (model, name) in scored:
            row["score_se"] = _standard_error(_unit_scores(runs), subject)
            with np.errstate(invalid="ignore"):
                row["difference_se"] = _standard_error(_unit_scores(runs) - _unit_scores(best), subject)
            if subject.per == "token":
                row["perplexity"] = np.exp(-row["score"])
                row |= {
                    f"perplexity{end}": row["perplexity"] * row[f"score{end}"] for end in ("_se", "_mcse")
                }
        figures.append(row | {"verdict": _verdict(runs)})
    frame = pd.DataFrame(figures, pd.MultiIndex.from_tuples(rows, names=["model", "method"]))
    present = {*frame.dropna(axis=1, how="all").columns, *ALWAYS, "width_ratio"}
    order = [f"{name}{end}" for name in COLUMNS for end in ("", "_se", "_mcse")]
    return frame.reindex(columns=[*(name for name in order if name in present), "verdict"])


def by_variable(study: Study) -> pd.DataFrame:
    rows = {}
    for model, names in study.grid.items():
        for name in names:
            judged = list(_judged(study, model, name).values())
            for variable in judged[0] if judged else ():
                rows[model, name, variable] = over_repeats([accuracy([pairs[variable]]) for pairs in judged])
    index = pd.MultiIndex.from_tuples(rows, names=["model", "method", "variable"])
    return pd.DataFrame(list(rows.values()), index)


def curves(study: Study) -> pd.DataFrame:
    rows = {
        (model, name, budget): over_repeats(
            [{"seconds": run.figures["seconds"]} | score_of(run, study.subjects[model]) for run in runs]
        )
        for model, names in study.grid.items()
        for name in names
        for budget in (*study.budgets, 1.0)
        if (runs := _scored(study.runs(model, name, budget)))
    }
    index = pd.MultiIndex.from_tuples(rows, names=["model", "method", "budget"])
    return pd.DataFrame(list(rows.values()), index, ["seconds", "seconds_mcse", "score", "score_mcse"])


def score_of(run: Run, subject: Subject) -> Figures:
    if run.scores is None or subject.sizes is None:
        return {}
    size = subject.sizes.sum()
    return {"score": run.scores.sum() / size, "score_mcse": _jackknife(run) / size}


def over_repeats(by_repeat: list[Figures]) -> Figures:
    """Means. A figure from several seeds takes its Monte Carlo error from their spread."""
    frame, figures = pd.DataFrame(by_repeat, dtype=float), {}
    for name, column in frame.items():
        figures[str(name)] = column.mean()
    for name in [name for name in COLUMNS if name in frame and name not in NO_SPREAD]:
        if frame[name].count() > 1:
            figures[f"{name}_mcse"] = frame[name].sem() if np.isfinite(figures[name]) else np.nan
    return figures


def _jackknife(run: Run) -> float:
    totals = run.scores_without_chain
    if totals is None or not len(totals) or not np.isfinite(totals).all():
        return np.nan
    return float(np.sqrt(len(totals) - 1) * totals.std())


def _difference(run: Run, best: Run | None, subject: Subject) -> Figures:
    own, top = score_of(run, subject), score_of(best, subject) if best else {}
    if not own or not top or not np.isfinite(top["score"]):
        return {}
    error = 0.0 if run is best else np.hypot(own["score_mcse"], top["score_mcse"])
    return {"difference": own["score"] - top["score"], "difference_mcse": error}


def _scored(runs: dict[int, Run]) -> list[Run]:
    return [run for run in runs.values() if run.scores is not None]


def _unit_scores(runs: dict[int, Run]) -> np.ndarray:
    return np.mean([run.scores for run in runs.values() if run.scores is not None], axis=0)


def _standard_error(scores: np.ndarray, subject: Any) -> float:
    """That of a ratio of sums over independent units: a document's tokens are not independent."""
    sizes, n_units = subject.sizes, np.count_nonzero(subject.sizes)
    if n_units < 2 or not np.isfinite(scores).all():
        return np.nan
    residuals = scores - sizes * scores.sum() / sizes.sum()
    return float(np.sqrt(residuals @ residuals * n_units / (n_units - 1)) / sizes.sum())


def _judged(study: Study, model: str, name: str) -> dict[int, dict[str, Any]]:
    """For each repeat, each variable beside the reference's, with their labels matched."""
    reference = study.reference(model)
    if reference is None or reference == name:
        return {}
    pairs, standards = {}, study.runs(model, reference)
    for repeat, run in study.runs(model, name).items():
        own, standard = run.marginals, standards[repeat].marginals if repeat in standards else None
        if own and standard:
            own = own.matched_to(standard, study.subjects[model].outline)
            pairs[repeat] = {
                variable: (each, standard.variables[variable])
                for variable, each in own.variables.items()
                if variable in standard.variables
            }
    return pairs


def _verdict(runs: dict[int, Run]) -> str:
    found = [each for run in runs.values() for each in ("failed",) * bool(run.failure) + run.problems]
    return ", ".join(dict.fromkeys(found)) or ("converged" if runs else "not run")
