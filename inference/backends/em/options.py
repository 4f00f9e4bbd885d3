"""The options of `EM`. Importing them loads no back end."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from inference.backends.optimising.budget import Budget
from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class EM(Method):
    """Expectation-maximisation. Its result is one point for each restart.

    Attributes:
        estimate: "map" is the mode in the unconstrained basis, which for a table is the softmax's.
            "ml" ignores the priors.
        tempered: Hold a tenth of the tokens out, stop early on them, and lower the power of the E-step's
            weights while that helps them (Hofmann 2001).
        max_epochs, tolerance: As for `SVI`. Tempering has its own rule, and needs no tolerance.
    """

    name: ClassVar[str] = "em"
    estimate: Literal["map", "ml"] = "map"
    tempered: bool = False
    max_epochs: int = 1000
    tolerance: float = 1e-6

    def sampler(self, problem: Problem) -> Sampler:
        from inference.backends.em.sampler import EMSampler
        from inference.structure.graph import UnsupportedProgram
        from inference.summing.tokens import TokenPattern

        budget = Budget(self.max_epochs, self.tolerance, self.n_draws)
        if problem.has_structure and (self.tempered or not problem.structure.has_chain):
            if pattern := TokenPattern.find(problem.structure):
                pattern.refuse_learned("EM", "use SVI or Gibbs", pattern.shares, pattern.topics)
            with suppress(UnsupportedProgram):  # Its hidden draws do not nest.
                return EMSampler(problem.structure, budget, self.estimate == "map", self.tempered)
        if self.tempered:
            raise ValueError(
                "Tempering holds out some units of a program of nested tables and draws, which this is not. "
                "Use EM(tempered=False)."
            )
        from inference.backends.optimising.graph.sampler import GraphSampler

        return GraphSampler(problem, budget, self.estimate)
