"""The options of `Laplace`. Importing them loads no back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class Laplace(Method):
    """A Gaussian at the mode in the unconstrained basis, for up to 3,000 parameters."""

    name: ClassVar[str] = "laplace"
    draws: int = 500

    def sampler(self, problem: Problem) -> Sampler:
        from inference.backends.laplace.graph import GraphLaplace
        from inference.backends.laplace.sampler import LaplaceSampler

        if not problem.has_structure or problem.structure.has_chain:
            return GraphLaplace(problem, self.draws)
        return LaplaceSampler(problem.structure, self.draws)
