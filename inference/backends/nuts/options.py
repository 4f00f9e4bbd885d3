"""The options of `NUTS`. Importing them loads no back end."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

from inference.backends.engines.availability import require_pyro
from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class NUTS(Method):
    """The No-U-Turn sampler on the tables, with the hidden draws summed out.

    Attributes:
        warmup: Iterations that adapt the step size and the mass matrix.
        draws: Draws to store for each chain.
        target_accept: The acceptance rate that the step size is adapted to.
        max_tree_depth: An iteration takes fewer than 2 ** max_tree_depth gradients.
        engine: Whose sampler: "numpyro", as by default, or "pyro".
    """

    name: ClassVar[str] = "nuts"
    warmup: int = 500
    draws: int = 500
    target_accept: float = 0.8
    max_tree_depth: int = 10
    engine: Literal["numpyro", "pyro"] | None = None

    def sampler(self, problem: Problem) -> Sampler:
        settings = self.warmup, self.draws, self.target_accept, self.max_tree_depth
        if self.engine == "pyro":
            require_pyro()
            from inference.backends.engines.pyro_nuts import PyroNUTS

            return PyroNUTS(problem, *settings)
        from inference.backends.nuts.sampler import NUTSSampler
        from inference.structure.graph import UnsupportedProgram

        if problem.has_structure and not problem.structure.has_chain:
            with suppress(UnsupportedProgram):  # The factor graph sums over more kinds of ties.
                return NUTSSampler(problem, *settings)
        if endless := [name for name, site in problem.factors.hidden_sites.items() if not site.n_values]:
            raise UnsupportedProgram(
                endless[0], 'NUTS must sum it out, but its values cannot be listed. Use "gibbs"'
            )
        for each in problem.factors.responses.values():
            reason = f"NUTS must sum it out, but {each.site!r} depends on its counts"
            raise UnsupportedProgram(each.hidden, f'{reason}. Use "gibbs" or "svi"')
        if problem.factors.tangled:
            return NUTSSampler(problem, *settings)
        from inference.backends.composed.gradient import Tuning
        from inference.backends.composed.planner import plan_nuts
        from inference.backends.composed.sampler import PlannedSampler

        plan = plan_nuts(problem.factors, Tuning(self.target_accept, self.max_tree_depth))
        return PlannedSampler(
            problem, plan, (self.warmup, self.draws, 1), partial(NUTSSampler, problem, *settings)
        )
