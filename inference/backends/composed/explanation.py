"""A plan in words."""

import math
from collections.abc import Collection
from itertools import groupby

from inference.backends.composed.planner import SweepPlan
from inference.structure.density import SiteLayout

MOST_NAMES = 4


def plan_lines(plan: SweepPlan) -> list[str]:
    graph = plan.graph
    sites = [*graph.continuous.values(), *graph.hidden_sites.values()]
    lines = [
        f"{listed([site.name for site in alike])}: {words}"
        for words, alike in groupby(sites, lambda site: _described(site, plan))
    ]
    lines += [
        "",
        "Each sweep takes these steps."
        if plan.steps
        else "No site needs a step, so the draws are independent.",
    ]
    for number, step in enumerate(plan.steps, 1):
        names, how, why = step.account
        lines.append(f"{number}. {listed(names)}: {how}, because {why}.")
        lines += [f"   {note}" for note in step.notes]
    if plan.integrated:
        lines.append(
            f"Integrated out: {listed(plan.integrated)}. A stored draw comes from the prior plus the counts."
        )
    return lines


def listed(names: Collection[str]) -> str:
    """The many sites of a loop are shortened to their ends."""
    names = list(names)
    return (
        ", ".join(names)
        if len(names) <= MOST_NAMES
        else f"{names[0]}, ..., {names[-1]} ({len(names):,} sites)"
    )


def _described(site: SiteLayout, plan: SweepPlan) -> str:
    size = math.prod(site.shape)
    over = f", with {size:,} entries" if size > 1 else ""
    if site.name in plan.graph.fixed:
        return "a `param`, held at its first value"
    if table := plan.graph.conjugates.get(site.name):
        rule = f", whose prior depends on {listed(sorted(table.reads))}" if table.reads else ""
        return f"a conjugate {'Beta' if table.binary else table.family.name} table{over}{rule}"
    if site.role == "hidden":
        return f"hidden, {f'one of {site.n_values:,} values' if site.n_values else 'a whole number'}{over}"
    return f"continuous{over}"
