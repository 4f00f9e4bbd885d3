"""ArviZ's diagnostics of a result, and what they mean, in plain sentences.

Verdicts rest on the worst of a few quantities, never on a median: the entries of a freshly drawn table are
mostly independent noise, which would flatter a chain that has hardly moved.
"""

import json
from dataclasses import dataclass, replace
from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr

from inference.results.agreement import disputed, label_dims, leading_entries, stability

MOST_RHAT = 1.05
LEAST_ESS = 100
LEAST_STEPS = 20
LEAST_STABILITY = 0.9
ROUNDING, ROUNDING_IN_FLOAT64 = 1e-6, 1e-12
UNCHECKED = "other modes unchecked"
MODE_GAP = 8.0
"""Chains are in different modes if they lie this many times further apart than they wander."""


@dataclass(frozen=True)
class Diagnosis:
    """What the diagnostics say. It prints as sentences.

    Attributes:
        problems: Any of "interrupted", "too short", "different modes", "other modes unchecked",
            "divergences" and "tree depth".
        label_switching: Whether labels had to be matched, which is harmless in itself.
        rhat, ess: The worst over the label-free traces and each label's leading entries. `None` for restarts
            of an optimiser, and for chains too short to tell.
        stability: The least similarity of a label across chains, from 0 to 1, if there are several of both.
        divergences, saturated: NUTS's count of divergent iterations, and of those at its depth limit.
    """

    problems: tuple[str, ...]
    sentences: tuple[str, ...]
    label_switching: bool
    stability: float | None
    rhat: float | None = None
    ess: float | None = None
    divergences: int | None = None
    saturated: int | None = None

    @property
    def converged(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """The findings in a word or a few."""
        return ", ".join(self.problems) or "converged"

    def with_problem(self, problem: str, sentence: str) -> "Diagnosis":
        """With one more finding, unless its sentence is empty."""
        problems = (*self.problems, problem)
        return (
            replace(self, problems=problems, sentences=(_verdict(problems), *self.sentences[1:], sentence))
            if sentence
            else self
        )

    def __repr__(self) -> str:
        return "\n".join(fill(sentence, 100) for sentence in self.sentences)


type Findings = list[tuple[str | None, str]]
"""Sentences, each with the problem that it reports, if any."""


def diagnose(tree: xr.DataTree) -> Diagnosis:
    if tree.attrs["kind"] == "consensus":
        problems, sentences = (
            tuple(json.loads(tree["consensus"].attrs[x])) for x in ("problems", "sentences")
        )
        return Diagnosis(problems, sentences, False, None)
    findings: Findings = []
    if tree.attrs["interrupted"]:
        findings.append(("interrupted", "The run was interrupted, perhaps during its warm-up."))
    is_alone = tree["chains"].sizes["chain"] == 1
    stabilities = {dim: stability(tree, dim).values for dim in label_dims(tree) if not is_alone}
    judge = {"markov": _judge_chains, "optimiser": _judge_restarts, "exact": _judge_exact}[tree.attrs["kind"]]
    figures = judge(tree, stabilities, findings)
    if is_alone and tree.attrs["kind"] != "exact" and not tree.attrs.get("one_mode"):
        advice = "One run cannot show whether another start finds something else. Use more chains."
        findings.append((UNCHECKED, advice))
    if "diverging" in tree["traces"]:
        figures |= _judge_trajectories(tree, findings)
    switching = _note_switching(tree, findings)
    if tree.attrs["thinning"]:
        findings.append((None, tree.attrs["thinning"]))
    problems = tuple(dict.fromkeys(problem for problem, _ in findings if problem))
    least = min((float(values.min()) for values in stabilities.values()), default=None)
    return Diagnosis(
        problems, (_verdict(problems), *(sentence for _, sentence in findings)), switching, least, **figures
    )


def _verdict(problems: tuple[str, ...]) -> str:
    if problems == (UNCHECKED,):
        return "It converged, but nothing is known of other modes or optima."
    return f"Not converged: {', '.join(problems)}." if problems else "Converged."


def _judge_chains(tree: Any, stabilities: dict[str, np.ndarray], findings: Findings) -> dict[str, Any]:
    steps = int(tree["chains"]["steps"].min())
    if steps < LEAST_STEPS:
        findings.append(
            ("too short", f"R-hat and ESS need at least {LEAST_STEPS} steps of each chain, not {steps}.")
        )
        return {}
    free = [
        tree["traces"][name].values[:, :steps]
        for name in ("lp", "probe_log_likelihood")
        if name in tree["traces"]
    ]
    traces = _varying(np.concatenate([np.moveaxis(np.atleast_3d(trace), 2, 0) for trace in free]))
    entries = leading_entries(tree)
    is_float32 = np.all(entries == entries.clip(-1e38, 1e38).astype(np.float32), axis=(1, 2), keepdims=True)
    entries = _varying(entries, np.where(is_float32, ROUNDING, ROUNDING_IN_FLOAT64))
    compared = [each for each in (traces, entries) if len(each) and each.shape[-1] >= LEAST_STEPS]
    if not compared:
        findings.append((None, "Nothing that is traced varies, so the draws are independent."))
        return {}
    rhat = max(float(np.max(_rhat(each))) for each in compared)
    ess = float(np.min(_ess(compared[0])))
    findings.append(
        (
            None,
            f"At worst R-hat is {rhat:.2f} (wanted: {MOST_RHAT} at most) "
            f"and ESS is {ess:.0f} (wanted: {LEAST_ESS}).",
        )
    )
    if rhat <= MOST_RHAT and ess >= LEAST_ESS:
        return {"rhat": rhat, "ess": ess}

    apart = any(_lie_apart(each) for each in (traces, entries))
    if apart:
        advice = "More draws will not join them. Tables come from the best chain."
        findings.append(
            ("different modes", f"The chains sit in different modes{_unstable(stabilities)}. {advice}")
        )
    alone = compared[0][:, :, None, :]
    if not apart or np.min(_ess(alone).sum(axis=1)) < LEAST_ESS:
        findings.append(
            ("too short", "The chains move slowly or still drift. Give them more warm-up and more draws.")
        )
    return {"rhat": rhat, "ess": ess}


def _varying(series: np.ndarray, rounding: Any = ROUNDING) -> np.ndarray:
    """Those of quantities by chains by draws that move by more than rounding, with that rounding taken out.

    R-hat ranks the values. One state, summed in two chains' orders of labels, would rank them apart.
    """
    noise = rounding * np.abs(series).max(axis=(1, 2), keepdims=True)
    moves = np.ptp(series, axis=(1, 2)) > noise[:, 0, 0]
    series, noise = series[moves], noise[moves]
    if not len(series):
        return series
    step = np.minimum(10 * noise, 0.01 * series.std(axis=(1, 2), keepdims=True))
    return np.round((series - np.quantile(series, 0.5, (1, 2), method="lower", keepdims=True)) / step)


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


def _lie_apart(series: np.ndarray) -> bool:
    """Whether chains differ on some quantity by far more than the quarters of each chain do."""
    n_quantities, n_chains, n_draws = series.shape
    if not n_quantities or n_chains < 2 or n_draws < LEAST_STEPS:
        return False
    quarters = np.stack([part.mean(axis=-1) for part in np.array_split(series, 4, axis=-1)], axis=-1)
    wander = np.sqrt(quarters.var(axis=-1, ddof=1).mean(axis=-1))
    return bool(np.any(np.ptp(quarters.mean(axis=-1), axis=-1) > MODE_GAP * wander))


def _unstable(stabilities: dict[str, np.ndarray]) -> str:
    return "".join(
        f": {np.sum(values < LEAST_STABILITY)} of the {len(values)} values of {dim!r} have a stability below "
        f"{LEAST_STABILITY}, and the least is {values.min():.2f}"
        for dim, values in stabilities.items()
        if values.min() < LEAST_STABILITY
    )


def _judge_restarts(tree: Any, stabilities: dict[str, np.ndarray], findings: Findings) -> dict[str, Any]:
    scores, converged = tree["chains"]["score"].values, tree["chains"]["settled"].values
    span = f"{scores.min():,.1f} to {scores.max():,.1f}" if len(scores) > 1 else f"{scores[0]:,.1f}"
    objective = tree.attrs["objective"].replace("_", " ").replace("elbo", "ELBO")
    findings.append(
        (None, f"The final {objective} is {span}. Restarts are not Markov chains, and have no R-hat or ESS.")
    )
    if not converged.all():
        findings.append(
            (
                "too short",
                f"{np.sum(~converged)} of {len(converged)} restarts were still improving. Raise max_epochs.",
            )
        )
    unstable = _unstable(stabilities)
    if not stabilities and (names := disputed(tree)):
        unstable = f", and disagree about {', '.join(map(repr, names[:3]))}"
    if unstable:
        findings.append(
            ("different modes", f"The restarts found different optima{unstable}. Tables come from the best.")
        )
    return {}


def _judge_exact(tree: Any, stabilities: dict[str, np.ndarray], findings: Findings) -> dict[str, Any]:
    evidence = float(tree["chains"]["score"][0])
    findings.append((None, f"The draws are independent and exact. The log evidence is {evidence:,.4f}."))
    return {}


def _judge_trajectories(tree: Any, findings: Findings) -> dict[str, Any]:
    traces, limit = tree["traces"], json.loads(tree.attrs["options"]).get("max_tree_depth", 10)
    is_nuts = tree.attrs["method"] != "gibbs"
    advice = "Raise target_accept." if is_nuts else "Compare with NUTS(target_accept=0.99)."
    real = traces["draw"] < tree["chains"]["steps"]
    divergences = int((traces["diverging"] & real).sum())
    saturated, total = int(((traces["n_steps"] >= 2**limit - 1) & real).sum()), int(real.sum())
    if divergences:
        findings.append(
            (
                "divergences",
                f"{divergences} of {total} iterations diverged, a sign of bias. {advice}",
            )
        )
    if saturated > 0.01 * total:
        findings.append(
            (
                "tree depth",
                f"{saturated} of {total} iterations stopped at tree depth {limit}. "
                + ("Raise max_tree_depth." if is_nuts else "Put the unknowns on like scales."),
            )
        )
    if not divergences and not saturated:
        findings.append((None, f"No iteration diverged or reached tree depth {limit}."))
    return {"divergences": divergences, "saturated": saturated}


def _note_switching(tree: Any, findings: Findings) -> bool:
    chains, noted = tree["chains"], len(findings)
    for dim in label_dims(tree):
        orders, switches = chains[f"{dim}_as_drawn"].values, int(chains[f"{dim}_switches"].sum())
        ways = ["between chains"] * bool(np.any(orders != orders[0])) + [
            f"{switches:,} times within them"
        ] * bool(switches)
        if ways:
            findings.append(
                (
                    None,
                    f"Labels of {dim!r} switched {' and '.join(ways)}. "
                    "That is harmless: they were matched first.",
                )
            )
    return len(findings) > noted
