"""The options of `CVB0`. Importing them loads no back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from inference.backends.optimising.budget import Budget
from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class CVB0(Method):
    """Collapsed variational Bayes to order zero (Asuncion et al. 2009). The attributes are as for `SVI`."""

    name: ClassVar[str] = "cvb0"
    max_epochs: int = 500
    tolerance: float = 2e-5
    draws: int = 100

    def sampler(self, problem: Problem) -> Sampler:
        from inference.backends.cvb0.sampler import CVB0Sampler

        return CVB0Sampler(problem.structure, Budget(self.max_epochs, self.tolerance, self.n_draws))
