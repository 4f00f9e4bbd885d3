"""The options of `Gibbs`. Importing them loads no back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class Gibbs(Method):
    """Collapsed Gibbs sampling (Griffiths and Steyvers 2004).

    The tables are integrated out and the hidden draws are sampled. A stored table is a draw from its
    conditional given them.

    Attributes:
        warmup: Sweeps before the first that counts.
        draws: Draws to store for each chain.
        thin: Sweeps for each stored draw. Traces and running means use every sweep.
    """

    name: ClassVar[str] = "gibbs"
    warmup: int = 500
    draws: int = 100
    thin: int = 10

    def sampler(self, problem: Problem) -> Sampler:
        from inference.backends.gibbs.sampler import GibbsSampler

        return GibbsSampler(problem.structure, self.warmup, self.draws, self.thin)
