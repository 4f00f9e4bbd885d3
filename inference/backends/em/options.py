"""The options of `EM`. Importing them loads no back end."""

from __future__ import annotations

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
        estimate: "map" is the mode in the softmax basis, and "ml" ignores the tables' priors.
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

        budget = Budget(self.max_epochs, self.tolerance, self.n_draws)
        return EMSampler(problem.structure, budget, with_prior=self.estimate == "map", tempered=self.tempered)
