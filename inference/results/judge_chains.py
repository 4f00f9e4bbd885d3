"""Whether Markov chains have converged: as a whole, in their predictions, and label by label.

It rests on the worst of a few quantities, never on a median: the entries of a freshly drawn table are mostly
independent noise, which would flatter a chain that has hardly moved.
"""

import json
from typing import Any

import numpy as np

from inference.results.agreement import label_dims, watched_entries
from inference.results.findings import MOST_SPREAD, Judgement, n_observations, spread_of
from inference.results.mixing import (
    LEAST_EFFICIENCY,
    LEAST_ESS_OF_A_CHAIN,
    LEAST_STEPS,
    MOST_RHAT,
    ROUGH_ESS,
    ROUGH_RHAT,
    RhatAndEss,
)

MOST_DRIFT, DRIFT_STEPS = 0.002, 1000
"""In nats for each observation, between the halves of a chain. A shorter one is allowed less."""


def judge_chains(tree: Any, found: Judgement) -> None:
    steps, (n_chains, n_stored) = int(tree["chains"]["steps"].min()), _shape(tree)
    if steps < LEAST_STEPS:
        found.add(f"R-hat and ESS need at least {LEAST_STEPS} steps of each chain, not {steps}.", "too short")
        found.figures["can_pool"] = not label_dims(tree)
        return
    free = [
        tree["traces"][n].values[:, :steps] for n in ("lp", "probe_log_likelihood") if n in tree["traces"]
    ]
    traces = RhatAndEss.of(np.concatenate([np.moveaxis(np.atleast_3d(each), 2, 0) for each in free]))
    series, places = watched_entries(tree)
    entries, least_ess = RhatAndEss.of(series, is_stored=True), LEAST_ESS_OF_A_CHAIN * n_chains
    if not len(traces.varying) and not len(entries.varying):
        found.add("Nothing that is traced varies, so the draws are independent.")
        found.figures |= {"predictions_converged": True, "can_pool": True}
        return

    # Thinning to save memory leaves the ESS that is wanted as it was.
    n_asked = n_chains * json.loads(tree.attrs["options"]).get("draws", n_stored)
    is_mixed = entries.within(entries.by_chance(), min(least_ess, LEAST_EFFICIENCY * n_asked))
    has_mixed_traces = bool(traces.within(MOST_RHAT, least_ess).all())
    is_checked = n_stored >= LEAST_STEPS or bool(tree.attrs.get("one_mode"))
    rhat = max(each.rhat.max(initial=1) for each in (traces, entries))
    ess = (traces if len(traces.varying) else entries).ess.min()
    found.figures |= {"rhat": float(rhat), "ess": float(ess)}
    found.add(
        f"At worst R-hat is {rhat:.3f} (wanted: {MOST_RHAT} at most), and the ESS of the traces is {ess:.0f} "
        f"(wanted: {least_ess})."
    )
    apart = False
    if not (has_mixed_traces and is_mixed.all()) or found.has_unstable_labels:
        is_frozen = found.has_unstable_labels and (has_mixed_traces or not is_checked)
        apart = traces.lie_apart() or entries.lie_apart() or is_frozen
        if apart:
            advice = "More draws will not join them. Tables come from the best chain."
            found.add(f"The chains sit in different modes. {advice}", "different modes")
        if not apart or traces.ess_apart() < ROUGH_ESS:
            found.add(_too_short(entries, has_mixed_traces), "too short")
    elif n_flagged := np.count_nonzero(~entries.within(MOST_RHAT, least_ess)):
        found.add(
            f"ArviZ sees only the {n_chains * n_stored:,} stored draws, and would flag {n_flagged} of the "
            f"{len(series)} entries checked here. So few give such figures by chance, even if they are "
            "independent. Store more draws to pass its checks too."
        )
    if not is_checked:
        advice = "Raise draws, or memory."
        found.add(
            f"R-hat needs {LEAST_STEPS} stored draws of each chain, not {n_stored}. {advice}", "too few draws"
        )

    is_free_of_labels = has_mixed_traces and (bool(label_dims(tree)) or (is_checked and bool(is_mixed.all())))
    _judge_predictions(tree, free[0], is_free_of_labels, found)
    found.add_labels({dim: is_mixed[own].all(axis=1) & is_checked for dim, own in places.items()})
    is_rough = rhat <= ROUGH_RHAT and ess >= ROUGH_ESS
    found.figures["can_pool"] = bool(not apart and (is_rough or not label_dims(tree)))


def _shape(tree: Any) -> tuple[int, int]:
    return tree["posterior"].sizes["chain"], tree["posterior"].sizes["draw"]


def _too_short(entries: RhatAndEss, has_mixed_traces: bool) -> str:
    stored = f"The stored draws have an ESS as low as {entries.ess.min():.0f}. " if has_mixed_traces else ""
    return f"{stored}The chains move slowly or still drift. Give them more warm-up and more draws."


def _judge_predictions(tree: Any, lp: np.ndarray, has_mixed: bool, found: Judgement) -> None:
    """Chains in different modes never mix, yet may explain the data equally well."""
    first, second = (half.mean(axis=1) for half in np.array_split(lp, 2, axis=1))
    drift, spread = np.abs(second - first).mean() / n_observations(tree), spread_of(lp.mean(axis=1), tree)
    most_drift = MOST_DRIFT * min(1, lp.shape[1] / DRIFT_STEPS)
    is_level = bool(label_dims(tree)) and drift <= most_drift and spread <= MOST_SPREAD
    found.figures["predictions_converged"] = bool(has_mixed or is_level)
    if has_mixed and found.problems:
        found.add("The predictions have converged: the traces that ignore labels pass both checks.")
    elif label_dims(tree) and len(lp) > 1 and not has_mixed:
        found.add(
            f"The predictions have {'' if is_level else 'not '}converged: for each observation, the log "
            f"density drifts by {drift:.4f} within the chains (wanted: {most_drift:.2g} at most), and "
            f"differs by {spread:.4f} between them (wanted: {MOST_SPREAD})."
        )
