"""The options of `Gibbs`. Importing them loads no back end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from inference.running.method import IF_CHANGED, Method

if TYPE_CHECKING:
    from inference.backends.composed.planner import SweepPlan
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler
    from inference.structure.graph import Structure


@dataclass(frozen=True)
class Gibbs(Method):
    """Gibbs sampling, with a step for each block of unknowns that is derived from the program.

    Conjugate tables are integrated out where that is possible (Griffiths and Steyvers 2004), and a stored
    table is a draw from its conditional. `explain` prints the steps.

    Attributes:
        warmup: Sweeps before the first that counts.
        draws: Draws to store for each chain.
        thin: Sweeps for each stored draw. Traces and running means use every sweep.
        uncollapsed: The names of tables to draw in every sweep, and not to integrate out.
        cross_modes: Whether the warm-up searches for good topics, and small mixtures get split-merge moves.
    """

    name: ClassVar[str] = "gibbs"
    warmup: int = 500
    draws: int = 100
    thin: int = 10
    uncollapsed: Sequence[str] = field(default=(), metadata=IF_CHANGED)
    cross_modes: bool = field(default=True, metadata=IF_CHANGED)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [self.uncollapsed] if isinstance(self.uncollapsed, str) else self.uncollapsed
        object.__setattr__(self, "uncollapsed", tuple(sorted(set(names))))

    def plan(self, problem: Problem) -> SweepPlan | None:
        """None if the kernels for tables and draws take the whole program, with nothing to compile."""
        if problem.has_structure and not self.uncollapsed and _suits_kernels(problem.structure):
            return None
        from inference.backends.composed.planner import plan_gibbs

        return plan_gibbs(problem.factors, self.uncollapsed, self.warmup)

    def sampler(self, problem: Problem) -> Sampler:
        def by_kernels() -> Sampler:
            from inference.backends.gibbs.sampler import GibbsSampler

            return GibbsSampler(problem.structure, self.warmup, self.draws, self.thin, self.cross_modes)

        if (plan := self.plan(problem)) is None:
            return by_kernels()
        from inference.backends.composed.sampler import PlannedSampler

        return PlannedSampler(
            problem, plan, (self.warmup, self.draws, self.thin), by_kernels, self.cross_modes
        )


def _suits_kernels(structure: Structure) -> bool:
    """Not if most of the work is on hyperparameters that are not conjugate, nor if a loop makes a chain."""
    if not structure.hidden:
        return all(hyper.conjugate for hyper in structure.hypers)
    return not (structure.has_chain or structure.has_regression)
