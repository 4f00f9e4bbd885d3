"""From a finished run's tree back to its chains' records, so that they can carry on."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from inference.base.snapshots import is_same_problem, under
from inference.results.record import Plan, saved_orders
from inference.results.tree import group_variables
from inference.structure.graph import Arrays
from inference.structure.site_values import as_tables


def require_extends(earlier: xr.DataTree, run: Mapping[str, Any]) -> None:
    """The run must be the earlier one with more draws."""
    if not isinstance(earlier, xr.DataTree) or "options" not in earlier.attrs:
        raise TypeError(f"extends must be the DataTree of an earlier run, not a {type(earlier).__name__}.")
    options = json.loads(earlier.attrs["options"])
    same = {
        "model or data": is_same_problem(earlier.attrs["problem"], run["model or data"]),
        "method": earlier.attrs["method"] == run["method"],
        "options": options | {"draws": 0} == run["options"] | {"draws": 0},
        "chains": earlier["posterior"].sizes["chain"] == run["chains"],
        "seed": earlier.attrs["seed"] == run["seed"],
    }
    if differing := [name for name, is_same in same.items() if not is_same]:
        raise ValueError(f"The run to extend differs from this one in its {' and '.join(differing)}.")
    if run["options"].get("draws", 0) <= options.get("draws", 0):
        raise ValueError("To extend a run, give its method with more `draws`. A point estimate has none.")


def snapshot_of(earlier: xr.DataTree, plan: Plan, chain: int) -> Arrays | None:
    """A chain as it ended, less the draws that the longer run has no room for. None if it must run again."""
    if "last_state" not in earlier.children:
        return None

    def group(name: str) -> Arrays:
        return {
            str(key): values.values[chain, ...].copy()
            for key, values in group_variables(earlier, name).items()
        }

    state, means, draws = group("last_state"), group("posterior_mean"), group("posterior")
    orders, as_drawn = (saved_orders(state, part, plan) for part in ("order", "as_drawn"))
    if orders is None or as_drawn is None:
        return None
    means, draws = (as_tables(plan.structure.unknowns, each) for each in (means, draws))
    for labels, to_first, order in zip(plan.labels, orders, as_drawn, strict=True):
        # A record holds its draws under the chain's first labels, and its sums under its present ones.
        labels.permute(means, np.argsort(to_first[order]))
        labels.permute(draws, np.argsort(order), n_leading=1)
    _, _, n_summed, n_offered, *_ = state["counters"]
    n_stored = len(state["stored_steps"])
    n_kept = min(n_stored, n_offered * plan.kept // plan.asked)
    kept = np.arange(1, n_kept + 1) * n_stored // max(n_kept, 1) - 1
    return (
        state
        | {"stored_steps": state["stored_steps"][kept], "is_finished": np.array(False)}
        | under("draws", {name: values[kept] for name, values in draws.items()})
        | under("sums", {name: mean.astype(float) * n_summed for name, mean in means.items()})
        | under("traces", group("traces"))
    )
