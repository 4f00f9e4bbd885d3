"""The options of `Exact`. Importing them loads no back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class Exact(Method):
    """Independent draws from the closed form where all is observed, or by enumeration where little is not."""

    name: ClassVar[str] = "exact"
    draws: int = 500

    def sampler(self, problem: Problem) -> Sampler:
        from inference.backends.exact.sampler import ExactSampler

        return ExactSampler(problem.structure, self.draws)
