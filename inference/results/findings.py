"""What the judges of a result collect, and the findings that chains and restarts share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inference.results.tree import group_variables

LEAST_STABILITY = 0.9
MOST_SPREAD = 0.01
"""Of the runs' scores, in nats for each observation. That is about 1% of a perplexity."""
MOST_LISTED = 12


@dataclass
class Judgement:
    """`figures` become the attributes of a diagnosis."""

    stabilities: dict[str, Any]
    problems: list[str] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)

    def add(self, sentence: str, problem: str | None = None) -> None:
        self.sentences.append(sentence)
        if problem and problem not in self.problems:
            self.problems.append(problem)

    @property
    def has_unstable_labels(self) -> bool:
        return any(values.min() < LEAST_STABILITY for values in self.stabilities.values())

    def add_labels(self, converged: dict[str, np.ndarray]) -> None:
        """Given which have converged, by dimension."""
        self.figures |= {"converged_labels": {}, "unstable_labels": {}}
        for dim, values in self.stabilities.items():
            names, is_stable = values[dim].values, values.values >= LEAST_STABILITY
            is_done = is_stable & converged.get(dim, False)
            self.figures["converged_labels"][dim] = tuple(names[is_done].tolist())
            self.figures["unstable_labels"][dim] = tuple(names[~is_stable].tolist())
            groups = {
                "converged": names[is_done],
                "alike in all runs, but not converged": names[is_stable & ~is_done],
                f"unstable, with a stability below {LEAST_STABILITY}": names[~is_stable],
            }
            if not is_done.all():
                parts = (f"{what}: {_listed(own)}" for what, own in groups.items() if len(own))
                self.add(f"Of the {len(names)} values of {dim!r}, these are {'; '.join(parts)}.")


def _listed(names: np.ndarray) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(str, names[:MOST_LISTED])) + more


def n_observations(tree: Any) -> int:
    """The size of the largest observed site."""
    observed = group_variables(tree, "observed_data") if "observed_data" in tree.children else {}
    return max([1, *(each.size for each in observed.values())])


def spread_of(scores: np.ndarray, tree: Any) -> float:
    """For each observation. One run shows none."""
    return float(np.std(scores, ddof=1)) / n_observations(tree) if len(scores) > 1 else np.inf
