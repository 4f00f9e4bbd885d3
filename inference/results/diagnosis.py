"""What the diagnostics of a result mean, in plain sentences."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr

from inference.results.agreement import label_dims, stability
from inference.results.findings import Judgement
from inference.results.judge_chains import judge_chains
from inference.results.judge_restarts import judge_restarts

UNCHECKED = "other modes unchecked"


@dataclass(frozen=True)
class Diagnosis:
    """What the diagnostics say. It prints as sentences.

    Attributes:
        problems: Any of "interrupted", "too short", "too few draws", "different modes",
            "other modes unchecked", "divergences" and "tree depth".
        predictions_converged: Whether the runs explain the data equally well, and have stopped improving.
            They may do so from different modes.
        converged_labels, unstable_labels: For each dimension of labels, such as "topic", those that have
            converged, and those that differ between the runs.
        label_switching: Whether labels had to be matched, which is harmless in itself.
        rhat, ess: The worst over the label-free traces and each label's leading entries. `None` for restarts
            of an optimiser, and for chains too short to tell.
        stability: The least similarity of a label across chains, from 0 to 1, if there are several of both.
        divergences, saturated: NUTS's count of divergent iterations, and of those at its depth limit.
        pareto_k: SVI's intervals can be trusted if this is 0.5 or less, and not if it is over 0.7.
        can_pool: Whether the chains agree well enough for summaries to average them.
    """

    problems: tuple[str, ...]
    sentences: tuple[str, ...]
    label_switching: bool
    stability: float | None
    rhat: float | None = None
    ess: float | None = None
    divergences: int | None = None
    saturated: int | None = None
    predictions_converged: bool = False
    converged_labels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict, hash=False)
    unstable_labels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict, hash=False)
    pareto_k: float | None = None
    can_pool: bool = False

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


def diagnose(tree: xr.DataTree) -> Diagnosis:
    if tree.attrs["kind"] == "consensus":
        attrs = tree["consensus"].attrs
        problems, sentences = (tuple(json.loads(attrs[name])) for name in ("problems", "sentences"))
        return Diagnosis(problems, sentences, False, None, predictions_converged=bool(attrs["predictions"]))
    is_alone = tree["chains"].sizes["chain"] == 1
    found = Judgement({dim: stability(tree, dim) for dim in label_dims(tree) if not is_alone})
    if tree.attrs["interrupted"]:
        found.add("The run was interrupted, perhaps during its warm-up.", "interrupted")
    {"markov": judge_chains, "optimiser": judge_restarts, "exact": _judge_exact}[tree.attrs["kind"]](
        tree, found
    )
    if is_alone and tree.attrs["kind"] != "exact" and not tree.attrs.get("one_mode"):
        found.add(
            "One run cannot show whether another start finds something else. Use more chains.", UNCHECKED
        )
    if "diverging" in tree["traces"]:
        _judge_trajectories(tree, found)
    if {"interrupted", "divergences", UNCHECKED}.intersection(found.problems):
        found.figures["predictions_converged"] = False
    if {"interrupted", "divergences", "tree depth"}.intersection(found.problems) and label_dims(tree):
        found.figures["can_pool"] = False
    switching = _note_switching(tree, found)
    if tree.attrs["thinning"]:
        found.add(tree.attrs["thinning"])
    problems = tuple(found.problems)
    least = min((float(values.min()) for values in found.stabilities.values()), default=None)
    return Diagnosis(problems, (_verdict(problems), *found.sentences), switching, least, **found.figures)


def _verdict(problems: tuple[str, ...]) -> str:
    if problems == (UNCHECKED,):
        return "It converged, but nothing is known of other modes or optima."
    return f"Not converged: {', '.join(problems)}." if problems else "Converged."


def _judge_exact(tree: Any, found: Judgement) -> None:
    evidence = float(tree["chains"]["score"][0])
    found.add(f"The draws are independent and exact. The log evidence is {evidence:,.4f}.")
    found.figures |= {"predictions_converged": True, "can_pool": True}


def _judge_trajectories(tree: Any, found: Judgement) -> None:
    traces, limit = tree["traces"], json.loads(tree.attrs["options"]).get("max_tree_depth", 10)
    is_nuts = tree.attrs["method"] != "gibbs"
    real = traces["draw"] < tree["chains"]["steps"]
    divergences = int((traces["diverging"] & real).sum())
    saturated, total = int(((traces["n_steps"] >= 2**limit - 1) & real).sum()), int(real.sum())
    if divergences:
        advice = "Raise target_accept." if is_nuts else "Compare with NUTS(target_accept=0.99)."
        found.add(f"{divergences} of {total} iterations diverged, a sign of bias. {advice}", "divergences")
    if saturated > 0.01 * total:
        advice = "Raise max_tree_depth." if is_nuts else "Put the unknowns on like scales."
        found.add(f"{saturated} of {total} iterations stopped at tree depth {limit}. {advice}", "tree depth")
    if not divergences and not saturated:
        found.add(f"No iteration diverged or reached tree depth {limit}.")
    found.figures |= {"divergences": divergences, "saturated": saturated}


def _note_switching(tree: Any, found: Judgement) -> bool:
    chains, noted = tree["chains"], len(found.sentences)
    for dim in label_dims(tree):
        orders, switches = chains[f"{dim}_as_drawn"].values, int(chains[f"{dim}_switches"].sum())
        ways = ["between chains"] * bool(np.any(orders != orders[0]))
        if ways := ways + [f"{switches:,} times within them"] * bool(switches):
            harmless = "That is harmless: they were matched first."
            found.add(f"Labels of {dim!r} switched {' and '.join(ways)}. {harmless}")
    return len(found.sentences) > noted
